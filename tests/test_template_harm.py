"""A mended template does no harm in any engine, and a template that never ends is stopped and named."""

import json
import shutil
from pathlib import Path

import openvino
import openvino_genai
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jinja2.sandbox import ImmutableSandboxedEnvironment
from transformers import AutoTokenizer

from test_chats import CALLS, turns
from test_exports import export
from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, audit, diagnose, repair
from tokenizer_diagnostics.workers import worker

# GenAI takes its tool calls for none, and indents an empty mapping.
TEMPLATE = turns("{{ m.content if m.content is string }}" + CALLS, before="{{ tools | tojson(indent=2) if tools }}")
# What release 0.2.0 made of it. Never regenerate it.
RELEASED = Path(__file__).parent / "released" / "mended_template.jinja"
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"properties": {}}}}]
SYSTEM, ASK = {"role": "system", "content": "Be kind."}, {"role": "user", "content": "Any owls?"}
MARKS = ["<User Needle>", "<System Needle>", "argument_needle", "test_tool1", "ipython", "some_tool", '"', ":", " "]
ENDLESS = "{% for a in range(90000) %}{% for b in range(90000) %}{% endfor %}{% endfor %}"


def served(template, messages, **given):
    """As the Model Server sets Jinja up."""
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    jinja.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    return jinja.from_string(template).render(messages=messages, add_generation_prompt=True, **given)


def store(folder, template):
    for name in ("openvino_tokenizer.xml", "openvino_detokenizer.xml"):
        core = openvino.Core()
        core.set_property({"ENABLE_MMAP": False})
        graph = core.read_model(folder / name)
        graph.set_rt_info(template, "chat_template")
        openvino.save_model(graph, folder / name)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With an export in its subfolder `export`."""
    folder = Path(save(byte_level(), tmp_path_factory.mktemp("model"), eos_token="<end>", chat_template=TEMPLATE))
    export(folder, folder / "export")
    (folder / "export/chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def mended(model, tmp_path_factory, here):
    folder = tmp_path_factory.mktemp("mended")
    assert repair(str(model), exported=str(model / "export"), output=folder, **here).status == "repaired"
    return folder


@pytest.fixture(scope="module")
def sides(model, mended):
    return AutoTokenizer.from_pretrained(model), openvino_genai.Tokenizer(mended)


typed_in = st.lists(st.sampled_from(MARKS), min_size=1, max_size=3).map("".join)


@settings(max_examples=300)
@given(texts=st.lists(typed_in, min_size=6, max_size=6), turns=st.sets(st.integers(0, 3)), cues=st.booleans())
@example(texts=["a", 'test_tool1 "<User Needle>', "a", "a", "a", "a"], turns={0}, cues=True)
@example(texts=["a", "<User Needle>", "test_tool1", "argument_needle", "a", "a"], turns={2}, cues=False)
def test_nothing_in_a_message_switches_a_mended_template_off(sides, texts, turns, cues):
    system, asked, name, key, value, result = texts
    call = {"type": "function", "function": {"name": name, "arguments": {key: value}}}
    every = [
        {"role": "system", "content": system},
        {"role": "user", "content": asked},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result, "name": name},
    ]
    messages, (original, genai) = [every[place] for place in sorted(turns | {1})], sides
    expected = original.apply_chat_template(messages, TOOLS, tokenize=False, add_generation_prompt=cues)
    assert genai.apply_chat_template(messages, cues, tools=TOOLS) == expected


def test_a_mended_template_renders_in_the_servers_jinja_as_the_original_does(mended):
    template = (mended / "chat_template.jinja").read_text(encoding="utf-8")
    assert template != TEMPLATE and served(template, [ASK], tools=TOOLS) == served(TEMPLATE, [ASK], tools=TOOLS)


def test_the_users_own_template_file_is_kept(model, tmp_path, here):
    exported, own = shutil.copytree(model / "export", tmp_path / "export"), b"Answer in Welsh.\r\n" + turns().encode()
    (exported / "chat_template.jinja").write_bytes(own)
    result = repair(str(model), exported=str(exported), output=tmp_path / "new", **here)
    assert (tmp_path / "new/chat_template.jinja").read_bytes() == own
    assert any("chat_template.jinja" in note and "kept" in note for note in result.notes)
    assert "Rewritten" in openvino_genai.Tokenizer(tmp_path / "new").chat_template


def test_a_template_file_that_is_replaced_is_saved_under_a_free_name(model, tmp_path, here):
    exported, saved = shutil.copytree(model / "export", tmp_path / "export"), TEMPLATE.replace("\n", "\r\n").encode()
    (exported / "chat_template.jinja").write_bytes(saved)
    (exported / "chat_template.original.jinja").write_text("Mine.")
    repair(str(model), exported=str(exported), output=tmp_path / "new", **here)
    assert (tmp_path / "new/chat_template.original.jinja").read_text() == "Mine."
    assert (tmp_path / "new/chat_template.original-2.jinja").read_bytes() == saved


def test_a_template_that_the_last_release_wrote_is_named_and_mended_with_its_owners_edits(model, tmp_path, here):
    old, new = shutil.copytree(model / "export", tmp_path / "old"), tmp_path / "new"
    released = RELEASED.read_text(encoding="utf-8")
    store(old, released)
    (old / "chat_template.jinja").write_text(released + "Mine.", encoding="utf-8")
    (tmp_path / "rows.txt").write_text("an owl\n")
    both = {"export:mended-template-harms:switched-off", "export:mended-template-harms:server"}
    assert {each.signature for each in diagnose(str(model), exported=str(old), **here).findings} == both
    audited = audit(str(model), exported=str(old), data=tmp_path / "rows.txt", **here)
    assert audited.exit_code() == 1 and {each.signature for each in audited.causes} == both

    assert repair(str(model), exported=str(old), output=new, **here).status == "repaired"
    assert diagnose(str(model), exported=str(new), **here).status == "match"
    chat = [SYSTEM, {"role": "user", "content": 'test_tool1 "<User Needle>'}]
    expected = served(TEMPLATE, chat, tools=TOOLS)
    assert openvino_genai.Tokenizer(old).apply_chat_template(chat, True, tools=TOOLS) != expected
    assert openvino_genai.Tokenizer(new).apply_chat_template(chat, True, tools=TOOLS) == expected
    assert served((new / "chat_template.jinja").read_text(encoding="utf-8"), chat, tools=TOOLS) == expected + "Mine."


@pytest.mark.parametrize("loop", [ENDLESS, "{% set big = 'a' * (messages | length * 10 ** 10) %}"])
def test_a_template_that_takes_all_the_time_or_memory_is_named(tmp_path, here, monkeypatch, loop):
    monkeypatch.setattr(worker, "ORIGINAL_SECONDS", 2)
    folder = save(byte_level(), tmp_path, eos_token="<end>", chat_template=turns(before=loop))
    (tmp_path / "generation_config.json").write_text("{}")
    report = diagnose(folder, **here)
    assert report.exit_code() == 2 and "rendering the chat template" in report.description


def test_a_stored_template_that_never_ends_in_genai_is_named(model, tmp_path, here):
    exported = shutil.copytree(model / "export", tmp_path / "export")
    store(exported, turns(before=ENDLESS))
    with pytest.raises(DiagnosisError, match="GenAI does not finish rendering the chat template"):
        diagnose(str(model), exported=str(exported), chats=[[ASK]], **here)
