"""A fault is planted in a scratch converter, and fixes of it, good and bad, are judged."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from openvino_tokenizers.hf_parser import TransformersTokenizerPipelineParser as Parser
from tokenizers import normalizers, pre_tokenizers

from conftest import SMALL_TOKENIZERS
from test_released import lost
from tiny import byte_level, edit, planted, replace_handler, save, scratch_converter, word_piece
from tokenizer_diagnostics import DiagnosisError, diagnose, handoff, load_report, verify_fix
from tokenizer_diagnostics.diagnosing import small_tokenizers
from tokenizer_diagnostics.results.saving import save_report
from tokenizer_diagnostics.words.inline import fit, size
from tokenizer_probe.original.stages import Stages
from tokenizer_probe.small_tokenizers import FAMILIES, build

RELEASED = Path(__file__).parent / "released"
STRIPS_TOO_LITTLE = 'RegexNormalizationStep(r"^ +| +$", "")'
ONLY_THE_ASKED_SIDES = """RegexNormalizationStep(
    "|".join(end for side, end in (("strip_left", r"^{0}+"), ("strip_right", r"{0}+$")) if step_dict[side]), "")"""
SPACE = r"[\t-\r \x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        package = planted(patch, folder)
        patch.setattr(small_tokenizers, "_tokenizers", SMALL_TOKENIZERS)
        replace_handler(package, "Strip", STRIPS_TOO_LITTLE.replace("^ +|", '" + "^ +|" * step_dict["strip_left"] + "'))
        save(byte_level(normalizer=normalizers.Strip()), folder / "model")
        report = diagnose("model", texts=["\towl"], workspace=folder, venv=sys.executable, save_to="report.json")
        assert [finding.hf_type for finding in report.findings] == ["Strip"]
    return folder, {file.name: file.read_text(encoding="utf-8") for file in package.glob("*.py")}


@pytest.fixture
def fixing(saved, monkeypatch):
    """The report's path, and the converter as it was when that was saved."""
    folder, sources = saved
    monkeypatch.setenv("PYTHONPATH", str(folder))
    for name, source in sources.items():
        (folder / "openvino_tokenizers" / name).write_text(source, encoding="utf-8")
    return folder / "report.json", folder / "openvino_tokenizers"


@pytest.fixture
def with_small_tokenizers(monkeypatch):
    monkeypatch.setattr(small_tokenizers, "_tokenizers", SMALL_TOKENIZERS)


def fix_well(package):
    replace_handler(package, "Strip", ONLY_THE_ASKED_SIDES.replace("{0}", SPACE))


NOTES_EACH_CONVERSION = """

def is_tiktoken_model(tokenizer, asked=is_tiktoken_model):
    with open({log!r}, "a") as log:
        log.write(".")
    if tokenizer is None:
        return False
    return asked(tokenizer)
"""


def test_a_good_fix_is_fixed_says_what_stands_behind_that_and_is_not_checked_twice(
    fixing, tmp_path, with_small_tokenizers
):
    report, package = fixing
    fix_well(package)
    parser, log = package / "hf_parser.py", tmp_path / "conversions"
    parser.write_text(parser.read_text(encoding="utf-8") + NOTES_EACH_CONVERSION.format(log=str(log)), encoding="utf-8")
    result = verify_fix(report)
    assert (result.outcome, result.fixed, result.exit_code()) == ("fixed", True, 0), result.description
    assert result.inputs > 0x10F000 and result.findings[0].failed_before > result.findings[0].failed_now == 0
    small = [check for check in result.checked if check.name.startswith("small tokenizer")]
    assert result.tokenizers == len(small) + 1 > 5 and all(check.inputs for check in small)
    assert size(fit(result)) <= 2000
    dead = len(parser.read_text(encoding="utf-8").splitlines()) - 1
    assert result.untested_lines == [f"python/openvino_tokenizers/hf_parser.py:{dead}"]

    conversions = len(log.read_text())
    assert verify_fix(report).fixed and len(log.read_text()) - conversions < 3 < len(FAMILIES) < conversions


