"""What a survey asks of a worker besides a diagnosis: fingerprints, examples, and the original's results."""

from __future__ import annotations

from typing import Any

from ..bench import Bench
from ..bench.observation import TEXT_OUTPUT
from ..bench.session import Session
from ..converter import digests
from ..engine.ops import Failure
from ..engine.runner import Runner
from ..findings.values import named
from ..records import Case, Finding
from ..records.surveying import (
    AskOriginal,
    Example,
    Examples,
    Fingerprint,
    GroupResult,
    ShowExamples,
)
from ..search.calling import try_as_shipped
from ..search.plan import try_real_text
from ..search.trials import Trials
from ..support.channel import Budget
from ..support.wording import clip, first_difference

_TOKENS_BEFORE, _TOKENS_SHOWN = 4, 24
_LONGEST_TEXT = 200


def run(session: Session | Runner, budget: Budget, job: Fingerprint | ShowExamples | AskOriginal) -> Any:
    if isinstance(session, Runner) or job == Fingerprint(of_converter=True):
        return digests.of_converter()
    if isinstance(job, ShowExamples):
        return _examples(Trials(session, budget), job)
    if isinstance(job, AskOriginal):
        return [_original_on(session, finding) for finding in job.findings]
    if session.intent.runtime == "server" and session.intent.takes_pairs:  # Its config then has a part too.
        return ascii([session.original.fingerprint, session.setup.arguments])
    return session.original.fingerprint


def _original_on(session: Session, finding: Finding) -> str:
    encoded = session.original.encode_each(finding.texts, session.options) if finding.texts else []
    rows = [each["input_ids"][0] for each in encoded if not isinstance(each, Failure)]
    decoded = session.original.decode_each([*rows, finding.ids], session.options) if finding.stage == "decoding" else []
    return ascii([rows, decoded])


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
        try_as_shipped(trials, "ordinary", job.plan.real_text)
        ledger = trials.ledger
        # Some passages fail only on the graph as it is saved.
        failed = {case.texts[0]: tally.options for tally in ledger.tallies for case in tally.failed}
        for name, count in (+ledger.group_failures).items():
            shortest = min((text for text in job.plan.real_text[name] if text in failed), key=len)
            example = _example(session.bench_with(failed[shortest] or session.options), Case((shortest,)))
            found.by_group[name] = GroupResult(count, ledger.group_sizes[name], example)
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
