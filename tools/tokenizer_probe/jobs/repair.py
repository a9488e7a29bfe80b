"""Diagnoses, tries repairs, writes the export, and searches what was written."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from pathlib import Path

from ..blame.kinds import SavedCompressed, StoredSettingIsOld, WrapperStrays
from ..blame.signature import signature
from ..channel import Budget
from ..comparing import Delta, compare, inputs_in
from ..findings import conclude
from ..findings.selection import ranked
from ..records import ENCODER_FILE, CalledWith, Case, Plan
from ..records.auditing import BadRows
from ..records.repairing import AppliedRepair, Repaired, RepairExport
from ..repairs import writing
from ..repairs.base import Mending
from ..repairs.choosing import Chooser, OutOfTime, Target, counts, run_on
from ..runs import calling_changes
from ..sampling import spread
from ..search import calling
from ..search.ledger import Cause
from ..search.material import Material
from ..search.plan import explore, try_every_script, try_stored_settings
from ..search.smallest import find_smallest
from ..search.spooled import as_served, read_spool, try_rows
from ..search.sweep import WRITTEN_CHARACTERS, framed
from ..search.trials import Trials
from ..search.variants import PAIRS
from ..sides.conversion import Graphs
from ..sides.export import RepairRecord, open_export
from ..sides.session import Session
from ..wording import first_few

_CASES_OF_EACH_FAULT = 300
_CHUNKS_OF_DATA = 2
_FRESH_SEED = 1
_NO_FIX = "No fix is needed."
_KEPT_TEMPLATE = (
    "The export's chat template differs from the model's. It was kept, and GenAI will use it. If you did not change it "
    "on purpose, run repair without `exported`, with the export's flags, to store the model's."
)


def run(session: Session, budget: Budget, job: RepairExport) -> Repaired:
    try:
        return _repair(session, budget, job)
    except OutOfTime:
        return Repaired(out_of_time=True)


def _repair(given: Session, budget: Budget, job: RepairExport, removes_obstacles: bool = True) -> Repaired:
    export, stock = given.export, given.without_export()
    stock.options = writing.options_of(export, given.options) if export else given.options
    texts = [text for passages in job.plan.real_text.values() for text in passages]
    chooser = Chooser(stock, Mending(flags=writing.other_flags(export) if export else {}), budget, texts)
    enabled = chooser.make_it_convert() if removes_obstacles else chooser.session
    first = _search(enabled, budget, job, job.plan, BadRows())
    causes, _ = _causes(first)
    result = Repaired()
    if not enabled.bench().graphs.encoder:
        result.remaining = conclude(first, causes)
        result.ordinary_differs, result.checked = True, first.ledger.checks()
        return result

    rounded = [cause for cause in causes if isinstance(cause.fault.kind, SavedCompressed)]
    causes = [cause for cause in causes if cause not in rounded]
    targets, inputs = [_target(first, cause) for cause in causes if cause.shown.case != Case()], _inputs(first, job)
    chooser.choose(targets, inputs)
    if chooser.removed_obstacles and not chooser.is_better_than_stock():
        chooser.session.close()
        enabled.close()
        return _repair(given, budget, job, removes_obstacles=False)
    real = [Case((text,)) for text in texts]
    by_saving = _by_saving_whole(chooser, rounded, real) or _by_converting_again(given, enabled, budget, real)
    result.repairs = chooser.applied + by_saving
    record = RepairRecord([each.did for each in chooser.applied], sorted(chooser.mended), given.original.fingerprint)
    writing.write(chooser.session, Path(job.folder), record, export)
    if chooser.session is not enabled:
        chooser.session.close()
    chooser.check_the_time()

    # Our experiments explain the converter's own graphs, so what remains is compared with one that has no repair.
    unrepaired = stock.mended(Mending(flags=chooser.mending.flags)) if chooser.removed_obstacles else enabled
    written = unrepaired.with_export(
        open_export(stock.runner, Path(job.folder, ENCODER_FILE), stock.options.with_detokenizer)
    )
    assert written.export
    _search_what_was_written(written, budget, job, causes, result)
    result.repairs += _by_storing_ids(stock, export, written.export) if export else []
    result.warnings += [_left_out(did, delta) for did, delta in chooser.left_out.items() if result.remaining]
    for graph in written.export.each():
        graph.forget()
    enabled.close()
    unrepaired.close()
    return result


def _causes(trials: Trials) -> tuple[list[Cause], list[Cause]]:
    """The faults, and apart from them our wrapper's straying on inputs of ours, which no graph can mend."""
    causes = ranked(Plan(), trials.ledger.causes.values())
    strays = [each for each in causes if each.found_in != "caller" and isinstance(each.fault.kind, WrapperStrays)]
    return [each for each in causes if each not in strays], strays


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
            try_every_script(trials, bench)
    if trials.ledger.ran_out_of_time:
        raise OutOfTime
    return trials


