"""Keeps a few workers warm. A worker holds one tokenizer and does one job at a time."""

import dataclasses
import functools
import os
import threading
import time
from typing import Any

from pydantic import TypeAdapter

from tokenizer_probe.records import Installation, Setup
from tokenizer_probe.records.jobs import Order

from . import monitor
from .converter import Converter
from .worker import Stale, Worker, WorkerLost

MOST_WARM = 2
_MOST_TOKENIZERS_EACH = 25
# A worker and its engine use two cores.
_MOST_BUSY = max(2, (os.cpu_count() or 2) // 2)
# A job stops itself at its budget. The hard limit is for one that cannot, and fits in a client's 60 s by default.
_GRACE_SECONDS, _SHORTEST_LIMIT = 10.0, 50.0


def deadline_for(budget: float) -> float:
    return time.monotonic() + max(budget + _GRACE_SECONDS, _SHORTEST_LIMIT)


class Keeper:
    def __init__(self, reuses_workers: bool = False) -> None:
        """With `reuses_workers`, a worker always goes on to the next tokenizer, which saves its imports."""
        self.reuses_workers = reuses_workers
        # Worth its memory only in a process that expects more calls.
        self.keeps_a_spare = False
        self._idle: list[Worker] = []
        self._lock = threading.Lock()
        self._busy = threading.Semaphore(_MOST_BUSY)

    def run(self, converter: Converter, order: Order) -> tuple[Any, Installation]:
        assert order.job
        while not self._busy.acquire(timeout=0.1):
            monitor.current().stop_if_cancelled()
        try:
            # The clock starts after the wait, or a call in a queue would have less time than one made alone.
            value, installation = self._ask_twice(converter, order, deadline_for(order.seconds))
        finally:
            self._busy.release()
        return _adapter(order.job.returns).validate_python(value), installation

    def start_early(self, converter: Converter) -> None:
        """Lets a worker do its slow imports while the caller is still preparing the job."""
        with self._lock:
            if all(worker.converter != converter for worker in self._idle):
                monitor.current().progress("Starting a worker")
                self._idle.append(Worker(converter))

    def _ask_twice(self, converter: Converter, order: Order, deadline: float) -> tuple[Any, Installation]:
        """A worker can be lost by accident, so a second one does the job again."""
        try:
            return self._ask(converter, order, deadline)
        except WorkerLost as lost:
            if not lost.is_worth_retrying:
                raise
            first = lost
        # The original gets texts in bulk. Given one at a time, it shows which one did it.
        one_by_one = first.activity.party == "original" and len(first.activity.texts) != 1
        try:
            return self._ask(converter, dataclasses.replace(order, one_by_one=one_by_one), deadline)
        except WorkerLost as again:
            in_the_same_place = again.is_worth_retrying and again.activity.party == first.activity.party
            again.recurred = in_the_same_place and not again.was_killed
            raise

    def _ask(self, converter: Converter, order: Order, deadline: float) -> tuple[Any, Installation]:
        while True:
            worker = self._take(converter, order.setup)
            try:
                value = worker.ask(order, deadline)
            except BaseException as error:
                worker.child.end()
                if not isinstance(error, Stale):
                    raise
            else:
                assert worker.installation
                worker.tokenizers_loaded += order.setup not in (None, worker.setup)
                worker.setup = order.setup or worker.setup
                self._put_back(worker)
                return value, worker.installation

    def _take(self, converter: Converter, setup: Setup | None) -> Worker:
        with self._lock:
            ours = [each for each in self._idle if each.converter == converter]
            fitting = [each for wanted in (setup, None) for each in ours if each.setup == wanted]
            # The one that was used longest ago would be ended anyway, to make room.
            is_full = sum(bool(each.setup) for each in self._idle) >= MOST_WARM
            others = ours if self.reuses_workers else ours[:1] if is_full else []
            for worker in dict.fromkeys(fitting + others if setup else fitting):
                self._idle.remove(worker)
                if worker.child.is_usable() and (worker in fitting or _can_go_on(worker)):
                    return worker
                worker.child.end()
        monitor.current().progress("Starting a worker")
        return Worker(converter)

    def _put_back(self, worker: Worker) -> None:
        with self._lock:
            self._idle.append(worker)
            if self.keeps_a_spare:
                self._prepare_a_spare(worker)
            loaded = [each for each in self._idle if each.setup]
            spare = [each for each in self._idle if not each.setup]
            surplus = loaded[:-MOST_WARM] + spare[:-1]
            self._idle = [each for each in self._idle if each not in surplus]
        for each in surplus:
            each.child.end()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for each in idle:
            each.child.end()

    def _prepare_a_spare(self, like: Worker) -> None:
        spare = next((each for each in self._idle if each.converter == like.converter and not each.setup), None)
        if not spare:
            spare = Worker(like.converter)
            self._idle.append(spare)
        # A model's own code runs only during a call that asked for it.
        if like.setup and not like.setup.arguments.get("trust_remote_code"):
            spare.preload(like.setup)


def _can_go_on(worker: Worker) -> bool:
    """Libraries keep a little of each tokenizer, and a model's own code may have changed anything."""
    ran_remote_code = worker.setup and worker.setup.arguments.get("trust_remote_code")
    return worker.tokenizers_loaded < _MOST_TOKENIZERS_EACH and not ran_remote_code


@functools.cache
def _adapter(result: Any) -> TypeAdapter[Any]:
    return TypeAdapter(result)


KEEPER = Keeper()
