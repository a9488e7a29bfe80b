"""Checks a fix against a saved report."""

from __future__ import annotations

import dataclasses
import itertools

from ..blame.fault import Fault
from ..blame.signature import signature
from ..channel import Budget
from ..families import FAMILIES
from ..findings import conclude
from ..records import IN_CONVERTER, OUT_OF_TIME, CalledWith, Case, Check, Finding, Plan
from ..records.verification import Baseline, Breakage, Replayed, ReplayReport, is_about_an_export, is_about_characters
from ..search import generators
from ..search.ledger import Cause
from ..search.plan import EVERY_SCRIPT, convert_and_explore, generate, try_every_script
from ..search.trials import SEARCH_SHARE, Trials, passable
from ..sides import converter
from ..sides.session import Session
from ..verifying import digests
from ..verifying.other_tokenizers import FamilyRun
from ..verifying.regressions import Agreed, find_regressions
from ..verifying.saved_findings import Retrial, found_again, is_same, run_saved

_FRESH_SEED = 1


def run(session: Session, budget: Budget, job: ReplayReport) -> Replayed:
    return _Verification(session, budget, job).run()


class _Verification:
    def __init__(self, session: Session, budget: Budget, job: ReplayReport) -> None:
        self.given, self.budget, self.job = session, budget, job
        self.session = session if job.on_export else session.without_export()
        self.result = Replayed([], [], [])

    def run(self) -> Replayed:
        job, result = self.job, self.result
        for saved in job.findings:
            self._retry(saved)
        self._replay_what_passed()
        self._search()
        self._try_the_callers_inputs()
        if job.baseline:
            self._try_families(job.baseline)
        result.regressions = list({finding.cause: finding for finding in reversed(result.regressions)}.values())[::-1]
        return result

    def _was_there(self, fault: Fault) -> bool:
        job = self.job
        in_baseline = job.baseline is not None and signature(fault) in job.baseline.signatures
        return in_baseline or any(is_same(saved, fault) for saved in job.findings + job.others)

    def _close(self, trials: Trials) -> None:
        """Enters a search's checks in the result, and what it left undone."""
        self.result.checked += trials.ledger.checks()
        if any(tally.was_cut_short for tally in trials.ledger.tallies):
            self.result.gaps.append(str(trials.ledger.unfinished()))
        if unconfirmed := sum(tally.states["unconfirmed"] for tally in trials.ledger.tallies):
            self.result.gaps.append(f"{unconfirmed} input(s) differed once, and agreed when they were run again.")

    def _retry(self, saved: Finding) -> None:
        session = self.given if is_about_an_export([saved]) else self.session
        retrial = Retrial(Trials(session, self.budget), saved, self.job.replay.failed.get(saved.cause), self._was_there)
        self.result.findings.append(retrial.fate())
        self.result.checked += retrial.trials.ledger.checks()
        self.result.gaps += filter(None, [retrial.gap])

    def _replay_what_passed(self) -> None:
        trials, replay = Trials(self.session, self.budget), self.job.replay
        for way in [CalledWith({}, [Case((text,)) for text in replay.passed]), *replay.passed_ways]:
            name = "passed_before" + "".join(f" {option}={value}" for option, value in way.options.items())
            if not way.cases or (way.options and not trials.has_time_for(name)):
                continue
            bench = self.session.bench(**way.options)
            trials.conversion(bench, "caller")
            if bench.graphs.encoder:
                run_saved(trials, name, bench, way.cases)
        broken = [cause for cause in trials.ledger.causes.values() if self._is_a_regression(cause)]
        self.result.regressions += conclude(trials, broken)
        self._close(trials)
        if trials.ledger.tallies and not trials.ledger.causes and (gap := trials.ledger.unfinished()):
            self.result.gaps.append(gap)

    def _is_a_regression(self, cause: Cause) -> bool:
        """For a cause of failure on inputs that the report lists as passed."""
        job = self.job
        lacked_a_detokenizer = any(
            each.stage == "decoding" and each.symptom == "conversion_error" for each in job.findings + job.others
        )
        if cause.shown.case != Case() and cause.fault.stage == "decoding" and lacked_a_detokenizer:
            return False
        # They passed on the export, which need not have had the faults of a fresh conversion.
        passed_elsewhere = self.given.export is not self.session.export
        return not self._was_there(cause.fault) if passed_elsewhere or cause.shown.case == Case() else True

    def _search(self) -> None:
        """The quick search again, for regressions; then fresh inputs, for the causes that seem to be gone."""
        job, result = self.job, self.result
        trials, bench = Trials(self.session, self.budget), self.session.bench()
        gone = [saved for saved, fate in zip(job.findings, result.findings, strict=True) if fate.fate == "fixed"]
        convert_and_explore(trials, Plan(real_text=job.plan.real_text))
        comparable = set(trials.ledger.causes)
        if bench.graphs.encoder and is_about_characters(gone):
            try_every_script(trials, bench)
            if job.baseline and EVERY_SCRIPT in job.baseline.failing_characters:
                comparable = set(trials.ledger.causes)
        if job.baseline:
            self._hold_to(job.baseline, trials)
        if gone and bench.graphs.encoder and not result.regressions:
            self._search_afresh(trials, gone)
        result.findings = [
            found_again(trials, saved, fate, self._new_causes(trials, saved, comparable))
            for saved, fate in zip(job.findings, result.findings, strict=True)
        ]
        self._judge_what_is_new(trials, gone)
        if gone and (untraced := sum(tally.untraced for tally in trials.ledger.tallies)):
            result.gaps.append(f"{untraced} input(s) of the new search failed, and were not traced to a cause.")
        self._close(trials)

    def _hold_to(self, baseline: Baseline, trials: Trials) -> None:
        agreed = Agreed(
            digests.unpack(baseline.agreed),
            set(baseline.signatures),
            baseline.failing_characters,
            baseline.batches_agreed,
            baseline.had_detokenizer,
        )
        regressions, result = find_regressions(trials, agreed), self.result
        # A new export has the converter's faults where the old one had none by chance.
        of_converter = [each for each in regressions if self.session.export and each.location in IN_CONVERTER]
        # No fix can follow both sides' tables where they disagree.
        skew = [each for each in regressions if each.known_as == "unicode_version_skew" and each.found_in == "crafted"]
        result.regressions += [each for each in regressions if each not in of_converter + skew]
        result.notes += [f"Some recent characters that agreed now differ. {each.why}" for each in skew[:1]]
        result.still_failing += of_converter
        if baseline.unfinished:
            result.gaps.append(f"The report's baseline is not whole. {baseline.unfinished}")

    def _new_causes(self, trials: Trials, saved: Finding, comparable: set[str]) -> list[Cause]:
        """Those that cannot have been there before: the baseline's search would have met them, or their step had no
        handler. `comparable` has the keys of those that the baseline's inputs show."""
        has_record = self.job.baseline is not None and bool(self.job.baseline.agreed)
        return [
            cause
            for key, cause in trials.ledger.causes.items()
            if (saved.unsupported_type or (has_record and key in comparable)) and not self._was_there(cause.fault)
        ]

    def _search_afresh(self, trials: Trials, gone: list[Finding]) -> None:
        bench = self.session.bench()
        generate(trials, bench, generators.QUICK, _FRESH_SEED)
        for saved in (each for each in gone if len(each.texts) == 1 and not each.options):
            trials.texts("like_characters", "crafted", bench, generators.with_like_characters(saved.texts[0]))
        texts = [text for text in trials.ledger.passed_texts(bench.options, ["ordinary"]) if text.strip()][:60]
        for options in {tuple(saved.options.items()) for saved in gone if saved.options}:
            way = self.session.bench(**dict(options))
            if way.graphs.encoder and trials.has_time_for("fresh inputs with the finding's options"):
                cases = [Case((text,)) for text in texts]
                if not way.in_turn:
                    cases = [Case(pair) for pair in (*itertools.pairwise(texts), *zip(texts, texts, strict=True))]
                trials.cases("fresh inputs with the finding's options", "crafted", way, cases)

    def _judge_what_is_new(self, trials: Trials, gone: list[Finding]) -> None:
        """Where there is no record that an input agreed, a new fault on the plainest text still rules out `fixed`."""
        # A tokenizer that did not convert had no input that agreed.
        has_record = self.job.baseline is not None and bool(self.job.baseline.agreed)
        stages = {saved.stage for saved in gone}
        for cause in () if has_record else trials.ledger.causes.values():
            fault = cause.fault
            is_plain = "English" in cause.groups or cause.shown.case == Case()
            if is_plain and fault.stage in stages and not self._was_there(fault):
                self.result.still_failing += conclude(trials, [cause])
                self.result.gaps.append(
                    f"Plain English fails in {fault.stage}, the stage that was fixed, and the report has no record of "
                    "whether it agreed before. Diagnose again."
                )

    def _try_the_callers_inputs(self) -> None:
        """They may fail for a cause that is not among the findings."""
        plan, trials = self.job.plan, Trials(self.session, self.budget)
        bench = self.session.bench()
        if not bench.graphs.encoder or any(fate.fate != "fixed" for fate in self.result.findings):
            return
        cases = [Case((passable(text),)) for text in plan.texts or ()] + [Case(ids=row) for row in plan.ids]
        run_saved(trials, "caller", bench, cases)
        if plan.pairs and (paired := self.session.bench(pair=True)).graphs.encoder:
            run_saved(trials, "caller_pairs", paired, [Case(pair) for pair in plan.pairs])
        self.result.still_failing[:0] = conclude(trials, list(trials.ledger.causes.values()))
        self._close(trials)

    def _try_families(self, baseline: Baseline) -> None:
        result, functions, library = self.result, digests.of_functions(), digests.of_library()
        result.edited = sorted(
            name for name in {*functions, *baseline.functions} if functions.get(name) != baseline.functions.get(name)
        )
        result.library_changed = not library or library != baseline.library
        # They are there to catch an edit. Between two releases they would only list what else has changed.
        is_renumbered = baseline.release != converter.module().__version__
        result.is_another_release = is_renumbered and self.job.in_another_environment
        if self.session.export or result.is_another_release:
            return
        if missing := baseline.family_count - len(baseline.families):
            result.gaps.append(f"The report has no baseline for {missing} small tokenizers. Save a new report.")
        for name, before in baseline.families.items():
            if name not in FAMILIES:
                continue
            if self.budget.spent(SEARCH_SHARE):
                result.checked.append(Check(f"small tokenizer: {name}", not_run=OUT_OF_TIME))
                result.gaps.append(f"Not every small tokenizer was tried, because {OUT_OF_TIME}.")
                continue
            family = FamilyRun(name, self.job.plan, self.session.runner, self.budget)
            if family.graphs != before.graphs or result.library_changed:
                result.broken += [Breakage(name, finding) for finding in family.regressions(before)]
                check = family.as_check()
                result.gaps += filter(None, [check.not_run])
            else:
                check = dataclasses.replace(family.as_check(), not_run="its graphs and the library are as before")
            result.checked.append(check)
            result.tokenizers += 1
            family.close()
