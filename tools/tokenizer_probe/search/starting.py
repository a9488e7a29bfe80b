"""The fixed inputs: the checker's strings and our corpus."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from .. import converter
from ..bench import Bench
from ..records import Category
from .corpus import CORPUS
from .material import Material

_LONG_SERIES = 100


def checker_texts(categories: Sequence[Category]) -> list[str]:
    strings = converter.checker_strings()
    return [text for category in categories or strings for text in strings.get(category, [])]


def _numbered_tokens(bench: Bench) -> list[str]:
    """One of each long series of added tokens that are not special, such as timestamps: a model writes these."""
    series: dict[str, list[str]] = defaultdict(list)
    for token in bench.original.tokenizer.added_tokens_decoder.values():
        if not token.special:
            series[re.sub(r"\d+", "0", token.content)].append(token.content)
    return [tokens[0] for tokens in series.values() if len(tokens) >= _LONG_SERIES]


def corpus_texts(bench: Bench, categories: Sequence[Category], with_numbered: bool = True) -> list[str]:
    texts = []
    for category in categories or CORPUS:
        if category == "special_tokens":
            tokens = Material(bench).added_tokens[:3] + (_numbered_tokens(bench) if with_numbered else [])
            texts += [frame.format(token) for token in tokens for frame in CORPUS[category]]
        else:
            texts += CORPUS[category]
    return texts
