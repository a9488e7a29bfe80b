"""The failure that the caller really has: the checker's output, ids, pairs and options that change the text."""

import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import decoders, normalizers, processors

from clients import run
from in_process import diagnosis, verdicts
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import DiagnosisError, diagnose, generate_reproducer, trace, verify_fix
from tokenizer_diagnostics.inputs.checker_output import read_checker_output
from tokenizer_diagnostics.results.saving import save_report


def check(folder, *flags):
    command = [Path(sys.executable).with_name("openvino_tokenizers"), "check", folder, *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False).stdout


def framed():
    return byte_level(post_processor=processors.TemplateProcessing("$A <end>", "$A <end> $B:1", [("<end>", 261)]))


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """The second step's fault is one that none of the checker's strings shows."""
    steps = normalizers.Sequence([normalizers.Replace("e.", "_"), normalizers.Replace("§¤+", "!")])
    folder = save(byte_level(normalizer=steps), tmp_path_factory.mktemp("model"))
    return folder, check(folder)


def test_the_checkers_output_can_be_piped_in(failed):
    folder, output = failed
    result = run("diagnose", folder, "--venv", sys.executable, "--checker-output", "-", input=output)
    assert "\x1b[" in output and result.returncode == 1
    assert "reported_failure: reproduced" in result.stdout and "§¤" not in result.stdout


@pytest.mark.parametrize("cut", [0.3, 0.6, 1.0])
def test_a_log_that_is_cut_off_or_has_windows_line_ends_names_the_same_step(failed, cut):
    output = failed[1]
    start = output.index("strings matched")
    log = read_checker_output(output[: start + 40 + int(cut * len(output))].replace("\n", "\r\n")).log
    assert log.steps[0] == "strings" and not log.passed


def test_a_failure_that_is_not_reproduced_hands_nothing_to_a_fixer(failed, tmp_path, here):
    other = save(byte_level(normalizer=normalizers.Replace("§¤+", "!")), tmp_path)
    # The checker's steps through GenAI come later, and one of them fails on any tokenizer.
    report = diagnose(other, checker_output=failed[1].partition("GenAI")[0], **here)
    assert (report.reported_failure, report.findings, report.root_cause_location) == ("not_reproduced", [], "none")
    assert report.description.startswith("The reported failure was not reproduced.") and report.other_findings
    assert report.status == "inconclusive"
    save_report(tmp_path / "report.json", report)
    assert verify_fix(tmp_path / "report.json").outcome == "incomplete"


def test_a_checker_that_died_on_a_windows_pipe_earns_no_match(tmp_path, here):
    log = "[1/5] Loading HF tokenizer\r\nFailed to load tokenizer: 'charmap' codec can't encode character\r\n"
    broken = save(byte_level(normalizer=normalizers.Replace("§¤+", "!")), tmp_path)
    report = diagnose(broken, checker_output=log, **here)
    assert (report.status, report.exit_code()) == ("inconclusive", 2) and "PYTHONUTF8" in report.description


def test_a_failure_that_shows_another_way_is_no_match(failed):
    of_decoding = diagnosis(failed[0], plan={"failure_types": ("decode_mismatch",)})
    assert of_decoding.findings == [] and "in another way" in of_decoding.verdict.gaps[0]


def test_a_fault_that_only_a_prefix_of_the_callers_ids_shows_is_found(tmp_path):
    """The whole text decodes alike, and the ids up to its space do not."""
    decoder = decoders.Sequence([decoders.Replace("Ġ", " "), decoders.Fuse(), decoders.Strip(" ", 0, 1)])
    found = diagnosis(save(byte_level(decoder=decoder), tmp_path), ["a b"])
    assert found.findings == [] and verdicts(found.other_findings) == [("decoding", "python")]
    assert [check.failures for check in found.checked if check.name == "prefixes"] == [1]


def test_the_checker_is_blamed_for_giving_a_flag_to_one_side(tmp_path):
    folder = save(framed(), tmp_path)
    log = read_checker_output(check(folder, "--no-special-tokens")).log
    for flags, evidence in (({"add_special_tokens": False}, "proven"), ({}, "inferred")):
        found = diagnosis(folder, plan={"checker": log}, **flags)
        assert (found.reported_failure, {*verdicts(found.findings)}) == ("reproduced", {("post_processing", "usage")})
        assert [each.evidence for each in found.findings if "--no-special-tokens" in each.why] == [evidence]


def test_a_result_block_is_read_and_other_text_is_refused():
    block = "## Result\n- **status**: FAIL\n- genai_advanced_issues: 1\n- failing_categories: [emoji]"
    found = read_checker_output(block)
    assert (found.log.steps, found.categories) == (("padding",), ["emoji"])
    with pytest.raises(DiagnosisError, match="2>&1"):
        read_checker_output("it does not work")


def test_pairs_and_ids_are_diagnosed_traced_and_reproduced(tmp_path, here):
    folder = save(word_piece(), tmp_path)
    ids = {"ids": [[59, 58]], **here}
    assert verdicts(diagnose(folder, **ids).findings) == [("decoding", "python")]
    assert trace(folder, **ids).diverges_at == "decoding"
    assert generate_reproducer(folder, **ids).reproduces
    pair = {"pairs": [["a b c d", "e f g h"]], "truncation": True, "max_length": 8, **here}
    (finding,) = diagnose(folder, **pair).findings
    assert (finding.ov_op, finding.found_in, len(finding.texts)) == ("Truncate", "caller", 2)
    assert "truncation=True" in finding.why
    assert trace(folder, **pair).diverges_at == "post_processing"


def test_notes_say_what_an_option_did_to_the_callers_text_on_both_sides(tmp_path):
    cut = diagnosis(save(byte_level(), tmp_path), ["abcdefghi<end>"], truncation=True, max_length=4)
    assert cut.findings == [] and any("10 ids" in note.text and "became 4" in note.text for note in cut.notes)
    skipped = diagnosis(tmp_path, ["a<end>b"])
    assert any('skip_special_tokens removes "<end>"' in note.text for note in skipped.notes)
    streamed = diagnosis(save(word_piece(), tmp_path / "pieces"), plan={"ids": ((58,), (4,))})
    assert any("one at a time" in note.text for note in streamed.notes)


@pytest.mark.parametrize(
    ("files", "model", "says"),
    [
        ({"m/tokenizer_2/vocab.json": "{}", "m/model_index.json": "{}"}, "m", '`subfolder` as one of: "tokenizer_2"'),
        ({"m/tokenizer.json": "version https://git-lfs.github.com/spec/v1\n"}, "m", "git lfs pull"),
        ({"m/openvino_tokenizer.xml": "<net/>"}, "m", "Copy or export it again"),
        ({}, "https://huggingface.co/some/model/tree/main", '"some/model"'),
        ({"m/weights.gguf": "GGUF"}, "m/weights.gguf", "this file as `exported`"),
        ({"m/weights.gguf": "GGUF"}, "m", "this file as `exported`"),
    ],
)
def test_each_error_ends_in_a_step(tmp_path, files, model, says):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    with pytest.raises(DiagnosisError) as raised:
        diagnose(model, workspace=tmp_path)
    assert says in str(raised.value)
