"""OpenNMT-tf's SpaceTokenizer and CharacterTokenizer, as they run in its graph, followed by its vocabulary lookup."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# tf.strings.split knows no other whitespace.
ASCII_WHITESPACE = r"[ \t\n\x0b\f\r]+"
# Every vocabulary that OpenNMT builds starts with these.
OPENNMT_MARKERS = ("<blank>", "<s>", "</s>")


def split_into(unit: str, text: str) -> list[str]:
    if unit == "word":
        return [word for word in re.split(ASCII_WHITESPACE, text) if word]
    return list(text.replace(" ", "▁"))


class OpenNmtLookup:
    def __init__(self, unit: str, tokens: list[str], wrapping: str) -> None:
        self.name = f"OpenNMT-tf's {'Space' if unit == 'word' else 'Character'}Tokenizer"
        self.unit, self.wrapping = unit, wrapping
        # Unknown tokens get the id after the last line, even if the file lists <unk>. Two ids cannot share a name.
        self.unknown = "<unk>"
        while self.unknown in tokens:
            self.unknown = f"<{self.unknown}>"
        self.tokens = [*tokens, self.unknown]
        self.ids = {token: token_id for token_id, token in enumerate(self.tokens)}

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        return [self.ids.get(token, self.ids[self.unknown]) for token in split_into(self.unit, text)]

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        tokens = [self.tokens[token_id] for token_id in ids]
        if skip_special_tokens:
            tokens = [token for token in tokens if token not in OPENNMT_MARKERS]
        return " ".join(tokens) if self.unit == "word" else "".join(tokens).replace("▁", " ")


def load(unit: str, vocabulary: str | None = None, sample: Sequence[str] = ()) -> tuple[Any, OpenNmtLookup]:
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    if vocabulary:
        tokens = [line for line in Path(vocabulary).read_text(encoding="utf-8-sig").split("\n") if line]
        origin = "the vocabulary file"
    else:
        seen = [token for text in sample for token in split_into(unit, text) if token != "<unk>"]
        tokens = list(dict.fromkeys([*OPENNMT_MARKERS, *seen]))
        origin = "a vocabulary made from the inputs' tokens, so that comparing ids compares tokens"
    model = "A WordLevel model that splits on ASCII whitespace" if unit == "word" else "A BPE model with no merges"
    wrapping = f"{model} holds {origin}. The wrapper finds <blank>, <s> and </s> anywhere in text; OpenNMT does not."
    lookup = OpenNmtLookup(unit, tokens, wrapping)

    if unit == "word":
        backend = Tokenizer(models.WordLevel(lookup.ids, unk_token=lookup.unknown))
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(ASCII_WHITESPACE), "removed")
    else:
        backend = Tokenizer(models.BPE(lookup.ids, [], unk_token=lookup.unknown))
        steps = [normalizers.Replace(" ", "▁")]
        if "\x1a" not in lookup.ids:
            # The BPE op gives <unk> for each byte. OpenNMT has no BPE here, so make each unknown character one byte.
            known = "".join(token for token in tokens if len(token) == 1 and not token.isascii())
            steps.append(normalizers.Replace(Regex(rf"[^\x00-\x7f{known}]"), "\x1a"))
            lookup.wrapping += " It turns unknown characters into U+001A, which is unknown too."
        backend.normalizer = normalizers.Sequence(steps)
        backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse()])
    backend.add_special_tokens([marker for marker in OPENNMT_MARKERS if marker in lookup.ids])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=["input_ids", "attention_mask"], clean_up_tokenization_spaces=False
    )
    return tokenizer, lookup
