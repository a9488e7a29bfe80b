"""The graphs alone, compiled by OpenVINO."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..converter.conversion import Graphs
from ..engine.ops import Failure, Unsupported
from ..engine.saved import Feed, Graph, Tensors
from ..meanings import remembers
from ..records import Options
from .base import Runtime
from .cases import Batch, Chat, Given, Ids, Pair, Text

# Each one costs a new engine, and a hang five seconds.
_MOST_CRASHES = 2
# From so many calls on, a second copy of a graph that runs in place pays for its compiling.
_MANY_CALLS = 400


class CompiledGraphs(Runtime):
    beneath = None
    location = "python"

    def run(self, graphs: Graphs, options: Options, cases: Sequence[Given]) -> Iterator[Tensors | Failure]:
        """The outputs are arrays."""
        graph = graphs.decoder if cases and isinstance(cases[0], Ids) else graphs.encoder
        assert graph
        if any(isinstance(case, Chat) for case in cases):
            return iter([Unsupported("exception", "a graph renders no chat")] * len(cases))
        return _run_all(graph, [feed_of(graph, case) for case in cases])


def feed_of(graph: Graph, case: Given) -> Feed:
    # A graph made for pairs takes single texts with its second input empty.
    unused: Feed = [[] for _ in range(graph.inputs - 1)]
    match case:
        case Text(text):
            return [[text], *unused]
        case Batch(texts):
            return [list(texts), *unused]
        case Pair(texts):
            return [[text] for text in texts]
        case Ids(rows):
            return [[list(row) for row in rows]]
    raise TypeError(case)


def _run_all(graph: Graph, feeds: list[Feed]) -> Iterator[Tensors | Failure]:
    """Starts at once, so that the graph and the original work side by side, and goes on after a crash."""
    # An op that remembers its inputs must be given them all. Whatever fails is run again as users run it.
    is_worth_it = len(feeds) >= (2 if graph.is_ready_in_place else _MANY_CALLS)
    in_place = is_worth_it and not remembers(graph.op_types)

    def resumed(replies: Iterator[Tensors | Failure]) -> Iterator[Tensors | Failure]:
        done = 0
        for _ in range(_MOST_CRASHES):
            for reply in replies if not done else graph.start(feeds[done:], in_place):
                done += 1
                yield reply
            if done == len(feeds):
                return

    return resumed(graph.start(feeds, in_place))