def _target(trials: Trials, cause: Cause) -> Target:
    smallest = find_smallest(trials.session, trials.budget, cause.shown, list(trials.given))
    letter = Material(trials.session.bench()).letter
    points = spread(cause.code_points, _CASES_OF_EACH_FAULT)
    options = cause.shown.options
    # A batch or a pair means nothing under the options of a cause that single texts show.
    alike = [case for case in cause.cases if len(case.texts) <= 1 or options.batch or options.pair]
    others = [*spread(alike, _CASES_OF_EACH_FAULT), *(Case((framed(letter, point),)) for point in points)]
    cases = [case for case in dict.fromkeys([smallest.case, cause.shown.case, *others]) if case != Case()]
    return Target(cause.fault, CalledWith(calling_changes(trials.session, options), cases))


def _inputs(trials: Trials, job: RepairExport) -> list[CalledWith]:
    """All that the search tried, the common characters, and the start of the caller's data."""
    session = trials.session
    letter = Material(session.bench()).letter
    cases = [Case((framed(letter, point),)) for block in WRITTEN_CHARACTERS[:1] for point in block[:0x2200]]
    if job.spool:
        chunks = itertools.islice(read_spool(session, job.spool, BadRows()), _CHUNKS_OF_DATA)
        cases += [Case((text,)) for rows in chunks for row in rows for text in row.case.texts]
    tried = [each for each in trials.ledger.tallies if each.options and not each.options.compress_to_fp16]
    searched = [
        CalledWith(calling_changes(session, each.options), each.passed + each.failed) for each in tried if each.options
    ]
    return [*searched, CalledWith({}, cases)]


def _by_saving_whole(chooser: Chooser, rounded: list[Cause], texts: list[Case]) -> list[AppliedRepair]:
    if not rounded:
        return []
    mended = chooser.session
    compressed = copy.copy(mended)
    compressed.options = dataclasses.replace(mended.options, compress_to_fp16=True)
    cases = list(dict.fromkeys([*texts, *(case for cause in rounded for case in cause.cases)]))
    did = "Saved the graphs without rounding their scores to 16 bits, as convert_tokenizer does."
    hint = "convert_tokenizer must call save_model with compress_to_fp16=False."
    return _if_it_helps(compressed, mended, chooser.budget, cases, did, [signature(rounded[0].fault)], hint)


def _by_converting_again(given: Session, enabled: Session, budget: Budget, texts: list[Case]) -> list[AppliedRepair]:
    if not given.export:
        return []
    old = copy.copy(given)
    old.options = enabled.options
    did = "Converted the tokenizer again, since the export differed from a fresh one."
    return _if_it_helps(old, enabled, budget, texts, did, [], _NO_FIX)


def _if_it_helps(
    old: Session, new: Session, budget: Budget, cases: list[Case], did: str, signatures: list[str], hint: str
) -> list[AppliedRepair]:
    before, after = (run_on(session, budget, [CalledWith({}, cases)]) for session in (old, new))
    helps = inputs_in(compare(before, after).mended)
    return [AppliedRepair(did, signatures, *counts(before, after), None, None, hint)] if helps else []


