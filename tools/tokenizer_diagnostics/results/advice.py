"""A result's notes and next steps as data, and the strings that are published of them."""

import itertools
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tokenizer_probe.records import Note

_KEPT = {
    "nothing": "",
    "model": " with the same model and options",
    "inputs": " with the same model, options and inputs",
}


@dataclass(frozen=True)
class Step:
    """What to do next. With a `tool`, `why` leads up to the call and has no full stop; with none, it says it all."""

    why: str
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    # What the call repeats of the one that was just made. "model" includes the options, and "inputs" includes both.
    keeps: Literal["nothing", "model", "inputs"] = "model"
    # A shell's command that is none of our tools.
    command: str = ""

    def as_a_call(self) -> str:
        """For MCP, JSON and Python."""
        if self.tool is None:
            return f"{self.why} {self.command}".strip()
        if self.tool == "handoff":  # Over MCP that is no tool, but a prompt for each fixer.
            return f"{self.why}, hand the saved report to tokenizer-fix-{self.arguments['fixer']}."
        as_json = json.JSONEncoder(ensure_ascii=False, default=os.fspath).encode
        given = ", ".join(f"{name}={as_json(value)}" for name, value in self.arguments.items())
        call = f"{self.tool}({given})" if given else self.tool
        return f"{self.why}, call {call}{_KEPT[self.keeps]}."


@dataclass(frozen=True)
class Advice:
    """What `notes` and `next_step` were made from. No file holds it, so it is no part of a result's equality."""

    notes: list[Note] = field(default_factory=list, compare=False)
    steps: list[Step] = field(default_factory=list, compare=False)


def advice_fields(notes: Iterable[Note] | None = None, steps: Sequence[Step] | None = None) -> dict[str, Any]:
    """For a result's constructor. Grave notes come first."""
    ordered = sorted(notes or (), key=lambda note: not note.is_grave)
    fields: dict[str, Any] = {"advice": Advice(ordered, list(steps or ()))}
    if notes is not None:
        fields["notes"] = [note.text for note in ordered]
    if steps is not None:
        fields["next_step"] = " ".join(step.as_a_call() for step in steps)
    return fields


def unused_name(folder: Path, stem: str, suffix: str = "") -> str:
    """So that a step which is followed as it stands replaces nothing."""
    names = itertools.chain([stem + suffix], (f"{stem}-{number}{suffix}" for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(folder / name))


def repair_step(workspace: Path, keeps: Literal["model", "inputs"] = "model") -> Step:
    return Step("To mend the export", "repair", {"output": unused_name(workspace, "mended")}, keeps)
