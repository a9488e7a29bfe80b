"""Runs a saved report's inputs again."""

from __future__ import annotations

from ..blame.conversion import blame_conversion
from ..blame.lab import Lab
from ..channel import Budget
from ..records import Check, Fate, Finding, Replay, Replayed
from ..search.conclude import Conclusion
from ..search.material import Material
from ..search.tally import Tally
from ..sides.bench import Case
from ..sides.session import Session

_CHARACTERS_FROM_EACH_RANGE = 64


def run(session: Session, budget: Budget, findings: list[Finding], others: list[Finding], replay: Replay) -> Replayed:
    known = {finding.cause for finding in findings + others}
    checked: list[Check] = []
    fates = [_fate(session, budget, finding, replay, known, checked) for finding in findings]
    bench, tally = session.bench(), Tally(session, budget)
    if bench.graphs.encoder:
        tally.texts("passed_before", "caller", bench, replay.passed)
    elif replay.passed:
        tally.skip("passed_before", "conversion fails")
    regressions = [Conclusion(session, traced, budget).finding(replay.passed) for traced in tally.causes.values()]
    if bench.graphs.breakdown and not any(finding.symptom == "conversion_error" for finding in findings):
        regressions += [cause.finding for cause in blame_conversion(Lab(session, bench), bench.graphs.breakdown)]
    return Replayed(fates, regressions, checked + tally.checked, complete=not tally.unreached)


def _fate(
    session: Session, budget: Budget, saved: Finding, replay: Replay, known: set[str], checked: list[Check]
) -> Fate:
    def fate(verdict: str, detail: str, now: Finding | None = None) -> Fate:
        return Fate(saved.cause, saved.stage, saved.location, saved.texts, verdict, detail, now)  # type: ignore[arg-type]

    bench = session.bench(**saved.options)
    broken = blame_conversion(Lab(session, bench), bench.graphs.breakdown) if bench.graphs.breakdown else []
    if same := next((cause for cause in broken if cause.key == saved.cause), None):
        return fate("unchanged", "Conversion still fails in the same way.", same.finding)
    if broken and (not bench.graphs.encoder or (saved.stage == "decoding" and not bench.graphs.decoder)):
        return fate("changed", "Conversion fails for another reason, so the input could not be run.", broken[0].finding)
    if saved.stage == "decoding" and not bench.graphs.decoder:
        return fate("changed", "There is no detokenizer now, so the input could not be run.")

    tally = Tally(session, budget)
    if saved.texts or saved.ids:
        bench.forget()
        outcome = bench.check(Case(tuple(saved.texts), tuple(saved.ids)))
        if not outcome.passes:
            tally.trace(Check(saved.cause, 1), "caller", bench, [outcome], [])
            checked += tally.checked
            now = tally.causes.get(saved.cause) or next(iter(tally.causes.values()), None)
            if now and (now.cause.key == saved.cause or len(saved.texts) > 1):
                return fate("unchanged", "Its input still fails.", now.cause.finding)
            return fate("changed", "Its input still fails, for another reason.", now.cause.finding if now else None)

    texts = replay.failed.get(saved.cause, []) + _characters(saved, Material(bench).letter)
    tally.texts(saved.cause, "caller", bench, [] if bench.options.batch or bench.options.pair else texts)
    checked += tally.checked
    remaining = [traced for key, traced in tally.causes.items() if key == saved.cause or key not in known]
    if remaining:
        now_found = Conclusion(session, remaining[0], budget).finding(texts)
        verdict = "unchanged" if now_found.cause == saved.cause else "changed"
        gone = "It converts" if saved.symptom == "conversion_error" else "Its smallest input passes"
        return fate(verdict, f"{gone}, but other inputs from the report fail.", now_found)
    if gap := tally.checked[-1].not_run:
        return fate("changed", f"Its smallest input passes, but its other inputs were not all checked: {gap}.")
    return fate("fixed", "No input fails for this cause.")


def _characters(saved: Finding, letter: str) -> list[str]:
    texts = []
    for span in saved.characters.ranges if saved.characters else ():
        bounds = [int(bound[2:], 16) for bound in span.split("-")]
        points = range(bounds[0], bounds[-1] + 1)
        step = max(1, len(points) // _CHARACTERS_FROM_EACH_RANGE)
        texts += [letter + chr(point) + letter for point in (*points[::step], points[-1])]
    return texts
