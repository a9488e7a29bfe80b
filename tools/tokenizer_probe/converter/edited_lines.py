"""Finds the converter's lines that were edited since a report was saved, and notes which of them a conversion runs."""

from __future__ import annotations

import contextlib
import difflib
import inspect
import sys
import zlib
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from .. import converter

_DIGITS = 4
# A worker holds one converter, so these last as long as it does. Each is a file's path and a line's number.
_watched: dict[CodeType, bool] = {}
_edited: set[tuple[str, int]] = set()
_ran: set[tuple[str, int]] = set()
# By their place in the converter's repository.
_edited_files: set[str] = set()


def digests() -> dict[str, str]:
    """For each of the converter's files, a few digits for each line."""
    found = {}
    for path in sorted(converter.folder().rglob("*.py")):
        lines = path.read_bytes().splitlines()
        found[converter.relative(str(path))] = "".join(f"{zlib.crc32(line):08x}"[:_DIGITS] for line in lines)
    return found


def watch(before: dict[str, str]) -> bool:
    """`before` is what `digests` gave. Returns whether any of the lines is watched only from now on."""
    known = len(_edited)
    now = digests() if before else {}
    for path in converter.folder().rglob("*.py"):
        name = converter.relative(str(path))
        if now.get(name, "") != before.get(name, ""):
            _edited_files.add(name)
            changed = _changed(before.get(name, ""), now.get(name, ""))
            with contextlib.suppress(SyntaxError):  # In a file that nothing imports.
                code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
                _edited.update((str(path), line) for line in _lines_of_functions(code) if line in changed)
    _watched.clear()
    return len(_edited) > known


def is_edited(file: str) -> bool:
    return file in _edited_files


def untested() -> list[str]:
    return [f"{converter.relative(path)}:{line}" for path, line in sorted(_edited - _ran)]


def _changed(before: str, now: str) -> set[int]:
    old, new = ([text[at : at + _DIGITS] for at in range(0, len(text), _DIGITS)] for text in (before, now))
    changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return {line + 1 for kind, _, _, start, end in changes if kind != "equal" for line in range(start, end)}


def _lines_of_functions(code: CodeType) -> Iterator[int]:
    """A module's and a class's own lines run when it is imported."""
    if code.co_flags & inspect.CO_NEWLOCALS:
        yield from (line for _, _, line in code.co_lines() if line)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _lines_of_functions(inner)


@contextlib.contextmanager
def noting() -> Iterator[None]:
    usual = sys.gettrace()
    if _edited - _ran:
        sys.settrace(_on_call)
    try:
        yield
    finally:
        sys.settrace(usual)


def _on_call(frame: FrameType, event: str, _: Any) -> Any:
    """Only a function with an edited line that has yet to run is followed, since that is slow."""
    code = frame.f_code
    if _watched.get(code) is False:
        return None
    lines = {(code.co_filename, line) for _, _, line in code.co_lines()}
    _watched[code] = not lines.isdisjoint(_edited - _ran)
    return _on_line(frame, event, None) if _watched[code] else None


def _on_line(frame: FrameType, event: str, _: Any) -> Any:
    _ran.add((frame.f_code.co_filename, frame.f_lineno))
    return _on_line
