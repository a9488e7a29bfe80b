"""Both sides, where a runtime stands between the caller and the graphs. Each case is a call of its own."""

from __future__ import annotations

from collections.abc import Sequence

from ..engine.ops import Failure
from ..records import Case
from ..runtimes.cases import Given, Ids, InTurn, Text, typed
from . import Bench
from .observation import TEXT_OUTPUT, Comparison, Observation


class RuntimeBench(Bench):
    def check(self, case: Case) -> Observation:
        given = typed(case, self.options)
        if isinstance(given, Ids):
            return Observation(case, None, self._decoding(case.ids), case.ids)
        texts = case.texts
        if isinstance(given, InTurn):
            given, texts = Text(texts[-1]), texts[-1:]
        expected = self.original.encode_together(texts, self.options)
        if isinstance(expected, Failure):
            return Observation(case, Comparison(expected, {}))
        actual = self._run(given)
        shown = {"input_ids": expected["input_ids"]}
        if not isinstance(actual, Failure):
            shown |= self.runtime.shown(expected, actual)
        encoding = Comparison(shown, actual)
        if self.graphs.decoder and len(texts) == 1 and (ids := expected["input_ids"][0]):
            return Observation(case, encoding, self._decoding(ids), ids)
        return Observation(case, encoding)

    def observe(self, cases: Sequence[Case], batched: bool = False) -> list[Observation]:
        return [self.check(case) for case in cases]

    def _decoding(self, ids: Sequence[int]) -> Comparison:
        text = self.original.decode_each([list(ids)], self.options)[0]
        return Comparison(text if isinstance(text, Failure) else {TEXT_OUTPUT: [text]}, self._run(Ids((tuple(ids),))))

    def _run(self, given: Given) -> dict[str, list[object]] | Failure:
        (reply,) = self.runtime.run(self.graphs, self.options, [given])
        return reply
