"""Watches a conversion, to learn which of the converter's functions made each step and each op."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from .. import converter
from ..meanings import MEANINGS
from ..original.stages import MEMBERS, StepKey, members
from ..records import STAGE_OF_SECTION, Source, Stage

_STAGE_OF_METHOD: dict[str, Stage] = {
    method: STAGE_OF_SECTION[section] for section, method in converter.SECTION_METHODS.items()
} | {"special_tokens_split": "special_tokens", "get_detokenizer_ov_subgraph": "decoding"}
# The converter spells "PreTokenizatin" so; the prefix survives a correction.
_STAGE_OF_BASE: dict[str, Stage] = {
    "SpecialTokensSplit": "special_tokens",
    "NormalizationStep": "normalization",
    "PreTokenizat": "pre_tokenization",
    "TokenizationModelStep": "model",
    "PostTokenizationStep": "post_processing",
    "DecodingStep": "decoding",
}
_STRINGS = ["i32", "i32", "u8"]
_GIVEN_NO_TEXT = ("Sentencepiece", "VocabDecoder", "FuzeRagged", "CharsToBytes")
_CONVERSION_PATH = re.compile(r"convert_(\w+?)(?:_model)?_tokenizer")


@dataclass(eq=False)
class Step:
    """One of the converter's pipeline steps."""

    name: str
    stage: Stage
    hf_steps: frozenset[StepKey]
    # The converter's functions that were running when it was made, innermost first.
    frames: list[Source]
    fields: dict[str, Any]
    parents: list[Step] = field(default_factory=list)
    made_by: Source | None = None
    altered_by: list[Source] = field(default_factory=list)
    removed_by: Source | None = None

    def ancestors(self) -> list[Step]:
        """The steps that the parser made, from which this one comes."""
        return [root for parent in self.parents for root in parent.ancestors()] or [self]


@dataclass
class Origin:
    """Where an op comes from. `lost` names the step's fields that the op did not receive."""

    step: Step | None
    builder: Source | None
    lost: list[str]


@dataclass
class Refusal:
    """An op that would not be created."""

    op_type: str
    input_types: list[str]
    attributes: dict[str, Any]

    @property
    def has_wrong_inputs(self) -> bool:
        """Whether an op that takes its text first, as i32 offsets and then u8 bytes, was given something else."""
        meaning = MEANINGS.get(self.op_type)
        if not meaning or meaning.stage == "post_processing" or self.op_type.startswith(_GIVEN_NO_TEXT):
            return False
        layouts = [_STRINGS] if meaning.stage == "decoding" else [_STRINGS, ["i32", "i32", *_STRINGS]]
        return all(self.input_types[: len(layout)] != layout for layout in layouts)


