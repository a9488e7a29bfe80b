"""Has a second worker run the small tokenizers, while the first is busy with the caller's. Then both run the rest."""

import contextlib
import contextvars
import hashlib
import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_probe.records import IN_CONVERTER, Finding, Plan, Replay, Setup
from tokenizer_probe.records.jobs import Order
from tokenizer_probe.records.runs import Run
from tokenizer_probe.records.surveying import Fingerprint
from tokenizer_probe.records.verification import (
    Baseline,
    Before,
    CheckSubjects,
    Edit,
    SmallTokenizer,
    SubjectResult,
    ToCheck,
    ToFix,
    Variation,
    VarySteps,
)
from tokenizer_probe.small_tokenizers import FAMILIES
from tokenizer_probe.small_tokenizers.variations import of_usual_steps

from ..calls.call import Call, seconds_until
from ..inputs.real_text import real_text
from ..workers.worker import WorkerLost
from . import kept_graphs

_AT_A_TIME = 5
# They depend only on the converter, so the latest results are kept, and a second call goes on from the first.
_RESULTS_KEPT = 6


@dataclass
class _Kept:
    """The results of one converter."""

    results: dict[str, SubjectResult] = field(default_factory=dict)
    _turns: dict[str, threading.Lock] = field(default_factory=dict)

    @contextlib.contextmanager
    def turn_at(self, keys: dict[str, str], deadline: float) -> Iterator[list[str]]:
        """The names still to run. Calls side by side, as in a survey, wait for each other's results."""
        with contextlib.ExitStack() as held:
            for key in sorted(keys.values()):
                lock = self._turns.setdefault(key, threading.Lock())
                if lock.acquire(timeout=seconds_until(deadline)):
                    held.callback(lock.release)
            yield [name for name, key in keys.items() if key not in self.results]

    def drop_those_without_graphs(self, store: str) -> None:
        """The cache may have been cleared since they were recorded."""
        for key, result in list(self.results.items()):
            if result.record and not Path(store, result.record.graphs).is_dir():
                self.results.pop(key, None)


_kept: dict[str, _Kept] = {}


@dataclass
class Families:
    """`results` lacks those that there was no time for, or whose worker was lost."""

    tokenizers: dict[str, Variation | None]
    results: dict[str, SubjectResult]


def _tokenizers(call: Call, findings: list[Finding], deadline: float) -> dict[str, Variation | None]:
    """Those that matter most come first, as time may run out."""
    if all(finding.location not in IN_CONVERTER for finding in findings):
        return dict.fromkeys(FAMILIES)
    own, usual = call.run_until(VarySteps(findings), deadline), of_usual_steps()
    for variation, (name, other) in itertools.product(own.values(), usual.items()):
        if variation.section != "rules" and variation.varies_as(other):
            variation.twin, other.is_a_twin = name, True
    return {**own, **dict.fromkeys(FAMILIES), **usual}


def _worth_comparing(tokenizers: dict[str, Variation | None], before: Baseline | None) -> dict[str, Variation | None]:
    if not before or before.covers_variations:
        return tokenizers
    return {name: each for name, each in tokenizers.items() if not each or each.causes or name in before.families}


def _subject(
    name: str, variation: Variation | None, findings: list[Finding], before: Baseline | None, edit: Edit | None
) -> ToCheck:
    if not before:
        return ToCheck(SmallTokenizer(variation))
    record = before.families.get(name)
    run = (record.run if record else None) or Run()
    # A rare setting is often wrong already, so nothing is guessed of those that were never to be recorded.
    guesses_from = edit if record or not variation or before.covers_variations else None
    varied = [each for each in findings if variation and each.cause in variation.causes]
    twin = before.families.get(variation.twin) if variation and variation.twin else None
    older = run.signatures() | (twin.run.signatures() if twin and twin.run else set())
    return ToCheck(
        SmallTokenizer(variation),
        Before(run, sorted(older), edit=guesses_from, is_another=True),
        ToFix(varied, Replay(), Plan()) if varied else None,
        graphs=record.graphs if record else None,
    )


@contextlib.contextmanager
def meanwhile(
    call: Call, findings: list[Finding], before: Baseline | None, deadline: float, edit: Edit | None = None
) -> Iterator[Families]:
    """The results are there once the block ends. With `before`, each is compared with its record there."""
    tokenizers = _worth_comparing(_tokenizers(call, findings, deadline), before)
    families, plan = Families(tokenizers, {}), Plan(real_text=real_text())
    store = kept_graphs.folder()
    converter = call.run_until(Fingerprint(of_converter=True), deadline), call.installation.versions
    earlier = before and (
        [each.graphs for each in before.families.values()],
        before.functions,
        before.library,
        findings,
    )
    kept = _kept_for([converter, earlier, store])
    keys = {name: ascii([name, variation]) for name, variation in families.tokenizers.items()}

    if not before:
        kept.drop_those_without_graphs(store)
    waiting = deque(name for name, key in keys.items() if key not in kept.results)

    def run(names: list[str], setup: Setup | None) -> None:
        subjects = {name: _subject(name, tokenizers[name], findings, before, edit) for name in names}
        job = CheckSubjects(subjects, plan, before.lines if before else {}, store)
        try:
            results, _ = call.keeper.run(call.converter, Order(job, setup, seconds_until(deadline)))
        except WorkerLost as lost:
            results = {}
            if len(names) > 1:
                for name in names if time.monotonic() < deadline else ():
                    run([name], setup)
            elif lost.recurred:
                results[names[0]] = SubjectResult(gaps=[f"On the small tokenizer {names[0]}: {lost.happened}"])
        kept.results.update({keys[name]: result for name, result in results.items()})

    def run_some(setup: Setup | None) -> None:
        while (names := _take(waiting)) and time.monotonic() < deadline:
            with kept.turn_at({name: keys[name] for name in names}, deadline) as left:
                if left:
                    run(left, setup)

    with ThreadPoolExecutor(1) as pool:
        second_worker = pool.submit(contextvars.copy_context().run, run_some, None)
        try:
            yield families
            run_some(call.setup)
        finally:
            waiting.clear()
        second_worker.result()
    families.results = {name: kept.results[key] for name, key in keys.items() if key in kept.results}


def _kept_for(state: object) -> _Kept:
    kept = _kept.setdefault(hashlib.sha256(ascii(state).encode()).hexdigest(), _Kept())
    for old in list(_kept)[:-_RESULTS_KEPT]:
        _kept.pop(old, None)
    return kept


def _take(waiting: deque[str]) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(IndexError):
        while len(names) < _AT_A_TIME:
            names.append(waiting.popleft())
    return names
