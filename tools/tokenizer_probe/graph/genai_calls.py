"""Calls to `openvino_genai.Tokenizer`. Reproducers include this source, so it imports what it needs itself."""

from __future__ import annotations

from typing import Any


def open_genai(folder: str, options: dict[str, Any]) -> Any:
    import openvino_genai

    return openvino_genai.Tokenizer(folder, {"add_second_input": True} if options["pair"] else {})


def ask_genai(tokenizer: Any, options: dict[str, Any], texts: list[str], ids: list[int]) -> dict[str, Any]:
    """Decodes `ids` if there are any; otherwise encodes `texts`, or renders them as a chat."""
    if ids:
        return {"string_output": [tokenizer.decode(ids, skip_special_tokens=options["skip_special_tokens"])]}
    if options["genai"] == "chat":
        chat = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]
        return {"prompt": [tokenizer.apply_chat_template(chat, add_generation_prompt=True)]}
    settings = {"add_special_tokens": options["add_special_tokens"]}
    if options["padding_side"]:
        settings["padding_side"] = options["padding_side"]
    if options["use_max_padding"] and options["max_length"]:
        settings.update(max_length=options["max_length"], pad_to_max_length=True)
    if options["truncation"] and "truncation" in tokenizer.encode.__doc__:
        settings["truncation"] = True
    given = [texts] if options["pair"] else texts if options["batch"] else texts[-1]
    return {"input_ids": tokenizer.encode(given, **settings).input_ids.data.tolist()}
