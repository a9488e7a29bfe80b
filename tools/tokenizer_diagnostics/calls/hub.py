"""Exports on the hub. They are fetched into the hub's own cache, and then examined as any folder is."""

import os
import re
import sys
import time
from pathlib import Path

from tokenizer_probe.records.jobs import Fetched, FetchExport, Order

from ..errors import DiagnosisError
from ..inputs.files import locate
from ..request import LONGEST_TIME_BUDGET, Request
from ..workers.converter import Converter
from ..workers.worker import Worker

HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
FILE_ENDINGS = (".json", ".model", ".yaml", ".yml", ".tiktoken", ".txt", ".xml", ".bin", ".gguf")
# A server asks the hub about one repository no more often than this.
_FRESH_SECONDS = 300
_known: dict[tuple[FetchExport, Converter], tuple[float, Fetched | None]] = {}


def is_hub_id(name: str, workspace: Path) -> bool:
    is_spelled_so = HUB_ID.fullmatch(name) and not name.lower().endswith(FILE_ENDINGS)
    return bool(is_spelled_so) and not os.path.exists(locate(name, workspace))


def names_a_hub_export(request: Request, workspace: Path) -> bool:
    """`exported` is more often a path, so one whose first folder exists is taken for a mistyped one."""
    name = request.exported or ""
    owner, slash, _ = name.partition("/")
    is_no_path = bool(slash) and not os.path.exists(locate(owner, workspace))
    return is_hub_id(name, workspace) and (name == request.model_id or is_no_path)


def fetch_export(request: Request, workspace: Path, is_whole: bool = False) -> Fetched | None:
    """That of `exported`, or else of the model's own repository. None if that holds none."""
    name = request.exported or request.model_id
    is_the_model = name == request.model_id
    job = FetchExport(
        repository=name,
        revision=request.revision if is_the_model else None,
        subfolder=(request.subfolder or "").strip("/") if is_the_model else "",
        is_whole=is_whole,
    )
    key = (job, Converter(sys.executable, workspace))
    asked_at, fetched = _known.get(key, (-_FRESH_SECONDS - 1.0, None))
    if time.monotonic() - asked_at > _FRESH_SECONDS or (fetched and not os.path.isdir(fetched.snapshot)):
        fetched = _fetch(*key)
        _known[key] = time.monotonic(), fetched
    if request.exported and not fetched:
        raise DiagnosisError(
            f"{locate(name, workspace)} does not exist, and the hub gives no export of that name. Check `exported`; a "
            "private or gated repository needs HF_TOKEN."
        )
    return fetched


def _fetch(job: FetchExport, ours: Converter) -> Fetched | None:
    worker = Worker(ours, job.module)
    try:
        found = worker.ask(Order(job, None), time.monotonic() + LONGEST_TIME_BUDGET)
    finally:
        worker.child.end()
    return Fetched(**found) if found else None
