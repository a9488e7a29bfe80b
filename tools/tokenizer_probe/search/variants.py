"""The ways of calling a tokenizer. There is one table, and every tool that tries other ways reads it.

Each row costs a conversion, so rows combine settings: every two settings occur together in some row. Saved baselines
hold the rows' names.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..bench.session import Session
from ..records import Case, RuntimeName
from .checks import KnownCheck

Side = Literal["left", "right"]
# A row that is padded to a length and not truncated gets this length, and only texts that fit.
_ROOMY_LENGTH = 512
_PAIRED_WITH_ITSELF = 6


@dataclass(frozen=True)
class Variant:
    name: str
    shape: Literal["single", "batch", "pair"] = "single"
    # Special tokens are added and skipped if the caller's call does not, and the reverse. So with clean-up.
    switches_special_tokens: bool = False
    switches_clean_up: bool = False
    # The side that is cut, and how many tokens of text are kept.
    truncation: Side | None = None
    room: int = 12
    # A batch is padded to its longest row, unless `pads_to_length`.
    padding: Side | None = None
    pads_to_length: bool = False
    runtime: RuntimeName = "graphs"
    streams: bool = False
    # What a release of GenAI must have for it.
    needs: str | None = None

    @property
    def needs_a_conversion(self) -> bool:
        """GenAI takes its settings when it is called. A graph has them built in."""
        settings = (self.switches_special_tokens, self.switches_clean_up, self.truncation, self.padding)
        return self.runtime == "graphs" and any(settings)

    @property
    def check(self) -> KnownCheck:
        return KnownCheck(self.name, is_standard=self.runtime == "graphs" and self is not BATCHES)

    def changes(self, session: Session) -> dict[str, Any]:
        """The options that it sets, on top of the caller's."""
        options, tokenizer = session.options, session.original.tokenizer
        changes: dict[str, Any] = {} if self.shape == "single" else {self.shape: True}
        if self.switches_special_tokens:
            changes["add_special_tokens"] = not options.add_special_tokens
            changes["skip_special_tokens"] = not options.skip_special_tokens
        if self.switches_clean_up:
            asked = options.clean_up_tokenization_spaces
            changes["clean_up_tokenization_spaces"] = not (
                tokenizer.clean_up_tokenization_spaces if asked is None else asked
            )
        if self.padding:
            changes["padding_side"] = self.padding
        if self.pads_to_length:
            changes |= {"use_max_padding": True, "truncation": False, "max_length": _ROOMY_LENGTH}
        if self.truncation:
            changes["truncation"] = True
            changes["max_length"] = tokenizer.num_special_tokens_to_add(self.shape == "pair") + self.room
        if self.streams:
            changes |= {"streams": True, "skip_special_tokens": True}
        if self.runtime != "graphs":
            return changes | {"runtime": self.runtime}
        if self.truncation:
            changes["truncation_side"] = self.truncation
        # Converting is the slow part, so a row that has nothing new to decode goes without a detokenizer.
        decodes = self.shape == "single" and (self.switches_special_tokens or self.switches_clean_up)
        if not decodes and (self.needs_a_conversion or self.shape == "pair"):
            changes["with_detokenizer"] = False
        return changes

    def cases(self, texts: Sequence[str]) -> list[Case]:
        if self.pads_to_length and not self.truncation:
            texts = [text for text in texts if len(text.encode()) < _ROOMY_LENGTH // 3]
        if self.shape == "single":
            return [Case((text,)) for text in texts]
        # Two texts of one length show which of them a truncated pair favours.
        rows = [*itertools.pairwise(texts), *((text, text) for text in texts[:_PAIRED_WITH_ITSELF])]
        whole = [tuple(texts)] if self.shape == "batch" and texts else []
        return [Case(row) for row in dict.fromkeys([*whole, *rows])]


BATCHES = Variant("batches", "batch")
PAIRS = Variant("pairs", "pair")
_SPECIAL: dict[str, Any] = {"switches_special_tokens": True}
_CLEAN_UP: dict[str, Any] = {"switches_clean_up": True}
_TO_LENGTH: dict[str, Any] = {"pads_to_length": True}
EVERYTHING_AT_ONCE = Variant(
    "left_truncation", truncation="left", padding="right", **_TO_LENGTH, **_SPECIAL, **_CLEAN_UP
)

GRAPH_VARIANTS = (
    BATCHES,
    PAIRS,
    Variant("special_tokens_switched", **_SPECIAL),
    Variant("truncation", truncation="right", room=3),
    Variant("left_padding", truncation="right", padding="left", **_TO_LENGTH, **_CLEAN_UP),
    EVERYTHING_AT_ONCE,
    Variant("left_padded_batches", "batch", padding="left", **_SPECIAL, **_CLEAN_UP),
    Variant("truncated_batches", "batch", truncation="right", padding="right", **_SPECIAL),
    Variant("left_truncated_batches", "batch", truncation="left", padding="left", **_TO_LENGTH),
    Variant("padded_pairs", "pair", padding="right", **_TO_LENGTH, **_SPECIAL),
    # An odd and an even number of tokens are shared out differently.
    Variant("truncated_pairs", "pair", truncation="right", room=7, padding="left", **_TO_LENGTH),
    Variant("left_truncated_pairs", "pair", truncation="left", room=6, **_CLEAN_UP),
)
GENAI = Variant("genai", runtime="genai")
GENAI_STREAMER = Variant("genai_streamer", runtime="genai", streams=True, needs="TextStreamer")
GENAI_BATCHES = Variant("genai_batches", "batch", runtime="genai")
GENAI_PAIRS = Variant("genai_pairs", "pair", runtime="genai", needs="supports_paired_input")
GENAI_VARIANTS = (
    GENAI,
    GENAI_STREAMER,
    Variant("genai_special_tokens_switched", runtime="genai", needs="add_special_tokens", **_SPECIAL),
    GENAI_BATCHES,
    Variant("genai_left_padding", "batch", padding="left", runtime="genai", needs="padding_side"),
    Variant(
        "genai_max_padding", "batch", truncation="right", room=30, runtime="genai", needs="truncation", **_TO_LENGTH
    ),
    GENAI_PAIRS,
)
VARIANTS = GRAPH_VARIANTS + GENAI_VARIANTS
