"""`proven` and `match` are earned, and each kind of verdict says what it should."""

import numpy as np
import openvino_tokenizers.tokenizer_pipeline as pipeline
import pytest
from openvino import opset13
from openvino_tokenizers.hf_parser import TransformersTokenizerPipelineParser as Parser
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

from in_process import diagnosis, session_for, verdicts
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import diagnose
from tokenizer_diagnostics.inputs.real_text import rarer_text, real_text
from tokenizer_probe.bench.observation import Comparison, Observation
from tokenizer_probe.blame.fault import prove
from tokenizer_probe.meanings import MEANINGS
from tokenizer_probe.meanings.decoding import ByteFallback
from tokenizer_probe.records import Case
from tokenizer_probe.search.attribution import Attribution
from tokenizer_probe.search.ledger import Ledger, Outcome
from tokenizer_probe.support.channel import Budget
from tokenizer_probe.support.charsmap import compile_charsmap
from tokenizer_probe.support.wording import visible


def bpe(tokens, merges=(), decoder=None, **settings):
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, list(merges), **settings))
    tokenizer.decoder = decoder or decoders.Fuse()
    tokenizer.add_special_tokens(["<end>"])
    return tokenizer


def ignoring_merges():
    return bpe(["e", "l", "k", "el", "lk", "elk"], [("l", "k"), ("e", "l"), ("el", "k")], ignore_merges=True)


def test_an_experiment_that_changes_nothing_proves_nothing():
    assert prove("uncompressed", [1], [1]) is None and prove("uncompressed", [1], [2])


def test_a_search_that_runs_out_of_time_is_not_a_match(tmp_path, here):
    report = diagnose(save(byte_level(), tmp_path), time_budget=0.001, **here)
    assert (report.status, report.exit_code()) == ("inconclusive", 2)
    assert "time budget" in report.description


def test_the_counts_and_the_rule_of_thumb_follow_the_findings(tmp_path, here):
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    splits = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), as_bytes])
    folder = save(byte_level(normalizer=normalizers.Replace("z.", "_"), pre_tokenizer=splits), tmp_path)
    report = diagnose(folder, texts=["zoo", "zen", "all.", "owl"], **here)
    counts = (report.normalization_failures, report.pre_tokenization_failures, report.full_pipeline_failures)
    assert counts == (2, 1, 3)
    assert (report.rule_of_thumb.rule, report.rule_of_thumb.location, report.rule_of_thumb.agrees) == (2, "cpp", False)
    assert report.description.startswith("2 of your inputs fail for this reason.")


def test_an_arguable_fault_is_not_proven(tmp_path):
    by_grapheme = normalizers.Precompiled(compile_charsmap({"o": "w"}))
    (finding,) = diagnosis(save(byte_level(normalizer=by_grapheme), tmp_path), ["o\u0301"]).findings
    assert (finding.location, finding.evidence, finding.proof) == ("cpp", "inferred", None)


def test_a_fault_that_no_experiment_explains_is_not_proven(tmp_path, monkeypatch):
    monkeypatch.delitem(MEANINGS, "BPETokenizer")
    (finding,) = diagnosis(save(ignoring_merges(), tmp_path), ["elk"]).findings
    assert (finding.evidence, finding.source_evidence) == ("inferred", "inferred") and "guess" in finding.why


def test_an_op_whose_error_reaches_no_output_is_not_blamed(tmp_path):
    """The marks are left out of order, and then stripped."""
    folder = save(byte_level(normalizer=normalizers.BertNormalizer(lowercase=True)), tmp_path)
    found = diagnosis(folder, ["a\u0301\u0323 ς"])
    assert verdicts(found.findings) == [("normalization", "python")]


def test_an_op_is_blamed_in_decoding(tmp_path):
    decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    (finding,) = diagnosis(save(bpe(["a", "<item>"], decoder=decoder), tmp_path), plan={"ids": ((1,),)}).findings
    assert (finding.stage, finding.location, finding.ov_op, finding.ids) == ("decoding", "cpp", "ByteFallback", [1])


def test_an_op_whose_error_a_later_decoder_erases_is_not_blamed(tmp_path, monkeypatch):
    """ByteFallback is held to a meaning that it breaks on "b". Replace takes its text for a pattern, and erases it."""
    monkeypatch.setattr(ByteFallback, "rewrite_bytes", lambda self, text: text.replace(b"b", b"c"))
    steps = [decoders.ByteFallback(), decoders.Replace("[^a]", ""), decoders.Fuse()]
    folder = save(bpe(["a", "b"], decoder=decoders.Sequence(steps)), tmp_path)
    assert verdicts(diagnosis(folder, plan={"ids": ((0, 1),)}).findings) == [("decoding", "python")]


