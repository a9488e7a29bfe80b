"""What a template reads, and a value that fits each thing: it is followed through loops, assignments and macros.

>>> reads = reads_of("{% for d in documents %}{{ d.title }}{% endfor %}{{ '!' if messages[0].urgent }}")
>>> reads.variables["documents"][0], reads.fields
([{'title': 'the title'}, {'title': 'another title'}], {'urgent': [True, False]})
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jinja2 import TemplateSyntaxError, nodes

from ..engine.server_calls import server_jinja
from .requests import REASONING_NAMES, TIMETABLE, UnreadableTemplate
from .template import Template

# Every chat of the suite has these, in the forms that clients send.
_USUAL_FIELDS = ("role", "content", "tool_calls", "tool_call_id")
_SAME_ITEMS = ("list", "reverse", "sort", "unique", "select", "reject", "selectattr", "rejectattr")
_KEPT_AS_IT_IS = (*_SAME_ITEMS, "default", "d")
_NUMERIC = (nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv)
_TESTED_FOR = {"string": "text", "mapping": "mapping", "number": "number", "true": "truth", "false": "truth"}
_MOST_HINTS, _MOST_VALUES, _DEEPEST = 4, 8, 4


class Reads(NamedTuple):
    """The values to try, by name."""

    variables: dict[str, list[Any]]
    # Those of a message.
    fields: dict[str, list[Any]]


@dataclass(eq=False)
class _Use:
    """All that a template does with one value."""

    depth: int = 0
    fields: dict[str, _Use] = field(default_factory=dict)
    item: _Use | None = None
    # What it is taken for: "text", "truth", "number", "mapping" or "json".
    kinds: set[str] = field(default_factory=set)
    # The constants that it is compared with, or that stand in for it.
    hints: list[Any] = field(default_factory=list)
    # The strings that are looked for in it.
    members: list[str] = field(default_factory=list)


Scope = dict[str, list[_Use]]


def reads_of(source: str) -> Reads:
    try:
        tree = server_jinja().parse(source)
    except TemplateSyntaxError as error:
        raise UnreadableTemplate(str(error)) from error
    reader = _Reader(tree)
    reader.read(tree, reader.top)
    names = Template(source).inputs | {"documents"}
    variables = {name: _values(use, name) for name, use in reader.given.items() if name in names}
    message = reader.given["messages"].item or _Use()
    uses = {name: _Use() for name in message.members} | message.fields
    fields = {name: _values(use, name) for name, use in uses.items() if name not in _USUAL_FIELDS}
    if fields.keys() & REASONING_NAMES:  # transformers takes any of them for the others.
        fields |= {name: ["The pier is the question."] for name in REASONING_NAMES}
    return Reads(variables, fields)


def _field(uses: list[_Use], name: str) -> list[_Use]:
    return [use.fields.setdefault(name, _Use(use.depth + 1)) for use in uses if use.depth < _DEEPEST + 1]


def _items(uses: list[_Use]) -> list[_Use]:
    for use in uses:
        if use.depth < _DEEPEST + 1:
            use.item = use.item or _Use(use.depth + 1)
    return [use.item for use in uses if use.item]


def _take_for(kind: str, uses: list[_Use]) -> None:
    for use in uses:
        use.kinds.add(kind)


def _hint(uses: list[_Use], node: Any) -> None:
    constants = node.items if isinstance(node, (nodes.List, nodes.Tuple)) else [node]
    for use in uses:
        use.hints += [each.value for each in constants if isinstance(each, nodes.Const)]


def _name_in(node: Any) -> str | None:
    return node.value if isinstance(node, nodes.Const) and isinstance(node.value, str) else None


class _Reader:
    """Reading an expression gives the caller's values that it may stand for."""

    def __init__(self, tree: Any) -> None:
        self.given: dict[str, _Use] = defaultdict(_Use)
        # A namespace's attributes are here too, as "ns.name", since they outlive a loop.
        self.top: Scope = {}
        self._macros = {macro.name: macro for macro in tree.find_all(nodes.Macro)}
        self._called: set[tuple[object, ...]] = set()

    def read(self, node: Any, scope: Scope) -> list[_Use]:
        if node is None:
            return []
        if method := getattr(self, f"_{type(node).__name__.lower()}", None):
            return list(dict.fromkeys(method(node, scope) or ()))
        for child in node.iter_child_nodes():
            uses = self.read(child, scope)
            if isinstance(node, (nodes.Output, nodes.Concat)):
                _take_for("text", uses)
            elif isinstance(node, _NUMERIC):
                _take_for("number", uses)
        return []

    def _tested(self, node: Any, scope: Scope) -> None:
        _take_for("truth", self.read(node, scope))

    def _name(self, node: Any, scope: Scope) -> list[_Use]:
        if node.name not in scope:
            scope[node.name] = [self.given[node.name]]
        return scope[node.name]

    def _getattr(self, node: Any, scope: Scope) -> list[_Use]:
        kept = self.top.get(f"{getattr(node.node, 'name', '')}.{node.attr}")
        return kept or _field(self.read(node.node, scope), node.attr)

    def _getitem(self, node: Any, scope: Scope) -> list[_Use]:
        whole = self.read(node.node, scope)
        self.read(node.arg, scope)
        if name := _name_in(node.arg):
            return _field(whole, name)
        return whole if isinstance(node.arg, nodes.Slice) else _items(whole)

    def _assign(self, node: Any, scope: Scope) -> None:
        """A name keeps what it may have stood for, since the assignment may be in a branch."""
        uses, target = self.read(node.node, scope), node.target
        if isinstance(target, nodes.NSRef):
            scope, name = self.top, f"{target.name}.{target.attr}"
        else:
            name = getattr(target, "name", "")
        if isinstance(node.node, nodes.Const):
            _hint([use for use in scope.get(name, []) if not use.depth], node.node)
        scope[name] = [*scope.get(name, []), *uses]
        for given in node.node.kwargs if isinstance(node.node, nodes.Call) else ():
            self.top.setdefault(f"{name}.{given.key}", []).extend(self.read(given.value, scope))

    def _for(self, node: Any, scope: Scope) -> None:
        whole, inner = self.read(node.iter, scope), dict(scope)
        inner |= {each.name: [] for each in node.target.find_all(nodes.Name)}
        # Pairs are a mapping's. Its values are then what `item` describes.
        last = node.target.items[-1] if isinstance(node.target, nodes.Tuple) else node.target
        inner[getattr(last, "name", "")] = _items(whole)
        self.top["loop.previtem"] = self.top["loop.nextitem"] = _items(whole)
        self._tested(node.test, inner)
        for statement in (*node.body, *node.else_):
            self.read(statement, inner)

    def _if(self, node: Any, scope: Scope) -> None:
        self._tested(node.test, scope)
        for statement in (*node.body, *node.elif_, *node.else_):
            self.read(statement, scope)

    def _macro(self, node: Any, scope: Scope) -> None:
        """It is read where it is called."""

    def _call(self, node: Any, scope: Scope) -> list[_Use]:
        args = [self.read(each, scope) for each in node.args]
        named = {each.key: self.read(each.value, scope) for each in node.kwargs}
        if isinstance(node.node, nodes.Getattr):
            return self._method(node, self.read(node.node.node, scope), args)
        if macro := self._macros.get(getattr(node.node, "name", "")):
            names = [each.name for each in macro.args]
            bound: Scope = {name: [] for name in names} | dict(zip(names, args, strict=False)) | named
            if (call := (macro.name, *map(frozenset, bound.values()))) not in self._called:
                self._called.add(call)
                inner = self.top | bound
                for statement in macro.body:
                    self.read(statement, inner)
        return []

    def _method(self, call: Any, whole: list[_Use], args: list[list[_Use]]) -> list[_Use]:
        method = call.node.attr
        if method == "get" and call.args and (name := _name_in(call.args[0])):
            return _field(whole, name) + [use for default in args[1:] for use in default]
        if hasattr(dict, method):
            _take_for("mapping", whole)
            return whole if method in ("items", "values") else []
        _take_for("text", whole)
        if method == "join" and args:
            _take_for("text", _items(args[0]))
        return []

    def _filter(self, node: Any, scope: Scope) -> list[_Use]:
        whole = self.read(node.node, scope)
        args = [use for each in node.args for use in self.read(each, scope)]
        attribute = next((_name_in(each.value) for each in node.kwargs if each.key == "attribute"), None)
        if node.name in ("selectattr", "rejectattr") and node.args:
            attribute = _name_in(node.args[0])
        if node.name in (*_SAME_ITEMS, "first", "last", "map", "join"):
            items = _field(_items(whole), attribute) if attribute else _items(whole)
            if node.name in ("join", "map"):
                _take_for("text", items)
            elif node.name in ("first", "last"):
                return _items(whole)
            elif len(node.args) > 1:
                _hint(items, node.args[-1])
        elif node.name in ("default", "d"):
            _hint(whole, node.args[0] if node.args else None)
            return whole + args
        elif node.name in ("items", "dictsort"):
            _take_for("mapping", whole)
            return whole
        elif node.name not in ("length", "count"):
            _take_for({"tojson": "json", "int": "number", "float": "number"}.get(node.name, "text"), whole)
        return whole if node.name in _KEPT_AS_IT_IS else []

    def _test(self, node: Any, scope: Scope) -> None:
        uses = self.read(node.node, scope)
        if node.name in _TESTED_FOR:
            _take_for(_TESTED_FOR[node.name], uses)
        for each in node.args:
            _hint(uses, each)

    def _compare(self, node: Any, scope: Scope) -> None:
        left = self.read(node.expr, scope)
        for operand in node.ops:
            right = self.read(operand.expr, scope)
            _hint(left, operand.expr)
            if operand.op not in ("in", "notin"):
                _hint(right, node.expr)
            elif name := _name_in(node.expr):
                for use in right:
                    use.members.append(name)

    def _condexpr(self, node: Any, scope: Scope) -> list[_Use]:
        self._tested(node.test, scope)
        return self.read(node.expr1, scope) + self.read(node.expr2, scope)

    def _or(self, node: Any, scope: Scope) -> list[_Use]:
        return self.read(node.left, scope) + self.read(node.right, scope)

    _and = _or

    def _not(self, node: Any, scope: Scope) -> None:
        self._tested(node.node, scope)

    def _add(self, node: Any, scope: Scope) -> list[_Use]:
        """Lists are added too."""
        uses = self._or(node, scope)
        for constant in (each.value for each in (node.left, node.right) if isinstance(each, nodes.Const)):
            _take_for("text" if isinstance(constant, str) else "number", uses)
        return uses


