"""Keeps the files of the last repair that ran out of time, so that the same call can go on with it."""

import contextlib
import threading
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_probe.records.repairing import Repaired
from tokenizer_probe.support.freshness import Watch

from ..inputs.spool import Spool
from ..workers.child import scratch_folder


@dataclass
class Work:
    """`key` stands for the call's arguments, and `watch` for its files as they were."""

    key: Hashable
    scratch: Path
    files: contextlib.ExitStack
    spool: Spool | None = None
    # The result for each tokenizer that is done, by its subfolder.
    done: dict[str, Repaired] = field(default_factory=dict)
    is_unfinished: bool = False
    watch: Watch = field(default_factory=Watch)


_kept: list[Work] = []
_lock = threading.Lock()


@contextlib.contextmanager
def work_on(key: Hashable, read: Iterable[str]) -> Iterator[Work]:
    """It starts anew if anything that is `read` has changed. Its files are deleted afterwards, unless it is marked as
    unfinished."""
    with _lock:
        work = _kept.pop() if _kept and _kept[0].key == key and not _kept[0].watch.changed() else None
    if not work:
        files = contextlib.ExitStack()
        work = Work(key, files.enter_context(scratch_folder()), files)
        work.watch.add(read)
    work.is_unfinished = False
    try:
        yield work
    finally:
        finished = [work]
        if work.is_unfinished:
            with _lock:
                finished, _kept[:] = [*_kept], [work]
        for each in finished:
            each.files.close()
