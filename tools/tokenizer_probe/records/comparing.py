"""The one meaning of "did it get worse?". Any two runs can be compared, wherever and whenever they were made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .runs import PACE_LENGTHS, PLAIN, WORDS, Alike, Run, VariantRun

# Timing of a long input stops once it takes so many seconds, and less than that is never too slow.
SLOW_SECONDS = 0.1
# Runs may come from two machines, so only a far slower graph counts: one that has become quadratic, or very slow.
_SLOWER, _FAR_SLOWER = 8, 100
_QUADRATIC_GROWTH = 2


@dataclass(frozen=True)
class Change:
    """Something that two runs both speak of, or that only one does."""

    what: Literal["inputs", "conversion", "interface", "pace", "folder", "not_run"]
    variant: str
    # The outputs, the part of the interface, the kind of long input, or the check that did not run.
    subjects: tuple[str, ...] = ()
    # For inputs, conversions and the folder, the signatures on each side. Otherwise the values.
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

    def change_of(self, signature: str, was: set[str], now: set[str]) -> Literal["new", "fixed", "remaining"] | None:
        """What became of one of the causes that each side is known to have. None if no input of it was compared."""
        shared, is_there_now = was & now, signature in now
        if signature in shared:
            return "remaining"
        if is_there_now and any(signature in change.after for change in self.broke):
            return "new"
        if not is_there_now and any(signature in change.before for change in self.mended):
            return "fixed"
        sides = [(each.after, each.before) if is_there_now else (each.before, each.after) for each in self.still]
        others = [set(theirs) for ours, theirs in sides if signature in ours]
        # On the other side its inputs fail too, but only for causes that both have.
        if others and all(theirs and theirs <= shared for theirs in others):
            return "new" if is_there_now else "fixed"
        return "remaining" if others else None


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
        _compare_pace(delta, name, before, seconds)
    if after.folder is not None:
        _compare_folders(delta, before.folder, after.folder)
    return delta


def _compare_folders(delta: Delta, was: list[str] | None, now: list[str]) -> None:
    for signature in now:
        if was is None:
            delta.unknown.append(Change("folder", PLAIN, after=(signature,)))
        elif signature in was:
            delta.still.append(Change("folder", PLAIN, before=(signature,), after=(signature,)))
        else:
            delta.broke.append(Change("folder", PLAIN, after=(signature,)))
    delta.mended += [Change("folder", PLAIN, before=(signature,)) for signature in was or () if signature not in now]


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


def _compare_pace(delta: Delta, name: str, before: Run, now: list[float]) -> None:
    was = before.pace.get(name)
    if was is None:
        if now and now[-1] > SLOW_SECONDS and _is_quadratic(now):
            change = Change("pace", PLAIN, (name,), ("a time that is not recorded",), (_time_at(now, len(now)),))
            # The ops are known to be linear on words, so a first graph must be too.
            is_certain = name == WORDS and before.variant(PLAIN).lacks_a_graph
            (delta.broke if is_certain else delta.unknown).append(change)
        return
    steps = min(len(was), len(now))
    if steps < len(was) and (not now or now[-1] <= SLOW_SECONDS):
        delta.broke.append(Change("pace", PLAIN, (name,), (_time_at(was, steps + 1),), ("no time: it fails there",)))
    elif steps and now[steps - 1] > SLOW_SECONDS:
        slower = now[steps - 1] / max(was[steps - 1], 1e-6)
        if slower > (_SLOWER if _is_quadratic(now[:steps]) else _FAR_SLOWER):
            delta.broke.append(Change("pace", PLAIN, (name,), (_time_at(was, steps),), (_time_at(now, steps),)))


def _is_quadratic(seconds: list[float]) -> bool:
    """Whether the last time per character is well above the one before."""
    each = [taken / length for taken, length in zip(seconds, PACE_LENGTHS, strict=False)]
    return len(each) == 1 or each[-1] > each[-2] * _QUADRATIC_GROWTH


def _time_at(seconds: list[float], steps: int) -> str:
    return f"{seconds[steps - 1]:.3f} s at a length of {PACE_LENGTHS[steps - 1]:,}"
