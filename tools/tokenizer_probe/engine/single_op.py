"""Runs one real op alone. Op reproducers include this source, so it imports what it needs itself."""

from __future__ import annotations

from typing import Any


def build_op(name: str, attributes: dict[str, Any], inputs: list[Any], fed: list[int]) -> Any:
    """A model of one op. The inputs at the positions in `fed` are parameters; the others are constants."""
    import openvino as ov
    from openvino_tokenizers import _get_factory

    ops = ov.op if hasattr(ov, "op") else ov.runtime.op
    nodes = []
    for position, array in enumerate(inputs):
        if position in fed:
            kind = ov.Type.string if array.dtype.kind == "U" else ov.Type(array.dtype)
            nodes.append(ops.Parameter(kind, ov.PartialShape([-1] * array.ndim)))
        else:
            nodes.append(
                ops.Constant(ov.Type(array.dtype), ov.Shape(array.shape), [])
                if not array.size
                else ops.Constant(ov.Tensor(array))
            )
    node = _get_factory().create(name, [each.output(0) for each in nodes], attributes)
    return ov.Model(node.outputs(), [nodes[position] for position in fed])