def test_a_flag_that_is_misread_has_one_signature_whatever_else_the_token_has(tmp_path, monkeypatch):
    held = pipeline.SpecialToken
    monkeypatch.setattr(pipeline, "SpecialToken", lambda *given, **named: held(*given, **named | {"strip_right": True}))
    for number, flags in enumerate([{"normalized": False}, {"normalized": True, "lstrip": True}]):
        tokenizer = byte_level()
        tokenizer.add_tokens([AddedToken("<own>", **flags)])
        (finding,) = diagnosis(save(tokenizer, tmp_path / str(number)), ["<own> a"]).findings
        assert finding.signature == "python:AddedToken:added-token-misread:rstrip"


def test_what_fails_only_in_a_batch_is_a_batch_finding(tmp_path, monkeypatch):
    pad = pipeline.PaddingStep.get_ov_subgraph

    def with_a_full_mask(step, nodes):
        *outputs, mask = pad(step, nodes)
        full = opset13.maximum(mask, np.int32(1)).output(0)
        full.tensor.set_names(mask.tensor.get_names())
        mask.tensor.set_names(set())
        return [*outputs, full]

    monkeypatch.setattr(pipeline.PaddingStep, "get_ov_subgraph", with_a_full_mask)
    (finding,) = diagnosis(save(byte_level(), tmp_path), plan={"categories": ("english",)}).findings
    assert (finding.stage, finding.location, finding.options) == ("post_processing", "python", {"batch": True})
    assert finding.impact.reach == "ordinary"


def test_a_difference_that_does_not_repeat_is_unconfirmed_and_rules_out_a_match(tmp_path):
    session = session_for(save(byte_level(), tmp_path))
    once = Observation(Case(("owl",)), Comparison({"input_ids": [[1]]}, {"input_ids": [[2]]}))
    ledger = Ledger()
    ledger.enter(
        ledger.open("texts", "caller", 1), Attribution(session, Budget(60), session.bench(), "caller").settle(once)
    )
    assert ledger.checks()[0].unconfirmed == 1 and not ledger.causes and ledger.gaps()


def test_an_input_that_was_never_entered_counts_as_not_run():
    ledger = Ledger()
    tally = ledger.open("texts", "crafted", 2)
    ledger.enter(tally, Outcome(Case(("a",)), "passed"))
    assert "1 not reached" in ledger.checks()[0].not_run and ledger.gaps()
    ledger.enter(tally, Outcome(Case(("b",)), "passed"))
    assert ledger.gaps() == []


@pytest.mark.parametrize(
    ("tokenizer", "text", "setting"),
    [(ignoring_merges, "elk", "ignore_merges"), (word_piece, "é" * 60, "max_input_chars_per_word")],
)
def test_a_setting_that_the_op_cannot_express_is_a_missing_feature(tmp_path, tokenizer, text, setting):
    (finding,) = diagnosis(save(tokenizer(), tmp_path), [text]).findings
    assert (finding.location, finding.fix_kind, finding.evidence) == ("cpp", "missing_feature", "proven")
    assert setting in finding.signature and ".cpp" in finding.why and "tokenizer_pipeline.py" in finding.why


def test_one_bug_has_one_signature_and_two_bugs_of_one_op_have_two(tmp_path):
    def signature(name, tokenizer, text):
        return diagnosis(save(tokenizer, tmp_path / name), [text]).findings[0].signature

    later = normalizers.Sequence([normalizers.Prepend("x"), normalizers.Lowercase()])
    lowering = {
        "alone": normalizers.Lowercase(),
        "later": later,
        "bert": normalizers.BertNormalizer(strip_accents=False),
    }
    assert len({signature(name, byte_level(normalizer=step), "ς") for name, step in lowering.items()}) == 1
    unfused = signature("unfused", bpe(["?", "a"], unk_token="?", fuse_unk=True), "zz")
    unmerged = signature("unmerged", bpe(["a", "b", "c", "bc", "ab"], [("b", "c")]), "ab")
    assert unfused != unmerged and all(each.startswith("cpp:BPETokenizer") for each in (unfused, unmerged))


def test_a_fault_in_strip_is_not_put_on_the_replace_before_it(tmp_path, monkeypatch):
    def strips_every_space(settings):
        step = pipeline.RegexDecodingStep.parse_strip_dict(settings)
        step.regex_search_pattern = "^ +"
        return step

    monkeypatch.setitem(Parser.decoding_map, "Strip", strips_every_space)
    decoder = decoders.Sequence([decoders.Replace("_", " "), decoders.Fuse(), decoders.Strip(" ", left=1)])
    (finding,) = diagnosis(save(bpe(["_", "a"], decoder=decoder), tmp_path), ["__a"]).findings
    assert (finding.hf_type, finding.source_evidence) == ("Strip", "proven")


