"""Diagnoses, tries repairs, writes the export, and searches what was written."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from pathlib import Path

from ..blame.kinds import SavedCompressed, WrapperStrays
from ..blame.signature import signature
from ..channel import Budget
from ..findings import conclude
from ..findings.selection import ranked
from ..mending import scoring, writing
from ..mending.choosing import Chooser, OutOfTime, Target
from ..records import Case, Plan
from ..records.auditing import BadRows
from ..records.repairing import AppliedRepair, Repaired, RepairExport
from ..repairs.base import Mending
from ..search.ledger import OUT_OF_TIME, Cause
from ..search.material import Material
from ..search.plan import explore
from ..search.smallest import find_smallest
from ..search.spooled import read_spool, try_rows
from ..search.sweep import WRITTEN_CHARACTERS, framed, sweep
from ..search.trials import Trials
from ..sides.conversion import ENCODER_FILE
from ..sides.export import RepairRecord, open_export
from ..sides.session import Session

_CASES_OF_EACH_FAULT = 300
_CHUNKS_OF_DATA = 2
_FRESH_SEED = 1


def run(session: Session, budget: Budget, job: RepairExport) -> Repaired:
    try:
        return _repair(session, budget, job)
    except OutOfTime:
        return Repaired(unfinished=OUT_OF_TIME, out_of_time=True)


def _repair(given: Session, budget: Budget, job: RepairExport) -> Repaired:
    export, stock = given.export, given.without_export()
    stock.options = writing.options_of(export, given.options) if export else given.options
    texts = [text for passages in job.plan.real_text.values() for text in passages]
    chooser = Chooser(stock, Mending(flags=writing.other_flags(export) if export else {}), budget, texts)
    enabled = chooser.make_it_convert()
    needed_repairs = bool(chooser.applied)
    first = _search(enabled, budget, job, job.plan, BadRows())
    causes = ranked(Plan(), first.ledger.causes.values())
    result = Repaired(found_faults=bool(causes or chooser.applied))
    if not enabled.bench().graphs.encoder:
        result.remaining = [each.finding for each in conclude(first, causes)]
        result.ordinary_differs, result.checked = True, first.ledger.checks()
        return result

    inputs = _inputs(first, job)
    chooser.mend(
        [_target(first, cause) for cause in causes if not isinstance(cause.fault.kind, SavedCompressed)], inputs
    )
    result.repairs = chooser.applied + _by_saving(given, enabled, causes, [Case((text,)) for text in texts])
    result.found_faults |= bool(result.repairs)
    record = RepairRecord([each.did for each in chooser.applied], sorted(chooser.mended), given.original.fingerprint)
    writing.write(chooser.session.bench().graphs, Path(job.folder), record, export)
    if chooser.session is not enabled:
        chooser.session.close()
    chooser.check_the_time()
    # Our experiments explain the converter's own graphs, so what remains is compared with one that has no repair.
    unrepaired = stock.mended(Mending(flags=chooser.mending.flags)) if needed_repairs else enabled
    _search_what_was_written(unrepaired, budget, job, result)
    enabled.close()
    unrepaired.close()
    return result


def _search(session: Session, budget: Budget, job: RepairExport, plan: Plan, bad: BadRows) -> Trials:
    trials, bench = Trials(session, budget), session.bench()
    trials.conversion(bench, "ordinary")
    if job.spool and bench.graphs.encoder:
        trials.ledger.keeps_inputs = False
        try_rows(trials, job.spool, job.rows, bad)
        trials.ledger.keeps_inputs = True
    if bench.graphs.encoder:
        explore(trials, bench, plan)
        # Here a normalizer's rarer characters count too, since mending them costs no more.
        if session.original.stages and session.original.stages.steps["normalizer"]:
            sweep(trials, bench, "written_characters", WRITTEN_CHARACTERS)
    if any(account.why_left == OUT_OF_TIME for account in trials.ledger.accounts):
        raise OutOfTime
    return trials


def _target(trials: Trials, cause: Cause) -> Target:
    smallest = find_smallest(trials.session, trials.budget, cause.shown, list(trials.given))
    letter = Material(trials.session.bench()).letter
    points = cause.code_points[:: len(cause.code_points) // _CASES_OF_EACH_FAULT + 1]
    others = [*cause.cases[:_CASES_OF_EACH_FAULT], *(Case((framed(letter, point),)) for point in points)]
    return Target(cause.fault, list(dict.fromkeys([smallest.case, cause.shown.case, *others])))


def _inputs(trials: Trials, job: RepairExport) -> list[Case]:
    """All that the search tried, the common characters, and the start of the caller's data."""
    session = trials.session
    cases = [case for account in trials.ledger.accounts for case in account.passed + account.failed]
    letter = Material(session.bench()).letter
    cases += [Case((framed(letter, point),)) for block in WRITTEN_CHARACTERS[:1] for point in block[:0x2200]]
    if job.spool:
        chunks = itertools.islice(read_spool(session, job.spool, BadRows()), _CHUNKS_OF_DATA)
        cases += [row.case for rows in chunks for row in rows]
    return cases


def _by_saving(given: Session, enabled: Session, causes: list[Cause], texts: list[Case]) -> list[AppliedRepair]:
    """What is mended by no more than converting now and saving the graphs whole."""
    for cause in causes:
        if isinstance(cause.fault.kind, SavedCompressed):
            did = "Saved the graphs without rounding their scores to 16 bits, as convert_tokenizer does."
            hint = "convert_tokenizer must call save_model with compress_to_fp16=False."
            return [AppliedRepair(did, [signature(cause.fault)], len(texts), cause.counts.total(), 0, None, None, hint)]
    if not given.export:
        return []
    old = copy.copy(given)
    old.options = enabled.options
    before, after = ({case for case, _ in scoring.differences(each, texts)} for each in (old, enabled))
    if not before - after:
        return []
    did, hint = "Converted the tokenizer again, since the export differed from a fresh one.", "No fix is needed."
    return [AppliedRepair(did, [], len(texts), len(before), len(after), None, None, hint)]


def _search_what_was_written(enabled: Session, budget: Budget, job: RepairExport, result: Repaired) -> None:
    """From the saved files, with made-up inputs that chose no repair."""
    written = enabled.with_export(
        open_export(enabled.runner, Path(job.folder, ENCODER_FILE), enabled.options.with_detokenizer)
    )
    assert written.export
    last = _search(written, budget, job, dataclasses.replace(job.plan, seed=_FRESH_SEED), result.bad)
    if not written.export.decoder:
        last.conversion(enabled.bench(), "ordinary")
    causes = ranked(Plan(), last.ledger.causes.values())
    causes = [each for each in causes if each.audience == "caller" or not isinstance(each.fault.kind, WrapperStrays)]
    result.remaining = [each.finding for each in conclude(last, causes)]
    result.ordinary_differs = any(cause.audience != "crafted" for cause in causes)
    result.checked, result.unfinished = last.ledger.checks(), last.ledger.unfinished(("caller", "checker", "ordinary"))
    if job.spool and result.bad.count == job.rows:
        result.unfinished = "No row of the data could be compared."
    for graph in written.export.each():
        graph.forget()
