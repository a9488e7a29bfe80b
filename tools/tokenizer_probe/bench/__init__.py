"""Runs both sides under one set of options as a user would call them."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..engine.saved import Feed, Tensors
from ..meanings import remembers
from ..original import Encoded, Original
from ..records import Case, Options
from ..runtimes import RUNTIMES
from ..runtimes.base import Runtime
from ..runtimes.cases import Batch, Ids, InTurn, Text, typed
from ..runtimes.graphs import feed_of
from .observation import TEXT_OUTPUT, Comparison, Observation

_BATCH_SIZE = 128
_BATCHED_LENGTHS = range(3, 4000)


@dataclass(eq=False)
class Bench:
    original: Original
    graphs: Graphs
    options: Options

    @property
    def runtime(self) -> Runtime:
        return RUNTIMES[self.options.runtime]

    @property
    def remembers(self) -> bool:
        return any(remembers(graph.op_types) for graph in self.graphs.each())

    @property
    def in_turn(self) -> bool:
        """Whether the texts of a case are separate calls."""
        return not (self.options.batch or self.options.pair or self.options.chat)

    def forget(self) -> None:
        if self.graphs.encoder:
            self.graphs.encoder.forget()

    def with_options(self, **changes: Any) -> Bench:
        """The same graphs, with the original called another way."""
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **changes))

    def feed(self, case: Case) -> Feed:
        assert self.graphs.encoder
        given = typed(case, self.options)
        return feed_of(self.graphs.encoder, Text(given.texts[-1]) if isinstance(given, InTurn) else given)

    def check(self, case: Case) -> Observation:
        """One case, exactly as a user would call it."""
        given = typed(case, self.options)
        if isinstance(given, Ids):
            return self._decoded([Observation(case, decoded_ids=case.ids)])[0]
        if isinstance(given, (Text, InTurn)):
            last = [self.screen([text])[0] for text in case.texts][-1]
            return dataclasses.replace(last, case=case)
        expected = self.original.encode_together(case.texts, self.options)
        (reply,) = self.runtime.run(self.graphs, self.options, [given])
        return Observation(case, self._compare(expected, as_lists(reply)))

    def observe(self, cases: Sequence[Case], batched: bool = False) -> list[Observation]:
        """Many cases, as fast as they allow. Those left after repeated crashes are missing from the result."""
        if cases and all(case.ids for case in cases):
            return self._decoded([Observation(case, decoded_ids=case.ids) for case in cases])
        if self.in_turn and all(len(case.texts) == 1 for case in cases):
            return self.screen([case.texts[0] for case in cases], batched)
        return [self.check(case) for case in cases]

    def screen(self, texts: Sequence[str], batched: bool = False, decode: bool = True) -> list[Observation]:
        """Single texts, in order. A text that differs in a batch is yet to be tried alone."""
        encoded = self._encoded(list(dict.fromkeys(texts)), batched and not self.options.use_max_padding)
        if decode and self.graphs.decoder:
            encoded = self._decoded(encoded)
        by_text = {each.case.texts[0]: each for each in encoded}
        return [by_text[text] for text in texts if text in by_text]

    def _encoded(self, texts: list[str], batched: bool) -> list[Observation]:
        assert self.graphs.encoder
        groups = _groups(texts) if batched else [[text] for text in texts]
        replies = self.runtime.run(self.graphs, self.options, [Batch(tuple(group)) for group in groups])
        expected = dict(zip(texts, self._original_ids(texts), strict=True))
        seen = []
        for group, reply in zip(groups, list(replies), strict=False):
            rows = [as_lists(reply)] if len(group) == 1 else _unpadded(reply, len(group))
            batch = group if len(group) > 1 else ()
            for text, actual in zip(group, rows, strict=True):
                theirs = expected[text]
                ids = () if isinstance(theirs, Failure) else theirs["input_ids"][0]
                seen.append(Observation(Case((text,)), self._compare(theirs, actual), None, ids, batch))
            if batch and isinstance(rows[0], Failure):
                seen[-len(group) :] = self._apart(seen[-len(group) :])
        return seen

    def _apart(self, failed_together: list[Observation]) -> list[Observation]:
        """A batch that fails as a whole stays a failure, of its first text, only if none of its texts fails alone."""
        alone = self._encoded(list(failed_together[0].batch), batched=False)
        return alone if any(each.graph_failure for each in alone) else [failed_together[0], *alone[1:]]

    def _decoded(self, encoded: list[Observation]) -> list[Observation]:
        """The original's ids are decoded on both sides. Many texts can have the same, as all unknown characters do."""
        rows = [None if seen.original_failure else tuple(seen.decoded_ids) for seen in encoded]
        decodings = self._decodings([row for row in dict.fromkeys(rows) if row is not None])
        return [
            Observation(
                seen.case, seen.encoding, None if row is None else decodings[row], list(seen.decoded_ids), seen.batch
            )
            for seen, row in zip(encoded, rows, strict=True)
            if row is None or row in decodings
        ]

    def _decodings(self, rows: Sequence[tuple[int, ...]]) -> dict[tuple[int, ...], Comparison]:
        """Rows of one length go together, so nothing is padded."""
        by_length: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        for row in rows:
            by_length[len(row)].append(row)
        groups = list(by_length.values())
        if not groups:
            return {}
        replies = self.runtime.run(self.graphs, self.options, [Ids(tuple(group)) for group in groups])
        texts = iter(self._original_texts([row for group in groups for row in group]))
        decodings = {}
        for group, reply in zip(groups, replies, strict=False):
            for row, actual in zip(group, _decoded_rows(reply, len(group)), strict=True):
                text = next(texts)
                # NumPy drops trailing NULs from the graph's strings: the binding's doing, not the graph's.
                decodings[row] = Comparison(
                    text if isinstance(text, Failure) else {TEXT_OUTPUT: [text.rstrip("\0")]}, actual
                )
        return decodings

    def _original_ids(self, texts: Sequence[str]) -> list[Encoded | Failure]:
        return self.original.encode_each(texts, self.options)

    def _original_texts(self, rows: Sequence[tuple[int, ...]]) -> list[str | Failure]:
        return self.original.decode_each([list(row) for row in rows], self.options)

    def _compare(self, expected: Encoded | Failure, actual: Encoded | Failure) -> Comparison:
        if not isinstance(expected, Failure) and not isinstance(actual, Failure):
            expected = self.runtime.shown(expected, actual)
            if self.options.skip_missing_outputs:
                expected = {name: rows for name, rows in expected.items() if name in actual}
        return Comparison(expected, actual)