def test_an_original_that_does_not_undo_its_own_encoding_is_blamed(tmp_path):
    folder = save(byte_level(decoder=decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse()])), tmp_path)
    (finding,) = diagnosis(folder, ["an owl"]).findings
    assert (finding.stage, finding.location, finding.evidence) == ("decoding", "original", "proven")


def test_a_failed_conversion_is_blamed_on_the_step_whose_removal_cures_it(tmp_path, monkeypatch):
    """The traceback ends in another step's code."""

    def spoils_the_next(_):
        step = pipeline.RegexNormalizationStep("q", "q")
        step.get_ov_subgraph = lambda nodes: nodes[:1]
        return step

    monkeypatch.setitem(Parser.normalizers_map, "Nmt", spoils_the_next)
    steps = normalizers.Sequence([normalizers.Nmt(), normalizers.Prepend("x")])
    (finding,) = diagnosis(save(byte_level(normalizer=steps), tmp_path), ["owl"]).findings
    assert (finding.symptom, finding.hf_type, finding.source_evidence) == ("conversion_error", "Nmt", "inferred")


def test_a_graph_that_converts_and_does_not_compile_gets_a_diagnosis(tmp_path, monkeypatch):
    def of_unknown_rank(_):
        def build(nodes):
            shape = opset13.slice(nodes[0], [0], opset13.shape_of(nodes[0]), [1])
            return [opset13.reshape(opset13.reshape(nodes[0], shape, False), [-1], False).output(0), *nodes[1:]]

        step = pipeline.RegexNormalizationStep("q", "q")
        step.get_ov_subgraph = build
        return step

    monkeypatch.setitem(Parser.normalizers_map, "Nmt", of_unknown_rank)
    (finding,) = diagnosis(save(byte_level(normalizer=normalizers.Nmt()), tmp_path), ["owl"]).findings
    assert (finding.location, finding.hf_type, finding.evidence) == ("python", "Nmt", "proven")
    assert "does not compile" in finding.why


def test_an_op_that_leaves_the_mask_unwritten_is_blamed_and_not_the_next(tmp_path, monkeypatch):
    def lower_then_replace(_):
        step = pipeline.RegexNormalizationStep("q", "q")
        step.get_ov_subgraph = lambda nodes: (
            pipeline._get_factory().create("CaseFold", nodes, {"encoding": ""}).outputs()
        )
        return step

    monkeypatch.setitem(Parser.normalizers_map, "Lowercase", lower_then_replace)
    steps = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace("n", "m")])
    found = diagnosis(save(byte_level(normalizer=steps), tmp_path), ["On<end>ON<end>on <end>"])
    assert {finding.ov_op for finding in found.findings} == {"CaseFold"}


def test_real_text_gives_exact_groups_and_a_readable_example(tmp_path):
    groups = {"Owls": ["A barn owl flew past the zoo at night.", "It was gone."], "Fish": ["A pike swam by."]}
    folder = save(byte_level(normalizer=normalizers.Replace("zo.", "")), tmp_path)
    (finding,) = diagnosis(folder, ["zone"], {"real_text": groups}).findings
    assert [(each.name, each.failed, each.total) for each in finding.impact.groups] == [("Owls", 1, 2)]
    assert (finding.impact.harm, finding.count, finding.impact.example) == ("changed", 1, "zone")


def test_other_ids_for_the_same_text_are_a_resplit(tmp_path):
    (finding,) = diagnosis(save(ignoring_merges(), tmp_path), ["elk"]).findings
    assert finding.impact.harm == "resplit"


def test_words_of_scripts_with_marks_are_shown_whole_and_loose_accents_are_not():
    assert visible("น้ำแข็ง हिन्दी") == "น้ำแข็ง हिन्दी" and visible("e\u0301") == "e\\u0301"


def test_real_text_has_every_language_and_the_kinds_that_prose_lacks():
    groups = real_text() | rarer_text()
    assert len(groups) > 700 and len(groups["Thai"]) > 5 and "</div>" in groups["HTML"][0]


def test_failures_full_of_unknown_tokens_are_recognised_and_all_counted(tmp_path):
    folder = save(bpe(["?", "a"], unk_token="?", fuse_unk=True), tmp_path)
    found = diagnosis(folder, ["azz" * length for length in range(1, 300)])
    assert [finding.count for finding in found.findings] == [299]
