"""Tries characters: many to a text, then one to a text where a text fails."""

from __future__ import annotations

import dataclasses
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ..bench import Bench
from ..bench.observation import Observation, Outputs
from ..blame.skew import category, is_disputed
from ..engine.ops import Failure
from ..records import Case
from ..support.channel import progress
from .attribution import TRACE_SHARE, Attribution
from .ledger import Outcome
from .material import Material
from .trials import SEARCH_SHARE, Trials

EVERY_CHARACTER = (range(0xD800), range(0xE000, 0x110000))
# Latin, Greek and Cyrillic with their marks, punctuation, symbols, kana, and the compatibility forms.
COMMON_CHARACTERS = (
    *(range(1, 0x530), range(0x1E00, 0x2200), range(0x3000, 0x3100)),
    *(range(0xFB00, 0xFB07), range(0xFE00, 0xFE70), range(0xFF00, 0xFFF0)),
)
# Every script and symbol, with only the ends of the long blocks of ideographs and syllables.
WRITTEN_CHARACTERS = (
    *(range(1, 0x3440), range(0x4DB0, 0x4E40), range(0x9FA0, 0xAC40), range(0xD780, 0xD800), range(0xF8F0, 0x12040)),
    *(range(0x16A00, 0x17040), range(0x1D000, 0x20040), range(0x2F800, 0x2F840), range(0xE0000, 0xE0200)),
)
_PACK, _PACKS_AT_ONCE = 64, 256
_MOST_TOKENS_EACH = 16


@dataclasses.dataclass
class Screened:
    """What `words` found."""

    agreed: list[range] = dataclasses.field(default_factory=list)
    # The code points that differ, by their kind and the shape of the difference.
    differing: dict[Hashable, list[int]] = dataclasses.field(default_factory=lambda: defaultdict(list))
    # How many blocks have been compared. Time may run out before the last.
    blocks: int = 0


def framed(letter: str, point: int) -> str:
    """Between letters, to tell dropping a character from splitting at it; and after a space, where a word starts."""
    character = chr(point)
    is_written = unicodedata.category(character) not in ("Cn", "Co")
    return f"{letter}{character}{letter} {character}{letter}" if is_written else f"{letter}{character}{letter}"


def sweep(trials: Trials, bench: Bench, name: str, blocks: Sequence[range], decodes: bool = True) -> None:
    letter = Material(bench).letter
    plain = Case((f"{letter} {letter}{letter}",))
    if not bench.check(plain).passes and not trials.session.saved:
        # A fault that every text has need not hide those of characters, unless it is in the ids.
        bench = trials.session.bench(with_detokenizer=False, skip_missing_outputs=True)
    if not bench.graphs.encoder or not bench.check(plain).passes:
        trials.ledger.skip(name, "plain letters already fail, so every character would")
    elif trials.has_time_for(name):
        _Sweep(trials, bench, name, letter, blocks, decodes).run()


def confirm(trials: Trials, bench: Bench, name: str, screened: Screened) -> None:
    """Traces the characters whose words differ, on a bench that shows any such difference in its ids."""
    tally = trials.ledger.open(name, "crafted", sum(map(len, EVERY_CHARACTER)))
    tally.stopped_by = "time"
    tracing = _Tracing(trials, bench, Material(bench).letter)
    tally.pass_characters([point for block in screened.agreed for point in block], Outputs(("input_ids",)))
    for points in screened.differing.values():
        for outcome, alike in tracing.settle(sorted(points), Outputs(differed=("input_ids",))):
            # One that the ids do not show stays a failure with no cause, so that it can never pass for agreement.
            trials.ledger.enter_characters(tally, dataclasses.replace(outcome, state="failed"), alike)
    if not tally.left:
        tally.stopped_by = None


