"""A survey's folder. Each model's result is a file of its own, written whole, so a run can stop at any moment."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from tokenizer_probe.records import Finding
from tokenizer_probe.records.surveying import Example, GroupResult

from ..errors import DiagnosisError
from ..results.report import Status
from ..results.saving import draft_of
from .entries import Entry

Change = Literal["new", "fixed", "remaining"]
ModelStatus = Status | Literal["error", "pending"]
DIAGNOSED = ("match", "diverges")
# The first line of the summary, and the second of the page.
MARK = "<!-- Written by tokenizer-diagnostics survey. -->"


class ModelCause(BaseModel):
    """One cause on one model. For one that is `fixed`, it is as the base converter has it."""

    finding: Finding
    example: Example | None = None
    change: Change | None = None
    original_changed: bool = False
    # For a cause that the base has too: an input that agrees there.
    spread_to: str | None = None


class ModelRecord(BaseModel):
    model_id: str
    flags: str
    is_local: bool
    status: ModelStatus
    reason: str | None = None
    base_status: ModelStatus | None = None
    # All that the result depends on, but for the tokenizer; and the tokenizer, by its files and as it loads.
    converters: str = ""
    files: str = ""
    fingerprint: str = ""
    # The model whose diagnosis this one shares.
    same_as: str | None = None
    sightings: list[ModelCause] = []
    groups: dict[str, GroupResult] = {}
    # For a path: as much of its end as tells it from the others of this run.
    path_end: str | None = Field(default=None, exclude=True)

    @property
    def is_diagnosed(self) -> bool:
        return self.status in DIAGNOSED

    @property
    def is_settled(self) -> bool:
        """Anything else is tried again by the next run."""
        return self.is_diagnosed and self.reason is None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary, self.page = folder / "summary.md", folder / "index.html"
        for path in (self.summary, self.page):
            if os.path.lexists(path) and not _is_ours(path):
                raise DiagnosisError(f"output would overwrite {path}, which we did not write. Choose another folder.")
        try:
            for name in ("reports", "state"):
                (folder / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DiagnosisError(f"output cannot be written in {folder} ({error.strerror}). Choose another.") from None

    def report_path(self, entry: Entry) -> Path:
        return self.folder / "reports" / entry.file_name

    def _record_path(self, entry: Entry) -> Path:
        return self.folder / "state" / entry.file_name

    def read(self, entry: Entry) -> ModelRecord | None:
        try:
            return ModelRecord.model_validate_json(self._record_path(entry).read_bytes())
        except (OSError, ValidationError):
            return None

    def written_at(self, entry: Entry) -> float:
        return self._record_path(entry).stat().st_mtime

    def write(self, entry: Entry, record: ModelRecord) -> None:
        write_text(self._record_path(entry), record.model_dump_json())


def write_text(path: Path, text: str) -> None:
    with draft_of(path, "output") as draft:
        draft.write_text(text, encoding="utf-8")


def _is_ours(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        return MARK.encode() in file.read(200)
