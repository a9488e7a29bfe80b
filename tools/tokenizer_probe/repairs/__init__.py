"""Ways to mend a graph."""

from __future__ import annotations

from ..blame.fault import Fault


def can_be_tried(fault: Fault) -> bool:
    return False
