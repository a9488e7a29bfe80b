"""Runs both sides under one set of options and compares what a user would see."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..graph.ops import Failure
from ..graph.saved import Feed, Graph, Outputs
from ..meanings import MEANINGS
from ..records import Case, Options
from .conversion import Graphs
from .original import Encoded, Original

TEXT_OUTPUT = "string_output"
_BATCH_SIZE = 128
_BATCHED_LENGTHS = range(3, 400)
# Each one costs a new engine, and a hang five seconds.
_MOST_CRASHES = 2


@dataclass
class Comparison:
    expected: Encoded | Failure
    actual: Encoded | Failure

    def differing(self) -> list[str]:
        """The outputs that differ or are missing."""
        if isinstance(self.expected, Failure):
            return []
        if isinstance(self.actual, Failure):
            return list(self.expected)
        return [name for name, rows in self.expected.items() if self.actual.get(name) != rows]


@dataclass
class Outcome:
    case: Case
    encoding: Comparison | None = None
    decoding: Comparison | None = None
    decoded_ids: Sequence[int] = ()

    def comparisons(self) -> list[Comparison]:
        return [each for each in (self.encoding, self.decoding) if each]

    @property
    def original_failure(self) -> Failure | None:
        return next((each.expected for each in self.comparisons() if isinstance(each.expected, Failure)), None)

    @property
    def graph_failure(self) -> Failure | None:
        return next((each.actual for each in self.comparisons() if isinstance(each.actual, Failure)), None)

    @property
    def differs(self) -> bool:
        return any(each.differing() for each in self.comparisons())

    @property
    def passes(self) -> bool:
        return not self.differs and not self.original_failure


@dataclass(eq=False)
class Bench:
    original: Original
    graphs: Graphs
    options: Options

    @property
    def remembers(self) -> bool:
        types = [name for graph in self.graphs.each() for name in graph.op_types]
        return any(name not in MEANINGS or MEANINGS[name].remembers for name in types)

    @property
    def in_turn(self) -> bool:
        """Whether the texts of a case are separate calls."""
        return not (self.options.batch or self.options.pair or self.options.genai == "chat")

    def forget(self) -> None:
        if self.graphs.encoder:
            self.graphs.encoder.forget()

    def with_options(self, **changes: Any) -> Bench:
        """The same graphs, with the original called another way."""
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **changes))

    def feed(self, case: Case) -> Feed:
        assert self.graphs.encoder
        if self.options.pair:
            return [[text] for text in case.texts]
        texts = list(case.texts if self.options.batch else case.texts[-1:])
        # A graph made for pairs takes single texts with its second input empty.
        return [texts] + [[] for _ in range(self.graphs.encoder.inputs - 1)]

    def check(self, case: Case) -> Outcome:
        """One case, exactly as a user would call it."""
        if case.ids:
            return self.decode_all([case.ids])[0]
        if self.in_turn:
            last = [self.screen([text], batched=False)[0] for text in case.texts][-1]
            return dataclasses.replace(last, case=case)
        assert self.graphs.encoder
        expected = self.original.encode_together(case.texts, self.options)
        return Outcome(case, self._compare(expected, _as_lists(self.graphs.encoder.run(self.feed(case)))))

    def screen(self, texts: Sequence[str], batched: bool, decode: bool = True) -> list[Outcome]:
        """Single texts; those left after repeated crashes are missing from the result.

        Batching only screens: `check` confirms a failure alone. Very short and blank texts are never batched, since
        ops size their buffers and take short cuts by the whole input, which would hide a failure.
        """
        assert self.graphs.encoder
        batched = batched and not self.options.use_max_padding
        together = [text for text in texts if batched and len(text) in _BATCHED_LENGTHS and not text.isspace()]
        alone = set(texts).difference(together)
        groups = [[text] for text in texts if text in alone]
        groups += [together[start : start + _BATCH_SIZE] for start in range(0, len(together), _BATCH_SIZE)]
        replies = _run_all(self.graphs.encoder, [[group, *self.feed(Case(("",)))[1:]] for group in groups])
        expected = dict(zip(texts, self.original.encode_each(texts, self.options), strict=True))
        actual: dict[str, Encoded | Failure] = {}
        again: list[str] = []
        for group, reply in zip(groups, replies, strict=False):
            if len(group) == 1:
                actual[group[0]] = _as_lists(reply)
            elif rows := _unpadded(reply, len(group)):
                actual.update(zip(group, rows, strict=True))
            else:
                again += group
        outcomes = [Outcome(Case((text,)), self._compare(expected[text], actual[text])) for text in actual]
        if decode and self.graphs.decoder:
            self._decode(outcomes)
        outcomes += self.screen(again, batched=False, decode=decode) if again else []
        order = {text: place for place, text in enumerate(texts)}
        return sorted(outcomes, key=lambda outcome: order[outcome.case.texts[0]])

    def decode_all(self, rows: Sequence[Sequence[int]]) -> list[Outcome]:
        outcomes = [Outcome(Case(ids=tuple(ids)), decoded_ids=list(ids)) for ids in rows]
        self._decode(outcomes)
        return [outcome for outcome in outcomes if outcome.decoding]

    def _decode(self, outcomes: list[Outcome]) -> None:
        """The original's ids are decoded on both sides. Rows of one length go together, so nothing is padded."""
        assert self.graphs.decoder
        by_length: dict[int, list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            if outcome.encoding and not isinstance(outcome.encoding.expected, Failure):
                outcome.decoded_ids = outcome.encoding.expected["input_ids"][0]
            if not outcome.original_failure:
                by_length[len(outcome.decoded_ids)].append(outcome)
        groups = list(by_length.values())
        replies = _run_all(self.graphs.decoder, [[[each.decoded_ids for each in group]] for group in groups])
        rows = [list(outcome.decoded_ids) for group in groups for outcome in group]
        texts = iter(self.original.decode_each(rows, self.options))
        for group, reply in zip(groups, replies, strict=False):
            for row, outcome in enumerate(group):
                text = next(texts)
                # NumPy drops trailing NULs from the graph's strings: the binding's doing, not the graph's.
                expected = text if isinstance(text, Failure) else {TEXT_OUTPUT: [text.rstrip("\0")]}
                outcome.decoding = Comparison(expected, _decoded_row(reply, row, len(group)))

    def _compare(self, expected: Encoded | Failure, actual: Encoded | Failure) -> Comparison:
        if self.options.skip_missing_outputs and not isinstance(expected, Failure) and not isinstance(actual, Failure):
            expected = {name: rows for name, rows in expected.items() if name in actual}
        return Comparison(expected, actual)


def _run_all(graph: Graph, feeds: list[Feed]) -> Iterator[Outputs | Failure]:
    """Starts at once, so that the graph and the original work side by side, and goes on after a crash."""

    def resumed(replies: Iterator[Outputs | Failure]) -> Iterator[Outputs | Failure]:
        done = 0
        for _ in range(_MOST_CRASHES):
            for reply in replies if not done else graph.start(feeds[done:]):
                done += 1
                yield reply
            if done == len(feeds):
                return

    return resumed(graph.start(feeds))


def _as_lists(reply: Outputs | Failure) -> Encoded | Failure:
    return reply if isinstance(reply, Failure) else {name: array.tolist() for name, array in reply.items()}


def _decoded_row(reply: Outputs | Failure, row: int, rows: int) -> Encoded | Failure:
    if isinstance(reply, Failure):
        return reply
    texts = reply[TEXT_OUTPUT]
    # A detokenizer that never joins its tokens gives more strings than rows.
    return {TEXT_OUTPUT: [str(texts[row])] if len(texts) == rows else texts[:64].tolist()}


def _unpadded(reply: Outputs | Failure, rows: int) -> list[Encoded] | None:
    mask = None if isinstance(reply, Failure) else reply.get("attention_mask")
    if isinstance(reply, Failure) or mask is None or len(mask) != rows:
        return None
    if any(array.shape != mask.shape for array in reply.values()):
        return None
    kept = mask.astype(bool)
    ends = kept.sum(axis=1).cumsum().tolist()
    flat = {name: array[kept].tolist() for name, array in reply.items()}
    return [{name: [flat[name][start:end]] for name in flat} for start, end in zip([0, *ends], ends, strict=False)]
