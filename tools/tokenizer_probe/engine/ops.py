"""Extension ops as plain data: their attributes, their constants, and the tensors of one run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ..support import machine

Array = Any
# They only change how strings are carried, and are standard ops in later releases.
_CARRIERS = ("StringTensorPack", "StringTensorUnpack")


@dataclass(eq=False)
class Op:
    name: str
    type: str
    attributes: dict[str, Any]
    # One entry for each input: its value, or None where it depends on what the graph is given.
    constants: list[Array | None]

    @property
    def fed(self) -> list[int]:
        return [position for position, value in enumerate(self.constants) if value is None]

    def with_constants(self, fed: list[Array]) -> list[Array]:
        values = iter(fed)
        return [next(values) if constant is None else constant for constant in self.constants]


@dataclass(frozen=True)
class Failure:
    """Stands in for a result that never came."""

    symptom: Literal["exception", "crash", "hang"]
    message: str

    @property
    def is_out_of_memory(self) -> bool:
        return machine.lacks_memory(self.message)


class Unsupported(Failure):
    """This release has no such call. That is a gap in what was checked, and nobody's fault."""


@dataclass(frozen=True)
class Staging:
    """What a pipeline is made of: its class, the model's graphs, the folder of settings, and the tokenizer's graphs."""

    pipeline: str
    models: tuple[str, ...]
    settings: str
    graphs: tuple[str, ...]
    other_back_end: bool


@dataclass
class OpRun:
    """What one op received and returned. `inputs` includes the constants."""

    op: Op
    inputs: list[Array]
    outputs: list[Array] | Failure


def extension_nodes(model: Any) -> tuple[list[Any], set[str]]:
    """The extension ops downstream of the input, in order, and the names of all the nodes whose value can vary."""
    varying: set[str] = set()
    nodes = []
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        if kind in ("Parameter", "ReadValue") or any(
            value.get_node().get_name() in varying for value in node.input_values()
        ):
            varying.add(node.get_name())
            if node.get_type_info().version_id == "extension" and kind not in _CARRIERS:
                nodes.append(node)
    return nodes, varying


def read_ops(model: Any, evaluate: Callable[[Any], Array]) -> list[Op]:
    """`evaluate` computes a fixed input that is not a plain constant, such as a vocabulary that an op unpacks."""
    nodes, varying = extension_nodes(model)

    def constant(value: Any) -> Array | None:
        source = value.get_node()
        if source.get_name() in varying:
            return None
        return source.get_data().copy() if source.get_type_name() == "Constant" else evaluate(value)

    return [
        Op(node.get_friendly_name(), node.get_type_name(), node.get_attributes(), [*map(constant, node.input_values())])
        for node in nodes
    ]
