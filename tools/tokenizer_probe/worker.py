"""A worker: it imports the slow libraries, then does jobs on one tokenizer until something that it read changes."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.metadata
import os
import pickle
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from .engine import health
from .engine.runner import GenaiBroken, Runner
from .engine.saved import EngineUnusable
from .environment import folder_to_try, installation, trouble_in
from .environment.outcomes import run_programs
from .environment.wording import as_a_problem
from .exports import Export
from .records import NO_ORIGINAL, Installation, ProbeError, Setup, Unconvertible
from .records.jobs import Job, Order
from .support import channel, machine
from .support.channel import MEMORY_VARIABLE
from .support.freshness import Watch
from .support.wording import error_text


class Worker:
    def __init__(self) -> None:
        self.watch, self.converter_watch = Watch(), Watch()
        # Installing or removing a package changes its folder.
        self.watch.add(filter(None, sys.path), depth=0)
        theirs = os.environ.get(channel.RUNTIME_VARIABLE)
        self.runner = Runner(for_exports=Runner(theirs) if theirs else None)
        # It has seen an environment fail, which the caller may mend in ways that no watch would see.
        self.is_spent = False
        self.installation: Installation | None = None
        self.session: Any = None
        self._loaded: tuple[Any, Any] | None = None
        # The converter is left for the first job: it is what gets edited while a spare worker waits.
        with contextlib.suppress(Exception):
            import openvino  # noqa: F401
        try:
            from transformers import AutoTokenizer, PreTrainedTokenizerFast  # noqa: F401

            self._import_error = None
        except Exception as error:
            self._import_error = error_text(error)

    def do(self, job: Job[Any], setup: Setup | None, budget: channel.Budget) -> Any:
        self.runner.genai_was_used = False  # A job with no session, or one that raised, was not tidied after.
        self.installation = self.installation or self._examine()
        channel.send("installation", self.installation)
        try:
            self._open(job, setup)
        except Unconvertible as reason:
            from .jobs import unconvertible

            return unconvertible.answer(job, reason)
        except (ProbeError, EngineUnusable):
            if setup and setup.exported and (answered := self._blame_the_environment(job, setup)):
                return answered[0]
            raise
        if setup and self._genai_refuses(job) and (answered := self._blame_the_environment(job, setup)):
            return answered[0]
        try:
            return _module_for(job).run(self.session if setup else self.runner, budget, job)
        except GenaiBroken:
            self._blame_the_environment(job, None)
            raise

    def _open(self, job: Job[Any], setup: Setup | None) -> None:
        assert self.installation
        if self.installation.blockers:
            raise ProbeError(" ".join(self.installation.blockers))
        from .bench.session import Session

        if self.session and setup and setup != self.session.setup:
            self.session.close()
            self.session = None
        if setup and not self.session:
            # Loading mostly waits for the hub, so the engine and the job's imports get ready meanwhile.
            self.runner.tell("ready")
            self.watch.add([os.path.dirname(setup.exported)] if setup.exported else [], depth=2)
            # It must end here: of two threads that import one package, one may be given half a module.
            with ThreadPoolExecutor(1) as meanwhile:
                meanwhile.submit(_module_for, job)
                original = self.load(setup)
            self.session = Session.open(setup, self.runner, original)
        if setup and not job.makes_graphs:
            self.session.require_graphs()
        if setup and self.session.export and self.session.export.is_named_for_genai:
            _ = self.session.genai  # It raises if theirs is broken.

    def _genai_refuses(self, job: Job[Any]) -> bool:
        """A job that makes graphs with the runtime's own converter can mend that."""
        from .blame.folder import loading_failure

        session = self.session
        can_mend_it = job.makes_graphs and self.runner.for_exports is self.runner
        if can_mend_it or not session.export or not session.export.is_named_for_genai:
            return False
        return bool(loading_failure(session.saved))

    def _blame_the_environment(self, job: Job[Any], setup: Setup | None) -> tuple[Any] | None:
        """The job's answer, if it is the environment that cannot run the export. With no export that is an error."""
        from .jobs import not_runnable

        channel.progress("Trying the environment")
        path = Path(setup.exported) if setup and setup.exported else None
        export = Export.read(path.parent, path.name) if path else None
        python = self.runner.for_exports.python
        outcomes = run_programs(python, folder_to_try(export))
        trouble = trouble_in(python, export, outcomes)
        if not trouble or (trouble.cause == "package-missing" and not outcomes.passed):  # That is no runtime at all.
            return None
        self.is_spent = True
        if not export:
            raise ProbeError(as_a_problem(trouble))
        return (not_runnable.answer(job, trouble, outcomes),)

    def load(self, setup: Setup) -> Any:
        """The original does not depend on the converter, so a spare worker can load it ahead of the next edit."""
        from .bench.sketch import sketch_of
        from .original import loading

        if setup.loader == NO_ORIGINAL:
            assert setup.exported
            return sketch_of(self.runner, Path(setup.exported))
        if not self._loaded or self._loaded[0] != (setup.loader, setup.arguments):
            self._loaded = None
            self.watch.add(setup.watched)
            self._loaded = (setup.loader, setup.arguments), loading.load(setup)
            if (folder := loading.model_folder(setup)) and not setup.watched:
                self.watch.add(parent / "refs" for parent in folder.parents if (parent / "refs").is_dir())
        return self._loaded[1]

    def get_ready(self, setup: Setup) -> None:
        """What a spare worker can do of a diagnosis without the converter."""
        if setup.loader == NO_ORIGINAL:
            return
        original = self.load(setup)
        importlib.import_module(".jobs.diagnose", __package__)
        from .search.vocabulary import quick_entries

        if not setup.exported:
            original.make_copy()
        quick_entries(original)

    def _examine(self) -> Installation:
        if folder := health.converter_folder():
            self.watch.add([folder], depth=3)
            self.converter_watch.add([folder], depth=3)
        self.watch.add(filter(None, [os.environ.get("OV_TOKENIZER_PREBUILD_EXTENSION_PATH")]))
        found = installation.examine()
        if self._import_error and not found.blockers:
            mend = health.pip_install("-U", "transformers")
            found.blockers.append(f"transformers does not import ({self._import_error}). To mend it, run {mend}.")
        self.watch.add(filter(None, [found.library]))
        return found


