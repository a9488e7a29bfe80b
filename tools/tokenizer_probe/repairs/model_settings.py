"""Gives the model's op the settings that `tokenizer.json` has."""

from __future__ import annotations

import random
from typing import Any

from ..records import Options
from . import parts
from .base import Repair

_BYTES_IN_A_CHARACTER = 4
_FIELDS = {"continuing_subword_prefix": "suffix_indicator", "end_of_word_suffix": "end_suffix"}


class WordLimitInCharacters(Repair):
    def __init__(self, settings: dict[str, Any]) -> None:
        self._limit, self._unknown = settings["max_input_chars_per_word"], settings["unk_token"]
        self.did = f"Made WordPiece's limit count {self._limit} characters, where the op counts bytes."
        self.hint = (
            f"WordpieceTokenizer's limit must be max_input_chars_per_word, {self._limit}, counted in characters."
        )

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        model = parts.model_step(pipeline)
        model.max_bytes_per_word = max(self._limit * _BYTES_IN_A_CHARACTER, len(self._unknown.encode()))
        too_long = parts.replace(rf"(?s)\A.{{{self._limit + 1}}}.*", parts.replacement(self._unknown))
        parts.insert_before(pipeline, model, [parts.on_pieces(too_long)])

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        lengths = {max(1, self._limit // width + extra) for width in (1, 2, 3, 4) for extra in (-1, 0, 1, 2)}
        return [f"{letter} {each * length} {letter}" for each in (letter, "д", "ก", "あ", "𐌰") for length in lengths]


class RestoredSettings(Repair):
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        shown = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        self.did = f"Gave the model's op {shown}, as tokenizer.json has it."
        self.hint = f"The model's step must be given {shown}."

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        model = parts.model_step(pipeline)
        for name, value in self._settings.items():
            if hasattr(model, field := _FIELDS.get(name, name)):
                setattr(model, field, value or type(getattr(model, field))())
        if hasattr(model, "__post_init__"):
            model.__post_init__()
