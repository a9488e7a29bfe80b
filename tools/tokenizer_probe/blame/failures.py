"""Blames an op that throws, crashes, hangs, remembers or leaves unsound output, and an original that fails."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from ..engine.ops import Array, Failure, OpRun
from ..meanings.base import NoMeaning
from ..meanings.layouts import are_sound
from ..original import Encoded
from ..records import Stage
from . import kinds
from .fault import Doubt, Fault, Site, prove
from .ops import deviation
from .tracer import Tracer


def blame_graph_failure(tracer: Tracer, runs: Sequence[OpRun], failure: Failure, stage: Stage) -> list[Fault]:
    if faults := blame_unsound_output(tracer, runs, failure):
        return faults
    for run in runs:
        if (verdict := tracer.ops.judge(run)).status == "invalid":
            return [_blame_parameters(tracer, run, verdict.reason, failure, is_last=run is runs[-1])]
    if not runs or not isinstance(runs[-1].outputs, Failure):
        kind = kinds.GraphFails(failure)
        fault = tracer.fault(("cpp", stage), kind, Site(), (failure.symptom,), (None, failure), None, failure.symptom)
        return [fault, *_strayed(tracer, runs)]
    return [_blame_failing_op(tracer, runs[-1], failure), *_strayed(tracer, runs[:-1])]


def _blame_parameters(tracer: Tracer, run: OpRun, reason: str, failure: Failure, is_last: bool) -> Fault:
    op = run.op
    fault = tracer.fault(
        ("python", tracer.stage(op)),
        kinds.UnusableParameters(reason, failure),
        tracer.python_site(op, tested=False),
        (op.type, failure.symptom),
        (None, failure),
        prove("parameters_read", reason, None),
        failure.symptom,
    )
    return fault if is_last else fault.doubted(Doubt("later_op_failed"))


def _blame_failing_op(tracer: Tracer, run: OpRun, failure: Failure) -> Fault:
    op, verdict = run.op, tracer.ops.judge(run)
    has_meaning = verdict.status == "deviates"
    fault = tracer.fault(
        ("cpp", tracer.stage(op)),
        kinds.OpFails(run, verdict.given, failure),
        tracer.cpp_site(op),
        (op.type, tracer.ordinal(op), failure.symptom),
        (verdict.wanted if has_meaning else None, failure),
        prove("op_against_meaning", run.outputs, verdict.wanted) if has_meaning else None,
        failure.symptom,
    )
    return fault if has_meaning else fault.doubted(Doubt("no_meaning", op.type, verdict.reason))


def _strayed(tracer: Tracer, runs: Sequence[OpRun]) -> list[Fault]:
    """An op before the failure that was already wrong may have fed it."""
    for run in runs:
        if (verdict := tracer.ops.judge(run)).status == "deviates":
            return [deviation(tracer, run, verdict).doubted(Doubt("fed_a_failure"))]
    return []


def blame_unsound_output(tracer: Tracer, runs: Sequence[OpRun], then: Failure | None = None) -> list[Fault]:
    """Nothing that follows an op with stray offsets or an unwritten mask can be believed, so only it is blamed."""
    for run, reader in itertools.zip_longest(runs, runs[1:]):
        if isinstance(run.outputs, Failure):
            continue
        if run.op.type in ("RegexSplit", "SpecialTokensSplit") and not are_sound(run.outputs):
            return [_blame_offsets(tracer, run, then)]
        if reader and (fault := _blame_mask(tracer, run, reader)):
            return [fault]
    return []


def _blame_offsets(tracer: Tracer, run: OpRun, then: Failure | None) -> Fault:
    tracer.session.runner.memory_damaged = True
    verdict = tracer.ops.judge(run)
    if verdict.status != "deviates":
        raise NoMeaning(verdict.reason)
    fault = dataclasses.replace(deviation(tracer, run, verdict), kind=kinds.StrayOffsets(run, verdict.given, then))
    if then and then.symptom != "exception":
        return dataclasses.replace(fault, symptom=then.symptom, identity=(*fault.identity, then.symptom))
    return fault


def _mask(tensors: Sequence[Array]) -> Array | None:
    return next((tensor for tensor in tensors if tensor.dtype == bool), None)


def _blame_mask(tracer: Tracer, run: OpRun, reader: OpRun) -> Fault | None:
    """An op that rewrites strings must hand on the mask of added tokens. The next op is tried with that mask."""
    assert not isinstance(run.outputs, Failure)
    given, left = _mask(run.inputs), _mask(run.outputs)
    if given is None or left is None or tracer.stage(run.op) != "normalization":
        return None
    if np.array_equal(given.view(np.uint8), left.view(np.uint8)):
        return None
    fed = [reader.inputs[place] for place in reader.op.fed]
    if _mask(fed) is None:
        return None
    fed = [given if tensor.dtype == bool else tensor for tensor in fed]
    again = OpRun(reader.op, reader.op.with_constants(fed), tracer.session.runner.run_op(reader.op, fed))
    before, after = tracer.ops.judge(reader).got, tracer.ops.judge(again).got
    texts = [[[text for text, _ in row] for row in rows or []] for rows in (after, before)]
    if not (proof := prove("op_against_meaning", before, after)):
        return None
    op, kind = run.op, kinds.MaskUnwritten(reader.op.type)
    identity = (op.type, tracer.ordinal(op))
    return tracer.fault(("cpp", tracer.stage(op)), kind, tracer.cpp_site(op), identity, (texts[0], texts[1]), proof)


def blame_memory(tracer: Tracer, runs: Sequence[OpRun], afresh: Encoded | Failure, actual: Encoded) -> Fault:
    """One graph gave two results for one input, which no parameter asks for."""
    op = next(run.op for run in runs if not (meaning := tracer.ops.meaning(run.op)) or meaning.remembers)
    first = afresh if isinstance(afresh, Failure) else afresh.get("input_ids")
    values = (first, actual.get("input_ids"))
    proof = prove("fresh_graph", actual, afresh) if tracer.ops.meaning(op) else None
    return tracer.fault(
        ("cpp", tracer.stage(op)), kinds.KeepsState(), tracer.cpp_site(op), (op.type, "memory"), values, proof
    )


def blame_original(tracer: Tracer, failure: Failure, stage: Stage) -> Fault:
    """No graph takes part in the original's call, and the caller has seen it fail twice."""
    proof = prove("direct_call", failure, None)
    kind = kinds.OriginalFails(failure)
    return tracer.fault(("original", stage), kind, Site(), (failure.symptom,), (failure, None), proof, failure.symptom)
