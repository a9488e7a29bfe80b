"""A graph on disk, which the engine runs whole or opens up op by op."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ..records import ProbeError, Side
from .ops import Failure, Op, OpRun
from .runner import Runner, stopped, time_limit

Feed = list[list[Any]]
Tensors = dict[str, Any]


class Graph:
    def __init__(self, runner: Runner, path: Path, harmless: Any, in_place: bool = False) -> None:
        """`harmless` is a small input for one port, run first so that set-up time is not taken for a hang.

        By default OpenVINO hands each call to a thread of its own, which takes as long as a short text does. With
        `in_place` the calling thread does the work. That is not how users run it, so it is for graphs that never ship.
        """
        self.runner, self.path, self.in_place = runner, str(path), in_place
        described = self._must(runner.ask("describe", self.path))
        self.rt_info: dict[str, str] = described["rt_info"]
        self.op_types: list[str] = described["op_types"]
        self._harmless: Feed = [[harmless]] * described["inputs"]
        self.inputs: int = described["inputs"]
        # The element types of its inputs, and of each output.
        self.ports: dict[str, str] = described["ports"]
        self.truncation_side: Side | None = described["cuts"]

    def _must(self, reply: Any, otherwise: str = "cannot be read") -> Any:
        if not isinstance(reply, Failure):
            return reply
        if reply.is_out_of_memory:
            raise MemoryError(reply.message)
        if isinstance(trivial := self.runner.ask("ready"), Failure):
            raise EngineUnusable(f"OpenVINO cannot run even a graph of one op ({trivial.message})")
        raise UnreadableGraph(f"{Path(self.path).name} {otherwise}: {reply.message}")

    @cached_property
    def ops(self) -> list[Op]:
        return self._must(self.runner.ask("ops", self.path))

    @property
    def ops_read(self) -> list[Op]:
        """`ops` if they have been asked for, since reading them is slow."""
        return vars(self).get("ops", [])

    @property
    def is_ready_in_place(self) -> bool:
        return (self.path, "run", True) in self.runner.warm

    @property
    def has_run(self) -> bool:
        return any(key[0] == self.path for key in self.runner.warm)

    def compile(self) -> None:
        self._must(self.runner.ask("compile", self.path, self.in_place), "does not compile")

    def start(self, feeds: list[Feed], in_place: bool = False) -> Iterator[Tensors | Failure]:
        """Sets the engine to work on the feeds, one call each. Ends early after a crash or a hang that recurs."""
        in_place = in_place or self.in_place
        return self._without_accidents(feeds, in_place, self._send(feeds, in_place))

    def _send(self, feeds: list[Feed], in_place: bool) -> Iterator[Tensors | Failure]:
        self._warm("run", [self._harmless], in_place)
        return self.runner.stream("run", self.path, feeds, in_place, limits=[time_limit(_size(feed)) for feed in feeds])

    def _without_accidents(
        self, feeds: list[Feed], in_place: bool, replies: Iterator[Any]
    ) -> Iterator[Tensors | Failure]:
        for place in range(len(feeds)):
            reply = next(replies)
            if stopped(reply):
                first, replies = reply, self._send(feeds[place:], in_place)
                if stopped(reply := next(replies)):
                    yield reply
                    return
                self.runner.accidents.append(first)
            yield reply

    def run(self, feed: Feed) -> Tensors | Failure:
        return next(self.start([feed]))

    def seconds(self, feed: Feed) -> float | Failure:
        """The processor's time for one call."""
        self._warm("run", [self._harmless], self.in_place)
        return self.runner.ask("time", self.path, feed, self.in_place, seconds=time_limit(_size(feed)), retry=False)

    def prepare(self) -> None:
        """Compiles in the background."""
        if (key := (self.path, "run", self.in_place)) not in self.runner.warm:
            self.runner.tell("run", self.path, [self._harmless], self.in_place)
            self.runner.warm.add(key)

    def forget(self) -> None:
        """The next run sees ops that remember nothing."""
        self.runner.ask("forget", self.path)
        self.runner.warm -= {key for key in self.runner.warm if key[0] == self.path}

    def inside(self, feed: Feed, fails: bool = False) -> list[OpRun]:
        """Each op's real inputs and outputs. If an op fails, the list ends with it; `fails` says to expect that."""
        whole = None if fails else self._tap(feed, None)
        if isinstance(whole, list):
            return whole
        runs: list[OpRun] = []
        for index in range(len(self.ops)):
            cut = self._tap(feed, index, retry=not fails)
            if isinstance(cut, Failure):
                before = self._tap(feed, index, inputs_only=True)
                if isinstance(before, Failure):
                    return runs
                return [*runs, OpRun(self.ops[index], before[-1].inputs, cut)]
            runs = cut
        return runs

    def up_to(self, feed: Feed, place: int) -> list[OpRun] | Failure:
        """As `inside`, but it ends with what the op at that place is given."""
        return self._tap(feed, place, inputs_only=True)

    def _tap(
        self, feed: Feed, last: int | None, inputs_only: bool = False, retry: bool = True
    ) -> list[OpRun] | Failure:
        ops = self.ops
        self._warm("tap", self._harmless, last, inputs_only)
        reply = self.runner.ask("tap", self.path, feed, last, inputs_only, seconds=time_limit(_size(feed)), retry=retry)
        if isinstance(reply, Failure):
            return reply
        return [OpRun(op, op.with_constants(fed), outputs) for op, (fed, outputs) in zip(ops, reply, strict=False)]

    def _warm(self, method: str, harmless: Any, *cut: Any) -> None:
        key = (self.path, method, *cut)
        self.runner.revive()
        if key not in self.runner.warm:
            self.runner.ask(method, self.path, harmless, *cut)
            self.runner.warm.add(key)


class UnreadableGraph(ProbeError):
    """OpenVINO refuses a saved graph."""


class EngineUnusable(Exception):
    """No graph can run in this process, so nothing can be said of this one."""


def _size(feed: Feed) -> int:
    return sum(len(row) for port in feed for row in port)
