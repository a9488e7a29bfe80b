"""Tells the reports that this user saved from all others, by an HMAC under a key that only they can read."""

import contextlib
import hmac
import json
import os
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any

import platformdirs

_KEY_BYTES = 32


def key_path() -> Path:
    return platformdirs.user_state_path("tokenizer-diagnostics", appauthor=False) / "report.key"


def seal_for(document: dict[str, Any]) -> str | None:
    """None if there is no usable key, and none can be made."""
    path = key_path()
    if path.is_absolute() and not os.path.lexists(path):
        with contextlib.suppress(OSError):
            _make_key(path)
    key = _read_key(path)
    return _digest(key, document) if key else None


def is_sealed(document: dict[str, Any]) -> bool:
    seal, key = document.get("seal"), _read_key(key_path())
    if not key or not isinstance(seal, str) or not seal.isascii():
        return False
    return hmac.compare_digest(seal, _digest(key, document))


def _digest(key: bytes, document: dict[str, Any]) -> str:
    """Of every stored value, and not of the fields that we know: a later release must come to the same digest."""
    content = {name: value for name, value in document.items() if name != "seal"}
    return hmac.new(key, json.dumps(content, sort_keys=True).encode(), "sha256").hexdigest()


def _make_key(path: Path) -> None:
    """The key appears whole, and of two processes that make one at once, both end up with the first."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)  # Its mode is 0600.
    try:
        with open(descriptor, "wb") as file:
            file.write(secrets.token_bytes(_KEY_BYTES))
            file.flush()
            os.fsync(descriptor)
        # Neither replaces a file that is there.
        publish = os.rename if sys.platform == "win32" else os.link
        publish(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _read_key(path: Path) -> bytes | None:
    """A key that someone else could know, or could have put there, is no key."""
    if not path.is_absolute():
        return None
    try:
        status = path.stat()
        if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
            return None
        return path.read_bytes() if status.st_size == _KEY_BYTES else None
    except OSError:
        return None
