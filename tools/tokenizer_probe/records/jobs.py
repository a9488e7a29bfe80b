"""What a worker can be asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from . import Case, Diagnosis, Finding, Maps, Normalization, OpCase, Plan, Setup, Tracing

Result = TypeVar("Result")


class Job(Generic[Result]):
    """A worker does it by calling `run(session, budget, job)` in the module that `module` names.

    With no tokenizer, the job gets the runner in place of a session.
    """

    module: ClassVar[str]
    returns: ClassVar[Any]
    # Whether it can work on an export's folder that has no tokenizer graph.
    makes_graphs: ClassVar[bool] = False
    # Whether it pauses when time runs out, with None for a result, and goes on when it is ordered again.
    pauses: ClassVar[bool] = False


@dataclass(frozen=True)
class Order:
    """One message to a worker. With no job, the worker only loads the original, and does not reply."""

    job: Job[Any] | None
    setup: Setup | None
    seconds: float = 0.0
    # Set on a second try after the original hung or crashed, so that the guilty input is known.
    one_by_one: bool = False
    # The job plans for this share of `seconds`, and leaves the rest for a job that follows.
    share: float = 1.0


@dataclass(frozen=True)
class Diagnose(Job[Diagnosis]):
    module, returns = "jobs.diagnose", Diagnosis
    plan: Plan


@dataclass(frozen=True)
class CompareNormalizers(Job[Normalization]):
    module, returns = "fixing.normalization", Normalization
    plan: Plan


@dataclass(frozen=True)
class ReadMaps(Job[Maps]):
    module, returns = "fixing.mapping", Maps


@dataclass(frozen=True)
class Trace(Job[Tracing]):
    module, returns = "fixing.trace", Tracing
    case: Case
    is_chat: bool = False


@dataclass(frozen=True)
class IsolateOp(Job[OpCase | None]):
    module, returns = "fixing.op_case", OpCase | None
    finding: Finding


@dataclass(frozen=True)
class Fetched:
    """The repository's folder in the hub's cache."""

    snapshot: str
    # Without a listing, only the files with the usual names are there.
    is_listed: bool


@dataclass(frozen=True)
class FetchExport(Job[Fetched | None]):
    """Only the small files, unless `is_whole`."""

    module, returns = "hub", Fetched | None
    repository: str
    revision: str | None
    subfolder: str
    is_whole: bool = False
