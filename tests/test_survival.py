"""Whatever a tokenizer does to a worker, the caller gets a report and the next call works."""

import json
import os
import time
from pathlib import Path

import pytest
from tokenizers import Regex, normalizers

import clients
import tiny
from tokenizer_diagnostics import DiagnosisError, diagnose
from tokenizer_diagnostics.workers import worker

SEGFAULT_ON_Q = 'any("q" in text for text in texts) and segfault()'


@pytest.fixture(scope="module")
def converter(tmp_path_factory):
    return tiny.scratch_converter(tmp_path_factory.mktemp("converter"))


@pytest.fixture(scope="module")
def call(here, converter, tmp_path_factory):
    variables = {
        "TOKENIZER_DIAGNOSTICS_MEMORY_MB": "1500",
        "PYTHONPATH": str(converter.parent),
        "HF_HOME": str(tmp_path_factory.mktemp("hub")),
    }
    with clients.connect(clients.stdio(**variables)) as server:

        def call(model_id, **arguments):
            start = time.monotonic()
            report = server.result("diagnose", model_id=model_id, trust_remote_code=True, **here, **arguments)
            assert time.monotonic() - start < 60
            return report

        yield call


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return tiny.save(tiny.byte_level(), tmp_path_factory.mktemp("sound"))


@pytest.fixture
def survive(call, sound):
    yield call
    assert call(sound, texts=["owl"])["status"] == "match"


def outcome(report):
    return report["status"], [(each["location"], each["symptom"], each["texts"]) for each in report["findings"]]


def test_printing_reading_and_crashing_at_exit_change_nothing(survive, tmp_path):
    noise = r"""print("{", flush=True); os.write(1, b'\0tokenizer-probe\0["result", 1]\n\xff'); sys.stdin.read()"""
    model = clients.remote(tmp_path, f"atexit.register(segfault); {noise}; os.write(2, b'!' * 10**6)", noise)
    assert outcome(survive(model, texts=["an owl", "12"])) == ("match", [])


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("segfault()", "died (SIGSEGV) while"),
        ("sys.exit(3)", "SystemExit: 3"),
        # The fork holds the worker's pipes open.
        ("os.fork() or time.sleep(600); os._exit(0)", "died (exit code 0)"),
    ],
    ids=["segfault", "exit", "fork"],
)
def test_dying_on_load(survive, tmp_path, code, said):
    report = survive(clients.remote(tmp_path, code), texts=["owl"])
    assert outcome(report) == ("inconclusive", [("original", "crash", [])])
    assert said in report["description"] and "while loading the original" in report["description"]
    assert report["suggested_fix_skill"] == "none"


def test_a_segfault_on_encode_names_the_text(survive, tmp_path):
    report = survive(clients.remote(tmp_path, on_encode=SEGFAULT_ON_Q), texts=["owl", "12", "quail", "hen"])
    assert outcome(report) == ("inconclusive", [("original", "crash", ["quail"])])


def test_a_segfault_during_the_search(survive, tmp_path):
    report = survive(clients.remote(tmp_path, on_encode=SEGFAULT_ON_Q))
    status, [(location, symptom, [text])] = outcome(report)
    assert (status, location, symptom) == ("inconclusive", "original", "crash") and "q" in text


def test_eating_memory_on_load(survive, tmp_path):
    report = survive(clients.remote(tmp_path, "hoard = [bytes(2**26) for _ in range(64)]"), texts=["owl"])
    assert outcome(report) == ("inconclusive", []) and "our memory limit" in report["description"]


def test_an_enormous_id(survive, tmp_path):
    model = tiny.save(tiny.byte_level(special=()), tmp_path)
    document = json.loads(Path(model, "tokenizer.json").read_text())
    document["model"]["vocab"]["a"] = 2**32 - 2
    Path(model, "tokenizer.json").write_text(json.dumps(document))
    report = survive(model, texts=["a"])
    assert outcome(report) == ("inconclusive", []) and "our memory limit" in report["description"]


def test_a_warm_server_sees_edits(call, converter, tmp_path):
    model = tiny.save(tiny.byte_level(), tmp_path)
    assert call(model, texts=["ox"])["status"] == "match"
    tiny.save(tiny.byte_level(normalizer=normalizers.Replace(Regex("x+"), "$0")), tmp_path)
    assert outcome(call(model, texts=["ox"])) == ("diverges", [("python", "mismatch", ["x"])])
    tiny.edit(converter / "hf_parser.py", 'normalizer_dict["content"]', 'normalizer_dict["content"].replace("$", "$$")')
    report = call(model, texts=["ox"])
    assert report["status"] == "match" and report["environment"]["converter_path"] == str(converter)


def test_a_hang_on_encode(here, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "ORIGINAL_SECONDS", 2)
    model = clients.remote(tmp_path, on_encode='"quail" in texts and time.sleep(600)')
    report = diagnose(model, texts=["quail"], trust_remote_code=True, **here)
    assert outcome(report.model_dump()) == ("inconclusive", [("original", "hang", ["quail"])]), report.description


def test_remote_code_is_refused_without_the_flag(here, tmp_path):
    model = clients.remote(tmp_path / "model", f"Path({str(tmp_path / 'ran')!r}).touch()")
    with pytest.raises(DiagnosisError, match="Set `trust_remote_code` only if"):
        diagnose(model, texts=["owl"], **here)
    assert not (tmp_path / "ran").exists()


def test_nothing_outlives_a_killed_server(here, tmp_path):
    model, its_worker = clients.stuck(tmp_path)
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    with clients.connect(clients.stdio(TMPDIR=str(temporary))) as connection:
        connection.start("call_tool", "diagnose", {"model_id": model, "trust_remote_code": True, **here})
        server = its_worker().parent()
        assert server.ppid() == os.getpid()
        descendants = server.children(recursive=True)
        assert len(descendants) == 3 and any(temporary.iterdir())  # The janitor, the worker and its engine.
        server.kill()
        clients.wait_until(lambda: all(map(clients.has_ended, descendants)))
    assert list(temporary.iterdir()) == []
