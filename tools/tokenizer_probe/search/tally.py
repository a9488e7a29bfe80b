"""Runs inputs, and sorts those that fail by cause."""

from __future__ import annotations

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from ..blame import explain
from ..blame.lab import Cause
from ..channel import Budget, progress
from ..graph.ops import Failure
from ..records import Audience, Case, Check, Options
from ..sides.bench import Bench, Outcome
from ..sides.session import Session
from ..wording import first_difference

AUDIENCES: tuple[Audience, ...] = get_args(Audience)
# The shares of the budget at which running inputs, and then tracing them, must stop.
SEARCH_SHARE, TRACE_SHARE = 0.8, 0.88
OUT_OF_TIME = "the time budget ran out"
_CHUNK, _CHUNK_CHARACTERS = 1024, 500_000
# So many of the first inputs of the caller, the checker and the corpus get a call each; the rest are batched.
_RUN_ALONE = 2048
_TRACED_GIVEN, _TRACED_GENERATED = 2000, 40
_TRACED_AFTER_DAMAGE = 4
_WINDOW = 10_000


@dataclass
class Traced:
    """One cause, and the inputs that it explains."""

    cause: Cause
    audience: Audience
    example: Case
    cases: list[Case] = field(default_factory=list)
    code_points: list[int] = field(default_factory=list)
    failure_types: set[str] = field(default_factory=set)


