"""Tries chats: the caller's, or else the suite. Their prompts are then tried as texts, for the ids."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from ..bench.chat import ChatBench
from ..bench.session import Session
from ..blame.folder import blame_folder, stops_genai
from ..blame.tracer import Tracer
from ..engine import health
from ..engine.ops import Failure, Unsupported
from ..engine.server_calls import has_media
from ..records import Case, FoundIn
from ..support.sampling import spread
from ..support.wording import clip
from ..templates import suite
from ..templates.requests import SAMPLES, Chat, UnreadableTemplate, as_case, chat_in
from ..templates.served import NO_MEDIA
from .checks import CHATS, SERVER_CHATS, KnownCheck, known
from .trials import Trials, passable

_PROMPTS_ENCODED = 8
GENAI_IS_TOO_OLD = "this release of openvino-genai does not say which template it uses. Upgrade it"
IN_THE_SERVER: dict[str, bool | int | str] = {"runtime": "server", "chat": True}


def why_no_chats(session: Session) -> str | None:
    graphs = session.bench().graphs
    if not session.template.source:
        return "the model has no chat template"
    if missing := health.missing_optional("jinja2"):
        return missing[0]
    if not graphs.encoder or not (graphs.decoder or session.saved):
        return "GenAI needs both graphs, to spell a template's special tokens"
    if session.saved and stops_genai(blame_folder(Tracer(session, session.bench()))):
        return "GenAI cannot load the export"
    picked = session.chat_bench().picked()
    if isinstance(picked, Unsupported):
        return GENAI_IS_TOO_OLD
    return f"GenAI cannot load the graphs ({clip(picked.message, 200)})" if isinstance(picked, Failure) else None


def refusal(session: Session) -> str | None:
    """What the template says to a user's turn, if it takes that neither as text nor as typed parts."""
    if not {"plain text", "typed parts"} <= session.template.lacking or health.missing_optional("jinja2"):
        return None
    prompt = session.chat_bench().prompt(SAMPLES["plain text"][0])
    return prompt.message if isinstance(prompt, Failure) else None


def try_chats(trials: Trials) -> None:
    """The suite, unless it has run."""
    if not trials.ledger.has(CHATS):
        trials.once(CHATS, _try_suite)


def _try_suite(trials: Trials) -> None:
    session = trials.session
    if session.template.source and (missing := health.missing_optional("jinja2")):
        trials.ledger.open(CHATS, "ordinary", 1).why_left = missing[0]
    elif why_not := why_no_chats(session):
        trials.ledger.skip(CHATS, why_not)
    elif refusal(session):
        trials.ledger.open(CHATS, "ordinary", 1).why_left = "the template refuses a plain turn"
    elif trials.has_time_for(CHATS):
        bench = session.chat_bench()
        ordinary, unusual = suite_for(session, bench)
        _try(trials, CHATS, "ordinary", bench, ordinary)
        _try(trials, "unusual_chats", "crafted", bench, unusual)
        if session.server_renders_chats:
            server = session.server_bench()
            _compare(trials, SERVER_CHATS, "ordinary", server, server.ours(ordinary))
            _compare(trials, "unusual_server_chats", "crafted", server, server.ours(unusual))


def suite_for(session: Session, bench: ChatBench) -> tuple[list[Chat], list[Chat]]:
    """The ordinary chats and the unusual ones."""
    lacking, picked = bench.model.lacking, bench.picked()
    takes: Callable[[Chat], bool] = bool if isinstance(picked, Failure) or picked[2] else _is_plain
    ordinary, unusual = suite.ordinary_chats(lacking, extras_of(session)), suite.unusual_chats(lacking)
    return [*filter(takes, ordinary)], [*filter(takes, unusual)]


def _is_plain(chat: Chat) -> bool:
    """All that an old GenAI takes."""
    is_text = all(len(turn) == 2 and isinstance(turn["content"], str) for turn in chat["messages"])
    return is_text and not chat.keys() & {"tools", "chat_template_kwargs"}


def extras_of(session: Session) -> suite.Extras:
    """The variables and message fields that the template reads, with the values that it makes sense of."""

    def study() -> suite.Extras:
        from ..templates.reading import reads_of  # It needs jinja2.

        source = session.template.source
        variables: dict[str, list[Any]] = {}
        fields: dict[str, list[Any]] = {}
        for each in source.values() if isinstance(source, dict) else filter(None, [source]):
            with contextlib.suppress(UnreadableTemplate, RecursionError):
                reads = reads_of(each)
                variables, fields = variables | reads.variables, fields | reads.fields
        variables = {name: values for name, values in variables.items() if not name.endswith("_token")}
        return suite.extras_for(session.chat_bench().prompt, session.template.lacking, variables, fields)

    return session.remember("chat extras", study)


def chat_benches(session: Session) -> list[ChatBench]:
    return [session.chat_bench(), *([session.server_bench()] if session.server_renders_chats else [])]


def note_media(trials: Trials, chats: Sequence[Chat]) -> None:
    if trials.session.server_renders_chats and any(has_media(each) for chat in chats for each in chat["messages"]):
        trials.ledger.why_unsupported = NO_MEDIA


def try_given_chats(trials: Trials, check: KnownCheck | str, found_in: FoundIn, cases: Sequence[Case]) -> None:
    if why_not := why_no_chats(trials.session):
        trials.ledger.open(check, found_in, len(cases) if found_in == "caller" else 0).why_left = why_not
    else:
        _try(trials, check, found_in, trials.session.chat_bench(), [*map(chat_in, cases)])
        if trials.session.server_renders_chats:
            note_media(trials, [*map(chat_in, cases)])
            trials.cases(f"{known(check).name}_in_server", found_in, trials.session.server_bench(), cases)


def _compare(
    trials: Trials, check: KnownCheck | str, found_in: FoundIn, bench: ChatBench, chats: Sequence[Chat]
) -> None:
    trials.cases(check, found_in, bench, list(dict.fromkeys(map(as_case, chats))))


def _try(trials: Trials, check: KnownCheck | str, found_in: FoundIn, bench: ChatBench, chats: Sequence[Chat]) -> None:
    _compare(trials, check, found_in, bench, chats)
    if trials.session.original.is_a_sketch:
        return
    prompts = map(bench.prompt, chats if found_in == "caller" else spread(chats, _PROMPTS_ENCODED))
    texts = dict.fromkeys(passable(prompt) for prompt in prompts if isinstance(prompt, str))
    trials.cases(
        f"{known(check).name}_ids", found_in, prompt_bench(trials.session), [Case((text,)) for text in texts if text]
    )


def prompt_bench(session: Session) -> Any:
    """The template has put in the special tokens, so GenAI's pipelines add none."""
    return session.bench(runtime="genai", add_special_tokens=False)
