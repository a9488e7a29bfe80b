"""Finds the edits without which GenAI renders a chat wrongly. Each names a construct, and together they mend it."""

from __future__ import annotations

import itertools
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import TypeVar

from ..engine.ops import Failure
from ..support.wording import first_difference
from .reducing import reduced
from .requests import SAMPLES, Chat, Construct, Rendered, Shape, Sides
from .rewriting import Edit, Rewriter, assemble
from .rules import RULES, Rule
from .template import Piece, Template, walk

Item = TypeVar("Item")
# The edits for one construct. The first is known to be needed.
Cure = tuple[Edit, ...]
_MOST_WATCHED = 100
_PLAIN = SAMPLES["plain text"][0]
# What minja cannot parse: a pattern over one letter for each token, a name, the gap and a sample.
_LETTERS = {"name": "a", "integer": "0", "float": "0", "string": "s"}
_SYNTAX = {
    r"\.0": ("number-after-dot", "cannot parse a number after a dot", "{{ messages.0.role }}"),
    r"ss": ("adjacent-strings", "cannot parse string literals that stand side by side", "{{ 'a' 'b' }}"),
    r",[\]}]|,\)$": ("trailing-comma", "cannot parse a comma before a closing bracket", "{{ [1,] }}"),
    r"\)[.\[]": ("lookup-on-call", "cannot parse a method or an index on a macro's result", "{{ range(1)[0] }}"),
}


def needed(items: Sequence[Item], suffices: Callable[[list[Item]], bool], kept: Sequence[Item] = ()) -> list[Item]:
    """A least part of `items` that suffices along with `kept`, given that all of them do.

    >>> needed(range(100), lambda some: {7, 42} <= set(some))
    [7, 42]
    """
    if not items or suffices([*kept]):
        return []
    if len(items) == 1:
        return [*items]
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    of_second = needed(second, suffices, [*kept, *first])
    return needed(first, suffices, [*kept, *of_second]) + of_second