def _values(use: _Use, name: str, article: str = "the") -> list[Any]:
    """The likeliest first. A value that is only ever tested is a switch."""
    hints = list(dict.fromkeys(hint for hint in use.hints if type(hint) is str and hint))[:_MOST_HINTS]
    numbers = [hint for hint in use.hints if type(hint) in (int, float)]
    values = _containers(use, name, article) + hints
    if "text" in use.kinds and not hints:
        values.append(f"{article} {name.replace('_', ' ')}")
    if numbers or "number" in use.kinds:
        values += [2, *numbers[:1]]
    if not values or any(type(hint) is bool for hint in use.hints):
        values += [True, False]
    return values[:_MOST_VALUES]


def _containers(use: _Use, name: str, article: str) -> list[Any]:
    if use.fields:
        choices = {key: _values(each, key, article) for key, each in use.fields.items()}
        first = {key: values[0] for key, values in choices.items()}
        return [first, *(first | {key: value} for key, values in choices.items() for value in values[1:])]
    if "mapping" in use.kinds:
        keys = dict.fromkeys(["pier", *use.members, "deck"])
        return [{key: _values(use.item or _Use(kinds={"text"}), key, article)[0] for key in keys}]
    if use.item:
        return _lists(use, name)
    if name == "documents":  # transformers takes no other form.
        return [[{"title": "the title", "text": "the text"}]]
    if "json" in use.kinds:
        return [[TIMETABLE] if name.endswith("tools") else {"pier": "Ærø", "seats": [1, 2]}]
    return [list(dict.fromkeys(use.members))] if use.members and "text" not in use.kinds else []


def _lists(use: _Use, name: str) -> list[Any]:
    assert use.item
    firsts, seconds = (_values(use.item, name, article) for article in ("the", "another"))
    if name.endswith("tools") and isinstance(firsts[0], (dict, list)):
        return [[TIMETABLE], []]
    if name == "documents" and not use.item.fields:
        return [[{"title": "the title", "text": "the text"}], []]
    return [[*use.members[:1], firsts[0], *(firsts[1:] or seconds[:1])], []]
