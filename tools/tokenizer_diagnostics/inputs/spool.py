"""Hands any number of rows to a worker through a file, so that neither process holds them all."""

import itertools
import pickle
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_probe.records.auditing import BadRows

from ..errors import DiagnosisError
from ..workers import monitor
from .rows import Row, read_rows

_ROWS_IN_A_CHUNK = 4096
_CHARACTERS_IN_A_CHUNK = 1_000_000
MOST_GROUPS = 10_000


@dataclass
class Spool:
    path: Path
    rows: int = 0
    bad: BadRows = field(default_factory=BadRows)
    # False if time ran out before the end of the data.
    is_whole: bool = True


def spool_rows(data: Path, column: str | None, group_by: str | None, target: Path, deadline: float) -> Spool:
    spool = Spool(target)
    groups: set[str | None] = set()
    with target.open("wb") as file:
        for chunk in _chunks(read_rows(data, column, group_by)):
            monitor.current().stop_if_cancelled()
            if spool.rows and time.monotonic() > deadline:
                spool.is_whole = False
                break
            for row in chunk:
                if row.problem:
                    spool.bad.add(row.number, row.problem)
            good = [(row.number, row.value, row.group) for row in chunk if not row.problem]
            groups.update(group for _, _, group in good)
            if len(groups) > MOST_GROUPS:
                raise DiagnosisError(f"group_by has over {MOST_GROUPS:,} values. Choose a column with fewer.")
            spool.rows += len(good)
            # Protocol 4 is one that every interpreter that the probe supports can read.
            pickle.dump(good, file, protocol=4)
            monitor.current().progress(f"Reading rows: {spool.rows:,}")
    if not spool.rows:
        why = f"; row {spool.bad.first[0].row} {spool.bad.first[0].problem}" if spool.bad.first else ""
        raise DiagnosisError(f"{data} has no row of text{why}. Check the file and `column`.")
    return spool


def _chunks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while True:
        chunk, characters = [], 0
        for row in itertools.islice(rows, _ROWS_IN_A_CHUNK):
            chunk.append(row)
            characters += len(row.value if isinstance(row.value, str) else str(row.value))
            if characters > _CHARACTERS_IN_A_CHUNK:
                break
        if not chunk:
            return
        yield chunk
