"""Fits a result into what a client will show a model. Saved results are never cut."""

import json
from typing import Any, NamedTuple, TypeVar

from tokenizer_probe.wording import clip

from .report import Report, Result

# VS Code moves a result over 8 KB to a file, and Claude Code one over about 50,000 characters.
SMALL_BYTES, LARGEST_BYTES = 7900, 39_000
_FEW_FINDINGS = 3
_ROOM_FOR_PROOFS, _SPARE, _TIGHT = 700, 200, 40
_SCRIPT_BYTES = 30_000
# Part of a script, or an empty one, could exit 0 and so pass for a fix.
_NO_SCRIPT = 'print("The script is too long to return. Pass save_to.")\nraise SystemExit(2)\n'
_ONLY_SAVED = {"replay", "baseline", "mapping", "options"}


class _Limits(NamedTuple):
    """The bytes of a string, the items of a list, and the items of three lists that are cut apart from the rest."""

    text: int
    items: int
    checked: int
    findings: int
    other_findings: int


# What does not bear on the verdict goes first. The last row fits whatever the result holds.
_LADDER = (
    _Limits(4000, 200, 60, 60, 40),
    _Limits(1000, 40, 60, 60, 6),
    _Limits(700, 12, 60, 40, 3),
    _Limits(700, 6, 6, 30, 2),
    _Limits(600, 3, 6, 20, 1),
    _Limits(600, 2, 3, 16, 0),
    _Limits(400, 1, 2, 12, 0),
    _Limits(240, 1, 1, 6, 0),
    _Limits(_SPARE, 1, 1, _FEW_FINDINGS, 0),
    _Limits(140, 1, 1, _FEW_FINDINGS, 0),
    _Limits(100, 1, 1, _FEW_FINDINGS, 0),
    _Limits(_TIGHT, 1, 1, _FEW_FINDINGS, 0),
)
# From the row with `_SPARE` on, these go, so that `why` and `description` can stay whole.
_DISPENSABLE: dict[str, Any] = {"related_sources": [], "characters": None, "example": None}
_FEWEST_ITEMS = {"affected_stages": 20, "unsupported_types": 20, "stages": 20, "ids": 8, "notes": 3, "texts": 2}
_FEWEST_ITEMS |= {"groups": 5, "causes": 10, "repairs": 20, "written": 4, "remaining": 5, "broken": 3, "models": 50}
_ROOM = {"details": 1, "model_id": 4, "description": 4, "next_step": 3, "why": 3, "notes": 2}

AnyResult = TypeVar("AnyResult", bound=Result)


def size(document: Any) -> int:
    """As the least compact of the usual encoders writes it on one line."""
    return len(json.dumps(document))


def fit(result: AnyResult) -> AnyResult:
    is_report = isinstance(result, Report)
    whole = result.model_dump(mode="json", exclude=_ONLY_SAVED if is_report else None)
    if not is_report and size(whole) <= LARGEST_BYTES:
        return result
    most = SMALL_BYTES if is_report and len(whole["findings"]) <= _FEW_FINDINGS else LARGEST_BYTES
    for limits in _LADDER:
        omitted = {"replay inputs"} if is_report and whole["findings"] else set()
        document = _cut(whole, "", limits, omitted)
        document["omitted"] = sorted(omitted) + ["(save_to keeps everything)"] * bool(omitted and is_report)
        if size(document) <= most:
            break
    return type(result).model_validate(document)


def _cut(value: Any, name: str, limits: _Limits, omitted: set[str]) -> Any:
    if value and name in _DISPENSABLE and limits.text <= _SPARE:
        omitted.add(name)
        return _DISPENSABLE[name]
    if isinstance(value, dict):
        value = _near_the_difference(value, limits.items, omitted) if value.get("first_difference") else value
        return {key: _cut(each, key, limits, omitted) for key, each in value.items()}
    if isinstance(value, list):
        kept = _choose(value, name, limits)
        if left := len(value) - len(kept):
            omitted.add(f"{left} {name}" if name.endswith("findings") else f"some {name}")
        return [_cut(each, name, limits, omitted) for each in kept]
    return _cut_text(value, name, limits, omitted) if isinstance(value, str) else value


def _cut_text(value: str, name: str, limits: _Limits, omitted: set[str]) -> str | None:
    if name == "reproducer":
        omitted.add("reproducer scripts")
        return None
    if name == "checker_output" or (name == "proof" and limits.text < _ROOM_FOR_PROOFS):
        omitted.add(name)
        return None
    if name == "script":
        if size(value) <= _SCRIPT_BYTES:
            return value
        omitted.add("script")
        return _NO_SCRIPT
    shown = _shorten(value, limits.text * (_ROOM.get(name, 1) if limits.text > _TIGHT else 1))
    if shown != value:
        omitted.add(f"the end of {name}")
    return shown


def _choose(items: list[Any], name: str, limits: _Limits) -> list[Any]:
    if name == "findings":
        # The first of each layer and fate stays, so that the verdict can still be read off the list.
        firsts = {(each["location"], each.get("fate")): place for place, each in reversed(list(enumerate(items)))}
        return [each for place, each in enumerate(items) if place < limits.findings or place in firsts.values()]
    if name == "checked" and len(items) > limits.checked:
        return sorted(items, key=lambda check: (not check["failures"], not check["not_run"]))[: limits.checked]
    if name == "groups" and limits.text < _SPARE:
        return items[:1]
    return items[: max(getattr(limits, name, limits.items), _FEWEST_ITEMS.get(name, 0))]


def _near_the_difference(stage: dict[str, Any], items: int, omitted: set[str]) -> dict[str, Any]:
    if stage["first_difference"] < items:
        return stage
    omitted.add(f"the start of {stage['stage']}")
    start = stage["first_difference"] - items // 2
    sides = {side: stage[side] and stage[side][start:] for side in ("original", "converted")}
    return stage | sides | {"first_difference": items // 2}


def _shorten(text: str, most_bytes: int) -> str:
    """An escaped character takes up to twelve bytes."""
    text = clip(text, most_bytes)
    while (taken := size(text)) > most_bytes:
        text = clip(text, len(text) * most_bytes // taken)
    return text
