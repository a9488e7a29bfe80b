import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
from mcp.shared.exceptions import MCPError

import clients
import tiny

TOOLS = [
    *("discover_venv", "diagnose", "check_normalization", "inspect_maps"),
    *("generate_reproducer", "trace", "verify_fix"),
    *("audit", "repair", "survey"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory, here):
    return {"model_id": clients.faulty(tmp_path_factory.mktemp("faulty")), **here}


@pytest.fixture(scope="module")
def server():
    with clients.connect(clients.stdio()) as connection:
        assert connection.client.protocol_version >= "2026"
        yield connection


@pytest.fixture(scope="module")
def saved(server, model, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("saved") / "report.json")
    messages = []

    async def note(progress, total, message):
        messages.append((progress, message))

    reply = server.call_tool("diagnose", {**model, "texts": ["an ox"], "save_to": path}, progress_callback=note)
    return path, reply, messages


def test_tools_are_listed_in_a_form_that_every_client_takes(server):
    tools = server.list_tools().tools
    assert [tool.name for tool in tools] == TOOLS
    for tool in tools:
        assert "Use this" in tool.description and len(tool.description.encode()) < 2000
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert tool.input_schema["additionalProperties"] is False
        assert not any(word in json.dumps(tool.input_schema) for word in ("$ref", "anyOf", "oneOf", "allOf"))
        assert tool.annotations.read_only_hint is False
        assert tool.annotations.destructive_hint is True
    assert tools[1].input_schema["required"] == ["model_id"]


def test_every_tool_answers_within_its_output_schema(server, model, saved):
    results = {
        "discover_venv": server.result("discover_venv", workspace=model["workspace"]),
        "diagnose": saved[1].structured_content,
        "check_normalization": server.result("check_normalization", **model, texts=["ox", "owl"]),
        "inspect_maps": server.result("inspect_maps", **model),
        "generate_reproducer": server.result("generate_reproducer", **model, texts=["ox"]),
        "trace": server.result("trace", **model, text="ox"),
        "verify_fix": server.result("verify_fix", report=saved[0], workspace=model["workspace"]),
    }
    rows, hurried = Path(model["workspace"], "rows.txt"), {"output": "out", "time_budget": 0.001}
    rows.write_text("ox\nowl\n")
    results["audit"] = server.result("audit", **model, data="rows.txt")
    results["survey"] = server.result(
        "survey", models=[model["model_id"]], venv=model["venv"], workspace=model["workspace"], **hurried
    )
    assert "command line" in server.error("repair", **model, **hurried)
    assert "no row of text" in server.error("audit", **model, data="-")
    assert (results["audit"]["failed"], results["survey"]["complete"]) == (1, False)
    for tool in (each for each in server.list_tools().tools if each.name in results):
        jsonschema.validate(results[tool.name], tool.output_schema)
        assert set(results[tool.name]) == set(tool.output_schema["properties"]) - {"effect"}  # There are no weights.
    assert results["discover_venv"]["selected"] is None
    assert [(each["stage"], each["texts"]) for each in results["diagnose"]["findings"]] == [("normalization", ["x"])]
    assert results["check_normalization"]["normalization_failures"] == 1
    assert results["inspect_maps"]["maps"]["normalizers_map"]["Replace"]["symbol"] == "parse_replace_normalizer"
    assert results["generate_reproducer"]["script_exit_code"] == 1
    assert results["trace"]["diverges_at"] == "normalization"
    assert [each["fate"] for each in results["verify_fix"]["findings"]] == ["unchanged"]


def test_the_text_of_a_reply_is_the_whole_result(saved):
    assert json.loads(saved[1].content[0].text) == saved[1].structured_content


def test_progress_rises(saved):
    steps, messages = zip(*saved[2], strict=True)
    assert list(steps) == sorted(set(steps))
    assert "Starting a worker" in messages


def test_prompts(server, saved):
    def text(name, **arguments):
        return server.get_prompt(name, arguments).messages[0].content.text

    names = [prompt.name for prompt in server.list_prompts().prompts]
    assert names == ["start-diagnosis", "tokenizer-fix-python", "tokenizer-fix-cpp"]
    start = text("start-diagnosis", model_id="a/b", checker_result="FAIL\n- model_id: c/d $x")
    assert [line for line in start.split("\n") if line.startswith("- model_id")] == ['- model_id: "a/b"']
    brief = text("tokenizer-fix-python", report=saved[0])
    assert "- root_cause_location: python" in brief and "parse_replace_normalizer" in brief
    with pytest.raises(MCPError, match="no cpp finding"):
        text("tokenizer-fix-cpp", report=saved[0])
    with pytest.raises(MCPError, match="is not a file"):
        text("tokenizer-fix-python", report="~nobody-at-all/report.json")


def test_a_saved_report_follows_the_published_schema(server, saved):
    (resource,) = server.list_resources().resources
    schema = json.loads(server.read_resource(str(resource.uri)).contents[0].text)
    report = json.loads(Path(saved[0]).read_text())
    jsonschema.validate(report, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report | {"root_cause_location": "rust"}, schema)


def test_errors_name_their_cause_and_the_server_lives_on(server, model):
    assert "there is no argument text; did you mean texts?" in server.error("diagnose", **model, text="x")
    assert "'whitespace_edge'" in server.error("diagnose", **model, failing_categories=["spaces"])
    assert "texts: Input should be a valid list" in server.error("diagnose", **model, texts="x")
    assert "model_id: Field required" in server.error("diagnose")
    assert "The tools are discover_venv, diagnose" in server.error("diagnosis")
    assert server.result("diagnose", **model, texts=['["a"]'], subfolder="")["status"] == "match"


def test_concurrent_calls_equal_serial_ones(server, model):
    calls = [{**model, "texts": texts} for texts in (["ox"], ["owl"], ["xx 12", "owl."], ["é"])]
    serial = [server.result("diagnose", **call) for call in calls]
    assert [report["status"] for report in serial] == ["diverges", "match", "diverges", "match"]
    started = [server.start("call_tool", "diagnose", call) for call in calls]
    assert [each.result(clients.HANG_SECONDS).structured_content for each in started] == serial


def cancel_a_stuck_call(server, model, tmp_path):
    stuck, its_worker = clients.stuck(tmp_path)
    arguments = {"model_id": stuck, "trust_remote_code": True, "time_budget": 600}
    call = server.start("call_tool", "diagnose", model | arguments)
    worker = its_worker()
    call.cancel()
    clients.wait_until(lambda: clients.has_ended(worker))
    assert server.result("diagnose", **model, texts=["owl"])["status"] == "match"


def test_cancelling_stops_the_worker(server, model, tmp_path):
    cancel_a_stuck_call(server, model, tmp_path)


def test_a_client_of_the_older_protocol_gets_results_progress_errors_and_cancelling(model, tmp_path):
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    with clients.connect(clients.stdio(), "legacy") as older:
        assert older.client.protocol_version < "2026"
        reply = older.call_tool("diagnose", {**model, "texts": ["an ox"]}, progress_callback=note)
        assert reply.structured_content["status"] == "diverges" and "Starting a worker" in messages
        assert "model_id: Field required" in older.error("diagnose")
        assert len(older.list_prompts().prompts) == 3
        cancel_a_stuck_call(older, model, tmp_path)


def test_a_lone_surrogate_does_not_kill_the_server(tmp_path):
    """The client refuses to send one, so this speaks the protocol itself."""
    (tmp_path / "texts.json").write_text(r'["\ud800"]')
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/\udcff/conda-meta").mkdir(parents=True)
    model = {"model_id": tiny.save(tiny.byte_level(), tmp_path / "model"), "workspace": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "60", *clients.COMMAND, "serve"], **pipes) as process:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline()) if "id" in message else None

        def call(name, **arguments):
            return send(id=2, method="tools/call", params={"name": name, "arguments": arguments})

        client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        send(id=1, method="initialize", params=client)
        send(method="notifications/initialized")
        assert "error" in call("diagnose", **model, texts=["\ud800"])
        assert "surrogate" in call("diagnose", **model, texts_file="texts.json")["result"]["content"][0]["text"]
        # A file name that is not UTF-8 reaches Python as one.
        found = call("discover_venv", workspace=str(tmp_path / "workspace"))["result"]["structuredContent"]
        assert found["venvs"][0]["path"].endswith(r"workspace/\udcff")
        assert send(id=3, method="ping")["result"] == {}
        process.stdin.close()
    assert process.returncode == 0
