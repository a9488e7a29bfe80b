"""The same graphs, called through `openvino_genai.Tokenizer`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from ..engine.ops import Failure
from ..original import Encoded
from ..records import Case
from ..runtimes.genai_calls import ask_genai
from . import Bench
from .observation import TEXT_OUTPUT, Comparison, Observation


class GenaiBench(Bench):
    def takes(self, option: str) -> bool:
        """Whether this release of GenAI has an option of `encode`, a method of `Tokenizer`, or a class."""
        assert self.graphs.encoder
        return self.graphs.encoder.runner.genai.takes(option)

    def check(self, case: Case) -> Observation:
        if case.ids:
            return Observation(case, None, self._decoding(case.ids), case.ids)
        texts = case.texts if self.options.batch or self.options.pair else case.texts[-1:]
        expected = self.original.encode_together(texts, self.options)
        if isinstance(expected, Failure):
            return Observation(case, Comparison(expected, {}))
        encoding = Comparison({"input_ids": expected["input_ids"]}, self._ask(texts, ()))
        if self.graphs.decoder and len(texts) == 1 and (ids := expected["input_ids"][0]):
            return Observation(case, encoding, self._decoding(ids), ids)
        return Observation(case, encoding)

    def observe(self, cases: Sequence[Case], batched: bool = False) -> list[Observation]:
        return [self.check(case) for case in cases]

    def _decoding(self, ids: Sequence[int]) -> Comparison:
        text = self.original.decode_each([list(ids)], self.options)[0]
        return Comparison(text if isinstance(text, Failure) else {TEXT_OUTPUT: [text]}, self._ask((), ids))

    def _ask(self, texts: Sequence[str], ids: Sequence[int]) -> Encoded | Failure:
        assert self.graphs.encoder
        folder, options = str(Path(self.graphs.encoder.path).parent), dataclasses.asdict(self.options)
        arguments = (options, list(texts), list(ids))
        return self.graphs.encoder.runner.genai.call(folder, ask_genai, [arguments], self.options.pair)[0]
