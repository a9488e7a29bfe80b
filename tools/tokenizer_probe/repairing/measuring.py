"""Every change that `repair` makes is measured here, by `check`, and so is the folder that it ships."""

from __future__ import annotations

import dataclasses
import string
from collections.abc import Sequence
from dataclasses import dataclass

from ..bench.session import Session
from ..checking import Checked, check
from ..records import CalledWith, Case
from ..records.comparing import Delta, counts, inputs_in
from ..records.repairing import AppliedRepair
from ..records.runs import Run
from ..records.verification import Before
from ..search.runs import Suite
from ..support.channel import Budget
from ..support.wording import count, first_few
from .writing import Draft

NO_FIX = "No fix is needed."
# Ops take short cuts when the whole input is empty.
BLANK_BATCHES = CalledWith({"batch": True}, [Case(("", "")), Case((" ", " ")), Case(("", "a", ""))])
_LONGEST_RUN = 16


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Mend:
    """A change to what a draft stores, or to the files around it. It is kept only if it is measured to help."""

    did: str
    hint: str
    draft: Draft
    # What it is measured on, besides the folder; and the template that is right, if that is not the model's.
    inputs: Sequence[CalledWith] = ()
    template: str | None = None
    # The bugs that it mends on those inputs.
    signatures: Sequence[str] = ()
    # For the notes, if it is kept.
    caution: str | None = None


def on_inputs(inputs: Sequence[CalledWith], is_timed: bool = False, examines_the_folder: bool = False) -> Suite:
    return Suite(inputs=inputs, variants=(), is_timed=is_timed, traces=False, examines_the_folder=examines_the_folder)


def measure(before: Session | Run | None, after: Session, budget: Budget, suite: Suite) -> Checked:
    """Half a measurement decides nothing, so it raises `OutOfTime`."""
    suite = dataclasses.replace(suite, inputs=_each_once(suite.inputs))
    if isinstance(before, Session):
        before = measure(None, before, budget, suite).run
    checked = check(after, budget, suite, Before(before) if before else None)
    if "time" in checked.run.not_run.values():
        raise OutOfTime
    return checked


def _each_once(inputs: Sequence[CalledWith]) -> list[CalledWith]:
    by_way: dict[str, CalledWith] = {}
    for each in inputs:
        by_way.setdefault(ascii(sorted(each.options.items())), CalledWith(each.options, [])).cases += each.cases
    return [CalledWith(each.options, list(dict.fromkeys(each.cases))) for each in by_way.values()]


def applied(did: str, hint: str, measured: Checked, signatures: Sequence[str] = ()) -> AppliedRepair:
    """It has counts only if inputs showed what it mends."""
    in_the_folder = [name for change in measured.delta.mended if change.what == "folder" for name in change.before]
    repair = AppliedRepair(did=did, signatures=sorted({*signatures, *in_the_folder}), hint=hint)
    tried, before, after = counts(measured.before.run, measured.run)
    if before:
        repair.inputs, repair.differed_before, repair.differed_after = tried, before, after
    return repair


def ties() -> CalledWith:
    """A run of one character splits in several ways with the same scores, so their precision decides."""
    runs = (
        each * length for each in string.digits + string.punctuation + "aehoxzAX" for length in range(2, _LONGEST_RUN)
    )
    return CalledWith({}, [Case((start + run,)) for run in runs for start in ("", "0.", "a")])


def left_out(did: str, delta: Delta) -> str:
    harms = {
        "inputs": f"breaks {inputs_in(delta.broke):,}",
        "pace": "makes the graph far slower on long inputs",
        "folder": "gives the folder a fault",
        "not_run": "could not be wholly checked",
    }
    changes = delta.broke or delta.unknown
    harm = harms.get(changes[0].what, "changes the graphs' interface") if delta.broke else harms["not_run"]
    ways = first_few(list(dict.fromkeys(change.variant for change in changes)), 3)
    mended = count(inputs_in(delta.mended), "input")
    return f"This repair was left out, since it mends {mended} and {harm} (calls: {ways}): {did}"