def test_a_fix_that_is_right_for_these_settings_alone_is_not_fixed(tmp_path, monkeypatch, here):
    """The step had no handler. The new one takes its delimiter for a pattern."""
    monkeypatch.setattr(small_tokenizers, "_tokenizers", lambda *given: _of_this_model(SMALL_TOKENIZERS(*given)))
    parser = planted(monkeypatch, tmp_path) / "hf_parser.py"
    handlers = "\nTransformersTokenizerPipelineParser.pre_tokenization_map"
    parser.write_text(f'{parser.read_text(encoding="utf-8")}{handlers}.pop("CharDelimiterSplit", None)\n', "utf-8")
    model = save(word_piece(pre_tokenizer=pre_tokenizers.CharDelimiterSplit(" ")), tmp_path / "model")
    diagnose(model, texts=["an owl"], save_to=tmp_path / "report.json", **here)
    handler = f'{handlers}["CharDelimiterSplit"] = lambda step: RegexSplitStep(step["delimiter"])\n'
    parser.write_text(parser.read_text(encoding="utf-8") + handler, "utf-8")
    result = verify_fix(tmp_path / "report.json")
    assert (result.outcome, result.exit_code()) == ("improved", 1) and 'delimiter="|"' in result.description

    # This one leaves the other delimiters as they were: with no graph.
    edit(parser, handler, handler.replace('step["delimiter"]', '{" ": " "}[step["delimiter"]]'))
    assert verify_fix(tmp_path / "report.json").outcome == "improved"


def _of_this_model(tokenizers):
    return {name: variation for name, variation in tokenizers.items() if variation and variation.causes}


def test_a_fix_that_is_wrong_for_one_rare_character_is_not_fixed(fixing):
    report, package = fixing
    replace_handler(package, "Strip", ONLY_THE_ASKED_SIDES.replace("{0}", SPACE).replace('"|"', r'r"\x{2b900}|" + "|"'))
    result = verify_fix(report)
    assert result.outcome == "regressed" and result.broken[0].finding.texts == ["\U0002b900"]


def test_a_tokenizer_that_now_converts_must_also_agree(tmp_path, monkeypatch, here):
    package = planted(monkeypatch, tmp_path)
    sound = "        self.pipeline.number_of_inputs = self.number_of_inputs\n"
    edit(package / "hf_parser.py", sound, "        1 / 0\n")
    diagnose(save(word_piece(), tmp_path / "model"), save_to=tmp_path / "report.json", **here)
    edit(package / "hf_parser.py", "        1 / 0\n", sound)
    edit(package / "tokenizer_pipeline.py", 'regex_search_pattern=r"^ ",', 'regex_search_pattern=r"^ .",')
    result = verify_fix(tmp_path / "report.json")
    assert result.outcome == "improved" and result.findings[0].now.stage == "decoding"
    assert result.description.startswith("It converts now, but")


def test_a_fix_that_changes_a_default_or_stops_every_conversion_has_regressed(fixing, monkeypatch):
    monkeypatch.setattr(small_tokenizers, "_tokenizers", lambda *given: {"GPT-2": None})
    report, package = fixing
    edit(package / "convert_tokenizer.py", "skip_special_tokens: bool = True", "skip_special_tokens: bool = False")
    assert "the default of skip_special_tokens was True" in verify_fix(report).broken[0].finding.why
    edit(
        package / "hf_parser.py", "        self.pipeline.number_of_inputs = self.number_of_inputs\n", "        1 / 0\n"
    )
    result = verify_fix(report)
    assert result.outcome == "regressed" and "time" not in result.next_step


def test_a_fix_that_spares_only_the_example_is_not_fixed(fixing):
    report, package = fixing
    replace_handler(package, "Strip", ONLY_THE_ASKED_SIDES.replace("{0}", r"[ \t\n]"))
    result = verify_fix(report)
    assert (result.outcome, result.fixed) == ("improved", False) and result.findings[0].now.texts != ["\t"]


def test_a_fix_that_breaks_inputs_that_the_report_never_held_has_regressed(fixing):
    report, package = fixing
    replace_handler(package, "Strip", ONLY_THE_ASKED_SIDES.replace("{0}", SPACE.replace("]", "!]")))
    result = verify_fix(report)
    assert result.outcome == "regressed" and result.regressions[0].texts == ["!"]


