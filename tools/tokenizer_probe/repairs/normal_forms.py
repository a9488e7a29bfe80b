"""Rebuilds NFC, NFD, NFKC or NFKD from character maps and regular expressions, with the original's own tables.

The stock op is one table, which cannot put combining marks in order. Here a map decomposes the text and tags each
mark with its class; regular expressions sort the tagged marks; maps compose them again; and a last one drops the tags.
"""

from __future__ import annotations

import random
import unicodedata
from collections import defaultdict
from functools import cached_property
from typing import Any

from ..original.stages import HfStep, component
from ..support.charsmap import compile_charsmap
from . import parts
from .base import StepRewrite

# A noncharacter. In the text it is followed by a letter for the mark's class, or by "!" if it stands for itself.
_TAG = "\ufdd0"
_FIRST_CLASS = ord("0")
# Enough to sort any four marks, and most longer runs.
_SORTING_ROUNDS = 4
# Unicode's limit for stream-safe text (UAX 15). A longer run of marks is left in its order.
_LONGEST_RUN = 30
# No character is made of more than three marks.
_MOVING_ROUNDS = 3
_AIMED = 20_000


class RebuiltForm(StepRewrite):
    def __init__(self, step: HfStep) -> None:
        super().__init__(step)
        self._composes = step.type.endswith("C")
        self.did = f"Rebuilt {step.type} from character maps and regular expressions that put combining marks in order."
        self.hint = (
            f"One table cannot do {step.type}. The op must decompose, sort each run of marks by combining class, and "
            "only then compose."
        )

    @cached_property
    def _decompositions(self) -> dict[str, str]:
        decompose = component("normalizer", {"type": self.step.type[:-1] + "D"}).normalize_str
        known = (each for each in parts.every_character() if unicodedata.category(each) not in ("Cn", "Co"))
        return {each: result for each in known if (result := decompose(each)) != each}

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """The marks that the original reorders, each with the rank of its class."""
        decompose = component("normalizer", {"type": "NFD"}).normalize_str
        marks = [each for each in parts.every_character() if unicodedata.combining(each)]
        marks = [each for each in marks if each not in self._decompositions]
        # These two have the lowest class and the highest.
        marks = [each for each in marks if decompose(f"\u0345{each}\u0334") != f"\u0345{each}\u0334"]
        classes = sorted(set(map(unicodedata.combining, marks)))
        return {each: classes.index(unicodedata.combining(each)) for each in marks}

    def _tagged(self, text: str) -> str:
        ranks = self._ranks
        return "".join(_TAG + chr(_FIRST_CLASS + ranks[each]) + each if each in ranks else each for each in text)

    def _marks(self, first: int, last: int) -> str:
        """A pattern for one tagged mark whose rank is in this range."""
        classes = parts.ranges(chr(_FIRST_CLASS + rank) for rank in range(first, last + 1))
        return f"(?:{parts.literal(_TAG)}[{classes}].)"

    @cached_property
    def _compositions(self) -> dict[tuple[str, str], str]:
        """Each character by what it is made of: a character, and the rest of its decomposition."""
        compose, decompose = (component("normalizer", {"type": form}).normalize_str for form in ("NFC", "NFD"))
        found = {}
        for character in self._decompositions:
            pieces = decompose(character)
            for cut in range(1, len(pieces)) if compose(pieces) == character else ():
                if len(start := compose(pieces[:cut])) == 1:
                    found[start, pieces[cut:]] = character
        return found

    def _sorting(self) -> Any:
        """Moves marks of one class in front of the higher ones before them."""
        top = max(self._ranks.values())
        swaps = [f"({self._marks(rank + 1, top)}++)({self._marks(rank, rank)}++)" for rank in range(top)]
        any_mark = self._marks(0, top)
        # Passed over in one match, since trying the swaps from each of its marks would take quadratic time.
        too_long = f"({any_mark}{{{_LONGEST_RUN + 1}}}{any_mark}*+)()"
        return parts.replace(f"(?={any_mark}{{2}})(?|{too_long}|{'|'.join(swaps)})", "$2$1")

    def _moving(self) -> Any:
        """Brings a mark next to the letter that it composes with, past marks of lower classes."""
        letters: dict[str, list[str]] = defaultdict(list)
        for start, rest in self._compositions:
            if self._ranks.get(rest):
                letters[rest].append(start)
        moves = []
        for mark in sorted(letters, key=self._ranks.__getitem__):
            lower = self._marks(0, self._ranks[mark] - 1)
            moves.append(f"([{parts.ranges(letters[mark])}])({lower}++)({parts.literal(self._tagged(mark))})")
        any_mark = self._marks(0, max(self._ranks.values()))
        return parts.replace(f"(?=.{any_mark}{{2}})(?|{'|'.join(moves)})", "$1$3$2")

    @cached_property
    def _maps(self) -> tuple[bytes, bytes, bytes]:
        """The one that decomposes and tags, the one that composes, and the last, which also drops the tags."""
        tagging = {
            each: self._tagged(self._decompositions.get(each, each)) for each in [*self._ranks, *self._decompositions]
        }
        untagging = {self._tagged(mark): mark for mark in self._ranks} | {_TAG + "!": _TAG}
        made = self._compositions if self._composes else {}
        composing = {start + self._tagged(rest): result for (start, rest), result in made.items()}
        # The letter of a tag must not be taken for a letter of the text.
        kept = {tagged: tagged for tagged in untagging}
        rules = (tagging | {_TAG: _TAG + "!"}, composing | kept, composing | untagging)
        first, middle, last = map(compile_charsmap, rules)
        return first, middle, last

    def steps(self) -> list[Any]:
        first, middle, last = self._maps
        steps = [parts.character_map(first), *(self._sorting() for _ in range(_SORTING_ROUNDS))]
        for _ in range(_MOVING_ROUNDS if self._composes else 0):
            steps += [parts.character_map(middle), self._moving()]
        return [*steps, parts.character_map(last)]

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        """Letters with marks in any order, both those that compose and those that only stand in the way."""
        composing = sorted({mark for _, rest in self._compositions for mark in rest if not "\u1100" <= mark < "\u1200"})
        starts = sorted({start for start, _ in self._compositions if not "\uac00" <= start <= "\ud7a3"})
        bases = (starts, starts, [each for each in self._decompositions if each < "\uac20"], [letter, _TAG, "가"])
        marks = (composing, composing, list(self._ranks), ["\u1161", "\u11a8", "\u0301", "\u0323", "\u0f73", "\u0344"])
        return [
            chooser.choice(chooser.choice(bases))
            + "".join(chooser.choice(chooser.choice(marks)) for _ in range(chooser.randint(1, 4)))
            + letter
            for _ in range(_AIMED)
        ]
