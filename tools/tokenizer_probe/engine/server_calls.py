"""What the Model Server does with an export's folder and a request. Reproducers include this source.

The server itself is not run. This follows the behaviour of openvinotoolkit/model_server at 7e4df0c, and docs/server.md
names the file that each part was checked against.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

TOOL_TEMPLATE_FILE = "additional_chat_templates/tool_use.jinja"
# The server picks a tool parser by the first row whose marks are all in the template's source.
TOOL_PARSERS = (
    ("gptoss", "<|channel|>"),
    ("onyx", "<|start|>", "<|message|>", "<|eom|>", "<|eot|>"),
    ("gemma4", "<|tool_call>call:"),
    ("qwen3coder", "<parameter=", "</parameter>", "<function="),
    ("minicpm5", '<param name="'),
    ("lfm2", "<|assistant_tool_call|>"),
    ("lfm2", "<|tool_call_start|>"),
    ("lfm2", "keep_past_thinking"),
    ("phi4", "functools"),
    ("devstral", "[TOOL_CALLS]", "[ARGS]"),
    ("mistral", "[TOOL_CALLS]"),
    ("mistral", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    ("llama3", "<|python_tag|>"),
    ("hermes3", "<tool_call>", "</tool_call>"),
)
REASONING_MARKS = ("<think>", "</think>", "content.split('</think>')", "message.thinking")
_KEPT_FIELDS = {
    **dict.fromkeys(("role", "tool_call_id", "name", "reasoning_content"), (str,)),
    "content": (str, list, type(None)),
    "tool_calls": (list,),
}
# How a template may write the argument KEY, for the server to take it that it wants a mapping.
_ARGUMENT_FORMS = (
    *('"KEY": "', '"KEY":"', "KEY=", "KEY:<|"),
    *("<parameter=KEY>", '<param name="KEY">', '<atem:parameter name="KEY">'),
)


@functools.cache
def server_jinja() -> Any:
    """It has no loader, as transformers' has none: a template that includes a file has nothing to be compared with."""
    from jinja2 import TemplateError, ext, nodes, sandbox

    class Generation(ext.Extension):
        """The tag with which a template marks the assistant's words. It changes no text."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    def tojson(value: Any, indent: Any = None) -> str:
        return json.dumps(value, ensure_ascii=False, indent=indent)

    tojson.__qualname__ = "tojson"  # Its errors name it.
    jinja = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, Generation]
    )
    jinja.filters.update(tojson=tojson, from_json=json.loads)
    jinja.globals.update(raise_exception=raise_exception, strftime_now=lambda form: datetime.now().strftime(form))
    return jinja


@functools.lru_cache(32)
def compiled(template: str) -> Any:
    return server_jinja().from_string(template)


def settings_in(file: Path, takes_nan: bool = False) -> dict[str, Any]:
    """Raises ValueError for what the server's parsers refuse: a byte order mark, and in its C++ NaN and Infinity."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not JSON")

    if not file.is_file():
        return {}
    text = file.read_text(encoding="utf-8")
    if text.startswith("\ufeff"):
        raise ValueError("it starts with a byte order mark")
    settings = json.loads(text, parse_constant=None if takes_nan else refuse)
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    return settings


def told_by_genai(tokenizer: Any) -> tuple[str, dict[str, str]]:
    """The template as it is stored, and the only special tokens that the server gives a template."""
    stored = getattr(tokenizer, "get_original_chat_template", lambda: tokenizer.chat_template)()
    return stored, {"bos_token": tokenizer.get_bos_token(), "eos_token": tokenizer.get_eos_token()}


def templates_in(folder: Path, stored: str) -> list[tuple[str, str]]:
    """Where each is and its source: the one for a chat without tools, and the one for a chat with them."""
    if not stored:
        raise ValueError("GenAI finds no chat template, so the server looks for none")
    plain = ("the graphs", stored)
    if (folder / "chat_template.jinja").is_file():
        plain = ("chat_template.jinja", (folder / "chat_template.jinja").read_text(encoding="utf-8"))
    for_tools = plain
    named = settings_in(folder / "tokenizer_config.json", takes_nan=True).get("chat_template")
    for entry in named if isinstance(named, list) else ():
        if isinstance(entry, dict) and entry.get("name") == "tool_use" and entry.get("template") is not None:
            for_tools = ("tokenizer_config.json", entry["template"])
    if (folder / TOOL_TEMPLATE_FILE).is_file():
        for_tools = (TOOL_TEMPLATE_FILE, (folder / TOOL_TEMPLATE_FILE).read_text(encoding="utf-8"))
    return [plain, for_tools]


def tool_parser(template: str) -> str | None:
    return next((name for name, *marks in TOOL_PARSERS if all(mark in template for mark in marks)), None)


