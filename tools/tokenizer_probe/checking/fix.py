"""Checks the subject in which a report's findings should be gone: on their inputs, by `check`, and on fresh inputs."""

from __future__ import annotations

import dataclasses

from ..bench.session import Session
from ..blame.fault import Fault
from ..blame.signature import signature
from ..findings import conclude
from ..findings.selection import excuses_for, ranked
from ..records import Case, Finding, Plan
from ..records.comparing import inputs_in
from ..records.runs import PLAIN
from ..records.verification import (
    Before,
    SavedFindingResult,
    SubjectResult,
    ToFix,
    is_about_an_export,
    is_about_characters,
    run_from_replay,
)
from ..search import calling, generators
from ..search.ledger import Cause, Tally
from ..search.plan import generate, try_every_character, try_what_was_asked
from ..search.runs import Recording, Suite
from ..search.trials import Trials
from ..search.variants import PAIRS
from ..search.words import can_be_compared
from ..support.channel import Budget
from ..support.wording import count
from . import Checked, check, was_there
from .edit import holds, is_plain
from .saved_findings import Retrial, found_again, is_a_neighbour
from .saved_graphs import check_command

_FRESH_SEED = 1
_FRESH_TEXTS = 60


def check_fix(
    given: Session, session: Session, budget: Budget, before: Before, to_fix: ToFix, plan: Plan
) -> SubjectResult:
    """`session` is the subject in which the fix should show. `given` has the export, for findings that lie there."""
    return _Fix(given, session, budget, before, to_fix, plan).run()


