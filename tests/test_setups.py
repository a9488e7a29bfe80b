"""Causes outside the converter: exports, flags and the original."""

import json
import random
import subprocess
import sys
from pathlib import Path

import openvino
import pytest
from openvino_tokenizers import convert_tokenizer
from tokenizers import normalizers, pre_tokenizers
from transformers import AutoTokenizer

from in_process import diagnosis, runner, verdicts
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import DiagnosisError, diagnose, generate_reproducer, verify_fix
from tokenizer_probe.bench.saved import open_export
from tokenizer_probe.records import ProbeError


def export(model, folder, **flags):
    graphs = convert_tokenizer(AutoTokenizer.from_pretrained(model), with_detokenizer=True, **flags)
    for graph, name in zip(graphs, ("tokenizer", "detokenizer"), strict=True):
        openvino.save_model(graph, folder / f"openvino_{name}.xml")
    return str(folder / "openvino_tokenizer.xml")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(word_piece(), tmp_path_factory.mktemp("model"), pad_token="[PAD]", model_max_length=6)


def test_an_export_is_judged_by_its_recorded_flags(model, tmp_path):
    found = diagnosis(model, ["an owl"], exported=export(model, tmp_path, add_special_tokens=False))
    assert found.findings == [] and found.options.add_special_tokens is False
    assert any("add_special_tokens: false" in note.text for note in found.notes)


@pytest.mark.parametrize(
    ("flag", "made_with", "text"),
    [
        ("add_special_tokens", False, "owl"),
        ("skip_special_tokens", False, "owl"),
        ("truncation", True, "a b c d e f g"),
        ("use_max_padding", True, "owl"),
        ("clean_up_tokenization_spaces", True, "owl [UNK] ' s"),
    ],
)
def test_an_export_made_with_another_flag_is_usage(flag, made_with, text, tmp_path):
    tokenizer = word_piece()
    tokenizer = type(tokenizer).from_str(tokenizer.to_str().replace('"##ing"', '"\'"'))
    model = save(tokenizer, tmp_path / "model", pad_token="[PAD]", model_max_length=6)
    exported = export(model, tmp_path, **{flag: made_with})
    (finding,) = diagnosis(model, [text], exported=exported, **{flag: not made_with}).findings
    assert finding.location == "usage" and flag in finding.workaround


def test_an_export_that_pads_on_the_other_side_is_usage(model, tmp_path):
    left = save(word_piece(), tmp_path / "left", pad_token="[PAD]", model_max_length=6, padding_side="left")
    (finding,) = diagnosis(model, ["owl"], exported=export(left, tmp_path, use_max_padding=True)).findings
    assert finding.location == "usage" and "padding_side" in finding.workaround


def test_a_stale_export_blames_no_layer_and_exporting_again_fixes_it(here, tmp_path):
    model = save(byte_level(), tmp_path / "model")
    export(model, tmp_path)
    save(byte_level(normalizer=normalizers.Lowercase()), model)
    saved = tmp_path / "report.json"
    report = diagnose(model, texts=["an Owl"], exported=str(tmp_path), save_to=saved, **here)
    assert [finding.location for finding in report.findings] == ["export"] and "stale" in report.findings[0].why
    assert (report.root_cause_location, report.suggested_fix_skill) == ("none", "none")
    assert report.description.startswith("The export is out of date (location: export)")
    assert generate_reproducer(report=saved).reproduces
    export(model, tmp_path)
    assert verify_fix(saved).fixed
    (tmp_path / "script.py").write_text(report.findings[0].reproducer)
    (tmp_path / "openvino_tokenizer.xml").unlink()
    assert subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True).returncode == 2


def test_another_tokenizers_export_is_told_from_a_stale_one(model, tmp_path):
    (finding,) = diagnosis(model, ["owl"], exported=export(save(byte_level(), tmp_path / "other"), tmp_path)).findings
    assert finding.location == "export" and "another tokenizer" in finding.why


def test_a_fault_that_a_fresh_conversion_shares_is_the_converters(tmp_path):
    model = save(byte_level(normalizer=normalizers.Lowercase()), tmp_path / "model")
    assert verdicts(diagnosis(model, ["ς"], exported=export(model, tmp_path)).findings) == [("normalization", "python")]


def test_a_missing_or_truncated_export_is_an_error(model, here, tmp_path):
    with pytest.raises(DiagnosisError, match="the exporter skipped the tokenizer"):
        diagnose(model, exported=str(tmp_path), **here)
    exported = export(model, tmp_path)
    for name, message in (("tokenizer.bin", "truncated"), ("tokenizer.xml", "damaged")):
        path = tmp_path / f"openvino_{name}"
        path.write_bytes(path.read_bytes()[:100])
        with pytest.raises(ProbeError, match=message):
            diagnosis(model, ["owl"], exported=exported)


def test_a_mangled_export_opens_or_is_refused_with_a_message(model, tmp_path):
    path = Path(export(model, tmp_path))
    whole, chooser, refused = path.read_bytes(), random.Random(0), 0
    for number in range(60):
        mangled = bytearray(whole)
        for _ in range(chooser.randint(1, 3)):
            mangled[chooser.randrange(len(whole))] = chooser.choice(b'09x-"<\xff')
        copy = tmp_path / f"{number}.xml"
        copy.write_bytes(mangled)
        copy.with_suffix(".bin").symlink_to(path.with_suffix(".bin"))
        try:
            open_export(runner(), copy, with_detokenizer=False)
        except ProbeError as error:
            refused += 1
            assert "again" in str(error) or "Pass" in str(error)
    assert refused > 20


def test_a_flag_that_avoids_a_fault_is_offered_once_tried(tmp_path):
    tokenizer = word_piece()
    tokenizer = type(tokenizer).from_str(tokenizer.to_str().replace('"##ing"', '"\\\\"'))
    (finding,) = diagnosis(save(tokenizer, tmp_path, clean_up_tokenization_spaces=True), ["a \\"]).findings
    assert finding.source.symbol.endswith("clean_up_tokenization_spaces")
    assert "clean_up_tokenization_spaces=False" in finding.workaround


def test_a_class_that_rebuilds_the_pipeline_is_noted_with_an_input(tmp_path):
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    folder = save(byte_level(pre_tokenizer=pre_tokenizers.Sequence(steps)), tmp_path, tokenizer_class="GPT2Tokenizer")
    found = diagnosis(folder, ["owl"])
    assert found.loading.chosen_by == 'tokenizer_class in tokenizer_config.json, "GPT2Tokenizer"'
    assert (found.loading.backend, found.loading.conversion_path) == ("tokenizers", "fast")
    assert "the file has Digits, ByteLevel" in found.notes[0].text and "12" in found.notes[0].text


def test_a_class_that_the_converter_cannot_take_is_an_unsupported_type(here, tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "A": 5}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "Wav2Vec2CTCTokenizer"}))
    report = diagnose(str(tmp_path), **here)
    assert (report.status, report.unsupported_types) == ("diverges", ["Wav2Vec2CTCTokenizer"])
