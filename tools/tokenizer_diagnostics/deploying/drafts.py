"""The hidden folder in which files are put whole before they get their names, and what a killed run leaves of it."""

import contextlib
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from tokenizer_probe.records import ENCODER_FILE

from ..errors import DiagnosisError
from ..workers import monitor
from .copying import is_start_of
from .marks import record_in

DRAFTS = ".tokenizer-diagnostics.partial"
LOCK = ".tokenizer-diagnostics.lock"
_PATIENCE_SECONDS = 5
_OLD_DRAFTS = re.compile(r"\.[a-z0-9_]{8}")
_QUIET_SECONDS = 1
_HEAD = 2**16


@contextlib.contextmanager
def drafts_in(output: Path) -> Iterator[Path]:
    """An empty folder inside `output`, for one run at a time. If nothing comes of it, no trace is left."""
    missing = [each for each in (output, *output.parents) if not os.path.lexists(each)]
    drafts = output / DRAFTS
    try:
        output.mkdir(parents=True, exist_ok=True)
        with _locked(output):
            # The system frees a lock however its holder ends, so drafts that are here now are a dead run's.
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            try:
                yield drafts
            finally:
                shutil.rmtree(drafts, ignore_errors=True)
    finally:
        for folder in missing:
            with contextlib.suppress(OSError):  # It is not empty.
                folder.rmdir()


@contextlib.contextmanager
def _locked(output: Path) -> Iterator[None]:
    lock = FileLock(output / LOCK)
    try:
        lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout as error:
        raise DiagnosisError(
            f"Another repair is writing in {output}. Wait for it to end, or choose another output."
        ) from error
    try:
        yield
    finally:
        # While it is held, so that a run that waits locks a new file. On Windows the release removes it.
        with contextlib.suppress(OSError):
            (output / LOCK).unlink()
        lock.release()


def remove_old_drafts(output: Path, sources: Collection[Path]) -> None:
    for folder in output.iterdir():
        if is_old_drafts(folder, sources) and not _is_being_written(folder):
            shutil.rmtree(folder, ignore_errors=True)


def is_old_drafts(folder: Path, sources: Collection[Path]) -> bool:
    """Whether 0.2.0 left it: a private folder with a random name, of numbered copies of `sources`.

    A user's `.versions/1` has such a name too, so the content has to show it.
    """
    if not _OLD_DRAFTS.fullmatch(folder.name) or folder.is_symlink():
        return False
    try:
        files = list(folder.iterdir())
        if not files or not all(file.name.isdecimal() and file.is_file() for file in files):
            return False
        if any(_is_our_graph_or_list(file) for file in files):
            return True
        is_private = os.name == "nt" or stat.S_IMODE(folder.stat().st_mode) & 0o077 == 0
        return is_private and all(any(is_start_of(file, source) for source in sources) for file in files)
    except OSError:
        return False


def _is_our_graph_or_list(file: Path) -> bool:
    with file.open("rb") as opened:
        head = opened.read(_HEAD)
    if head.startswith(f'{{"{ENCODER_FILE}": ['.encode()):
        return True
    return head.startswith(b"<?xml") and b'type="StringTensor' in head and record_in(file) is not None


def _is_being_written(folder: Path) -> bool:
    """0.2.0 took no lock, so a run of it that is alive shows only by its copies growing."""

    def sizes() -> dict[str, int]:
        return {file.name: file.stat().st_size for file in folder.iterdir()}

    monitor.current().progress("Removing what an earlier run left")
    try:
        before = sizes()
        time.sleep(_QUIET_SECONDS)
        return sizes() != before
    except FileNotFoundError:
        return True
