"""Inputs from the vocabulary: each entry as its text, as it is spelled in the file, and as an id to decode."""

from __future__ import annotations

import copy
import unicodedata
from collections.abc import Hashable

from ..records import Case
from ..sampling import spread
from ..sides.bench import Bench
from ..sides.original import Original, attempt
from .trials import Trials

# A vocabulary up to this size is tried whole, even by a quick search.
_SMALL = 3000
_MOST_SUSPECTS = 600
_LONG = 8


def try_vocabulary(trials: Trials, bench: Bench, deep: bool) -> None:
    name = "every_entry" if deep else "vocabulary_entries"
    if not trials.has_time_for(name):
        return
    original = bench.original
    entries = {index: token for token, index in original.tokenizer.get_vocab().items()}
    whole = deep or len(entries) <= _SMALL
    ids = (
        sorted(entries)
        if whole
        else sorted({*spread(not_rebuilt(original, entries), _MOST_SUSPECTS), *_of_each_shape(entries)})
    )
    decode = original.backend.decode if original.backend else original.tokenizer.decode
    texts = {index: attempt(lambda index=index: decode([index])) for index in ids}  # type: ignore[misc]
    readable = {index: text for index, text in texts.items() if isinstance(text, str) and "\ufffd" not in text}
    trials.texts(name, "crafted", bench, [*readable.values(), *(entries[index] for index in ids)])
    if not bench.graphs.decoder:
        trials.ledger.skip("every_id", "there is no detokenizer")
        return
    # An id that is only part of a character is left to `deep`.
    rows = [Case(ids=(index,)) for index in (ids if deep else readable)]
    trials.cases("every_id" if deep else "vocabulary_ids", "crafted", bench, rows)


def not_rebuilt(original: Original, entries: dict[int, str]) -> list[int]:
    """The entries of a BPE model that its own merges do not make, which tokenizers reach in different ways."""
    model = original.stages.model if original.stages else None
    if type(model).__name__ != "BPE":
        return []
    assert model
    if getattr(model, "ignore_merges", False):
        model = copy.deepcopy(model)
        model.ignore_merges = False

    def find() -> list[int]:
        return sorted(index for index, token in entries.items() if len(model.tokenize(token)) != 1)

    found = attempt(find)
    return found if isinstance(found, list) else []


def _of_each_shape(entries: dict[int, str]) -> list[int]:
    """The first and last of the entries that have one length and start and end alike."""
    first: dict[Hashable, int] = {}
    last: dict[Hashable, int] = {}
    for index in sorted(entries):
        token = entries[index] or " "
        start = token[0] if token[0].isascii() and not token[0].isalnum() else unicodedata.category(token[0])
        shape = (min(len(token), _LONG), start, unicodedata.category(token[-1])[0])
        first.setdefault(shape, index)
        last[shape] = index
    return [*first.values(), *last.values()]
