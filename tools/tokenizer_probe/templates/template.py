"""A template as a row of pieces: its tags, each with a syntax tree of its own, and the text between them.

A piece can be written again while all the others stay as they were, comments and layout included.
"""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jinja2
from jinja2 import nodes

from .printing import BLOCK_TEXT, KEYWORDS, closing, literal, opening
from .requests import UnreadableTemplate

# As transformers sets it up. It only parses here; rendering is left to transformers and its sandbox.
JINJA = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
BLOCKS = ("if", "for", "macro", "filter", "call", "with", "generation", "block", "autoescape")
_WIDEST_EXCERPT = 24
# What transformers gives every template, or takes as an argument of its own.
_GIVEN = (
    *("messages", "tools", "documents", "add_generation_prompt", "continue_final_message", "raise_exception"),
    *("strftime_now", "loop", "caller", "varargs", "kwargs", *JINJA.globals),
)


@dataclass
class Token:
    kind: str
    text: str
    # Where it starts in its piece.
    start: int


@dataclass
class Piece:
    source: str
    line: int
    # What Jinja prints for the text between two tags. None for a tag.
    text: str | None = None
    # Those between a tag's marks.
    tokens: list[Token] = field(default_factory=list)
    # None for a tag that holds no expression.
    tree: Any = None
    # For a tag that opens a block, the place of the one that ends it.
    end: int | None = None

    @property
    def keyword(self) -> str:
        return self.tokens[0].text if self.tokens and self.source.startswith("{%") else ""

    @cached_property
    def nodes(self) -> list[Any]:
        return walk(self.tree)

    def printed(self, tree: Any) -> str:
        if self.text is not None:
            return f"{{{{ {literal(self.text)} }}}}" if self.text else ""
        return self.holding(opening(tree, self.keyword) if tree else self.between(0, len(self.tokens)))

    def holding(self, inside: str) -> str:
        before, after = "-" * (self.source[2] == "-"), "-" * (self.source[-3] == "-")
        return f"{self.source[:2]}{before} {inside} {after}{self.source[-2:]}"

    def between(self, first: int, last: int) -> str:
        return self.source[self.tokens[first].start : self.tokens[last - 1].start + len(self.tokens[last - 1].text)]

    def expressions(self, narrowest: int = 1) -> Iterator[tuple[Any, int, int]]:
        """Each run of its tokens that is an expression, shortest first, with its bounds. `a.b.c` is not cut up."""
        texts = [token.text for token in self.tokens]
        for width in range(max(narrowest, 1), min(len(texts), _WIDEST_EXCERPT) + 1):
            for first in range(bool(self.keyword), len(texts) - width + 1):
                run, around = texts[first : first + width], texts[first - 1 : first] + texts[first + width :][:1]
                is_cut = "." in around or run[-1] in (",", *KEYWORDS)
                if not is_cut and sum(map(run.count, "([{")) == sum(map(run.count, ")]}")):
                    with contextlib.suppress(jinja2.TemplateSyntaxError):
                        found = parse_expression(self.between(first, first + width))
                        if not isinstance(found, nodes.Tuple) or run[0] + run[-1] == "()":
                            yield found, first, first + width

    def excerpt(self, first: int = 0, last: int = 0) -> tuple[int, str]:
        """The line and the source of a run of tokens, or of the whole piece."""
        if not last:
            return self.line, self.source
        return self.line + self.source.count("\n", 0, self.tokens[first].start), self.between(first, last)

    def excerpt_of(self, node: Any) -> tuple[int, str]:
        width = len(walk(node))  # It has about as many tokens as nodes, or more.
        runs = self.expressions(width // 2) if isinstance(node, nodes.Expr) else ()
        return self.excerpt(*next((bounds for found, *bounds in runs if node in walk(found)), ()))


def parse_expression(source: str) -> Any:
    output: Any = JINJA.parse("{{ " + source + " }}").body[0]
    return output.nodes[0]


def walk(node: Any) -> list[Any]:
    return [node, *node.find_all(nodes.Node)] if node else []


class Template:
    def __init__(self, source: str) -> None:
        """Raises `UnreadableTemplate` if Jinja cannot read it."""
        self.source = source
        try:
            self.pieces = list(_split(re.sub(r"\r\n?", "\n", source).removesuffix("\n")))
            for piece in self.pieces:
                piece.tree = _tree(piece)
        except jinja2.TemplateSyntaxError as error:
            raise UnreadableTemplate(str(error)) from error
        # What each name is ever set to. None stands for an item of a loop.
        self.values: dict[str, list[Any]] = defaultdict(list)
        opened: list[Piece] = []
        for place, piece in enumerate(self.pieces):
            if _opens(piece):
                opened.append(piece)
            elif piece.keyword.startswith("end") and opened:
                opened.pop().end = place
        self.nodes = [node for piece in self.pieces for node in piece.nodes]
        self.filters = {node.name for node in self.nodes if isinstance(node, nodes.Filter)}
        self.inputs = self._read_inputs()
        self._read_values()

    def _read_values(self) -> None:
        macros = {node.name: node for node in self.nodes if isinstance(node, nodes.Macro)}
        for node in self.nodes:
            given: list[tuple[str, Any]] = []
            if isinstance(node, nodes.Assign) and isinstance(node.target, nodes.Name):
                given = [(node.target.name, node.node)]
            elif isinstance(node, (nodes.Assign, nodes.AssignBlock, nodes.For)):
                given = [(each.name, None) for each in walk(node.target) if isinstance(each, nodes.Name)]
            elif isinstance(node, nodes.Macro):
                given = list(zip([arg.name for arg in node.args][::-1], node.defaults[::-1], strict=False))
            elif isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name) and node.node.name in macros:
                given = list(zip([arg.name for arg in macros[node.node.name].args], node.args, strict=False))
                given += [(each.key, each.value) for each in node.kwargs]
            for name, value in given:
                self.values[name].append(value)

    def _read_inputs(self) -> set[str]:
        """What a caller may set: each name that is read before it is set."""
        known = {*_GIVEN, BLOCK_TEXT, *(node.name for node in self.nodes if isinstance(node, nodes.Macro))}
        found: set[str] = set()
        for piece in self.pieces:
            names = [node for node in piece.nodes if isinstance(node, nodes.Name)]
            known |= {
                node.name for node in names if node.ctx == "param" or (piece.keyword == "for" and node.ctx == "store")
            }
            found |= {node.name for node in names if node.ctx == "load" and node.name not in known}
            known |= {node.name for node in names}
        return found

    def written(self, trees: dict[int, Any]) -> list[str]:
        """Each piece's source, with those that have a place in `trees` printed again."""
        parts = [piece.source for piece in self.pieces]
        for place, tree in trees.items():
            piece = self.pieces[place]
            parts[place] = piece.printed(tree)
        for place, tree in trees.items():
            end = self.pieces[place].end
            if end and isinstance(tree, (nodes.AssignBlock, nodes.FilterBlock)):
                parts[end] = self.pieces[end].holding(closing(tree))
        return parts


