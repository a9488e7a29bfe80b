"""Times each of the shorter calls through the command, MCP and Python.

python benchmarks/interfaces.py MODEL [--exported FOLDER] [--min-cosine COSINE]

Each command is a new process. The server and this program each make the calls in turn, so only their first is cold.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import anyio
from common import ENVIRONMENT, OURS, time_command
from mcp import Client, StdioServerParameters

import tokenizer_diagnostics
from tokenizer_diagnostics.inputs.real_text import real_text

Call = tuple[str, dict[str, Any]]
TEXT = "The pore size is 5 µm."
ERROR = "RuntimeError: Chat template wasn't found."
ROWS = 2000


def calls_on(model: str, exported: str | None, min_cosine: float | None, scratch: Path) -> dict[str, Call]:
    passages = [" ".join(text.split()) for group in real_text().values() for text in group]
    rows = scratch / "rows.txt"
    rows.write_text("".join(f"{row} {passages[row % len(passages)]}\n" for row in range(ROWS)), encoding="utf-8")
    it = {"model_id": model}
    calls: dict[str, Call] = {
        "`discover_venv`": ("discover_venv", {}),
        "`diagnose`, one text": ("diagnose", it | {"texts": [TEXT]}),
        "`trace`": ("trace", it | {"text": TEXT}),
        "`inspect_maps`": ("inspect_maps", it),
        "`check_normalization`": ("check_normalization", it),
        "`generate_reproducer`": ("generate_reproducer", it | {"texts": [TEXT]}),
    }
    if exported:
        export = it | {"exported": exported}
        calls["`diagnose`, the export"] = "diagnose", export
        calls["the same with `error`"] = "diagnose", export | {"error": ERROR}
        calls["the same with `runtime=server`"] = "diagnose", export | {"runtime": "server"}
        gate = {"min_cosine": min_cosine} if min_cosine else {}
        calls[f"`audit`, {ROWS:,} rows"] = "audit", export | {"data": str(rows)} | gate
    return calls


def by_command(call: Call, scratch: Path) -> float:
    tool, arguments = call
    words = [tool.replace("_", "-")]
    for name, value in arguments.items():
        if name == "error":
            (scratch / "error.txt").write_text(value, encoding="utf-8")
            value = scratch / "error.txt"
        flag = "" if name == "model_id" else f"--{name.replace('_', '-')}="
        words += [f"{flag}{each}" for each in (value if isinstance(value, list) else [value])]
    return time_command(OURS, *words, "--venv", sys.executable, exits=(0, 1, 2))


async def over_mcp(calls: list[Call]) -> list[float]:
    seconds = []
    async with Client(StdioServerParameters(command=str(OURS), args=["serve"], env=ENVIRONMENT)) as client:
        for tool, arguments in calls:
            start = time.perf_counter()
            result = await client.call_tool(tool, {"venv": sys.executable, **arguments})
            seconds.append(time.perf_counter() - start)
            if result.is_error or "time budget" in str(result.structured_content):
                raise RuntimeError(f"{tool} failed or was cut short: {result.content}")
    return seconds


def in_python(call: Call) -> float:
    tool, arguments = call
    start = time.perf_counter()
    getattr(tokenizer_diagnostics, tool)(venv=sys.executable, **arguments)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--exported", type=os.path.abspath)
    parser.add_argument("--min-cosine", type=float)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        calls = calls_on(options.model, options.exported, options.min_cosine, scratch)
        commands = [by_command(call, scratch) for call in calls.values()]
        served = anyio.run(over_mcp, list(calls.values()))
        direct = [in_python(call) for call in calls.values()]
    print("| call | command | MCP | Python |")
    print("|---|---|---|---|")
    for name, *seconds in zip(calls, commands, served, direct, strict=True):
        print(f"| {name} |", " | ".join(f"{value:.2f} s" for value in seconds), "|")


if __name__ == "__main__":
    main()
