"""Blames a conversion that fails."""

from __future__ import annotations

from ..meanings import MEANINGS
from ..records import Finding, Section
from ..sides import converter
from ..sides.conversion import Breakdown
from ..sides.provenance import Refusal
from ..sides.stages import HfStep
from ..wording import show
from .lab import Cause, Lab

_STRING_TYPES = ["i32", "i32", "u8"]


def blame_conversion(lab: Lab, breakdown: Breakdown) -> list[Cause]:
    """The exception's own cause, then every other step that would have raised had the converter got that far."""
    steps = [step for section in lab.stages.steps.values() for step in section] if lab.stages else []
    guilty = next((step for step in steps if step.key in breakdown.hf_steps), None)
    guilty = guilty or next((step for step in steps if step.stage == breakdown.stage and not has_handler(step)), None)
    causes = [_blame(lab, breakdown, guilty, lab.bench.graphs.provenance.refusal)]
    if lab.bench.graphs.encoder or not (breakdown.stage or lab.bench.graphs.provenance.steps):
        return causes
    for step in steps:
        if step is guilty or step.section == "decoder":
            continue
        if not has_handler(step):
            causes.append(_unsupported(lab, step))
        elif step.section in ("normalizer", "pre_tokenizer") and isinstance(
            alone := lab.session.parsed(step), Breakdown
        ):
            causes.append(_blame(lab, alone, step, None))
    return list({cause.key: cause for cause in reversed(causes)}.values())[::-1]


def has_handler(step: HfStep) -> bool:
    return converter.handler_source(step.section, step.type) is not None


def _blame(lab: Lab, breakdown: Breakdown, step: HfStep | None, refusal: Refusal | None) -> Cause:
    tokenizer = lab.bench.original.tokenizer
    if step and not has_handler(step) and step.section != "decoder":
        cause = _unsupported(lab, step)
    elif not breakdown.stage and not lab.bench.graphs.provenance.path and "not supported" in breakdown.message:
        name = type(tokenizer).__name__
        why = f"The converter has no path for the class {name}: it is not a fast, SentencePiece or tiktoken tokenizer."
        finding = Finding("conversion", "python", "proven", why, hf_type=name, fix_kind="missing_handler")
        finding.unsupported_type, finding.source = True, next(iter(breakdown.frames), None)
        cause = lab.cause(finding, "class")
    else:
        finding = Finding(breakdown.stage or (step.stage if step else "conversion"), "python", "proven", "")
        finding.hf_type, finding.fix_kind = step.type if step else None, "wrong_parameters"
        finding.source, *finding.related_sources = breakdown.frames or [None]  # type: ignore[list-item,assignment]
        if refusal:
            _explain_refusal(finding, refusal, breakdown)
        else:
            what = (
                f"{step.type} {show({key: value for key, value in step.config.items() if key != 'type'})}"
                if step
                else "this tokenizer"
            )
            finding.why = f"The converter's Python raised on {what}: {breakdown.underlying or breakdown.message}"
            if not breakdown.frames or not (breakdown.raised_by_converter or breakdown.stage):
                finding.evidence = "inferred"
                finding.why += " It was raised in a library that the converter called."
        cause = lab.cause(finding, "conversion", finding.source.symbol if finding.source else "")
    cause.finding.symptom, cause.finding.traceback = "conversion_error", breakdown.traceback
    cause.finding.expected, cause.finding.actual = "a graph", breakdown.message
    return cause


def _explain_refusal(finding: Finding, refusal: Refusal, breakdown: Breakdown) -> None:
    """The error names a .cpp file, but the inputs and attributes that the op checks were chosen in Python."""
    finding.ov_op = refusal.op_type
    finding.why = (
        f"{refusal.op_type} refused the inputs that Python gave it, of types {', '.join(refusal.input_types[:6])}, …"
    )
    meaning = MEANINGS.get(refusal.op_type)
    takes_text = meaning and meaning.stage in ("special_tokens", "normalization", "pre_tokenization", "model")
    layouts = (_STRING_TYPES, ["i32", "i32", *_STRING_TYPES])
    if (
        takes_text
        and not refusal.op_type.startswith("Sentencepiece")
        and not any(refusal.input_types[: len(types)] == types for types in layouts)
    ):
        finding.why += (
            " Its text must come first, as i32 offsets and then u8 bytes; the bytes are missing, so the "
            "step's caller dropped an input."
        )
        if len(breakdown.frames) > 1:
            finding.source, finding.related_sources = breakdown.frames[1], breakdown.frames[:1]
    else:
        finding.evidence = "inferred"
        finding.why += f" with {show(refusal.attributes)}. It said: {breakdown.message}"


def _unsupported(lab: Lab, step: HfStep) -> Cause:
    section: Section = step.section
    holder = (
        "tokenization_model() has no branch" if section == "model" else f"{converter.map_name(section)} has no handler"
    )
    finding = Finding(step.stage, "python", "proven", f"{holder} for {show(step.config)}, so conversion fails.")
    finding.hf_type, finding.unsupported_type, finding.fix_kind = step.type, True, "missing_handler"
    finding.source, finding.symptom = converter.map_source(section), "conversion_error"
    return lab.cause(finding, "unsupported", step.type)
