"""An audit's result, and the gate that it passes or fails."""

import dataclasses
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tokenizer_probe.records import HARMS, Finding, Harm
from tokenizer_probe.records.auditing import Audited, AuditGroup, BadRows, Pins
from tokenizer_probe.records.comparing import Change, compare
from tokenizer_probe.records.effect import Effect
from tokenizer_probe.records.runs import PLAIN, Run, VariantRun
from tokenizer_probe.records.verdict import EXIT_CODES, Difference, Excuse, Outcome, Verdict, verdict

from ..calls.call import Call
from ..calls.environments import Environment
from ..errors import DiagnosisError
from ..inputs.files import locate, parse_json, read_text
from .report import Excused, Result, Status
from .saving import save, without_paths
from .upgrade import accepted_in_notes

Standing = Literal["accepted", "new", "grew"]
# How the differing rows stand against min_cosine.
Cosines = Literal["within", "below", "unfit", "unmeasured"]
# A cause has clearly grown at this many times its old rate (or halfway to all rows), and this many standard errors.
_GROWTH, _STANDARD_ERRORS = 1.25, 2.5
_LIBRARIES = ("transformers", "tokenizers")
EffectIfAny = Annotated[
    Effect | None,
    Field(exclude_if=lambda value: value is None, description="Absent if the model's weights were not run."),
]


class AuditCause(BaseModel):
    signature: str
    failed: int
    rate: float
    harm: Harm
    baseline: Standing | None = Field(description="How it stands against `baseline`, if one was given.")
    effect: EffectIfAny = None


class AuditResult(Result):
    """Whether an export is safe for these rows."""

    audit_version: Literal[1] = 1
    model_id: str
    status: Status
    passed: bool = Field(description="Whether the gate passes. It never does if some rows were not reached.")
    description: str
    columns: list[str] = Field([], description="The columns that were read; none for lines of text.")
    rows: int = Field(description="How many rows were compared.")
    failed: int
    rate: float
    effect: EffectIfAny = None
    complete: bool
    bad_rows: BadRows
    causes: list[AuditCause] = Field(description="The most harmful first: by `effect`, if there is one.")
    groups: list[AuditGroup] = Field(description="The values of `group_by`, the worst first.")
    findings: list[Finding]
    notes: list[str]
    environment: Environment
    next_step: str
    pins: Pins | None = Field(None, description="What was audited. As a baseline, it holds later audits to that.")
    excused: Excused = {}
    outcome: Outcome = Field("unknown", exclude=True)
    omitted: list[str] = []

    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]


@dataclass(frozen=True)
class Gate:
    """What the rows that were reached come to."""

    verdict: Verdict
    # The same with no excuse, and without what only a baseline can show.
    agreement: Verdict
    rate: float
    max_rate: float | None
    min_cosine: float | None
    # None if no row differs, or if there is no such limit.
    cosines: Cosines | None
    has_baseline: bool
    causes: list[AuditCause]
    # In the order of their causes.
    findings: list[Finding]
    # Faults that no count of rows measures, such as a failed conversion. Nothing accepts them.
    blockers: list[Finding]
    # Ordinary chats that GenAI renders otherwise. A baseline can accept those, and no count of rows does.
    templates: list[Finding]
    accepted_by_baseline: bool
    is_another_model: bool
    # Where the export's interface is not the baseline's.
    changes: list[Change]
    # The export's flags that change the rows, and that neither the caller nor the baseline has.
    flags: dict[str, str]

    @property
    def is_over_max_rate(self) -> bool:
        return self.max_rate is not None and self.rate > self.max_rate

    @property
    def rejects(self) -> bool:
        return self.verdict.outcome == "failed"

    @property
    def unfinished(self) -> str | None:
        return next(iter(self.verdict.gaps), None)


