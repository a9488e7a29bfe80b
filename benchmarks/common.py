"""What the benchmarks share."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenizer_diagnostics.workers.child import QUIET

BIN = Path(sys.executable).parent
OURS = BIN / "tokenizer-diagnostics"
HERE = ("--venv", sys.executable)
ENVIRONMENT = {**os.environ, **QUIET}


def time_command(*command: Any, environment: Mapping[str, str] = ENVIRONMENT, exits: Sequence[int] = (0, 1)) -> float:
    start = time.perf_counter()
    finished = subprocess.run(command, env=environment, capture_output=True, check=False)
    if finished.returncode not in exits or not finished.stdout:
        raise RuntimeError(finished.stderr.decode())
    return time.perf_counter() - start


def time_peer(model: str, environment: Mapping[str, str] = ENVIRONMENT) -> float:
    return time_command(BIN / "openvino_tokenizers", "diagnose", model, environment=environment)


def copy_converter(folder: Path) -> Path:
    spec = find_spec("openvino_tokenizers")
    assert spec and spec.origin
    return Path(shutil.copytree(Path(spec.origin).parent, folder / "openvino_tokenizers"))


@contextlib.contextmanager
def with_a_fault_in_every_split(converter: Path) -> Iterator[None]:
    """Taking it out again changes the graphs of most small tokenizers. The word "quarter" shows it."""
    pipeline = converter / "tokenizer_pipeline.py"
    sound = pipeline.read_text(encoding="utf-8")
    faulty = sound.replace("constant_node(self.split_pattern)", 'constant_node("qua|" + self.split_pattern)')
    pipeline.write_text(faulty, encoding="utf-8")
    yield
    pipeline.write_text(sound, encoding="utf-8")


def print_table(models: Sequence[str], seconds: Mapping[str, Sequence[float]]) -> None:
    """The first row is what the others are compared with."""
    print("| call |", " | ".join(Path(model).name for model in models), "| ratio |")
    print("|---" * (len(models) + 2) + "|")
    first = next(iter(seconds.values()))
    for call, values in seconds.items():
        ratio = statistics.geometric_mean(value / other for value, other in zip(values, first, strict=True))
        shown = " | ".join(f"{value:.3g} s" for value in values)
        print(f"| {call} | {shown} | {ratio:.2g} |", flush=True)