def test_a_fix_that_breaks_a_script_outside_the_quick_search_has_regressed(fixing):
    report, package = fixing
    replace_handler(package, "Strip", ONLY_THE_ASKED_SIDES.replace("{0}", SPACE).replace('"|"', r'r"\x{13a0}|" + "|"'))
    result = verify_fix(report)
    assert result.outcome == "regressed" and result.regressions[0].texts == ["\u13a0"]


def test_a_handler_that_does_nothing_does_not_fix_a_missing_one(tmp_path, monkeypatch, here):
    package = planted(monkeypatch, tmp_path)
    with (package / "hf_parser.py").open("a", encoding="utf-8") as parser:
        parser.write('\ndel TransformersTokenizerPipelineParser.normalizers_map["NFKC"]\n')
    save_report(
        tmp_path / "report.json", diagnose(save(byte_level(normalizer=normalizers.NFKC()), tmp_path / "m"), **here)
    )
    replace_handler(package, "NFKC", 'NormalizeUnicode("NFC")')
    result = verify_fix(tmp_path / "report.json")
    assert (result.outcome, result.findings[0].fate, result.findings[0].now.hf_type) == ("improved", "changed", "NFKC")


def test_the_callers_text_failing_for_another_cause_is_said_first(tmp_path, monkeypatch, here):
    package = planted(monkeypatch, tmp_path)
    replace_handler(package, "Strip", "[]")
    replace_handler(package, "Replace", 'RegexNormalizationStep("ql.", "_")')
    steps = normalizers.Sequence([normalizers.Strip(), normalizers.Replace("ql.", "_")])
    report = diagnose(save(byte_level(normalizer=steps), tmp_path / "model"), texts=[" qlx"], **here)
    report.findings, report.other_findings = report.findings[:1], report.findings[1:]
    save_report(tmp_path / "report.json", report)
    fix_well(package)
    result = verify_fix(tmp_path / "report.json")
    assert result.description.startswith("Your input still fails, for another cause.")
    assert [each.hf_type for each in result.still_failing] == ["Replace"]
    assert result.outcome == "improved" and "a new diagnosis" in result.next_step


def test_a_fix_that_breaks_another_family_path_setting_or_model_names_it(fixing, tmp_path, with_small_tokenizers):
    report, package = fixing
    other = save(byte_level(normalizer=normalizers.Prepend("x")), tmp_path / "other")
    recorded = save(byte_level(normalizer=normalizers.Prepend("y")), tmp_path / "recorded")
    save_report(tmp_path / "before.json", diagnose(recorded, texts=["owl"], venv=sys.executable))
    fix_well(package)
    replace_handler(package, "Prepend", "[]")
    edit(package / "hf_parser.py", 'split_pattern, behaviour="contiguous"', 'split_pattern, behaviour="remove"')
    edit(package / "hf_parser.py", '"reverse": do_left_padding', '"reverse": not do_left_padding')
    edit(package / "hf_parser.py", '.lower().rstrip("d")', '.lower().rstrip("d").replace("contiguous", "remove")')
    result = verify_fix(report, also=[other, tmp_path / "before.json"])
    assert (result.outcome, result.regressions) == ("regressed", [])
    assert {each.tokenizer for each in result.broken} >= {
        *("Llama 2", "tiktoken ranks", "SentencePiece file", 'Split pre_tokenizer with behavior="Contiguous"'),
        *(other, recorded),
    }
    assert result.description.startswith('The change breaks "Llama 2" on ')


def test_what_could_not_be_checked_is_never_fixed(fixing, tmp_path):
    report, package = fixing
    fix_well(package)
    hurried = verify_fix(report, time_budget=0.001)
    assert (hurried.outcome, hurried.complete, hurried.exit_code()) == ("incomplete", False, 2)
    assert "again with the same arguments" in hurried.next_step
    document = json.loads(report.read_text())
    document["findings"][0]["texts"], document["replay"]["failed"] = [], {}
    document["baseline"] |= {"families": {}, "family_count": 0}
    (tmp_path / "gutted.json").write_text(json.dumps(document))
    assert verify_fix(tmp_path / "gutted.json", venv=sys.executable).outcome == "incomplete"


