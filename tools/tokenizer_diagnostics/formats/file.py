"""What every format is given (the file, parsed at most once, and the caller's arguments), and checks of its ids."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from reprlib import repr as brief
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


# The converter makes a list as long as the highest id.
MAX_ID = 5_000_000


def check_id(token: object, token_id: object, where: str | Path) -> None:
    if type(token_id) is not int or not 0 <= token_id <= MAX_ID:
        raise DiagnosisError(
            f"{where} gives {brief(token)} the id {brief(token_id)}. Use a whole number from 0 to {MAX_ID:,}."
        )


def check_distinct_ids(ids: Iterable[tuple[object, object]], where: str | Path) -> None:
    owners: dict[object, object] = {}
    for token, token_id in ids:
        check_id(token, token_id, where)
        if token_id in owners:
            raise DiagnosisError(
                f"{where} gives the id {token_id} to both {brief(owners[token_id])} and {brief(token)}. "
                "Give each token an id of its own."
            )
        owners[token_id] = token
