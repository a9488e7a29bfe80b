"""What every meaning provides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from ..engine.ops import Array, Op
from ..records import Stage
from .layouts import Piece, read_strings
from .pcre import Dialect

# One entry for each text in the call.
Rows = list[Any]


class NoMeaning(Exception):
    """We cannot compute what this op's parameters ask for."""


class InvalidParameters(Exception):
    """The op's parameters ask for nothing that could be done, so whoever chose them is at fault."""


class Meaning:
    """What an op's parameters ask for, computed without the op and without copying its behaviour."""

    cpp_file: ClassVar[str]
    stage: ClassVar[Stage]
    # The op keeps something between calls, so a result can depend on earlier inputs.
    remembers: ClassVar[bool] = False
    read_output: Callable[[list[Array]], Rows] = staticmethod(read_strings)

    def __init__(self, op: Op, dialect: Dialect) -> None:
        self.op, self.dialect = op, dialect
        self.attributes = op.attributes
        self.constants: list[Array] = [constant for constant in op.constants if constant is not None]

    def read_input(self, inputs: list[Array]) -> Rows:
        return read_strings([inputs[position] for position in self.op.fed])

    def apply(self, rows: Rows) -> Rows:
        return [self.apply_to_row(row) for row in rows]

    def apply_to_row(self, row: Any) -> Any:
        raise NotImplementedError

    def parameters(self) -> dict[str, Any]:
        """What a fixer needs to see of the parameters."""
        return dict(self.attributes)

    def pattern(self) -> str | None:
        return None

    def doubt(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        """Why the parameters could fairly be read another way on this input. A deviation then proves nothing."""
        return None

    def broken_rule(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        """The one rule of this meaning that accounts for a deviation. It tells two bugs of one op apart."""
        return None

    def entries(self, rows: Rows) -> list[Any]:
        """The vocabulary entries that could bear on this input."""
        return []

    def with_entries(self, entries: list[Any]) -> Op:
        """The same op with only these entries in its vocabulary."""
        return self.op


class Rewrite(Meaning):
    """An op that rewrites each string that is not an added token."""

    stage: ClassVar[Stage] = "normalization"

    def apply_to_row(self, row: list[Piece]) -> list[Piece]:
        return [(text, True) if skipped else (self.rewrite_bytes(text), False) for text, skipped in row]

    def rewrite_bytes(self, text: bytes) -> bytes:
        return from_text(self.rewrite(to_text(text)))

    def rewrite(self, text: str) -> str:
        raise NotImplementedError


def to_text(data: bytes) -> str:
    """Keeps broken UTF-8, which a detokenizer carries until it validates."""
    return data.decode(errors="surrogateescape")


def from_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
