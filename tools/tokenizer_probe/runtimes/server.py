"""The Model Server: its own Jinja for chats, and its own way of joining a reranker's pair. GenAI encodes for it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..converter.conversion import Graphs
from ..engine.ops import Failure, Unsupported
from ..engine.saved import Graph
from ..engine.server_calls import rerank_frame, server_pair, templates_in, told_by_genai
from ..records import Options
from ..support.wording import error_text
from ..templates.served import served_prompt
from .base import PROMPT, Outputs, Runtime
from .cases import Chat, Given, Pair
from .genai import call_genai


@dataclass(frozen=True)
class Loaded:
    """What the server takes from a folder in order to render chats."""

    tokens: dict[str, str] = field(default_factory=dict)
    # Where each is and its source: the template for a chat without tools, and the one for a chat with them.
    templates: Sequence[tuple[str, str]] = ()
    failure: Failure | None = None


class ModelServer(Runtime):
    beneath = "genai"
    location = "server"

    def run(self, graphs: Graphs, options: Options, cases: Sequence[Given]) -> Iterator[Outputs | Failure]:
        for case in cases:
            if isinstance(case, Chat):
                yield _render(loaded(graphs), case)
            elif isinstance(case, Pair):
                frame = frame_of(graphs)
                yield frame if isinstance(frame, Failure) else call_genai(graphs, server_pair, frame, *case.texts)
            else:
                yield Unsupported("exception", "the server leaves that to GenAI")

    def conversion_for(self, options: Options, plain: Options) -> Options:
        return plain


def _render(found: Loaded, case: Chat) -> Outputs | Failure:
    if found.failure and case.template is None:
        return found.failure
    templates = [source for _, source in found.templates] if case.template is None else [case.template] * 2
    prompt = served_prompt(templates, found.tokens, case.request)
    return prompt if isinstance(prompt, Failure) else {PROMPT: [prompt]}


def loaded(graphs: Graphs) -> Loaded:
    assert graphs.encoder
    return _loaded(graphs.encoder)


@functools.lru_cache(8)
def _loaded(encoder: Graph) -> Loaded:
    folder = Path(encoder.path).parent
    (told,) = encoder.runner.genai.call(str(folder), told_by_genai, [()])
    if isinstance(told, Failure):
        return Loaded(failure=told)
    stored, tokens = told
    try:
        return Loaded(tokens, templates_in(folder, stored))
    except ValueError as error:
        return Loaded(tokens, failure=Failure("exception", error_text(error)))


def frame_of(graphs: Graphs, settings: Path | None = None) -> dict[str, int] | Failure | None:
    """`settings` is the folder that holds them, if it is not the graphs'."""
    assert graphs.encoder
    return _frame_of(graphs.encoder, settings)


@functools.lru_cache(8)
def _frame_of(encoder: Graph, settings: Path | None) -> dict[str, int] | Failure | None:
    folder = str(Path(encoder.path).parent)
    return encoder.runner.genai.call(folder, rerank_frame, [(str(settings or folder),)])[0]
