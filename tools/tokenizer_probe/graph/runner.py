"""The worker's handle on the engine: it turns the engine's death or silence into a value, and starts another."""

from __future__ import annotations

import contextlib
import itertools
import pickle
import queue
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .. import channel
from ..wording import describe_exit
from .ops import Array, Failure, Op

HANG_SECONDS = 5.0
HANG_SECONDS_PER_CHARACTER = 2e-5
# Starting, compiling and building a vocabulary's trie are slow without being a hang.
SETUP_SECONDS = 25.0
_GONE = object()


def time_limit(characters: int) -> float:
    return HANG_SECONDS + characters * HANG_SECONDS_PER_CHARACTER


class Runner:
    def __init__(self) -> None:
        self._keys: weakref.WeakKeyDictionary[Op, int] = weakref.WeakKeyDictionary()
        self._next_key = itertools.count()
        # An op has crashed or written where it should not, so any later result may be damage and not a fault.
        self.memory_damaged = False
        self._start()

    def _start(self) -> None:
        launcher = Path(__file__).parents[1] / "launch.py"
        command = [sys.executable, str(launcher), "graph.engine"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # Replies still to come: to the latest request, and to earlier ones that nobody waits for.
        self._unread = self._unwanted = 0
        # What this engine has compiled and run once, so that slowness there can only be a hang.
        self.warm: set[Any] = set()
        threading.Thread(target=_read, args=(self._process.stdout, self._replies), daemon=True).start()

    def restart(self) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        self._start()

    def ask(self, method: str, *arguments: Any, seconds: float = SETUP_SECONDS) -> Any:
        return next(self.stream(method, *arguments, limits=[seconds]))

    def tell(self, method: str, *arguments: Any) -> None:
        """Work that the engine does in the background."""
        self.stream(method, *arguments, limits=[SETUP_SECONDS])

    def stream(self, method: str, *arguments: Any, limits: list[float]) -> Iterator[Any]:
        """Sends the request now; the replies, one for each limit, stop early after a crash or a hang."""
        self._unwanted += self._unread
        self._unread = len(limits)
        with contextlib.suppress(OSError):  # A dead engine shows when its reply is read.
            assert self._process.stdin
            self._process.stdin.write(pickle.dumps((method, arguments)))
            self._process.stdin.flush()
        return self._replies_within(limits)

    def _replies_within(self, limits: list[float]) -> Iterator[Any]:
        for seconds in limits:
            reply = self._next(seconds)
            yield reply
            if isinstance(reply, Failure) and reply.symptom != "exception":
                return

    def _next(self, seconds: float) -> Any:
        try:
            while (reply := self._replies.get(timeout=SETUP_SECONDS if self._unwanted else seconds)) is not _GONE:
                if not self._unwanted:
                    break
                self._unwanted -= 1
        except queue.Empty:
            self.restart()
            return Failure("hang", f"no result after {seconds:.0f} s")
        if reply is _GONE:
            self.memory_damaged = True
            self._process.kill()
            ending = describe_exit(self._process.wait())
            self.restart()
            return Failure("crash", f"the process died ({ending})")
        self._unread -= 1
        return reply

    def run_op(self, op: Op, fed: list[Array]) -> list[Array] | Failure:
        """The real op, alone, on these inputs."""
        if op not in self._keys:
            self._keys[op] = next(self._next_key)
        key, seconds = self._keys[op], time_limit(sum(array.size for array in fed))
        outputs = self.ask("run_op", key, None, fed, seconds=seconds)
        return self.ask("run_op", key, op, fed, seconds=seconds + HANG_SECONDS) if outputs is None else outputs


def _read(stream: IO[bytes], replies: queue.SimpleQueue[Any]) -> None:
    with stream, contextlib.suppress(Exception):  # The end of the stream, or a reply cut short by a crash.
        next(line for line in stream if channel.MARK in line)
        while True:
            replies.put(pickle.load(stream))
    replies.put(_GONE)
