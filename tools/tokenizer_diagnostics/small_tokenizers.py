"""Has a second worker run the small tokenizers, while the first is busy with the caller's."""

import contextlib
import contextvars
import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tokenizer_probe.families import FAMILIES
from tokenizer_probe.records import Plan
from tokenizer_probe.records.jobs import Order
from tokenizer_probe.records.surveying import Fingerprint
from tokenizer_probe.records.verification import Baseline, FamilyResult, RunFamilies

from .calls.call import Call, seconds_until
from .inputs.real_text import real_text
from .workers.worker import WorkerLost

# They depend only on the converter, so the latest results are kept, and a second call goes on from the first.
_RESULTS_KEPT = 6
_results: dict[str, dict[str, FamilyResult]] = {}


@dataclass
class Families:
    """`results` lacks those of `names` that there was no time for, or whose worker was lost."""

    names: list[str]
    results: dict[str, FamilyResult]


@contextlib.contextmanager
def meanwhile(call: Call, before: Baseline | None, deadline: float) -> Iterator[Families]:
    """The results are there once the block ends. With `before`, each is compared with its record there."""
    names = [name for name in FAMILIES if not before or name in before.families]
    converter = call.run_until(Fingerprint(of_converter=True), deadline)
    earlier = before and [(name, before.families[name].graphs) for name in names] + [before.library]
    key = hashlib.sha256(ascii([converter, call.installation.versions, names, earlier]).encode()).hexdigest()
    families = Families(names, _results.setdefault(key, {}))
    for old in list(_results)[:-_RESULTS_KEPT]:
        _results.pop(old, None)

    def run_the_rest() -> None:
        if left := [name for name in names if name not in families.results]:
            job = RunFamilies(left, Plan(real_text=real_text()), before)
            with contextlib.suppress(WorkerLost):
                families.results.update(call.keeper.run(call.converter, Order(job, None, seconds_until(deadline)))[0])

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(contextvars.copy_context().run, run_the_rest)
        yield families
        running.result()
