"""Exports are examined as they are shipped."""

import json
import subprocess
import sys
from pathlib import Path

import openvino
from openvino_tokenizers import convert_tokenizer
from tokenizers import Tokenizer, decoders, models
from transformers import AutoTokenizer

from in_process import diagnosis, verdicts
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import diagnose


def export(folder, target, **flags):
    graphs = convert_tokenizer(AutoTokenizer.from_pretrained(folder), with_detokenizer=True, **flags)
    for graph, name in zip(graphs, ("tokenizer", "detokenizer"), strict=True):
        openvino.save_model(graph, Path(target, f"openvino_{name}.xml"))
    return str(Path(target, "openvino_tokenizer.xml"))


def test_scores_that_the_command_rounds_are_the_commands_fault_and_not_staleness(tmp_path):
    scores = [("<unk>", 0.0), ("a", -5.001), ("b", -5.001), ("ab", -10.0015), ("c", -4.9985), ("ac", -10.003)]
    scores += [("d", -5.0021), ("e", -4.9982), ("de", -10.0001), ("f", -5.0019), ("g", -5.0019), ("fg", -10.003)]
    scores += [("h", -5.0022), ("i", -5.0022), ("hi", -10.0041), ("j", -5.0018), ("k", -5.0018), ("jk", -10.0041)]
    tokenizer = Tokenizer(models.Unigram([*scores, ("l", -5.0025), ("m", -5.0), ("lm", -10.0035)], 0))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(["<unk>"])
    folder, texts = save(tokenizer, tmp_path / "model"), ["ab", "ac", "de", "fg", "hi", "jk", "lm"]
    command = [Path(sys.executable).with_name("convert_tokenizer"), folder, "-o", tmp_path, "--with-detokenizer"]
    subprocess.run(command, check=True, capture_output=True)
    for exported in (str(tmp_path / "openvino_tokenizer.xml"), None):
        (finding,) = diagnosis(folder, texts, exported=exported).findings
        assert (finding.location, finding.evidence) == ("python", "proven")
        assert "cli" in finding.source.file and "compress_to_fp16=False" in finding.workaround


def test_a_stored_template_that_is_not_the_models_is_the_exports_fault(tmp_path):
    folder = save(byte_level(), tmp_path / "model", chat_template="{{ messages[0].content }}")
    exported = export(folder, tmp_path / "export")
    save(byte_level(), folder, chat_template="> {{ messages[0].content }}")
    narrow = {"categories": ("english",)}
    (finding,) = diagnosis(folder, plan=narrow, exported=exported).findings
    assert (finding.location, finding.evidence) == ("export", "proven") and "chat_template" in finding.why
    # An exporter stores the processor's template in place of the tokenizer's.
    (Path(folder) / "chat_template.json").write_text(json.dumps({"chat_template": "{{ messages[0].content }}"}))
    assert diagnosis(folder, plan=narrow, exported=exported).findings == []


def test_a_pair_on_an_export_with_one_input_is_usage(tmp_path):
    folder = save(word_piece(), tmp_path)
    found = diagnosis(folder, plan={"pairs": (("an", "owl"),)}, exported=export(folder, tmp_path))
    assert verdicts(found.findings) == [("post_processing", "usage")] and "number_of_inputs" in found.findings[0].why
    assert found.findings[0].workaround.startswith("For GenAI, keep the export")
    # Beside a model, it is GenAI that is asked.
    (tmp_path / "openvino_model.xml").write_text("<net/>")
    served = diagnosis(folder, plan={"pairs": (("an", "owl"),)}, exported=str(tmp_path / "openvino_tokenizer.xml"))
    assert (
        not served.findings
        and not served.verdict.gaps
        and "adds a graph's second input" in " ".join(note.text for note in served.notes)
    )


def test_a_model_folder_that_holds_graphs_is_examined_as_an_export(tmp_path, here):
    export(save(byte_level(merges=(("a", "n"),)), tmp_path), tmp_path)
    report = diagnose(save(byte_level(), tmp_path), texts=["an owl"], **here)
    assert {finding.location for finding in report.findings} == {"export"}
