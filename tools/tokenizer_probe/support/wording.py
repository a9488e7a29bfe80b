"""Shows text and values so that nothing in them is invisible or can start a line."""

from __future__ import annotations

import contextlib
import itertools
import re
import shlex
import signal
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

from ..records import ShownSides

# Letters and symbols by category, yet drawn as nothing.
_BLANKS = frozenset("\u115f\u1160\u2800\u3164\uffa0")
# The marks that all scripts share. A script's own, as in Thai or Devanagari, are part of its spelling.
_SHARED_MARK = re.compile(
    "[\u0300-\u036f\u180b-\u180f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\u3099\u309a"
    "\ufe00-\ufe0f\ufe20-\ufe2f\U000e0100-\U000e01ef]"
)
_FAILED_CHECK = re.compile(r"Check '.{0,300}?' failed at \S*?([\w.]+:\d+):")
_WINDOWS_CRASHES = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC0000094: "division by zero",
    0xC00000FD: "stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "abort",
    0xE06D7363: "uncaught C++ exception",
}
_CONTEXT_ITEMS, _SHOWN_ITEMS = 2, 8
_CONTEXT_CHARACTERS, _SHOWN_CHARACTERS = 12, 48


def visible(text: str) -> str:
    r"""One line, with escapes for invisible characters and for accents that could pass as part of a letter.

    >>> print(visible("a\u200b\n"))
    a\u200b\n
    """
    return "".join(ascii(character)[1:-1] if _is_hidden(character) else character for character in text)


def _is_hidden(character: str) -> bool:
    return not character.isprintable() or character in _BLANKS or bool(_SHARED_MARK.match(character))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quote(text: str | bytes, limit: int = 80) -> str:
    if isinstance(text, bytes):
        try:
            text = text.decode()
        except UnicodeDecodeError:
            return clip(repr(text), limit)
    return f'"{escaped(text, limit)}"'


def escaped(text: str, limit: int = 80) -> str:
    """As it stands between quotes."""
    return visible(clip(text, limit).replace("\\", "\\\\").replace('"', '\\"'))


def show(value: Any) -> str:
    """A value as it appears in a sentence."""
    if isinstance(value, (str, bytes)):
        return quote(value)
    if isinstance(value, (list, tuple)):
        return _window(value, 0)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{visible(str(key))}: {show(item)}" for key, item in value.items()) + "}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return visible(str(value))


def first_difference(left: Sequence[Any], right: Sequence[Any]) -> int | None:
    for index, (one, other) in enumerate(zip(left, right, strict=False)):
        if one != other:
            return index
    return None if len(left) == len(right) else min(len(left), len(right))


def contrast(expected: Any, actual: Any) -> tuple[str, str]:
    """Both values, each shown around their first difference."""
    if not all(isinstance(value, (str, bytes, list, tuple)) for value in (expected, actual)):
        return show(expected), show(actual)
    index = first_difference(expected, actual) or 0
    if isinstance(expected, (list, tuple)) and len(expected) == len(actual) == 1:
        return contrast(expected[0], actual[0])
    one, other = _window(expected, index), _window(actual, index)
    if points := _lookalikes(expected, actual):
        return f"{one} ({points[0]})", f"{other} ({points[1]})"
    return one, other


def sides_of(expected: Any, actual: Any) -> ShownSides | None:
    """What `contrast` shows, in pieces. None unless both are lists, or both are texts.

    >>> sides_of(["a", "b"], ["a", 7])
    ShownSides(expected=['a', 'b'], actual=['a', '7'], are_items=True, starts_late=False)
    """
    if all(isinstance(value, (list, tuple)) for value in (expected, actual)):
        if len(expected) == len(actual) == 1:
            return sides_of(expected[0], actual[0])
        start = _start(max(expected, actual, key=len), first_difference(expected, actual) or 0)
        return ShownSides(_items(expected[start:]), _items(actual[start:]), are_items=True, starts_late=start > 0)
    if not all(isinstance(value, (str, bytes)) for value in (expected, actual)):
        return None
    texts = [each.decode(errors="backslashreplace") if isinstance(each, bytes) else each for each in (expected, actual)]
    index = first_difference(*texts) or 0
    start = _start(max(texts, key=len), index)
    one, other = ([*map(escaped, clip(text[start:], _SHOWN_CHARACTERS))] for text in texts)
    if points := _lookalikes(*(text[start : start + _SHOWN_CHARACTERS - 1] for text in texts)):
        one[index - start] += f"({points[0]})"
        other[index - start] += f"({points[1]})"
    return ShownSides(['"', *one, '"'], ['"', *other, '"'], are_items=False, starts_late=start > 0)


