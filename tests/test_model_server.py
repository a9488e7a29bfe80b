"""`runtime=server` holds an export to the Model Server's Jinja, to the files that it parses, and to its /rerank."""

import json
import shutil
import sys

import openvino_genai
import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import processors
from transformers import AutoTokenizer

from in_process import diagnosis, session_for
from test_chats import CALLS, findings_of, turns, with_template  # noqa: F401
from tiny_models import TURNS, generator, reranker
from tokenizer_diagnostics import audit, diagnose, generate_reproducer, repair, survey, verify_fix
from tokenizer_probe.blame.folder import blame_folder
from tokenizer_probe.blame.signature import signature
from tokenizer_probe.blame.tracer import Tracer
from tokenizer_probe.repairing.template import rewrite_template
from tokenizer_probe.search.chats import try_given_chats
from tokenizer_probe.search.trials import Trials
from tokenizer_probe.support.channel import Budget
from tokenizer_probe.templates.requests import as_case

ASK = {"role": "user", "content": "Any owls?"}
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"Zone": 1, "at": "é"}}}]
CALL = {"id": "call00000", "type": "function", "function": {"name": "find", "arguments": {"at": "dusk"}}}
TEXT = "{{ m.content if m.content is string }}"
RAISES = "{% if tools is not none %}{{ tools | tojson }}{% endif %}" + TURNS.replace("{{ m.content }}", TEXT)
# As XLM-RoBERTa frames a pair, which is the server's way.
LIKE_THE_SERVER = processors.TemplateProcessing(
    single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 261), ("</s>", 262)]
)


def served(template, messages, **given):
    """With none of the product's code."""
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    return jinja.from_string(template).render(messages=messages, add_generation_prompt=True, **given)


def in_the_server(session):
    return [each for each in findings_of(session) if each.location == "server"]


def signatures(findings):
    return sorted(each.signature for each in findings)


def rewritten(session):
    made = rewrite_template(session, Budget(600), [])
    assert made.objection is None
    return made.template


@pytest.mark.parametrize(
    ("template", "name", "messages", "given"),
    [
        (turns(before="{{ tools | tojson if tools is not none }}"), "tools-undefined", [ASK], {}),
        (turns(before="{{ 'Cite.' if documents is not none }}"), "documents-undefined", [ASK], {}),
        (
            turns(before="{{ tools | tojson(sort_keys=true, separators=(',', ':')) if tools }}"),
            "tojson-arguments",
            [ASK],
            {"tools": TOOLS},
        ),
        (turns(TEXT + "{{ pad_token }}"), "special-token", [ASK], {}),
        (turns(TEXT + "{{ m.thinking }}"), "reasoning-names", [ASK | {"reasoning_content": "Hm."}], {}),
        (
            turns("{{ m.content }}" + CALLS),
            "null-content",
            [ASK, {"role": "assistant", "content": None, "tool_calls": [CALL]}],
            {},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "{" not in value else "",
)
def test_a_gap_in_the_servers_jinja_is_named_and_mended(with_template, template, name, messages, given):  # noqa: F811
    session = with_template(template, runtime="server")
    (finding,) = in_the_server(session)
    assert (finding.signature, finding.evidence) == (f"server:{name}:server-construct", "proven")
    assert finding.repairable and "The Model Server" in finding.template
    right = session.original.tokenizer.apply_chat_template(messages, tokenize=False, **given)
    assert served(rewritten(session), messages, **given) == right


def test_what_the_server_does_to_every_request_fails_only_a_chat_that_it_changes(with_template):  # noqa: F811
    parts = "{% for p in m.content if m.content is not string %}{{ p.text }}{% endfor %}"
    calls = "{% for c in m.tool_calls or [] %}<tool_call>{% set a = c.function.arguments %}"
    calls += "{{ a if a is string else a | tojson }}</tool_call>{% endfor %}"
    said = "{% if m.content %}" + TEXT + parts + "{% endif %}{{ m.mood }}" + calls
    session = with_template(turns(said, before="{{ '[]' if tools == [] }}"), runtime="server")
    assert in_the_server(session) == []

    def tried(chat):
        trials = Trials(session, Budget(600))
        try_given_chats(trials, "caller_chats", "caller", [as_case(chat)])
        faults = [cause.fault for cause in trials.ledger.causes.values() if cause.fault.layer == "server"]
        return [signature(each).split(":")[1] for each in faults], trials.ledger.gaps()

    as_text = CALL | {"function": {"name": "find", "arguments": '{"at":"dusk"}'}}
    chats = {
        "text-parts": {"messages": [ASK | {"content": [{"type": "text", "text": text} for text in "ab"]}]},
        "other-fields": {"messages": [ASK | {"mood": "calm"}]},
        "empty-parts": {"messages": [ASK], "tools": []},
        "text-arguments": {"messages": [ASK, {"role": "assistant", "content": "", "tool_calls": [as_text]}]},
    }
    for step, chat in chats.items():
        assert tried(chat) == ([step], []), step
    _, (gap,) = tried({"messages": [ASK | {"content": [{"type": "image_url", "image_url": {"url": "owl.png"}}]}]})
    assert "image" in gap


def test_a_template_that_takes_only_typed_parts_is_given_them_again(with_template):  # noqa: F811
    session = with_template(turns("{% for p in m.content %}{{ p.text }}{% endfor %}"), runtime="server")
    assert signatures(in_the_server(session)) == ["server:text-parts:server-construct"]
    chat, server = {"messages": [ASK | {"content": [{"type": "text", "text": "Owls?"}]}]}, session.server_bench()
    assert server.genai([chat], rewritten(session)) == [server.prompt(chat)] != server.genai([chat])


def test_a_chat_that_the_server_rendered_does_not_begin_to_raise(with_template):  # noqa: F811
    refuses = "{{ raise_exception('Not both.') if m.content and m.thinking and m.tool_calls }}"
    template = rewritten(with_template(turns(refuses + TEXT + "{{ m.thinking }}" + CALLS), runtime="server"))
    thought = {"role": "assistant", "content": "Yes.", "reasoning_content": "Hm."}
    assert "Hm." in served(template, [thought]) and "Yes." in served(template, [thought | {"tool_calls": [CALL]}])


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("chat_template.jinja", turns(), None),
        ("chat_template.jinja", "Be brief." + turns(), "chat_template.jinja:server-other-template"),
        ("chat_template.jinja", "\ufeff" + turns(), "chat_template.jinja:server-other-template"),
        ("additional_chat_templates/tool_use.jinja", "{% if %}", "server-loads-no-template"),
        ("tokenizer_config.json", "\ufeff{}", "tokenizer_config.json:server-cannot-parse"),
    ],
    ids=["the model's", "another", "with a byte order mark", "broken, for tools", "settings"],
)
def test_the_files_that_the_server_prefers_are_the_ones_judged(with_template, name, content, found):  # noqa: F811
    session = with_template(turns(), runtime="server", files={name: content})
    assert signatures(in_the_server(session)) == ([f"server:{found}"] if found else [])


