"""An export is examined as GenAI will run it: with its model, its generation config and its stored settings."""

import json
import shlex
import struct
import subprocess
import sys
from pathlib import Path

import openvino
import pytest
from openvino_tokenizers import convert_tokenizer
from tokenizers import normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

import trained
import venvs
from in_process import diagnosis
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, trace

TEXTS = ["an owl", "two owls at dusk"]
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<done>\n{% endfor %}"
END, DONE = 261, 262
GENERATING = '<net><layers><layer id="0" name="beam_idx" type="Parameter"/></layers></net>'


def chat_model(folder, **config):
    settings = {"eos_token": "<end>", "pad_token": "<end>", "chat_template": TEMPLATE}
    return save(byte_level(special=("<end>", "<done>")), folder, **settings | config)


def export(model, target, side="right", files=(), **flags):
    tokenizer = AutoTokenizer.from_pretrained(model, padding_side=side, truncation_side=side)
    graphs = convert_tokenizer(tokenizer, with_detokenizer=True, **flags)
    for graph, name in zip(graphs, ("tokenizer", "detokenizer"), strict=True):
        openvino.save_model(graph, Path(target, f"openvino_{name}.xml"))
    for name, content in dict(files).items():
        Path(target, name).write_text(content if isinstance(content, str) else json.dumps(content))
    return str(Path(target, "openvino_tokenizer.xml"))


