"""Real processes are paused and killed, and nobody is blamed for it."""

import os
import shutil
import signal
import sys
import tempfile

from clients import remote
from in_process import session_for
from tiny import byte_level, planted, save
from tokenizer_diagnostics import diagnose
from tokenizer_diagnostics.workers import worker
from tokenizer_probe.engine import runner
from tokenizer_probe.jobs import diagnose as diagnose_job
from tokenizer_probe.records import Plan
from tokenizer_probe.records.jobs import Diagnose
from tokenizer_probe.support.channel import MEMORY_VARIABLE, Budget


def diagnosed_after(signal_number, tmp_path):
    session = session_for(save(byte_level(), tmp_path))
    diagnose_job.run(session, Budget(60), Diagnose(Plan(["an owl"])))
    session.runner._process.send_signal(signal_number)
    return diagnose_job.run(session, Budget(60), Diagnose(Plan(["two owls"])))


def test_an_engine_that_is_killed_while_idle_blames_nobody(tmp_path):
    found = diagnosed_after(signal.SIGKILL, tmp_path)
    assert not found.findings and not found.other_findings and not found.verdict.gaps


def test_an_engine_that_is_paused_blames_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "HANG_SECONDS", 0.5)
    found = diagnosed_after(signal.SIGSTOP, tmp_path)
    assert not found.findings and not found.other_findings and not found.verdict.gaps
    assert any("nobody is blamed" in note.text for note in found.notes)


def once(tmp_path, action):
    flag = tmp_path / "done"
    return f"os.path.exists({str(flag)!r}) or (open({str(flag)!r}, 'w').close(), {action})"


def test_a_worker_that_is_paused_once_blames_nobody(tmp_path, here, monkeypatch):
    monkeypatch.setattr(worker, "ORIGINAL_SECONDS", 3)
    folder = remote(tmp_path / "model", on_encode=once(tmp_path, f"os.kill(os.getpid(), {int(signal.SIGSTOP)})"))
    report = diagnose(folder, texts=["an owl"], trust_remote_code=True, **here)
    assert report.status == "match" and (tmp_path / "done").exists()


def test_our_memory_limit_is_named_as_ours(tmp_path, here, monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "2000")
    folder = remote(tmp_path, on_encode="bytearray(3 * 2**30)")
    report = diagnose(folder, texts=["an owl"], trust_remote_code=True, **here)
    assert (report.status, report.findings) == ("inconclusive", [])
    assert "our memory limit" in report.description and MEMORY_VARIABLE in report.description


def test_a_call_during_which_the_converter_is_edited_is_made_again(tmp_path, here, monkeypatch):
    parser = planted(monkeypatch, tmp_path) / "hf_parser.py"
    breaks = "\\nTransformersTokenizerPipelineParser.pre_tokenization_map.clear()\\n"
    edit = f"print('{breaks}', file=open({str(parser)!r}, 'a'), flush=True)"
    folder = remote(tmp_path / "model", on_encode=once(tmp_path, edit))
    report = diagnose(folder, texts=["an owl"], trust_remote_code=True, **here)
    assert report.unsupported_types == ["ByteLevel"]


def test_calls_go_on_after_the_temporary_folder_is_deleted(tmp_path):
    from clients import connect, stdio, wait_until

    scratch = tempfile.mkdtemp()
    arguments = {"model_id": save(byte_level(), tmp_path), "texts": ["an owl"], "venv": sys.executable}
    with connect(stdio(TMPDIR=scratch)) as server:
        assert server.result("diagnose", **arguments)["status"] == "match"
        shutil.rmtree(scratch)
        assert server.result("diagnose", **arguments)["status"] == "match"
    wait_until(lambda: not os.path.exists(scratch) or not os.listdir(scratch))
    shutil.rmtree(scratch, ignore_errors=True)
