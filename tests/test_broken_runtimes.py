"""The user has a folder, an environment that runs it, and perhaps an error. Each environment is really broken."""

import dataclasses
import shutil
import subprocess
import sys

import pytest

import tiny
import venvs
from tiny_models import END, generator
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, discover_venv, repair, survey, verify_fix
from tokenizer_diagnostics.results.saving import load_report, save_report
from tokenizer_probe.environment.outcomes import run_programs
from tokenizer_probe.environment.same_error import holds_crash, holds_error

TEXT = "an owl at dusk"
ONLY_TO_RUN = ["transformers", "tokenizers", "jinja2"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    generator(folder)
    (folder / "rows.txt").write_text(TEXT + "\n")
    return folder


def lacking(folder, package, files, without=()):
    """An environment whose copy of one package has lost some files."""
    venv = venvs.linked(folder / "env", without=[package, *without])
    shutil.copytree(venvs.OURS / package, venvs.site_packages(venv) / package, ignore=shutil.ignore_patterns(files))
    for record in venvs.OURS.glob(f"{package}-*.dist-info"):
        (venvs.site_packages(venv) / record.name).symlink_to(record)
    return venv


def printed_by(code, folder, python=sys.executable):
    done = subprocess.run([python, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode
    return done.stderr


def test_an_environment_that_only_runs_exports_runs_the_graphs_and_the_pipeline(project, tmp_path):
    venv = venvs.linked(tmp_path / ".venv", without=ONLY_TO_RUN)
    found = discover_venv(str(project), venv=str(venv))
    assert (found.venvs[0].can, found.selected, found.runs_exports) == (["run graphs", "run GenAI"], None, str(venv))
    assert found.exit_code() == 0

    report = diagnose(project / "export", texts=[TEXT], workspace=tmp_path)
    assert (report.status, report.environment.python) == ("match", venvs.python(venv))
    assert "transformers" not in report.environment.versions and "only ran the export" in " ".join(report.notes)
    assert any(check.name.startswith("LLMPipeline") and check.inputs for check in report.checked)
    assert "the export's own copy" in " ".join(report.notes)
    assert diagnose(generator(tmp_path, stop=END), texts=[TEXT], workspace=tmp_path).exit_code() == 1


def test_no_tool_passes_on_our_genai_when_theirs_is_broken(project, tmp_path):
    venv = lacking(tmp_path, "openvino_genai", "libopenvino_genai*")
    given = {"workspace": project, "venv": venv}
    error = printed_by("import openvino_genai", project, venvs.python(venv))
    report = diagnose("export", error=error, save_to=tmp_path / "report.json", **given)
    (finding,) = report.findings
    assert (report.exit_code(), report.reported_failure) == (1, "reproduced")
    assert finding.signature == "environment:openvino-genai:package-broken" and "libopenvino_genai" in finding.why
    assert "--force-reinstall --no-deps openvino-genai==" in finding.workaround

    assert audit("export", data="rows.txt", max_rate=1, **given).exit_code() == 1
    mended = repair("export", output=tmp_path / "mended", **given)
    assert (mended.exit_code(), mended.written) == (1, []) and "--force-reinstall" in mended.next_step
    assert survey(["export"], output=tmp_path / "survey", jobs=1, **given).exit_code() == 1
    assert verify_fix(tmp_path / "report.json").outcome == "unchanged"
    with pytest.raises(DiagnosisError, match=r"is installed, and does not load.*--force-reinstall"):
        diagnose("model", **given)

    for library in (venvs.OURS / "openvino_genai").glob("libopenvino_genai*"):
        shutil.copy(library, venvs.site_packages(venv) / "openvino_genai")
    assert verify_fix(tmp_path / "report.json").outcome == "fixed"


def test_a_runtime_that_reads_no_graph_is_not_taken_for_a_damaged_export(project, tmp_path):
    venv = lacking(tmp_path, "openvino", "libopenvino_ir_frontend*", without=ONLY_TO_RUN)
    (finding,) = diagnose("export", workspace=project, venv=venv).findings
    assert (finding.signature, finding.evidence) == ("environment:reads-no-graph", "proven")
    assert "frontends" in finding.why
    assert discover_venv(str(project), venv=str(venv)).exit_code() == 2


def test_a_library_that_does_not_load_is_named_with_the_loaders_words(project, tmp_path):
    (library := tmp_path / "libopenvino_tokenizers.so").write_bytes(b"\0" * 4096)
    given = {"workspace": project, "venv": sys.executable, "library": library}
    (finding,) = diagnose("export", **given).findings
    assert (finding.signature, finding.evidence) == ("environment:library-of-another-openvino", "proven")
    assert "Cannot load library" in finding.why
    with pytest.raises(DiagnosisError, match="Build the library again"):
        diagnose("model", **given)


def test_an_export_that_no_runtime_here_reads_is_newer_only_if_it_says_so(project, tmp_path):
    export = shutil.copytree(project / "export", tmp_path / "export")
    tiny.edit(export / "openvino_tokenizer.xml", 'type="BPETokenizer"', 'type="OwlTokenizer"')
    with pytest.raises(DiagnosisError, match=r"damaged.*OwlTokenizer"):
        diagnose(export, venv=sys.executable)
    tiny.edit(export / "openvino_tokenizer.xml", 'tokenizers_version value="20', 'tokenizers_version value="29')
    (finding,) = diagnose(export, venv=sys.executable).findings
    assert (finding.signature, finding.evidence) == ("environment:export-is-newer", "inferred")


@pytest.mark.environments
def test_an_export_that_crashes_an_older_runtime_and_packages_of_two_releases(project, tmp_path):
    older = ["openvino==2026.2.1", "openvino-tokenizers==2026.2.1.0", "openvino-genai==2026.2.1.0"]
    venv = venvs.linked(tmp_path / "older", without=ONLY_TO_RUN, install=older)
    report = diagnose("export", error="Segmentation fault (core dumped)", workspace=project, venv=venv)
    (finding,) = report.findings
    assert (finding.signature, finding.evidence) == ("environment:export-is-newer", "proven")
    assert report.reported_failure == "reproduced" and "openvino-genai==2026.4.1" in finding.workaround
    assert repair("export", output=tmp_path / "mended", workspace=project, venv=venv).exit_code() == 1

    mixed = venvs.linked(tmp_path / "mixed", without=["openvino_genai"])
    for each in venvs.site_packages(venv).glob("openvino_genai*"):
        (venvs.site_packages(mixed) / each.name).symlink_to(each)
    (finding,) = diagnose("export", workspace=project, venv=mixed).findings
    assert finding.signature == "environment:mixed-releases"
    assert finding.workaround.endswith("pip install openvino-genai==2026.4.1`.")


def test_an_error_is_answered_by_the_call_that_raises_it(project, command, tmp_path):
    error = printed_by("import openvino; openvino.Core().read_model('export/openvino_tokenizer.xml')", project)
    # As PowerShell saves it, on another machine.
    (tmp_path / "error.txt").write_text(error.replace("/", "\\"), encoding="utf-16", newline="\r\n")
    flags = ("--text", TEXT, "--venv", sys.executable, "--json")
    done = command("diagnose", project / "export", "--error", "error.txt", "--save-to", "report.json", *flags)
    assert (done.code, done.reported_failure) == (1, "reproduced")
    assert [each["signature"] for each in done.findings] == ["usage:call-fails:extension"]
    assert "import openvino_tokenizers" in done.next_step
    # Nothing that we can run shows whether their program was changed.
    assert verify_fix(tmp_path / "report.json").outcome == "incomplete"

    # Were the environment to blame, the call is made again, though the export loads.
    saved = load_report(tmp_path / "report.json")
    raised = run_programs(sys.executable, project / "export", ["core"]).failed["bare_tokenizer"].failure.message
    blame = {"location": "environment", "signature": "environment:mixed-releases", "actual": raised}
    saved.findings = [dataclasses.replace(saved.findings[0], **blame)]
    save_report(tmp_path / "report.json", saved)
    assert verify_fix(tmp_path / "report.json").outcome == "unchanged"

    of_another_op = error.replace("Cannot create ", "Cannot create Owl")
    report = diagnose(project / "export", error=of_another_op, texts=[TEXT], venv=sys.executable)
    assert (report.status, report.reported_failure, report.findings) == ("inconclusive", "not_reproduced", [])


@pytest.mark.parametrize(
    ("made", "signature"),
    [
        ({"template": None, "stop": END}, "export:template-missing"),
        ({"template": "{{ messages[0].content | wordwrap(3) }}<done>"}, "genai:"),
        ({"template": None, "stop": 0}, "usage:call-fails:template"),
    ],
)
def test_an_error_in_a_chat_is_put_down_to_the_fault_behind_it(made, signature, tmp_path):
    export = generator(tmp_path, **made)
    call = "g.Tokenizer('export').apply_chat_template([{'role': 'user', 'content': 'Hoot'}], True)"
    report = diagnose(export, error=printed_by(f"import openvino_genai as g; {call}", tmp_path), venv=sys.executable)
    assert report.reported_failure == "reproduced" and report.findings[0].signature.startswith(signature)


OURS = "Exception from src/a.cpp:9:\nCheck 'x' failed at src/b.cpp:3:\nNo layer Owl_7 in /here/a.xml: unknown set"


@pytest.mark.parametrize(
    ("printed", "is_the_same"),
    [
        ("RuntimeError: No layer Owl_12 in C:\\there\\a.xml: unknown\n    set", True),
        ('{"log": "\\u001b[31mNo layer Owl_1 in a.xml\\u001b[0m: unknown set\\n"}', True),
        ("No layer Bat_7 in /here/a.xml: unknown set", False),
        ("No layer Owl_7 in /here/b.xml: unknown set", False),
        ("Exception from src/a.cpp:9:\nCheck 'x' failed at src/b.cpp:3:\nOut of owls", False),
    ],
)
def test_an_error_is_the_same_however_it_was_pasted(printed, is_the_same):
    assert holds_error(printed, OURS) == is_the_same


def test_a_crash_is_known_by_its_name_or_its_code():
    assert holds_crash("Segmentation fault", -11) and holds_crash("exited with code 139", -11)
    assert holds_crash("exit code -1073741819 (0xC0000005)", 0xC0000005)
    assert not holds_crash('File "a.py", line 139', -11) and not holds_crash("Aborted", -11)
