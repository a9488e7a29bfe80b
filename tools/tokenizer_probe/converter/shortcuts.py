"""Keeps the results of pure functions, which are most of the time that converting a large vocabulary takes.

The converter's own helpers are kept only for conversions with other options than the caller's. The one that is asked
about, and any that ships, runs every line of the converter. A helper that a release lacks is simply not kept.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import marshal
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

from .. import converter
from ..original import Original

# Below this a conversion is quick anyway.
_FEWEST_ENTRIES = 20_000
_MODULES = ("utils", "tokenizer_pipeline")
Function = Callable[..., Any]


class Shortcuts:
    def __init__(self, original: Original) -> None:
        self._original = original
        self._kept: dict[Function, Function] = {}

    @contextlib.contextmanager
    def taken(self, in_the_converter: bool) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            for owner, name, keeper in self._functions(in_the_converter):
                if function := getattr(owner, name, None):
                    kept = self._kept.setdefault(function, keeper(function))
                    patches.enter_context(mock.patch.object(owner, name, kept))
            yield

    def _functions(self, in_the_converter: bool) -> Iterator[tuple[Any, str, Callable[[Function], Function]]]:
        if not self._original.is_fast or self._original.size < _FEWEST_ENTRIES:
            return
        yield json, "load", _keeping_the_document
        yield type(self._original.tokenizer), "get_vocab", _keeping_the_vocabulary
        for module in map(converter.module, _MODULES if in_the_converter else ()):
            yield module, "apply_unicode_to_bytes", functools.cache
            yield module, "transform_unigram_token_to_bytes", functools.cache
            yield module, "create_unpacked_string", _keeping_the_constants
            yield module, "get_processor_template", _keeping_the_post_processor


def _keeping_the_document(load: Function) -> Function:
    """The converter saves tokenizer.json and parses it, twice. Each reader gets a copy of its own, to edit."""
    last: dict[tuple[int, str], bytes] = {}

    def document(file: Any, **settings: Any) -> Any:
        if settings or not hasattr(file, "buffer"):
            return load(file, **settings)
        content = file.buffer.read()
        if kept := last.get(key := (hash(content), file.encoding)):
            return marshal.loads(kept)
        parsed = json.loads(content.decode(file.encoding))
        last.clear()
        last[key] = marshal.dumps(parsed, 2)
        return parsed

    return document


def _keeping_the_vocabulary(get: Function) -> Function:
    kept: weakref.WeakKeyDictionary[Any, tuple[Any, int, dict[str, int]]] = weakref.WeakKeyDictionary()

    def vocabulary(tokenizer: Any) -> dict[str, int]:
        backend = tokenizer.backend_tokenizer
        # The whole size would be counted by building the vocabulary.
        state = (backend, backend.get_vocab_size(with_added_tokens=False) + len(backend.get_added_tokens_decoder()))
        if tokenizer not in kept or kept[tokenizer][:2] != state:
            kept[tokenizer] = (*state, get(tokenizer))
        return kept[tokenizer][2].copy()

    return vocabulary


def _keeping_the_post_processor(read: Function) -> Function:
    """The converter saves the whole tokenizer to read it."""
    kept: dict[bytes | None, Any] = {}

    def post_processor(tokenizer: Any) -> Any:
        held = tokenizer.backend_tokenizer.post_processor
        state = held.__getstate__() if held is not None else None
        if state not in kept:
            kept[state] = read(tokenizer)
        return copy.deepcopy(kept[state])

    return post_processor


def _keeping_the_constants(make: Function) -> Function:
    """A node belongs to one graph, so it is the data that is kept."""
    import openvino as ov

    arrays: dict[tuple[Any, ...], list[Any]] = {}

    def constants(strings: Iterable[Any]) -> list[Any]:
        key = tuple(strings)
        if kept := arrays.get(key):
            return [ov.op.Constant(ov.Tensor(array)).output(0) for array in kept]
        outputs: list[Any] = make(key)
        if len(key) >= _FEWEST_ENTRIES and all(each.get_node().get_type_name() == "Constant" for each in outputs):
            arrays[key] = [each.get_node().get_data().copy() for each in outputs]
        return outputs

    return constants
