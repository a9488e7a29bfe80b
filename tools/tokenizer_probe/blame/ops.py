"""Blames an op that does not do what its parameters ask."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ..engine.ops import OpRun
from ..meanings import Verdict
from ..meanings.base import InvalidParameters, Meaning, NoMeaning, Rows
from ..meanings.models import Model
from .fault import Doubt, Fault, prove
from .kinds import OpDeviates
from .tracer import Tracer


def deviation(tracer: Tracer, run: OpRun, verdict: Verdict) -> Fault:
    op, meaning = run.op, tracer.ops.meaning(run.op)
    assert meaning
    given, wanted, got = verdict.given or [], verdict.wanted or [], verdict.got or []
    rule = meaning.broken_rule(given, wanted, got) or _switch_ignored(meaning, given, got)
    arguable = meaning.doubt(given, wanted, got)
    identity = (op.type, tracer.ordinal(op), *(["arguable"] if arguable else []))
    proof = prove("op_against_meaning", got, wanted)
    kind = OpDeviates(run, given, rule)
    fault = tracer.fault(("cpp", tracer.stage(op)), kind, tracer.cpp_site(op), identity, (wanted, got), proof)
    return fault.doubted(Doubt("arguable", op.type, arguable)) if arguable else fault


def _switch_ignored(meaning: Meaning, given: Rows, got: Rows) -> str | None:
    """An attribute that, switched, makes the meaning do what the op did."""
    if isinstance(meaning, Model):  # Building a second vocabulary is slow, so models know their own rules.
        return None
    for name, value in meaning.attributes.items():
        if isinstance(value, bool):
            switched = dataclasses.replace(meaning.op, attributes=meaning.attributes | {name: not value})
            try:
                if type(meaning)(switched, meaning.dialect).apply(given) == got:
                    return name
            except (NoMeaning, InvalidParameters):
                continue
    return None


def deviations_that_matter(
    tracer: Tracer, runs: Sequence[OpRun], final: Callable[[Rows], Any]
) -> tuple[list[tuple[Fault, Any]], Any]:
    """For ops that feed one another: those whose deviation changes the end result, each with the result that
    meanings give from that op on; and the result of meanings alone. Raises if a meaning is missing."""

    def from_meanings(rows: Rows | None, start: int) -> Any:
        for run in runs[start:]:
            rows = tracer.ops.wanted(run.op, rows or [])
        return final(rows or [])

    if early := [run.op.type for run in runs[:-1] if isinstance(tracer.ops.meaning(run.op), Model)]:
        raise NoMeaning(f"{early[0]} gives ids before the model, so the ops do not feed one another")
    verdicts = [tracer.ops.judge(run) for run in runs]
    for verdict in verdicts:
        if verdict.status in ("unknown", "invalid"):
            raise NoMeaning(verdict.reason)
    found = []
    for place, (run, verdict) in enumerate(zip(runs, verdicts, strict=True)):
        if verdict.status == "deviates":
            mended = from_meanings(verdict.wanted, place + 1)
            if mended != from_meanings(verdict.got, place + 1):
                found.append((deviation(tracer, run, verdict), mended))
    return found, from_meanings(verdicts[0].given, 0)


def unchecked(verdicts: Sequence[tuple[OpRun, Verdict]]) -> list[Doubt]:
    """Python is to blame only if every op is known to have done as it was asked."""
    return [Doubt("no_meaning", run.op.type, each.reason) for run, each in verdicts if each.status == "unknown"]
