"""Checks a fix against a saved report."""

from __future__ import annotations

import dataclasses

from ..bench.session import Session
from ..blame.fault import Fault
from ..blame.signature import signature
from ..converter import edited_lines
from ..findings import conclude
from ..findings.selection import ranked
from ..records import IN_CONVERTER, CalledWith, Case, Finding, Plan
from ..records.comparing import counts, inputs_in
from ..records.runs import PLAIN, Run
from ..records.verification import (
    CheckOtherModel,
    Replayed,
    ReplayReport,
    SavedFindingResult,
    is_about_an_export,
    is_about_characters,
)
from ..search import calling, generators
from ..search.ledger import Cause, Tally
from ..search.plan import generate, try_every_character
from ..search.runs import Recording, Suite, record, try_given
from ..search.trials import Trials, passable
from ..search.variants import PAIRS
from ..support.channel import Budget
from .before import Edit, is_plain, run_before
from .regressions import hold_to
from .saved_findings import Retrial, found_again, is_same

_FRESH_SEED = 1
_FRESH_TEXTS = 60


def run(session: Session, budget: Budget, job: ReplayReport | CheckOtherModel) -> Replayed:
    if isinstance(job, ReplayReport):
        return _Verification(session, budget, job).run()
    return _check_other_model(session.without_export(), budget, job)


def _check_other_model(session: Session, budget: Budget, job: CheckOtherModel) -> Replayed:
    """With no record of it, a fault is a regression if the report has no such bug and it lies in what was edited."""
    now = record(session, budget, Suite(job.plan, is_timed=False))
    old = {each.signature for each in job.findings + job.others}.union(job.baseline.signatures if job.baseline else ())
    held = hold_to(Run(), now, old, Edit(job.baseline, job.findings).holds)
    result = Replayed([], held.suspects, now.trials.ledger.checks(), held.gaps)
    result.out_of_time = now.trials.ledger.ran_out_of_time
    if held.probably_old:
        result.notes.append(
            f"It has {held.probably_old} fault(s) outside the edited code, which are taken to be old. To be sure, "
            "save a report of it before the edit, and pass that in `also`."
        )
    if left := sorted(now.run.signatures().intersection(each.signature for each in job.findings)):
        result.notes.append(f"It still has {left[0]}, a cause that the report names. Diagnose that model.")
    return result


