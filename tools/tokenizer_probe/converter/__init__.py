"""The installed converter's interface. Whatever differs between releases is detected here."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import importlib
import inspect
import re
import textwrap
from functools import cache
from pathlib import Path
from typing import Any

from ..records import CONVERTER_FLAGS, Category, Options, Section, Source

_MAP_NAMES: dict[Section, str] = {
    "normalizer": "normalizers_map",
    "pre_tokenizer": "pre_tokenization_map",
    "post_processor": "post_tokenization_map",
    "decoder": "decoding_map",
}
SECTION_METHODS: dict[Section, str] = {
    "normalizer": "normalization",
    "pre_tokenizer": "pre_tokenization",
    "model": "tokenization_model",
    "post_processor": "post_tokenization",
    "decoder": "decoding",
}
_CHECKER_LISTS: dict[Category, str] = {
    "english": "ENG",
    "multilingual": "MULTILINGUAL",
    "emoji": "EMOJI",
    "whitespace_edge": "MISC",
}


def module(name: str = "") -> Any:
    return importlib.import_module(".".join(filter(None, ["openvino_tokenizers", name])))


def parser_class() -> Any:
    return module("hf_parser").TransformersTokenizerPipelineParser


@cache
def parameters() -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(module().convert_tokenizer).parameters.items()}


def always_truncates() -> bool:
    return "truncation" not in parameters()


def can_pair() -> bool:
    return "max_length" in parameters() and "number_of_inputs" in parameters()


def resolve(options: Options) -> Options:
    """Fills in the converter's own defaults, so that the original can be called to match."""
    defaults = {"truncation": True} | parameters()
    unset: dict[str, Any] = {
        name: defaults[name] for name in CONVERTER_FLAGS if getattr(options, name) is None and name in defaults
    }
    return dataclasses.replace(options, **unset)


def flags(options: Options) -> dict[str, Any]:
    """The arguments for `convert_tokenizer`."""
    chosen = {name: getattr(options, name) for name in CONVERTER_FLAGS if name in parameters()}
    chosen["number_of_inputs"] = 2 if options.pair else options.number_of_inputs
    return {name: value for name, value in chosen.items() if value is not None}


def map_name(section: Section) -> str:
    return _MAP_NAMES[section]


def handlers(section: Section) -> dict[str, Any]:
    return getattr(parser_class(), _MAP_NAMES[section])


def handler_source(section: Section, hf_type: str) -> Source | None:
    if section == "model":
        return model_types().get(hf_type)
    return source_of(handlers(section)[hf_type]) if hf_type in handlers(section) else None


def map_source(section: Section) -> Source:
    """Where a handler for a new type would be registered."""
    if section == "model":
        return method_source(section)
    path = inspect.getsourcefile(parser_class()) or ""
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    line = next((number for number, text in enumerate(lines, 1) if text.strip().startswith(_MAP_NAMES[section])), None)
    return Source(relative(path), f"{parser_class().__name__}.{_MAP_NAMES[section]}", line)


def method_source(section: Section) -> Source:
    return source_of(getattr(parser_class(), SECTION_METHODS[section]))


@cache
def model_types() -> dict[str, Source]:
    """The types that `tokenization_model` compares against; they are branches there, not a map."""
    method = method_source("model")
    text = textwrap.dedent(inspect.getsource(parser_class().tokenization_model))
    return {
        constant.value: dataclasses.replace(method, line=(method.line or 1) + constant.lineno - 1)
        for node in ast.walk(ast.parse(text))
        for branch in getattr(node, "comparators", None) or ([node] if isinstance(node, ast.MatchValue) else [])
        for constant in ast.walk(branch)
        if isinstance(constant, ast.Constant) and isinstance(constant.value, str)
    }


def folder() -> Path:
    return Path(module().__file__).parent


@cache
def relative(path: str) -> str:
    """A file's place in the converter's repository."""
    inside = Path(path).is_relative_to(folder())
    return f"python/openvino_tokenizers/{Path(path).relative_to(folder()).as_posix()}" if inside else path


def source_of(function: Any) -> Source:
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None)
    name = getattr(function, "__qualname__", type(function).__name__)
    return Source(relative(code.co_filename), name, code.co_firstlineno) if code else Source("", name)


@cache
def _functions(file: str) -> list[tuple[int, int, list[str]]]:
    text = (folder() / file.removeprefix("python/openvino_tokenizers/")).read_text(encoding="utf-8")
    kinds = (ast.FunctionDef, ast.Lambda)
    spans = [(node.lineno, node.end_lineno or 0) for node in ast.walk(ast.parse(text)) if isinstance(node, kinds)]
    lines = text.splitlines()
    return [(first, last, lines[first - 1 : last]) for first, last in spans]


def line_that_reads(place: Source, setting: str) -> int | None:
    """Where the function around `place` first names a setting of `tokenizer.json`."""
    around = [function for function in _functions(place.file) if function[0] <= (place.line or 0) <= function[1]]
    for first, _, lines in around[-1:]:
        quoted = re.compile(rf"[\"']{re.escape(setting)}[\"']")
        return next((first + offset for offset, text in enumerate(lines) if quoted.search(text)), None)
    return None


def checker_data(name: str) -> Any:
    """One of the checker's own constants, read from the installed release; None if it has no such thing."""
    for holder in ("_testing_data", "cli_tools.check_tokenizer"):
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(module(holder), name)
    return None


@cache
def checker_strings() -> dict[Category, list[str]]:
    """The checker's own inputs, read from the installed release; empty if it has no checker."""
    for name in ("_testing_data", "cli_tools.check_tokenizer"):
        try:
            names = vars(module(name))
        except ImportError:
            continue
        found = {
            category: [
                text for key in names if key.startswith(prefix) and key.endswith("STRINGS") for text in names[key]
            ]
            for category, prefix in _CHECKER_LISTS.items()
        }
        sorted_in = {text for texts in found.values() for text in texts}
        found["english"] += [text for text in names.get("ALL_TEST_STRINGS", []) if text not in sorted_in]
        return found
    return {}


def in_checkout(place: Source) -> Source:
    """An op's `evaluate` with its file and line, if the converter or the workspace is in a checkout."""
    roots = [folder().parents[1], Path.cwd(), *Path.cwd().parents]
    checkout = next((root for root in roots if (root / "python/openvino_tokenizers").is_dir()), None)
    for path in sorted(checkout.glob("src/*.cpp")) if checkout and place.file.startswith("src/") else ():
        text = path.read_text(encoding="utf-8", errors="replace")
        if match := re.search(rf"\b{re.escape(place.symbol)}\b", text):
            return Source(f"src/{path.name}", place.symbol, text.count("\n", 0, match.start()) + 1)
    return place
