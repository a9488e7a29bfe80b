"""Repeats the call that a saved report came from."""

from typing import Any

from ..errors import DiagnosisError
from ..inputs.files import locate
from ..reports.report import Report
from ..reports.saving import load_report
from .call import Call, resolve_workspace


def reopen(path: str, workspace: str | None, **changes: Any) -> tuple[Report, Call]:
    """Remote code is never run on a file's say-so: `trust_remote_code` comes only from `changes`."""
    start = resolve_workspace(workspace)
    report = load_report(locate(path, start))
    if report.replay is None or report.options is None:
        raise DiagnosisError(f"{path} is an inline report, which lacks what a replay needs. Use diagnose's save_to.")
    arguments = report.request.model_dump(
        exclude={"trust_remote_code", "texts", "texts_file", "save_to", "time_budget"}
    )
    arguments["model_id"] = report.model_path or report.model_id
    arguments["venv"] = report.environment.python
    if workspace:
        arguments["workspace"] = str(start)
    arguments |= {name: value for name, value in changes.items() if value is not None}
    if changes.get("venv"):
        arguments["venv"] = str(locate(changes["venv"], start))
    failed = [text for cases in report.replay.failed.values() for case in cases for text in case.texts]
    given = report.request.texts or report.request.texts_file
    return report, Call(arguments, sample=report.replay.passed + failed if given else None)
