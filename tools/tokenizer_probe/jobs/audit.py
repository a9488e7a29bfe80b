"""Runs every one of the caller's rows, keeping only counts and one example of each cause."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from ..blame.kinds import StoredSettingIsOld
from ..blame.signature import signature
from ..channel import Budget
from ..findings import conclude, describe
from ..findings.selection import ranked
from ..records import HARMS, Case, Finding, Harm, Plan
from ..records.auditing import Audit, Audited, AuditGroup, Obstacle
from ..search.attribution import TRACE_SHARE
from ..search.calling import ships_rounded
from ..search.ledger import Cause, FailingInput, Outcome, Tally, size_of
from ..search.plan import try_stored_settings
from ..search.spooled import SpooledRow, try_rows
from ..search.trials import Trials
from ..sides.bench import Bench
from ..sides.session import Session
from .remarks import standing_notes

# JSON allows these unescaped, and some readers of lines break at them.
_LINE_BREAKS = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}
# A row of no more characters than this may well be the smallest input already.
_ALREADY_SMALL = 12
_SYMPTOMS = {"exception": "An error is raised", "crash": "It crashes", "hang": "It hangs"}


def run(session: Session, budget: Budget, job: Audit) -> Audited:
    trials, result = Trials(session, budget), Audited()
    ledger = trials.ledger
    ledger.keeps_inputs = False
    trials.conversion(session.bench(), "caller")
    bench = _as_shipped(session)
    if session.export:
        try_stored_settings(trials, bench, Plan())
    harms: dict[str | None, set[Harm]] = {}
    has_chats = False
    with open(job.failures or os.devnull, "w", encoding="utf-8") as failures:

        def on_row(row: SpooledRow, outcome: Outcome) -> None:
            nonlocal has_chats
            has_chats |= row.is_chat
            if outcome.state == "failed":
                harms.setdefault(row.group, set()).update(filter(None, [outcome.harm]))
                if job.failures:
                    _write(failures, row, outcome)

        tally = try_rows(trials, job.spool, job.rows, result.bad, on_row, bench)
    result.rows, result.failed = tally.states.total(), tally.states["failed"]
    result.unfinished = ledger.unfinished()
    result.obstacle = obstacle(tally, budget) if result.unfinished and bench.graphs.encoder else None
    result.groups = _groups(ledger.group_sizes, ledger.group_failures, harms)
    causes = ranked(Plan(), ledger.causes.values())
    aside = [cause for cause in causes if not _bears_on_rows(cause, has_chats)]
    causes = [cause for cause in causes if _bears_on_rows(cause, has_chats)]
    findings = conclude(trials, causes, advise=causes)
    result.findings = [without_rows(each, ledger.causes[each.cause]) for each in findings]
    result.failed_for, result.untraced = rows_by_signature(findings, tally)
    result.notes = [*_setting_notes(session, aside), *_graph_notes(bench), *standing_notes(session)]
    return result


def _as_shipped(session: Session) -> Bench:
    """The export, or else a conversion as `convert_tokenizer -o` saves it."""
    return session.bench(compress_to_fp16=True) if ships_rounded(session) else session.bench()


def obstacle(tally: Tally, budget: Budget) -> Obstacle:
    if tally.stopped_by == "crashes":
        return "crashes"
    if tally.stopped_by == "time" or (tally.untraced and budget.spent(TRACE_SHARE)):
        return "time"
    if tally.untraced:
        return "untraced"
    return "unconfirmed" if tally.states["unconfirmed"] else "bad_rows"


def _write(file: TextIO, row: SpooledRow, outcome: Outcome) -> None:
    signatures = sorted({signature(each.fault) for each in outcome.blamed})
    group = {} if row.group is None else {"group": row.group}
    record = {"row": row.number, **group, "harm": outcome.harm, "signatures": signatures, "text": row.case.texts[0]}
    file.write(json.dumps(record, ensure_ascii=False).translate(_LINE_BREAKS) + "\n")


def _groups(sizes: Counter[str], failures: Counter[str], harms: dict[str | None, set[Harm]]) -> list[AuditGroup]:
    groups = []
    for name, rows in sizes.items():
        worst = min(harms.get(name, ()), key=HARMS.index, default=None)
        groups.append(AuditGroup(name, rows, failures[name], failures[name] / rows, worst))
    return sorted(groups, key=lambda group: (-group.rate, -group.failed, group.name))


def _bears_on_rows(cause: Cause, has_chats: bool) -> bool:
    """Chats are rendered here with the model's template, and by GenAI with the export's."""
    kind = cause.fault.kind
    return not isinstance(kind, StoredSettingIsOld) or (has_chats and kind.name == "chat_template")


def rows_by_signature(findings: list[Finding], tally: Tally) -> tuple[dict[str, int], int]:
    """How many rows fail for each signature, and how many for none: `conclude` can drop a cause."""
    signatures = {each.cause: each.signature for each in findings}
    failed_for, untraced = dict.fromkeys(signatures.values(), 0), 0
    for keys, count in tally.failures.items():
        named = {signatures[key] for key in keys if key in signatures}
        for name in named:
            failed_for[name] += count
        if not named:
            untraced += count
    return failed_for, untraced


def without_rows(finding: Finding, cause: Cause) -> Finding:
    """The result is meant to be committed, so it may hold a shrunk input and nothing else of the caller's data."""
    smallest, shown = cause.smallest, cause.shown
    assert finding.impact and smallest
    finding = dataclasses.replace(finding, impact=dataclasses.replace(finding.impact, example=None))
    if shown.case == Case():
        return finding
    if not _is_shrunk(smallest, shown):
        finding = dataclasses.replace(finding, texts=[], ids=[], passing_text=None)
        return _without_values(finding, "on a row that could not be shrunk, so the row and its values are left out")
    # A crash is not traced again as it shrinks, so its values are still those of the whole row.
    if smallest.fault is shown.fault and smallest.case != shown.case:
        return _without_values(finding, "on this input. It was traced on a whole row, so the values are left out")
    return finding


def _is_shrunk(smallest: FailingInput, shown: FailingInput) -> bool:
    did_not_recur = any(doubt.reason == "not_afresh" for doubt in smallest.fault.doubts)
    if not smallest.minimal or smallest.fault.symptom == "hang" or did_not_recur:
        return False
    return smallest.case != shown.case or size_of(smallest.case) <= _ALREADY_SMALL


def _without_values(finding: Finding, where: str) -> Finding:
    happens = _SYMPTOMS.get(finding.symptom, "The sides differ")
    why = f"{happens} {where}. To see them, pass diagnose a row that failures_to lists under {finding.signature}."
    return dataclasses.replace(finding, why=why, expected="", actual="", traceback=None, reproducer=None)


def _setting_notes(session: Session, causes: list[Cause]) -> Iterator[str]:
    for cause in causes:
        finding = describe(session, cause.fault, Case())
        yield " ".join(filter(None, [finding.why, "The rows do not test it.", finding.workaround]))


def _graph_notes(bench: Bench) -> Iterator[str]:
    if bench.options.compress_to_fp16:
        yield (
            "The conversion was audited as convert_tokenizer -o saves it, with its scores rounded to 16 bits. "
            "To audit graphs that were saved in another way, pass them as `exported`."
        )
    if bench.graphs.encoder and not bench.graphs.decoder:
        reason = "there is no detokenizer" if bench.options.with_detokenizer else "with_detokenizer is false"
        yield f"Decoding was not compared, since {reason}."
