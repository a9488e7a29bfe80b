"""Small tokenizers that take the converter's SentencePiece and tiktoken paths."""

from __future__ import annotations

import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..original.loaders import sentencepiece_model

_COMMON_WORDS = 80


def _common_words(texts: list[str]) -> list[str]:
    words = Counter(word for text in texts for word in text.split() if word.isalpha())
    return [word for word, _ in words.most_common(_COMMON_WORDS)]


def sentencepiece_tokenizer(texts: list[str]) -> Any:
    from transformers.convert_slow_tokenizer import import_protobuf

    model = import_protobuf().ModelProto()
    model.normalizer_spec.name = "identity"
    model.pieces.add(piece="<unk>", type=sentencepiece_model.UNKNOWN)
    for token in ("<s>", "</s>"):
        model.pieces.add(piece=token, type=sentencepiece_model.CONTROL)
    letters = sorted(set("▁" + "".join(texts)) - set(" \0"))
    for rank, piece in enumerate([*(f"▁{word}" for word in _common_words(texts)), *letters], 1):
        model.pieces.add(piece=piece, score=-2 - math.log(rank))
    path = Path(tempfile.mkdtemp(), "small.model")
    path.write_bytes(model.SerializeToString())
    return sentencepiece_model.load(str(path), use_sentencepiece_backend=True)[0]


def tiktoken_tokenizer(texts: list[str], pattern: str, special: Sequence[str]) -> Any:
    """A slow class around an `Encoding`, as models with code of their own have. Its tokens are bytes as Latin-1."""
    import tiktoken
    from transformers import PreTrainedTokenizer

    words = [f" {word}".encode() for word in _common_words(texts)]
    tokens = [*(bytes([byte]) for byte in range(256)), *(word[:end] for word in words for end in range(2, 5))]
    ranks = {token: rank for rank, token in enumerate(dict.fromkeys(tokens))}
    special_ids = {token: len(ranks) + place for place, token in enumerate(special)}
    ids = {token.decode("latin-1"): rank for token, rank in ranks.items()} | special_ids
    names = list(ids)

    class Ranked(PreTrainedTokenizer):  # type: ignore[misc]
        encoder = tiktoken.Encoding("small", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special_ids)
        vocab_size = len(ids)

        def get_vocab(self) -> dict[str, int]:
            return dict(ids)

        def _tokenize(self, text: str) -> list[str]:
            return [names[rank] for rank in self.encoder.encode_ordinary(text)]

        def _convert_token_to_id(self, token: str) -> int:
            return ids[token]

        def _convert_id_to_token(self, index: int) -> str:
            return names[index]

        def convert_tokens_to_string(self, tokens: list[str]) -> str:
            return "".join(tokens).encode("latin-1").decode(errors="replace")

    settings = {"model_input_names": ["input_ids", "attention_mask"], "clean_up_tokenization_spaces": False}
    return Ranked(pad_token=special[0], additional_special_tokens=list(special[1:]), **settings)
