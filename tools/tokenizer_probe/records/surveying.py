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


@dataclass
class Retried:
    """Another converter's finding, tried on this one."""

    # None if that could not be settled.
    fails: bool | None
    # Whether the sides agree on its input, whatever the cause.
    agrees: bool
    # What the original gives on its input here.
    original: str


@dataclass(frozen=True)
class Fingerprint(Job[str]):
    """Of the tokenizer; or with none, of the converter."""

    module, returns = "survey", str


@dataclass(frozen=True)
class ShowExamples(Job[Examples]):
    module, returns = "survey", Examples
    findings: list[Finding]
    plan: Plan


@dataclass(frozen=True)
class RetryFindings(Job[list[Retried]]):
    """`shared` are the signatures that both converters are known to have."""

    module, returns = "survey", list[Retried]
    findings: list[Finding]
    shared: list[str]
