"""A process's private pipes, and what a worker tells the server while it works."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal

# An interpreter can print while it starts, before the pipes are private. Only what follows this mark is ours.
MARK = b"\x00tokenizer-probe\x00"
MEMORY_VARIABLE = "TOKENIZER_DIAGNOSTICS_MEMORY_MB"
LIBRARY_VARIABLE = "OV_TOKENIZER_PREBUILD_EXTENSION_PATH"
# How the server tells a worker of its own interpreter, which has GenAI.
OUR_PYTHON_VARIABLE = "TOKENIZER_PROBE_OUR_PYTHON"
# The interpreter that runs exports, if that is not the worker's own.
RUNTIME_VARIABLE = "TOKENIZER_PROBE_RUNTIME"
# The rest of a call's time is for the step that is under way.
_PAUSING_SHARE = 0.9

Party = Literal["loading", "conversion", "original", "template", "probe"]


@dataclass
class Activity:
    """Whose code a worker is running, so that its death or silence can be laid at the right door."""

    party: Party = "probe"
    texts: list[str] = field(default_factory=list)


_replies: BinaryIO | None = None
_activity = Activity()
_steps: list[str] = []


def memory_limit(variables: Mapping[str, str]) -> int:
    """In MB, for a worker and for its engine."""
    return int(variables.get(MEMORY_VARIABLE, 4096))


def take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves the pipes off the standard streams, where a tokenizer's code could read or print into them."""
    global _replies
    requests, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, _replies


def send(event: str, value: Any = None) -> None:
    if _replies:
        message = json.dumps([event, value], default=_plain)
        _replies.write(MARK + message.encode() + b"\n")
        _replies.flush()


def _plain(record: Any) -> Any:
    if isinstance(record, set):
        return sorted(record)
    return {item.name: getattr(record, item.name) for item in dataclasses.fields(record)}


def progress(message: str) -> None:
    send("progress", ": ".join([*_steps, message]))


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    """Progress meanwhile is shown as a part of this."""
    progress(name)
    _steps.append(name)
    try:
        yield
    finally:
        _steps.pop()


@contextlib.contextmanager
def running(party: Party, texts: Sequence[str] = ()) -> Iterator[None]:
    global _activity
    outer, _activity = _activity, Activity(party, list(texts) if len(texts) <= 2 else [])
    send("activity", _activity)
    try:
        yield
    except MemoryError as error:
        vars(error).setdefault("party", party)
        raise
    finally:
        _activity = outer
        send("activity", outer)


class Budget:
    """The time that a job may take. Each phase stops at its own share, which leaves time for the later ones."""

    def __init__(self, seconds: float, one_by_one: bool = False) -> None:
        self.seconds = seconds
        # Set on a second try after the original hung or crashed, so that the guilty input is known.
        self.one_by_one = one_by_one
        self._start = time.monotonic()

    def spent(self, share: float = 1.0) -> bool:
        return time.monotonic() - self._start > self.seconds * share

    def left(self, share: float = 1.0) -> float:
        return max(self.seconds * share - (time.monotonic() - self._start), 0.0)


class PausingBudget(Budget):
    """When it is spent, the job waits for more. To the job it is spent only once no more will come."""

    def __init__(self, seconds: float, one_by_one: bool, more_seconds: Callable[[], float | None]) -> None:
        super().__init__(seconds, one_by_one)
        self._more_seconds, self.is_given_up = more_seconds, False

    def spent(self, share: float = 1.0) -> bool:
        if not self.is_given_up and super().spent(_PAUSING_SHARE):
            seconds = self._more_seconds()
            self.seconds, self._start, self.is_given_up = seconds or 0.0, time.monotonic(), seconds is None
        return self.is_given_up
