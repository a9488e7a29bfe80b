"""The worker's handle on the engine: it turns the engine's death or silence into a value, and starts another."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ..records import ProbeError
from ..support import channel, machine
from ..support.wording import describe_exit
from . import timer
from .ops import Array, Failure, Op, Staging

HANG_SECONDS = 5.0
HANG_SECONDS_PER_CHARACTER = 2e-5
# Starting, compiling and building a vocabulary's trie are slow without being a hang.
SETUP_SECONDS = 25.0
# The engine times itself by the processor. One that is silent for this many times as long is stuck or paused.
_PATIENCE = 3
GONE = object()
LAUNCHER = Path(__file__).parents[1] / "launch.py"


class GenaiBroken(ProbeError):
    """The examined environment has a GenAI that does not load. Ours would pass what theirs cannot run."""


def our_python() -> str:
    return os.environ.get(channel.OUR_PYTHON_VARIABLE, sys.executable)


def without_library() -> dict[str, str]:
    """A rebuilt library loads only in the OpenVINO that it was built for."""
    return {name: value for name, value in os.environ.items() if name != channel.LIBRARY_VARIABLE}


def time_limit(characters: int) -> float:
    return HANG_SECONDS + characters * HANG_SECONDS_PER_CHARACTER


class Runner:
    def __init__(self, python: str = sys.executable, for_exports: Runner | None = None) -> None:
        """`for_exports` runs saved graphs, where the caller's environment can do nothing else."""
        self.python, self.for_exports = python, for_exports or self
        self._variables: dict[str, str] | None = None
        self._genai: Genai | None = None
        # Whether this call has needed GenAI.
        self.genai_was_used = False
        self._keys: weakref.WeakKeyDictionary[Op, int] = weakref.WeakKeyDictionary()
        self._next_key = itertools.count()
        # An op has crashed or written where it should not, so any later result may be damage and not a fault.
        self.memory_damaged = False
        # The times that the engine stopped and a fresh one then did the same work.
        self.accidents: list[Failure] = []
        self._was_killed = False
        self._start()

    def start_clean(self) -> None:
        """Between calls."""
        if self.memory_damaged:
            self.restart()
        self.memory_damaged, self._was_killed, self.accidents = False, False, []
        self.genai_was_used = False
        if self._genai and sys.platform == "win32":  # GenAI maps an export's files, which locks them there.
            self._genai.runner.tell("close_genai")
        if self._genai and self._genai.is_ours:
            self._genai.runner.start_clean()
        if self.for_exports is not self:
            self.for_exports.start_clean()

    @property
    def genai(self) -> Genai:
        """The examined environment's GenAI if it has one, and otherwise ours."""
        self._genai, self.genai_was_used = self._genai or self._find_genai(), True
        return self._genai

    def _find_genai(self) -> Genai:
        version = self.ask("genai_version")
        if isinstance(version, Failure):
            raise GenaiBroken(f"The environment's OpenVINO GenAI does not load ({version.message}). Install it again.")
        if version:
            return Genai(self, version, is_ours=False)
        # Ours needs a process of its own, since it is built for our Python and our OpenVINO.
        ours = Runner(our_python())
        if isinstance(version := ours.ask("genai_version"), Failure):
            ours._variables = without_library()
            ours.restart()
            version = ours.ask("genai_version")
        if not isinstance(version, str):
            said = f" ({version.message})" if version else ""
            raise ProbeError(
                f"The examined environment has no OpenVINO GenAI, and ours has none that loads{said}. Install "
                "tokenizer-diagnostics again, or install openvino-genai in the examined environment."
            )
        return Genai(ours, version, is_ours=True)

    def _start(self) -> None:
        command = [self.python, str(LAUNCHER), "engine.process"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._variables)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # Replies still to come: to the latest request, and to earlier ones that nobody waits for.
        self._unread = self._unwanted = 0
        # What this engine has compiled and run once, so that slowness there can only be a hang.
        self.warm: set[Any] = set()
        threading.Thread(target=read_replies, args=(self._process.stdout, self._replies), daemon=True).start()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=write_requests, args=(self._process.stdin, self._requests), daemon=True).start()

    def restart(self) -> None:
        self._process.kill()
        self._process.wait()
        self._requests.put(None)
        self._start()

    def ask(self, method: str, *arguments: Any, seconds: float = SETUP_SECONDS, retry: bool = True) -> Any:
        """A crash or a hang is returned only if a fresh engine does it too, unless `retry` is false."""
        reply = next(self.stream(method, *arguments, limits=[seconds]))
        if not retry or not stopped(reply):
            return reply
        again = next(self.stream(method, *arguments, limits=[max(seconds, SETUP_SECONDS / 2)]))
        if not stopped(again):
            self.accidents.append(reply)
        return again

    def tell(self, method: str, *arguments: Any) -> None:
        """Work that the engine does in the background."""
        self.stream(method, *arguments, limits=[SETUP_SECONDS])

    def revive(self) -> None:
        """An engine that died while it had nothing to do is nobody's fault."""
        if self._process.poll() is not None:
            self.restart()

    def stream(self, method: str, *arguments: Any, limits: list[float]) -> Iterator[Any]:
        """Sends the request now; the replies, one for each limit, stop early after a crash or a hang."""
        self.revive()
        self._unwanted += self._unread
        self._unread = len(limits)
        # A paused engine does not read, so a large request is sent from another thread.
        self._requests.put(pickle.dumps((method, arguments, limits)))
        return self._replies_within(limits)

    def _replies_within(self, limits: list[float]) -> Iterator[Any]:
        for seconds in limits:
            reply = self._next(seconds)
            yield reply
            if stopped(reply):
                return

    def _next(self, seconds: float) -> Any:
        hang = Failure("hang", f"no result after {seconds:.0f} s")
        while True:
            try:
                reply = self._replies.get(timeout=SETUP_SECONDS if self._unwanted else seconds * _PATIENCE)
            except queue.Empty:
                self.restart()
                return hang
            if reply is GONE:
                return self._after_death(hang)
            if not self._unwanted:
                self._unread -= 1
                if isinstance(reply, Failure) and machine.refusal_in(reply.message):
                    raise machine.MachineError(reply.message)
                return reply
            self._unwanted -= 1

    def _after_death(self, hang: Failure) -> Failure:
        self._process.kill()
        code = self._process.wait()
        self.restart()
        if code == timer.RAN_OUT:
            return hang
        # A kill comes from outside. Any other death may follow from memory that an op had damaged.
        is_killed = sys.platform != "win32" and code == -signal.SIGKILL
        if is_killed and self._was_killed:
            raise machine.MachineError("it killed the graph's process twice, as it does when memory runs out")
        self._was_killed |= is_killed
        self.memory_damaged |= not is_killed
        return Failure("crash", f"the process died ({describe_exit(code)})")

    def run_op(self, op: Op, fed: list[Array]) -> list[Array] | Failure:
        """The real op, alone, on these inputs."""
        if op not in self._keys:
            self._keys[op] = next(self._next_key)
        key, seconds = self._keys[op], time_limit(sum(array.size for array in fed))
        outputs = self.ask("run_op", key, None, fed, seconds=seconds)
        return self.ask("run_op", key, op, fed, seconds=seconds + HANG_SECONDS) if outputs is None else outputs


