"""Makes a failing input small."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def shrink(
    items: Sequence[Item], fails: Callable[[tuple[Item, ...]], bool], stop: Callable[[], bool]
) -> tuple[tuple[Item, ...], bool]:
    """Drops ever smaller spans from an input that fails. Also says whether it finished: no one item can be dropped.

    >>> shrink("a needle here", lambda letters: "dl" in "".join(letters), stop=lambda: False)
    (('d', 'l'), True)
    """
    best = tuple(items)
    passing: set[tuple[Item, ...]] = set()
    width = max(1, len(best) // 2)
    while best:
        start, shrank = 0, False
        while start < len(best):
            candidate = best[:start] + best[start + width :]
            if candidate not in passing and stop():
                return best, False
            if candidate not in passing and fails(candidate):
                best, shrank = candidate, True
            else:
                passing.add(candidate)
                start += width
        if width == 1 and not shrank:
            break
        width = max(1, min(width, len(best)) // 2)
    return best, True


def cut_short(
    items: Sequence[Item], fails: Callable[[tuple[Item, ...]], bool], stop: Callable[[], bool]
) -> tuple[tuple[Item, ...], bool]:
    """Like `shrink`, but drops only the end.

    >>> cut_short("a needle", lambda letters: len(letters) > 2, stop=lambda: False)
    (('a', ' ', 'n'), True)
    """
    whole = tuple(items)
    kept = bisect.bisect_left(range(len(whole)), True, key=lambda length: not stop() and fails(whole[:length]))
    return whole[:kept], not stop()
