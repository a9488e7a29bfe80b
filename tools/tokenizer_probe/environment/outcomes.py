"""Runs `engine.programs` in some interpreter, and tells what became of each step."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from ..engine.ops import Failure
from ..engine.programs import Program, StepName
from ..engine.runner import LAUNCHER
from ..records import Packages
from ..support import channel, machine
from ..support.wording import describe_exit, error_text

# Enough for the largest tokenizers on a busy machine.
_SECONDS = 40


@dataclass(frozen=True)
class Raised:
    """All that a step printed as it failed. `exit_code` is set if it ended the process."""

    said: str
    failure: Failure
    exit_code: int | None = None


@dataclass
class Outcomes:
    packages: Packages = field(default_factory=Packages)
    passed: set[StepName] = field(default_factory=set)
    failed: dict[StepName, Raised] = field(default_factory=dict)

    def first_of(self, *steps: StepName) -> StepName | None:
        return next((step for step in steps if step in self.failed), None)


def run_programs(
    python: str,
    folder: Path | None,
    programs: Sequence[Program] = get_args(Program),
    variables: Mapping[str, str] | None = None,
) -> Outcomes:
    outcomes = Outcomes()
    commands = [
        [python, str(LAUNCHER), "engine.programs", each, *([str(folder)] if folder else [])] for each in programs
    ]
    with ThreadPoolExecutor() as pool:
        for printed, log, code in pool.map(lambda command: _run(command, variables), commands):
            _enter(outcomes, printed, log, code)
    for raised in outcomes.failed.values():
        if machine.refusal_in(raised.said) or raised.failure.is_out_of_memory or _was_killed(raised):
            raise machine.MachineError(raised.failure.message)
    return outcomes


def _was_killed(raised: Raised) -> bool:
    return raised.exit_code is not None and describe_exit(raised.exit_code) == "SIGKILL"


def _run(command: list[str], variables: Mapping[str, str] | None) -> tuple[bytes, bytes, int | None]:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=variables, timeout=_SECONDS, check=False
        )
    except subprocess.TimeoutExpired as late:
        return late.stdout or b"", late.stderr or b"", None
    return done.stdout, done.stderr, done.returncode


def _enter(outcomes: Outcomes, printed: bytes, log: bytes, code: int | None) -> None:
    """A step that was still running at the time limit has neither passed nor failed."""
    step: StepName | None = None
    messages = (line.partition(channel.MARK)[2] for line in printed.splitlines() if channel.MARK in line)
    for event, value in map(json.loads, messages):
        if event == "packages":
            outcomes.packages = Packages(**value)
        elif event == "started":
            step = value
        elif event == "passed" and step:
            outcomes.passed.add(step)
            step = None
        elif event == "raised" and step:
            kind, said = value
            outcomes.failed[step] = Raised(said, Failure("exception", f"{kind}: {error_text(said, 500)}"))
            step = None
    if step and code is not None:
        last_words = "\n".join(log.decode(errors="replace").strip().splitlines()[-3:])
        saying = f", last saying: {error_text(last_words)}" if last_words else ""
        crash = Failure("crash", f"the process died ({describe_exit(code)}){saying}")
        outcomes.failed[step] = Raised(last_words, crash, code)
