"""Reads the caller's files within stated limits."""

import json
import os
from pathlib import Path
from typing import Any

from ..errors import DiagnosisError

MAX_FILE_BYTES = 256 * 2**20


def locate(path: str, workspace: Path) -> Path:
    return Path(os.path.abspath(workspace / os.path.expanduser(path)))


def children(folder: Path) -> list[Path]:
    """Nothing, for a folder that cannot be listed."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise DiagnosisError(f"{path} is not a file. Check the path; a relative one starts at `workspace`.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DiagnosisError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Pass a smaller file.")
        return path.read_bytes()
    except OSError as error:
        raise DiagnosisError(
            f"{path} cannot be read ({error.strerror}). Check the path and its permissions."
        ) from error


def decode(data: bytes, path: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DiagnosisError(f"{path} is not UTF-8 (at byte {error.start}). Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def parse_json(text: str, where: str | Path) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise DiagnosisError(f"{where} is nested too deeply to be read. Check that it is the right file.") from error
    except ValueError as error:
        raise DiagnosisError(f"{where} is not valid JSON ({error}). Correct it, or restore the file.") from error