def test_settings_that_only_the_server_refuses_count_only_for_it(with_template):  # noqa: F811
    for runtime, expected in (("genai", []), ("server", ["server:config.json:server-cannot-parse"])):
        session = with_template(turns(), runtime=runtime, files={"config.json": "\ufeff{}"})
        assert [*map(signature, blame_folder(Tracer(session, session.bench())))] == expected


def test_a_rewrite_neither_adds_nor_loses_a_mark_of_the_servers_parsers(with_template):  # noqa: F811
    # Each tag has something that GenAI cannot parse, and is printed again with other quotes.
    said = """{% set content = 'a' %}{{ content.split("</think>") [0] ~ ('' '') }}{{ "<param name=\\"" '' }}"""
    said += "{% set message = m %}{{ (message.thinking ~ ('' '')) is none }}{{ '<tool\\x5fcall>' }}" + TEXT
    template = rewritten(with_template(turns(said + "{{ m.role.capitalize() ~ messages.0.role }}")))
    marks = ("content.split('</think>')", '<param name="', "<tool_call>", "message.thinking", "</think>")
    assert [mark in template for mark in marks] == [False, False, False, True, True]
    # The text round a raw block is written again, without its comments.
    assert "functools" in rewritten(with_template(turns(before="{# functools #}{% raw %}{a}{% endraw %}")))


@pytest.fixture(scope="module")
def raising(tmp_path_factory):
    """Arguments for an export that is sound in GenAI, and whose template raises in the server."""
    folder = tmp_path_factory.mktemp("raising")
    generator(folder, template=RAISES)
    return {"model_id": "model", "exported": "export", "workspace": folder, "venv": sys.executable}


def test_every_tool_takes_the_runtime_and_a_report_keeps_it(raising):
    folder = raising["workspace"]
    assert diagnose(**raising, chats=[[ASK]]).status == "match"
    (finding,) = diagnose(**raising, chats=[[ASK]], runtime="server", save_to="report.json").findings
    assert (finding.location, finding.symptom) == ("server", "exception")
    assert generate_reproducer(report=str(folder / "report.json")).reproduces
    assert not verify_fix(str(folder / "report.json")).fixed
    (folder / "rows.jsonl").write_text(json.dumps({"messages": [ASK]}))
    audited = audit(**raising, data="rows.jsonl", runtime="server")
    assert (audited.passed, audited.failed) == (False, 1)
    surveyed = survey(["model"], output="survey", runtime="server", jobs=1, workspace=folder, venv=sys.executable)
    assert finding.signature in [cause.signature for cause in surveyed.causes]

    (folder / "export/config.json").write_text("\ufeff" + (folder / "export/config.json").read_text())
    assert repair(**raising, output="mended", runtime="server").exit_code() == 0
    assert served((folder / "mended/chat_template.jinja").read_text(), [ASK]) == "user: Any owls?<done>\n"
    assert (folder / "mended/config.json").read_bytes().startswith(b"{")
    shutil.copytree(folder / "mended", folder / "export", dirs_exist_ok=True)
    assert verify_fix(str(folder / "report.json")).fixed


