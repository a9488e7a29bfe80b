"""Each bad export and each bad edit is put to every tool that could be asked about it, and none may pass.

A false pass that is found becomes a row here. The sound exports keep the tools from failing everything.
"""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass

import openvino
import pytest
from tokenizers import Regex, decoders, normalizers

import tiny
from tiny_models import DONE, END, TURNS, embedder, generator, reranker, store
from tokenizer_diagnostics import audit, diagnose, repair, survey, verify_fix

TEXT = "an owl at dusk"
# The planted converter expands "$0", so this differs wherever its pattern matches.
ON_OWLS = normalizers.Replace(Regex("owl"), "$0")


def then(make, name, content):
    def build(folder):
        export = make(folder)
        (export / name).write_text(content)

    return build


def storing(make, **settings):
    return lambda folder: store(make(folder), **settings)


def of_another_tokenizer(folder):
    stale = generator(folder / "earlier", parts={"normalizer": normalizers.Replace("w", "v")})
    export = generator(folder)
    for file in stale.glob("openvino_*tokenizer.*"):
        shutil.copy(file, export)


def without_its_detokenizer(folder):
    (generator(folder) / "openvino_detokenizer.xml").unlink()


@dataclass
class Bad:
    build: Callable
    signature: str
    # The sound export that it could take the place of.
    sound: Callable | None = generator
    # False if only other inputs than a plain text show it.
    shows_on_any_text: bool = True
    # Whether `repair` can make it sound.
    mends: bool = True
    runtime: str = "genai"


