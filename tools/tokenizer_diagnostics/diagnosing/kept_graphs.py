"""The cache in which a saved report's graphs are kept, so that a rebuilt library can be held to them."""

import contextlib
import shutil
import time
from pathlib import Path

import platformdirs

_KEPT_SECONDS = 60 * 24 * 3600


def folder() -> str:
    return str(platformdirs.user_cache_path("tokenizer-diagnostics", appauthor=False).absolute() / "graphs")


def forget_the_old() -> None:
    """Saving a report with the same graphs makes them new again."""
    with contextlib.suppress(OSError):
        for each in Path(folder()).iterdir():
            if time.time() - each.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(each, ignore_errors=True)
