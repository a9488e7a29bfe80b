"""The last word on a repair: what was written is compared with what it replaces, and must be nowhere worse."""

from __future__ import annotations

import dataclasses
import string
from collections.abc import Sequence

from ..bench.session import Session
from ..records import CalledWith, Case
from ..records.comparing import Delta, compare, inputs_in
from ..search.runs import Suite, calling_changes, record
from ..support.channel import Budget, progress
from ..support.wording import first_few
from .choosing import BLANK_BATCHES, OutOfTime

_LONGEST_RUN = 16


def against(old: Session, new: Session, budget: Budget, inputs: Sequence[CalledWith]) -> tuple[Delta, list[CalledWith]]:
    """Both examine saved graphs. Also returns the inputs that broke."""
    assert old.export and new.export
    progress("Comparing with the export that it replaces")
    if new.export.decoder and not old.export.decoder:  # Nothing that it decodes can be worse.
        new = new.with_export(dataclasses.replace(new.export, decoder=None))
    suite = Suite(inputs=[*inputs, BLANK_BATCHES], traces=False)
    before, after = (record(session, budget, suite) for session in (old, new))
    if "time" in (*before.run.not_run.values(), *after.run.not_run.values()):
        raise OutOfTime
    delta = compare(before.run, after.run)
    broken = [each for change in delta.broke for each in after.inputs(change.variant, change.keys)]
    return delta, [
        CalledWith(
            calling_changes(new, options), [case for each, case in broken if each == options and isinstance(case, Case)]
        )
        for options in dict.fromkeys(options for options, _ in broken)
    ]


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
        "not_run": "could not be wholly checked",
    }
    changes = delta.broke or delta.unknown
    harm = harms.get(changes[0].what, "changes the graphs' interface") if delta.broke else harms["not_run"]
    ways = first_few(list(dict.fromkeys(change.variant for change in changes)), 3)
    return (
        f"This repair was left out, since it mends {inputs_in(delta.mended):,} inputs and {harm} (calls: {ways}): {did}"
    )
