"""What the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizer_diagnostics.workers.child import QUIET

BIN = Path(sys.executable).parent
OURS = BIN / "tokenizer-diagnostics"
HERE = ("--venv", sys.executable)
ENVIRONMENT = {**os.environ, **QUIET}


def time_command(*command: Any, environment: Mapping[str, str] = ENVIRONMENT) -> float:
    start = time.perf_counter()
    finished = subprocess.run(command, env=environment, capture_output=True, check=False)
    if finished.returncode not in (0, 1) or not finished.stdout:
        raise RuntimeError(finished.stderr.decode())
    return time.perf_counter() - start


def time_peer(model: str, environment: Mapping[str, str] = ENVIRONMENT) -> float:
    return time_command(BIN / "openvino_tokenizers", "diagnose", model, environment=environment)


def print_table(models: Sequence[str], seconds: Mapping[str, Sequence[float]]) -> None:
    """The first row is what the others are compared with."""
    print("| call |", " | ".join(Path(model).name for model in models), "| ratio |")
    print("|---" * (len(models) + 2) + "|")
    first = next(iter(seconds.values()))
    for call, values in seconds.items():
        ratio = statistics.geometric_mean(value / other for value, other in zip(values, first, strict=True))
        shown = " | ".join(f"{value:.3g} s" for value in values)
        print(f"| {call} | {shown} | {ratio:.2g} |", flush=True)
