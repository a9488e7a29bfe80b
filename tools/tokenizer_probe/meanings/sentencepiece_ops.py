"""The ops that hold a whole SentencePiece model. Their meaning is that library, on the model inside the graph."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from ..graph.ops import Array
from ..health import is_installed
from ..wording import error_text
from .base import InvalidParameters, Meaning, NoMeaning, Rows
from .layouts import Piece, read_dense, read_sparse, read_strings, read_table


class _Sentencepiece(Meaning):
    cpp_file = "sentence_piece.cpp"

    @cached_property
    def processor(self) -> Any:
        if not is_installed("sentencepiece"):
            raise NoMeaning("sentencepiece is not installed")
        import sentencepiece

        try:
            return sentencepiece.SentencePieceProcessor(model_proto=self.constants[0].tobytes())
        except Exception as error:
            raise InvalidParameters(f"sentencepiece refuses its model ({error_text(error, 120)})") from error


class SentencepieceTokenizer(_Sentencepiece):
    stage = "model"
    read_output = staticmethod(read_sparse)

    @cached_property
    def _added(self) -> dict[str, int]:
        if len(self.constants) < 5:
            return {}
        tokens = [token.decode(errors="replace") for token in read_table(self.constants[1:4])]
        return dict(zip(tokens, self.constants[4].tolist(), strict=True))

    def read_input(self, inputs: list[Array]) -> Rows:
        if inputs[1].dtype.kind == "U":
            return inputs[1].tolist()
        return [text.decode(errors="replace") for text, _ in read_strings(inputs[1:4])[0]]

    def apply_to_row(self, row: str) -> list[int]:
        parts = re.split(f"({'|'.join(map(re.escape, self._added))})", row) if self._added else [row]
        ids = [self.processor.bos_id()] if self.attributes["add_bos"] else []
        for place, part in enumerate(parts):
            ids += [self._added[part]] if place % 2 else self.processor.encode(part)
        ids += [self.processor.eos_id()] if self.attributes["add_eos"] else []
        return ids[::-1] if self.attributes["reverse"] else ids


class SentencepieceDetokenizer(_Sentencepiece):
    stage = "decoding"

    def read_input(self, inputs: list[Array]) -> Rows:
        return read_dense(inputs[1:2])

    def apply(self, rows: Rows) -> list[list[Piece]]:
        known = range(self.processor.get_piece_size())
        return [[(self._decode([index for index in row if index in known]), False) for row in rows]]

    def _decode(self, ids: list[int]) -> bytes:
        return self.processor.decode(ids).encode() if ids else b""
