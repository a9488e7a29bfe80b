"""Blames the op that turns words into ids, on the words that it really received."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..engine.ops import Op, OpRun
from ..meanings import Verdict
from ..meanings.base import InvalidParameters, NoMeaning
from ..meanings.layouts import Piece
from ..meanings.models import Model
from ..meanings.unicode_forms import from_byte_alphabet
from ..original import attempt
from . import kinds
from .fault import Fault, Ids, prove
from .hybrid import Hybrid
from .ops import deviation, unchecked
from .tracer import Tracer, cpp_source, sources


def blame_model(hybrid: Hybrid, run: OpRun) -> list[Fault]:
    last = len(hybrid.slots) - 1
    verdict = hybrid.tracer.ops.judge(run)
    original = hybrid.finish(hybrid.pieces(last), last)
    if not isinstance(original, list) or verdict.got == [original]:
        return []
    faults = [_blame_op(hybrid, run, verdict)] if verdict.status == "deviates" else []
    if verdict.wanted != [original]:
        faults.append(_blame_parameters(hybrid, run, verdict, original))
    return faults


def _blame_op(hybrid: Hybrid, run: OpRun, verdict: Verdict) -> Fault:
    tracer = hybrid.tracer
    if verdict.given and any(not word for word, _ in verdict.given[0]):
        # No model is defined on an empty word, so an op that wrongly made one is the cause.
        for earlier in hybrid.runs.values():
            its = tracer.ops.judge(earlier)
            if its.status == "deviates" and its.got and its.wanted == [[piece for piece in its.got[0] if piece[0]]]:
                return deviation(tracer, earlier, its)
    assert verdict.wanted and verdict.got
    return dataclasses.replace(
        deviation(tracer, run, verdict), expected=Ids(verdict.wanted[0]), actual=Ids(verdict.got[0])
    )


def _blame_parameters(hybrid: Hybrid, run: OpRun, verdict: Verdict, original: list[int]) -> Fault:
    tracer, op = hybrid.tracer, run.op
    meaning = tracer.ops.meaning(op)
    where: Any = ("python", tracer.stage(op))
    if verdict.status in ("invalid", "unknown") or not isinstance(meaning, Model):
        values = (Ids(original), Ids(verdict.got[0]) if verdict.got else None)
        is_invalid = verdict.status == "invalid"
        kind = kinds.UnusableParameters(verdict.reason) if is_invalid else kinds.Unexplained("input_ids")
        proof = prove("meanings_against_original", *values) if is_invalid else None
        fault = tracer.fault(
            where, kind, tracer.python_site(op, tested=False), (op.type, verdict.status), values, proof
        )
        return fault.doubted(*unchecked([(run, verdict)]))

    word, theirs, ours = _first_word_that_differs(hybrid, meaning)
    values, proof = (Ids(theirs), Ids(ours)), prove("meanings_against_original", ours, theirs)
    if absent := _wrong_entry(tracer, meaning, theirs):
        identity = "added token" if absent.is_added else "vocabulary"
        return tracer.fault(where, absent, tracer.python_site(op, tested=False), (op.type, identity), values, proof)
    settings = hybrid.stages.steps["model"][0].config
    if lacking := _blame_missing_feature(tracer, op, meaning, word, values, settings):
        return lacking
    given = meaning.parameters()
    given["max_input_chars_per_word"] = given.get("max_bytes_per_word")
    lost = {
        name: value
        for name, value in settings.items()
        if name != "type" and (value or None) != (given.get(name) or None)
    }
    site = tracer.python_site(op, tested=bool(lost))
    return tracer.fault(where, kinds.WrongModelSettings(word, lost), site, (op.type, "parameters"), values, proof)


def _first_word_that_differs(hybrid: Hybrid, meaning: Model) -> tuple[bytes, list[int], list[int]]:
    """With its ids from the original's model, and those that the op's parameters ask for."""
    last = len(hybrid.slots) - 1

    def original_ids(piece: Piece) -> list[int]:
        ids = attempt(lambda: hybrid.stages.ids(hybrid.segments([piece], last)))
        return ids if isinstance(ids, list) else []

    for piece in hybrid.pieces(last):
        try:
            theirs, ours = original_ids(piece), meaning.apply_to_row([piece])
        except (NoMeaning, InvalidParameters):
            continue
        if theirs != ours:
            return piece[0], theirs, ours
    raise NoMeaning("no one word differs")


def _wrong_entry(tracer: Tracer, meaning: Model, ids: list[int]) -> kinds.WrongVocabulary | None:
    assert tracer.stages
    for index in ids:
        token, held = tracer.bench.original.token(index), meaning.token(index)
        if held not in (token.encode(), from_byte_alphabet(token)):
            return kinds.WrongVocabulary(index, token, held, token in tracer.stages.added)
    return None


def _blame_missing_feature(
    tracer: Tracer, op: Op, meaning: Model, word: bytes, values: tuple[Ids, Ids], settings: dict[str, Any]
) -> Fault | None:
    """Teaches the op's meaning each setting that the op has no parameter for, to see if that is all it lacks."""
    theirs, ours = values
    for name, value in settings.items():
        if meaning.encode_with_feature(name, value, word) == theirs:
            site = tracer.site(op, [cpp_source(op.type), *sources(tracer.origin(op))], tested=True)
            kind, proof = kinds.OpCannotExpress(name, value, word), prove("setting_added", ours, theirs)
            return tracer.fault(("cpp", tracer.stage(op)), kind, site, (op.type, name), values, proof)
    return None
