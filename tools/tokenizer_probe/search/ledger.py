"""The record of a search. Every input ends in it as passed, failed, unconfirmed or not run.

- `Settled`: what became of one input.
- `Account`: the counts of one check. What was not entered counts as not run, so no input can vanish.
- `Cause`: one fault, with the inputs that it explains.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from ..blame.fault import Fault
from ..records import HARMS, OUT_OF_TIME, Audience, Case, Check, Harm, Options
from ..wording import first_few

AUDIENCES: tuple[Audience, ...] = get_args(Audience)
KEPT_CRASHING = "the graph kept crashing or hanging"
_MOST_CASES_KEPT = 5000


@dataclass(frozen=True)
class Blamed:
    """A fault, with the input and options on which an experiment showed it."""

    fault: Fault
    case: Case
    options: Options
    # In the checker's words.
    failure_types: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Settled:
    """A failed input with nothing `blamed` was not traced. `refused` is an input that the original will not take."""

    case: Case
    state: Literal["passed", "failed", "unconfirmed", "refused"]
    blamed: tuple[Blamed, ...] = ()
    harm: Harm | None = None


@dataclass
class Account:
    name: str
    audience: Audience
    total: int
    options: Options | None = None
    # Why the inputs that were never entered did not run.
    why_left: str | None = None
    # Its inputs passed an earlier check, which has counted them in their groups.
    repeats: bool = False
    states: Counter[str] = field(default_factory=Counter)
    # How many inputs failed for each combination of causes.
    failures: Counter[tuple[str, ...]] = field(default_factory=Counter)
    passed: list[Case] = field(default_factory=list)
    failed: list[Case] = field(default_factory=list)
    failed_points: list[int] = field(default_factory=list)

    @property
    def left(self) -> int:
        return self.total - self.states.total()

    @property
    def untraced(self) -> int:
        return self.failures[()]

    @property
    def was_cut_short(self) -> bool:
        return self.left > 0 or self.why_left == OUT_OF_TIME

    def keep(self, settled: Settled, point: int | None) -> None:
        if settled.state == "failed" and point is not None:
            self.failed_points.append(point)
        elif settled.state == "failed":
            self.failed.append(settled.case)
        elif settled.state == "passed" and point is None:
            self.passed.append(settled.case)

    def as_check(self) -> Check:
        gaps = []
        if self.left:
            gaps.append(f"{self.left} not reached: {self.why_left}")
        elif not self.total and self.why_left:
            gaps.append(self.why_left)
        if self.states["refused"]:
            gaps.append(f"the original refuses {self.states['refused']}")
        if self.untraced:
            gaps.append(f"{self.untraced} failures not traced")
        compared = self.states.total() - self.states["refused"]
        return Check(self.name, compared, self.states["failed"], "; ".join(gaps) or None, self.states["unconfirmed"])


@dataclass
class Cause:
    # The best input on which it was shown: that of the audience that matters most, and then the shortest.
    shown: Blamed
    audience: Audience
    counts: Counter[Audience] = field(default_factory=Counter)
    cases: list[Case] = field(default_factory=list)
    code_points: list[int] = field(default_factory=list)
    groups: Counter[str] = field(default_factory=Counter)
    failure_types: set[str] = field(default_factory=set)
    # The harms seen, by whether the input was ordinary and whether this was its only fault.
    harms: set[tuple[bool, bool, Harm]] = field(default_factory=set)

    @property
    def fault(self) -> Fault:
        return self.shown.fault

    @property
    def harm(self) -> Harm:
        """The worst that it does to ordinary inputs, if there are any; and alone, if it was ever alone."""
        if not self.harms:
            return "error" if self.fault.symptom != "mismatch" else "changed"
        return max(self.harms, key=lambda seen: (*seen[:2], -HARMS.index(seen[2])))[2]

    def offer(self, shown: Blamed, audience: Audience) -> None:
        if _worth(shown, audience) < _worth(self.shown, self.audience):
            self.shown, self.audience = shown, audience


def _worth(shown: Blamed, audience: Audience) -> tuple[object, ...]:
    """Lower is better."""
    return AUDIENCES.index(audience), not shown.fault.is_proven, bool(shown.case.ids), size_of(shown.case)


def size_of(case: Case) -> int:
    return len(case.ids) + sum(map(len, case.texts))


class Ledger:
    def __init__(self) -> None:
        # Without this it only counts, and does not grow.
        self.keeps_inputs = True
        self.accounts: list[Account] = []
        self.causes: dict[str, Cause] = {}
        # How many inputs of each group of real text were compared, and how many of those failed.
        self.group_sizes: Counter[str] = Counter()
        self.group_failures: Counter[str] = Counter()

    def open(self, name: str, audience: Audience, total: int, options: Options | None = None) -> Account:
        self.accounts.append(Account(name, audience, total, options))
        return self.accounts[-1]

    def skip(self, name: str, reason: str) -> None:
        self.open(name, "crafted", 0).why_left = reason

    def enter(self, account: Account, settled: Settled, group: str | None = None, point: int | None = None) -> None:
        """`point` is the code point that the input stands for, in a sweep."""
        account.states[settled.state] += 1
        if group is not None and settled.state != "refused":
            self.group_sizes[group] += not account.repeats
            self.group_failures[group] += settled.state == "failed"
        if self.keeps_inputs:
            account.keep(settled, point)
        if settled.state != "failed":
            return
        account.failures[tuple(each.fault.key for each in settled.blamed)] += 1
        for blamed in settled.blamed:
            cause = self.blame(blamed, account.audience)
            cause.counts[account.audience] += 1
            cause.groups.update([] if group is None else [group])
            if settled.harm:
                cause.harms.add((account.audience != "crafted", len(settled.blamed) == 1, settled.harm))
            if point is not None:
                cause.code_points.append(point)
            elif self.keeps_inputs and len(cause.cases) < _MOST_CASES_KEPT:
                cause.cases.append(settled.case)

    def blame(self, blamed: Blamed, audience: Audience) -> Cause:
        """On its own, for a fault that needs no input, such as a failed conversion."""
        cause = self.causes.get(blamed.fault.key)
        if cause is None:
            cause = self.causes[blamed.fault.key] = Cause(blamed, audience)
        cause.offer(blamed, audience)
        cause.failure_types |= blamed.failure_types
        return cause

    def absorb(self, other: Ledger) -> None:
        """Adds another search to this one, and leaves the other as it is."""
        self.accounts += map(copy.copy, other.accounts)
        self.group_sizes += other.group_sizes
        self.group_failures += other.group_failures
        for theirs in other.causes.values():
            ours = self.blame(theirs.shown, theirs.audience)
            ours.counts += theirs.counts
            ours.cases += theirs.cases
            ours.code_points += theirs.code_points
            ours.groups += theirs.groups
            ours.failure_types |= theirs.failure_types
            ours.harms |= theirs.harms

    def checks(self) -> list[Check]:
        return [account.as_check() for account in self.accounts]

    def passed_texts(self, options: Options, audiences: Collection[Audience] = AUDIENCES) -> list[str]:
        accounts = [each for each in self.accounts if each.options == options and each.audience in audiences]
        return list(dict.fromkeys(text for each in accounts for case in each.passed for text in case.texts))

    def failures(self, audiences: Iterable[Audience]) -> Counter[tuple[str, ...]]:
        return sum((each.failures for each in self.accounts if each.audience in audiences), Counter())

    def unfinished(self, audiences: Collection[Audience] = AUDIENCES) -> str | None:
        """Why this is no record of agreement, if it is not. Failures of other audiences do not bear on that."""
        if cut := [each for each in self.accounts if each.was_cut_short]:
            names = first_few([each.name for each in cut], 4)
            return f"These checks did not finish, because {cut[0].why_left}: {names}."
        deciding = [each for each in self.accounts if each.audience in audiences]
        if untraced := sum(each.untraced for each in deciding):
            return f"{untraced} input(s) failed, and were not traced to a cause."
        if unconfirmed := sum(each.states["unconfirmed"] for each in deciding):
            return f"{unconfirmed} input(s) differed once, and agreed when they were run again."
        if not any(each.states["passed"] or each.states["failed"] for each in self.accounts):
            return "No input was compared."
        return None
