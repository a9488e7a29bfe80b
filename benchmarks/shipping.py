"""Times `audit` beside a bare loop, and `repair` and its graphs beside the peer and the stock graphs.

python benchmarks/shipping.py audit MODEL ... [--rows N]
python benchmarks/shipping.py repair MODEL ... [--keep FOLDER]
python benchmarks/shipping.py marks MODEL ... --keep FOLDER     times the kept repairs on long runs of marks
"""

import argparse
import functools
import itertools
import json
import os
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

from common import ENVIRONMENT, HERE, OURS, print_table, time_command, time_peer

from tokenizer_diagnostics.inputs.real_text import real_text
from tokenizer_probe.search.pace import long_text

os.environ.update(ENVIRONMENT)
BATCH = 64
MARKS, MOST_TIMES_WORDS = 12_000, 20


def passages() -> list[str]:
    return [text for texts in real_text().values() for text in texts]


def batches(texts: list[str]) -> list[list[str]]:
    return [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]


def stock(model: str, ensures_padding: bool) -> tuple[Any, list[Any]]:
    """A padding token is skipped in decoding. A model without one pads with id 0, which is decoded and takes time."""
    import openvino
    from transformers import AutoTokenizer  # isort: skip  (the converter looks for it among the loaded modules)
    from openvino_tokenizers import convert_tokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    if ensures_padding:
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    graphs = convert_tokenizer(tokenizer, with_detokenizer=True)
    return tokenizer, [openvino.compile_model(graph, "CPU") for graph in graphs]


def bare_loop(model: str, data: Path) -> None:
    """Encodes and decodes on both sides, and compares nothing."""
    tokenizer, (encode, decode) = stock(model, ensures_padding=True)
    for batch in batches([json.loads(line)["text"] for line in data.read_text(encoding="utf-8").splitlines()]):
        tokenizer.batch_decode(tokenizer(batch)["input_ids"], skip_special_tokens=True)
        decode(encode(batch)["input_ids"])
    print("done")


def time_audits(models: list[str], rows: int, scratch: Path) -> None:
    data = scratch / "rows.jsonl"
    numbered = zip(range(rows), itertools.cycle(passages()))
    data.write_text("".join(json.dumps({"text": f"{text} {number}"}) + "\n" for number, text in numbered))
    seconds: dict[str, list[float]] = {"bare loop": [], "audit": []}
    for model in models:
        seconds["bare loop"].append(time_command(sys.executable, __file__, "loop", model, "--keep", data))
        seconds["audit"].append(time_command(OURS, "audit", model, "--data", data, *HERE))
    print_table(models, seconds)


def graph_seconds(encode: Any, decode: Any, work: list[list[str]]) -> float:
    start = time.perf_counter()
    for batch in work:
        decode(encode(batch)["input_ids"])
    return time.perf_counter() - start


def time_repairs(models: list[str], scratch: Path) -> None:
    import openvino

    print("| model | peer | repair | ratio | graphs' time over the stock ones' |\n|---|---|---|---|---|")
    work = batches(passages())
    for model in models:
        output = scratch / Path(model).name
        peer, ours = time_peer(model), time_command(OURS, "repair", model, "--output", output, *HERE)
        before = stock(model, ensures_padding=False)[1]
        after = [
            openvino.compile_model(output / f"openvino_{name}.xml", "CPU") for name in ("tokenizer", "detokenizer")
        ]
        rounds = [[graph_seconds(graphs[0], graphs[1], work) for graphs in (before, after)] for _ in range(7)]
        slowdown = min(each[1] for each in rounds) / min(each[0] for each in rounds)
        print(f"| {Path(model).name} | {peer:.3g} s | {ours:.3g} s | {ours / peer:.2g} | {slowdown:.2f} |", flush=True)


def time_marks(models: list[str], kept: Path) -> None:
    """Exits 1 if a run of marks takes far longer than words of the same length."""
    import openvino
    import openvino_tokenizers  # noqa: F401  (it adds the ops)

    print("| model | words | one mark, over words | mixed marks, over words |\n|---|---|---|---|")
    worst = 0.0
    for name in (Path(model).name for model in models):
        encode = openvino.compile_model(kept / name / "openvino_tokenizer.xml", "CPU")
        texts = [long_text(kind, MARKS) for kind in ("words", "one mark", "mixed marks")]
        words, *marks = (min(timeit.repeat(functools.partial(encode, [text]), number=1, repeat=9)) for text in texts)
        print(f"| {name} | {words * 1000:.2g} ms | {marks[0] / words:.2g} | {marks[1] / words:.2g} |")
        worst = max(worst, max(marks) / words)
    sys.exit(worst > MOST_TIMES_WORDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["audit", "repair", "marks", "loop"])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--keep", type=Path, help="Where the repaired exports go; for `loop`, its rows.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "loop":
            bare_loop(options.models[0], options.keep)
        elif options.what == "marks":
            time_marks(options.models, options.keep)
        elif options.what == "audit":
            time_audits(options.models, options.rows, Path(scratch))
        else:
            time_repairs(options.models, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
