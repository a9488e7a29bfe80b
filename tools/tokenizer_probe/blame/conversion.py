"""Blames a conversion that fails."""

from __future__ import annotations

from collections import defaultdict

from ..meanings import MEANINGS
from ..records import Finding, Section
from ..sides import converter
from ..sides.conversion import Breakdown, converts
from ..sides.provenance import Refusal
from ..sides.stages import HfStep
from ..wording import clip, code_point_ranges, quote, show
from .lab import Cause, Lab

_STRING_TYPES = ["i32", "i32", "u8"]
_EXAMPLE = "Tea, 25 cups/day-ish; чай茶"
_GIVEN_NO_TEXT = ("Sentencepiece", "VocabDecoder", "FuzeRagged", "CharsToBytes")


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
    if step and not has_handler(step) and step.section != "decoder":
        cause = _unsupported(lab, step)
    elif refuses_the_class(lab, breakdown):
        name = type(lab.bench.original.tokenizer).__name__
        why = f"The converter has no path for the class {name}: it is not a fast, SentencePiece or tiktoken tokenizer."
        finding = Finding("conversion", "python", "proven", why, hf_type=name, fix_kind="missing_handler")
        finding.unsupported_type, finding.source = True, next(iter(breakdown.frames), None)
        cause = lab.cause(finding, "class")
    else:
        finding = Finding(breakdown.stage or (step.stage if step else "conversion"), "python", "proven", "")
        finding.hf_type, finding.fix_kind = step.type if step else None, breakdown.fix_kind
        finding.source, finding.related_sources = next(iter(breakdown.frames), None), breakdown.frames[1:]
        if refusal:
            _explain_refusal(lab, finding, refusal, breakdown)
        else:
            what = show(step.config) if step else "this tokenizer"
            finding.why = f"The converter's Python raised on {what}: {breakdown.underlying or breakdown.message}"
            if not (breakdown.raised_by_converter or breakdown.stage):
                finding.evidence = "inferred"
                finding.why += " It was raised in a library that the converter called."
        cause = lab.cause(finding, "conversion", finding.source.symbol if finding.source else "")
    cause.finding.symptom, cause.finding.traceback = "conversion_error", breakdown.traceback
    cause.finding.expected, cause.finding.actual = "a graph", clip(breakdown.message, 120)
    return cause


def refuses_the_class(lab: Lab, breakdown: Breakdown) -> bool:
    return not breakdown.stage and not lab.bench.graphs.provenance.path and "not supported" in breakdown.message


def _explain_refusal(lab: Lab, finding: Finding, refusal: Refusal, breakdown: Breakdown) -> None:
    """The error names a .cpp file, but the inputs and attributes that the op checks were chosen in Python."""
    finding.ov_op, types = refusal.op_type, refusal.input_types
    meaning = MEANINGS.get(refusal.op_type)
    takes_text = meaning and meaning.stage != "post_processing" and not refusal.op_type.startswith(_GIVEN_NO_TEXT)
    layouts = [_STRING_TYPES] + [["i32", "i32", *_STRING_TYPES]] * bool(meaning and meaning.stage != "decoding")
    if not takes_text or any(types[: len(layout)] == layout for layout in layouts):
        finding.evidence = "inferred"
        finding.why = f"{refusal.op_type} refused what Python gave it, {show(refusal.attributes)}: {breakdown.message}"
        places = breakdown.step_frames + breakdown.frames
    else:
        finding.why = (
            f"{refusal.op_type} takes its text first, as i32 offsets and then u8 bytes, but Python gave it "
            f"{', '.join(types[:6])}: an input was dropped or added on the way."
        )
        places = breakdown.frames[1:2] + breakdown.frames
        if upsetting := _step_that_upsets_the_rest(lab):
            made = [step for step in lab.bench.graphs.provenance.steps if upsetting.key in step.hf_steps]
            finding.stage, finding.hf_type = upsetting.stage, upsetting.type
            finding.why += f" Without {show(upsetting.config)} it converts, so that step's ops are misplaced."
            # The parser's method that placed the steps comes first, then the handler that made them.
            frames = made[0].frames if made else []
            places = (
                sorted(frames[:3], key=lambda place: converter.parser_class().__name__ not in place.symbol) + places
            )
        elif lab.stages and not lab.stages.added:
            finding.why += " This tokenizer has no added tokens, so its strings carry no skip mask."
    finding.source, finding.related_sources = next(iter(places), None), places[1:]


def _step_that_upsets_the_rest(lab: Lab) -> HfStep | None:
    """An op can refuse its inputs because of an earlier step, so each is left out in turn."""
    for step in lab.stages.front if lab.stages else ():
        assert lab.stages
        with lab.stages.without(step):
            if converts(lab.bench.original, lab.bench.options):
                return step
    return None


def _unsupported(lab: Lab, step: HfStep) -> Cause:
    section: Section = step.section
    holder = (
        "tokenization_model() has no branch" if section == "model" else f"{converter.map_name(section)} has no handler"
    )
    finding = Finding(step.stage, "python", "proven", f"{holder} for {show(step.config)}, so conversion fails.")
    finding.why += _by_example(lab, step)
    finding.hf_type, finding.unsupported_type, finding.fix_kind = step.type, True, "missing_handler"
    finding.source, finding.symptom = converter.map_source(section), "conversion_error"
    return lab.cause(finding, "unsupported", step.type)


def _by_example(lab: Lab, step: HfStep) -> str:
    """What a new handler has to do, as the original shows it."""
    if step.section == "pre_tokenizer" and lab.stages:
        words = [word for word, _ in lab.stages.advance([(_EXAMPLE, False)], [step])]
        return f" The original splits {quote(_EXAMPLE)} into {', '.join(map(quote, words))}."
    if step.section != "normalizer":
        return ""
    changed: dict[str, list[int]] = defaultdict(list)
    for point in (*range(0xD800), *range(0xE000, 0x10000)):
        if (result := step.component.normalize_str(chr(point))) != chr(point):
            changed[result].append(point)
    if len(changed) > 4:
        return f" The original turns {quote(_EXAMPLE)} into {quote(step.component.normalize_str(_EXAMPLE))}."
    rules = [
        f"{clip(' '.join(code_point_ranges(points)), 160)} into {quote(result)}" for result, points in changed.items()
    ]
    return f" Of the characters up to U+FFFF, the original turns {'; '.join(rules)}." if rules else ""
