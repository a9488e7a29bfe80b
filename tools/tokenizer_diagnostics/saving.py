"""Writes results where the caller says, never over a file of the user's, and reads reports back."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from tokenizer_probe.wording import clip, visible

from .errors import DiagnosisError
from .files import parse_json, read_text
from .report import Report


def check_target(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """Called before the work, so that a bad path costs nothing."""
    if not os.path.isdir(path.parent):
        raise DiagnosisError(
            f"save_to cannot be written: the folder {path.parent} does not exist. Create it, or choose another path."
        )
    if os.path.lexists(path) and not (os.path.isfile(path) and is_ours(path)):
        raise DiagnosisError(f"save_to would overwrite {path}, which we did not write. Choose another path.")
    _write_beside(path, "").unlink()


def save(path: Path, content: str, is_ours: Callable[[Path], bool]) -> None:
    check_target(path, is_ours)
    path = path.resolve()
    os.replace(_write_beside(path, content), path)


def _write_beside(path: Path, content: str) -> Path:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(content, encoding="utf-8")
    except OSError as error:
        if os.path.exists(draft):
            draft.unlink()
        raise DiagnosisError(
            f"save_to cannot be written in {path.parent} ({error.strerror}). Choose another path."
        ) from error
    return draft


def is_report(path: Path) -> bool:
    try:
        load_report(path)
    except DiagnosisError:
        return False
    return True


def load_report(path: str | Path) -> Report:
    """Opens a report that `save_to` wrote, in this release or an earlier one."""
    document = parse_json(read_text(Path(path)), path)
    version = document.get("schema_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > 1:
        raise DiagnosisError(f"{path} has schema_version {version}, which is newer than this release. Upgrade it.")
    try:
        return Report.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        where = visible(clip(".".join(map(str, problem["loc"])), 60))
        raise DiagnosisError(
            f"{path} is not a saved report ({where}: {problem['msg']}). Make one with diagnose's save_to."
        ) from None
