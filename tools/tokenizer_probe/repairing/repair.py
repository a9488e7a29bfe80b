"""Diagnoses, tries repairs, saves a draft and searches it. A draft that is worse than the export is not kept."""

from __future__ import annotations

import dataclasses
import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import converter
from ..bench import Bench
from ..bench.folder import padding_side_of
from ..bench.observation import Observation
from ..bench.saved import RepairRecord, recorded_repairs
from ..bench.session import Session
from ..blame.kinds import ReferenceInDoubt, SavedCompressed, StoredSettingIsOld, WrapperStrays
from ..blame.signature import signature
from ..converter.conversion import Graphs
from ..converter.shipping import constant_types
from ..findings import conclude
from ..findings.selection import ranked
from ..original.loading import load_as_filed
from ..records import CalledWith, Case, FoundIn, Options, Plan, ProbeError
from ..records.auditing import BadRows
from ..records.comparing import Delta, compare, counts
from ..records.repairing import AppliedRepair, Repaired, RepairExport
from ..repairs.base import Mending
from ..search import calling
from ..search.chats import try_chats
from ..search.ledger import Cause, Outcome
from ..search.material import Material
from ..search.plan import explore, try_every_script, try_stored_settings
from ..search.runs import calling_changes
from ..search.smallest import find_smallest
from ..search.spooled import SpooledRow, as_served, read_spool, try_rows
from ..search.sweep import WRITTEN_CHARACTERS, framed
from ..search.trials import Trials
from ..search.variants import PAIRS
from ..support.channel import Budget
from ..support.sampling import spread
from . import folder, harm, writing
from .choosing import Chooser, OutOfTime, Target, run_on
from .template import TemplateMender
from .writing import Draft

_CASES_OF_EACH_FAULT = 300
_CHUNKS_OF_DATA = 2
_FRESH_SEED = 1
_MOST_DRAFTS = 3
_CONVERTED_AGAIN = "Converted the tokenizer again, since the export differed from a fresh one."
_NO_FIX = "No fix is needed."
_KEPT_TEMPLATE = (
    "The export's chat template differs from the model's. It was kept, and GenAI will use it. If you did not change it "
    "on purpose, run repair without `exported`, with the export's flags, to store the model's."
)


def run(session: Session, budget: Budget, job: RepairExport) -> Repaired:
    try:
        _refuse_a_doubtful_reference(session, budget, job.plan)
        return _Repairing(session, budget, job).repair()
    except OutOfTime:
        return Repaired(out_of_time=True)


def _refuse_a_doubtful_reference(given: Session, budget: Budget, plan: Plan) -> None:
    """Mending towards it would spoil an export that is right."""
    filed = load_as_filed(given.setup, given.original) if given.export else None
    if not filed or filed.backend.to_str() == given.original.backend.to_str():
        return
    trials = Trials(given, budget)
    explore(trials, given.bench(), plan)
    for cause in trials.ledger.causes.values():
        if isinstance(cause.fault.kind, ReferenceInDoubt):
            raise ProbeError(
                f"Nothing was written. {conclude(trials, [cause])[0].why} Pass the original model as model_id, and "
                "the export as `exported`; or, to mend towards the file, pass that tokenizer.json as model_id."
            )
    if trials.ledger.ran_out_of_time:
        raise OutOfTime


@dataclass
class _Candidate:
    """A draft as it was saved, and its search."""

    draft: Draft
    repairs: list[AppliedRepair]
    written: Session
    # Before the files around its graphs were mended.
    graphs_alone: Session
    search: Trials
    bad: BadRows
    # Every input that differs on it.
    failing: list[CalledWith]


