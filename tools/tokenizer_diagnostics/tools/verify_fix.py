import dataclasses
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tokenizer_probe.records import Check, Finding, Note, Plan
from tokenizer_probe.records.comparing import counts
from tokenizer_probe.records.runs import PLAIN, Run
from tokenizer_probe.records.verdict import EXIT_CODES, Outcome
from tokenizer_probe.records.verification import (
    Before,
    Breakage,
    CheckSubjects,
    Edit,
    ReadCode,
    SavedFindingResult,
    SubjectResult,
    ToCheck,
    ToFix,
)
from tokenizer_probe.support.wording import count, quote

from ..calls.call import Call, resolve_workspace
from ..calls.environments import Environment
from ..diagnosing import kept_graphs, key_of, small_tokenizers
from ..diagnosing.reporting import converter_that_ran, environment_notes
from ..diagnosing.subjects import ITS_CONVERSION, LETTERS, OWN, subjects_to_check
from ..inputs.files import locate
from ..inputs.real_text import real_text
from ..request import Name
from ..results.advice import advice_fields
from ..results.reopening import reopen, reopen_on
from ..results.report import Excused, Report, Result
from ..results.saving import is_report
from ..results.verifying import FixOutcome, Verified
from ..words import verification as words
from ..workers.worker import WorkerLost

_NO_BASELINE = (
    "This report has no baseline, so only its own inputs could be checked for regressions: not the rest of the "
    "search, nor the small tokenizers. For that, save a new report before the edit."
)
_ANOTHER_RELEASE = (
    "This is another release than the report's, so the small tokenizers were not run. "
    "To compare two releases on many models, use survey with `base_venv`."
)
_NO_RECORD_OF_THE_CONVERTER = (
    "The converter has changed, and this report records only its export. Undo the edit, save a new report, and verify "
    "with that."
)
_CONVERTER = "openvino-tokenizers"
_OUTCOMES: dict[FixOutcome, Outcome] = {"fixed": "passed", "incomplete": "unknown"}


class Verification(Result):
    fixed: bool = Field(description="True only if every cause is gone, nothing regressed and nothing was left undone.")
    outcome: FixOutcome
    untested_lines: list[str] = Field(description="Edited lines of the converter that no check ran, as FILE:LINE.")
    description: str
    inputs: int = Field(description="How many inputs stand behind the outcome.")
    tokenizers: int = Field(description="How many tokenizers were run.")
    findings: list[SavedFindingResult]
    regressions: list[Finding] = Field(description="The causes of failure on inputs that agreed before.")
    broken: list[Breakage] = Field(description="The other tokenizers on which an input that agreed now differs.")
    still_failing: list[Finding] = Field(description="Other causes, not of the fix's making, for which inputs fail.")
    checked: list[Check]
    excused: Excused = {}
    complete: bool = Field(description="False if something could not be checked.")
    notes: list[str]
    environment: Environment
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        return EXIT_CODES[_OUTCOMES.get(self.outcome, "failed")]

    def each_regression(self) -> list[tuple[Finding, list[str]]]:
        """Each cause once, with the tokenizers that it breaks."""
        by_signature: dict[str, tuple[Finding, list[str]]] = {}
        for each in [*(Breakage(OWN, finding) for finding in self.regressions), *self.broken]:
            tokenizers = by_signature.setdefault(each.finding.signature, (each.finding, []))[1]
            if each.tokenizer not in tokenizers:
                tokenizers.append(each.tokenizer)
        return list(by_signature.values())

    def state_of(self, fate: SavedFindingResult) -> str:
        is_excused = fate.fate == "unchanged" and "arguable" in self.excused and fate.now and fate.now.is_arguable
        return "Arguable, so it may stay" if is_excused else fate.fate.capitalize()


