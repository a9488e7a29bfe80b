"""Turns a traced cause into a finding: a smallest input that is confirmed to fail, and a neighbour that passes."""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Sequence

from ..blame import UNEXPLAINED, explain
from ..blame.lab import Cause
from ..channel import Budget
from ..records import Case, Finding, Options
from ..sides.bench import Outcome
from ..sides.session import Session
from .shrink import shrink
from .sweep import summarise
from .tally import Traced

_MOST_TRIES = 600
# A try that needs a new engine, or a graph compiled anew, costs up to a second.
_SLOW_SHRINK_SECONDS = 5.0


class Conclusion:
    def __init__(self, session: Session, traced: Traced, budget: Budget) -> None:
        self.session, self.traced, self.budget = session, traced, budget
        self.cause, self.bench = traced.cause, traced.cause.bench
        self.crashes = self.cause.finding.symptom == "crash" and self.cause.finding.location != "original"
        self.minimal = True
        # It was only the after-effect of another op's damage to memory.
        self.is_damage = False

    def finding(self, earlier: Sequence[str]) -> Finding:
        """`earlier` is every text that ran, in order, for a failure that depends on what an op remembers."""
        case, symptom = self.traced.example, self.cause.finding.symptom
        if symptom not in ("hang", "conversion_error"):
            case = self._smallest(case, earlier)
        finding = copy.deepcopy(self.cause.finding)
        finding.texts, finding.ids = list(case.texts), list(case.ids)
        finding.options = _needed_options(self.session.options, self.bench.options, finding)
        finding.found_in = self.traced.audience if case != Case() else None
        finding.count = len(self.traced.cases) + len(self.traced.code_points)
        finding.failure_types = sorted(self.traced.failure_types)
        finding.characters = summarise(self.traced.code_points) if self.traced.code_points else None
        if len(case.texts) > 1 and self.bench.in_turn:
            finding.why += " It shows only when the texts are encoded one after another, in this order."
        if symptom in ("mismatch", "exception") and len(case.texts) == 1 and not self.budget.spent():
            passing = (text for text in _neighbours(case.texts[0]) if self.bench.check(Case((text,))).passes)
            finding.passing_text = next(passing, None)
        return finding

    def _smallest(self, start: Case, earlier: Sequence[str]) -> Case:
        finding, runner = self.cause.finding, self.session.runner
        suspect = finding.location == "cpp" or self.cause.key.endswith(UNEXPLAINED)
        remembers = suspect and self.bench.remembers and finding.stage in ("model", "conversion")
        damaged = runner.memory_damaged and finding.location != "original"
        if self.budget.spent():
            self.minimal = False
            if remembers or damaged:
                finding.evidence = "inferred"
                finding.why += " There was no time to confirm it on a freshly compiled graph."
            return start
        if damaged and not self._fails(start, afresh=True):
            self.is_damage = not self.crashes
            finding.evidence = "inferred"
            finding.why += " It did not happen again in a new process, so an earlier input had damaged memory."
            return start
        if not self.crashes:
            small = self._shrink(start, afresh=False)
            if not (remembers or damaged) or self._fails(small, afresh=True):
                return small
        if damaged or self._fails(start, afresh=True):
            return self._shrink(start, afresh=True)
        before = list(itertools.takewhile(lambda text: (text,) != start.texts, earlier))
        alone = self._afresh(start).encoding

        def fails_after(texts: Sequence[str]) -> bool:
            outcome = self._afresh(Case((*texts, *start.texts)))
            return outcome.differs and outcome.encoding != alone

        if not self.bench.in_turn or not fails_after(before):
            self.cause.finding.evidence = "inferred"
            self.cause.finding.why += " It failed during the search, but not again on a freshly compiled graph."
            return start
        needed, self.minimal = shrink(before, fails_after, self._stop(slow=True))
        return Case((*needed, *start.texts))

    def _afresh(self, case: Case) -> Outcome:
        self.session.runner.restart() if self.session.runner.memory_damaged else self.bench.forget()
        return self.bench.check(case)

    def _stop(self, slow: bool) -> Callable[[], bool]:
        tries, deadline = itertools.count(), time.monotonic() + _SLOW_SHRINK_SECONDS
        return lambda: next(tries) >= _MOST_TRIES or self.budget.spent() or (slow and time.monotonic() > deadline)

    def _shrink(self, case: Case, afresh: bool) -> Case:
        stop = self._stop(afresh)
        if case.ids:
            ids, self.minimal = shrink(case.ids, lambda kept: bool(kept) and self._fails(Case(ids=kept), afresh), stop)
            return Case(ids=ids)
        texts = case.texts
        if self.bench.options.batch:
            texts, _ = shrink(texts, lambda kept: bool(kept) and self._fails(Case(kept), afresh), stop)
        for place in range(len(texts)):

            def with_text(letters: Sequence[str], texts: tuple[str, ...] = texts, place: int = place) -> Case:
                return Case((*texts[:place], "".join(letters), *texts[place + 1 :]))

            letters, self.minimal = shrink(texts[place], lambda kept: self._fails(with_text(kept), afresh), stop)
            texts = with_text(letters).texts
        return Case(texts)

    def _fails(self, case: Case, afresh: bool) -> bool:
        """Whether it fails for the same cause. If so, the cause is reworded for this input."""
        options = self.bench.options
        if any(text.endswith("\0") for text in case.texts) or (options.pair and not case.texts[-1]):
            return False
        outcome = self._afresh(case) if afresh else self.bench.check(case)
        if self.crashes:  # Finding the op again would cost several more crashes.
            return outcome.graph_failure is not None and outcome.graph_failure.symptom == "crash"
        if outcome.passes or (outcome.graph_failure and outcome.graph_failure.symptom != "exception"):
            return False
        same: Cause | None = next(
            (each for each in explain(self.session, self.bench, outcome) if each.key == self.cause.key), None
        )
        self.cause = same or self.cause
        return same is not None


def _neighbours(text: str) -> Iterator[str]:
    """One character dropped or changed; the empty text only as a last resort."""
    places = range(min(len(text), 6))
    shorter = [text[:place] + text[place + 1 :] for place in places]
    replaced = [text[:place] + other + text[place + 1 :] for place in places for other in (_next(text[place]), "a")]
    yield from (each for each in dict.fromkeys([*filter(None, shorter), *replaced, text + "a", ""]) if each != text)


def _next(character: str) -> str:
    following = chr(min(ord(character) + 1, 0x10FFFF))
    return following if following.isprintable() else "a"


def _needed_options(plain: Options, used: Options, finding: Finding) -> dict[str, bool | int | str]:
    changed = used.changes_from(plain)
    changed.pop("with_detokenizer", None)
    if finding.stage != "decoding":
        changed.pop("skip_special_tokens", None)
    return changed