class _Repairing:
    def __init__(self, given: Session, budget: Budget, job: RepairExport, removes_obstacles: bool = True) -> None:
        self.given, self.budget, self.job = given, budget, job
        self.stock = given.without_export()
        self.stock.options = writing.options_for(given)
        texts = [text for passages in job.plan.real_text.values() for text in passages]
        self.real = CalledWith({}, [Case((text,)) for text in texts])
        for_pairs = {"number_of_inputs": 2} if job.rows_are_pairs and converter.can_pair() else {}
        flags = writing.other_flags(given.export) if given.export else for_pairs
        self.chooser = Chooser(self.stock, Mending(flags=flags), budget, texts)
        self.enabled = self.chooser.make_it_convert() if removes_obstacles else self.chooser.session
        # Our experiments explain the converter's own graphs, so what remains is compared with one that has no repair.
        self.unrepaired = self.stock.mended(Mending(flags=flags)) if self.chooser.removed_obstacles else self.enabled
        # What the result replaces: the export, or else what `convert_tokenizer -o` would save.
        self.old = given.export or self.unrepaired.bench(compress_to_fp16=calling.ships_rounded(self.unrepaired)).graphs
        self.was_rounded = bool(self.old.encoder and "f16" in constant_types(self.old.encoder.path))
        self.left_out: dict[str, Delta] = {}
        self.drafts: list[Graphs] = []
        self.templates = TemplateMender(given, budget, job.spool, self._write)

    def repair(self) -> Repaired:
        try:
            return self._repair()
        finally:
            for graphs in self.drafts:
                graphs.discard()
            for session in (self.chooser.session, self.enabled, self.unrepaired):
                session.close()

    def _repair(self) -> Repaired:
        first, _ = _search(self.enabled, self.budget, self.job, self.job.plan, BadRows())
        causes, _ = _causes(first)
        if not self.enabled.bench().graphs.encoder:
            remaining = conclude(first, causes)
            return Repaired(remaining=remaining, ordinary_differs=True, rows_differ=True, checked=first.ledger.checks())
        mendable = [
            each for each in causes if each.shown.case != Case() and not isinstance(each.fault.kind, SavedCompressed)
        ]
        targets, inputs = [_target(first, cause) for cause in mendable], _inputs(first, self.job)
        for _ in range(_MOST_DRAFTS):
            self.chooser.choose(targets, inputs)
            if self.chooser.removed_obstacles and not self.chooser.is_better_than_stock():
                return _Repairing(self.given, self.budget, self.job, removes_obstacles=False).repair()
            candidate = self._mended(causes)
            delta, broken = self._harm_of(candidate)
            if delta.is_no_worse:
                return self._finish(candidate)
            # The repairs are chosen again, with what they broke among their inputs.
            inputs += broken
            if not broken or not (self.chooser.applied or self.was_rounded):
                break
        self.left_out[" ".join(each.did for each in candidate.repairs) or _CONVERTED_AGAIN] = delta
        kept = recorded_repairs(self.old) or RepairRecord([], [], self.given.original.fingerprint)
        return self._finish(self._searched(Draft.of(self.old, kept, self.given), [], causes))

    @property
    def _sample(self) -> list[CalledWith]:
        return [
            self.real,
            *(CalledWith(each.options, spread(each.cases, _CASES_OF_EACH_FAULT)) for each in self.chooser.inputs),
        ]

    def _as_saved(self, session: Session, rounded: bool) -> Session:
        return self.unrepaired.with_export(session.bench(compress_to_fp16=rounded).graphs)

    def _mended(self, causes: list[Cause]) -> _Candidate:
        chooser = self.chooser
        whole = self._by_saving_whole(causes) if self.was_rounded else []
        graphs = chooser.session.bench(compress_to_fp16=self.was_rounded and not whole).graphs
        record = RepairRecord(
            [each.did for each in chooser.applied], sorted(chooser.mended), self.given.original.fingerprint
        )
        repairs = [*chooser.applied, *whole, *self._by_converting_again()]
        return self._searched(Draft.of(graphs, record, self.given), repairs, causes)

    def _by_saving_whole(self, causes: list[Cause]) -> list[AppliedRepair]:
        """It is a change like any other: scores that are nearly equal change places both ways."""
        rounded = [each for each in causes if isinstance(each.fault.kind, SavedCompressed)]
        inputs = [*self.chooser.inputs, harm.ties(), *(CalledWith({}, each.cases) for each in rounded)]
        before, after = (
            run_on(self._as_saved(self.chooser.session, each), self.budget, inputs) for each in (True, False)
        )
        did = "Saved the graphs without rounding their scores to 16 bits, as convert_tokenizer does."
        hint = "convert_tokenizer must call save_model with compress_to_fp16=False."
        delta = compare(before, after)
        if delta.mended and not delta.is_no_worse:
            self.left_out[did] = delta
        signatures = [signature(each.fault) for each in rounded]
        helps = delta.mended and delta.is_no_worse
        return [AppliedRepair(did, signatures, *counts(before, after), None, None, hint)] if helps else []

    def _by_converting_again(self) -> list[AppliedRepair]:
        export, side = self.given.export, self.stock.options.padding_side
        if not export:
            did = "Added the tokenizer's graphs, which the exporter had skipped."
            return [AppliedRepair(did, [], 1, 1, 0, None, None, _NO_FIX)] if self.given.folder.path else []
        sessions = self.unrepaired.with_export(export), self._as_saved(self.enabled, self.was_rounded)
        before, after = (run_on(session, self.budget, self._sample) for session in sessions)
        made = []
        if compare(before, after).mended:
            made.append(AppliedRepair(_CONVERTED_AGAIN, [], *counts(before, after), None, None, _NO_FIX))
        if padding_side_of(export) not in (side, None):
            why = "padding_side asks" if self.given.setup.options.padding_side else "a model that generates needs"
            made.append(AppliedRepair(f"Padded on the {side}, as {why}.", [], 1, 1, 0, None, None, _NO_FIX))
        return made

    def _write(self, draft: Draft) -> Session:
        written = draft.write(self.unrepaired)
        assert written.export
        self.drafts.append(written.export)
        return written

    def _searched(self, draft: Draft, repairs: list[AppliedRepair], earlier: list[Cause]) -> _Candidate:
        """From the saved files. The made-up inputs have another seed, so they chose no repair."""
        alone, bad, export = self._write(draft), BadRows(), self.given.export
        repairs = repairs + (_by_storing_ids(self.stock, export, alone.bench().graphs) if export else [])
        draft, written = dataclasses.replace(draft, reasons=tuple(each.did for each in repairs)), alone
        for mend in (folder.add_processor_template, folder.upgrade_template, self.templates.mend, folder.add_stop_id):
            for mended, made in mend(draft, written):
                draft, written = mended, self._write(mended)
                repairs.append(made)
        plan = dataclasses.replace(self.job.plan, seed=_FRESH_SEED)
        last, failing_rows = _search(written, self.budget, self.job, plan, bad)
        _try_earlier_failures(last, earlier)
        graphs = written.bench().graphs
        assert graphs.encoder
        if graphs.encoder.inputs == 2:
            calling.try_variant(last, PAIRS, "crafted", calling.sample(last))
        if "i32" not in graphs.interface.values():  # An export with these types was never meant for GenAI.
            calling.try_as_served(last, "ordinary")
        if not graphs.decoder:
            last.conversion(written.without_export().bench(), "ordinary")
        try_chats(last)
        if self.templates.tried:
            last.cases("random_chats", "crafted", written.chat_bench(), self.templates.tried)
        try_stored_settings(last, written.bench(), plan)
        return _Candidate(draft, repairs, written, alone, last, bad, [*failing_rows, *_failing(last)])

    def _harm_of(self, candidate: _Candidate) -> tuple[Delta, list[CalledWith]]:
        """Only an input that differs now can have broken. The others are there to count what is mended."""
        if not self.old.encoder:
            return Delta(), []
        inputs = [
            *candidate.failing,
            *(self.chooser.inputs if self.was_rounded else self.chooser.differing),
            *self._sample,
        ]
        return harm.against(self.unrepaired.with_export(self.old), candidate.graphs_alone, self.budget, inputs)

    def _trouble_with(self, customised: Session) -> str | None:
        """The last search only saw that this template is not the model's. GenAI must still read it as Jinja does."""
        trials = Trials(customised, self.budget)
        try_chats(trials)
        if trials.ledger.ran_out_of_time:
            raise OutOfTime
        for cause in trials.ledger.causes.values():
            if cause.found_in == "ordinary" and cause.shown.options.genai == "chat":
                return "GenAI still raises on the export's own chat template, or misreads it."
        return None

    def _finish(self, candidate: _Candidate) -> Repaired:
        draft, final, export = candidate.draft, candidate.written, self.given.export
        result = Repaired(candidate.repairs, bad=candidate.bad)
        _judge(candidate.search, self.job, result)
        if self.templates.custom and not result.unfinished:
            result.unfinished = self._trouble_with(final.with_template(self.templates.custom))
        result.warnings += self.templates.warnings
        left_out = self.chooser.left_out | self.left_out
        result.warnings += [harm.left_out(did, delta) for did, delta in left_out.items() if result.remaining]
        self.given.original.configure(self.given.options)
        if (side := self.stock.options.padding_side) != self.given.original.tokenizer.padding_side and export and side:
            result.warnings.append(
                f"The export pads on the {side}, unlike the model. To change that, pass padding_side."
            )
        self.chooser.check_the_time()

        assert final.folder.path
        why = " ".join(draft.reasons) or "No repair was made. The graphs record that they were checked."
        graphs = [
            Path(graph.path).with_suffix(end).name for graph in final.bench().graphs.each() for end in (".xml", ".bin")
        ]
        result.changed = dict.fromkeys(graphs, why) | {name: reason for name, (_, reason) in draft.files.items()}
        for name in result.changed:
            Path(self.job.folder, name).parent.mkdir(exist_ok=True)
            shutil.copyfile(final.folder.path / name, Path(self.job.folder, name))
        return result


