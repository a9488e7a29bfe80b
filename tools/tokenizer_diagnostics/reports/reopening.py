"""Repeats the call that a saved report came from, here or wherever the report and its model were moved."""

import contextlib
import os
from pathlib import Path
from typing import Any

from ..calls.call import Call, resolve_workspace
from ..errors import DiagnosisError
from ..inputs.files import locate
from .report import Report
from .saving import load_report

# Remote code is never run on a file's say-so. The inputs are in the report's replay.
_NOT_REPEATED = {"trust_remote_code", "texts", "texts_file", "column", "checker_output", "save_to", "time_budget"}
_PATHS_OF_THIS_CALL = ("venv", "library", "exported", "save_to")


def reopen(path: str, workspace: str | None, **changes: Any) -> tuple[Report, Call]:
    """`changes` are this call's own arguments. Their paths start at its workspace, not at the report's."""
    start = resolve_workspace(workspace)
    file = locate(path, start)
    report = load_report(file)
    if report.replay is None or report.options is None:
        raise DiagnosisError(f"{path} is an inline report, which lacks what a replay needs. Use diagnose's save_to.")
    arguments = report.request.model_dump(exclude=_NOT_REPEATED)
    old = Path(report.request.workspace or start)
    home = start if workspace or not old.is_dir() else old

    def moved(saved: str | None) -> str | None:
        return saved and _where_now(Path(saved), report, file, home)

    python = moved(report.environment.python)
    arguments |= {
        "workspace": str(home),
        "model_id": moved(report.model_path) or report.model_id,
        "exported": moved(report.request.exported),
        "library": moved(report.request.library),
        # On another machine the environment is looked for again.
        "venv": python if python and os.path.exists(python) else None,
    }
    for name, value in changes.items():
        if value is not None:
            arguments[name] = str(locate(value, start)) if name in _PATHS_OF_THIS_CALL and value else value
    failed = [text for cases in report.replay.failed.values() for case in cases for text in case.texts]
    given = report.request.texts or report.request.texts_file
    return report, Call(arguments, sample=report.replay.passed + failed if given else None, finds_export=False)


def _where_now(path: Path, report: Report, file: Path, workspace: Path) -> str:
    """At its old place within the workspace; beside the report, as it was before; or where it was."""
    old_workspace, old_file = report.request.workspace, report.request.save_to
    places = []
    if old_workspace and path.is_relative_to(old_workspace) and str(workspace) != old_workspace:
        places.append(workspace / path.relative_to(old_workspace))
    if old_file:
        with contextlib.suppress(ValueError):  # No relative path leads from one of Windows' drives to another.
            places.append(Path(os.path.normpath(file.parent / os.path.relpath(path, Path(old_file).parent))))
    places += [path, workspace / path.name]
    return str(next((place for place in places if os.path.exists(place)), path))
