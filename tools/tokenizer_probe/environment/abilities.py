"""Tries what this interpreter can do, for whoever asks about the environment itself."""

from __future__ import annotations

import os
import sys

from ..engine import health
from ..records import Installation
from ..support import channel
from . import OPENVINO, TOKENIZERS, trouble_in
from .installation import examine
from .outcomes import run_programs
from .wording import as_a_problem


def _tried() -> Installation:
    found, missing = examine(), health.packages().missing
    if not found.blockers and (problem := health.tokenizers_too_new()):
        found.limitations.append(problem)
    if OPENVINO in missing or TOKENIZERS in missing:
        return found
    outcomes = run_programs(sys.executable, None)
    runs_graphs = {"tiny_graph", "extension"} <= outcomes.passed
    if (trouble := trouble_in(sys.executable, None, outcomes)) and "extension" in outcomes.passed:
        (found.limitations if runs_graphs else found.blockers).append(as_a_problem(trouble))
    if not found.blockers:
        found.can.append("convert")
    if runs_graphs:
        found.can.append("run graphs")
    if runs_graphs and "import_genai" in outcomes.passed:
        found.can.append("run GenAI")
    return found


def main() -> None:
    channel.take_pipes()
    channel.send("installation", _tried())
    os._exit(0)
