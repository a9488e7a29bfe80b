"""Chats are rendered by transformers and by GenAI, and a difference is traced to a piece of the template."""

import json
import subprocess
import sys
from pathlib import Path

import openvino
import pytest

from in_process import session_for
from test_exports import export
from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, diagnose, generate_reproducer, trace, verify_fix
from tokenizer_probe.findings import conclude
from tokenizer_probe.findings.chats import fill_in_notes, first_lines
from tokenizer_probe.records import Plan
from tokenizer_probe.repairing.template import rewrite_template
from tokenizer_probe.search.chats import extras_of, try_chats
from tokenizer_probe.search.trials import Trials
from tokenizer_probe.support.channel import Budget
from tokenizer_probe.templates.experiments import Experiments
from tokenizer_probe.templates.requests import SAMPLES
from tokenizer_probe.templates.rules import RULES

HELLO = {"messages": [{"role": "user", "content": "an owl"}]}
CALLS = (
    "{% for call in m.tool_calls or [] %}[{{ call.function.name }}"
    "{% for name, value in call.function.arguments.items() %} {{ name }}={{ value | tojson }}{% endfor %}]{% endfor %}"
)


def turns(said="{{ m.content if m.content is string }}", before=""):
    """A template that has `said` on its line 3."""
    return before + "{% for m in messages %}\n{{ m.role }}:\n" + said + "<end>\n{% endfor %}"


@pytest.fixture(scope="module")
def with_template(tmp_path_factory):
    """Makes a session on a model with a template, and on an export that stores it."""
    graphs = tmp_path_factory.mktemp("graphs")
    encoder = export(save(byte_level(), graphs, eos_token="<end>", pad_token="<end>"), graphs)

    def make(template, stored=None, processors=None, runtime="genai", files=None):
        folder = tmp_path_factory.mktemp("model")
        save(byte_level(), folder, eos_token="<end>", pad_token="<end>", chat_template=template)
        if processors:
            (folder / "chat_template.json").write_text(json.dumps({"chat_template": processors}))
        for name in ("openvino_tokenizer.xml", "openvino_detokenizer.xml"):
            graph = openvino.Core().read_model(Path(encoder).with_name(name))
            if stored or template:
                graph.set_rt_info(stored or template, "chat_template")
            openvino.save_model(graph, folder / "export" / name)
        for name, content in (files or {}).items():
            (folder / "export" / name).parent.mkdir(exist_ok=True)
            (folder / "export" / name).write_text(content, encoding="utf-8")
        return session_for(folder, exported=str(folder / "export/openvino_tokenizer.xml"), runtime=runtime)

    return make


def findings_of(session):
    trials = Trials(session, Budget(600))
    try_chats(trials)
    return conclude(trials, list(trials.ledger.causes.values()))


def test_each_rule_cures_its_sample_and_means_the_same_in_jinja(with_template):
    bench = with_template(turns()).chat_bench()
    for rule in (rule for rule in RULES if rule.sample):
        chat = SAMPLES["tool calls" if rule.answers else "plain text"][0]
        experiments = Experiments(bench, rule.sample, (), {})
        expected, mended = bench.prompt(chat, rule.sample), experiments.source(experiments.sites[rule], is_final=True)
        assert bench.genai([chat], rule.sample) != [expected], rule.name
        assert bench.genai([chat], mended) == [expected] == [bench.prompt(chat, mended)], rule.name


