"""Reads a pattern as PCRE2 does with UTF and UCP set, using the `regex` module that comes with transformers."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

# A pattern this long may fail to compile for its size alone, which is the op's limit and not the pattern's fault.
_SIZE_LIMIT_RISK = 8000
MATCH_SECONDS = 2.0

_HORIZONTAL = r"\t \xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000"
_VERTICAL = r"\n-\r\x85\u2028\u2029"
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\x\{(?P<hex>[0-9a-fA-F]+)\}|\\(?P<sign>[pP])\{(?P<property>[^}]*)\}"
    r"|\\(?P<escaped>.)|\[:\^?[a-z]+:\]|\[\^?\]?|.",
    re.DOTALL,
)


class Dialect:
    """The PCRE2 that the installed ops were built with. `matches(pattern, text)` asks a real op."""

    def __init__(self, matches: Callable[[str, str], bool]) -> None:
        self._matches = matches
        self._refused: dict[str, bool] = {}

    @cached_property
    def _word(self) -> str:
        # PCRE2 10.43 widened \w to marks and connectors.
        return r"\p{L}\p{N}\p{Mn}\p{Pc}" if self._matches(r"\w", "\u0301") else r"\p{L}\p{N}_"

    @cached_property
    def _scripts_take_extensions(self) -> bool:
        # Since PCRE2 10.40, \p{Han} also matches what Han shares with other scripts.
        return self._matches(r"\p{Han}", "\u3001")

    def refuses(self, pattern: str) -> bool:
        """Whether the syntax is not PCRE2's. Ops hide that, so this offers a last alternative that must match."""
        if len(pattern) > _SIZE_LIMIT_RISK:
            return False
        if pattern not in self._refused:
            self._refused[pattern] = not self._matches(pattern + "|a", "a")
        return self._refused[pattern]

    def compile(self, pattern: str) -> Any:
        import regex

        return regex.compile(self._translate(pattern), regex.V0)

    def _translate(self, pattern: str) -> str:
        parts: list[str] = []
        in_class = False
        for token in _TOKEN.finditer(pattern):
            text = token.group()
            if token["quoted"] is not None:
                text = re.escape(token["quoted"])
            elif token["hex"]:
                text = f"\\U{int(token['hex'], 16):08x}"
            elif token["sign"]:
                text = f"\\{token['sign']}{{{self._property(token['property'])}}}"
            elif token["escaped"]:
                text = self._escape(token["escaped"], in_class)
            elif text.startswith("[") and not text.endswith(":]"):
                # Inside a class a bracket is a literal, and the `]` that may follow closes the class.
                text, in_class = ("\\" + text, not text.endswith("]")) if in_class else (text, True)
            elif text == "]":
                in_class = False
            parts.append(text)
        return "".join(parts)

    def _property(self, name: str) -> str:
        import regex

        try:
            regex.compile(rf"\p{{sc={name}}}")
        except regex.error:
            return {"L&": "LC"}.get(name, name)
        return f"scx={name}" if self._scripts_take_extensions else f"sc={name}"

    def _escape(self, letter: str, in_class: bool) -> str:
        if letter in "wW" or (letter in "bB" and not in_class):
            members = self._word
        else:
            members = {"s": _HORIZONTAL + _VERTICAL, "h": _HORIZONTAL, "v": _VERTICAL}.get(letter.lower(), "")
        if not members:
            return {"e": r"\x1b", "z": r"\Z", "Z": r"(?=\n?\Z)", "E": ""}.get(letter, "\\" + letter)
        word = f"[{members}]"
        if letter == "b":
            return f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
        if letter == "B":
            return f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}))"
        if letter.islower():
            return members if in_class else word
        # A class cannot hold a negated class, so there the module's own, nearly equal, escape stands in.
        return "\\" + letter if in_class else f"[^{members}]"
