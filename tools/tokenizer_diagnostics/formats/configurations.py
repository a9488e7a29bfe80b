"""What training configurations have in common: several entries, and paths to other files."""

import os
from collections.abc import Collection
from pathlib import Path
from reprlib import repr as brief

from ..errors import DiagnosisError

MAX_LISTED_ENTRIES = 200


def choose_entry(choices: Collection[str], entry: str | None, path: Path) -> str:
    if entry and entry in choices:
        return entry
    if not entry and len(choices) == 1:
        return next(iter(choices))
    listed = ", ".join(map(repr, list(choices)[:MAX_LISTED_ENTRIES]))
    if len(choices) > MAX_LISTED_ENTRIES:
        listed += f" and {len(choices) - MAX_LISTED_ENTRIES} more"
    cause = f"has no entry {entry!r}" if entry else f"names {len(choices)} tokenizers"
    raise DiagnosisError(f"{path} {cause}. Pass `entry` as one of: {listed}.")


def locate(value: object, folders: list[Path], key: str, path: Path) -> Path:
    """Finds the file that `key` of the configuration at `path` names, in the first of `folders` that has it."""
    if not isinstance(value, str) or not value:
        raise DiagnosisError(f"{key!r} in {path} is {brief(value)}. Set it to the path of a file.")
    places = list(dict.fromkeys(folder / value for folder in folders))
    for place in places:
        if os.path.isfile(place):  # Unlike Path.is_file, it does not raise on a name that is too long.
            return place
    raise DiagnosisError(
        f"{key!r} in {path} names a file that is not at {' or '.join(repr(str(place)) for place in places)}. "
        "Correct the path, or pass the folder that training runs in as `workspace`."
    )
