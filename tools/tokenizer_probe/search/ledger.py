"""The record of a search. Every input ends in it as passed, failed, unconfirmed or not run.

- `Outcome`: what became of one input.
- `Tally`: the counts of one check. What was not entered counts as not run, so no input can vanish.
- `Cause`: one fault, with the inputs that it explains.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from ..bench.observation import TEXT_OUTPUT, Outputs
from ..blame.fault import Fault
from ..records import HARMS, Case, Check, FoundIn, Harm, Options
from ..records.verdict import Account, Difference
from ..support.wording import count, first_few
from .checks import CALLERS_OWN, FOLDER, ROWS, KnownCheck, known

EVERY_INPUT: tuple[FoundIn, ...] = get_args(FoundIn)
Stop = Literal["time", "crashes"]
_STOPS: dict[Stop, str] = {"time": "the time budget ran out", "crashes": "the graph kept crashing or hanging"}
_MOST_CASES_KEPT = 5000


@dataclass(frozen=True)
class FailingInput:
    """A fault, with an input and options on which an experiment showed it."""

    fault: Fault
    case: Case
    options: Options
    # In the checker's words.
    failure_types: frozenset[str] = frozenset()
    # The rest is learned by shrinking. Whether that finished:
    minimal: bool = False
    # A readable stretch of the first input that fails too.
    phrase: str | None = None
    passing_text: str | None = None
    # It did not recur in a new process: it was only the after-effect of another op's damage to memory.
    is_damage: bool = False

    @cached_property
    def rank(self) -> tuple[bool, int, bool, int]:
        """As the input that shows its fault. Lower is better."""
        options_set = len(self.options.changes_from(Options()))
        return not self.fault.is_proven, options_set, bool(self.case.ids), size_of(self.case)


@dataclass(frozen=True)
class Outcome:
    """A failed input with nothing `blamed` was not traced. `refused` is an input that the original will not take, and
    `unsupported` one that this release of the runtime will not."""

    case: Case
    state: Literal["passed", "failed", "unconfirmed", "refused", "unsupported"]
    blamed: tuple[FailingInput, ...] = ()
    harm: Harm | None = None
    outputs: Outputs = field(default_factory=Outputs)


@dataclass
class Tally:
    check: KnownCheck
    found_in: FoundIn
    total: int
    options: Options | None = None
    # Why the inputs that were never entered did not run: something stopped the check, or it does not apply.
    stopped_by: Stop | None = None
    why_left: str | None = None
    # Whether failures are meant to be traced to a cause.
    traces: bool = True
    interface: dict[str, str] | None = None
    # Its inputs passed an earlier check, which has counted them in their groups.
    repeats: bool = False
    states: Counter[str] = field(default_factory=Counter)
    # How many inputs failed for each combination of causes.
    failures: Counter[tuple[str, ...]] = field(default_factory=Counter)
    passed: list[Case] = field(default_factory=list)
    failed: list[Case] = field(default_factory=list)
    # The inputs, or the code points that they stand for, by their outputs and the keys of their causes.
    alike: dict[tuple[Outputs, tuple[str, ...]], list[Case | int]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.check.name

    @property
    def compared(self) -> int:
        return self.states.total() - self.states["refused"] - self.states["unsupported"]

    @property
    def left(self) -> int:
        return self.total - self.states.total()

    @property
    def untraced(self) -> int:
        return self.failures[()] if self.traces else 0

    @property
    def was_cut_short(self) -> bool:
        return self.left > 0 or self.stopped_by == "time"

    @property
    def reason(self) -> str | None:
        return _STOPS[self.stopped_by] if self.stopped_by else self.why_left

    def keep(self, outcome: Outcome, point: int | None) -> None:
        if outcome.state not in ("passed", "failed"):
            return
        keys = tuple(each.fault.key for each in outcome.blamed)
        self.alike.setdefault((outcome.outputs, keys), []).append(outcome.case if point is None else point)
        if point is None:
            (self.passed if outcome.state == "passed" else self.failed).append(outcome.case)

    def pass_characters(self, points: Sequence[int], outputs: Outputs) -> None:
        self.states["passed"] += len(points)
        self.alike.setdefault((outputs, ()), []).extend(points)

    def as_check(self) -> Check:
        gaps = []
        if self.left:
            gaps.append(f"{self.left} not reached: {self.reason}")
        elif not self.total and self.reason:
            gaps.append(self.reason)
        if self.states["refused"]:
            gaps.append(f"the original refuses {self.states['refused']}")
        if self.states["unsupported"]:
            gaps.append(f"this release does not support {self.states['unsupported']}")
        if self.untraced:
            gaps.append(f"{self.untraced} failures not traced")
        failed, unconfirmed = self.states["failed"], self.states["unconfirmed"]
        return Check(self.name, self.compared, failed, "; ".join(gaps) or None, unconfirmed, self.stopped_by == "time")


class _HarmSeen(NamedTuple):
    on_ordinary_input: bool
    # Whether this was the input's only fault.
    alone: bool
    harm: Harm

    def weight(self) -> tuple[bool, bool, int]:
        return self.on_ordinary_input, self.alone, -HARMS.index(self.harm)


@dataclass
class Cause:
    # The best input on which it was shown: the caller's before ours, and then the shortest.
    shown: FailingInput
    found_in: FoundIn
    # That input once it is shrunk.
    smallest: FailingInput | None = None
    # Shrinking found it to be only the after-effect of another fault, so it has no finding.
    did_not_recur: bool = False
    counts: Counter[FoundIn] = field(default_factory=Counter)
    cases: list[Case] = field(default_factory=list)
    code_points: list[int] = field(default_factory=list)
    groups: Counter[str] = field(default_factory=Counter)
    group_harms: Counter[tuple[str, Harm]] = field(default_factory=Counter)
    failure_types: set[str] = field(default_factory=set)
    harms: set[_HarmSeen] = field(default_factory=set)

    @property
    def fault(self) -> Fault:
        return self.shown.fault

    @property
    def harm(self) -> Harm:
        """The worst that it does to ordinary inputs, if there are any; and alone, if it was ever alone."""
        if not self.harms:
            return "error" if self.fault.symptom != "mismatch" else "changed"
        return max(self.harms, key=_HarmSeen.weight).harm

    def offer(self, shown: FailingInput, found_in: FoundIn) -> None:
        if (EVERY_INPUT.index(found_in), shown.rank) < (EVERY_INPUT.index(self.found_in), self.shown.rank):
            self.shown, self.found_in = shown, found_in


def size_of(case: Case) -> int:
    return len(case.ids) + sum(map(len, case.texts))


class Ledger:
    def __init__(self) -> None:
        # Without this it only counts, and does not grow.
        self.keeps_inputs = True
        self.tallies: list[Tally] = []
        # Why some of the caller's inputs could not be run, if the release of GenAI is not the reason.
        self.why_unsupported: str | None = None
        self.causes: dict[str, Cause] = {}
        # The keys of the causes that lie in the folder itself. None until it has been examined.
        self.folder: list[str] | None = None
        # How many inputs of each group of real text were compared, and how many of those failed.
        self.group_sizes: Counter[str] = Counter()
        self.group_failures: Counter[str] = Counter()

    def open(self, check: KnownCheck | str, found_in: FoundIn, total: int, options: Options | None = None) -> Tally:
        self.tallies.append(Tally(known(check), found_in, total, options))
        return self.tallies[-1]

    def skip(self, check: KnownCheck | str, reason: str) -> None:
        self.open(check, "crafted", 0).why_left = reason

    def has(self, *checks: KnownCheck) -> bool:
        return any(tally.check in checks for tally in self.tallies)

    def is_of_the_folder(self, cause: Cause) -> bool:
        return cause.fault.key in (self.folder or ())

    def enter(self, tally: Tally, outcome: Outcome, group: str | None = None, point: int | None = None) -> None:
        """`point` is the code point that the input stands for, in a sweep."""
        tally.states[outcome.state] += 1
        if group is not None and outcome.state not in ("refused", "unsupported"):
            self.group_sizes[group] += not tally.repeats
            self.group_failures[group] += outcome.state == "failed"
        if self.keeps_inputs:
            tally.keep(outcome, point)
        if outcome.state != "failed":
            return
        tally.failures[tuple(each.fault.key for each in outcome.blamed)] += 1
        for blamed in outcome.blamed:
            cause = self.blame(blamed, tally.found_in)
            cause.counts[tally.found_in] += 1
            if group is not None:
                cause.groups[group] += 1
                cause.group_harms.update([(group, outcome.harm)] if outcome.harm else [])
            if outcome.harm:
                cause.harms.add(_HarmSeen(tally.found_in != "crafted", len(outcome.blamed) == 1, outcome.harm))
            if point is not None:
                cause.code_points.append(point)
            elif self.keeps_inputs and len(cause.cases) < _MOST_CASES_KEPT:
                cause.cases.append(outcome.case)

    def enter_characters(self, tally: Tally, outcome: Outcome, points: Sequence[int]) -> None:
        """Many code points that fail alike."""
        self.enter(tally, outcome, point=points[0])
        keys, rest = tuple(each.fault.key for each in outcome.blamed), points[1:]
        tally.states[outcome.state] += len(rest)
        if outcome.state != "failed":
            return
        tally.failures[keys] += len(rest)
        tally.alike[outcome.outputs, keys] += rest
        for key in keys:
            self.causes[key].counts[tally.found_in] += len(rest)
            self.causes[key].code_points += rest

    def blame(self, blamed: FailingInput, found_in: FoundIn) -> Cause:
        """On its own, for a fault that needs no input, such as a failed conversion."""
        cause = self.causes.get(blamed.fault.key)
        if cause is None:
            cause = self.causes[blamed.fault.key] = Cause(blamed, found_in)
        cause.offer(blamed, found_in)
        cause.failure_types |= blamed.failure_types
        return cause

    def absorb(self, other: Ledger) -> None:
        """Adds another search to this one, and leaves the other as it is."""
        self.tallies += map(copy.copy, other.tallies)
        self.group_sizes += other.group_sizes
        self.group_failures += other.group_failures
        for theirs in other.causes.values():
            ours = self.blame(theirs.shown, theirs.found_in)
            ours.counts += theirs.counts
            ours.cases += theirs.cases
            ours.code_points += theirs.code_points
            ours.groups += theirs.groups
            ours.group_harms += theirs.group_harms
            ours.failure_types |= theirs.failure_types
            ours.harms |= theirs.harms

    @property
    def is_settled(self) -> bool:
        """Whether running it again would give nothing more."""
        return not any(each.was_cut_short or each.untraced or each.states["unconfirmed"] for each in self.tallies)

    @property
    def ran_out_of_time(self) -> bool:
        return any(tally.stopped_by == "time" for tally in self.tallies)

    def checks(self) -> list[Check]:
        return [tally.as_check() for tally in self.tallies]

    def passed_texts(
        self, options: Options, whose: Collection[FoundIn] = EVERY_INPUT, decodes: bool = True
    ) -> list[str]:
        """Without `decodes`, those too that differ only once they are decoded."""
        cases: list[Case] = []
        for tally in self.tallies:
            if tally.options == options and tally.found_in in whose:
                cases += tally.passed
                for (outputs, _), inputs in () if decodes else tally.alike.items():
                    if outputs.differed == (TEXT_OUTPUT,):
                        cases += [each for each in inputs if isinstance(each, Case)]
        return list(dict.fromkeys(text for case in cases for text in case.texts))

    def failures(self, whose: Iterable[FoundIn]) -> Counter[tuple[str, ...]]:
        return sum((each.failures for each in self.tallies if each.found_in in whose), Counter())

    def gaps(self, whose: Collection[FoundIn] = EVERY_INPUT) -> list[str]:
        """What keeps this from being a record of agreement. Only failures of `whose` inputs bear on that."""
        gaps = []
        if cut := [each for each in self.tallies if each.was_cut_short]:
            names = first_few([each.name for each in cut], 4)
            gaps.append(f"These checks did not finish, because {cut[0].reason}: {names}.")
        deciding = [each for each in self.tallies if each.found_in in whose]
        if untraced := sum(each.untraced for each in deciding):
            gaps.append(f"{count(untraced, 'input')} failed, with no cause traced.")
        unconfirmed = sum(each.states["unconfirmed"] for each in deciding)
        for cause in self.causes.values():
            unconfirmed += sum(cause.counts[each] for each in whose) if cause.did_not_recur else 0
        if unconfirmed:
            gaps.append(f"{count(unconfirmed, 'input')} differed once, and agreed on a second run.")
        if self.why_unsupported:
            gaps.append(self.why_unsupported)
        elif unsupported := sum(each.states["unsupported"] for each in deciding if each.check in (*CALLERS_OWN, ROWS)):
            gaps.append(f"This release of openvino-genai does not take {unsupported} of your inputs. Upgrade it.")
        return gaps

    def account(self, differences: list[Difference], whose: Collection[FoundIn] = EVERY_INPUT) -> Account:
        ran = {tally.name for tally in self.tallies if tally.compared}
        if ran and self.folder is not None:
            ran.add(FOLDER.name)
        return Account(ran, differences, self.gaps(whose))
