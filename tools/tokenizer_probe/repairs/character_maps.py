"""Learns a normalizer that works a character at a time from the original, and makes one character map of it."""

from __future__ import annotations

import random
from functools import cached_property
from typing import Any

from ..original.stages import HfStep
from ..support.charsmap import compile_charsmap
from . import parts
from .base import StepRewrite

_AIMED = 6000


class LearnedMap(StepRewrite):
    def __init__(self, step: HfStep) -> None:
        super().__init__(step)
        self.did = f"Replaced the {step.type} normalizer's ops with one character map, learned from the original."
        self.hint = (
            f"For {step.type}, one CharsMapNormalization that holds the original's result for each character is "
            "right, with remove_extra_whitespaces=False and no case_fold."
        )

    @cached_property
    def _changes(self) -> dict[str, str]:
        normalize = self.step.component.normalize_str
        return {each: result for each in parts.every_character() if (result := normalize(each)) != each}

    @cached_property
    def _charsmap(self) -> bytes:
        return compile_charsmap({each: result for each, result in self._changes.items() if "\0" not in each + result})

    def steps(self) -> list[Any]:
        # A map cannot hold NUL.
        nul = [parts.replace(r"\x00", parts.replacement(self._changes["\0"]))] if "\0" in self._changes else []
        return [parts.character_map(self._charsmap), *nul]

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        """Changed characters side by side, where a normalizer that looks at neighbours would show."""
        changed = [each for each in self._changes if each < "\u3400"] or list(self._changes) or [letter]
        changed += chooser.choices(list(self._changes) or [letter], k=len(changed) // 4)
        pools = (changed, changed, [letter, " ", "\0", *map(chr, range(0x300, 0x346))])
        return ["".join(chooser.choice(chooser.choice(pools)) for _ in range(4)) + letter for _ in range(_AIMED)]


class LiteralMap(StepRewrite):
    """A map has no characters that are special to it, and no limit on how much the text may grow."""

    def __init__(self, step: HfStep) -> None:
        super().__init__(step)
        self._old, self._new = step.config["pattern"]["String"], step.config["content"]
        self.did = "Replaced the Replace normalizer's regular expression with a character map of its one literal."
        self.hint = (
            f"Replace's String pattern is a literal, so the op's pattern should be {parts.literal(self._old)}, and "
            "each $ in its content doubled. RegexNormalization also gives up on a result over four times as long."
        )

    def steps(self) -> list[Any]:
        return [parts.character_map(compile_charsmap({self._old: self._new}))]

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        atoms = [self._old, self._old[:-1], self._new, letter, " "]
        return ["".join(chooser.choices(atoms, k=chooser.randint(1, 8))) for _ in range(300)]
