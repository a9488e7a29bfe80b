"""Inputs from the vocabulary: each entry as its text, as it is spelled in the file, and as an id to decode."""

from __future__ import annotations

import copy
import unicodedata
from functools import cache
from weakref import WeakKeyDictionary

from ..bench import Bench
from ..original import Original, attempt
from ..records import Case
from ..support.sampling import spread
from .trials import Trials

# A vocabulary up to this size is tried whole, even by a quick search.
_SMALL = 3000
_MOST_SUSPECTS = 600
_LONG = 8
_chosen: WeakKeyDictionary[Original, dict[int, str]] = WeakKeyDictionary()


def try_vocabulary(trials: Trials, bench: Bench, deep: bool) -> None:
    name = "every_entry" if deep else "vocabulary_entries"
    if not trials.has_time_for(name):
        return
    original = bench.original
    entries = _every_entry(original) if deep else quick_entries(original)
    decode = original.backend.decode if original.backend else original.tokenizer.decode
    texts = {index: attempt(lambda index=index: decode([index])) for index in entries}  # type: ignore[misc]
    readable = {index: text for index, text in texts.items() if isinstance(text, str) and "\ufffd" not in text}
    trials.texts(name, "crafted", bench, [*readable.values(), *entries.values()])
    if not bench.graphs.decoder:
        trials.ledger.skip("every_id", "there is no detokenizer")
        return
    # An id that is only part of a character is left to `deep`.
    rows = [Case(ids=(index,)) for index in (entries if deep else readable)]
    trials.cases("every_id" if deep else "vocabulary_ids", "crafted", bench, rows)


def _every_entry(original: Original) -> dict[int, str]:
    entries = {index: token for token, index in original.tokenizer.get_vocab().items()}
    return {index: entries[index] for index in sorted(entries)}


def quick_entries(original: Original) -> dict[int, str]:
    """Choosing them reads the whole vocabulary, so a spare worker does it ahead."""
    if original not in _chosen:
        entries = _every_entry(original)
        if len(entries) > _SMALL:
            ids = {*spread(not_rebuilt(original, entries), _MOST_SUSPECTS), *_of_each_shape(entries)}
            entries = {index: entries[index] for index in sorted(ids)}
        _chosen[original] = entries
    return _chosen[original]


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
    start = cache(lambda first: first if first.isascii() and not first.isalnum() else unicodedata.category(first))
    end = cache(lambda last: unicodedata.category(last)[0])
    tokens = (token or " " for token in entries.values())
    shapes = [(min(len(token), _LONG), start(token[0]), end(token[-1])) for token in tokens]
    lasts = dict(zip(shapes, entries, strict=True))
    firsts = dict(zip(reversed(shapes), reversed(entries), strict=True))
    return [*firsts.values(), *lasts.values()]
