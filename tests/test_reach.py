"""The parts of a search that tiny tokenizers and the tests' few languages would leave out."""

import itertools
import string

from openvino_tokenizers.hf_parser import RegexNormalizationStep
from openvino_tokenizers.hf_parser import TransformersTokenizerPipelineParser as Parser
from tokenizers import Regex, normalizers, processors

from conftest import DEFAULT_SPEAKERS
from in_process import diagnosis, session_for
from tiny import byte_level, save
from tokenizer_diagnostics import diagnose
from tokenizer_diagnostics.inputs import real_text
from tokenizer_probe.converter import digests, shortcuts


def inputs(report):
    return {check.name: check.inputs for check in report.checked}


def test_deep_without_texts_finds_a_fault_on_one_rare_character(tmp_path, monkeypatch):
    # No step of the original names the character, so only the sweep of Unicode can lead to it.
    monkeypatch.setitem(Parser.normalizers_map, "Strip", lambda _: RegexNormalizationStep("\ua996", "_"))
    folder = save(byte_level(normalizer=normalizers.Strip(left=False, right=False)), tmp_path)
    deep = diagnosis(folder, plan={"depth": "deep"})
    assert ["\ua996"] in [finding.texts for finding in deep.findings + deep.other_findings]
    assert inputs(deep)["every_id"] == 262


def test_a_large_vocabulary_is_sampled_and_its_unmerged_entry_is_among_the_sample(tmp_path, here):
    pairs = [*itertools.product(string.ascii_letters + string.digits, repeat=2)]
    # The merge of "p" and "q" comes first, so the one that makes "pqr" never applies.
    tokenizer = byte_level(merges=[*pairs, ("aa", "b"), ("p", "qr"), ("aa", "c")])
    tokenizer.model.ignore_merges = True
    report = diagnose(save(tokenizer, tmp_path), **here)
    assert tokenizer.get_vocab_size() > 4000 and 0 < inputs(report)["vocabulary_ids"] < 500
    assert ["pqr"] in [finding.texts for finding in report.findings + report.other_findings]


def test_a_large_vocabulary_converts_to_the_same_graphs_with_the_converters_helpers_kept(tmp_path, monkeypatch):
    letters = string.ascii_letters
    pairs = [*itertools.product(letters, repeat=2)]
    tokenizer = byte_level(merges=pairs + [(left + right, last) for left, right in pairs for last in "aeioustn"])
    end = ("<end>", tokenizer.token_to_id("<end>"))
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", "$A <end> $B", special_tokens=[end])
    folder = save(tokenizer, tmp_path)
    assert tokenizer.get_vocab_size() > shortcuts._FEWEST_ENTRIES

    def converted():
        session = session_for(folder)
        variants = ({}, {"add_special_tokens": False}, {"truncation": True, "max_length": 8})
        graphs = [session.bench(**changes).graphs for changes in variants]
        return [(digests.of_graphs([each]), each.encoder.rt_info) for each in graphs]

    kept = converted()
    monkeypatch.setattr(shortcuts, "_FEWEST_ENTRIES", 10**9)
    assert kept == converted() and len({digest for digest, _ in kept}) == 3


def test_the_default_languages_show_a_fault_in_one_script(tmp_path, monkeypatch, here):
    monkeypatch.setattr(real_text, "_MANY_SPEAKERS", DEFAULT_SPEAKERS)
    assert len(real_text.real_text()) > 100
    folder = save(byte_level(normalizer=normalizers.Replace(Regex("[ក-អ]"), "$0")), tmp_path)
    (finding,) = diagnose(folder, **here).findings
    assert finding.found_in == "ordinary" and "Khmer" in repr(finding.impact)