@pytest.mark.parametrize(
    ("said", "name", "piece", "symptom", "reach"),
    [
        ("{{ messages.0.role ~ '!' }}", "number-after-dot", "messages.0.role", "exception", "ordinary"),
        ("{{ m.role + ('a' 'b') }}", "adjacent-strings", "'a' 'b'", "exception", "ordinary"),
        ("{{ {'a': m.role, 'b': 2,} | length }}", "trailing-comma", "{'a': m.role, 'b': 2,}", "exception", "ordinary"),
        ("{{ '>' + m.role|capitalize }}", "filter-capitalize", "m.role|capitalize", "exception", "ordinary"),
        ("{{ m.role + '\\u00e9' }}", "escape", "'\\u00e9'", "mismatch", "ordinary"),
        ("{{ m.content | trim if m.content is string }}", "trim-spaces", "m.content | trim", "mismatch", "crafted"),
        # No rule knows these.
        ("{{ '(' + m.role | center(12) + ')' }}", "filter-center", "m.role | center(12)", "exception", "ordinary"),
        ("{{ m.role.zfill(12) | upper }}", "method-zfill", "m.role.zfill(12)", "exception", "ordinary"),
        ("{{ ('é' + m.role) | upper }}", "filter-upper", "('é' + m.role) | upper", "mismatch", "ordinary"),
        ("{% with a = 1 %}{{ a }}{% endwith %}", "statement-with", "{% with a = 1 %}", "exception", "ordinary"),
    ],
)
def test_a_construct_is_named_with_its_line(with_template, said, name, piece, symptom, reach):
    (finding,) = findings_of(with_template(turns(said + "{{ m.content if m.content is string }}")))
    assert finding.signature == f"genai:{name}:template-construct"
    assert finding.template.startswith(f"line 3: `{piece}`. GenAI ")
    assert (finding.evidence, finding.symptom, finding.impact.reach) == ("proven", symptom, reach)
    assert len(json.loads(finding.texts[0])["messages"]) == 1


def test_a_construct_that_stops_the_parser_does_not_hide_the_others(with_template):
    tools = "{{ tools | tojson(ensure_ascii=false) if tools }}{{ 'a' if think is sameas false }}{{ '\\x41' }}"
    found = {each.signature.split(":")[1]: each for each in findings_of(with_template(turns(before=tools)))}
    harms = {name: each.impact.harm for name, each in found.items()}
    assert harms == {"test-sameas": "error", "tojson-ensure-ascii": "error", "escape": "changed"}
    assert "tools" in json.loads(found["tojson-ensure-ascii"].texts[0])


def test_replacing_the_templates_tool_calls_is_a_fault_and_filling_in_for_none_is_a_note(with_template):
    (finding,) = findings_of(with_template(turns("{{ m.content if m.content is string }}" + CALLS)))
    assert "fill-in-tool-calls" in finding.signature and "tool_calls" in finding.actual
    plain = with_template(turns())
    assert findings_of(plain) == []
    assert "does not take tools, tool calls" in next(fill_in_notes(plain)).text


@pytest.mark.parametrize(
    ("before", "said"),
    [
        ("{% for d in documents or [] %}{{ d.title | title }}{% endfor %}", ""),
        ("{% for key, value in (style or {}).items() %}{{ value | title }}{% endfor %}", ""),
        ("{% if 'search' in (plugins or []) %}{{ 'on' | title }}{% endif %}", ""),
        ("{% if persona and persona.kind == 'pilot' %}{{ persona.name | title }}{% endif %}", ""),
        (
            "{% macro cite(all) %}{% for c in all %}{{ c['url'] | title }}{% endfor %}{% endmacro %}",
            "{{ cite(m.get('sources', [])) }}",
        ),
        ("{% set ns = namespace(last=none) %}", "{% set ns.last = m %}{{ ns.last.stamp | title if ns.last.stamp }}"),
        ("", "{% if m.role == 'system' and 'pinned' in m %}{{ 'pinned' | title }}{% endif %}"),
    ],
    ids=["list", "mapping", "member", "record", "field in a macro", "field in a namespace", "field of one role"],
)
def test_all_that_a_template_reads_is_tried(with_template, before, said):
    findings = findings_of(with_template(turns("{{ m.content if m.content is string }}" + said, before)))
    assert [each.signature for each in findings] == ["genai:filter-title:template-construct"]


