"""An agent's loop through the MCP server: what it is told, the test that it gets, and what all that costs."""

import json
import subprocess
import sys

import pytest
from tokenizers import Regex, decoders, normalizers
from transformers import Wav2Vec2CTCTokenizer

import clients
import tiny
from in_process import session_for
from tokenizer_diagnostics import handoff, load_report
from tokenizer_diagnostics_server.mcp_server import build_server
from tokenizer_diagnostics_server.tools import TOOLS
from tokenizer_probe.fixing import leads
from tokenizer_probe.records import make_finding
from tokenizer_probe.records.fixing import FindLeads
from tokenizer_probe.support.channel import Budget

# The planted faults: "$0" in the normalizer's content is expanded, and the decoder's "." matches anything.
NORMALIZER = normalizers.Replace(Regex("[x-z\U0002b820-\U0002b91f]"), "$0")
DECODER = decoders.Sequence([decoders.ByteLevel(), decoders.Replace(".", "!")])


@pytest.fixture(scope="module")
def server():
    with clients.connect(build_server()) as connection:
        yield connection


@pytest.fixture(scope="module")
def loop(server, here, tmp_path_factory):
    """A saved report, its converter, and the folder for its tests."""
    folder = tmp_path_factory.mktemp("loop")
    with pytest.MonkeyPatch.context() as patch:
        converter = tiny.planted(patch, folder / "converter")
        model = tiny.save(tiny.byte_level(normalizer=NORMALIZER, decoder=DECODER), folder / "model")
        saved = str(folder / "report.json")
        server.result("diagnose", model_id=model, texts=["an ox"], save_to=saved, time_budget=600, **here)
        yield saved, converter, folder


def test_the_tools_cost_little_and_list_every_argument(server):
    tools = server.list_tools().tools
    assert sum(len(tool.description) + len(json.dumps(tool.input_schema)) for tool in tools) <= 18_000
    described = {name for name, each in tools[1].input_schema["properties"].items() if each["description"]}
    for tool in tools:
        properties = tool.input_schema["properties"]
        assert list(properties) == list(TOOLS[tool.name].arguments.model_fields)
        assert all(each["type"] and ("description" in each or name in described) for name, each in properties.items())
    assert "max_length: Input should be greater than 0" in server.error("trace", model_id="a/b", max_length=0)


def test_the_handoff_has_exact_ranges_and_the_other_places(loop):
    lines = handoff(loop[0]).split("\n")
    assert '  - "a$0$0b" for 259: U+0078-U+007A U+2B820-U+2B91F' in lines
    assert any("the same pattern" in line and "(parse_split_step)" in line for line in lines)


def test_a_slow_class_shows_the_methods_that_ran(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({each: place for place, each in enumerate("|ABOK")}))
    Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json")).save_pretrained(tmp_path)
    finding = make_finding("conversion", "python", "", None, texts=["BOOK"])
    (lead,) = leads.run(session_for(tmp_path), Budget(60), FindLeads([finding])).values()
    assert lead.original_does[0] == '"BOOK" becomes ["B", "O", "O", "K"], which decodes to "BOK"'
    names = [name.split()[0] for name in lead.methods]
    assert "Wav2Vec2CTCTokenizer._tokenize" in names and "Wav2Vec2CTCTokenizer.save_vocabulary" not in names
    assert "groupby" in "".join(lead.methods.values())


def test_tests_fail_before_the_fix_and_pass_after_and_a_pass_is_brief(server, loop, here):
    saved, converter, folder = loop
    assert sorted(each.stage for each in load_report(saved).findings) == ["decoding", "normalization"]
    for number in (1, 2):
        path = str(folder / f"test_{number}.py")
        made = server.result(
            "generate_reproducer", report=saved, finding=number, kind="pytest", save_to=path, time_budget=600
        )
        assert made["reproduces"] and "AssertionError" in made["output"]
        assert made["script"].count("\n") < 70 and "from_pretrained" not in made["script"]

    tiny.edit(
        converter / "hf_parser.py", 'normalizer_dict["content"])', 'normalizer_dict["content"].replace("$", "$$"))'
    )
    literal = '"".join(f"\\\\x{{{ord(each):x}}}" for each in replace_dict["pattern"]["String"]),'
    tiny.edit(converter / "tokenizer_pipeline.py", 'cls(replace_dict["pattern"]["String"],', f"cls({literal}")
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True, cwd=folder)
    assert ran.returncode == 0, ran.stdout

    reply = server.call_tool("verify_fix", {"report": saved, "time_budget": 600})
    fixed = reply.structured_content
    assert fixed["outcome"] == "fixed" and len(reply.content[0].text) <= 2000
    assert sum(check["inputs"] for check in fixed["checked"]) == fixed["inputs"] > 1000


def test_a_match_is_brief_and_its_counts_add_up(server, here, tmp_path):
    model = {"model_id": tiny.save(tiny.byte_level(), tmp_path), "texts": ["owl " * 500], "time_budget": 600, **here}
    reply = server.call_tool("diagnose", model)
    inline, whole = reply.structured_content, TOOLS["diagnose"].call(model)
    assert inline["status"] == "match" and len(reply.content[0].text) <= 2500
    assert sum(check["inputs"] for check in inline["checked"]) == sum(check.inputs for check in whole.checked)
    assert (inline["notes"], inline["next_step"], inline["original"]) == (
        whole.notes,
        whole.next_step,
        vars(whole.original),
    )