def faults(model, exported, **options):
    found = diagnosis(model, TEXTS, exported=exported, **options)
    assert not found.verdict.gaps
    return {each.signature: each for each in found.findings + ([] if exported else found.other_findings)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return chat_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize(
    ("config", "stops"),
    [
        ({"eos_token_id": END}, False),
        ({"eos_token_id": [END, DONE]}, True),
        ({"eos_token_id": DONE}, True),
        (None, False),
    ],
)
def test_generation_must_stop_on_the_token_that_ends_a_turn(model, tmp_path, config, stops):
    files = {"openvino_model.xml": GENERATING} | ({"generation_config.json": config} if config else {})
    found = faults(model, export(model, tmp_path, "left", files))
    assert list(found) == ([] if stops else ["export:stop-id-missing"])
    assert stops or f"[{END}, {DONE}] in generation_config.json" in found["export:stop-id-missing"].workaround


def test_a_models_own_stop_ids_are_checked_before_it_is_exported(tmp_path):
    (Path(chat_model(tmp_path)) / "generation_config.json").write_text(json.dumps({"eos_token_id": END}))
    assert list(faults(tmp_path, None)) == ["original:stop-id-missing"]
    (tmp_path / "generation_config.json").write_text("{")
    assert list(faults(tmp_path, None)) == ["original:genai-cannot-load"]


CAUSAL = {"config.json": {"architectures": ["OwlForCausalLM"]}}


@pytest.mark.parametrize(
    ("files", "side", "asked", "wanted"),
    [
        (CAUSAL, "left", None, None),
        (CAUSAL, "right", None, "left"),
        (CAUSAL, "right", "right", None),
        ({"openvino_model.xml": GENERATING}, "right", None, "left"),
        # The same class, exported for its embeddings.
        (CAUSAL | {"openvino_model.xml": "<net/>"}, "left", None, "right"),
        ({"config.json": {"architectures": ["OwlModel"]}}, "right", "left", "left"),
    ],
)
def test_the_side_to_pad_on_follows_from_the_folder(tmp_path, files, side, asked, wanted):
    # With no padding token, no batch is compared, so the side must be seen without one.
    model = save(byte_level(), tmp_path / "model")
    found = faults(model, export(model, tmp_path, side, files), padding_side=asked)
    assert list(found) == (["usage:padding_side:flag-differs"] if wanted else [])
    assert all(f"padding on the {wanted}" in each.workaround for each in found.values())


def test_an_export_is_run_through_genai_by_default_and_left_truncation_is_accepted(model, tmp_path):
    exported = export(model, tmp_path, "left", CAUSAL, truncation=True, max_length=4)
    found = diagnosis(model, TEXTS, exported=exported)
    assert not found.findings + found.other_findings
    assert {"genai", "genai_streamer", "genai_batches"} <= {each.name for each in found.checked if each.inputs}
    assert any("GenAI" in note.text and "the examined environment's" in note.text for note in found.notes)


def test_an_export_that_only_genai_cannot_use_does_not_pass_and_is_not_stale(model, tmp_path):
    (finding,) = faults(model, export(model, tmp_path, detokenizer_input_type=openvino.Type.i32)).values()
    assert finding.location == "usage" and "detokenizer_input_type" in finding.why


def test_our_genai_stands_in_and_nobody_is_sent_back_to_a_checker(model, tmp_path):
    venv = venvs.linked(tmp_path / "venv", without=["openvino_genai"])
    export(model, tmp_path)
    report = diagnose(model, texts=TEXTS, exported=str(tmp_path), failure_types=["genai"], venv=str(venv))
    assert any(check.name == "genai_streamer" and check.inputs for check in report.checked)
    assert "our own" in " ".join(report.notes)
    # It is not the GenAI in which the failure was seen.
    assert report.status == "inconclusive" and "checker" not in report.next_step + report.description


def test_a_generating_export_needs_its_detokenizer(tmp_path):
    model = save(byte_level(), tmp_path / "model")
    exported = export(model, tmp_path, "left", {"openvino_model.xml": GENERATING})
    (tmp_path / "openvino_detokenizer.xml").unlink()
    assert "--left-padding" in faults(model, exported)["export:detokenizer-missing"].workaround


def test_a_named_template_that_has_changed_is_stale(tmp_path):
    def with_tools(text):
        named = [{"name": "default", "template": TEMPLATE}, {"name": "tool_use", "template": text + TEMPLATE}]
        return chat_model(tmp_path / "model", chat_template=named)

    exported = export(with_tools("Tools. "), tmp_path)
    assert not faults(with_tools("Tools. "), exported)
    assert "export:chat_template:stored-setting-is-old" in faults(with_tools("Use tools. "), exported)


def test_a_fresh_export_is_never_stale(tmp_path):
    model = save(word_piece(), tmp_path / "model", pad_token="[PAD]")
    exported = export(model, tmp_path / "pairs", truncation=True, max_length=8, number_of_inputs=2)
    found = diagnosis(model, ["a b c d e f g h i"], exported=exported).findings
    assert found and all(each.location in ("python", "cpp") for each in found)
    # --max-padding 16 records no length.
    short = save(word_piece(), tmp_path / "short", pad_token="[PAD]", model_max_length=16)
    assert not faults(model, export(short, tmp_path / "padded", use_max_padding=True))


def test_a_folder_with_a_model_and_no_graph_passes_in_no_tool(tmp_path, here):
    folder = chat_model(tmp_path / "a model")
    Path(folder, "openvino_model.xml").write_text(GENERATING)
    (tmp_path / "rows.txt").write_text("an owl\n")
    for call in (lambda: trace(folder, text="a", **here), lambda: audit(folder, data=tmp_path / "rows.txt", **here)):
        with pytest.raises(DiagnosisError, match="no tokenizer graph"):
            call()
    with pytest.raises(DiagnosisError, match="--with-detokenizer --left-padding") as raised:
        diagnose(folder, **here)
    assert shlex.split(str(raised.value).split("`")[1])[1] == folder
    save(byte_level(pre_tokenizer=pre_tokenizers.UnicodeScripts()), folder)
    with pytest.raises(DiagnosisError, match=r"fails here too.*UnicodeScripts"):
        diagnose(folder, **here)


def class_that_ignores_its_file(folder):
    """The export follows the file, which lower-cases. The class builds a pipeline that does not."""
    tokenizer = byte_level(normalizer=normalizers.Replace("O", "o"))
    export(save(tokenizer, folder), folder)
    return save(tokenizer, folder, tokenizer_class="GPT2Tokenizer", unk_token="<end>", bos_token=None, eos_token=None)


def test_an_export_that_follows_the_file_puts_the_reference_in_doubt(tmp_path, here):
    report = diagnose(class_that_ignores_its_file(tmp_path), texts=["an Owl"], **here)
    assert report.status == "inconclusive" and [each.location for each in report.findings] == ["original"]
    assert "in doubt" in report.description and "original model" in report.next_step


def test_a_class_that_edits_decoded_text_leaves_no_doubt_about_its_file(tmp_path, here):
    """Whisper's class drops timestamps from the text. It loads its file as it stands."""
    special = ("<end>", "<|startoftranscript|>", "<|notimestamps|>", "<|startofprev|>")
    names = dict.fromkeys(("unk_token", "bos_token", "eos_token", "pad_token"), "<end>")
    model = save(byte_level(special=special), tmp_path / "model", tokenizer_class="WhisperTokenizer", **names)
    export(model, tmp_path / "export")
    report = diagnose(model, exported=str(tmp_path / "export"), texts=["owl<|1.50|>"], **here)
    assert report.status == "diverges"
    assert [each.signature for each in report.findings] == ["python:WhisperTokenizer:class-changes-text"]


def write_gguf(path, model):
    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    def array(kind, items):
        return struct.pack("<IIQ", 9, kind, len(items)) + b"".join(items)

    document = json.loads(Path(model, "tokenizer.json").read_text())
    tokens = [*document["model"]["vocab"], *(each["content"] for each in document["added_tokens"])]
    settings = {
        "model": struct.pack("<I", 8) + text("gpt2"),
        "pre": struct.pack("<I", 8) + text("smollm"),
        "tokens": array(8, [*map(text, tokens)]),
        "token_type": array(5, [struct.pack("<i", 3 if index >= END else 1) for index in range(len(tokens))]),
        "merges": array(8, [text(" ".join(pair)) for pair in document["model"]["merges"]]),
        "eos_token_id": struct.pack("<II", 4, END),
    }
    head = b"GGUF" + struct.pack("<IQQ", 3, 0, len(settings))
    path.write_bytes(
        head + b"".join(text(f"tokenizer.ggml.{key}") + value for key, value in settings.items()) + bytes(64)
    )


def test_a_gguf_file_is_loaded_through_genai_and_its_faults_are_genais(tmp_path, here):
    frame = processors.TemplateProcessing(single="<end> $A", special_tokens=[("<end>", END)])
    model = save(byte_level(post_processor=frame), tmp_path / "model", eos_token="<end>")
    write_gguf(tmp_path / "model.gguf", model)
    report = diagnose(model, texts=["an owl 12"], exported=str(tmp_path / "model.gguf"), **here)
    found = {each.signature: each for each in report.findings}
    assert set(found) == {"genai:frame:built-from-gguf", "genai:ids:built-from-gguf"}
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model", "model.gguf"]
    script = found["genai:ids:built-from-gguf"].reproducer
    assert "MISMATCH" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(DiagnosisError, match="builds no tokenizer from the GGUF"):
        diagnose(model, exported=str(tmp_path / "model.gguf"), **here)


def test_a_sentencepiece_file_whose_ids_are_not_the_models_does_not_pass(tmp_path, here):
    import sentencepiece

    file = trained.sentencepiece_model(tmp_path / "source.spm")
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(file))
    (tmp_path / "vocab.json").write_text(
        json.dumps({pieces.id_to_piece(each): each + 1 for each in range(len(pieces))})
    )
    report = diagnose(str(file), texts=["owl"], **here)
    assert report.status == "diverges" and "vocab.json" in report.description


BARE_CLASS = """
import tiktoken
from transformers import PreTrainedTokenizerBase

class Bare(PreTrainedTokenizerBase):
    def __init__(self, **settings):
        ranks = {bytes([byte]): byte for byte in range(256)}
        self.ranks = tiktoken.Encoding("bytes", pat_str=".", mergeable_ranks=ranks, special_tokens={})
        super().__init__()

    @classmethod
    def from_pretrained(cls, *names, **settings):
        return cls()
"""


def test_a_class_that_the_converter_refuses_is_a_finding_whatever_it_lacks(tmp_path, here):
    (tmp_path / "bare.py").write_text(BARE_CLASS)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"auto_map": {"AutoTokenizer": ["bare.Bare", None]}}))
    (finding,) = diagnose(str(tmp_path), trust_remote_code=True, **here).findings
    assert (finding.location, finding.source.symbol) == ("python", "is_tiktoken_model")
