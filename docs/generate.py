"""Writes tools.md, report.schema.json and the plugin's files from the code: python docs/generate.py

With --example it also runs the examples of the README and of symptoms.md, and puts in what a terminal shows. The
README's downloads a tokenizer.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from tokenizer_diagnostics import Report
from tokenizer_diagnostics.request import SHARED
from tokenizer_diagnostics.workers.child import QUIET
from tokenizer_diagnostics_server.cli import flags, positional
from tokenizer_diagnostics_server.tools import TOOLS, Tool

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = ("README.md", "docs/symptoms.md")
# The comment names the function of examples.py that makes what the commands start from.
_EXAMPLE = re.compile(r"(<!-- example: ?(\w*) -->\n```console\n)(.*?)(?=```)", re.DOTALL)
_SCHEMAS = "https://agent-plugins.org/schemas/1.0.0"
_OPENING = """# Tools

<!-- Written by docs/generate.py. -->

Each tool is an MCP tool, a subcommand of `tokenizer-diagnostics`, and a function in `tokenizer_diagnostics`. A
function raises `DiagnosisError`. Flags may be spelled with underscores, as the checker's may.

| a subcommand prints | when |
|---|---|
| one screen, with each difference between « and » | at a terminal |
| the whole result as Markdown, with the `## Diagnosis` block | into a pipe or a file, or with `--verbose` |
| the [inline result](report.md#inline-and-saved), as MCP gives it | with `--json` |
| the whole result as JSON | with `--json --verbose` |

## Exit codes

| tool | 0 | 1 | 2 |
|---|---|---|---|"""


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
    parts += [f"| `{tool.name}` | {' | '.join(tool.exits)} |" for tool in TOOLS.values()] + [""]
    for tool in TOOLS.values():
        names = list(tool.arguments.model_fields)
        loads = set(shared) <= set(names)
        parts += [f"## {tool.name}\n", tool.description + "\n"]
        parts.append(_table(tool, [name for name in names if not (loads and name in shared)]) + "\n")
        also = "It also takes the [shared arguments](#shared-arguments). " * loads
        returned = [name for name, field in tool.result.model_fields.items() if not field.exclude]
        parts.append(f"{also}It returns {', '.join(f'`{name}`' for name in returned)}.\n")
    parts += [
        "## Shared arguments\n",
        "An option applies to both sides. One with no default here has the installed converter's.\n",
        _table(TOOLS["diagnose"], shared) + "\n",
    ]
    return "\n".join(parts)


def plugin_files() -> dict[str, Any]:
    """The manifests for Agent Plugins 1.0.0 and for Claude Code, which name their folders differently."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    name, about = project["name"], {key: project[key] for key in ("name", "version", "description")}

    def servers(prefix: str) -> dict[str, Any]:
        start = {"type": "stdio", "command": "python3", "args": [f"${{{prefix}_ROOT}}/run", "serve"]}
        return {"mcpServers": {name: start | {"env": {"TOKENIZER_DIAGNOSTICS_DATA": f"${{{prefix}_DATA}}"}}}}

    listed = {"name": name, "source": "./", "description": project["description"]}
    return {
        "plugin.json": {"$schema": f"{_SCHEMAS}/plugin.schema.json"} | about,
        "mcp.json": {"$schema": f"{_SCHEMAS}/mcp.schema.json"} | servers("PLUGIN"),
        ".claude-plugin/plugin.json": about | servers("CLAUDE_PLUGIN"),
        ".claude-plugin/marketplace.json": {"name": name, "owner": {"name": name}, "plugins": [listed]},
    }


def generated() -> dict[str, str]:
    """By each file's path in the repository."""
    schema = json.dumps(Report.model_json_schema(mode="serialization"), indent=1)
    files = {name: json.dumps(content, indent=2) + "\n" for name, content in plugin_files().items()}
    # A copy, since a link does not survive a checkout on Windows.
    files["skills/tokenizer-diagnostics/SKILL.md"] = (ROOT / "SKILL.md").read_text(encoding="utf-8")
    return files | {"docs/tools.md": tool_reference(), "docs/report.schema.json": schema + "\n"}


def with_examples_run(page: str) -> str:
    return _EXAMPLE.sub(lambda found: found[1] + _example(found[3], found[2]), page)


def _example(session: str, start: str) -> str:
    """Runs the commands after each "$ " again. Only ours are shown, as a terminal 80 columns wide shows them."""
    programs = str(Path(sys.executable).parent)
    variables = os.environ | QUIET | {"PATH": programs + os.pathsep + os.environ["PATH"], "COLUMNS": "80"}
    variables |= {"TERM": "dumb", "LINES": "24", "VIRTUAL_ENV": sys.prefix, "PYTHONPATH": ""}
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        if start:
            maker = [sys.executable, str(ROOT / "docs/examples.py"), start]
            subprocess.run(maker, cwd=folder, env=variables, capture_output=True, check=True)
        for command in re.findall(r"^\$ (.*)", session, re.MULTILINE):
            ours, theirs = os.openpty()
            is_ours = command.startswith("tokenizer-diagnostics")
            streams: dict[str, Any] = {"stdout": theirs if is_ours else subprocess.DEVNULL, "stderr": subprocess.PIPE}
            done = subprocess.run(command, shell=True, cwd=folder, env=variables, check=False, **streams)
            assert done.returncode <= 1, done.stderr
            os.write(theirs, b"\0")
            shown = b""
            while not shown.endswith(b"\0"):
                shown += os.read(ours, 4096)
            lines += [f"$ {command}", *shown[:-1].decode().splitlines()]
            os.close(ours)
            os.close(theirs)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for file_name, content in generated().items():
        (ROOT / file_name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / file_name).write_text(content, encoding="utf-8")
    for path in (ROOT / name for name in WITH_EXAMPLES if "--example" in sys.argv):
        path.write_text(with_examples_run(path.read_text(encoding="utf-8")), encoding="utf-8")
