"""What a terminal shows: progress, and a result as one screen or in full. Piped output is the plain text alone."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import click

from tokenizer_diagnostics.results.report import Result
from tokenizer_diagnostics.workers.monitor import Monitor, monitored
from tokenizer_probe.records import ShownSides
from tokenizer_probe.support.wording import first_difference, visible

from .commands import Given, in_one_line
from .plain_text import lines_of
from .screens import Entry, Screen, screen_of

_HEIGHT, _CONTEXT = 23, 10
_COLOURS = ("green", "red", "yellow")
_HIGHLIGHTS = {
    r"^#{2,3} .*": "bold",
    r"^- [\w ]+:": "cyan",
    r"(?<=^- expected:).*|(?<=^- status: )match|(?<=^- fixed: )true": "green",
    r"(?<=^- actual:).*|(?<=^- status: )diverges|(?<=^- fixed: )false|(?<=^- problem:).*": "red",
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


def show(result: Result, given: Given, verbose: bool) -> None:
    if not sys.stdout.isatty():
        click.echo("\n".join(_in_full(result, given)).lstrip("\n"))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    if not verbose:
        lines = lay_out(screen_of(result, given), _COLOURS[result.exit_code()], console)
    else:
        lines = [Text(line) for line in _in_full(result, given)]
        for line in lines:
            for pattern, style in _HIGHLIGHTS.items():
                line.highlight_regex(pattern, style)
    for line in lines:
        console.print(line, soft_wrap=True)  # A command stays one line, to be pasted.


def _in_full(result: Result, given: Given) -> list[str]:
    if result.advice.steps:
        result = result.model_copy(update={"next_step": in_one_line(result.advice.steps, given)})
    return lines_of(result)


def lay_out(screen: Screen, colour: str, console: Any) -> list[Any]:
    """Gives up the details of the last entries, then the last entries and notes, until it fits. Grave notes stay whole,
    even if it then does not."""
    from rich.text import Text

    def wrapped(text: str, style: str = "", indent: int = 0) -> list[Any]:
        lines = Text(visible(text), style).wrap(console, console.width - indent)
        return [Text(" " * indent) + line[: len(line.plain.rstrip())] for line in lines if line.plain]

    top = [*wrapped(screen.verdict, f"bold {colour}"), *wrapped(screen.said), Text()]
    bottom = [Text(), *wrapped(f"{screen.totals} --verbose shows all.".strip(), "dim")]
    for words, command in screen.steps:
        bottom += wrapped(words)
        if command:
            bottom.append(Text(f"  {visible(command)}", "bold"))
    headings = [wrapped(entry.heading, "bold") for entry in screen.entries]
    details = [
        [line for each in entry.details for line in wrapped(each, indent=3)[:4]] + _values(entry, console.width)
        for entry in screen.entries
    ]
    grave, notes = [], []
    for note in screen.notes:
        if note.is_grave:
            grave += wrapped(f"Note: {note.text}", "bold yellow")
        else:
            notes.append(wrapped(f"Note: {note.text}", "yellow"))
    room = _HEIGHT - len(top) - len(grave)
    room -= sum(1 + (line.cell_len - 1) // console.width if line else 1 for line in bottom)
    fewest_notes = 0 if grave else 1
    left_out = 0
    while sum(map(len, [*headings, *details, *notes])) + bool(left_out) > room:
        if sum(map(bool, details)) > 1:
            details.pop()
        elif len(headings) > 3 or len(notes) > fewest_notes:
            (headings if len(headings) > 3 else notes).pop()
            left_out += 1
        else:
            break
    details += [[]] * len(headings)
    middle = [line for heading, its in zip(headings, details, strict=False) for line in (*heading, *its)]
    middle += grave + [line for note in notes for line in note]
    if left_out:
        middle.append(Text(f"… and {left_out} more"))
    return top + middle + bottom if middle else top + bottom[1:]


def _values(entry: Entry, width: int) -> list[Any]:
    """Both sides from just before their difference, which is between « and »."""
    from rich.text import Text

    lines = [Text.assemble(("   input     ", "dim"), visible(entry.shown_on))] if entry.shown_on else []
    if entry.sides:
        lines += _side_by_side(entry.sides, width)
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _side_by_side(sides: ShownSides, width: int) -> Iterator[Any]:
    from rich.text import Text

    one, other = sides.expected, sides.actual
    joiner, context = (" ", 2) if sides.are_items else ("", _CONTEXT)
    start = first_difference(one, other) or 0
    same_end = first_difference(one[start:][::-1], other[start:][::-1]) or 0
    first = max(0, start - context)
    for name, side, colour in (("original ", one, "green"), ("converted", other, "red")):
        line = Text.assemble((f"   {name} ", "dim"))
        if first or sides.starts_late:
            line.append("…")
        stop = len(side) - same_end
        # A side that ends where the other goes on still needs a place for the marks.
        for place, text in enumerate([*side, ""][first : max(len(side), start + 1)], first):
            differs = start <= place < stop
            if sides.are_items:
                text = text.replace(" ", "·")
            if place == start:
                text = f"«{text}" if differs else f"«»{text}"
            if differs and place == stop - 1:
                text += "»"
            piece = Text(visible(text), colour if differs else "")
            if place > start and line.cell_len + piece.cell_len > width - 4:
                line.append(f"{joiner}…»" if differs else f"{joiner}…")
                break
            if place > first:
                line.append(joiner)
            line += piece
        yield line
