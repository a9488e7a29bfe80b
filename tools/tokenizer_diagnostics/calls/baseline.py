"""Records the baseline that a saved report needs, and that a diagnosis which is not saved does without."""

import contextlib
import time
from collections.abc import Callable, Hashable

from tokenizer_probe.records import Finding, Plan
from tokenizer_probe.records.jobs import Order
from tokenizer_probe.records.verification import (
    Baseline,
    FamilyBaseline,
    RecordBaseline,
    RecordFamilies,
    is_about_an_export,
    is_about_characters,
)

from ..inputs.real_text import real_text
from ..workers.worker import WorkerLost
from .call import Call

# The share of a call's time that its diagnosis gets, when a baseline is to follow.
DIAGNOSIS_SHARE = 0.65
# The small tokenizers depend only on the converter, so those of the latest few are kept.
_CONVERTERS_KEPT = 4
_families: dict[Hashable, dict[str, FamilyBaseline]] = {}


def record_baseline(call: Call, findings: list[Finding], deadline: float) -> Baseline | None:
    """None if the worker is lost, as it is when the original hangs or the converter crashes."""
    if any(finding.location == "unconvertible" for finding in findings) or not call.worker_survived:
        return None
    plan, on_export = Plan(real_text=real_text()), is_about_an_export(findings)

    def seconds_left() -> float:
        return max(deadline - time.monotonic(), 0.001)

    baseline: Baseline | None = None
    with contextlib.suppress(WorkerLost):
        job = RecordBaseline(plan, on_export, is_about_characters(findings))
        baseline = call.send(Order(job, call.setup, seconds_left()))
        if baseline and not (on_export and call.setup.exported):
            baseline.families = _small_tokenizers(call, baseline, plan, seconds_left)
    return baseline


def _small_tokenizers(
    call: Call, baseline: Baseline, plan: Plan, seconds_left: Callable[[], float]
) -> dict[str, FamilyBaseline]:
    converter = (baseline.library, *baseline.functions.items(), *call.installation.versions.items())
    families = _families.get(converter) or call.send(Order(RecordFamilies(plan), call.setup, seconds_left()))
    if baseline.library and len(families) == baseline.family_count:
        _families[converter] = families
        for old in list(_families)[:-_CONVERTERS_KEPT]:
            _families.pop(old, None)
    return families
