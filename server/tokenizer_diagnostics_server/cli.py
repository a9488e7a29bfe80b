"""The command-line door."""

import json
import os
import re
import secrets
import sys
from pathlib import Path
from typing import Any, BinaryIO

import click

from tokenizer_diagnostics import DiagnosisError, handoff
from tokenizer_diagnostics.calls.command import NEGATIVES
from tokenizer_diagnostics.inputs.files import locate
from tokenizer_diagnostics.packaged import install_skill
from tokenizer_diagnostics.request import MAX_LOG_CHARACTERS
from tokenizer_diagnostics.words.inline import fit
from tokenizer_probe.support.wording import error_text, visible

from .tools import TOOLS, Tool
from .views import terminal

_SINGULARS = {
    "texts": "text",
    "pairs": "pair",
    "chats": "chat",
    "failure_types": "failure-type",
    "failing_categories": "failing-category",
    "special_tokens": "special-token",
}
_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": float}
_TOKEN_VARIABLE = "TOKENIZER_DIAGNOSTICS_TOKEN"


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would keep only the last value of a flag that is repeated."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            if isinstance(flag, click.Option) and not flag.multiple and not flag.is_flag and given.count(flag) > 1:
                hint = " For several files, pass a folder or a quoted pattern." if flag.name == "data" else ""
                raise click.UsageError(f"{flag.opts[0]} is given more than once, and takes one value.{hint}", ctx)
        return super().parse_args(ctx, args)


class _Commands(click.Group):
    command_class = _Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*(name.replace("_", "-") for name in TOOLS), *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        tool = TOOLS.get(cmd_name.replace("-", "_"))
        return _command(tool) if tool else super().get_command(ctx, cmd_name)


@click.group(cls=_Commands, epilog="Exit codes: 0 a pass, 1 a failure, 2 no verdict or an error.")
@click.version_option(package_name="tokenizer-diagnostics")
def commands() -> None:
    """Show why a tokenizer converted by openvino-tokenizers differs from the original."""
    # Whatever the command, no worker may inherit it: a worker can run a model's own code.
    click.get_current_context().meta[_TOKEN_VARIABLE] = os.environ.pop(_TOKEN_VARIABLE, "").strip()


