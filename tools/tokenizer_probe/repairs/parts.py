"""The converter's steps and stock ops, as repairs put them together."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from .. import converter

SCALARS = (range(0xD800), range(0xE000, 0x110000))


def library() -> Any:
    return converter.module("tokenizer_pipeline")


def every_character() -> Iterator[str]:
    return map(chr, itertools.chain(*SCALARS))


def literal(text: str) -> str:
    """A PCRE2 pattern for exactly this text."""
    return "".join(each if each.isascii() and each.isalnum() else f"\\x{{{ord(each):X}}}" for each in text)


def replacement(text: str) -> str:
    return text.replace("$", "$$")


def ranges(characters: Iterable[str]) -> str:
    """What goes between the brackets of a PCRE2 class."""
    spans = []
    for _, run in itertools.groupby(enumerate(sorted(characters)), lambda pair: ord(pair[1]) - pair[0]):
        first, *others = (character for _, character in run)
        spans.append(literal(first) + (f"-{literal(others[-1])}" if others else ""))
    return "".join(spans)


def replace(pattern: str, term: str) -> Any:
    return library().RegexNormalizationStep(pattern, term)


def character_map(charsmap: bytes) -> Any:
    return library().CharsmapStep(charsmap=charsmap, remove_extra_whitespaces=False)


def split(pattern: str, behaviour: str = "isolate", invert: bool = False) -> Any:
    return library().RegexSplitStep(pattern, invert=invert, behaviour=behaviour)


def on_pieces(step: Any, takes_rows: bool = False) -> Any:
    """Runs a step where it stands among the splits. Left to itself, the converter runs every normalizer first."""

    class OnPieces(library().PreTokenizatinStep):  # type: ignore[misc]
        def get_ov_subgraph(self, nodes: list[Any]) -> list[Any]:
            return step.get_ov_subgraph(nodes) if takes_rows else nodes[:2] + step.get_ov_subgraph(nodes[2:])

    return OnPieces()


def model_step(pipeline: Any) -> Any:
    return next(step for step in pipeline.steps if isinstance(step, library().TokenizationModelStep))


def insert_before(pipeline: Any, anchor: Any, steps: list[Any]) -> None:
    place = next(place for place, step in enumerate(pipeline.steps) if step is anchor)
    pipeline.steps[place:place] = steps
    for step in steps:
        step.set_pipeline(pipeline)


def create(op_type: str, inputs: list[Any], attributes: dict[str, Any] | None = None) -> list[Any]:
    return converter.module()._get_factory().create(op_type, inputs, attributes or {}).outputs()


def constants(arrays: Iterable[Any]) -> list[Any]:
    from openvino import opset13

    return [opset13.constant(array).output(0) for array in arrays]


def nodes_of(model: Any, op_type: str) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == op_type]
