"""Measures memory beside the peer's, memory over many calls, and time and memory against the size of the input.

Run it on Linux, in the development environment: python benchmarks/growth.py peer|size|calls|audit|survey
`peer` takes a model after it.
Each is a run of its own, since warm workers from one would count in the next.
"""

import contextlib
import functools
import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from common import HERE, OURS, time_command, time_peer

from tokenizer_diagnostics import diagnose
from tokenizer_diagnostics.workers.keeper import KEEPER
from tokenizer_probe.search.corpus import CORPUS

LARGE_MODEL, USUAL_MODEL = "FacebookAI/xlm-roberta-base", "openai-community/gpt2"
CALLS, TOKENIZERS = 200, 20


def megabytes(with_self: bool = False) -> float:
    total = 0
    for process in psutil.Process().children(recursive=True) + [psutil.Process()] * with_self:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def peak_of(work: Callable[[], object]) -> str:
    """The time taken, and the highest sum over all of our child processes."""
    thread, start, peak = threading.Thread(target=work), time.perf_counter(), 0.0
    thread.start()
    while thread.is_alive():
        peak = max(peak, megabytes())
        thread.join(0.05)
    return f"{time.perf_counter() - start:.1f} s, {peak:.0f} MB"


def tiny_tokenizer(folder: Path, number: int) -> str:
    vocabulary = {token: index for index, token in enumerate(["<unk>", f"word{number}", "owl"])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    document = {
        "added_tokens": [{"id": 0, "content": "<unk>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"},
    }
    path = folder / f"{number}.json"
    path.write_text(json.dumps(document))
    return str(path)


def against_the_peer(model: str = LARGE_MODEL) -> None:
    print("peer:", peak_of(lambda: time_peer(model)))
    print("worker and engine:", peak_of(lambda: diagnose(model, venv=sys.executable)))


def over_many_rows(folder: Path) -> None:
    """Every row fails, for case folding."""
    for count in (100_000, 1_000_000):
        path = folder / "rows.csv"
        path.write_text("text\n" + "".join(f"{number} µm\n" for number in range(count)), encoding="utf-8")
        command = [OURS, "audit", "google-bert/bert-base-uncased", "--data", path, *HERE]
        print(f"{count:,} rows:", peak_of(functools.partial(time_command, *command)), flush=True)


def over_many_models(folder: Path) -> None:
    for count in (50, 200):
        models = [tiny_tokenizer(folder, number) for number in range(count)]
        command = [OURS, "survey", *models, "--output", folder / "survey", *HERE]
        print(f"up to {count} models:", peak_of(functools.partial(time_command, *command)), flush=True)


def against_size(folder: Path) -> None:
    words, chooser = " ".join(CORPUS["english"]).split(), random.Random(0)
    diagnose(USUAL_MODEL, texts=["warm"], venv=sys.executable)
    for count in (10_000, 100_000):
        path = folder / "corpus.txt"
        path.write_text("\n".join(" ".join(chooser.choices(words, k=12)) for _ in range(count)), encoding="utf-8")
        print(f"{count:,} lines:", peak_of(lambda: diagnose(USUAL_MODEL, texts_file=str(path), venv=sys.executable)))  # noqa: B023
    for length in (100_000, 1_000_000):
        text = " ".join(chooser.choices(words, k=length // 4))[:length]
        print(f"{length:,} characters:", peak_of(lambda: diagnose(USUAL_MODEL, texts=[text], venv=sys.executable)))  # noqa: B023


def over_many_calls(folder: Path) -> None:
    KEEPER.keeps_a_spare = True
    models = [tiny_tokenizer(folder, number) for number in range(TOKENIZERS)]
    in_fives = itertools.cycle(model for model in models for _ in range(5))
    for call, model in enumerate(itertools.islice(in_fives, CALLS), 1):
        diagnose(model, texts=[f"owl {call}"], venv=sys.executable)
        if call % 50 == 0:
            time.sleep(4)  # The spare worker finishes its imports.
            print(f"after {call} calls: {megabytes(with_self=True):.0f} MB in all")


if __name__ == "__main__":
    measures: dict[str, Callable[[Path], None]] = {
        "peer": lambda _: against_the_peer(*sys.argv[2:]),
        "audit": over_many_rows,
        "survey": over_many_models,
        "size": against_size,
        "calls": over_many_calls,
    }
    with tempfile.TemporaryDirectory() as scratch:
        measures[sys.argv[1]](Path(scratch))
