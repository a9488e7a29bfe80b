"""The job that writes a repaired export, and its result."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import Check, Finding, Plan
from .auditing import BadRows
from .jobs import Job

# The entry in a graph's rt_info that says what `repair` did.
REPAIRS_KEY = "tokenizer_diagnostics_repairs"


@dataclass
class AppliedRepair:
    did: str
    # The bugs that it mends.
    signatures: list[str]
    # How many of the inputs that it was tried on differed, without it and with it.
    inputs: int
    differed_before: int
    differed_after: int
    # The graphs' time on real text as a multiple of what it was, and the bytes added. None if there was no graph.
    time_ratio: float | None
    added_bytes: int | None
    # What a fix to the converter would set, and to what.
    hint: str


@dataclass
class Repaired:
    repairs: list[AppliedRepair] = field(default_factory=list)
    remaining: list[Finding] = field(default_factory=list)
    # Where the export may differ from the model, whatever the status.
    warnings: list[str] = field(default_factory=list)
    # Why each file in the job's folder is not the export's.
    changed: dict[str, str] = field(default_factory=dict)
    ordinary_differs: bool = False
    rows_differ: bool = False
    checked: list[Check] = field(default_factory=list)
    # The chats that their template refuses.
    bad: BadRows = field(default_factory=BadRows)
    # Why the work, or the last check of it, did not finish.
    unfinished: str | None = None
    out_of_time: bool = False


@dataclass(frozen=True)
class RepairExport(Job[Repaired]):
    """The files that change are written in `folder`. `spool` and `rows` are the caller's data, as for an audit."""

    module, returns = "repairing.repair", Repaired
    makes_graphs = True
    plan: Plan
    folder: str
    spool: str | None = None
    rows: int = 0
    rows_are_pairs: bool = False
