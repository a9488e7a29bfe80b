"""Spells a next step as a command that can be pasted."""

import os
import shutil
import sys
from typing import Any

from tokenizer_diagnostics.calls.command import command_for
from tokenizer_diagnostics.request import SHARED, Request, validate
from tokenizer_diagnostics.results.advice import Step
from tokenizer_diagnostics.showing.screens import Given
from tokenizer_probe.support.wording import shell_command, visible

_PROGRAM = "tokenizer-diagnostics"
_INPUTS = ("texts", "texts_file", "data", "column", "pair_column", "failure_types", "failing_categories", "depth")
# What these hold is not what was typed.
_CANNOT_BE_REPEATED = {"checker_output", "error", "chats", "ids", "pairs"}


def spelled(step: Step, given: Given) -> tuple[str, str]:
    """The words, and the command if there is one."""
    if step.tool is None:
        return step.why, step.command
    own = dict(step.arguments)
    if step.keeps == "nothing":
        words = [_PROGRAM, step.tool.replace("_", "-"), own.pop("report"), *_flags(own)]
    elif step.keeps == "inputs" and (given.keys() & _CANNOT_BE_REPEATED or _has_hidden_characters(given)):
        return f"{step.why}, add {shell_command(_flags(own))} to the same command.", ""
    else:
        names = ["model_id", "exported", *SHARED]
        if step.tool in ("diagnose", "audit", "repair"):
            names.append("runtime")
        if step.keeps == "inputs":
            names += _INPUTS
        kept = {name: given[name] for name in names if name in given}
        of_a_request = {name: kept.pop(name) for name in Request.model_fields if name in kept}
        words = command_for(step.tool, validate(Request, of_a_request), **kept | own)
    return f"{step.why}:", shell_command([*_program(), *words[1:]])


def _has_hidden_characters(given: Given) -> bool:
    """They are printed as escapes, so the command would be about another text."""
    return any(visible(text) != text for text in given.get("texts", ()))


def in_one_line(steps: list[Step], given: Given) -> str:
    """For the plain text, which is Markdown."""
    parts = [spelled(step, given) for step in steps]
    return " ".join(f"{words} `{command}`" if command else words for words, command in parts)


def _flags(arguments: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in arguments.items():
        flag = f"--{name.replace('_', '-')}"
        flags += (
            [flag] if value is True else [f"{flag}={each}" for each in (value if isinstance(value, list) else [value])]
        )
    return flags


def _program() -> list[str]:
    """This program, as the shell will find it."""
    if shutil.which(_PROGRAM):
        return [_PROGRAM]
    if sys.argv[0].endswith(".py"):
        return [sys.executable, "-m", "tokenizer_diagnostics_server"]
    return [os.path.abspath(sys.argv[0])]
