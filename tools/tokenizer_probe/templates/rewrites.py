"""The rewrites that a pattern cannot say. Each gives the new node, or None for one that it does not apply to."""

from __future__ import annotations

import copy
import re
import string
from functools import partial
from typing import Any

from jinja2 import nodes

from .patterns import Rewrite, Where, filled
from .template import Piece, walk


def _field_of(node: Any) -> tuple[Any, Any] | None:
    if isinstance(node, nodes.Getattr):
        return node.node, nodes.Const(node.attr)
    is_named = isinstance(node, nodes.Getitem) and isinstance(getattr(node.arg, "value", None), str)
    return (node.node, node.arg) if is_named else None


def _nulls(node: Any, where: Where, seen: frozenset[str] = frozenset()) -> set[str]:
    """minja has one value for none and for undefined. Which of them can this expression be, by how it is made?"""
    match node:
        case nodes.Name(name="tools" | "documents") | nodes.Const(value=None) | None:
            return {"none"}
        case nodes.Name() if node.name not in seen:
            sources = where.template.values.get(node.name)
            inner = [_nulls(source, where, seen | {node.name}) for source in sources or ()]
            is_set_first = sources and node.name not in where.template.inputs
            return set().union(*inner, () if is_set_first else ["undefined"])
        case nodes.Call(node=nodes.Getattr(attr="get"), args=[_, *default]):
            return _nulls(default[0], where, seen) if default else {"none"}
        case nodes.CondExpr():
            return _nulls(node.expr1, where, seen) | (_nulls(node.expr2, where, seen) if node.expr2 else {"undefined"})
        case nodes.Or():
            return _nulls(node.right, where, seen)
        case nodes.Getattr() | nodes.Getitem():
            return {"undefined"}
    return set()


def is_none(node: Any, where: Where) -> Any:
    if isinstance(node, nodes.Test) and node.name == "none":
        if field := _field_of(node.node):
            return filled(
                "X is none and (none is defined or A is mapping and K in A)", X=node.node, A=field[0], K=field[1]
            )
        if "undefined" in _nulls(node.node, where):
            return filled("X is none and none is defined", X=node.node)
    return None


def is_defined(node: Any, where: Where) -> Any:
    if isinstance(node, nodes.Test) and node.name == "defined":
        if field := _field_of(node.node):
            return filled("X is defined or A is mapping and K in A", X=node.node, A=field[0], K=field[1])
        if _nulls(node.node, where) == {"none"}:
            return filled("X is defined or X is none", X=node.node)
    return None


def _as_text(node: Any, where: Where) -> Any:
    """None if it is surely text already."""
    if isinstance(node, (nodes.Const, nodes.Concat, nodes.Add, nodes.Filter)):
        return None
    field = _field_of(node) or (
        isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Name) and (node.node, node.arg)
    )
    if field:
        return filled("ov_text('None' if X is none and A is mapping and K in A else X)", X=node, A=field[0], K=field[1])
    return filled("ov_text('None' if X is none else X)" if "none" in _nulls(node, where) else "ov_text(X)", X=node)


def printed_values(node: Any, where: Where) -> Any:
    if isinstance(node, nodes.Filter) and node.name in ("string", "safe"):
        text = _as_text(node.node, where)
        return text and (text if node.name == "string" else filled("X | safe", X=text))
    if isinstance(node, (nodes.Output, nodes.Concat)):
        texts = [_as_text(part, where) for part in node.nodes]
        return type(node)([text or part for text, part in zip(texts, node.nodes, strict=True)]) if any(texts) else None
    return None


def empty_mapping(node: Any, where: Where) -> Any:
    names = {nodes.If: ["test"], nodes.CondExpr: ["test"], nodes.Not: ["node"], nodes.Or: ["left", "right"]}
    changed = copy.copy(node)
    for name in (names | {nodes.And: ["left", "right"]}).get(type(node), ()):
        value = getattr(node, name)
        if isinstance(value, (nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Call)):
            is_only_tested = not isinstance(node, (nodes.And, nodes.Or))
            if is_only_tested or (name == "left" and isinstance(node, nodes.Or)):
                setattr(changed, name, filled("X if X != {} else false", X=value))
            elif isinstance(node, nodes.And):
                setattr(changed, name, filled("X if X != {} or none is defined else false", X=value))
    return changed if changed != node else None


