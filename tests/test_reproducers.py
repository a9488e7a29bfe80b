import ast
import json
import subprocess
import sys

import pytest
from tokenizers import normalizers, pre_tokenizers

from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import DiagnosisError, diagnose, generate_reproducer, handoff, verify_fix

AWKWARD = "b\"\"\"'''\\\n); import os; os._exit(7) #\u202e{0}$x\r\0é"


def case_of(script):
    (assignment,) = [
        node for node in ast.parse(script).body if getattr(node, "targets", None) and node.targets[0].id == "CASE"
    ]
    return ast.literal_eval(assignment.value)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A Python fault on "b", and a C++ fault on marks that are out of order."""
    steps = normalizers.Sequence([normalizers.NFD(), normalizers.Replace("b+", "c")])
    return save(byte_level(normalizer=steps), tmp_path_factory.mktemp('it\'s a "model" $(x)'))


def test_texts_and_the_model_id_survive_as_data(faulty, here, tmp_path):
    made = generate_reproducer(faulty, texts=[AWKWARD], save_to=tmp_path / "shows.py", **here)
    assert (made.reproduces, made.script_exit_code) == (True, 1)
    assert made.script.isascii() and (tmp_path / "shows.py").read_text() == made.script
    assert (case_of(made.script)["texts"], case_of(made.script)["load"]["model_id"]) == ([AWKWARD], faulty)


def test_a_script_for_sides_that_agree_says_so_and_repeats_the_flags(here, tmp_path):
    folder = save(word_piece(), tmp_path)
    made = generate_reproducer(folder, texts=["an owl"], add_special_tokens=False, **here)
    assert (made.reproduces, made.script_exit_code) == (False, 0)
    assert "expected: [[4, 44, 58]]" in made.output


def test_a_failed_conversion_is_reproduced(here, tmp_path):
    made = generate_reproducer(save(byte_level(normalizer=normalizers.Nmt()), tmp_path), **here)
    assert made.reproduces and "Nmt" in made.output


def test_a_crash_still_exits_1(here, tmp_path):
    folder = save(word_piece(pre_tokenizer=pre_tokenizers.Split("e", "merged_with_previous")), tmp_path)
    made = generate_reproducer(folder, texts=["e" * 20_000], time_budget=6, **here)
    assert (made.reproduces, made.script_exit_code) == (True, 1)
    assert "exit code -" in made.output


def test_an_op_script_has_a_tiny_vocabulary_and_no_transformers(here, tmp_path):
    tokenizer = json.loads(byte_level().to_str())
    tokenizer["model"]["vocab"]["zoo"], tokenizer["added_tokens"][0]["id"] = 261, 262
    (tmp_path / "bare.json").write_text(json.dumps(tokenizer))
    made = generate_reproducer(str(tmp_path / "bare.json"), texts=["a zoo"], kind="op", **here)
    case = case_of(made.script)
    assert made.reproduces and "transformers" not in made.script
    assert case["ov_op"] == "BPETokenizer" and len(case["inputs"][5][1]) <= 2


def test_both_layers_from_one_saved_report(faulty, here, tmp_path):
    saved = tmp_path / "report.json"
    report = diagnose(faulty, texts=["rub", "x\u0301\u0316", "cab"], save_to=saved, **here)
    assert (report.root_cause_location, report.suggested_fix_skill) == ("both", "tokenizer-fix-python")
    assert "Fix these Python ones first" in handoff(saved) and "Wrong parameters" in handoff(saved)
    assert "src/charsmap_normalization.cpp" in handoff(saved, "cpp") and "--finding 2 --kind op" in handoff(
        saved, "cpp"
    )
    assert case_of(generate_reproducer(report=saved, finding=2, kind="op").script)["ov_op"] == "CharsMapNormalization"
    with pytest.raises(DiagnosisError, match="needs an op that is shown to be wrong"):
        generate_reproducer(faulty, texts=["rub"], kind="op", **here)

    test = tmp_path / "test_regression.py"
    assert generate_reproducer(report=saved, kind="pytest", save_to=test).reproduces
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q", test], capture_output=True, text=True, cwd=tmp_path)
    assert ran.returncode == 1 and "FAILED test_regression.py::test_replace_normalization" in ran.stdout


def test_a_cpp_source_has_its_line_in_a_checkout(faulty, tmp_path):
    (tmp_path / "python/openvino_tokenizers").mkdir(parents=True)
    (tmp_path / "python/openvino_tokenizers/hf_parser.py").touch()
    (tmp_path / "src").mkdir()
    (tmp_path / "src/moved.cpp").write_text("// one\n\nbool CharsMapNormalization::evaluate() {}\n")
    report = diagnose(faulty, texts=["x\u0301\u0316"], venv=sys.executable, workspace=str(tmp_path))
    assert (report.findings[0].source.file, report.findings[0].source.line) == ("src/moved.cpp", 3)
    assert any("not the workspace's checkout" in note for note in report.notes)


def test_a_saved_report_cannot_grant_remote_code(here, tmp_path):
    folder = save(
        byte_level(), tmp_path / "model", tokenizer_class="Own", auto_map={"AutoTokenizer": [None, "own.Own"]}
    )
    (tmp_path / "model/own.py").write_text(
        "from transformers import PreTrainedTokenizerFast\nclass Own(PreTrainedTokenizerFast):\n    pass\n"
    )
    saved = tmp_path / "report.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
        assert diagnose(folder, texts=["owl"], trust_remote_code=True, save_to=saved, **here).status == "match"
        with pytest.raises(DiagnosisError, match="trust_remote_code"):
            verify_fix(saved)
        assert verify_fix(saved, trust_remote_code=True).fixed
