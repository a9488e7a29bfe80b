"""Names a difference that comes from the two sides knowing different versions of Unicode."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from .fault import Doubt, Fault
from .tracer import Tracer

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


def _reads_tables(tracer: Tracer, fault: Fault, character: str) -> bool:
    """Whether the op is right by today's tables, which the original's Rust code has in a much older version."""
    op, then, now = fault.site.op, unicodedata.ucd_3_2_0.category(character), category(character)
    if fault.layer != "python" or not op or then == now:
        return False
    named = re.findall(r"\\p\{(\w{1,2})\}", tracer.ops.pattern(op) or "")
    form = op.attributes.get("normalization_form", "identity") not in ("identity", "")
    if then == "Cn":
        return form or any(now.startswith(name) for name in named)
    # It has moved to another category, such as from punctuation to the symbols.
    is_a_mark = form and "Mn" in (then, now)
    return is_a_mark or any(then.startswith(name) != now.startswith(name) for name in named)


def mark_skew(tracer: Tracer, fault: Fault, text: str, keys_on: Callable[[str], list[str]]) -> Fault:
    """It is skew if the fault goes when each recent character gives way to an old one of its category."""
    is_early = fault.stage in ("special_tokens", "normalization", "pre_tokenization")
    if not is_early or not fault.site.op or fault.symptom != "mismatch":
        return fault
    characters = {character for character in text if character > "\xff"}
    recent = [each for each in characters if is_disputed(each) or _reads_tables(tracer, fault, each)]
    swapped = text.translate({ord(each): _PEERS.get(category(each), "א") for each in recent})
    if not recent or fault.key in keys_on(swapped):
        return fault
    return fault.doubted(Doubt("unicode_version", min(recent)))
