"""How far the model's own output moves on the rows that differ."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Measure = Literal["cosine", "score"]
PoolingMode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
# The value of a row whose output does not move.
UNMOVED: dict[Measure, float] = {"cosine": 1.0, "score": 0.0}


@dataclass(frozen=True)
class Effect:
    """Over the differing `rows` that the model was run on: its two vectors' cosine, or how far its score moves."""

    measure: Measure
    rows: int
    median: float
    worst: float

    @property
    def distances(self) -> tuple[float, float]:
        """The worst and the median, where more is worse in either measure."""
        return abs(self.worst - UNMOVED[self.measure]), abs(self.median - UNMOVED[self.measure])


@dataclass
class Measured:
    """Each differing row was measured, is `unfit`, or was not reached."""

    # None if rows differ and none was measured.
    overall: Effect | None = None
    by_signature: dict[str, Effect] = field(default_factory=dict)
    # The rows that cannot be measured, such as those on which the graph raises, counted by the reason.
    unfit: dict[str, int] = field(default_factory=dict)
    # Why rows were not reached, unless a sample was all that was wanted. It is nobody's fault.
    trouble: str | None = None
    # How an embedder's vector was made, to follow "pooled".
    pooled: str | None = None


@dataclass(frozen=True)
class Layer:
    """One of sentence-transformers' modules that follow the pooling."""

    kind: Literal["Dense", "Normalize"]
    # A Dense layer's file, and whether tanh follows it.
    weights: str = ""
    tanh: bool = False


@dataclass(frozen=True)
class Head:
    """What makes one vector or score of a model's output. With no `modes`, the output is that already."""

    measure: Measure
    output: str
    modes: tuple[PoolingMode, ...] = ()
    layers: tuple[Layer, ...] = ()
