"""The ops that hold a whole SentencePiece model. Their meaning is that library, on the model inside the graph."""

from __future__ import annotations

import io
import re
from functools import cached_property
from typing import Any

from ..engine.health import is_installed
from ..engine.ops import Array
from ..support.wording import error_text
from .base import Meaning, NoMeaning, Rows
from .layouts import Piece, read_dense, read_sparse, read_strings, read_table

# Field numbers in sentencepiece_model.proto.
_TRAINER_SPEC, _BOS_PIECE, _EOS_PIECE = 2, 46, 47


def _fields(message: bytes) -> dict[int, bytes]:
    """The last value of each string or message field. The protobuf package may not be installed."""
    stream, fields = io.BytesIO(message), {}

    def number() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | number() << 7

    while stream.tell() < len(message):
        field, kind = divmod(number(), 8)
        if kind == 2:
            fields[field] = stream.read(number())
        elif kind == 0:
            number()
        else:
            stream.read(8 if kind == 1 else 4)
    return fields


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
            # The op's own copy of the library took this model when the graph was built.
            raise NoMeaning(f"the installed sentencepiece refuses its model ({error_text(error, 120)})") from error


class SentencepieceTokenizer(_Sentencepiece):
    stage = "model"
    read_output = staticmethod(read_sparse)

    @cached_property
    def _added(self) -> dict[str, int]:
        if len(self.constants) < 5:
            return {}
        tokens = [token.decode(errors="replace") for token in read_table(self.constants[1:4])]
        return {token: index for token, index in zip(tokens, self.constants[4].tolist(), strict=True) if token}

    @cached_property
    def _trainer_spec(self) -> dict[int, bytes]:
        return _fields(_fields(self.constants[0].tobytes()).get(_TRAINER_SPEC, b""))

    def _marker(self, field: int, default: bytes) -> int:
        """Not `eos_id()`, which is -1 once the converter has made the piece user-defined."""
        piece = self._trainer_spec.get(field) or default
        index = self.processor.piece_to_id(piece.decode())
        if self.processor.is_unknown(index):
            raise NoMeaning(f"it is told to add {piece!r}, which its model does not have")
        return index

    def read_input(self, inputs: list[Array]) -> Rows:
        if inputs[1].dtype.kind == "U":
            return inputs[1].tolist()
        return [text.decode(errors="replace") for text, _ in read_strings(inputs[1:4])[0]]

    def doubt(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        if [*map(sorted, wanted)] == [*map(sorted, got)]:
            return "the two paths score the same, and the op holds another version of SentencePiece than Python does"
        return None

    def apply_to_row(self, row: str) -> list[int]:
        if self.attributes.get("nbest_size", 0) not in (0, 1):
            raise NoMeaning("it is set to sample at random")
        parts = re.split(f"({'|'.join(map(re.escape, self._added))})", row) if self._added else [row]
        ids = [self._marker(_BOS_PIECE, b"<s>")] if self.attributes["add_bos"] else []
        for place, part in enumerate(parts):
            ids += [self._added[part]] if place % 2 else self.processor.encode(part)
        ids += [self._marker(_EOS_PIECE, b"</s>")] if self.attributes["add_eos"] else []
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
