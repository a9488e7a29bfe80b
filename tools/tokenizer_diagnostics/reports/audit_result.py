"""An audit's result, and the gate that it passes or fails."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from tokenizer_probe.records import HARMS, Finding, Harm
from tokenizer_probe.records.auditing import Audited, AuditGroup, BadRows

from ..calls.environments import Environment
from ..errors import DiagnosisError
from ..inputs.files import parse_json, read_text
from .report import Result, Status

Standing = Literal["accepted", "new", "grew"]
# A cause has clearly grown when it is this much above its old rate, and this many standard errors.
_GROWTH, _STANDARD_ERRORS = 1.25, 2.5


class AuditCause(BaseModel):
    signature: str
    failed: int
    rate: float
    harm: Harm
    baseline: Standing | None = Field(description="How it stands against `baseline`, if one was given.")


class AuditResult(Result):
    """Whether an export is safe for these rows."""

    audit_version: Literal[1] = 1
    model_id: str
    status: Status
    passed: bool = Field(description="Whether the gate passes. It never does if some rows were not reached.")
    description: str
    rows: int = Field(description="How many rows were compared.")
    failed: int
    rate: float
    complete: bool
    bad_rows: BadRows
    causes: list[AuditCause] = Field(description="The most harmful first.")
    groups: list[AuditGroup] = Field(description="The values of `group_by`, the worst first.")
    findings: list[Finding]
    notes: list[str]
    environment: Environment
    next_step: str
    # Whether the rows that were reached already fail the gate.
    rejected: bool = Field(False, exclude=True)
    omitted: list[str] = []

    def exit_code(self) -> int:
        return 0 if self.passed else 1 if self.rejected or self.complete else 2


@dataclass(frozen=True)
class Gate:
    """What the rows that were reached come to."""

    rate: float
    max_rate: float | None
    has_baseline: bool
    causes: list[AuditCause]
    # Faults that no count of rows measures, such as a failed conversion. Nothing accepts them.
    blockers: list[Finding]
    accepted_by_baseline: bool

    @property
    def is_over_max_rate(self) -> bool:
        return self.max_rate is not None and self.rate > self.max_rate

    @property
    def rejects_rows(self) -> bool:
        is_within_rate = self.max_rate is not None and not self.is_over_max_rate
        return self.rate > 0 and not self.accepted_by_baseline and not is_within_rate

    @property
    def rejects(self) -> bool:
        return bool(self.blockers) or self.rejects_rows


def decide(found: Audited, baseline: AuditResult | None, max_rate: float | None) -> Gate:
    blockers = [each for each in found.findings if each.symptom == "conversion_error" or not each.found_in]
    causes = []
    for signature, failed in found.failed_for.items():
        harms = [each.impact.harm for each in found.findings if each.signature == signature and each.impact]
        harm: Harm = min(harms, key=HARMS.index, default="error")
        stands = _standing(baseline, signature, harm, failed, found.rows) if baseline and failed else None
        rate = failed / found.rows if found.rows else 0.0
        causes.append(AuditCause(signature=signature, failed=failed, rate=rate, harm=harm, baseline=stands))
    is_accepted = not found.untraced and all(cause.baseline == "accepted" for cause in causes if cause.failed)
    return Gate(
        rate=found.failed / found.rows if found.rows else 0.0,
        max_rate=max_rate,
        has_baseline=baseline is not None,
        causes=causes,
        blockers=blockers,
        accepted_by_baseline=baseline is not None and is_accepted,
    )


def _standing(baseline: AuditResult, signature: str, harm: Harm, failed: int, rows: int) -> Standing:
    old = next((cause for cause in baseline.causes if cause.signature == signature), None)
    if old is None:
        return "new"
    if HARMS.index(harm) < HARMS.index(old.harm):
        return "grew"
    expected = old.rate * rows
    # Both counts are samples, so both add to the error.
    error = math.sqrt(expected * (1 - old.rate) * (1 + rows / baseline.rows))
    return "grew" if failed > max(expected * _GROWTH, expected + _STANDARD_ERRORS * error) else "accepted"


def load_audit(path: Path) -> AuditResult:
    try:
        return AuditResult.model_validate(parse_json(read_text(path), path))
    except ValidationError:
        raise DiagnosisError(f"{path} is not the result of an audit. Make one with audit's save_to.") from None


def load_baseline(path: Path) -> AuditResult:
    baseline = load_audit(path)
    if not baseline.complete or not baseline.rows or baseline.omitted:
        raise DiagnosisError(f"The baseline {path} is not of a whole audit. Make one with audit's save_to.")
    return baseline


def is_audit(path: Path) -> bool:
    try:
        load_audit(path)
    except DiagnosisError:
        return False
    return True
