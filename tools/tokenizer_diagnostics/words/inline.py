"""Fits a result into what a client will show a model. Saved results are never cut.

What does not bear on the verdict goes first: the groups of inputs are added up, and other findings are left out. That
is all that a pass loses, to be brief. Strings and lists are shortened only if the result would not be shown.
Grave notes are never left out or shortened, whatever their size.
"""

import json
from typing import Any

from tokenizer_probe.records import Check
from tokenizer_probe.support.wording import clip, first_few

from ..results.report import Report, Result

# VS Code moves a result over 8 KB to a file, and Claude Code one over about 50,000 characters.
SMALL_BYTES, LARGEST_BYTES = 7900, 39_000
MATCH_BYTES, FIXED_BYTES = 2500, 2000
_FEW_FINDINGS = 3
_ONLY_SAVED = {"replay", "baseline", "mapping", "options", "leads", "seal"}
# How many groups of inputs are listed by name. Half as many other findings are.
_ROWS = (60, 12, 6, 3, 2, 1, 0)
# The bytes of a string and the items of a list. The last pair fits whatever else the result holds.
_LIMITS = ((4000, 200), (1000, 40), (700, 12), (600, 3), (400, 1), (200, 1), (140, 1), (100, 1), (40, 1))
_ECHO = (400, 12)
_FEWEST_ITEMS = {"affected_stages": 20, "unsupported_types": 20, "stages": 20, "ids": 8, "notes": 3, "texts": 2}
_FEWEST_ITEMS |= {"groups": 5, "causes": 10, "repairs": 20, "written": 4, "remaining": 5, "broken": 3, "models": 50}
_ROOM = {"model_id": 4, "description": 4, "next_step": 3, "why": 3, "notes": 2}
# From this limit on, these go, so that `why` and `description` can stay whole.
_SPARE = 200
_DISPENSABLE: dict[str, Any] = {"related_sources": [], "characters": None, "example": None, "proof": None}
# Until then, these lists keep a dozen items.
_KEPT_TILL_THEN = ("files", "failure_types", "related_sources", "notes", "texts")
_SCRIPT_BYTES = 30_000
# Part of a script, or an empty one, could exit 0 and so pass for a fix.
_NO_SCRIPT = 'print("The script is too long to return. Pass save_to.")\nraise SystemExit(2)\n'

Document = dict[str, Any]


def size(document: Any) -> int:
    """As the least compact of the usual encoders writes it on one line."""
    return len(json.dumps(document))


def fit(result: Result) -> Document:
    document, most, brief = result.model_dump(mode="json"), LARGEST_BYTES, FIXED_BYTES
    passes = document.get("fixed", False)
    omitted: set[str] = set()
    if isinstance(result, Report):
        request = result.request.model_dump(mode="json", exclude_defaults=True, exclude={"checker_output", "error"})
        document |= {name: Report.model_fields[name].default for name in _ONLY_SAVED}
        document["request"] = _cut(request, "request", *_ECHO, omitted)
        most = SMALL_BYTES if len(result.findings) <= _FEW_FINDINGS else LARGEST_BYTES
        passes, brief = result.status == "match", MATCH_BYTES
    elif size(document) <= most and not passes:
        return document
    notes = result.notes_with_levels()
    grave = [note.text for note in notes if note.is_grave]
    if grave:  # They are set aside while the rest is cut, and count towards every size.
        document["notes"] = [note.text for note in notes if not note.is_grave]

    whole = _cut(document, "", *_LIMITS[0], omitted)
    for rows in _ROWS if passes else _ROWS[:-1]:
        left_out = set(omitted)
        summary = _summarise(whole, rows, left_out)
        if size(document := _finished(summary, left_out, grave)) <= (brief if passes else most):
            return document
    if passes:
        summary = _without_echoes(summary, left_out)
    for limits in _LIMITS:
        omitted = set(left_out)
        if size(document := _finished(_cut(summary, "", *limits, omitted), omitted, grave)) <= most:
            break
    return document


def _finished(document: Document, omitted: set[str], grave: list[str]) -> Document:
    said = sorted(omitted)
    if omitted and "request" in document:
        said.append("(save_to keeps everything)")
    if grave:
        document = document | {"notes": grave + document["notes"]}
    return document | {"omitted": said}


def _summarise(whole: Document, rows: int, omitted: set[str]) -> Document:
    summary = dict(whole)
    if len(others := whole.get("other_findings", [])) > rows // 2:
        summary["other_findings"] = others[: rows // 2]
        omitted.add(f"{len(others) - rows // 2} other_findings")
    if len(checked := whole.get("checked", [])) > rows + 1:
        checked = sorted(checked, key=lambda check: (not check["failures"], not check["not_run"]))
        summary["checked"] = [*checked[:rows], _total(checked[rows:], "other " * bool(rows))]
        omitted.add("some checked")
    return summary


def _total(checks: list[Document], other: str) -> Document:
    counts = {name: sum(check[name] for check in checks) for name in ("inputs", "failures", "unconfirmed")}
    gaps = [check["name"] for check in checks if check["not_run"]]
    not_run = f"all or part of {first_few(gaps, 3)}" if gaps else None
    is_late = any(check["out_of_time"] for check in checks)
    return vars(Check(f"{len(checks)} {other}groups", not_run=not_run, out_of_time=is_late, **counts))


def _without_echoes(summary: Document, omitted: set[str]) -> Document:
    """A pass need not repeat the caller's inputs, nor say how each step or each finding went right."""
    if "request" in summary:
        omitted |= {"details", "request"}
        return summary | {"details": "Left out.", "request": {"model_id": summary["model_id"]}}
    omitted.add("each finding's detail")
    return summary | {"findings": [each | {"detail": "", "now": None} for each in summary["findings"]]}


def _cut(value: Any, name: str, text: int, items: int, omitted: set[str]) -> Any:
    if value and (name == "reproducer" or (name in _DISPENSABLE and text <= _SPARE)):
        omitted.add(name)
        return _DISPENSABLE.get(name)
    if isinstance(value, dict):
        value = _near_the_difference(value, items, omitted) if value.get("first_difference") else value
        return {key: _cut(each, key, text, items, omitted) for key, each in value.items()}
    if isinstance(value, list):
        kept = _choose(value, name, text, items)
        if len(kept) < len(value):
            omitted.add(f"some {name}")
        return [_cut(each, name, text, items, omitted) for each in kept]
    if not isinstance(value, str):
        return value
    if name == "script":
        shown = value if size(value) <= _SCRIPT_BYTES else _NO_SCRIPT
    else:
        shown = _shorten(value, text * (_ROOM.get(name, 1) if text > _LIMITS[-1][0] else 1))
    if shown != value:
        omitted.add(name if name == "script" else f"the end of {name}")
    return shown


def _choose(values: list[Any], name: str, text: int, items: int) -> list[Any]:
    if name == "findings":
        # The first of each layer and fate stays, so that the verdict can still be read off the list.
        firsts = {(each["location"], each.get("fate")): place for place, each in reversed(list(enumerate(values)))}
        most = max(_FEW_FINDINGS, text // 30)
        return [each for place, each in enumerate(values) if place < most or place in firsts.values()]
    if name == "checked":  # It is added up, not cut.
        return values
    if name == "groups" and text < _SPARE:
        return values[:1]
    return values[: max(items, 12 if name in _KEPT_TILL_THEN and text > _SPARE else _FEWEST_ITEMS.get(name, 0))]


def _near_the_difference(stage: Document, items: int, omitted: set[str]) -> Document:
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
