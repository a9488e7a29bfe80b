"""A JSON object from character to id. Longer keys, such as <pad>, are special tokens."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


class CharacterLookup:
    name = "the character lookup"
    wrapping = (
        "The vocabulary is a BPE model with no merges, decoded by joining. Keys longer than one character are its "
        "special tokens: the wrapper finds them in text, while the lookup spells them out."
    )

    def __init__(self, ids: dict[str, int]) -> None:
        self.ids = ids
        self.tokens = {token_id: token for token, token_id in ids.items()}
        self.markers = [token for token in ids if len(token) > 1]
        self.unknown = next((marker for marker in self.markers if marker[1:-1].lower() == "unk"), None)

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        if self.unknown:
            return [self.ids.get(character, self.ids[self.unknown]) for character in text]
        for character in text:
            if character not in self.ids:
                raise ValueError(f"{character!r} is not in the vocabulary, which has no <unk>")
        return [self.ids[character] for character in text]

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        tokens = (self.tokens[token_id] for token_id in ids)
        return "".join(token for token in tokens if not (skip_special_tokens and token in self.markers))


def load(path: str) -> tuple[Any, CharacterLookup]:
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers
    from transformers import PreTrainedTokenizerFast

    lookup = CharacterLookup(json.loads(Path(path).read_text(encoding="utf-8-sig")))
    # WordLevel would encode as well, but the converter puts spaces between its tokens when decoding.
    backend = Tokenizer(models.BPE(lookup.ids, [], unk_token=lookup.unknown))
    if lookup.unknown and "\x1a" not in lookup.ids:
        # The BPE op gives <unk> for each byte. The user did not choose BPE, so make each unknown character one byte.
        known = "".join(token for token in lookup.ids if not token.isascii())
        backend.normalizer = normalizers.Replace(Regex(rf"[^\x00-\x7f{known}]"), "\x1a")
        lookup.wrapping += " The wrapper turns unknown characters into U+001A, which is unknown too."
    backend.decoder = decoders.Fuse()
    backend.add_special_tokens(lookup.markers)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=["input_ids", "attention_mask"], clean_up_tokenization_spaces=False
    )
    tokenizer.detours = [
        "Our wrapper is a BPE model with no merges, since the converter puts spaces between the tokens of a WordLevel "
        "model when it decodes."
    ]
    if backend.normalizer is not None:
        tokenizer.detours.append(
            "Our wrapper turns each unknown character into one byte, since the BPE op counts unknown bytes."
        )
    return tokenizer, lookup
