import subprocess
import sys

from hypothesis import given, strategies
from tokenizers import Regex, normalizers, pre_tokenizers, processors

import tokenizer_diagnostics
from in_process import diagnosis, session_for, verdicts
from tiny import byte_level, save, word_piece
from tokenizer_diagnostics.reproducers import pipeline_script
from tokenizer_probe.findings import conclude
from tokenizer_probe.jobs import diagnose
from tokenizer_probe.records import Case, Plan
from tokenizer_probe.records.jobs import Diagnose
from tokenizer_probe.search.shrink import shrink
from tokenizer_probe.search.sweep import sweep
from tokenizer_probe.search.trials import Trials
from tokenizer_probe.support.channel import Budget


def ran(found):
    return {check.name: check.inputs for check in found.checked if check.inputs}


@given(strategies.text("abc", max_size=30), strategies.text("abc", min_size=1, max_size=3))
def test_no_item_can_be_dropped_from_a_shrunk_input(padding, needle):
    def fails(letters):
        return needle in "".join(letters)

    smallest, finished = shrink(padding + needle + padding, fails, stop=lambda: False)
    assert finished and fails(smallest)
    assert not any(fails(smallest[:place] + smallest[place + 1 :]) for place in range(len(smallest)))


def test_quick_tries_a_thousand_inputs_repeats_exactly_and_clears_a_sound_tokenizer(tmp_path):
    folder = save(byte_level(), tmp_path, chat_template="{% for m in messages %}{{ m.content }}<end>{% endfor %}")
    first, second = diagnosis(folder), diagnosis(folder)
    assert first.findings == [] and first.replay.passed == second.replay.passed
    assert sum(ran(first).values()) >= 1000
    assert {"checker", "corpus", "added_tokens", "chats", "vocabulary"} <= set(ran(first))


def test_quick_finds_what_only_this_tokenizers_patterns_show(tmp_path):
    (finding,) = diagnosis(save(byte_level(normalizer=normalizers.Replace("§¤+", "!")), tmp_path)).findings
    assert (finding.texts, finding.found_in) == (["§¤"], "crafted")


def test_ordinary_faults_decide_and_a_frequent_one_does_not_hide_a_crafted_one(tmp_path):
    steps = normalizers.Sequence([normalizers.Replace("§¤+", "!"), normalizers.Replace("e.", "_")])
    found = diagnosis(save(byte_level(normalizer=steps), tmp_path))
    assert [(each.found_in, each.impact.reach) for each in found.findings] == [("checker", "ordinary")]
    assert [(each.texts, each.impact.reach) for each in found.other_findings] == [(["§¤"], "crafted")]


def test_a_report_says_when_only_made_up_inputs_differ(tmp_path, here):
    model = save(byte_level(normalizer=normalizers.Replace("§¤+", "!")), tmp_path)
    report = tokenizer_diagnostics.diagnose(model, **here)
    assert report.description.startswith("No real text differed") and report.findings[0].impact.reach == "crafted"


def test_categories_narrow_and_failure_types_order(tmp_path):
    narrowed = diagnosis(
        save(byte_level(normalizer=normalizers.Replace("🎉+", "")), tmp_path), plan={"categories": ("emoji",)}
    )
    assert ran(narrowed)["corpus"] == 6 and "vocabulary" not in ran(narrowed)
    tokenizer = word_piece()
    tokenizer.add_tokens(["heron"])
    folder = save(tokenizer, tmp_path / "two")
    for first in ("decode_mismatch", "shape_mismatch"):
        found = diagnosis(folder, ["heron"], {"failure_types": ("never_heard_of_it", first)})
        assert found.findings[0].failure_types == [first]


