"""Each repair on the fault that it is for, and the rules that decide whether one is kept."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import openvino
import openvino_tokenizers  # noqa: F401  (it adds the ops)
import pytest
from hypothesis import given, strategies
from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers
from transformers import AutoTokenizer

import trained
from clients import remote
from in_process import diagnosis, runner, session_for, verdicts
from test_blame import two_templates
from test_exports import export
from test_rules import bpe, ignoring_merges
from tiny import byte_level, planted, replace_handler, save, word_piece
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, repair
from tokenizer_probe.bench.saved import RepairRecord
from tokenizer_probe.bench.session import Session
from tokenizer_probe.blame import explain
from tokenizer_probe.records import CalledWith, Case, Plan, Setup
from tokenizer_probe.records.auditing import BadRows
from tokenizer_probe.records.repairing import RepairExport
from tokenizer_probe.repairing import choosing, writing
from tokenizer_probe.repairing.judging import judge
from tokenizer_probe.repairs import normal_forms, proposals
from tokenizer_probe.repairs.base import Mending
from tokenizer_probe.search.trials import Trials
from tokenizer_probe.support.channel import Budget
from tokenizer_probe.support.charsmap import compile_charsmap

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


def plainly(*texts):
    return [CalledWith({}, [Case((text,)) for text in texts])]


def chooser_for(folder, text):
    session, case = session_for(folder), Case((text,))
    bench = session.bench()
    targets = [choosing.Target(fault, CalledWith({}, [case])) for fault in explain(session, bench, bench.check(case))]
    assert targets
    return choosing.Chooser(session, Mending(), Budget(600), []), targets


def write(chooser):
    session, did = chooser.session, [each.did for each in chooser.applied]
    record = RepairRecord(did, sorted(chooser.mended), session.original.fingerprint)
    return writing.Draft.of(session.bench().graphs, record, session).write(session).saved.encoder.path


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_mended(tmp_path, name, monkeypatch):
    monkeypatch.setattr(normal_forms, "_AIMED", 3000)
    tokenizer, text = FAULTS[name]
    chooser, targets = chooser_for(save(tokenizer(), tmp_path), text)
    chooser.mend(targets, plainly("a", "ab b"))
    assert chooser.session.bench().check(Case((text,))).passes
    assert all(each.differed_after < each.differed_before and each.hint for each in chooser.applied)


def test_a_repair_that_breaks_inputs_aimed_at_it_is_not_kept(tmp_path, monkeypatch):
    """Without moving marks to their letters it mends this text, and breaks rarer ones."""
    monkeypatch.setattr(normal_forms, "_MOVING_ROUNDS", 0)
    monkeypatch.setattr(normal_forms, "_AIMED", 3000)
    text = "a\u0302\u0323"
    chooser, targets = chooser_for(save(byte_level(normalizer=normalizers.NFC()), tmp_path), text)
    half_done = chooser.session.altered(Mending().plus(next(proposals(chooser.session.original, targets[0].fault))))
    assert half_done.bench().check(Case((text,))).passes
    chooser.mend(targets, [])
    assert chooser.applied == []


SPOILS_LEARNED_MAPS = """
_finalize = TokenizerPipeline.finalize


def _spoiling(pipeline):
    if any(getattr(step, "charsmap", None) for step in pipeline.steps) and {when}:
        pipeline.steps.insert(1, RegexNormalizationStep({pattern!r}, "v"))
    _finalize(pipeline)


