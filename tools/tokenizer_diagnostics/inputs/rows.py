"""Reads the caller's rows: it picks the column, and says what is wrong with a row that is no text."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tokenizer_probe.wording import clip, quote

from ..errors import DiagnosisError
from ..request import MAX_TEXT_CHARACTERS, MAX_TEXTS
from .files import MAX_FILE_BYTES
from .sources import OpenedFile, Unreadable, open_source

_ROWS_LOOKED_AT = 1000
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_GROUP_NAME = 100


class Row(NamedTuple):
    number: int
    # A text, or a chat's messages. None for a bad row.
    value: str | list[dict[str, Any]] | None
    group: str | None = None
    problem: str | None = None


def read_rows(path: Path, column: str | None, group_by: str | None = None) -> Iterator[Row]:
    with open_source(path, has_columns=bool(column or group_by)) as source:
        yield from _rows(path, source, column, group_by)


def read_texts(path: Path, column: str | None = None) -> list[str]:
    """Every row must be a text. Of a JSON object's fields, "text" is taken unless `column` names another."""
    texts = []
    with open_source(path, has_columns=bool(column), most_bytes=MAX_FILE_BYTES) as source:
        unit = {"lines": "line", "jsonl": "line", "json": "item"}.get(source.format, "row")
        for row in _rows(path, source, column, None, usual="text" if source.columns is None else None):
            if not isinstance(row.value, str):
                problem = row.problem or "is a chat, which only audit takes"
                raise DiagnosisError(f"{path}, {unit} {row.number} {problem}. Correct it, or use audit.")
            texts.append(row.value)
            if len(texts) > MAX_TEXTS:
                raise DiagnosisError(f"{path} is over the limit of {MAX_TEXTS:,} inputs. Use audit for it.")
    if not texts:
        raise DiagnosisError(f"{path} holds no inputs. Add some, or leave texts_file out to search for them.")
    return texts


def _rows(
    path: Path, source: OpenedFile, column: str | None, group_by: str | None, usual: str | None = None
) -> Iterator[Row]:
    first = list(itertools.islice(source.records, _ROWS_LOOKED_AT))
    if source.format == "json" and len(first) == 1 and isinstance(first[0][1], dict):
        _refuse_a_wrapped_list(path, first[0][1])
    columns = source.columns or _fields([record for _, record in first])
    if first and group_by:
        group_by = _named(path, columns, group_by, "group_by")
    if first and column:
        column = _named(path, columns, column, "column")
    elif columns:
        column = usual if usual in columns else _only_candidate(path, columns, group_by)
    for number, record in itertools.chain(first, source.records):
        is_object = isinstance(record, dict)
        value = record.get(column) if is_object else record
        group = _group_name(record.get(group_by) if is_object else None) if group_by else None
        problem = _problem(value)
        yield Row(number, None if problem else value, group, problem)


def _refuse_a_wrapped_list(path: Path, only: dict[str, Any]) -> None:
    if lists := [name for name, value in only.items() if isinstance(value, list) and not _is_chat(value)]:
        raise DiagnosisError(f"{path} is one object, with a list under {quote(lists[0])}. Save that list alone.")


def _fields(records: list[Any]) -> dict[str, bool]:
    """Each field of JSON objects, with whether it ever holds text."""
    found: dict[str, bool] = {}
    for record in records:
        for name, value in record.items() if isinstance(record, dict) else ():
            found[name] = found.get(name, False) or isinstance(value, str) or _is_chat(value)
    return found


def _named(path: Path, columns: dict[str, bool], name: str, argument: str) -> str:
    alike = [each for each in columns if each.strip().lower() == name.strip().lower()]
    if name in columns or len(alike) == 1:
        return name if name in columns else alike[0]
    has = f"Its columns are {_listed(list(columns))}" if columns else "It has no columns"
    raise DiagnosisError(f"{path} has no column {quote(name)}. {has}; correct `{argument}`.")


def _only_candidate(path: Path, columns: dict[str, bool], group_by: str | None) -> str:
    candidates = [name for name, holds_text in columns.items() if holds_text and name != group_by]
    if len(candidates) == 1 or len(columns) == 1:
        return (candidates or list(columns))[0]
    if candidates:
        raise DiagnosisError(f"{path} has several columns of text: {_listed(candidates)}. Pass one as `column`.")
    raise DiagnosisError(f"{path} has no column of text among {_listed(list(columns))}. Pass one as `column`.")


def _listed(names: list[str]) -> str:
    return clip(", ".join(quote(name, 40) for name in names), 400)


def _group_name(value: Any) -> str:
    name = "(none)" if value is None else str(value)
    return clip(_SURROGATE.sub("\ufffd", name), _LONGEST_GROUP_NAME)


def _is_chat(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(each, dict) and "role" in each for each in value)


def _problem(value: Any) -> str | None:
    if isinstance(value, Unreadable):
        return value.reason
    if value is None:
        return "is null or has no text"
    if not isinstance(value, str) and not _is_chat(value):
        return "is not text"
    text = value if isinstance(value, str) else "".join(str(each.get("content")) for each in value)
    if len(text) > MAX_TEXT_CHARACTERS:
        return f"is over the limit of {MAX_TEXT_CHARACTERS:,} characters"
    if not text.isascii() and _SURROGATE.search(text):
        return "has a lone surrogate, which is not text that can be tokenized"
    return None
