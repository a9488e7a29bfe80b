"""An export with a model is run in its real pipeline. GenAI itself, on the tiny weights, checks what we say of it."""

import json
import sys

import numpy as np
import openvino_genai
import pytest
from tokenizers import decoders, normalizers

from in_process import diagnosis, session_for
from test_exports import export
from tiny import byte_level, save
from tiny_models import END, embedder, generator, reranker, text_encoder
from tokenizer_diagnostics import audit, diagnose, repair
from tokenizer_probe.bench.pipeline import PipelineBench
from tokenizer_probe.blame import explain
from tokenizer_probe.records import Case
from tokenizer_probe.templates.requests import SAMPLES, as_case

HERE = {"model_id": "model", "exported": "export", "venv": sys.executable}


def found_in(folder, graphs, texts=None, **options):
    return diagnosis(folder / "model", texts, exported=str(graphs / "openvino_tokenizer.xml"), **options)


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (generator, ["LLMPipeline", "LLMPipeline streaming", "LLMPipeline on chats"]),
        (embedder, ["TextEmbeddingPipeline", "TextEmbeddingPipeline in batches"]),
        (reranker, ["TextRerankPipeline"]),
        (text_encoder, ["CLIPTextModel"]),
    ],
)
def test_a_sound_export_passes_in_its_pipeline_without_its_weights(tmp_path, build, names):
    graphs = build(tmp_path)
    for weights in tmp_path.glob("*/openvino_model.bin"):
        weights.unlink()
    found = found_in(tmp_path, graphs)
    assert found.verdict.passed, [each.why for each in found.findings]
    assert all(next(check for check in found.checked if check.name == name).inputs for name in names)


def test_a_pipeline_that_takes_no_stand_in_blames_nobody_and_the_result_says_so(tmp_path):
    graphs = generator(tmp_path)
    (graphs / "openvino_model.xml").write_text(
        '<net><layers><layer id="0" name="beam_idx" type="Parameter"/></layers></net>'
    )
    found = found_in(tmp_path, graphs, ["an owl"])
    assert found.verdict.passed and any("No pipeline was run" in note.text for note in found.notes)


def test_the_limit_is_that_of_sentence_transformers_and_repair_sets_it(tmp_path):
    embedder(tmp_path)
    (tmp_path / "model/sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 20}))
    long, start = "a fox in a box, " * 9, "a fox in a box, a "
    (tmp_path / "rows.txt").write_text(f"{long}\nowl\n")
    audited = audit(data="rows.txt", workspace=tmp_path, **HERE)
    assert [(each.signature, each.failed) for each in audited.causes] == [("export:length-limit", 1)]
    assert audit(data="rows.txt", max_length=64, workspace=tmp_path, **HERE).passed

    assert "20 ids" in repair(output="mended", workspace=tmp_path, **HERE).repairs[-1].did
    pipeline = openvino_genai.TextEmbeddingPipeline(tmp_path / "mended", "CPU")
    assert np.allclose(pipeline.embed_query(long), pipeline.embed_query(start))
    assert diagnose("mended", texts=[long], workspace=tmp_path, venv=sys.executable).status == "match"


def test_a_graph_that_also_truncates_when_called_directly_is_not_called_stale(tmp_path):
    graphs = embedder(tmp_path, limit=16, truncation=True)
    (finding,) = found_in(tmp_path, graphs, ["a fox in a box, " * 3]).findings
    assert (finding.signature, finding.evidence) == ("export:length-limit", "proven") and "16 ids" in finding.why


def test_a_text_past_the_limit_is_shown_from_its_start_to_where_it_fails(tmp_path):
    text = "an owl, a fox in a box, and a heron by the weir"
    (finding,) = found_in(tmp_path, embedder(tmp_path, limit=16), [text]).findings
    (shown,) = finding.texts
    assert text.startswith(shown) and len(shown) < len(text) / 2
    assert found_in(tmp_path, tmp_path / "export", [shown[:-1]]).verdict.passed


def test_a_model_that_was_not_trained_to_chat_needs_no_template(tmp_path):
    graphs = generator(tmp_path, template=None, stop=END + 1)
    assert found_in(tmp_path, graphs, ["an owl"]).verdict.passed


def test_what_only_the_pipeline_gets_wrong_is_genais_with_a_way_round_that_was_tried(tmp_path, monkeypatch):
    session = session_for(tmp_path / "model", str(generator(tmp_path) / "openvino_tokenizer.xml"))
    sound = PipelineBench._run

    def with_one_more_id(bench, given):
        """A planted fault in the default back end."""
        fed = sound(bench, given)
        return fed if bench.options.other_back_end else {"input_ids": [[END, *fed["input_ids"][0]]]}

    monkeypatch.setattr(PipelineBench, "_run", with_one_more_id)
    bench, case = session.pipeline_bench(chat=True), as_case(SAMPLES["plain text"][0])
    (fault,) = explain(session, bench, bench.check(case))
    assert (fault.layer, fault.kind.way, fault.kind.other_back_end_agrees) == ("genai", "chat", True)


def test_a_fault_that_the_bare_tokenizer_has_too_is_traced_to_the_converter(tmp_path):
    graphs = embedder(tmp_path, parts={"normalizer": normalizers.Replace("o.", "_")})
    session = session_for(tmp_path / "model", str(graphs / "openvino_tokenizer.xml"))
    bench = session.pipeline_bench()
    faults = explain(session, bench, bench.check(Case(("an owl",))))
    assert [(fault.layer, fault.stage) for fault in faults] == [("python", "normalization")]


def test_indented_code_is_streamed(tmp_path):
    """A detokenizer that drops a text's first space drops one from each line that the streamer starts afresh."""
    strips = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", 1, 0)])
    model = save(byte_level(decoder=strips), tmp_path / "model")
    found = diagnosis(model, exported=export(model, tmp_path))
    assert "genai:stream:genai-differs:decoding" in [each.signature for each in found.findings]
