import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from distributed import Client
from playwright.sync_api import sync_playwright
from tokenizers import normalizers

import venvs
from clients import COMMAND, has_ended, remote, run, stuck, wait_until
from tiny import byte_level, edit, replace_handler, save, scratch_converter
from tokenizer_diagnostics import DiagnosisError, handoff, survey
from tokenizer_diagnostics.diagnosing import small_tokenizers
from tokenizer_diagnostics.surveying.entries import read_entries
from tokenizer_probe.small_tokenizers import FAMILIES

MARKUP = "<img src=x onerror=alert(1)>`"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The head converter has a regression in Prepend. Both have the old fault in Replace."""
    folder = tmp_path_factory.mktemp("project")
    head = venvs.linked(folder / "head")
    (venvs.site_packages(head) / "openvino_tokenizers").unlink()
    replace_handler(scratch_converter(venvs.site_packages(head)), "Prepend", 'RegexNormalizationStep("^T", "xT")')
    old = byte_level(normalizer=normalizers.Replace("e.", MARKUP))
    for name, tokenizer in {"old": old, "twin": old, "hit": byte_level(normalizer=normalizers.Prepend("x"))}.items():
        save(tokenizer, folder / name)
    (folder / "models.txt").write_bytes(b"\xef\xbb\xbf# ours\r\nold\r\n\r\ntwin\r\nhit\r\n./missing --truncation\r\n")
    arguments = {"models_file": "models.txt", "output": "out", "workspace": str(folder), "venv": "head", "jobs": 1}
    scratch_converter(venvs.site_packages(venvs.linked(folder / "base", without=["openvino_tokenizers"])))
    return folder, arguments | {"base_venv": "base"}


@pytest.fixture(scope="module")
def result(project):
    return survey(**project[1])


def test_a_planted_regression_is_the_only_new_cause(result):
    new, *others = [(cause.change, cause.models) for cause in result.causes]
    assert new == ("new", ["hit"]) and others and all(each == ("remaining", ["old", "twin"]) for each in others)
    assert [model.status for model in result.models] == ["diverges", "diverges", "diverges", "error"]
    assert result.exit_code() == 1 and "does not exist" in result.models[3].reason


def test_identical_tokenizers_are_diagnosed_once_and_each_has_a_report(result):
    assert sorted(bool(model.same_as) for model in result.models[:2]) == [False, True]
    assert all(f'"{model.model_id}"' in handoff(model.report) for model in result.models[:3])


def test_models_side_by_side_share_one_run_of_each_small_tokenizer(tmp_path, monkeypatch):
    names, ran, together = list(FAMILIES)[:2], [], threading.Barrier(2, timeout=120)
    subject = small_tokenizers._subject

    def once_both_ask(*_):
        together.wait()
        return dict.fromkeys(names)

    monkeypatch.setattr(small_tokenizers, "_kept", {})
    monkeypatch.setattr(small_tokenizers, "_tokenizers", once_both_ask)
    monkeypatch.setattr(small_tokenizers, "_subject", lambda name, *rest: ran.append(name) or subject(name, *rest))
    save(byte_level(), tmp_path / "plain")
    save(byte_level(normalizer=normalizers.Prepend("x")), tmp_path / "other")
    result = survey(["plain", "other"], output="out", jobs=2, workspace=tmp_path, venv=sys.executable)
    assert sorted(ran) == sorted(names)
    for model in result.models:
        assert list(json.loads(Path(model.report).read_text(encoding="utf-8"))["baseline"]["families"]) == names


def test_the_summary_leads_with_what_changed_and_has_no_local_path(project, result):
    summary = Path(result.summary).read_text(encoding="utf-8")
    assert summary.index("## New") < summary.index("## Remaining") and "from_pretrained('hit')" in summary
    assert str(project[0]) not in summary and sys.prefix not in summary


@pytest.mark.environments
def test_a_cell_of_the_page_leads_to_both_sides_tokens_and_text_stays_text(result):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(result.page).as_uri())
        assert page.locator(".example:visible").count() == 0
        page.locator("#causes tbody tr").nth(1).locator("a").first.click()
        shown = page.locator(".example:visible")
        assert MARKUP in shown.inner_text() and shown.locator(".tokens .differs").count() > 0
        page.locator("#groups tr", has_text="English").locator("a").first.dispatch_event("click")
        assert "English on" in page.locator(".example:visible h3").inner_text()
        assert page.locator("img").count() == 0 and len(requests) == 1


def test_the_same_call_redoes_only_what_changed(project, result):
    folder, arguments = project
    written = {model.model_id: Path(model.report).stat().st_mtime_ns for model in result.models[:3]}
    save(byte_level(normalizer=normalizers.Nmt()), folder / "hit")
    again = survey(**arguments)
    redone = [
        each.model_id for each in again.models[:3] if Path(each.report).stat().st_mtime_ns != written[each.model_id]
    ]
    assert redone == ["hit"] and again.exit_code() == 0

    parser = venvs.site_packages(folder / "head") / "openvino_tokenizers"
    replace_handler(parser, "Strip", "[]")
    hurried = survey(**arguments, time_budget=0.001)
    assert (hurried.complete, hurried.exit_code()) == (False, 2) and "Run it again" in hurried.next_step


def test_the_same_command_goes_on_after_a_kill(tmp_path):
    # It does not convert, which spares the search.
    save(byte_level(normalizer=normalizers.Nmt()), tmp_path / "early")
    _, worker = stuck(tmp_path)
    flags = ["--output", "out", "--jobs", "1", "--venv", sys.executable, "--trust-remote-code", "--json"]
    command = ["survey", "early", "stuck", *flags]
    with subprocess.Popen([*COMMAND, *command], cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        try:
            held_up = worker()
        finally:
            first.kill()
    wait_until(lambda: has_ended(held_up))
    (report,) = (tmp_path / "out/reports").iterdir()
    written = report.stat().st_mtime_ns

    save(byte_level(special=["<other>"], normalizer=normalizers.Nmt()), tmp_path / "stuck")
    resumed = json.loads(run(*command, cwd=tmp_path).stdout)
    assert resumed["complete"] and [cause["models"] for cause in resumed["causes"]] == [["early", "stuck"]]
    assert report.stat().st_mtime_ns == written


def test_a_cause_that_has_spread_is_new_and_one_that_is_gone_is_fixed(tmp_path):
    """Strip is wrong for tabs on both sides, and on the head for letters too. Prepend is wrong only on the base."""
    for side, spaces in (("base", " "), ("head", " T")):
        packages = venvs.site_packages(venvs.linked(tmp_path / side, without=["openvino_tokenizers"]))
        replace_handler(scratch_converter(packages), "Strip", f'RegexNormalizationStep("^[{spaces}]+| +$", "")')
    replace_handler(venvs.site_packages(tmp_path / "base") / "openvino_tokenizers", "Prepend", "[]")
    save(byte_level(normalizer=normalizers.Strip()), tmp_path / "spread")
    save(byte_level(normalizer=normalizers.Prepend("x")), tmp_path / "mended")
    found = survey(["spread", "mended"], output="out", workspace=tmp_path, venv="head", base_venv="base", jobs=1)
    changes = [(cause.change, cause.models, cause.original_changed) for cause in found.causes]
    assert changes == [("new", ["spread"], False), ("fixed", ["mended"], False)]
    assert 'it has spread: `"T' in Path(found.summary).read_text(encoding="utf-8")


def test_a_new_cause_says_when_it_was_the_original_that_changed(tmp_path):
    """The model's own class changes a text only in the head's environment, as a newer transformers can."""
    on_head = 'texts = [each.replace("w", "v") for each in texts] if sys.prefix.endswith("head") else texts'
    model = remote(tmp_path / "model", on_encode=on_head)
    venvs.linked(tmp_path / "head")
    environments = {"venv": "head", "base_venv": sys.executable}
    found = survey([model], output="out", workspace=tmp_path, trust_remote_code=True, jobs=1, **environments)
    assert {(cause.change, cause.original_changed) for cause in found.causes} == {("new", True)}
    assert "It is the original that changed" in Path(found.summary).read_text(encoding="utf-8")


def test_a_base_that_truncates_by_default_does_not_make_an_old_fault_new(tmp_path):
    """With its own default, the base would cut most texts short of the fault, and so agree on them."""
    for side in ("base", "head"):
        packages = venvs.site_packages(venvs.linked(tmp_path / side, without=["openvino_tokenizers"]))
        replace_handler(scratch_converter(packages), "Strip", 'RegexNormalizationStep("[.]$", "")')
    converter = venvs.site_packages(tmp_path / "base") / "openvino_tokenizers"
    edit(converter / "convert_tokenizer.py", "truncation: bool = False", "truncation: bool = True")
    save(byte_level(normalizer=normalizers.Strip()), tmp_path / "model", model_max_length=4)
    found = survey(["model"], output="out", workspace=tmp_path, venv="head", base_venv="base", jobs=1)
    assert {(cause.change, cause.original_changed) for cause in found.causes} == {("remaining", False)}


def test_a_plain_survey_exits_1_and_one_model_decides_whether_a_cause_is_new_or_not_compared(tmp_path):
    # They do not convert, which spares the search.
    for name in ("first", "second"):
        save(byte_level(special=[f"<{name}>"], normalizer=normalizers.Nmt()), tmp_path / name)
    arguments = {"output": "out", "workspace": tmp_path, "venv": sys.executable, "jobs": 1}
    assert survey(["first", "second"], **arguments).exit_code() == 1
    assert survey(["first", "second"], base_venv=sys.executable, **arguments).exit_code() == 0
    (state,) = (tmp_path / "out/state").glob("second*")
    remaining = state.read_text(encoding="utf-8")
    for change, code in (("new", 1), (None, 2)):
        state.write_text(remaining.replace('"change":"remaining"', f'"change":{json.dumps(change)}'), encoding="utf-8")
        resumed = survey(["first", "second"], base_venv=sys.executable, **arguments)
        assert ([cause.change for cause in resumed.causes], resumed.exit_code()) == ([change], code)


def test_a_model_is_diagnosed_again_once_a_named_template_changes(tmp_path):
    named = [{"name": name, "template": "{{ messages[0].content }}"} for name in ("default", "tool_use")]
    model = Path(save(byte_level(normalizer=normalizers.Nmt()), tmp_path / "model", chat_template=named))
    (model / "additional_chat_templates").mkdir(exist_ok=True)
    written = set()
    for template in ("{{ messages[0].role }}", "{{ messages | length }}"):
        (model / "additional_chat_templates/tool_use.jinja").write_text(template)
        (surveyed,) = survey(["model"], output="out", workspace=tmp_path, venv=sys.executable, jobs=1).models
        written.add(Path(surveyed.report).stat().st_mtime_ns)
    assert len(written) == 2


def test_a_models_file_takes_flags_and_cannot_ask_for_remote_code(tmp_path):
    (file := tmp_path / "models").write_text(
        '"my model" --no-special-tokens --max_length=9 --subfolder a\\b  # Bob\'s\n'
    )
    (entry,) = read_entries([], file, {})
    assert entry.arguments == {
        "model_id": "my model",
        "add_special_tokens": False,
        "max_length": "9",
        "subfolder": "a\\b",
    }
    for line, says in (("m --trust-remote-code", "cannot ask for remote code"), ("m --venv x", "no flag of one model")):
        file.write_text(f"fine\n{line}\n")
        with pytest.raises(DiagnosisError, match=f"line 2: .*{says}"):
            read_entries([], file, {})


def test_dask_gives_the_same_causes_with_a_worker_killed_on_the_way(tmp_path):
    dask, described = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    quiet = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    loopback = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        described,
    ]
    started = [subprocess.Popen([dask, "scheduler", "--port", "0", *loopback], **quiet)]
    started += [
        subprocess.Popen([dask, "worker", "--nthreads", "1", "--no-nanny", *loopback], **quiet) for _ in range(2)
    ]
    try:
        with Client(scheduler_file=str(described), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address

            def kill_a_worker_once_both_are_busy():
                wait_until(lambda: all(client.processing().values()))
                started[1].kill()

            threading.Thread(target=kill_a_worker_once_both_are_busy, daemon=True).start()
            # They do not convert, which spares the search.
            faulty = [byte_level(special=[name], normalizer=normalizers.Nmt()) for name in ("<first>", "<second>")]
            models = [save(tokenizer, tmp_path / str(number)) for number, tokenizer in enumerate(faulty)]
            found = survey(models, output=tmp_path / "out", venv=sys.executable, scheduler=address)
        assert started[1].poll() is not None and [model.status for model in found.models] == ["diverges"] * 2
        assert [cause.models for cause in found.causes] == [models]
    finally:
        for process in started:
            process.kill()
        psutil.wait_procs([psutil.Process(each.pid) for each in started if each.poll() is None], timeout=10)
