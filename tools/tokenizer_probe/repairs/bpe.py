"""Works round what the BPE op lacks or gets wrong."""

from __future__ import annotations

import json
import random
from functools import cached_property
from typing import Any

import numpy as np

from ..meanings.layouts import read_table, write_table
from ..meanings.unicode_forms import from_byte_alphabet
from ..original import Original
from ..records import Options
from ..search.vocabulary import not_rebuilt
from . import parts
from .base import Repair

_STRINGS_IN = 5
_VOCABULARY = slice(5, 8)
_INPUTS_WITH_ADDED_TOKENS = (15, 18)


def _key(index: int) -> bytes:
    """No text holds these bytes, so only a lookup of ours can lead to it."""
    return b"\xff%d\xfe" % index


def _values(outputs: list[Any]) -> list[Any]:
    import openvino

    request = openvino.compile_model(openvino.Model(outputs, []), "CPU").create_infer_request()
    request.infer()
    return [request.get_output_tensor(place).data.copy() for place in range(len(outputs))]


def _rebuild(node: Any, inputs: list[Any]) -> None:
    for old, new in zip(node.outputs(), parts.create("BPETokenizer", inputs, node.get_attributes()), strict=True):
        old.replace(new)


class _BpeRepair(Repair):
    def __init__(self, original: Original) -> None:
        assert original.stages
        self._original, self._stages = original, original.stages
        self._is_byte_level = any(step.type == "ByteLevel" for step in self._stages.front)

    @cached_property
    def _model(self) -> dict[str, Any]:
        return json.loads(self._stages.backend.to_str())["model"]

    def _spelled(self, token: str) -> bytes:
        return from_byte_alphabet(token) if self._is_byte_level else token.encode()

    def _around(self, tokens: list[str], letter: str, chooser: random.Random) -> list[str]:
        texts = [self._spelled(token).decode(errors="ignore").replace("▁", " ") for token in tokens]
        frames = ("{}", "{}" + letter, letter + "{}", "{0} {0}", "({}).")
        return [frame.format(text) for text in chooser.sample(texts, min(len(texts), 800)) for frame in frames]


class WholeWordsFirst(_BpeRepair):
    did = "Added a lookup in front of BPE for the entries that their own merges do not rebuild, as ignore_merges asks."
    hint = "BPETokenizer needs ignore_merges: when it is true, a word that is in the vocabulary is one token, unmerged."

    @cached_property
    def _entries(self) -> dict[str, int]:
        entries = {index: token for token, index in self._model["vocab"].items() if token not in self._stages.added}
        return {entries[index]: index for index in not_rebuilt(self._original, entries)}

    def edit_graph(self, encoder: Any) -> None:
        from openvino import opset13 as ops

        (node,) = parts.nodes_of(encoder, "BPETokenizer")
        inputs, ids = node.input_values(), list(self._entries.values())
        rows_begin, rows_end, begins, ends, text = inputs[:_STRINGS_IN]
        keys = [_key(index) for index in ids]
        words = write_table([self._spelled(token) for token in self._entries])
        lookup = parts.constants([*words, np.arange(len(ids), dtype=np.int32), np.array(-1, np.int32)])
        (found,) = parts.create("VocabEncoder", [begins, ends, text, *lookup])
        # The keys go in front of the text's bytes, and a word that was found is pointed at its key.
        key_begins, key_ends, key_bytes = write_table(keys)
        zero, shift = np.int32(0), np.int32(len(key_bytes))
        is_found, place = ops.greater_equal(found, zero), ops.maximum(found, zero)
        begins, ends = (
            ops.select(is_found, ops.gather(bounds, place, zero), ops.add(own, shift)).output(0)
            for bounds, own in ((key_begins, begins), (key_ends, ends))
        )
        text = ops.concat([*parts.constants([key_bytes]), text], 0).output(0)
        tables = inputs[_STRINGS_IN:]
        if len(inputs) in _INPUTS_WITH_ADDED_TOKENS:
            *added, added_ids = _values(inputs[-4:])
            tables, keys, ids = tables[:-4], read_table(added) + keys, added_ids.tolist() + ids
        added_tokens = parts.constants([*write_table(keys), np.array(ids, np.int32)])
        _rebuild(node, [rows_begin, rows_end, begins, ends, text, *tables, *added_tokens])

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        return self._around(list(self._entries), letter, chooser)