def test_the_template_for_tools_is_mended_where_the_server_looks_for_it(tmp_path):
    plain = TURNS.replace("{{ m.content }}", TEXT)
    for_tools = "<tool_call>{{ tools | tojson(ensure_ascii=false) }}</tool_call>" + plain
    generator(tmp_path, template={"default": plain, "tool_use": for_tools})
    given = {"exported": "export", "workspace": tmp_path, "venv": sys.executable}
    assert repair("model", **given, output="mended", runtime="server").exit_code() == 0
    mended = (tmp_path / "mended/additional_chat_templates/tool_use.jinja").read_text(encoding="utf-8")
    right = AutoTokenizer.from_pretrained(tmp_path / "model").apply_chat_template([ASK], TOOLS, tokenize=False)
    assert served(mended, [ASK], tools=TOOLS) == right
    assert "<tool_call>" not in (tmp_path / "mended/chat_template.jinja").read_text(encoding="utf-8")


def test_a_repair_for_genai_does_not_undo_one_for_the_server(tmp_path):
    export = generator(tmp_path, template="{{ '\\x41' }}" + RAISES)
    session = session_for(tmp_path / "model", str(export / "openvino_tokenizer.xml"), runtime="server")
    (export / "chat_template.jinja").write_text(rewritten(session), encoding="utf-8")
    repair("model", exported="export", output="mended", workspace=tmp_path, venv=sys.executable)
    assert served((tmp_path / "mended/chat_template.jinja").read_text(encoding="utf-8"), [ASK]).startswith("Auser")
    assert openvino_genai.Tokenizer(tmp_path / "mended").apply_chat_template([ASK], True).startswith("Auser")


def server_reranker(folder, **flags):
    export = reranker(folder, parts={"post_processor": LIKE_THE_SERVER}, **flags)
    config = json.loads((export / "config.json").read_text())
    (export / "config.json").write_text(json.dumps(config | {"bos_token_id": 261, "eos_token_id": 262}))
    return export


def on_pairs(folder, *pairs, runtime="server", export="export"):
    exported = str(folder / export / "openvino_tokenizer.xml")
    found = diagnosis(folder / "model", plan={"pairs": pairs}, exported=exported, runtime=runtime)
    return found.verdict.outcome, signatures(found.findings)


def test_a_reranker_is_written_without_special_tokens_for_the_server(tmp_path):
    server_reranker(tmp_path)
    assert on_pairs(tmp_path, ("an", "owl"), runtime="genai") == ("passed", [])
    assert on_pairs(tmp_path, ("an", "owl")) == ("failed", ["usage:add_special_tokens:flag-differs"])
    result = repair(
        "model", exported="export", output="mended", runtime="server", workspace=tmp_path, venv=sys.executable
    )
    assert result.exit_code() == 0 and any(each.name == "server_pairs" and each.inputs for each in result.checked)
    assert openvino_genai.Tokenizer(tmp_path / "mended").encode("owl").input_ids.data.tolist() == [[257]]
    (tmp_path / "pairs.jsonl").write_text(
        json.dumps({"q": "an", "d": "owl!s"}) + "\n" + json.dumps({"q": "a", "d": "b"})
    )
    rows = {"data": "pairs.jsonl", "column": "q", "pair_column": "d", "workspace": tmp_path, "venv": sys.executable}
    audited = audit("model", exported="mended", runtime="server", **rows)
    assert (audited.rows, audited.failed, audited.findings[0].location) == (2, 1, "server")
    assert on_pairs(tmp_path, ("an", "owl"), export="mended") == ("passed", [])
    assert on_pairs(tmp_path, ("an", "owl!s"), export="mended") == ("failed", ["server:server-joins-pair:padding"])


def test_a_reranker_that_was_trained_on_another_frame_fails_whatever_is_asked(tmp_path):
    export = reranker(tmp_path, add_special_tokens=False)
    found = diagnosis(tmp_path / "model", ["owl"], exported=str(export / "openvino_tokenizer.xml"), runtime="server")
    assert signatures(found.findings) == ["server:server-joins-pair:frame", "server:server-joins-pair:type-ids"]
    shutil.copy(export / "config.json", tmp_path / "model")
    fresh = diagnosis(tmp_path / "model", plan={"categories": ("numbers",)}, runtime="server")
    assert signatures(fresh.findings) == signatures(found.findings)


def test_documents_are_padded_as_the_server_pads_them(tmp_path):
    config = server_reranker(tmp_path, add_special_tokens=False) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"pad_token_id": 7}))
    assert on_pairs(tmp_path, ("an", "owl")) == ("failed", ["server:server-joins-pair:padding"])
