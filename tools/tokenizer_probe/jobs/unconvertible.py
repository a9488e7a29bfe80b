"""What the jobs answer for a tokenizer that can never be a graph."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..converter import digests
from ..records import (
    Check,
    Diagnosis,
    Impact,
    Options,
    StageValues,
    Tracing,
    Unconvertible,
    make_finding,
    verdict_without_a_search,
)
from ..records.auditing import Audit
from ..records.jobs import Diagnose, Job, Trace
from ..records.repairing import RepairExport
from ..records.surveying import Fingerprint
from ..records.verification import CheckSubjects, ReadCode, SavedFindingResult, SubjectResult, ToCheck, VarySteps
from ..search.corpus import sentences
from ..support.wording import quote, show
from .no_graph_runs import refusal

_NO_GRAPH = "There is no graph."


def answer(job: Job[Any], reason: Unconvertible) -> Any:
    # It is the loader's word: no experiment shows that something cannot be done.
    finding = make_finding(
        "conversion",
        "unconvertible",
        str(reason),
        proof=None,
        hf_type=reason.type_name,
        unsupported_type=True,
        symptom="conversion_error",
        cause="unconvertible",
        signature=f"unconvertible:{reason.type_name}",
        impact=Impact("ordinary", "error"),
    )
    if isinstance(job, Diagnose):
        texts = (job.plan.texts or sentences())[:3]
        if reason.tokenize:
            shown = "; ".join(f"{quote(text, 40)} -> {show(reason.tokenize(text))}" for text in texts)
            finding = dataclasses.replace(finding, expected=shown)
        return Diagnosis(
            Options(),
            verdict_without_a_search([finding], _NO_GRAPH),
            [finding],
            checked=[Check("inputs", not_run="there is no graph")],
        )
    if isinstance(job, Trace):
        words = [word for text in job.case.texts for word in reason.tokenize(text)] if reason.tokenize else None
        tokens = [] if words is None else [StageValues("pre_tokenization", words, None)]
        return Tracing(tokens, [finding], was_compared=False)
    if isinstance(job, CheckSubjects):
        return {name: _without_a_graph(subject) for name, subject in job.subjects.items()}
    if isinstance(job, ReadCode):
        return digests.of_code()
    if isinstance(job, VarySteps):
        return {}
    if isinstance(job, (Audit, RepairExport)):
        return refusal(job, finding, _NO_GRAPH)
    if isinstance(job, Fingerprint):
        return str(reason)
    raise reason


def _without_a_graph(subject: ToCheck) -> SubjectResult:
    """No edit bears on it, so it is as it was."""
    if not subject.to_fix:
        return SubjectResult(is_unchanged=True)
    fates = [
        SavedFindingResult(
            each.cause, each.stage, each.location, each.texts, "unchanged", "It still cannot be a graph."
        )
        for each in subject.to_fix.findings
    ]
    return SubjectResult(findings=fates, gaps=[_NO_GRAPH])
