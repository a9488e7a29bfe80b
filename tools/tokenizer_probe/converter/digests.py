"""Short digests, with which a report remembers graphs and code that it has no room for."""

from __future__ import annotations

import ast
import functools
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import converter
from ..engine.saved import Graph
from ..records.verification import Code
from . import edited_lines
from .conversion import Graphs

# Nodes are numbered as they are made, so their names differ from one conversion to the next.
_NUMBERED_NAME = re.compile(rb' (?:output_)?names?="[^"]*\d[^"]*"|variable_id="[^"]*"')


@functools.lru_cache(8)
def of_graph(graph: Graph) -> str:
    return hashlib.sha256(b"\0".join(_content_of(graph))).hexdigest()


def _content_of(graph: Graph) -> list[bytes]:
    path = Path(graph.path)
    return [_NUMBERED_NAME.sub(b"", path.read_bytes()), path.with_suffix(".bin").read_bytes()]


def of_graphs(conversions: Iterable[Graphs], decoders: bool = True) -> str:
    parts = []
    for graphs in conversions:
        parts += [part for graph in graphs.each()[: None if decoders else 1] for part in _content_of(graph)]
        parts.append(ascii(graphs.interface).encode())
        parts.append(graphs.breakdown.message.encode() if graphs.breakdown else b"")
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def of_library() -> str:
    path = Path(str(getattr(converter.module(), "_ext_path", "")))
    # A library that cannot be found counts as changed.
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else ""


def of_converter() -> str:
    """It changes with any edit to the package's files or its library."""
    paths = (
        path
        for path in sorted(converter.folder().rglob("*.*"))
        if {"lib", "__pycache__"}.isdisjoint(path.relative_to(converter.folder()).parts)
    )
    contents = [path.read_bytes() for path in paths if path.is_file()]
    return hashlib.sha256(b"\0".join([*contents, of_library().encode()])).hexdigest()


def of_functions() -> dict[str, str]:
    """By the names that findings give them. Code outside any function counts as its class's, or its file's."""
    found: dict[str, bytes] = {}
    for path in sorted(converter.folder().rglob("*.py")):
        source = path.read_bytes()
        lines = source.splitlines()
        try:
            statements = ast.parse(source).body
        except SyntaxError:  # Nothing imports it, or there would be no converter.
            continue
        for name, node in _statements(statements, path.name, ""):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            found[name] = found.get(name, b"") + b"\n".join(lines[first - 1 : node.end_lineno])
    return {name: hashlib.blake2b(code, digest_size=5).hexdigest() for name, code in found.items()}


def _statements(body: list[ast.stmt], holder: str, prefix: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _statements(node.body, prefix + node.name, f"{prefix}{node.name}.")
        else:
            yield prefix + node.name if isinstance(node, ast.FunctionDef) else holder, node


def of_code() -> Code:
    return Code(of_functions(), of_library(), converter.module().__version__, edited_lines.digests())
