"""Recognises a failure that is like ones already explained, so that a million rows need not be traced one by one.

A failure's features are the tokens, or the characters of the decoded text, that only one side has. A feature points
to the faults that every explained failure with that feature had. Now and then a recognised failure is explained all
the same, which corrects what the features point to.

A gate cannot rest on a likeness, since a new cause may look like an old one. So with `exact`, a failure is recognised
only if each stretch that differs, token for token on both sides, and each of its characters, has been explained before.
"""

from __future__ import annotations

import difflib
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ..bench.observation import TEXT_OUTPUT, Observation
from ..engine.ops import Failure
from ..original import Original, attempt
from ..runtimes.base import PROMPT
from ..support.wording import first_difference

# A feature in general, and exactly.
Feature = tuple[Hashable, Hashable]
_EXPLAINED_BEFORE_TRUST = 2
# Aligning takes the cube of the length when items repeat, as unknown tokens do.
_LONGEST_ALIGNED = 40
_MOST_FEATURES = 100_000


class Likeness:
    def __init__(self, original: Original, exact: bool = False) -> None:
        self._original, self._exact = original, exact
        self._characters: set[str] = set()
        self._shapes: dict[int, str] = {}
        self._points_to: dict[Hashable, frozenset[str]] = {}
        self._explained: Counter[Hashable] = Counter()
        self._recognised: Counter[frozenset[str]] = Counter()

    def features(self, seen: Observation) -> set[Feature]:
        found: set[Feature] = set()
        for comparison in seen.comparisons():
            if isinstance(comparison.expected, Failure):
                found.add(_alike("original", comparison.expected.symptom))
            elif names := comparison.differing():
                name = "input_ids" if "input_ids" in names else names[0]
                found |= self._features_of(name, *comparison.values(name))
        return found

    def _features_of(self, name: str, expected: Any, actual: Any) -> set[Feature]:
        if isinstance(actual, Failure):
            return {_alike(name, actual.symptom, re.sub(r"\d+", "", actual.message))}
        if not actual or name not in ("input_ids", TEXT_OUTPUT, PROMPT):
            return {_alike(name, hash(repr((expected, actual))) if self._exact and actual else bool(actual))}
        shape: Any = self._shape if name == "input_ids" else unicodedata.category
        theirs, ours = (list(itertools.chain.from_iterable(rows)) for rows in (expected, actual))
        found: set[Feature] = set()
        if self._exact:
            return {_alike(name, hash(repr(hunk))) for hunk in _stretches(theirs, ours)} or {_alike(name, "rows")}
        for lost, gained in _hunks(theirs, ours):
            # The tokens that the original has name the cause best. The graph's are often mere pieces of them.
            side, items = ("lost", lost) if lost else ("gained", gained)
            found.update(((name, side, shape(item)), (name, side, item)) for item in items)
        return found or {_alike(name, "rows")}

    def _shape(self, index: int) -> str:
        """A token's kinds of character, such as "ZL" for a space and letters."""
        if index not in self._shapes:
            text = attempt(lambda: self._original.tokenizer.decode([index]))
            kinds = [unicodedata.category(each)[0] for each in text] if isinstance(text, str) else []
            self._shapes[index] = "".join(kind for kind, _ in itertools.groupby(kinds))[:3]
        return self._shapes[index]

    def recognise(self, features: set[Feature], texts: Sequence[str]) -> frozenset[str] | None:
        """The keys of the failure's faults; None if it has to be explained."""
        if self._exact and not all(map(self._characters.issuperset, texts)):
            return None
        keys: frozenset[str] = frozenset()
        for general, exact in features:
            is_trusted = self._explained[general] >= _EXPLAINED_BEFORE_TRUST
            found = self._points_to.get(exact) or (self._points_to.get(general) if is_trusted else None)
            if not found:
                return None
            keys |= found
        self._recognised[keys] += 1
        count = self._recognised[keys]
        is_spot_check = count > 1 and count & (count - 1) == 0
        # Features seen only along with several faults cannot say which of them is here.
        is_ambiguous = len(keys) > 1 and count <= 16
        return None if is_spot_check or is_ambiguous else keys

    def learn(self, features: set[Feature], texts: Sequence[str], keys: frozenset[str]) -> None:
        self._characters.update(*texts)
        if len(self._points_to) > _MOST_FEATURES:
            self._points_to.clear()
            self._explained.clear()
        for feature in {each for pair in features for each in pair}:
            self._points_to[feature] = self._points_to.get(feature, keys) & keys
            self._explained[feature] += 1


def _hunks(theirs: list[Any], ours: list[Any]) -> list[tuple[list[Any], list[Any]]]:
    """Each stretch where the two differ, as each has it."""
    start = first_difference(theirs, ours) or 0
    end = first_difference(theirs[start:][::-1], ours[start:][::-1]) or 0
    theirs, ours = theirs[start : len(theirs) - end], ours[start : len(ours) - end]
    if max(len(theirs), len(ours)) > _LONGEST_ALIGNED:
        lost, gained = list(Counter(theirs) - Counter(ours)), list(Counter(ours) - Counter(theirs))
        uneven = {*lost, *gained}
        theirs, ours = ([item for item in side if item not in uneven] for side in (theirs, ours))
        # What is left differs, if at all, only in its order.
        moved = first_difference(theirs, ours)
        return [(lost, gained)] + ([] if moved is None else [(theirs[moved : moved + 1], [])])
    changes = difflib.SequenceMatcher(None, theirs, ours, autojunk=False).get_opcodes()
    return [(theirs[i:j], ours[k:m]) for kind, i, j, k, m in changes if kind != "equal"]


def _stretches(theirs: list[Any], ours: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
    """The same, with nothing left out, in linear time: a stretch ends where the sides next agree."""
    i = k = 0
    while i < len(theirs) or k < len(ours):
        if theirs[i : i + 1] == ours[k : k + 1]:
            i, k = i + 1, k + 1
            continue
        steps = ((lost, both - lost) for both in range(1, _LONGEST_ALIGNED) for lost in range(both + 1))
        meetings = ((i + lost, k + gained) for lost, gained in steps)
        agreeing = ((j, m) for j, m in meetings if j < len(theirs) and theirs[j : j + 2] == ours[m : m + 2])
        j, m = next(agreeing, (len(theirs), len(ours)))
        yield theirs[i:j], ours[k:m]
        i, k = j, m


def _alike(*feature: Hashable) -> Feature:
    return feature, feature
