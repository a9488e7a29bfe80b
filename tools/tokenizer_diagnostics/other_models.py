"""Checks that a fix breaks none of the models that `verify_fix` was given in `also`."""

import time
from pathlib import Path

from tokenizer_probe.records import IN_CONVERTER, Check, Finding, GroupImpact
from tokenizer_probe.records.verification import Breakage, Replayed
from tokenizer_probe.wording import quote

from .calls.call import Call
from .diagnosing import run_diagnosis
from .reports.report import Report


def check_other_model(call: Call, saved: Report, model_id: str, found: Replayed, deadline: float) -> list[str]:
    """Adds to `found`, and returns notes on the model's faults that the edit does not account for.

    Nothing recorded this model before the edit. So a fault of it is a regression if the baseline has no such bug,
    and the fault lies in what was edited.
    """
    request = call.request
    shared = {"venv": call.environment.python, "library": request.library, "workspace": str(Path(call.workspace))}
    seconds = min(max(deadline - time.monotonic(), 0.001), call.seconds)
    other = Call(
        {"model_id": model_id, "trust_remote_code": request.trust_remote_code, "time_budget": seconds, **shared}
    )
    diagnosis = run_diagnosis(other)
    checks = diagnosis.checked
    found.tokenizers += 1
    inputs, failures = sum(check.inputs for check in checks), sum(check.failures for check in checks)
    found.checked.append(Check(f"also: {model_id}", inputs, failures, diagnosis.unfinished))

    unknown = [each for each in diagnosis.findings + diagnosis.other_findings if each.signature not in _known(saved)]
    broken = [each for each in unknown if _lies_in_the_edit(each, saved, found)]
    found.broken += [Breakage(model_id, finding) for finding in broken]
    if (
        diagnosis.unfinished
        and not broken
        and not any(each.symptom == "conversion_error" for each in diagnosis.findings)
    ):
        found.gaps.append(f"{quote(model_id)} was not wholly checked. {diagnosis.unfinished}")
    notes = []
    if len(unknown) > len(broken):
        notes.append(
            f"{quote(model_id)} has {len(unknown) - len(broken)} fault(s) outside the edited code, which are taken to "
            "be old. To be sure, save a report of it before the edit, and pass that in `also`."
        )
    theirs = {each.signature for each in diagnosis.findings + diagnosis.other_findings}
    if left := sorted(theirs.intersection(each.signature for each in saved.findings)):
        notes.append(f"{quote(model_id)} still has {left[0]}, a cause that the report names. Diagnose that model.")
    return notes


def _known(saved: Report) -> set[str]:
    known = {finding.signature for finding in saved.findings + saved.other_findings}
    if saved.baseline:
        known.update(saved.baseline.signatures, *(family.signatures for family in saved.baseline.families.values()))
    return known


def _lies_in_the_edit(finding: Finding, saved: Report, found: Replayed) -> bool:
    if finding.known_as == "unicode_version_skew" or finding.location not in IN_CONVERTER:
        return False
    # A report with no baseline does not say what was edited, so that is taken to be where its findings point.
    edited = set(found.edited) if saved.baseline else {place for each in saved.findings for place in _places(each)}
    if finding.location == "cpp" and found.library_changed:
        return True
    # Related functions serve many steps, so they count only for a fault too plain to have been there all along.
    is_plain = finding.symptom == "conversion_error" or any(group.name == "English" for group in _groups(finding))
    places = _places(finding)[: None if is_plain else 1]
    return any(place == name or place.startswith(f"{name}.<") for place in places for name in edited)


def _groups(finding: Finding) -> list[GroupImpact]:
    return finding.impact.groups if finding.impact else []


def _places(finding: Finding) -> list[str]:
    """Code outside any function goes by its file's name."""
    places = filter(None, (finding.source, *finding.related_sources))
    return [Path(place.file).name if place.symbol.startswith("<") else place.symbol for place in places]
