"""Finds the smallest input that shows a fault, confirms it, and finds a neighbour that passes."""

from __future__ import annotations

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..bench.observation import Observation
from ..bench.session import Session
from ..blame import explain
from ..blame.chats import construct_again
from ..blame.fault import Doubt, Fault
from ..blame.kinds import LengthLimit, TemplateConstruct, Unexplained
from ..blame.tracer import Tracer
from ..engine.runner import stopped
from ..records import Case
from ..support.channel import Budget
from ..templates.requests import Chat, as_case, chat_in, smaller
from .ledger import FailingInput
from .shrink import cut_short, shrink

_MOST_TRIES = 600
# A try that needs a new engine, or a graph compiled anew, costs up to a second.
_SLOW_SHRINK_SECONDS = 5.0
_PHRASE = 60


def find_smallest(session: Session, budget: Budget, shown: FailingInput, earlier: Sequence[str]) -> FailingInput:
    """`earlier` is every text that ran, in order, for a failure that depends on what an op remembers."""
    if shown.fault.symptom in ("hang", "conversion_error") or shown.case == Case():
        return dataclasses.replace(shown, minimal=True)
    problem = _Problem(session, budget, shown)
    if shown.options.chat:
        return problem.shrink_chat()
    found = problem.solve(earlier)
    if found.fault.symptom == "crash" or len(found.case.texts) != 1 or not problem.bench.in_turn or budget.spent():
        return found
    passing = (text for text in _neighbours(found.case.texts[0]) if problem.bench.check(Case((text,))).passes)
    return dataclasses.replace(found, passing_text=next(passing, None))


class _Problem:
    def __init__(self, session: Session, budget: Budget, shown: FailingInput) -> None:
        self.session, self.budget, self.start, self.fault = session, budget, shown.case, shown.fault
        self.bench = session.bench_with(shown.options)
        self.crashes = self.fault.symptom == "crash" and self.fault.layer != "original"
        self._faults: dict[tuple[Case, bool], Fault | None] = {}

    def solve(self, earlier: Sequence[str]) -> FailingInput:
        fault, start = self.fault, self.start
        suspect = fault.layer == "cpp" or isinstance(fault.kind, Unexplained)
        remembers = suspect and self.bench.remembers and fault.stage in ("model", "conversion")
        damaged = self.session.runner.memory_damaged and fault.layer != "original"
        if self.budget.spent():
            return self._found(fault.doubted(Doubt("no_time")) if remembers or damaged else fault, start, minimal=False)
        if damaged and not self.fault_on(start, afresh=True):
            return self._found(fault.doubted(Doubt("not_afresh")), start, is_damage=not self.crashes)
        if not self.crashes:
            small = self._shrink(afresh=False)
            if not (remembers or damaged) or self.fault_on(small.case, afresh=True):
                return small
        if damaged or self.fault_on(start, afresh=True):
            return self._shrink(afresh=True)
        return self._with_earlier_texts(earlier)

    def _found(self, fault: Fault, case: Case, minimal: bool = True, **facts: Any) -> FailingInput:
        return FailingInput(fault, case, self.bench.options, minimal=minimal, **facts)

    def fault_on(self, case: Case, afresh: bool) -> Fault | None:
        """The same fault, as it shows on this case; None if it does not."""
        if (case, afresh) not in self._faults:
            self._faults[case, afresh] = self._try(case, afresh)
        return self._faults[case, afresh]

    def _try(self, case: Case, afresh: bool) -> Fault | None:
        is_empty = not case.ids and not case.texts
        if (
            is_empty
            or any(text.endswith("\0") for text in case.texts)
            or (self.bench.options.pair and not case.texts[-1])
        ):
            return None
        seen = self._afresh(case) if afresh else self.bench.check(case)
        if self.crashes:  # Finding the op again would cost several more crashes.
            return self.fault if seen.graph_failure and seen.graph_failure.symptom == "crash" else None
        if seen.passes or stopped(seen.graph_failure):
            return None
        same = (each for each in explain(self.session, self.bench, seen) if each.key == self.fault.key)
        return next((each for each in same if each.is_proven or not self.fault.is_proven), None)

    def _afresh(self, case: Case) -> Observation:
        if self.session.runner.memory_damaged:
            self.session.runner.restart()
        else:
            self.bench.forget()
        return self.bench.check(case)

    def _stop(self, slow: bool) -> Callable[[], bool]:
        tries, deadline = itertools.count(), time.monotonic() + _SLOW_SHRINK_SECONDS
        return lambda: next(tries) >= _MOST_TRIES or self.budget.spent() or (slow and time.monotonic() > deadline)

    def _shrink(self, afresh: bool) -> FailingInput:
        case, stop, phrase = self.start, self._stop(afresh), None

        def fails(case: Case) -> bool:
            return self.fault_on(case, afresh) is not None

        if case.ids:
            ids, minimal = shrink(case.ids, lambda kept: fails(Case(ids=kept)), stop)
            case = Case(ids=ids)
        else:
            texts = case.texts
            if self.bench.options.batch:
                texts, _ = shrink(texts, lambda kept: fails(Case(kept)), stop)
            elif len(texts) == 1 and not afresh:
                phrase = _phrase(texts[0], lambda text: not stop() and fails(Case((text,))))
                texts = (phrase,)
            # A text past a limit stays long whatever is dropped, and words that are run together meet other faults.
            shorten = cut_short if isinstance(self.fault.kind, LengthLimit) else shrink
            case, minimal = _shorten_each(texts, shorten, fails, stop)
        return self._found(self._faults.get((case, afresh)) or self.fault, case, minimal, phrase=phrase)

    def shrink_chat(self) -> FailingInput:
        chat, fault, stop = chat_in(self.start), self.fault, self._stop(slow=False)
        self.bench.forget()
        while True:
            for less in smaller(chat):
                if stop():
                    return self._found(fault, as_case(chat), minimal=False)
                if again := self._fault_on_chat(less):
                    chat, fault = less, again
                    break
            else:
                return self._found(fault, as_case(chat))

    def _fault_on_chat(self, chat: Chat) -> Fault | None:
        if isinstance(self.fault.kind, TemplateConstruct):
            return construct_again(Tracer(self.session, self.bench), self.fault, chat)
        return self.fault_on(as_case(chat), afresh=False) if self.bench.check(as_case(chat)).differs else None

    def _with_earlier_texts(self, earlier: Sequence[str]) -> FailingInput:
        start = self.start
        before = list(itertools.takewhile(lambda text: (text,) != start.texts, earlier))
        alone = self._afresh(start).encoding

        def fails_after(texts: Sequence[str]) -> bool:
            seen = self._afresh(Case((*texts, *start.texts)))
            return seen.differs and seen.encoding != alone

        if not self.bench.in_turn or not fails_after(before):
            return self._found(self.fault.doubted(Doubt("not_afresh")), start)
        needed, minimal = shrink(before, fails_after, self._stop(slow=True))
        return self._found(self.fault, Case((*needed, *start.texts)), minimal)