def _split(source: str) -> Iterator[Piece]:
    """Jinja's lexer leaves out the white space that it strips, so each token is looked up in the source."""

    def line() -> int:
        return source.count("\n", 0, start) + 1

    text = ""
    tokens: list[Token] = []
    start = position = 0
    is_in_tag = False
    for _, kind, value in JINJA.lex(source + "\n"):
        found = source.index(value, position)
        position = found + len(value)
        if kind in ("block_begin", "variable_begin"):
            if found > start:
                yield Piece(source[start:found], line(), text)
            start, text, tokens, is_in_tag = found, "", [], True
        elif kind in ("block_end", "variable_end"):
            end = found + len(value.rstrip())
            yield Piece(source[start:end], line(), tokens=tokens)
            start, is_in_tag = end, False
        elif kind == "data":
            text += value
        elif is_in_tag and kind != "whitespace":
            tokens.append(Token(kind, value, found - start))
    if start < len(source):
        yield Piece(source[start:], line(), text)


def _opens(piece: Piece) -> bool:
    if piece.keyword == "set":
        return not isinstance(piece.tree, nodes.Assign)
    return piece.keyword in BLOCKS


def _tree(piece: Piece) -> Any:
    keyword = piece.keyword
    if piece.text is not None or keyword not in ("", "if", "elif", "for", "set", "macro", "filter"):
        return None
    source = piece.source.replace("elif", "if", 1) if keyword == "elif" else piece.source
    if keyword in ("", "set"):
        with contextlib.suppress(jinja2.TemplateSyntaxError):
            return JINJA.parse(source).body[0]
    tree: Any = JINJA.parse(f"{source}{{% end{keyword.removeprefix('el')} %}}").body[0]
    if keyword not in ("set", "filter"):
        return tree
    text = nodes.Name(BLOCK_TEXT, "load")
    for node in walk(tree.filter):
        if isinstance(node, nodes.Filter) and node.node is None:
            node.node = text
    tree.filter = tree.filter or text
    return tree
