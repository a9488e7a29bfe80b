"""Explains one failing input by experiment.

Whatever stands between the caller and a plain conversion is taken away, one thing at a time: the checker's way of
calling, each runtime, the saved export, compression, our wrapper. If the difference goes, that thing is the cause. If
it stays to the end, `graph` looks inside.
"""

from __future__ import annotations

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.session import Session
from ..engine.ops import Failure
from ..original import Referenced
from . import elsewhere
from .chats import explain_chat
from .exports import explain_export, explain_export_in_runtime
from .failures import blame_original
from .fault import Fault
from .graph import explain_graph
from .tracer import Tracer


def explain(session: Session, bench: Bench, seen: Observation) -> list[Fault]:
    """Every cause of a failure that the user can see; none if the two sides agree."""
    tracer, options = Tracer(session, bench), bench.options
    if failure := seen.original_failure:
        in_encoding = seen.encoding and isinstance(seen.encoding.expected, Failure)
        return [blame_original(tracer, failure, "conversion" if in_encoding else "decoding")]
    if not seen.differs:
        return []

    def look_further(other: Bench, again: Observation) -> list[Fault]:
        return explain(session, other, again)

    if options.one_sided:
        faults = elsewhere.explain_one_sided(tracer, seen, look_further)
    elif options.chat:
        faults = explain_chat(tracer, seen)
    elif bench.runtime.beneath:
        on_export = session.saved and not options.untruncated
        faults = explain_export_in_runtime(tracer, seen, look_further) if on_export else []
        faults = faults or elsewhere.explain_runtime(tracer, seen, look_further)
    elif session.saved and bench.graphs.encoder is session.saved.encoder:
        faults = explain_export(tracer, seen, look_further)
    elif options.compress_to_fp16:
        faults = elsewhere.explain_compressed(tracer, seen, look_further)
    elif isinstance(bench.original, Referenced):
        faults = elsewhere.explain_wrapped(tracer, seen, look_further)
    else:
        faults = explain_graph(tracer, seen)
    if not seen.decoding:  # A simpler bench may decode where this one does not.
        faults = [fault for fault in faults if fault.stage != "decoding"] or faults
    return list({fault.key: fault for fault in faults}.values())
