"""The jobs that help whoever fixes a fault, and their records."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from . import Finding, OpCase, Source
from .jobs import Job


@dataclass
class CharacterTable:
    """What one step makes of "a□□b", for every code point in place of □."""

    step: str
    # The ranges of code points by their result, in which "■" is the text that the character becomes.
    ranges: dict[str, list[str]]
    # That text, by the code point.
    becomes: dict[str, str]


@dataclass
class Lead:
    """What a fixer would otherwise have to work out, for one finding."""

    # What the original was seen to do, in sentences.
    original_does: list[str] = field(default_factory=list)
    # The same in full. Of the findings in one step, only the first has it.
    tables: list[CharacterTable] = field(default_factory=list)
    # The code of the methods of its own class that ran, by their name and place.
    methods: dict[str, str] = field(default_factory=dict)
    # The converter's other functions that hold the same pattern, each with what is the same.
    same_pattern: list[tuple[Source, list[str]]] = field(default_factory=list)


@dataclass
class RegressionTest:
    """Rows of an input and the original's result. On each, the graph is right or has the one fault."""

    rows: list[tuple[Any, ...]]
    # A small tokenizer.json that shows the fault. None if it takes the model itself.
    tokenizer_json: dict[str, Any] | None
    # The arguments of the tokenizer, and those of `convert_tokenizer`.
    settings: dict[str, Any]
    flags: dict[str, Any]
    # The model's setting of which each row has a value, before its input.
    setting: str | None = None
    # The code points at the edges of the step's rules, which are compared with the original.
    code_points: list[int] = field(default_factory=list)
    # For a missing feature: the op as saved graphs have it.
    saved_op: OpCase | None = None
    # For a fault of the converter's command: its module and function, and the size of the model's vocabulary.
    command: tuple[str, str] | None = None
    vocabulary_size: int = 0


@dataclass(frozen=True)
class FindLeads(Job[dict[str, Lead]]):
    """By each finding's `cause`."""

    module, returns = "fixing.leads", dict[str, Lead]
    findings: list[Finding]


@dataclass(frozen=True)
class DraftTest(Job[RegressionTest | None]):
    module, returns = "fixing.regression_test", RegressionTest | None
    finding: Finding
