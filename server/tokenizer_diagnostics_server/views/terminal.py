"""What a terminal shows: progress, and a result as one screen or in full. Piped output is the plain text alone."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import Any

import click

from tokenizer_diagnostics.results.report import Result
from tokenizer_diagnostics.workers.monitor import Monitor, monitored
from tokenizer_probe.records import CONVERTER_FLAGS
from tokenizer_probe.support.wording import first_difference, shell_command, visible

from ..tools import TOOLS
from .plain_text import lines_of
from .screens import Entry, Given, Screen, screen_of

_PROGRAM = "tokenizer-diagnostics"
_HEIGHT, _CONTEXT = 23, 10
_COLOURS = ("green", "red", "yellow")
_HIGHLIGHTS = {
    r"^#{2,3} .*": "bold",
    r"^- [\w ]+:": "cyan",
    r"(?<=^- expected:).*|(?<=^- status: )match|(?<=^- fixed: )true": "green",
    r"(?<=^- actual:).*|(?<=^- status: )diverges|(?<=^- fixed: )false|(?<=^- problem:).*": "red",
}
# What is said to an agent, and how a person would have it. Arguments and tools are found by their names.
_FOR_A_PERSON = {
    r"Tell the user: t": "T",
    r"Ask the user where theirs is, and pass it": "Pass yours",
    r"(?:tokenizer-fix-(?:python|cpp)|a fix skill)": "whoever fixes the converter",
    r"\b([Cc])all(?= again| diagnose| verify_fix)": lambda found: "Run" if found[1] == "C" else "run",
    r"\b(?:other_)?findings has": "There is also",
    r"\bdepth=deep": "--depth deep",
    r"\bmodel_id\b": "MODEL",
    r",? or use the command line": "",
}


@contextlib.contextmanager
def progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status, monitored(Monitor(lambda text: status.update(Text(text)))):
        yield


def for_a_person(text: str) -> str:
    """Our sentences, with commands and flags for the names of tools and arguments. What they quote stays as it is."""
    arguments = {name for tool in TOOLS.values() for name in tool.arguments.model_fields} - {*CONVERTER_FLAGS}

    def spelled(found: re.Match[str]) -> str:
        name = found[0].strip("`")
        return "--" * (name in arguments) + name.replace("_", "-") if name in {*arguments, *TOOLS} else found[0]

    parts = re.split(r'("(?:\\.|[^"\\])*")', text)
    for place in range(0, len(parts), 2):
        for pattern, words in _FOR_A_PERSON.items():
            parts[place] = re.sub(pattern, words, parts[place])  # type: ignore[call-overload]
        parts[place] = re.sub(r"`\w+`|(?<![\w/\\.=-])[a-z]+(?:_[a-z]+)+(?![\w/\\=]|\.\w)", spelled, parts[place])
    return "".join(parts)


def show(result: Result, given: Given, verbose: bool) -> None:
    if not sys.stdout.isatty():
        click.echo("\n".join(lines_of(result)).lstrip("\n"))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    if not verbose:
        lines = lay_out(screen_of(result, given), _COLOURS[result.exit_code()], console)
    else:
        lines = [Text(for_a_person(line) if line.startswith("- next_step") else line) for line in lines_of(result)]
        for line in lines:
            for pattern, style in _HIGHLIGHTS.items():
                line.highlight_regex(pattern, style)
    for line in lines:
        console.print(line, soft_wrap=True)  # A command stays one line, to be pasted.


def lay_out(screen: Screen, colour: str, console: Any) -> list[Any]:
    """Gives up the details of the last entries, then the last entries and notes, until it fits."""
    from rich.text import Text

    def wrapped(text: str, style: str = "", indent: int = 0) -> list[Any]:
        lines = Text(visible(text), style).wrap(console, console.width - indent)
        return [Text(" " * indent) + line[: len(line.plain.rstrip())] for line in lines if line.plain]

    top = [*wrapped(screen.verdict, f"bold {colour}"), *wrapped(for_a_person(screen.said)), Text()]
    bottom = [Text(), *wrapped(f"{screen.totals} --verbose shows all.".strip(), "dim")]
    for words, command in screen.steps:
        bottom += wrapped(for_a_person(words))
        bottom += [Text(f"  {visible(_spelled(command))}", "bold")] if command else []
    headings = [wrapped(entry.heading, "bold") for entry in screen.entries]
    details = [
        [line for each in entry.details for line in wrapped(for_a_person(each), indent=3)[:4]]
        + _values(entry, console.width)
        for entry in screen.entries
    ]
    notes = [wrapped(f"Note: {for_a_person(note)}", "yellow") for note in screen.notes]
    room = _HEIGHT - len(top) - sum(1 + (line.cell_len - 1) // console.width if line else 1 for line in bottom)
    left_out = 0
    while sum(map(len, [*headings, *details, *notes])) + bool(left_out) > room:
        if sum(map(bool, details)) > 1:
            details.pop()
        elif len(headings) > 3 or len(notes) > 1:
            (headings if len(headings) > 3 else notes).pop()
            left_out += 1
        else:
            break
    details += [[]] * len(headings)
    middle = [line for heading, its in zip(headings, details, strict=False) for line in (*heading, *its)]
    middle += [line for note in notes for line in note] + [Text(f"… and {left_out} more")] * bool(left_out)
    return top + middle + bottom[not middle :]


def _values(entry: Entry, width: int) -> list[Any]:
    """Both sides from just before their difference, which is between « and »."""
    from rich.text import Text

    lines = [Text.assemble(("   input     ", "dim"), visible(entry.shown_on))] if entry.shown_on else []
    if entry.sides:
        one, other = entry.sides
        start = first_difference(one, other) or 0
        same_end = first_difference(one[start:][::-1], other[start:][::-1]) or 0
        first = max(0, start - (2 if entry.joiner else _CONTEXT))
        for name, side, colour in (("original ", one, "green"), ("converted", other, "red")):
            line = Text.assemble((f"   {name} ", "dim"), "…" * bool(first))
            stop = len(side) - same_end
            for place in range(first, len(side) + (start == len(side))):
                marked = "«" * (place == start) + "»" * (place == start == stop) + "".join(side[place : place + 1])
                piece = Text(visible(marked + "»" * (start <= place == stop - 1)), colour * (start <= place < stop))
                if place > start and line.cell_len + piece.cell_len > width - 4:
                    line.append(entry.joiner + "…" + "»" * (place < stop))
                    break
                line += Text(entry.joiner * (place > first)) + piece
            lines.append(line)
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _spelled(command: list[str]) -> str:
    """With this program as the shell will find it."""
    if command[0] == _PROGRAM and not shutil.which(_PROGRAM):
        is_module = sys.argv[0].endswith(".py")
        command = [
            *([sys.executable, "-m", "tokenizer_diagnostics_server"] if is_module else [os.path.abspath(sys.argv[0])]),
            *command[1:],
        ]
    return shell_command(command)
