"""The interface of a model's graph, read from its XML. The weights are not touched."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree


@dataclass(frozen=True)
class Port:
    names: tuple[str, ...]
    # -1 stands for any length.
    shape: tuple[int, ...]
    element_type: str


@dataclass(frozen=True)
class Ports:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    # GenAI's default back end needs this op, and falls back to the other for a model that lacks it.
    has_attention: bool


def ports_of(path: Path) -> Ports:
    root = ElementTree.parse(path).getroot()
    layers = {layer.get("id"): layer for layer in root.iterfind("layers/layer")}
    inputs = [_port(layer, "0") for layer in layers.values() if layer.get("type") == "Parameter"]
    feeding = {edge.get("to-layer"): edge for edge in root.iterfind("edges/edge")}
    results = [feeding[key] for key, layer in layers.items() if layer.get("type") == "Result" and key in feeding]
    outputs = [_port(layers[edge.get("from-layer")], edge.get("from-port", "0")) for edge in results]
    has_attention = any(layer.get("type") == "ScaledDotProductAttention" for layer in layers.values())
    return Ports(tuple(inputs), tuple(outputs), has_attention)


def _port(layer: ElementTree.Element, number: str) -> Port:
    port, data = layer.find(f"output/port[@id='{number}']"), layer.find("data")
    names = port.get("names", "").split(",") if port is not None else []
    lengths = [each.text or "" for each in port.iterfind("dim")] if port is not None else []
    return Port(
        names=tuple(filter(None, names)) or (layer.get("name", ""),),
        shape=tuple(int(length) if length.isdigit() else -1 for length in lengths),
        element_type=data.get("element_type", "f32") if data is not None else "f32",
    )
