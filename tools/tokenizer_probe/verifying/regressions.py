"""Finds the inputs of a search that fail now and agreed before."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..blame.signature import signature
from ..findings import conclude
from ..records import Case, Finding
from ..search.ledger import Tally, size_of
from ..search.material import Material
from ..search.sweep import framed
from ..search.trials import Trials
from . import digests

_MOST_TRACED = 60


@dataclass(frozen=True)
class Agreed:
    """What a baseline says."""

    inputs: set[bytes]
    signatures: set[str]
    failing_characters: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    batches: bool = False
    decoded: bool = True


def find_regressions(searched: Trials, before: Agreed) -> list[Finding]:
    session = searched.session
    again = Trials(session, searched.budget)
    again.given = searched.given
    for tally in searched.ledger.tallies:
        if cases := sorted(_agreed_before(searched, tally, before), key=size_of):
            bench = session.bench_with(tally.options or session.options)
            shown = cases[: _MOST_TRACED // 2] + cases[_MOST_TRACED // 2 :][-_MOST_TRACED // 2 :]
            again.cases(tally.name, "caller", bench, shown, batched=tally.name == "batches")
    only_in_a_batch = {case for tally in again.ledger.tallies for case in tally.passed}
    for cause in searched.ledger.causes.values():
        stops_conversion = cause.shown.case == Case() and before.inputs
        if (stops_conversion and signature(cause.fault) not in before.signatures) or (
            cause.shown.options.batch and only_in_a_batch.intersection(cause.cases)
        ):
            again.ledger.blame(cause.shown, "caller")
    # With no detokenizer, an input agreed on its ids alone.
    causes = [cause for cause in again.ledger.causes.values() if before.decoded or cause.fault.stage != "decoding"]
    findings = conclude(again, causes)
    for place, finding in enumerate(findings):
        # Only a sample was traced again, so the search knows better whose inputs they were, and how many.
        if finding.found_in and (whole := searched.ledger.causes.get(finding.cause)):
            findings[place] = replace(finding, found_in=whole.found_in, count=whole.counts.total())
    searched.ledger.tallies += [tally for tally in again.ledger.tallies if not tally.states["failed"]]
    return findings


def _agreed_before(searched: Trials, tally: Tally, before: Agreed) -> list[Case]:
    session = searched.session
    if tally.failed_points:
        if tally.name not in before.failing_characters:
            return []
        spans = before.failing_characters[tally.name]
        points = set(tally.failed_points).difference(*(range(first, last + 1) for first, last in spans))
        letter = Material(session.bench()).letter
        return [Case((framed(letter, point),)) for point in points]
    if tally.name == "batches" and before.batches:  # They are made of whatever passes, so they are other ones now.
        return tally.failed
    options = tally.options or session.options
    return [case for case in tally.failed if digests.of_input(session.options, options, case) in before.inputs]
