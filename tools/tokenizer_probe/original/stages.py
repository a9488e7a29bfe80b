"""A `tokenizers` pipeline taken apart, so that it can finish a text that the graph has begun."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..records import STAGE_OF_SECTION, Section, Stage

# A string, and whether it is an added token.
Segment = tuple[str, bool]
StepKey = tuple[Section, int]

MEMBERS: dict[Section, str] = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}
_MODEL_SETTINGS = (
    *("unk_token", "fuse_unk", "byte_fallback", "ignore_merges", "dropout"),
    *("continuing_subword_prefix", "end_of_word_suffix", "max_input_chars_per_word"),
)
_CHOICES = {"prepend_scheme": ("always", "first", "never")}


def members(section: Section, config: dict[str, Any] | None) -> list[dict[str, Any]]:
    if config is None:
        return []
    return list(config[MEMBERS[section]]) if config["type"] == "Sequence" else [config]


def component(section: Section, config: dict[str, Any]) -> Any:
    from tokenizers import Tokenizer

    model = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    return getattr(Tokenizer.from_str(json.dumps({"version": "1.0", section: config, "model": model})), section)


@dataclass(eq=False)
class HfStep:
    section: Section
    index: int
    config: dict[str, Any]

    @property
    def type(self) -> str:
        return self.config["type"]

    @property
    def key(self) -> StepKey:
        return self.section, self.index

    @property
    def stage(self) -> Stage:
        return STAGE_OF_SECTION[self.section]

    @cached_property
    def component(self) -> Any:
        return component(self.section, self.config)

    @cached_property
    def neighbours(self) -> list[tuple[str, HfStep]]:
        """This step with one setting changed, for each setting that is a switch."""

        def others() -> Iterator[tuple[str, Any]]:
            for name, value in self.config.items():
                choices = (True, False) if value is None or isinstance(value, bool) else _CHOICES.get(name, ())
                yield from ((name, choice) for choice in choices if choice != value)

        return [(name, HfStep(self.section, self.index, self.config | {name: value})) for name, value in others()]


class Stages:
    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.steps: dict[Section, list[HfStep]] = {}
        for section in MEMBERS:
            part = getattr(backend, section)
            config = None if part is None else json.loads(part.__getstate__())
            self.steps[section] = [HfStep(section, *each) for each in enumerate(members(section, config))]
        self.model = backend.model
        settings = {name: getattr(self.model, name) for name in _MODEL_SETTINGS if hasattr(self.model, name)}
        self.steps["model"] = [HfStep("model", 0, {"type": type(self.model).__name__, **settings})]
        # The steps between added tokens and the model.
        self.front = self.steps["normalizer"] + self.steps["pre_tokenizer"]
        decoder = backend.get_added_tokens_decoder()
        self.added = {token.content: token for token in decoder.values()}
        self._added_ids = {token.content: index for index, token in decoder.items()}

    @cached_property
    def _splitter(self) -> tuple[Any, _Recorder, dict[int, Any]]:
        """`tokenizers` shows its added-token split only to a pre-tokenizer, so this copy has one that listens."""
        from tokenizers import Tokenizer, models, pre_tokenizers

        copy, recorder = Tokenizer(models.WordLevel({"\0": 0}, unk_token="\0")), _Recorder()
        if self.backend.normalizer is not None:
            copy.normalizer = self.backend.normalizer
        copy.add_tokens(list(self.added.values()))
        copy.encode_special_tokens = self.backend.encode_special_tokens
        copy.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(recorder)
        return copy, recorder, copy.get_added_tokens_decoder()

    def segments(self, text: str) -> tuple[list[Segment], list[Segment]]:
        """The text split at its added tokens: as given, and normalized."""
        copy, recorder, added = self._splitter
        copy.encode(text)
        given: list[Segment] = []
        normalized: list[Segment] = []
        done = 0
        for content, (start, end), tokens in recorder.splits:
            if tokens:
                content = added[tokens[0].id].content
                given += [(text[done:start], False), (content, True)]
                done = end
            normalized.append((content, bool(tokens)))
        return [segment for segment in [*given, (text[done:], False)] if segment[0]], normalized

    def with_keys(self, keys: Collection[StepKey]) -> list[HfStep]:
        """A converter that edits the tokenizer may have made steps of its own, which are left out."""
        return [step for section in sorted(self.steps) for step in self.steps[section] if step.key in keys]

    def words(self, text: str) -> list[Segment]:
        return self.advance(self.segments(text)[1], self.steps["pre_tokenizer"])

    def advance(self, segments: Sequence[Segment], steps: Sequence[HfStep]) -> list[Segment]:
        """Applies normalizers and pre-tokenizers to everything but the added tokens."""
        normalizers = [step.component for step in steps if step.section == "normalizer"]
        splitters = [step.component for step in steps if step.section == "pre_tokenizer"]
        result: list[Segment] = []
        for place, (text, added) in enumerate(segments):
            for normalizer in () if added else normalizers:
                text = normalizer.normalize_str(text)
            if added or not splitters or not text:
                result.append((text, added))
            else:
                result += [(word, False) for word in _split(text, splitters, at_start=place == 0)]
        return [segment for segment in result if segment[0]]

    def ids(self, words: Sequence[Segment]) -> list[int]:
        found: list[int] = []
        for word, added in words:
            if added and word in self._added_ids:
                found.append(self._added_ids[word])
            else:
                found += [token.id for token in self.model.tokenize(word)]
        return found

    def post_process(self, ids: list[int], add_special_tokens: bool) -> dict[str, list[int]]:
        """Truncates, adds to and pads any ids, with the settings that the last call left on the backend."""
        from tokenizers import Tokenizer, models

        spelled = Tokenizer(models.WordLevel({str(index): index for index in ids}, unk_token=""))
        encoding = spelled.encode([str(index) for index in ids], is_pretokenized=True)
        result = self.backend.post_process(encoding, None, add_special_tokens)
        return {"input_ids": result.ids, "token_type_ids": result.type_ids, "attention_mask": result.attention_mask}


class _Recorder:
    splits: list[Any]

    def pre_tokenize(self, text: Any) -> None:
        self.splits = text.get_splits(offset_referential="original", offset_type="char")


def _split(text: str, splitters: list[Any], at_start: bool) -> list[str]:
    from tokenizers import PreTokenizedString

    # Metaspace's "first" scheme looks at the offset, so a later segment is given one that is not zero.
    words = PreTokenizedString(text if at_start else "." + text)
    if not at_start:
        words.split(lambda _, whole: [whole.slice((1, len(text) + 1))])
    for splitter in splitters:
        splitter.pre_tokenize(words)
    return [word for word, _, _ in words.get_splits()]
