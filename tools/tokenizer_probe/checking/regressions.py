"""Holds a new run to an earlier one: what broke, and what cannot be told."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..blame.signature import signature
from ..findings.changes import Explanation, is_no_skew
from ..records import Finding
from ..records.comparing import Change, Delta, compare
from ..records.runs import Run
from ..search.ledger import Cause
from ..search.runs import Recording
from ..support.wording import first_few

_NOT_RUN: dict[str, str] = {
    "time": "the time budget ran out",
    "crashes": "the graph kept crashing or hanging",
    "unconfirmed": "some inputs differed once, and agreed when they were run again",
    "unavailable": "it can no longer be tried here",
}


@dataclass
class Held:
    delta: Delta
    regressions: list[Finding]
    # New faults on inputs of which the earlier run has no record: those that may be the edit's, and how many others.
    suspects: list[Finding]
    probably_old: int
    gaps: list[str]


def hold_to(
    before: Run,
    now: Recording,
    old: Collection[str],
    is_suspect: Callable[[Cause], bool],
    is_decisive: Callable[[Cause], bool] = is_no_skew,
) -> Held:
    """`old` are the signatures of the faults that are known to have been there. A cause that `is_decisive` is
    enough to refuse a change."""
    delta = compare(before, now.run)
    broke = Explanation(now, delta.broke, old, is_decisive)
    gaps = _gaps([change for change in delta.unknown if change.what == "not_run"])
    known = {change for change in delta.unknown if change.after and set(change.after) <= set(old)}
    unrecorded = [change for change in delta.unknown if change.what != "not_run" and change not in known]
    # With a regression in hand, there is no need to look further.
    has_regressed = any(map(is_decisive, broke.causes))
    unknown = Explanation(now, [] if has_regressed else unrecorded, old, lambda cause: False)
    if unexplained := broke.unexplained + unknown.unexplained:
        gaps.append(f"No cause was found for inputs that differ in these calls: {first_few(unexplained, 4)}.")
    new = [cause for cause in unknown.causes if signature(cause.fault) not in old]
    suspects = [*filter(is_suspect, new)]
    return Held(delta, broke.findings(), unknown.findings(suspects), len(new) - len(suspects), gaps)


def _gaps(not_run: list[Change]) -> list[str]:
    gaps = []
    for reason, words in _NOT_RUN.items():
        if checks := [change.variant for change in not_run if change.after == (reason,)]:
            gaps.append(f"These checks did not finish, because {words}: {first_few(checks, 4)}.")
    return gaps
