"""`repair` rewrites a chat template. GenAI and transformers judge the result here, with none of our code."""

import json

import openvino_genai
import pytest
from jinja2 import TemplateError
from transformers import AutoTokenizer

from test_chats import CALLS, turns, with_template  # noqa: F401  (a fixture)
from test_exports import export
from tiny import byte_level, save
from tokenizer_diagnostics import audit, diagnose, repair
from tokenizer_probe.repairing.template import rewrite_template
from tokenizer_probe.support.channel import Budget
from tokenizer_probe.templates import mending, suite
from tokenizer_probe.templates.requests import SAMPLES

ASK = {"role": "user", "content": "\u2003Où?\u2003"}
CALL = {"type": "function", "function": {"name": "find", "arguments": {"bird": "owl", "most": 2}}}
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Trouvé"}}]
CHAT = [ASK, {"role": "assistant", "content": "", "tool_calls": [CALL]}, {"role": "tool", "content": "two"}]
BROKEN = (
    "{# Kept as it is. #}\n{{ raise_exception('Ask ' 'first.') if messages.0.role == 'assistant' }}\n"
    "{{ tools | tojson(ensure_ascii=False) if tools }}\n{{ messages | first | length if sizes }}\n"
) + turns("{{ m.content | trim if m.content is string }}{{ m.mood.a if m.mood is not none and m.mood }}" + CALLS)


def test_a_template_is_mended_for_both_engines_and_then_accepted(tmp_path, here):
    model = save(byte_level(), tmp_path / "model", eos_token="<end>", chat_template=BROKEN)
    exported, new, data = export(model, tmp_path / "old"), tmp_path / "new", tmp_path / "chats.jsonl"
    data.write_text(json.dumps({"messages": CHAT, "tools": TOOLS}) + "\n")
    result = repair(model, exported=exported, output=new, data=data, **here)
    assert (result.status, result.exit_code(), result.remaining) == ("repaired", 0, [])
    (made,) = result.repairs
    assert "genai:fill-in-tool-calls:template-construct" in made.signatures and made.differed_after == 0

    original, genai = AutoTokenizer.from_pretrained(model), openvino_genai.Tokenizer(new)
    mended = (new / "chat_template.jinja").read_text(encoding="utf-8")
    assert (new / "chat_template.original.jinja").read_text(encoding="utf-8") == BROKEN
    assert genai.chat_template == mended and "{# Kept as it is. #}" in mended
    expected = original.apply_chat_template(CHAT, TOOLS, tokenize=False, add_generation_prompt=True)
    assert genai.apply_chat_template(CHAT, True, tools=TOOLS) == expected
    assert original.apply_chat_template(CHAT, TOOLS, chat_template=mended, tokenize=False) == expected
    with pytest.raises(RuntimeError, match="Ask first"):
        genai.apply_chat_template(CHAT[1:], True)
    with pytest.raises(TemplateError, match="Ask first"):
        original.apply_chat_template(CHAT[1:], chat_template=mended, tokenize=False)

    assert diagnose(model, exported=str(new), **here).status == "match"
    assert audit(model, data=data, exported=str(new), **here).exit_code() == 0
    save(byte_level(), model, eos_token="<end>", chat_template="New. " + BROKEN)
    assert diagnose(model, exported=str(new), **here).findings[0].location == "export"


def test_a_template_that_no_rule_mends_is_not_called_repaired(tmp_path, here):
    template = turns("{{ m.role | center(12) }}{{ m.content | trim if m.content is string }}")
    model = save(byte_level(), tmp_path / "model", eos_token="<end>", chat_template=template)
    result = repair(model, output=tmp_path / "new", **here)
    assert (result.status, result.exit_code()) == ("unchanged", 1)
    assert "genai:filter-center:template-construct" in [each.signature for each in result.remaining]
    assert not (tmp_path / "new/chat_template.jinja").exists()


def test_rows_of_text_do_not_excuse_a_template_that_genai_raises_on_be_it_the_models_or_the_exports(tmp_path, here):
    model = save(byte_level(), tmp_path / "model", eos_token="<end>", chat_template=turns("{{ m.role | center(12) }}"))
    exported = export(model, tmp_path / "old")
    (tmp_path / "rows.txt").write_text("owl\n")
    assert repair(model, output=tmp_path / "new", data=tmp_path / "rows.txt", **here).exit_code() == 1
    save(byte_level(), model, eos_token="<end>", chat_template=turns())
    kept = repair(model, exported=exported, output=tmp_path / "kept", **here)
    assert kept.exit_code() == 1 and "export's own chat template" in kept.description


@pytest.mark.parametrize(
    "template",
    [
        {"default": turns(), "tool_use": turns(before="{{ tools | tojson(indent=1, sort_keys=true) }}")},
        turns("{% filter trim %} {{ m.role }} {% endfilter %}{% set a | title %}{{ m.role }}{% endset %}{{ a }}"),
        turns(
            "{{ m.content[:3] ~ m.content.split() | length ~ m.content.splitlines() | length if m.content is string }}"
        ),
        turns("{{ dict({'role': m.role}, **{m.role: 1}) | tojson }}{{ [m.content] if m.content is string }}"),
        turns("{% raw %}{{ a }}{% endraw %}\n  {{ m.role }}\r\n  {%+ if true %}.{% endif %}"),
    ],
)
def test_a_rewritten_template_renders_other_chats_rightly(with_template, template):  # noqa: F811
    session = with_template(template)
    bench, made = session.chat_bench(), rewrite_template(session, Budget(600), [])
    assert made.objection is None
    chats = suite.random_chats(bench.model.lacking, {}, seed=99, count=30)
    chats = [chat for chat in chats if isinstance(bench.prompt(chat), str)]
    assert chats and bench.genai(chats, made.template) == [*map(bench.prompt, chats)]


def test_a_sound_template_is_left_alone_and_a_rewrite_that_changes_the_meaning_is_refused(with_template, monkeypatch):  # noqa: F811
    assert rewrite_template(with_template(turns()), Budget(600), [SAMPLES["system turns"][0]]) is None
    # A planted fault in the rewriting: it loses a refusal.
    monkeypatch.setattr(mending, "as_one", lambda source: source.replace("raise_exception", "range"))
    refusing = turns("{{ raise_exception(0) if m.role == 'system' }}{{ m.content | trim }}")
    assert "transformers renders it otherwise" in rewrite_template(with_template(refusing), Budget(600), []).objection
