"""What `audit` and `repair` answer when one finding keeps any graph from running."""

from __future__ import annotations

from ..records import Finding, verdict_without_a_search
from ..records.auditing import Audit, Audited
from ..records.repairing import Repaired, RepairExport
from ..records.verdict import Account


def refusal(job: Audit | RepairExport, finding: Finding, gap: str) -> Audited | Repaired:
    if isinstance(job, Audit):
        return Audited(findings=[finding], account=Account(gaps=[gap]))
    refused = verdict_without_a_search([finding], gap)
    return Repaired(verdict=refused, on_all_text=refused, remaining=[finding])
