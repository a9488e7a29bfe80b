"""The jobs that a survey needs besides a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import Finding, Plan
from .jobs import Job
from .runs import Run


@dataclass
class Example:
    """A text, and what both sides make of it around their first difference."""

    text: str
    original: list[str]
    converted: list[str]


@dataclass
class GroupResult:
    """One kind of real text on one model."""

    failed: int
    total: int
    example: Example | None


@dataclass
class Examples:
    by_signature: dict[str, Example] = field(default_factory=dict)
    # Only the groups in which something fails.
    by_group: dict[str, GroupResult] = field(default_factory=dict)


@dataclass
class Compared:
    """One converter's run of a survey's suite."""

    run: Run
    # Against the run before, if one was given: the causes of what broke, and what could not be compared.
    regressions: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fingerprint(Job[str]):
    """Of the tokenizer, or of the converter."""

    module, returns = "jobs.survey", str
    of_converter: bool = False


@dataclass(frozen=True)
class ShowExamples(Job[Examples]):
    module, returns = "jobs.survey", Examples
    findings: list[Finding]
    plan: Plan


@dataclass(frozen=True)
class RunSuite(Job[Compared]):
    """A search can miss a cause, so the suite has the inputs of what either converter's diagnosis found."""

    module, returns = "jobs.survey", Compared
    plan: Plan
    findings: list[Finding]
    before: Run | None = None


@dataclass(frozen=True)
class AskOriginal(Job[list[str]]):
    """What the original gives on each finding's input."""

    module, returns = "jobs.survey", list[str]
    findings: list[Finding]
