"""Benches for `repair`, where the same inputs meet many conversions, and most change only one graph.

The original's results are kept by their input, and while repairs are chosen a graph's by its content too. Nothing that
confirms a failure, and no search, runs on them.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ..converter.digests import of_graph
from ..engine.ops import Failure
from ..original import Encoded
from ..records import Options
from . import Bench
from .observation import Comparison, Observation

Row = tuple[int, ...]


class Results(defaultdict[Hashable, dict[Any, Any]]):
    def __init__(self) -> None:
        super().__init__(dict)


@dataclass(eq=False)
class RecallingTheOriginal(Bench):
    results: Results

    def _original_ids(self, texts: Sequence[str]) -> list[Encoded | Failure]:
        known = self.results["original ids", self._of_the_original]
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, super()._original_ids(new), strict=True))
        return [known[text] for text in texts]

    def _original_texts(self, rows: Sequence[Row]) -> list[str | Failure]:
        known = self.results["original texts", self._of_the_original]
        if new := [row for row in rows if row not in known]:
            known.update(zip(new, super()._original_texts(new), strict=True))
        return [known[row] for row in rows]

    @property
    def _of_the_original(self) -> Options:
        return dataclasses.replace(self.options, compress_to_fp16=False)


class RecallingBothSides(RecallingTheOriginal):
    def _encoded(self, texts: list[str], batched: bool) -> list[Observation]:
        assert self.graphs.encoder
        known = self.results["encoded", of_graph(self.graphs.encoder), self.options, batched]
        if new := [text for text in texts if text not in known]:
            known.update((seen.case.texts[0], seen) for seen in super()._encoded(new, batched))
        return [known[text] for text in texts if text in known]

    def _decodings(self, rows: Sequence[Row]) -> dict[Row, Comparison]:
        assert self.graphs.decoder
        known = self.results["decoded", of_graph(self.graphs.decoder), self.options]
        known.update(super()._decodings([row for row in rows if row not in known]))
        return known
