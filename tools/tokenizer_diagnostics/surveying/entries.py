"""The models of a survey, each with its own arguments."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizer_probe.support.wording import quote

from ..calls.command import NEGATIVES
from ..errors import DiagnosisError
from ..inputs.files import read_text
from ..request import SHARED, Request, validate

# The others belong to the survey as a whole. Remote code is never run on a file's say-so.
_OF_ONE_MODEL = [name for name in SHARED if name not in ("venv", "library", "workspace", "time_budget")]
MOST_MODELS = 100_000
# Quotes are matched first, since a # inside them starts none.
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|\s#.*""")


@dataclass(frozen=True)
class Entry:
    """`arguments` are those of `diagnose`."""

    arguments: dict[str, Any]
    # Its own flags, as they were written.
    flags: str = ""

    @property
    def model_id(self) -> str:
        return self.arguments["model_id"]

    @property
    def file_name(self) -> str:
        readable = re.sub(r"[^A-Za-z0-9._-]+", "-", "-".join(Path(self.model_id).parts[-2:])).strip(".-")[-60:]
        return f"{readable}-{hashlib.sha256(json.dumps([self.model_id, self.flags]).encode()).hexdigest()[:8]}.json"


def read_entries(models: list[str], file: Path | None, shared: Mapping[str, Any]) -> list[Entry]:
    entries = [Entry({**shared, "model_id": model}) for model in models]
    for number, line in enumerate(read_text(file).splitlines() if file else (), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                entries.append(_entry(line, shared))
            except (DiagnosisError, ValueError) as error:
                raise DiagnosisError(f"{file}, line {number}: {error}") from None
    if not entries:
        raise DiagnosisError("There are no models to survey. Pass `models`, or a `models_file` with one to a line.")
    if len(entries) > MOST_MODELS:
        raise DiagnosisError(f"That is over the limit of {MOST_MODELS:,} models. Split the survey.")
    return list({entry.file_name: entry for entry in entries}.values())


def _entry(line: str, shared: Mapping[str, Any]) -> Entry:
    words = shlex.shlex(_COMMENT.sub(lambda found: found[1] or "", line), posix=True)
    words.commenters = ""
    words.whitespace_split, words.escape = True, ""  # A backslash is part of a Windows path or of a pattern.
    model_id, *flags = words
    own: dict[str, Any] = {}
    for name, value in _arguments(iter(flags)):
        if name in own and name != "special_tokens" and own[name] != value:
            raise DiagnosisError(f"--{name.replace('_', '-')} is given more than once. Keep one.")
        own[name] = [*own.get(name, []), value] if name == "special_tokens" else value
    if own.get("trust_remote_code") and not shared.get("trust_remote_code"):
        raise DiagnosisError(
            "A file cannot ask for remote code. Set `trust_remote_code` too, if this machine's owner trusts it."
        )
    arguments = {**shared, **own, "model_id": model_id}
    validate(Request, arguments)
    return Entry(arguments, shlex.join(flags))


def _arguments(words: Iterator[str]) -> Iterator[tuple[str, Any]]:
    switches = [name for name in _OF_ONE_MODEL if Request.model_fields[name].annotation in (bool, bool | None)]
    off = {NEGATIVES.get(name, f"no-{name}").replace("-", "_"): name for name in switches}
    for word in words:
        flag, has_value, value = word.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        name = "special_tokens" if name == "special_token" else name
        if not flag.startswith("--") or (name not in _OF_ONE_MODEL and name not in off):
            raise DiagnosisError(
                f"{quote(word)} is no flag of one model. Write a model and its flags, and quote spaces."
            )
        if (name in off or name in switches) and has_value:
            raise DiagnosisError(f"{flag} takes no value. Write it alone, or its opposite.")
        if name in off or name in switches:
            yield off.get(name, name), name not in off
        elif (given := value if has_value else next(words, None)) is not None:
            yield name, given
        else:
            raise DiagnosisError(f"{flag} needs a value.")
