"""Says of each cause on one model whether it is new, fixed or remaining."""

from collections.abc import Callable
from dataclasses import replace

from tokenizer_probe.records import IN_CONVERTER, Case, Finding
from tokenizer_probe.records.surveying import Examples, Retried

from ..reports.report import Report
from ..reports.summary import inputs_of
from .store import Change, ModelCause

# Tries findings on one converter, given the signatures that both have.
Retry = Callable[[list[Finding], list[str]], list[Retried]]
_MOST_TRIED = 20


def sightings_of(report: Report, examples: Examples) -> list[ModelCause]:
    """One for each signature. What only our own wrapper or inputs upset in the original is no cause."""
    aside = [each for each in report.other_findings if each.location in IN_CONVERTER]
    by_signature: dict[str, ModelCause] = {}
    for finding in report.findings + aside:
        example = examples.by_signature.get(finding.signature)
        by_signature.setdefault(finding.signature, ModelCause(finding=finding, example=example))
    return list(by_signature.values())


def compare(head: list[ModelCause], base: list[ModelCause], on_head: Retry, on_base: Retry) -> list[ModelCause]:
    """A search can miss a cause, so what only one side found is tried on the other."""
    shared = {each.finding.signature for each in head} & {each.finding.signature for each in base}
    disputed = [each for each in head + base if each.finding.signature not in shared]
    # The worker was lost on these, so there is no input to try.
    disputed = [each for each in disputed if each.finding.location in IN_CONVERTER]
    compared = [each.model_copy(update={"change": "remaining"}) for each in head if each.finding.signature in shared]
    compared += [each for each in head if each.finding.signature not in shared and each not in disputed]
    if not disputed:
        return compared
    findings = [each.finding for each in disputed]
    results = zip(disputed, on_head(findings, sorted(shared)), on_base(findings, sorted(shared)), strict=True)
    stages_on_head = {each.finding.stage for each in head if each.finding.signature not in shared}
    for sighting, now, before in results:
        is_on_head = sighting in head
        change = _change(is_on_head, (before if is_on_head else now).fails)
        # The base's name for a cause that the head has under another.
        if is_on_head or change != "remaining" or sighting.finding.stage not in stages_on_head:
            original_changed = change != "remaining" and now.original != before.original
            compared.append(sighting.model_copy(update={"change": change, "original_changed": original_changed}))
    return compared


def mark_spread(
    sightings: list[ModelCause], head: Report, base: Report, on_head: Retry, on_base: Retry
) -> list[ModelCause]:
    """A regression can have the signature of an old fault. It is new if an input that shows it agrees on the base."""
    remaining = {each.finding.signature for each in sightings if each.change == "remaining"}
    failed_before = {case for finding in _findings(base) for case in _inputs(base, finding)}
    trials = []
    for finding in _findings(head):
        if finding.signature in remaining and finding.location in IN_CONVERTER:
            cases = [case for case in _inputs(head, finding) if case not in failed_before][:_MOST_TRIED]
            trials += [replace(finding, texts=list(each.texts), ids=list(each.ids), characters=None) for each in cases]
    if not trials:
        return sightings
    spread = {}
    for finding, now, before in zip(trials, on_head(trials, []), on_base(trials, []), strict=True):
        if now.fails and before.agrees and finding.signature not in spread:
            changed = now.original != before.original
            spread[finding.signature] = {"change": "new", "original_changed": changed, "spread_to": inputs_of(finding)}
    return [each.model_copy(update=spread.get(each.finding.signature, {})) for each in sightings]


def _findings(report: Report) -> list[Finding]:
    return report.findings + report.other_findings


def _inputs(report: Report, finding: Finding) -> list[Case]:
    others = report.replay.failed.get(finding.cause, []) if report.replay else []
    cases = dict.fromkeys([Case(tuple(finding.texts), tuple(finding.ids)), *others])
    return [case for case in cases if case != Case()]


def _change(is_on_head: bool, other_side_fails: bool | None) -> Change | None:
    if other_side_fails is None:
        return None
    return "remaining" if other_side_fails else "new" if is_on_head else "fixed"
