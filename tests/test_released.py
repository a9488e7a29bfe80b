"""What the first release stored still opens whole, verifies, gates and resumes.

`released/project` was written by that release, with a converter that replaces "q" as well as "z". Never regenerate it.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from in_process import session_for
from tiny import planted, replace_handler
from tokenizer_diagnostics import audit, diagnose, handoff, load_report, survey, verify_fix
from tokenizer_diagnostics.diagnosing import small_tokenizers
from tokenizer_diagnostics.results.audit_result import load_audit
from tokenizer_diagnostics.surveying.store import ModelRecord
from tokenizer_probe.bench.saved import recorded_repairs
from tokenizer_probe.records.runs import Alike
from tokenizer_probe.small_tokenizers import FAMILIES

PROJECT = Path(__file__).parent / "released" / "project"
SIGNATURE = "python:Replace:wrong-steps"
MODEL_FILE = "model-6460b98c.json"
# Other tokenizers' Replace steps stay as they were when the baseline was recorded.
HANDLER = (
    'RegexNormalizationStep("{}", "_") if step_dict["pattern"] == {{"String": "z"}} else RegexNormalizationStep('
    'step_dict["pattern"].get("String") or step_dict["pattern"]["Regex"], step_dict["content"])'
)


@pytest.fixture(scope="module")
def converter(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield planted(patch, tmp_path_factory.mktemp("converter"))


@pytest.fixture
def moved(converter, tmp_path):
    """The arguments for a copy of the project, whose converter has the fault again."""
    replace_handler(converter, "Replace", HANDLER.format("[zq]"))
    return {"workspace": str(shutil.copytree(PROJECT, tmp_path / "project")), "venv": sys.executable}


# What `upgrade` turns into a run; and three options that no report had with another value.
MIGRATED = re.compile(
    r"/options/(genai|system_first|generation_prompt)|/baseline/(families/.*/)?(agreed|signatures)"
    r"|/baseline/(failing_characters|batches_agreed|had_detokenizer|unfinished)"
)


def lost(opened, stored, path=""):
    """The places of the stored values that are gone or changed."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        return [place for key, value in stored.items() for place in lost(opened.get(key), value, f"{path}/{key}")]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        return [place for pair in zip(opened, stored, strict=True) for place in lost(*pair, path)]
    return [] if opened == stored or (opened is None and MIGRATED.fullmatch(path)) else [path]


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("report.json", load_report),
        (f"survey/reports/{MODEL_FILE}", load_report),
        (f"survey/state/{MODEL_FILE}", lambda path: ModelRecord.model_validate_json(path.read_bytes())),
        ("audit.json", load_audit),
    ],
)
def test_it_opens_whole(name, load):
    stored = json.loads((PROJECT / name).read_bytes())
    assert lost(load(PROJECT / name).model_dump(mode="json"), stored) == []


def test_what_agreed_in_an_old_baseline_is_in_its_runs():
    stored, opened = json.loads((PROJECT / "report.json").read_bytes()), load_report(PROJECT / "report.json").baseline
    old = stored["baseline"]
    assert Alike([], digests=old["agreed"]).input_keys() <= opened.run.tried() and not opened.run.differing()
    assert ord("z") in opened.run.tried() and ord("q") not in opened.run.tried()
    for name, family in old["families"].items():
        assert opened.families[name].run.tried() == Alike([], digests=family["agreed"]).input_keys()


def test_an_old_chat_with_a_text_for_each_turn_becomes_a_request(tmp_path):
    stored = json.loads((PROJECT / "report.json").read_bytes())
    stored["findings"][0] |= {"texts": ["a", "b"], "options": {"genai": "chat", "system_first": True}}
    (tmp_path / "report.json").write_text(json.dumps(stored))
    finding = load_report(tmp_path / "report.json").findings[0]
    turns = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
    assert (finding.options, json.loads(*finding.texts)["messages"]) == ({"genai": "chat"}, turns)


def test_the_report_verifies_against_its_baseline(converter, moved, monkeypatch):
    monkeypatch.setattr(small_tokenizers, "_tokenizers", lambda *_: dict.fromkeys(FAMILIES))
    assert load_report(PROJECT / "report.json").baseline and "Replace" in handoff(PROJECT / "report.json")
    replace_handler(converter, "Replace", HANDLER.format("z"))
    good = verify_fix("report.json", time_budget=300, **moved)
    assert (good.outcome, good.exit_code()) == ("fixed", 0), good.description
    # Only the baseline knows that this character agreed: none of the report's own texts has it.
    replace_handler(converter, "Replace", HANDLER.format("[zᎠ]"))
    bad = verify_fix("report.json", time_budget=300, **moved)
    assert (bad.outcome, bad.exit_code()) == ("regressed", 1)


def test_the_audit_result_gates(moved):
    same = audit("model", data="rows.txt", baseline="audit.json", **moved)
    assert (same.exit_code(), [(each.signature, each.baseline) for each in same.causes]) == (
        0,
        [(SIGNATURE, "accepted")],
    )
    Path(moved["workspace"], "rows.txt").write_text("quail\n" * 50 + "owl\n" * 50)
    worse = audit("model", data="rows.txt", baseline="audit.json", **moved)
    assert (worse.exit_code(), [each.baseline for each in worse.causes]) == (1, ["grew"])


def test_the_survey_folder_resumes(moved):
    def causes():
        result = survey(models=["model"], output="survey", jobs=1, **moved)
        return [(cause.signature, cause.models) for cause in result.causes]

    # The converter is not the one that it was made with, so the model is diagnosed again.
    assert (SIGNATURE, ["model"]) in causes()
    state, report = (Path(moved["workspace"], "survey", part, MODEL_FILE) for part in ("state", "reports"))
    # As if it had been made here, with this converter: now the stored result is used.
    stamps = {key: json.loads(state.read_bytes())[key] for key in ("converters", "files", "fingerprint")}
    state.write_text(json.dumps(json.loads((PROJECT / "survey/state" / MODEL_FILE).read_bytes()) | stamps))
    stored = Path(shutil.copy(PROJECT / "survey/reports" / MODEL_FILE, report)).read_bytes()
    assert causes() == [(SIGNATURE, ["model"])] and report.read_bytes() == stored


def test_the_repaired_export_is_accepted(moved):
    record = recorded_repairs(session_for(PROJECT / "model", str(PROJECT / "repaired/openvino_tokenizer.xml")).saved)
    assert record.signatures == [SIGNATURE] and len(record.repairs) == 1 and record.fingerprint
    report = diagnose("model", exported="repaired", texts=["a quail in a zoo"], **moved)
    assert (report.status, report.findings) == ("match", [])
    assert diagnose("model", texts=["a quail in a zoo"], **moved).status == "diverges"
    assert audit("model", exported="repaired", data="rows.txt", **moved).exit_code() == 0
