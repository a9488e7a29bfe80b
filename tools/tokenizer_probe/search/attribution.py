"""Settles each observation of one check: it confirms a failure, and finds its faults."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.session import Session
from ..blame import explain
from ..engine.runner import stopped
from ..records import Case, FoundIn
from ..support.channel import Budget
from .harm import failure_types_of, harm_of
from .ledger import FailingInput, Outcome, size_of
from .likeness import Likeness

# The share of the budget at which tracing must stop.
TRACE_SHARE = 0.88
# So many of the caller's or the checker's failures are each explained, before any is only recognised.
_ALWAYS_EXPLAINED = 100
_MOST_CRAFTED_EXPLAINED = 60
_MOST_EXPLAINED_AFTER_DAMAGE = 4
_WINDOW = 10_000


class Attribution:
    def __init__(self, session: Session, budget: Budget, bench: Bench, found_in: FoundIn, exact: bool = False) -> None:
        self.session, self.budget, self.bench, self.found_in = session, budget, bench, found_in
        self._likeness = Likeness(bench.original, exact)
        self._known: dict[str, FailingInput] = {}
        self._explained = 0
        # Whether made-up inputs too are explained for as long as there is time.
        self.explains_all = False

    def settle_all(self, cases: Sequence[Case], batched: bool = True) -> dict[Case, tuple[Observation, Outcome]]:
        """The shortest failures are explained first, and the others are then recognised by them."""
        observed = self.bench.observe(list(dict.fromkeys(cases)), batched)
        return {seen.case: (seen, self.settle(seen)) for seen in sorted(observed, key=lambda seen: size_of(seen.case))}

    def settle(self, seen: Observation) -> Outcome:
        if seen.passes:
            return Outcome(seen.case, "passed")
        if seen.unsupported and not seen.differs:
            return Outcome(seen.case, "unsupported")
        failure = seen.original_failure
        if failure and failure.symptom == "exception" and self.found_in != "caller":
            return Outcome(seen.case, "refused")
        features = self._likeness.features(seen)
        is_given = self.found_in in ("caller", "checker")
        # One construct of a template can hide another, so two chats that fail alike need not have the same causes.
        is_early = (is_given or self.bench.options.chat) and self._explained < _ALWAYS_EXPLAINED
        keys = None if is_early else self._likeness.recognise(features, seen.case.texts)
        if keys:
            blamed = tuple(self._known[key] for key in sorted(keys))
            return Outcome(seen.case, "failed", blamed, harm_of(self.bench.original, seen))
        if not self._may_explain():
            return Outcome(seen.case, "failed")
        outcome = self.explain(seen)
        self._known |= {each.fault.key: each for each in outcome.blamed}
        self._likeness.learn(features, seen.case.texts, frozenset(each.fault.key for each in outcome.blamed))
        return outcome

    def _may_explain(self) -> bool:
        if not self._explained:
            return True
        if self.budget.spent(TRACE_SHARE):
            return False
        if self.session.runner.memory_damaged and self.found_in != "caller":
            return self._explained < _MOST_EXPLAINED_AFTER_DAMAGE
        return self.explains_all or self.found_in != "crafted" or self._explained < _MOST_CRAFTED_EXPLAINED

    def explain(self, seen: Observation) -> Outcome:
        """Runs the input again, alone and if need be in a batch, and traces it."""
        self._explained += 1
        bench = self.bench
        # A crash or a hang has already recurred in a fresh process.
        again = seen if stopped(seen.graph_failure) and not seen.batch else bench.check(seen.case)
        if again.passes and seen.batch:
            bench = self.session.bench_with(dataclasses.replace(bench.options, batch=True))
            again = self._in_a_batch(bench, seen) or again
        if again.passes:
            return Outcome(seen.case, "unconfirmed")
        self._stop_at_our_memory_limit(again)
        found: dict[str, FailingInput] = {}
        for part in _failing_windows(bench, again):
            if found and self.budget.spent(TRACE_SHARE):
                break
            for fault in explain(self.session, bench, part):
                types = failure_types_of(part, fault.stage == "decoding") | (
                    {"genai"} if bench.runtime.beneath else set()
                )
                found.setdefault(fault.key, FailingInput(fault, part.case, bench.options, frozenset(types)))
        return Outcome(seen.case, "failed", tuple(found.values()), harm_of(bench.original, again))

    def _in_a_batch(self, bench: Bench, seen: Observation) -> Observation | None:
        """Beside texts that pass alone, so that no fault of theirs is taken for its own."""
        if not bench.graphs.encoder:
            return None
        partners = [each.case.texts[0] for each in self.bench.screen(seen.batch) if each.passes]
        for texts in ((*seen.case.texts, max(partners, key=len)), tuple(partners)) if partners else ():
            if (together := bench.check(Case(texts))).differs:
                return together
        return None

    def _stop_at_our_memory_limit(self, seen: Observation) -> None:
        """An op that wants all the memory for a short text is at fault. For a long one, or for any, we are."""
        if seen.graph_failure and seen.graph_failure.is_out_of_memory:
            plain = self.bench.with_options(batch=False, pair=False).check(Case(("a",))).graph_failure
            if size_of(seen.case) > _WINDOW or (plain and plain.is_out_of_memory):
                raise MemoryError(seen.graph_failure.message)


def _failing_windows(bench: Bench, seen: Observation) -> list[Observation]:
    """A long text is traced through those of its stretches that fail on their own, if any do."""
    texts = seen.case.texts
    if len(texts) != 1 or len(texts[0]) <= 2 * _WINDOW or stopped(seen.graph_failure) or seen.original_failure:
        return [seen]
    windows = [texts[0][start : start + _WINDOW].rstrip("\0") for start in range(0, len(texts[0]), _WINDOW)]
    observed = bench.observe([Case((window,)) for window in dict.fromkeys(windows)])
    return [each for each in observed if each.differs] or [seen]
