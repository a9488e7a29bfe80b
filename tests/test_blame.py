"""Faults of the pinned converter release, each on a tokenizer made to show it."""

import os
import string

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from in_process import diagnosis, session_for, verdicts
from tiny import byte_level, save, word_piece
from tokenizer_probe.bench.session import Session
from tokenizer_probe.engine.runner import Runner
from tokenizer_probe.fixing import mapping, normalization, trace
from tokenizer_probe.records import Case, Plan
from tokenizer_probe.records.jobs import CompareNormalizers, ReadMaps, Trace
from tokenizer_probe.support.channel import Budget


def split(*steps):
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return byte_level(pre_tokenizer=pre_tokenizers.Sequence([*steps, as_bytes]))


def letters(model=None, **parts):
    tokens = ["<unk>", " ", "▁", *string.ascii_lowercase, "ow", "<font>"]
    plain = models.BPE({token: index for index, token in enumerate(tokens)}, [("o", "w")], unk_token="<unk>")
    tokenizer = Tokenizer(model or plain)
    for name, part in ({"decoder": decoders.Sequence([decoders.Fuse()])} | parts).items():
        setattr(tokenizer, name, part)
    tokenizer.add_special_tokens(["<unk>"])
    return tokenizer


def unigram(scheme="always"):
    pieces = [("<unk>", 0.0), ("▁", -2.0), ("▁owl", -1.0), *((letter, -3.0) for letter in string.ascii_lowercase)]
    marker = {"pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme=scheme), "decoder": decoders.Metaspace()}
    return letters(models.Unigram(pieces, 0), **marker)


def with_token(tokenizer, token):
    tokenizer.add_tokens([token])
    return tokenizer


def two_templates():
    first = processors.TemplateProcessing(single="$A")
    return processors.Sequence([first, processors.BertProcessing(("<end>", 261), ("<end>", 261))])


# The tokenizer, a text, and what must be found: stage, layer, smallest input, and the end of the source's symbol.
FAULTS = {
    "token found after normalizing": (
        lambda: with_token(word_piece(normalizer=normalizers.Lowercase()), AddedToken("owl", normalized=True)),
        "a fOWL",
        ("special_tokens", "python", "fOWL", "from_hf_tokenizer"),
    ),
    "literal left unescaped": (
        lambda: byte_level(normalizer=normalizers.Replace("b+", "c")),
        "rubber",
        ("normalization", "python", "b", "parse_replace_normalizer"),
    ),
    "replacement outgrows a buffer": (
        lambda: byte_level(normalizer=normalizers.Replace("x", "y" * 30)),
        "xxxxxxxxxxxx",
        ("normalization", "cpp", "xxxxx", "RegexNormalization::evaluate"),
    ),
    "normalizers reordered": (
        lambda: byte_level(
            normalizer=normalizers.Sequence([normalizers.NFC(), normalizers.Replace("K", "x"), normalizers.Lowercase()])
        ),
        "OK then",
        ("normalization", "python", "K", "merge_normalization_steps"),
    ),
    "splits merged": (
        lambda: split(pre_tokenizers.Split("w", "isolated"), pre_tokenizers.Split(Regex("[a-z]+"), "isolated")),
        "an owl",
        ("pre_tokenization", "python", "ow", "merge_regex_split_steps"),
    ),
    "delimiters in a row": (
        lambda: split(pre_tokenizers.Split("-", "merged_with_next")),
        "owl--owl",
        ("pre_tokenization", "cpp", "--", "RegexSplit::evaluate"),
    ),
    "one unknown token for each byte": (letters, "olé", ("model", "cpp", "é", "BPETokenizer::evaluate")),
    "word limit counted in bytes": (word_piece, "é" * 60, ("model", "cpp", "é" * 51, "evaluate")),
    "second processor dropped": (
        lambda: byte_level(post_processor=two_templates()),
        "owl",
        ("post_processing", "python", "", "post_tokenization"),
    ),
    "decoder strips the wrong end": (
        lambda: letters(decoder=decoders.Sequence([decoders.Fuse(), decoders.Strip(" ", 0, 1)])),
        "an owl ",
        ("decoding", "python", "l ", "parse_strip_dict"),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_proven_shrunk_and_placed(name, tmp_path):
    make, text, (stage, location, smallest, symbol) = FAULTS[name]
    (finding,) = diagnosis(save(make(), tmp_path), [text]).findings
    assert (finding.stage, finding.location, finding.evidence) == (stage, location, "proven")
    assert len(finding.texts[0]) == len(smallest) and finding.texts[0][-1:] == smallest[-1:]
    assert finding.source.symbol.endswith(symbol)
    assert finding.expected != finding.actual
    if finding.passing_text is not None:
        assert session_for(tmp_path).bench().check(Case((finding.passing_text,))).passes


@pytest.mark.parametrize("make", [byte_level, word_piece, unigram])
def test_steps_that_are_moved_or_emulated_are_not_blamed(make, tmp_path):
    found = diagnosis(save(make(), tmp_path), ["an owl sings", "owling", ""])
    assert (found.findings, found.checked[0].inputs) == ([], 3)


def test_a_difference_that_changes_no_output_is_only_a_note(tmp_path):
    found = diagnosis(save(word_piece(normalizer=normalizers.Lowercase()), tmp_path), ["ς"])
    assert found.findings == []
    assert any("no output differs" in note.text for note in found.notes)


def test_two_causes_in_one_input_are_two_findings_and_many_inputs_are_one(tmp_path):
    tokenizer = split(pre_tokenizers.WhitespaceSplit())
    tokenizer.normalizer = normalizers.NFD()
    texts = ["all. x\u0301\u0316", *(f"all. {number}" for number in range(120))]
    second, first = diagnosis(save(tokenizer, tmp_path), texts).findings
    assert (second.impact.harm, first.impact.harm) == ("changed", "resplit")
    assert (first.stage, first.location, first.count, first.texts) == ("pre_tokenization", "python", 121, ["l."])
    assert (second.stage, second.location, second.count) == ("normalization", "cpp", 1)


@pytest.mark.parametrize("pattern", [r"\h", r"\u0031"])
def test_a_regex_dialect_is_named(pattern, tmp_path):
    (finding,) = diagnosis(save(split(pre_tokenizers.Split(Regex(pattern), "isolated")), tmp_path), ["12"]).findings
    assert (finding.location, finding.known_as) == ("python", "regex_dialect")


def test_unicode_skew_is_named_and_kept_apart_from_a_real_fault(tmp_path):
    folder = save(byte_level(normalizer=normalizers.StripAccents()), tmp_path)
    real, skew = diagnosis(folder, ["a\u093e", "a\u0898"]).findings
    assert (real.known_as, real.evidence) == (None, "proven")
    assert (skew.known_as, skew.evidence, skew.texts) == ("unicode_version_skew", "inferred", ["\u0898"])


def test_a_character_that_changed_its_category_is_skew_too(tmp_path):
    """U+166D was punctuation until Unicode 12."""
    (finding,) = diagnosis(save(word_piece(), tmp_path), ["a\u166da"], with_detokenizer=False).findings
    assert (finding.known_as, finding.evidence) == ("unicode_version_skew", "inferred")


def test_an_ignored_setting_is_named_with_the_line_that_reads_it(tmp_path):
    folder = save(word_piece(normalizer=normalizers.BertNormalizer(strip_accents=False)), tmp_path)
    (finding,) = diagnosis(folder, ["olé"]).findings
    assert "as if strip_accents were true" in finding.why
    from openvino_tokenizers import hf_parser

    with open(hf_parser.__file__, encoding="utf-8") as source:
        assert "strip_accents" in source.readlines()[finding.source.line - 1]


def test_every_unsupported_type_is_listed(tmp_path):
    tokenizer = split(pre_tokenizers.UnicodeScripts(), pre_tokenizers.CharDelimiterSplit("/"))
    tokenizer.normalizer = normalizers.Nmt()
    findings = diagnosis(save(tokenizer, tmp_path), ["owl"]).findings
    assert [each.hf_type for each in findings if each.unsupported_type] == [
        "Nmt",
        "UnicodeScripts",
        "CharDelimiterSplit",
    ]
    assert {each.fix_kind for each in findings} == {"missing_handler"}
    assert "U+200B-U+200F" in findings[0].why and '"day-ish; чай茶"' in findings[2].why
    assert "OVTypeError" in findings[0].traceback


def test_an_op_that_refuses_its_inputs_is_pythons_fault_at_the_step_that_caused_it(tmp_path):
    (bare,) = diagnosis(save(byte_level(special=()), tmp_path / "bare"), ["owl"]).findings
    assert (bare.stage, bare.location, bare.evidence, bare.ov_op) == ("model", "python", "proven", "BPETokenizer")
    assert ".cpp" in bare.traceback
    (misplaced,) = diagnosis(save(unigram("first"), tmp_path / "first"), ["owl"]).findings
    assert (misplaced.stage, misplaced.hf_type) == ("pre_tokenization", "Metaspace")


def test_a_decoder_is_unsupported_only_when_it_is_not_emulated(tmp_path):
    skipped = save(letters(decoder=decoders.Metaspace()), tmp_path / "skipped")
    (finding,) = diagnosis(skipped, ["a▁b"]).findings
    assert (finding.stage, finding.hf_type, finding.unsupported_type) == ("decoding", "Metaspace", True)
    assert mapping.run(session_for(skipped), Budget(60), ReadMaps()).unsupported_types == ["Metaspace"]
    emulated = mapping.run(session_for(save(unigram(), tmp_path / "emulated")), Budget(60), ReadMaps())
    assert (emulated.unsupported_types, emulated.mapping[-1].status) == ([], "emulated")


def test_a_detokenizer_that_cannot_be_made_does_not_stop_the_rest(tmp_path):
    decoder = decoders.Sequence([decoders.Replace("a", "b")])
    findings = diagnosis(save(letters(decoder=decoder), tmp_path), ["é"]).findings
    assert verdicts(findings) == [("decoding", "python"), ("model", "cpp")]
    assert {finding.symptom for finding in findings} == {"conversion_error", "mismatch"}


def test_a_crash_that_follows_from_senseless_parameters_is_pythons_fault(tmp_path):
    (finding,) = diagnosis(save(word_piece(), tmp_path), ["a"], max_length=1, truncation=True).findings
    assert (finding.location, finding.ov_op) == ("python", "Truncate")
    assert "keep -1 tokens" in finding.why


def test_a_crash_names_its_op_and_the_op_that_caused_it_and_the_other_inputs_still_run(tmp_path):
    tokenizer = word_piece(pre_tokenizer=pre_tokenizers.Split("e", "merged_with_previous"))
    found = diagnosis(save(tokenizer, tmp_path), ["e" * 20_000, "owl"])
    crash = next(finding for finding in found.findings if finding.symptom == "crash")
    assert (crash.location, crash.ov_op) == ("cpp", "RegexSplit") and "The graph then crashed" in crash.why
    assert found.replay.passed == ["owl"]


def test_an_op_that_throws_is_seen_to_throw_and_the_next_input_is_unharmed(tmp_path):
    bench = session_for(save(split(pre_tokenizers.Split("!", "merged_with_previous")), tmp_path)).bench()
    assert bench.check(Case(("a!!",))).graph_failure.symptom == "exception"
    assert bench.check(Case(("b12",))).passes


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the cores cannot be limited")
def test_an_op_is_seen_to_throw_on_one_core_too(tmp_path):
    session = session_for(save(split(pre_tokenizers.Split("!", "merged_with_previous")), tmp_path))
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        bench = Session.open(session.setup, Runner()).bench()
        assert bench.check(Case(("b12",))).passes
        assert bench.check(Case(("a!!",))).graph_failure.symptom == "exception"
    finally:
        os.sched_setaffinity(0, cores)


def test_an_op_that_damages_memory_does_not_get_the_ops_after_it_blamed(tmp_path):
    steps = [pre_tokenizers.Punctuation("merged_with_previous"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    folder = save(byte_level(pre_tokenizer=pre_tokenizers.Sequence(steps)), tmp_path)
    findings = diagnosis(folder, ["wait... what?!", "a ** b ** c --- d", "an owl", "so..."]).findings
    assert {(each.location, each.ov_op) for each in findings if each.evidence == "proven"} == {("cpp", "RegexSplit")}


def test_a_hang_names_its_op(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenizer_probe.engine.runner.HANG_SECONDS", 1)
    folder = save(split(pre_tokenizers.Split(Regex("(?:k*)*z| "), "isolated")), tmp_path)
    found = diagnosis(folder, [("k" * 40 + "<end>") * 3000, "owl"])
    assert [(each.symptom, each.location, each.ov_op) for each in found.findings] == [("hang", "cpp", "RegexSplit")]
    assert found.replay.passed == ["owl"]


def test_a_panic_in_the_original_is_located_there(tmp_path):
    folder = save(split(pre_tokenizers.Split(Regex("(k|kk)+z| "), "isolated")), tmp_path)
    (finding,) = diagnosis(folder, ["k" * 70 + " k"]).findings
    assert (finding.location, finding.symptom) == ("original", "crash")


def test_the_mapping_shows_what_finalize_merged_and_dropped(tmp_path):
    tokenizer = split(pre_tokenizers.Digits(True), pre_tokenizers.Split("-", "isolated"))
    found = mapping.run(session_for(save(tokenizer, tmp_path)), Budget(60), ReadMaps())
    digits, _, as_bytes = found.mapping[:3]
    assert digits.finalize == ["RegexSplitStep merged into RegexSplitStep by TokenizerPipeline.merge_regex_split_steps"]
    assert as_bytes.finalize == ["BytesToCharsStep dropped by BPETokenizationStep.finalize"]
    assert set(found.model_types) == {"BPE", "WordPiece", "Unigram", "WordLevel"}
    assert found.maps["normalizers_map"]["Replace"].symbol == "parse_replace_normalizer"


def test_normalizers_are_compared_alone_and_as_a_chain(tmp_path):
    folder = save(FAULTS["normalizers reordered"][0](), tmp_path)
    found = normalization.run(session_for(folder), Budget(60), CompareNormalizers(Plan(["OK", "ς", "fine"])))
    assert [(step.hf_type, step.failures) for step in found.steps] == [("NFC", 0), ("Replace", 0), ("Lowercase", 1)]
    assert [(each.text, each.changes_output) for each in found.chain.mismatches] == [("OK", True), ("ς", True)]


def test_a_trace_shows_both_sides_after_every_stage(tmp_path):
    found = trace.run(
        session_for(save(split(pre_tokenizers.WhitespaceSplit()), tmp_path)), Budget(60), Trace(Case(("a<end>owl.",)))
    )
    stages = {values.stage: values for values in found.stages}
    assert stages["special_tokens"].original == stages["special_tokens"].converted == ["a", "<end>", "owl."]
    assert stages["pre_tokenization"].converted == ["a", "<end>", "owl", "."]
    assert [values.first_difference for values in found.stages[:3]] == [None, None, 2]
    assert stages["decoding"].original == ["aowl."]
