"""Reads CSV and TSV. The header alone shows the delimiter, since text is full of commas and apostrophes.

The cells come from the standard library. DuckDB's reader changes the texts that matter here: it drops the spaces
round a quoted word, and after a stray quote it loses rows without a word.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tokenizer_probe.support.wording import quote

from ..errors import DiagnosisError
from .columns import TEXT_NAME

_LONGEST_FIELD = 2**25
_LINES_LOOKED_AT, _MOST_TITLE_LINES = 20, 8
# Up to four words, which are neither a number nor a sentence.
_NAME = re.compile(r"(?=.{1,48}$)(?=.*[^\W\d])(\S+\s+){0,3}\S*[^\s.!。]")
# A lone name must be plainer, as it could as well be the first text.
_LONE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*|[^\W\d]{1,5}")
# For a table of one column.
_NO_DELIMITER = "\uffff"


class Header(NamedTuple):
    lines_before: int
    delimiter: str
    names: list[str]


def find_header(copy: Path, is_tsv: bool, column: str | None = None) -> Header | None:
    """The first row that names the text's column; or else the first that is all names, under any narrower titles."""
    with copy.open(encoding="utf-8") as file:
        lines = list(
            itertools.islice(((place, line) for place, line in enumerate(file) if line.strip()), _LINES_LOOKED_AT)
        )
    declared = re.fullmatch(r"sep=(.)\n?", lines[0][1]) if lines else None  # As Excel allows.
    rows = []
    for place, line in lines[bool(declared) :]:
        found = declared[1] if declared else "\t" if is_tsv else max("\t,;|", key=line.count)
        delimiter = found if found in line or is_tsv else _NO_DELIMITER
        rows.append(Header(place, delimiter, next(csv.reader([line[:100_000]], delimiter=delimiter))))
    for row in rows[:_MOST_TITLE_LINES]:
        if column and column.strip().lower() in (name.strip().lower() for name in row.names):
            return row
    is_lone_name = rows and len(_filled(rows[0])) == 1 and _LONE_NAME.fullmatch(_filled(rows[0])[0])
    for place, row in enumerate(rows[:_MOST_TITLE_LINES]):
        names = _filled(row)
        if not all(len(_filled(above)) < max(len(names), 2) for above in rows[:place]):
            continue
        fitting = [below for below in rows[place + 1 :] if len(below.names) == len(row.names)]
        heads_a_table = len(names) > 1 and (not place or 2 * len(fitting) >= len(rows) - place)
        is_usual = any(map(TEXT_NAME.fullmatch, names)) and (
            heads_a_table or not place or (place == 1 and not is_lone_name)
        )
        if is_usual or (heads_a_table and all(map(_NAME.fullmatch, names))):
            return row
    return rows[0] if is_lone_name else None


def _filled(row: Header) -> list[str]:
    return [name.strip() for name in row.names if name.strip()]


def evident_table(copy: Path) -> Header | None:
    """For a file whose name does not say that it is a table: a header of several names, and rows that all fit it."""
    header = find_header(copy, is_tsv=False)
    if not header or len(header.names) < 2:
        return None
    try:
        widths = [len(row) for row in itertools.islice(_rows(copy, header, csv.QUOTE_MINIMAL), _LINES_LOOKED_AT)]
    except csv.Error:
        return None
    return header if len(widths) > 2 and len(set(widths)) == 1 else None


def read_table(path: Path, copy: Path, is_tsv: bool, column: str | None) -> tuple[list[str], Iterator[list[str]]]:
    """The columns' names, and the rows. `copy` is the file in UTF-8."""
    csv.field_size_limit(_LONGEST_FIELD)
    header = find_header(copy, is_tsv, column)
    if not header:
        with copy.open(encoding="utf-8") as file:
            first = next((line.strip() for line in file if line.strip()), None)
        if first is None:
            return [], iter(())
        raise DiagnosisError(
            f"{path} starts with {quote(first, 60)}, which is not plainly a header row. If it is one, pass `column`. "
            "If not, add one, or if each line is one text, name the file .txt."
        )
    if len(set(_filled(header))) < len(_filled(header)):
        raise DiagnosisError(f"Two columns of {path} have the same name. Rename one.")
    quoting = _quoting(path, copy, header) if header.delimiter == "\t" else csv.QUOTE_MINIMAL
    return header.names, itertools.islice(_named_errors(path, _rows(copy, header, quoting)), 1, None)


def _rows(copy: Path, header: Header, quoting: Any) -> Iterator[list[str]]:
    """From the header on. A spreadsheet writes an empty row as its delimiters."""
    with copy.open(encoding="utf-8", newline="") as file:
        lines = itertools.islice(file, header.lines_before, None)
        rows = csv.reader(lines, strict=True, delimiter=header.delimiter, quoting=quoting)
        yield from (row for row in rows if any(map(str.strip, row)) or (row and len(header.names) == 1))


def _named_errors(path: Path, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    done = 0
    try:
        for done, row in enumerate(rows, 1):  # noqa: B007
            yield row
    except csv.Error as error:
        raise DiagnosisError(f"Row {done} of {path} has a stray quote or is too long ({error}). Correct it.") from None


def _quoting(path: Path, copy: Path, header: Header) -> int:
    """Spreadsheets quote the fields of a TSV file, and most programs do not."""

    def row_count(quoting: int) -> int | None:
        """None unless every row is as wide as the header."""
        try:
            widths = Counter(map(len, _rows(copy, header, quoting)))
        except csv.Error:
            return None
        return widths.total() if len(widths) == 1 else None

    quoted, plain = row_count(csv.QUOTE_MINIMAL), row_count(csv.QUOTE_NONE)
    if quoted and plain and quoted != plain:
        raise DiagnosisError(
            f"{path} has other rows if its quotes are text than if they are not. Save it as CSV or JSON."
        )
    return csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
