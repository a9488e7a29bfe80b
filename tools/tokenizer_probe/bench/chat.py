"""Chats on both sides: transformers renders the model's template, and GenAI the one that it picks from the graphs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..original import Original, attempt
from ..original.loading import model_folder, processor_template
from ..records import Case, ProbeError, Setup
from ..runtimes.chat_calls import forget_templates, genai_prompts, original_prompt, picked_template
from ..support.channel import running
from ..support.wording import error_text
from ..templates.mended import mark_of
from ..templates.requests import Chat, Rendered, Shape, chat_in, lacks, without
from . import Bench
from .folder import Folder
from .observation import Comparison, Observation

PROMPT = "prompt"
# Of the processor's time. It has to cover loading the largest tokenizers, and parsing the longest templates.
_RENDER_SECONDS = 12.0


class Compared(NamedTuple):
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


def model_template(original: Original, setup: Setup, folder: Folder, export: Graphs | None) -> ModelTemplate:
    """The processor's counts if the tokenizer has none, or if the exporter preferred it."""
    own = getattr(original.tokenizer, "chat_template", None) or None
    stored = export.encoder.rt_info.get("chat_template") if export and export.encoder else None
    is_at_hand = (files := model_folder(setup)) and (files / "chat_template.json").is_file()
    # Asking the hub is worth it only for a model that generates.
    may_have_one = stored not in (None, own) or (not own and (is_at_hand or folder.generates))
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
        (reply,) = self._call(genai_prompts, list(chats), template or self.given)
        if isinstance(reply, Failure) and len(chats) > 1:
            return [self.genai([chat], template)[0] for chat in chats]
        if isinstance(reply, Failure) and reply.symptom == "hang":  # Each further chat would take as long.
            raise ProbeError(
                f"GenAI does not finish rendering the chat template: it gives {reply.message}. Look for a loop in the "
                "template that does not end, and export again once it is corrected."
            )
        if isinstance(reply, Failure):
            return [reply] * len(chats)
        return [text if is_prompt else Failure("exception", error_text(text)) for is_prompt, text in reply]

    def picked(self) -> tuple[str, str, bool] | Failure:
        """The template that GenAI renders with; that one before GenAI replaced it; and whether it takes tools."""
        (reply,) = self._call(picked_template)
        return (self.given, self.given, reply[2]) if self.given and not isinstance(reply, Failure) else reply

    def forget(self) -> None:
        self._call(forget_templates)

    def _call(self, function: Any, *arguments: Any) -> list[Any]:
        assert self.graphs.encoder
        folder = str(Path(self.graphs.encoder.path).parent)
        return self.graphs.encoder.runner.genai.call(folder, function, [arguments], seconds=_RENDER_SECONDS)

    def compare(self, chats: Sequence[Chat]) -> list[Compared]:
        """Where GenAI only fills in for what the template drops, the chat is compared without that."""
        results = self._render(chats)
        lesser = {
            place: less
            for place, (chat, expected, actual) in enumerate(results)
            if isinstance(expected, str) and isinstance(actual, str) and expected != actual
            if (less := without(chat, self.model.lacking)) != chat and less["messages"]
        }
        for place, again in zip(lesser, self._render([*lesser.values()]), strict=True):
            results[place] = results[place] if isinstance(again.expected, Failure) else again
        return results

    def _render(self, chats: Sequence[Chat]) -> list[Compared]:
        actual = self.genai(chats) if chats else []
        return [Compared(chat, self.prompt(chat), ours) for chat, ours in zip(chats, actual, strict=True)]

    def check(self, case: Case) -> Observation:
        return _observation(case, self.compare([chat_in(case, self.options)])[0])

    def observe(self, cases: Sequence[Case], batched: bool = False) -> list[Observation]:
        results = self.compare([chat_in(case, self.options) for case in cases])
        self.failing = [chat for chat, expected, actual in results if isinstance(expected, str) and expected != actual]
        return [_observation(case, result) for case, result in zip(cases, results, strict=True)]


def _observation(case: Case, compared: Compared) -> Observation:
    expected, actual = (side if isinstance(side, Failure) else {PROMPT: [side]} for side in compared[1:])
    return Observation(case, Comparison(expected, actual))
