"""Hands any number of rows, from any number of files, to a worker through a file, so that no process holds them."""

import glob
import itertools
import os
import pickle
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_probe.records.auditing import BadRows

from ..errors import DiagnosisError
from ..workers import monitor
from .files import locate
from .rows import Columns, Row, read_rows
from .sources import STANDARD_INPUT, Unreadable

_ROWS_IN_A_CHUNK = 4096
_CHARACTERS_IN_A_CHUNK = 1_000_000
MOST_GROUPS = 10_000
# What lies beside the shards of a data set.
_NO_SHARD = re.compile(r"(?i)[._].*|.*\.md|(readme|license)(\.txt)?|dataset_infos?\.json")


@dataclass
class Spool:
    path: Path
    files: int
    rows: int = 0
    columns: tuple[str, ...] | None = None
    bad: BadRows = field(default_factory=BadRows)
    # False if time ran out before the end of the data.
    is_whole: bool = True


def find_shards(data: str, workspace: Path, ours: Collection[Path | None] = ()) -> list[Path]:
    """`data` is "-", a file, a folder or a pattern. `ours` are this call's other files, which are no data."""
    path = STANDARD_INPUT if data == "-" else locate(data, workspace)
    if path is STANDARD_INPUT or not (os.path.isdir(path) or (re.search(r"[*?[]", data) and not os.path.exists(path))):
        return [path]
    if os.path.isdir(path):
        names = glob.glob("**", root_dir=path, recursive=True)
        found = [path / name for name in names if not any(map(_NO_SHARD.fullmatch, Path(name).parts))]
    else:
        found = [
            locate(name, workspace) for name in glob.glob(os.path.expanduser(data), root_dir=workspace, recursive=True)
        ]
    if shards := sorted(each for each in found if not os.path.isdir(each) and each not in ours):
        return shards
    raise DiagnosisError(f"There is no file of rows at {path}. Check the path; a relative one starts at `workspace`.")


def spool_rows(shards: list[Path], named: Columns, target: Path, deadline: float) -> Spool:
    spool = Spool(target, len(shards))
    groups: set[str | None] = set()
    root = os.path.commonpath(shards)
    with target.open("wb") as file:
        for shard, chunk in ((each, chunk) for each in shards for chunk in _chunks(read_rows(each, named))):
            monitor.current().stop_if_cancelled()
            if spool.rows and time.monotonic() > deadline:
                spool.is_whole = False
                break
            name = shard.relative_to(root).as_posix() if len(shards) > 1 else None
            good = _enter(spool, shard, name, chunk)
            groups.update(row.group for row in good)
            if len(groups) > MOST_GROUPS:
                raise DiagnosisError(f"group_by has over {MOST_GROUPS:,} values. Choose a column with fewer.")
            # Protocol 4 is one that every interpreter that the probe supports can read.
            pickle.dump((name, [row[:3] for row in good]), file, protocol=4)
            monitor.current().progress(f"Reading rows: {spool.rows:,}")
    if not spool.rows:
        why = f"; {spool.bad.first[0].sentence}" if spool.bad.first else ""
        raise DiagnosisError(f"{root} has no row of text{why}. Check the file and `column`.")
    return spool


def _enter(spool: Spool, shard: Path, name: str | None, chunk: list[Row]) -> list[Row]:
    """Returns the rows that can be compared."""
    columns = chunk[0].columns
    if spool.columns is not None and spool.columns[:1] != columns[:1]:
        raise DiagnosisError(
            f"{shard} has its text in another column than the files before it. Pass a pattern that matches only the "
            "shards, such as 'data/*.jsonl', or audit each kind of file on its own."
        )
    spool.columns = tuple(dict.fromkeys((*(spool.columns or ()), *columns)))
    good = []
    for row in chunk:
        if isinstance(row.value, Unreadable):
            spool.bad.add(row.number, row.value.reason, name)
        else:
            good.append(row)
    spool.rows += len(good)
    return good


def _chunks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while True:
        chunk, characters = [], 0
        for row in itertools.islice(rows, _ROWS_IN_A_CHUNK):
            chunk.append(row)
            characters += len(str(row.value))
            if characters > _CHARACTERS_IN_A_CHUNK:
                break
        if not chunk:
            return
        yield chunk
