"""Colour and progress for a terminal. Piped output is the plain text alone."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import click

from tokenizer_diagnostics.reports.report import Result
from tokenizer_diagnostics.tools.trace import TraceResult
from tokenizer_diagnostics.workers.monitor import Monitor, monitored
from tokenizer_probe.wording import visible

from .plain_text import lines_of
from .plain_text.diagnosis import stage_title, trace_summary

_PIECE_COLOURS = ("black on bright_cyan", "black on bright_yellow", "black on bright_green", "black on bright_magenta")
_HIGHLIGHTS = {
    r"^#{2,3} .*": "bold",
    r"^- [\w ]+:": "cyan",
    r"(?<=^- expected:).*|(?<=^- status: )match|(?<=^- fixed: )true": "green",
    r"(?<=^- actual:).*|(?<=^- status: )diverges|(?<=^- fixed: )false|(?<=^- problem:).*": "red",
    r"(?<=^- root_cause_location:).*|(?<=^- input:).*|(?<=^- source:).*|\(inferred\)|inconclusive": "bold yellow",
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


def show(result: Result) -> None:
    if not sys.stdout.isatty():
        click.echo("\n".join(lines_of(result)).lstrip("\n"))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    if isinstance(result, TraceResult):
        console.print(_side_by_side(result))
    for line in trace_summary(result) if isinstance(result, TraceResult) else lines_of(result):
        text = Text(line)
        for pattern, style in _HIGHLIGHTS.items():
            text.highlight_regex(pattern, style)
        console.print(text, soft_wrap=True)


def _side_by_side(result: TraceResult) -> Any:
    from rich.table import Table
    from rich.text import Text

    def coloured(pieces: list[str] | None, first_difference: int | None) -> Text:
        text = Text("" if pieces is not None else "not available", overflow="fold")
        for place, (piece, colour) in enumerate(zip(pieces or [], itertools.cycle(_PIECE_COLOURS))):
            text.append(visible(piece).replace(" ", "·"), "bold white on red" if place == first_difference else colour)
            text.append(" ")
        return text

    table = Table("stage", "original", "converted", show_lines=True)
    for values in result.stages:
        title = Text(stage_title(result, values), "bold red" if values.stage == result.diverges_at else "")
        table.add_row(title, *(coloured(side, values.first_difference) for side in (values.original, values.converted)))
    return table
