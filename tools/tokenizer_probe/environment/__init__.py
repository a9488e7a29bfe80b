"""Why an environment does not run an export, or does not run at all. It needs neither the original nor a converter.

Each suspect is taken away in turn: a tiny graph stands in for the export, the installed library for a rebuilt one, and
our runtime for theirs.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..engine.ops import Failure
from ..engine.programs import StepName
from ..engine.runner import our_python, without_library
from ..exports import Export
from ..records import Packages
from ..support.channel import LIBRARY_VARIABLE
from .outcomes import Outcomes, run_programs

OPENVINO, TOKENIZERS, GENAI = TRIO = "openvino", "openvino-tokenizers", "openvino-genai"
Cause = Literal[
    "package-missing",
    "package-broken",
    "reads-no-graph",
    "library-of-another-openvino",
    "mixed-releases",
    "export-is-newer",
    "runtime-refuses-export",
]
Release = tuple[int, ...]
_PACKAGE_OF: dict[StepName, str] = {
    "import_openvino": OPENVINO,
    "tiny_graph": OPENVINO,
    "extension": TOKENIZERS,
    "import_genai": GENAI,
}
_ON_THE_EXPORT: tuple[StepName, ...] = ("tokenizer", "detokenizer", "open", "encode")


@dataclass(frozen=True)
class Trouble:
    cause: Cause
    # What failed first, and in whose words.
    step: StepName
    failure: Failure
    packages: Packages
    # Whether that step passes once the suspect is taken away.
    is_proven: bool
    # The release that made the export, and the one to install.
    made_by: Release = ()
    wanted: Release = ()
    library: str | None = None

    @property
    def package(self) -> str:
        return _PACKAGE_OF.get(self.step, TOKENIZERS)


def release_of(version: str) -> Release:
    """The three packages of one release share their first three numbers.

    >>> release_of("2026.4.1.0-612-abc"), release_of("")
    ((2026, 4, 1), ())
    """
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def releases_in(packages: Packages) -> dict[str, Release]:
    return {name: release_of(packages.versions[name]) for name in TRIO if name in packages.versions}


def folder_to_try(export: Export | None) -> Path | None:
    return export.folder if export and export.is_named_for_genai else None


def trouble_in(python: str, export: Export | None, theirs: Outcomes) -> Trouble | None:
    """`theirs` is what the programs did in that interpreter. None if they all ran, or if it is the export that is at
    fault."""
    if step := theirs.first_of(*_PACKAGE_OF):
        return _of_the_packages(python, theirs, step, _made_by(export) if export else ())
    if step := theirs.first_of(*_ON_THE_EXPORT):
        assert export
        return trouble_at(step, export, theirs)
    return None


def _made_by(export: Export) -> Release:
    return release_of(export.made_by.get(TOKENIZERS, ""))


def _of_the_packages(python: str, theirs: Outcomes, step: StepName, made_by: Release) -> Trouble:
    releases, library = releases_in(theirs.packages), os.environ.get(LIBRARY_VARIABLE)
    facts = (step, theirs.failed[step].failure, theirs.packages)
    if _PACKAGE_OF[step] in theirs.packages.missing:
        wanted = max(made_by, releases.get(GENAI) or releases.get(TOKENIZERS) or releases.get(OPENVINO, ()))
        return Trouble("package-missing", *facts, is_proven=True, wanted=wanted)
    if step == "extension" and library:
        installed = run_programs(python, None, ["core_with_extension"], without_library())
        if step in installed.passed:
            return Trouble("library-of-another-openvino", *facts, is_proven=True, library=library)
    is_proven = step in run_programs(our_python(), None, variables=without_library()).passed
    if step == "tiny_graph":
        return Trouble("reads-no-graph", *facts, is_proven)
    if _PACKAGE_OF[step] != OPENVINO and len(set(releases.values())) > 1:
        # The newest openvino can be ahead of the other two. With no export, it is the converter that is asked about.
        wanted = releases.get(TOKENIZERS, ())
        if made_by:
            wanted = max(made_by, wanted, releases.get(GENAI, ()))
        return Trouble("mixed-releases", *facts, is_proven, made_by, wanted)
    return Trouble("package-broken", *facts, is_proven=False)


def trouble_at(step: StepName, export: Export, theirs: Outcomes) -> Trouble | None:
    """For a step on the export that fails in their runtime. None if nothing shows that the runtime is the cause."""
    made_by = _made_by(export)
    ours = run_programs(our_python(), export.folder, ["core_with_extension", "genai"], without_library())
    facts = (step, theirs.failed[step].failure, theirs.packages)
    releases, our_release = releases_in(theirs.packages), releases_in(ours.packages).get(TOKENIZERS, ())
    is_newer = made_by > min(releases.values(), default=made_by)
    if step not in ours.passed:
        # No runtime here loads it, so only its release speaks for its being sound.
        is_newer_than_both = is_newer and made_by > our_release
        return Trouble("export-is-newer", *facts, False, made_by, made_by) if is_newer_than_both else None
    if library := os.environ.get(LIBRARY_VARIABLE):
        installed = run_programs(theirs.packages.python, export.folder, variables=without_library())
        if step in installed.passed:
            return Trouble("runtime-refuses-export", *facts, True, made_by, library=library)
    if len(set(releases.values())) > 1:
        return Trouble("mixed-releases", *facts, True, made_by, our_release)
    return Trouble("export-is-newer" if is_newer else "runtime-refuses-export", *facts, True, made_by, our_release)