def _causes(trials: Trials) -> tuple[list[Cause], list[Cause]]:
    """The faults, and apart from them our wrapper's straying on inputs of ours, which no graph can mend."""
    causes = ranked(Plan(), trials.ledger.causes.values())
    strays = [each for each in causes if each.found_in != "caller" and isinstance(each.fault.kind, WrapperStrays)]
    return [each for each in causes if each not in strays], strays


def _search(
    session: Session, budget: Budget, job: RepairExport, plan: Plan, bad: BadRows
) -> tuple[Trials, list[CalledWith]]:
    """Also returns the caller's rows that differ."""
    trials, bench = Trials(session, budget), session.bench()
    trials.conversion(bench, "ordinary")
    failing: dict[Options, list[Case]] = {}

    def on_row(row: SpooledRow, used: Bench, seen: Observation, outcome: Outcome) -> None:
        if seen.differs:
            failing.setdefault(used.options, []).append(row.case)

    if job.spool and bench.graphs.encoder:
        trials.ledger.keeps_inputs = False
        try_rows(trials, job.spool, job.rows, bad, on_row)
        trials.ledger.keeps_inputs = True
    if bench.graphs.encoder:
        explore(trials, bench, plan)
        # Here a normalizer's rarer characters count too, since mending them costs no more.
        if session.original.stages and session.original.stages.steps["normalizer"]:
            try_every_script(trials, bench)
    if trials.ledger.ran_out_of_time:
        raise OutOfTime
    return trials, [CalledWith(calling_changes(session, options), cases) for options, cases in failing.items()]


