"""What the checks of every subject come to, for a fix."""

from dataclasses import dataclass, field
from typing import Literal

from tokenizer_probe.records import Check, Finding, Note
from tokenizer_probe.records.verdict import Account, Difference, Excuse, ExcuseName, Verdict, verdict
from tokenizer_probe.records.verification import Breakage, SavedFindingResult, SubjectResult

FixOutcome = Literal["fixed", "improved", "unchanged", "regressed", "incomplete"]


@dataclass
class Verified:
    """Each subject's result is added to it."""

    # The subjects that must be checked, and those that were.
    required: list[str] = field(default_factory=list)
    ran: set[str] = field(default_factory=set)
    findings: list[SavedFindingResult] = field(default_factory=list)
    regressions: list[Finding] = field(default_factory=list)
    broken: list[Breakage] = field(default_factory=list)
    # Causes that are not of the fix's making, or that may be.
    still_failing: list[Finding] = field(default_factory=list)
    # Those of them for which the caller's own inputs differ.
    on_the_callers: list[Finding] = field(default_factory=list)
    excused: list[tuple[ExcuseName, Finding]] = field(default_factory=list)
    # How many faults on inputs with no record are guessed to be older than the edit.
    taken_for_old: int = 0
    # The causes of the findings that remain, but in which neither side is plainly wrong.
    arguable: list[str] = field(default_factory=list)
    checked: list[Check] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    tokenizers: int = 0
    # The small tokenizers that convert to the same graphs as before, and so were not run.
    unchanged: int = 0
    is_edited: bool = True
    untested_lines: list[str] | None = None
    # How many inputs of the report's tokenizer differed in the saved run, and how many do now.
    differed: tuple[int, int] | None = None
    # Whether any of the gaps is for lack of time.
    out_of_time: bool = False

    def add(self, name: str, result: SubjectResult, other: str | None = None) -> None:
        """`other` is the tokenizer's name, unless it is the report's."""
        if result.run or result.findings or result.is_unchanged:
            self.ran.add(name)
        self.out_of_time |= result.out_of_time
        self.gaps += result.gaps
        self.taken_for_old += result.taken_for_old
        if result.untested_lines is not None:
            before = result.untested_lines if self.untested_lines is None else self.untested_lines
            self.untested_lines = [line for line in before if line in result.untested_lines]
        for finding in result.still_failing:
            self._add_older(finding, result)
        for finding in result.regressions:
            self._add_regression(finding, result, other)
        for fate in self.findings:
            if fate.cause in result.left and fate.fate == "fixed":
                fate.fate, fate.now = "changed", result.left[fate.cause]
                fate.detail = f"This tokenizer is right now, but not a small one: {name}."
        for finding in result.suspects:
            self.still_failing.append(finding)
            self.gaps.append(
                f"An input fails in {finding.stage}{f' on {other}' if other else ''}, and the report has no record of "
                "whether it agreed before. Undo the edit, save a new report with enough `time_budget`, and verify with "
                "that."
            )

    def _add_regression(self, finding: Finding, result: SubjectResult, other: str | None) -> None:
        excuse = result.excuses.get(finding.cause)
        if excuse == "older_fault":
            self._add_older(finding, result)
        elif excuse:
            self.excused.append((excuse, finding))
            self.notes.append(Note.info(f"Some recent characters that agreed now differ. {finding.why}"))
        elif other:
            self.broken.append(Breakage(other, finding))
        else:
            self.regressions.append(finding)

    def _add_older(self, finding: Finding, result: SubjectResult) -> None:
        """Its age does not excuse a fault on the caller's own input."""
        if any(each.cause == finding.cause for each in self.on_the_callers):
            return
        self.still_failing.append(finding)
        if finding.found_in == "caller" and finding.cause not in result.harmless:
            self.on_the_callers.append(finding)
        else:
            self.excused.append((result.harmless.get(finding.cause, "older_fault"), finding))

    @property
    def left(self) -> list[SavedFindingResult]:
        return [fate for fate in self.findings if fate.fate != "fixed" and fate.cause not in self.arguable]

    def verdict(self) -> Verdict:
        differences = [Difference(f"broke {each.cause}", each.count) for each in self.regressions]
        differences += [Difference(f"broke {each.tokenizer}", each.finding.count) for each in self.broken]
        differences += [Difference(f"left {each.cause}", each.count) for each in self.on_the_callers]
        for fate in self.findings:
            if fate.fate != "fixed":
                inputs = fate.failed_now or 1
                differences.append(Difference(fate.cause, inputs, "doubt" if fate.example_passes is None else "fault"))
        excuses = [Excuse("arguable", self.arguable)]
        for place, (name, finding) in enumerate(self.excused):
            differences.append(Difference(f"excused {place}", finding.count))
            excuses.append(Excuse(name, [differences[-1].name]))
        if self.taken_for_old:
            differences.append(Difference("taken for old", self.taken_for_old))
            excuses.append(Excuse("older_fault", ["taken for old"]))
        return verdict(Account(self.ran, differences, self.gaps), self.required, excuses)

    def outcome(self, decided: Verdict) -> FixOutcome:
        if decided.outcome != "failed":
            return "fixed" if decided.passed else "incomplete"
        if self.regressions or self.broken:
            return "regressed"
        return "improved" if any(fate.example_passes for fate in self.findings) else "unchanged"
