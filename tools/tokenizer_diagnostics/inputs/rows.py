"""Reads the caller's rows as texts, pairs or chats, and says what is wrong with a row that is none."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tokenizer_probe.records.auditing import RowValue
from tokenizer_probe.support.wording import clip

from ..errors import DiagnosisError
from ..request import MAX_TEXT_CHARACTERS, MAX_TEXTS
from .columns import CHAT_EXTRAS, Route, dotted, find_field, is_chat, pick_text
from .files import MAX_FILE_BYTES
from .sources import ROWS_LOOKED_AT, OpenedFile, Unreadable, open_source, parse

_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_GROUP_NAME = 100
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}


class Columns(NamedTuple):
    """As the caller named them."""

    text: str | None = None
    pair: str | None = None
    group: str | None = None


class Row(NamedTuple):
    number: int
    value: RowValue | Unreadable
    group: str | None
    # The fields that rows of its kind are read from.
    columns: tuple[str, ...]


def read_rows(path: Path, named: Columns) -> Iterator[Row]:
    with open_source(path, named.text, any(named), most_bytes=None) as source:
        text, others = _choose(path, source, named)
        rows = source.read([text, *others.values()])
        first = list(itertools.islice(rows, ROWS_LOOKED_AT))
        starts = [values[0] for _, values in first if values[0] is not None]
        has_chats = "pair" not in others and 2 * sum(is_chat(_stored(each)) for each in starts) > len(starts)
        extras = [others[name] for name in CHAT_EXTRAS if has_chats and others.get(name) in source.fields]
        read = [text, others.get("pair"), *extras]
        columns = tuple(dotted(route) for route in read if route)
        for number, (value, *rest) in itertools.chain(first, rows):
            beside = dict(zip(others, rest, strict=True))
            group = _group_name(beside["group"]) if "group" in beside else None
            if "pair" in beside:
                value = _pair(value, beside["pair"])
            else:
                value = _chat(value, beside) if has_chats or is_chat(value) else _text(value)
            yield Row(number, value, group, columns)


def read_texts(path: Path, column: str | None = None) -> list[str]:
    """Every row must be a text. Of a JSON object's fields, "text" is taken unless `column` names another."""
    texts = []
    with open_source(path, column, bool(column), MAX_FILE_BYTES) as source:
        unit = {"lines": "line", "jsonl": "line", "json": "item"}.get(source.format, "row")
        usual = "text" if source.format in ("json", "jsonl") and ("text",) in source.fields else None
        for number, (value, *_) in source.read([_choose(path, source, Columns(column or usual))[0]]):
            text = Unreadable("is a chat, which `chats` and audit take") if is_chat(value) else _text(value)
            if isinstance(text, Unreadable):
                raise DiagnosisError(f"{path}, {unit} {number} {text.reason}. Correct it, or use audit.")
            texts.append(text)
            if len(texts) > MAX_TEXTS:
                raise DiagnosisError(f"{path} is over the limit of {MAX_TEXTS:,} inputs. Use audit for it.")
    if not texts:
        raise DiagnosisError(f"{path} holds no inputs. Add some, or leave texts_file out to search for them.")
    return texts


def _choose(path: Path, source: OpenedFile, named: Columns) -> tuple[Route, dict[str, Route]]:
    """The text's field, which is empty if the rows have none, and the others that are read, by their role."""
    fields = source.fields
    if not fields and (not any(named) or not any(source.read([()]))):
        return (), {}
    given = {"pair": (named.pair, "pair_column"), "group": (named.group, "group_by")}
    others = {role: find_field(path, fields, name, argument) for role, (name, argument) in given.items() if name}
    text = find_field(path, fields, named.text, "column") if named.text else pick_text(path, fields, [*others.values()])
    may_add_fields = source.format in ("json", "jsonl")  # A late row can have one that the first rows lack.
    extras = {name: (*text[:-1], name) for name in CHAT_EXTRAS}
    return text, others | {name: route for name, route in extras.items() if may_add_fields or route in fields}


def _group_name(value: Any) -> str:
    name = "(none)" if value is None else str(value)
    return clip(_SURROGATE.sub("\ufffd", name), _LONGEST_GROUP_NAME)


def _text(value: Any) -> str | Unreadable:
    if isinstance(value, Unreadable):
        return value
    if not isinstance(value, str):
        return Unreadable("is null or has no text" if value is None else "is not text")
    if len(value) > MAX_TEXT_CHARACTERS:
        return Unreadable(f"is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
    if not value.isascii() and _SURROGATE.search(value):
        return Unreadable("has a lone surrogate, which is not text that can be tokenized")
    return value


def _pair(first: Any, second: Any) -> tuple[str, str] | Unreadable:
    problems = [each for each in map(_text, (first, second)) if isinstance(each, Unreadable)]
    return problems[0] if problems else (first, second)


def _stored(value: Any) -> Any:
    """A table often keeps a list or an object as JSON text."""
    return parse(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{", "null")) else value


def _chat(value: Any, beside: dict[str, Any]) -> dict[str, Any] | Unreadable:
    """A request, as a server gets it."""
    turns, tools, settings = map(_stored, (value, *map(beside.get, CHAT_EXTRAS)))
    if not is_chat(turns):
        return turns if isinstance(turns, Unreadable) else Unreadable("is null or is not a chat")
    if not isinstance(tools or [], list) or not isinstance(settings or {}, dict):
        return Unreadable("has tools that are no list, or chat_template_kwargs that are no object")
    request = {"messages": [*map(_message, turns)], "tools": tools, "chat_template_kwargs": _given(settings or {})}
    # An empty list of tools is kept, since a template can tell it from none.
    request = {name: each for name, each in request.items() if each or each == []}
    # Parquet has types, such as dates, that a request does not.
    written = _text(json.dumps(request, ensure_ascii=False, default=str))
    return written if isinstance(written, Unreadable) else json.loads(written)


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    if "role" in turn:
        return _given(turn)
    return {"role": _SHAREGPT_ROLES.get(str(turn["from"]), turn["from"]), "content": turn["value"]}


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    """A table gives every row every field, and a template may ask only whether a field is there."""
    return {name: value for name, value in fields.items() if value is not None or name == "content"}
