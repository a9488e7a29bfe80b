"""A caller's input is compared as it was sent, in every output, and what a release lacks blames nobody."""

import json
import re
import sys

import pytest

from in_process import session_for
from tiny_models import generator, reranker
from tokenizer_diagnostics import audit, diagnose
from tokenizer_probe.engine.ops import Unsupported
from tokenizer_probe.records import Case
from tokenizer_probe.runtimes.genai import call_genai

ASK = {"role": "user", "content": "Any owls?"}
TOOLS = [{"type": "function", "function": {"name": "find"}}]
HERE = {"model_id": "model", "exported": "export", "venv": sys.executable}


def test_an_empty_list_of_tools_is_not_erased(tmp_path):
    generator(tmp_path, "{{ 'Tools.' if tools is not none }}{% for m in messages %}{{ m.content }}<done>{% endfor %}")
    chat = {"messages": [ASK], "tools": []}
    (finding,) = diagnose(chats=[chat], workspace=tmp_path, **HERE).findings
    assert (finding.signature, finding.evidence) == ("genai:empty-tools:chat-filled-in", "proven")
    (tmp_path / "rows.jsonl").write_text(f"{json.dumps(chat)}\n{json.dumps({'messages': [ASK]})}\n")
    assert audit(data="rows.jsonl", column="messages", workspace=tmp_path, **HERE).failed == 1


def test_rows_that_genai_fills_in_differ_until_a_baseline_accepts_them(tmp_path):
    generator(tmp_path)
    rows = [{"messages": [ASK], "tools": TOOLS}] * 3 + [{"messages": [ASK]}]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    given = {"data": "rows.jsonl", "column": "messages", "workspace": tmp_path, **HERE}
    first = audit(save_to="accepted.json", **given)
    assert (first.exit_code(), [(each.signature, each.failed) for each in first.causes]) == (
        1,
        [("genai:tools:chat-filled-in", 3)],
    )
    assert "owls" not in (tmp_path / "accepted.json").read_text()
    second = audit(baseline="accepted.json", **given)
    assert (second.exit_code(), second.excused) == (0, {"baseline": 3})
    # Our own chats keep to what the template takes.
    assert diagnose(workspace=tmp_path, **HERE).status == "match"


@pytest.mark.parametrize("wrong", ["attention_mask", "token_type_ids"])
def test_through_genai_the_mask_and_the_type_ids_are_compared(tmp_path, wrong):
    graph = reranker(tmp_path) / "openvino_tokenizer.xml"
    pair = Case(("an owl", "a fox"))
    seen = session_for(tmp_path / "model", str(graph)).bench(runtime="genai", pair=True).check(pair)
    assert seen.passes and wrong in seen.outputs().agreed

    other = {"attention_mask": "token_type_ids", "token_type_ids": "attention_mask"}
    swapped = tmp_path / "swapped" / graph.name
    swapped.parent.mkdir()
    swapped.write_text(re.sub("|".join(other), lambda name: other[name[0]], graph.read_text()))
    swapped.with_suffix(".bin").write_bytes(graph.with_suffix(".bin").read_bytes())
    seen = session_for(tmp_path / "model", str(swapped)).bench(runtime="genai", pair=True).check(pair)
    assert seen.outputs().agreed == ("input_ids",) and wrong in seen.outputs().differed


def test_a_call_that_the_binding_does_not_take_is_unsupported_and_no_failure(tmp_path):
    session = session_for(tmp_path / "model", str(generator(tmp_path) / "openvino_tokenizer.xml"))
    assert isinstance(call_genai(session.saved, getattr, "an_option_of_a_later_release"), Unsupported)
