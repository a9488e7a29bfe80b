"""The job that runs the caller's rows, and its result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from . import Finding, Harm, Note
from .effect import Measured
from .jobs import Job
from .verdict import Account, ExcuseName

# Why an audit is unfinished.
Obstacle = Literal["time", "crashes", "untraced", "unconfirmed", "bad_rows", "lost_worker", "other"]
# A text, a pair of texts, or a chat as a server gets it.
RowValue = str | tuple[str, str] | dict[str, Any]
# The fraction of the rows that may be unreadable, by default.
MOST_BAD_ROWS = 0.01
_BAD_ROWS_LISTED = 100


@dataclass
class BadRow:
    row: int
    problem: str
    # Its shard, if the data has several.
    file: str | None = None

    @property
    def sentence(self) -> str:
        return f"row {self.row}{f' of {self.file}' if self.file else ''} {self.problem}"


@dataclass
class BadRows:
    """The rows that could not be compared: how many, and the first hundred."""

    count: int = 0
    first: list[BadRow] = field(default_factory=list)

    def add(self, row: int, problem: str, file: str | None = None) -> None:
        self.count += 1
        if len(self.first) < _BAD_ROWS_LISTED:
            self.first.append(BadRow(row, problem, file))

    def absorb(self, other: BadRows) -> None:
        self.count += other.count
        self.first = sorted(self.first + other.first, key=lambda each: (each.file or "", each.row))[:_BAD_ROWS_LISTED]


@dataclass
class AuditGroup:
    """One value of `group_by`."""

    name: str
    rows: int
    failed: int
    rate: float
    harm: Harm | None


@dataclass
class Pins:
    """What was audited, which a baseline holds later audits to."""

    # Digests of the original's vocabulary, and of its steps with their settings.
    vocabulary: str
    steps: str
    # A run's interface, with the graphs' flags and their length limit.
    interface: dict[str, str]


@dataclass
class Audited:
    rows: int = 0
    failed: int = 0
    findings: list[Finding] = field(default_factory=list)
    # How many rows fail for each signature.
    failed_for: dict[str, int] = field(default_factory=dict)
    # Failing rows that count under no signature.
    untraced: int = 0
    groups: list[AuditGroup] = field(default_factory=list)
    bad: BadRows = field(default_factory=BadRows)
    # What ran and what was left undone, and the checks that must have run.
    account: Account = field(default_factory=Account)
    required: list[str] = field(default_factory=list)
    obstacle: Obstacle | None = None
    notes: list[Note] = field(default_factory=list)
    pins: Pins | None = None
    rows_cut: int = 0
    cut_at: int | None = None
    # The export's flags that change the rows and that the caller did not give, with their values.
    unasked_flags: dict[str, str] = field(default_factory=dict)
    # None if there are no weights to run.
    measured: Measured | None = None
    # The signatures of the faults that lie in the export's folder. Rows may show them too.
    of_the_folder: list[str] = field(default_factory=list)
    # Those of the faults that our own ordinary chats show, whether or not a row does.
    of_the_template: list[str] = field(default_factory=list)
    # The other faults that chats of ours show: the excuse, the signature, and how many chats.
    excused_chats: list[tuple[ExcuseName, str, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Audit(Job[Audited]):
    """`spool` is a file of pickled chunks: a shard's name, and rows that are each a number, a value and a group."""

    module, returns = "jobs.audit", Audited
    spool: str
    rows: int
    # A file for the failing rows, as JSON Lines.
    failures: str | None = None
    # Whether the model must be run on every row that differs, and not on a sample.
    measures_all: bool = False
