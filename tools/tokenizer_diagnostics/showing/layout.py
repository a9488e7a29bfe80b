"""Fits a `Screen` into 23 lines."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from tokenizer_probe.records import ShownSides
from tokenizer_probe.support.wording import first_difference, visible

from ..results.report import Result
from .screens import Entry, Screen, screen_of

_HEIGHT, _CONTEXT, _INDENT = 23, 10, 3
_FEWEST_ENTRIES = 3
_COLOURS = ("green", "red", "yellow")


def at_a_prompt(result: Result) -> str:
    screen = screen_of(result, {})
    steps = [(step.as_a_call(), "") for step in screen.steps]
    lines = lay_out(screen, steps, ".model_dump() gives all.", result.exit_code(), Console(width=80))
    return "\n".join(line.plain for line in lines)


def lay_out(screen: Screen, steps: list[tuple[str, str]], more: str, exit_code: int, console: Console) -> list[Text]:
    """`steps` are the screen's as this reader takes them: the words, and a command if there is one."""
    top = _wrapped(console, screen.verdict, f"bold {_COLOURS[exit_code]}")
    top += [*_wrapped(console, screen.said), Text()]
    bottom = [Text(), *_wrapped(console, f"{screen.totals} {more}".strip(), "dim")]
    for words, command in steps:
        bottom += _wrapped(console, words)
        if command:
            bottom.append(Text(f"  {visible(command)}", "bold"))
    room = _HEIGHT - len(top)
    room -= sum(1 + (line.cell_len - 1) // console.width if line else 1 for line in bottom)
    middle = _fitted(screen, room, console)
    return top + middle + bottom if middle else top + bottom[1:]


def _fitted(screen: Screen, room: int, console: Console) -> list[Text]:
    """Shortens the last entries, then gives up the last entries and notes. Grave notes always stay."""
    entries = [_whole(entry, console) for entry in screen.entries]
    grave, notes = [], []
    for note in screen.notes:
        if note.is_grave:
            grave += _wrapped(console, f"Note: {note.text}", "bold yellow")
        else:
            notes.append(_wrapped(console, f"Note: {note.text}", "yellow"))
    fewest_notes = 0 if grave else 1
    whole, left_out = len(entries), 0
    while sum(map(len, [*entries, grave, *notes])) + bool(left_out) > room:
        if any(entry.details or entry.sides for entry in screen.entries[: max(whole - 1, 0)]):
            whole -= 1
            entries[whole] = _shortened(screen.entries[whole], console)
            continue
        if len(entries) > _FEWEST_ENTRIES:
            entries.pop()
        elif len(notes) > fewest_notes:
            notes.pop()
        elif len(entries) > whole:
            entries.pop()
        else:
            break
        left_out += 1
    lines = [line for part in (*entries, grave, *notes) for line in part]
    return [*lines, Text(f"… and {left_out} more")] if left_out else lines


def _whole(entry: Entry, console: Console) -> list[Text]:
    details = [line for each in entry.details for line in _wrapped(console, each, indent=_INDENT)[:4]]
    details += _values(entry, console.width)
    return _wrapped(console, entry.heading, "bold") + details if details else _shortened(entry, console)


def _shortened(entry: Entry, console: Console) -> list[Text]:
    brief = _wrapped(console, entry.brief, indent=_INDENT)
    if len(brief) > 1:
        brief[0].truncate(console.width - 1)
        brief[0].append("…")
    return _wrapped(console, entry.heading, "bold") + brief[:1]


def _wrapped(console: Console, text: str, style: str = "", indent: int = 0) -> list[Text]:
    lines = Text(visible(text), style).wrap(console, console.width - indent)
    return [Text(" " * indent) + line[: len(line.plain.rstrip())] for line in lines if line.plain]


def _values(entry: Entry, width: int) -> list[Text]:
    """Both sides from just before their difference, which is between « and »."""
    lines = [Text.assemble(("   input     ", "dim"), visible(entry.shown_on))] if entry.shown_on else []
    if entry.sides:
        lines += _side_by_side(entry.sides, width)
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _side_by_side(sides: ShownSides, width: int) -> Iterator[Text]:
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