def verify_fix(
    report: Annotated[Name, Field(description="The path of a report that diagnose saved.")],
    *,
    also: Annotated[
        Sequence[Name], Field(max_length=100, description="More models that must not regress, or reports of them.")
    ] = (),
    venv: str | None = None,
    library: str | None = None,
    workspace: str | None = None,
    trust_remote_code: bool = False,
    time_budget: float | None = None,
) -> Verification:
    """Check a fix against a saved report: is each cause gone, and does everything that agreed still agree?

    Use this after every edit to the converter; no restart is needed. Pass rebuilt C++ as `library`. With a newer
    `venv` than the report's, it answers "would upgrading fix it?".
    """
    changes = {"venv": venv, "library": library, "trust_remote_code": trust_remote_code, "time_budget": time_budget}
    reopened = reopen(str(report), workspace, **changes)
    saved, call = reopened.report, reopened.call
    deadline = time.monotonic() + call.seconds
    found = Verified(required=[OWN], tokenizers=1)
    try:
        _check_its_own(saved, call, found, deadline)
    except WorkerLost as lost:
        call.installation = lost.installation
        found.findings = [_fate_after_loss(each, lost) for each in saved.findings]
        found.checked.append(Check("replay", not_run="the worker was lost"))
        found.gaps.append(lost.happened)
        found.out_of_time = lost.hung and time.monotonic() > deadline
    if not saved.findings and saved.reported_failure == "not_reproduced":
        found.gaps.append("The saved report did not reproduce the failure, so it cannot show that this is gone.")
    elif not saved.findings and saved.status != "match":
        found.gaps.append("The saved report has no verdict to verify.")
    found.gaps += _beyond_a_report(saved)
    for name in dict.fromkeys(map(str, also)):
        try:
            _check_other(saved, call, locate(name, resolve_workspace(workspace)), name, found, deadline)
        except WorkerLost as lost:
            found.gaps.append(f"{quote(name)} was not checked. {lost.happened}")
    if doubt := reopened.doubt():
        found.gaps.append(doubt)

    found.arguable = _arguable(saved, found)
    decided = found.verdict()
    outcome, gaps = found.outcome(decided), decided.gaps
    found.gaps = gaps
    inputs = sum(check.inputs for check in found.checked)
    sentences = [*words.still_failing(found), words.describe(outcome, found, saved), *words.totals(found, inputs)]
    # Beside a pass they come first, since the pass says nothing of them.
    sentences = words.untested(found) + sentences if decided.passed else sentences + words.untested(found)
    if fallback := reopened.notes():
        sentences.append(converter_that_ran(call))
    notes = [*fallback, *map(Note.grave, gaps), *dict.fromkeys(found.notes)]
    again = {"report": str(report), "also": [*map(str, also)], "workspace": workspace, **changes}
    notes += words.about_the_converter(saved, found, outcome) + environment_notes(call)
    return Verification(
        fixed=decided.passed,
        outcome=outcome,
        description=" ".join(sentences),
        inputs=inputs,
        tokenizers=found.tokenizers,
        findings=found.findings,
        regressions=found.regressions,
        broken=found.broken,
        still_failing=found.still_failing,
        untested_lines=found.untested_lines or [],
        excused=decided.excused,
        checked=found.checked,
        complete=not gaps,
        environment=call.environment,
        **advice_fields(notes, words.next_steps(outcome, found, saved, call, again)),
    )


def _beyond_a_report(saved: Report) -> Iterator[str]:
    if any(finding.is_of_a_program for finding in saved.findings):
        yield "The report is about a call in your own program, so only running that again can show that it is fixed."
    if len(saved.parts) > 1:
        yield "The report replays only one of the folder's tokenizers. Diagnose the folder again, to check them all."


def _arguable(saved: Report, found: Verified) -> list[str]:
    """The causes that remain, and do not count: a proven fault was mended, and what the caller asked about agrees."""
    fates = list(zip(saved.findings, found.findings, strict=True))
    if not any(fate.fate == "fixed" and each.evidence == "proven" and not each.is_arguable for each, fate in fates):
        return []
    if any(each.found_in == "caller" for each in found.still_failing):
        return []
    asked_about = ("caller", "checker") if saved.reported_failure else ("caller",)
    left = [(each, fate.now) for each, fate in fates if fate.fate == "unchanged" and each.found_in not in asked_about]
    return [each.cause for each, now in left if each.is_arguable and now and now.is_arguable]


def _check_its_own(saved: Report, call: Call, found: Verified, deadline: float) -> None:
    """The report's tokenizer, and meanwhile the small ones."""
    baseline = saved.baseline
    edit = Edit.since(baseline, call.run_until(ReadCode(), deadline), saved.findings)
    found.is_edited = edit.changes_anything
    subjects = _subjects(saved, call, edit, found)
    to_fix = dataclasses.replace(_to_fix(saved, call), has_letters=LETTERS in subjects)
    subjects[OWN] = dataclasses.replace(subjects[OWN], to_fix=to_fix)
    job = _job(saved, subjects)

    is_another_release = str(call.candidate.python) != saved.environment.python and _release_differs(saved, call)
    examines_the_converter = any(each.which == "conversion" for each in subjects.values())
    if not baseline or is_another_release or not examines_the_converter:
        _add_own(found, subjects, call.run_until(job, deadline))
        found.untested_lines = []  # Nobody edited what differs between two releases.
        if not baseline or is_another_release:
            found.notes.append(Note.grave(_ANOTHER_RELEASE if baseline else _NO_BASELINE))
        return
    with small_tokenizers.meanwhile(call, saved.findings, baseline, deadline, edit) as families:
        _add_own(found, subjects, call.run_until(job, deadline))
    for name, result in families.results.items():
        _add_small_tokenizer(found, name, result)
    found.required += [name for name in families.tokenizers if name in baseline.families]
    recorded = sum(name in baseline.families for name, variation in families.tokenizers.items() if not variation)
    if (missing := baseline.family_count - recorded) > 0:
        found.gaps.append(f"The report has no baseline for {missing} small tokenizers. Save a new report.")
    if left := len(families.tokenizers) - len(families.results):
        found.gaps.append(f"{count(left, 'small tokenizer')} did not finish.")
        found.out_of_time |= time.monotonic() > deadline - call.seconds / 4


def _job(saved: Report, subjects: dict[str, ToCheck]) -> CheckSubjects:
    lines = saved.baseline.lines if saved.baseline else {}
    return CheckSubjects(subjects, Plan(real_text=real_text()), lines, kept_graphs.folder())


