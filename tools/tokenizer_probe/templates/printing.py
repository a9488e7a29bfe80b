"""Prints Jinja's syntax tree in the part of the language that minja parses, and parses as Jinja does."""

from __future__ import annotations

from typing import Any

from jinja2 import nodes

from .requests import UnreadableTemplate

# The text of a block that goes through a filter is kept under this name.
BLOCK_TEXT = "block_text"
_COMPARISONS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<=", "in": "in", "notin": "not in"}
# minja knows no numeric escapes, so every other character is written as itself.
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\b": "\\b", "\f": "\\f"})
KEYWORDS = ("not", "is", "and", "or", "del")
_TIGHT = (nodes.Name, nodes.Literal, nodes.Getattr, nodes.Getitem, nodes.Call)
_CONDITIONS = (nodes.Filter, nodes.Compare, nodes.Test, nodes.Not)


def literal(value: Any) -> str:
    if isinstance(value, str):
        mark = '"' if "'" in value and '"' not in value else "'"
        return mark + value.translate(_ESCAPES).replace(mark, "\\" + mark) + mark
    return str(value).lower()


def expression(node: Any) -> str:  # noqa: C901, PLR0912  (one case for each kind of node)
    """The two parsers rank operators differently, so an operand is bracketed wherever that could matter."""
    match node:
        case nodes.Const():
            return literal(node.value)
        case nodes.Name():
            return node.name
        case nodes.NSRef():
            return f"{node.name}.{node.attr}"
        case nodes.Tuple() if len(node.items) > 1:
            return f"({_listed(node.items)})"
        case nodes.List() | nodes.Tuple():
            return f"[{_listed(node.items)}]"
        case nodes.Dict():
            return f"{{{_listed(node.items)}}}"
        case nodes.Pair():
            return f"{_operand(node.key)}: {expression(node.value)}"
        case nodes.Keyword():
            return f"{node.key}={expression(node.value)}"
        case nodes.Getattr():
            return _base(node.node) + (f"['{node.attr}']" if node.attr in KEYWORDS else f".{node.attr}")
        case nodes.Getitem():
            return f"{_base(node.node)}[{expression(node.arg)}]"
        case nodes.Slice():
            ends = [node.start, node.stop, *filter(None, [node.step])]
            return ":".join(expression(end) if end else "" for end in ends)
        case nodes.Call():
            return _base(node.node) + (_arguments(node) or "()")
        case nodes.Filter():
            return f"{_operand(node.node, nodes.Filter)} | {node.name}{_arguments(node)}"
        case nodes.Test():
            return f"{_operand(node.node, nodes.Filter)} is {node.name}{_arguments(node)}"
        case nodes.Not(node=nodes.Test() as negated):
            return f"{_operand(negated.node, nodes.Filter)} is not {negated.name}{_arguments(negated)}"
        case nodes.Not():
            return f"not {_operand(node.node)}"
        case nodes.UnaryExpr():
            return node.operator + _operand(node.node)
        case nodes.And() | nodes.Or():
            sides = (_operand(side, type(node), *_CONDITIONS) for side in (node.left, node.right))
            return f" {node.operator} ".join(sides)
        case nodes.Add() | nodes.Sub():
            left = _operand(node.left, nodes.Add, nodes.Sub, nodes.Filter)
            return f"{left} {node.operator} {_operand(node.right, nodes.Filter)}"
        case nodes.BinExpr():
            return f"{_operand(node.left)} {node.operator} {_operand(node.right)}"
        case nodes.Concat():
            return " ~ ".join(_operand(part, nodes.Filter) for part in node.nodes)
        case nodes.Compare():
            sides = (_operand(side, nodes.Filter) for side in (node.expr, *(each.expr for each in node.ops)))
            terms = list(sides)
            pairs = [f"{terms[at]} {_COMPARISONS[each.op]} {terms[at + 1]}" for at, each in enumerate(node.ops)]
            return pairs[0] if len(pairs) == 1 else f"({' and '.join(pairs)})"
        case nodes.CondExpr():
            otherwise = f" else {expression(node.expr2)}" if node.expr2 else ""
            test = _operand(node.test, nodes.And, nodes.Or, *_CONDITIONS)
            return f"{_operand(node.expr1, nodes.Filter)} if {test}{otherwise}"
    raise UnreadableTemplate(type(node).__name__)


def _operand(node: Any, *bare: type) -> str:
    return expression(node) if isinstance(node, (*_TIGHT, *bare)) else f"({expression(node)})"


def _base(node: Any) -> str:
    """minja reads nothing after a function's closing bracket, though it does after a method's."""
    is_function_call = isinstance(node, nodes.Call) and not isinstance(node.node, nodes.Getattr)
    return f"({expression(node)})" if is_function_call else _operand(node)


def _listed(items: list[Any]) -> str:
    return ", ".join(map(expression, items))


def _arguments(node: Any) -> str:
    parts = [*map(expression, node.args), *(["*" + _operand(node.dyn_args)] if node.dyn_args else [])]
    parts += [*map(expression, node.kwargs), *(["**" + _operand(node.dyn_kwargs)] if node.dyn_kwargs else [])]
    return f"({', '.join(parts)})" if parts else ""


def _target(node: Any) -> str:
    return _listed(node.items) if isinstance(node, nodes.Tuple) else expression(node)


def opening(node: Any, keyword: str) -> str:
    """What stands between the marks of a statement's first tag."""
    match node:
        case nodes.Output():
            return expression(node.nodes[0])
        case nodes.If():
            test = expression(node.test)
            return f"{keyword} ({test})" if isinstance(node.test, nodes.CondExpr) else f"{keyword} {test}"
        case nodes.For():
            rest = (f" if {expression(node.test)}" if node.test else "") + " recursive" * node.recursive
            head = f"for {_target(node.target)} in {_operand(node.iter, nodes.Filter)}{rest}"
            return " %}{% ".join([head, *(opening(first, "set") for first in node.body)])
        case nodes.Scope():
            return " %}{% ".join(opening(each, keyword) for each in node.body)
        case nodes.Assign():
            return f"set {_target(node.target)} = {expression(node.node)}"
        case nodes.AssignBlock() | nodes.FilterBlock():
            return f"set {BLOCK_TEXT}"
        case nodes.Macro():
            defaults = [""] * (len(node.args) - len(node.defaults)) + [f"={expression(each)}" for each in node.defaults]
            parameters = (arg.name + default for arg, default in zip(node.args, defaults, strict=True))
            return f"macro {node.name}({', '.join(parameters)})"
    raise UnreadableTemplate(type(node).__name__)


def closing(node: Any) -> str:
    """The last tag of a block whose text was kept in a variable, since minja filters no block as Jinja does."""
    if isinstance(node, nodes.FilterBlock):
        return f"endset %}}{{{{ {expression(node.filter)} }}}}{{% set {BLOCK_TEXT} = ''"
    return f"endset %}}{{% set {_target(node.target)} = {expression(node.filter)}"
