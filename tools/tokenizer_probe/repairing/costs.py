"""What a conversion costs: its time on real text, and its size."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from ..bench.session import Session
from ..engine.saved import Feed, Graph
from ..records import Case

_BATCH = 64
_TIMINGS = 3


def seconds_on(session: Session, texts: Sequence[str]) -> float | None:
    """The best of a few runs of both graphs, in batches."""
    bench = session.bench()
    if not bench.graphs.encoder or not texts:
        return None
    ordered = sorted(texts, key=len)
    batches = [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]
    work: list[tuple[Graph, list[Feed]]] = [
        (bench.graphs.encoder, [[batch, *bench.feed(Case(("",)))[1:]] for batch in batches])
    ]
    if bench.graphs.decoder:
        ids = [index for seen in bench.screen(ordered[::4], batched=True, decode=False) for index in seen.decoded_ids]
        rows = [ids[start : start + _BATCH] for start in range(0, len(ids) - _BATCH, _BATCH)]
        work.append((bench.graphs.decoder, [[rows]] * 4 if rows else []))

    def once() -> float:
        start = time.perf_counter()
        for graph, feeds in work:
            list(graph.start(feeds))
        return time.perf_counter() - start

    return min(once() for _ in range(_TIMINGS))


def bytes_of(session: Session) -> int | None:
    graphs = session.bench().graphs.each()
    files = [Path(graph.path).with_suffix(suffix) for graph in graphs for suffix in (".xml", ".bin")]
    return sum(file.stat().st_size for file in files) if graphs else None