class _Verification:
    def __init__(self, session: Session, budget: Budget, job: ReplayReport) -> None:
        self.given, self.budget, self.job = session, budget, job
        self.session = session if job.on_export else session.without_export()
        self.result, self.edit = Replayed([], [], []), Edit(job.baseline, job.findings)
        # Inputs that failed for a cause that seems to be gone, and that now fail for one that was not traced.
        self._maybe_left = 0

    def run(self) -> Replayed:
        job, result = self.job, self.result
        if edited_lines.watch(job.baseline.lines if job.baseline else {}):
            self.session.forget()
        for saved in job.findings:
            self._retry(saved)
        self._search()
        self._try_the_callers_inputs()
        result.untested_lines = edited_lines.untested()
        return result

    def _was_there(self, fault: Fault) -> bool:
        job = self.job
        in_baseline = job.baseline is not None and signature(fault) in job.baseline.signatures
        return in_baseline or any(is_same(saved, fault) for saved in job.findings + job.others)

    def _close(self, trials: Trials, deciding: list[Tally]) -> None:
        """Enters a search's checks in the result, and what the `deciding` ones left undone."""
        self.result.out_of_time |= trials.ledger.ran_out_of_time
        self.result.checked += trials.ledger.checks()
        if any(tally.was_cut_short and tally.stopped_by for tally in deciding):
            self.result.gaps.append(str(trials.ledger.unfinished()))
        if unconfirmed := sum(tally.states["unconfirmed"] for tally in deciding):
            self.result.gaps.append(f"{unconfirmed} input(s) differed once, and agreed when they were run again.")

    def _retry(self, saved: Finding) -> None:
        session = self.given if is_about_an_export([saved]) else self.session
        retrial = Retrial(Trials(session, self.budget), saved, self.job.replay.failed.get(saved.cause), self._was_there)
        self.result.findings.append(retrial.fate())
        self.result.checked += retrial.trials.ledger.checks()
        self.result.gaps += filter(None, [retrial.gap])

    def _search(self) -> None:
        """The saved run's suite again, for regressions; then fresh inputs, for the causes that seem to be gone."""
        job, result = self.job, self.result
        gone = [saved for saved, fate in zip(job.findings, result.findings, strict=True) if fate.fate == "fixed"]
        sweeps = is_about_characters(gone if job.findings else job.others)
        suite = Suite(Plan(real_text=job.plan.real_text), sweeps, job.replay.agreeing())
        now = record(self.session, self.budget, suite)
        trials, in_the_run = now.trials, len(now.trials.ledger.tallies)
        recorded = self._hold_to_the_report(now, gone)
        if gone and self.session.bench().graphs.encoder and not result.regressions:
            self._search_afresh(trials, gone)
        self._look_for_what_is_left(now, recorded)
        # It takes longest, so it is made only for a fix that nothing else has refused.
        gone = [saved for saved, fate in zip(job.findings, result.findings, strict=True) if fate.fate == "fixed"]
        if is_about_characters(gone) and self.session.bench().graphs.encoder and not result.regressions:
            try_every_character(trials, self.session.bench())
            self._look_for_what_is_left(now, recorded)
        # The comparison has accounted for the run's own inputs, if there was a run to compare with.
        fresh = trials.ledger.tallies[in_the_run if job.baseline and job.baseline.run else 0 :]
        if gone and (untraced := self._maybe_left + sum(tally.untraced for tally in fresh)):
            result.gaps.append(f"{untraced} input(s) of the new search failed, and were not traced to a cause.")
        self._close(trials, fresh)

    def _look_for_what_is_left(self, now: Recording, recorded: set[str]) -> None:
        job, result, trials = self.job, self.result, now.trials
        for place, saved in enumerate(job.findings):
            fate = found_again(trials, saved, result.findings[place], self._new_causes(trials, saved, recorded))
            if fate.fate == "fixed" and saved.symptom == "conversion_error" and not saved.options:
                fate = self._once_it_converts(trials, saved, fate)
            if job.baseline and job.baseline.run and saved.found_in:
                fate.failed_before = job.baseline.run.failing_for(saved.signature)
                fate.failed_now = now.run.failing_for(saved.signature)
            result.findings[place] = fate

    def _once_it_converts(self, trials: Trials, saved: Finding, fate: SavedFindingResult) -> SavedFindingResult:
        """Converting is not enough: ordinary text must agree, but for faults in steps that were left alone."""

        def is_of_the_fix(cause: Cause) -> bool:
            fault = cause.fault
            if cause.found_in == "crafted" or (saved.stage == "decoding" and fault.stage != "decoding"):
                return False
            in_another_step = self.session.original.stages and (fault.site.hf_type or "") != saved.hf_type
            return not in_another_step or is_plain(cause) or self.edit.holds(cause)

        causes = [cause for cause in ranked(Plan(), trials.ledger.causes.values()) if not self._was_there(cause.fault)]
        if not (left := [*filter(is_of_the_fix, causes)]):
            return fate
        inputs = sum(cause.counts.total() - cause.counts["crafted"] for cause in left[:1])
        detail = f"It converts now, but {inputs:,} ordinary input(s) differ in {left[0].fault.stage}."
        return dataclasses.replace(fate, fate="changed", detail=detail, now=conclude(trials, left[:1])[0])

    def _hold_to_the_report(self, now: Recording, gone: list[Finding]) -> set[str]:
        """Returns the signatures of the faults on inputs that were tried before the fix too."""
        job, result = self.job, self.result
        before = run_before(job, passed_here=self.given.export is self.session.export)
        edit = self.edit
        result.differed = counts(before, now.run)[1:] if job.baseline and job.baseline.run else None
        result.edited, result.library_changed = sorted(edit.functions), edit.library_changed
        old = {signature(cause.fault) for cause in now.trials.ledger.causes.values() if self._was_there(cause.fault)}
        old.update(
            [each.signature for each in job.findings + job.others], job.baseline.signatures if job.baseline else ()
        )
        stages, was_cut_short = {saved.stage for saved in gone}, "time" in before.not_run.values()

        def is_suspect(cause: Cause) -> bool:
            return was_cut_short or edit.holds(cause) or (is_plain(cause) and cause.fault.stage in stages)

        def is_decisive(cause: Cause) -> bool:
            """A new export has the converter's faults where the old one had none by chance."""
            return not cause.fault.is_skew and not (self.session.export and cause.fault.layer in IN_CONVERTER)

        held = hold_to(before, now, old, is_suspect, is_decisive)
        # With no graph every input fails, so those that still do say nothing of that cause.
        fixed = {saved.signature for saved in gone if saved.symptom != "conversion_error"}
        self._maybe_left = inputs_in([each for each in held.delta.still if not each.after and fixed & {*each.before}])
        for finding in held.regressions:
            if self.session.export and finding.location in IN_CONVERTER and finding.found_in:
                result.still_failing.append(finding)
            elif finding.known_as == "unicode_version_skew" and finding.found_in == "crafted":
                # No fix can follow both sides' tables where they disagree.
                result.notes.append(f"Some recent characters that agreed now differ. {finding.why}")
            else:
                result.regressions.append(finding)
        result.gaps += held.gaps
        for finding in held.suspects:
            result.still_failing.append(finding)
            result.gaps.append(
                f"An input fails in {finding.stage}, and the report has no record of whether it agreed before. Undo "
                "the edit, save a new report on the command line, and verify with that."
            )
        if before.variant(PLAIN).lacks_a_graph:
            return set()
        return {name for change in held.delta.broke + held.delta.still for name in change.after}

    def _new_causes(self, trials: Trials, saved: Finding, recorded: set[str]) -> list[Cause]:
        """Those that cannot have been there before: the earlier run would have met them, or they had no handler.
        Or else they lie in the edit."""
        causes = [cause for cause in trials.ledger.causes.values() if not self._was_there(cause.fault)]
        if saved.unsupported_type:
            return causes
        return [
            each
            for each in causes
            if signature(each.fault) in recorded or (self.job.baseline and self.edit.holds(each))
        ]

    def _search_afresh(self, trials: Trials, gone: list[Finding]) -> None:
        bench = self.session.bench()
        trials.once(("fresh", _FRESH_SEED), lambda own: generate(own, bench, generators.QUICK, _FRESH_SEED))
        for saved in (each for each in gone if len(each.texts) == 1 and not each.options):
            trials.texts("like_characters", "crafted", bench, generators.with_like_characters(saved.texts[0]))
        texts = calling.sample(trials, _FRESH_TEXTS)
        for options in {tuple(saved.options.items()) for saved in gone if saved.options}:
            way = self.session.bench(**dict(options))
            # The suite of chats has run already.
            if (
                way.graphs.encoder
                and way.options.genai != "chat"
                and trials.has_time_for("fresh inputs with the finding's options")
            ):
                cases = [Case((text,)) for text in texts] if way.in_turn else PAIRS.cases(texts)
                trials.cases("fresh inputs with the finding's options", "crafted", way, cases)

    def _try_the_callers_inputs(self) -> None:
        """They may fail for a cause that is not among the findings."""
        plan, trials = self.job.plan, Trials(self.session, self.budget)
        bench = self.session.bench()
        if not bench.graphs.encoder or any(fate.fate != "fixed" for fate in self.result.findings):
            return
        cases = [Case((passable(text),)) for text in plan.texts or ()] + [Case(ids=row) for row in plan.ids]
        try_given(trials, "caller", CalledWith({}, cases))
        try_given(trials, "caller_pairs", CalledWith({"pair": True}, [Case(pair) for pair in plan.pairs]))
        try_given(trials, "caller_chats", CalledWith({"genai": "chat"}, [Case((text,)) for text in plan.chats]))
        self.result.still_failing[:0] = conclude(trials, list(trials.ledger.causes.values()))
        self._close(trials, trials.ledger.tallies)
