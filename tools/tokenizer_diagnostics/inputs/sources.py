"""Opens a file of rows, or standard input, as fields and their values. The name gives the format."""

import contextlib
import glob
import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tokenizer_probe.support.wording import clip, error_text, quote

from ..errors import DiagnosisError
from ..workers.child import scratch_folder
from .columns import TEXT_NAME, Fields, Route, dig, fields_of_cells, fields_of_objects, fields_of_schema, is_chat
from .delimited import evident_table, read_table

STANDARD_INPUT = Path("standard input")
ROWS_LOOKED_AT = 1000
RowFormat = Literal["lines", "json", "jsonl", "csv", "tsv", "parquet"]
_FORMATS: dict[str, RowFormat] = {".txt": "lines", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMATS |= {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_PARQUET, _WORKBOOKS = b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a line that is not JSON, or a row that does not fit its header."""

    reason: str


@dataclass(frozen=True)
class OpenedFile:
    format: RowFormat
    fields: Fields
    # Each row's number, which is its line or its place in a table, and the values of these fields.
    # A row that has no fields, such as a line of text, is the first value itself.
    read: Callable[[list[Route]], Iterator[tuple[int, list[Any]]]]


@contextlib.contextmanager
def open_source(path: Path, column: str | None, has_columns: bool, most_bytes: int | None) -> Iterator[OpenedFile]:
    """`has_columns` says that the caller named one, so the file is no plain text."""
    import duckdb

    with scratch_folder() as folder, contextlib.ExitStack() as opened:
        copy, encoding = _plain_copy(path, folder, most_bytes)
        kind = _format(path, copy, encoding, has_columns) if encoding else "parquet"
        try:
            if kind in ("lines", "jsonl"):
                # Blank lines are skipped, so blank inputs need JSON.
                lines = enumerate(opened.enter_context(copy.open(encoding="utf-8")), 1)
                read = parse if kind == "jsonl" else lambda line: line.removesuffix("\n")
                yield _objects(path, kind, ((number, read(line)) for number, line in lines if line.strip(" \t\n")))
            elif kind in ("csv", "tsv"):
                yield _delimited(kind, *read_table(path, copy, kind == "tsv", column))
            else:
                offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
                limits: dict[str, Any] = {"threads": 1, "memory_limit": "512MB", "temp_directory": str(folder)}
                database = opened.enter_context(duckdb.connect(config={**offline, **limits}))
                yield (_json if kind == "json" else _parquet)(path, database, glob.escape(str(copy)))
        except duckdb.Error as error:
            what = "valid JSON" if kind == "json" else f"readable as {kind.upper()}"
            problem = error_text(str(error).replace(str(copy), path.name), 240)
            raise DiagnosisError(f"{path} is not {what} ({problem}). Correct it, or name it for its format.") from None


def _plain_copy(path: Path, folder: Path, most_bytes: int | None) -> tuple[Path, str | None]:
    """Uncompressed and in UTF-8, with the encoding that it had. Parquet has none, and is read where it is."""
    from xopen import xopen

    raw = folder / "raw"
    if path is not STANDARD_INPUT and (not os.path.exists(path) or os.path.isdir(path)):
        raise DiagnosisError(f"{path} is not a file. Check the path; a relative one starts at `workspace`.")
    try:
        if not most_bytes and path is not STANDARD_INPUT and path.is_file() and _head(path).startswith(_PARQUET):
            return path, None
        given = contextlib.nullcontext(sys.stdin.buffer) if path is STANDARD_INPUT else path.open("rb")
        with given as file, raw.open("wb") as target:
            source = xopen(file, "rb", threads=0)
            for block in iter(lambda: source.read(2**20), b""):
                target.write(block)
                if most_bytes and target.tell() > most_bytes:
                    raise DiagnosisError(f"{path} is over the limit of {most_bytes >> 20} MiB. Use audit for it.")
    except DiagnosisError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise DiagnosisError(f"{path} cannot be read ({error_text(error, 120)}). Check the file.") from None
    head = _head(raw)
    if head.startswith(_PARQUET):
        return raw, None
    if head.startswith(_WORKBOOKS):
        raise DiagnosisError(
            f"{path} is an Excel workbook (xlsx, xls) or a zip file. Save its sheet as CSV, or unzip it."
        )
    encoding = json.detect_encoding(head)
    return _in_utf8(path, raw, encoding), encoding


def _in_utf8(path: Path, raw: Path, encoding: str) -> Path:
    copy = raw.with_name("text")
    try:
        with raw.open(encoding=encoding, newline="") as text, copy.open("w", encoding="utf-8", newline="") as plain:
            shutil.copyfileobj(text, plain)
    except UnicodeError as error:
        raise DiagnosisError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8).") from error
    raw.unlink()
    if re.search(rb"\n\0|\0\n|(\0[^\0]){3}", _head(copy)):
        raise DiagnosisError(f"{path} is not UTF-8 text: it has NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return copy


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_HEAD_BYTES)


def _format(path: Path, copy: Path, encoding: str, has_columns: bool) -> RowFormat:
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in _COMPRESSED]
    named, head = _FORMATS.get(suffixes[-1]) if suffixes else None, _head(copy).decode(errors="ignore")
    if named == "json" or (named == "jsonl" and re.match(r"\s*\[\s*\n", head)):
        return _kind_of_json(head, least_share=0.4) or "json"
    if named and named != "lines":
        return named
    seems = _kind_of_json(head, least_share=0.8)
    if seems and named and not has_columns:
        what = "a JSON array" if seems == "json" else "JSON Lines"
        raise DiagnosisError(f"{path} could be lines of text or {what}. Name it .{seems} if it is {what}.")
    if seems or has_columns:
        return seems or "csv"
    table = evident_table(copy)
    # A spreadsheet's "Unicode text" is a table with tabs, named .txt.
    is_a_sheet = encoding == "utf-16" and any(map(TEXT_NAME.fullmatch, head.partition("\r\n")[0].split("\t")))
    if is_a_sheet or (table and table.delimiter == "\t"):
        return "tsv"
    if table and not named:
        raise DiagnosisError(f"{path} could be lines of text or a table. Pass `column`, or put it in a .txt file.")
    return "lines"


def _kind_of_json(head: str, least_share: float) -> RowFormat | None:
    """It is JSON Lines if more than that share of its first lines are JSON."""
    is_whole = len(head.encode()) < _HEAD_BYTES - 4
    if re.match(r'\s*\[\s*["{]', head) and (not is_whole or not isinstance(parse(head), Unreadable)):
        return "json"
    lines = [line for line in head.split("\n")[: None if is_whole else -1] if line.strip()] or [head]
    values = [parse(line) for line in lines[:50]]
    # A line or two of speech in quotes is text.
    kinds = (dict, list, str) if len(values) > 2 or "\\" in head else (dict, list)
    is_json = sum(isinstance(value, kinds) for value in values) > len(values) * least_share
    return "jsonl" if is_json or (not is_whole and len(lines) == 1 and head.startswith('{"')) else None


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"is not valid JSON ({clip(str(error), 60)})")


def _objects(path: Path, kind: RowFormat, records: Iterator[tuple[int, Any]]) -> OpenedFile:
    first = list(itertools.islice(records, ROWS_LOOKED_AT))
    if ".json" in path.suffixes and len(first) == 1 and isinstance(only := first[0][1], dict):
        lists = [name for name, value in only.items() if isinstance(value, list)]
        if lists and not any(map(is_chat, only.values())):
            raise DiagnosisError(f"{path} is one object, with a list under {quote(lists[0])}. Save that list alone.")
    fields = fields_of_objects(record for _, record in first)
    return OpenedFile(kind, fields, lambda routes: _values(itertools.chain(first, records), routes))


def _values(records: Iterator[tuple[int, Any]], routes: list[Route]) -> Iterator[tuple[int, list[Any]]]:
    for number, record in records:
        values = [dig(record, route) for route in routes]
        yield number, values if isinstance(record, dict) else [record, *values[1:]]


def _delimited(kind: RowFormat, names: list[str], rows: Iterator[list[str]]) -> OpenedFile:
    first = list(itertools.islice(rows, ROWS_LOOKED_AT))

    def record(row: list[str]) -> Any:
        if len(row) != len(names):
            return Unreadable(f"has {len(row)} fields, and the header has {len(names)}")
        return {name: cell if cell or len(names) == 1 else None for name, cell in zip(names, row, strict=True)}

    records = enumerate(map(record, itertools.chain(first, rows)), 1)
    return OpenedFile(kind, fields_of_cells(names, first), lambda routes: _values(records, routes))


def _json(path: Path, database: Any, pattern: str) -> OpenedFile:
    items = database.execute("SELECT json FROM read_json_objects(?, format = 'auto')", [pattern])
    return _objects(path, "json", ((number, parse(row[0] or "null")) for number, row in _fetched(items)))


def _parquet(path: Path, database: Any, pattern: str) -> OpenedFile:
    table = database.read_parquet(pattern, hive_partitioning=False)
    table.create_view("data")
    fields = fields_of_schema(zip(table.columns, table.types, strict=True))

    def read(routes: list[Route]) -> Iterator[tuple[int, list[Any]]]:
        stored = [next(field for field in fields if route[: len(field)] == field) for route in routes]
        names = [".".join('"{}"'.format(key.replace('"', '""')) for key in ("data", *field)) for field in stored]
        insides = [route[len(field) :] for route, field in zip(routes, stored, strict=True)]
        for number, row in _fetched(database.execute(f"SELECT {', '.join(names)} FROM data")):
            yield number, list(map(dig, row, insides))

    return OpenedFile("parquet", fields, read)


def _fetched(result: Any) -> Iterator[tuple[int, Any]]:
    batches = iter(lambda: result.fetchmany(ROWS_LOOKED_AT), [])
    return enumerate(itertools.chain.from_iterable(batches), 1)