def _module_for(job: Job[Any]) -> Any:
    return importlib.import_module(f".{job.module}", __package__)


def _limit_memory() -> None:
    """The engine inherits the limit. Where it has no effect, the server watches us both."""
    if sys.platform != "win32":
        import resource

        limit = channel.memory_limit(os.environ) * 2**20
        with contextlib.suppress(ValueError):  # A lower limit is already in force.
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class _Orders:
    """A paused job reads the next order itself, and leaves it here if it is another."""

    def __init__(self, requests: BinaryIO) -> None:
        self._requests = requests
        self._waiting: list[Order] = []

    def next(self) -> Order:
        try:
            return self._waiting.pop() if self._waiting else pickle.load(self._requests)
        except EOFError:
            os._exit(0)

    def more_seconds_for(self, order: Order, worker: Worker) -> float | None:
        channel.send("result", None)
        following = self.next()
        if (following.job, following.setup) == (order.job, order.setup) and not worker.watch.changed():
            return following.seconds
        self._waiting.append(following)
        return None


def _answer(worker: Worker, job: Job[Any], order: Order, orders: _Orders) -> None:
    budget = channel.Budget(order.seconds * order.share, order.one_by_one)
    if job.pauses:
        budget = channel.PausingBudget(order.seconds, order.one_by_one, lambda: orders.more_seconds_for(order, worker))
    try:
        event = "result", worker.do(job, order.setup, budget)
    except BaseException as error:  # A Rust panic is not an Exception.
        event = _event_for(error)
    if isinstance(budget, channel.PausingBudget) and budget.is_given_up:  # Its caller has had an answer.
        worker.is_spent |= event[0] != "result"
        worker.session.tidy()
        return
    # After an edit, line numbers and late imports would be of another converter than the one that ran.
    channel.send(*(("stale", None) if worker.converter_watch.changed() else event))
    if event[0] == "result" and worker.session:
        worker.session.tidy()
    gc.collect()


def _event_for(error: BaseException) -> tuple[str, Any]:
    limit = f"our memory limit of {channel.memory_limit(os.environ)} MB; set {MEMORY_VARIABLE} to raise it"
    machines = machine.at_fault(error)
    if isinstance(machines, MemoryError):
        party = "template" if getattr(machines, "party", None) == "template" else "probe"
        return "fault", (party, f"reached {limit}" + ("," if party == "template" else ""))
    # A ProbeError already names the file that was refused, and the next step.
    if machines and not isinstance(error, ProbeError):
        return "machine", error_text(str(machines), 200)
    if isinstance(error, EngineUnusable):
        return "fault", ("probe", f"stopped, since {error}. The cause may be {limit}")
    if isinstance(error, ProbeError) and isinstance(error.__cause__, SystemExit):
        return "fault", ("loading", f"was told to exit ({error_text(error.__cause__)})")
    if isinstance(error, ProbeError):
        return "error", str(error)
    where = traceback.extract_tb(error.__traceback__)[-2:]
    trail = " < ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in reversed(where))
    traceback.print_exception(error)
    return "fault", ("probe", f"failed ({error_text(error)} at {trail})")


def main() -> None:
    requests, _ = channel.take_pipes()
    _limit_memory()
    # A job makes millions of small objects, which the collector would walk again and again. It runs between jobs.
    gc.disable()
    # The converter asks for several at every conversion, and a change to any package ends this worker.
    importlib.metadata.version = functools.cache(importlib.metadata.version)
    worker = Worker()
    gc.freeze()
    # A thread reads the engine's replies. While it waits for its turn, the pipe is full and the engine idle.
    sys.setswitchinterval(0.0003)
    orders = _Orders(requests)
    while True:
        order = orders.next()
        if order.job is None:
            assert order.setup
            with contextlib.suppress(BaseException):  # The job that needs it will load it again, and say what failed.
                worker.get_ready(order.setup)
        elif worker.is_spent or worker.watch.changed():
            channel.send("stale")
        else:
            _answer(worker, order.job, order, orders)
