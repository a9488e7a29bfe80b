"""Repeats the call that a saved report came from, here or wherever the report and its model were moved.

Any report may say what is read: the model and the export. Only one that this user saved may say what is run: the
interpreter, the library, and the workspace, which is where environments are looked for and workers start.
"""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tokenizer_probe.records import Note, Options

from ..calls.call import Call, resolve_workspace
from ..calls.environments import OWN
from ..calls.hub import HUB_ID
from ..errors import DiagnosisError
from ..inputs.files import locate
from .report import Report
from .saving import NOT_YOURS, open_report

# Remote code is never run on a file's say-so. The inputs are in the report's replay.
_NOT_REPEATED = {
    "trust_remote_code",
    "texts",
    "texts_file",
    "column",
    "checker_output",
    "error",
    "save_to",
    "time_budget",
}
_CHOOSE_WHAT_RUNS = {"venv", "library", "workspace"}
_PATHS_OF_THIS_CALL = ("venv", "library", "exported", "save_to")


@dataclass(frozen=True)
class Reopened:
    report: Report
    call: Call
    # Whether this user saved it, as it stands.
    is_own: bool

    def notes(self) -> list[Note]:
        """What the report names that was not used, and that the caller did not replace."""
        left_out = ["interpreter"] if not self.call.request.venv else []
        left_out += ["library"] if self._lacks_its_library() else []
        if not left_out:
            return []
        if self.is_own:
            return [Note.grave("The report's environment is no longer there, so discovery chose one.")]
        note = f"{NOT_YOURS}, so its {' and '.join(left_out)} went unused."
        if not self.call.request.venv:
            note += f" The environment came from discovery in {self.call.workspace}."
        return [Note.grave(note)]

    def doubt(self) -> str | None:
        """Why the converter that discovery chose may not be the edited one. It may never have had the fault."""
        if self.call.request.venv:
            return None
        chosen, named = self.call.candidate, self.report.environment.python
        is_here = os.path.exists(named)
        # The folders are compared, since the interpreters of many environments are links to one file.
        is_the_same = is_here and Path(named).parent.resolve() == Path(str(chosen.python)).parent.resolve()
        if self._lacks_its_library():
            return "The report was made with another library. Pass yours as `library`, or name the `venv` to check."
        if not is_the_same and (is_here or chosen.found_by == OWN):
            return "The report was made in another environment. Pass the one that holds your fix as `venv`."
        return None

    def _lacks_its_library(self) -> bool:
        return bool(self.report.request.library) and not self.call.request.library


def reopen(path: str, workspace: str | None, **changes: Any) -> Reopened:
    """`changes` are this call's own arguments. Their paths start at its workspace, not at the report's."""
    start = resolve_workspace(workspace)
    file = locate(path, start)
    report, is_own = _open_for_replay(file)
    home = start if workspace else _old_workspace(report, start)
    arguments = _what_is_read(report, file, home)
    arguments |= _what_is_run(report, home) if is_own else {"workspace": str(start)}
    for name, value in changes.items():
        if value is not None:
            arguments[name] = str(locate(value, start)) if name in _PATHS_OF_THIS_CALL and value else value
    return Reopened(report, _call(report, arguments), is_own)


def reopen_on(main: Call, file: Path) -> tuple[Report, Call]:
    """Another model's report, to be run on the converter of `main`, whichever it names itself."""
    report, is_own = _open_for_replay(file)
    home = _old_workspace(report, main.workspace)
    arguments = _what_is_read(report, file, home) | {
        "workspace": str(home if is_own else main.workspace),
        "venv": main.environment.python,
        "library": main.request.library,
        "trust_remote_code": main.request.trust_remote_code,
    }
    return report, _call(report, arguments)


def _open_for_replay(file: Path) -> tuple[Report, bool]:
    report, is_own = open_report(file)
    if report.replay is None or report.options is None:
        raise DiagnosisError(f"{file} is an inline report, which lacks what a replay needs. Use diagnose's save_to.")
    # They are written into scripts that we run, where text in place of a switch would be code.
    options = TypeAdapter(Options)
    for finding in report.findings + report.other_findings:
        try:
            options.validate_json(json.dumps(vars(Options().changed(finding.options))), strict=True)
        except (ValidationError, KeyError, TypeError):
            raise DiagnosisError(
                f"{file} has a finding with options that this release never writes. Make a new report with diagnose."
            ) from None
    return report, is_own


def _call(report: Report, arguments: dict[str, Any]) -> Call:
    assert report.replay
    failed = [text for cases in report.replay.failed.values() for case in cases for text in case.texts]
    given = report.request.texts or report.request.texts_file
    return Call(arguments, sample=report.replay.passed + failed if given else None, finds_export=False)


def _old_workspace(report: Report, otherwise: Path) -> Path:
    old = report.request.workspace
    return Path(old) if old and os.path.isdir(old) else otherwise


def _what_is_read(report: Report, file: Path, home: Path) -> dict[str, Any]:
    def moved(saved: str | None) -> str | None:
        if not saved:
            return None
        path = Path(saved)
        places = [*_within(home, path, report), *_beside(file, path, report), path, home / path.name]
        return _first_there(places) or saved

    arguments = report.request.model_dump(exclude=_NOT_REPEATED | _CHOOSE_WHAT_RUNS)
    exported = report.request.exported
    return arguments | {
        "model_id": moved(report.model_path) or report.model_id,
        # One on the hub is no path.
        "exported": exported if exported and HUB_ID.fullmatch(exported) else moved(exported),
    }


def _what_is_run(report: Report, home: Path) -> dict[str, Any]:
    """Never from beside the report: the user's own can come back from someone else, with their files around it."""

    def moved(saved: str) -> str | None:
        return _first_there([*_within(home, Path(saved), report), Path(saved)])

    library = report.request.library
    return {
        "workspace": str(home),
        # If it is gone, the environment is looked for again.
        "venv": moved(report.environment.python),
        "library": library and (moved(library) or library),
    }


def _within(workspace: Path, path: Path, report: Report) -> list[Path]:
    """At its old place within the workspace."""
    old = report.request.workspace
    return [workspace / path.relative_to(old)] if old and path.is_relative_to(old) and str(workspace) != old else []


def _beside(file: Path, path: Path, report: Report) -> list[Path]:
    """Beside the report, as it was before."""
    if old_file := report.request.save_to:
        with contextlib.suppress(ValueError):  # No relative path leads from one of Windows' drives to another.
            return [Path(os.path.normpath(file.parent / os.path.relpath(path, Path(old_file).parent)))]
    return []


def _first_there(places: list[Path]) -> str | None:
    return next((str(place) for place in places if os.path.exists(place)), None)
