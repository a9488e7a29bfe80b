"""Takes each model through its tasks, several at once, and redoes only what has changed."""

import contextlib
import contextvars
import hashlib
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from tokenizer_probe.exports import INDEX_FILE
from tokenizer_probe.hub import OTHER_FOLDERS
from tokenizer_probe.records import CONVERTER_FLAGS
from tokenizer_probe.support.wording import error_text

from ..calls.call import Call, seconds_until
from ..diagnosing import add_reproducers
from ..errors import DiagnosisError
from ..inputs.files import children, locate
from ..results.report import Report
from ..results.saving import open_report, save_report
from ..workers import monitor
from ..workers.keeper import Keeper
from . import tasks
from .changes import causes_in, compare_sides, lost_diagnosis
from .entries import Entry
from .places import ClusterLost, Place
from .store import DIAGNOSED, ModelRecord, Store

# Far more than a model needs, so that a busy machine does not cut a search short.
_SECONDS_FOR_A_MODEL = 900.0
# With less than this left of the call's time, no further model is begun.
_SECONDS_TO_BEGIN = 15.0
_SECONDS_TO_STOP = 2.0
# A hub model's files cannot be seen without loading it, so it is taken to be unchanged for this long.
_HUB_SECONDS = 24 * 3600


class Survey:
    def __init__(
        self, entries: list[Entry], store: Store, place: Place, base_venv: str | None, deadline: float
    ) -> None:
        self.entries, self.store, self.place, self.base_venv, self.deadline = entries, store, place, base_venv, deadline
        self._seconds = deadline - time.monotonic()
        self._warm: list[Keeper] = []
        self.head: tasks.ConverterIdentity | None = None
        self.base: tasks.ConverterIdentity | None = None
        # The models whose record is of this run's converters.
        self.current: set[str] = set()
        self._first_with: dict[str, Entry] = {}
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._stopped = threading.Event()
        self._errors: list[BaseException] = []

    def run(self) -> None:
        try:
            self._identify()
        finally:
            self._warm.append(tasks.take_keeper())
        queue = deque(self._left_to_do())
        first = set(map(id, list(queue)[: self.place.slots]))
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(self._work, queue, first), daemon=True)
            for _ in range(min(self.place.slots, len(queue)))
        ]
        try:
            for thread in threads:
                thread.start()
            while any(thread.is_alive() for thread in threads):
                monitor.current().stop_if_cancelled()
                time.sleep(0.05)
        finally:
            self._stopped.set()
            for thread in threads:
                thread.join(_SECONDS_TO_STOP)
            for unused in self._warm:
                unused.close()
        if self._errors:
            raise self._errors[0]

    def _identify(self) -> None:
        arguments = {name: self.entries[0].arguments.get(name) for name in ("model_id", "venv", "library", "workspace")}
        self.head = self.place.run(tasks.identify, arguments)
        self.base = self.place.run(tasks.identify, self._on_base(arguments)) if self.base_venv else None

    def _on_base(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments | {"venv": self.base_venv, "library": None}

    def _converters(self, entry: Entry) -> str:
        arguments = {name: value for name, value in self._arguments(entry).items() if name != "time_budget"}
        parts = [self.head, self.base, metadata.version("tokenizer-diagnostics"), sorted(arguments.items())]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _left_to_do(self) -> list[Entry]:
        """Models that were never tried come before those that failed, so that a series of short calls gets on."""
        untried, again = [], []
        for entry in self.entries:
            record = self.store.read(entry)
            if not record or (record.converters, record.files) != (self._converters(entry), _files_of(entry)):
                untried.append(entry)
                continue
            if not self._lacks_the_base(record):
                self.current.add(entry.file_name)
            is_recent = record.is_local or time.time() - self.store.written_at(entry) < _HUB_SECONDS
            if record.is_settled and is_recent and self.store.report_path(entry).is_file():
                self._first_with.setdefault(record.fingerprint, entry)
            else:
                again.append(entry)
        return untried + again

    def _work(self, queue: deque[Entry], first: set[int]) -> None:
        outer = monitor.current()
        # The first thread to start goes on with the workers that identified the converters.
        with contextlib.suppress(IndexError):
            tasks.give_keeper(self._warm.pop())
        try:
            while not self._stopped.is_set():
                try:
                    entry = queue.popleft()
                except IndexError:
                    return
                if id(entry) not in first and self.deadline - time.monotonic() < _SECONDS_TO_BEGIN:
                    return
                outer.progress(f"{len(self.current)} of {len(self.entries)} models done; now {entry.model_id}")
                with monitor.monitored(monitor.Monitor(cancelled=self._stopped)):
                    self._settle(entry, had_the_whole_call=id(entry) in first)
        except BaseException as error:
            self._errors.append(error)
            self._stopped.set()
        finally:
            tasks.keeper().close()

    def _settle(self, entry: Entry, had_the_whole_call: bool) -> None:
        files = _files_of(entry)
        record = ModelRecord(model_id=entry.model_id, flags=entry.flags, is_local=bool(files), status="error")
        record.converters, record.files = self._converters(entry), files
        old = self.store.read(entry)
        goes_on = bool(old and (old.converters, old.files) == (record.converters, files) and self._lacks_the_base(old))
        with _noting_errors(record):
            record = old if old and goes_on else self._examine(entry, record)
        if self._lacks_the_base(record) and (goes_on or self.deadline - time.monotonic() > _SECONDS_TO_BEGIN):
            record.base_status = "error"
            # The head's reason stays, whatever becomes of the base.
            with _noting_errors(record.model_copy()):
                before, _ = self.place.run(tasks.diagnose, self._on_base(self._timed(entry)), False)
                record.base_status = before.status
            if record.base_status in DIAGNOSED:
                record.sightings.append(lost_diagnosis(record))
        monitor.current().stop_if_cancelled()
        # What the end of this call cut short is for the next call, and is no result.
        ran_out = not record.is_settled and self.deadline - time.monotonic() < _SECONDS_TO_BEGIN
        if ran_out and record.fingerprint and had_the_whole_call and self._seconds > 2 * _SECONDS_TO_BEGIN:
            record.reason, ran_out = "It needs more than the whole `time_budget`. Raise that.", False
        if not (ran_out and record.fingerprint):
            self.store.write(entry, record)
            if not self._lacks_the_base(record):
                self.current.add(entry.file_name)

    def _lacks_the_base(self, record: ModelRecord) -> bool:
        """A model that the head cannot diagnose has regressed if the base can, so it is left until that is known."""
        return bool(self.base_venv) and not record.is_diagnosed and record.base_status is None

    def _timed(self, entry: Entry) -> dict[str, Any]:
        seconds = min(_SECONDS_FOR_A_MODEL, seconds_until(self.deadline))
        return self._arguments(entry) | {"time_budget": seconds}

    def _arguments(self, entry: Entry) -> dict[str, Any]:
        """A folder with graphs is examined as an export, unless it is two converters that are compared."""
        return entry.arguments if self.base_venv else entry.arguments | {"exported": None}

    def _examine(self, entry: Entry, record: ModelRecord) -> ModelRecord:
        run = self.place.run
        record.fingerprint = hashlib.sha256(run(tasks.fingerprint, self._timed(entry)).encode()).hexdigest()
        with self._turns[record.fingerprint]:
            old = self.store.read(entry)
            is_unchanged = old and (old.converters, old.fingerprint) == (record.converters, record.fingerprint)
            if old and is_unchanged and old.is_settled and self.store.report_path(entry).is_file():
                return old.model_copy(update={"files": record.files})
            if twin := self._first_with.get(record.fingerprint):
                return self._copy(twin, entry, record)
            record = self._diagnose(entry, record)
            if record.is_settled:
                self.store.write(entry, record)
                self._first_with[record.fingerprint] = entry
            return record

    def _diagnose(self, entry: Entry, record: ModelRecord) -> ModelRecord:
        run = self.place.run
        report, examples = run(tasks.diagnose, self._timed(entry), True)
        report.request.time_budget = None
        save_report(self.store.report_path(entry), report)
        record.status, record.groups, record.sightings = (
            report.status,
            examples.by_group,
            causes_in(report, examples),
        )
        out_of_time = any(check.out_of_time for check in report.checked)
        if report.status == "inconclusive" or out_of_time:
            record.reason = report.description if report.status == "inconclusive" else "Its search ran out of time."
        elif self.base_venv:
            record.base_status = "error"
            try:
                before, its_examples = run(tasks.diagnose, self._on_base(self._timed(entry)), False)
            except ClusterLost:
                raise
            except DiagnosisError as error:
                raise DiagnosisError(f"With base_venv: {error}") from None
            record.base_status = before.status
            if before.status == "inconclusive":
                raise DiagnosisError(f"With base_venv: {before.description}")
            record.sightings, record.reason = compare_sides(
                record.sightings,
                causes_in(before, its_examples),
                lambda job: run(tasks.do, self._timed(entry), job),
                lambda job: run(tasks.do, self._on_base(self._timed(entry)) | _unlike(report, before), job),
            )
        return record

    def _copy(self, twin: Entry, entry: Entry, record: ModelRecord) -> ModelRecord:
        """The report of an identical tokenizer, under this model's name."""
        theirs = self.store.read(twin)
        report, is_own = open_report(self.store.report_path(twin))
        assert theirs
        call = Call(self._arguments(entry))
        report.model_id, report.model_path, report.request = entry.model_id, call.model_path, call.request
        add_reproducers(call, report)
        save_report(self.store.report_path(entry), report, is_own)
        shared = {name: getattr(theirs, name) for name in ("status", "base_status", "sightings", "groups")}
        return record.model_copy(update=shared | {"same_as": twin.model_id})


@contextlib.contextmanager
def _noting_errors(record: ModelRecord) -> Iterator[None]:
    """Whatever one model does, the others still run."""
    try:
        yield
    except ClusterLost:
        raise
    except Exception as error:
        record.reason = str(error) if isinstance(error, DiagnosisError) else error_text(error)


def _unlike(head: Report, base: Report) -> dict[str, Any]:
    """Releases have different defaults, so the base is called with the head's."""
    options = ((name, getattr(head.options, name), getattr(base.options, name)) for name in CONVERTER_FLAGS)
    return {name: ours for name, ours, theirs in options if None not in (ours, theirs) and ours != theirs}


def _files_of(entry: Entry) -> str:
    """A digest of a local model's files as they are listed; empty for a hub model."""
    path = locate(entry.model_id, Path(entry.arguments["workspace"]))
    if not os.path.exists(path):
        return ""
    folder = path / (entry.arguments.get("subfolder") or "") if os.path.isdir(path) else path.parent
    files = _settings_in(folder)
    if os.path.isfile(folder / INDEX_FILE):
        files += [file for part in children(folder) for file in _settings_in(part)]
    if os.path.isfile(path):
        with contextlib.suppress(DiagnosisError):  # A configuration names other files, which may lie anywhere.
            files += [each for each in map(Path, Call(entry.arguments).setup.watched) if each not in files]
    return hashlib.sha256(tasks.listing_of(files).encode()).hexdigest()


def _settings_in(folder: Path) -> list[Path]:
    """Its files, and those of the folders that belong to a model, such as that of its named templates."""
    inner = [each for each in children(folder) if OTHER_FOLDERS.fullmatch(each.name)]
    return [*children(folder), *(file for each in inner for file in children(each))]
