"""How a chat is put to each side. Reproducers include this source."""

from __future__ import annotations

from typing import Any

# The last template that GenAI could not parse, with its error. It would try again for each chat, and parsing is slow.
_unparsed: dict[str, str] = {}


def parts_of(chat: dict[str, Any]) -> tuple[list[Any], Any, bool, dict[str, Any]]:
    """The messages, the tools, whether the assistant is cued, and the template's variables."""
    variables = dict(chat.get("chat_template_kwargs") or {})
    cues = chat.get("add_generation_prompt", chat["messages"][-1]["role"] != "assistant")
    return chat["messages"], chat.get("tools"), variables.pop("add_generation_prompt", cues), variables


def original_prompt(tokenizer: Any, chat: dict[str, Any], template: str | None) -> str:
    messages, tools, cues, variables = parts_of(chat)
    return tokenizer.apply_chat_template(
        messages, tools=tools, chat_template=template, add_generation_prompt=cues, tokenize=False, **variables
    )


def genai_prompt(tokenizer: Any, chat: dict[str, Any], template: str | None) -> str:
    messages, tools, cues, variables = parts_of(chat)
    # Old releases take neither, and to GenAI an empty one is the same as none.
    extras = {name: value for name, value in (("tools", tools), ("extra_context", variables)) if value}
    return tokenizer.apply_chat_template(messages, cues, template or "", **extras)


def genai_prompts(tokenizer: Any, chats: list[dict[str, Any]], template: str | None) -> list[tuple[str, str]]:
    """How each fared, and its prompt or else minja's own words without the excerpts that follow them."""
    results: list[tuple[str, str]] = []
    source = template or tokenizer.chat_template
    for chat in chats:
        try:
            known = _unparsed.get(source)
            results.append(("raised", known) if known else ("rendered", genai_prompt(tokenizer, chat, template)))
        except TypeError:  # From the binding. minja's errors are RuntimeError.
            results.append(("unsupported", "this release of openvino-genai takes only plain turns"))
        except Exception as error:
            _, is_from_rendering, words = str(error).rpartition("Minja's error: ")
            results.append(("raised", words.partition(" at row ")[0]))
            if not is_from_rendering and " at row " in words:
                _unparsed.clear()
                _unparsed[source] = results[-1][1]
    return results


def forget_templates(tokenizer: Any) -> None:
    """Once its small cache is full, GenAI drops the newest template for the next. Setting its own empties the cache."""
    used, stored, _ = picked_template(tokenizer)
    if used == stored:
        tokenizer.set_chat_template(used)


def picked_template(tokenizer: Any) -> tuple[str, str, bool]:
    stored = getattr(tokenizer, "get_original_chat_template", lambda: tokenizer.chat_template)()
    return tokenizer.chat_template, stored, "extra_context" in tokenizer.apply_chat_template.__doc__
