"""Reads a pattern as PCRE2 does with UTF and UCP set, using the `regex` module that comes with transformers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

# A pattern this long may fail to compile for its size alone, which is the op's limit and not the pattern's fault.
_SIZE_LIMIT_RISK = 8000
_COUNTED_GROUP = re.compile(r"(?<!\\)\)\{[\d,]+\}")
_LARGEST_COUNT = 65535
MATCH_SECONDS = 2.0

_HORIZONTAL = r"\t\x20\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000"
_VERTICAL = r"\n-\r\x85\u2028\u2029"
_SETS = {"d": r"\p{Nd}", "s": _HORIZONTAL + _VERTICAL, "h": _HORIZONTAL, "v": _VERTICAL}
_POSIX = {
    "alnum": r"\p{L}\p{N}",
    "alpha": r"\p{L}",
    "ascii": r"\x00-\x7f",
    "blank": _HORIZONTAL,
    "cntrl": r"\p{Cc}",
    "digit": r"\p{Nd}",
    "lower": r"\p{Ll}",
    "punct": r"\p{P}$+<=>\^`|~",
    "space": _SETS["s"],
    "upper": r"\p{Lu}",
}
_CONTROLS = {"a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_OUTSIDE_CLASSES = {
    "A": r"\A",
    "z": r"\Z",
    "Z": r"(?=\n?\Z)",
    "N": r"[^\n]",
    "R": rf"(?>\r\n|[{_VERTICAL}])",
    "K": r"\K",
}
# The module pairs these with I and i when it ignores case; Unicode's simple folding, and so PCRE2, does not.
_TURKISH = "\u0130\u0131"

_ESCAPE = (
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\(?:x\{|N\{U\+)(?P<hex>[0-9a-fA-F]+)\}|\\x(?P<byte>[0-9a-fA-F]{1,2})"
    r"|\\(?P<octal>0[0-7]{0,2})|\\(?P<sign>[pP])(?P<property>\{[^}]*\}|.)|\\(?P<escaped>[1-9]\d*|.)"
)
_IN_CLASS = re.compile(_ESCAPE + r"|\[:(?P<posix>\^?[a-z]+):\]|.", re.DOTALL)
_TOKEN = re.compile(
    _ESCAPE + r"|(?P<comment>\(\?#[^)]*\))|\(\?(?P<on>[imsx]*)(?:-(?P<off>[imsx]*))?(?P<scope>[:)])"
    r"|(?P<group>\((?:\?(?:[=!>|]|<[=!]|P?<\w+>)|(?![?*])))|(?P<repeat>\{\d+(?:,\d*)?\})"
    r"|(?P<loose>\{[ \t]*(?:\d+[ \t]*(?:,[ \t]*\d*)?|,[ \t]*\d+)[ \t]*\})|.",
    re.DOTALL,
)


class Dialect:
    """The PCRE2 that the installed ops were built with. `matches(pattern, texts)` asks a real op."""

    def __init__(self, matches: Callable[[str, list[str]], list[bool]]) -> None:
        self._matches = matches
        self._answers: dict[tuple[str, str], bool] = {}

    def ask(self, pattern: str, text: str) -> bool:
        return bool(self.matching(pattern, [text]))

    def matching(self, pattern: str, texts: Sequence[str]) -> list[str]:
        if new := [text for text in texts if (pattern, text) not in self._answers]:
            self._answers.update(zip([(pattern, text) for text in new], self._matches(pattern, new), strict=True))
        return [text for text in texts if self._answers[pattern, text]]

    def refuses(self, pattern: str) -> bool:
        """Whether the syntax is not PCRE2's. Ops hide that, so this offers a first alternative that must match."""
        return len(pattern) <= _SIZE_LIMIT_RISK and not self._compiles(pattern) and not self.is_too_large(pattern)

    def is_too_large(self, pattern: str) -> bool:
        """PCRE2 compiles a group once for each counted repeat. Whether the pattern works only with fewer of them."""
        fewer = _COUNTED_GROUP.sub(lambda counts: re.sub(r"\d+", _fewer, counts.group()), pattern)
        return fewer != pattern and not self._compiles(pattern) and self._compiles(fewer)

    def _compiles(self, pattern: str) -> bool:
        # Settings such as (*UCP) are valid only at the very start.
        return self.ask(re.sub(r"\A(?:\(\*[A-Z_]+(?:=\d+)?\))*", r"\g<0>a|", pattern), "a")

    def goes_to_re2(self, pattern: str) -> bool:
        """Releases before 2025 give RE2 every pattern that it can compile. Its \\w is ASCII."""
        return not self.ask(r"\w", "é") and self.ask(rf"\W|(?:{pattern})\x{{10ffff}}", "é")

    def compile(self, pattern: str) -> Any:
        """Raises on any syntax whose reading has not been checked against PCRE2's."""
        import regex

        return regex.compile(_Translation(self, pattern).run(), regex.V0)


