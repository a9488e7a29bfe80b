"""A graph on disk, which the engine runs whole or opens up op by op."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ..records import ProbeError
from .ops import Failure, Op, OpRun
from .runner import Runner, time_limit

Feed = list[list[Any]]
Outputs = dict[str, Any]


class Graph:
    def __init__(self, runner: Runner, path: Path, harmless: Any) -> None:
        """`harmless` is a small input for one port, run first so that set-up time is not taken for a hang."""
        self.runner, self.path = runner, str(path)
        described = self._must(runner.ask("describe", self.path))
        self.rt_info: dict[str, str] = described["rt_info"]
        self.op_types: list[str] = described["op_types"]
        self._harmless: Feed = [[harmless]] * described["inputs"]
        self.inputs: int = described["inputs"]

    def _must(self, reply: Any) -> Any:
        if isinstance(reply, Failure):
            raise UnreadableGraph(f"{Path(self.path).name} cannot be read: {reply.message}")
        return reply

    @cached_property
    def ops(self) -> list[Op]:
        return self._must(self.runner.ask("ops", self.path))

    def start(self, feeds: list[Feed]) -> Iterator[Outputs | Failure]:
        """Sets the engine to work on the feeds, one call each. Ends early after a crash or a hang."""
        self._warm("run", [self._harmless])
        return self.runner.stream("run", self.path, feeds, limits=[time_limit(_size(feed)) for feed in feeds])

    def run(self, feed: Feed) -> Outputs | Failure:
        return next(self.start([feed]))

    def prepare(self) -> None:
        """Compiles in the background."""
        if (self.path, "run") not in self.runner.warm:
            self.runner.tell("run", self.path, [self._harmless])
            self.runner.warm.add((self.path, "run"))

    def forget(self) -> None:
        """The next run sees ops that remember nothing."""
        self.runner.ask("forget", self.path)
        self.runner.warm -= {key for key in self.runner.warm if key[0] == self.path}

    def discard(self) -> None:
        """Deletes a graph that we saved ourselves."""
        self.forget()
        for suffix in (".xml", ".bin"):
            Path(self.path).with_suffix(suffix).unlink(missing_ok=True)

    def inside(self, feed: Feed, fails: bool = False) -> list[OpRun]:
        """Each op's real inputs and outputs. If an op fails, the list ends with it; `fails` says to expect that."""
        whole = None if fails else self._tap(feed, None)
        if isinstance(whole, list):
            return whole
        runs: list[OpRun] = []
        for index in range(len(self.ops)):
            cut = self._tap(feed, index)
            if isinstance(cut, Failure):
                before = self._tap(feed, index, inputs_only=True)
                if isinstance(before, Failure):
                    return runs
                return [*runs, OpRun(self.ops[index], before[-1].inputs, cut)]
            runs = cut
        return runs

    def _tap(self, feed: Feed, last: int | None, inputs_only: bool = False) -> list[OpRun] | Failure:
        ops = self.ops
        self._warm("tap", self._harmless, last, inputs_only)
        reply = self.runner.ask("tap", self.path, feed, last, inputs_only, seconds=time_limit(_size(feed)))
        if isinstance(reply, Failure):
            return reply
        return [OpRun(op, op.with_constants(fed), outputs) for op, (fed, outputs) in zip(ops, reply, strict=False)]

    def _warm(self, method: str, harmless: Any, *cut: Any) -> None:
        key = (self.path, method, *cut)
        if key not in self.runner.warm:
            self.runner.ask(method, self.path, harmless, *cut)
            self.runner.warm.add(key)


class UnreadableGraph(ProbeError):
    """OpenVINO refuses a saved graph."""


def _size(feed: Feed) -> int:
    return sum(len(row) for port in feed for row in port)