class Tally:
    def __init__(self, session: Session, budget: Budget, failure_types: Sequence[str] = ()) -> None:
        self.session, self.budget, self.failure_types = session, budget, failure_types
        self.causes: dict[str, Traced] = {}
        self.checked: list[Check] = []
        self.passed: list[str] = []
        self.passed_ways: dict[Options, list[Case]] = defaultdict(list)
        self.failures: Counter[tuple[str, ...]] = Counter()
        self.unreached = 0
        self.seen: dict[str, None] = {}

    def skip(self, name: str, reason: str) -> None:
        self.checked.append(Check(name, not_run=reason))

    def texts(self, name: str, audience: Audience, bench: Bench, texts: Iterable[str], plain: bool = True) -> None:
        """`plain` is false for a way of calling, which reruns texts that have passed."""
        # NumPy drops trailing NULs on the way in, so the graph could never be given them.
        unique = dict.fromkeys(text.rstrip("\0") for text in texts)
        fresh = [text for text in unique if not (plain and text in self.seen)]
        self.seen.update(unique)
        check, suspects, refused = Check(name), [], 0
        for start, chunk in _chunks(fresh, 1 if self.budget.one_by_one else _CHUNK):
            if self.budget.spent(SEARCH_SHARE) and (start or audience not in ("caller", "checker")):
                break
            progress(f"Trying {name}: {start} of {len(fresh)}" if len(fresh) > _CHUNK else f"Trying {name}")
            batched = audience == "crafted" or start >= _RUN_ALONE
            outcomes = bench.screen(chunk, batched)
            check.inputs += len(outcomes)
            for outcome in outcomes:
                failure = outcome.original_failure
                if failure and failure.symptom == "exception" and audience != "caller":
                    refused += 1
                elif not outcome.passes:
                    suspects.append(outcome)
                elif plain:
                    self.passed.append(outcome.case.texts[0])
                else:
                    self.passed_ways[bench.options].append(outcome.case)
        left = len(fresh) - check.inputs
        self.unreached += left if audience in ("caller", "checker") else 0
        check.inputs -= refused
        why_left = OUT_OF_TIME if self.budget.spent(SEARCH_SHARE) else "the graph kept crashing"
        gaps = [f"{left} not reached: {why_left}"] * bool(left) + [f"the original refuses {refused}"] * bool(refused)
        self.trace(check, audience, bench, suspects, gaps)

    def cases(self, name: str, audience: Audience, bench: Bench, outcomes: Sequence[Outcome]) -> None:
        compared = [outcome for outcome in outcomes if not outcome.original_failure]
        self.passed_ways[bench.options] += [outcome.case for outcome in compared if outcome.passes]
        gaps = [f"the original refuses {len(outcomes) - len(compared)}"] * (len(compared) < len(outcomes))
        self.trace(Check(name, len(compared)), audience, bench, [each for each in compared if each.differs], gaps)

    def trace(self, check: Check, audience: Audience, bench: Bench, suspects: list[Outcome], gaps: list[str]) -> None:
        """Inputs that differ in the same tokens are traced through a few of their number."""
        clusters: dict[Hashable, list[Outcome]] = defaultdict(list)
        few = audience in ("caller", "checker") and len(suspects) <= 100
        for outcome in suspects:
            clusters[outcome.case if few else _difference(outcome)].append(outcome)
        limit = _TRACED_GIVEN if audience in ("caller", "checker") else _TRACED_GENERATED
        untraced = 0
        for place, cluster in enumerate(self._unlike_first(clusters.values())):
            damaged = self.session.runner.memory_damaged and audience != "caller" and place >= _TRACED_AFTER_DAMAGE
            if place >= limit or damaged or (self.budget.spent(TRACE_SHARE) and (place or self.causes)):
                untraced += len(cluster)
                continue
            progress(f"Tracing failures in {check.name}")
            cluster.sort(key=lambda outcome: _size(outcome.case))
            found = self.causes_along(bench, [each.case for each in cluster], audience, cluster)
            for outcome, causes in zip(cluster, found, strict=True):
                check.failures += bool(causes)
                self.count(causes, outcome.case)
        check.failures += untraced
        check.not_run = "; ".join(gaps + [f"{untraced} failures not traced"] * bool(untraced)) or None
        self.checked.append(check)

    def causes_along(
        self, bench: Bench, cases: Sequence[Case], audience: Audience, outcomes: Sequence[Outcome] = ()
    ) -> list[list[Traced]]:
        """The causes of each of a row of like inputs: where two that were traced agree, those between them follow."""
        known: dict[int, list[Traced]] = {}

        def at(place: int) -> list[Traced]:
            if place not in known:
                known[place] = self._explain(bench, cases[place], audience, outcomes[place] if outcomes else None)
            return known[place]

        def fill(first: int, last: int) -> None:
            same = [each.cause.key for each in at(first)] == [each.cause.key for each in at(last)]
            if last - first > 1 and not same and not self.budget.spent(TRACE_SHARE):
                fill(first, (first + last) // 2)
                fill((first + last) // 2, last)
            else:
                known.update({place: at(first) for place in range(first + 1, last) if place not in known})

        fill(0, 0 if outcomes and outcomes[0].graph_failure else len(cases) - 1)
        return [known.get(place, known[0]) for place in range(len(cases))]

    def count(self, causes: list[Traced], case: Case | int) -> None:
        self.failures[tuple(each.cause.key for each in causes)] += 1
        for traced in causes:
            traced.code_points.append(case) if isinstance(case, int) else traced.cases.append(case)

    def _explain(self, bench: Bench, case: Case, audience: Audience, seen: Outcome | None) -> list[Traced]:
        # A crash is not run again only to be confirmed, since finding its op repeats it anyway.
        dies = seen and (failure := seen.graph_failure or seen.original_failure) and failure.symptom != "exception"
        outcome = seen if seen and dies else bench.check(case)
        found: dict[str, Traced] = {}
        for part in [outcome] if dies else _failing_windows(bench, outcome):
            for cause in explain(self.session, bench, part) if not found or not self.budget.spent(TRACE_SHARE) else ():
                traced = self.causes.setdefault(cause.key, Traced(cause, audience, part.case))
                is_better = _worth(audience, part.case) < _worth(traced.audience, traced.example)
                if is_better and cause.bench.options == traced.cause.bench.options:
                    traced.cause, traced.audience, traced.example = cause, audience, part.case
                traced.failure_types.add(_failure_type(cause, part))
                found[cause.key] = traced
        return list(found.values())

    def _unlike_first(self, clusters: Iterable[list[Outcome]]) -> list[list[Outcome]]:
        """One cluster of each rough kind in turn, so that a frequent cause cannot use up the tracing."""
        kinds: dict[Hashable, list[list[Outcome]]] = defaultdict(list)
        for cluster in sorted(clusters, key=lambda cluster: not _types(cluster[0]) & set(self.failure_types)):
            categories = frozenset(map(unicodedata.category, set("".join(cluster[0].case.texts))))
            kinds[(frozenset(_types(cluster[0])), categories)].append(cluster)
        return [cluster for turn in itertools.zip_longest(*kinds.values()) for cluster in turn if cluster]


def _chunks(texts: list[str], most: int) -> Iterator[tuple[int, list[str]]]:
    """Small enough that the original finishes each long before it would be taken to hang."""
    start = characters = 0
    for place, text in enumerate(texts, 1):
        characters += len(text)
        if place - start == most or characters >= _CHUNK_CHARACTERS or place == len(texts):
            yield start, texts[start:place]
            start, characters = place, 0


def _worth(audience: Audience, example: Case) -> tuple[int, bool, int]:
    """Lower is better: who would meet it, then a text before bare ids, then its size."""
    return AUDIENCES.index(audience), bool(example.ids), _size(example)


def _size(case: Case) -> int:
    return len(case.ids) + sum(map(len, case.texts))


def _failing_windows(bench: Bench, outcome: Outcome) -> list[Outcome]:
    """A long text is traced through those of its stretches that fail on their own, if any do."""
    if len(outcome.case.texts) != 1 or len(text := outcome.case.texts[0]) <= 2 * _WINDOW or outcome.passes:
        return [outcome]
    windows = [text[start : start + _WINDOW].rstrip("\0") for start in range(0, len(text), _WINDOW)]
    return [each for each in bench.screen(list(dict.fromkeys(windows)), batched=False) if each.differs] or [outcome]


def _difference(outcome: Outcome) -> Hashable:
    """What differs, without what the two sides share at either end."""
    parts: list[Hashable] = []
    for comparison in outcome.comparisons():
        if isinstance(comparison.expected, Failure) or isinstance(comparison.actual, Failure):
            parts.append(
                tuple(side.symptom for side in (comparison.expected, comparison.actual) if isinstance(side, Failure))
            )
            continue
        for name in comparison.differing()[:1]:
            one, other = comparison.expected[name][0], (comparison.actual.get(name) or [[]])[0]
            start = first_difference(one, other) or 0
            end = first_difference(one[start:][::-1], other[start:][::-1]) or 0
            parts.append((name, tuple(one[start : len(one) - end]), tuple(other[start : len(other) - end])))
    return tuple(parts)


def _types(outcome: Outcome) -> set[str]:
    """In the checker's words."""
    found = {"decode_mismatch"} if outcome.decoding and outcome.decoding.differing() else set()
    if outcome.encoding and outcome.encoding.differing():
        sides = (outcome.encoding.expected, outcome.encoding.actual)
        shapes = [None if isinstance(side, Failure) else [*map(len, side.get("input_ids", []))] for side in sides]
        found.add("token_id_mismatch" if shapes[0] == shapes[1] else "shape_mismatch")
    return found


def _failure_type(cause: Cause, outcome: Outcome) -> str:
    if cause.finding.location == "genai":
        return "genai"
    if cause.finding.stage == "decoding":
        return "decode_mismatch"
    return min(_types(outcome) - {"decode_mismatch"}, default="token_id_mismatch")
