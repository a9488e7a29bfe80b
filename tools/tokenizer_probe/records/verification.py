"""The jobs that check a fix, and their records."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from . import IN_CONVERTER, CalledWith, Check, Finding, Location, Plan, Replay, Stage
from .jobs import Job
from .runs import Run


@dataclass
class FamilyBaseline:
    """One of the small tokenizers, before the fix."""

    # A digest of its graphs. While they and the library are the same, it need not run again.
    graphs: str
    # The converter's functions and the ops that it runs through, each with the original's steps that it serves.
    runs_through: dict[str, list[str]]
    run: Run | None = None
    # In place of `run` in older reports: digests of the inputs that agreed, and the faults that stopped a conversion.
    agreed: str = ""
    signatures: list[str] = field(default_factory=list)


@dataclass
class Baseline:
    """What agreed when a report was saved, so that a fault that was there before is not taken for a regression."""

    signatures: list[str]
    # A digest of each of the converter's functions, and of its library.
    functions: dict[str, str]
    library: str
    release: str
    run: Run | None = None
    # For each of the converter's files, a digest of each line.
    lines: dict[str, str] = field(default_factory=dict)
    # How many small tokenizers there were to record, besides those that vary a step.
    family_count: int = 0
    families: dict[str, FamilyBaseline] = field(default_factory=dict)
    # In place of `run` in older reports.
    agreed: str = ""
    failing_characters: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    batches_agreed: bool = False
    had_detokenizer: bool = False
    unfinished: str | None = None


@dataclass
class Variation:
    """A small tokenizer with one step of interest, or one added token, in one of the hosts of `families`."""

    section: str
    step: dict[str, Any]
    host: str
    # Whether it is the model that is varied, and not a setting.
    is_of_the_model: bool = False
    # The `cause` of the finding that lies in this step.
    cause: str | None = None


@dataclass
class FamilyResult:
    """One of the small tokenizers, now."""

    check: Check
    # None if it cannot be built in this environment, or with these settings.
    baseline: FamilyBaseline | None = None
    regressions: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    # What is left of the finding whose step it varies.
    left: Finding | None = None
    # The edited lines that its worker has yet to run.
    untested_lines: list[str] | None = None


@dataclass
class SavedFindingResult:
    """What became of a saved finding."""

    cause: str
    stage: Stage
    location: Location
    texts: list[str]
    fate: Literal["fixed", "unchanged", "changed"]
    detail: str
    now: Finding | None = None
    # Whether its smallest input passes now. None if that could not be tried.
    example_passes: bool | None = None
    # How many inputs of the saved run failed for it, and how many of the new one do.
    failed_before: int | None = None
    failed_now: int | None = None


@dataclass
class Breakage:
    """Another tokenizer on which an input that agreed now differs."""

    tokenizer: str
    finding: Finding


@dataclass
class Replayed:
    """The result of replaying a saved report."""

    findings: list[SavedFindingResult]
    regressions: list[Finding]
    checked: list[Check]
    # What could not be checked, and so rules out `fixed`.
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    broken: list[Breakage] = field(default_factory=list)
    # What the caller's own inputs still fail for.
    still_failing: list[Finding] = field(default_factory=list)
    tokenizers: int = 1
    # The functions that differ from the baseline's, and whether the library does.
    edited: list[str] = field(default_factory=list)
    library_changed: bool = False
    untested_lines: list[str] = field(default_factory=list)
    # How many inputs of this tokenizer differed in the saved run, and how many do now.
    differed: tuple[int, int] | None = None
    # The small tokenizers that convert to the same graphs as before, and so were not run.
    unchanged: int = 0
    # Whether any of the gaps is for lack of time.
    out_of_time: bool = False


@dataclass(frozen=True)
class RecordBaseline(Job[Baseline]):
    module, returns = "checking.baseline", Baseline
    plan: Plan
    # A fix to the converter shows in a fresh conversion, never in an export made before it.
    on_export: bool
    sweeps_every_script: bool
    inputs: list[CalledWith]


@dataclass(frozen=True)
class RunFamilies(Job[dict[str, FamilyResult]]):
    """Those that there is time for. With `before`, each is compared with its record there."""

    module, returns = "checking.families", dict[str, FamilyResult]
    # None stands for the family of that name.
    tokenizers: dict[str, Variation | None]
    plan: Plan
    before: Baseline | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class VarySteps(Job[dict[str, Variation]]):
    """Varies the steps of this tokenizer in which the findings lie."""

    module, returns = "checking.families", dict[str, Variation]
    findings: list[Finding]


@dataclass(frozen=True)
class ReplayReport(Job[Replayed]):
    module, returns = "checking.replay", Replayed
    findings: list[Finding]
    others: list[Finding]
    replay: Replay
    # With the caller's own inputs, and the real text.
    plan: Plan
    baseline: Baseline | None
    on_export: bool


@dataclass(frozen=True)
class CheckOtherModel(Job[Replayed]):
    """For a model of which nothing was recorded before the fix. The rest is from the report of the fixed one."""

    module, returns = "checking.replay", Replayed
    plan: Plan
    findings: list[Finding]
    others: list[Finding]
    baseline: Baseline | None


def is_about_an_export(findings: list[Finding]) -> bool:
    """Whether a report's fix is checked on its export, if it has one, and not on a fresh conversion."""
    return all(finding.location not in IN_CONVERTER for finding in findings)


def is_about_characters(findings: list[Finding]) -> bool:
    """Whether a fix of these could be right for some characters and wrong for others."""
    return any(each.stage in ("normalization", "pre_tokenization") and each.location != "usage" for each in findings)
