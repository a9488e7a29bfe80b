"""The jobs that check a fix, and their records."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from . import IN_CONVERTER, CalledWith, Check, Finding, Location, Plan, Replay, Source, Stage
from .jobs import Job
from .runs import PLAIN, Alike, Run, VariantRun, packed, variant_name
from .verdict import ExcuseName

# The decoded text is last.
EVERY_OUTPUT = ("input_ids", "attention_mask", "token_type_ids", "string_output")


@dataclass
class Code:
    """Digests of the converter: of each function, of its library, and of each line of each file."""

    functions: dict[str, str]
    library: str
    release: str
    lines: dict[str, str]


@dataclass
class FamilyBaseline:
    """One of the small tokenizers, before the fix."""

    # A digest of its graphs. While they and the library are the same, it need not run again.
    graphs: str
    # The converter's functions and the ops that it runs through, each with the original's steps that it serves.
    runs_through: dict[str, list[str]]
    run: Run | None = None


@dataclass
class Baseline:
    """What agreed when a report was saved, so that a fault that was there before is not taken for a regression."""

    signatures: list[str]
    # A digest of each of the converter's functions, and of its library.
    functions: dict[str, str]
    library: str
    release: str
    run: Run | None = None
    # That of a fresh conversion, if `run` is an export's.
    conversion_run: Run | None = None
    # For each of the converter's files, a digest of each line.
    lines: dict[str, str] = field(default_factory=dict)
    # How many small tokenizers there were to record, besides those that vary a step.
    family_count: int = 0
    families: dict[str, FamilyBaseline] = field(default_factory=dict)
    # Whether it was meant to record all of today's that vary a step.
    covers_variations: bool = True
    # The record of what its normalizers and pre-tokenizers do to every code point.
    letters: FamilyBaseline | None = None
    # A digest of the graphs of its fresh conversion, by which they are kept.
    graphs: str | None = None


@dataclass
class Variation:
    """A small tokenizer with one step of interest, or one added token, in one of the hosts of `families`."""

    section: str
    step: dict[str, Any]
    host: str
    # Whether it is the model that is varied, and not a setting.
    is_of_the_model: bool = False
    # The setting that is varied.
    setting: str | None = None
    # Whether it varies the very thing that was to be mended, so that no fault of that stage is another matter.
    must_agree: bool = False
    # The `cause` of each finding that lies in this step.
    causes: list[str] = field(default_factory=list)
    # The texts that show those findings. Ours may lack the characters that it takes.
    texts: list[str] = field(default_factory=list)
    # The ways of calling, besides the plain one, in which those findings show.
    called_with: list[dict[str, bool | int | str]] = field(default_factory=list)
    # The name of a usual step with this value of the setting. A fault that a finding hides here shows in its record.
    twin: str | None = None
    is_a_twin: bool = False

    def varies_as(self, other: Variation) -> bool:
        if not self.setting or (self.section, self.setting) != (other.section, other.setting):
            return False
        return all(self.step.get(name) == other.step.get(name) for name in ("type", self.setting))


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


@dataclass(frozen=True)
class Edit:
    """What has changed in the converter."""

    functions: frozenset[str]
    library_changed: bool = False
    # A report with no baseline does not say, so it is taken to be where its findings point, and in their stages.
    stages: frozenset[Stage] = frozenset()
    is_known: bool = True
    is_a_new_release: bool = False

    @classmethod
    def since(cls, baseline: Baseline | None, now: Code, findings: list[Finding]) -> Edit:
        if not baseline:
            places = [place for each in findings for place in (each.source, *each.related_sources) if place]
            stages = frozenset(each.stage for each in findings)
            return cls(frozenset(map(function_of, places)), stages=stages, is_known=False)
        names = now.functions.keys() | baseline.functions.keys()
        edited = frozenset(name for name in names if now.functions.get(name) != baseline.functions.get(name))
        library_changed = not now.library or now.library != baseline.library
        return cls(edited, library_changed, is_a_new_release=now.release != baseline.release)

    @property
    def changes_anything(self) -> bool:
        return bool(self.functions) or self.library_changed or not self.is_known

    def has(self, place: str) -> bool:
        return any(place == name or place.startswith(f"{name}.<") for name in self.functions)


def function_of(place: Source) -> str:
    """Code outside any function goes by its file's name."""
    return Path(place.file).name if place.symbol.startswith("<") else place.symbol


@dataclass(frozen=True)
class Before:
    """All that is known of a subject before a change."""

    run: Run
    # The faults that were there.
    signatures: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Without it, nothing is guessed about inputs that `run` has no record of.
    edit: Edit | None = None
    # Whether it is a small tokenizer or one of `also`, and not the report's own.
    is_another: bool = False
    # Whether the report found the export's graphs wrong, so that the fix is to export again.
    needs_new_graphs: bool = False


