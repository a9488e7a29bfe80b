import base64
import hashlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import tiny
import trained
import venvs
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, discover_venv, repair


@pytest.fixture(autouse=True)
def nothing_activated(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save(tiny.byte_level(), tmp_path_factory.mktemp("model"))


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "src").mkdir()
    tiny.scratch_converter(tmp_path / "python")
    return tmp_path


def problem(model, workspace):
    """discover_venv lists it, and diagnose stops with it."""
    (found,) = discover_venv(str(workspace)).venvs
    assert not found.usable
    with pytest.raises(DiagnosisError) as error:
        diagnose(model, workspace=str(workspace), texts=["owl"])
    assert found.problems[0] in str(error.value)
    return found.problems[0]


def test_layouts_in_order_of_preference(tmp_path, monkeypatch):
    root = tmp_path / "it's a repository"
    (root / "deep/inside").mkdir(parents=True)
    (root / ".git").mkdir()
    venvs.empty(root / ".venv")
    windows = venvs.empty(root / "venv")
    (windows / "bin").rename(windows / "Scripts")
    (windows / "Scripts/python.exe").symlink_to(os.path.realpath(sys.executable))
    (venvs.empty(root / "env") / "bin/python").unlink()
    (root / "env/bin/python3").unlink()
    venvs.empty(root / "another")
    for conda in ("active", "named"):
        (venvs.empty(tmp_path / conda) / "conda-meta").mkdir()
    (root / "environment.yml").write_text("name: named\n")
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda/environments.txt").write_text(f"{tmp_path / 'named'}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "active"))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # As under `uv run`: ours, so not the user's choice.

    discovery = discover_venv(str(root / "deep/inside"))
    found = {Path(each.path).name: each for each in discovery.venvs}
    assert list(found) == [".venv", "venv", "env", "active", "another", "named"]
    assert (discovery.selected, discovery.exit_code()) == (None, 2) and "as `venv`" in discovery.next_step
    assert found[".venv"].activate.posix == f"""source '{tmp_path}/it'"'"'s a repository/.venv/bin/activate'"""
    assert found[".venv"].problems[0].startswith("Not installed: openvino, openvino-tokenizers, transformers")
    assert found["venv"].python == str(windows / "Scripts/python.exe")
    assert found["venv"].activate.cmd == f'"{windows}\\Scripts\\activate.bat"'
    assert found["venv"].activate.powershell == f"& '{tmp_path}/it''s a repository/venv/Scripts/Activate.ps1'"
    assert found["env"].python is None and "no interpreter" in found["env"].problems[0]
    assert found["active"].found_by == "activated ($CONDA_PREFIX)"
    assert found["named"].activate.posix == f"conda activate {tmp_path / 'named'}"


def test_pixi_and_poetry_environments_are_found(tmp_path, monkeypatch):
    project = tmp_path / "project"
    for name in ("cuda", "default"):
        (venvs.empty(project / ".pixi/envs" / name) / "conda-meta").mkdir()
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project.resolve())).digest()).decode()[:8]
    for name in (f"project-{digest}-py3.11", "project-AAAAAAAA-py3.11"):
        venvs.empty(tmp_path / "cache/virtualenvs" / name)
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path / "cache"))
    found = discover_venv(str(project)).venvs
    assert [Path(each.path).name for each in found] == ["default", "cuda", f"project-{digest}-py3.11"]
    # None of them has pip.
    assert f"`uv pip install --python {found[0].python} " in found[0].problems[0]


def test_an_editable_checkout_is_chosen_over_an_empty_environment(model, checkout):
    venvs.empty(checkout / ".venv")
    editable = venvs.linked(checkout / "venv", without=["openvino_tokenizers"])
    (venvs.site_packages(editable) / "converter.pth").write_text(str(checkout / "python"))
    discovery = discover_venv(str(checkout))
    assert discovery.selected == str(editable)
    assert (discovery.venvs[1].editable, discovery.venvs[1].problems) == (True, [])
    report = diagnose(model, workspace=str(checkout / "src"), texts=["owl"])
    assert (report.environment.python, report.environment.checkout) == (venvs.python(editable), str(checkout))
    assert (report.status, report.notes) == ("match", []) and "our own" not in report.description

    (checkout / "python/openvino_tokenizers/hf_parser.py").write_text("def broken(:\n")
    with pytest.raises(DiagnosisError, match=r"does not import: SyntaxError.*hf_parser\.py, line 1"):
        diagnose(model, workspace=str(checkout / "src"), texts=["owl"])


def test_a_checkout_never_falls_back_to_our_environment(model, checkout):
    venvs.empty(checkout / ".venv")
    assert "our own" not in discover_venv(str(checkout)).next_step
    with pytest.raises(DiagnosisError, match=r"is a checkout of the converter.*as `venv`"):
        diagnose(model, workspace=str(checkout / "src"))


