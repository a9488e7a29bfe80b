"""Feeds an embedder or a reranker both sides of the rows that differ.

The rows wait in a file until all have been compared. So a slow model never keeps a row from being compared, a sample
can be spread over all of them, and memory does not grow with their number.
"""

from __future__ import annotations

import itertools
import math
import os
import pickle
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..bench.observation import Observation
from ..bench.pooling import UnknownPooling, head_of
from ..bench.session import Session
from ..engine.ops import Failure
from ..engine.weights import ModelProcess, Row
from ..exports.weights import MEASURES, has_weights, weights_of
from ..original.loading import model_file, read_json
from ..records.effect import UNMOVED, Effect, Measure, Measured
from ..support import channel
from ..support.channel import MEMORY_VARIABLE, Budget, progress
from ..support.sampling import spread
from .ledger import Outcome

# The keys of a row's causes.
_Causes = tuple[str, ...]
_SAMPLE, _LEAST_OF_EACH = 200, 10
_LOAD_SECONDS, _ROW_SECONDS = 300.0, 120.0
# The share of the budget at which measuring must stop.
_SHARE = 0.95
_REMEMBERED = 256
_PLACES = 6
# These count their positions from after the padding id.
_TWO_UNUSED_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
_NO_TIME = "the time budget ran out; raise `time_budget`"
_NO_MEMORY = f"the model needs more memory than our limit; set {MEMORY_VARIABLE} to raise it"


@dataclass
class _Alike:
    """The rows that have the same causes and can be fed to the model."""

    rows: int = 0
    # A median needs no more than how many values share four digits of their distance, and one of those values.
    counts: Counter[str] = field(default_factory=Counter)
    values: dict[str, float] = field(default_factory=dict)

    def add(self, measure: Measure, value: float) -> None:
        digits = f"{abs(value - UNMOVED[measure]):.4g}"
        self.counts[digits] += 1
        self.values[digits] = _worst(measure, [value, self.values.get(digits, value)])


