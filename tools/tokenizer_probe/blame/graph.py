"""Looks inside the graphs for the cause of a difference."""

from __future__ import annotations

import contextlib

from ..bench.observation import TEXT_OUTPUT, Comparison, Observation
from ..engine.ops import Failure, OpRun
from ..meanings import with_carried_bytes
from ..meanings.base import NoMeaning
from ..original import Encoded
from ..records import Case, Stage
from .decoding import blame_decoding
from .encoding import blame_encoding
from .failures import blame_graph_failure, blame_memory, blame_unsound_output
from .fault import Fault, Site
from .kinds import Unexplained
from .skew import mark_skew
from .tracer import Tracer


def explain_graph(tracer: Tracer, seen: Observation) -> list[Fault]:
    faults = _explain_halves(tracer, seen)
    if len(seen.case.texts) != 1:
        return faults

    def keys_on(text: str) -> list[str]:
        return [fault.key for fault in _explain_halves(tracer, tracer.bench.check(Case((text,))))]

    return [mark_skew(tracer, fault, seen.case.texts[0], keys_on) for fault in faults]


def _explain_halves(tracer: Tracer, seen: Observation) -> list[Fault]:
    faults = []
    if seen.encoding and seen.encoding.differing():
        faults += _explain_half(tracer, seen, seen.encoding, "conversion")
    if seen.decoding and seen.decoding.differing():
        faults += _explain_half(tracer, seen, seen.decoding, "decoding")
    return faults


def _explain_half(tracer: Tracer, seen: Observation, comparison: Comparison, stage: Stage) -> list[Fault]:
    expected, actual = comparison.expected, comparison.actual
    assert not isinstance(expected, Failure)
    faults = []
    with contextlib.suppress(NoMeaning):
        if isinstance(actual, Failure):
            faults = blame_graph_failure(tracer, _inside(tracer, seen, stage, fails=True), actual, stage)
        elif stage == "decoding":
            faults = _explain_decoding(tracer, seen, expected, actual)
        else:
            faults = _explain_encoding(tracer, seen, expected, actual)
    name, *values = comparison.first_values()
    unexplained = tracer.fault(("python", stage), Unexplained(name), Site(), ("unexplained",), tuple(values), None)
    return faults or [unexplained]


def _inside(tracer: Tracer, seen: Observation, stage: Stage, fails: bool = False) -> list[OpRun]:
    graphs, decoding = tracer.bench.graphs, stage == "decoding"
    graph = graphs.decoder if decoding else graphs.encoder
    feed = [[list(seen.decoded_ids)]] if decoding else tracer.bench.feed(seen.case)
    assert graph
    return with_carried_bytes(graph.inside(feed, fails))


def _explain_encoding(tracer: Tracer, seen: Observation, expected: Encoded, actual: Encoded) -> list[Fault]:
    runs = _inside(tracer, seen, "conversion")
    if faults := blame_unsound_output(tracer, runs):
        return faults
    dense = next((run.outputs for run in runs if run.op.type == "RaggedToDense"), None)
    # The copy that we read inside has a memory of its own, so it may not have done what the shipped graph did.
    if tracer.bench.remembers and isinstance(dense, list) and dense[0].tolist() != actual.get("input_ids"):
        tracer.bench.forget()
        afresh = tracer.bench.check(Case(seen.case.texts[-1:]) if tracer.bench.in_turn else seen.case).encoding
        if afresh and afresh.actual != actual:
            return [blame_memory(tracer, runs, afresh.actual, actual)]
        runs = _inside(tracer, seen, "conversion")
    if runs and isinstance(failure := runs[-1].outputs, Failure):
        return blame_graph_failure(tracer, runs, failure, "conversion")
    return blame_encoding(tracer, seen.case, runs, expected, actual)


def _explain_decoding(tracer: Tracer, seen: Observation, expected: Encoded, actual: Encoded) -> list[Fault]:
    runs = _inside(tracer, seen, "decoding")
    if not runs or isinstance(runs[-1].outputs, Failure):
        return []
    return blame_decoding(tracer, list(seen.decoded_ids), runs, expected[TEXT_OUTPUT], actual[TEXT_OUTPUT])
