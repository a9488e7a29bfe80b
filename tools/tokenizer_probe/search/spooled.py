"""Runs the caller's rows from a spool, a chunk at a time. A chat is rendered on both sides, and its prompt is run."""

from __future__ import annotations

import dataclasses
import gc
import pickle
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.session import Session
from ..engine import health
from ..engine.ops import Failure
from ..records import HARMS, Case, Options, ProbeError
from ..records.auditing import BadRows, RowValue
from ..support.channel import progress
from ..templates.requests import as_case
from . import pipelines
from .attribution import Attribution
from .chats import chat_benches, note_media, why_no_chats
from .checks import ROWS
from .ledger import Outcome, Tally
from .trials import SEARCH_SHARE, Trials, passable

_CHUNKS_BETWEEN_COLLECTIONS = 16


class SpooledRow(NamedTuple):
    file: str | None
    number: int
    value: RowValue
    group: str | None
    # For a chat, its prompt as the original renders it.
    case: Case


def try_rows(
    trials: Trials,
    path: str,
    total: int,
    bad: BadRows,
    on_row: Callable[[SpooledRow, Bench, Observation, Outcome], None] | None = None,
    bench: Bench | None = None,
) -> Tally:
    """On the session's own bench, unless another is given."""
    session, ledger = trials.session, trials.ledger
    tally, bench = ledger.open(ROWS, "caller", total), bench or session.bench()
    tally.why_left = "its rows are all bad" if bench.graphs.encoder else "conversion fails"
    attribution, chats = None, _Chats(trials)
    for rows in filter(None, read_spool(session, path, bad)) if bench.graphs.encoder else ():
        if tally.states and trials.budget.spent(SEARCH_SHARE):
            tally.stopped_by = "time"
            break
        progress(f"Row {tally.states.total():,} of {total:,}: {tally.states['failed']:,} differ")
        if not attribution:
            bench = _bench_for(trials, bench, are_pairs=isinstance(rows[0].value, tuple))
            attribution = Attribution(session, trials.budget, bench, "caller", exact=True)
        if not bench.graphs.encoder:
            tally.why_left = "conversion for pairs fails"
            break
        settled = attribution.settle_all([row.case for row in rows])
        rendered = chats.settle(rows)
        for row in (row for row in rows if row.case in settled):
            seen, outcome = settled[row.case]
            outcome = _both(rendered[row.number], outcome) if row.number in rendered else outcome
            ledger.enter(tally, outcome, row.group)
            if on_row:
                on_row(row, bench, seen, outcome)
        if any(row.case not in settled for row in rows):
            tally.stopped_by = "crashes"
            break
    tally.total -= bad.count
    return tally


def _bench_for(trials: Trials, bench: Bench, are_pairs: bool) -> Bench:
    """An encoder's rows go through its pipeline. A generator's is too slow for that, and feeds the same ids."""
    session = trials.session
    if session.intent.task == ("rerank" if are_pairs else "embed") and pipelines.runs(session):
        return session.pipeline_bench(pair=are_pairs)
    if are_pairs:
        bench = as_served(session, dataclasses.replace(bench.options, pair=True))
        trials.conversion(bench, "caller")
    if not session.intent.decodes:
        return dataclasses.replace(bench, graphs=dataclasses.replace(bench.graphs, decoder=None))
    return bench


class _Chats:
    """Has GenAI render the rows that are chats, and the Model Server too if it is asked for."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials

    @cached_property
    def _attributions(self) -> list[Attribution]:
        session = self._trials.session
        if why_not := why_no_chats(session):
            self._trials.ledger.open("chats in GenAI", "caller", 1).why_left = why_not
            return []
        return [Attribution(session, self._trials.budget, each, "caller", exact=True) for each in chat_benches(session)]

    def settle(self, rows: list[SpooledRow]) -> dict[int, Outcome]:
        cases = {row.number: as_case(row.value) for row in rows if isinstance(row.value, dict)}
        outcomes: dict[int, Outcome] = {}
        note_media(self._trials, [row.value for row in rows if isinstance(row.value, dict)])
        for attribution in self._attributions if cases else ():
            settled = attribution.settle_all(list(cases.values()))
            for number, case in cases.items():
                outcome = settled[case][1]
                outcomes[number] = _both(outcome, outcomes[number]) if number in outcomes else outcome
        return outcomes


def _both(prompt: Outcome, ids: Outcome) -> Outcome:
    if prompt.state == "unsupported":
        return prompt if ids.state == "passed" else ids
    if "passed" in (prompt.state, ids.state):
        return ids if prompt.state == "passed" else prompt
    # A row is explained only if both of its differences are.
    blamed = prompt.blamed + ids.blamed if prompt.blamed and ids.blamed else ()
    return Outcome(
        ids.case, "failed", blamed, min(filter(None, [prompt.harm, ids.harm]), key=HARMS.index, default=None)
    )


def as_served(session: Session, options: Options) -> Bench:
    """An export with one input takes pairs only through GenAI, which adds the second."""
    if options.pair and session.server_joins_pairs:
        return session.bench_with(options.on("server"))
    encoder = session.saved and session.saved.encoder
    needs_genai = options.pair and encoder and encoder.inputs == 1
    return session.bench_with(options.on("genai") if needs_genai else options)


def read_spool(session: Session, path: str, bad: BadRows) -> Iterator[list[SpooledRow]]:
    """A chunk at a time. A chat that its template refuses is added to `bad`."""
    with open(path, "rb") as file:
        for count, (shard, chunk) in enumerate(iter(lambda: pickle.load(file) if file.peek(1) else None, None), 1):
            rows = []
            for number, value, group in chunk:
                texts = _render(session, value) if isinstance(value, dict) else value
                if isinstance(texts, Failure):  # Its message may quote the chat.
                    bad.add(number, "is a chat that the template refuses", shard)
                else:
                    case = Case((passable(texts),) if isinstance(texts, str) else tuple(map(passable, texts)))
                    rows.append(SpooledRow(shard, number, value, group, case))
            yield rows
            if count % _CHUNKS_BETWEEN_COLLECTIONS == 0:
                gc.collect(0)  # The worker collects only between jobs, and this one may be long.


def _render(session: Session, chat: dict[str, Any]) -> str | Failure:
    if missing := session.remember("jinja2", lambda: health.missing_optional("jinja2")):
        raise ProbeError(f"The data holds chats. {missing[0]}")
    if not session.template.source:
        raise ProbeError("The data holds chats, and this tokenizer has no chat template. Pass a column of plain text.")
    return session.remember("chat bench", session.chat_bench).prompt(chat)
