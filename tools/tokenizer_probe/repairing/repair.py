"""Diagnoses, tries repairs, saves a draft and searches it. A draft that is worse than the export is not kept."""

from __future__ import annotations

import dataclasses
import itertools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import converter
from ..bench import Bench
from ..bench.observation import Observation
from ..bench.pooling import pooling_advice
from ..bench.saved import RepairRecord, UnreadableExport, recorded_repairs
from ..bench.session import Session
from ..blame.folder import blame_folder
from ..blame.kinds import ReferenceInDoubt, SavedCompressed
from ..blame.pipelines import passage_at_the_limit
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..checking import Checked
from ..converter.conversion import Graphs
from ..converter.shipping import constant_types
from ..environment import release_of
from ..environment.wording import install_command, upgrade_command
from ..findings import conclude
from ..findings.chats import own_template_note
from ..original.loading import load_as_filed
from ..records import CalledWith, Case, Options, Plan, ProbeError, verdict_without_a_search
from ..records.auditing import BadRows
from ..records.comparing import Delta
from ..records.repairing import AppliedRepair, Repaired, RepairExport
from ..records.runs import PLAIN, Run, VariantRun
from ..repairs.base import Mending
from ..search import calling, pipelines
from ..search.chats import try_chats
from ..search.ledger import Cause, Outcome
from ..search.material import Material
from ..search.plan import explore, try_every_script, try_the_folder
from ..search.runs import Suite, calling_changes
from ..search.smallest import find_smallest
from ..search.spooled import SpooledRow, as_served, read_spool, try_rows
from ..search.sweep import WRITTEN_CHARACTERS, framed
from ..search.trials import Trials
from ..search.variants import PAIRS
from ..support.channel import Budget, step
from ..support.sampling import spread
from ..templates.requests import as_case, chat_in
from . import folder, writing
from .choosing import Chooser, Target
from .harm import Harm, failing_inputs, real_keys
from .judging import causes_to_mend, judge
from .measuring import BLANK_BATCHES, NO_FIX, OutOfTime, applied, left_out, measure, on_inputs, ties
from .server import remove_byte_order_marks
from .template import TemplateMender
from .writing import Draft

_CASES_OF_EACH_FAULT = 300
_CHUNKS_OF_DATA = 2
_FRESH_SEED = 1
_MOST_DRAFTS = 3
_CONVERTED_AGAIN = "Converted the tokenizer again, since the export differed from a fresh one."


def run(session: Session, budget: Budget, job: RepairExport) -> Repaired | None:
    try:
        _refuse_a_doubtful_reference(session, budget, job.plan)
        return _Repairing(session, budget, job).repair()
    except OutOfTime:
        return None


def _refuse_a_doubtful_reference(given: Session, budget: Budget, plan: Plan) -> None:
    """Mending towards it would spoil an export that is right."""
    filed = load_as_filed(given.setup, given.original) if given.saved else None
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
    warnings: list[str]
    search: Trials
    bad: BadRows
    # The caller's rows that differ on it.
    failing_rows: list[CalledWith]


