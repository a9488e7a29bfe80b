import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tokenizer_probe.records import Check, Finding, Plan
from tokenizer_probe.records.surveying import Fingerprint
from tokenizer_probe.records.verification import (
    Breakage,
    CheckOtherModel,
    FamilyResult,
    Replayed,
    ReplayReport,
    SavedFindingResult,
    Variation,
    is_about_an_export,
)
from tokenizer_probe.support.wording import quote

from ..calls.call import Call, resolve_workspace
from ..calls.environments import Environment
from ..diagnosing import key_of, small_tokenizers
from ..diagnosing.reporting import converter_that_ran, environment_notes
from ..inputs.files import locate
from ..inputs.real_text import real_text
from ..request import Name
from ..results.reopening import reopen, reopen_on
from ..results.report import Report, Result
from ..results.saving import is_report
from ..words import verification as words
from ..words.summary import count
from ..words.verification import FixOutcome
from ..workers.worker import WorkerLost

_NO_BASELINE = (
    "This report has no baseline, so only its own inputs could be checked for regressions: not the rest of the "
    "search, nor the small tokenizers. For that, save a new report before the edit."
)
_ANOTHER_RELEASE = (
    "This is another release than the report's, so the small tokenizers were not run. "
    "To compare two releases on many models, use survey with base_venv."
)
_CONVERTER = "openvino-tokenizers"


class Verification(Result):
    fixed: bool = Field(description="True only if every cause is gone, nothing regressed and nothing was left undone.")
    outcome: FixOutcome
    description: str
    inputs: int = Field(description="How many inputs stand behind the outcome.")
    tokenizers: int = Field(description="How many tokenizers were run.")
    findings: list[SavedFindingResult]
    regressions: list[Finding] = Field(description="The causes of failure on inputs that agreed before.")
    broken: list[Breakage] = Field(description="The other tokenizers on which an input that agreed now differs.")
    still_failing: list[Finding] = Field(description="Other causes, not of the fix's making, for which inputs fail.")
    untested_lines: list[str] = Field(description="Edited lines of the converter that no check ran, as FILE:LINE.")
    checked: list[Check]
    complete: bool = Field(description="False if something could not be checked.")
    notes: list[str]
    environment: Environment
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        return {"fixed": 0, "incomplete": 2}.get(self.outcome, 1)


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
    try:
        found, notes = _replay_with_small_tokenizers(saved, call, deadline)
    except WorkerLost as lost:
        call.installation = lost.installation
        fates = [_fate_after_loss(each, lost) for each in saved.findings]
        found, notes = Replayed(fates, [], [Check("replay", not_run="the worker was lost")], [lost.happened]), []
        found.out_of_time = lost.hung and time.monotonic() > deadline
    if not saved.findings and saved.reported_failure == "not_reproduced":
        found.gaps.append("The saved report did not reproduce the failure, so it cannot show that this is gone.")
    elif not saved.findings and saved.status != "match":
        found.gaps.append("The saved report has no verdict to verify.")
    for name in dict.fromkeys(map(str, also)):
        try:
            notes += _check_other(saved, call, name, locate(name, resolve_workspace(workspace)), found, deadline)
        except WorkerLost as lost:
            found.gaps.append(f"{quote(name)} was not checked. {lost.happened}")
    if doubt := reopened.doubt():
        found.gaps.append(doubt)

    outcome, gaps = _outcome(found), list(dict.fromkeys(found.gaps))
    inputs = sum(check.inputs for check in found.checked)
    sentences = [*words.still_failing(found), words.describe(outcome, found, saved), *words.totals(found, inputs)]
    if fallback := reopened.notes():
        sentences.append(converter_that_ran(call))
    return Verification(
        fixed=outcome == "fixed",
        outcome=outcome,
        description=" ".join(sentences),
        inputs=inputs,
        tokenizers=found.tokenizers,
        findings=found.findings,
        regressions=found.regressions,
        broken=found.broken,
        still_failing=found.still_failing,
        untested_lines=found.untested_lines,
        checked=found.checked,
        complete=not gaps,
        notes=fallback + gaps + notes + words.about_the_converter(saved, found, outcome) + environment_notes(call),
        environment=call.environment,
        next_step=words.next_step(outcome, found, saved, call),
    )


