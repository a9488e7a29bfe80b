"""Tells whether anything that a warm worker has read has changed since."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

_Stamp = dict[str, tuple[int, int, int]]


class Watch:
    """Remembers files and folders. Add a path before reading it, so that no edit can fall between the two."""

    def __init__(self) -> None:
        self._stamps: dict[tuple[Path, int], _Stamp] = {}

    def add(self, paths: Iterable[str | Path], depth: int = 1) -> None:
        for path in map(Path, paths):
            self._stamps.setdefault((path, depth), _stamp(path, depth))

    def changed(self) -> bool:
        return any(_stamp(*key) != stamp for key, stamp in self._stamps.items())


def _stamp(path: Path, depth: int) -> _Stamp:
    try:
        status = path.stat()
        if not depth or not path.is_dir():
            return {str(path): (status.st_mtime_ns, status.st_ctime_ns, status.st_size)}
        stamp: _Stamp = {}
        for name in os.listdir(path):
            if name != "__pycache__":
                stamp.update(_stamp(path / name, depth - 1))
        return stamp
    except OSError:
        return {}
