"""Runs every one of the caller's rows, keeping only counts and one example of each cause."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import Counter
from typing import TextIO

from ..blame.signature import signature
from ..channel import Budget
from ..findings import conclude
from ..findings.selection import ranked
from ..records import HARMS, Harm, Plan
from ..records.auditing import Audit, Audited, AuditGroup
from ..search.ledger import Settled
from ..search.spooled import SpooledRow, try_rows
from ..search.trials import Trials
from ..sides.session import Session
from .remarks import standing_notes

# JSON allows these unescaped, and some readers of lines break at them.
_LINE_BREAKS = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}


def run(session: Session, budget: Budget, job: Audit) -> Audited:
    trials, result = Trials(session, budget), Audited()
    ledger = trials.ledger
    ledger.keeps_inputs = False
    trials.conversion(session.bench(), "caller")
    harms: dict[str | None, set[Harm]] = {}
    with open(job.failures or os.devnull, "w", encoding="utf-8") as failures:

        def on_failure(row: SpooledRow, settled: Settled) -> None:
            harms.setdefault(row.group, set()).update(filter(None, [settled.harm]))
            if job.failures:
                _write(failures, row, settled)

        account = try_rows(trials, job.spool, job.rows, result.bad, on_failure)
    result.rows, result.failed, result.untraced = account.states.total(), account.states["failed"], account.untraced
    result.unfinished = ledger.unfinished()
    result.groups = _groups(ledger.group_sizes, ledger.group_failures, harms)
    _add_findings(trials, result, account.failures)
    result.notes = standing_notes(session)
    return result


def _write(file: TextIO, row: SpooledRow, settled: Settled) -> None:
    signatures = sorted({signature(each.fault) for each in settled.blamed})
    group = {} if row.group is None else {"group": row.group}
    record = {"row": row.number, **group, "harm": settled.harm, "signatures": signatures, "text": row.case.texts[0]}
    file.write(json.dumps(record, ensure_ascii=False).translate(_LINE_BREAKS) + "\n")


def _groups(sizes: Counter[str], failures: Counter[str], harms: dict[str | None, set[Harm]]) -> list[AuditGroup]:
    groups = []
    for name, rows in sizes.items():
        worst = min(harms.get(name, ()), key=HARMS.index, default=None)
        groups.append(AuditGroup(name, rows, failures[name], failures[name] / rows, worst))
    return sorted(groups, key=lambda group: (-group.rate, -group.failed, group.name))


def _add_findings(trials: Trials, result: Audited, failures: Counter[tuple[str, ...]]) -> None:
    causes = ranked(Plan(), trials.ledger.causes.values())
    conclusions = conclude(trials, causes, advise=causes)
    signatures = {each.cause.fault.key: each.finding.signature for each in conclusions}
    failed_for = Counter(dict.fromkeys(signatures.values(), 0))
    for keys, count in failures.items():
        failed_for.update(dict.fromkeys({signatures[key] for key in keys if key in signatures}, count))
    result.failed_for = dict(failed_for)
    for each in conclusions:
        assert each.finding.impact
        # A readable example would be a piece of the caller's data, and the result is meant to be committed.
        impact = dataclasses.replace(each.finding.impact, example=None)
        result.findings.append(dataclasses.replace(each.finding, impact=impact))
