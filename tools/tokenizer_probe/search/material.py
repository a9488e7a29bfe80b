"""What the generators know of a tokenizer."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ..bench import Bench
from ..original import attempt
from ..support.sampling import spread

_SPREAD = 24


class Skipped(Exception):
    """A generator has nothing to make inputs from. The message says why."""


class Material:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.original, self.tokenizer = bench, bench.original, bench.original.tokenizer
        self.stages = self.original.stages

    @cached_property
    def added_tokens(self) -> list[str]:
        """All of them, or a spread that has every combination of flags."""
        by_flags: dict[Any, list[str]] = {}
        for _, token in sorted(self.tokenizer.added_tokens_decoder.items()):
            flags = (token.special, token.normalized, token.lstrip, token.rstrip, token.single_word)
            by_flags.setdefault(flags, []).append(token.content)
        share = max(2, _SPREAD // max(1, len(by_flags)))
        return [token for group in by_flags.values() for token in spread(group, share)]

    def words(self, count: int, chooser: random.Random) -> list[str]:
        """Vocabulary entries, as the text that they stand for."""
        size = self.original.size
        ids = range(size) if size <= count else chooser.sample(range(size), count)
        texts = (attempt(lambda index=index: self.tokenizer.decode([index])) for index in ids)  # type: ignore[misc]
        prefix = self.model_setting("continuing_subword_prefix") or ""
        return [text.removeprefix(prefix) for text in texts if isinstance(text, str) and text and "\ufffd" not in text]

    def model_setting(self, name: str) -> Any:
        return self.stages.steps["model"][0].config.get(name) if self.stages else None

    @cached_property
    def letter(self) -> str:
        """A letter that the tokenizer knows, to stand beside what is being tried."""
        candidates = ["a", *(word.strip() for word in self.words(200, random.Random(0)) if word.strip().isalpha())]
        for candidate in candidates:
            ids = attempt(lambda text=candidate[0]: self.tokenizer.encode(text, add_special_tokens=False))  # type: ignore[misc]
            if isinstance(ids, list) and ids and self.tokenizer.unk_token_id not in ids:
                return candidate[0]
        return "a"

    def settings(self) -> Iterator[tuple[str, str]]:
        """Each pattern and other short string among the settings, with the name of its field."""
        for steps in self.stages.steps.values() if self.stages else ():
            for step in steps:
                pattern = step.config.get("pattern", {})
                for name, value in (step.config | pattern).items():
                    if isinstance(value, str) and name not in (
                        "type",
                        "behavior",
                        "prepend_scheme",
                        "precompiled_charsmap",
                    ):
                        yield name, value

    def normalize(self, text: str) -> str:
        return (
            self.stages.backend.normalizer.normalize_str(text)
            if self.stages and self.stages.steps["normalizer"]
            else text
        )
