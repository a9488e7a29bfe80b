"""What a person is shown, and how faults are named and ranked for them."""

import dataclasses
import re
import shlex
from pathlib import Path

import pytest
from rich.console import Console

import tiny
from in_process import session_for
from test_signatures import CODES
from tokenizer_diagnostics import load_report
from tokenizer_diagnostics.results.advice import Step, advice_fields, repair_step
from tokenizer_diagnostics.results.report import Report
from tokenizer_diagnostics.showing.layout import lay_out
from tokenizer_diagnostics.showing.screens import screen_of
from tokenizer_diagnostics.surveying.causes import causes_of
from tokenizer_diagnostics.surveying.store import ModelCause, ModelRecord
from tokenizer_diagnostics.surveying.summary import summary
from tokenizer_diagnostics.words.inline import fit, size
from tokenizer_diagnostics.words.summary import reach_of
from tokenizer_diagnostics_server.cli import commands
from tokenizer_diagnostics_server.views.commands import spelled
from tokenizer_probe.bench.observation import Comparison, Observation
from tokenizer_probe.records import Case, Check, GroupImpact, Impact, Note, ShownSides
from tokenizer_probe.records.titles import TITLES, title_of
from tokenizer_probe.search.harm import harm_of
from tokenizer_probe.search.starting import corpus_texts
from tokenizer_probe.support.wording import sides_of

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def report():
    return load_report(RELEASED / "project/report.json")


def shown(result, **given):
    screen = screen_of(result, given)
    steps = [spelled(step, given) for step in screen.steps]
    return [line.plain for line in lay_out(screen, steps, "", 1, Console(width=80))]


def test_every_kind_and_every_old_finding_has_a_title(report):
    assert set(CODES.values()) <= set(TITLES)
    titles = {code: title_of(f"python:Subject:{code}:detail", "model", "Step", "Op") for code in TITLES}
    fallback = title_of("python:Subject:no-such-code:detail", "model", "Step", "Op")
    assert {code: title for code, title in titles.items() if title == fallback or re.search("[{}]|None", title)} == {}
    assert report.findings[0].title == "Replace is converted wrongly"
    assert load_report(RELEASED / "cpp-finding.json").findings[0].title == "The sides part in normalization, at NFD"


def test_a_long_report_is_one_screen_with_true_totals_and_a_command_that_parses(report, tmp_path):
    tokens = [f"{index}:token" for index in range(40)]
    sides = ShownSides(tokens, [*tokens[:20], "7", *tokens[22:]], are_items=True)
    finding = dataclasses.replace(report.findings[0], sides=sides)
    advice = advice_fields([Note.info("A remark. " * 12)] * 5, [repair_step(tmp_path)])
    changes = {"findings": [finding] * 30, "checked": [Check("some", 500, 2)] * 20}
    lines = shown(Report(**dict(report) | changes | advice), model_id="my model", use_fast=False)
    assert len(lines) <= 23 and all(len(line) <= 80 for line in lines if not line.startswith("  ") or line[2] == " ")
    assert lines[2].startswith(f"1. {finding.title}")
    assert any(line.startswith("   original  …18:token 19:token «20:token 21:token» 22:token") for line in lines)
    assert any(line.startswith("   converted …18:token 19:token «7» 22:token") for line in lines)
    assert "Checked 10,000 inputs; 40 differ." in "".join(lines)
    words = shlex.split(lines[lines.index("To mend the export:") + 1])
    arguments = words[words.index("repair") + 1 :]
    context = commands.get_command(None, "repair").make_context("repair", arguments)
    assert (context.params["model_id"], context.params["output"]) == (
        "my model",
        "mended",
    ) and "--use-fast-false" in words


def test_a_finding_that_does_not_fit_keeps_its_input_and_count(report):
    later = dataclasses.replace(report.findings[0], texts=["qzx"], options={}, count=7)
    lines = shown(Report(**dict(report) | {"findings": [later] * 5, "other_findings": [later], "notes": []}))
    titles = [number for number, line in enumerate(lines) if later.title in line]
    assert len(titles) >= 5 and lines[titles[-1] + 1] == '   7 inputs, such as "qzx"'


def test_at_a_prompt_a_result_shows_its_screen(report, tmp_path):
    advised = Report(**dict(report) | advice_fields([], [repair_step(tmp_path)]))
    lines = repr(advised).split("\n")
    assert str(advised) == repr(advised) and len(lines) <= 23 and report.findings[0].title in lines[2]
    assert 'call repair(output="mended")' in lines[-2] and "--verbose" not in repr(advised)


