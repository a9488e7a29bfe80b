"""Leaves out a pass of `finalize()` that was shown to change the result."""

from __future__ import annotations

from collections.abc import Hashable

from .base import Repair


class SkippedPass(Repair):
    def __init__(self, name: str) -> None:
        self.skips = (name,)
        self.did = f"Left out the converter's pass {name}."
        self.hint = f"The parser's steps are right as they are; {name} must leave these ones alone."

    @property
    def slot(self) -> Hashable:
        return self.skips
