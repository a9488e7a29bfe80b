"""What the jobs answer when the caller's runtime cannot run the export at all."""

from __future__ import annotations

from typing import Any

from ..converter import digests
from ..environment import Trouble
from ..environment.outcomes import Outcomes
from ..environment.reproducing import NOT_REPRODUCED, finding_for, is_a_misuse, steps_raising
from ..environment.wording import as_a_problem, as_finding
from ..records import Check, Diagnosis, Finding, Options, ProbeError, verdict_without_a_search
from ..records.auditing import Audit
from ..records.jobs import Diagnose, Job
from ..records.repairing import RepairExport
from ..records.surveying import Fingerprint
from ..records.verification import CheckSubjects, ReadCode, SavedFindingResult, SubjectResult, ToCheck, VarySteps
from .no_graph_runs import refusal

_NOT_RUN = "The export does not run in this environment."


def answer(job: Job[Any], trouble: Trouble, outcomes: Outcomes) -> Any:
    finding = as_finding(trouble)
    if isinstance(job, Diagnose):
        return _diagnosis(finding, outcomes, job.plan.error)
    if isinstance(job, (Audit, RepairExport)):
        return refusal(job, finding, _NOT_RUN)
    if isinstance(job, CheckSubjects):
        return {name: _unchecked(subject, finding) for name, subject in job.subjects.items()}
    if isinstance(job, ReadCode) and not outcomes.first_of("import_openvino", "extension"):
        return digests.of_code()
    if isinstance(job, VarySteps):
        return {}
    if isinstance(job, Fingerprint):
        return finding.why
    raise ProbeError(as_a_problem(trouble))


def _diagnosis(finding: Finding, outcomes: Outcomes, error: str | None) -> Diagnosis:
    steps = steps_raising(error, outcomes) if error else []
    # A program that misuses the export would still fail once the environment is mended.
    is_the_environments = any(not is_a_misuse(step, outcomes) for step in steps)
    findings = [finding] if is_the_environments or not steps else [finding_for(steps[0], outcomes), finding]
    result = Diagnosis(Options(), verdict_without_a_search(findings, _NOT_RUN), findings)
    result.checked = [
        Check("loading", len(outcomes.passed) + 1, failures=1),
        Check("inputs", not_run="the export does not run in this environment"),
    ]
    if error:
        result.reported_failure = "reproduced" if steps else "not_reproduced"
        result.not_reproduced_because = None if steps else NOT_REPRODUCED
    return result


def _unchecked(subject: ToCheck, now: Finding) -> SubjectResult:
    result = SubjectResult(gaps=[f"{_NOT_RUN} {now.why}"])
    for saved in subject.to_fix.findings if subject.to_fix else ():
        where = (saved.cause, saved.stage, saved.location, saved.texts)
        is_the_same = saved.signature == now.signature
        result.findings.append(
            SavedFindingResult(*where, "unchanged" if is_the_same else "changed", _NOT_RUN, now, False)
        )
    return result
