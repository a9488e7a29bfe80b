"""Whether a mended folder may replace the export. Only made-up inputs may break, where far more is mended."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from ..records import CalledWith, Case
from ..records.comparing import Delta, inputs_in
from ..records.repairing import Repaired
from ..records.runs import key_of
from ..records.verdict import Account, Difference, Excuse, Verdict, verdict
from ..search.material import Material
from ..search.runs import calling_changes
from ..search.sweep import framed
from ..search.trials import Trials
from ..support.wording import quote

# So many inputs must be mended for each that breaks.
_FAR_MORE = 10
_MADE_UP = "made-up inputs"


@dataclass(frozen=True)
class Harm:
    delta: Delta
    broken: list[CalledWith]

    def verdict(self, real: Set[int] | None) -> Verdict:
        """`real` has the keys of the inputs that must not break. With None, no input may."""
        delta = self.delta
        excusable = [each for each in delta.broke if real is not None and each.keys and each.keys.isdisjoint(real)]
        differences = [Difference(each.what) for each in delta.broke + delta.unknown if each not in excusable]
        if excusable:
            differences.append(Difference(_MADE_UP, inputs_in(excusable)))
        is_far_better = inputs_in(delta.mended) >= _FAR_MORE * inputs_in(excusable)
        excuses = [Excuse("far_more_mended", [_MADE_UP])] if is_far_better else []
        return verdict(Account({"comparison"}, differences), required=(), excuses=excuses)

    def example(self) -> str:
        shortest = min((case for each in self.broken for case in each.cases), key=_length, default=None)
        if not shortest:
            return ""
        return f"It breaks {', '.join(map(quote, shortest.texts)) or f'the ids {list(shortest.ids)}'}."

    def shown_in(self, result: Repaired, decided: Verdict) -> Repaired:
        if broke := decided.excused.get("far_more_mended"):
            result.broken = self.broken
            result.verdict = dataclasses.replace(result.verdict, excused=result.verdict.excused | decided.excused)
            result.warnings.append(
                f"The new graphs mend {inputs_in(self.delta.mended):,} inputs, and differ on {broke:,} made-up "
                f"input(s) that the export got right. {self.example()}"
            )
        return result


def _length(case: Case) -> int:
    return len(case.ids) + sum(map(len, case.texts))


def real_keys(searches: Sequence[Trials], others: Sequence[CalledWith]) -> set[int]:
    """Of the ordinary inputs of these searches, and of the others."""
    keys = {key_of(case) for each in others for case in each.cases}
    for trials in searches:
        tallies = [tally for tally in trials.ledger.tallies if tally.found_in != "crafted"]
        keys.update(key_of(case) for tally in tallies for case in tally.passed + tally.failed)
    return keys


def failing_inputs(trials: Trials) -> Iterator[CalledWith]:
    letter = Material(trials.session.bench()).letter
    for tally in trials.ledger.tallies:
        inputs = [each for (outputs, _), alike in tally.alike.items() if outputs.differed for each in alike]
        if inputs and tally.options:
            cases = [each if isinstance(each, Case) else Case((framed(letter, each),)) for each in inputs]
            yield CalledWith(calling_changes(trials.session, tally.options), cases)