@dataclass(frozen=True)
class Genai:
    """OpenVINO GenAI, in the engine that has it."""

    runner: Runner
    version: str
    is_ours: bool

    def takes(self, name: str) -> bool:
        """Whether this release has an option of `encode`, a method of `Tokenizer`, or a class."""
        return self.runner.ask("genai_takes", name) is True

    def call(
        self,
        path: str,
        function: Callable[..., Any],
        calls: Sequence[Any],
        pair: bool = False,
        seconds: float = SETUP_SECONDS,
    ) -> list[Any]:
        """`function(tokenizer, *arguments)` for each tuple of `calls`: its result, or a `Failure`.

        `path` is an export's folder or a GGUF file. `function` is a module's own, and both ways only plain data travel.
        """
        return self._each(("genai", path, pair, function), calls, seconds)

    def call_pipeline(self, staging: Staging, calls: Sequence[Any]) -> list[Any]:
        return self._each(("pipeline", staging), calls, SETUP_SECONDS)

    def _each(self, request: tuple[Any, ...], calls: Sequence[Any], seconds: float) -> list[Any]:
        replies: list[Any] = []
        while left := calls[len(replies) :]:
            replies += self.runner.stream(*request, left, limits=[seconds] * len(left))
            if stopped(replies[-1]):  # It counts only if a fresh engine does it too.
                replies[-1] = self.runner.ask(*request, [calls[len(replies) - 1]], seconds=seconds, retry=False)
        return replies


def stopped(reply: Any) -> bool:
    """Whether the engine crashed or hung."""
    return isinstance(reply, Failure) and reply.symptom != "exception"


def write_requests(stream: IO[bytes], requests: queue.SimpleQueue[bytes | None]) -> None:
    with contextlib.suppress(OSError), stream:  # A dead engine shows when its reply is read.
        for request in iter(requests.get, None):
            stream.write(request)
            stream.flush()


def read_replies(stream: IO[bytes], replies: queue.SimpleQueue[Any]) -> None:
    with stream, contextlib.suppress(Exception):  # The end of the stream, or a reply cut short by a crash.
        next(line for line in stream if channel.MARK in line)
        while True:
            replies.put(pickle.load(stream))
    replies.put(GONE)
