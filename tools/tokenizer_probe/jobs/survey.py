"""What a survey asks of a worker besides a diagnosis: fingerprints, examples, and the other converter's findings."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any

from ..blame.fault import Fault
from ..blame.signature import signature
from ..channel import Budget
from ..findings.values import named
from ..graph.ops import Failure
from ..records import Case, Finding, Options
from ..records.surveying import Example, Examples, Fingerprint, GroupResult, Retried, RetryFindings, ShowExamples
from ..search.plan import try_real_text
from ..search.trials import Trials
from ..sides.bench import Bench
from ..sides.observation import TEXT_OUTPUT
from ..sides.session import Session
from ..verifying import digests
from ..verifying.saved_findings import Retrial
from ..wording import clip, first_difference

_TOKENS_BEFORE, _TOKENS_SHOWN = 4, 24
_LONGEST_TEXT = 200


def run(session: Session | None, budget: Budget, job: Fingerprint | ShowExamples | RetryFindings) -> Any:
    if session is None:
        return hashlib.sha256(ascii([digests.of_functions(), digests.of_library()]).encode()).hexdigest()
    if isinstance(job, ShowExamples):
        return _examples(Trials(session, budget), job)
    if isinstance(job, RetryFindings):
        return [_retry(Trials(session, budget), finding, job.shared) for finding in job.findings]
    return session.original.fingerprint


def _retry(trials: Trials, finding: Finding, shared: list[str]) -> Retried:
    def is_another_fault(fault: Fault) -> bool:
        return fault.stage != finding.stage or signature(fault) in shared

    retrial = Retrial(trials, finding, [], is_another_fault)
    fate = retrial.fate().fate
    session = trials.session
    alike = _whatever_the_release(session.setup.options)
    rows = _ids(session, finding.texts, alike)
    decoded = session.original.decode_each([*rows, finding.ids], alike) if finding.stage == "decoding" else []
    # A release that truncates by default agrees on a long text without reaching its fault.
    is_cut = rows != _ids(session, finding.texts, dataclasses.replace(alike, truncation=session.options.truncation))
    agrees = fate == "fixed" and not retrial.trials.ledger.causes and not is_cut
    return Retried(None if retrial.gap else fate != "fixed", agrees, ascii([rows, decoded]))


def _whatever_the_release(given: Options) -> Options:
    """Releases have different defaults, which must not pass for a change in the original."""
    defaults: dict[str, Any] = {"add_special_tokens": True, "skip_special_tokens": True, "truncation": False}
    return dataclasses.replace(given, **{name: each for name, each in defaults.items() if getattr(given, name) is None})


def _ids(session: Session, texts: list[str], options: Options) -> list[list[int]]:
    encoded = session.original.encode_each(texts, options) if texts else []
    return [each["input_ids"][0] for each in encoded if not isinstance(each, Failure)]


def _examples(trials: Trials, job: ShowExamples) -> Examples:
    session, found = trials.session, Examples()
    for finding in job.findings:
        bench = session.bench(**finding.options)
        readable = finding.impact and finding.impact.example
        case = Case((readable,) if readable else tuple(finding.texts), tuple(finding.ids))
        if finding.symptom == "mismatch" and case != Case() and (example := _example(bench, case)):
            found.by_signature.setdefault(finding.signature, example)
    bench = session.bench()
    if bench.graphs.encoder and any(finding.impact and finding.impact.groups for finding in job.findings):
        try_real_text(trials, bench, job.plan)
        ledger = trials.ledger
        failed = {case.texts[0] for tally in ledger.tallies for case in tally.failed}
        for name, count in (+ledger.group_failures).items():
            shortest = min(failed.intersection(job.plan.real_text[name]), key=len)
            found.by_group[name] = GroupResult(count, ledger.group_sizes[name], _example(bench, Case((shortest,))))
    return found


def _example(bench: Bench, case: Case) -> Example | None:
    differences = bench.check(case).differences()
    name = "input_ids" if "input_ids" in differences else next(iter(differences), None)
    if name is None:
        return None

    def shown(rows: Any) -> list[str]:
        if not isinstance(rows, list):
            return [rows.message if rows else "no such output"]
        if name == TEXT_OUTPUT:
            return rows[0].split(" ")
        values = [value for row in rows for value in row]
        return named(bench.original, values) if name == "input_ids" else [*map(str, values)]

    original, converted = map(shown, differences[name])
    start = max(0, (first_difference(original, converted) or 0) - _TOKENS_BEFORE)
    window = slice(start, start + _TOKENS_SHOWN)
    text = " | ".join(case.texts) or f"ids {list(case.ids)}"
    return Example(clip(text, _LONGEST_TEXT), original[window], converted[window])
