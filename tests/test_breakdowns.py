"""Conversions that give no usable graph, though the converter raises nothing or raises far from the cause."""

from openvino_tokenizers import hf_parser, tokenizer_transformations
from tokenizers import normalizers, processors

from in_process import diagnosis, session_for
from tiny import byte_level, planted, save
from tokenizer_diagnostics import diagnose


def test_a_graph_that_silently_has_one_input_is_a_finding(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenizer_transformations.ModifyCombineSegmentsForPairInput, "run_on_model", lambda *_: False)
    frame = processors.TemplateProcessing(single="$A <end>", pair="$A <end> $B <end>", special_tokens=[("<end>", 261)])
    found = diagnosis(save(byte_level(post_processor=frame), tmp_path), ["owl"], {"pairs": [("an", "owl")]})
    (finding,) = found.findings
    assert (finding.signature, finding.evidence) == ("python:second-input-missing", "proven")
    assert finding.source.file.endswith("tokenizer_transformations.py")


def test_the_source_of_an_error_is_the_function_that_made_the_bad_value(tmp_path, monkeypatch, here):
    with (planted(monkeypatch, tmp_path) / "hf_parser.py").open("a", encoding="utf-8") as file:
        file.write("\ndef forgetful(step_dict):\n    return RegexNormalizationStep('^', None)\n")
        file.write("TransformersTokenizerPipelineParser.normalizers_map['Prepend'] = forgetful\n")
    folder = save(byte_level(normalizer=normalizers.Prepend("x")), tmp_path / "model")
    (finding,) = diagnose(folder, texts=["owl"], **here).findings
    assert finding.source.symbol == "forgetful" and "replace_term=None" in finding.why


def test_a_graph_that_cannot_be_saved_is_the_converters_fault(tmp_path, monkeypatch):
    build = hf_parser.TokenizerPipeline.get_tokenizer_ov_subgraph

    def spoiled(pipeline):
        model = build(pipeline)
        next(node for node in model.get_ops() if node.get_type_name() == "RegexSplit").set_attribute("behaviour", "?")
        return model

    monkeypatch.setattr(hf_parser.TokenizerPipeline, "get_tokenizer_ov_subgraph", spoiled)
    (finding,) = diagnosis(save(byte_level(), tmp_path), ["owl"]).findings
    assert (finding.location, finding.symptom) == ("python", "conversion_error")


def test_a_pattern_that_is_dropped_for_its_size_is_not_a_matter_of_dialect(tmp_path):
    dialect = session_for(save(byte_level(), tmp_path)).ops.dialect
    large, invalid = "(?:(?:wren|rook){60000}){60000}|q", "(?:wren|rook){70000}|q"
    assert dialect.is_too_large(large) and not dialect.refuses(large)
    assert dialect.refuses(invalid) and not dialect.is_too_large("(?:wren|rook){20}|q")
