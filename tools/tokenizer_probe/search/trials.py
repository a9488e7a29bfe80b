"""Runs inputs on a bench, within the budget, and enters each in a ledger."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from ..bench import Bench
from ..bench.session import Session
from ..blame.conversion import blame_conversion
from ..blame.tracer import Tracer
from ..records import Case, FoundIn
from ..support.channel import Budget, progress
from .attribution import Attribution
from .checks import KnownCheck
from .ledger import FailingInput, Ledger, Outcome, size_of
from .task import is_unused

# The share of the budget at which running inputs must stop.
SEARCH_SHARE = 0.8
_CHUNK, _CHUNK_CHARACTERS = 1024, 500_000
# So many of the first inputs of a check that is not crafted get a call each. The rest are batched.
_RUN_ALONE = 2048


class Trials:
    def __init__(self, session: Session, budget: Budget, traces: bool = True) -> None:
        """Without `traces` it only learns which inputs fail."""
        self.session, self.budget, self.traces, self.ledger = session, budget, traces, Ledger()
        # Every text that the caller's own graph was given, in order, since an op may remember them.
        self.given: dict[str, None] = {}
        # For a search in which a failure with no cause leaves no verdict, even on a made-up input.
        self.explains_all = False

    @property
    def has_answer(self) -> bool:
        """Whether an input of the caller or the checker has shown a fault that the model would meet."""
        asked = [cause for cause in self.ledger.causes.values() if cause.found_in in ("caller", "checker")]
        return any(not is_unused(self.session, cause) for cause in asked)

    def texts(
        self, check: KnownCheck | str, found_in: FoundIn, bench: Bench, texts: Iterable[str], batched: bool = False
    ) -> None:
        """Leaves out texts that this graph has had, unless they are now batched."""
        unique = dict.fromkeys(map(passable, texts))
        is_new = batched or bench.options != self.session.options
        cases = [Case((text,)) for text in unique if is_new or text not in self.given]
        self.cases(check, found_in, bench, cases, batched=batched)

    def cases(
        self,
        check: KnownCheck | str,
        found_in: FoundIn,
        bench: Bench,
        cases: Sequence[Case],
        groups: Sequence[str | None] = (),
        batched: bool = False,
    ) -> None:
        """`groups` has the name of each case's kind of real text."""
        tally = self.ledger.open(check, found_in, len(cases), bench.options)
        tally.repeats = bench.options != self.session.options
        tally.traces, tally.interface = self.traces, bench.graphs.interface
        attribution = Attribution(self.session, self.budget, bench, found_in)
        attribution.explains_all = self.explains_all
        for start, chunk in chunks(cases, 1 if self.budget.one_by_one else _CHUNK):
            is_asked_for = found_in in ("caller", "checker") and not start
            if self.budget.spent(SEARCH_SHARE) and not is_asked_for:
                tally.stopped_by = "time"
                return
            progress(f"Trying {tally.name}: {start} of {len(cases)}" if len(cases) > _CHUNK else f"Trying {tally.name}")
            if bench.options == self.session.options:
                self.given.update(dict.fromkeys(text for case in chunk for text in case.texts))
            together = batched or found_in == "crafted" or start >= _RUN_ALONE
            outcomes = _traced(attribution, chunk, together) if self.traces else _untraced(bench, chunk, together)
            for place, case in enumerate(chunk, start):
                if case in outcomes:
                    self.ledger.enter(tally, outcomes[case], groups[place] if groups else None)
            if any(case not in outcomes for case in chunk):
                tally.stopped_by = "crashes"
                return

    def conversion(self, bench: Bench, found_in: FoundIn) -> None:
        """Enters the faults of a conversion that failed, if it did."""
        for fault in blame_conversion(Tracer(self.session, bench)) if self.traces else ():
            self.ledger.blame(FailingInput(fault, Case(), bench.options, frozenset({"conversion_error"})), found_in)

    def has_time_for(self, check: KnownCheck | str) -> bool:
        """If not, the check is entered as one that did not run."""
        if self.budget.spent(SEARCH_SHARE):
            self.ledger.open(check, "crafted", 0).stopped_by = "time"
            return False
        return True

    def once(self, key: Hashable, search: Callable[[Trials], None], traces: bool = True) -> None:
        """For a search whose inputs do not depend on the call. A later call on this session reuses its record."""
        kept: dict[Hashable, Ledger] = self.session.remember("searches", dict)
        ledger = kept.get(key)
        if ledger is None:
            own = Trials(self.session, self.budget, traces)
            own.explains_all = self.explains_all
            search(own)
            ledger = own.ledger
            self.given |= own.given
            if ledger.is_settled and not self.session.runner.memory_damaged:
                kept[key] = ledger
        self.ledger.absorb(ledger)


def _traced(attribution: Attribution, cases: Sequence[Case], batched: bool) -> dict[Case, Outcome]:
    settled = attribution.settle_all(cases, batched)
    return {
        case: Outcome(outcome.case, outcome.state, outcome.blamed, outcome.harm, seen.outputs())
        for case, (seen, outcome) in settled.items()
    }


def _untraced(bench: Bench, cases: Sequence[Case], batched: bool) -> dict[Case, Outcome]:
    outcomes = {}
    for seen in bench.observe(cases, batched):
        state: Any = "passed" if seen.passes else "failed"
        if state == "failed" and not seen.differs:
            state = "unsupported" if seen.unsupported else "refused"
        outcomes[seen.case] = Outcome(seen.case, state, outputs=seen.outputs())
    return outcomes


def passable(text: str) -> str:
    """NumPy drops trailing NULs on the way in, so the graph could never be given them."""
    return text.rstrip("\0")


def chunks(cases: Sequence[Case], most: int) -> Iterator[tuple[int, Sequence[Case]]]:
    """Small enough that the original finishes each long before it would be taken to hang."""
    start = characters = 0
    for place, case in enumerate(cases, 1):
        characters += size_of(case)
        if place - start == most or characters >= _CHUNK_CHARACTERS or place == len(cases):
            yield start, cases[start:place]
            start, characters = place, 0