def test_deep_on_given_texts_adds_only_ways_of_calling_and_each_finding_reproduces(tmp_path):
    template = processors.TemplateProcessing("$A <end>", "$A <end> $B:1 <end>:1", [("<end>", 261)])
    session = session_for(save(byte_level(post_processor=template), tmp_path))
    found = diagnose.run(session, Budget(600), Diagnose(Plan(["an owl in a tree", "two owls on roof"], depth="deep")))
    assert {"batches", "truncation", "left_padding", "pairs", "left_padded_batches"} <= set(ran(found))
    assert not {"corpus", "every_character", "random_ids"} & set(ran(found))
    assert found.findings == []
    by_op = {finding.ov_op: finding for finding in found.other_findings}
    assert (by_op["RegexSplit"].texts, by_op["RegexSplit"].options) == (["", ""], {"batch": True})
    assert by_op["Truncate"].options["pair"] and by_op["Truncate"].location == "cpp"
    for finding in by_op.values():
        (tmp_path / "script.py").write_text(pipeline_script(session.setup, found.options, finding, finding.texts))
        result = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
        assert result.returncode == 1 and "DIFFERENT" in result.stdout


def test_a_reported_failure_that_no_text_explains_alone_is_looked_for_in_a_batch(tmp_path):
    reported = {"failure_types": ("token_id_mismatch",)}
    sound = diagnosis(save(byte_level(), tmp_path / "sound"), ["owl", "two owls"], reported)
    assert sound.findings == [] and "unpadded_batches" in ran(sound)
    outputs = ["input_ids", "token_type_ids", "attention_mask"]
    pads_types_wrongly = save(word_piece(), tmp_path, pad_token="[PAD]", model_input_names=outputs)
    (finding,) = diagnosis(pads_types_wrongly, ["owl", "two owls"], reported).findings
    assert (finding.stage, finding.ov_op, finding.options) == ("post_processing", "RaggedToDense", {"batch": True})


def test_a_fault_that_truncation_hid_is_not_put_on_the_way_of_calling(tmp_path):
    folder = save(word_piece(normalizer=normalizers.Replace("z.", "c")), tmp_path)
    found = diagnosis(folder, ["a b zq", "c d zq"], {"depth": "deep"}, truncation=True, max_length=4)
    assert ("normalization", "python") in verdicts(found.other_findings)
    assert ("post_processing", "python") not in verdicts(found.findings + found.other_findings)


def test_a_cause_that_a_text_shows_keeps_that_text_rather_than_bare_ids(tmp_path):
    tokenizer = word_piece()
    tokenizer.add_tokens(["heron"])
    session = session_for(save(tokenizer, tmp_path))
    trials, bench = Trials(session, Budget(600)), session.bench()
    trials.texts("texts", "crafted", bench, ["heron"])
    trials.cases("ids", "crafted", bench, [Case(ids=(tokenizer.token_to_id("heron"),))])
    (decoding,) = [cause for cause in trials.ledger.causes.values() if cause.fault.stage == "decoding"]
    assert (decoding.shown.case.texts, len(decoding.cases)) == (("heron",), 2)


def test_the_sweep_sums_up_each_causes_characters(tmp_path):
    steps = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace(Regex(r"\s"), "_")])
    session = session_for(save(byte_level(normalizer=steps), tmp_path))
    trials = Trials(session, Budget(600))
    sweep(trials, session.bench(), "sweep", (range(0x300, 0x400), range(0x1800, 0x1900)))
    findings = {each.hf_type: each for each in conclude(trials, list(trials.ledger.causes.values()))}
    assert trials.ledger.checks()[0].inputs == 512
    assert findings["Replace"].characters.ranges == ["U+180E"]
    assert {"U+03C2", "U+03D0-U+03D1"} <= set(findings["Lowercase"].characters.ranges)
    assert "fail for this reason: such as" in findings["Lowercase"].why


def test_what_the_budget_cuts_off_is_said_and_is_not_a_match(tmp_path):
    session = session_for(save(byte_level(), tmp_path))
    found = diagnose.run(session, Budget(1e-6), Diagnose(Plan([f"owl {number}" for number in range(3000)])))
    assert "not reached" in found.checked[0].not_run and found.verdict.gaps


def test_batching_a_large_corpus_neither_hides_nor_causes_a_failure(tmp_path):
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    folder = save(
        byte_level(pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), as_bytes])), tmp_path
    )
    found = diagnosis(folder, [*(f"owl {number}" for number in range(6000)), "", " ", "at all."])
    assert (found.checked[0].inputs, found.checked[0].failures) == (6003, 1)
    assert found.findings[0].texts == ["l."]
