"""The converter under test."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_probe.support.channel import LIBRARY_VARIABLE, RUNTIME_VARIABLE


def _our_variables() -> frozenset[tuple[str, str]]:
    # pytest renames this variable at every test, which would leave a caller's suite with no warm worker.
    return frozenset(item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST")


@dataclass(frozen=True)
class Converter:
    """All that decides which code a child process runs. Workers are kept warm for equal values."""

    python: str
    workspace: Path
    # An extension library to load in place of the installed one.
    library: str | None = None
    # The interpreter that runs exports in its place, and that one's packages with their versions.
    runtime: str | None = None
    runtime_versions: frozenset[tuple[str, str]] = frozenset()
    variables: frozenset[tuple[str, str]] = field(default_factory=_our_variables, repr=False)

    def environment(self) -> dict[str, str]:
        chosen = {LIBRARY_VARIABLE: self.library, RUNTIME_VARIABLE: self.runtime}
        return dict(self.variables) | {name: value for name, value in chosen.items() if value}
