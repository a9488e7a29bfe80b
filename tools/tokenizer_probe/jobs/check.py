"""Puts each subject to `check`: the caller's export, its fresh conversion, or a small tokenizer."""

from __future__ import annotations

from typing import Any

from ..bench.session import Session
from ..checking import check
from ..checking.fix import check_fix
from ..checking.result import result_of
from ..checking.small import check_small, vary_steps
from ..converter import digests, edited_lines
from ..engine.runner import Runner
from ..records.verification import CheckSubjects, ReadCode, SmallTokenizer, SubjectResult, ToCheck, VarySteps
from ..search.runs import Suite
from ..search.trials import SEARCH_SHARE
from ..support.channel import Budget, progress


def run(side: Session | Runner, budget: Budget, job: CheckSubjects | ReadCode | VarySteps) -> Any:
    if isinstance(job, ReadCode):
        return digests.of_code()
    if isinstance(job, VarySteps):
        assert isinstance(side, Session)
        return vary_steps(side, job.findings)
    if edited_lines.watch(job.lines) and isinstance(side, Session):
        side.forget()
    results: dict[str, SubjectResult] = {}
    for name, subject in job.subjects.items():
        if not isinstance(subject.which, SmallTokenizer):
            assert isinstance(side, Session)
            results[name] = _check_the_callers(side, budget, job, subject)
        elif not budget.spent(SEARCH_SHARE):
            progress(f"Trying a small tokenizer: {name}")
            runner = side if isinstance(side, Runner) else side.runner
            result = check_small(name, subject, runner, budget, job.plan)
            if not result.out_of_time:
                results[name] = result
    for result in results.values():
        result.untested_lines = edited_lines.untested()
    return results


def _check_the_callers(given: Session, budget: Budget, job: CheckSubjects, subject: ToCheck) -> SubjectResult:
    session = given if subject.which == "export" else given.afresh()
    if subject.to_fix:
        assert subject.before
        return check_fix(given, session, budget, subject.before, subject.to_fix, job.plan)
    suite = Suite(job.plan, subject.sweeps_every_script, subject.inputs, examines_the_folder=True)
    return result_of(check(session, budget, suite, subject.before))
