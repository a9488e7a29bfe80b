"""Each repair on the fault that it is for, and the rules that decide whether one is kept."""

import random

import numpy as np
import openvino
import openvino_tokenizers  # noqa: F401  (it adds the ops)
import pytest
from hypothesis import given, strategies
from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers
from transformers import AutoTokenizer

from in_process import session_for
from test_blame import two_templates
from test_exports import export
from test_rules import bpe, ignoring_merges
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, repair
from tokenizer_probe.blame import explain
from tokenizer_probe.channel import Budget
from tokenizer_probe.charsmap import compile_charsmap
from tokenizer_probe.mending import choosing, scoring
from tokenizer_probe.records import Case
from tokenizer_probe.repairs import normal_forms, proposals
from tokenizer_probe.repairs.base import Mending

AS_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def splitting(*steps):
    return byte_level(pre_tokenizer=pre_tokenizers.Sequence([*steps, AS_BYTES]))


def with_token(tokenizer, token):
    tokenizer.add_tokens([token])
    return tokenizer


FALLING_BACK = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
FAULTS = {
    "lower-casing": (lambda: byte_level(normalizer=normalizers.Lowercase()), "ας"),
    "mark order": (lambda: byte_level(normalizer=normalizers.NFC()), "a\u0302\u0323"),
    "a literal": (lambda: byte_level(normalizer=normalizers.Replace("o.", "$$")), "owl"),
    "a dialect": (lambda: splitting(pre_tokenizers.Split(Regex(r"\d{1}+"), "isolated")), "12"),
    "an empty match": (lambda: splitting(pre_tokenizers.Split(Regex(r"\d*"), "isolated")), "owl"),
    "a wrong class": (lambda: splitting(pre_tokenizers.WhitespaceSplit()), "all."),
    "a normalized token": (
        lambda: with_token(byte_level(normalizer=normalizers.Replace("_", "-")), AddedToken("a-b", normalized=True)),
        "a_b",
    ),
    "a token with no id": (lambda: with_token(word_piece(), "heron"), "heron"),
    "ignore_merges": (ignoring_merges, "elk"),
    "an entry with no merge": (lambda: bpe(["a", "b", "c", "bc", "ab"], [("b", "c")]), "ab"),
    "fuse_unk": (lambda: bpe(["?", "a", "b", "ab"], [("a", "b")], unk_token="?", fuse_unk=True), "zz"),
    "a limit in bytes": (word_piece, "é" * 60),
    "a dropped post-processor": (lambda: byte_level(post_processor=two_templates()), "owl"),
    "a skipped decoder": (lambda: bpe(["_", "a", "_a"], [("_", "a")], decoder=decoders.Metaspace("_")), "a_a"),
    "a token taken for a byte": (
        lambda: with_token(bpe(["a", "b", "ab"], [("a", "b")], FALLING_BACK), "<item>"),
        "<item>",
    ),
}


def chooser_for(folder, text):
    session, case = session_for(folder), Case((text,))
    bench = session.bench()
    targets = [choosing.Target(fault, [case]) for fault in explain(session, bench, bench.check(case))]
    assert targets
    return choosing.Chooser(session, Mending(), Budget(600), []), targets


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_mended(tmp_path, name, monkeypatch):
    monkeypatch.setattr(normal_forms, "_AIMED", 3000)
    tokenizer, text = FAULTS[name]
    chooser, targets = chooser_for(save(tokenizer(), tmp_path), text)
    chooser.mend(targets, [Case(("a",)), Case(("ab b",))])
    assert chooser.session.bench().check(Case((text,))).passes
    assert all(each.differed_after < each.differed_before and each.hint for each in chooser.applied)