def test_elsewhere_our_own_environment_is_used_and_named(model, tmp_path):
    report = diagnose(model, workspace=str(tmp_path), texts=["owl"])
    assert (report.environment.python, report.environment.chosen) == (sys.executable, "our own")
    assert "This ran in our own environment (openvino-tokenizers 20" in report.description


def test_an_environment_that_has_lost_its_interpreter_is_listed_with_that_problem(tmp_path):
    (tmp_path / ".venv/lib/python3.11/site-packages/openvino_tokenizers").mkdir(parents=True)
    (tmp_path / ".venv/pyvenv.cfg").touch()
    discovery = discover_venv(str(tmp_path))
    assert "no interpreter" in discovery.venvs[0].problems[0]
    assert (discovery.selected, discovery.runs_exports) == (None, None) and discovery.exit_code() != 0


def test_missing_transformers(model, tmp_path):
    python = venvs.python(venvs.linked(tmp_path / ".venv", without=["transformers"]))
    expected = f"Not installed: transformers. To mend it, run `{python} -m pip install transformers`."
    assert problem(model, tmp_path) == expected


def test_a_missing_extension_library(model, tmp_path):
    packages = venvs.site_packages(venvs.linked(tmp_path / ".venv", without=["openvino_tokenizers"]))
    (tiny.scratch_converter(packages) / "lib").unlink()
    said = problem(model, tmp_path)
    assert "extension library of openvino-tokenizers is missing" in said and "--force-reinstall" in said


def test_optional_packages_stop_only_what_needs_them(model, tmp_path):
    absent = ["sentencepiece", "google", "protobuf", "tiktoken", "tiktoken_ext", "jinja2"]
    python = venvs.python(venvs.linked(tmp_path / ".venv", without=absent))
    (found,) = discover_venv(str(tmp_path)).venvs
    assert found.usable
    assert [each.split()[0] for each in found.problems] == ["sentencepiece", "protobuf", "tiktoken", "jinja2"]
    assert diagnose(model, workspace=str(tmp_path), texts=["owl"]).status == "match"
    chatting = tiny.save(tiny.byte_level(), tmp_path / "chatting", chat_template="{{ messages[0].content }}")
    (tmp_path / "rows.txt").write_text("owl\n")
    repaired = repair(chatting, output="new", workspace=str(tmp_path))
    assert repaired.exit_code() == 2 and "jinja2" in repaired.description
    audited = audit(chatting, data="rows.txt", exported="new", workspace=str(tmp_path))
    assert audited.exit_code() == 2 and "jinja2" in audited.description
    with pytest.raises(DiagnosisError, match=f"`{python} -m pip install tiktoken`"):
        diagnose(str(trained.tiktoken_ranks(tmp_path / "a.tiktoken")), workspace=str(tmp_path), split_pattern=r"\S+|\s")


@pytest.mark.parametrize(("package", "folder"), [("sentencepiece", "sentencepiece"), ("protobuf", "google")])
def test_a_sentencepiece_model_needs_both_packages(tmp_path, package, folder):
    python = venvs.python(venvs.linked(tmp_path / ".venv", without=[package, folder]))
    (tmp_path / "model").mkdir()
    trained.sentencepiece_model(tmp_path / "model/tokenizer.model")
    (tmp_path / "model/tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    with pytest.raises(DiagnosisError, match=f"`{python} -m pip install {package}`"):
        diagnose("model", workspace=str(tmp_path), texts=["owl"])


def test_an_interpreter_that_is_too_old(model, tmp_path):
    installed = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/[23].[0-9].*/bin/python")
    system = filter(None, (shutil.which(f"python3.{minor}", path=os.defpath) for minor in range(6, 10)))
    if not (pythons := [*installed, *system]):
        pytest.skip("no interpreter older than 3.10 is installed")
    for python in pythons:
        with pytest.raises(DiagnosisError, match=r"too old: the probe needs Python 3\.10 or later"):
            diagnose(model, workspace=str(tmp_path), venv=python)


@pytest.mark.environments
def test_packages_from_different_releases(model, tmp_path):
    python = venvs.python(venvs.linked(tmp_path / ".venv", install=["openvino-tokenizers==2026.2.1.0"]))
    said = problem(model, tmp_path)
    assert "come from different releases" in said and f"`{python} -m pip install openvino==2026.2.1 " in said


@pytest.mark.environments
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="2024.4 has no wheel for this Python")
def test_a_tokenizers_too_new_for_the_converter(model, tmp_path):
    old = ["openvino==2024.4.0", "openvino-tokenizers==2024.4.0.0"]
    venvs.linked(tmp_path / ".venv", without=["openvino_genai"], install=old)
    (found,) = discover_venv(str(tmp_path)).venvs
    assert found.usable and "too new for this converter" in found.problems[0]
    with pytest.raises(DiagnosisError, match=r"The environment, not the converter.*'tokenizers<0\.20'"):
        diagnose(model, workspace=str(tmp_path), texts=["owl"])
