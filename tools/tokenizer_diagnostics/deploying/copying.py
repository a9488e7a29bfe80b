"""Copies and compares files that may be many gigabytes, with progress and a way to cancel."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from reflink_copy import reflink

from ..errors import DiagnosisError
from ..workers import monitor

_CHUNK = 2**23


def clone(file: Path, target: Path) -> bool:
    """Whether the file system made a copy-on-write clone, which takes no time and no space."""
    try:
        # macOS would clone a link itself.
        reflink(file.resolve(), target)
    except OSError:
        target.unlink(missing_ok=True)
        return False
    _keep_permissions(file, target)
    return True


def copy(file: Path, target: Path) -> None:
    with target.open("xb") as written:
        _keep_permissions(file, target)
        for chunk in _chunks(file, "Copying"):
            written.write(chunk)


def is_same(file: Path, other: Path) -> bool:
    """In content, whether or not one is a link to the other."""
    if not os.path.isfile(other) or file.stat().st_size != other.stat().st_size:
        return False
    return file.samefile(other) or is_start_of(file, other)


def is_start_of(file: Path, other: Path) -> bool:
    if file.stat().st_size > other.stat().st_size:
        return False
    with other.open("rb") as opened:
        return all(chunk == opened.read(len(chunk)) for chunk in _chunks(file, "Comparing"))


def is_link(file: Path) -> bool:
    """Symbolic or hard: either way, a write under another name changes it."""
    return file.is_symlink() or (file.is_file() and file.stat().st_nlink > 1)


def bytes_in(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def has_room(folder: Path, needed: int) -> bool:
    usage = shutil.disk_usage(folder)
    return needed <= usage.free or not usage.total  # Some network drives do not tell.


def require_room(folder: Path, needed: int) -> None:
    if not has_room(folder, needed):
        raise DiagnosisError(
            f"There is not enough space in {folder}: the export's files need {_amount(needed)}, and "
            f"{_amount(shutil.disk_usage(folder).free)} is free. Nothing was written. Free some space, or choose an "
            "output on another drive."
        )


def _chunks(file: Path, doing: str) -> Iterator[bytes]:
    size = file.stat().st_size
    with file.open("rb") as opened:
        while chunk := opened.read(_CHUNK):
            monitor.current().stop_if_cancelled()
            if size > _CHUNK:
                monitor.current().progress(f"{doing} {file.name}: {opened.tell() / size:.0%} of {_amount(size)}")
            yield chunk


def _keep_permissions(file: Path, target: Path) -> None:
    """A private file stays private. A read-only one does not: Windows would refuse to replace it."""
    with contextlib.suppress(OSError):  # Not every file system has permissions.
        target.chmod(file.stat().st_mode & 0o777 | stat.S_IRUSR | stat.S_IWUSR)


def _amount(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
