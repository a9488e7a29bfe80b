"""Names a difference that comes from the two sides knowing different versions of Unicode."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from .lab import Cause, Lab

# A character of each general category that every version of Unicode has had.
_PEERS = {
    "Lu": "Ж", "Ll": "ж", "Lt": "ǅ", "Lm": "ʻ", "Lo": "א", "Mn": "\u0301", "Mc": "\u0903", "Me": "\u20dd",
    "Nd": "٣", "Nl": "ↀ", "No": "৴", "Pc": "‿", "Pd": "–", "Ps": "⁅", "Pe": "⁆", "Pi": "«", "Pf": "»", "Po": "¡",
    "Sm": "÷", "Sc": "£", "Sk": "˅", "So": "©", "Cf": "\u200e",
}  # fmt: skip


@cache
def _unassigned() -> tuple[Any, Any]:
    import regex
    from tokenizers import Regex, normalizers

    return regex.compile(r"\p{Cn}"), normalizers.Replace(Regex(r"\p{Cn}"), "")


@cache
def _categories() -> Any:
    import regex

    return regex.compile("|".join(rf"(?P<{name}>\p{{{name}}})" for name in _PEERS))


def category(character: str) -> str:
    """By the newest tables at hand."""
    known = unicodedata.category(character)
    return match.lastgroup if known == "Cn" and (match := _categories().match(character)) else known


@lru_cache(maxsize=4096)
def is_disputed(character: str) -> bool:
    """Whether Python, the `regex` module and Oniguruma disagree that it exists."""
    in_regex, in_oniguruma = _unassigned()
    python = unicodedata.category(character) == "Cn"
    return not python == bool(in_regex.match(character)) == (in_oniguruma.normalize_str(character) == "")


def _reads_tables(lab: Lab, cause: Cause, character: str) -> bool:
    """Whether the op is right by today's tables, which the original's Rust code has in a much older version."""
    if cause.finding.location != "python" or not cause.op or unicodedata.ucd_3_2_0.category(character) != "Cn":
        return False
    named = re.findall(r"\\p\{(\w{1,2})\}", lab.pattern(cause.op) or "")
    form = cause.op.attributes.get("normalization_form", "identity") not in ("identity", "")
    return form or any(category(character).startswith(name) for name in named)


def name_skew(lab: Lab, causes: list[Cause], text: str, causes_of: Callable[[str], list[Cause]]) -> None:
    """It is skew if the cause goes when each recent character gives way to an old one of its category."""
    characters = {character for character in text if character > "\xff"}
    for cause in causes:
        if cause.finding.stage not in ("special_tokens", "normalization", "pre_tokenization") or not cause.op:
            continue
        recent = [each for each in characters if is_disputed(each) or _reads_tables(lab, cause, each)]
        if not recent or cause.finding.symptom != "mismatch":
            continue
        swapped = text.translate({ord(each): _PEERS.get(category(each), "א") for each in recent})
        if all(other.key != cause.key for other in causes_of(swapped)):
            finding = cause.finding
            finding.known_as, finding.evidence, finding.cause = "unicode_version_skew", "inferred", cause.key + "/skew"
            finding.why += (
                f" This is Unicode-version skew: U+{ord(min(recent)):04X} is newer than the tables of one side, and "
                "an old character of its category passes. Neither side is wrong by its own tables."
            )
