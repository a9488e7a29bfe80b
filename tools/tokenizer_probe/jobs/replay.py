"""Runs a saved report's inputs again."""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

from ..blame.conversion import blame_conversion
from ..blame.lab import Cause, Lab
from ..channel import Budget
from ..records import Case, Check, Finding, Location, Replay, Way
from ..records.verification import Fate, Replayed, ReplayReport
from ..search.conclude import Conclusion
from ..search.material import Material
from ..search.tally import OUT_OF_TIME, SEARCH_SHARE, Tally, Traced
from ..sides.bench import Bench
from ..sides.session import Session

_CHARACTERS_FROM_EACH_RANGE = 64


def run(session: Session, budget: Budget, job: ReplayReport) -> Replayed:
    findings, others, replay = job.findings, job.others, job.replay
    known = {finding.cause for finding in findings + others}
    checked: list[Check] = []
    fates = [_fate(Tally(session, budget), finding, replay, known, checked) for finding in findings]
    tally = Tally(session, budget)
    location: Location = findings[0].location if findings else "export"
    for way in [Way({}, [Case((text,)) for text in replay.passed]), *replay.passed_ways]:
        name = "passed_before" + "".join(f" {option}={value}" for option, value in way.options.items())
        if way.options and budget.spent(SEARCH_SHARE):
            tally.unreached += len(way.cases)
            tally.skip(name, OUT_OF_TIME)
            continue
        bench = _bench(session, location, way.options)
        broken = _conversion_causes(session, bench)
        tally.causes.update({cause.key: Traced(cause, "caller", Case()) for cause in broken if cause.key not in known})
        if bench.graphs.encoder:
            _rerun(tally, name, bench, way.cases)
        elif way.cases:
            tally.skip(name, "conversion fails")
    # With nothing known to have passed, a conversion that fails in a new way is a changed finding, not a regression.
    caused = list(tally.causes.values()) if replay.passed or all(fate.fate == "fixed" for fate in fates) else []
    regressions = [Conclusion(session, traced, budget).finding(replay.passed) for traced in caused]
    return Replayed(fates, regressions, checked + tally.checked, complete=not tally.unreached)


def _bench(session: Session, location: Location, options: dict[str, Any]) -> Bench:
    """A fix to the converter shows in a fresh conversion, never in an export made before it."""
    if session.export and location in ("python", "cpp") and "genai" not in options:
        return session.converted(dataclasses.replace(session.options, **options))
    return session.bench(**options)


def _conversion_causes(session: Session, bench: Bench) -> list[Cause]:
    return blame_conversion(Lab(session, bench), bench.graphs.breakdown) if bench.graphs.breakdown else []


def _rerun(tally: Tally, name: str, bench: Bench, cases: list[Case]) -> None:
    singles = [case for case in cases if len(case.texts) == 1 and bench.in_turn]
    if singles:
        tally.texts(name, "caller", bench, [case.texts[0] for case in singles], plain=False)
    if ids := [case.ids for case in cases if case.ids and bench.graphs.decoder]:
        tally.cases(name, "caller", bench, bench.decode_all(ids))
    if rest := [case for case in cases if len(case.texts) > 1 or (case.texts and not bench.in_turn)]:
        bench.forget()
        tally.cases(name, "caller", bench, [bench.check(case) for case in rest])


def _fate(tally: Tally, saved: Finding, replay: Replay, known: set[str], checked: list[Check]) -> Fate:
    def fate(verdict: Literal["fixed", "unchanged", "changed"], detail: str, now: Finding | None = None) -> Fate:
        return Fate(saved.cause, saved.stage, saved.location, saved.texts, verdict, detail, now)

    session = tally.session
    bench = _bench(session, saved.location, saved.options)
    broken = _conversion_causes(session, bench)
    if same := next((cause for cause in broken if cause.key == saved.cause), None):
        return fate("unchanged", "Conversion still fails in the same way.", same.finding)
    if broken and (not bench.graphs.encoder or (saved.stage == "decoding" and not bench.graphs.decoder)):
        return fate("changed", "Conversion fails for another reason, so the input could not be run.", broken[0].finding)
    if saved.stage == "decoding" and not bench.graphs.decoder:
        return fate("changed", "There is no detokenizer now, so the input could not be run.")

    smallest = [Case(tuple(saved.texts), tuple(saved.ids))] if saved.texts or saved.ids else []
    others = replay.failed.get(saved.cause, []) + [Case((text,)) for text in _characters(saved, Material(bench).letter)]
    if not smallest and not others and saved.location == "original":
        return fate("changed", "The report has no input that shows it, so it could not be tried. Diagnose again.")
    for cases, which in (
        (smallest, "Its smallest input still fails"),
        (others, "Other inputs from the report still fail"),
    ):
        _rerun(tally, saved.cause, bench, cases)
        checked += tally.checked[-1:] if cases else []
        # An input may go on failing for another cause that the report already has.
        now = tally.causes.get(saved.cause) or next(
            (each for key, each in tally.causes.items() if key not in known), None
        )
        if now:
            finding = now.cause.finding if cases is smallest else Conclusion(session, now, tally.budget).finding([])
            is_same = now.cause.key == saved.cause
            return fate(
                "unchanged" if is_same else "changed", f"{which}{'' if is_same else ', for a new reason'}.", finding
            )
    if gap := next((check.not_run for check in tally.checked if check.not_run), None):
        return fate("changed", f"Its inputs were not all checked: {gap}.")
    return fate("fixed", "No input fails for this cause.")


def _characters(saved: Finding, letter: str) -> list[str]:
    texts = []
    for span in saved.characters.ranges if saved.characters else ():
        bounds = [int(bound[2:], 16) for bound in span.split("-")]
        points = range(bounds[0], bounds[-1] + 1)
        step = max(1, len(points) // _CHARACTERS_FROM_EACH_RANGE)
        texts += [letter + chr(point) + letter for point in (*points[::step], points[-1])]
    return texts
