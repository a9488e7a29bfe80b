"""What a runtime can be given. Reports and ledgers keep a `Case` as texts and ids, beside the options that type it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..records import Case, Options
from ..templates.requests import chat_in


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Batch:
    texts: tuple[str, ...]


@dataclass(frozen=True)
class Pair:
    texts: tuple[str, ...]


@dataclass(frozen=True)
class InTurn:
    """A call for each text, of which the last counts. It shows what an op remembers."""

    texts: tuple[str, ...]


@dataclass(frozen=True)
class Ids:
    """Rows of one length, to decode."""

    rows: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Chat:
    request: dict[str, Any]
    # In place of the one that the runtime would pick.
    template: str | None = None


Given = Text | Batch | Pair | Ids | Chat


def typed(case: Case, options: Options) -> Given | InTurn:
    """
    >>> typed(Case(("a", "b")), Options(pair=True)), typed(Case(("a", "b")), Options())
    (Pair(texts=('a', 'b')), InTurn(texts=('a', 'b')))
    """
    if case.ids:
        return Ids((case.ids,))
    if options.chat:
        return Chat(chat_in(case))
    if options.pair:
        return Pair(case.texts)
    if options.batch:
        return Batch(case.texts)
    return Text(case.texts[0]) if len(case.texts) == 1 else InTurn(case.texts)
