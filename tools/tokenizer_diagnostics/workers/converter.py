"""The converter under test."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_probe.support.channel import LIBRARY_VARIABLE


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
    variables: frozenset[tuple[str, str]] = field(default_factory=_our_variables, repr=False)

    def environment(self) -> dict[str, str]:
        return dict(self.variables) | ({LIBRARY_VARIABLE: self.library} if self.library else {})
