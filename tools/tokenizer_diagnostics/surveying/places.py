"""Where a survey's tasks run: on this machine, or on a Dask cluster."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tokenizer_probe.support.wording import error_text, quote

from ..errors import DiagnosisError
from ..workers import monitor

_CONNECTING_SECONDS = 10
# For workers that are still starting, or starting again.
_WAITING_SECONDS = 30


class ClusterLost(DiagnosisError):
    """It ends the survey, and is no model's result."""


@dataclass(frozen=True)
class Place:
    """`run(task, *arguments)` returns the task's result. `slots` of them can run at once."""

    run: Callable[..., Any]
    slots: int


@contextlib.contextmanager
def place_for(jobs: int | None, scheduler: str | None, deadline: float) -> Iterator[Place]:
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

    with client:
        cluster = _Cluster(client, scheduler, deadline)
        slots = cluster.wait_for_workers()
        yield Place(cluster.run, jobs or slots)


@dataclass(frozen=True)
class _Cluster:
    client: Any
    address: str
    deadline: float

    def run(self, task: Callable[..., Any], *arguments: Any) -> Any:
        import distributed

        # Dask runs a task again if its worker is lost, and a result is fetched as soon as it is there.
        with self._in_touch():
            future = self.client.submit(_apply, _Packed(task, arguments), pure=False)
            while not future.done():
                self.wait_for_workers()
                with contextlib.suppress(TimeoutError):
                    future.exception(timeout=1)
            if (error := future.exception()) is None:
                return future.result()
        if isinstance(error, distributed.KilledWorker):
            raise DiagnosisError("Several Dask workers died while they ran it.")
        raise error

    def wait_for_workers(self) -> int:
        """Returns how many tasks they can run at once."""
        ends = min(time.monotonic() + _WAITING_SECONDS, self.deadline)
        while True:
            monitor.current().stop_if_cancelled()
            with self._in_touch():
                if slots := sum(self.client.nthreads().values()):
                    return slots
            if time.monotonic() > ends:
                raise ClusterLost(
                    f"The scheduler at {quote(self.address)} has no workers. Start some with `dask worker`, and run "
                    "the same survey again to go on."
                )
            monitor.current().progress("Waiting for a Dask worker")
            time.sleep(0.2)

    @contextlib.contextmanager
    def _in_touch(self) -> Iterator[None]:
        try:
            yield
        except DiagnosisError:
            raise
        except Exception as error:  # Dask has many ways to say so.
            raise ClusterLost(
                f"The Dask scheduler at {quote(self.address)} was lost ({error_text(error, 120)}). Start it, and run "
                "the same survey again to go on."
            ) from None


class _Packed:
    """Dask would look inside lists, dicts and dataclasses for tasks of its own."""

    def __init__(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.task, self.arguments = task, arguments


def _apply(packed: _Packed) -> Any:
    return packed.task(*packed.arguments)
