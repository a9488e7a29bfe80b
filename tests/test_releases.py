"""Other releases of the converter, and OpenVINO GenAI, each really installed."""

import json
import string
import subprocess
import sys

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import trained
import venvs
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import check_normalization, diagnose, generate_reproducer, inspect_maps, trace, verify_fix

pytestmark = pytest.mark.environments

OLDEST = "openvino-tokenizers==2024.4.0.0 openvino==2024.4.0 numpy==1.26.4"
TRANSFORMERS_4 = "transformers==4.44.2 tokenizers==0.19.1 huggingface-hub==0.36.2"
EXPORT = """
import sys, openvino, transformers, openvino_tokenizers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
graph = openvino_tokenizers.convert_tokenizer(tokenizer, add_special_tokens=sys.argv[3] == "on")
openvino.save_model(graph, sys.argv[2] + "/openvino_tokenizer.xml")
"""


def environment(factory, requirements):
    folder = venvs.linked(factory.mktemp("release") / "venv", ["openvino_genai"], requirements.split())
    return {"venv": str(folder), "workspace": str(folder.parent)}


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    return environment(tmp_path_factory, f"{OLDEST} {TRANSFORMERS_4}")


def in_old_format(tokenizer, folder, **config):
    """tokenizers before 0.20 reads each merge as one string."""
    save(tokenizer, folder, **config)
    document = json.loads(tokenizer.to_str())
    document["model"]["merges"] = [" ".join(merge) for merge in document["model"]["merges"]]
    (folder / "tokenizer.json").write_text(json.dumps(document))
    return str(folder)


def test_every_tool_works_on_the_oldest_release_and_upgrading_fixes_its_fault(oldest, tmp_path):
    model, saved = in_old_format(byte_level(normalizer=normalizers.Prepend("> ")), tmp_path), tmp_path / "report.json"
    report = diagnose(model, texts=["owl<end>", "\nheron"], save_to=saved, **oldest)
    assert report.environment.versions["openvino-tokenizers"] == "2024.4.0.0"
    assert ("normalization", ["\n"]) in [(finding.stage, finding.texts) for finding in report.findings]
    assert check_normalization(model, texts=["\nheron"], **oldest).normalization_failures == 1
    assert inspect_maps(model, **oldest).mapping[0].ov_steps == ["RegexNormalizationStep"]
    assert trace(model, "\nheron", **oldest).diverges_at == "normalization"
    assert generate_reproducer(report=saved).reproduces
    upgraded = verify_fix(saved, venv=sys.executable)
    assert [each.fate for each in upgraded.findings] == ["fixed"] and not upgraded.untested_lines
    # A later release may have broken something else.
    assert upgraded.fixed == (not upgraded.regressions)


def test_an_old_export_records_no_flags_so_they_are_found_by_trying(oldest, here, tmp_path):
    template = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 261)])
    model = in_old_format(byte_level(post_processor=template), tmp_path / "model")
    subprocess.run([venvs.python(oldest["venv"]), "-c", EXPORT, model, tmp_path, "off"], check=True)
    report = diagnose(model, texts=["an owl"], exported=str(tmp_path), **here)
    assert [finding.location for finding in report.findings] == ["usage"]
    assert "add_special_tokens" in report.findings[0].workaround and report.suggested_fix_skill == "none"


def test_an_old_export_with_a_fault_that_was_since_fixed_is_stale(oldest, here, tmp_path):
    model = save(word_piece(), tmp_path / "model")
    subprocess.run([venvs.python(oldest["venv"]), "-c", EXPORT, model, tmp_path, "on"], check=True)
    (finding,) = diagnose(model, texts=["an owl", "a[SEP]"], exported=str(tmp_path), **here).findings
    assert (finding.location, finding.texts) == ("export", ["[SEP]"]) and "stale" in finding.why


def test_slow_and_fast_classes_that_disagree_are_noted_and_so_is_native_sentencepiece(oldest, tmp_path):
    trained.sentencepiece_model(tmp_path / "spiece.model")
    (tmp_path / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "T5Tokenizer", "extra_ids": 0, "legacy": true}'
    )
    report = diagnose(str(tmp_path), texts=["le cafe\u0301\u0323", "the"], **oldest)
    assert (report.original.backend, report.original.conversion_path) == ("tokenizers", "sentencepiece")
    assert any("slow and fast classes disagree" in note for note in report.notes)
    assert any("native SentencePiece sides with OpenVINO" in note for note in report.notes)


def test_a_failure_that_needs_an_earlier_input_lists_both(tmp_path_factory, tmp_path):
    release = environment(tmp_path_factory, "openvino-tokenizers==2026.2.1.0 openvino==2026.2.1")
    merges = [("+", "+"), *((letter, "+") for letter in string.ascii_lowercase)]
    tokens = ["<unk>", "+", *string.ascii_lowercase, *map("".join, merges)]
    tokenizer = Tokenizer(
        models.BPE({token: index for index, token in enumerate(tokens)}, merges, end_of_word_suffix="+")
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split(" ", "removed"), decoders.Fuse()
    tokenizer.add_special_tokens(["<unk>"])
    model = save(tokenizer, tmp_path)
    options = {"with_detokenizer": False, **release}
    (finding,) = diagnose(model, texts=["elm", "oak", "ash", "oak+"], **options).findings
    assert (finding.location, finding.ov_op, finding.texts) == ("cpp", "BPETokenizer", ["oak", "oak+"])
    # The warm worker does not carry the op's memory into the next call.
    assert diagnose(model, texts=["oak+"], **options).status == "match"


def test_a_fault_that_shows_only_through_genai_is_told_from_the_graphs(tmp_path_factory, tmp_path):
    release = environment(tmp_path_factory, "openvino-genai==2026.4.1.0")
    template = "{% for m in messages %}{{ m.content | wordwrap(3) }}{% endfor %}"
    model, saved = save(byte_level(), tmp_path, eos_token="<end>", chat_template=template), tmp_path / "report.json"
    report = diagnose(model, texts=["an owl", "two owls"], failure_types=["genai"], save_to=saved, **release)
    assert [(each.location, each.options) for each in report.findings] == [("genai", {"genai": "chat"})]
    ran = {check.name for check in report.checked if check.inputs}
    assert {"genai", "genai_streamer", "genai_left_padding", "genai_pairs"} <= ran
    assert generate_reproducer(report=saved).reproduces

    sound = save(byte_level(), tmp_path / "sound", eos_token="<end>")
    report = diagnose(sound, checker_output="[6/6] Testing padding\n  Case: batch/max_length=32\n", **release)
    assert (report.reported_failure, report.root_cause_location) == ("reproduced", "none")
    assert "truncation=True" in report.findings[0].why
