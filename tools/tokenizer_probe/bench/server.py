"""Both sides, where one is the Model Server."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..engine.ops import Failure
from ..engine.server_calls import original_pair
from ..original import Encoded, attempt
from ..records import Case
from ..runtimes.cases import Pair
from ..runtimes.server import loaded
from ..templates.requests import Chat, Rendered
from ..templates.served import for_the_server
from .chat import ChatBench
from .observation import Comparison, Observation
from .through_runtime import RuntimeBench


@dataclass(eq=False)
class ServerChatBench(ChatBench):
    # A conversion has no files beside it. An exporter would save the model's templates there.
    has_files: bool = True

    def genai(self, chats: Sequence[Chat], template: str | None = None) -> list[Rendered]:
        if template is not None or self.has_files:
            return super().genai(chats, template)
        return [ChatBench.genai(self, [chat], self.model.chosen_for(chat))[0] for chat in chats]

    def used_for(self, chat: Chat) -> tuple[str, str] | None:
        """Where the template is that the server renders this chat with, and its source."""
        if not self.has_files:
            return "the model's files", self.model.chosen_for(chat) or ""
        templates = loaded(self.graphs).templates
        return templates[bool(chat.get("tools"))] if templates else None

    @property
    def analysed(self) -> str:
        """The template by which the server decides how to prepare requests."""
        used = self.used_for({})
        return used[1] if used else ""

    def ours(self, chats: Iterable[Chat], template: str | None = None) -> list[Chat]:
        return for_the_server(chats, template or self.analysed, self.model.lacking)


@dataclass(eq=False)
class ServerPairBench(RuntimeBench):
    takes_type_ids: bool = False

    def expected(self, case: Case) -> Encoded | Failure:
        outputs = attempt(lambda: original_pair(self.original.tokenizer, *case.texts))
        fed = ("input_ids", "attention_mask", *(["token_type_ids"] if self.takes_type_ids else []))
        return outputs if isinstance(outputs, Failure) else {name: outputs[name] for name in fed if name in outputs}

    def check(self, case: Case) -> Observation:
        return Observation(case, Comparison(self.expected(case), self._run(Pair(case.texts))))