def _failing(trials: Trials) -> Iterator[CalledWith]:
    letter = Material(trials.session.bench()).letter
    for tally in trials.ledger.tallies:
        inputs = [each for (outputs, _), alike in tally.alike.items() if outputs.differed for each in alike]
        if inputs and tally.options:
            cases = [each if isinstance(each, Case) else Case((framed(letter, each),)) for each in inputs]
            yield CalledWith(calling_changes(trials.session, tally.options), cases)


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


def _by_storing_ids(stock: Session, export: Graphs, written: Graphs) -> list[AppliedRepair]:
    """Its inputs are the model's special token ids."""
    right = writing.token_ids(stock)
    before, after = writing.stale_token_ids(export, right), writing.stale_token_ids(written, right)
    changes = "; ".join(f"{name} is {right[name]}, not {old}" for name, old in before.items())
    did = f"Stored the model's special token ids in place of the export's: {changes}."
    return [AppliedRepair(did, [], len(right), len(before), len(after), None, None, _NO_FIX)] if before else []


def _judge(last: Trials, job: RepairExport, result: Repaired) -> None:
    causes, strays = _causes(last)
    templates = [each for each in causes if each.fault.kind == StoredSettingIsOld("chat_template")]
    causes = [each for each in causes if each not in templates]
    result.warnings += [_KEPT_TEMPLATE] if templates else []
    result.warnings += [_warning_of_wrapper(each) for each in strays if each.found_in != "crafted"][:1]
    for tally in last.ledger.tallies:
        if tally.found_in == "crafted" and tally.options and tally.options.pair and tally.states["failed"]:
            result.warnings.append(
                f"{tally.states['failed']} of the {tally.total} pairs that we tried differ. They count as made-up "
                "inputs, so the status leaves them out; see what remains."
            )
    result.remaining = conclude(last, causes)
    result.ordinary_differs = any(cause.found_in != "crafted" for cause in causes)
    result.rows_differ = any(cause.found_in == "caller" for cause in causes + templates) or any(map(_blocks, causes))
    result.checked = last.ledger.checks()
    deciding: list[FoundIn] = ["caller"] if job.spool else ["caller", "checker", "ordinary"]
    result.unfinished = last.ledger.unfinished(deciding)
    if job.spool and result.bad.count == job.rows:
        result.unfinished = "No row of the data could be compared."


def _blocks(cause: Cause) -> bool:
    """No row need show that a graph is missing, or that GenAI raises."""
    raises = bool(cause.shown.options.genai) and cause.fault.symptom != "mismatch"
    return cause.found_in != "crafted" and (raises or cause.shown.case == Case())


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