def field_of_none(node: Any, where: Where) -> Any:
    field = _field_of(node)
    if (
        not field
        or field[0] == nodes.Name("loop", "load")
        or hasattr(str, field[1].value)
        or hasattr(dict, field[1].value)
    ):
        return None
    changed = copy.copy(node)
    changed.node = filled("{} if A is none else A", A=field[0])
    return changed


def index(node: Any, where: Where) -> Any:
    if isinstance(node, nodes.Getitem) and not _field_of(node) and not isinstance(node.arg, nodes.Slice):
        return filled("ov_item(X, N) or ov.value", X=node.node, N=node.arg)
    return None


def _strip(node: Any, where: Where, given: bool) -> Any:
    """`given` is for calls that name the characters. Those are right in minja as long as all are ASCII."""
    match node:
        case nodes.Filter(name="trim"):
            text, sides = node.node, ""
            text = text if isinstance(text, (nodes.Add, nodes.Concat)) else filled("ov_text(X)", X=text)
        case nodes.Call(node=nodes.Getattr(node=text, attr="strip" | "lstrip" | "rstrip" as method)):
            sides = {"lstrip": ", right=false", "rstrip": ", left=false"}.get(method, "")
        case _:
            return None
    if not node.args:
        return None if given else filled(f"ov_strip(X{sides})", X=text)
    chars = getattr(node.args[0], "value", None)
    if not given or not isinstance(chars, str) or (chars.isascii() and isinstance(node, nodes.Call)):
        return None
    return filled(f"ov_strip(X, C{sides})", X=text, C=nodes.List([*map(nodes.Const, chars)]))


strip_spaces, strip_characters = partial(_strip, given=False), partial(_strip, given=True)


def formatting(node: Any, where: Where) -> Any:
    """Only plain fields: `{}`, `{0}`, `{name}`, `%s` and `%d`."""
    match node:
        case nodes.Call(node=nodes.Getattr(node=nodes.Const(value=str(text)), attr="format")):
            values = node.args
        case nodes.Filter(node=nodes.Const(value=str(text)), name="format"):
            values, text = node.args, _with_braces(text)
        case nodes.Mod(left=nodes.Const(value=str(text))):
            values, text = node.right.items if isinstance(node.right, nodes.Tuple) else [node.right], _with_braces(text)
        case _:
            return None
    named = {str(place): value for place, value in enumerate(values)}
    named |= {each.key: each.value for each in getattr(node, "kwargs", ())}
    parts: list[Any] = []
    for before, name, spec, conversion in string.Formatter().parse(text):
        value = named.get(name or str(sum(not isinstance(part, nodes.Const) for part in parts)))
        if spec or conversion or (name is not None and value is None):
            return None
        parts += [nodes.Const(before), *([] if name is None else [filled("ov_text(X)", X=value)])]
    return nodes.Concat(parts)


def _with_braces(text: str) -> str:
    replacements = {"{": "{{", "}": "}}", "%%": "%", "%s": "{}", "%d": "{}"}
    return re.sub(r"[{}]|%.", lambda found: replacements.get(found[0], "{!r}"), text)


def any_affix(node: Any, where: Where) -> Any:
    match node:
        case nodes.Call(node=nodes.Getattr(attr="startswith" | "endswith"), args=[nodes.Tuple(items=[first, *rest])]):
            either = filled("F(X)", F=node.node, X=first)
            for other in rest:
                either = nodes.Or(either, filled("F(X)", F=node.node, X=other))
            return either
    return None


def select(node: Any, where: Where) -> Any:
    if not isinstance(node, nodes.Filter) or node.name not in ("select", "reject", "selectattr", "rejectattr"):
        return None
    args = node.args if node.name.endswith("attr") else [nodes.Const(None), *node.args]
    if args[1:] and getattr(args[1], "value", None) in ("equalto", "==", "in"):
        return None
    keeps = nodes.Const(node.name.startswith("select"))
    return filled("ov_select(X, K, *REST) or ov.value", X=node.node, K=keeps, REST=(args, []))


