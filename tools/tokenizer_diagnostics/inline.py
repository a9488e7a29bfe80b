"""Fits a result into what a client will show a model. Saved results are never cut."""

import json
from typing import Any, TypeVar

from tokenizer_probe.wording import clip

from .report import Report, Result

# VS Code moves a result over 8 KB to a file, and Claude Code one over about 50,000 characters.
SMALL_BYTES, LARGEST_BYTES = 7900, 39_000
_FEW_FINDINGS = 3
# Each step cuts further: the longest string, the longest list, and the most findings that decide nothing.
_STEPS = (
    (4000, 40, 40),
    (1000, 12, 12),
    (700, 6, 3),
    (560, 3, 1),
    (480, 2, 0),
    (320, 1, 0),
    (160, 1, 0),
    (60, 1, 0),
    (24, 1, 0),
)
# Cutting these would change the verdict, or a name that a program matches.
_WHOLE_LISTS = (
    "affected_stages",
    "unsupported_types",
    "failure_types",
    "failing_categories",
    "findings",
    "checked",
    "stages",
)
_WHOLE_TEXTS = ("script", "stage", "location", "suggested_fix_skill", "known_as", "model_id")
_ONLY_SAVED = {"replay": None, "mapping": [], "options": None}

Kind = TypeVar("Kind", bound=Result)


def size(document: Any) -> int:
    return len(json.dumps(document))


def fit(result: Kind) -> Kind:
    is_report = isinstance(result, Report)
    whole = result.model_dump(mode="json", exclude=set(_ONLY_SAVED) if is_report else None)
    if not is_report and size(whole) <= LARGEST_BYTES:
        return result
    limit = SMALL_BYTES if is_report and len(whole["findings"]) <= _FEW_FINDINGS else LARGEST_BYTES
    always = {"replay inputs", "reproducer scripts"} if is_report and whole["findings"] else set()
    for characters, items, others in _STEPS:
        omitted = set(always)
        document = _cut(whole, "", characters, items, omitted)
        if is_report:
            document["other_findings"] = _cut(whole["other_findings"][:others], "findings", characters, items, omitted)
            omitted.discard("some other_findings")
            if dropped := len(whole["other_findings"][others:]):
                omitted.add(f"{dropped} other_findings")
        document["omitted"] = _say(omitted, is_report)
        if size(document) <= limit:
            return type(result).model_validate(document)
        if characters <= 480 and (fewer := _with_fewer_findings(document, omitted, limit, is_report)):
            return type(result).model_validate(fewer)
    document["checked"] = (
        [check for check in document.get("checked", []) if check["failures"]][:3] if is_report else None
    )
    omitted.add("most of checked")
    return type(result).model_validate({**document, "omitted": _say(omitted, is_report)})


def _with_fewer_findings(
    document: dict[str, Any], omitted: set[str], limit: int, is_report: bool
) -> dict[str, Any] | None:
    findings = document.get("findings", [])
    # The first of each layer stays, so that the verdict can still be read off the list.
    firsts = {finding["location"]: finding for finding in reversed(findings)}.values()
    for kept in range(min(len(findings), 60) - 1, _FEW_FINDINGS, -1):
        shown = [each for place, each in enumerate(findings) if place < kept or any(each is first for first in firsts)]
        fewer = document | {
            "findings": shown,
            "omitted": _say(omitted | {f"{len(findings) - len(shown)} findings"}, is_report),
        }
        if size(fewer) <= limit:
            return fewer
    return None


def _say(omitted: set[str], is_report: bool) -> list[str]:
    return sorted(omitted) + ["(save_to keeps everything)"] * bool(omitted and is_report)


def _cut(value: Any, name: str, characters: int, items: int, omitted: set[str]) -> Any:
    if isinstance(value, dict):
        kept = {key: None if key == "reproducer" else each for key, each in value.items()}
        return {key: _cut(each, key, characters, items, omitted) for key, each in kept.items()}
    if isinstance(value, list):
        most = (
            len(value)
            if name in _WHOLE_LISTS
            else max(items, 6)
            if name in ("notes", "files", "texts", "ids")
            else items
        )
        if len(value) > most:
            omitted.add(f"some {name}")
        return [_cut(each, name, characters, items, omitted) for each in value[:most]]
    if isinstance(value, str) and len(value) > characters and name not in _WHOLE_TEXTS:
        omitted.add(f"the end of {name}")
        return clip(value, characters)
    return value
