"""Puts each subject to `check`: the caller's export, its fresh conversion, or a small tokenizer."""

from __future__ import annotations

from typing import Any

from ..bench.session import Session
from ..checking import check
from ..checking.fix import check_fix
from ..checking.letters import check_letters
from ..checking.result import result_of
from ..checking.saved_graphs import check_earlier, keep
from ..checking.small import check_small, vary_steps
from ..converter import digests, edited_lines
from ..engine.runner import Runner
from ..records import CalledWith, Case
from ..records.verification import (
    CheckSubjects,
    FamilyBaseline,
    ReadCode,
    SmallTokenizer,
    SubjectResult,
    ToCheck,
    VarySteps,
)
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
            result = check_small(name, subject, runner, budget, job)
            if not result.out_of_time:
                results[name] = result
    for result in results.values():
        result.untested_lines = edited_lines.untested()
    return results


def _check_the_callers(given: Session, budget: Budget, job: CheckSubjects, subject: ToCheck) -> SubjectResult:
    session = given if subject.which == "export" else given.afresh()
    if subject.which == "letters":
        return check_letters(session, budget, subject)
    if subject.to_fix:
        assert subject.before
        result = check_fix(given, session, budget, subject.before, subject.to_fix, job.plan)
    else:
        suite = Suite(job.plan, subject.sweeps_every_script, inputs=subject.inputs, examines_the_folder=True)
        result = result_of(check(session, budget, suite, subject.before))
    if job.kept_graphs and not session.saved:
        _keep_or_run_again(session, budget, job, subject, result)
    return result


def _keep_or_run_again(
    session: Session, budget: Budget, job: CheckSubjects, subject: ToCheck, result: SubjectResult
) -> None:
    """A record's graphs are kept, and run again once the library has changed."""
    graphs = session.bench().graphs
    result.record = FamilyBaseline(digests.of_graphs([graphs]), {})
    if not subject.before:
        keep({session.options: graphs}, job.kept_graphs, result.record.graphs)
    passages = [Case((text,)) for group in job.plan.real_text.values() for text in group]
    plain = [each for each in subject.inputs if not each.options]
    suite = Suite(inputs=[*plain, CalledWith({}, passages)], variants=())
    result.include(check_earlier(session, budget, suite, subject, job.kept_graphs, result.record.graphs))
