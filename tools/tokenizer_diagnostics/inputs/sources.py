"""Opens a file of rows, or a pipe, as records. The name gives the format."""

import contextlib
import io
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tokenizer_probe.wording import clip, error_text

from ..errors import DiagnosisError
from .delimited import read_table, seems_a_table

RowFormat = Literal["lines", "json", "jsonl", "csv", "tsv", "parquet"]
_FORMATS: dict[str, RowFormat] = {".txt": "lines", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMATS |= {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_HEAD_BYTES = 2**16
_ROWS_AT_ONCE = 2048
# Numbers, dates, times and truth values.
_NO_TEXT = re.compile(r"(?i)[\d\s.,:/+eTZ-]*|true|false")


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a line that is not JSON, or a row that does not fit its header."""

    reason: str


@dataclass(frozen=True)
class OpenedFile:
    """`records` are numbered by their line, or in a table by their row. Each is a string, or a dict of fields."""

    format: RowFormat
    records: Iterator[tuple[int, Any]]
    # A table's columns, each with whether it can hold text.
    columns: dict[str, bool] | None = None


@contextlib.contextmanager
def open_source(path: Path, has_columns: bool, most_bytes: int | None = None) -> Iterator[OpenedFile]:
    """`has_columns` says that the caller named one, so the file is no plain text."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder:
        copy = _plain_copy(path, Path(folder), most_bytes)
        kind = _format(path, copy, has_columns)
        try:
            if kind in ("lines", "jsonl"):
                with copy.open(encoding="utf-8") as file:
                    yield OpenedFile(kind, _lines(file, parse=kind == "jsonl"))
            elif kind in ("csv", "tsv"):
                yield _delimited(path, copy, kind)
            else:
                with _database(folder) as database:
                    yield _table(database, copy, kind)
        except duckdb.Error as error:
            what = "valid JSON" if kind == "json" else f"readable as {kind.upper()}"
            problem = error_text(str(error).replace(str(copy), path.name), 240)
            raise DiagnosisError(f"{path} is not {what} ({problem}). Correct it, or name it for its format.") from None


def _database(folder: str) -> Any:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={"threads": 1, "memory_limit": "512MB", "temp_directory": folder, **offline})


def _plain_copy(path: Path, folder: Path, most_bytes: int | None) -> Path:
    """Uncompressed and, unless it is Parquet, in UTF-8; under a name that DuckDB cannot take for a pattern."""
    from xopen import xopen

    raw = folder / "raw"
    try:
        if not os.path.exists(path) or os.path.isdir(path):
            raise DiagnosisError(f"{path} is not a file. Check the path; a relative one starts at `workspace`.")
        with path.open("rb") as file, xopen(file, "rb", threads=0) as source, raw.open("wb") as target:
            for block in iter(lambda: source.read(2**20), b""):
                target.write(block)
                if most_bytes and target.tell() > most_bytes:
                    raise DiagnosisError(f"{path} is over the limit of {most_bytes >> 20} MiB. Use audit for it.")
    except DiagnosisError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise DiagnosisError(f"{path} cannot be read ({error_text(error, 120)}). Check the file.") from None
    head = _head(raw)
    return raw if head.startswith(b"PAR1\x15") else _in_utf8(path, raw, json.detect_encoding(head))


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_HEAD_BYTES)


def _in_utf8(path: Path, raw: Path, encoding: str) -> Path:
    copy = raw.with_name("text")
    try:
        with raw.open(encoding=encoding, newline="") as source, copy.open("w", encoding="utf-8", newline="") as target:
            shutil.copyfileobj(source, target)
    except UnicodeError as error:
        raise DiagnosisError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8).") from error
    raw.unlink()
    if re.search(rb"\n\0|\0\n|(\0[^\0]){3}", _head(copy)):
        raise DiagnosisError(f"{path} is not UTF-8 text: it has NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return copy


def _format(path: Path, copy: Path, has_columns: bool) -> RowFormat:
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in _COMPRESSED]
    named = _FORMATS.get(suffixes[-1]) if suffixes else None
    if copy.name == "raw":
        return "parquet"
    if named and named != "lines":
        return named
    seems = _kind_of_json(_head(copy).decode(errors="ignore"))
    if seems and named and not has_columns:
        what = "a JSON array" if seems == "json" else "JSON Lines"
        raise DiagnosisError(f"{path} could be lines of text or {what}. Name it .{seems} if it is {what}.")
    if seems or has_columns:
        return seems or "csv"
    if not named and seems_a_table(copy):
        raise DiagnosisError(f"{path} could be lines of text or a table. Pass `column`, or put it in a .txt file.")
    return "lines"


def _kind_of_json(head: str) -> RowFormat | None:
    is_whole = len(head.encode()) < _HEAD_BYTES - 4
    if re.match(r'\s*\[\s*["{]', head) and (not is_whole or not isinstance(_parse(head), Unreadable)):
        return "json"
    lines = [line for line in head.split("\n")[: None if is_whole else -1] if line.strip()] or [head]
    values = [_parse(line) for line in lines[:50]]
    # A line or two of speech in quotes is text.
    kinds = (dict, list, str) if len(values) > 2 or "\\" in head else (dict, list)
    is_json = sum(isinstance(value, kinds) for value in values) > len(values) * 0.8
    return "jsonl" if is_json or (not is_whole and len(lines) == 1 and head.startswith('{"')) else None


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"is not valid JSON ({clip(str(error), 60)})")


def _lines(file: io.TextIOBase, parse: bool) -> Iterator[tuple[int, Any]]:
    """Blank lines are skipped, so blank inputs need JSON."""
    for number, line in enumerate(file, 1):
        if line.strip(" \t\n"):
            yield number, _parse(line) if parse else line.removesuffix("\n")


def _delimited(path: Path, copy: Path, kind: RowFormat) -> OpenedFile:
    names, rows = read_table(path, copy, is_tsv=kind == "tsv")
    first = list(itertools.islice(rows, _ROWS_AT_ONCE))
    whole = [row for row in first if len(row) == len(names)]
    holds_text = {name: any(not _NO_TEXT.fullmatch(row[place]) for row in whole) for place, name in enumerate(names)}

    def record(row: list[str]) -> Any:
        if len(row) != len(names):
            return Unreadable(f"has {len(row)} fields, and the header has {len(names)}")
        return {name: cell if cell or len(names) == 1 else None for name, cell in zip(names, row, strict=True)}

    return OpenedFile(kind, enumerate(map(record, itertools.chain(first, rows)), 1), holds_text)


def _table(database: Any, copy: Path, kind: RowFormat) -> OpenedFile:
    if kind == "json":
        values = database.execute("SELECT json FROM read_json_objects(?, format = 'auto')", [str(copy)])
        return OpenedFile(kind, ((number, _parse(row[0] or "null")) for number, row in _rows(values)))
    table = database.read_parquet(str(copy))
    holds_text = [bool(re.match(r"VARCHAR$|STRUCT\(.*\brole\b", str(each))) for each in table.types]
    names = table.columns
    table.create_view("data")
    rows = _rows(database.execute("SELECT * FROM data"))
    records = ((number, dict(zip(names, row, strict=True))) for number, row in rows)
    return OpenedFile(kind, records, dict(zip(names, holds_text, strict=True)))


def _rows(result: Any) -> Iterator[tuple[int, Any]]:
    batches = iter(lambda: result.fetchmany(_ROWS_AT_ONCE), [])
    return enumerate(itertools.chain.from_iterable(batches), 1)
