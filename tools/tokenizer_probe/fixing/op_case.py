"""Cuts a C++ fault down to its one op, with the smallest vocabulary that still shows it."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from ..bench.session import Session
from ..blame import explain
from ..blame.fault import Fault
from ..blame.kinds import OpCannotExpress, OpDeviates, OpFails, StrayOffsets
from ..engine.ops import Array, Failure, Op, OpRun
from ..meanings.layouts import write_strings
from ..meanings.models import Model
from ..records import Case, OpCase
from ..records.jobs import IsolateOp
from ..search.shrink import shrink
from ..support.channel import Budget

_MOST_TRIES = 150


def run(session: Session, budget: Budget, job: IsolateOp) -> OpCase | None:
    """None if the finding's op no longer fails, or has no meaning to say what it should give."""
    finding = job.finding
    bench = session.bench(**finding.options)
    if not bench.graphs.encoder:
        return None
    bench.forget()
    faults = explain(session, bench, bench.check(Case(tuple(finding.texts), tuple(finding.ids))))
    if lacking := without_the_feature(session, faults):
        return lacking
    runs = [each.kind.run for each in faults if isinstance(each.kind, (OpDeviates, OpFails, StrayOffsets))]
    failing = next((run for run in runs if run.op.type == finding.ov_op), None)
    return _reduce(session, failing, budget) if failing else None


def _reduce(session: Session, run: OpRun, budget: Budget) -> OpCase | None:
    meaning, verdict = session.ops.meaning(run.op), session.ops.judge(run)
    if not meaning or verdict.status != "deviates":
        return None
    fed, carried = [run.inputs[place] for place in run.op.fed], run.inputs[len(run.op.constants) :]

    def fails(entries: tuple[Any, ...]) -> bool:
        nonlocal run, verdict
        op = meaning.with_entries(list(entries))
        trial = OpRun(op, op.with_constants(fed), session.runner.run_op(op, fed))
        judged = session.ops.judge(trial)
        # An op that now throws has another fault than the one that is wanted.
        if judged.status == "deviates" and (judged.got is None) == (verdict.got is None):
            run, verdict = trial, judged
            return True
        return False

    entries, tries = meaning.entries(verdict.given or []), itertools.count()
    if entries and fails(tuple(entries)):
        shrink(entries, fails, lambda: next(tries) >= _MOST_TRIES or budget.spent())
    return _as_case(run.op, run.op.with_constants(fed) + carried, meaning.read_output.__name__, verdict.wanted)


def without_the_feature(session: Session, faults: list[Fault]) -> OpCase | None:
    """The op on the one word that shows what it lacks. It is to give what its meaning does with that setting."""
    fault = next((each for each in faults if isinstance(each.kind, OpCannotExpress)), None)
    whole = session.ops.meaning(fault.site.op) if fault and fault.site.op else None
    if not fault or not isinstance(fault.kind, OpCannotExpress) or not isinstance(whole, Model):
        return None
    kind, row = fault.kind, [(fault.kind.word, False)]
    op = whole.with_entries(whole.entries([row]))
    meaning, fed = session.ops.meaning(op), write_strings(row, len(op.fed))
    assert isinstance(meaning, Model)
    wanted, outputs = meaning.encode_with_feature(kind.setting, kind.value, kind.word), session.runner.run_op(op, fed)
    if wanted is None or isinstance(outputs, Failure):
        return None
    case = _as_case(op, op.with_constants(fed), meaning.read_output.__name__, [wanted])
    return dataclasses.replace(case, lacks=kind.setting, gives=ascii(meaning.read_output(outputs)))


def _as_case(op: Op, inputs: list[Array], reader: str, wanted: Any) -> OpCase:
    attributes = {name: value for name, value in op.attributes.items() if value != float("inf")}
    return OpCase(
        op.type, attributes, ascii([*map(_literal, inputs)]), op.fed, len(op.constants), reader, ascii(wanted)
    )


def _literal(array: Array) -> Any:
    if array.dtype.name == "uint8":
        return array.tobytes()
    return "str" if array.dtype.kind == "U" else array.dtype.name, array.tolist()
