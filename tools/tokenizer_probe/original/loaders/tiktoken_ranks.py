"""A tiktoken rank file, with the pattern and the special tokens that such a file leaves out."""

from __future__ import annotations

import base64
import re
from pathlib import Path
from typing import Any


class TiktokenReference:
    name = "tiktoken"
    wrapping = (
        "The ranks are a byte-level BPE model, with merges in rank order, behind a Split on the pattern. "
        "Both sides find the special tokens in text, and neither adds any."
    )

    def __init__(self, encoding: Any, special_ids: set[int]) -> None:
        self.encoding, self.special_ids = encoding, special_ids

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        return self.encoding.encode(text, allowed_special="all")

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        skipped = self.special_ids if skip_special_tokens else set()
        return self.encoding.decode([token_id for token_id in ids if token_id not in skipped])


def read_ranks(path: str) -> dict[bytes, int]:
    # tiktoken's own reader caches by path, and would miss a change to the file.
    lines = map(str.split, Path(path).read_text(encoding="utf-8-sig").splitlines())
    return {
        base64.b64decode(line[0].lstrip("=")): int(line[1]) for line in lines if line and not line[0].startswith("#")
    }


def byte_level_alphabet() -> dict[int, int]:
    """ByteLevel writes a visible Latin-1 byte as itself, and numbers the others from U+0100."""
    invisible = [byte for byte in range(256) if byte == 0x20 or not chr(byte).isprintable()]
    return {byte: 0x100 + position for position, byte in enumerate(invisible)}


def in_oniguruma_syntax(pattern: str) -> str:
    """Rewrites what `tokenizers` reads differently: ^ and $ would match at every line, and x{1,3}+ would repeat."""

    def rewrite(part: re.Match[str]) -> str:
        if part["possessive"]:
            return f"(?>{part['atom']}{part['possessive']})"
        return {"^": r"\A", "$": r"\z"}.get(part[0], part[0])

    atom = r"\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\.|\[(?:\\.|[^\]\\])*\]|[^)]"
    return re.sub(rf"(?P<atom>{atom})(?:(?P<possessive>\{{[0-9,]+\}})\+)?", rewrite, pattern)


def load(path: str, split_pattern: str, special_tokens: dict[str, int]) -> tuple[Any, TiktokenReference]:
    import tiktoken
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    ranks = read_ranks(path)
    try:
        encoding = tiktoken.Encoding(path, pat_str=split_pattern, mergeable_ranks=ranks, special_tokens=special_tokens)
    except ValueError as error:
        raise ValueError(f"tiktoken cannot compile `split_pattern` ({error}). Correct the pattern.") from error

    alphabet = byte_level_alphabet()
    ids = {token.decode("latin-1").translate(alphabet): rank for token, rank in ranks.items()}
    # tiktoken joins any two neighbours that spell a token, so every way to cut a token in two is a merge.
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(ids, key=ids.__getitem__)
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]
    # An added token keeps a chosen id only if the model's vocabulary has it.
    backend = Tokenizer(models.BPE(ids | special_tokens, merges, ignore_merges=True))
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            # tiktoken keeps the matches and drops any text between them.
            pre_tokenizers.Split(Regex(in_oniguruma_syntax(split_pattern)), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(list(special_tokens))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, model_input_names=["input_ids", "attention_mask"], clean_up_tokenization_spaces=False
    )
    return tokenizer, TiktokenReference(encoding, set(special_tokens.values()))
