"""Times the graphs on long inputs, so that one that has become quadratic is seen."""

from __future__ import annotations

from collections.abc import Callable

from ..bench import Bench
from ..engine.ops import Failure
from ..engine.runner import time_limit
from ..engine.saved import Feed, Graph
from ..records import Case
from ..records.comparing import SLOW_SECONDS
from ..records.runs import PACE_LENGTHS, WORDS

_SENTENCE = "The barge lay at the quay, and we had 12 more. "
# How each long text begins, and what it then repeats.
LONG_TEXTS = {
    WORDS: ("", _SENTENCE),
    "one word": ("", "barge"),
    "spaces": ("a", " "),
    "line breaks": ("a", "\n"),
    "digits": ("", "1907"),
    "punctuation": ("", "-<|."),
    "ideographs": ("", "山川"),
    "one mark": ("ก", "\u0e48"),
    "mixed marks": ("e", "\u0301\u0323\u0e48\u0e38"),
}


def long_text(name: str, length: int) -> str:
    """It ends in a letter, since a pattern may be slow only where a run is not the end."""
    start, unit = LONG_TEXTS[name]
    return start + unit * (length // len(unit)) + "a"


def pace_of(bench: Bench) -> dict[str, list[float]]:
    encoder, decoder = bench.graphs.encoder, bench.graphs.decoder
    assert encoder
    pace = {}
    for name in LONG_TEXTS:
        pace[name] = _climb(encoder, lambda length: bench.feed(Case((long_text(name, length),))))  # noqa: B023
    encoded = bench.original.encode_each([_SENTENCE], bench.options)[0]
    if decoder and not isinstance(encoded, Failure) and (ids := encoded["input_ids"][0]):
        pace["ids"] = _climb(decoder, lambda length: [[ids * (length // len(ids) + 1)]])
    return pace


def _climb(graph: Graph, feed_of: Callable[[int], Feed]) -> list[float]:
    """Goes on to the next length only while the graph is quick. A slow time is the better of two."""
    times: list[float] = []
    for length in PACE_LENGTHS:
        feed = feed_of(length)
        seconds = graph.seconds(feed)
        if isinstance(seconds, Failure):
            return [*times, time_limit(length)] if seconds.symptom == "hang" else times
        again = graph.seconds(feed) if SLOW_SECONDS < seconds < 10 * SLOW_SECONDS else seconds
        times.append(round(seconds if isinstance(again, Failure) else min(seconds, again), 5))
        if times[-1] > SLOW_SECONDS:
            break
    return times
