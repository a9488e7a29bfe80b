"""What the jobs answer for a tokenizer that can never be a graph."""

from __future__ import annotations

from typing import Any

from ..records import Check, Diagnosis, Finding, Impact, Options, StageValues, Tracing, Unconvertible
from ..records.auditing import Audit, Audited
from ..records.jobs import Diagnose, Job, Trace
from ..records.repairing import Repaired, RepairExport
from ..records.surveying import Fingerprint
from ..records.verification import Fate, Replayed, ReplayReport
from ..search.corpus import sentences
from ..wording import quote, show


def answer(job: Job[Any], reason: Unconvertible) -> Any:
    finding = Finding("conversion", "unconvertible", "proven", str(reason), hf_type=reason.type_name)
    finding.unsupported_type, finding.symptom, finding.cause = True, "conversion_error", "unconvertible"
    finding.signature, finding.impact = f"unconvertible:{reason.type_name}", Impact("ordinary", "error")
    if isinstance(job, Diagnose):
        texts = (job.plan.texts or sentences())[:3]
        if reason.tokenize:
            finding.expected = "; ".join(f"{quote(text, 40)} -> {show(reason.tokenize(text))}" for text in texts)
        return Diagnosis(Options(), [finding], checked=[Check("inputs", not_run="there is no graph")])
    if isinstance(job, Trace):
        words = [word for text in job.case.texts for word in reason.tokenize(text)] if reason.tokenize else None
        tokens = [] if words is None else [StageValues("pre_tokenization", words, None)]
        return Tracing(tokens, [finding])
    if isinstance(job, ReplayReport):
        detail = "It still cannot be a graph."
        fates = [Fate(each.cause, each.stage, each.location, each.texts, "unchanged", detail) for each in job.findings]
        return Replayed(fates, [], [], gaps=[] if fates else ["There is no graph to check."])
    if isinstance(job, Audit):
        return Audited(findings=[finding], unfinished="There is no graph.")
    if isinstance(job, RepairExport):
        return Repaired(remaining=[finding], ordinary_differs=True)
    if isinstance(job, Fingerprint):
        return str(reason)
    raise reason