def _items(values: Sequence[Any]) -> list[str]:
    items = [escaped(value) if value and isinstance(value, str) else show(value) for value in values[:_SHOWN_ITEMS]]
    if len(values) > _SHOWN_ITEMS:
        items.append("…")
    return items


def _lookalikes(expected: Any, actual: Any) -> list[str]:
    """The code points where two texts part, if they can look the same, as the micro sign and mu do."""
    texts = [value.decode(errors="replace") if isinstance(value, bytes) else value for value in (expected, actual)]
    if not all(isinstance(text, str) for text in texts):
        return []
    pair = next(((left, right) for left, right in zip(*texts, strict=False) if left != right), ())
    if all(unicodedata.category(each)[0] in "LM" and not each.isascii() for each in pair):
        return [f"U+{ord(each):04X}" for each in pair]
    return []


def _start(values: Sequence[Any], index: int) -> int:
    """Where to begin showing a text or a list, so that `index` is seen."""
    if isinstance(values, str):
        return max(0, index - _CONTEXT_CHARACTERS) if len(values) > _SHOWN_CHARACTERS else 0
    return max(0, index - _CONTEXT_ITEMS) if len(values) > _SHOWN_ITEMS else 0


def _window(values: Sequence[Any], index: int) -> str:
    if isinstance(values, bytes):
        return _window(values.decode(errors="backslashreplace"), len(values[:index].decode(errors="ignore")))
    start = _start(values, index)
    if isinstance(values, str):
        return ("…" if start else "") + quote(values[start:], _SHOWN_CHARACTERS)
    items = [show(value) for value in values[start : start + _SHOWN_ITEMS]]
    if start:
        items.insert(0, "…")
    if len(values) > start + _SHOWN_ITEMS:
        items.append("…")
    return f"[{', '.join(items)}]"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    """For example "Thai, Lao and 3 more"."""
    shown = [*names[:most], *([f"{len(names) - most} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def spans_of(points: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    ordered = sorted(points)
    starts = [place for place in range(1, len(ordered)) if ordered[place] != ordered[place - 1] + 1]
    bounds = itertools.pairwise([0, *starts, len(ordered)] if ordered else [])
    return [(ordered[start], ordered[stop - 1]) for start, stop in bounds]


def code_point_ranges(points: Sequence[int]) -> list[str]:
    return [f"U+{first:04X}" + (f"-U+{last:04X}" if last > first else "") for first, last in spans_of(points)]


def points_of(span: str) -> range:
    """The reverse, for one range.

    >>> points_of("U+0041-U+005A")
    range(65, 91)
    """
    bounds = [int(bound[2:], 16) for bound in span.split("-")]
    return range(bounds[0], bounds[-1] + 1)


def error_text(error: BaseException | str, limit: int = 300) -> str:
    """An error on one line, without the frames that OpenVINO wraps around an op's own message."""
    lines = [line.strip() for line in str(error).splitlines()]
    message = " ".join(line for line in lines if line and not line.startswith("Exception from src/"))
    message = _FAILED_CHECK.sub(r"\1:", message)
    prefix = "" if isinstance(error, str) else f"{type(error).__name__}: "
    return visible(clip(prefix + message, limit))


def describe_exit(code: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(-code).name
    return _WINDOWS_CRASHES.get(code, f"exit code {code}")


def shell_command(words: Sequence[object]) -> str:
    """A command to paste into this platform's shell, which on Windows is cmd.exe. Each word arrives as it is."""
    spell = _for_cmd if sys.platform == "win32" else shlex.quote
    return " ".join(spell(str(word)) for word in words)


def _for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    spelled = ""
    # Quotes do not stop cmd.exe from expanding %NAME%, nor PowerShell from running $(…), so these go outside them.
    for part in filter(None, re.split("([%$])", word)):
        if part in "%$":
            spelled += f"^{part}"
        else:
            # The program itself reads backslashes before a quote as escapes.
            spelled += '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", part).replace('"', '""') + '"'
    return spelled or '""'