class Provenance:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.origins: dict[str, Origin] = {}
        self.refusal: Refusal | None = None
        self.path: str | None = None
        # What the converter logged as information or as a warning, and where.
        self.logged: list[tuple[str, Source]] = []
        # By id, with the object, which keeps its id from being used again.
        self._known: dict[int, tuple[Any, Step]] = {}
        self._pass: Source | None = None
        self._finalizing = False
        self._folder = str(converter.folder())

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        pipeline = converter.module("tokenizer_pipeline")
        factory = converter.module()._get_factory()
        with contextlib.ExitStack() as patches:
            patches.enter_context(_patched(factory, "create", self._watch_create))
            patches.enter_context(_patched(logging.Logger, "info", self._watch_log))
            patches.enter_context(_patched(logging.Logger, "warning", self._watch_log))
            for step_class in _subclasses(pipeline.BasePipelineStep):
                for name, watch in (("__init__", self._watch_init), ("finalize", self._watch_pass)):
                    if name in vars(step_class):
                        patches.enter_context(_patched(step_class, name, watch))
            for name, value in list(vars(pipeline.TokenizerPipeline).items()):
                if inspect.isfunction(value) and not name.startswith("_"):
                    watcher = self._watch_finalize if name == "finalize" else self._watch_pass
                    patches.enter_context(_patched(pipeline.TokenizerPipeline, name, watcher))
            yield

    def release(self) -> None:
        """Lets go of the converter's objects, which hold copies of the vocabulary."""
        self._known.clear()

    def step_of(self, value: Any) -> Step | None:
        return self._known[id(value)][1] if id(value) in self._known else None

    def converter_frames(self, frames: Iterator[FrameType]) -> list[FrameType]:
        return [frame for frame in frames if frame.f_code.co_filename.startswith(self._folder)]

    def place(self, frames: list[FrameType]) -> tuple[Stage | None, frozenset[StepKey], list[Step]]:
        """The stage, the steps of `tokenizer.json` and the converter's steps that these frames are working on."""
        arguments: list[Any] = [frame.f_locals.get(name) for frame in frames for name in _argument_names(frame)]
        steps = list(dict.fromkeys(step for value in arguments if (step := self.step_of(value))))
        names = [frame.f_code.co_name for frame in frames]
        stage = next((_STAGE_OF_METHOD[name] for name in names if name in _STAGE_OF_METHOD), None)
        if steps:
            return steps[0].stage, frozenset(key for step in steps for key in step.hf_steps), steps
        document = next((value.tokenizer_json for value in arguments if hasattr(value, "tokenizer_json")), None)
        keys = _keys_by_id(document) if document else {}
        # A loop's variable outlives the loop, so it counts only while some function has a step as its argument.
        in_play = any(id(value) in keys for value in arguments)
        found = {keys[id(value)] for frame in frames for value in frame.f_locals.values() if id(value) in keys}
        if stage == "model":
            return stage, frozenset({("model", 0)}), []
        return stage, frozenset(found if in_play else ()), []

    def _stack(self) -> list[FrameType]:
        def outward(frame: FrameType | None) -> Iterator[FrameType]:
            while frame:
                yield frame
                frame = frame.f_back

        frames = self.converter_frames(outward(sys._getframe()))
        paths = (_CONVERSION_PATH.fullmatch(frame.f_code.co_name) for frame in frames)
        self.path = next((match[1] for match in paths if match), self.path)
        return frames

    def _watch_init(self, init: Callable[..., None], value: Any, *arguments: Any, **keywords: Any) -> None:
        frames = self._stack()
        stage, hf_steps, parents = self.place(frames)
        own_stage = _stage_of_class(type(value))
        if stage == "model" and own_stage != "model":
            # Made by the model for another stage. Old releases split out added tokens this way.
            stage, hf_steps, parents = (
                "special_tokens" if own_stage == "pre_tokenization" else own_stage,
                frozenset(),
                [],
            )
        sources = [source_at(frame) for frame in frames[:4]]
        step = Step(type(value).__name__, stage or own_stage, hf_steps, sources, {}, parents, self._pass)
        self._known[id(value)] = value, step
        init(value, *arguments, **keywords)
        step.fields = _small_fields(value)
        if not any(frame.f_code.co_name == "get_ov_subgraph" for frame in frames):
            self.steps.append(step)

    def _watch_log(self, log: Callable[..., None], logger: Any, msg: Any, *arguments: Any, **keywords: Any) -> None:
        self.logged += [(str(msg), source_at(frame)) for frame in self._stack()[:1]]
        log(logger, msg, *arguments, **keywords)

    def _watch_finalize(self, finalize: Callable[..., Any], *arguments: Any) -> Any:
        self._finalizing = True
        try:
            return finalize(*arguments)
        finally:
            self._finalizing = False

    def _watch_pass(self, method: Callable[..., Any], owner: Any, *arguments: Any, **keywords: Any) -> Any:
        pipeline = owner if hasattr(owner, "steps") else owner.get_pipeline()
        if not self._finalizing or self._pass or pipeline is None:
            return method(owner, *arguments, **keywords)
        self._pass = place = converter.source_of(method)
        before = [(value, _small_fields(value)) for value in pipeline.steps]
        try:
            return method(owner, *arguments, **keywords)
        finally:
            self._pass = None
            remaining = {id(value) for value in pipeline.steps}
            for value, fields in before:
                if (step := self.step_of(value)) and id(value) not in remaining:
                    step.removed_by = place
                elif step and _small_fields(value) != fields:
                    step.altered_by.append(place)

    def _watch_create(self, create: Callable[..., Any], op_type: str, inputs: list[Any], *rest: Any) -> Any:
        frames = self._stack()
        attributes = dict(rest[0] or {}) if rest else {}
        try:
            node = create(op_type, inputs, *rest)
        except Exception:
            types = [value.get_element_type().get_type_name() for value in inputs]
            self.refusal = Refusal(op_type, types, attributes)
            raise
        # Only a name that was set is sure to survive saving.
        node.set_friendly_name(node.get_friendly_name())
        owner = next((value for frame in frames if self.step_of(value := frame.f_locals.get("self"))), None)
        builder = source_at(frames[0]) if frames else None
        lost = _lost_fields(_small_fields(owner), node) if owner is not None else []
        self.origins[node.get_friendly_name()] = Origin(self.step_of(owner), builder, lost)
        return node


def source_at(frame: FrameType, line: int | None = None) -> Source:
    code = frame.f_code
    return Source(
        converter.relative(code.co_filename), getattr(code, "co_qualname", code.co_name), line or frame.f_lineno
    )


@contextlib.contextmanager
def _patched(owner: Any, name: str, watch: Callable[..., Any]) -> Iterator[None]:
    real = getattr(owner, name)

    @functools.wraps(real)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        return watch(real, *arguments, **keywords)

    setattr(owner, name, watched)
    try:
        yield
    finally:
        setattr(owner, name, real)


def _subclasses(base: type) -> set[type]:
    return {base}.union(*map(_subclasses, base.__subclasses__()))


def _argument_names(frame: FrameType) -> tuple[str, ...]:
    return frame.f_code.co_varnames[: frame.f_code.co_argcount]


def _stage_of_class(step_class: type) -> Stage:
    names = [base.__name__ for base in step_class.__mro__]
    found = (stage for name in names for prefix, stage in _STAGE_OF_BASE.items() if name.startswith(prefix))
    return next(found, "conversion")


def _keys_by_id(document: dict[str, Any]) -> dict[int, StepKey]:
    return {
        id(config): (section, index)
        for section in MEMBERS
        for index, member in enumerate(members(section, document.get(section)))
        for config in (member, *members(section, member))
    }


def _small_fields(step: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(step).items()
        if (isinstance(value, (str, int, float)) or name == "special_tokens") and not name.startswith("_")
    }


def _lost_fields(fields: dict[str, Any], node: Any) -> list[str]:
    attributes = node.get_attributes()
    lost = [
        name for name in fields if name in attributes and str(fields[name]).lower() != str(attributes[name]).lower()
    ]
    if texts := {name: value for name, value in fields.items() if name.endswith(("_pattern", "_term"))}:
        sources = [value.get_node() for value in node.input_values()]
        given = [source.get_data().tobytes() for source in sources if source.get_type_name() == "Constant"]
        lost += [name for name, value in texts.items() if value.encode() not in given]
    return lost
