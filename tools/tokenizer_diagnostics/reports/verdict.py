"""Derives the report's verdict and summary fields from the findings."""

from typing import Any

from tokenizer_probe.records import STAGE_OF_SECTION, Diagnosis, Finding, StepMapping
from tokenizer_probe.wording import clip, quote, visible

from ..calls.call import Call
from ..calls.environments import OWN, converter_checkout
from .report import FixSkill, Layer, Report, RuleOfThumb, Status

_FIX_SKILLS: dict[Layer, FixSkill] = {
    "python": "tokenizer-fix-python",
    "both": "tokenizer-fix-python",
    "cpp": "tokenizer-fix-cpp",
    "none": "none",
}
_SECTION_OF_STAGE = {stage: section for section, stage in STAGE_OF_SECTION.items()}
# For a cause outside the converter: how the description opens, and what to do.
_ELSEWHERE = {
    "usage": ("The two sides were given different options", "Change the flag that the finding names."),
    "export": ("The saved export is at fault", "Export the tokenizer again, then call verify_fix or diagnose."),
    "original": ("The original is at fault", "Tell the user: the tokenizer itself, or its HF form, needs attention."),
    "genai": ("The difference shows only through OpenVINO GenAI", "Take the finding's reproducer to openvino.genai."),
    "unconvertible": ("This tokenizer cannot be a graph", "Tokenize before the model when serving."),
}


def make_report(call: Call, diagnosis: Diagnosis) -> Report:
    findings = diagnosis.findings
    layers = {finding.location for finding in findings} & {"python", "cpp"}
    location: Any = "both" if len(layers) == 2 else next(iter(layers), "none")
    unsupported = [finding.hf_type for finding in findings if finding.unsupported_type and finding.hf_type]
    status = status_of(findings, bool(diagnosis.unfinished))
    rule = _rule_of_thumb(diagnosis, bool(unsupported), location)
    notes = diagnosis.notes + environment_notes(call)
    if not rule.agrees:
        notes.append(
            f"The rule of thumb (rule {rule.rule}) says {rule.location}; the findings say {location}, and "
            "take precedence."
        )
    description = _describe(diagnosis, status)
    if call.candidate.found_by == OWN:
        version = call.installation.versions.get("openvino-tokenizers")
        description += (
            f" This ran in our own environment (openvino-tokenizers {version}), as no other was given or found."
        )
    return Report(
        root_cause_location=location,
        affected_stages=list(dict.fromkeys(stage for finding in findings for stage in _affected(finding))),
        unsupported_types=list(dict.fromkeys(unsupported)),
        normalization_failures=_failures(diagnosis, "normalization"),
        pre_tokenization_failures=_failures(diagnosis, "pre_tokenization"),
        full_pipeline_failures=_failures(diagnosis, None),
        description=description,
        suggested_fix_skill=_FIX_SKILLS[location],
        details="\n".join([*map(mapping_line, diagnosis.mapping), *map(_failure_line, findings)]) or "Nothing to show.",
        model_id=call.request.model_id,
        status=status,
        findings=findings,
        other_findings=diagnosis.other_findings,
        request=call.request,
        rule_of_thumb=rule,
        notes=notes,
        checked=diagnosis.checked,
        environment=call.environment,
        next_step=_next_step(call, diagnosis, status, location),
        original=diagnosis.loading,
        omitted=[],
        model_path=call.model_path,
        options=diagnosis.options,
        mapping=diagnosis.mapping,
        replay=diagnosis.replay,
    )


def environment_notes(call: Call) -> list[str]:
    checkout = converter_checkout(call.workspace)
    if (
        checkout
        and str(checkout.resolve()) != call.installation.checkout
        and str(checkout) != call.installation.checkout
    ):
        return [
            "The converter that ran is not the workspace's checkout but "
            f"{call.installation.converter_path}; edits to the checkout have no effect."
        ]
    return []


def _failures(diagnosis: Diagnosis, stage: str | None) -> int:
    """Counts follow `findings`, as the verdict does."""
    causes = {finding.cause for finding in diagnosis.findings if stage in (None, finding.stage)}
    return sum(count for keys, count in diagnosis.failures if causes.intersection(keys))


def _original_failed(finding: Finding) -> bool:
    return finding.location == "original" and finding.symptom != "mismatch"


def status_of(findings: list[Finding], unfinished: bool = False) -> Status:
    if any(map(_original_failed, findings)):
        return "inconclusive"
    return "diverges" if findings else "inconclusive" if unfinished else "match"


