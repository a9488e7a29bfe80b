"""What `runtime=server` adds to a search: a reranker's pairs as the Model Server joins them. `chats` has its chats."""

from __future__ import annotations

from collections.abc import Sequence

from ..bench.session import Session
from ..records import FoundIn
from .checks import SERVER_CHATS, SERVER_PAIRS, KnownCheck
from .trials import Trials
from .variants import PAIRS, Variant


def server_checks(session: Session, needs_chats: bool) -> list[KnownCheck]:
    """Those that a search must have made."""
    chats = [SERVER_CHATS] if session.server_renders_chats and needs_chats else []
    return chats + ([SERVER_PAIRS] if session.server_joins_pairs else [])


def require_a_task(trials: Trials) -> None:
    """The server joins pairs only for a reranker, and only config.json says that a model is one."""
    session = trials.session
    is_untold = session.intent.has_model and session.intent.task == "unknown" and not session.file("config.json")
    if session.intent.runtime == "server" and is_untold:
        trials.ledger.open("server", "ordinary", 1).why_left = "the export has no config.json to tell the model's task"


def try_server_pairs(trials: Trials, found_in: FoundIn, texts: Sequence[str]) -> None:
    session = trials.session
    if session.intent.runtime != "server" or not session.intent.takes_pairs or trials.ledger.has(SERVER_PAIRS):
        return
    if not session.server_joins_pairs:
        trials.ledger.skip(SERVER_PAIRS, "it needs an export with its config.json")
    elif trials.has_time_for(SERVER_PAIRS):
        # With any export, the server ends a document at a padding token.
        padding = session.original.tokenizer.pad_token
        cases = PAIRS.cases([text for text in texts if not padding or padding not in text])
        trials.cases(SERVER_PAIRS, found_in, session.bench(runtime="server", pair=True), cases)


def does_not_suit(session: Session, variant: Variant) -> bool:
    """Graphs for the server's /rerank have no special tokens, so no other runtime can frame a text with them."""
    is_framed = variant.shape == "pair" or variant.switches_special_tokens
    return session.intent.runtime == "server" and session.intent.takes_pairs and is_framed
