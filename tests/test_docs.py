import json
import os
import re
import runpy
import sys
from pathlib import Path

import pytest
from mcp.client.stdio import StdioServerParameters

import clients

ROOT = Path(__file__).parents[1]
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_generated_files_are_current():
    for name, content in GENERATOR["generated"]().items():
        assert read(name) == content, "run python docs/generate.py"


@pytest.mark.environments
@pytest.mark.parametrize("page", GENERATOR["WITH_EXAMPLES"])
def test_a_page_shows_what_its_commands_print(page):
    assert "<!-- example:" in read(page)
    assert GENERATOR["with_examples_run"](read(page)) == read(page), "run python docs/generate.py --example"


def test_every_link_between_pages_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / name if name else page).read_text(encoding="utf-8"))
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in ["", *anchors], (page.name, name, anchor)


def test_the_manifests_follow_their_formats():
    plugin, servers, market = (
        json.loads(read(name)) for name in ("plugin.json", "mcp.json", ".claude-plugin/marketplace.json")
    )
    assert plugin["$schema"] == "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
    assert servers["$schema"] == "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"
    assert set(plugin) <= {"$schema", "name", "version", "description"} and set(servers) == {"$schema", "mcpServers"}
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", plugin["name"])
    for server in servers["mcpServers"].values():
        assert server["type"] == "stdio" and set(server) <= {"type", "command", "args", "env", "cwd"}
        assert re.fullmatch(r"\w+", server["command"]) and not {"PLUGIN_ROOT", "PLUGIN_DATA"} & set(server["env"])
    (listed,) = market["plugins"]
    assert market["owner"]["name"] and listed["source"].startswith("./")
    assert json.loads(read(listed["source"] + ".claude-plugin/plugin.json"))["name"] == listed["name"] == plugin["name"]
    assert f"\nname: {plugin['name']}\n" in read(f"skills/{plugin['name']}/SKILL.md")


@pytest.mark.parametrize(
    ("manifest", "prefix"), [("mcp.json", "PLUGIN"), (".claude-plugin/plugin.json", "CLAUDE_PLUGIN")]
)
def test_a_manifest_s_command_starts_the_server(manifest, prefix, tmp_path, monkeypatch):
    def expanded(text):
        return text.replace(f"${{{prefix}_ROOT}}", str(ROOT)).replace(f"${{{prefix}_DATA}}", str(tmp_path))

    (server,) = json.loads(read(manifest))["mcpServers"].values()
    variables = {name: expanded(value) for name, value in server["env"].items()}
    # As after the first start, which installs.
    monkeypatch.setattr(os, "environ", os.environ | variables)
    launcher = runpy.run_path(str(ROOT / "run"))
    assert launcher["ENVIRONMENT"].parent == tmp_path
    launcher["PROGRAMS"].mkdir(parents=True)
    (launcher["PROGRAMS"] / "tokenizer-diagnostics").symlink_to(Path(sys.executable).with_name("tokenizer-diagnostics"))
    (launcher["ENVIRONMENT"] / "installed").write_bytes(launcher["stamp"]())
    start = StdioServerParameters(command=server["command"], args=[*map(expanded, server["args"])], env=variables)
    with clients.connect(start) as connection:
        assert len(connection.list_tools().tools) == 10
