"""Which inputs are tried, and in what order."""

from __future__ import annotations

from ..channel import progress
from ..records import Check, Plan
from ..sides.bench import Bench
from . import generators
from .calling import try_genai, try_ways_of_calling
from .material import Material, Skipped
from .starting import corpus_texts
from .sweep import sweep
from .tally import OUT_OF_TIME, SEARCH_SHARE, Tally

_IDS_AT_ONCE = 8192


def search(tally: Tally, bench: Bench, plan: Plan, given: list[str]) -> set[str]:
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

    reported, deep, before = plan.failure_types or plan.categories, plan.depth == "deep", set(tally.causes)
    goes_on = deep or (reported and not decisive)
    if goes_on or any("genai" in name.lower() for name in plan.failure_types):
        try_genai(tally)
    if goes_on:
        try_ways_of_calling(tally, deep)
    else:
        tally.skip("ways_of_calling", "batches, padding, truncation and pairs need depth=deep")
    return decisive or (set(tally.causes) - before if reported and not deep else set())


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