def _fewer(count: re.Match[str]) -> str:
    """A count that PCRE2's syntax does not allow stays as it is."""
    return "2" if 2 < int(count.group()) <= _LARGEST_COUNT else count.group()


@cache
def _shared_with(script: str) -> list[str]:
    import regex

    return regex.findall(rf"(?!\p{{sc={script}}})\p{{scx={script}}}", "".join(map(chr, range(0x80, 0x20000))))


class _Translation:
    """Spells flags out as it goes, since the module scopes and applies them in its own way."""

    def __init__(self, dialect: Dialect, pattern: str) -> None:
        self._dialect, self._pattern = dialect, pattern
        self._position = 0
        # The flags of each open group.
        self._flags: list[set[str]] = [set()]

    def run(self) -> str:
        parts = []
        while self._position < len(self._pattern):
            parts.append(self._part(self._next(_TOKEN)))
        return "".join(parts)

    def _next(self, tokens: re.Pattern[str]) -> re.Match[str]:
        token = tokens.match(self._pattern, self._position)
        if not token or token.group() == "\\":
            raise ValueError("it ends too soon")
        self._position = token.end()
        return token

    def _take(self, text: str) -> bool:
        found = self._pattern.startswith(text, self._position)
        self._position += found * len(text)
        return found

    def _supports(self, pattern: str, text: str) -> bool:
        # The empty lookahead keeps the question from RE2.
        return self._dialect.ask("(?=)" + pattern, text)

    def _part(self, token: re.Match[str]) -> str:
        text, flags = token.group(), self._flags[-1]
        if token["comment"] or ("x" in flags and text in "\t\n\v\f\r \x85\u200e\u200f\u2028\u2029"):
            return ""
        if "x" in flags and text == "#":
            self._position = (self._pattern + "\n").index("\n", self._position)
            return ""
        if token["scope"]:
            flags = (flags | set(token["on"])) - set(token["off"] or "")
            if token["scope"] == ")":
                self._flags[-1] = flags
                return ""
        if token["scope"] or token["group"]:
            self._flags.append(flags)
            return token["group"] or "(?:"
        if text == "(" or (text == ")" and len(self._flags) == 1):
            raise ValueError("it has a kind of group that we do not read")
        if text == ")":
            self._flags.pop()
        return self._atom_or_repeat(token)

    def _atom_or_repeat(self, token: re.Match[str]) -> str:
        text = token.group()
        if token["repeat"] or text in ")|*+?":
            return text
        # PCRE2 10.43 made quantifiers of {,2} and {1, 2}, which were plain text.
        if token["loose"] and self._supports("^a{,2}$", "aa") and not self._dialect.goes_to_re2(self._pattern):
            return "".join(text.split())
        if text == "[":
            return self._class()
        if (special := self._special(token)) is not None:
            return special
        if members := self._set(token):
            return f"[{'^' * members[1]}{members[0]}]"
        return "".join(map(self._literal, self._characters(token)))

    def _special(self, token: re.Match[str]) -> str | None:
        text, letter, flags = token.group(), token["escaped"] or "", self._flags[-1]
        if text == ".":
            return "(?s:.)" if "s" in flags else "."
        if text == "^":
            return r"(?:\A|(?<=\n)(?!\Z))" if "m" in flags else "^"
        if text == "$":
            return "(?m:$)" if "m" in flags else r"\Z" if self._dialect.goes_to_re2(self._pattern) else "$"
        if letter in ("b", "B"):
            word = f"[{self._word()}]"
            inside, outside = ("!", "=") if letter == "b" else ("=", "!")
            return f"(?:(?<={word})(?{inside}{word})|(?<!{word})(?{outside}{word}))"
        if len(letter) == 1 and letter in "123456789" and "i" not in flags:
            return rf"\g<{letter}>"
        return _OUTSIDE_CLASSES.get(letter)

    def _literal(self, character: str) -> str:
        if "i" not in self._flags[-1] or character in _TURKISH:
            return re.escape(character)
        return "[iI]" if character in "iI" else f"(?i:{re.escape(character)})"

    def _characters(self, token: re.Match[str]) -> str:
        letter = token["escaped"]
        if token["quoted"] is not None:
            return token["quoted"]
        if digits := token["hex"] or token["byte"] or token["octal"]:
            return chr(int(digits, 8 if token["octal"] else 16))
        if letter and letter.isascii() and letter.isalnum():
            if letter not in (*_CONTROLS, "E"):
                raise ValueError(f"we do not read \\{letter}")
            return _CONTROLS.get(letter, "")
        return letter or token.group()

    def _word(self) -> str:
        # PCRE2 10.43 widened \w to marks and connectors.
        return r"\p{L}\p{N}\p{Mn}\p{Pc}" if self._supports(r"\w", "\u0301") else r"\p{L}\p{N}_"

    def _set(self, token: re.Match[str]) -> tuple[str, bool] | None:
        """The members of a named set, as they go inside a class, and whether it is negated."""
        letter, posix = token["escaped"] or "", token.groupdict().get("posix")
        if token["sign"]:
            name = token["property"].strip("{}")
            members, negated = self._property(name.removeprefix("^")), (token["sign"] == "P") != name.startswith("^")
        elif posix:
            name = posix.removeprefix("^")
            if name not in (*_POSIX, "word"):
                raise ValueError(f"we do not read [:{name}:]")
            members, negated = _POSIX.get(name) or self._word(), name != posix
        elif letter == "v" and self._dialect.goes_to_re2(self._pattern):
            return None
        elif letter.isascii() and letter.lower() in (*_SETS, "w"):
            members, negated = _SETS.get(letter.lower()) or self._word(), letter.isupper()
        else:
            return None
        if "i" in self._flags[-1] and members.lower() in (r"\p{lu}", r"\p{ll}", r"\p{lt}"):
            raise ValueError("versions of PCRE2 disagree on a letter case where case is ignored")
        return members, negated

    def _property(self, name: str) -> str:
        import regex

        try:
            regex.compile(rf"\p{{sc={name}}}")
        except regex.error:
            return r"\p{Lu}\p{Ll}\p{Lt}" if name.lower() in ("l&", "lc") else rf"\p{{{name}}}"
        # Since PCRE2 10.40, \p{Han} also matches what Han shares with other scripts. Each version of Unicode moves
        # long-standing characters in and out of that list, so the op's PCRE2 is asked which of them it has.
        shared = [] if self._dialect.goes_to_re2(self._pattern) else _shared_with(name)
        return rf"\p{{sc={name}}}" + "".join(self._dialect.matching(rf"(?=)\p{{{name}}}", shared))

    def _class(self) -> str:
        negated = self._take("^")
        # One entry for each character; a hyphen that can make a range stays bare.
        characters = [r"\]"] if self._take("]") else []
        included, excluded = "", []
        while not self._take("]"):
            token = self._next(_IN_CLASS)
            if members := self._set(token):
                if characters[1:][-1:] == ["-"] or re.match("-[^]]", self._pattern[token.end() :]):
                    raise ValueError("a range has a set at one end")
                included += "" if members[1] else members[0]
                excluded += [f"[^{members[0]}]"] if members[1] else []
            else:
                characters += ["-"] if token.group() == "-" else map(re.escape, self._characters(token))
        if characters[-1:] == ["-"] and (len(characters) < 3 or characters[-2] != "-"):
            characters[-1] = r"\-"
        listed = "".join(characters)
        caseless = listed and "i" in self._flags[-1]
        if not caseless and not excluded:
            return f"[{'^' * negated}{listed}{included}]"
        # The module's classes can neither hold a negated class nor ignore case for only some members.
        choices = [f"[{part}]" for part in (listed, included) if part] + excluded
        if caseless:
            if re.search(f"[{listed}]", _TURKISH):
                raise ValueError("it ignores the case of a Turkish i")
            choices[0] = f"(?![{_TURKISH}])(?i:{choices[0]})"
        return f"(?:(?{'!' if negated else '='}{'|'.join(choices)})(?s:.))"
