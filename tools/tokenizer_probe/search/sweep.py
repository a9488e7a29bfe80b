"""Tries every Unicode scalar value: many to a text, then one to a text where a text fails."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from ..blame.skew import category, is_disputed
from ..channel import progress
from ..graph.ops import Failure
from ..records import Case, Characters, Check
from ..sides.bench import Bench, Outcome
from ..wording import code_point_ranges
from .tally import OUT_OF_TIME, TRACE_SHARE, Tally

NAME = "every_character"
# It leaves the rest of the search's share to the ways of calling.
_SHARE = 0.72
_PACK, _PACKS_AT_ONCE = 64, 256
_MOST_TOKENS_EACH = 8
_SCALARS = (range(0xD800), range(0xE000, 0x110000))


def sweep(tally: Tally, bench: Bench, letter: str) -> None:
    def framed(point: int) -> str:
        """Between letters, so that dropping a character and splitting at it can be told apart."""
        return letter + chr(point) + letter

    if not bench.check(Case((f"{letter} {letter}{letter}",))).passes:
        return tally.skip(NAME, "plain letters already fail, so every character would")
    room = bench.original.tokenizer.model_max_length // _MOST_TOKENS_EACH if bench.options.truncation else _PACK
    size = max(1, min(_PACK, room))
    packs = [block[start : start + size] for block in _SCALARS for start in range(0, len(block), size)]
    check, refused = Check(NAME), 0
    clusters: dict[Hashable, list[int]] = defaultdict(list)
    only_packed: list[Outcome] = []
    for start in range(0, len(packs), _PACKS_AT_ONCE):
        if tally.budget.spent(_SHARE):
            break
        progress(f"Trying every character: U+{packs[start][0]:04X}")
        texts = {" ".join(map(framed, pack)): pack for pack in packs[start : start + _PACKS_AT_ONCE]}
        outcomes = bench.screen(list(texts), batched=True)
        failing = [outcome for outcome in outcomes if not outcome.passes]
        members = [framed(point) for outcome in failing for point in texts[outcome.case.texts[0]]]
        decode = any(
            outcome.original_failure or (outcome.decoding and outcome.decoding.differing()) for outcome in failing
        )
        alone = bench.screen(members, batched=True, decode=decode) if members else []
        check.inputs += sum(len(texts[outcome.case.texts[0]]) for outcome in outcomes if outcome.passes) + len(alone)
        guilty = set()
        for outcome in alone:
            if not outcome.passes:
                guilty.add(point := ord(outcome.case.texts[0][1]))
                refused += bool(outcome.original_failure)
                if not outcome.original_failure:
                    clusters[_kind(point, outcome)].append(point)
        only_packed += [each for each in failing if each.differs and guilty.isdisjoint(texts[each.case.texts[0]])]

    left = sum(map(len, _SCALARS)) - check.inputs
    check.inputs -= refused
    untraced = 0
    for points in clusters.values():
        progress("Tracing the characters that fail")
        if tally.budget.spent(TRACE_SHARE):
            untraced += len(points)
            continue
        found = tally.causes_along(bench, [Case((framed(point),)) for point in points], "crafted")
        for point, causes in zip(points, found, strict=True):
            check.failures += bool(causes)
            tally.count(causes, point)
    check.failures += untraced
    gaps = [(left, f"{left} not reached: {OUT_OF_TIME}"), (refused, f"the original refuses {refused}")]
    gaps.append((untraced, f"{untraced} failures not traced"))
    tally.trace(check, "crafted", bench, only_packed, [text for count, text in gaps if count])


def _kind(point: int, outcome: Outcome) -> Hashable:
    """Characters of one kind that fail in one shape most likely share a cause; tracing both ends of the row checks."""
    shapes = [
        None if isinstance(side, Failure) else len(next(iter(side.values()))[0])
        for comparison in outcome.comparisons()
        if comparison.differing()
        for side in (comparison.expected, comparison.actual)
    ]
    kind = category(chr(point))
    return kind, kind != "Co" and is_disputed(chr(point)), point > 0xFFFF, *shapes


def summarise(points: Sequence[int]) -> Characters:
    return Characters(
        len(points), code_point_ranges(points), dict(Counter(category(chr(point)) for point in points).most_common())
    )
