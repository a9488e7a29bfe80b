"""Says why: it traces what a comparison found to its causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from ..bench.observation import TEXT_OUTPUT
from ..blame import kinds
from ..blame.fault import Fault, Site
from ..blame.signature import signature
from ..records import Case, Finding, Options
from ..records.comparing import Change
from ..records.runs import PLAIN
from ..search.ledger import Cause, FailingInput, size_of
from ..search.material import Material
from ..search.runs import Recording
from ..search.sweep import framed
from ..search.trials import Trials
from ..support.sampling import spread
from . import conclude

_MOST_VARIANTS_TRACED = 3
_MOST_TRACED, _MOST_TRACED_IN_A_VARIANT = 40, 6


class Explanation:
    """The causes of some changes. An input that has a newer fault besides `old` signatures is put down to that."""

    def __init__(
        self, now: Recording, changes: list[Change], old: Collection[str], is_enough: Callable[[Cause], bool]
    ) -> None:
        """Tracing stops early once it has a cause that `is_enough`."""
        self.trials = Trials(now.trials.session, now.trials.budget)
        self.trials.given = now.trials.given
        # The variants in which no cause was found, as when time runs out.
        self.unexplained: list[str] = []
        found: dict[str, Cause] = {}
        variants = sorted(dict.fromkeys(change.variant for change in changes), key=lambda name: name != PLAIN)
        for place, variant in enumerate(variants, 1):
            its = [change for change in changes if change.variant == variant]
            causes = [cause for change in its for cause in _without_inputs(now, self.trials, change)]
            causes = _newest(causes, old)
            causes += [] if causes and variant != PLAIN else _on_inputs(now, self.trials, variant, its, old)
            found |= {cause.fault.key: cause for cause in causes}
            self.unexplained += [] if causes else [variant]
            # One fault shows in many variants, or if the call is plain in all, and each costs seconds to trace.
            if any(map(is_enough, found.values())) and (variant == PLAIN or place >= _MOST_VARIANTS_TRACED):
                break
        self.causes = list(found.values())
        for cause in self.causes:
            # Only a sample was traced again, so the search knows better whose inputs they were, and how many.
            if whole := now.trials.ledger.causes.get(cause.fault.key):
                cause.found_in, cause.counts, cause.cases = whole.found_in, whole.counts, whole.cases
            elif cause.shown.case != Case():
                cause.found_in = "ordinary"

    def findings(self, causes: list[Cause] | None = None) -> list[Finding]:
        return conclude(self.trials, self.causes if causes is None else causes)


def _newest(causes: list[Cause], old: Collection[str]) -> list[Cause]:
    """Of the causes of one input. Skew is excused, so it never takes the place of another."""
    new = [each for each in causes if signature(each.fault) not in old]
    return new if any(not each.fault.is_skew for each in new) else causes


def _on_inputs(now: Recording, again: Trials, variant: str, changes: list[Change], old: Collection[str]) -> list[Cause]:
    session = again.session
    letter = Material(session.bench()).letter
    # Inputs that fared alike are sampled apart from the rest, so that a frequent cause hides no rare one.
    groups: dict[tuple[Options, tuple[str, ...]], list[Case | int]] = defaultdict(list)
    for change in changes:
        for options, case in now.inputs(variant, change.keys):
            groups[options, change.after].append(case)
    halves = {output == TEXT_OUTPUT for change in changes for output in change.subjects}

    def in_those_halves(keys: Iterable[str]) -> list[Cause]:
        causes = (again.ledger.causes[key] for key in keys)
        return [cause for cause in causes if (cause.fault.stage == "decoding") in halves]

    keys: set[str] = set()
    for (options, _), cases in groups.items():
        cases.sort(key=lambda case: 1 if isinstance(case, int) else size_of(case))
        sample = spread(cases, _MOST_TRACED if variant == PLAIN else _MOST_TRACED_IN_A_VARIANT)
        texts = [Case((framed(letter, case),)) if isinstance(case, int) else case for case in sample]
        again.cases(variant, "caller", session.bench_with(options), texts)
        tally = again.ledger.tallies[-1]
        for of_one_input in tally.failures:
            keys.update(cause.fault.key for cause in _newest(in_those_halves(of_one_input), old))
        # The search runs texts in batches, and one that agrees alone may have differed for that.
        for cause in now.trials.ledger.causes.values():
            if cause.shown.options.batch and not set(tally.passed).isdisjoint(cause.cases):
                keys.add(again.ledger.blame(cause.shown, "caller").fault.key)
    causes = in_those_halves(key for key in again.ledger.causes if key in keys)
    return sorted(causes, key=lambda cause: signature(cause.fault) in old)


def _without_inputs(now: Recording, again: Trials, change: Change) -> list[Cause]:
    session = again.session
    if change.what == "inputs":
        return []
    if change.what == "folder":
        return [cause for cause in now.trials.ledger.causes.values() if signature(cause.fault) in change.after]
    bench = session.bench_with(now.options_of(change.variant))
    if bench.graphs.breakdown and change.what in ("conversion", "interface"):
        again.conversion(bench, "ordinary")
        return [cause for cause in again.ledger.causes.values() if cause.fault.symptom == "conversion_error"]
    if change.what not in ("pace", "interface"):
        return []
    (subject,), (was,), (value,) = change.subjects, change.before, change.after
    kind = kinds.Slower(subject) if change.what == "pace" else kinds.InterfaceChanged(subject)
    identity = (change.what, subject if change.what == "interface" else "")
    fault = Fault("python", "conversion", kind, Site(), identity, bench.options, was, value, None)
    return [again.ledger.blame(FailingInput(fault, Case(), bench.options), "ordinary")]
