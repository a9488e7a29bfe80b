"""What every runtime is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..records import Location, Options, RuntimeName
from .cases import Given

# Each output by name, with one row for each text of the call.
Outputs = dict[str, Any]
PROMPT = "prompt"


class Runtime(ABC):
    # The simpler one that it is built on. Blame steps down until the difference goes.
    beneath: RuntimeName | None
    # Whose fault a difference is that only this runtime shows.
    location: Location

    @abstractmethod
    def run(self, graphs: Graphs, options: Options, cases: Sequence[Given]) -> Iterable[Outputs | Failure]:
        """The cases are all of one type. There is a reply for each, unless crashes end them early, and it is
        `Unsupported` for what a release lacks."""

    def conversion_for(self, options: Options, plain: Options) -> Options:
        """The options of the graphs that a call with `options` is given. `plain` are the caller's."""
        return options

    def shown(self, expected: Outputs, actual: Outputs) -> Outputs:
        """Those of the original's outputs that this runtime lets us compare."""
        return expected
