"""Causes that lie outside the converter: the export, the flags, our own wrapping, and GenAI."""

from __future__ import annotations

from typing import Any

from ..graph.ops import Failure
from ..meanings.models import Model
from ..records import Finding, Location, Stage
from ..sides.bench import TEXT_OUTPUT, Comparison, Outcome
from ..sides.conversion import Graphs
from ..sides.export import SWITCHES
from ..wording import contrast, quote, show
from .lab import Cause, Lab, plain

_OTHER_FLAGS = ("utf8_replace_mode", "streaming_detokenizer")
_STAGE_OF_FLAG: dict[str, Stage] = {"skip_special_tokens": "decoding", "clean_up_tokenization_spaces": "decoding"}


def first_values(outcome: Outcome) -> tuple[str, str, str]:
    """The first output that differs: its name, and both values."""
    comparison = next(each for each in outcome.comparisons() if each.differing())
    name = comparison.differing()[0]
    assert not isinstance(comparison.expected, Failure)
    actual = comparison.actual.message if isinstance(comparison.actual, Failure) else comparison.actual.get(name)
    return name, *contrast(plain(comparison.expected[name]), plain(actual))


def cause_elsewhere(lab: Lab, outcome: Outcome, location: Location, why: str, *identity: object) -> Cause:
    name, expected, actual = first_values(outcome)
    stage: Stage = "decoding" if name == TEXT_OUTPUT else "conversion"
    return lab.cause(Finding(stage, location, "proven", why, expected=expected, actual=actual), *identity)


def blame_usage(lab: Lab, outcome: Outcome) -> tuple[list[Cause], dict[str, Any]]:
    """Calls the original with the export's own flags. Returns a cause for each that matters, and those flags."""
    options, recorded = lab.bench.options, lab.session.recorded
    theirs = {name: value for name, value in recorded.items() if value != getattr(options, name)}
    # No export records its sides, and an old one no flags at all, so those are tried.
    unrecorded: list[dict[str, Any]] = [{name: not _in_effect(lab, name)} for name in SWITCHES if not recorded]
    unrecorded += [
        {name: "left" if _in_effect(lab, name) == "right" else "right"} for name in ("padding_side", "truncation_side")
    ]
    for flip in unrecorded if lab.bench.with_options(**theirs).check(outcome.case).differs else ():
        flipped = lab.bench.with_options(**theirs, **flip)
        if flipped.check(outcome.case).passes:
            # A fresh conversion with that flag must give what the export gives, or the flag is not the reason.
            fresh = lab.session.converted(flipped.options)
            if fresh.graphs.encoder and fresh.check(outcome.case).passes:
                theirs |= flip
                break
    if not theirs:
        return [], {}
    matched = _differences(lab.bench.with_options(**theirs).check(outcome.case))
    causes = []
    for name, value in theirs.items():
        others = {key: each for key, each in theirs.items() if key != name}
        without = lab.bench.with_options(**others).check(outcome.case)
        if _differences(without) - matched:
            why = (
                f"The export was made with {name}={show(value)}, but the caller expects {name}="
                f"{show(_in_effect(lab, name))}. With the original called to match, that difference goes."
            )
            cause = cause_elsewhere(lab, without, "usage", why)
            cause.finding.stage = _STAGE_OF_FLAG.get(name, "post_processing")
            cause.finding.workaround = (
                f"Export again with {name}={_in_effect(lab, name)}, or call the original with {name}={value}."
            )
            causes.append(lab.cause(cause.finding, name))
    return causes, theirs


def _in_effect(lab: Lab, flag: str) -> Any:
    value = getattr(lab.bench.options, flag)
    lab.bench.original.configure(lab.bench.options)
    return getattr(lab.bench.original.tokenizer, flag, value) if value is None else value


def _differences(outcome: Outcome) -> set[str]:
    return {name for comparison in outcome.comparisons() for name in comparison.differing()}


def strays_from(export: Outcome, fresh: Outcome) -> bool:
    """Whether the export is wrong in a way that a fresh conversion is not."""
    pairs = [(export.encoding, fresh.encoding), (export.decoding, fresh.decoding)]
    return any(ours and ours.differing() and (not theirs or _actual(ours) != _actual(theirs)) for ours, theirs in pairs)


def _actual(comparison: Comparison) -> Any:
    actual = comparison.actual
    return actual.symptom if isinstance(actual, Failure) else [actual.get(name) for name in comparison.differing()]


def blame_export(lab: Lab, outcome: Outcome, fresh: Graphs, fresh_passes: bool) -> Cause:
    assert lab.bench.graphs.encoder and fresh.encoder
    info = lab.bench.graphs.encoder.rt_info
    saved, current = _vocabulary(lab, lab.bench.graphs), _vocabulary(lab, fresh)
    shared = sum(one == other for one, other in zip(saved, current, strict=False))
    # Releases store one vocabulary in different ways, so the original's own tokens count as well.
    own = sum(
        token.decode(errors="replace") == lab.bench.original.token(index) for index, token in enumerate(saved[:2000])
    )
    foreign = saved and current and shared < 0.9 * min(len(saved), len(current)) and own < 0.9 * len(saved[:2000])
    why = f"A fresh conversion {'matches the original' if fresh_passes else 'does not give this result'}. "
    flags = {
        name: info[name] for name in _OTHER_FLAGS if info.get(name, "") not in ("", fresh.encoder.rt_info.get(name))
    }
    if flags and not foreign:
        why += (
            f"The export was made with {show(flags)}, which the original has no setting to match; it may also be stale."
        )
        cause = cause_elsewhere(lab, outcome, "usage", why, *flags)
        cause.finding.evidence, cause.finding.workaround = "inferred", f"Export again without {', '.join(flags)}."
        return cause
    if foreign:
        why += (
            f"The export was made from another tokenizer: of its {len(saved)} tokens, {shared} are this one's "
            f"at the same id. Its recorded class is {quote(info.get('original_tokenizer_class', 'unknown'))}."
        )
    else:
        made, now = (
            graph.rt_info.get("openvino_tokenizers_version") for graph in (lab.bench.graphs.encoder, fresh.encoder)
        )
        since = f"it was made by openvino-tokenizers {quote(made) if made else 'before 2025.0'}"
        why += (
            "The export is stale: "
            + ("the tokenizer's files or the converter's code have changed since" if made == now else since)
            + "."
        )
    cause = cause_elsewhere(lab, outcome, "export", why)
    cause.finding.workaround = "Export the tokenizer again."
    cause.finding.cause = "export/" + ("foreign" if foreign else "stale")
    return cause


def _vocabulary(lab: Lab, graphs: Graphs) -> list[bytes]:
    assert graphs.encoder
    for op in graphs.encoder.ops:
        meaning = lab.ops.meaning(op)
        if isinstance(meaning, Model):
            return meaning.vocabulary
        if op.type == "SentencepieceTokenizer" and lab.ops.meaning(op):
            processor = meaning.processor  # type: ignore[union-attr]
            return [processor.id_to_piece(index).encode() for index in range(processor.get_piece_size())]
    return []
