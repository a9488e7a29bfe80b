"""Writes tools.md and report.schema.json from the code: python docs/generate.py"""

import json
from pathlib import Path
from typing import Any

from tokenizer_diagnostics import Report
from tokenizer_diagnostics.request import SHARED
from tokenizer_diagnostics_server.cli import flags, positional
from tokenizer_diagnostics_server.tools import TOOLS, Tool

_OPENING = """# Tools

<!-- Written by docs/generate.py. -->

Each tool is an MCP tool, a subcommand of `tokenizer-diagnostics`, and a function in `tokenizer_diagnostics`. A
subcommand takes `--json` for the structured result, and exits 0 when the sides match, 1 when they diverge, and 2 when
the result is inconclusive or an error. A function raises `DiagnosisError`. Flags may be spelled with underscores, as
the checker's may.
"""


def _row(name: str, definition: dict[str, Any], tool: Tool) -> str:
    setting, clearing = flags(name, definition)
    spelled = (
        "positional" if name == positional(tool) else ", ".join(f"`{each}`" for each in setting[:1] + clearing[:1])
    )
    item = definition.get("items", definition)
    kind = ("list of " if "items" in definition else "") + (", ".join(item.get("enum", [])) or item["type"])
    default = f"`{json.dumps(definition['default'])}`" if definition.get("default", []) != [] else ""
    return f"| `{name}` | {spelled} | {kind} | {default} | {definition['description']} |"


def _table(tool: Tool, names: list[str]) -> str:
    definitions = tool.input_schema()["properties"]
    rows = [_row(name, definitions[name], tool) for name in names]
    return "\n".join(["| argument | flag | type | default | meaning |", "|---|---|---|---|---|", *rows])


def tool_reference() -> str:
    shared, parts = list(SHARED), [_OPENING]
    for tool in TOOLS.values():
        names = list(tool.arguments.model_fields)
        loads = set(shared) <= set(names)
        parts += [f"## {tool.name}\n", tool.description + "\n"]
        parts.append(_table(tool, [name for name in names if not (loads and name in shared)]) + "\n")
        also = "It also takes the [shared arguments](#shared-arguments). " * loads
        parts.append(f"{also}It returns {', '.join(f'`{name}`' for name in tool.result.model_fields)}.\n")
    parts += [
        "## Shared arguments\n",
        "An option applies to both sides. One with no default here has the installed converter's.\n",
        _table(TOOLS["diagnose"], shared) + "\n",
    ]
    return "\n".join(parts)


def generated() -> dict[str, str]:
    schema = json.dumps(Report.model_json_schema(mode="serialization"), indent=1)
    return {"tools.md": tool_reference(), "report.schema.json": schema + "\n"}


if __name__ == "__main__":
    for file_name, content in generated().items():
        Path(__file__).with_name(file_name).write_text(content, encoding="utf-8")