class _Fix:
    def __init__(
        self, given: Session, session: Session, budget: Budget, before: Before, to_fix: ToFix, plan: Plan
    ) -> None:
        assert before.edit
        self.given, self.session, self.budget = given, session, budget
        self.before, self.edit, self.job, self.plan = before, before.edit, to_fix, plan
        self.result = SubjectResult()
        # Inputs that failed for a cause that seems to be gone, and that now fail for one that was not traced.
        self._maybe_left = 0
        self._has_regressed = False

    def run(self) -> SubjectResult:
        for saved in self.job.findings:
            self._retry(saved)
        self._search()
        self._check_the_export_too()
        self._try_the_callers_inputs()
        if not self.session.saved:
            self.result.include(check_command(self.session, self.budget, self.job, self.plan))
        return self.result

    def _was_there(self, fault: Fault) -> bool:
        return was_there(self.before, fault)

    def _close(self, trials: Trials, deciding: list[Tally]) -> None:
        """Enters a search's checks in the result, and what the `deciding` ones left undone."""
        self.result.out_of_time |= trials.ledger.ran_out_of_time
        self.result.checked += trials.ledger.checks()
        if any(tally.was_cut_short and tally.stopped_by for tally in deciding):
            self.result.gaps += trials.ledger.gaps()[:1]
        if unconfirmed := sum(tally.states["unconfirmed"] for tally in deciding):
            self.result.gaps.append(f"{count(unconfirmed, 'input')} differed once, and agreed on a second run.")

    def _retry(self, saved: Finding) -> None:
        session = self.given if is_about_an_export([saved]) else self.session
        retrial = Retrial(Trials(session, self.budget), saved, self.job.replay.failed.get(saved.cause), self.before)
        self.result.findings.append(retrial.fate())
        self.result.checked += retrial.trials.ledger.checks()
        self.result.gaps += filter(None, [retrial.gap])
        self.result.taken_for_old += retrial.uncovered

    def _search(self) -> None:
        """The saved run's suite again, for regressions; then fresh inputs, for the causes that seem to be gone."""
        job, result = self.job, self.result
        gone = [saved for saved, fate in zip(job.findings, result.findings, strict=True) if fate.fate == "fixed"]
        sweeps = is_about_characters(gone if job.findings else self.before.findings)
        suite = Suite(self.plan, sweeps, inputs=job.replay.agreeing(), examines_the_folder=True)
        checked = check(self.session, self.budget, suite, self.before)
        now = checked.now
        trials, in_the_run = now.trials, len(now.trials.ledger.tallies)
        recorded = self._take(checked, gone)
        if gone and self.session.bench().graphs.encoder and not self._has_regressed:
            self._search_afresh(trials, gone)
        self._look_for_what_is_left(now, recorded)
        # It takes longest, so it is made only for a fix that nothing else has refused.
        gone = [saved for saved, fate in zip(job.findings, result.findings, strict=True) if fate.fate == "fixed"]
        can_go_on = self.session.bench().graphs.encoder and not self._has_regressed
        if is_about_characters(gone) and can_go_on and not (job.has_letters and can_be_compared(self.session)):
            try_every_character(trials, self.session.bench())
            self._look_for_what_is_left(now, recorded)
        causes = trials.ledger.causes.values()
        result.taken_for_old += sum(any(is_a_neighbour(each, cause, self.edit) for each in gone) for cause in causes)
        # The comparison has accounted for the run's own inputs, if there was a run to compare with.
        fresh = trials.ledger.tallies[in_the_run if self.before.run.is_whole else 0 :]
        if gone and (untraced := self._maybe_left + sum(tally.untraced for tally in fresh)):
            result.gaps.append(f"{count(untraced, 'input')} of the new search failed, with no cause traced.")
        self._close(trials, fresh)

    def _check_the_export_too(self) -> None:
        """The search was of a conversion, but mending the export's own findings must not have spoiled it."""
        before, replay = self.before, self.job.replay
        if (
            self.session.saved
            or not self.given.saved
            or not any(is_about_an_export([each]) for each in self.job.findings)
        ):
            return
        run = run_from_replay(before.findings, replay, self.given.intent.decodes)
        run.folder = [*before.signatures, *(each.signature for each in before.findings)]
        suite = Suite(inputs=replay.agreeing(), variants=(), is_timed=False, examines_the_folder=True)
        checked = check(self.given, self.budget, suite, dataclasses.replace(before, run=run))
        self.result.include(SubjectResult(regressions=checked.regressions, excuses=checked.excuses, gaps=checked.gaps))

    def _look_for_what_is_left(self, now: Recording, recorded: set[str]) -> None:
        job, result, trials = self.job, self.result, now.trials
        for place, saved in enumerate(job.findings):
            new = self._new_causes(trials, saved, recorded)
            fate = found_again(trials, saved, result.findings[place], new, self.edit)
            if fate.fate == "fixed" and saved.symptom == "conversion_error" and not saved.options:
                fate = self._once_it_converts(trials, saved, fate)
            if self.before.run.is_whole and saved.found_in:
                fate.failed_before = self.before.run.failing_for(saved.signature)
                fate.failed_now = now.run.failing_for(saved.signature)
            result.findings[place] = fate

    def _once_it_converts(self, trials: Trials, saved: Finding, fate: SavedFindingResult) -> SavedFindingResult:
        """Converting is not enough: ordinary text must agree, but for faults in steps that were left alone."""

        def is_of_the_fix(cause: Cause) -> bool:
            fault = cause.fault
            if cause.found_in == "crafted" or (saved.stage == "decoding" and fault.stage != "decoding"):
                return False
            in_another_step = self.session.original.stages and (fault.site.hf_type or "") != saved.hf_type
            return not in_another_step or is_plain(cause) or holds(self.edit, cause)

        causes = [cause for cause in ranked(Plan(), trials.ledger.causes.values()) if not self._was_there(cause.fault)]
        if not (left := [*filter(is_of_the_fix, causes)]):
            return fate
        inputs = sum(cause.counts.total() - cause.counts["crafted"] for cause in left[:1])
        detail = f"It converts now, but {left[0].fault.stage} differs on {count(inputs, 'ordinary input')}."
        return dataclasses.replace(fate, fate="changed", detail=detail, now=conclude(trials, left[:1])[0])

    def _take(self, checked: Checked, gone: list[Finding]) -> set[str]:
        """Returns the signatures of the faults on inputs that were tried before the fix too."""
        result, delta = self.result, checked.delta
        result.run, result.regressions, result.suspects = checked.run, checked.regressions, checked.suspects
        result.excuses = checked.excuses
        result.taken_for_old += checked.taken_for_old
        result.gaps += checked.gaps
        self._has_regressed = checked.has_regressed
        # With no graph every input fails, so those that still do say nothing of that cause.
        fixed = {saved.signature for saved in gone if saved.symptom != "conversion_error"}
        self._maybe_left = inputs_in([each for each in delta.still if not each.after and fixed & {*each.before}])
        if self.before.run.variant(PLAIN).lacks_a_graph:
            return set()
        return {name for change in delta.broke + delta.still for name in change.after}

    def _new_causes(self, trials: Trials, saved: Finding, recorded: set[str]) -> list[Cause]:
        """Those that cannot have been there before: the earlier run would have met them, or they had no handler.
        Or else they lie in the edit."""
        causes = [cause for cause in trials.ledger.causes.values() if not self._was_there(cause.fault)]
        if saved.unsupported_type:
            return causes
        return [
            each
            for each in causes
            if signature(each.fault) in recorded or (self.edit.is_known and holds(self.edit, each))
        ]

    def _search_afresh(self, trials: Trials, gone: list[Finding]) -> None:
        bench = self.session.bench()
        trials.explains_all = True
        trials.once(("fresh", _FRESH_SEED), lambda own: generate(own, bench, generators.QUICK, _FRESH_SEED))
        for saved in (each for each in gone if len(each.texts) == 1 and not each.options):
            trials.texts("like_characters", "crafted", bench, generators.with_like_characters(saved.texts[0]))
        texts = calling.sample(trials, _FRESH_TEXTS)
        for options in {tuple(saved.options.items()) for saved in gone if saved.options}:
            way = self.session.bench(**dict(options))
            # The suite of chats has run already.
            if (
                way.graphs.encoder
                and not way.options.chat
                and trials.has_time_for("fresh inputs with the finding's options")
            ):
                cases = [Case((text,)) for text in texts] if way.in_turn else PAIRS.cases(texts)
                trials.cases("fresh inputs with the finding's options", "crafted", way, cases)

    def _try_the_callers_inputs(self) -> None:
        """They may fail for a cause that is not among the findings."""
        plan, trials = self.job.plan, Trials(self.session, self.budget)
        bench = self.session.bench()
        fates = zip(self.job.findings, self.result.findings, strict=True)
        if not bench.graphs.encoder or any(fate.fate != "fixed" and not saved.is_arguable for saved, fate in fates):
            return
        own = dataclasses.replace(plan, texts=plan.texts or None, checker=None, failure_types=())
        try_what_was_asked(trials, bench, own)
        self.result.still_failing = conclude(trials, list(trials.ledger.causes.values()))
        self.result.harmless = {key: excuse.name for excuse in excuses_for(trials, plan) for key in excuse.covers}
        self.result.gaps += trials.ledger.gaps(["caller"])
        self._close(trials, [])