def _groups(texts: list[str]) -> list[list[str]]:
    """Very short and blank texts are never batched, since ops size their buffers and take short cuts by the whole
    input, which would hide a failure. The others go with texts of about their length, which saves padding."""
    alone, together = [], []
    for text in texts:
        if len(text) in _BATCHED_LENGTHS and not text.isspace():
            together.append(text)
        else:
            alone.append([text])
    together.sort(key=len)
    return alone + [together[start : start + _BATCH_SIZE] for start in range(0, len(together), _BATCH_SIZE)]


def as_lists(reply: Tensors | Failure) -> Encoded | Failure:
    return reply if isinstance(reply, Failure) else {name: array.tolist() for name, array in reply.items()}


def _decoded_rows(reply: Tensors | Failure, rows: int) -> Sequence[Encoded | Failure]:
    if isinstance(reply, Failure):
        return [reply] * rows
    texts = reply[TEXT_OUTPUT]
    if len(texts) != rows:  # A detokenizer that never joins its tokens gives more strings than rows.
        return [{TEXT_OUTPUT: texts[:64].tolist()}] * rows
    return [{TEXT_OUTPUT: [str(text)]} for text in texts.tolist()]


def _unpadded(reply: Tensors | Failure, rows: int) -> Sequence[Encoded | Failure]:
    if isinstance(reply, Failure):
        return [reply] * rows
    mask = reply.get("attention_mask")
    if mask is None or len(mask) != rows or any(array.shape != mask.shape for array in reply.values()):
        return [Failure("exception", "the outputs of a batch do not fit its attention mask")] * rows
    kept = mask.astype(bool)
    ends = kept.sum(axis=1).cumsum().tolist()
    flat = {name: array[kept].tolist() for name, array in reply.items()}
    return [{name: [flat[name][start:end]] for name in flat} for start, end in zip([0, *ends], ends, strict=False)]
