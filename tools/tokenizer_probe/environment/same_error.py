"""Whether what a user's program printed holds an error that was raised here. No message is known in advance."""

from __future__ import annotations

import contextlib
import re
import signal

from ..support.wording import describe_exit

_PATH = re.compile(r"""\S*[/\\]\S*""")
_FILE = re.compile(r"\w+\.(?:xml|bin|json|jinja)\b")
# OpenVINO wraps a message in the places of its own source that it passed through, which differ between builds.
_FRAME = re.compile(r"(?:Exception from|Check '.*' failed at) \S+")
_OUR_PREFIX = re.compile(r"^\w*(?:Error|Exception): ")
_SHARE_IN_COMMON = 0.75
_FEWEST_LETTERS = 8


def _letters(text: str) -> str:
    """A paste is wrapped, indented, escaped and coloured, and the numbers of lines and nodes vary."""
    return "".join(filter(str.isalpha, re.sub(r"\[[\d;]*m", "", text))).lower()


def holds_error(printed: str, message: str, of_any_file: bool = False) -> bool:
    """
    >>> [holds_error(f"No layer {name}_2 in C:/there/a.xml", "No layer Owl_7 in /a.xml") for name in ("Owl", "Bat")]
    [True, False]
    """
    theirs, message = _letters(printed), _FRAME.sub("\n", _OUR_PREFIX.sub("", message))
    files = {name for path in _PATH.findall(message) for name in _FILE.findall(path)}
    parts = set(filter(None, map(_letters, re.split(r"\n|: |…", _PATH.sub("\n", message)))))
    in_common = sum(len(part) for part in parts if part in theirs)
    names_the_files = of_any_file or all(_letters(name) in theirs for name in files)
    return names_the_files and in_common >= max(_SHARE_IN_COMMON * sum(map(len, parts)), _FEWEST_LETTERS)


def holds_crash(printed: str, exit_code: int) -> bool:
    """A shell names the signal, or gives its number. Windows gives a code of its own, in one of three ways.

    >>> [holds_crash(each, -11) for each in ("Segmentation fault (core dumped)", "exit code 139", "line 139, in run")]
    [True, True, False]
    """
    names = [describe_exit(exit_code)]
    numbers = [exit_code, 128 - exit_code] if exit_code < 0 else [exit_code, exit_code - 2**32]
    if exit_code < 0:
        with contextlib.suppress(ValueError):
            names.append((signal.strsignal(-exit_code) or "").partition(":")[0])
    else:
        names.append(f"0x{exit_code:08x}")
    by_name = any(name.lower() in printed.lower() for name in names if name)
    by_number = any(re.search(rf"(?i)(code|status|exit\w*)\W{{0,3}}{each}\b", printed) for each in numbers)
    return by_name or by_number