@functools.lru_cache(32)
def parses_arguments(template: str) -> bool:
    """The server tries a call on a template that it has a parser for, to see whether arguments should be mappings."""
    prompts = []
    for arguments in ('{"zq_key":"a"}', {"zq_key": "a"}) if tool_parser(template) else ():
        call = {"id": "call00000", "type": "function", "function": {"name": "f", "arguments": arguments}}
        messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
        try:
            given = {"messages": messages, "add_generation_prompt": True, "bos_token": "", "eos_token": ""}
            prompts.append(compiled(template).render(given))
        except Exception:
            prompts.append("")
    if not prompts or any('"tool_calls": [' in prompt for prompt in prompts):
        return False
    return any(form.replace("KEY", "zq_key") in prompts[1] for form in _ARGUMENT_FORMS)


def request_steps(chat: dict[str, Any], template: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each thing that the server does to a request before the template sees it, and the request after that."""
    chat = copy.deepcopy(chat)
    chat["messages"] = [
        {name: value for name, value in message.items() if isinstance(value, _KEPT_FIELDS.get(name, ()))}
        for message in chat["messages"]
    ]
    yield "other fields", copy.deepcopy(chat)
    if not chat.get("tools"):
        chat.pop("tools", None)
    for message in chat["messages"]:
        if message.setdefault("content", "") == []:
            message["content"] = None
        if message.get("tool_calls") == []:
            del message["tool_calls"]
    yield "empty parts", copy.deepcopy(chat)
    for message in chat["messages"]:
        if isinstance(message["content"], list) and not has_media(message):
            texts = [part["text"] for part in message["content"]]
            while texts and not texts[0]:
                del texts[0]
            message["content"] = "\n".join(texts)
    yield "text parts", copy.deepcopy(chat)
    calls = [call for message in chat["messages"] for call in message.get("tool_calls", ())]
    for call in calls if calls and parses_arguments(template) else ():
        with contextlib.suppress(ValueError, TypeError, KeyError):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    yield "text arguments", chat


def has_media(message: dict[str, Any]) -> bool:
    parts = message.get("content")
    return isinstance(parts, list) and not all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str) for part in parts
    )


def passed_on(chat: dict[str, Any], template: str) -> dict[str, Any]:
    return [*request_steps(chat, template)][-1][1]


def server_prompt(templates: list[str], tokens: dict[str, str], chat: dict[str, Any], cues: bool) -> str:
    """`templates` are those for a chat without tools and with them. If one does not load, neither is used."""
    plain, for_tools = map(compiled, templates)
    chat = passed_on(chat, templates[0])
    if tool_parser(templates[0]) == "lfm2" and "message.thinking" in templates[0]:
        for message in (each for each in chat["messages"] if "reasoning_content" in each):
            message["thinking"] = message["reasoning_content"]
    variables = dict(chat.get("chat_template_kwargs") or {})
    variables.pop("add_generation_prompt", None)
    given = {name: chat[name] for name in ("messages", "tools") if name in chat}
    return (for_tools if "tools" in given else plain).render(**given, **tokens, add_generation_prompt=cues, **variables)


def rerank_frame(tokenizer: Any, folder: str) -> dict[str, int] | None:
    """The ids that /rerank puts round a pair. None if it is told to join the two texts as they are."""
    config: dict[str, Any] = {}
    names: dict[str, Any] = {}
    for settings, file in ((config, "config.json"), (names, "tokenizer_config.json")):
        with contextlib.suppress(ValueError):  # It logs the error and goes on.
            settings.update(settings_in(Path(folder, file)))
    if names.get("add_bos_token") is False:
        return None
    ids = {name: config.get(f"{name}_token_id") for name in ("bos", "eos", "sep", "pad")}
    found = {name: index for name, index in ids.items() if type(index) is int and (index or name == "sep")}
    if "eos" in found:
        found.setdefault("sep", found["eos"])
    for name in ids:
        if name not in found and isinstance(token := names.get(f"{name}_token"), str):
            row = tokenizer.encode(token).input_ids.data[0].tolist()
            found |= {name: row[0]} if len(row) == 1 else {}
    if not isinstance(names.get("sep_token"), str):
        found.setdefault("sep", found.get("eos", 0))
    return {name: found.get(name, 0) for name in ids}


def framed_pair(frame: dict[str, int], query: list[int], document: list[int]) -> list[int]:
    """The document ends at its first padding token."""
    end = document.index(frame["pad"]) if frame["pad"] in document else len(document)
    return [frame["bos"], *query, frame["eos"], frame["sep"], *document[:end], frame["eos"]]


def server_pair(tokenizer: Any, frame: dict[str, int] | None, query: str, document: str) -> dict[str, Any]:
    """Beside a longer document, as in most requests; and before a long one is split into windows, on purpose."""
    calls = [query, [document, f"{document} and so on"]] if frame else [query + document]
    rows = [tokenizer.encode(texts).input_ids.data[0].tolist() for texts in calls]
    ids = framed_pair(frame, rows[0], rows[1]) if frame else rows[0]
    return {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}


def original_pair(tokenizer: Any, query: str, document: str) -> dict[str, Any]:
    """Whole, and with its special tokens. A model that has none for a pair takes one text."""
    texts = [query, document] if tokenizer.num_special_tokens_to_add(pair=True) else [query + document]
    return {name: [row] for name, row in tokenizer(*texts, truncation=False, padding=False).items()}
