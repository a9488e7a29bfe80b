"""What the two sides gave for one case. It is plain data: a `Bench` runs, and this compares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..engine.ops import Failure, Unsupported
from ..original import Encoded
from ..records import Case

TEXT_OUTPUT = "string_output"


class Outputs(NamedTuple):
    agreed: tuple[str, ...] = ()
    differed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    expected: Encoded | Failure
    actual: Encoded | Failure

    def differing(self) -> list[str]:
        """The outputs that differ or are missing."""
        if self.expected == self.actual or isinstance(self.expected, Failure) or isinstance(self.actual, Unsupported):
            return []
        if isinstance(self.actual, Failure):
            return list(self.expected)
        return [name for name, rows in self.expected.items() if self.actual.get(name) != rows]

    def values(self, name: str) -> tuple[Any, Any]:
        assert not isinstance(self.expected, Failure)
        return self.expected[name], self.actual if isinstance(self.actual, Failure) else self.actual.get(name)

    def first_values(self) -> tuple[str, Any, Any]:
        """The first output that differs: its name, and both values."""
        name = self.differing()[0]
        return name, *self.values(name)


@dataclass(frozen=True)
class Observation:
    case: Case
    encoding: Comparison | None = None
    decoding: Comparison | None = None
    decoded_ids: Sequence[int] = ()
    # The texts that the graph was given along with this one, if it was not called alone.
    batch: Sequence[str] = ()

    def comparisons(self) -> list[Comparison]:
        return [each for each in (self.encoding, self.decoding) if each]

    @property
    def original_failure(self) -> Failure | None:
        return next((each.expected for each in self.comparisons() if isinstance(each.expected, Failure)), None)

    @property
    def graph_failure(self) -> Failure | None:
        return next((each.actual for each in self.comparisons() if isinstance(each.actual, Failure)), None)

    @property
    def unsupported(self) -> Unsupported | None:
        return next((each.actual for each in self.comparisons() if isinstance(each.actual, Unsupported)), None)

    @property
    def differs(self) -> bool:
        return any(each.differing() for each in self.comparisons())

    @property
    def passes(self) -> bool:
        for each in (self.encoding, self.decoding):
            if each and (
                isinstance(each.expected, Failure) or isinstance(each.actual, Unsupported) or each.differing()
            ):
                return False
        return True

    def outputs(self) -> Outputs:
        """Beside other ids, a mask or type ids can agree only by chance, so they count as differing too."""
        agreed: list[str] = []
        differed: list[str] = []
        for each in self.comparisons():
            differing = each.differing()
            for name in (
                () if isinstance(each.expected, Failure) or isinstance(each.actual, Unsupported) else each.expected
            ):
                (differed if name in differing or "input_ids" in differing else agreed).append(name)
        return Outputs(tuple(agreed), tuple(differed))

    def differences(self) -> dict[str, tuple[Any, Any]]:
        """Both values of each output that differs."""
        return {name: each.values(name) for each in self.comparisons() for name in each.differing()}

    def strays_from(self, other: Observation) -> bool:
        """Whether this graph is wrong in a way that the other is not."""
        theirs = other.differences()
        for name, (_, actual) in self.differences().items():
            if name not in theirs:
                return True
            also = theirs[name][1]
            both_fail = isinstance(actual, Failure) and isinstance(also, Failure)
            if actual.symptom != also.symptom if both_fail else actual != also:
                return True
        return False
