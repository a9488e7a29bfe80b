"""Every command that a handoff or a next step prints is run, and the tests that they write are linted."""

import json
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from tokenizers import normalizers

import tiny
from tokenizer_diagnostics import handoff, load_report
from tokenizer_diagnostics.results.saving import save_report
from tokenizer_diagnostics_server import cli

COMMAND = re.compile(r"`([^`]*tokenizer[-_]diagnostics\w* [^`]+)`")
BUILT_LIBRARY = "build/src/libopenvino_tokenizers.so"
# As in the converter's pyproject.toml.
LINTER = ["--isolated", "--select=C,E,F,I,W,UP006", "--ignore=C901,E501,E741,W605"]
LINTER += ["--config=lint.isort.lines-after-imports=2", "--config=line-length=119"]
# Each tokenizer, with a text for each of its faults.
TOKENIZERS = {
    "a pattern, and an op that deviates": (
        lambda: tiny.byte_level(normalizer=normalizers.Sequence([normalizers.NFD(), normalizers.Replace("b+", "c")])),
        ["rub", "x\u0301\u0316"],
    ),
    "a missing feature": (tiny.word_piece, ["é" * 60]),
}


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Gives a command's exit code, and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run_it(words):
        monkeypatch.setattr(sys, "argv", ["tokenizer-diagnostics", *words])
        try:
            code = cli.main() or 0
        except SystemExit as ended:
            code = ended.code
        return code, "".join(capsys.readouterr())

    return run_it


def commands_in(text):
    library = next(Path(find_spec("openvino_tokenizers").origin).parent.glob("lib/*openvino_tokenizers*"))
    for command in COMMAND.findall(text):
        words = [str(library) if word == BUILT_LIBRARY else word for word in shlex.split(command)]
        yield tuple(words[3:] if "-m" in words[:2] else words[1:])


@pytest.mark.parametrize("name", TOKENIZERS)
def test_every_command_that_we_print_runs(name, run, tmp_path):
    make, texts = TOKENIZERS[name]
    tiny.save(make(), tmp_path / "model")
    waiting = [("diagnose", "model", f"--venv={sys.executable}", *(f"--text={text}" for text in texts))]
    done = set()
    while waiting:
        words = waiting.pop()
        # One spelling of each is enough.
        if (
            kind := (words[0], *sorted(word for word in words if re.search("save-to|cpp|_test|op_case", word)))
        ) in done:
            continue
        done.add(kind)
        code, printed = run(words)
        assert code in ((0, 1) if words[0] in ("handoff", "repair") else (1,)), (words, printed)
        assert words[0] != "handoff" or len(printed) < 8000
        waiting += commands_in(printed) if words[0] != "repair" else ()
        waiting += [(*words, flag) for flag in re.findall(r"add (\S+) to the same command", printed)]
    assert {kind[0] for kind in done} >= {"diagnose", "handoff", "generate-reproducer", "verify-fix"}
    assert "transformers" not in (tmp_path / "op_case.py").read_text(encoding="utf-8")

    tests = [*tmp_path.glob("*_test.py")]
    assert tests and not any("from_pretrained" in test.read_text(encoding="utf-8") for test in tests)
    linted = subprocess.run([sys.executable, "-m", "ruff", "check", *LINTER, *tests], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


def test_a_handoff_is_short_however_much_the_report_holds(run, tmp_path):
    tiny.save(tiny.word_piece(normalizer=normalizers.BertNormalizer()), tmp_path / "model")
    run(["diagnose", "model", f"--venv={sys.executable}", "--text=a々a", "--text=a\uf0b7a", "--save-to=report.json"])
    brief = handoff("report.json")
    assert len(brief) < 8000 and brief.count("for every code point") == 1 and 'U+0041 to "a"' in brief
    (table,) = [
        table for lead in json.loads(Path("report.json").read_bytes())["leads"].values() for table in lead["tables"]
    ]
    assert table["becomes"]["U+00C9"] == "e" and "U+2B920-U+2CEAF" in table["ranges"]["a □  □ b"]

    report = load_report("report.json")
    report.findings *= 20
    save_report(tmp_path / "long.json", report)
    assert len(handoff("long.json")) < 8000 and "### Finding 2" in handoff("long.json")
