"""Parses YAML as plain data, within limits that keep any file quick to read or refuse."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from ..errors import DiagnosisError

MAX_YAML_CHARACTERS = 8 * 2**20
MAX_YAML_DEPTH = 64
MAX_YAML_VALUES = 500_000  # An alias counts as all that it stands for.
MAX_SCALAR_CHARACTERS = 2**16


class TextKeyLoader(yaml.CSafeLoader):
    """Keeps keys as written: the language code `no` would otherwise become False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, path: Path) -> Any:
    try:
        if excess := first_excess(text):
            raise DiagnosisError(f"{path} has {excess}, the limit for YAML. Check that it is the right file.")
        return yaml.load(text, TextKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DiagnosisError(f"{path} is not plain YAML ({error.problem}{line}). Correct it.") from error
    # PyYAML lets built-in errors out for values such as the date 2024-13-01 or `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError, RecursionError) as error:
        raise DiagnosisError(f"{path} has a value that YAML cannot read ({str(error)[:100]!r}). Correct it.") from error


def first_excess(text: str) -> str | None:
    """Walks the parser's events, which takes no recursion; building deeply nested nodes would overflow the C stack."""
    if len(text) > MAX_YAML_CHARACTERS:
        return f"over {MAX_YAML_CHARACTERS:,} characters"
    values = 0
    anchor_sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, TextKeyLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            anchor_sizes[event.anchor] = MAX_YAML_VALUES  # An alias inside its own anchor is endless.
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = unclosed.pop()
            anchor_sizes[anchor] = values - values_before
        elif isinstance(event, yaml.AliasEvent):
            values += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > MAX_SCALAR_CHARACTERS:
                return f"a value of over {MAX_SCALAR_CHARACTERS:,} characters"
            values += 1
        if len(unclosed) > MAX_YAML_DEPTH:
            return f"over {MAX_YAML_DEPTH} levels of nesting"
        if values > MAX_YAML_VALUES:
            return f"over {MAX_YAML_VALUES:,} values once its aliases are expanded"
    return None
