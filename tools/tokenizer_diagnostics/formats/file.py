"""What every kind is given: the file, parsed at most once, and the caller's arguments."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import DiagnosisError
from ..inputs.files import decode, parse_json, read_bytes
from .safe_yaml import parse_yaml

# YAML's flow style opens with a brace too, but not with a quoted key.
JSON_START = re.compile(r'\s*\{\s*"')


@dataclass(frozen=True)
class FileArguments:
    workspace: Path
    entry: str | None
    split_pattern: str | None
    special_tokens: list[str]
    use_sentencepiece_backend: bool
    sample: list[str]


class TokenizerFile:
    """A file whose kind is not known yet. `problem` says why it could not be parsed, once that has been tried."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = read_bytes(path)
        self.problem: str | None = None

    @cached_property
    def is_json(self) -> bool:
        return bool(JSON_START.match(self.text))

    @cached_property
    def text(self) -> str:
        """Empty unless the file is UTF-8."""
        try:
            return decode(self.data, self.path)
        except DiagnosisError as error:
            self.problem = str(error)
            return ""

    @cached_property
    def mapping(self) -> dict[str, Any]:
        """Empty unless the file is a JSON object or a YAML mapping."""
        try:
            document = (parse_json if self.is_json else parse_yaml)(self.text, self.path)
        except DiagnosisError as error:
            self.problem = str(error)
            return {}
        return document if isinstance(document, dict) else {}