def _replay_with_small_tokenizers(saved: Report, call: Call, deadline: float) -> tuple[Replayed, list[str]]:
    baseline, on_export = saved.baseline, is_about_an_export(saved.findings)
    if not baseline or (on_export and call.setup.exported) or _is_another_release(saved, call):
        found = _replay(saved, call, deadline, on_export)
        found.untested_lines = []  # Nobody edited what differs between two releases.
        why_not = [_NO_BASELINE] if not baseline else [] if on_export and call.setup.exported else [_ANOTHER_RELEASE]
        return found, why_not + found.notes
    with small_tokenizers.meanwhile(call, saved.findings, baseline, deadline) as families:
        found = _replay(saved, call, deadline, on_export)
    for name, result in families.results.items():
        _add_small_tokenizer(found, name, result, families.tokenizers[name])
    recorded = sum(name in baseline.families for name, variation in families.tokenizers.items() if not variation)
    if (missing := baseline.family_count - recorded) > 0:
        found.gaps.append(f"The report has no baseline for {missing} small tokenizers. Save a new report.")
    if left := len(families.tokenizers) - len(families.results):
        found.gaps.append(f"{count(left, 'small tokenizer')} did not finish.")
        found.out_of_time |= time.monotonic() > deadline - call.seconds / 4
    return found, found.notes


def _add_small_tokenizer(found: Replayed, name: str, result: FamilyResult, variation: Variation | None) -> None:
    found.broken += [Breakage(name, finding) for finding in result.regressions]
    found.gaps += result.gaps
    if result.untested_lines is not None:
        found.untested_lines = [line for line in found.untested_lines if line in result.untested_lines]
    if result.check.not_run:
        found.unchanged += result.baseline is not None
        return
    found.checked.append(result.check)
    found.tokenizers += 1
    for fate in found.findings if result.left and variation else ():
        if variation and fate.cause == variation.cause and fate.fate == "fixed":
            fate.fate, fate.now = "changed", result.left
            fate.detail = f"This tokenizer is right now, but not {name}, in a small one."


def _is_another_release(saved: Report, call: Call) -> bool:
    """The small tokenizers are there to catch an edit. Between two releases they would list all else that changed."""
    if str(call.candidate.python) == saved.environment.python:
        return False
    call.run(Fingerprint(of_converter=True))
    return call.installation.versions.get(_CONVERTER) != saved.environment.versions.get(_CONVERTER)


def _replay(saved: Report, call: Call, deadline: float, on_export: bool) -> Replayed:
    assert saved.replay
    texts = saved.request.texts
    if saved.request.texts_file:
        theirs = [saved.replay.failed.get(each.cause, []) for each in saved.findings if each.found_in == "caller"]
        texts = texts + [case.texts[0] for cases in theirs for case in cases if len(case.texts) == 1]
    plan = dataclasses.replace(call.plan, texts=texts, real_text=real_text())
    job = ReplayReport(saved.findings, saved.other_findings, saved.replay, plan, saved.baseline, on_export)
    return call.run_until(job, deadline)


def _fate_after_loss(saved: Finding, lost: WorkerLost) -> SavedFindingResult:
    where = (saved.cause, saved.stage, saved.location, saved.texts)
    if lost.recurred and saved.cause == key_of(lost):
        return SavedFindingResult(*where, "unchanged", lost.happened, example_passes=False)
    return SavedFindingResult(*where, "changed", "The replay did not finish.")


def _check_other(saved: Report, call: Call, name: str, path: Path, found: Replayed, deadline: float) -> list[str]:
    """Only for regressions: its own faults are not what was fixed. Returns notes."""
    if path.is_file() and is_report(path):
        other, its_call = reopen_on(call, path)
        name, on_export = other.model_id, is_about_an_export(other.findings)
        other = other.model_copy(update={"findings": [], "other_findings": other.findings + other.other_findings})
        its = _replay(other, its_call, deadline, on_export)
    else:
        name = str(path) if path.exists() else name
        shared = call.request.model_dump(include={"workspace", "library", "trust_remote_code"})
        its_call = Call({"model_id": name, "venv": call.environment.python, **shared})
        job = CheckOtherModel(Plan(real_text=real_text()), saved.findings, saved.other_findings, saved.baseline)
        its = its_call.run_until(job, deadline)
    found.broken += [Breakage(name, finding) for finding in its.regressions]
    found.gaps += [f"{quote(name)} was not wholly checked. {gap}" for gap in its.gaps]
    found.tokenizers += 1
    found.out_of_time |= its.out_of_time
    totals = (sum(check.inputs for check in its.checked), sum(check.failures for check in its.checked))
    found.checked.append(Check(f"also: {name}", *totals))
    return [f"{quote(name)}: {note}" for note in its.notes]


def _outcome(found: Replayed) -> FixOutcome:
    if found.regressions or found.broken:
        return "regressed"
    still_fail = [fate for fate in found.findings if fate.fate != "fixed" and fate.example_passes is not None]
    if still_fail:
        return "improved" if any(fate.example_passes for fate in found.findings) else "unchanged"
    return "fixed" if not found.gaps and all(fate.fate == "fixed" for fate in found.findings) else "incomplete"
