"""Matches and builds syntax trees from patterns in Jinja's own syntax.

A capital stands for any expression, and `*REST` for the other arguments: `X | d(*REST) => X | default(*REST)`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import nodes

from .requests import Shape
from .template import Template, parse_expression


@dataclass(frozen=True)
class Where:
    """What a rule may know besides the node."""

    template: Template
    place: int
    lacking: Collection[Shape]
    # The special tokens that transformers gives the template.
    tokens: Mapping[str, str]


Rewrite = Callable[[Any, Where], Any]


_parsed = cache(parse_expression)


def _matches(pattern: Any, node: Any, holes: dict[str, Any]) -> bool:
    if isinstance(pattern, nodes.Name) and pattern.name.isupper():
        holes[pattern.name] = node
        return isinstance(node, nodes.Expr) and not isinstance(node, nodes.Slice)
    if isinstance(pattern, list):
        pairs = zip(pattern, node, strict=True)
        return len(pattern) == len(node) and all(_matches(*pair, holes) for pair in pairs)
    if type(pattern) is not type(node) or not isinstance(pattern, nodes.Node):
        return type(pattern) is type(node) and pattern == node
    if getattr(pattern, "dyn_args", None) and not node.dyn_args and not node.dyn_kwargs:
        fixed = len(pattern.args)  # type: ignore[attr-defined]
        holes["REST"] = node.args[fixed:], node.kwargs
        node = copy.copy(node)
        node.args, node.kwargs, node.dyn_args = node.args[:fixed], [], nodes.Name("ANY", "load")
        return all(_matches(value, getattr(node, name), holes) for name, value in pattern.iter_fields(("dyn_args",)))
    return all(_matches(value, getattr(node, name), holes) for name, value in pattern.iter_fields())


def mapped(node: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of the tree in which `change` has had each node, the innermost first."""
    if isinstance(node, list):
        return [mapped(each, change) for each in node]
    if not isinstance(node, nodes.Node):
        return node
    return change(type(node)(*(mapped(value, change) for _, value in node.iter_fields())))


def filled(source: str, **holes: Any) -> Any:
    def fill(node: Any) -> Any:
        if getattr(node, "dyn_args", None) and isinstance(node.dyn_args, tuple):
            (args, kwargs), node.dyn_args = node.dyn_args, None
            node.args, node.kwargs = node.args + args, node.kwargs + kwargs
        return holes.get(node.name, node) if isinstance(node, nodes.Name) else node

    return mapped(_parsed(source), fill)


def patterns(*pairs: str) -> Rewrite:
    """Each is "pattern => replacement". The first that matches is used."""

    def rewrite(node: Any, where: Where) -> Any:
        for pattern, replacement in split:
            holes: dict[str, Any] = {}
            if type(_parsed(pattern)) is type(node) and _matches(_parsed(pattern), node, holes):
                return filled(replacement, **holes)
        return None

    split = [pair.split(" => ") for pair in pairs]
    return rewrite
