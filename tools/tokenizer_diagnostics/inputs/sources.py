"""Opens a file of rows, or a pipe, as records. The name gives the format, and DuckDB finds a table's dialect."""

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

from tokenizer_probe.wording import clip, error_text, quote

from ..errors import DiagnosisError

Format = Literal["lines", "json", "jsonl", "csv", "tsv", "parquet"]
_FORMATS: dict[str, Format] = {".txt": "lines", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMATS |= {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_HEAD_BYTES = 2**16
_ROWS_AT_ONCE = 2048
_LONGEST_CSV_ROW = 2**25
_LONGEST_COLUMN_NAME = 48

# A server's standard input is its protocol.
reserved: list[os.stat_result] = []


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a line of JSON Lines that is not JSON."""

    reason: str


@dataclass(frozen=True)
class Source:
    """`records` are numbered by their line, or in a table by their row. Each is a string, or a dict of fields."""

    format: Format
    records: Iterator[tuple[int, Any]]
    # A table's columns, each with whether it can hold text.
    columns: dict[str, bool] | None = None


@contextlib.contextmanager
def open_source(path: Path, has_columns: bool, most_bytes: int | None = None) -> Iterator[Source]:
    """`has_columns` says that the caller named one, so the file is no plain text."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder:
        copy = _plain_copy(path, Path(folder), most_bytes)
        kind = _format(path, copy, has_columns)
        try:
            if kind in ("lines", "jsonl"):
                with copy.open(encoding="utf-8") as file:
                    yield Source(kind, _lines(file, parse=kind == "jsonl"))
            else:
                with _database(folder) as database:
                    yield _table(database, path, copy, kind)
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
        if any(os.path.samestat(os.stat(path), each) for each in reserved):
            raise DiagnosisError(f"{path} is this server's own input. Pass a file.")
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


def _format(path: Path, copy: Path, has_columns: bool) -> Format:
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
    if not named and _seems_a_table(copy):
        raise DiagnosisError(f"{path} could be lines of text or a table. Pass `column`, or put it in a .txt file.")
    return "lines"


def _kind_of_json(head: str) -> Format | None:
    is_whole = len(head.encode()) < _HEAD_BYTES - 4
    if re.match(r'\s*\[\s*["{]', head) and (not is_whole or not isinstance(_parse(head), Unreadable)):
        return "json"
    lines = [line for line in head.split("\n")[: None if is_whole else -1] if line.strip()] or [head]
    values = [_parse(line) for line in lines[:50]]
    # A line or two of speech in quotes is text.
    kinds = (dict, list, str) if len(values) > 2 or "\\" in head else (dict, list)
    is_json = sum(isinstance(value, kinds) for value in values) > len(values) * 0.8
    return "jsonl" if is_json or (not is_whole and len(lines) == 1 and head.startswith('{"')) else None


def _seems_a_table(copy: Path) -> bool:
    import duckdb

    with contextlib.suppress(duckdb.Error), _database(str(copy.parent)) as database:
        table = database.read_csv(str(copy), header=True, skiprows=0, comment="")
        return len(table.columns) > 1 and all(map(_is_a_name, table.columns)) and len(table.limit(2).fetchall()) > 1
    return False


def _is_a_name(column: str) -> bool:
    return len(column) <= _LONGEST_COLUMN_NAME and len(column.split()) <= 4 and not column.endswith((".", "!", "。"))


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


def _table(database: Any, path: Path, copy: Path, kind: Format) -> Source:
    if kind == "json":
        values = database.execute("SELECT json FROM read_json_objects(?, format = 'auto')", [str(copy)])
        return Source(kind, ((number, _parse(row[0] or "null")) for number, row in _rows(values)))
    if kind == "parquet":
        table = typed = database.read_parquet(str(copy))
    elif not _head(copy).strip():
        return Source(kind, iter(()))
    else:
        # Left to itself, it can take a row that starts with # for a comment, or skip rows that do not fit.
        dialect: dict[str, Any] = {"header": True, "skiprows": 0, "comment": "", "max_line_size": _LONGEST_CSV_ROW}
        dialect |= {"delimiter": "\t"} if kind == "tsv" else {"quotechar": '"', "escapechar": '"'}
        typed = database.read_csv(str(copy), **dialect)
        table = database.read_csv(str(copy), all_varchar=True, allow_quoted_nulls=False, **dialect)
        if odd := next(itertools.filterfalse(_is_a_name, table.columns), None):
            raise DiagnosisError(
                f"The first row of {path} has {quote(odd, 40)}, which is no column's name. Add a header row, or if "
                "each line is one text, name the file .txt."
            )
    holds_text = [bool(re.match(r"VARCHAR$|STRUCT\(.*\brole\b", str(each))) for each in typed.types]
    names = table.columns
    table.create_view("data")
    rows = _rows(database.execute("SELECT * FROM data"))
    records = ((number, dict(zip(names, row, strict=True))) for number, row in rows)
    return Source(kind, records, dict(zip(names, holds_text, strict=True)))


def _rows(result: Any) -> Iterator[tuple[int, Any]]:
    batches = iter(lambda: result.fetchmany(_ROWS_AT_ONCE), [])
    return enumerate(itertools.chain.from_iterable(batches), 1)