def test_reasoning_is_tried_and_mended_under_each_of_its_names(with_template):
    said = "{{ m.content if m.content is string }}{{ m.reasoning_content if m.reasoning_content }}"
    session = with_template(turns(said))
    chat = {"messages": [*HELLO["messages"], {"role": "assistant", "content": "Yes.", "reasoning": "Hm."}]}
    assert "genai:reasoning-names:template-construct" in [each.signature for each in findings_of(session)]
    mended = rewrite_template(session, Budget(600), []).template
    assert session.chat_bench().genai([chat], mended) == [session.chat_bench().prompt(chat)]


def test_no_value_is_tried_that_a_client_would_not_send(with_template):
    before = "{{ raise_exception('No.') if level is defined and level != 'low' and level in ['low', 'high'] }}"
    said = "{{ m.note if m.note is defined and m.note.text is defined }}{% set unused = m.mood %}"
    extras = extras_of(with_template(turns(said, before + "{{ day | default('Monday') }}")))
    assert (extras.variables, extras.fields) == ({"level": ["low"], "day": ["Monday"]}, [])


def test_the_template_that_genai_picks_is_the_one_that_is_judged(with_template):
    named = {"default": turns(), "tool_use": turns(before="{{ tools | tojson }}")}
    assert [each.signature for each in findings_of(with_template(named))] == ["genai:named:other-template"]
    (stale,) = findings_of(with_template(turns(), stored=turns(before="Once.")))
    assert (stale.location, stale.evidence) == ("export", "proven")
    session = with_template(None, processors=turns())
    assert [each.signature for each in findings_of(session)] == ["export:missing:other-template"]
    assert "chat_template.json" in next(first_lines(session, Plan())).text


def test_a_template_that_refuses_plain_turns_is_no_match(tmp_path, here):
    template = "{{ raise_exception('Name a language.') if not messages[0].language }}" + turns()
    model = save(byte_level(), tmp_path, eos_token="<end>", chat_template=template)
    report = diagnose(model, **here)
    assert report.status == "inconclusive" and "Name a language." in report.description[:200]
    assert diagnose(model, chats=[[HELLO["messages"][0] | {"language": "cy"}]], **here).status == "match"


def test_a_callers_chat_is_diagnosed_traced_reproduced_and_verified(tmp_path, here):
    template = turns("{{ m.content | title if loud else m.content }}")
    model, saved = (
        save(byte_level(), tmp_path / "model", eos_token="<end>", chat_template=template),
        tmp_path / "r.json",
    )
    exported, loud = export(model, tmp_path), HELLO | {"chat_template_kwargs": {"loud": True}, "model": "any"}
    assert diagnose(model, exported=exported, chats=[HELLO], **here).status == "match"
    (finding,) = diagnose(model, exported=exported, chats=[loud], save_to=saved, **here).findings
    assert (finding.location, finding.found_in) == ("genai", "caller")
    assert len(finding.reproducer.splitlines()) < 40 and model not in finding.reproducer
    assert generate_reproducer(report=saved).reproduces and generate_reproducer(report=saved, kind="pytest").reproduces
    traced = trace(model, exported=exported, chats=[loud], **here)
    assert traced.findings[0].template == finding.template and traced.stages[0].original[1] == "An Owl<end>\n"
    assert not verify_fix(saved).fixed

    save(byte_level(), model, eos_token="<end>", chat_template=template.replace(" | title", ".title()"))
    export(model, tmp_path)
    assert verify_fix(saved).fixed


@pytest.mark.parametrize(
    ("chat", "words"),
    [
        ("{messages", "is not JSON"),
        ({"messages": []}, "needs `messages`"),
        ({"messages": ["hello"]}, "list of objects"),
        (HELLO | {"tool": []}, "did you mean tools"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "is not JSON"),
    ],
)
def test_a_bad_chat_is_refused_with_the_cause(chat, words):
    with pytest.raises(DiagnosisError, match=words):
        diagnose("unused", chats=[chat])


def test_the_command_takes_a_chat_as_json(tmp_path):
    command = [sys.executable, "-m", "tokenizer_diagnostics_server", "diagnose", tmp_path, "--chat", '{"messages": 1}']
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "`messages` must be a list" in done.stderr
