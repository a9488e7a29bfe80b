"""A `Checked` as plain data, with its causes traced."""

from __future__ import annotations

from ..records.verification import SubjectResult
from . import Checked


def result_of(checked: Checked) -> SubjectResult:
    ledger = checked.now.trials.ledger
    return SubjectResult(
        run=checked.run,
        checked=ledger.checks(),
        regressions=checked.regressions,
        excuses=checked.excuses,
        suspects=checked.suspects,
        taken_for_old=checked.taken_for_old,
        gaps=checked.gaps,
        out_of_time=ledger.ran_out_of_time,
    )
