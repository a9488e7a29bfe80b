"""Turns the original's Oniguruma patterns into PCRE2's."""

from __future__ import annotations

import re
from functools import cache

from . import parts

_CLASS = r"\[\^?\]?(?:\\.|\[:\^?\w+:\]|\[\^?(?:\\.|[^\]\\])*\]|[^\]\\])*\]"
_SHORTHAND = r"\\[pP]\{[^}]*\}|\\[wWsSdDhH]"
_PART = re.compile(
    rf"{_CLASS}|{_SHORTHAND}|\\x\{{\w+\}}|\\[xu][0-9a-fA-F]{{2,4}}|\\.|\{{\d*,?\d*\}}[+?]?|\(\?[a-z-]+[:)]|.", re.DOTALL
)
# Oniguruma reads these in a way that PCRE2 does not.
_DIFFERENT = re.compile(r"\\[hH]|&&|^\[.*\[|\\u|\\[pP]\{\^?\w{3,}\}", re.DOTALL)
_SIMPLE = {"^": "(?m:^)", "$": "(?m:$)"}


def in_pcre2(pattern: str, spell_out: bool = False) -> str:
    """With `spell_out` every class lists the characters that the original finds in it, whatever its Unicode version."""
    done: list[str] = []
    # Where each open group starts in `done`.
    groups: list[int] = []
    for part in _PART.findall(pattern):
        if re.fullmatch(r"\{\d*,?\d*\}\+", part) and done:  # Oniguruma repeats the interval; PCRE2 makes it possessive.
            done[-1] = f"(?:{done[-1]}{_translated(part[:-1], spell_out)})+"
        elif part == ")" and groups:
            start = groups.pop()
            done[start:] = ["".join(done[start:]) + ")"]
        else:
            groups += [len(done)] if part.startswith("(") and not part.endswith(")") else []
            done.append(_translated(part, spell_out))
    return "".join(done)


def _translated(part: str, spell_out: bool) -> str:
    if re.fullmatch(f"{_CLASS}|{_SHORTHAND}", part, re.DOTALL):
        return class_of(part) if spell_out or _DIFFERENT.search(part) else part
    if part.startswith("(?"):
        return part.replace("m", "s")
    if part.startswith("\\u"):
        return f"\\x{{{part[2:]}}}"
    return "{0" + part[1:] if part.startswith("{,") else _SIMPLE.get(part, part)


@cache
def class_of(pattern: str) -> str:
    """A PCRE2 class of the characters that an Oniguruma class matches."""
    from tokenizers import Regex, normalizers

    everything = "".join(parts.every_character())
    others = normalizers.Replace(Regex(f"(?:{pattern})+"), "").normalize_str(everything)
    if len(others) * 2 < len(everything):
        return f"[^{parts.ranges(others)}]" if others else "(?s:.)"
    return f"[{parts.ranges(set(everything).difference(others))}]"
