"""Runs the caller's rows from a spool, a chunk at a time. Chats are rendered first."""

from __future__ import annotations

import gc
import pickle
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .. import health
from ..channel import progress, running
from ..records import Case, ProbeError
from ..records.auditing import BadRows
from ..sides.bench import Bench
from ..sides.loading import processor_template
from ..sides.original import attempt
from ..sides.session import Session
from .attribution import Attribution
from .ledger import Outcome, Tally
from .trials import SEARCH_SHARE, Trials, passable, settle_all

_CHUNKS_BETWEEN_COLLECTIONS = 16


class SpooledRow(NamedTuple):
    number: int
    case: Case
    group: str | None
    is_chat: bool


def try_rows(
    trials: Trials,
    path: str,
    total: int,
    bad: BadRows,
    on_row: Callable[[SpooledRow, Outcome], None] | None = None,
    bench: Bench | None = None,
) -> Tally:
    """On the session's own bench, unless another is given."""
    session, ledger = trials.session, trials.ledger
    tally, bench = ledger.open("rows", "caller", total), bench or session.bench()
    tally.why_left = "its rows are all bad" if bench.graphs.encoder else "conversion fails"
    attribution = Attribution(session, trials.budget, bench, "caller")
    for rows in read_spool(session, path, bad) if bench.graphs.encoder else ():
        if tally.states and trials.budget.spent(SEARCH_SHARE):
            tally.stopped_by = "time"
            break
        progress(f"Row {tally.states.total():,} of {total:,}: {tally.states['failed']:,} differ")
        outcome = settle_all(attribution, [row.case for row in rows], batched=True)
        for row in rows:
            if each := outcome.get(row.case):
                ledger.enter(tally, each, row.group)
                if on_row:
                    on_row(row, each)
        if any(row.case not in outcome for row in rows):
            tally.stopped_by = "crashes"
            break
    tally.total -= bad.count
    return tally


def read_spool(session: Session, path: str, bad: BadRows) -> Iterator[list[SpooledRow]]:
    """A chunk at a time. A chat that its template refuses is added to `bad`."""
    with open(path, "rb") as file:
        for count, chunk in enumerate(iter(lambda: pickle.load(file) if file.peek(1) else None, None), 1):
            rows = []
            for number, value, group in chunk:
                text = value if isinstance(value, str) else _render(session, value)
                if isinstance(text, str):
                    rows.append(SpooledRow(number, Case((passable(text),)), group, not isinstance(value, str)))
                else:
                    bad.add(number, f"is a chat that the template refuses ({text.message[:80]})")
            yield rows
            if count % _CHUNKS_BETWEEN_COLLECTIONS == 0:
                gc.collect(0)  # The worker collects only between jobs, and this one may be long.


def _render(session: Session, messages: list[dict[str, Any]]) -> Any:
    tokenizer, template = session.original.tokenizer, session.remember("template", lambda: _template(session))
    # A table gives every message every field, and a template may ask only whether a field is there.
    chat = [
        {name: value for name, value in each.items() if value is not None or name == "content"} for each in messages
    ]
    cues = chat[-1]["role"] != "assistant"
    with running("original"):
        return attempt(
            lambda: tokenizer.apply_chat_template(
                chat, chat_template=template, tokenize=False, add_generation_prompt=cues
            )
        )


def _template(session: Session) -> str | None:
    """None for the tokenizer's own."""
    if missing := health.missing_optional("jinja2"):
        raise ProbeError(f"The data holds chats. {missing[0]}")
    if getattr(session.original.tokenizer, "chat_template", None):
        return None
    if template := processor_template(session.setup):
        return template
    raise ProbeError("The data holds chats, and this tokenizer has no chat template. Pass a column of plain text.")