def flags(name: str, definition: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The spellings that set an argument, and for a switch those that clear it. The checker takes underscores too."""

    def spellings(*words: str) -> list[str]:
        return list(
            dict.fromkeys(f"--{each}" for word in words for each in (word.replace("_", "-"), word.replace("-", "_")))
        )

    if definition["type"] != "boolean":
        return spellings(*filter(None, [_SINGULARS.get(name), name])), []
    return spellings(name), [] if definition.get("default") is False else spellings(NEGATIVES.get(name, f"no_{name}"))


def positional(tool: Tool) -> str | None:
    return next((name for name in ("model_id", "models", "report") if name in tool.arguments.model_fields), None)


def _ids(_: click.Context, parameter: click.Parameter, rows: tuple[str, ...]) -> tuple[list[int], ...]:
    try:
        return tuple([int(item) for item in row.strip().strip("[]").replace(",", " ").split()] for row in rows)
    except ValueError:
        raise click.BadParameter("write a row as numbers, such as 101,7592,102.", param=parameter) from None


def _contents(_: click.Context, parameter: click.Parameter, file: BinaryIO | None) -> str | None:
    if file is None:
        return None
    # A log that was cut off can end inside a character.
    data = file.read(4 * (MAX_LOG_CHARACTERS + 1))
    text = data.decode(json.detect_encoding(data), errors="replace")  # PowerShell saves UTF-16.
    if not text.strip():
        raise click.BadParameter("it is empty. Pass all that was printed, with 2>&1.", param=parameter)
    return text


# The arguments that are not written on the command line as they are in JSON.
_SPECIAL: dict[str, dict[str, Any]] = {
    "ids": {"callback": _ids, "metavar": "ID,ID,…"},
    "pairs": {"nargs": 2, "metavar": "FIRST SECOND"},
    "chats": {"metavar": "JSON"},
    "checker_output": {"type": click.File("rb"), "callback": _contents, "metavar": "FILE|-"},
    "error": {"type": click.File("rb"), "callback": _contents, "metavar": "FILE|-"},
}


def _parameters(name: str, definition: dict[str, Any], required: bool) -> list[click.Parameter]:
    text, item, many = definition.get("description"), definition.get("items", definition), "items" in definition
    (first, *aliases), negatives = flags(name, definition)
    if item["type"] != "boolean":
        settings = _SPECIAL.get(name) or {
            "type": click.Choice(item["enum"]) if "enum" in item else _TYPES[item["type"]]
        }
        shown = f"{text} Repeat it for more." if many else text
        return [click.Option([first, *aliases, name], multiple=many, required=required, help=shown, **settings)]
    switches = [(first, True, text), *((flag, False, f"The opposite of {first}.") for flag in negatives[:1])]
    switches += [(flag, True, None) for flag in aliases] + [(flag, False, None) for flag in negatives[1:]]
    return [
        click.Option(
            [flag, f"{name}__{place}"],
            is_flag=True,
            help=shown,
            hidden=not shown,
            callback=_switch(name, value),
            expose_value=False,
        )
        for place, (flag, value, shown) in enumerate(switches)
    ]


def _command(tool: Tool) -> click.Command:
    schema = tool.input_schema()
    parameters: list[click.Parameter] = []
    for name, definition in schema["properties"].items():
        required = name in schema.get("required", [])
        if name == positional(tool):
            parameters.append(click.Argument([name], required=required, nargs=-1 if "items" in definition else 1))
        else:
            parameters += _parameters(name, definition, required)
    parameters.append(click.Option(["--json", "as_json"], is_flag=True, help="Print the structured result."))
    parameters.append(click.Option(["--verbose"], is_flag=True, help="Print everything, uncut."))

    def run(as_json: bool, verbose: bool, **arguments: Any) -> None:
        given = {name: value for name, value in arguments.items() if value not in ((), None)}
        given |= click.get_current_context().meta.get(__name__, {})
        with terminal.progress():
            whole = tool.call(given)
        if as_json:
            click.echo(json.dumps(whole.model_dump(mode="json") if verbose else fit(whole), separators=(",", ":")))
        else:
            terminal.show(whole, given, verbose)
        sys.exit(whole.exit_code())

    return _Command(
        tool.name.replace("_", "-"),
        callback=run,
        params=parameters,
        help=tool.description,
        short_help=tool.title,
        epilog="Exit codes: 0 {}; 1 {}; 2 {}.".format(*tool.exits),
    )


def _switch(name: str, value: bool) -> Any:
    """Several flags set one argument, which stays unset if none is given."""

    def record(context: click.Context, _: click.Parameter, given: bool) -> None:
        if given and context.meta.setdefault(__name__, {}).setdefault(name, value) != value:
            raise click.UsageError(f"The flags switch {name} both on and off. Keep one of them.", context)

    return record


@commands.command("handoff", short_help="Print the brief for a fix skill")
@click.argument("report")
@click.option("--fixer", type=click.Choice(["python", "cpp"]), help="By default, the one that the report suggests.")
def _handoff(report: str, fixer: Any) -> None:
    """Print the brief for a fix skill, filled from a saved REPORT."""
    click.echo(handoff(report, fixer))


@commands.command("install-skill", short_help="Install the agent skill")
@click.argument("folder", metavar="DIR")
@click.option("--force", is_flag=True, help="Replace another skill of the same name.")
def _install_skill(folder: str, force: bool) -> None:
    """Put the skill in DIR: .claude/skills for Claude Code, .agents/skills for Codex, Cursor and Copilot."""
    click.echo(f"Installed {install_skill(locate(folder, Path()), force)}")


@commands.command("serve", short_help="Start the MCP server")
@click.option("--http", is_flag=True, help="Speak streamable HTTP on 127.0.0.1, at /mcp, in place of stdio.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True, help="The port for --http.")
def _serve(http: bool, port: int) -> None:
    """Start the MCP server.

    Over HTTP, a client must send a bearer token: the one in TOKENIZER_DIAGNOSTICS_TOKEN, or else a new one, which is
    printed.
    """
    if not http and click.get_current_context().get_parameter_source("port") is not click.ParameterSource.DEFAULT:
        raise click.UsageError("--port is for --http. Add that, or leave it out.")
    from .mcp_server import serve_http, serve_stdio  # It takes over a second to import.

    if http:
        serve_http(port, _token(port))
    else:
        serve_stdio()


def _token(port: int) -> str:
    given = click.get_current_context().meta[_TOKEN_VARIABLE]
    if not re.fullmatch("[!-~]*", given):
        raise click.UsageError(f"{_TOKEN_VARIABLE} must be printable ASCII with no spaces. Correct it, or unset it.")
    token = given or secrets.token_urlsafe(32)
    # A token that was given is the user's secret, and this may go to a log.
    shown = f"${_TOKEN_VARIABLE}" if given else token
    click.echo(f"Clients of http://127.0.0.1:{port}/mcp must send this header:", err=True)
    click.echo(f"Authorization: Bearer {shown}", err=True)
    return token


def main() -> None:
    # Windows would write a pipe or a file in its old code page.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    try:
        # On Windows click would expand ~, * and %NAME% in a text, and another text would be diagnosed.
        commands(prog_name="tokenizer-diagnostics", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except click.Abort:
        sys.exit(2)
    except Exception as error:  # Left alone it would exit 1, which means that the sides diverge.
        message = visible(str(error)) if isinstance(error, DiagnosisError) else error_text(error)
        click.echo(f"Error: {message}", err=True)
        sys.exit(2)
