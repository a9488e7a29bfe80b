"""New bugs in a scratch copy of the converter: each is traced to the edited function, and seen to go."""

import subprocess
import sys

import pytest
from tokenizers import decoders, normalizers

from tiny import byte_level, edit, save, scratch_converter, word_piece
from tokenizer_diagnostics import diagnose, verify_fix

# The stage and function that must be named; the file, sound code and bug; the tokenizer and a text.
BUGS = [
    (
        ("special_tokens", "SpecialTokensSplit.from_hf_tokenizer"),
        ("tokenizer_pipeline.py", "strip_right=added_token.rstrip", "strip_right=True"),
        (byte_level, "<end> owl"),
    ),
    (
        ("normalization", "RegexNormalizationStep.strip_regex"),
        ("tokenizer_pipeline.py", r'r"\s*$" * right', r'r"\s$" * right'),
        (lambda: byte_level(normalizer=normalizers.Strip()), "owl   "),
    ),
    (
        ("pre_tokenization", "RegexSplitStep.get_ov_subgraph"),
        ("tokenizer_pipeline.py", '"invert": self.invert', '"invert": not self.invert'),
        (word_piece, "an owl"),
    ),
    (
        ("model", "BPETokenizationStep.from_hf_json"),
        (
            "tokenizer_pipeline.py",
            'merges=tokenizer_json["model"]["merges"]',
            'merges=tokenizer_json["model"]["merges"][::-1]',
        ),
        (lambda: byte_level(merges=(("o", "w"), ("w", "l"))), "an owl"),
    ),
    (
        ("post_processing", "CombineSegmentsStep.from_hf_json_bert_postprocessor"),
        (
            "tokenizer_pipeline.py",
            'token_id = post_processor_dict["sep"][1]\n\n',
            'token_id = post_processor_dict["cls"][1]\n\n',
        ),
        (word_piece, "an owl"),
    ),
    (
        ("decoding", "RegexDecodingStep.strip_forward_space"),
        ("tokenizer_pipeline.py", 'regex_search_pattern=r"^ ",', 'regex_search_pattern=r"^ .",'),
        (lambda: word_piece(decoder=decoders.WordPiece()), "an owl"),
    ),
]


@pytest.fixture
def converter(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "scratch"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return scratch_converter(tmp_path / "scratch")


def exit_code(script):
    return subprocess.run([sys.executable, script], capture_output=True).returncode


@pytest.mark.parametrize(("named", "change", "example"), BUGS, ids=[bug[0][0] for bug in BUGS])
def test_a_planted_bug_is_traced_to_its_function_and_seen_to_go(named, change, example, converter, here, tmp_path):
    (file, sound, bug), (make, text) = change, example
    edit(converter / file, sound, bug)
    folder, script = save(make(), tmp_path / "model"), tmp_path / "reproducer.py"
    (finding,) = diagnose(folder, texts=[text], **here).findings
    assert (finding.stage, finding.source.symbol, finding.evidence) == (*named, "proven")
    assert finding.source.file == f"python/openvino_tokenizers/{file}"
    script.write_text(finding.reproducer)
    assert exit_code(script) == 1
    edit(converter / file, bug, sound)
    assert exit_code(script) == 0


def test_a_fix_is_told_from_what_it_breaks_in_a_batch_or_in_conversion(converter, here, tmp_path):
    steps = normalizers.Sequence([normalizers.Replace("a.", "c"), normalizers.Lowercase()])
    folder, saved = save(byte_level(normalizer=steps), tmp_path / "model", pad_token="<end>"), tmp_path / "report.json"
    report = diagnose(folder, texts=["aς", "ς", "owl", "two owls"], save_to=saved, **here)
    assert [finding.hf_type for finding in report.findings] == ["Replace", "Lowercase"]
    edit(converter / "hf_parser.py", 'normalizer_dict["pattern"].get("String")', 'r"a\\."')
    edit(converter / "tokenizer_pipeline.py", '"pad_right": self.pad_right', '"pad_right": not self.pad_right')
    verified = verify_fix(saved)
    # The input that they share still fails, but not for the cause that was fixed.
    assert [fate.fate for fate in verified.findings] == ["fixed", "unchanged"]
    assert {(each.ov_op, each.options.get("batch")) for each in verified.regressions} >= {("RaggedToDense", True)}

    edit(converter / "hf_parser.py", 'r"a\\."', "1 / 0")
    broken = verify_fix(saved)
    assert (broken.outcome, broken.findings[0].fate) == ("regressed", "changed")
    assert "ZeroDivisionError" in broken.regressions[0].why


def test_a_vocabulary_that_breaks_the_merges_is_pythons_fault_on_any_input(converter, here, tmp_path):
    sound = "pipeline.vocab_node_outputs = create_string_constant_node(self.vocab)\n\n        if self.added_tokens"
    edit(converter / "tokenizer_pipeline.py", sound, sound.replace("self.vocab", "self.vocab[:257] + [b'?!'] * 5"))
    report = diagnose(save(byte_level(), tmp_path / "model"), texts=["", "a"], with_detokenizer=False, **here)
    assert [(each.stage, each.location, each.symptom) for each in report.findings] == [("model", "python", "exception")]


def test_an_op_with_no_meaning_gives_only_an_inferred_verdict(tmp_path, monkeypatch):
    from in_process import diagnosis
    from tokenizer_probe.meanings import MEANINGS

    monkeypatch.delitem(MEANINGS, "CharsMapNormalization")
    (finding,) = diagnosis(save(byte_level(normalizer=normalizers.Lowercase()), tmp_path), ["ς"]).findings
    assert (finding.stage, finding.evidence) == ("normalization", "inferred")
    assert "no meaning" in finding.why
