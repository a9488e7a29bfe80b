"""Makes a model's vocabulary from texts. Unlike a trainer, it gives the same one every time."""

from __future__ import annotations

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

_UNKNOWN = "<unk>"
_COMMON_WORDS = 80
_LONGEST_ENTRY = 6


def model_for(
    settings: dict[str, Any],
    front: Any,
    texts: list[str],
    special: Sequence[str],
    is_byte_level: bool,
    left_out: list[str],
) -> dict[str, Any]:
    """`front` is the tokenizer so far: its normalizer and pre-tokenizer say what words the model will see.

    The words in `left_out` are to be added tokens, which a model's own vocabulary seldom has.
    """
    from ..meanings.unicode_forms import to_byte_alphabet  # It brings in NumPy, which would slow every command.

    words: Counter[str] = Counter()
    for text in texts:
        text = front.normalizer.normalize_str(text) if front.normalizer else text
        words.update(
            [word for word, _ in front.pre_tokenizer.pre_tokenize_str(text)] if front.pre_tokenizer else [text]
        )
    words = Counter({word: count for word, count in words.items() if word not in left_out})
    # With the characters that the normalizer changes, so that leaving one unchanged gives other ids.
    seen = "".join([*words, *texts, unicodedata.normalize("NFD", "".join(texts))])
    letters = sorted(to_byte_alphabet(bytes(range(256))) if is_byte_level else set(seen) - {"\0"})
    common = [word[:_LONGEST_ENTRY] for word, _ in words.most_common(_COMMON_WORDS) if word not in special]

    if settings["type"] == "BPE":
        return _bpe(settings, letters, common, special)
    if settings["type"] == "Unigram":
        pieces = [piece for piece in dict.fromkeys([*common, *letters]) if piece not in special]
        scored = [[piece, -2 - math.log(rank)] for rank, piece in enumerate(pieces, 1)]
        return settings | {"unk_id": special.index(_UNKNOWN), "vocab": [[token, 0.0] for token in special] + scored}
    if settings["type"] == "WordLevel":
        return settings | {"unk_token": _UNKNOWN, "vocab": _numbered([*special, *words, *letters])}
    entries = [
        *special,
        *letters,
        *(settings.get("continuing_subword_prefix", "##") + letter for letter in letters),
        *common,
    ]
    limits = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return limits | settings | {"unk_token": _UNKNOWN, "vocab": _numbered(entries)}


def _bpe(settings: dict[str, Any], letters: list[str], common: list[str], special: Sequence[str]) -> dict[str, Any]:
    """Each common word is merged from left to right."""
    entries, suffix = [*special], settings.get("end_of_word_suffix", "")
    if settings.get("byte_fallback"):
        entries += [f"<0x{byte:02X}>" for byte in range(256)]
        letters = [letter for letter in letters if letter < "\u0800" or letter == "▁"]
    entries += letters + [letter + suffix for letter in letters]
    if settings.get("ignore_merges"):
        common = [word[:2] for word in common]  # Longer ones may by chance not be rebuilt by their merges.
    merges: dict[str, str] = {}
    for word in (word for word in common if set(word) <= set(letters) and " " not in word):
        for end in range(1, len(word)):
            last = word[end] + (suffix if end == len(word) - 1 else "")
            merges.setdefault(word[:end] + last, f"{word[:end]} {last}")
    entries += merges
    if settings.get("ignore_merges"):
        entries.append("Ġkettle")  # No merges make it.
    return settings | {
        "vocab": _numbered(entries),
        "merges": [merge for merged, merge in merges.items() if merged not in special],
    }


def _numbered(entries: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(dict.fromkeys(entries))}