def test_a_repair_that_breaks_inputs_aimed_at_it_is_not_kept(tmp_path, monkeypatch):
    """Without moving marks to their letters it mends this text, and breaks rarer ones."""
    monkeypatch.setattr(normal_forms, "_MOVING_ROUNDS", 0)
    monkeypatch.setattr(normal_forms, "_AIMED", 3000)
    text = "a\u0302\u0323"
    chooser, targets = chooser_for(save(byte_level(normalizer=normalizers.NFC()), tmp_path), text)
    half_done = chooser.session.mended(Mending().plus(next(proposals(chooser.session.original, targets[0].fault))))
    assert not scoring.differences(half_done, [Case((text,))])
    chooser.mend(targets, [])
    assert chooser.applied == []


@pytest.mark.parametrize(
    "tokenizer",
    [
        lambda: byte_level(normalizer=normalizers.Nmt()),
        lambda: byte_level(special=()),
        lambda: bpe(["o", "w", "##w", "##l", "ow"], [("o", "##w")], continuing_subword_prefix="##"),
    ],
)
def test_a_tokenizer_that_does_not_convert_is_made_to(tmp_path, tokenizer):
    session = session_for(save(tokenizer(), tmp_path))
    assert session.bench().graphs.breakdown
    mended = choosing.Chooser(session, Mending(), Budget(600), []).make_it_convert()
    assert not scoring.differences(mended, [Case((text,)) for text in ("owl", "wl", "low\u200b")])


@given(
    strategies.dictionaries(strategies.characters(min_codepoint=0x4E00, max_codepoint=0x4FFF), strategies.text("aé🦉"))
)
def test_a_compiled_character_map_is_read_back_by_tokenizers(rules):
    text = "".join(rules) + "丁z"
    assert normalizers.Precompiled(compile_charsmap(rules)).normalize_str(text) == text.translate(str.maketrans(rules))


def test_a_repaired_export_keeps_its_settings_agrees_and_is_not_called_stale(tmp_path, here):
    folder = save(splitting(pre_tokenizers.WhitespaceSplit()), tmp_path / "model", chat_template="{{ 1 }}")
    export(folder, tmp_path / "old", truncation=True, max_length=300, number_of_inputs=2)
    assert "repair" in diagnose(folder, texts=["all."], **here).next_step
    result = repair(folder, output=tmp_path / "new", exported=str(tmp_path / "old"), **here)
    assert (result.status, result.exit_code(), len(result.written)) == ("repaired", 0, 4)

    model = openvino.Core().read_model(tmp_path / "new/openvino_tokenizer.xml")
    assert len(model.inputs) == 2 and model.get_rt_info("chat_template").astype(str) == "{{ 1 }}"
    original, graph = AutoTokenizer.from_pretrained(folder), openvino.compile_model(model, "CPU")
    chooser = random.Random(0)
    texts = ["".join(chooser.choices("al. owl", k=length)) for length in (5, 50, 500)]
    for text in texts:
        ids = graph([np.array([text]), np.array([], str)])["input_ids"][0].tolist()
        assert ids == original(text, truncation=True, max_length=300)["input_ids"]
    (tmp_path / "rows.txt").write_text("\n".join(texts))
    assert audit(folder, data=tmp_path / "rows.txt", exported=str(tmp_path / "new"), **here).status == "match"


def test_a_sound_tokenizer_is_still_written_and_the_users_files_never_are(tmp_path, here):
    folder = save(byte_level(), tmp_path / "model")
    result = repair(folder, output=tmp_path / "out", **here)
    assert (result.status, result.repairs, len(result.written)) == ("not_needed", [], 4)
    export(folder, tmp_path / "mine")
    with pytest.raises(DiagnosisError, match="which we did not write"):
        repair(folder, output=tmp_path / "mine", **here)
    with pytest.raises(DiagnosisError, match=r"tokenizer-diagnostics repair .*--output="):
        repair(folder, output=tmp_path / "hurried", time_budget=0.001, **here)
    assert not (tmp_path / "hurried").exists()


def test_a_fault_that_no_repair_mends_is_not_called_repaired(tmp_path, here):
    folder = save(byte_level(decoder=decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse()])), tmp_path / "m")
    result = repair(folder, output=tmp_path / "out", **here)
    assert result.status in ("unchanged", "improved") and result.exit_code() == 1 and result.remaining