def loop_scope(node: Any, where: Where) -> Any:
    """Each turn of the loop starts from what the names were before it."""
    pieces: list[Piece] = where.template.pieces
    if not isinstance(node, nodes.For):
        return None
    inside = [piece.tree for piece in pieces[where.place : pieces[where.place].end]]
    names = {
        getattr(tree.target, "name", "")
        for tree in inside
        if isinstance(tree, nodes.Assign) and isinstance(tree.target, nodes.Name)
    }
    names -= {each.name for each in walk(node.target) if isinstance(each, nodes.Name)}
    pairs = [(nodes.Name(name, "load"), nodes.Name(f"{name}_{where.place}", "load")) for name in sorted(names)]
    node = copy.copy(node)
    node.body = [nodes.Assign(name, saved) for name, saved in pairs]
    return nodes.Scope([*(nodes.Assign(saved, name) for name, saved in pairs), node]) if pairs else None


def hidden_filter(node: Any, where: Where) -> Any:
    """Under another name, the variable no longer hides the filter."""
    template = where.template
    if isinstance(node, nodes.Name) and node.name in template.filters and node.name in template.values:
        return nodes.Name(node.name + "_", node.ctx)
    return None


def special_token(node: Any, where: Where) -> Any:
    if isinstance(node, nodes.Name) and node.ctx == "load" and node.name not in where.template.values:
        if node.name in where.tokens and node.name not in ("bos_token", "eos_token", "pad_token"):
            return filled("X | default(T)", X=node, T=nodes.Const(where.tokens[node.name]))
        if node.name in ("bos_token", "eos_token", "pad_token"):
            token = where.tokens.get(node.name)
            return filled("X if none is defined" + " else T" * bool(token), X=node, T=nodes.Const(token))
    return None


def served_token(node: Any, where: Where) -> Any:
    """The server gives only the first and the last token, as GenAI spells them."""
    if not isinstance(node, nodes.Name) or node.name in where.template.values or node.name not in where.tokens:
        return None
    token = nodes.Const(where.tokens[node.name])
    if node.name in ("bos_token", "eos_token"):
        return token
    # GenAI gives a pad_token, which may be empty.
    source = "X | default(T) if none is defined else T" if node.name == "pad_token" else "X | default(T)"
    return filled(source, X=node, T=token)


def plain_tojson(node: Any, where: Where) -> Any:
    """No macro can escape non-ASCII text, so a call that may ask for that is kept for when it does."""
    if not isinstance(node, nodes.Filter) or node.name != "tojson" or node.dyn_args or node.dyn_kwargs:
        return None
    given = dict(zip(("ensure_ascii", "indent", "separators", "sort_keys"), node.args, strict=False))
    given |= {str(each.key): each.value for each in node.kwargs}
    escapes = given.pop("ensure_ascii", nodes.Const(False))
    rest: Any = ([], [nodes.Keyword(name, value) for name, value in given.items()])
    plain = filled("X | tojson(*REST)" if given.keys() <= {"indent"} else "ov_json(X, *REST)", X=node.node, REST=rest)
    if isinstance(escapes, nodes.Const):
        return None if escapes.value else plain
    return filled("F if E else P", F=node, E=escapes, P=filled("ov_json(X, *REST)", X=node.node, REST=rest))


def mentions(words: list[str], takes: str | None) -> Rewrite:
    """For a rule about the whole template: the node that it is shown at, if the template `takes` that shape."""

    def rewrite(node: Any, where: Where) -> Any:
        field = _field_of(node)
        said = field[1].value if field else node.value if isinstance(node, nodes.Const) else None
        is_said = said in words or any(node == nodes.Name(name, "load") for name in {"tools", "documents"} & {*words})
        return node if is_said and takes not in where.lacking else None

    return rewrite


def needs_parts(node: Any, where: Where) -> Any:
    return mentions(["content"], "typed parts")(node, where) if "plain text" in where.lacking else None


def asks_for_a_field(node: Any, where: Where) -> Any:
    fields = ("content", "tool_calls", "reasoning_content", "thinking", "name")
    match node:
        case nodes.Compare(expr=nodes.Const(value=name), ops=[nodes.Operand(op="in" | "notin")]) if name in fields:
            return node
    return None


def dict_call(node: Any, where: Where) -> Any:
    """In minja a namespace is a plain mapping."""
    if not isinstance(node, nodes.Call) or node.node != nodes.Name("dict", "load"):
        return None
    if node.args and node.dyn_kwargs:
        return filled(
            "D if none is defined else ov_merged(A, B) or ov.value", D=node, A=node.args[0], B=node.dyn_kwargs
        )
    copied = node.args[0] if node.args else node.dyn_kwargs
    made = nodes.Call(nodes.Name("namespace", "load"), [], node.kwargs, None, copied)
    return filled("D if none is defined else N", D=node, N=made)
