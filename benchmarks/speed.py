"""Times `openvino_tokenizers diagnose` and us alternately, and prints our time over the peer's.

Run it on an idle machine, in the development environment: python benchmarks/speed.py [--rounds N]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters

from tokenizer_diagnostics.workers.child import QUIET

MODELS = ("google-bert/bert-base-uncased", "openai-community/gpt2", "FacebookAI/xlm-roberta-base")
TARGETS = {"cold command line": 0.9, "first call after an edit": 0.5, "same model, new text": 0.03, "deep, complete": 4}
# An agent takes at least this long to make an edit, and the spare worker gets ready meanwhile.
PAUSE_SECONDS = 4
BIN = Path(sys.executable).parent


def copy_converter(folder: Path) -> Path:
    spec = find_spec("openvino_tokenizers")
    assert spec and spec.origin
    return Path(shutil.copytree(Path(spec.origin).parent, folder / "openvino_tokenizers"))


def time_command(*command: Any, environment: dict[str, str]) -> float:
    start = time.perf_counter()
    finished = subprocess.run(command, env=environment, capture_output=True, check=False)
    if finished.returncode not in (0, 1) or not finished.stdout:
        raise RuntimeError(finished.stderr.decode())
    return time.perf_counter() - start


async def time_call(client: Client, **arguments: Any) -> float:
    await anyio.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    result = await client.call_tool("diagnose", {"venv": sys.executable, **arguments})
    if result.is_error or "time budget" in str(result.structured_content):
        raise RuntimeError(f"The call failed or was cut short: {result.content}")
    return time.perf_counter() - start


async def measure(models: list[str], rounds: int, scratch: Path) -> dict[str, dict[str, list[float]]]:
    parser = copy_converter(scratch) / "hf_parser.py"
    environment = {**os.environ, **QUIET, "PYTHONPATH": str(scratch)}
    ours = str(BIN / "tokenizer-diagnostics")
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with Client(StdioServerParameters(command=ours, args=["serve"], env=environment)) as client:
        for model in models:
            await time_call(client, model_id=model)  # Downloads it, if need be.
            for turn in range(rounds):
                await anyio.sleep(PAUSE_SECONDS)
                taken = {"peer": time_command(BIN / "openvino_tokenizers", "diagnose", model, environment=environment)}
                taken["cold command line"] = time_command(
                    ours, "diagnose", model, "--venv", sys.executable, environment=environment
                )
                parser.write_text(parser.read_text(encoding="utf-8") + f"# edit {turn}\n", encoding="utf-8")
                taken["first call after an edit"] = await time_call(client, model_id=model)
                taken["same model, new text"] = await time_call(client, model_id=model, texts=[f"Round {turn} begins."])
                taken["deep, complete"] = await time_call(client, model_id=model, depth="deep", time_budget=600)
                for call, value in taken.items():
                    seconds[call][model].append(value)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seconds = anyio.run(measure, options.models, options.rounds, Path(scratch))
    medians = {call: [statistics.median(each) for each in by_model.values()] for call, by_model in seconds.items()}
    print("| call |", " | ".join(model.split("/")[-1] for model in options.models), "| ratio | target |")
    print("|---" * (len(options.models) + 3) + "|")
    for call, values in medians.items():
        ratio = statistics.geometric_mean(value / peer for value, peer in zip(values, medians["peer"], strict=True))
        print(
            f"| {call} |",
            " | ".join(f"{value:.3g} s" for value in values),
            f"| {ratio:.2g} | {TARGETS.get(call, '')} |",
        )


if __name__ == "__main__":
    main()
