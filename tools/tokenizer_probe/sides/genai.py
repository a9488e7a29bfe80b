"""The same graphs, called through `openvino_genai.Tokenizer`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from ..graph.ops import Failure
from ..records import Case
from .bench import TEXT_OUTPUT, Bench, Comparison, Outcome
from .original import Encoded, attempt


class GenaiBench(Bench):
    """GenAI takes the options when it is called, so its graphs are converted with the plain ones."""

    def check(self, case: Case) -> Outcome:
        if self.options.genai == "chat":
            return Outcome(case, Comparison(attempt(lambda: self._render(case.texts)), self._ask(case.texts, ())))
        if case.ids:
            return Outcome(case, None, self._decoding(case.ids), case.ids)
        texts = case.texts if self.options.batch or self.options.pair else case.texts[-1:]
        expected = self.original.encode_together(texts, self.options)
        if isinstance(expected, Failure):
            return Outcome(case, Comparison(expected, {}))
        outcome = Outcome(case, Comparison({"input_ids": expected["input_ids"]}, self._ask(texts, ())))
        if self.graphs.decoder and len(texts) == 1 and (ids := expected["input_ids"][0]):
            outcome.decoding, outcome.decoded_ids = self._decoding(ids), ids
        return outcome

    def screen(self, texts: Sequence[str], batched: bool, decode: bool = True) -> list[Outcome]:
        return [self.check(Case((text,))) for text in texts]

    def _decoding(self, ids: Sequence[int]) -> Comparison:
        text = self.original.decode_each([list(ids)], self.options)[0]
        return Comparison(text if isinstance(text, Failure) else {TEXT_OUTPUT: [text]}, self._ask((), ids))

    def _render(self, texts: Sequence[str]) -> Encoded:
        chat = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
        return {
            "prompt": [self.original.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)]
        }

    def _ask(self, texts: Sequence[str], ids: Sequence[int]) -> Encoded | Failure:
        assert self.graphs.encoder
        folder, options = str(Path(self.graphs.encoder.path).parent), dataclasses.asdict(self.options)
        return self.graphs.encoder.runner.ask("genai", folder, options, list(texts), list(ids))