class HiddenEntries(_BpeRepair):
    did = "Hid from the BPE op the entries that no merge makes, which it would otherwise take straight from the text."
    hint = "BPETokenizer must start from single characters, not from the longest entries that are no merge's result."

    @cached_property
    def _entries(self) -> dict[str, int]:
        model = self._model
        made = {"".join(merge.split(" ") if isinstance(merge, str) else merge) for merge in model["merges"]}
        needed = {*made, *self._stages.added, model["unk_token"], *(f"<0x{byte:02X}>" for byte in range(256))}
        needed.update(
            part for merge in model["merges"] for part in (merge.split(" ") if isinstance(merge, str) else merge)
        )
        suffix = model["end_of_word_suffix"] or ""
        entries = model["vocab"].items()
        return {token: index for token, index in entries if token not in needed and len(token.removesuffix(suffix)) > 1}

    def edit_graph(self, encoder: Any) -> None:
        (node,) = parts.nodes_of(encoder, "BPETokenizer")
        inputs = node.input_values()
        vocabulary = read_table(_values(inputs[_VOCABULARY]))
        for index in self._entries.values():
            vocabulary[index] = _key(index)
        inputs[_VOCABULARY] = parts.constants(write_table(vocabulary))
        _rebuild(node, inputs)

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        return self._around(list(self._entries), letter, chooser)


class SplitByteSpellings(_BpeRepair):
    did = "Added a split inside text such as <0x0A>, so that the BPE op cannot take it for the byte token."
    hint = "BPETokenizer must use the <0x..> entries only as a fallback, and not match them in the text."

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        parts.insert_before(pipeline, parts.model_step(pipeline), [parts.split(r"(?s)\G.*?<0(?=x[0-9A-F]{2}>)")])

    skips = ("merge_regex_split_steps",)

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        return self._around([f"<0x{byte:02X}>" for byte in range(256)], letter, chooser)


class UnknownCharacters(_BpeRepair):
    did = "Added a step that turns unknown characters into one unknown byte, since the BPE op counts bytes."
    hint = (
        "BPETokenizer must give one unknown token for each unknown character, one for a run of them with fuse_unk, "
        "and none if there is no unk_token."
    )

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        model = self._model
        known = {token for token in model["vocab"] if len(token) == 1}
        stand_in = next(each for each in map(chr, range(1, 32)) if each not in known) if model["unk_token"] else ""
        unknown = parts.replace(f"[^{parts.ranges(known)}]{'+' if model['fuse_unk'] else ''}", stand_in)
        parts.insert_before(pipeline, parts.model_step(pipeline), [parts.on_pieces(unknown)])

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        atoms = [*chooser.sample(list(self._model["vocab"]), min(30, len(self._model["vocab"]))), *"Qж語🦭 \x01" * 4]
        return ["".join(chooser.choices(atoms, k=chooser.randint(1, 5))) for _ in range(1500)]


class MarkedWordStarts(_BpeRepair):
    """An equal model that marks the first piece of a word, in place of one that marks all the others."""

    did = "Rewrote the BPE model to mark the start of a word, since the op has no continuing_subword_prefix."
    hint = "BPE's continuing_subword_prefix goes before every piece of a word but the first, in entries and merges."
    _MARK = "\x02"

    def _renamed(self, token: str) -> str:
        prefix = self._model["continuing_subword_prefix"]
        if token in self._stages.added or token == self._model["unk_token"]:
            return token
        return token.removeprefix(prefix) if token.startswith(prefix) and token != prefix else self._MARK + token

    def edit_parser(self, parser: Any) -> None:
        model = parser.tokenizer_json["model"]
        pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
        model["merges"] = [[*map(self._renamed, pair)] for pair in pairs]
        model["vocab"] = {self._renamed(token): index for token, index in model["vocab"].items()}
        model["continuing_subword_prefix"] = None

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        model = self._model
        entries = [self._renamed(token) for token in model["vocab"]]
        first = parts.ranges(token[1] for token in entries if len(token) == 2 and token[0] == self._MARK)
        later = parts.ranges(token for token in entries if len(token) == 1)
        stand_in = "\x01" if model["unk_token"] else ""
        steps = [
            parts.replace(rf"\A[^{first}]|(?!\A)[^{later}]", "\x01"),
            parts.replace(rf"\A([{first}])", self._MARK + "$1"),
            parts.replace(r"\x01+" if model["fuse_unk"] else r"\x01", stand_in),
        ]
        parts.insert_before(pipeline, parts.model_step(pipeline), [*map(parts.on_pieces, steps)])
