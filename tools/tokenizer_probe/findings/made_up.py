"""An audit's result is meant to be committed, so its findings show a made-up input, or none, and never a row."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection

from ..blame import explain
from ..blame.fault import Fault
from ..blame.kinds import ChatFilledIn
from ..engine.runner import stopped
from ..records import Case, Finding
from ..search.chats import try_chats
from ..search.ledger import Cause, FailingInput, size_of
from ..search.shrink import shrink
from ..search.trials import Trials
from ..templates.requests import QUESTION, SAMPLES, as_case
from . import describe

# A fault may need some characters, such as a final sigma. More than this many would be the user's text.
_MOST_KEPT = 4
_MOST_TRIES, _LONGEST = 120, 20_000
# By the length in UTF-8, on which a fault may depend.
_STAND_INS = {1: "a", 2: "é", 3: "中", 4: "😀"}
_SYMPTOMS = {"exception": "An error is raised", "crash": "It crashes", "hang": "It hangs"}


def without_rows(trials: Trials, finding: Finding, cause: Cause) -> Finding:
    assert finding.impact and cause.smallest
    if cause.found_in != "caller" or cause.shown.case == Case():
        return finding
    impact = dataclasses.replace(finding.impact, example=None)
    finding = dataclasses.replace(finding, impact=impact, passing_text=None, traceback=None, reproducer=None, ids=[])
    make_up = _our_chat if cause.shown.options.chat else _make_up
    if made_up := make_up(trials, cause.smallest):
        shown = describe(trials.session, *made_up)
        return dataclasses.replace(
            finding, texts=shown.texts, why=shown.why, expected=shown.expected, actual=shown.actual, sides=shown.sides
        )
    why = (
        f"{_SYMPTOMS.get(finding.symptom, 'The sides differ')} on rows, which are left out with their values. To see "
        f"them, pass diagnose a row that failures_to lists under {finding.signature}."
    )
    return dataclasses.replace(finding, texts=[], why=why, expected="", actual="", sides=None)


def _our_chat(trials: Trials, smallest: FailingInput) -> tuple[Fault, Case] | None:
    suite, kind = Trials(trials.session, trials.budget), smallest.fault.kind
    if isinstance(kind, ChatFilledIn):
        sample = SAMPLES[kind.shape][0] if kind.shape in SAMPLES else {"messages": [QUESTION], "tools": []}
        suite.cases("a chat of that shape", "ordinary", trials.session.chat_bench(), [as_case(sample)])
    else:
        try_chats(suite)
    cause = suite.ledger.causes.get(smallest.fault.key)
    return (cause.fault, cause.shown.case) if cause else None


def _make_up(trials: Trials, smallest: FailingInput) -> tuple[Fault, Case] | None:
    """Puts a stand-in for every character that the fault does not need."""
    session, texts = trials.session, smallest.case.texts
    # Each try of a crash or a hang would cost seconds.
    if smallest.fault.symptom in ("crash", "hang") or not 0 < size_of(smallest.case) <= _LONGEST or not texts:
        return None
    bench, tries = session.bench_with(smallest.options), itertools.count()

    def keeping(places: Collection[int]) -> Case:
        kept, place = set(places), itertools.count()
        return Case(tuple("".join(each if next(place) in kept else _stand_in(each) for each in text) for text in texts))

    def fault_on(case: Case) -> Fault | None:
        seen = bench.check(case)
        faults = [] if stopped(seen.graph_failure) else explain(session, bench, seen)
        return next((fault for fault in faults if fault.key == smallest.fault.key), None)

    needed, _ = shrink(
        range(size_of(smallest.case)),
        lambda places: fault_on(keeping(places)) is not None,
        stop=lambda: next(tries) >= _MOST_TRIES or trials.budget.spent(),
    )
    case = keeping(needed)
    made, row = "".join(case.texts), "".join(texts)
    quotes_it = any(made[start : start + _MOST_KEPT + 1] in row for start in range(len(made) - _MOST_KEPT))
    fault = None if len(needed) > _MOST_KEPT or quotes_it else fault_on(case)
    return (fault, case) if fault else None


def _stand_in(character: str) -> str:
    return " " if character == " " else "0" if character in "0123456789" else _STAND_INS[len(character.encode())]
