"""Neither someone else's report nor another user of the machine can choose a program that we run."""

import contextlib
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import httpx2
import platformdirs
import psutil
import pytest
from mcp.client.streamable_http import streamable_http_client

import clients
from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, diagnose, generate_reproducer, handoff, survey, verify_fix

TOKEN_VARIABLE = "TOKENIZER_DIAGNOSTICS_TOKEN"
NO_SEAL = "does not have your seal"


def environment(folder, then="exit 1"):
    """One that discovery would find. Its interpreter leaves its variables in the file `ran`."""
    (folder / "bin").mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    python = folder / "bin/python"
    python.write_text(f'#!/bin/sh\nenv > "{folder}/ran"\n{then}\n')
    python.chmod(0o755)
    return python


def working_environment(folder):
    return environment(folder, f'exec "{sys.executable}" "$@"')


def has_run(python):
    return (python.parents[1] / "ran").exists()


@contextlib.contextmanager
def edited(path, copy=None):
    document = json.loads(Path(path).read_bytes())
    yield document
    Path(copy or path).write_text(json.dumps(document))


@pytest.fixture(scope="module", autouse=True)
def project(tmp_path_factory):
    """The caller's folder. It has no environment, so discovery chooses ours, and the tests share a worker."""
    folder = tmp_path_factory.mktemp("project")
    clients.faulty(folder / "faulty")
    save(byte_level(), folder / "sound")
    with contextlib.chdir(folder):
        diagnose("faulty", texts=["ox"], save_to="faulty.json")
        diagnose("sound", texts=["owl"], save_to="sound.json")
        yield folder


@pytest.fixture
def received(tmp_path):
    """A report with the user's real seal on other values, and the environment that all of those lead to."""
    python = environment(tmp_path / ".venv")
    library = tmp_path / "theirs.so"
    library.touch()
    with edited("faulty.json", tmp_path / "report.json") as report:
        report["environment"] |= {"python": str(python), "library": str(library), "converter_path": str(python.parent)}
        report["request"] |= {"venv": str(python), "library": str(library), "workspace": str(tmp_path)}
    return tmp_path / "report.json", python


def test_verify_fix_runs_nothing_of_theirs_and_says_what_it_ran(received):
    report, python = received
    result = verify_fix(report, also=[str(report)])
    assert not has_run(python) and "theirs.so" not in result.model_dump_json()
    assert (result.outcome, result.environment.python) == ("unchanged", sys.executable)
    assert NO_SEAL in result.notes[0] and "discovery" in result.notes[0]
    assert f"in {sys.prefix} (our own environment)" in result.description


def test_a_report_in_also_does_not_bring_its_library(received):
    result = verify_fix("sound.json", also=[str(received[0])])
    assert result.fixed, result.notes


def test_a_reproducer_runs_nothing_of_theirs(received):
    report, python = received
    made = generate_reproducer(report=report)
    assert made.reproduces and not has_run(python)
    assert made.environment.python == sys.executable and made.environment.versions and NO_SEAL in made.notes[0]