@dataclass(frozen=True)
class SmallTokenizer:
    # None stands for the family of its name.
    variation: Variation | None


@dataclass(frozen=True)
class ToFix:
    """The findings that should be gone, and the inputs behind them. `plan` has the caller's own."""

    findings: list[Finding]
    replay: Replay
    plan: Plan
    # Whether another subject tries every code point for them.
    has_letters: bool = False


@dataclass(frozen=True)
class ToCheck:
    # "export" is the tokenizer as it was given, which is a conversion if it has no export. "letters" is a small
    # tokenizer with its normalizers and pre-tokenizers, and a vocabulary that hides nothing.
    which: Literal["export", "conversion", "letters"] | SmallTokenizer
    # With none, a record is made.
    before: Before | None = None
    to_fix: ToFix | None = None
    sweeps_every_script: bool = False
    inputs: list[CalledWith] = field(default_factory=list)
    # The digest of its graphs before the edit.
    graphs: str | None = None


@dataclass
class SubjectResult:
    # None if it was not run.
    run: Run | None = None
    checked: list[Check] = field(default_factory=list)
    regressions: list[Finding] = field(default_factory=list)
    # Of the faults on inputs with no record: those that may be the edit's, and how many others there are.
    suspects: list[Finding] = field(default_factory=list)
    taken_for_old: int = 0
    # For a fix: why some of the regressions do not count against it, by their `cause`.
    excuses: dict[str, ExcuseName] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    out_of_time: bool = False
    # The edited lines that its worker has yet to run.
    untested_lines: list[str] | None = None
    # What became of the findings to fix, and what else the caller's inputs fail for.
    findings: list[SavedFindingResult] = field(default_factory=list)
    still_failing: list[Finding] = field(default_factory=list)
    # The causes among those that a diagnosis would excuse too.
    harmless: dict[str, ExcuseName] = field(default_factory=dict)
    # Its record without the run, or None if it cannot be built.
    record: FamilyBaseline | None = None
    # For a small tokenizer: whether its graphs are as they were, so that it need not run; and what is left of each
    # finding whose step it has, by the finding's `cause`.
    is_unchanged: bool = False
    left: dict[str, Finding] = field(default_factory=dict)

    def include(self, part: SubjectResult) -> None:
        """A further check of the same subject."""
        self.checked = self.checked + part.checked
        self.regressions = self.regressions + part.regressions
        self.excuses = self.excuses | part.excuses
        self.gaps = self.gaps + part.gaps
        self.out_of_time |= part.out_of_time


@dataclass(frozen=True)
class CheckSubjects(Job[dict[str, SubjectResult]]):
    """A small tokenizer that there is no time for is left out of the result."""

    module, returns = "jobs.check", dict[str, SubjectResult]
    subjects: dict[str, ToCheck]
    # With the real text.
    plan: Plan
    # Those of `Code` before the edit, to note which edited lines are run.
    lines: dict[str, str] = field(default_factory=dict)
    # The folder in which a record's graphs are kept, for the day that the library changes.
    kept_graphs: str | None = None


@dataclass(frozen=True)
class ReadCode(Job[Code]):
    module, returns = "jobs.check", Code


@dataclass(frozen=True)
class VarySteps(Job[dict[str, Variation]]):
    """Varies the steps of this tokenizer in which the findings lie."""

    module, returns = "jobs.check", dict[str, Variation]
    findings: list[Finding]


def run_from_replay(findings: list[Finding], replay: Replay | None, decodes: bool = True) -> Run:
    """A report without a run still says which of its inputs agreed."""
    stops = [each for each in findings if each.symptom == "conversion_error" and not each.options]
    if any(each.stage != "decoding" for each in stops):
        return Run({PLAIN: VariantRun(interface={})})
    outputs = EVERY_OUTPUT if decodes and not stops else EVERY_OUTPUT[:-1]
    run = Run({PLAIN: VariantRun()})
    for given in replay.agreeing() if replay else ():
        variant = run.variants.setdefault(variant_name(given.options), VariantRun())
        variant.inputs.append(Alike([*outputs], digests=packed(given.cases)))
    return run


def is_about_an_export(findings: list[Finding]) -> bool:
    """Whether these are looked for again in the export, if there is one, and not in a fresh conversion."""
    return all(finding.location not in IN_CONVERTER for finding in findings)


def asks_for_new_graphs(findings: list[Finding]) -> bool:
    """Whether an input showed the export's graphs to be wrong. Where those agreed, it may have been by chance."""
    return any(each.location not in IN_CONVERTER and (each.texts or each.ids) for each in findings)


def names_the_setting(signature: str, setting: str) -> bool:
    return setting in signature.split(":")


def is_about_characters(findings: list[Finding]) -> bool:
    """Whether a fix of these could be right for some characters and wrong for others."""
    return any(each.stage in ("normalization", "pre_tokenization") and each.location != "usage" for each in findings)
