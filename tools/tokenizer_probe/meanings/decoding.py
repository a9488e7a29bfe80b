"""The ops of a detokenizer."""

from __future__ import annotations

import dataclasses
import re
from functools import cached_property
from typing import Any

from ..engine.ops import Array, Op
from .base import Meaning, Rewrite, Rows
from .layouts import Piece, read_dense, read_strings, read_table, write_table

_BYTE_TOKEN = re.compile(rb"<0x([0-9A-Fa-f]{2})>")


class VocabDecoder(Meaning):
    """A skipped or unknown id gives an empty string."""

    cpp_file = "vocab_decoder.cpp"
    stage = "decoding"

    @cached_property
    def vocabulary(self) -> list[bytes]:
        return read_table(self.constants[:3])

    @cached_property
    def skipped(self) -> set[int]:
        return set(self.constants[3].tolist() if len(self.constants) > 3 else self.attributes.get("skip_tokens", []))

    def read_input(self, inputs: list[Array]) -> Rows:
        return read_dense(inputs[:1])

    def apply_to_row(self, row: list[int]) -> list[Piece]:
        known = range(len(self.vocabulary))
        tokens = [self.vocabulary[index] if index in known and index not in self.skipped else b"" for index in row]
        return [(token, False) for token in tokens or [b""]]

    def parameters(self) -> dict[str, Any]:
        return {"skip_tokens": sorted(self.skipped)}

    def entries(self, rows: Rows) -> list[int]:
        return sorted({index for row in rows for index in row if index in range(len(self.vocabulary))})

    def with_entries(self, entries: list[int]) -> Op:
        tokens = [self.vocabulary[index] if index in entries else b"" for index in range(max(entries, default=0) + 1)]
        return dataclasses.replace(self.op, constants=[None, *write_table(tokens), *self.constants[3:]])


class ByteFallback(Rewrite):
    cpp_file = "byte_fallback.cpp"
    stage = "decoding"

    def rewrite_bytes(self, text: bytes) -> bytes:
        byte = _BYTE_TOKEN.fullmatch(text)
        return bytes([int(byte[1], 16)]) if byte else text


class UTF8Validate(Rewrite):
    """The converter's help defines its two modes as those of Python's `bytes.decode`."""

    cpp_file = "utf8_validate.cpp"
    stage = "decoding"

    def rewrite_bytes(self, text: bytes) -> bytes:
        return text.decode(errors="replace" if self.attributes["replace_mode"] else "ignore").encode()


class FuzeRagged(Meaning):
    """It is given and returns only offsets; `with_carried_bytes` adds the bytes that they point into."""

    cpp_file = "fuze.cpp"
    stage = "decoding"

    def read_input(self, inputs: list[Array]) -> Rows:
        return read_strings(inputs)

    def apply(self, rows: list[list[Piece]]) -> list[list[Piece]]:
        return [[(b"".join(text for text, _ in row), False) for row in rows]]
