"""The job that writes a repaired export, and its result."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from . import CalledWith, Check, Finding, Note, Plan
from .auditing import BadRows
from .jobs import Job
from .verdict import Verdict, of_parts

# The entry in a graph's rt_info that says what `repair` did.
REPAIRS_KEY = "tokenizer_diagnostics_repairs"


@dataclass
class AppliedRepair:
    did: str
    # The bugs that it mends.
    signatures: list[str]
    # What a fix to the converter would set, and to what.
    hint: str
    # How many of the inputs that it was tried on differed, without it and with it. None for a change to the folder,
    # which no input shows.
    inputs: int | None = None
    differed_before: int | None = None
    differed_after: int | None = None
    # The graphs' time on real text as a multiple of what it was, and the bytes added. None if that was not measured.
    time_ratio: float | None = None
    added_bytes: int | None = None


@dataclass
class Repaired:
    # With the caller's data, that decides. The second is the verdict on our ordinary text too.
    verdict: Verdict
    on_all_text: Verdict
    repairs: list[AppliedRepair] = field(default_factory=list)
    remaining: list[Finding] = field(default_factory=list)
    # Where the export may differ from the model, whatever the status. Each is a grave note.
    warnings: list[str] = field(default_factory=list)
    # What whoever ships it must know, though it is no difference of the tokenizer's.
    notes: list[Note] = field(default_factory=list)
    # Why each file in the job's folder is not the export's.
    changed: dict[str, str] = field(default_factory=dict)
    # What GenAI gets wrong in a template of the user's own.
    trouble: str | None = None
    checked: list[Check] = field(default_factory=list)
    # The chats that their template refuses.
    bad: BadRows = field(default_factory=BadRows)
    # Made-up inputs that agreed in the export, and differ now.
    broken: list[CalledWith] = field(default_factory=list)

    @classmethod
    def of_parts(cls, parts: dict[str, Repaired]) -> Repaired:
        """For an image pipeline, by the subfolder of each tokenizer."""
        whole = cls(
            verdict=of_parts({name: part.verdict for name, part in parts.items()}),
            on_all_text=of_parts({name: part.on_all_text for name, part in parts.items()}),
        )
        for name, part in parts.items():
            whole.repairs += [replace(each, did=f"{name}: {each.did}") for each in part.repairs]
            whole.remaining += [replace(each, title=f"{name}: {each.title}") for each in part.remaining]
            whole.warnings += [f"{name}: {each}" for each in part.warnings]
            whole.notes += part.notes
            whole.changed |= {f"{name}/{file}": why for file, why in part.changed.items()}
            whole.checked += [replace(each, name=f"{name}: {each.name}") for each in part.checked]
            whole.broken += part.broken
        return whole


@dataclass(frozen=True)
class RepairExport(Job[Repaired | None]):
    """The files that change are written in `folder`. `spool` and `rows` are the caller's data, as for an audit."""

    module, returns = "repairing.repair", Repaired | None
    makes_graphs = pauses = True
    plan: Plan
    folder: str
    spool: str | None = None
    rows: int = 0
    unreadable_rows: int = 0
    rows_are_pairs: bool = False
