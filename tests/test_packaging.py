import ast
import json
from pathlib import Path

import pytest

import clients
import venvs

ROOT = Path(__file__).parents[1]
LAYERS = ["server/tokenizer_diagnostics_server", "tools/tokenizer_diagnostics", "tools/tokenizer_probe"]


def modules(layer):
    # reproducers/parts.py is the text of generated scripts, which run in the user's interpreter.
    return [path for path in (ROOT / layer).rglob("*.py") if path.parts[-2:] != ("reproducers", "parts.py")]


def imports(layer):
    nodes = [node for path in modules(layer) for node in ast.walk(ast.parse(path.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.split(".")[0] for name in names}


def test_imports_point_one_way():
    server, tools, probe = map(imports, LAYERS)
    assert "tokenizer_diagnostics" in server and "tokenizer_probe" in tools
    assert not (server | tools) & {"openvino", "openvino_tokenizers", "transformers"}
    assert not tools & {"tokenizer_diagnostics_server", "mcp", "click"}
    assert not probe & {"tokenizer_diagnostics_server", "tokenizer_diagnostics", "pydantic", "mcp", "anyio"}


def test_the_probe_parses_as_python_3_10():
    paths = modules(LAYERS[2])
    assert ROOT / LAYERS[2] / "worker.py" in paths
    for path in paths:
        ast.parse(path.read_bytes(), path, feature_version=(3, 10))
    assert "tomllib" not in imports(LAYERS[2])


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    venvs.pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return venvs.linked(folder / "environment", install=list(folder.glob("*.whl")))


@pytest.mark.environments
def test_the_wheel_holds_only_our_three_packages(installed):
    own = {each.name for each in venvs.site_packages(installed).iterdir() if not each.is_symlink()} - {"__pycache__"}
    assert {name for name in own if not name.endswith(".dist-info")} == {Path(layer).name for layer in LAYERS}


@pytest.mark.environments
def test_the_wheel_diagnoses_without_loading_the_libraries_itself(installed, tmp_path):
    command = [venvs.python(installed), "-X", "importtime", installed / "bin/tokenizer-diagnostics"]
    done = clients.run("diagnose", clients.faulty(tmp_path), "--text", "ox", "--json", command=command, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["findings"][0]["texts"]) == (1, ["x"])
    assert report["environment"]["python"] == venvs.python(installed)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in loaded and not loaded & {"openvino", "transformers", "mcp", "numpy"}


@pytest.mark.environments
def test_the_wheel_has_the_skill_and_the_prompts(installed, tmp_path):
    command = [str(installed / "bin/tokenizer-diagnostics")]
    assert clients.run("install-skill", "skills", command=command, cwd=tmp_path).returncode == 0
    assert (tmp_path / "skills/tokenizer-diagnostics/SKILL.md").read_bytes() == (ROOT / "SKILL.md").read_bytes()
    with clients.connect(clients.stdio(command)) as server:
        assert len(server.list_tools().tools) == 10
        assert '- model_id: "a/b"' in server.get_prompt("start-diagnosis", {"model_id": "a/b"}).messages[0].content.text
