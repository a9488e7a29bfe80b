"""Chats in the Model Server, whose Jinja is not transformers'. `engine.server_calls` says what it does."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from ..engine.chat_calls import parts_of
from ..engine.ops import Failure, Unsupported
from ..engine.server_calls import compiled, has_media, passed_on, server_prompt
from ..support.channel import running
from ..support.wording import error_text
from .requests import Chat, Rendered, Shape, without

NO_MEDIA = "A chat with an image or sound cannot be tried for the Model Server, which needs the model to prepare it."


def served_prompt(templates: Sequence[str], tokens: Mapping[str, str], chat: Chat) -> Rendered:
    """`templates` are those for a chat without tools and with them."""
    if any(map(has_media, chat["messages"])):
        return Unsupported("exception", NO_MEDIA)
    with running("template"):
        try:
            return server_prompt([*templates], dict(tokens), chat, parts_of(chat)[2])
        except MemoryError:
            raise
        except Exception as error:
            return Failure("exception", error_text(error))


def for_the_server(chats: Iterable[Chat], template: str, lacking: Collection[Shape]) -> list[Chat]:
    """Chats of ours as the server passes them on, so that what it does to every request fails no sound export.

    A template that takes only typed parts gets its text in one. The server takes even that apart, which has to show.
    """
    served = []
    for chat in (each for each in chats if not any(map(has_media, each["messages"]))):
        with running("template"):
            passed = passed_on(chat, template)
        served.append(without(passed, {*lacking} & {"plain text", "typed parts"}))
    return served


def syntax_error(template: str) -> str | None:
    """Why the server could not load it, if it could not."""
    from jinja2 import TemplateSyntaxError

    with running("template"):
        try:
            compiled(template)
        except TemplateSyntaxError as error:
            return f"line {error.lineno}: {error.message}"
    return None
