"""Keeps a few workers warm. A worker holds one tokenizer and does one job at a time."""

import os
import threading
import time
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from tokenizer_probe.records import Installation, Setup

from . import monitor
from .worker import Stale, Worker

Result = TypeVar("Result")
_Key = tuple[str, Path, frozenset[tuple[str, str]]]

MOST_WARM = 2
# A worker and its engine use two cores.
_MOST_BUSY = max(2, (os.cpu_count() or 2) // 2)
# A job stops itself at its budget. The hard limit is for one that cannot, and fits in a client's 60 s by default.
_GRACE_SECONDS, _SHORTEST_LIMIT = 10.0, 50.0


def deadline_for(budget: float) -> float:
    return time.monotonic() + max(budget + _GRACE_SECONDS, _SHORTEST_LIMIT)


class Keeper:
    def __init__(self) -> None:
        # Worth its memory only in a process that expects more calls.
        self.keeps_a_spare = False
        self._idle: list[tuple[_Key, Worker]] = []
        self._lock = threading.Lock()
        self._busy = threading.Semaphore(_MOST_BUSY)

    def run(
        self,
        python: str,
        workspace: Path,
        job: tuple[str, Setup | None, float, bool, tuple[Any, ...]],
        result: type[Result],
        deadline: float | None = None,
    ) -> tuple[Result, Installation]:
        # pytest renames this variable at every test, which would leave a caller's suite with no warm worker.
        variables = frozenset(item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST")
        key: _Key = (python, workspace, variables)
        while not self._busy.acquire(timeout=0.1):
            monitor.current().stop_if_cancelled()
        try:
            # The clock starts after the wait, or a call in a queue would have less time than one made alone.
            value, installation = self._ask(key, job, deadline or deadline_for(job[2]))
        finally:
            self._busy.release()
        return TypeAdapter(result).validate_python(value), installation

    def _ask(self, key: _Key, job: tuple[Any, ...], deadline: float) -> tuple[Any, Installation]:
        setup = job[1]
        while True:
            worker = self._take(key, setup)
            try:
                value = worker.ask(job, deadline)
            except BaseException as error:
                worker.child.end()
                if not isinstance(error, Stale):
                    raise
            else:
                assert worker.installation
                worker.setup = setup or worker.setup
                self._put_back(key, worker)
                return value, worker.installation

    def _take(self, key: _Key, setup: Setup | None) -> Worker:
        with self._lock:
            for wanted in (setup, None):
                for entry in list(self._idle):
                    if entry[0] == key and entry[1].setup == wanted:
                        self._idle.remove(entry)
                        if entry[1].child.process.poll() is None:
                            return entry[1]
                        entry[1].child.end()
        monitor.current().progress("Starting a worker")
        return Worker(key[0], key[1])

    def _put_back(self, key: _Key, worker: Worker) -> None:
        with self._lock:
            self._idle.append((key, worker))
            if self.keeps_a_spare and not any(each == key and not idle.setup for each, idle in self._idle):
                self._idle.append((key, Worker(key[0], key[1])))
            for each, idle in self._idle:
                # A model's own code runs only during a call that asked for it.
                if (
                    each == key
                    and not idle.setup
                    and worker.setup
                    and not worker.setup.arguments.get("trust_remote_code")
                ):
                    idle.preload(worker.setup)
            loaded = [entry for entry in self._idle if entry[1].setup]
            spare = [entry for entry in self._idle if not entry[1].setup]
            surplus = loaded[:-MOST_WARM] + spare[:-1]
            self._idle = [entry for entry in self._idle if entry not in surplus]
        for _, idle in surplus:
            idle.child.end()


KEEPER = Keeper()
