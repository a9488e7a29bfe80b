"""A file saved by the `tokenizers` library, on its own."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


class TokenizersReference:
    name = "tokenizers"

    def __init__(self, backend: Any, wrapping: str) -> None:
        self.backend, self.wrapping = backend, wrapping

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        return self.backend.encode(text, add_special_tokens=add_special_tokens).ids

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.backend.decode(ids, skip_special_tokens=skip_special_tokens)


def load(path: str, for_mammoth: bool = False) -> tuple[Any, TokenizersReference]:
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    saved = json.loads(Path(path).read_text(encoding="utf-8-sig"))
    wrapping = "The file is wrapped in PreTrainedTokenizerFast, with no token added."
    if for_mammoth:
        wrapping += (
            " Both sides keep the post-processor, as MAMMOTH does. MAMMOTH then strips [CLS], [SEP], <s>, </s>, <bos> "
            "and <eos> from the ends and adds its own, which is left to whoever serves the model."
        )

    # transformers and the converter take these two from the call, so the reference must not apply them unasked.
    truncation, padding = saved.pop("truncation", None), saved.pop("padding", None)
    settings = {}
    if truncation:
        settings["model_max_length"] = truncation["max_length"]
        settings["truncation_side"] = truncation.get("direction", "Right").lower()
    if padding:
        settings["padding_side"] = padding["direction"].lower()
        if any(added["special"] and added["content"] == padding["pad_token"] for added in saved["added_tokens"]):
            settings["pad_token"] = padding["pad_token"]
    if truncation or padding:
        wrapping += " The file's truncation and padding apply only when the options ask for them."

    serialized = json.dumps(saved)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(serialized),
        model_input_names=["input_ids", "attention_mask"],
        clean_up_tokenization_spaces=False,
        **settings,
    )
    return tokenizer, TokenizersReference(Tokenizer.from_str(serialized), wrapping)
