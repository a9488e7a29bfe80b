"""The ops that are driven by a regular expression."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from ..support.wording import error_text
from .base import InvalidParameters, Meaning, NoMeaning, Rewrite, Rows, from_text, to_text
from .layouts import Piece, read_table
from .pcre import MATCH_SECONDS

_REFERENCE = re.compile(r"\$(?P<itself>\$)|\$(\d+|\w+)|\$\{(\w+)\}|\\([1-9])|\$", re.ASCII)
_RE2_REFERENCE = re.compile(r"\\(?P<itself>\\)|\\([0-9])|\\")
_BROKEN_BYTE = re.compile("[\udc80-\udcff]")
_OLD_CLEAN_UP = r" ([\\.\\?\\!,])| ('[ms])| (') | ('[rv]e)| (n't)"
# What old converters meant by these. Since 2025.0 the op reads them so, to keep saved graphs working.
_OLD_SPELLINGS = {_OLD_CLEAN_UP: f"(?|{_OLD_CLEAN_UP})", "(^)(.)": r"(^)([\s\S])", "(^)(.+)": r"(^)([\s\S])"}


class _Patterned(Meaning):
    def pattern(self) -> str:
        return to_text(self.constants[0].tobytes())

    def parameters(self) -> dict[str, Any]:
        return {"pattern": self.pattern(), **self.attributes}

    def _intended_pattern(self) -> str:
        return self.pattern()

    @cached_property
    def _compiled(self) -> Any:
        try:
            return self.dialect.compile(self._intended_pattern())
        except Exception as error:
            if self.dialect.refuses(self.pattern()):
                raise InvalidParameters("its pattern is not valid in PCRE2") from error
            raise NoMeaning(f"its pattern could not be read ({error_text(error, 80)})") from error

    def broken_rule(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        if self.dialect.is_too_large(self.pattern()):
            return "pattern_size"
        for text in (to_text(text) for row in rows for text, skipped in row if not skipped):
            if any(match.start() == match.end() for match in self.matches(text)):
                return "empty_match"
        behaviour = self.attributes.get("behaviour")
        return behaviour.lower() if behaviour else None

    def matches(self, text: str) -> list[Any]:
        try:
            matches = list(self._compiled.finditer(text, timeout=MATCH_SECONDS))
        except TimeoutError as error:
            raise NoMeaning("its pattern backtracks too long in our regex engine too") from error
        if _BROKEN_BYTE.search(text) and any(_BROKEN_BYTE.search(match.group()) for match in matches):
            raise NoMeaning("what a pattern matches in broken UTF-8 is not defined")
        return matches

    def separate_matches(self, text: str) -> list[Any]:
        """As Oniguruma and RE2 go through a text: no empty match touches the match before it, or shares a start."""
        matches = self.matches(text)
        if all(match.group() for match in matches):
            return matches
        matches, position = [], 0
        while position <= len(text) and (match := self._compiled.search(text, position)):
            if match.group() or not matches or matches[-1].end() != match.end():
                matches.append(match)
            position = match.end() + (not match.group())
        return matches


class RegexNormalization(_Patterned, Rewrite):
    cpp_file = "regex_normalization.cpp"

    def parameters(self) -> dict[str, Any]:
        return {"pattern": self.pattern(), "replacement": self.constants[1].tobytes(), **self.attributes}

    @cached_property
    def _replacement(self) -> str:
        return to_text(self.constants[1].tobytes())

    @cached_property
    def _is_re2(self) -> bool:
        return self.dialect.goes_to_re2(self.pattern())

    def _intended_pattern(self) -> str:
        # An original's replacement names no group, so one that does was written by a converter.
        is_old = self.pattern() in _OLD_SPELLINGS and _REFERENCE.search(self._replacement)
        return _OLD_SPELLINGS[self.pattern()] if is_old and self.dialect.ask("(^)(.)", "\n") else self.pattern()

    def rewrite(self, text: str) -> str:
        matches = self.separate_matches(text) if self._is_re2 else self.matches(text)
        parts, done = [], 0
        for match in matches if self.attributes.get("global_replace", True) else matches[:1]:
            parts += [text[done : match.start()], self._expand(match)]
            done = match.end()
        return "".join(parts) + text[done:]

    def _expand(self, match: Any) -> str:
        def group(reference: re.Match[str]) -> str:
            if reference["itself"]:
                return reference["itself"]
            name = next(filter(None, reference.groups()), "")
            try:
                text = match.group(int(name) if name.isdigit() else name)
            except IndexError as error:
                raise InvalidParameters("its replacement has a `$` or `\\` that names no group") from error
            if text is None and not self._is_re2:
                raise InvalidParameters(f"its replacement needs group {name}, which took no part in the match")
            return text or ""

        return (_RE2_REFERENCE if self._is_re2 else _REFERENCE).sub(group, self._replacement)


class SpecialTokensSplit(_Patterned):
    """Each match is an added token: the group that took part, without the spaces matched around it."""

    cpp_file = "special_tokens_split.cpp"
    stage = "special_tokens"

    def apply_to_row(self, row: list[Piece]) -> list[Piece]:
        pieces: list[Piece] = []
        for data, skipped in row:
            text, done = to_text(data), 0
            for match in () if skipped else self.matches(text):
                if not match.group():
                    continue
                token = next((group for group in match.groups() if group), match.group())
                pieces += [(from_text(text[done : match.start()]), False), (from_text(token), True)]
                done = match.end()
            pieces.append((from_text(text[done:]), skipped))
        return [piece for piece in pieces if piece[0]]


class RegexSplit(_Patterned):
    """The behaviours are those of `tokenizers.pre_tokenizers.Split`, whose names they carry."""

    cpp_file = "regex_split.cpp"
    stage = "pre_tokenization"

    @cached_property
    def _kept_whole(self) -> set[bytes]:
        # Releases without a skip mask list the added tokens instead.
        return set(read_table(self.constants[1:])) if len(self.constants) == 4 else set()

    def apply_to_row(self, row: list[Piece]) -> list[Piece]:
        if self.attributes.get("max_splits", -1) != -1:
            raise NoMeaning("max_splits has no counterpart in the original")
        pieces: list[Piece] = []
        for data, skipped in row:
            if skipped or data in self._kept_whole:
                pieces.append((data, skipped))
            else:
                pieces += [(from_text(part), False) for part in self._split(to_text(data)) if part]
        return pieces

    def _split(self, text: str) -> list[str]:
        invert = self.attributes["invert"]
        spans: list[tuple[str, bool]] = []
        done = 0
        for match in self.separate_matches(text):
            if match.start() > done:
                spans.append((text[done : match.start()], invert))
            spans.append((match.group(), not invert))
            done = match.end()
        if text[done:]:
            spans.append((text[done:], invert))
        return _join(spans, self.attributes["behaviour"])


def _join(spans: list[tuple[str, bool]], behaviour: str) -> list[str]:
    """Makes pieces of spans, each of which is a delimiter or not."""
    if behaviour == "remove":
        return [text for text, delimiter in spans if not delimiter]
    if behaviour == "isolate":
        return [text for text, _ in spans]
    joins = {
        "contiguous": lambda before, after: before == after,
        "mergedwithprevious": lambda before, after: after and not before,
        "mergedwithnext": lambda before, after: before and not after,
    }
    behaviour = behaviour.replace("merge_with_", "mergedwith")  # Their spelling before 2025.
    if behaviour not in joins:
        raise InvalidParameters(f"there is no behaviour named {behaviour!r}")
    parts: list[list[str]] = []
    for index, (text, delimiter) in enumerate(spans):
        if index and joins[behaviour](spans[index - 1][1], delimiter):  # type: ignore[no-untyped-call]
            parts[-1].append(text)
        else:
            parts.append([text])
    return ["".join(part) for part in parts]