def _affected(finding: Finding) -> list[Any]:
    if _original_failed(finding):
        return []
    stages: list[Any] = (
        [finding.stage] if finding.stage in ("special_tokens", "normalization", "pre_tokenization") else []
    )
    if finding.unsupported_type and finding.stage in _SECTION_OF_STAGE:
        stages.append(_SECTION_OF_STAGE[finding.stage])
    return [*stages, "decode" if finding.stage == "decoding" else "encode"]


def _rule_of_thumb(diagnosis: Diagnosis, unsupported: bool, location: Layer) -> RuleOfThumb:
    normalization = diagnosis.normalizer_differences or _failures(diagnosis, "normalization")
    pipeline = bool(diagnosis.findings)
    rules: list[tuple[Any, Any, Layer]] = [
        (unsupported, 1, "python"),
        (normalization and pipeline, 2, "cpp"),
        (pipeline, 3, "python"),
        (normalization, 4, "cpp"),
        (True, None, "none"),
    ]
    rule, says = next((rule, says) for fires, rule, says in rules if fires)
    return RuleOfThumb(rule=rule, location=says, agrees=says == location)


def _describe(diagnosis: Diagnosis, status: Status) -> str:
    if not diagnosis.findings:
        inputs = sum(check.inputs for check in diagnosis.checked)
        return (
            f"No verdict. {diagnosis.unfinished}"
            if status != "match"
            else f"The sides agree on the {inputs:,} inputs compared."
        )
    in_converter = [finding for finding in diagnosis.findings if finding.location not in _ELSEWHERE]
    first = (in_converter or diagnosis.findings)[0]
    more = f" {len(diagnosis.findings) - 1} more cause(s) follow." if len(diagnosis.findings) > 1 else ""
    if not in_converter:
        return (
            f"{first.location}: {_ELSEWHERE[first.location][0]}, so the converter needs no fix. "
            f"{clip(first.why, 260)}{more}"
        )
    layer = "the converter's Python" if first.location == "python" else f"the C++ op {first.ov_op or ''}".strip()
    effect = "Conversion fails at" if first.symptom == "conversion_error" else "The sides part at"
    step = f" ({visible(first.hf_type)})" if first.hf_type else ""
    place = f", in {first.source.symbol}" if first.source else ""
    shown = f"On {clip(inputs_of(first), 60)}, expected {clip(first.expected, 70)} but got {clip(first.actual, 70)}."
    detail = shown if first.symptom == "mismatch" else clip(first.why, 200)
    return f"{effect} {first.stage}{step}; the fault is in {layer}{place} ({first.evidence}). {detail}{more}"


def _next_step(call: Call, diagnosis: Diagnosis, status: Status, location: Layer) -> str:
    if location != "none":
        then = (
            "; then verify_fix, and take the C++ findings to tokenizer-fix-cpp"
            if location == "both"
            else ", then call verify_fix"
        )
        hand = "Hand the saved report" if call.request.save_to else "Save the report (save_to), hand it"
        return f"{hand} to {_FIX_SKILLS[location]}{then}."
    if diagnosis.findings:
        return f"Do not change the converter. {_ELSEWHERE[diagnosis.findings[0].location][1]}"
    if status == "inconclusive":
        return (
            "If time ran out, call again with a larger time_budget or fewer inputs; otherwise report this "
            "failure of ours."
        )
    wider = "" if call.request.depth == "deep" else ", or use depth=deep"
    return f"No fix is needed for these inputs. If a failure was seen, pass its text and flags{wider}."


def mapping_line(step: StepMapping) -> str:
    became = ", ".join(step.ov_steps) if step.status == "mapped" and step.ov_steps else step.status
    return visible(f"{step.section} {step.hf_type} -> {became}" + "".join(f"; {fate}" for fate in step.finalize))


def inputs_of(finding: Finding) -> str:
    shown = ", ".join(quote(text) for text in finding.texts[:4]) or (f"ids {finding.ids[:12]}" if finding.ids else "")
    options = ", ".join(f"{name}={value}" for name, value in finding.options.items())
    return shown + (f" with {visible(options)}" if options else "")


def _failure_line(finding: Finding) -> str:
    on = f" on {inputs}" if (inputs := inputs_of(finding)) else ""
    return f"{finding.stage}/{finding.location}{on}: expected {finding.expected or '-'}, got {finding.actual or '-'}"
