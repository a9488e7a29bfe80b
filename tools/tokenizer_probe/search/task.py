"""Which faults a model never meets, by what its task does with the tokenizer."""

from __future__ import annotations

from ..bench.session import Session
from ..engine.ops import Failure
from ..records import Case
from .ledger import Cause

_OF_ENCODING = {"token_id_mismatch", "shape_mismatch"}


def is_unused(session: Session, cause: Cause) -> bool:
    """Such as a fault of an embedder's detokenizer, or one that only Whisper's timestamps show."""
    if not session.intent.decodes:
        return cause.fault.stage == "decoding" and not cause.failure_types & _OF_ENCODING
    first = session.intent.first_timestamp
    if first is None or not cause.cases or cause.code_points:
        return False
    return all(_highest_id(session, case) >= first for case in cause.cases)


def _highest_id(session: Session, case: Case) -> int:
    rows = [case.ids]
    for encoded in session.original.encode_each(case.texts, session.options) if case.texts else ():
        rows += [] if isinstance(encoded, Failure) else encoded["input_ids"]
    return max((index for row in rows for index in row), default=-1)