class Meter:
    def __init__(self, session: Session, budget: Budget) -> None:
        assert session.export
        self._session, self._budget = session, budget
        self._measure = MEASURES[session.intent.task]
        self._weights, self._inputs = weights_of(session.export), session.export.models[0].inputs
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._alike: dict[_Causes, _Alike] = defaultdict(_Alike)
        self._unfit: Counter[str] = Counter()
        self._process: ModelProcess | None = None
        self._recent: dict[bytes, Any] = {}
        self._trouble: str | None = None
        self._pooled: str | None = None
        self._limits: _Limits | None = None
        self._done = 0

    @classmethod
    def of(cls, session: Session, budget: Budget) -> Meter | None:
        can_run = session.export and session.intent.task in MEASURES and has_weights(session.export)
        return cls(session, budget) if can_run else None

    def close(self) -> None:
        self._file.close()
        if self._process:
            self._process.close()

    def add(self, seen: Observation, outcome: Outcome, is_chat: bool) -> None:
        """A row that differs."""
        causes = tuple(sorted(each.fault.key for each in outcome.blamed))
        sides = "the row is a chat" if is_chat else self._sides(seen)
        if isinstance(sides, str):
            self._unfit[sides] += 1
        else:
            self._alike[causes].rows += 1
        pickle.dump((causes, None if isinstance(sides, str) else sides), self._file)

    def measure(self, every_row: bool) -> Iterator[float | None]:
        """The value of each row that was added, in order. The sample is measured first, in case time runs out."""
        sampled = {}
        for place in self._sample():
            self._file.seek(place)
            sampled[place] = self._value(*pickle.load(self._file))
        for place, causes, sides in self._rows():
            if place in sampled:
                yield sampled[place]
            else:
                yield self._value(causes, sides) if sides and every_row else None

    def result(self, signatures: dict[str, str]) -> Measured:
        """`signatures` has that of each cause's key."""
        result = Measured(unfit=dict(self._unfit.most_common()), trouble=self._trouble, pooled=self._pooled)
        if not self._alike and not self._unfit:
            unmoved = UNMOVED[self._measure]
            result.overall = Effect(self._measure, rows=0, median=unmoved, worst=unmoved)
            return result
        result.overall = _effect(self._measure, list(self._alike.values()))
        for signature in set(signatures.values()):
            its_own = [alike for causes, alike in self._alike.items() if signature in map(signatures.get, causes)]
            if effect := _effect(self._measure, its_own):
                result.by_signature[signature] = effect
        return result

    def _sides(self, seen: Observation) -> tuple[Row, Row] | str:
        """What the model would be fed on each side, or why it cannot be."""
        encoding = seen.encoding
        if not encoding or isinstance(encoding.expected, Failure):
            return "the original gives no ids"
        if isinstance(encoding.actual, Failure):
            return "the tokenizer's graph fails"
        if not encoding.differing() or (seen.decoding and seen.decoding.differing()):
            return "something other than the ids differs"
        if missing := sorted((encoding.expected.keys() - encoding.actual.keys()) & self._inputs):
            return f"the tokenizer's graph gives no {missing[0]}"
        self._limits = self._limits or _Limits.of(self._session)
        rows = []
        for side in (encoding.expected, encoding.actual):
            outputs = {name: value for name, value in side.items() if name in self._inputs or name == "attention_mask"}
            if any(len(value) != 1 or not isinstance(value[0], list) for value in outputs.values()):
                return "the outputs are not one row each"
            rows.append({name: value[0] for name, value in outputs.items()})
            if reason := self._limits.refusal(rows[-1]):
                return reason
        return rows[0], rows[1]

    def _rows(self) -> Iterator[tuple[int, _Causes, tuple[Row, Row] | None]]:
        end = self._file.seek(0, 2)
        self._file.seek(0)
        while (place := self._file.tell()) < end:
            causes, sides = pickle.load(self._file)
            yield place, causes, sides

    def _sample(self) -> list[int]:
        """Places in the file. The causes take turns, so that each is measured however soon time runs out."""
        most = max(_LEAST_OF_EACH, _SAMPLE // max(len(self._alike), 1))
        wanted = {causes: set(spread(range(alike.rows), most)) for causes, alike in self._alike.items()}
        places: dict[_Causes, list[int]] = defaultdict(list)
        met: Counter[_Causes] = Counter()
        for place, causes, sides in self._rows():
            if sides:
                if met[causes] in wanted[causes]:
                    places[causes].append(place)
                met[causes] += 1
        return [place for turn in itertools.zip_longest(*places.values()) for place in turn if place is not None]

    def _value(self, causes: _Causes, sides: tuple[Row, Row]) -> float | None:
        reply = self._reply(sides)
        if reply is None:
            return None
        if isinstance(reply, Failure) or not math.isfinite(reply):
            self._alike[causes].rows -= 1
            self._unfit["the model raises on the ids" if isinstance(reply, Failure) else "the model gives NaN"] += 1
            return None
        value = _rounded(self._measure, reply)
        self._alike[causes].add(self._measure, value)
        self._done += 1
        return value

    def _reply(self, sides: tuple[Row, Row]) -> float | Failure | None:
        """None once the model cannot be run."""
        if not self._process and not self._trouble:
            self._load()
        if self._trouble:
            return None
        key = pickle.dumps(sides)
        if key not in self._recent:
            if len(self._recent) >= _REMEMBERED:
                del self._recent[next(iter(self._recent))]
            progress(f"Running the model on the rows that differ: {self._done:,} done")
            self._recent[key] = self._ask(*sides, seconds=_ROW_SECONDS)
        return None if self._trouble else self._recent[key]

    def _load(self) -> None:
        try:
            head, self._pooled = head_of(self._session)
        except UnknownPooling as reason:
            self._trouble = f"we cannot pool as this model does, since {reason}"
            return
        # Elsewhere the limit is on all of the worker's processes together, and reaching it would lose the audit.
        if sys.platform != "linux" and 3 * self._weights.stat().st_size > channel.memory_limit(os.environ) * 2**20:
            self._trouble = _NO_MEMORY
            return
        progress("Loading the model's weights")
        self._process = ModelProcess()
        reply = self._ask(str(self._weights.with_suffix(".xml")), head, seconds=_LOAD_SECONDS)
        if isinstance(reply, Failure) and not self._trouble:
            self._trouble = f"the model does not load ({reply.message})"

    def _ask(self, *arguments: Any, seconds: float) -> Any:
        assert self._process
        left = self._budget.left(_SHARE)
        reply = self._process.ask(*arguments, seconds=min(seconds, left)) if left else Failure("hang", "")
        if not isinstance(reply, Failure):
            return reply
        if reply.is_out_of_memory:
            self._trouble = _NO_MEMORY
        elif reply.symptom == "hang" and left < seconds:
            self._trouble = _NO_TIME
        elif reply.symptom != "exception":
            self._trouble = f"the model stopped ({reply.message}), which is no fault of the tokenizer"
        return reply


@dataclass(frozen=True)
class _Limits:
    """OpenVINO looks up zeros past the end of a table, and does not raise."""

    ids: float
    types: float
    positions: float

    @classmethod
    def of(cls, session: Session) -> _Limits:
        assert session.export
        config = session.export.settings.get("config.json")
        if config is None:
            file = model_file(session.setup, "config.json")
            config = read_json(file) if file else {}

        def size(name: str, otherwise: float = math.inf) -> float:
            value = config.get(name)
            return value if isinstance(value, int) and value > 0 else otherwise

        unused = 2 if config.get("model_type") in _TWO_UNUSED_POSITIONS else 0
        return cls(
            ids=size("vocab_size", 0) or max(session.original.tokenizer.get_vocab().values()) + 1,
            types=size("type_vocab_size"),
            positions=size("max_position_embeddings") - unused,
        )

    def refusal(self, row: Row) -> str | None:
        ids = row.get("input_ids", [])
        if any(len(values) != len(ids) for values in row.values()):
            return "the outputs are of different lengths"
        if not ids or not any(row.get("attention_mask", [1])):
            return "there are no ids"
        if len(ids) > self.positions:
            return f"the ids outrun the model's {self.positions} positions"
        for values, limit in ((ids, self.ids), (row.get("token_type_ids", [0]), self.types)):
            if min(values) < 0 or max(values) >= limit:
                return "an id is not one of the model's"
        return None


def _rounded(measure: Measure, value: float) -> float:
    """Towards the worse, so that no row is worse than it is said to be.

    >>> _rounded("cosine", 0.9999996), _rounded("cosine", 1 - 1e-15), _rounded("score", 1e-7)
    (0.999999, 1.0, 1e-06)
    """
    scaled = round(value * 10**_PLACES, _PLACES)
    return (math.floor(scaled) if measure == "cosine" else math.ceil(scaled)) / 10**_PLACES


def _worst(measure: Measure, values: Sequence[float]) -> float:
    return min(values) if measure == "cosine" else max(values)


def _effect(measure: Measure, groups: Sequence[_Alike]) -> Effect | None:
    """A sample has more than its share of a rare cause, so each row weighs as much as the rows that it stands for."""
    weighted = []
    for group in groups:
        measured = group.counts.total()
        weighted += [(group.values[digits], count * group.rows / measured) for digits, count in group.counts.items()]
    if not weighted:
        return None
    values, weights = zip(*sorted(weighted), strict=True)
    totals = list(itertools.accumulate(weights))
    half = totals[-1] / 2
    middle = next(place for place, total in enumerate(totals) if total > half or math.isclose(total, half))
    median = (values[middle] + values[middle + 1]) / 2 if math.isclose(totals[middle], half) else values[middle]
    rows = sum(group.counts.total() for group in groups)
    return Effect(measure, rows=rows, median=round(median, _PLACES), worst=_worst(measure, values))
