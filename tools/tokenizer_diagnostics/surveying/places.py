"""Where a survey's tasks run: on this machine, or on a Dask cluster."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tokenizer_probe.wording import error_text, quote

from ..errors import DiagnosisError
from ..workers import monitor

_CONNECTING_SECONDS = 10


@dataclass(frozen=True)
class Place:
    """`run(task, *arguments)` returns the task's result. `slots` of them can run at once."""

    run: Callable[..., Any]
    slots: int


@contextlib.contextmanager
def place_for(jobs: int | None, scheduler: str | None) -> Iterator[Place]:
    if not scheduler:
        yield Place(lambda task, *arguments: task(*arguments), jobs or os.cpu_count() or 1)
        return
    try:
        import distributed
    except ImportError:
        raise DiagnosisError("scheduler needs Dask. Install this package with its `cluster` extra.") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        problem = error_text(error, 120)
        raise DiagnosisError(
            f"No Dask scheduler answers at {quote(scheduler)} ({problem}). Check the address."
        ) from None

    def run(task: Callable[..., Any], *arguments: Any) -> Any:
        # Dask runs a task again if its worker is lost, and a result is fetched as soon as it is there.
        future = client.submit(_apply, _Packed(task, arguments), pure=False)
        while True:
            monitor.current().stop_if_cancelled()
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if not client.nthreads():
                    monitor.current().progress("Waiting for a Dask worker")
            except distributed.KilledWorker:
                raise DiagnosisError("Several Dask workers died while they ran it.") from None

    with client:
        slots = sum(client.nthreads().values())
        if not slots:
            raise DiagnosisError(f"The scheduler at {quote(scheduler)} has no workers. Start some with `dask worker`.")
        yield Place(run, jobs or slots)


class _Packed:
    """Dask would look inside lists, dicts and dataclasses for tasks of its own."""

    def __init__(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.task, self.arguments = task, arguments


def _apply(packed: _Packed) -> Any:
    return packed.task(*packed.arguments)