def decide(
    found: Audited,
    baseline: AuditResult | None,
    max_rate: float | None,
    is_another_model: bool = False,
    min_cosine: float | None = None,
) -> Gate:
    """Each limit that was given must hold. With none, no row may differ."""
    rate = found.failed / found.rows if found.rows else 0.0
    pinned = baseline.pins.interface if baseline and baseline.pins else {}
    runs = [Run({PLAIN: VariantRun(each)}) for each in (pinned, found.pins.interface if found.pins else pinned)]
    changes = compare(*runs).broke if pinned else []
    flags = {name: value for name, value in found.unasked_flags.items() if pinned.get(name) != value}
    blockers = [each for each in found.findings if _blocks(each, found)]
    ours = [each for each in found.findings if each.found_in != "caller" or each.signature in found.of_the_template]
    templates = [each for each in ours if each not in blockers]
    causes = _causes(found, baseline, {each.signature for each in templates})

    of_rows = [Difference(each.signature, each.failed) for each in causes if each.failed]
    unexplained = found.untraced or (found.failed if not of_rows else 0)
    if unexplained:
        of_rows.append(Difference("rows with no cause", unexplained))
    differences = [*of_rows, *(Difference(f"template {each.signature}") for each in templates)]
    differences += [Difference(f"blocker {each.cause}") for each in blockers]
    differences += [Difference(f"flag {name}") for name in flags]
    against_limits = [Difference(f"interface {change.subjects}") for change in changes]
    if is_another_model:
        against_limits.append(Difference("another model"))
    differences += [Difference(f"our chats {name}", chats) for _, name, chats in found.excused_chats]
    excuses = [Excuse(excuse, [f"our chats {name}"]) for excuse, name, _ in found.excused_chats]
    if baseline:
        accepted = [each.signature for each in causes if each.baseline == "accepted"]
        excuses.append(Excuse("baseline", [*accepted, *(f"template {each}" for each in accepted)]))
    account = dataclasses.replace(found.account, differences=differences)
    cosines = _cosines(found, min_cosine) if min_cosine is not None and found.failed else None
    excusable = [each.name for each in of_rows]
    if cosines == "within" and not baseline:
        excuses.append(Excuse("min_cosine", excusable))
    elif cosines == "unmeasured":
        # The rows may all be within it. That we could not run the model is no fault of the export.
        against_limits.append(Difference("rows not measured", weight="doubt"))
        differences = [
            dataclasses.replace(each, weight="doubt") if each.name in excusable and not baseline else each
            for each in differences
        ]
    elif cosines in ("below", "unfit"):
        against_limits.append(Difference("not within min_cosine"))
    if max_rate is not None and rate > max_rate:
        against_limits.append(Difference("over max_rate"))
    elif max_rate is not None and not baseline:
        excuses.append(Excuse("max_rate", [each.name for each in of_rows]))
    places = {each.signature: place for place, each in enumerate(causes)}
    findings = found.findings
    if found.measured and found.measured.by_signature:
        findings = sorted(findings, key=lambda each: places[each.signature])
    return Gate(
        verdict=verdict(
            dataclasses.replace(account, differences=differences + against_limits), found.required, excuses
        ),
        agreement=verdict(account, found.required),
        rate=rate,
        max_rate=max_rate,
        min_cosine=min_cosine,
        cosines=cosines,
        has_baseline=baseline is not None,
        causes=causes,
        findings=findings,
        blockers=blockers,
        templates=templates,
        accepted_by_baseline=bool(baseline)
        and not unexplained
        and all(each.baseline in (None, "accepted") for each in causes),
        is_another_model=is_another_model,
        changes=changes,
        flags=flags,
    )


def _cosines(found: Audited, min_cosine: float) -> Cosines:
    effect = found.measured.overall if found.measured else None
    if effect and effect.measure != "cosine":
        return "unmeasured"
    if effect and effect.worst < min_cosine:
        return "below"
    if found.measured and found.measured.unfit:
        return "unfit"
    return "within" if effect and effect.rows == found.failed else "unmeasured"


def _by_effect(cause: AuditCause) -> tuple[float, ...]:
    """Rows on which the model cannot even be run are the worst off."""
    if not cause.failed:
        return (2,)
    if cause.harm == "error" or not cause.effect:
        return (0,)
    worst, median = cause.effect.distances
    return (1, -worst, -median)