class _Repairing:
    def __init__(self, given: Session, budget: Budget, job: RepairExport, removes_obstacles: bool = True) -> None:
        self.given, self.budget, self.job = given, budget, job
        self.stock = given.afresh().on(options=writing.options_for(given))
        texts = [text for passages in job.plan.real_text.values() for text in passages]
        self.real = CalledWith({}, [Case((text,)) for text in texts])
        for_pairs = {"number_of_inputs": 2} if job.rows_are_pairs and converter.can_pair() else {}
        flags = writing.other_flags(given.saved, keeps_types=not given.intent.pipeline) if given.saved else for_pairs
        self.chooser = Chooser(self.stock, Mending(flags=flags), budget, texts)
        self.enabled = self.chooser.make_it_convert() if removes_obstacles else self.chooser.session
        # Our experiments explain the converter's own graphs, so what remains is compared with one that has no repair.
        self.unrepaired = self.stock.altered(Mending(flags=flags)) if self.chooser.removed_obstacles else self.enabled
        # What the result replaces: the export, or else what `convert_tokenizer -o` would save.
        self.old = given.on(options=self.stock.options, conversion=self.unrepaired.subject.conversion)
        if not given.saved:
            stock = self.unrepaired.bench(compress_to_fp16=calling.ships_rounded(self.unrepaired)).graphs
            self.old = self.unrepaired.with_graphs(stock) if stock.encoder else self.unrepaired
        encoder = self.old.bench().graphs.encoder
        self.was_rounded = bool(encoder and "f16" in constant_types(encoder.path))
        self.left_out: dict[str, Delta] = {}
        self.drafts: list[Graphs] = []
        self.templates = TemplateMender(given, budget, job.spool)

    def repair(self) -> Repaired:
        try:
            return self._repair()
        finally:
            for graphs in self.drafts:
                graphs.discard()
            for session in (self.chooser.session, self.enabled, self.unrepaired):
                session.close()

    def _repair(self) -> Repaired:
        with step("Step 1 of 4, searching for faults"):
            first, _ = _search(self.enabled, self.budget, self.job, self.job.plan, BadRows())
        causes = causes_to_mend(first)
        if not self.enabled.bench().graphs.encoder:
            remaining = conclude(first, causes)
            refused = verdict_without_a_search(remaining, "There is no graph.")
            return Repaired(verdict=refused, on_all_text=refused, remaining=remaining, checked=first.ledger.checks())
        mendable = [
            each for each in causes if each.shown.case != Case() and not isinstance(each.fault.kind, SavedCompressed)
        ]
        targets, inputs = [_target(first, cause) for cause in mendable], _inputs(first, self.job)
        for drafts_left in reversed(range(_MOST_DRAFTS)):
            with step("Step 2 of 4, choosing repairs"):
                self.chooser.choose(targets, inputs)
            if self.chooser.removed_obstacles and not self.chooser.is_better_than_stock():
                return _Repairing(self.given, self.budget, self.job, removes_obstacles=False).repair()
            try:
                with step("Step 3 of 4, checking the new files"):
                    candidate = self._mended(causes)
            except UnreadableExport as error:
                if self.given.runner.for_exports is self.given.runner:
                    raise
                if not self.given.saved:
                    raise ProbeError(f"Nothing was written. {_too_new(self.given, error)}") from error
                return self._with_the_old_graphs(causes, _too_new(self.given, error))
            with step("Step 4 of 4, comparing them with the old"), self.given.recalling(self.chooser.results):
                harm = self._harm_of(candidate)
            is_last = not drafts_left or not (harm.broken and (self.was_rounded or self._repairs_broke(harm)))
            # Another choice of repairs may break nothing, so only the last may break what is made up.
            real = None
            if is_last and self.given.saved:
                real = real_keys([first, candidate.search], [*candidate.failing_rows, self.real, BLANK_BATCHES])
            if (decided := harm.verdict(real)).passed:
                return harm.shown_in(self._finish(candidate), decided)
            if is_last:
                break
            # The repairs are chosen again, with what they broke among their inputs.
            inputs += harm.broken
        did = " ".join(each.did for each in candidate.repairs) or _CONVERTED_AGAIN
        return self._with_the_old_graphs(causes, " ".join(filter(None, [left_out(did, harm.delta), harm.example()])))

    def _repairs_broke(self, harm: Harm) -> bool:
        """And not converting again, which no other choice of them would change."""
        if not self.chooser.applied:
            return False
        if not self.given.saved:
            return True
        run = measure(None, self.enabled, self.budget, on_inputs(harm.broken)).run
        return bool(run.tried() - run.differing().keys())

    def _with_the_old_graphs(self, causes: list[Cause], why: str) -> Repaired:
        assert self.old.saved
        kept = recorded_repairs(self.old.saved) or RepairRecord([], [], self.given.original.fingerprint)
        result = self._finish(self._searched(Draft.of(self.old.saved, kept, self.given), [], causes))
        if result.remaining:
            result.warnings.append(why)
        return result

    @property
    def _sample(self) -> list[CalledWith]:
        return [
            self.real,
            *(CalledWith(each.options, spread(each.cases, _CASES_OF_EACH_FAULT)) for each in self.chooser.inputs),
        ]

    def _as_saved(self, session: Session, rounded: bool) -> Session:
        return self.unrepaired.with_graphs(session.bench(compress_to_fp16=rounded).graphs)

    def _mended(self, causes: list[Cause]) -> _Candidate:
        chooser = self.chooser
        with self.given.recalling(chooser.results):
            whole = self._by_saving_whole(causes) if self.was_rounded else []
            again = self._by_converting_again()
        graphs = chooser.session.bench(compress_to_fp16=self.was_rounded and not whole).graphs
        record = RepairRecord(
            [each.did for each in chooser.applied], sorted(chooser.mended), self.given.original.fingerprint
        )
        return self._searched(Draft.of(graphs, record, self.given), [*chooser.applied, *whole, *again], causes)

    def _by_saving_whole(self, causes: list[Cause]) -> list[AppliedRepair]:
        """It is a change like any other: scores that are nearly equal change places both ways."""
        rounded = [each for each in causes if isinstance(each.fault.kind, SavedCompressed)]
        inputs = [*self.chooser.inputs, ties(), *(CalledWith({}, each.cases) for each in rounded)]
        before, after = (self._as_saved(self.chooser.session, rounded=each) for each in (True, False))
        return self._kept_if_better(
            "Saved the graphs without rounding their scores to 16 bits, as convert_tokenizer does.",
            "convert_tokenizer must call save_model with compress_to_fp16=False.",
            measure(before, after, self.budget, on_inputs(inputs)),
            [signature(each.fault) for each in rounded],
        )

    def _kept_if_better(self, did: str, hint: str, measured: Checked, signatures: Sequence[str]) -> list[AppliedRepair]:
        if measured.helps:
            return [applied(did, hint, measured, signatures)]
        if measured.delta.mended:
            self.left_out[did] = measured.delta
        return []

    def _by_converting_again(self) -> list[AppliedRepair]:
        """Whether that breaks anything is asked of the folder that ships, since the repairs may make up for it."""
        if not self.given.export and not self.given.saved:
            return []
        before = self.old if self.given.saved else Run({PLAIN: VariantRun(interface={})})
        measured = measure(before, self._as_saved(self.enabled, self.was_rounded), self.budget, on_inputs(self._sample))
        did = _CONVERTED_AGAIN if self.given.saved else "Added the tokenizer's graphs, which the exporter had skipped."
        return [applied(did, NO_FIX, measured)] if measured.delta.mended else []

    def _by_storing_anew(self, written: Session) -> list[AppliedRepair]:
        """The faults of the export's folder that go with its graphs."""
        if not self.given.saved:
            return []
        measured = measure(self.old, written, self.budget, on_inputs([], examines_the_folder=True))
        gone = {name for change in measured.delta.mended if change.what == "folder" for name in change.before}
        faults = [each for each in blame_folder(Tracer(self.old, self.old.bench())) if signature(each) in gone]
        return [
            AppliedRepair(did=folder.what_mended(each), signatures=[signature(each)], hint=NO_FIX) for each in faults
        ]

    def _by_setting_the_limit(self, written: Session) -> list[AppliedRepair]:
        case = passage_at_the_limit(written)
        if not case or not writing.has_another_limit(self.given):
            return []
        did = f"Set the length limit to the model's, {written.intent.max_length} ids."
        if not pipelines.runs(self.old):  # There is no earlier run to count against. The last search tries the limit.
            was = self.given.options.max_length or self.given.original.length_limit
            return [AppliedRepair(did=did, signatures=[], hint=NO_FIX)] if was != written.intent.max_length else []
        options = written.pipeline_bench(pair=len(case.texts) == 2).options
        inputs = [CalledWith(calling_changes(written, options), [case])]
        return self._kept_if_better(did, NO_FIX, measure(self.old, written, self.budget, on_inputs(inputs)), [])

    def _write(self, draft: Draft) -> Session:
        written = draft.write(self.unrepaired)
        assert written.saved
        self.drafts.append(written.saved)
        return written

    def _searched(self, draft: Draft, repairs: list[AppliedRepair], earlier: list[Cause]) -> _Candidate:
        """From the saved files. The made-up inputs have another seed, so they chose no repair."""
        written, bad = self._write(draft), BadRows()
        warnings: list[str] = []
        repairs = repairs + self._by_storing_anew(written)
        if limited := self._by_setting_the_limit(written):
            repairs += limited
            draft = folder.with_the_models_limit(draft, written)
            written = self._write(draft)
        draft = dataclasses.replace(draft, reasons=tuple(each.did for each in repairs))
        for propose in (
            remove_byte_order_marks,
            folder.add_processor_template,
            folder.upgrade_template,
            self.templates.mend,
            folder.add_stop_id,
        ):
            for mend in propose(draft, written):
                after = self._write(mend.draft)
                suite = on_inputs([*mend.inputs, *pipelines.at_risk_in_pipeline(written)], examines_the_folder=True)
                measured = measure(
                    written.on(template=mend.template), after.on(template=mend.template), self.budget, suite
                )
                if kept := self._kept_if_better(mend.did, mend.hint, measured, mend.signatures):
                    draft, written = mend.draft, after
                    repairs += kept
                    warnings += filter(None, [mend.caution])
        plan = dataclasses.replace(self.job.plan, seed=_FRESH_SEED)
        last, failing_rows = _search(written, self.budget, self.job, plan, bad)
        _try_earlier_failures(last, earlier)
        graphs = written.bench().graphs
        assert graphs.encoder
        if graphs.encoder.inputs == 2:
            calling.try_variant(last, PAIRS, "crafted", calling.sample(last))
        # With no model beside them, graphs of these types were never meant for GenAI.
        if written.intent.has_model or "i32" not in graphs.interface.values():
            calling.try_as_served(last, "ordinary")
        if not graphs.decoder:
            last.conversion(written.afresh().bench(), "ordinary")
        try_chats(last)
        if self.templates.tried:
            last.cases("random_chats", "crafted", written.chat_bench(), self.templates.tried)
        if self.templates.tried and written.server_renders_chats:
            server = written.server_bench()
            chats = server.ours(map(chat_in, self.templates.tried))
            last.cases("random_server_chats", "crafted", server, [*map(as_case, chats)])
        pipelines.try_pipeline(last)
        try_the_folder(last, plan)
        return _Candidate(draft, repairs, written, warnings, last, bad, failing_rows)

    def _harm_of(self, candidate: _Candidate) -> Harm:
        """The folder that ships, against what it replaces."""
        old, new = self.old, candidate.written
        if not old.saved:
            return Harm(Delta(), [])
        # Only an input that differs now can have broken. The others are there to count what is mended.
        inputs = [
            *candidate.failing_rows,
            *failing_inputs(candidate.search),
            *(self.chooser.inputs if self.was_rounded else self.chooser.differing),
            *self._sample,
            BLANK_BATCHES,
        ]
        if self.templates.custom:  # It was mended to mean what it did, and not what the model's does.
            old, new = old.on(template=self.templates.custom), new.on(template=self.templates.custom)
        assert new.saved
        if new.saved.decoder and not old.bench().graphs.decoder:  # Nothing that it decodes can be worse.
            new = new.with_graphs(dataclasses.replace(new.saved, decoder=None))
        measured = measure(old, new, self.budget, Suite(inputs=inputs, traces=False, examines_the_folder=True))
        return Harm(measured.delta, measured.broken_inputs())

    def _finish(self, candidate: _Candidate) -> Repaired:
        draft, final, export = candidate.draft, candidate.written, self.given.saved
        custom = self.templates.custom
        # The last search only saw that this template is not the model's. GenAI must still read it as Jinja does.
        own_template = Trials(final.on(template=custom), self.budget) if custom else None
        if own_template:
            try_chats(own_template)
        result = judge(candidate.search, self.job, candidate.bad, own_template)
        result.repairs = candidate.repairs
        result.notes += pooling_advice(self.given)
        result.warnings += [note.text for note in own_template_note(final)]
        result.warnings += [*candidate.warnings, *self.templates.warnings]
        if result.remaining:
            result.warnings += [left_out(*each) for each in (self.chooser.left_out | self.left_out).items()]
        self.given.original.configure(self.given.options)
        if (side := self.stock.options.padding_side) != self.given.original.tokenizer.padding_side and export and side:
            result.warnings.append(
                f"The export pads on the {side}, unlike the model. To change that, pass padding_side."
            )
        self.chooser.check_the_time()

        assert final.export
        why = " ".join(draft.reasons) or "No repair was made. The graphs record that they were checked."
        graphs = [
            Path(graph.path).with_suffix(end).name for graph in final.bench().graphs.each() for end in (".xml", ".bin")
        ]
        result.changed = dict.fromkeys(graphs, why) | {name: reason for name, (_, reason) in draft.files.items()}
        for name in result.changed:
            Path(self.job.folder, name).parent.mkdir(exist_ok=True)
            shutil.copyfile(final.export.folder / name, Path(self.job.folder, name))
        return result


def _too_new(given: Session, error: UnreadableExport) -> str:
    theirs = given.runner.for_exports.ask("packages")
    upgrade = upgrade_command(theirs, release_of(converter.module().__version__))
    return (
        f"The runtime cannot read the graphs that our converter makes ({error.said}). Upgrade it with {upgrade}. Or "
        f"let it convert with its own release, by running {install_command(theirs, 'transformers', 'jinja2')}. Then "
        "run repair again."
    )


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


def _try_earlier_failures(trials: Trials, earlier: list[Cause]) -> None:
    """Another seed may miss a fault that the first one showed."""
    missed = [
        each.shown for each in earlier if each.fault.key not in trials.ledger.causes and each.shown.case != Case()
    ]
    for options in dict.fromkeys(each.options for each in missed):
        cases = list(dict.fromkeys(each.case for each in missed if each.options == options))
        trials.cases("earlier_failures", "crafted", as_served(trials.session, options), cases)
