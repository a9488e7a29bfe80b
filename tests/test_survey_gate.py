"""`survey` exits 0 only for what it diagnosed. Every case goes through the command."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers

import venvs
from clients import remote, stuck, wait_until
from tiny import byte_level, save
from tokenizer_diagnostics import survey
from tokenizer_diagnostics.surveying import places

FLAGS = ("--output", "out", "--jobs", 1, "--json")
HERE = ("--venv", sys.executable)


def unconvertible(**arguments):
    """Which spares the search."""
    return byte_level(normalizer=normalizers.Nmt(), **arguments)


def test_models_with_no_diagnosis_and_a_tokenizer_replaced_behind_a_configuration(command):
    tokenizer = save(byte_level(), "elsewhere") + "/tokenizer.json"
    Path("config").mkdir()
    Path("config/train.yaml").write_text(f"use_hf_tokenizer: true\nsrc_vocab:\n  en: {tokenizer}\n")
    Path("models.txt").write_text("config/train.yaml  # Bob's model\n./missing\n")
    surveying = ("survey", "--models-file", "models.txt", *FLAGS, *HERE)
    passed = command(*surveying)
    assert (passed.code, passed.excused) == (0, {"few_undiagnosed": 1})

    too_many = command(*surveying, "./a", "./b", "./c")
    assert too_many.code == 2 and "not a pass" in too_many.next_step

    save(unconvertible(), "elsewhere")
    assert command(*surveying).code == 1


def test_folders_of_one_name_are_told_apart_and_the_page_has_what_fails_only_once_saved(command, tmp_path):
    # "th" beats "t" and "h" only until the scores are rounded.
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0.0), ("t", -5.0015), ("h", -5.0025), ("th", -10.00395)], 0))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(["<unk>"])
    done = command("survey", *(save(tokenizer, tmp_path / each / "tokenizer") for each in "ab"), *FLAGS, *HERE)
    assert "`a/tokenizer` and `b/tokenizer`" in Path(done.summary).read_text(encoding="utf-8")
    assert [cause["signature"] for cause in done.causes if "English" in cause["impact"]] == ["python:saved-compressed"]
    assert '<th scope="row">English</th>' in Path(done.page).read_text(encoding="utf-8")


def test_a_model_that_only_the_base_diagnoses_is_new(command, tmp_path):
    model = remote(tmp_path / "model", on_load='assert not sys.prefix.endswith("head")')
    unconvertible().save(f"{model}/tokenizer.json")
    venvs.linked(tmp_path / "head")
    done = command(
        "survey", model, "./missing", *FLAGS, "--venv", "head", "--base-venv", HERE[1], "--trust-remote-code"
    )
    assert done.code == 1 and [(cause["change"], cause["models"]) for cause in done.causes] == [("new", [model])]
    assert str(tmp_path) not in Path(done.summary).read_text(encoding="utf-8")


def test_a_model_is_left_until_the_base_has_been_tried_on_it(tmp_path):
    model = remote(tmp_path / "model", on_load='assert not sys.prefix.endswith("head")')
    unconvertible().save(f"{model}/tokenizer.json")
    given = {"venv": venvs.linked(tmp_path / "head"), "base_venv": sys.executable, "trust_remote_code": True}
    # There is no time to begin a second diagnosis.
    given |= {"output": tmp_path / "out", "jobs": 1, "time_budget": 15}
    assert not survey([model], **given).complete
    assert [cause.change for cause in survey([model], **given).causes] == ["new"]


@pytest.mark.parametrize(("victim", "said"), [("scheduler", "was lost"), ("worker", "has no workers")])
def test_a_late_worker_is_waited_for_and_a_lost_cluster_is_an_error(command, tmp_path, monkeypatch, victim, said):
    dask, described, started = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json", {}
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    model, held_up = stuck(tmp_path)

    def start(name, *flags):
        arguments = [dask, name, *flags, *loopback, "--scheduler-file", described]
        started[name] = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def start_a_worker_and_kill_once_it_is_busy():
        start("worker", "--nthreads", "1", "--no-nanny")
        held_up()
        monkeypatch.setattr(places, "_WAITING_SECONDS", 1)
        started[victim].kill()

    monkeypatch.setattr(places, "_CONNECTING_SECONDS", 3)
    start("scheduler", "--port", "0")
    try:
        wait_until(lambda: described.exists() and described.read_text().endswith("}"))
        threading.Timer(1, start_a_worker_and_kill_once_it_is_busy).start()
        address = json.loads(described.read_text())["address"]
        done = command("survey", model, *FLAGS, *HERE, "--scheduler", address, "--trust-remote-code")
        assert (done.code, started[victim].poll() is None) == (2, False) and said in done.error
    finally:
        for process in started.values():
            process.kill()
            process.wait()
