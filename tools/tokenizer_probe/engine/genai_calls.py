"""Calls to `openvino_genai.Tokenizer`. Reproducers include this source, so it imports what it needs itself."""

from __future__ import annotations

from typing import Any


def open_genai(path: str, pair: bool) -> Any:
    import openvino_genai

    return openvino_genai.Tokenizer(path, {"add_second_input": True} if pair else {})


def stream_genai(tokenizer: Any, ids: list[int]) -> str:
    """The text that generation would print, an id at a time."""
    import openvino_genai

    pieces: list[str] = []
    streamer = openvino_genai.TextStreamer(tokenizer, pieces.append)
    for index in ids:
        streamer.write(index)
    streamer.end()
    return "".join(pieces)


def ask_genai(tokenizer: Any, options: dict[str, Any], texts: list[str], ids: list[int]) -> dict[str, Any]:
    """Decodes `ids` if there are any; otherwise encodes `texts`."""
    if ids and options["streams"]:
        return {"string_output": [stream_genai(tokenizer, ids)]}
    if ids:
        return {"string_output": [tokenizer.decode(ids, skip_special_tokens=options["skip_special_tokens"])]}
    settings = {"add_special_tokens": options["add_special_tokens"]}
    if options["padding_side"] and (options["batch"] or options["use_max_padding"]):
        settings["padding_side"] = options["padding_side"]
    if options["use_max_padding"] and options["max_length"]:
        settings.update(max_length=options["max_length"], pad_to_max_length=True)
    if options["truncation"] and not options["untruncated"] and "truncation" in tokenizer.encode.__doc__:
        settings["truncation"] = True
    given = [texts] if options["pair"] else texts if options["batch"] else texts[-1]
    encoded = tokenizer.encode(given, **settings)
    return {"input_ids": encoded.input_ids.data.tolist(), "attention_mask": encoded.attention_mask.data.tolist()}


def stop_ids(tokenizer: Any, generation_config: str | None) -> list[int]:
    """As GenAI's pipelines choose them: the tokenizer's end token counts only if the file names none."""
    import openvino_genai

    stops = openvino_genai.GenerationConfig(generation_config).stop_token_ids if generation_config else ()
    return sorted(stops or {tokenizer.get_eos_token_id()} - {-1})


def special_tokens(tokenizer: Any, text: str, ids: list[int]) -> tuple[dict[str, int], dict[str, str]]:
    """The id of each special token among these ids and in this text, and the token that has each role."""
    roles = {f"{role}_token": getattr(tokenizer, f"get_{role}_token_id")() for role in ("bos", "eos", "pad")}
    in_text = tokenizer.encode(text or "a", add_special_tokens=False).input_ids.data[0].tolist()
    named = {*ids, *roles.values()} - {-1}
    spelled = {index: tokenizer.decode([index], skip_special_tokens=False) for index in named.union(in_text)}
    is_skipped = {index: not tokenizer.decode([index], skip_special_tokens=True) for index in spelled}
    special = {token: index for index, token in spelled.items() if token and (is_skipped[index] or index in named)}
    return special, {role: spelled[index] for role, index in roles.items() if spelled.get(index)}


def plain_ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """Those of each text, without the special ones, at which a model would stop."""
    rows = (tokenizer.encode(text, add_special_tokens=False).input_ids.data[0].tolist() for text in texts)
    return [row for row in rows if tokenizer.decode(row) == tokenizer.decode(row, skip_special_tokens=False)]
