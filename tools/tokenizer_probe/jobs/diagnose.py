"""The whole diagnosis: convert, search, trace, shrink and rank."""

from __future__ import annotations

from ..blame.conversion import blame_conversion
from ..blame.lab import Lab
from ..blame.post_processing import MISSING_OUTPUT
from ..channel import Budget, progress
from ..records import Check, Diagnosis, Finding, Plan
from ..search import generators
from ..search.calling import try_genai, try_ways_of_calling
from ..search.conclude import Conclusion
from ..search.material import Material, Skipped
from ..search.starting import checker_texts, corpus_texts
from ..search.sweep import sweep
from ..search.tally import AUDIENCES, OUT_OF_TIME, SEARCH_SHARE, Tally, Traced
from ..sides import loading
from ..sides.bench import Bench, Case
from ..sides.session import Session
from .mapping import map_steps
from .normalization import count_chain_differences
from .remarks import remarks, study_original
from .workarounds import offer_workarounds

_IDS_AT_ONCE = 8192


def run(session: Session, budget: Budget, plan: Plan) -> Diagnosis:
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
        decisive = _search(tally, bench, plan, given)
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
        result.replay.failed[finding.cause] = [
            case.texts[0] for case in conclusion.traced.cases if len(case.texts) == 1
        ] or (given if finding.symptom == "conversion_error" else [])
    offer_workarounds(session, result.findings, budget)
    result.checked, result.replay.passed = tally.checked, tally.passed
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


def _search(tally: Tally, bench: Bench, plan: Plan, given: list[str]) -> set[str]:
    """Returns the causes that decide the verdict, if the caller's or the checker's inputs show any."""
    material = Material(bench)
    if plan.texts is not None:
        tally.texts("caller", "caller", bench, given)
    elif given:
        tally.texts("checker", "checker", bench, given)
    else:
        tally.skip("checker", "this release has no checker, or it has no strings in these categories")
    decisive = set(tally.causes)
    if plan.texts is None:
        tally.texts("corpus", "ordinary", bench, corpus_texts(bench, plan.categories))
        if plan.categories:
            tally.skip("generators", "failing_categories narrows the inputs")
        else:
            _generate(tally, material, plan)

    reported = plan.failure_types or plan.categories
    before = set(tally.causes)
    if (
        any("genai" in name.lower() for name in plan.failure_types)
        or plan.depth == "deep"
        or (reported and not decisive)
    ):
        try_genai(tally)
    if plan.depth == "deep" or (reported and not decisive):
        try_ways_of_calling(tally)
    else:
        tally.skip("ways_of_calling", "batches, padding, truncation and pairs need depth=deep")
    return decisive or (set(tally.causes) - before if reported else set())


def _generate(tally: Tally, material: Material, plan: Plan) -> None:
    bench = material.bench
    for generator in generators.QUICK + (generators.DEEP if plan.depth == "deep" else ()):
        try:
            if tally.budget.spent(SEARCH_SHARE):
                raise Skipped(OUT_OF_TIME)
            tally.texts(generator.__name__, "crafted", bench, generators.generate(generator, material))
        except Skipped as reason:
            tally.skip(generator.__name__, str(reason))
    if plan.depth != "deep":
        return
    for source in (generators.every_id, generators.random_ids):
        if bench.graphs.decoder:
            _decode_ids(tally, bench, source.__name__, source(material))
        else:
            tally.skip(source.__name__, "there is no detokenizer")
    sweep(tally, bench, material.letter)


def _decode_ids(tally: Tally, bench: Bench, name: str, rows: list[list[int]]) -> None:
    check, suspects = Check(name), []
    for start in range(0, len(rows), _IDS_AT_ONCE):
        if tally.budget.spent(SEARCH_SHARE):
            break
        progress(f"Trying {name}")
        compared = [each for each in bench.decode_all(rows[start : start + _IDS_AT_ONCE]) if not each.original_failure]
        check.inputs += len(compared)
        suspects += [outcome for outcome in compared if outcome.differs]
    left = len(rows) - check.inputs
    tally.trace(check, "crafted", bench, suspects, [f"{left} not reached, or refused by the original"] * bool(left))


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


def _is_our_own_doing(finding: Finding) -> bool:
    """Our wrapper straying on an input that we made up says nothing about the user's tokenizer."""
    return finding.cause.endswith("/original/wrapping") and finding.found_in == "crafted"