def test_a_harm_is_said_only_of_the_groups_that_suffer_it(report):
    groups = [GroupImpact("Python code", 4, 4, harm="resplit"), GroupImpact("Thai", 1, 9, harm="error")]
    finding = dataclasses.replace(report.findings[0], found_in="corpus", impact=Impact("ordinary", "error", groups))
    assert reach_of(finding, spared=["English"]) == (
        "Python code: 4 of 4 passages get other ids, which spell the same text. Some of Thai get no result. "
        "Our passages of English do not show it."
    )


def test_a_grave_note_survives_a_crowded_screen_and_a_fitted_reply(report):
    grave = [f"Warning {number}: {'the export is not what it seems, ' * 12}so delete it." for number in range(4)]
    notes = [*(Note.info(f"Remark {number}. " * 200) for number in range(30)), *map(Note.grave, grave[:-1])]
    finding = dataclasses.replace(report.findings[0], why="Because. " * 500)
    crowded = Report(**dict(report) | {"findings": [finding] * 3} | advice_fields(notes, [Step("Go on.")]))
    crowded.add_note(Note.grave(grave[-1]))
    assert crowded.notes[:4] == grave

    screen = " ".join(shown(crowded))
    assert all(text in screen for text in grave) and "Remark" not in screen and "Go on." in screen
    inline = fit(crowded)
    assert inline["notes"][:4] == grave and "some notes" in inline["omitted"] and size(inline) < 8000


def test_each_interface_spells_a_step_in_its_own_way():
    step = Step("To go on", "diagnose", {"save_to": "my report.json"}, "inputs")
    assert step.as_a_call().startswith('To go on, call diagnose(save_to="my report.json") with the same model')
    words, command = spelled(step, {"model_id": "a/b", "texts": ("it's",), "venv": "env", "time_budget": 5})
    arguments = shlex.split(command)[shlex.split(command).index("diagnose") + 1 :]
    parsed = commands.get_command(None, "diagnose").make_context("diagnose", arguments).params
    assert words == "To go on:" and parsed["time_budget"] is None
    assert [parsed[name] for name in ("model_id", "texts", "venv", "save_to")] == [
        "a/b",
        ("it's",),
        "env",
        "my report.json",
    ]
    words, command = spelled(step, {"model_id": "a/b", "checker_output": "a long log"})
    assert "--save-to=my report.json" in words and not command


def test_what_is_only_for_display_is_not_published_and_a_saved_report_shows_without_it(report):
    finding = dataclasses.replace(report.findings[0], sides=sides_of("a", "b"))
    advice = advice_fields(map(Note.grave, report.notes), [Step(report.next_step)])
    fresh = Report(**dict(report) | {"findings": [finding, *report.findings[1:]]} | advice)
    assert fresh.model_dump_json() == report.model_dump_json() and fresh == report
    screen = " ".join(shown(report))
    assert report.next_step[:30] in screen and "«" in screen


def test_a_survey_leads_with_titles_and_says_which_models_differ_only_on_made_up_inputs(report):
    def record(name, reach):
        finding = dataclasses.replace(report.findings[0], impact=Impact(reach, "changed"))
        return ModelRecord(
            model_id=name, flags="", is_local=False, status="diverges", sightings=[ModelCause(finding=finding)]
        )

    records = [record("a/real", "ordinary"), record("a/odd", "crafted")]
    text = summary(records, causes_of(records), None, None)
    assert "Of 2 models, 1 differ, 1 differ only on made-up inputs." in text
    assert f"### {report.findings[0].title}\n" in text and f"- Signature: `{report.findings[0].signature}`" in text


def test_a_chats_own_tokens_and_timestamps_are_what_users_meet(tmp_path):
    tokenizer = tiny.byte_level(special=["<a>", "<b>", "<c>", "<turn>"])
    tokenizer.add_tokens([f"<|{second}.00|>" for second in range(100)])
    session = session_for(tiny.save(tokenizer, tmp_path, chat_template="<turn>{{ messages[0].content }}"))
    assert "<|0.00|> then words" in corpus_texts(session.bench(), ["special_tokens"])

    def harm_when_spelled_out(token):
        whole, pieces = ([[*map(tokenizer.token_to_id, tokens)]] for tokens in ([token], token))
        return harm_of(
            session.original, Observation(Case((token,)), Comparison({"input_ids": whole}, {"input_ids": pieces}))
        )

    assert (harm_when_spelled_out("<turn>"), harm_when_spelled_out("<a>")) == ("changed", "resplit")
