"""Mends the detokenizer."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from ..meanings.unicode_forms import from_byte_alphabet
from ..original import Original
from ..records import Options
from . import parts
from .base import Repair

_BYTE_TOKEN = re.compile("<0x[0-9A-F]{2}>")
# What transformers' clean-up does, in its order.
_CLEAN_UP = ((r" ([.?!,])", "$1"), (" ' ", "'"), (" (n't|'m|'s|'ve|'re)", "$1"))


def _guarded_byte_fallback() -> list[Any]:
    """The op takes any six bytes between < and > for a byte, so other such tokens are marked while they pass it."""
    library = parts.library()
    return [
        library.RegexDecodingStep(r"(?s)\A(<(?!0x[0-9A-F]{2}>).{1,4}>)\z", "\x01$1"),
        library.ByteFallbackStep(),
        library.RegexDecodingStep(r"(?s)\A\x01(<.{1,4}>)\z", "$1"),
    ]


class GuardedByteFallback(Repair):
    did = "Marked tokens such as </div> while they pass ByteFallback, which would take them for bytes."
    hint = "ByteFallback must convert only <0xHH>: check for the 0x and the two hexadecimal digits."

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        for old in [step for step in pipeline.steps if isinstance(step, parts.library().ByteFallbackStep)]:
            parts.insert_before(pipeline, old, _guarded_byte_fallback())
            pipeline.steps = [step for step in pipeline.steps if step is not old]

    @property
    def slot(self) -> str:
        return "decoder"


class LearnedDecoder(Repair):
    """Each token's text in the middle of a row is asked of the original. Only the two ends of a row then need care."""

    did = "Rebuilt the detokenizer from the text that the original's decoder gives for each token."

    def __init__(self, original: Original) -> None:
        assert original.stages
        self._original, self._backend = original, original.backend
        self._types = [step.type for step in original.stages.steps["decoder"]]
        named = " then ".join(self._types) or "no decoder, which joins the tokens with spaces"
        self.hint = (
            f"For {named}, VocabDecoder can hold each token's decoded text, with only the spaces at the ends of the "
            "joined text left to strip."
        )

    @property
    def slot(self) -> str:
        return "decoder"

    def _decode(self, tokens: list[str]) -> str:
        decoder = self._backend.decoder
        return " ".join(tokens) if decoder is None else decoder.decode(tokens)

    def _middle(self, token: str) -> str:
        start = self._decode(["a"])
        end = self._decode(["a", "b"]).removeprefix(start)
        return self._decode(["a", token, "b"]).removeprefix(start).removesuffix(end)

    @cached_property
    def _tokens(self) -> list[str]:
        size = max(self._backend.get_vocab().values()) + 1
        return [self._backend.id_to_token(index) or "" for index in range(size)]

    @cached_property
    def _vocabulary(self) -> list[bytes]:
        found = []
        for token in self._tokens:
            text = self._middle(token) if token else ""
            if "ByteFallback" in self._types and _BYTE_TOKEN.fullmatch(token):
                text = token
            is_part_of_a_character = "ByteLevel" in self._types and "\ufffd" in text
            found.append(from_byte_alphabet(token) if is_part_of_a_character else text.encode())
        return found

    def _stripped(self) -> list[str]:
        """Patterns for what the original takes off the start of a row, and off its end."""
        sample = [token for token in self._tokens[:: len(self._tokens) // 2000 + 1] if token]
        middles = {token: self._middle(token) for token in sample}
        first = [token for token, text in middles.items() if text.startswith(" ")]
        last = [token for token, text in middles.items() if text.endswith(" ") and text.strip()]
        strips_start = sum(not self._decode([token, "b"]).startswith(middles[token]) for token in first) * 2 > len(
            first
        )
        strips_end = sum(not self._decode(["a", token]).endswith(" ") for token in last) * 2 > len(last)
        return [pattern for pattern, strips in ((r"\A ", strips_start), (r" \z", strips_end)) if strips]

    def _cleans_up(self, asked: bool | None) -> bool:
        ids = self._backend.encode("a . b , c ! it 's a ' b", add_special_tokens=False).ids
        decode = self._original.tokenizer.decode
        if decode(ids, clean_up_tokenization_spaces=True) != decode(ids, clean_up_tokenization_spaces=False):
            return decode(ids, clean_up_tokenization_spaces=asked) == decode(ids, clean_up_tokenization_spaces=True)
        return bool(self._original.tokenizer.clean_up_tokenization_spaces if asked is None else asked)

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        library = parts.library()
        old = [step for step in pipeline.steps if isinstance(step, library.DecodingStep)]
        lookup = next(step for step in old if isinstance(step, library.VocabDecoderStep))
        lookup.vocab = self._vocabulary
        rules = [(pattern, "") for pattern in self._stripped()]
        if self._cleans_up(options.clean_up_tokenization_spaces):
            rules += _CLEAN_UP
        steps = [
            lookup,
            *(_guarded_byte_fallback() if "ByteFallback" in self._types else ()),
            library.FuseStep(),
            *(step for step in old if isinstance(step, library.UTF8ValidateStep)),
            *(library.RegexDecodingStep(*rule) for rule in rules),
        ]
        pipeline.steps = [step for step in pipeline.steps if not isinstance(step, library.DecodingStep)]
        pipeline.add_steps(steps)
