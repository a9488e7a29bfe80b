"""Chats on both sides: transformers renders the model's template, and GenAI the one that it picks from the graphs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..converter.conversion import Graphs
from ..engine.chat_calls import forget_templates, original_prompt, picked_template
from ..engine.ops import Failure
from ..exports.intent import Intent
from ..original import Original, attempt
from ..original.loading import model_folder, processor_template
from ..records import Case, Setup
from ..runtimes import cases as given_cases
from ..runtimes.base import PROMPT
from ..runtimes.genai import call_genai
from ..support.channel import running
from ..templates.mended import mark_of
from ..templates.requests import Chat, Rendered, Shape, chat_in, lacks
from . import Bench
from .observation import Comparison, Observation


class RenderedChat(NamedTuple):
    chat: Chat
    expected: Rendered
    actual: Rendered


@dataclass(frozen=True)
class ModelTemplate:
    # One template, or several by name.
    source: str | dict[str, str] | None
    is_the_processors: bool = False
    lacking: frozenset[Shape] = frozenset()

    def chosen_for(self, chat: Chat) -> str | None:
        """As transformers chooses."""
        if isinstance(self.source, dict):
            return self.source.get("tool_use" if chat.get("tools") and "tool_use" in self.source else "default")
        return self.source


def model_template(original: Original, setup: Setup, intent: Intent, export: Graphs | None) -> ModelTemplate:
    """The processor's counts if the tokenizer has none, or if the exporter preferred it."""
    own = getattr(original.tokenizer, "chat_template", None) or None
    stored = export.encoder.rt_info.get("chat_template") if export and export.encoder else None
    is_at_hand = (files := model_folder(setup)) and (files / "chat_template.json").is_file()
    # Asking the hub is worth it only for a model that generates.
    may_have_one = stored not in (None, own) or (not own and (is_at_hand or intent.generates))
    other = processor_template(setup) if may_have_one else None
    is_other = bool(other and (not own or stored == other or (stored or "").startswith(mark_of(other))))
    return studied(original, ModelTemplate(other if is_other else own, is_other))


def studied(original: Original, found: ModelTemplate) -> ModelTemplate:
    lacking = lacks(lambda chat: render(original, chat, found.chosen_for(chat))) if found.source else frozenset()
    return ModelTemplate(found.source, found.is_the_processors, lacking)


def render(original: Original, chat: Chat, template: str | None) -> Rendered:
    """As transformers does, and under the limits of time and memory: a template is a program."""
    with running("template"):
        return attempt(lambda: original_prompt(original.tokenizer, chat, template))


@dataclass(eq=False)
class ChatBench(Bench):
    model: ModelTemplate
    # It is given to GenAI with each chat, in place of the one that GenAI would pick.
    given: str | None = None
    # The chats last seen to differ.
    failing: Sequence[Chat] = ()

    def prompt(self, chat: Chat, template: str | None = None) -> Rendered:
        """The original's, with the model's template unless another is given."""
        return render(self.original, chat, template or self.model.chosen_for(chat))

    def genai(self, chats: Sequence[Chat], template: str | None = None) -> list[Rendered]:
        given = [given_cases.Chat(chat, template or self.given) for chat in chats]
        replies = self.runtime.run(self.graphs, self.options, given)
        return [reply if isinstance(reply, Failure) else reply[PROMPT][0] for reply in replies]

    def picked(self) -> tuple[str, str, bool] | Failure:
        """The template that GenAI renders with; that one before GenAI replaced it; and whether it takes tools."""
        reply = call_genai(self.graphs, picked_template)
        return (self.given, self.given, reply[2]) if self.given and not isinstance(reply, Failure) else reply

    def forget(self) -> None:
        call_genai(self.graphs, forget_templates)

    def compare(self, chats: Sequence[Chat]) -> list[RenderedChat]:
        return [
            RenderedChat(chat, self.prompt(chat), ours) for chat, ours in zip(chats, self.genai(chats), strict=True)
        ]

    def check(self, case: Case) -> Observation:
        return _observation(case, self.compare([chat_in(case)])[0])

    def observe(self, cases: Sequence[Case], batched: bool = False) -> list[Observation]:
        results = self.compare([chat_in(case) for case in cases])
        self.failing = [chat for chat, expected, actual in results if isinstance(expected, str) and expected != actual]
        return [_observation(case, result) for case, result in zip(cases, results, strict=True)]


def _observation(case: Case, compared: RenderedChat) -> Observation:
    expected, actual = (side if isinstance(side, Failure) else {PROMPT: [side]} for side in compared[1:])
    return Observation(case, Comparison(expected, actual))
