"""Builds a precompiled character map: SentencePiece's format, which `tokenizers` and the extension both read.

It is the size of a double-array trie, the trie (darts-clone's layout), and the replacements, each ended by NUL.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Mapping

_BLOCK = 256
_HAS_LEAF, _IS_LEAF = 1 << 8, 1 << 31
_LARGEST_OFFSET = 1 << 21
# A node's children are fitted into so many of the latest blocks before a new one is begun.
_OPEN_BLOCKS = 2
_Entries = tuple[tuple[bytes, int], ...]


def compile_charsmap(rules: Mapping[str, str]) -> bytes:
    """The longest key that matches is replaced. Neither keys nor replacements can hold NUL."""
    replacements = bytearray()
    starts: dict[str, int] = {}
    for text in dict.fromkeys(rules.values()):
        starts[text] = len(replacements)
        replacements += text.encode() + b"\0"
    units = _Trie(sorted((key.encode(), starts[text]) for key, text in rules.items())).units
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + replacements


class _Trie:
    def __init__(self, entries: list[tuple[bytes, int]]) -> None:
        self.units: list[int] = []
        self._free: list[set[int]] = []
        self._bases: set[int] = {0}
        self._add_block()
        self._free[0].remove(0)
        self.units[0] = 0
        self._base_of: dict[_Entries, int] = {}
        pending = [(0, tuple(entries))]
        while pending:
            pending += self._add_node(*pending.pop())

    def _add_node(self, place: int, entries: _Entries) -> list[tuple[int, _Entries]]:
        """`entries` have what is left of their keys. Nodes with the same share their children, of which label 0 is the
        end of a key. Returns the new children that have children of their own."""
        children: dict[int, list[tuple[bytes, int]]] = defaultdict(list)
        if entries not in self._base_of:
            for key, value in entries:
                children[key[0] if key else 0].append((key[1:], value))
            self._base_of[entries] = self._find_base(list(children) or [0])
        base = self._base_of[entries]
        if place ^ base >= _LARGEST_OFFSET:
            raise ValueError("the character map is too large")
        ends_a_key = entries and not entries[0][0]
        self.units[place] |= (place ^ base) << 10 | (_HAS_LEAF if ends_a_key else 0)
        for label, below in children.items():
            self._free[base // _BLOCK].remove(base ^ label)
            self.units[base ^ label] = label or _IS_LEAF | below[0][1]
        return [(base ^ label, tuple(below)) for label, below in children.items() if label]

    def _find_base(self, labels: list[int]) -> int:
        while True:
            for free in self._free[-_OPEN_BLOCKS:]:
                for slot in free if len(free) >= len(labels) else ():
                    base = slot ^ labels[0]
                    if base not in self._bases and all(base ^ label in free for label in labels):
                        self._bases.add(base)
                        return base
            self._add_block()

    def _add_block(self) -> None:
        self._free.append(set(range(len(self.units), len(self.units) + _BLOCK)))
        # An unused unit has the leaf bit, so that no byte matches its label.
        self.units += [_IS_LEAF] * _BLOCK
