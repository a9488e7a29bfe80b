"""Diagnoses whatever was named: one tokenizer, or each of an image pipeline's."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from tokenizer_probe.records.verdict import Account, Difference, verdict

from ..calls.call import Call, seconds_until
from ..calls.parts import parts_of
from ..errors import DiagnosisError
from ..results.advice import Step, advice_fields, repair_step
from ..results.report import STATUSES, Part, Report, Status

_WORST_FIRST: tuple[Status, ...] = ("diverges", "inconclusive", "match")


def diagnose_parts(
    arguments: Mapping[str, Any], open_call: Callable[[Mapping[str, Any]], Call], report_on: Callable[[Call], Report]
) -> tuple[Call, Report]:
    """With several tokenizers, the report is that of the worst, and its status is that of them all."""
    names = parts_of(arguments)
    if not names:
        call = open_call(arguments)
        return call, report_on(call)
    budget = arguments.get("time_budget")
    deadline = time.monotonic() + (budget or 0)
    reports: list[tuple[Call, Report]] = []
    parts: list[Part] = []
    for place, name in enumerate(names):
        share = seconds_until(deadline) / (len(names) - place) if budget else None
        try:
            call = open_call({**arguments, "subfolder": name, "time_budget": share})
            report = report_on(call)
        except DiagnosisError as error:
            parts.append(Part(subfolder=name, status="error", description=str(error)))
        else:
            reports.append((call, report))
            parts.append(Part(subfolder=name, status=report.status, description=report.description))
    if not reports:
        raise DiagnosisError(" ".join(f"{part.subfolder}: {part.description}" for part in parts))
    call, report = min(reports, key=lambda each: (each[1].reported_failure != "reproduced", _rank(each[1])))
    return call, _of_them_all(call, report, parts)


def _rank(report: Report) -> int:
    return _WORST_FIRST.index(report.status)


def _status_of(parts: list[Part]) -> Status:
    passed = {part.subfolder for part in parts if part.status == "match"}
    failed = [Difference(part.subfolder) for part in parts if part.status == "diverges"]
    return STATUSES[verdict(Account(passed, failed), required=[part.subfolder for part in parts]).outcome]


def _of_them_all(call: Call, report: Report, parts: list[Part]) -> Report:
    shown = call.request.subfolder
    others = [part for part in parts if part.subfolder != shown]
    lines = [f"{part.subfolder}: {'it agrees.' if part.status == 'match' else part.description}" for part in others]
    steps = report.advice.steps
    if report.status == "match" and any(part.status == "error" for part in others):
        steps = [Step("Act on each tokenizer's reason, and try again."), repair_step(call.workspace)]
    changes = {
        "status": _status_of(parts),
        "parts": parts,
        "description": " ".join([*lines, f"{shown}: {report.description}"]),
        "first_lines": [*lines, f"The rest is about {shown}.", *report.first_lines],
    }
    return report.model_copy(update=changes | advice_fields(report.notes_with_levels(), steps))
