"""Writes results where the caller says, never over a file of the user's, and reads reports back."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tokenizer_probe.records import Note
from tokenizer_probe.support.wording import clip, visible

from ..errors import DiagnosisError
from ..inputs.files import parse_json, read_text
from .report import Report
from .sealing import is_sealed, key_path, seal_for
from .upgrade import upgrade

NOT_YOURS = "This report does not have your seal (it is someone else's, an older release's, or was edited)"
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.:/-])(?:/|[A-Za-z]:\\)[^\s"'`()]*[/\\]([^\s"'`()/\\]+)""")


def without_paths(text: str) -> str:
    """For a result that others will see."""
    return _ABSOLUTE_PATH.sub(r"\1", text)


def check_target(path: Path, is_ours: Callable[[Path], bool], argument: str = "save_to") -> None:
    """Called before the work, so that a bad path costs nothing."""
    if not os.path.isdir(path.parent):
        raise DiagnosisError(
            f"{argument} cannot be written: the folder {path.parent} does not exist. Create it, or choose another path."
        )
    if os.path.lexists(path) and not (os.path.isfile(path) and is_ours(path)):
        raise DiagnosisError(f"{argument} would overwrite {path}, which we did not write. Choose another path.")
    with _beside(path, argument) as draft:
        draft.touch()


def save(path: Path, content: str, is_ours: Callable[[Path], bool]) -> None:
    check_target(path, is_ours)
    with draft_of(path) as draft:
        draft.write_text(content, encoding="utf-8")


@contextlib.contextmanager
def draft_of(path: Path, argument: str = "save_to") -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole, and its permissions."""
    path = path.resolve()
    with _beside(path, argument) as draft:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)


@contextlib.contextmanager
def _beside(path: Path, argument: str) -> Iterator[Path]:
    """A file of the same name on the same file system, so that whatever would stop the one stops the other."""
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
            yield Path(folder, path.name)
    except OSError as error:
        raise DiagnosisError(
            f"{argument} cannot be written in {path.parent} ({error.strerror}). Choose another path."
        ) from error


def save_report(path: Path, report: Report, is_own: bool = True) -> None:
    """`is_own` is false if any of it came from a file without the user's seal, which must not gain one by this."""
    report.seal = seal_for(json.loads(report.model_dump_json())) if is_own else None
    if is_own and not report.seal:
        report.add_note(
            Note.grave(
                f"This report has no seal, so pass `venv` and any `library` to verify_fix. The key {key_path()} cannot "
                "be made, is damaged, or is open to other users; if it is there, delete it."
            )
        )
    save(path, report.model_dump_json(indent=1) + "\n", is_report)


def is_report(path: Path) -> bool:
    try:
        load_report(path)
    except DiagnosisError:
        return False
    return True


def load_report(path: str | Path) -> Report:
    """Opens a report that `save_to` wrote, in this release or an earlier one."""
    return _as_report(parse_json(read_text(Path(path)), path), path)


def open_report(path: Path) -> tuple[Report, bool]:
    """The report, and whether this user saved it as it stands. Only then may it choose anything that is run."""
    document = parse_json(read_text(path), path)
    return _as_report(document, path), is_sealed(document)


def _as_report(document: Any, path: str | Path) -> Report:
    version = document.get("schema_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > 1:
        raise DiagnosisError(f"{path} has schema_version {version}, which is newer than this release. Upgrade it.")
    try:
        return upgrade(Report.model_validate(document), document)
    except ValidationError as error:
        problem = error.errors()[0]
        where = visible(clip(".".join(map(str, problem["loc"])), 60))
        raise DiagnosisError(
            f"{path} is not a saved report ({where}: {problem['msg']}). Make one with diagnose's save_to."
        ) from None
