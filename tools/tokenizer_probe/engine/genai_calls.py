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
