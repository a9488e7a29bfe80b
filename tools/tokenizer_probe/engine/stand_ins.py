"""Graphs that take the place of a model's: they record what they are fed, and say the ids that they are told to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as op

from ..exports.ports import ports_of
from .ops import Array

# A model that takes none of these sees an image or a sound.
LEADS = ("input_ids", "input", "inputs_embeds")
_TYPES = {"i64": np.int64, "i32": np.int32, "boolean": np.bool_, "u8": np.uint8}
# By their keys, since a saved op can hold only plain attributes.
_STAND_INS: list[StandIn] = []


@dataclass
class Tape:
    """The inputs of each inference, and the ids to be said next."""

    calls: list[dict[str, Array]] = field(default_factory=list)
    script: list[int] = field(default_factory=list)


class Tap(ov.Op):  # type: ignore[misc]
    """Hands its inputs to Python. Each output of the model is the product of two of its own: a column and a row."""

    class_type_info = ov.DiscreteTypeInfo("Tap", "extension")

    def __init__(self, inputs: Any = None, key: int = 0) -> None:
        super().__init__(self)
        self.attributes = {"key": key}
        if inputs:
            self.set_arguments(inputs)
            self.constructor_validate_and_infer_types()

    def get_type_info(self) -> Any:
        return Tap.class_type_info

    def visit_attributes(self, visitor: Any) -> bool:
        visitor.on_attributes(self.attributes)
        return True

    def clone_with_new_inputs(self, inputs: Any) -> Tap:
        return Tap(inputs, **self.attributes)

    def validate_and_infer_types(self) -> None:
        for index, port in enumerate(_STAND_INS[self.attributes["key"]].ports.outputs):
            self.set_output_type(2 * index, ov.Type.f32, ov.PartialShape([-1] * (len(port.shape) - 1) + [1]))
            self.set_output_type(2 * index + 1, ov.Type.f32, ov.PartialShape([1, port.shape[-1]]))

    def has_evaluate(self) -> bool:
        return True

    def evaluate(self, outputs: Any, inputs: Any) -> bool:
        arrays = _STAND_INS[self.attributes["key"]].answer([tensor.data.copy() for tensor in inputs])
        for tensor, array in zip(outputs, arrays, strict=True):
            tensor.shape = array.shape
            tensor.data[...] = array
        return True


class StandIn:
    def __init__(self, path: Path, tape: Tape, may_page: bool) -> None:
        self.path, self.tape, self.ports = path, tape, ports_of(path)
        given = {}
        for port in self.ports.inputs:
            name = max(port.names, key=lambda name: not name.isdigit())
            given[name] = op.parameter(list(port.shape), _TYPES.get(port.element_type, np.float32), name=name)
        self.lead = next((name for name in LEADS if name in given), None)
        self.is_paged = may_page and "beam_idx" in given and self.ports.has_attention
        tapped = dict(given)
        sinks: list[Any] = []
        if "beam_idx" in given and self.lead:
            tapped["context"], sinks = _cache(given[self.lead], given["beam_idx"], self.is_paged)
        if self.is_paged:  # Paged attention removes these two.
            tapped = {name: node for name, node in tapped.items() if name not in ("attention_mask", "beam_idx")}
        self._names = list(tapped)
        self._real: Any = None
        _STAND_INS.append(self)
        tap, results = Tap([node.output(0) for node in tapped.values()], len(_STAND_INS) - 1), []
        for index, port in enumerate(self.ports.outputs):
            # GenAI looks for a final MatMul, and then computes only the last position.
            product = op.matmul(tap.output(2 * index), tap.output(2 * index + 1), False, False)
            product.output(0).set_names(set(port.names))
            results.append(op.result(product))
        self.model = ov.Model(results, sinks, list(given.values()))

    def answer(self, arrays: list[Array]) -> Iterator[Array]:
        fed = dict(zip(self._names, arrays, strict=True))
        self.tape.calls.append(fed)
        for shape, port in zip(self._shapes(fed), self.ports.outputs, strict=True):
            column, row = np.ones([*shape[:-1], 1], np.float32), np.zeros((1, shape[-1]), np.float32)
            if "logits" in port.names and self.tape.script:
                row[0, self.tape.script.pop(0)] = 100
            if "inputs_embeds" in port.names and self.lead:  # A text's embedding is its id, so that reaches the cache.
                column[..., 0], row[0, 0] = fed[self.lead], 1
            yield from (column, row)

    def _shapes(self, fed: dict[str, Array]) -> list[list[int]]:
        if self.lead:
            lengths = fed[self.lead].shape
            return [[lengths[axis] if n < 0 else n for axis, n in enumerate(port.shape)] for port in self.ports.outputs]
        # Only the real graph knows how many tokens an image becomes. It is mapped, and never compiled.
        self._real = self._real or ov.Core().read_model(self.path)
        self._real.reshape({name: ov.PartialShape(array.shape) for name, array in fed.items()})
        return [list(port.shape) for port in self._real.outputs]


def _cache(lead: Any, beams: Any, is_paged: bool) -> tuple[Any, list[Any]]:
    """It holds the ids so far, and GenAI trims and reorders it as it would a real one. It is exact below 2**24."""
    ids = op.gather(lead, 0, 2) if len(lead.get_partial_shape()) == 3 else op.convert(lead, np.float32)
    width = 32 if is_paged else 1
    new = op.multiply(op.unsqueeze(ids, [1, 3]), np.ones(width, np.float32))
    rows = op.gather(op.shape_of(lead), [0], 0)
    empty = op.broadcast(np.float32(0), op.concat([rows, op.constant(np.array([1, 0, width], np.int64))], 0))
    names, shape = ("past_key_values.0.key", "past_key_values.0.value"), ov.PartialShape([-1, 1, -1, width])
    pasts = [op.gather(op.read_value(empty, name, np.float32, shape), beams, 0) for name in names]
    caches = [op.concat([past, new], 2) for past in pasts]
    sinks = [op.assign(cache, name) for cache, name in zip(caches, names, strict=True)]
    if is_paged:
        return op.scaled_dot_product_attention(new, *caches, op.constant(np.zeros((1, 1), np.float32))), sinks
    return op.squeeze(caches[0], [1, 3]), sinks
