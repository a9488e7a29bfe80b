"""Runs every one of the caller's rows, keeping only counts and one example of each cause."""

from __future__ import annotations

import contextlib
import json
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import TextIO

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.pooling import pooling_advice
from ..bench.session import Session
from ..blame.kinds import Unexplained
from ..blame.signature import signature
from ..findings import conclude
from ..findings.chats import fill_in_notes, own_template_note
from ..findings.made_up import without_rows
from ..findings.remarks import standing_notes, which_pipeline
from ..findings.selection import fails_the_folder, ranked
from ..records import HARMS, Finding, Harm, Note, Plan
from ..records.auditing import Audit, Audited, AuditGroup, Obstacle
from ..records.effect import Measured
from ..records.verdict import ExcuseName
from ..search.attribution import TRACE_SHARE
from ..search.calling import ships_rounded
from ..search.chats import try_chats, why_no_chats
from ..search.checks import CHATS, CORPUS, FOLDER, ROWS, KnownCheck
from ..search.effect import Meter
from ..search.ledger import Cause, Ledger, Outcome, Tally
from ..search.pipelines import agrees_in_pipeline, pipeline_check, try_pipeline
from ..search.plan import try_the_folder
from ..search.spooled import SpooledRow, try_rows
from ..search.starting import corpus_texts
from ..search.trials import Trials
from ..support.channel import Budget
from ..support.wording import first_few
from .pinning import FlagEffects, pins_of

# JSON allows these unescaped, and some readers of lines break at them.
_LINE_BREAKS = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}


def run(session: Session, budget: Budget, job: Audit) -> Audited:
    meter = Meter.of(session, budget)
    with contextlib.closing(meter) if meter else contextlib.nullcontext():
        return _run(session, budget, job, meter)


def _run(session: Session, budget: Budget, job: Audit, meter: Meter | None) -> Audited:
    trials, result = Trials(session, budget), Audited()
    ledger = trials.ledger
    ledger.keeps_inputs = False
    trials.conversion(session.bench(), "caller")
    bench = _as_shipped(session)
    if session.saved:
        try_the_folder(trials, Plan())
        result.notes += own_template_note(session)
        result.of_the_template, result.excused_chats = _try_the_template(trials)
        if session.template.source and (why_not := why_no_chats(session)):
            result.notes.append(Note.grave(f"The chat template was not tried, since {why_not}."))
            if session.intent.has_model:  # As for a diagnosis, it is required.
                ledger.open(CHATS, "ordinary", 1).why_left = why_not
        _try_the_pipeline(trials)
    harms: dict[str | None, set[Harm]] = {}
    effects, has_chats = FlagEffects(session), False
    with open(job.failures or os.devnull, "w", encoding="utf-8") as failures:

        def on_row(row: SpooledRow, its_bench: Bench, seen: Observation, outcome: Outcome) -> None:
            nonlocal has_chats
            has_chats |= (is_chat := isinstance(row.value, dict))
            effects.add(its_bench.options, seen, is_chat)
            if outcome.state == "failed":
                harms.setdefault(row.group, set()).update(filter(None, [outcome.harm]))
                if job.failures:
                    _write(failures, row, outcome)
                if meter:
                    meter.add(seen, outcome, is_chat)

        tally = try_rows(trials, job.spool, job.rows, result.bad, on_row, bench)
    result.rows, result.failed = tally.compared, tally.states["failed"]
    result.account = ledger.account([])
    result.required = [ROWS.name, FOLDER.name] if session.saved else [ROWS.name]
    is_whole = tally.compared and not result.account.gaps
    result.obstacle = obstacle(ledger, tally, budget) if not is_whole and bench.graphs.encoder else None
    result.groups = _groups(ledger.group_sizes, ledger.group_failures, harms)
    causes = ranked(Plan(), ledger.causes.values())
    findings = conclude(trials, causes, advise=causes)
    result.findings = [without_rows(trials, each, ledger.causes[each.cause]) for each in findings]
    result.failed_for, result.untraced = rows_by_signature(findings, ledger.causes, tally)
    result.pins, result.unasked_flags = pins_of(session), effects.unasked_flags()
    _name_unusual_chats(result)
    result.rows_cut, result.cut_at = effects.cut, effects.limit
    result.notes += fill_in_notes(session) if has_chats else []
    result.notes += [*_graph_notes(session, bench), *standing_notes(session), *pooling_advice(session)]
    result.notes += which_pipeline(session)
    result.of_the_folder = [each.signature for each in findings if fails_the_folder(trials, ledger.causes[each.cause])]
    if meter and result.rows:
        result.measured = _measure(meter, job, findings)
        if result.measured.overall and result.measured.pooled:
            result.notes.append(Note.info(f"To measure the effect, vectors were pooled {result.measured.pooled}."))
    return result


def _measure(meter: Meter, job: Audit, findings: list[Finding]) -> Measured:
    values = meter.measure(every_row=job.measures_all or bool(job.failures))
    if job.failures:
        _add_effects(job.failures, values)
    else:
        deque(values, maxlen=0)
    return meter.result({each.cause: each.signature for each in findings})


def _as_shipped(session: Session) -> Bench:
    """The export, or else a conversion as `convert_tokenizer -o` saves it."""
    return session.bench(compress_to_fp16=True) if ships_rounded(session) else session.bench()


