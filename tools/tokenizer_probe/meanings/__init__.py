"""What each op's parameters ask for. To support an op, write a class named after it and list it here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..engine.ops import Array, Failure, Op, OpRun
from ..engine.runner import Runner
from ..support import machine
from ..support.wording import error_text
from .base import InvalidParameters, Meaning, NoMeaning, Rows
from .decoding import ByteFallback, FuzeRagged, UTF8Validate, VocabDecoder
from .layouts import Piece, read_strings, write_strings
from .models import BPETokenizer, UnigramTokenizer, VocabEncoder, WordpieceTokenizer
from .patterned import RegexNormalization, RegexSplit, SpecialTokensSplit
from .pcre import Dialect
from .sentencepiece_ops import SentencepieceDetokenizer, SentencepieceTokenizer
from .sequences import CombineSegments, RaggedToDense, Truncate
from .unicode_forms import BytesToChars, CaseFold, CharsMapNormalization, CharsToBytes, NormalizeUnicode

_CLASSES: tuple[type[Meaning], ...] = (
    *(SpecialTokensSplit, RegexNormalization, RegexSplit),
    *(CharsMapNormalization, NormalizeUnicode, CaseFold, BytesToChars),
    *(BPETokenizer, WordpieceTokenizer, UnigramTokenizer, VocabEncoder),
    *(Truncate, CombineSegments, RaggedToDense),
    *(VocabDecoder, ByteFallback, FuzeRagged, UTF8Validate, CharsToBytes),
    *(SentencepieceTokenizer, SentencepieceDetokenizer),
)
MEANINGS = {meaning.__name__: meaning for meaning in _CLASSES}


@dataclass(frozen=True)
class Verdict:
    """One run of an op against its meaning. Where there is no meaning, `wanted` is what the op gave."""

    status: Literal["agrees", "deviates", "invalid", "unknown"]
    given: Rows | None
    wanted: Rows | None
    got: Rows | None
    reason: str = ""


class Ops:
    """Both views of any op: what it should do, and what it really does when run alone."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.dialect = Dialect(self._matches)
        self._meanings: dict[Op, Meaning] = {}
        self._erasers: dict[str, Op] = {}

    def meaning(self, op: Op) -> Meaning | None:
        if op.type in MEANINGS and op not in self._meanings:
            self._meanings[op] = MEANINGS[op.type](op, self.dialect)
        return self._meanings.get(op)

    def pattern(self, op: Op) -> str | None:
        meaning = self.meaning(op)
        return meaning.pattern() if meaning else None

    def wanted(self, op: Op, rows: Rows) -> Rows:
        meaning = self.meaning(op)
        if not meaning:
            raise NoMeaning("we have no meaning for this op")
        return meaning.apply(rows)

    def judge(self, run: OpRun) -> Verdict:
        meaning = self.meaning(run.op)
        if not meaning:
            return Verdict("unknown", None, None, None, "we have no meaning for this op")
        given = got = None
        try:
            got = None if isinstance(run.outputs, Failure) else meaning.read_output(run.outputs)
            given = meaning.read_input(run.inputs)
            wanted = meaning.apply(given)
        except Exception as error:
            machine.stop_if_at_fault(error)
            if isinstance(error, (InvalidParameters, NoMeaning)):
                return Verdict("unknown" if isinstance(error, NoMeaning) else "invalid", given, got, got, str(error))
            # A release may lay an op's inputs out in a way that we do not know.
            return Verdict("unknown", given, got, got, f"its tensors could not be read ({error_text(error, 80)})")
        if wanted == got:
            return Verdict("agrees", given, wanted, got)
        if (pattern := meaning.pattern()) and self.dialect.refuses(pattern):
            return Verdict("invalid", given, got, got, "its pattern is not valid in PCRE2, so it never matches")
        return Verdict("deviates", given, wanted, got)

    def keep_only(self, ops: set[Op]) -> None:
        """A model op's meaning holds a whole vocabulary."""
        self._meanings = {op: meaning for op, meaning in self._meanings.items() if op in ops}

    def run_on(self, op: Op, pieces: list[Piece]) -> list[Piece] | Failure:
        """A real op that takes and gives strings."""
        outputs = self.runner.run_op(op, write_strings(pieces, len(op.fed)))
        return outputs if isinstance(outputs, Failure) else read_strings(outputs)[0]

    def _matches(self, pattern: str, texts: list[str]) -> list[bool]:
        """Erases the match, since old ops give up when a result outgrows the text."""
        if pattern not in self._erasers:
            constants = [None] * 3 + [np.frombuffer(value.encode(), np.uint8).copy() for value in (pattern, "")]
            self._erasers[pattern] = Op("dialect", "RegexNormalization", {"global_replace": True}, constants)
        result = self.run_on(self._erasers[pattern], [(text.encode(), False) for text in texts])
        return [not isinstance(result, Failure) and result[at][0] != text.encode() for at, text in enumerate(texts)]


def with_carried_bytes(runs: list[OpRun]) -> list[OpRun]:
    """An op that handles only offsets gets, as a last input and output, the bytes of the op before it."""
    carried: list[Array] = []
    for run in runs:
        if isinstance(run.outputs, Failure):
            run.inputs += carried if run.op.type == FuzeRagged.__name__ else []
        elif run.op.type == FuzeRagged.__name__:
            run.inputs, run.outputs = run.inputs + carried, run.outputs + carried
        else:
            carried = [tensor for tensor in run.outputs if tensor.dtype == np.uint8][:1]
    return runs


def remembers(op_types: Iterable[str]) -> bool:
    """Whether a result may depend on earlier inputs. That of an op which we do not know may."""
    return any(name not in MEANINGS or MEANINGS[name].remembers for name in op_types)
