"""Says of each cause on one model whether it is new, fixed or remaining."""

from collections.abc import Callable
from typing import Any

from tokenizer_probe.records import IN_CONVERTER, CalledWith, Case, Finding, Plan, make_finding
from tokenizer_probe.records.comparing import compare
from tokenizer_probe.records.jobs import Job
from tokenizer_probe.records.runs import Run
from tokenizer_probe.records.surveying import AskOriginal, Examples, ShowExamples
from tokenizer_probe.records.verification import Before, CheckSubjects, SubjectResult, ToCheck

from ..inputs.real_text import real_text
from ..results.report import Report
from ..words.summary import inputs_of
from .causes import NO_DIAGNOSIS, reason_of
from .store import ModelCause, ModelRecord

# Does a job on the model, with one converter.
Side = Callable[[Job[Any]], Any]


def causes_in(report: Report, examples: Examples) -> list[ModelCause]:
    """One for each signature. What only our own wrapper or inputs upset in the original is no cause."""
    aside = [each for each in report.other_findings if each.location in IN_CONVERTER]
    by_signature: dict[str, ModelCause] = {}
    for finding in report.findings + aside:
        example = examples.by_signature.get(finding.signature)
        by_signature.setdefault(finding.signature, ModelCause(finding=finding, example=example))
    return list(by_signature.values())


def lost_diagnosis(record: ModelRecord) -> ModelCause:
    """For a model that only the base can diagnose. No experiment has shown why."""
    why = f"The base diagnoses this model, and the head does not: {reason_of(record)}"
    finding = make_finding("conversion", "python", why, None, symptom="exception", signature=NO_DIAGNOSIS)
    return ModelCause(finding=finding, change="new")


def compare_sides(
    head: list[ModelCause], base: list[ModelCause], on_head: Side, on_base: Side
) -> tuple[list[ModelCause], str | None]:
    """Runs one suite on both converters. Also says why the comparison is not whole, if it is not."""
    now, was = ({each.finding.signature: each for each in side} for side in (head, base))
    disputed = [each.finding for each in head + base if each.finding.signature not in now.keys() & was.keys()]
    # A search can miss a cause, so the suite has the inputs of what either converter's diagnosis found.
    inputs = [
        CalledWith(each.options, [Case(tuple(each.texts), tuple(each.ids))]) for each in disputed if each.found_in
    ]

    def check(side: Side, earlier: Before | None) -> SubjectResult:
        subjects = {"model": ToCheck("export", earlier, inputs=inputs)}
        return side(CheckSubjects(subjects, Plan(real_text=real_text())))["model"]

    before = check(on_base, None).run or Run()
    after = check(on_head, Before(before, sorted(before.signatures())))
    delta = compare(before, after.run or Run())

    broke = {finding.signature: finding for finding in reversed(after.regressions)}
    unseen = [finding for name, finding in broke.items() if name not in now]
    examples: Examples = on_head(ShowExamples(unseen, Plan())) if unseen else Examples()
    now |= {
        each.signature: ModelCause(finding=each, example=examples.by_signature.get(each.signature)) for each in unseen
    }
    causes = []
    for name, cause in (was | now).items():
        change = "new" if name in broke else delta.change_of(name, set(was), set(now))
        # A cause that still fails under another name is listed under the head's.
        if name in now or change != "remaining":
            spread_to = inputs_of(broke[name]) if name in broke and name in was else None
            causes.append(cause.model_copy(update={"change": change, "spread_to": spread_to}))
    _ask_whether_the_original_changed(causes, broke, on_head, on_base)

    if "time" in before.not_run.values():
        return causes, "Not all of it could be run on both converters."
    return causes, next(iter(after.gaps), None)


def _ask_whether_the_original_changed(
    causes: list[ModelCause], broke: dict[str, Finding], on_head: Side, on_base: Side
) -> None:
    if changed := [cause for cause in causes if cause.change in ("new", "fixed")]:
        job = AskOriginal([broke.get(cause.finding.signature, cause.finding) for cause in changed])
        for cause, now, before in zip(changed, on_head(job), on_base(job), strict=True):
            cause.original_changed = now != before