class _Sweep:
    def __init__(
        self, trials: Trials, bench: Bench, name: str, letter: str, blocks: Sequence[range], decodes: bool
    ) -> None:
        self.trials, self.bench, self.letter, self.decodes = trials, bench, letter, decodes
        self.tally = trials.ledger.open(name, "crafted", sum(map(len, blocks)))
        self.tracing = _Tracing(trials, bench, letter)
        room = bench.original.tokenizer.model_max_length // _MOST_TOKENS_EACH if bench.options.truncation else _PACK
        size = max(1, min(_PACK, room))
        self.packs = [block[start : start + size] for block in blocks for start in range(0, len(block), size)]
        # The characters that fail, by their kind and the shape of their failure.
        self.clusters: dict[tuple[Outputs, Hashable], list[int]] = defaultdict(list)
        self.output_names = sum(bench.screen([letter], decode=decodes)[0].outputs(), ())

    def run(self) -> None:
        self.tally.stopped_by = "crashes"  # Unless time runs out, nothing else leaves a character untried.
        for start in range(0, len(self.packs), _PACKS_AT_ONCE):
            if self.trials.budget.spent(SEARCH_SHARE):
                self.tally.stopped_by = "time"
                break
            progress(f"Trying characters from U+{self.packs[start][0]:04X}: {start / len(self.packs):.0%}")
            self._try(self.packs[start : start + _PACKS_AT_ONCE])
        progress("Tracing the characters that fail")
        for (outputs, _), points in self.clusters.items():
            for outcome, alike in self.tracing.settle(points, outputs):
                self.trials.ledger.enter_characters(self.tally, outcome, alike)

    def _try(self, packs: list[range]) -> None:
        by_text = {" ".join(framed(self.letter, point) for point in pack): pack for pack in packs}
        failing = []
        for seen in self.bench.screen(list(by_text), batched=True, decode=self.decodes):
            if seen.passes:
                self.tally.pass_characters(by_text[seen.case.texts[0]], Outputs(self.output_names))
            else:
                failing.append(seen)
        points = {framed(self.letter, point): point for seen in failing for point in by_text[seen.case.texts[0]]}
        decode = any(seen.original_failure or (seen.decoding and seen.decoding.differing()) for seen in failing)
        alone = self.bench.screen(list(points), batched=True, decode=decode) if points else []
        guilty = {points[seen.case.texts[0]] for seen in alone if self._sort(points[seen.case.texts[0]], seen)}
        for seen in failing:
            if seen.differs and guilty.isdisjoint(by_text[seen.case.texts[0]]):
                # It fails only along with its neighbours, so the pack is an input of its own.
                self.tally.total += 1
                outcome = dataclasses.replace(self.tracing.attribution.settle(seen), outputs=seen.outputs())
                self.trials.ledger.enter(self.tally, outcome)

    def _sort(self, point: int, seen: Observation) -> bool:
        """Whether the character fails."""
        if seen.passes:
            self.tally.pass_characters([point], Outputs(self.output_names))
            return False
        if seen.original_failure:
            self.tally.states["refused"] += 1
            return True
        lengths = [
            None if isinstance(side, Failure) else len(next(iter(side.values()))[0])
            for comparison in seen.comparisons()
            if comparison.differing()
            for side in (comparison.expected, comparison.actual)
        ]
        kind = category(chr(point))
        differed = seen.outputs().differed
        outputs = Outputs(tuple(name for name in self.output_names if name not in differed), differed)
        self.clusters[outputs, (kind, kind != "Co" and is_disputed(chr(point)), point > 0xFFFF, *lengths)].append(point)
        return True


class _Tracing:
    def __init__(self, trials: Trials, bench: Bench, letter: str) -> None:
        self.trials, self.bench, self.letter = trials, bench, letter
        self.attribution = Attribution(trials.session, trials.budget, bench, "crafted")

    def settle(self, points: list[int], outputs: Outputs) -> Iterator[tuple[Outcome, list[int]]]:
        """Like characters most likely share a cause: where two that were traced agree, those between them follow."""
        known: dict[int, Outcome] = {}

        def traced(place: int) -> list[str]:
            if place not in known:
                known[place] = dataclasses.replace(self._trace(points[place]), outputs=outputs)
            return [each.fault.key for each in known[place].blamed]

        def narrow(first: int, last: int) -> None:
            if traced(first) != traced(last) and last - first > 1:
                narrow(first, (first + last) // 2)
                narrow((first + last) // 2, last)

        narrow(0, len(points) - 1)
        for start, stop in itertools.pairwise([*sorted(known), len(points)]):
            yield known[start], points[start:stop]

    def _trace(self, point: int) -> Outcome:
        text = framed(self.letter, point)
        if self.trials.budget.spent(TRACE_SHARE):
            return Outcome(Case((text,)), "failed")
        # It failed in a batch, so if it passes alone it is tried beside a longer text.
        seen = dataclasses.replace(self.bench.check(Case((text,))), batch=(text, f"{self.letter} " * 12))
        return self.attribution.explain(seen)
