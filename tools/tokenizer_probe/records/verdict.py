"""The one place where a pass is decided. Every status and every exit code is read off a `Verdict`.

>>> account = Account(ran={"rows"}, differences=[Difference("a cause", inputs=3)])
>>> verdict(account, required=["rows"]).outcome
'failed'
>>> verdict(account, required=["rows"], excuses=[Excuse("baseline", {"a cause"})])
Verdict(outcome='passed', standing=[], excused={'baseline': 3}, gaps=[])
>>> verdict(Account(ran={"rows"}), required=["rows", "chats"]).gaps
['These checks did not run: chats.']
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["passed", "failed", "unknown"]
ExcuseName = Literal[
    "other_inputs",
    "our_wrapper",
    "unused_by_task",
    "pipeline_agrees",
    "made_up",
    "far_more_mended",
    "not_in_data",
    "own_template",
    "baseline",
    "max_rate",
    "min_cosine",
    "on_the_base",
    "few_undiagnosed",
    "unicode_skew",
    "older_fault",
    "arguable",
]
EXIT_CODES: dict[Outcome, int] = {"passed": 0, "failed": 1, "unknown": 2}


@dataclass(frozen=True)
class Difference:
    """One thing that is not as it should be. A fault that needs no input counts as one."""

    name: str
    inputs: int = 1
    # "doubt": it may be the reference that is wrong. "void": there is nothing to compare with, so nothing stands.
    weight: Literal["fault", "doubt", "void"] = "fault"


@dataclass(frozen=True)
class Excuse:
    """Why the differences with these names do not count."""

    name: ExcuseName
    covers: Collection[str]


@dataclass
class Account:
    """What was done: the checks that compared something, what differed, and what was left undone."""

    ran: set[str] = field(default_factory=set)
    differences: list[Difference] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    # The differences that have no excuse.
    standing: list[str]
    # How many inputs each excuse covers.
    excused: dict[ExcuseName, int]
    gaps: list[str]

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"


def verdict(account: Account, required: Collection[str], excuses: Sequence[Excuse] = ()) -> Verdict:
    """It passes only if something ran, each required check did, nothing is left undone, and all that differs is
    excused."""
    standing: list[Difference] = []
    excused: dict[ExcuseName, int] = {}
    for difference in account.differences:
        excuse = next((each for each in excuses if difference.name in each.covers), None)
        if excuse:
            excused[excuse.name] = excused.get(excuse.name, 0) + max(difference.inputs, 1)
        else:
            standing.append(difference)

    gaps = list(dict.fromkeys(account.gaps))
    missing = [name for name in required if name not in account.ran]
    if not gaps and not account.ran:
        gaps.append("No input was compared.")
    elif not gaps and missing:
        gaps.append(f"These checks did not run: {', '.join(missing)}.")

    weights = {each.weight for each in standing}
    outcome: Outcome = "unknown"
    if "fault" in weights and "void" not in weights:
        outcome = "failed"
    elif not standing and not gaps:
        outcome = "passed"
    return Verdict(outcome, [each.name for each in standing], excused, gaps)


def of_parts(parts: Mapping[str, Verdict]) -> Verdict:
    """For a folder with several tokenizers, each of which must pass.

    >>> passed, unknown = (verdict(Account(ran), required=()) for ran in ({"rows"}, set()))
    >>> of_parts({"a": passed, "b": passed}).outcome, of_parts({"a": passed, "b": unknown}).gaps
    ('passed', ['b: No input was compared.'])
    """
    account, excuses = Account(), []
    for name, part in parts.items():
        account.gaps += [f"{name}: {gap}" for gap in part.gaps]
        if part.passed:
            account.ran.add(name)
        weight: Literal["fault", "doubt"] = "fault" if part.outcome == "failed" else "doubt"
        account.differences += [Difference(each, weight=weight) for each in part.standing]
        for excuse, inputs in part.excused.items():
            account.differences.append(Difference(f"{excuse} in {name}", inputs))
            excuses.append(Excuse(excuse, [account.differences[-1].name]))
    return verdict(account, parts, excuses)