def _by_storing_ids(stock: Session, export: Graphs, written: Graphs) -> list[AppliedRepair]:
    """Its inputs are the model's special token ids."""
    right = writing.token_ids(stock)
    before, after = writing.stale_token_ids(export, right), writing.stale_token_ids(written, right)
    changes = "; ".join(f"{name} is {right[name]}, not {old}" for name, old in before.items())
    did = f"Stored the model's special token ids in place of the export's: {changes}."
    return [AppliedRepair(did, [], len(right), len(before), len(after), None, None, _NO_FIX)] if before else []


def _search_what_was_written(
    written: Session, budget: Budget, job: RepairExport, earlier: list[Cause], result: Repaired
) -> None:
    """From the saved files. The made-up inputs have another seed, so they chose no repair."""
    bench = written.bench()
    assert bench.graphs.encoder
    last = _search(written, budget, job, dataclasses.replace(job.plan, seed=_FRESH_SEED), result.bad)
    _try_earlier_failures(last, earlier)
    if bench.graphs.encoder.inputs == 2:
        calling.try_variant(last, PAIRS, "crafted", calling.sample(last))
        if failed := last.ledger.tallies[-1].states["failed"]:
            result.warnings.append(
                f"The graph takes pairs, and {failed} of the {last.ledger.tallies[-1].total} that were tried differ. "
                "Pairs count as made-up inputs, so the status leaves them out; see what remains."
            )
    if not bench.graphs.decoder:
        last.conversion(written.without_export().bench(), "ordinary")
    try_stored_settings(last, bench, job.plan)

    causes, strays = _causes(last)
    templates = [each for each in causes if each.fault.kind == StoredSettingIsOld("chat_template")]
    causes = [each for each in causes if each not in templates]
    result.warnings += [_KEPT_TEMPLATE] if templates else []
    result.warnings += [_warning_of_wrapper(each) for each in strays if each.found_in != "crafted"][:1]
    result.remaining = conclude(last, causes)
    result.ordinary_differs = any(cause.found_in != "crafted" for cause in causes)
    result.checked, result.unfinished = last.ledger.checks(), last.ledger.unfinished(("caller", "checker", "ordinary"))
    if job.spool and result.bad.count == job.rows:
        result.unfinished = "No row of the data could be compared."


def _try_earlier_failures(trials: Trials, earlier: list[Cause]) -> None:
    """Another seed may miss a fault that the first one showed."""
    missed = [
        each.shown for each in earlier if each.fault.key not in trials.ledger.causes and each.shown.case != Case()
    ]
    for options in dict.fromkeys(each.options for each in missed):
        cases = list(dict.fromkeys(each.case for each in missed if each.options == options))
        trials.cases("earlier_failures", "crafted", as_served(trials.session, options), cases)


def _warning_of_wrapper(cause: Cause) -> str:
    kind = cause.fault.kind
    assert isinstance(kind, WrapperStrays)
    texts = cause.counts["ordinary"] + cause.counts["checker"]
    return (
        f"The graphs differ from {kind.library} on {texts:,} of our ordinary texts, which the status leaves out. So "
        "does the transformers tokenizer that we must build in order to convert, and no repair mends that. Run audit "
        "to see whether your own text is affected."
    )


def _left_out(did: str, delta: Delta) -> str:
    harms = {
        "inputs": f"breaks {inputs_in(delta.broke):,}",
        "pace": "makes the graph far slower on long inputs",
        "not_run": "could not be wholly checked",
    }
    changes = delta.broke or delta.unknown
    harm = harms.get(changes[0].what, "changes the graphs' interface") if delta.broke else harms["not_run"]
    ways = first_few(list(dict.fromkeys(change.variant for change in changes)), 3)
    return (
        f"This repair was left out, since it mends {inputs_in(delta.mended):,} inputs and {harm} (calls: {ways}): {did}"
    )
