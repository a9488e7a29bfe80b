"""One real call of each main tool, on one fault, for the quick loop."""

import sys

import pytest

import tiny
from clients import faulty
from tokenizer_diagnostics import audit, diagnose, repair, verify_fix


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    faulty(folder / "model")
    (folder / "rows.txt").write_text("an owl\na fox\n")
    return {"workspace": folder, "venv": sys.executable}


def test_a_fault_is_found_and_its_fix_verified(project, monkeypatch, tmp_path):
    converter = tiny.planted(monkeypatch, tmp_path)
    report = diagnose("model", texts=["a fox"], save_to="report.json", **project)
    assert [(each.texts, each.location) for each in report.findings] == [(["x"], "python")]
    tiny.edit(converter / "hf_parser.py", 'dict["content"])', 'dict["content"].replace("$", "$$"))')
    assert verify_fix("report.json", **project).fixed


def test_rows_are_counted_and_the_fault_is_mended(project):
    assert audit("model", data="rows.txt", **project).failed == 1
    assert repair("model", output="mended", **project).status == "repaired"
    assert audit("model", exported="mended", data="rows.txt", **project).passed
