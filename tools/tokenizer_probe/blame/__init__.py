"""Explains one failing input by experiment.

Whatever stands between the caller and a plain conversion is taken away, one thing at a time: the checker's way of
calling, each runtime, the saved export, compression, our wrapper. If the difference goes, that thing is the cause. If
it stays to the end, `graph` looks inside.
"""

from __future__ import annotations

from collections.abc import Callable

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.pipeline import PipelineBench
from ..bench.session import Session
from ..engine.ops import Failure
from ..original import Referenced
from . import elsewhere
from .chats import explain_chat
from .elsewhere import Explain
from .exports import explain_export, explain_export_in_runtime
from .failures import blame_original
from .fault import Fault
from .graph import explain_graph
from .pipelines import blame_length, explain_pipeline, why_no_pipeline
from .server import explain_server
from .tracer import Tracer


def explain(session: Session, bench: Bench, seen: Observation) -> list[Fault]:
    """Every cause of a failure that the user can see; none if the two sides agree."""
    tracer = Tracer(session, bench)
    if failure := seen.original_failure:
        in_encoding = seen.encoding and isinstance(seen.encoding.expected, Failure)
        return [blame_original(tracer, failure, "conversion" if in_encoding else "decoding")]
    if not seen.differs:
        return []

    def look_further(other: Bench, again: Observation) -> list[Fault]:
        return explain(session, other, again)

    faults = _explainer_for(session, bench)(tracer, seen, look_further)
    if not seen.decoding:  # A simpler bench may decode where this one does not.
        faults = [fault for fault in faults if fault.stage != "decoding"] or faults
    return list({fault.key: fault for fault in faults}.values())


def _explainer_for(session: Session, bench: Bench) -> Callable[[Tracer, Observation, Explain], list[Fault]]:
    """By the outermost thing that is left to take away."""
    options = bench.options
    if options.one_sided:
        return elsewhere.explain_one_sided
    if isinstance(bench, PipelineBench):
        return explain_pipeline
    if options.runtime == "server":
        return explain_server
    if options.chat:
        return lambda tracer, seen, _: explain_chat(tracer, seen)
    if bench.runtime.beneath:
        return _explain_in_runtime
    if session.saved and bench.graphs.encoder is session.saved.encoder:
        return _explain_saved
    if options.compress_to_fp16:
        return elsewhere.explain_compressed
    if isinstance(bench.original, Referenced):
        return elsewhere.explain_wrapped
    return lambda tracer, seen, _: explain_graph(tracer, seen)


def _explain_in_runtime(tracer: Tracer, seen: Observation, look_further: Explain) -> list[Fault]:
    on_export = tracer.session.saved and not tracer.bench.options.untruncated
    faults = explain_export_in_runtime(tracer, seen, look_further) if on_export else []
    return faults or elsewhere.explain_runtime(tracer, seen, look_further)


def _explain_saved(tracer: Tracer, seen: Observation, look_further: Explain) -> list[Fault]:
    may_be_cut = tracer.bench.options.truncation and not why_no_pipeline(tracer.session)
    faults = blame_length(tracer, seen, look_further, explain_export) if may_be_cut else []
    return faults or explain_export(tracer, seen, look_further)
