"""Finds the fields of a file's rows, and says which one is the text. It picks one only if no other could be."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from tokenizer_probe.support.wording import clip, quote

from ..errors import DiagnosisError

# The keys that lead to a field, from the outside in.
Route = tuple[str, ...]
# "text" is a string or a chat. "inside" is a list, whose items may have the text.
Holds = Literal["text", "inside", "other"]
Fields = dict[Route, Holds]

# What goes with a chat's messages in a request.
CHAT_EXTRAS = ("tools", "chat_template_kwargs")
TEXT_NAME = re.compile(r"\w+ Text|(?i:text|sentence|prompt|content|body|query|question|messages?|input)")
_LABEL_NAME = re.compile(r"(?i)(.*[ _-])?(id|uuid|label|class|category|lang|language|date|time|timestamp)")
# Numbers, dates, times and truth values.
_NO_TEXT = re.compile(r"(?i)[\d\s.,:/+eTZ-]*|true|false")
_DEEPEST = 8


def is_chat(value: Any) -> bool:
    """Turns as OpenAI or as ShareGPT writes them."""
    if not value or not isinstance(value, list):
        return False
    return all(isinstance(turn, dict) and ("role" in turn or {"from", "value"} <= turn.keys()) for turn in value)


def fields_of_objects(records: Iterable[Any]) -> Fields:
    found: Fields = {}
    for record in records:
        for route, value in _leaves(record, ()) if isinstance(record, dict) else ():
            if isinstance(value, str) or is_chat(value):
                found[route] = "text"
            elif found.setdefault(route, "other") == "other" and isinstance(value, list):
                found[route] = "inside" if any(isinstance(item, (str, list, dict)) for item in value) else "other"
    return found


def _leaves(record: dict[str, Any], above: Route) -> Iterator[tuple[Route, Any]]:
    for name, value in record.items():
        if isinstance(value, dict) and name not in CHAT_EXTRAS and len(above) < _DEEPEST:
            yield from _leaves(value, (*above, name))
        else:
            yield (*above, name), value


def fields_of_schema(columns: Iterable[tuple[str, Any]], above: Route = ()) -> Fields:
    """From DuckDB's types, so that no column has to be loaded."""
    found: Fields = {}
    for name, kind in columns:
        if kind.id == "struct" and name not in CHAT_EXTRAS:
            found |= fields_of_schema(kind.children, (*above, name))
        elif re.fullmatch(r"VARCHAR|JSON|STRUCT\(.*\b(role|from)\b.*\[\]", str(kind)):
            found[*above, name] = "text"
        else:
            found[*above, name] = "inside" if re.search("VARCHAR|JSON", str(kind)) else "other"
    return found


def fields_of_cells(names: list[str], rows: list[list[str]]) -> Fields:
    found: Fields = {}
    for place, name in enumerate(names):
        cells = [row[place] for row in rows if len(row) == len(names)]
        # No number is written 007.
        has_zeros = not _LABEL_NAME.fullmatch(name) and any(re.fullmatch(r"0\d+", cell) for cell in cells)
        found[name,] = "text" if has_zeros or not all(map(_NO_TEXT.fullmatch, cells)) else "other"
    return found


def dotted(route: Route) -> str:
    return ".".join(route)


def dig(value: Any, route: Route) -> Any:
    for key in route:
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def find_field(path: Path, fields: Fields, name: str, argument: str) -> Route:
    """A number in a dotted path picks an item of a list, as in `choices.0.text`."""
    exact = [route for route in fields if dotted(route) == name]
    alike = [route for route in fields if dotted(route).strip().lower() == name.strip().lower()]
    if exact or len(alike) == 1:
        return (exact or alike)[0]
    for route in fields:
        if inside := re.fullmatch(rf"{re.escape(dotted(route))}\.(\d{{1,9}}(\..+)?)", name):
            return (*route, *inside[1].split("."))
    has = f"Its columns are {_listed(fields)}" if fields else "It has no columns"
    raise DiagnosisError(f"{path} has no column {quote(name)}. {has}; correct `{argument}`.")


def pick_text(path: Path, fields: Fields, taken: list[Route]) -> Route:
    """`taken` are the fields that the caller named for something else."""
    free = [route for route in fields if route not in taken and route[-1] not in CHAT_EXTRAS]
    possible = [route for route in free if fields[route] != "other" or TEXT_NAME.fullmatch(route[-1].strip())]
    if len(fields) == 1:
        return next(iter(fields))
    if len(possible) > 1:
        raise DiagnosisError(f"{path} has several columns that could be the text: {_listed(possible)}. Pass `column`.")
    if not possible or fields[possible[0]] == "inside" or _LABEL_NAME.fullmatch(possible[0][-1]):
        raise DiagnosisError(f"{path} has no evident column of text among {_listed(fields)}. Pass one as `column`.")
    return possible[0]


def _listed(routes: Iterable[Route]) -> str:
    return clip(", ".join(quote(dotted(route), 60) for route in routes), 400)
