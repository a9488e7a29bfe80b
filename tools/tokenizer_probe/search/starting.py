"""The fixed inputs: the checker's strings and our corpus."""

from __future__ import annotations

from collections.abc import Sequence

from ..records import Category
from ..sides import converter
from ..sides.bench import Bench
from .corpus import CORPUS
from .material import Material


def checker_texts(categories: Sequence[Category]) -> list[str]:
    strings = converter.checker_strings()
    return [text for category in categories or strings for text in strings.get(category, [])]


def corpus_texts(bench: Bench, categories: Sequence[Category]) -> list[str]:
    texts = []
    for category in categories or CORPUS:
        if category == "special_tokens":
            texts += [frame.format(token) for token in Material(bench).added_tokens[:3] for frame in CORPUS[category]]
        else:
            texts += CORPUS[category]
    return texts
