"""Ways to mend a graph with the stock ops. They are chosen by a fault's kind, and built from the original.

A proposal is only something to try. `choosing` keeps one if it helps and breaks nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..blame import kinds
from ..blame.fault import Fault
from ..original import Original
from ..original.stages import HfStep
from ..records import IN_CONVERTER
from . import added_tokens, bpe, decoder, model_settings, post_processor
from .base import Repair, SkippedPass
from .character_maps import LearnedMap, LiteralMap
from .normal_forms import RebuiltForm
from .patterns import rewrites

# Repairs that are tried together, made only when their turn comes, since some take seconds to learn.
Proposals = Iterator[list[Repair]]
_FRONT = ("normalization", "pre_tokenization")
_NORMAL_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_BY_RULE = ("Replace", "Strip", "Prepend")


def can_be_tried(original: Original, fault: Fault) -> bool:
    if isinstance(fault.kind, kinds.TemplateConstruct):
        return fault.kind.construct.cured is not None
    if isinstance(fault.kind, kinds.FlagDiffers):
        return fault.kind.for_the_task
    if isinstance(fault.kind, (kinds.LengthLimit, kinds.PipelineRefuses, kinds.ServerConstruct)):
        return True
    in_the_folder = (kinds.SavedCompressed, kinds.OtherTemplate, kinds.StopIdMissing, kinds.MendedTemplateHarms)
    return isinstance(fault.kind, in_the_folder) or _proposer(original, fault) is not None


def proposals(original: Original, fault: Fault) -> Proposals:
    proposer = _proposer(original, fault)
    return proposer(original, fault) if proposer else iter(())


def _proposer(original: Original, fault: Fault) -> Callable[[Original, Fault], Proposals] | None:
    if fault.layer not in IN_CONVERTER or not original.stages:
        return None
    kind: Any = fault.kind
    if isinstance(kind, kinds.ConversionFails):
        return _for_conversion if kind.remedy and kind.remedy.how != "replaced" else None
    if isinstance(kind, (kinds.ClassChangesText, kinds.ClassRefused, kinds.MissingOutput, kinds.WrongOverall)):
        return None
    if fault.stage == "model":
        is_bpe = original.stages.steps["model"][0].type == "BPE"
        has_a_way = isinstance(kind, (kinds.OpCannotExpress, kinds.WrongVocabulary, kinds.WrongModelSettings))
        return _for_model if has_a_way or (is_bpe and isinstance(kind, kinds.OpDeviates)) else None
    if fault.stage == "post_processing":
        return _for_post_processing if fault.layer == "python" else None
    return {"special_tokens": _for_added_tokens, "decoding": _for_decoding, **dict.fromkeys(_FRONT, _for_front)}.get(
        fault.stage
    )


def _for_step(step: HfStep) -> Iterator[Repair]:
    if step.type in _NORMAL_FORMS:
        yield RebuiltForm(step)
    elif step.section == "normalizer" and step.type not in _BY_RULE:
        yield LearnedMap(step)
    else:
        if step.type == "Replace" and step.config["pattern"].get("String"):
            yield LiteralMap(step)
        yield from rewrites(step)


def _steps_behind(original: Original, fault: Fault) -> Sequence[HfStep]:
    assert original.stages
    kind: Any = fault.kind
    if steps := getattr(kind, "steps", None) or [step for step in [getattr(kind, "step", None)] if step]:
        return steps
    named = (fault.site.hf_type or "").split("+")
    at_stage = [step for step in original.stages.front if step.stage == fault.stage]
    return [step for step in at_stage if step.type in named] or at_stage


def _for_front(original: Original, fault: Fault) -> Proposals:
    assert original.stages
    steps, is_pass = _steps_behind(original, fault), isinstance(fault.kind, kinds.PassChangedResult)
    skipped: list[Repair] = [SkippedPass(fault.site.places[0].symbol.rpartition(".")[2])] if is_pass else []
    if skipped:
        yield skipped
    for step in steps:
        yield from ([*skipped, repair] for repair in _for_step(step))
    # One step's ops may be wrong only because of where the converter puts another's.
    whole_stage = [step for step in original.stages.front if step.stage == fault.stage]
    if len(whole_stage) > 1:
        yield skipped + [repair for step in whole_stage if (repair := next(_for_step(step), None))]


def _for_conversion(original: Original, fault: Fault) -> Proposals:
    assert original.stages and isinstance(fault.kind, kinds.ConversionFails) and fault.kind.remedy
    remedy = fault.kind.remedy
    if remedy.step is None:
        yield [added_tokens.RebuiltTokenSplit(original.stages)]
    elif remedy.setting == "continuing_subword_prefix":
        yield [bpe.MarkedWordStarts(original), decoder.LearnedDecoder(original)]
    elif remedy.step.section == "decoder":
        yield from _for_decoding(original, fault)
    elif remedy.step.section == "post_processor":
        yield [post_processor.LearnedTemplate(original)]
    elif remedy.step.section != "model":
        yield from ([repair] for repair in _for_step(remedy.step))


def _for_added_tokens(original: Original, fault: Fault) -> Proposals:
    assert original.stages
    split = added_tokens.RebuiltTokenSplit(original.stages)
    yield [split]
    yield [split, decoder.LearnedDecoder(original)]


def _for_model(original: Original, fault: Fault) -> Proposals:
    assert original.stages
    kind: Any = fault.kind
    settings = original.stages.steps["model"][0].config
    lost = kind.settings if isinstance(kind, kinds.WrongModelSettings) else {getattr(kind, "setting", ""): None}
    if isinstance(kind, kinds.WrongVocabulary):
        yield [added_tokens.ListedAddedTokens()]
    elif "max_input_chars_per_word" in lost:
        yield [model_settings.WordLimitInCharacters(settings)]
    elif "ignore_merges" in lost:
        yield [bpe.WholeWordsFirst(original)]
    if isinstance(kind, kinds.WrongModelSettings) and kind.settings:
        yield [model_settings.RestoredSettings(kind.settings)]
    if isinstance(kind, kinds.OpDeviates) and kind.rule == "entry_without_merge":
        yield [bpe.HiddenEntries(original)]
        if settings.get("byte_fallback"):
            yield [bpe.SplitByteSpellings(original)]
    elif isinstance(kind, kinds.OpDeviates):
        yield [bpe.UnknownCharacters(original)]


def _for_post_processing(original: Original, fault: Fault) -> Proposals:
    if fault.kind == kinds.WrongPostProcessing("padding", "token_type_ids"):
        yield [post_processor.TypeIdPadding(original)]
    elif original.backend.post_processor is not None:
        yield [post_processor.LearnedTemplate(original)]


def _for_decoding(original: Original, fault: Fault) -> Proposals:
    if fault.site.op and fault.site.op.type == "ByteFallback":
        yield [decoder.GuardedByteFallback()]
    yield [decoder.LearnedDecoder(original)]