def test_a_fix_is_not_fixed_while_an_input_of_the_callers_cannot_be_run(fixing, tmp_path, here):
    report, package = fixing
    asked = {"texts": ["\towl"], "ids": [[1, 2]], "with_detokenizer": False}
    diagnose(report.with_name("model"), save_to=tmp_path / "ids.json", **asked, **here)
    fix_well(package)
    result = verify_fix(tmp_path / "ids.json")
    assert result.outcome == "incomplete" and "no detokenizer" in " ".join(result.notes)


def test_a_fix_is_not_fixed_if_the_converter_crashed_while_the_baseline_was_recorded(fixing, tmp_path, here):
    report, package = fixing
    line = "        self.pipeline.number_of_inputs = self.number_of_inputs\n"
    crashing = f"{line}        self.number_of_inputs == 1 or __import__('os').abort()\n"
    edit(package / "hf_parser.py", line, crashing)
    diagnose(report.with_name("model"), texts=["\towl"], save_to=tmp_path / "crashed.json", **here)
    edit(package / "hf_parser.py", crashing, line)
    fix_well(package)
    result = verify_fix(tmp_path / "crashed.json")
    assert result.outcome == "incomplete" and "no baseline" in " ".join(result.notes)


def test_the_handoff_names_who_else_uses_the_function(fixing):
    brief = handoff(fixing[0])
    assert "small tokenizers that run through it: XLM-RoBERTa" in brief
    assert load_report(fixing[0]).findings[0].reproducer.count("\n") < 30


def test_a_library_that_does_not_exist_is_refused(fixing):
    with pytest.raises(DiagnosisError, match="not a file"):
        verify_fix(fixing[0], library="missing.so")


def test_the_library_that_ran_is_named_and_so_is_a_newer_source(tmp_path):
    library = shutil.copy(next(scratch_converter(tmp_path / "python").glob("lib/*openvino_tokenizers*")), tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/op.cpp").touch()
    os.utime(library, (0, 0))
    model = save(byte_level(), tmp_path / "model")
    report = diagnose(model, texts=["owl"], library=library, venv=sys.executable, workspace=tmp_path)
    assert (report.status, report.environment.library) == ("match", library)
    assert any("src/op.cpp is newer than the library" in note for note in report.notes)


def test_the_small_tokenizers_reach_every_handler():
    used = {
        (section, step.type)
        for family in FAMILIES.values()
        if family.path == "fast"
        for section, steps in Stages(build(family, ["an owl"]).backend_tokenizer).steps.items()
        for step in steps
    }
    maps = {
        "normalizer": Parser.normalizers_map,
        "pre_tokenizer": Parser.pre_tokenization_map,
        "post_processor": Parser.post_tokenization_map,
        "decoder": Parser.decoding_map,
        "model": ["BPE", "WordPiece", "Unigram", "WordLevel"],
    }
    assert {(section, name) for section, names in maps.items() for name in names} <= used


@pytest.mark.parametrize("name", ["python-finding", "cpp-finding", "conversion-finding", "report-version-1"])
def test_a_report_of_the_first_release_loads_whole_and_hands_off(name):
    path = RELEASED / f"{name}.json"
    assert lost(load_report(path).model_dump(mode="json"), json.loads(path.read_text(encoding="utf-8"))) == []
    assert "### Finding 1" in handoff(path)


def test_a_report_of_the_first_release_verifies_where_it_was_moved_to(tmp_path, monkeypatch):
    package = planted(monkeypatch, tmp_path)
    replace_handler(package, "Replace", 'RegexNormalizationStep(step_dict["pattern"]["String"], "_")')
    shutil.copy(RELEASED / "python-finding.json", tmp_path / "report.json")
    # Without the step before it, the faulty one has another number in its key.
    save(byte_level(normalizer=normalizers.Replace("o.", "_")), tmp_path / "model")
    moved = {"workspace": os.fspath(tmp_path), "venv": sys.executable}
    before = verify_fix("report.json", **moved)
    assert (before.outcome, before.fixed) == ("unchanged", False)
    edit(package / "hf_parser.py", 'Step(step_dict["pattern"]["String"], "_")', 'Step("o[.]", "_")')
    after = verify_fix("report.json", **moved)
    assert after.fixed and "no baseline" in after.notes[0]