class Experiments:
    def __init__(self, sides: Sides, source: str, lacking: Collection[Shape], tokens: Mapping[str, str]) -> None:
        self.sides, self.rewriter = sides, Rewriter(Template(source), lacking, tokens)
        # Parsing is slow and rendering fast, so a version that many chats will meet renders them all at once.
        self.watched: dict[str, Chat] = {}
        self._results: dict[frozenset[Edit], dict[str, Rendered]] = {}
        # What earlier chats needed. It is all that most of the later ones need.
        self._known: list[Cure] = []
        self._construct = cache(self._name)
        self._unknown: list[Construct] = []

    @cached_property
    def sites(self) -> dict[Rule, list[Edit]]:
        """For the rules that apply to this template, and that this GenAI needs."""
        found = {rule: self.rewriter.sites(rule) for rule in RULES if not rule.is_for_the_server}
        return {
            rule: edits
            for rule, edits in found.items()
            if edits and (not rule.sample or rule.answers or self.differs(_PLAIN, rule.sample))
        }

    @cached_property
    def narrow(self) -> list[Edit]:
        return [edit for rule, edits in self.sites.items() if not rule.is_broad for edit in edits]

    def differs(self, chat: Chat, template: str) -> bool:
        expected = self.sides.prompt(chat, template)
        return isinstance(expected, str) and self.sides.genai([chat], template) != [expected]

    def source(self, edits: Collection[Edit], is_final: bool = False) -> str:
        parts, whole = self.rewriter.parts(edits)
        return assemble(parts, whole, is_final)

    def watch(self, chats: Sequence[Chat]) -> None:
        self.watched = {json.dumps(chat): chat for chat in chats[:_MOST_WATCHED]}

    def render(self, edits: Collection[Edit], chat: Chat, is_shared: bool = False) -> Rendered:
        known, key = self._results.setdefault(frozenset(edits), {}), json.dumps(chat)
        if key not in known:
            wanted = (self.watched if is_shared else {}) | {key: chat}
            chats = {name: each for name, each in wanted.items() if name not in known}
            known.update(zip(chats, self.sides.genai([*chats.values()], self.source(edits)), strict=True))
        return known[key]

    def best_edits(self, chat: Chat, expected: str, start: Sequence[Edit] = ()) -> list[Edit]:
        """Every narrow rule, and each broad one that brings GenAI closer to the prompt. No piece is left as written."""
        # A fill-in would hide what the template does with the real chat.
        fill_ins = _joined([sites for rule, sites in self.sites.items() if rule.answers])
        edits = [*dict.fromkeys([*self.rewriter.reprints, *self.narrow, *fill_ins, *start])]
        broad = [rule for rule in self.sites if rule.is_broad and not rule.answers]
        result, tried_in_vain = self.render(edits, chat), 0
        while result != expected and tried_in_vain < len(broad):
            rule = broad.pop(0)
            tried = self.render(edits + self.sites[rule], chat)
            if _is_closer(tried, result, expected):
                edits, result, tried_in_vain = edits + self.sites[rule], tried, 0
            else:
                broad.append(rule)
                tried_in_vain += 1
        return edits

    def cures(self, chat: Chat, edits: list[Edit], kept: Sequence[Edit]) -> list[Cure]:
        """Those of `edits` that GenAI needs, beside `kept`, to render the chat as it does with all of them."""
        best, reprints = self.render(edits, chat), self.rewriter.reprints

        def suffice(*some: Sequence[Edit]) -> bool:
            return self.render([*kept, *_joined(some)], chat) == best

        of_rules = [found for rule in self.sites if (found := tuple(edit for edit in edits if edit.rule is rule))]
        cures = needed(of_rules, lambda some: suffice(reprints, *some))
        broad = [(edit,) for edit in _joined(cures) if edit not in self.narrow]
        narrow = [cure for cure in cures if cure[0] in self.narrow]
        cures = narrow + needed(broad, lambda some: suffice(reprints, *narrow, *some))
        for place, cure in enumerate(narrow):
            others = _joined(cures[:place] + cures[place + 1 :])
            first = bisect_left(range(1, len(cure)), True, key=lambda n: not suffice(reprints, others, cure[n:]))
            cures[place] = cure[first:] + cure[:first]
        return [(edit,) for edit in needed(reprints, lambda some: suffice(*cures, some))] + cures

    def constructs(self, chat: Chat, expected: str) -> list[tuple[Construct, Rendered, Rendered]]:
        """Each construct that GenAI gets wrong on this chat, with its result before and after that one is rewritten."""
        known, best = self._known, _joined(self._known)
        if not known or self.render(best, chat, is_shared=True) != expected:
            best = self.best_edits(chat, expected, best)
            self._known = known + self.cures(chat, best, kept=_joined(known))
        more, result = self._known[len(known) :], self.render(best, chat)
        least = needed(known, lambda some: self.render(_joined(some + more), chat, not more) == result) + more
        found: dict[str, tuple[Construct, Rendered, Rendered]] = {}
        for cure in least:
            construct, others = self._construct(cure[0]), _joined([each for each in least if each != cure])
            if construct.name not in found:
                construct = construct._replace(uncured=self.source(others), cured=self.source(_joined(least)))
                found[construct.name] = construct, self.render(others, chat, is_shared=not more), result
        if result != expected:
            return [*found.values(), (self._by_reducing(chat, best), result, expected)]
        source = self.rewriter.template.source
        if not found and "\r" in source:
            gap, line = "keeps the carriage returns of a template's line ends", source.partition("\r")[0]
            construct = Construct("carriage-return", gap, line.count("\n") + 1, "\r\n", None, source, self.source([]))
            return [(construct, self.sides.genai([chat], source)[0], result)]
        return [*found.values()]

    def names(self, edits: Sequence[Edit]) -> list[str]:
        return sorted({edit.rule.name if edit.rule else self._construct(edit).name for edit in edits})

    def _name(self, edit: Edit) -> Construct:
        piece, rule = self.rewriter.template.pieces[edit.place], edit.rule
        if not rule:
            return self._by_syntax(piece)
        node = min(self.rewriter.matched(edit), key=lambda node: len(walk(node)))
        return Construct(rule.name, rule.gap, *piece.excerpt_of(node), rule.sample)

    def _by_syntax(self, piece: Piece) -> Construct:
        """For a piece that is right once it is printed again."""
        if piece.text is not None:
            is_raw = re.search(r"\{%[-+]?\s*raw\b", piece.source)
            name, gap = (
                ("raw", "has no `raw` block") if is_raw else ("white-space", "keeps or strips other white space")
            )
            return Construct(name, gap, *piece.excerpt())
        if self._is_unreadable(piece):
            return self._by_parsing(piece)
        for place, token in enumerate(piece.tokens):
            if token.kind == "string" and self.differs(_PLAIN, example := f"{{{{ {token.text} }}}}."):
                return Construct("escape", "reads an escape otherwise", *piece.excerpt(place, place + 1), example)
        return Construct("precedence", "groups these operators otherwise", *piece.excerpt())

    def _by_parsing(self, piece: Piece) -> Construct:
        """The shortest expression in the tag that GenAI cannot parse, or else the tag."""
        for _, first, last in piece.expressions():
            example = f"{{% if false %}}{{{{ {piece.between(first, last)} }}}}{{% endif %}}."
            if self.differs(_PLAIN, example):
                break
        else:
            first, last, example = 0, len(piece.tokens), ""
        shape = "".join(_LETTERS.get(token.kind, token.text[0]) for token in piece.tokens[first:last])
        for pattern, (name, gap, sample) in _SYNTAX.items():
            if (found := re.search(pattern, shape)) and self.differs(_PLAIN, sample):
                bounds = (first, last) if example else (max(found.start() - 3, 0), found.end())
                return Construct(name, gap, *piece.excerpt(*bounds), example or sample)
        name = f"syntax-{shape if example else piece.keyword or 'output'}"
        return Construct(name, "cannot parse this", *piece.excerpt(first, last if example else 0), example or None)

    def _is_unreadable(self, piece: Piece) -> bool:
        """minja reads every tag before it looks at how they nest, so the complaint is about a stray one only then."""
        result = self.sides.genai([_PLAIN], "{% endfor %}" + piece.source)
        return result != self.sides.genai([_PLAIN], "{% endfor %}")

    def _by_reducing(self, chat: Chat, edits: list[Edit]) -> Construct:
        known = (each for each in self._unknown if each.example and self.differs(chat, each.example))
        if not (construct := next(known, None)):
            construct = reduced(self.sides, self.rewriter, chat, edits)._replace(uncured=self.source(edits))
            self._unknown.append(construct)
        return construct


def _joined(cures: Sequence[Sequence[Edit]]) -> list[Edit]:
    return [*itertools.chain(*cures)]


def _is_closer(tried: Rendered, before: Rendered, expected: str) -> bool:
    """Another error counts too: the first one is then out of the way."""
    if isinstance(before, Failure) or isinstance(tried, Failure):
        return isinstance(before, Failure) and tried != before
    start, end = (
        [first_difference(text[::step], expected[::step]) or 0 for text in (tried, before)] for step in (1, -1)
    )
    return tried == expected or start[0] > start[1] or (start[0] == start[1] and end[0] > end[1])
