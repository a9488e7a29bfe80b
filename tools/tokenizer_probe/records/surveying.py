"""The jobs that a survey needs besides a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass, field

from . import Finding, Plan
from .jobs import Job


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
class AskOriginal(Job[list[str]]):
    """What the original gives on each finding's input."""

    module, returns = "jobs.survey", list[str]
    findings: list[Finding]
