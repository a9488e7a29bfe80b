"""Reads CSV and TSV. The dialect is sniffed from the header alone, since text is full of commas and apostrophes."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizer_probe.wording import quote

from ..errors import DiagnosisError

_LONGEST_FIELD = 2**25
_LONGEST_COLUMN_NAME = 48
# For a table of one column.
_NO_DELIMITER = "\uffff"


def read_table(path: Path, copy: Path, is_tsv: bool) -> tuple[list[str], Iterator[list[str]]]:
    """The columns' names, and the rows. `copy` is the file in UTF-8."""
    csv.field_size_limit(_LONGEST_FIELD)
    dialect, skipped = _dialect(copy, is_tsv)
    if dialect["delimiter"] == "\t":
        dialect["quoting"] = _quoting(path, copy, dialect, skipped)
    rows = _named_errors(path, _rows(copy, dialect, skipped))
    names = next(rows, [])
    if odd := next((name for name in names if not _is_a_name(name, alone=len(names) == 1)), None):
        raise DiagnosisError(
            f"The first row of {path} has {quote(odd, 40)}, which is no column's name. Add a header row, or if each "
            "line is one text, name the file .txt."
        )
    if len(set(names)) < len(names):
        raise DiagnosisError(f"Two columns of {path} have the same name. Rename one.")
    return names, rows


def seems_a_table(copy: Path) -> bool:
    dialect, skipped = _dialect(copy, is_tsv=False)
    try:
        first = list(itertools.islice(_rows(copy, dialect, skipped), 20))
    except csv.Error:
        return False
    has_columns = len(first) > 2 and len(first[0]) > 1 and len(set(map(len, first))) == 1
    return has_columns and all(_is_a_name(name, alone=False) for name in first[0])


def _dialect(copy: Path, is_tsv: bool) -> tuple[dict[str, Any], int]:
    """Also how many lines come before the header."""
    with copy.open(encoding="utf-8") as file:
        header = next((line for line in file if line.strip()), "")
    if named := re.fullmatch(r"sep=(.)\n?", header):  # As Excel allows.
        return {"delimiter": named[1]}, 1
    try:
        return {"delimiter": "\t" if is_tsv else csv.Sniffer().sniff(header, ",;\t|").delimiter}, 0
    except csv.Error:
        return {"delimiter": _NO_DELIMITER}, 0


def _rows(copy: Path, dialect: dict[str, Any], skipped: int) -> Iterator[list[str]]:
    with copy.open(encoding="utf-8", newline="") as file:
        yield from filter(None, csv.reader(itertools.islice(file, skipped, None), strict=True, **dialect))


def _named_errors(path: Path, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    done = 0
    try:
        for done, row in enumerate(rows, 1):  # noqa: B007
            yield row
    except csv.Error as error:
        raise DiagnosisError(f"Row {done} of {path} has a stray quote or is too long ({error}). Correct it.") from None


def _quoting(path: Path, copy: Path, dialect: dict[str, Any], skipped: int) -> int:
    """Spreadsheets quote the fields of a TSV file, and most programs do not."""

    def row_count(quoting: int) -> int | None:
        """None unless every row is as wide as the header."""
        count, widths = 0, set()
        try:
            for row in _rows(copy, dialect | {"quoting": quoting}, skipped):
                count += 1
                widths.add(len(row))
        except csv.Error:
            return None
        return count if len(widths) == 1 else None

    quoted, plain = row_count(csv.QUOTE_MINIMAL), row_count(csv.QUOTE_NONE)
    if quoted and plain and quoted != plain:
        raise DiagnosisError(
            f"{path} has other rows if its quotes are text than if they are not. Save it as CSV or JSON."
        )
    return csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE


def _is_a_name(column: str, alone: bool) -> bool:
    """A lone name must be plainer, as it could as well be the first text."""
    if alone and not column.isascii():
        return len(column.split()) == 1 and len(column.encode()) <= 10
    return len(column) <= _LONGEST_COLUMN_NAME and len(column.split()) <= 4 and not column.endswith((".", "!", "。"))
