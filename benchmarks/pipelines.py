"""What running the real pipeline adds to a diagnosis of an export, in time and in memory.

python benchmarks/pipelines.py EXPORT [EXPORT ...]

Give it exports of one tokenizer with small and large weights: the memory should be the same.
"""

import os
import sys
import time
from pathlib import Path

import psutil

from tokenizer_diagnostics.workers.child import QUIET


def measure(folder: Path) -> None:
    from tokenizer_probe.bench.session import Session
    from tokenizer_probe.blame.folder import loading_failure
    from tokenizer_probe.engine.runner import Runner
    from tokenizer_probe.records import ENCODER_FILE, Setup
    from tokenizer_probe.search.corpus import sentences
    from tokenizer_probe.search.pipelines import try_pipeline
    from tokenizer_probe.search.trials import Trials
    from tokenizer_probe.support.channel import Budget

    arguments = {"model_id": str(folder), "subfolder": None, "use_fast": True, "trust_remote_code": False}
    session = Session.open(Setup("pretrained", arguments, exported=str(folder / ENCODER_FILE)), Runner())
    # A diagnosis does all this without the pipeline too.
    trials = Trials(session, Budget(600))
    trials.texts("corpus", "ordinary", session.bench(), sentences())
    loading_failure(session.bench().graphs)
    _ = session.template
    engine = psutil.Process().children()[-1]
    before, start = engine.memory_info().rss, time.monotonic()
    try_pipeline(trials)
    seconds, grown = time.monotonic() - start, engine.memory_info().rss - before
    weights = sum(path.stat().st_size for path in folder.glob("openvino*_model.bin"))
    inputs = sum(tally.compared for tally in trials.ledger.tallies[1:])
    print(
        f"{session.intent.pipeline}, {weights / 2**20:,.0f} MB of weights: {inputs} inputs in {seconds:.2f} s, "
        f"and {grown / 2**20:,.0f} MB more memory"
    )
    engine.kill()


if __name__ == "__main__":
    os.environ.update(QUIET)
    for name in sys.argv[1:]:
        measure(Path(name).resolve())
