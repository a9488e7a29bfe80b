"""The chats that are tried on a template: every common shape that it takes, some unusual ones, and random ones."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from .requests import QUESTION, SAMPLES, TIMETABLE, Chat, Rendered, Shape, exchange, tool, turn, typed, without


class Extras(NamedTuple):
    """What to try, of all that a template reads beyond the usual."""

    variables: Mapping[str, Sequence[Any]] = {}
    # Each is a role, and a field for the messages of that role.
    fields: Sequence[tuple[str, dict[str, Any]]] = ()


_SYSTEM, _ANSWER = turn("system", "You work at the harbour."), turn("assistant", "At 9:40, from pier 2.")
_NEXT = turn("user", "Und zurück? 帰りは？")
_REASONING = dict.fromkeys(("reasoning_content", "thinking"), "The timetable will say.")
_THOUGHT = "<think>\nWhich pier?\n</think>\n\nPier 2."
_BOOK = tool(
    "book",
    'Books seats, "if free", for ≤ 9 people.',
    seats={"type": "integer", "description": "How many", "minimum": 1},
    deck={"type": "string", "description": "Where", "enum": ["upper", "lower"], "default": "upper"},
    names={"type": "array", "description": "Who", "items": {"type": "string"}},
    car={"type": "object", "description": "A car", "properties": {"metres": {"type": "number"}}},
    paid={"type": "boolean", "description": "Whether it's paid", "default": False},
)
_ODD_TOOL = tool(
    "note",
    "Keeps a note.\nOne <line> & no more.",
    Zone={"type": ["string", "null"], "description": "", "default": None},
    after={"anyOf": [{"type": "number"}, {"type": "null"}], "default": 0.5},
    marks={"type": "array", "items": {"type": "object", "properties": {"at": {"type": "integer", "enum": [0, 1]}}}},
    extra={"type": "object", "properties": {}, "additionalProperties": {}},
)
_TOOLS = [TIMETABLE, _BOOK, tool("now", "The time."), _ODD_TOOL]
_LOOKING = ("timetable", {"pier": "Ærø"}, "at 9:40")
_BOOKING = ("book", {"seats": 2, "names": ["Zoë", "Li"], "car": {"metres": 4.5}, "paid": True}, '{"booked": true}')
_ODD_CALLS = [
    ("now", {}, ""),
    ("note", {"after": 0.25, "Zone": None, "marks": [{"at": 0}, {"on": None}], "extra": {}, "paid": False}, "0"),
    ("note", {"text": 'It\'s "late" \\ <b>&\n\tnow ', "marks": [], "count": 0, "blank": ""}, " kept\n"),
]
_ODD_TEXTS = (
    *(" \n Two piers.\t \n", "\u3000埠頭は二つ。\u3000", "\xa0À quai\u2009\u2028", "«é» ñ…", "", " ", "\x0ca\x85"),
    *(_THOUGHT, 'It\'s "{{ x }}" <b>&\\n %s\r\n\r\nÉ'),
)

# The chats that are given each variable, and those that are given each field.
_WITH_VARIABLES: list[Chat] = [
    {"messages": [QUESTION]},
    {"messages": [_SYSTEM, QUESTION, _ANSWER | _REASONING, _NEXT, *exchange(_LOOKING)], "tools": _TOOLS[:1]},
]
_WITH_FIELDS: list[Chat] = [
    {"messages": [_SYSTEM, QUESTION, _ANSWER, _NEXT, *exchange(_LOOKING)], "tools": _TOOLS[:1]},
    {"messages": [_SYSTEM, QUESTION, _ANSWER, _NEXT, _ANSWER]},
]


def extras_for(
    render: Callable[[Chat], Rendered],
    lacking: Collection[Shape],
    variables: Mapping[str, Sequence[Any]],
    fields: Mapping[str, Sequence[Any]],
) -> Extras:
    """The values were guessed, so transformers is asked. No client sends one that the template refuses, or prints as
    a Python object. A field goes on the likeliest role for which it changes the prompt."""

    def prompts(chats: list[Chat], value: Any) -> list[Rendered | None]:
        rendered = [render(without(chat, lacking)) for chat in chats]
        return [each if isinstance(each, str) and not _is_printed_raw(value, each) else None for each in rendered]

    def is_taken(name: str, value: Any) -> bool:
        chats = [chat | {"chat_template_kwargs": {name: value}} for chat in _WITH_VARIABLES]
        return any(each is not None for each in prompts(chats, value))

    def changes_a_prompt(role: str, name: str, value: Any) -> bool:
        changed = prompts([_with_field(chat, role, {name: value}) for chat in _WITH_FIELDS], value)
        return any(after not in (None, before) for before, after in zip(plain, changed, strict=True))

    plain = prompts(_WITH_FIELDS, None) if fields else []
    placed = []
    for name, values in fields.items():
        for value in values:
            roles = (role for role in ("assistant", "system", "user", "tool") if changes_a_prompt(role, name, value))
            if role := next(roles, None):
                placed.append((role, {name: value}))
    taken = {name: [each for each in values if is_taken(name, each)] for name, values in variables.items()}
    return Extras({name: values for name, values in taken.items() if values}, placed)


def _is_printed_raw(value: Any, prompt: str) -> bool:
    if isinstance(value, list):
        return any(_is_printed_raw(each, prompt) for each in value)
    return isinstance(value, dict) and bool(value) and str(value) in prompt


def _with_field(chat: Chat, role: str, field: dict[str, Any]) -> Chat:
    return chat | {"messages": [each | field if each["role"] == role else each for each in chat["messages"]]}


def ordinary_chats(lacking: Collection[Shape], extras: Extras) -> list[Chat]:
    talks = [[QUESTION], [_SYSTEM, QUESTION], [QUESTION, _ANSWER], [QUESTION, _ANSWER, _NEXT]]
    talks += [[_SYSTEM, QUESTION, _ANSWER, _NEXT], [QUESTION, _ANSWER | _REASONING, _NEXT]]
    talks.append([QUESTION, turn("assistant", _THOUGHT), _NEXT])
    if "typed parts" not in lacking:
        talks.append([turn("user", typed("Two seats.", "On deck.")), turn("assistant", typed("Done.")), _NEXT])
    with_tools = [[QUESTION], [_SYSTEM, QUESTION], [QUESTION, *exchange(_LOOKING)]]
    with_tools += [
        [QUESTION, *exchange(_LOOKING, content=None), _ANSWER, _NEXT],
        [_SYSTEM, QUESTION, *exchange(_LOOKING, _BOOKING, content="One moment.")],
        [QUESTION, *exchange(_LOOKING, **_REASONING), *exchange(_BOOKING)],
    ]
    chats: list[Chat] = [{"messages": messages} for messages in talks]
    chats += [{"messages": messages, "tools": _TOOLS[:2]} for messages in with_tools]
    chats.append(SAMPLES["text arguments"][0])
    for name, values in extras.variables.items():
        chats += [chat | {"chat_template_kwargs": {name: value}} for chat in _WITH_VARIABLES for value in values]
    chats += [_with_field(chat, role, field) for role, field in extras.fields for chat in _WITH_FIELDS]
    return [without(chat, lacking) for chat in chats]


def unusual_chats(lacking: Collection[Shape]) -> list[Chat]:
    roles = ("system", "user", "assistant", "user")
    talks = [[turn(role, text) for role in roles] for text in _ODD_TEXTS]
    talks += [[QUESTION, turn("assistant", text, **dict.fromkeys(_REASONING, text))] for text in _ODD_TEXTS[:2]]
    talks.append([QUESTION, _ANSWER | {"reasoning_content": "Let me see."}])
    talks += [[QUESTION, _ANSWER, _SYSTEM, _NEXT], [QUESTION, _NEXT], [QUESTION, *exchange(_LOOKING)]]
    talks.append([QUESTION, _ANSWER | {"tool_calls": None, "reasoning_content": None}, _NEXT])
    if "typed parts" not in lacking:
        talks.append([turn(role, typed(_ODD_TEXTS[1])) for role in roles])
        talks.append([turn("user", [{"type": "image"}, *typed("Which ship is this?")])])
    chats: list[Chat] = [{"messages": messages} for messages in talks]
    chats += [{"messages": [QUESTION, *exchange(call)], "tools": _TOOLS[:1]} for call in _ODD_CALLS]
    chats += [{"messages": [QUESTION], "tools": [each]} for each in _TOOLS[2:]]
    chats.append({"messages": [QUESTION], "add_generation_prompt": False})
    return [without(chat, lacking) for chat in chats]


def random_chats(lacking: Collection[Shape], extras: Extras, seed: int, count: int) -> list[Chat]:
    chooser = random.Random(seed)

    def text() -> str:
        return "".join(chooser.choices([*_ODD_TEXTS, "Fog at sea.", "Да.", "7"], k=chooser.randint(1, 2)))

    def said(role: str) -> dict[str, Any]:
        is_typed = "typed parts" not in lacking and chooser.random() < 0.2
        return turn(role, typed(text(), text()) if is_typed else text())

    def chat() -> Chat:
        messages = [said("system")] * chooser.randint(0, 1)
        for _ in range(chooser.randint(1, 3)):
            reasoning = {name: text() for name in chooser.sample(list(_REASONING), chooser.randint(0, 1))}
            messages.append(said("user"))
            for _ in range(chooser.choice((0, 0, 1, 2))):
                calls = chooser.sample([_LOOKING, _BOOKING, *_ODD_CALLS], chooser.randint(1, 2))
                messages += exchange(*calls, content=chooser.choice((None, "", text())), **reasoning)
            messages.append(said("assistant") | reasoning)
        for role, field in extras.fields:
            if chooser.random() < 0.2:
                messages = _with_field({"messages": messages}, role, field)["messages"]
        tools = chooser.sample(_TOOLS, chooser.randint(0, 3))
        given = {name: chooser.choice(values) for name, values in extras.variables.items() if chooser.random() < 0.3}
        request = {
            "messages": messages[: chooser.choice((-1, -1, None))],
            "tools": tools,
            "chat_template_kwargs": given,
        }
        return {name: value for name, value in request.items() if value}

    return [without(chat(), lacking) for _ in range(count)]
