"""What the jobs answer for a tokenizer that can never be a graph."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..records import Check, Diagnosis, Impact, Options, StageValues, Tracing, Unconvertible, make_finding
from ..records.auditing import Audit, Audited
from ..records.jobs import Diagnose, Job, Trace
from ..records.repairing import Repaired, RepairExport
from ..records.surveying import Fingerprint
from ..records.verification import CheckOtherModel, Replayed, ReplayReport, SavedFindingResult, VarySteps
from ..search.corpus import sentences
from ..support.wording import quote, show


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
        return Diagnosis(Options(), [finding], checked=[Check("inputs", not_run="there is no graph")])
    if isinstance(job, Trace):
        words = [word for text in job.case.texts for word in reason.tokenize(text)] if reason.tokenize else None
        tokens = [] if words is None else [StageValues("pre_tokenization", words, None)]
        return Tracing(tokens, [finding])
    if isinstance(job, ReplayReport):
        detail = "It still cannot be a graph."
        fates = [
            SavedFindingResult(each.cause, each.stage, each.location, each.texts, "unchanged", detail)
            for each in job.findings
        ]
        return Replayed(fates, [], [], gaps=[] if fates else ["There is no graph to check."])
    if isinstance(job, CheckOtherModel):
        return Replayed([], [], [], notes=["It cannot be a graph, so no edit bears on it."])
    if isinstance(job, VarySteps):
        return {}
    if isinstance(job, Audit):
        return Audited(findings=[finding], unfinished="There is no graph.")
    if isinstance(job, RepairExport):
        return Repaired(remaining=[finding], ordinary_differs=True, rows_differ=True)
    if isinstance(job, Fingerprint):
        return str(reason)
    raise reason