TokenizerPipeline.finalize = _spoiling
"""


@pytest.mark.parametrize(
    ("when", "pattern", "harm"),
    [
        ("True", "w", "breaks"),
        ("any(getattr(step, 'truncate_right', 1) == 0 for step in pipeline.steps)", "w", "breaks"),
        # It never matches, and reads a run of marks again from each of them.
        ("True", r"(?=(?:\p{M}(?!x))++.\b\B)\p{M}", "far slower"),
    ],
    ids=["plain", "variant", "marks"],
)
def test_a_repair_that_breaks_an_agreeing_input_is_left_out(when, pattern, harm, tmp_path, monkeypatch, here):
    """The repair mends its fault, and this converter then spoils another letter, or stalls on marks."""
    package = planted(monkeypatch, tmp_path)
    replace_handler(package, "Lowercase", 'RegexNormalizationStep("Q", "q")')
    with (package / "tokenizer_pipeline.py").open("a", encoding="utf-8") as file:
        file.write(SPOILS_LEARNED_MAPS.format(when=when, pattern=pattern))
    result = repair(
        save(byte_level(normalizer=normalizers.Lowercase()), tmp_path / "m"), output=tmp_path / "out", **here
    )
    assert (result.status, result.repairs, result.exit_code()) == ("unchanged", [], 1)
    assert "This repair was left out, since it mends" in result.notes[0] and harm in result.notes[0]


def test_a_last_check_that_settles_nothing_does_not_exit_0(tmp_path, here):
    only_in_bulk = 'texts = [each.replace("moody", "") for each in texts] if len(texts) > 20 else texts'
    (tmp_path / "rows.txt").write_text("".join(f"row {number}\n" for number in range(30)) + "moody\n")
    folder = remote(tmp_path / "model", on_encode=only_in_bulk)
    result = repair(folder, output=tmp_path / "out", data=tmp_path / "rows.txt", trust_remote_code=True, **here)
    assert (result.agrees, result.remaining) == (False, []) and result.exit_code() != 0


ASK_GENAI = """
import sys, openvino_genai
single, paired = (openvino_genai.Tokenizer(sys.argv[1], add_second_input=each) for each in (False, True))
calls = single.encode("an owl"), single.encode("an owl", add_special_tokens=False), paired.encode([["an", "owl"]])
print([each.input_ids.data[0].tolist() for each in calls])
"""


def test_a_learned_template_keeps_genais_switches_working(tmp_path):
    folder = save(byte_level(post_processor=two_templates()), tmp_path / "model", eos_token="<end>")
    chooser, targets = chooser_for(folder, "owl")
    chooser.choose(targets, [])
    exported = Path(write(chooser)).parent

    done = subprocess.run([sys.executable, "-c", ASK_GENAI, exported], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    encode = AutoTokenizer.from_pretrained(folder).encode
    expected = [encode("an owl"), encode("an owl", add_special_tokens=False), encode("an", "owl")]
    assert json.loads(done.stdout) == expected


def test_a_repaired_export_is_blamed_only_for_the_faults_that_it_still_has(tmp_path):
    tokenizer = splitting(pre_tokenizers.Split(Regex(r"\d{1}+"), "isolated"))
    tokenizer.normalizer = normalizers.Replace("o.", "_")
    folder = save(tokenizer, tmp_path / "model")
    chooser, targets = chooser_for(folder, "owl")
    chooser.mend(targets, [])
    found = diagnosis(folder, ["owl 12"], exported=write(chooser))
    assert verdicts(found.findings) == [("pre_tokenization", "python")]

    # These graphs claim a repair that they do not have.
    chooser.session = session_for(folder)
    (finding,) = diagnosis(folder, ["owl"], exported=write(chooser)).findings
    assert finding.location == "export" and "made by repair" in finding.why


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
    chooser = choosing.Chooser(session, Mending(), Budget(600), [])
    chooser.make_it_convert()
    chooser.mend([], plainly("owl", "wl", "low\u200b"))
    (made,) = chooser.applied
    assert (made.inputs, made.differed_before, made.differed_after) == (3, 3, 0) and chooser.is_better_than_stock()


def test_converting_to_graphs_that_agree_on_nothing_is_no_repair(tmp_path):
    wrong = {"post_processor": two_templates(), "decoder": decoders.Metaspace("o")}
    session = session_for(save(byte_level(special=(), **wrong), tmp_path))
    chooser = choosing.Chooser(session, Mending(), Budget(600), [])
    assert chooser.make_it_convert().bench().graphs.encoder
    chooser.mend([], plainly("a, o"))
    assert not chooser.is_better_than_stock()


@given(
    strategies.dictionaries(strategies.characters(min_codepoint=0x4E00, max_codepoint=0x4FFF), strategies.text("aé🦉"))
)
def test_a_compiled_character_map_is_read_back_by_tokenizers(rules):
    text = "".join(rules) + "丁z"
    assert normalizers.Precompiled(compile_charsmap(rules)).normalize_str(text) == text.translate(str.maketrans(rules))


def test_a_repaired_export_keeps_its_settings_agrees_and_is_not_called_stale(tmp_path, here):
    tokenizer = splitting(pre_tokenizers.WhitespaceSplit())
    tokenizer.add_special_tokens(["<stop>"])
    folder = save(tokenizer, tmp_path / "model", chat_template="{{ 1 }}", eos_token="<end>")
    types = dict.fromkeys(("tokenizer_output_type", "detokenizer_input_type"), openvino.Type.i32)
    export(folder, tmp_path / "old", truncation=True, max_length=300, number_of_inputs=2, **types)
    save(tokenizer, folder, chat_template="{{ 2 }}", eos_token="<stop>")
    (tmp_path / "rows.csv").write_text("id,body\n1,all.\n2,an owl\n")
    assert "repair" in diagnose(folder, texts=["all."], **here).next_step
    rows = {"data": tmp_path / "rows.csv", "column": "body"}
    result = repair(folder, output=tmp_path / "new", exported=str(tmp_path / "old"), **rows, **here)
    assert (result.status, result.exit_code(), len(result.written)) == ("repaired", 0, 4)
    checked = {check.name: check for check in result.checked}
    assert (checked["rows"].inputs, checked["rows"].failures) == (2, 0) and checked["pairs"].inputs
    assert "chat template differs" in " ".join(result.notes) and result.next_step.startswith("Read the notes")
    assert "eos_token_id, 262, in place of the export's, 261" in result.repairs[-1].did

    model = openvino.Core().read_model(tmp_path / "new/openvino_tokenizer.xml")
    assert len(model.inputs) == 2 and model.get_rt_info("chat_template").astype(str) == "{{ 1 }}"
    decoder = openvino.Core().read_model(tmp_path / "new/openvino_detokenizer.xml")
    assert {port.element_type.get_type_name() for port in (*model.outputs, *decoder.inputs)} == {"i32"}
    assert model.get_rt_info("eos_token_id").astype(str) == "262"
    original, graph = AutoTokenizer.from_pretrained(folder), openvino.compile_model(model, "CPU")
    chooser = random.Random(0)
    texts = ["".join(chooser.choices("al. owl", k=length)) for length in (5, 50, 500)]
    for text in texts:
        ids = graph([np.array([text]), np.array([], str)])["input_ids"][0].tolist()
        assert ids == original(text, truncation=True, max_length=300)["input_ids"]
    (tmp_path / "rows.txt").write_text("\n".join(texts))
    audited = audit(folder, data=tmp_path / "rows.txt", exported=str(tmp_path / "new"), **here)
    assert (audited.failed, [each.signature for each in audited.causes]) == (
        0,
        ["export:chat_template:stored-setting-is-old"],
    )


def test_a_sound_tokenizer_is_still_written_and_the_users_files_never_are(tmp_path, here):
    folder = save(byte_level(), tmp_path / "model")
    result = repair(folder, output=tmp_path / "out", **here)
    assert (result.status, result.repairs, len(result.written)) == ("not_needed", [], 4)
    # Repeats are dropped from made-up inputs, so another seed gives another number of them.
    sizes = [
        {each.name: each.inputs for each in checks} for checks in (result.checked, diagnose(folder, **here).checked)
    ]
    assert sizes[0]["corpus"] == sizes[1]["corpus"] and sizes[0]["patterns"] != sizes[1]["patterns"]
    export(folder, tmp_path / "mine")
    with pytest.raises(DiagnosisError, match="which we did not write"):
        repair(folder, output=tmp_path / "mine", **here)
    with pytest.raises(DiagnosisError, match=r"tokenizer-diagnostics repair .*--output="):
        repair(folder, output=tmp_path / "hurried", time_budget=0.001, **here)
    assert not (tmp_path / "hurried").exists()


def test_our_own_wrapper_straying_is_a_warning_and_not_a_fault_that_no_repair_helped(tmp_path):
    arguments = {
        "path": str(trained.sentencepiece_model(tmp_path / "a.model", "bpe")),
        "use_sentencepiece_backend": True,
    }
    session = Session.open(Setup("sentencepiece_model", arguments), runner())
    trials = Trials(session, Budget(600))
    trials.texts("real_text", "ordinary", session.bench(), ["a <s>"])
    judged = judge(trials, RepairExport(Plan(), ""), BadRows())
    assert (
        judged.remaining == []
        and judged.verdict.standing == []
        and "on 1 of our ordinary texts" in str(judged.warnings)
    )


def test_a_fault_that_no_repair_mends_is_not_called_repaired(tmp_path, here):
    folder = save(byte_level(decoder=decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse()])), tmp_path / "m")
    result = repair(folder, output=tmp_path / "out", **here)
    assert result.status in ("unchanged", "improved") and result.exit_code() == 1 and result.remaining
