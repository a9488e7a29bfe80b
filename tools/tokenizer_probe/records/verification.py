"""The job that checks a fix, and its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from . import Check, Finding, Location, Replay, Stage
from .jobs import Job


@dataclass
class Fate:
    """What became of a saved finding."""

    cause: str
    stage: Stage
    location: Location
    texts: list[str]
    fate: Literal["fixed", "unchanged", "changed"]
    detail: str
    now: Finding | None = None


@dataclass
class Replayed:
    """The result of replaying a saved report."""

    findings: list[Fate]
    regressions: list[Finding]
    checked: list[Check]
    # False if time ran out before every input that had passed was run again.
    complete: bool = True


@dataclass(frozen=True)
class ReplayReport(Job[Replayed]):
    module, returns = "replay", Replayed
    findings: list[Finding]
    others: list[Finding]
    replay: Replay