def _causes(found: Audited, baseline: AuditResult | None, of_templates: set[str]) -> list[AuditCause]:
    causes = []
    effects = found.measured.by_signature if found.measured else {}
    for signature, failed in found.failed_for.items():
        harms = [each.impact.harm for each in found.findings if each.signature == signature and each.impact]
        harm: Harm = min(harms, key=HARMS.index, default="error")
        stands = None
        if baseline and (failed or signature in of_templates):
            stands = _standing(baseline, signature, harm, failed, found.rows)
        rate = failed / found.rows if found.rows else 0.0
        causes.append(
            AuditCause(
                signature=signature, failed=failed, rate=rate, harm=harm, baseline=stands, effect=effects.get(signature)
            )
        )
    return sorted(causes, key=_by_effect) if effects else causes


def _blocks(finding: Finding, found: Audited) -> bool:
    if finding.signature in found.of_the_folder:
        return True
    if finding.is_of_a_chat:
        # If it is the stored template that is at fault, it does not matter which chat showed that.
        return finding.symptom != "mismatch" or finding.location == "export"
    return finding.symptom == "conversion_error" or finding.found_in != "caller"


def _standing(baseline: AuditResult, signature: str, harm: Harm, failed: int, rows: int) -> Standing:
    old = next((cause for cause in baseline.causes if cause.signature == signature), None)
    if old is None:
        return "new"
    if HARMS.index(harm) < HARMS.index(old.harm):
        return "grew"
    expected = old.rate * rows
    # Both counts are samples, so both add to the error; but a small baseline must not excuse a large run.
    error = math.sqrt(expected * (1 - old.rate) * (1 + min(rows / baseline.rows, 1)))
    clearly_more = min(expected * _GROWTH, (expected + rows) / 2)
    return "grew" if failed > max(clearly_more, expected + _STANDARD_ERRORS * error) else "accepted"


def is_of_another_model(baseline: AuditResult, found: Audited, call: Call) -> bool:
    if baseline.pins and found.pins:
        # Another release of these may build the same model from other steps.
        libraries = [
            [each.versions.get(name) for name in _LIBRARIES] for each in (baseline.environment, call.environment)
        ]
        has_other_steps = baseline.pins.steps != found.pins.steps and libraries[0] == libraries[1]
        return baseline.pins.vocabulary != found.pins.vocabulary or has_other_steps
    # With no pins there is only its name, and a model that is no longer under that may just have moved.
    old = locate(baseline.model_id, call.workspace)
    is_elsewhere = os.path.exists(old) and not (call.model_path and os.path.samefile(old, call.model_path))
    return not baseline.pins and old.name != Path(call.request.model_id).name and (is_elsewhere or not call.model_path)


def load_audit(path: Path) -> AuditResult:
    try:
        audit = AuditResult.model_validate(parse_json(read_text(path), path))
    except ValidationError:
        raise DiagnosisError(f"{path} is not the result of an audit. Make one with audit's save_to.") from None
    for signature in set(accepted_in_notes(audit.notes)) - {each.signature for each in audit.causes}:
        audit.causes.append(AuditCause(signature=signature, failed=0, rate=0, harm="changed", baseline=None))
    return audit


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


def save_audit(path: Path, result: AuditResult, call: Call) -> None:
    """It is meant to be committed, so of each local path it keeps only the last name."""
    known = [call.model_path, call.request.exported, str(call.workspace), *result.environment.model_dump().values()]
    # A path may have spaces, which hide its end in a sentence.
    paths = sorted((each for each in known if isinstance(each, str) and os.path.isabs(each)), key=len, reverse=True)

    def portable(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: portable(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [portable(each, name) for each in value]
        if not isinstance(value, str) or name in ("signature", "cause", "texts", "columns", "expected", "actual"):
            return value
        for each in paths:
            value = value.replace(each, Path(each).name or each)
        return without_paths(value)

    document = portable(result.model_dump(mode="json"))
    document["model_id"] = Path(call.model_path).name if call.model_path else result.model_id
    save(path, json.dumps(document, indent=1, ensure_ascii=False) + "\n", is_audit)
