"""What can be checked here of other platforms. tests/smoke.py does the rest, on them."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import clients
from tokenizer_diagnostics import DiagnosisError, inspect_maps
from tokenizer_diagnostics.workers import child
from tokenizer_probe.support.wording import shell_command


@pytest.mark.parametrize(
    ("platform", "machine", "python", "has_wheels"),
    [
        ("linux", "x86_64", "3.11", True),
        ("linux", "aarch64", "3.14", True),
        ("win32", "AMD64", "3.12", True),
        ("darwin", "arm64", "3.13", True),
        ("darwin", "x86_64", "3.11", False),
        ("win32", "ARM64", "3.11", False),
        ("linux", "ppc64le", "3.11", False),
        ("linux", "x86_64", "3.15", False),
    ],
)
def test_openvino_is_required_only_where_it_has_wheels(platform, machine, python, has_wheels):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = [Requirement(line) for line in project["dependencies"] if line.startswith("openvino")]
    where = {"sys_platform": platform, "platform_machine": machine, "python_version": python}
    assert [pin.marker.evaluate(where) for pin in pins] == [has_wheels] * 3


def test_with_no_converter_anywhere_the_error_asks_for_a_venv(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "openvino_tokenizers", None)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    with pytest.raises(DiagnosisError, match=r"ours has none.*pass it as `venv`"):
        inspect_maps(workspace=str(tmp_path))


def test_a_command_is_spelled_for_the_platform(monkeypatch):
    words = ["run", "C:\\a b\\", 'a "&" b', "%TEMP%", ""]
    assert shell_command(words) == """run 'C:\\a b\\' 'a "&" b' %TEMP% ''"""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert shell_command(words) == 'run "C:\\a b\\\\" "a ""&"" b" ^%"TEMP"^% ""'


def test_a_log_in_utf_16_is_read(tmp_path):
    (tmp_path / "log").write_text("\r\n", encoding="utf-16")
    assert "it is empty" in clients.run("diagnose", "a/b", "--checker-output", str(tmp_path / "log")).stderr


def test_memory_is_watched_where_the_system_does_not_limit_it(monkeypatch, tmp_path, here):
    (tmp_path / "sitecustomize.py").write_text("import time; held = b'x' * 2**27; time.sleep(40)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TOKENIZER_DIAGNOSTICS_MEMORY_MB", "100")
    monkeypatch.setattr(child, "WATCHES_MEMORY", True)
    with pytest.raises(DiagnosisError, match="reached our memory limit"):
        inspect_maps(**here)
