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
from tokenizer_diagnostics.results.report import Report
from tokenizer_diagnostics.surveying.causes import causes_of
from tokenizer_diagnostics.surveying.store import ModelCause, ModelRecord
from tokenizer_diagnostics.surveying.summary import summary
from tokenizer_diagnostics_server.cli import commands
from tokenizer_diagnostics_server.views.screens import screen_of
from tokenizer_diagnostics_server.views.terminal import for_a_person, lay_out
from tokenizer_probe.bench.observation import Comparison, Observation
from tokenizer_probe.records import Case, Check, Impact
from tokenizer_probe.records.titles import TITLES, title_of
from tokenizer_probe.search.harm import harm_of
from tokenizer_probe.search.starting import corpus_texts

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def report():
    return load_report(RELEASED / "project/report.json")


def shown(result, **given):
    return [line.plain for line in lay_out(screen_of(result, given), "red", Console(width=80))]


def test_every_kind_and_every_old_finding_has_a_title(report):
    assert set(CODES.values()) <= set(TITLES)
    assert all(title_of(f"python:Subject:{code}:detail", "model", "Step", "Op") for code in TITLES)
    assert report.findings[0].title == "Replace is converted wrongly"
    assert load_report(RELEASED / "cpp-finding.json").findings[0].title == "The sides part in normalization, at NFD"


def test_a_long_report_is_one_screen_with_true_totals_and_a_command_that_parses(report):
    tokens = [f'"{index}:token"' for index in range(40)]
    values = {"expected": f"[{', '.join(tokens)}]", "actual": f"[{', '.join([*tokens[:20], '7', *tokens[22:]])}]"}
    finding = dataclasses.replace(report.findings[0], repairable=True, **values)
    changes = {"findings": [finding] * 30, "notes": ["Pass save_to. " * 9] * 5, "checked": [Check("some", 500, 2)] * 20}
    lines = shown(Report(**dict(report) | changes), model_id="my model", use_fast=False)
    assert len(lines) <= 23 and all(len(line) <= 80 for line in lines if not line.startswith("  ") or line[2] == " ")
    assert lines[2].startswith(f"1. {finding.title}")
    assert any(line.startswith("   original  …18:token 19:token «20:token 21:token» 22:token") for line in lines)
    assert any(line.startswith("   converted …18:token 19:token «7» 22:token") for line in lines)
    assert "Checked 10,000 inputs; 40 differ." in "".join(lines) and not re.search(
        "save_to|tokenizer-fix", "".join(lines)
    )
    words = shlex.split(lines[lines.index("To mend the export:") + 1])
    arguments = words[words.index("repair") + 1 :]
    context = commands.get_command(None, "repair").make_context("repair", arguments)
    assert (context.params["model_id"], context.params["output"]) == (
        "my model",
        "mended",
    ) and "--use-fast-false" in words


def test_a_person_is_told_of_flags_and_what_is_quoted_stays():
    said = 'On "save_to" in /a/save_to/b, call verify_fix with `venv`, or raise time_budget or use the command line.'
    assert for_a_person(said) == 'On "save_to" in /a/save_to/b, run verify-fix with --venv, or raise --time-budget.'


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
