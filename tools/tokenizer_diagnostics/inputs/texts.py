"""Reads the caller's inputs from a file."""

import re
from pathlib import Path
from typing import Any

from ..calls.request import MAX_TEXT_CHARACTERS, MAX_TEXTS
from ..errors import DiagnosisError
from .files import parse_json, read_text

_ARRAY_OF_STRINGS = re.compile(r'\s*\[\s*".*"\s*\]\s*', re.DOTALL)


def read_texts(path: Path, column: str | None = None) -> list[str]:
    """The extension tells the format. Blank lines are skipped, so blank inputs need JSON."""
    content, extension = read_text(path), path.suffix.lower()
    looks_like_array = _ARRAY_OF_STRINGS.fullmatch(content)
    if extension == ".json" or (looks_like_array and extension != ".txt"):
        items = parse_json(content, path)
        if not isinstance(items, list):
            raise DiagnosisError(f"{path} holds no JSON array. Write the inputs as an array of strings.")
        _check_count(items, path)
        texts = [_text(item, f"{path}, item {number}") for number, item in enumerate(items, 1)]
    elif looks_like_array:
        raise DiagnosisError(f"{path} could be lines of text or a JSON array. Name it .json if it is an array.")
    else:
        lines = content.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n").split("\n", MAX_TEXTS)
        _check_count(lines, path)
        filled = ((f"{path}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip(" \t"))
        read = parse_json if extension in (".jsonl", ".ndjson") else lambda line, _: line
        texts = [_text(read(line, where), where) for where, line in filled]
    if not texts:
        raise DiagnosisError(f"{path} holds no inputs. Add some, or leave texts_file out to search for them.")
    return texts


def _check_count(items: list[Any], path: Path) -> None:
    if len(items) > MAX_TEXTS:
        raise DiagnosisError(f"{path} is over the limit of {MAX_TEXTS:,} inputs or lines. Split it.")


def _text(item: Any, where: str) -> str:
    text = item.get("text") if isinstance(item, dict) else item
    if not isinstance(text, str):
        raise DiagnosisError(f'{where} is neither a string nor an object with a string under "text". Correct it.')
    if len(text) > MAX_TEXT_CHARACTERS:
        raise DiagnosisError(f"{where} is over the limit of {MAX_TEXT_CHARACTERS:,} characters. Split it.")
    if re.search("[\ud800-\udfff]", text):
        raise DiagnosisError(f"{where} has a lone surrogate, which is not text that can be tokenized. Remove it.")
    return text
