"""A chat is a request as a server gets it: `messages`, and optionally `tools` and `chat_template_kwargs`.

A template need not take every shape of chat. Where it drops one, GenAI fills in with text of its own. So a template is
asked what it `lacks`, and our own chats are made `without` those parts. A caller's chat is compared as it was sent.
"""

from __future__ import annotations

import contextlib
import copy
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from ..engine.ops import Failure
from ..records import Case

Chat = dict[str, Any]
Rendered = str | Failure
Shape = Literal[
    "plain text",
    "typed parts",
    "system turns",
    "tools",
    "tool calls",
    "tool results",
    "text arguments",
    "object arguments",
    # No template lacks this one. GenAI does: it takes an empty list of tools for none.
    "empty tools",
]
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class UnreadableTemplate(Exception):
    """It uses a part of Jinja that we cannot take apart or print again."""


class Sides(Protocol):
    def prompt(self, chat: Chat, template: str | None = None) -> Rendered: ...
    def genai(self, chats: Sequence[Chat], template: str | None = None) -> list[Rendered]: ...


class Construct(NamedTuple):
    """Something in a template that GenAI gets wrong."""

    # The same in every template.
    name: str
    # Continues "GenAI …".
    gap: str
    line: int
    excerpt: str
    # A tiny template that should show it too.
    example: str | None = None
    # The template with every other construct rewritten; and with this one too, if a rule can do that.
    uncured: str = ""
    cured: str | None = None


def as_case(chat: Chat) -> Case:
    return Case((json.dumps({"messages": None} | chat, ensure_ascii=False),))


def chat_in(case: Case) -> Chat:
    return json.loads(case.texts[0])


def turn(role: str, content: Any, **fields: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **fields}


def typed(*texts: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text} for text in texts]


def tool(name: str, description: str, **properties: Any) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def exchange(*calls: tuple[str, Any, str], content: str | None = "", **fields: Any) -> list[dict[str, Any]]:
    """The assistant's turn that makes these calls, each a name, arguments and a result; then a turn for each result."""
    made, results = [], []
    for number, (name, arguments, result) in enumerate(calls):
        call_id = f"call0000{number}"  # Some templates insist on nine characters.
        made.append({"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}})
        results.append(turn("tool", result, tool_call_id=call_id, name=name))
    return [turn("assistant", content, tool_calls=made, **fields), *results]


QUESTION = turn("user", "When is the next ferry?")
TIMETABLE = tool("timetable", "Departures from a pier.", pier={"type": "string", "description": "Its name"})
_CALLED = {"messages": [QUESTION, *exchange(("timetable", {"pier": "Ærø"}, "at 9:40"))], "tools": [TIMETABLE]}
_AS_TEXT = {"messages": [QUESTION, *exchange(("timetable", '{"pier":"Ærø"}', "at 9:40"))], "tools": [TIMETABLE]}
# A chat of each shape, with the words that its prompt holds if the template takes that shape.
SAMPLES: dict[Shape, tuple[Chat, str]] = {
    "plain text": ({"messages": [QUESTION]}, "next ferry"),
    "typed parts": ({"messages": [turn("user", typed("When is the next ferry?"))]}, "next ferry"),
    "system turns": ({"messages": [turn("system", "Answer as a pilot."), QUESTION]}, "as a pilot"),
    "tools": ({"messages": [QUESTION], "tools": [TIMETABLE]}, "timetable"),
    "text arguments": (_AS_TEXT, '{"pier":"Ærø"}'),
    "object arguments": (_CALLED, "Ærø"),
    "tool calls": (_CALLED, "Ærø"),
    "tool results": (_CALLED, "at 9:40"),
}


def lacks(render: Callable[[Chat], Rendered]) -> frozenset[Shape]:
    """The shapes that a template refuses, drops, or prints as Python objects."""
    lacking: set[Shape] = set()
    for shape, (chat, words) in SAMPLES.items():
        prompt = render(without(chat, lacking & {"plain text", "typed parts", "object arguments"}))
        if isinstance(prompt, Failure) or words not in prompt or "'type': 'text'" in prompt:
            lacking.add(shape)
    # A template that knows no calls prints a result only as it would print a turn of any role.
    return frozenset(lacking | {"tool results"} if "tool calls" in lacking else lacking)


def without(chat: Chat, lacking: Collection[Shape]) -> Chat:
    """The chat as such a template can take it. Typed parts stay, since GenAI does not fill in for those."""
    chat = copy.deepcopy(chat)
    if ("tools" if chat.get("tools") else "empty tools") in lacking:
        chat.pop("tools", None)
    dropped = [role for role, shape in (("system", "system turns"), ("tool", "tool results")) if shape in lacking]
    chat["messages"] = [message for message in chat["messages"] if message.get("role") not in dropped]
    needs_parts = "plain text" in lacking and "typed parts" not in lacking
    for message in chat["messages"]:
        if "tool calls" in lacking and message.pop("tool_calls", None):
            message["content"] = message.get("content") or ""
        if needs_parts and isinstance(message.get("content"), str):
            message["content"] = typed(message["content"])
        for call in message.get("tool_calls") or ():
            with contextlib.suppress(ValueError, TypeError, KeyError):
                arguments = call["function"]["arguments"]
                if isinstance(arguments, str) and "text arguments" in lacking:
                    call["function"]["arguments"] = json.loads(arguments)
                elif isinstance(arguments, dict) and "object arguments" in lacking:
                    call["function"]["arguments"] = json.dumps(arguments, ensure_ascii=False)
    return chat


def smaller(chat: Chat) -> Iterator[Chat]:
    """Each chat with one part less, the largest parts first. What is left is still a request that a server takes."""
    for name in ("tools", "chat_template_kwargs"):
        if name in chat:
            yield {key: value for key, value in chat.items() if key != name}
    yield from (each for each in _smaller(chat, "") if each["messages"])


def _smaller(value: Any, name: str) -> Iterator[Any]:
    if isinstance(value, list):
        if len(value) > 1:
            yield from (value[:place] + value[place + 1 :] for place in reversed(range(len(value))))
        for place, item in enumerate(value):
            yield from ([*value[:place], less, *value[place + 1 :]] for less in _smaller(item, name))
    elif isinstance(value, dict):
        if len(value) > 1 and name in ("arguments", "properties", "chat_template_kwargs"):
            yield from ({key: item for key, item in value.items() if key != gone} for gone in value)
        for gone in sorted(value.keys() - {"role", "content", "tool_call_id", "name"}) if name == "messages" else ():
            yield {key: item for key, item in value.items() if key != gone}
        for key, item in value.items():
            yield from (value | {key: less} for less in _smaller(item, key))
    elif isinstance(value, str) and len(value) > 1 and name in ("content", "text", "description"):
        yield from (value[: len(value) // 2], value[len(value) // 2 :])