def _try_the_template(trials: Trials) -> tuple[list[str], list[tuple[ExcuseName, str, int]]]:
    """Whatever the rows are, GenAI must render ordinary chats as the original does.

    Returns the signatures of the faults that fail the gate, and the other faults with their excuses.
    """
    suite = Trials(trials.session, trials.budget)
    try_chats(suite)
    _keep_gaps(trials, suite, CHATS)
    standing: list[str] = []
    excused: list[tuple[ExcuseName, str, int]] = []
    for cause in (each for each in suite.ledger.causes.values() if each.shown.options.chat):
        name = signature(cause.fault)
        if agrees_in_pipeline(trials.session, cause):
            excused.append(("pipeline_agrees", name, cause.counts.total()))
        elif cause.found_in != "ordinary":
            excused.append(("not_in_data", name, cause.counts.total()))
        else:
            trials.ledger.blame(cause.shown, "ordinary")
            standing.append(name)
    return standing, excused


def _name_unusual_chats(result: Audited) -> None:
    """A fault that the rows show too is a finding, and has no excuse."""
    found = {each.signature for each in result.findings}
    result.excused_chats = [(excuse, name, chats) for excuse, name, chats in result.excused_chats if name not in found]
    if unusual := [name for excuse, name, _ in result.excused_chats if excuse == "not_in_data"]:
        shown = f"Unusual chats of ours differ ({first_few(unusual, 2)}), and your rows do not show that."
        result.notes.append(Note.grave(f"{shown} Diagnose the export to see them."))


def _try_the_pipeline(trials: Trials) -> None:
    """A generator's rows do not go through it, so our own inputs show what it gets wrong."""
    session = trials.session
    if session.intent.task not in ("generate", "transcribe"):
        return
    suite = Trials(session, trials.budget)
    suite.texts(CORPUS, "ordinary", session.bench(), corpus_texts(session.bench(), ["english", "multilingual"]))
    try_pipeline(suite)
    _keep_gaps(trials, suite, pipeline_check(session))
    for cause in suite.ledger.causes.values():
        if cause.shown.options.runtime == "pipeline":
            trials.ledger.blame(cause.shown, "ordinary")


def _keep_gaps(trials: Trials, suite: Trials, check: KnownCheck) -> None:
    """What a suite of ours left undone, the audit has left undone. The corpus only supplies it with inputs."""
    if suite.ledger.ran_out_of_time:
        trials.ledger.open(check, "ordinary", 0).stopped_by = "time"
        return
    for tally in suite.ledger.tallies:
        is_open = tally.was_cut_short or tally.untraced or tally.states["unconfirmed"]
        if is_open and tally.found_in == "ordinary" and tally.check != CORPUS:
            trials.ledger.tallies.append(tally)


def obstacle(ledger: Ledger, tally: Tally, budget: Budget) -> Obstacle:
    if tally.stopped_by == "crashes":
        return "crashes"
    if ledger.ran_out_of_time or (tally.untraced and budget.spent(TRACE_SHARE)):
        return "time"
    if tally.untraced:
        return "untraced"
    return "unconfirmed" if tally.states["unconfirmed"] else "other" if tally.states else "bad_rows"


def _write(file: TextIO, row: SpooledRow, outcome: Outcome) -> None:
    signatures = sorted({signature(each.fault) for each in outcome.blamed})
    facts = {"file": row.file, "group": row.group, "chat": row.value if isinstance(row.value, dict) else None}
    record: dict[str, object] = {"row": row.number, "harm": outcome.harm, "signatures": signatures}
    record |= {name: value for name, value in facts.items() if value is not None}
    record |= zip(("text", "pair_text"), row.case.texts, strict=False)
    file.write(_line(record))


def _line(record: dict[str, object]) -> str:
    return json.dumps(record, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"


def _add_effects(path: str, values: Iterable[float | None]) -> None:
    draft = f"{path}.measured"
    with open(path, encoding="utf-8") as lines, open(draft, "w", encoding="utf-8") as file:
        for line, value in zip(lines, values, strict=True):
            file.write(_line(json.loads(line) | {"effect": value}))
    os.replace(draft, path)


def _groups(sizes: Counter[str], failures: Counter[str], harms: dict[str | None, set[Harm]]) -> list[AuditGroup]:
    groups = []
    for name, rows in sizes.items():
        worst = min(harms.get(name, ()), key=HARMS.index, default=None)
        groups.append(AuditGroup(name, rows, failures[name], failures[name] / rows, worst))
    return sorted(groups, key=lambda group: (-group.rate, -group.failed, group.name))


def rows_by_signature(findings: list[Finding], causes: dict[str, Cause], tally: Tally) -> tuple[dict[str, int], int]:
    """How many rows fail for each signature, and how many are not wholly explained: `conclude` can drop a cause."""
    signatures = {each.cause: each.signature for each in findings}
    explaining = {key for key in signatures if not isinstance(causes[key].fault.kind, Unexplained)}
    failed_for, untraced = dict.fromkeys(signatures.values(), 0), 0
    for keys, count in tally.failures.items():
        for name in {signatures[key] for key in keys if key in signatures}:
            failed_for[name] += count
        if not keys or not explaining.issuperset(keys):
            untraced += count
    return failed_for, untraced


def _graph_notes(session: Session, bench: Bench) -> Iterator[Note]:
    if bench.options.compress_to_fp16:
        yield Note.info(
            "The conversion was audited as convert_tokenizer -o saves it, with its scores rounded to 16 bits. "
            "To audit graphs that were saved in another way, pass them as `exported`."
        )
    if not session.intent.decodes:
        yield Note.info("Decoding was not compared, since this model's task never decodes.")
    elif bench.graphs.encoder and not bench.graphs.decoder:
        reason = "there is no detokenizer" if bench.options.with_detokenizer else "with_detokenizer is false"
        yield Note.grave(f"Decoding was not compared, since {reason}.")