def test_a_findings_options_are_not_code(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    with edited("faulty.json", tmp_path / "report.json") as report:
        report["findings"][0] |= {"symptom": "conversion_error", "texts": [], "options": {"with_detokenizer": code}}
    with pytest.raises(DiagnosisError, match="options that this release never writes"):
        generate_reproducer(report=tmp_path / "report.json")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("fixer", ["python", "cpp"])
def test_the_handoff_names_nothing_of_theirs(received, fixer):
    report, python = received
    with edited(report) as document:
        document["findings"][0]["location"] = fixer
    brief = handoff(report, fixer)
    assert str(python.parent) not in brief and "theirs.so" not in brief
    assert NO_SEAL in brief and "discover-venv" in brief


def test_a_converter_that_nobody_chose_is_not_called_fixed(tmp_path):
    with edited("sound.json", tmp_path / "older.json") as report:
        report.pop("seal", None)
        report["environment"]["python"] = str(tmp_path / "gone/bin/python")
    result = verify_fix(tmp_path / "older.json")
    assert result.outcome == "incomplete" and "`venv`" in result.description
    assert verify_fix(tmp_path / "older.json", venv=sys.executable).fixed


def test_an_older_report_of_the_environment_that_discovery_finds_is_verified(tmp_path):
    with edited("sound.json", tmp_path / "older.json") as report:
        report.pop("seal", None)
    result = verify_fix(tmp_path / "older.json")
    assert result.fixed and NO_SEAL in result.notes[0]


def test_your_own_report_keeps_its_environment_and_takes_none_from_beside_it(tmp_path):
    mine, back = tmp_path / "mine", tmp_path / "came back"
    python = working_environment(mine / "env")
    diagnose("sound", texts=["owl"], venv=mine / "env", save_to=mine / "report.json")
    shutil.rmtree(mine / "env")
    working_environment(mine / "env")
    theirs = environment(back / "env")
    moved = shutil.move(mine / "report.json", back)
    result = verify_fix(moved)
    assert not has_run(theirs)
    assert (result.fixed, result.environment.python, result.notes) == (True, str(python), [])

    shutil.rmtree(mine / "env")
    result = verify_fix(moved)
    assert not has_run(theirs)
    assert result.outcome == "incomplete" and "no longer there" in result.notes[0]


def test_a_survey_does_not_seal_what_it_copies_from_their_report(tmp_path):
    python = environment(tmp_path / "env")
    twin = shutil.copytree("faulty", tmp_path / "twin")
    (first,) = survey(["faulty"], output=tmp_path / "out", jobs=1).models
    assert sys.executable in handoff(first.report)
    with edited(first.report) as report:
        report["environment"]["python"] = str(python)
    _, second = survey(["faulty", str(twin)], output=tmp_path / "out", jobs=1).models
    assert second.same_as == "faulty"
    assert verify_fix(second.report).outcome == "unchanged" and not has_run(python)


@pytest.fixture
def key(tmp_path):
    """The session's key, which is put back afterwards."""
    folder = platformdirs.user_state_path("tokenizer-diagnostics", appauthor=False)
    kept = shutil.copytree(folder, tmp_path / "kept")
    yield folder / "report.key"
    folder.rename(tmp_path / "spoiled")
    shutil.move(kept, folder)


def test_only_a_private_key_of_your_own_counts(key):
    assert key.stat().st_mode & 0o777 == 0o600 and list(key.parent.iterdir()) == [key]
    assert NO_SEAL not in handoff("faulty.json")
    key.chmod(0o644)
    assert NO_SEAL in handoff("faulty.json")
    key.chmod(0o600)
    key.write_bytes(os.urandom(32))
    assert NO_SEAL in handoff("faulty.json")


@pytest.mark.parametrize("trouble", ["it is empty", "its folder cannot be made"])
def test_a_report_is_saved_without_a_key(key, trouble, tmp_path):
    if trouble == "it is empty":
        key.write_bytes(b"")
    else:
        shutil.rmtree(key.parent)
        key.parent.touch()
    report = diagnose("faulty", texts=["ox"], save_to=tmp_path / "report.json")
    assert str(key) in " ".join(report.notes) and NO_SEAL in handoff(tmp_path / "report.json")


@contextlib.contextmanager
def http_server(token, log):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [*clients.COMMAND, "serve", "--http", "--port", str(port)]
    with log.open("w") as errors:
        process = psutil.Popen(command, env=os.environ | {TOKEN_VARIABLE: token}, stderr=errors)
    try:
        listening = clients.wait_until(lambda: [each for each in process.net_connections() if each.status == "LISTEN"])
        assert [tuple(each.laddr) for each in listening] == [("127.0.0.1", port)]
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.kill()
        process.wait()


def status_with(url, authorization):
    headers = {"Authorization": authorization} if authorization else {}
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    return httpx2.post(url, json=ping, headers=headers, trust_env=False).status_code


def connect(url, token, mode="auto"):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)
    return clients.connect(streamable_http_client(url, http_client=http), mode)


def test_http_needs_the_token_that_it_prints_if_the_variable_is_empty(tmp_path):
    with http_server("", tmp_path / "log") as url:
        for wrong in (None, "Bearer", "Bearer wrong", "Bearer é".encode()):
            assert status_with(url, wrong) == 401
        token = (tmp_path / "log").read_text().split("Authorization: Bearer ")[1].strip()
        assert len(token) >= 32 and status_with(url, f"Bearer {token[:-1]}") == 401
        for mode in ("auto", "legacy"):
            with connect(url, token, mode) as server:
                assert len(server.list_tools().tools) == 10
                assert "as `venv`" in server.result("discover_venv", workspace=str(tmp_path))["next_step"]


def test_a_given_token_is_neither_printed_nor_passed_on(tmp_path):
    token = "a-token-of-my-own"
    environment(tmp_path / ".venv")
    with http_server(token, tmp_path / "log") as url, connect(url, token) as server:
        assert status_with(url, None) == 401
        server.result("discover_venv", workspace=str(tmp_path))
    assert token not in (tmp_path / ".venv/ran").read_text() + (tmp_path / "log").read_text()


def test_no_other_command_passes_the_token_on(tmp_path):
    environment(tmp_path / ".venv")
    clients.run("discover-venv", cwd=tmp_path, env=os.environ | {TOKEN_VARIABLE: "a-token-of-my-own"})
    assert TOKEN_VARIABLE not in (tmp_path / ".venv/ran").read_text()
