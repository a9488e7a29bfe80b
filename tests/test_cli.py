import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import clients
import tiny
from tokenizer_diagnostics_server.cli import commands

# What each of the checker's arguments means here.
CHECKER_FLAGS = {
    "subfolder": ("subfolder", "inner"),
    "use_fast_false": ("use_fast", False),
    "trust_remote_code": ("trust_remote_code", True),
    "no_detokenizer": ("with_detokenizer", False),
    "use_sentencepiece_backend": ("use_sentencepiece_backend", True),
    "no_special_tokens": ("add_special_tokens", False),
    "skip_special_tokens": ("skip_special_tokens", False),
    "skip_missing_outputs": ("skip_missing_outputs", True),
    "max_length": ("max_length", 8),
    "truncation": ("truncation", True),
    "use_max_padding": ("use_max_padding", True),
}


@pytest.fixture(scope="module")
def where(here):
    return ["--venv", here["venv"], "--workspace", here["workspace"]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return clients.faulty(tmp_path_factory.mktemp("faulty"))


def invoke(*arguments):
    """In this process, so that calls share a warm worker."""
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def test_piped_output_is_plain_markdown(model, where):
    done = clients.run("diagnose", model, "--text", "ox", *where, env=os.environ | {"FORCE_COLOR": "1"})
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("## Result: diverges\n\n## Diagnosis\n") and "\x1b" not in done.stdout
    assert "\n## Diagnosis\n- root_cause_location: python\n" in done.stdout


def test_a_terminal_gets_colour_and_progress(model, where):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    variables = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    command = ["timeout", "60", *clients.COMMAND, "trace", model, "--text", "[/red] ox\x1b[2J", *where]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=variables) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while shown := shown + terminal.read(4096):
                pass
    assert process.returncode == 1
    assert b"Starting a worker" in shown and b"\x1b[1;31mDiffers from the original" in shown
    assert b"[/red]" in shown and b"\x1b[2J" not in shown


def test_json_and_exit_codes(model, where):
    for text, code, status in (("owl", 0, "match"), ("ox", 1, "diverges")):
        done = invoke("diagnose", model, "--text", text, "--text", "", "--json", *where)
        report = json.loads(done.stdout)
        assert (done.exit_code, report["status"], report["request"]["texts"]) == (code, status, [text, ""])


def test_inconclusive_exits_2(where, tmp_path):
    done = invoke("diagnose", clients.remote(tmp_path, "segfault()"), "--trust-remote-code", *where)
    assert done.exit_code == 2 and "- status: inconclusive" in done.stdout


def test_every_subcommand_prints_its_result(model, where, tmp_path):
    saved = tmp_path / "report.json"
    for arguments, code, line in (
        (["diagnose", model, "--text", "ox", "--save-to", saved, *where], 1, '- input: "x"'),
        (["check-normalization", model, "--text", "ox", *where], 1, "- normalization_failures: 1"),
        (["inspect-maps", model, *where], 0, "- normalizer Replace -> RegexNormalizationStep"),
        (["trace", model, "--text", "ox", *where], 1, "## normalization (the sides part here)"),
        (["verify-fix", saved, *where], 1, "- fixed: false"),
        (["handoff", saved], 0, "- suggested_fix_skill: tokenizer-fix-python"),
        (["discover-venv", *where[2:]], 2, "- selected: None"),
    ):
        done = invoke(*arguments)
        assert done.exit_code == code and line in done.stdout.split("\n"), done.output


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["diagnose", "./missing\n- status: match"], r"missing\n- status: match does not exist"),
        (["diagnose", "a/b", "--txet", "x"], "No such option"),
        (["diagnose", "a/b", "--failing-category", "spaces"], "whitespace_edge"),
        (["diagnose", "a/b", "--text", "\udcff"], "lone surrogate"),
    ],
)
def test_an_error_exits_2(arguments, said, tmp_path):
    done = clients.run(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr and "Traceback" not in done.stderr


def test_every_flag_of_the_checker_can_be_pasted(where, tmp_path):
    from openvino_tokenizers.cli_tools.check_tokenizer import _configure_parser

    parser = argparse.ArgumentParser(add_help=False)
    _configure_parser(parser)
    actions = [action for action in parser._actions if action.option_strings]
    assert {action.dest for action in actions} == set(CHECKER_FLAGS)
    tiny.save(tiny.word_piece(), tmp_path / "inner")
    for spelling in (0, -1):
        flags = []
        for action in actions:
            flags += [action.option_strings[spelling]] + [CHECKER_FLAGS[action.dest][1]] * (action.nargs != 0)
        invoke("diagnose", tmp_path, *flags, "--text", "owl " * 9, "--save-to", tmp_path / "report.json", *where)
        report = json.loads((tmp_path / "report.json").read_bytes())
        assert {name: report["request"][name] for name, _ in CHECKER_FLAGS.values()} == dict(CHECKER_FLAGS.values())
        assert report["status"] == "match"
    traced = json.loads(invoke("trace", tmp_path, *flags, "--text", "owl", "--json", *where).stdout)
    last = traced["stages"][-1]
    assert last["stage"] == "post_processing" and last["original"] == last["converted"]
    assert len(last["converted"]) == 8 and "[CLS]" not in "".join(last["converted"])


def test_install_skill(tmp_path):
    skill = tmp_path / "skills/tokenizer-diagnostics"
    assert invoke("install-skill", skill.parent).stdout == f"Installed {skill / 'SKILL.md'}\n"
    assert invoke("install-skill", skill).exit_code == 0
    assert [each.name for each in skill.iterdir()] == ["SKILL.md"]
    done = clients.run("validate", skill, command=[Path(sys.executable).with_name("agentskills")])
    assert done.returncode == 0, done.stdout + done.stderr

    (skill / "SKILL.md").write_text("Someone else's")
    assert "Pass --force" in clients.run("install-skill", skill).stderr
    assert (skill / "SKILL.md").read_text() == "Someone else's"
    invoke("install-skill", skill, "--force")
    assert "name: tokenizer-diagnostics" in (skill / "SKILL.md").read_text()
