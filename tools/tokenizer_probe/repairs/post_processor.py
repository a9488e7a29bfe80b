"""Learns from the original what it puts around a text, and what it pads type ids with."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any
from unittest import mock

import numpy as np

from .. import converter
from ..original import Original
from . import parts
from .base import Repair

# Ids that no vocabulary has, to stand for the first text and the second.
_TEXTS = {2**31 - 2: "A", 2**31 - 1: "B"}
# How a graph's rt_info writes them.
_STORED_IDS = dict(zip(_TEXTS, (-1, -2), strict=True))


class LearnedTemplate(Repair):
    did = "Replaced the post-processors with one template, learned from the original."

    def __init__(self, original: Original) -> None:
        from tokenizers import Tokenizer, models

        spelled = Tokenizer(models.WordLevel({name: index for index, name in _TEXTS.items()}, unk_token=""))
        first, second = (spelled.encode([name], is_pretokenized=True) for name in _TEXTS.values())
        processor = original.backend.post_processor
        results = {"single": processor.process(first), "pair": processor.process(first, second)}
        self._template: dict[str, Any] = {"type": "TemplateProcessing", "special_tokens": {}}
        for name, result in results.items():
            self._template[name] = [
                self._piece(original, *each) for each in zip(result.ids, result.type_ids, strict=True)
            ]
        self._stored = {
            name: {"ids": [_STORED_IDS.get(index, index) for index in result.ids], "type_ids": result.type_ids}
            for name, result in results.items()
        }
        shown = " ".join(next(iter(piece.values()))["id"] for piece in self._template["single"])
        self.hint = f"CombineSegments must apply every post-processor in turn. Together they make: {shown}"

    def _piece(self, original: Original, index: int, type_id: int) -> dict[str, Any]:
        if index in _TEXTS:
            return {"Sequence": {"id": _TEXTS[index], "type_id": type_id}}
        token = original.token(index)
        self._template["special_tokens"][token] = {"id": token, "ids": [index], "tokens": [token]}
        return {"SpecialToken": {"id": token, "type_id": type_id}}

    def around_conversion(self) -> contextlib.AbstractContextManager[Any]:
        """The converter and GenAI both add a second input by the template in rt_info, so it must be this one."""
        utils = converter.module("utils")
        return mock.patch.object(utils, "parse_processor_template", lambda *_: self._stored, create=True)

    def edit_parser(self, parser: Any) -> None:
        parser.tokenizer_json["post_processor"] = self._template


class TypeIdPadding(Repair):
    def __init__(self, original: Original) -> None:
        self._value = original.tokenizer.pad_token_type_id
        self.did = f"Padded token_type_ids with {self._value}, not with the padding token's id."
        self.hint = f"The RaggedToDense that makes token_type_ids must pad with pad_token_type_id, {self._value}."

    def edit_graph(self, encoder: Any) -> None:
        node = encoder.output("token_type_ids").get_node()
        upstream = itertools.accumulate(range(4), lambda each, _: each.input_value(0).get_node(), initial=node)
        dense = next(each for each in upstream if each.get_type_name() == "RaggedToDense")
        dense.input(4).replace_source_output(parts.constants([np.array(self._value, np.int32)])[0])
