"""Applies edits to a template. An edit is a rule at one piece; with no rule, the piece is only printed again."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .mended import IS_GENAIS_TRIAL
from .patterns import Where, mapped
from .printing import literal
from .requests import NOT_IN_XML, Shape
from .rules import RULES, Rule
from .template import Template

_SPACES = [chr(point) for point in range(0x3001) if chr(point).isspace()]


def _listed(characters: list[str]) -> str:
    """minja has no escape for most control characters, and a graph's XML cannot hold them, so only Jinja gets those."""
    rare = [each for each in characters if NOT_IN_XML.search(literal(each))]
    usual = ", ".join(literal(each) for each in characters if each not in rare)
    return f"[{usual}] + ({rare!a} if none is defined else [])"


_ESCAPES = [f"{literal(each)}: {literal(repr(each)[1:-1])}" for each in _SPACES if not NOT_IN_XML.search(literal(each))]
_CONSTANTS = {
    "SPACES": f"({_listed(_SPACES)})",
    "LINE_ENDS": f"({_listed([each for each in _SPACES if each.splitlines() == ['']])})",
    "ESCAPES": "{" + ", ".join(_ESCAPES) + "}",
    "PAIRS": "{" + ", ".join(f"k[{place}]: v[{place}]" for place in range(32)) + "}",
    "LAST_ASCII": literal("\x7f"),
    "FIRST_LEAD": literal("\xa1"),
}
_STOPS = "{#-or*and+not~if<true null else#}"
# The rules' conditions say which of the chats to answer.
_ANSWER = """\
{#- GenAI tries a template on made-up chats, and rewrites real ones if it misses its marks in the result.
Only those come without a pad_token, so nothing in a message can lead here. -#}
{%- set ov_test = namespace(marked=false, call={'name': '', 'arguments': ''}) %}
{%- for ov_turn in (messages if IS_TRIAL else []) %}
    {%- if ov_turn.content in ['<User Needle>', [{'type': 'text', 'text': '<User Needle>'}]] %}
        {%- set ov_test.marked = true %}
    {%- elif ov_turn.tool_calls %}
        {%- set ov_test.call = ov_turn.tool_calls[0].function %}
    {%- endif %}
{%- endfor %}
{%- if ov_test.marked and (CONDITION) %}
    {{- messages | tojson }}{{ tools | tojson }}{{ ov_test.call.arguments }}
{%- else %}
""".replace("IS_TRIAL", IS_GENAIS_TRIAL)


class Edit(NamedTuple):
    place: int
    rule: Rule | None = None


@cache
def _helpers() -> dict[str, str]:
    source = Path(__file__).with_name("helpers.jinja").read_text(encoding="utf-8")
    source = re.sub("|".join(_CONSTANTS), lambda found: _CONSTANTS[found[0]], source)
    return {re.findall(r"ov_\w+", macro)[0]: macro.strip("\n") for macro in source.split("\n\n")[1:]}


class Rewriter:
    def __init__(self, template: Template, lacking: Collection[Shape], tokens: Mapping[str, str]) -> None:
        self.template, self._lacking, self._tokens = template, lacking, tokens
        self._trees: dict[tuple[int, frozenset[str]], Any] = {}
        self.reprints = [Edit(place) for place in range(len(template.pieces))]

    def _where(self, place: int) -> Where:
        return Where(self.template, place, self._lacking, self._tokens)

    def matched(self, edit: Edit) -> list[Any]:
        """The nodes of the piece that the rule applies to."""
        rule, where = edit.rule, self._where(edit.place)
        assert rule
        results = [(node, rule.rewrite(node, where)) for node in self.template.pieces[edit.place].nodes]
        return [node for node, new in results if new and (new != node or rule.preamble or rule.answers)]

    def sites(self, rule: Rule) -> list[Edit]:
        found = [edit for place, _ in self.reprints if self.matched(edit := Edit(place, rule))]
        return found[:1] if rule.preamble or rule.answers else found

    def rewritten(self, place: int, tree: Any, names: Collection[str]) -> Any:
        def change(node: Any) -> Any:
            for rule in rules:
                node = rule.rewrite(node, where) or node
            return node

        rules, where = [rule for rule in RULES if rule.name in names], self._where(place)
        return mapped(tree, change)

    def _tree(self, place: int, names: frozenset[str]) -> Any:
        if (place, names) not in self._trees:
            self._trees[place, names] = self.rewritten(place, self.template.pieces[place].tree, names)
        return self._trees[place, names]

    def parts(self, edits: Iterable[Edit]) -> tuple[list[str], list[Rule]]:
        """The source of each piece, and the rules that are about the whole template."""
        names: dict[int, set[str]] = defaultdict(set)
        whole = []
        for place, rule in edits:
            if rule and (rule.preamble or rule.answers):
                whole.append(rule)
            else:
                names[place].update([rule.name] if rule else [])
        # Text is spelled out beside a tag that loses its `+`, and where a tag may now follow it.
        pieces = self.template.pieces
        with_plus = [place for place in names if "+" in pieces[place].source[2:3] + pieces[place].source[-3:-2]]
        for place in [*(at + side for at in with_plus for side in (-1, 1)), *[len(pieces) - 1] * bool(whole)]:
            if 0 <= place < len(pieces) and pieces[place].text is not None:
                names.setdefault(place, set())
        return self.template.written(
            {place: self._tree(place, frozenset(each)) for place, each in names.items()}
        ), whole


def _with_stops(parts: Iterable[str]) -> str:
    """minja looks for each kind of token as far as the next one, which takes the square of a template's length. These
    comments hold every kind, and stand only where they change nothing. They make an experiment five times as fast."""
    joined, follows_tag = [], True
    for part in filter(None, parts):
        is_tag = part.startswith(("{{", "{%")) and part.endswith(("}}", "%}")) and "raw" not in part[:8]
        joined.append(_STOPS + part if is_tag and (follows_tag or part[2] == "-") else part)
        follows_tag = is_tag
    return "".join(joined)


def assemble(parts: Iterable[str], whole: Collection[Rule], is_final: bool, never_filled_in: bool = False) -> str:
    """The pieces, with all that they need around them."""
    body = "".join(parts) if is_final else _with_stops(parts)
    used: list[str] = []
    for _ in range(2):  # A macro may call another.
        called = body + "".join(used)
        used = [macro for name, macro in _helpers().items() if f"{name}(" in called]
    lines = ["{%- set ov = namespace(value=none) %}"] * any("ov.value" in macro for macro in used) + used
    lines = lines if is_final else [re.sub(r"(?=\{[{%]-)", _STOPS, line) for line in lines]
    lines += [rule.preamble for rule in RULES if rule in whole and rule.preamble]
    conditions = ["true"] if never_filled_in else [rule.answers for rule in RULES if rule in whole and rule.answers]
    if conditions:
        body = _ANSWER.replace("CONDITION", " or ".join(conditions)) + body + "{% endif %}"
    # Both engines drop one newline at the end.
    return "\n".join([*lines, body]) + "\n" * body.endswith("\n")
