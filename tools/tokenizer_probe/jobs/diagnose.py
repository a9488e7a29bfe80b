"""The whole diagnosis: convert, search, trace, shrink and rank."""

from __future__ import annotations

from ..blame.conversion import blame_conversion
from ..blame.lab import Lab
from ..blame.post_processing import MISSING_OUTPUT
from ..channel import Budget, progress
from ..records import Case, Diagnosis, Finding, Plan, Way
from ..records.jobs import Diagnose
from ..search.conclude import Conclusion
from ..search.plan import search
from ..search.starting import checker_texts, corpus_texts
from ..search.tally import AUDIENCES, Tally, Traced
from ..sides import loading
from ..sides.session import Session
from .mapping import map_steps
from .normalization import count_chain_differences
from .remarks import remarks, study_original
from .workarounds import offer_workarounds


def run(session: Session, budget: Budget, job: Diagnose) -> Diagnosis:
    plan = job.plan
    bench, tally = session.bench(), Tally(session, budget, plan.failure_types)
    result = Diagnosis(session.options)
    given = plan.texts if plan.texts is not None else checker_texts(plan.categories)
    decisive: set[str] = set()
    for graph in bench.graphs.each():
        graph.prepare()
    study_original(session)
    if bench.graphs.breakdown:
        for cause in blame_conversion(Lab(session, bench), bench.graphs.breakdown):
            tally.causes[cause.key] = Traced(cause, "caller", Case(), failure_types={"conversion_error"})
    if bench.graphs.encoder:
        decisive = search(tally, bench, plan, given)
        result.normalizer_differences = count_chain_differences(Lab(session, bench), given or corpus_texts(bench, ()))
    else:
        tally.skip("inputs", "conversion fails")
    if bench.graphs.encoder and not bench.graphs.decoder:
        tally.skip(
            "decoding", "there is no detokenizer" if session.options.with_detokenizer else "with_detokenizer is false"
        )

    # Every input lacks a missing output, so it is the answer to the caller's inputs only when nothing else is.
    decisive = {key for key in decisive if MISSING_OUTPUT not in key} or decisive
    conclusions = _conclude(tally, plan)
    conclusions = [each for each in conclusions if not each[1].is_damage] or conclusions
    decisive &= {finding.cause for finding, _ in conclusions}
    for finding, conclusion in conclusions:
        is_aside = finding.cause not in decisive if decisive else _is_our_own_doing(finding)
        (result.other_findings if is_aside else result.findings).append(finding)
        result.replay.failed[finding.cause] = _cases_to_replay(conclusion, given)
    offer_workarounds(session, result.findings, budget)
    result.checked, result.replay.passed = tally.checked, tally.passed
    ways = tally.passed_ways.items()
    result.replay.passed_ways = [Way(options.changes_from(session.options), cases) for options, cases in ways if cases]
    result.failures = [(list(keys), count) for keys, count in tally.failures.items()]
    if tally.unreached:
        result.unfinished = f"{tally.unreached} of the given inputs were not reached."
    elif bench.graphs.encoder and not any(check.inputs for check in tally.checked) and not tally.causes:
        result.unfinished = "No input was compared."
    elif not tally.causes and any(check.failures for check in tally.checked):
        result.unfinished = "Some inputs failed, and there was no time to trace them."
    result.notes = remarks(session, bench, given, result)
    if unfinished := [finding for finding, conclusion in conclusions if not conclusion.minimal]:
        result.notes.append(
            f"Shrinking stopped at its budget for {len(unfinished)} finding(s); a smaller input may exist."
        )
    result.mapping = [] if session.export else map_steps(Lab(session, bench))
    result.loading = loading.describe(session.setup, session.original, bench.graphs.provenance.path)
    return result


def _conclude(tally: Tally, plan: Plan) -> list[tuple[Finding, Conclusion]]:
    def rank(traced: Traced) -> tuple[object, ...]:
        wanted = [place for place, name in enumerate(plan.failure_types) if name in traced.failure_types]
        finding, count = traced.cause.finding, len(traced.cases) + len(traced.code_points)
        doubtful = (finding.known_as == "unicode_version_skew", finding.evidence != "proven")
        return min(wanted, default=len(plan.failure_types)), AUDIENCES.index(traced.audience), doubtful, -count

    progress("Shrinking")
    conclusions = [
        Conclusion(tally.session, traced, tally.budget) for traced in sorted(tally.causes.values(), key=rank)
    ]
    return [(conclusion.finding(list(tally.seen)), conclusion) for conclusion in conclusions]


def _cases_to_replay(conclusion: Conclusion, given: list[str]) -> list[Case]:
    if conclusion.cause.finding.symptom == "conversion_error":
        return [Case((text,)) for text in given]
    # A batch or a pair means nothing under the options of a cause that single texts show.
    return [case for case in conclusion.traced.cases if (len(case.texts) <= 1) or not conclusion.bench.in_turn]


def _is_our_own_doing(finding: Finding) -> bool:
    """Our wrapper straying on an input that we made up says nothing about the user's tokenizer."""
    return finding.cause.endswith("/original/wrapping") and finding.found_in == "crafted"
