"""Runs a conversion on the inputs that repairs are judged by, and times it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from ..graph.saved import Feed, Graph
from ..records import Case
from ..search.trials import chunks
from ..sides.session import Session

# A case, and whether it is its decoded text that differs or its ids.
Difference = tuple[Case, bool]
_CHUNK, _BATCH = 2048, 64
_TIMINGS = 3


def differences(session: Session, cases: Sequence[Case]) -> set[Difference]:
    """Cases of several texts are batches. What either side could not run counts as differing.

    A ledger has one state for each input, which would hide a repair that breaks the decoding of ids that differ.
    """
    bench = session.bench()
    found = {(case, decoding) for case in cases for decoding in (False, True)}
    if not bench.graphs.encoder:
        return found
    kinds = [
        (bench, [case for case in cases if len(case.texts) == 1]),
        (bench, [case for case in cases if case.ids and bench.graphs.decoder]),
    ]
    if batches := [case for case in cases if len(case.texts) > 1]:
        kinds.append((session.bench(batch=True), batches))
    for its_bench, its_cases in kinds:
        for _, chunk in chunks(its_cases, _CHUNK):
            for seen in its_bench.observe(chunk, batched=True):
                if seen.original_failure:
                    continue
                halves = ((False, seen.encoding), (True, seen.decoding))
                found -= {(seen.case, decoding) for decoding, half in halves if not half or not half.differing()}
    return found


def shortfall(session: Session, cases: Sequence[Case], differing: set[Difference] | None = None) -> set[Difference]:
    """The differences, which may be known already, and all the decoding of a detokenizer that does not convert."""
    found = differences(session, cases) if differing is None else differing
    if session.options.with_detokenizer and not session.bench().graphs.decoder:
        return found | {(case, True) for case in cases}
    return found


def inputs_in(found: set[Difference]) -> int:
    return len({case for case, _ in found})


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
