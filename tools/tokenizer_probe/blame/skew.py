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
_UNASSIGNED = "\U00050000"
# The characters that a normal form or a change of case does something to.
_MAPPED = r"[\p{CWCF}\p{CWL}\P{dt=none}\P{ccc=0}]"
_CLASS, _CATEGORY = re.compile(r"\\[pP]\{[^}]+\}|\\[wWdD]"), re.compile(r"\\p\{(\w{1,2})\}")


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
    """By Python's tables, or by newer ones if it is too recent for those."""
    known = unicodedata.category(character)
    return _newest_category(character) if known == "Cn" else known


def _newest_category(character: str) -> str:
    match = _categories().match(character)
    return match.lastgroup if match else unicodedata.category(character)


@lru_cache(maxsize=4096)
def is_disputed(character: str) -> bool:
    """Whether Python, the `regex` module and Oniguruma disagree that it exists."""
    in_regex, in_oniguruma = _unassigned()
    python = unicodedata.category(character) == "Cn"
    return not python == bool(in_regex.match(character)) == (in_oniguruma.normalize_str(character) == "")


def _is_read_by_tables(tracer: Tracer, fault: Fault, character: str) -> bool:
    """Whether the step reads a property of it that is not the same in every version."""
    op = fault.site.op
    assert op
    pattern = tracer.ops.pattern(op) or ""
    has_a_form = op.attributes.get("normalization_form", "identity") not in ("identity", "")
    if is_disputed(character):  # One side may take it for unassigned.
        maps = has_a_form or op.attributes.get("case_fold") or op.type == "CaseFold"
        if maps and _matches(_MAPPED, character):
            return True
        if any(_matches(name, character) != _matches(name, _UNASSIGNED) for name in _CLASS.findall(pattern)):
            return True
        return _original_tells_apart(tracer, fault, character, _UNASSIGNED)
    # The op is right by today's tables, which the original's Rust code has in a much older version.
    then, now = unicodedata.ucd_3_2_0.category(character), _newest_category(character)
    if fault.layer != "python" or then == now:
        return False
    if has_a_form and ("Mn" in (then, now) or (then == "Cn" and _matches(_MAPPED, character))):
        return True
    named = _CATEGORY.findall(pattern)
    if not named or not _original_tells_apart(tracer, fault, character, _peer(character)):
        return False
    if any(then.startswith(name) != now.startswith(name) for name in named):
        return True
    # It may have been in one of those categories only in between.
    peers = [peer for name, peer in _PEERS.items() if name.startswith(tuple(named))]
    return then == "Cn" and not all(_original_tells_apart(tracer, fault, character, peer) for peer in peers)


def _matches(pattern: str, character: str) -> bool:
    import regex

    try:
        return bool(regex.match(pattern, character))
    except regex.error:  # A property that only PCRE2 has.
        return False


def _original_tells_apart(tracer: Tracer, fault: Fault, character: str, other: str) -> bool:
    stages, types = tracer.stages, (fault.site.hf_type or "").split("+")
    if not stages:
        return True  # Its steps cannot be run alone, so only the swap can tell.
    steps = [step for step in stages.front if step.type in types]

    def treatment(of: str) -> list[str]:
        return [word.replace(of, "\0") for word, _ in stages.advance([(f"a{of}a", False)], steps)]

    if any(step.type == "ByteLevel" for step in steps):  # It spells the two otherwise, so only the splits count.
        return len(treatment(character)) != len(treatment(other))
    return treatment(character) != treatment(other)


def _peer(character: str) -> str:
    return _PEERS.get(_newest_category(character), "א")


def mark_skew(tracer: Tracer, fault: Fault, text: str, keys_on: Callable[[str], list[str]]) -> Fault:
    """It is skew if the fault goes when each recent character gives way to an old one of its category."""
    is_early = fault.stage in ("special_tokens", "normalization", "pre_tokenization")
    if not is_early or not fault.site.op or fault.symptom != "mismatch":
        return fault
    characters = {character for character in text if character > "\xff"}
    recent = [each for each in characters if _is_read_by_tables(tracer, fault, each)]
    swapped = text.translate({ord(each): _peer(each) for each in recent})
    if not recent or fault.key in keys_on(swapped):
        return fault
    return fault.doubted(Doubt("unicode_version", min(recent)))