def _release_differs(saved: Report, call: Call) -> bool:
    return call.installation.versions.get(_CONVERTER) != saved.environment.versions.get(_CONVERTER)


def _subjects(saved: Report, call: Call, edit: Edit, found: Verified, is_another: bool = False) -> dict[str, ToCheck]:
    """An edited converter cannot be held to a report that has no record of a conversion. An upgraded one need not."""
    subjects = subjects_to_check(saved, call, edit, is_another)
    if ITS_CONVERSION in subjects and not (saved.baseline and saved.baseline.conversion_run):
        del subjects[ITS_CONVERSION]
        if not _release_differs(saved, call) and (edit.is_known or not saved.findings):
            found.gaps.append(_NO_RECORD_OF_THE_CONVERTER)
    return subjects


def _to_fix(saved: Report, call: Call) -> ToFix:
    assert saved.replay
    texts = saved.request.texts
    if saved.request.texts_file:
        theirs = [saved.replay.failed.get(each.cause, []) for each in saved.findings if each.found_in == "caller"]
        texts = texts + [case.texts[0] for cases in theirs for case in cases if len(case.texts) == 1]
    return ToFix(saved.findings, saved.replay, dataclasses.replace(call.plan, texts=texts))


def _add_own(found: Verified, subjects: dict[str, ToCheck], results: dict[str, SubjectResult]) -> None:
    own, before = results[OWN], subjects[OWN].before
    found.findings = own.findings
    found.required += subjects
    for name, result in results.items():
        found.add(name, result, other=LETTERS if name == LETTERS else None)
        found.checked += result.checked
    if before and before.run.is_whole and own.run:
        _, differed, differs = counts(before.run, own.run)
        # Both numbers are of the same inputs.
        found.differed = differed, differs - len(_unrecorded(before.run, own.run).intersection(own.run.differing()))


def _unrecorded(before: Run, now: Run) -> set[int]:
    return set() if before.variant(PLAIN).lacks_a_graph else now.tried() - before.tried()


def _add_small_tokenizer(found: Verified, name: str, result: SubjectResult) -> None:
    found.add(name, result, other=name)
    found.checked += result.checked
    found.unchanged += result.is_unchanged
    found.tokenizers += result.run is not None


def _fate_after_loss(saved: Finding, lost: WorkerLost) -> SavedFindingResult:
    where = (saved.cause, saved.stage, saved.location, saved.texts)
    if lost.recurred and saved.cause == key_of(lost):
        return SavedFindingResult(*where, "unchanged", lost.happened, example_passes=False)
    return SavedFindingResult(*where, "changed", "The replay did not finish.")


def _check_other(saved: Report, call: Call, path: Path, name: str, found: Verified, deadline: float) -> None:
    """Only for regressions: its own faults are not what was fixed."""
    is_recorded = path.is_file() and is_report(path)
    if is_recorded:
        other, its_call = reopen_on(call, path)
        name = other.model_id
        edit = Edit.since(other.baseline, its_call.run_until(ReadCode(), deadline), saved.findings)
        subjects = _subjects(other, its_call, edit, found, is_another=True)
    else:
        name = str(path) if path.exists() else name
        shared = call.request.model_dump(include={"workspace", "library", "trust_remote_code"})
        its_call = Call({"model_id": name, "venv": call.environment.python, **shared})
        edit = Edit.since(saved.baseline, its_call.run_until(ReadCode(), deadline), saved.findings)
        signatures = saved.baseline.signatures if saved.baseline else []
        known = signatures + [each.signature for each in saved.findings + saved.other_findings]
        subjects = {OWN: ToCheck("conversion", Before(Run(), known, edit=edit, is_another=True))}

    results = its_call.run_until(_job(saved, subjects), deadline)
    for which, result in results.items():
        if not is_recorded:  # The caller asked for a verdict with no record to go by, so the guess has to do.
            result.regressions, result.suspects = result.regressions + result.suspects, []
        result.gaps = [f"{quote(name)} was not wholly checked. {gap}" for gap in result.gaps]
        found.required.append(f"{name}: {which}")
        found.add(found.required[-1], result, other=name)
        for each in _notes_on_another(saved, result) if which != LETTERS else ():
            found.notes.append(Note(each.level, f"{quote(name)}: {each.text}"))
    found.tokenizers += 1
    checks = [check for result in results.values() for check in result.checked]
    found.checked.append(
        Check(f"also: {name}", sum(each.inputs for each in checks), sum(each.failures for each in checks))
    )


def _notes_on_another(saved: Report, result: SubjectResult) -> Iterator[Note]:
    if not result.run:
        yield Note.info("It cannot be a graph, so no edit bears on it.")
        return
    if result.taken_for_old:
        yield (
            Note.grave(
                f"It has {count(result.taken_for_old, 'fault')} outside the edited code, taken to be old. To be "
                "sure, save a report of it before the edit, and pass that in `also`."
            )
        )
    if left := sorted(result.run.signatures().intersection(each.signature for each in saved.findings)):
        yield Note.grave(f"It still has {left[0]}, a cause that the report names. Diagnose that model.")
