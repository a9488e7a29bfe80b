"""The one meaning of "did it get worse?". Any two runs can be compared, wherever and whenever they were made.

| tool | its rule |
|---|---|
| `repair` | keep a change if something is mended, and nothing is broken or unknown |
| `verify_fix` | the saved run against a new one |
| `survey` | the base's run against the head's; what broke is new |
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .records.runs import PACE_LENGTHS, PLAIN, Alike, Run, VariantRun

# Timing of a long input stops once it takes so many seconds, and less than that is never too slow.
SLOW_SECONDS = 0.1
# Runs may come from two machines, so only a far slower graph counts: one that has become quadratic, or very slow.
_SLOWER, _FAR_SLOWER = 8, 100
_QUADRATIC_GROWTH = 2


@dataclass(frozen=True)
class Change:
    """Something that two runs both speak of, or that only one does."""

    what: Literal["inputs", "conversion", "interface", "pace", "not_run"]
    variant: str
    # The outputs, the part of the interface, the kind of long input, or the check that did not run.
    subjects: tuple[str, ...] = ()
    # For inputs and conversions, the signatures on each side. Otherwise the values.
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    keys: frozenset[int] = frozenset()


@dataclass
class Delta:
    broke: list[Change] = field(default_factory=list)
    mended: list[Change] = field(default_factory=list)
    still: list[Change] = field(default_factory=list)
    # What the later run did not reach, and inputs that differ in it and that the earlier one has no record of.
    unknown: list[Change] = field(default_factory=list)

    @property
    def is_no_worse(self) -> bool:
        return not self.broke and not self.unknown


def compare(before: Run, after: Run) -> Delta:
    delta = Delta()
    missed = set()
    for name in {**before.variants, **after.variants}:
        was, now = before.variant(name), after.variant(name)
        _compare_graphs(delta, name, was, now)
        if _compare_inputs(delta, name, was, now):
            missed.add(name)
    for check, reason in after.not_run.items():
        # A check that neither run could make hides nothing. One that ran out of time might.
        if reason == "time" or (check in missed if reason == "unavailable" else missed):
            delta.unknown.append(Change("not_run", check, after=(reason,)))
    for name, seconds in after.pace.items():
        if slowdown := _slowdown(before.pace.get(name, []), seconds):
            delta.broke.append(Change("pace", PLAIN, (name,), *slowdown))
    return delta


def counts(before: Run, after: Run) -> tuple[int, int, int]:
    """How many inputs were tried, and how many differed before and after. An output with no graph differs."""
    tried = before.tried() | after.tried()
    delta = compare(before, after)
    differed = set(before.differing()).union(*(change.keys for change in delta.mended + delta.still))
    differs = tried if after.variant(PLAIN).lacks_a_graph else after.differing()
    return len(tried), len(differed), len(differs)


def inputs_in(changes: list[Change]) -> int:
    return len(frozenset().union(*(change.keys for change in changes)))


def _compare_graphs(delta: Delta, name: str, was: VariantRun, now: VariantRun) -> None:
    conversion = Change("conversion", name, (), tuple(was.unconverted), tuple(now.unconverted))
    if was.interface is None or now.interface is None:
        is_unrecorded = was.interface is None and (now.lacks_a_graph or now.unconverted)
        delta.unknown += [conversion] if is_unrecorded else []
        return
    changed = {part: value for part, value in was.interface.items() if now.interface.get(part) != value}
    if changed and (now.lacks_a_graph or (now.unconverted and not was.unconverted)):
        delta.broke.append(conversion)
        return
    for part, value in changed.items():
        delta.broke.append(Change("interface", name, (part,), (value,), (now.interface.get(part, "missing"),)))
    if gained := now.interface.keys() - was.interface.keys():
        delta.mended.append(Change("interface", name, tuple(sorted(gained)), conversion.before))
    elif was.unconverted and now.unconverted:
        delta.still.append(conversion)


def _compare_inputs(delta: Delta, name: str, was: VariantRun, now: VariantRun) -> bool:
    """Returns whether an input that agreed in some output was not run again."""
    earlier = [(group, group.input_keys()) for group in was.inputs]
    reached: set[int] = set()
    for group in now.inputs:
        keys = group.input_keys()
        reached |= keys
        unrecorded = set(keys)
        for old, old_keys in earlier:
            if common := keys & old_keys:
                unrecorded -= common
                _compare_outputs(delta, name, was, old, group, frozenset(common))
        if unrecorded:
            _compare_outputs(delta, name, was, Alike([], [], was.unconverted), group, frozenset(unrecorded))
    return not now.lacks_a_graph and any(old.agreed and not keys <= reached for old, keys in earlier)


def _compare_outputs(
    delta: Delta, name: str, earlier: VariantRun, was: Alike, now: Alike, keys: frozenset[int]
) -> None:
    agreed, differs = set(was.agreed), set(now.differed)
    # An output for which there was no graph was as good as wrong.
    differed = {*was.differed, *filter(earlier.lacks, now.agreed + now.differed)} - agreed
    for changes, outputs in (
        (delta.broke, differs & agreed),
        (delta.mended, differed & set(now.agreed)),
        (delta.still, differs & differed),
        (delta.unknown, differs - agreed - differed),
    ):
        if outputs:
            signatures = tuple(was.signatures), tuple(now.signatures)
            changes.append(Change("inputs", name, tuple(sorted(outputs)), *signatures, keys))


def _slowdown(before: list[float], after: list[float]) -> tuple[tuple[str], tuple[str]] | None:
    """Both times, at the greatest length that both runs reached, if the later one is far slower there."""
    step = min(len(before), len(after)) - 1
    if step < 0 or after[step] < max(SLOW_SECONDS, before[step] * _SLOWER):
        return None
    linear = after[step - 1] * PACE_LENGTHS[step] / PACE_LENGTHS[step - 1] if step else 0.0
    if after[step] < linear * _QUADRATIC_GROWTH and after[step] < before[step] * _FAR_SLOWER:
        return None
    at = f"at a length of {PACE_LENGTHS[step]:,}"
    return (f"{before[step]:.3f} s {at}",), (f"{after[step]:.3f} s {at}",)
