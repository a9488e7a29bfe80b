"""What a terminal shows: progress, and a result as one screen or in full. Piped output is the plain text alone."""

import contextlib
import sys
from collections.abc import Iterator

import click

from tokenizer_diagnostics.results.report import Result
from tokenizer_diagnostics.showing.screens import Given, screen_of
from tokenizer_diagnostics.workers.monitor import Monitor, monitored

from .commands import in_one_line, spelled
from .plain_text import lines_of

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

    from tokenizer_diagnostics.showing.layout import lay_out

    console = Console(highlight=False)
    if not verbose:
        screen = screen_of(result, given)
        steps = [spelled(step, given) for step in screen.steps]
        lines = lay_out(screen, steps, "--verbose shows all.", result.exit_code(), console)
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
