"""For a difference that no rule cures: cuts the template down to what still shows it, and names what is left."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from jinja2 import nodes

from ..engine.ops import Failure
from .patterns import mapped
from .requests import Chat, Construct, Sides
from .rewriting import Edit, Rewriter, assemble
from .template import Piece, walk

_MOST_TRIES = 300
_PLAIN_NODES = (nodes.Name, nodes.NSRef, nodes.Literal, nodes.Getattr, nodes.Getitem, nodes.Slice)
# The tree of each piece that is left, by its place.
Kept = dict[int, Any]


def reduced(sides: Sides, rewriter: Rewriter, chat: Chat, edits: list[Edit]) -> Construct:
    """`edits` stay applied, so that no known construct is taken for this one."""
    pieces, tries = rewriter.template.pieces, itertools.count()
    parts, whole = rewriter.parts(edits)

    def source(kept: Kept, is_final: bool = False) -> str:
        def part(place: int, tree: Any) -> str:
            if tree is pieces[place].tree:
                return parts[place]
            names = [edit.rule.name for edit in edits if edit.place == place and edit.rule]
            return pieces[place].printed(rewriter.rewritten(place, tree, names))

        # GenAI refuses an empty prompt.
        return assemble([*itertools.starmap(part, kept.items()), "."], whole, is_final, never_filled_in=not is_final)

    def difference(kept: Kept) -> Failure | bool:
        """GenAI's error, or else whether it gives other text."""
        template = source(kept)
        expected = sides.prompt(chat, template)
        actual = sides.genai([chat], template)[0] if isinstance(expected, str) else expected
        return actual != expected and (actual if isinstance(actual, Failure) else True)

    kept = {place: piece.tree for place, piece in enumerate(pieces) if parts[place]}
    first, unset = difference(kept), _unset(kept)
    if not first:
        shown = next((piece for piece in pieces if "messages" in piece.source), pieces[0])
        return Construct("fill-in", "rewrites the messages before the template gets them", *shown.excerpt())
    failed: set[frozenset[int]] = set()
    while True:
        for gone, less in _lesser(pieces, kept):
            # An undefined name would show another difference.
            if gone in failed or (first is True and _unset(less) - unset) or next(tries) > _MOST_TRIES:
                continue
            if difference(less) == first:
                kept = less
                break
            failed |= {gone} if gone else set()
        else:
            return _named(pieces, kept, isinstance(first, Failure))._replace(example=source(kept, is_final=True))


def _unset(kept: Kept) -> set[str]:
    found = [node for tree in kept.values() for node in walk(tree) if isinstance(node, (nodes.Name, nodes.Macro))]
    read = {node.name for node in found if getattr(node, "ctx", None) == "load"}
    return read - {node.name for node in found if getattr(node, "ctx", None) != "load"}


def _lesser(pieces: list[Piece], kept: Kept) -> Iterator[tuple[frozenset[int], Kept]]:
    """Without a stretch of statements, the longest first; without a block's own tags; with a part for an expression."""
    spans: list[set[int]] = []
    for statements in _levels(pieces, [*kept]):
        for width in {len(statements) >> halvings for halvings in range(len(statements).bit_length())}:
            spans += [set().union(*statements[at : at + width]) for at in range(0, len(statements), width)]
    for place in kept:
        if end := pieces[place].end:
            inner = {at for other in kept if place < other < end for at in range(other, pieces[other].end or 0)}
            branches = [at for at in kept if place < at < end and at not in inner and _is_branch(pieces[at])]
            bounds = [place, *branches, end]
            spans += [{*range(place, start + 1), *range(stop, end + 1)} for start, stop in itertools.pairwise(bounds)]
    for gone in sorted((frozenset(span & kept.keys()) for span in spans), key=len, reverse=True):
        yield gone, {place: tree for place, tree in kept.items() if place not in gone}
    for place, tree in kept.items():
        for node in walk(tree) if not isinstance(tree, (nodes.AssignBlock, nodes.FilterBlock)) else ():
            is_whole = isinstance(node, nodes.Expr) and not isinstance(node, _PLAIN_NODES)
            inside = [each for each in walk(node)[1:] if isinstance(each, nodes.Expr)] if is_whole else []
            for child in (each for each in inside if not isinstance(each, nodes.Slice)):
                yield frozenset(), kept | {place: mapped(tree, lambda each: child if each == node else each)}  # noqa: B023


def _is_branch(piece: Piece) -> bool:
    return piece.keyword in ("elif", "else")


def _levels(pieces: list[Piece], places: list[int]) -> Iterator[list[set[int]]]:
    """The statements that stand side by side, at this depth and below, each as the places that it covers."""
    statements, after = [], -1
    for place in places:
        if place > after and not _is_branch(pieces[place]):
            after = pieces[place].end or place
            statements.append(set(range(place, after + 1)))
            yield from _levels(pieces, [at for at in places if place < at < after]) if after > place else ()
    yield statements


def _named(pieces: list[Piece], kept: Kept, raises: bool) -> Construct:
    """All that is left is needed. The least common thing in it, and then the last, is the likeliest cause."""
    found: list[tuple[int, int, str, Any]] = []
    for place, tree in kept.items():
        keyword = pieces[place].keyword
        if not keyword.startswith("end"):
            is_common = keyword in ("", "if", "elif", "else", "for", "set", "macro")
            found.append((0 if is_common else 3, place, f"statement {keyword or 'output'}", None))
        for node in reversed(walk(tree)):
            called = getattr(node, "node", None) if isinstance(node, nodes.Call) else None
            if isinstance(node, (nodes.Filter, nodes.Test)):
                found.append((2, place, f"{type(node).__name__.lower()} {node.name}", node))
            elif isinstance(called, nodes.Getattr):
                found.append((2, place, f"method {called.attr}", node))
            elif isinstance(called, nodes.Name):
                is_own = any(isinstance(each, nodes.Macro) and each.name == called.name for each in kept.values())
                found.append((1, place, "function macro" if is_own else f"function {called.name}", node))
            elif isinstance(node, nodes.Expr) and not isinstance(node, _PLAIN_NODES):
                found.append((1, place, f"operator {type(node).__name__.lower()}", node))
    _, place, what, node = max(reversed(found), key=lambda each: each[:2])
    words = re.sub(r" (.*)", r" `\1`", what)
    gap = f"raises on the {words} here" if raises else f"gives another result for the {words} here"
    # What is left of the node may have lost operands.
    alike = (each for each in pieces[place].nodes if type(each) is type(node) and _name_of(each) == _name_of(node))
    written = node if node in pieces[place].nodes else next(alike, None)
    return Construct(what.replace(" ", "-"), gap, *pieces[place].excerpt_of(written))


def _name_of(node: Any) -> str | None:
    named = node.node if isinstance(node, nodes.Call) else node
    return getattr(named, "name", None) or getattr(named, "attr", None)