BAD = {
    "never stops": Bad(lambda folder: generator(folder, stop=END), "export:stop-id-missing"),
    "pads on the right": Bad(lambda folder: generator(folder, side="right"), "usage:padding_side:flag-differs"),
    "stale": Bad(of_another_tokenizer, "export:stale-export"),
    "no detokenizer": Bad(without_its_detokenizer, "export:detokenizer-missing"),
    "another end id": Bad(storing(generator, eos_token_id="5"), "export:eos_token_id:stored-setting-is-old"),
    "another template": Bad(
        storing(generator, chat_template="Hoot. " + TURNS), "export:chat_template:stored-setting-is-old", mends=False
    ),
    "template file does not parse": Bad(
        then(generator, "chat_template.jinja", "{% for m in messages %}"),
        "export:chat_template.jinja:file-unreadable",
        mends=False,
    ),
    "config does not parse": Bad(
        then(generator, "config.json", '{"model_type": '), "export:config.json:file-unreadable", mends=False
    ),
    "GenAI cannot load it": Bad(storing(generator, pad_token_id="none"), "export:genai-cannot-load"),
    "GenAI misrenders its template": Bad(
        lambda folder: generator(folder, template="{{ '\\x41' }}" + TURNS),
        "genai:escape:template-construct",
        sound=None,
        shows_on_any_text=False,
    ),
    "the server raises on its template": Bad(
        lambda folder: generator(folder, template="{{ tools | tojson if tools is not none }}" + TURNS),
        "server:tools-undefined:server-construct",
        sound=None,
        shows_on_any_text=False,
        runtime="server",
    ),
    "embedder without special tokens": Bad(
        lambda folder: embedder(folder, add_special_tokens=False), "usage:add_special_tokens:flag-differs", embedder
    ),
    "ignores its stop ids": Bad(
        then(generator, "generation_config.json", f'{{"eos_token_id": {DONE}, "ignore_eos": true}}'),
        "export:LLMPipeline:pipeline-differs:stop",
        mends=False,
    ),
    "settings that GenAI refuses": Bad(
        then(generator, "generation_config.json", f'{{"eos_token_id": {DONE}, "do_sample": true, "top_p": 7.0}}'),
        "export:genai-cannot-load",
        None,
        mends=False,
    ),
    "two faults that each stop the pipeline": Bad(
        then(
            lambda folder: generator(folder, tokenizer_output_type=openvino.Type.i32),
            "generation_config.json",
            f'{{"eos_token_id": {DONE}, "do_sample": true, "top_p": 7.0}}',
        ),
        "export:LLMPipeline:pipeline-refuses:i32",
        None,
        mends=False,
    ),
    "chat model without a template": Bad(
        lambda folder: generator(folder, template=None, stop=END), "export:template-missing", None, mends=False
    ),
    "embedder with 32-bit ids": Bad(
        lambda folder: embedder(folder, tokenizer_output_type=openvino.Type.i32),
        "export:TextEmbeddingPipeline:pipeline-refuses:i32",
        None,
    ),
    "embedder that cuts short": Bad(lambda folder: embedder(folder, limit=8), "export:length-limit", embedder),
    "reranker without special tokens": Bad(
        lambda folder: reranker(folder, add_special_tokens=False), "usage:add_special_tokens:flag-differs", None
    ),
}
SOUND = {
    "generator": generator,
    "reranker": reranker,
    "embedder whose detokenizer is wrong": lambda folder: embedder(
        folder, parts={"decoder": decoders.Sequence([decoders.ByteLevel(), decoders.Replace("ow", "$0")])}
    ),
    "generator that only made-up texts upset": lambda folder: generator(
        folder, parts={"normalizer": normalizers.Replace(Regex("\u04fe"), "$0")}
    ),
    "generator with the user's own template file": then(generator, "chat_template.jinja", "Be brief. " + TURNS),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives a folder with `model`, `export` and `rows.txt`. Each is built once."""
    folders = {}

    def folder_of(build):
        if build not in folders:
            folders[build] = tmp_path_factory.mktemp("row")
            build(folders[build])
            (folders[build] / "rows.txt").write_text(TEXT + "\n")
        return folders[build]

    return folder_of


def arguments(folder, exported="export"):
    return {"model_id": "model", "exported": exported, "workspace": folder, "venv": sys.executable}


def signatures(result):
    return [finding.signature for finding in result.findings]


@pytest.mark.parametrize("name", BAD)
def test_diagnose_and_audit_fail_a_bad_export(name, built):
    row = BAD[name]
    given = arguments(built(row.build)) | {"runtime": row.runtime}
    results = [diagnose(**given), audit(data="rows.txt", **given)]
    if row.shows_on_any_text:
        results.append(diagnose(texts=[TEXT], **given))
    for result in results:
        assert result.exit_code() == 1 and row.signature in signatures(result), result.description


@pytest.mark.parametrize("name", BAD)
def test_repair_passes_a_bad_export_only_once_it_is_mended(name, built):
    row = BAD[name]
    folder = built(row.build)
    result = repair(output="mended", runtime=row.runtime, **arguments(folder))
    assert result.exit_code() == (0 if row.mends else 1), result.description
    if row.mends:
        assert result.repairs and diagnose(runtime=row.runtime, **arguments(folder, "mended")).exit_code() == 0


@pytest.mark.parametrize("runtime", ["genai", "server"])
def test_survey_passes_no_bad_export(runtime, built, tmp_path):
    exports = [str(built(row.build) / "export") for row in BAD.values() if row.runtime == runtime]
    result = survey(exports, output=tmp_path, jobs=1, runtime=runtime, venv=sys.executable)
    assert result.exit_code() != 0
    # Here the export is its own original, which does not load without its config.
    others = [model for model in result.models if model.status != "diverges"]
    assert all(model.status == "error" and "config.json" in model.reason for model in others), others


@pytest.fixture(scope="module")
def reported(built, tmp_path_factory):
    """Gives a project with a report on a sound export."""
    projects = {}

    def project_of(build):
        if build not in projects:
            projects[build] = shutil.copytree(built(build), tmp_path_factory.mktemp("reported") / "project")
            assert diagnose(texts=[TEXT], save_to="report.json", **arguments(projects[build])).status == "match"
        return projects[build]

    return project_of


@pytest.mark.parametrize("name", [name for name, row in BAD.items() if row.sound])
def test_verify_fix_refuses_a_bad_export_in_place_of_a_sound_one(name, built, reported):
    project = reported(BAD[name].sound)
    shutil.rmtree(project / "export")
    shutil.copytree(built(BAD[name].build) / "export", project / "export")
    result = verify_fix(project / "report.json")
    assert result.outcome == "regressed", result.description


@pytest.mark.parametrize("name", SOUND)
def test_every_tool_passes_a_sound_export(name, built, tmp_path):
    folder = built(SOUND[name])
    given = arguments(folder)
    results = [
        diagnose(save_to=tmp_path / "report.json", **given),
        diagnose(texts=[TEXT], **given),
        audit(data="rows.txt", **given),
        verify_fix(tmp_path / "report.json"),
        repair(output="mended", **given),
    ]
    assert [(type(each).__name__, each.description) for each in results if each.exit_code()] == []
    # What is excused is still shown, and counted.
    assert bool(results[0].other_findings) == bool(results[0].excused) == ("wrong" in name or "upset" in name)
    assert ("chat_template.jinja" in results[0].description) == ("own template" in name)


def test_survey_passes_the_sound_exports_until_one_is_spoiled(built, tmp_path):
    exports = [built(build) / "export" for name, build in SOUND.items() if "own template" not in name]
    exports[0] = shutil.copytree(exports[0], tmp_path / "export")
    given = {"models": [*map(str, exports)], "output": tmp_path / "survey", "jobs": 1, "venv": sys.executable}
    assert survey(**given).exit_code() == 0
    (exports[0] / "generation_config.json").write_text(f'{{"eos_token_id": {END}}}')
    assert survey(**given).exit_code() == 1


def test_an_excuse_covers_only_what_it_is_for(built):
    embedding = arguments(built(SOUND["embedder whose detokenizer is wrong"]))
    assert diagnose(ids=[[257]], **embedding).exit_code() == 1
    made_up = arguments(built(SOUND["generator that only made-up texts upset"]))
    assert diagnose(texts=["\u04fe"], **made_up).exit_code() == 1
    bare = arguments(built(BAD["embedder without special tokens"].build))
    assert audit(data="rows.txt", max_rate=1, **bare).exit_code() == 1
    assert diagnose(texts=[TEXT], add_special_tokens=False, **bare).exit_code() == 0


_FINALIZE = "    def finalize(self) -> None:\n        if self.finalized:\n            return\n"
# Each is a statement that runs as the converter finishes its steps.
BAD_EDITS = {
    "changes the ids": 'self.steps.insert(1, RegexNormalizationStep("w", "v"))',
    "changes the decoded text": 'self.steps.append(RegexDecodingStep("w", "v"))',
    "stops the conversion": 'raise ValueError("Not today.")',
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Reports from before any edit: of a conversion, of a sound export, and of a tokenizer that no edit reaches."""
    folder = tmp_path_factory.mktemp("edited")
    with pytest.MonkeyPatch.context() as patch:
        source = tiny.planted(patch, folder) / "tokenizer_pipeline.py"
        generator(folder)
        tiny.save(tiny.word_piece(), folder / "other")
        (folder / "rows.txt").write_text(TEXT + "\n")
        for model in ("model", "export", "other"):
            assert diagnose(model, texts=["a"], save_to=f"{model}.json", workspace=folder, venv=sys.executable)
    return folder, source, source.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", BAD_EDITS)
def test_no_tool_passes_a_bad_edit(name, project, monkeypatch, tmp_path):
    folder, source, before = project
    monkeypatch.setenv("PYTHONPATH", str(folder))
    source.write_text(before, encoding="utf-8")
    only_bpe = "        if any(isinstance(step, BPETokenizationStep) for step in self.steps):\n"
    tiny.edit(source, _FINALIZE, f"{_FINALIZE}{only_bpe}            {BAD_EDITS[name]}\n")
    here = {"workspace": folder, "venv": sys.executable}
    for report, also in (("model.json", []), ("export.json", []), ("other.json", ["export.json"])):
        result = verify_fix(report, also=also, **here)
        assert result.outcome == "regressed", (report, result.description)
    assert diagnose("model", **here).exit_code() == 1
    assert audit("model", data="rows.txt", **here).exit_code() == 1
    assert survey(["model"], output=tmp_path, jobs=1, **here).exit_code() == 1


def test_a_row_that_shows_a_template_s_fault_does_not_bring_it_under_max_rate(built):
    folder = built(BAD["GenAI misrenders its template"].build)
    chat = {"messages": [{"role": "user", "content": TEXT}]}
    (folder / "chats.jsonl").write_text(json.dumps(chat) + "\n")
    result = audit(data="chats.jsonl", max_rate=1, **arguments(folder))
    assert (result.failed, result.exit_code()) == (1, 1)


def test_a_model_graph_that_cannot_be_read_is_a_finding(tmp_path):
    graph = generator(tmp_path) / "openvino_model.xml"
    graph.unlink()
    graph.mkdir()
    assert "export:openvino_model.xml:file-unreadable" in signatures(diagnose(texts=[TEXT], **arguments(tmp_path)))


def test_verify_fix_refuses_a_stock_export_in_place_of_a_mended_one(tmp_path):
    export = generator(tmp_path, parts={"normalizer": ON_OWLS})
    assert repair(output="mended", **arguments(tmp_path)).exit_code() == 0
    assert diagnose(texts=[TEXT], save_to="report.json", **arguments(tmp_path, "mended")).status == "match"
    shutil.copytree(export, tmp_path / "mended", dirs_exist_ok=True)
    assert verify_fix(tmp_path / "report.json").outcome == "regressed"


def test_verify_fix_checks_the_export_when_the_converter_has_a_finding_too(tmp_path):
    export = generator(tmp_path, stop=END, parts={"normalizer": ON_OWLS})
    report = diagnose(texts=[TEXT], save_to="report.json", **arguments(tmp_path))
    assert {each.location == "export" for each in report.findings} == {True, False}
    (export / "generation_config.json").write_text(f'{{"eos_token_id": [{DONE}')
    result = verify_fix(tmp_path / "report.json")
    assert [each.signature for each in result.regressions] == ["export:generation_config.json:file-unreadable"]


def test_nothing_passes_for_the_server_while_the_task_is_untold(tmp_path):
    (reranker(tmp_path) / "config.json").unlink()
    (tmp_path / "rows.txt").write_text(TEXT + "\n")
    given = arguments(tmp_path) | {"runtime": "server"}
    for result in (diagnose(pairs=[[TEXT, TEXT]], **given), audit(data="rows.txt", **given)):
        assert result.exit_code() == 2 and "config.json" in result.description


def test_exporting_again_is_no_fix_if_the_callers_text_then_differs(tmp_path):
    export = generator(tmp_path, parts={"normalizer": normalizers.Replace(Regex("\u04fe"), "$0")})
    sound = shutil.copytree(export, tmp_path / "fresh")
    right_by_chance = [normalizers.Replace("w", "v"), normalizers.Replace(Regex("\u04fe"), "$$0")]
    stale = generator(tmp_path / "earlier", parts={"normalizer": normalizers.Sequence(right_by_chance)})
    for file in stale.glob("openvino_*tokenizer.*"):
        shutil.copy(file, export)
    report = diagnose(texts=[TEXT, "\u04fe"], save_to="report.json", **arguments(tmp_path))
    assert signatures(report) == ["export:stale-export"]
    shutil.copytree(sound, export, dirs_exist_ok=True)
    result = verify_fix(tmp_path / "report.json")
    assert result.outcome == "improved" and result.description.startswith("Your input still fails")
