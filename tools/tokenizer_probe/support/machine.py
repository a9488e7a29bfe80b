"""Errors of the machine: no space, no memory, no permission. They say nothing about a tokenizer or a converter.

Wherever an error is about to become a result, `stop_if_at_fault` is asked first. What it raises ends the job and the
worker, so nothing computed meanwhile is remembered.
"""

from __future__ import annotations

import errno
import os
import tempfile
from pathlib import Path

_NO_MEMORY = ("MemoryError", "bad_alloc", "memory allocation of", "Failed to allocate", os.strerror(errno.ENOMEM))
_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EPERM, errno.EROFS, errno.EMFILE, errno.EIO)
# Rust and C++ pass on only the system's words. The last are Windows' and tempfile's.
_REFUSALS = (*map(os.strerror, _CODES), "Access is denied", "not enough space on the disk", "No usable temporary")
_SPARE_BYTES = 2**16


class MachineError(Exception):
    """The message is what the system said."""


def lacks_memory(said: str) -> bool:
    return any(words in said for words in _NO_MEMORY)


def refusal_in(said: str) -> str | None:
    return next((words for words in _REFUSALS if words in said), None)


def chain_of(error: BaseException) -> list[BaseException]:
    """This error and those behind it, which a library may have wrapped or raised another in place of."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    return chain


def at_fault(error: BaseException) -> MemoryError | MachineError | None:
    for each in chain_of(error):
        if isinstance(each, (MemoryError, MachineError)):
            return each
        if lacks_memory(str(each)):
            return MemoryError(str(each))
        if refusal_in(str(each)) or (isinstance(each, OSError) and each.errno in _CODES):
            return MachineError(str(each))
    return None


def stop_if_at_fault(error: BaseException) -> None:
    if found := at_fault(error):
        raise found


def check_room(folder: Path) -> None:
    """Raises unless the files in this folder had room to grow. Some releases save a cut-off graph without a word."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.seek(max((path.stat().st_size for path in folder.rglob("*")), default=0))
        file.write(os.urandom(_SPARE_BYTES))