def _shorten_each(
    texts: tuple[str, ...],
    shorten: Callable[..., tuple[tuple[str, ...], bool]],
    fails: Callable[[Case], bool],
    stop: Callable[[], bool],
) -> tuple[Case, bool]:
    minimal = True
    for place in range(len(texts)):
        before, after = texts[:place], texts[place + 1 :]
        letters, finished = shorten(texts[place], lambda kept: fails(Case((*before, "".join(kept), *after))), stop)  # noqa: B023
        texts, minimal = (*before, "".join(letters), *after), minimal and finished
    return Case(texts), minimal


def _phrase(text: str, fails: Callable[[str], bool]) -> str:
    """An unbroken stretch of a text that still fails, of about a line, cut at spaces where there are any."""
    while len(text) > _PHRASE:
        quarter, half, three_quarters = (_word_boundary(text, len(text) * part // 4) for part in (1, 2, 3))
        stretches = [text[:half], text[half:], text[quarter:three_quarters], text[:three_quarters], text[quarter:]]
        shorter = next((each for each in stretches if len(each) < len(text) and fails(each)), None)
        if shorter is None:
            break
        text = shorter
    return text.strip() if text != text.strip() and fails(text.strip()) else text


def _word_boundary(text: str, place: int) -> int:
    space = text.find(" ", place, place + 12)
    return place if space < 0 else space


def _neighbours(text: str) -> Iterator[str]:
    """One character dropped or changed; the empty text only as a last resort."""
    places = range(min(len(text), 6))
    shorter = [text[:place] + text[place + 1 :] for place in places]
    replaced = [text[:place] + other + text[place + 1 :] for place in places for other in (_next(text[place]), "a")]
    nearby = filter(None, [*shorter, *replaced, text[:-1], text + "a"])
    yield from (each for each in dict.fromkeys([*nearby, ""]) if each != text)


def _next(character: str) -> str:
    following = chr(min(ord(character) + 1, 0x10FFFF))
    return following if following.isprintable() else "a"
