"""Lets a door follow and cancel a call without an argument for that on every function."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..errors import DiagnosisError


@dataclass
class Monitor:
    progress: Callable[[str], None] = lambda message: None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise DiagnosisError("The call was cancelled.")


_current: ContextVar[Monitor] = ContextVar("monitor")


def current() -> Monitor:
    return _current.get(Monitor())


@contextlib.contextmanager
def monitored(monitor: Monitor) -> Iterator[None]:
    token = _current.set(monitor)
    try:
        yield
    finally:
        _current.reset(token)
