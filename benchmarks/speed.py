"""Times `openvino_tokenizers diagnose` and us alternately, and prints our time over the peer's.

Run it on an idle machine, in the development environment. A model is a hub id or a folder:

python benchmarks/speed.py calls [MODEL ...] [--rounds N] [--no-deep]
python benchmarks/speed.py survey MODEL ...
python benchmarks/speed.py chats MODEL ...
python benchmarks/speed.py fix [MODEL ...]
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anyio
from common import (
    ENVIRONMENT,
    HERE,
    OURS,
    copy_converter,
    print_table,
    time_command,
    time_peer,
    with_a_fault_in_every_split,
)
from mcp import Client, StdioServerParameters

from tokenizer_probe.bench.session import Session
from tokenizer_probe.engine.runner import Runner
from tokenizer_probe.findings.chats import fill_in_notes
from tokenizer_probe.records import Case, Setup
from tokenizer_probe.search.chats import try_chats
from tokenizer_probe.search.trials import Trials
from tokenizer_probe.support.channel import Budget

MODELS = ("google-bert/bert-base-uncased", "openai-community/gpt2", "FacebookAI/xlm-roberta-base")
# An agent takes at least this long to make an edit, and the spare worker gets ready meanwhile.
PAUSE_SECONDS = 6


def edit(parser: Path) -> None:
    """A statement that changes nothing, so that all of the work is done again."""
    parser.write_text(parser.read_text(encoding="utf-8") + "assert True\n", encoding="utf-8")


async def time_call(client: Client, tool: str, **arguments: Any) -> float:
    await anyio.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    result = await client.call_tool(tool, {"venv": sys.executable, **arguments})
    if result.is_error or "time budget" in str(result.structured_content):
        raise RuntimeError(f"The call failed or was cut short: {result.content}")
    return time.perf_counter() - start


async def time_calls(models: list[str], rounds: int, deep: bool, scratch: Path) -> dict[str, list[float]]:
    parser = copy_converter(scratch) / "hf_parser.py"
    environment = {**ENVIRONMENT, "PYTHONPATH": str(scratch)}
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with Client(StdioServerParameters(command=str(OURS), args=["serve"], env=environment)) as client:
        for model in models:
            # This also downloads it, if need be.
            await time_call(client, "diagnose", model_id=model, time_budget=600)
            for turn in range(rounds):
                await anyio.sleep(PAUSE_SECONDS)
                taken = {"peer": time_peer(model, environment)}
                taken["cold command line"] = time_command(OURS, "diagnose", model, *HERE, environment=environment)
                edit(parser)
                taken["first call after an edit"] = await time_call(client, "diagnose", model_id=model)
                new_text = {"model_id": model, "texts": [f"Round {turn} begins."]}
                taken["same model, new text"] = await time_call(client, "diagnose", **new_text)
                if deep:
                    everything = {"model_id": model, "depth": "deep", "time_budget": 900}
                    taken["deep, complete"] = await time_call(client, "diagnose", **everything)
                for call, value in taken.items():
                    seconds[call][model].append(value)
    return {call: [statistics.median(each) for each in by_model.values()] for call, by_model in seconds.items()}


async def time_fixes(models: list[str], scratch: Path) -> None:
    converter, report = copy_converter(scratch), str(scratch / "report.json")
    for model in models:
        server = StdioServerParameters(
            command=str(OURS), args=["serve"], env={**ENVIRONMENT, "PYTHONPATH": str(scratch)}
        )
        async with Client(server) as client:
            with with_a_fault_in_every_split(converter):
                saving = await time_call(client, "diagnose", model_id=model, texts=["quarter"], save_to=report)
            await anyio.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            result = (await client.call_tool("verify_fix", {"report": report})).structured_content
            taken = time.perf_counter() - start
            print(
                f"{model}: saving {saving:.1f} s; verify_fix {taken:.1f} s. {result and result['description']}",
                flush=True,
            )


def time_survey(models: list[str], scratch: Path) -> dict[str, list[float]]:
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(time_peer, models))
    peer = time.perf_counter() - start
    ours = time_command(OURS, "survey", *models, "--jobs", "2", "--output", scratch, *HERE)
    return {"peer, two at a time": [peer], "survey": [ours]}


def time_chats(model: str) -> float:
    """What chats add to a diagnosis of a model with no export, from starting GenAI to the notes."""
    import transformers  # noqa: F401  (the converter looks for it among the loaded modules)

    arguments = {"model_id": model, "subfolder": None, "use_fast": True, "trust_remote_code": False}
    session = Session.open(Setup("pretrained", arguments), Runner())
    session.bench().check(Case(("The graphs are compiled by now.",)))
    trials, start = Trials(session, Budget(600)), time.perf_counter()
    try_chats(trials)
    list(fill_in_notes(session))
    if trials.ledger.causes or not trials.ledger.tallies[0].passed:
        raise RuntimeError(f"{model} must have a chat template in which GenAI finds no fault.")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["calls", "survey", "chats", "fix"])
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-deep", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "survey":
            print_table([f"{len(options.models)} models"], time_survey(options.models, Path(scratch)))
        elif options.what == "fix":
            anyio.run(time_fixes, options.models, Path(scratch))
        elif options.what == "chats":
            for model in options.models:
                taken = statistics.median(time_chats(model) for _ in range(options.rounds))
                print(f"{model}: chats add {taken:.2f} s", flush=True)
        else:
            seconds = anyio.run(time_calls, options.models, options.rounds, not options.no_deep, Path(scratch))
            print_table(options.models, seconds)


if __name__ == "__main__":
    main()
