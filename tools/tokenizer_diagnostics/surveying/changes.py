"""Says of each cause on one model whether it is new, fixed or remaining."""

from collections.abc import Callable

from tokenizer_probe.records import Finding
from tokenizer_probe.records.surveying import Examples, Retried

from ..reports.report import Report
from .store import Change, Sighting

# Tries findings on one converter, given the signatures that both have.
Retry = Callable[[list[Finding], list[str]], list[Retried]]


def sightings_of(report: Report, examples: Examples) -> list[Sighting]:
    """One for each signature. What only our own wrapper or inputs upset in the original is no cause."""
    aside = [each for each in report.other_findings if each.location in ("python", "cpp")]
    by_signature: dict[str, Sighting] = {}
    for finding in report.findings + aside:
        example = examples.by_signature.get(finding.signature)
        by_signature.setdefault(finding.signature, Sighting(finding=finding, example=example))
    return list(by_signature.values())


def compare(head: list[Sighting], base: list[Sighting], on_head: Retry, on_base: Retry) -> list[Sighting]:
    """A search can miss a cause, so what only one side found is tried on the other."""
    shared = {each.finding.signature for each in head} & {each.finding.signature for each in base}
    disputed = [each for each in head + base if each.finding.signature not in shared]
    # The worker was lost on these, so there is no input to try.
    disputed = [each for each in disputed if each.finding.location in ("python", "cpp")]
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


def _change(is_on_head: bool, other_side_fails: bool | None) -> Change | None:
    if other_side_fails is None:
        return None
    return "remaining" if other_side_fails else "new" if is_on_head else "fixed"
