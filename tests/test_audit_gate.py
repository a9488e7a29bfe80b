"""`audit` exits 0 only for what it compared. Every case goes through the command, in this process where it can."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import openvino
import pytest
from openvino_tokenizers import convert_tokenizer
from tokenizers import normalizers, processors
from transformers import AutoTokenizer

import clients
import tiny

TEMPLATE = "{% for each in messages %}{{ each.role }}: {{ each.content }}<end>{% endfor %}"
OWLS = [f"an owl {number}" for number in range(20)]


@pytest.fixture
def audit(command, here, tmp_path):
    """`data` is a file's name, or rows. A flag's value that is a `Path` is in the test's folder."""

    def run(model, data, *flags):
        name = data if isinstance(data, str) else write("rows.jsonl", data)
        flags = [tmp_path / each if isinstance(each, Path) else each for each in ("--data", Path(name), *flags)]
        return command("audit", model, *flags, "--json", "--venv", here["venv"], "--workspace", here["workspace"])

    return run


def write(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return name


def export(model, folder, with_detokenizer=True, **flags):
    graphs = convert_tokenizer(AutoTokenizer.from_pretrained(model), with_detokenizer=with_detokenizer, **flags)
    for name, graph in zip(("tokenizer", "detokenizer"), graphs if with_detokenizer else [graphs], strict=False):
        openvino.save_model(graph, f"{folder}/openvino_{name}.xml")
    return "--exported", Path(folder)


def sound_model(folder, **config):
    framing = processors.TemplateProcessing("$A <end>", "$A <end> $B", special_tokens=[("<end>", 261)])
    tokenizer = tiny.byte_level(special=("<end>", "<pad>"), post_processor=framing)
    usual = {"chat_template": TEMPLATE, "eos_token": "<end>", "pad_token": "<pad>", "model_max_length": 64}
    return tiny.save(tokenizer, folder, **usual | config)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return sound_model(tmp_path_factory.mktemp("sound"))


@pytest.fixture(scope="module")
def folding(tmp_path_factory):
    """A final sigma fails for one cause, and marks that NFC must reorder for another."""
    steps = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    return tiny.save(tiny.byte_level(normalizer=steps), tmp_path_factory.mktemp("folding"))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", '{"id": "c1", "conversations": [{"from": "human", "value": "hi"}]}', '"id", "conversations"'),
        ("a.jsonl", '{"at": "2031-04-01T10:00", "event": {"said": "hi"}}', '"at", "event.said"'),
        ("a.jsonl", '{"name": "c1", "lines": ["hi"]}', '"name", "lines"'),
        ("a.jsonl", '{"id": "c1", "said": null}', '"id", "said"'),
        ("a.csv", "said,mood\n007,glad\n", '"said", "mood"'),
        ("a.csv", "text,mood\n7,glad\n", '"text", "mood"'),
        ("a.csv", "1,an owl\n2,a hen\n", "header row"),
        ("a.csv", "Good morning\nGood night\n", "header row"),
    ],
)
def test_a_column_is_never_guessed(audit, sound, name, content, said):
    Path(name).write_text(content)
    refused = audit(sound, name)
    assert refused.code == 2 and said in refused.error


def test_a_workbook_is_named_for_what_it_is(audit, sound):
    with zipfile.ZipFile("a.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    assert "Excel workbook" in audit(sound, "a.xlsx").error


def test_what_was_read_is_named(audit, sound):
    Path("titled.csv").write_text("Owls seen\n\nid,said\n1,an owl\n2,a hen\n")
    Path("sheet.txt").write_text("id\tsaid\r\n1\tan owl\r\n2\ta hen\r\n", encoding="utf-16", newline="")
    for name in ("titled.csv", "sheet.txt"):
        done = audit(sound, name)
        assert (done.code, done.rows, done.columns) == (0, 2, ["said"]) and done.description.startswith('Read "said"')
    assert audit(sound, [{"at": "noon", "event": {"said": "hi"}}], "--column", "event.said").columns == ["event.said"]


def test_unused_parquet_columns_are_not_read(audit, sound):
    query = "SELECT 'owl ' || range AS text, encode('unused-' || range) AS picture FROM range(50)"
    duckdb.sql(query).write_parquet("a.parquet", compression="uncompressed")
    whole = Path("a.parquet").read_bytes()
    chunk = "SELECT data_page_offset FROM parquet_metadata('a.parquet') WHERE path_in_schema = 'picture'"
    [(start,)] = duckdb.sql(chunk).fetchall()
    Path("a.parquet").write_bytes(whole[:start] + b"\xff" * 20 + whole[start + 20 :])
    assert audit(sound, "a.parquet", "--column", "picture").code == 2
    assert audit(sound, "a.parquet").rows == 50


def test_too_many_bad_rows_fail(audit, sound):
    mostly_bad = [{"text": "owl"}] + [{"text": None}] * 922
    done = audit(sound, mostly_bad, "--max-rate", 1)
    assert (done.code, done.status) == (2, "inconclusive") and "max_bad_rate" in done.description
    assert audit(sound, mostly_bad, "--max-bad-rate", 1).code == 0
    assert audit(sound, [{"text": "owl"}] * 999 + [{"text": None}]).code == 0
    Path("a.json").write_text('{"text": "owl"}\n{"text": \n' + '{"text": "hen"}\n' * 200)
    done = audit(sound, "a.json")
    assert (done.code, done.rows, done.bad_rows["first"][0]["row"]) == (0, 201, 2)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("audit m --data a --data b", "--data is given more than once"),
        ("diagnose m --max-length 4 --max_length 8", "--max-length is given more than once"),
        ("diagnose m --truncation --no-truncation", "both on and off"),
        ("handoff r --fixer cpp --fixer python", "--fixer is given more than once"),
        ("diagnose m --column text", "column is for `texts_file`"),
        ("serve --port 8123", "--port is for --http"),
        ("survey --models-file models.txt --output out", "--max-length is given more than once"),
    ],
)
def test_no_flag_is_dropped(command, arguments, said):
    Path("models.txt").write_text("./m --max-length 4 --max-length 8")
    refused = command(*arguments.split())
    assert refused.code == 2 and said in refused.error


def test_every_shard_is_read(audit, folding):
    write("set/0.jsonl", [{"text": "ας"}])
    write("set/more/1.jsonl", [{"text": text} for text in OWLS])
    Path("set/README.md").write_text("About the set")
    for data in ("set", "set/**/*.jsonl"):
        done = audit(folding, data, "--failures-to", Path("set/failures.jsonl"))
        assert (done.code, done.rows, done.failed) == (1, 21, 1)
        assert json.loads(Path("set/failures.jsonl").read_bytes())["file"] == "0.jsonl"
    Path("set/failures.jsonl").unlink()
    Path("set/notes.txt").write_text("no shard")
    assert "another column" in audit(folding, "set").error
    assert "no file of rows" in audit(folding, "set/*.csv").error


def test_a_row_is_accepted_only_if_an_old_cause_explains_all_of_it(audit, folding):
    greek = [f"λόγος {number}" for number in range(150)]
    assert audit(folding, greek + OWLS * 10, "--save-to", Path("base.json")).failed == 150
    gate = ("--baseline", Path("base.json"))
    assert audit(folding, greek + OWLS * 10, *gate).code == 0
    for new in ("a longer row, with vie\u0302\u0323t in it", "a longer row, with λόγος and e\u0302\u0323"):
        done = audit(folding, greek + [f"{new} {number}" for number in range(100)] + OWLS * 20, *gate)
        assert done.code == 1 and [each["failed"] for each in done.causes if each["baseline"] == "new"] == [100]


def test_both_limits_hold_and_a_failed_run_never_replaces_its_baseline(audit, folding):
    base = Path("base.json")
    audit(folding, ["ας", "ας", "owl"], "--save-to", base)
    saved = base.read_bytes()
    assert audit(folding, ["ας", "owl"], "--baseline", base, "--max-rate", 0.5).code == 0
    assert audit(folding, ["ας", "owl"], "--baseline", base, "--max-rate", 0.4).code == 1
    assert audit(folding, ["e\u0302\u0323", *OWLS], "--baseline", base, "--max-rate", 0.5).code == 1
    assert audit(folding, ["ας"] * 1000, "--baseline", base, "--save-to", base).code == 1
    assert base.read_bytes() == saved
    assert audit(folding, OWLS, "--baseline", base, "--save-to", base).code == 0
    assert base.read_bytes() != saved


def test_failures_to_keeps_its_permissions(audit, folding):
    Path("failures.jsonl").touch(mode=0o600)
    audit(folding, ["ας"], "--failures-to", Path("failures.jsonl"))
    kept = Path("failures.jsonl").stat()
    assert kept.st_size and kept.st_mode & 0o777 == 0o600


def test_a_saved_result_has_no_row_and_no_path(audit, tmp_path):
    # The op counts a word's length in bytes.
    model = tiny.save(tiny.word_piece(), tmp_path / "my models" / "pieces")
    secret = "".join(f"{letter}é" for letter in "quickzephyrsblowvexingdaftjimandbob")
    done = audit(model, [f"owl {secret}"], *export(model, "my models/out"), "--save-to", Path("base.json"))
    saved = Path("base.json").read_text(encoding="utf-8")
    assert done.failed == 1 and set(done.findings[0]["texts"][0]) == {"a", "é"}
    assert not any(secret[start : start + 4] in saved for start in range(len(secret) - 4))
    assert not any(path in saved for path in (str(tmp_path.parent), "my models", sys.prefix, str(Path.home()) + "/"))


def test_a_baseline_pins_the_model(audit, sound, folding, tmp_path):
    gate = ("--baseline", Path("base.json"))
    audit(folding, OWLS, "--save-to", gate[1])
    assert audit(shutil.copytree(folding, tmp_path / "moved"), OWLS, *gate).code == 0
    for other in (sound, tiny.save(tiny.byte_level(), tmp_path / "same vocabulary")):
        done = audit(other, OWLS, *gate)
        assert done.code == 1 and "another model" in done.description


def test_a_flag_that_changes_the_rows_fails_unless_it_is_meant(audit, sound):
    rows, gate = [*OWLS, "hen " * 9, "hen " * 9], ("--baseline", Path("base.json"))
    audit(sound, rows, *export(sound, "plain"), "--save-to", gate[1])
    lost = audit(sound, rows, *export(sound, "lost", with_detokenizer=False), *gate)
    assert lost.code == 1 and "detokenizer" in lost.description

    bare = export(sound, "bare", add_special_tokens=False)
    done = audit(sound, rows, *bare)
    assert done.code == 1 and "add_special_tokens=False" in done.description
    assert audit(sound, rows, *bare, "--no-special-tokens").code == 0

    short = export(sound, "short", truncation=True, max_length=16)
    done = audit(sound, rows, *short, "--save-to", Path("short.json"))
    assert done.code == 1 and "max_length=16" in done.description and "cut 2 rows at 16" in done.description
    assert audit(sound, rows, *short, "--baseline", Path("short.json")).code == 0
    assert (audit(sound, OWLS, *short).code, audit(sound, OWLS, *short, *gate).code) == (0, 1)
    assert audit(sound, rows, *short, "--max-length", 16).code == 0

    own = audit(sound, ["hen " * 30], *export(sound, "own", truncation=True))
    assert own.code == 0 and "cut 1 row at 64" in own.description


def test_what_genai_would_get_wrong_fails_whatever_the_rows(audit, sound, tmp_path):
    def made_from(name, **config):
        return export(sound_model(tmp_path / f"{name} model", **config), name)

    def signatures(model, exported):
        done = audit(model, OWLS, *exported, "--max-rate", 1)
        assert (done.code, done.failed) == (1, 0)
        return " ".join(each["signature"] for each in done.findings)

    found = signatures(sound, made_from("ids", eos_token="<pad>", pad_token="<end>", padding_side="left"))
    assert all(name in found for name in ("eos_token_id", "pad_token_id", "padding_side"))

    named = [{"name": name, "template": TEMPLATE} for name in ("default", "tool_use")]
    stale = made_from("stale", chat_template=[named[0], named[1] | {"template": f"old {TEMPLATE}"}])
    assert "chat_template" in signatures(sound_model(tmp_path / "named", chat_template=named), stale)

    raising = made_from("raising", chat_template="{{ messages.0.content }}")
    assert signatures(tmp_path / "raising model", raising).startswith("genai:")

    graphless = sound_model(tmp_path / "graphless")
    Path(graphless, "openvino_model.xml").write_text("<net/>")
    for flags in ((), ("--exported", graphless)):
        refused = audit(graphless, OWLS, *flags)
        assert refused.code == 2 and "convert_tokenizer" in refused.error


def test_a_fault_that_only_unusual_chats_show_is_counted_and_named(audit, tmp_path):
    trimming = (
        "{% for turn in messages %}{% if turn.content is string %}{{ turn.content | trim }}{% endif %}{% endfor %}"
    )
    model = sound_model(tmp_path / "trimming", chat_template=trimming)
    done = audit(model, OWLS, *export(model, "trimming export"))
    assert done.code == 0 and done.excused["not_in_data"] and "genai:trim" in " ".join(done.notes)


def test_chats_go_through_genai_with_their_tools_and_settings(audit, tmp_path):
    # GenAI's trim keeps an ideographic space.
    trimmed = "{{ note | trim }}{% for each in tools or [] %}{{ each.function.name | trim }}{% endfor %}"
    model = sound_model(tmp_path / "model", chat_template="{% set note = note or '' %}" + trimmed + TEMPLATE)
    turns = [{"role": "user", "content": "a private question"}]
    rows = [
        {"messages": turns},
        {"messages": turns, "chat_template_kwargs": {"note": "a private note\u3000"}},
        {"messages": json.dumps(turns), "tools": json.dumps([{"type": "function", "function": {"name": "f\u3000"}}])},
        {
            "messages": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "ho"}],
            "chat_template_kwargs": {"note": "\u3000"},
        },
    ]
    done = audit(model, rows, "--save-to", Path("base.json"), "--failures-to", Path("failures.jsonl"))
    assert (done.code, done.rows, done.columns) == (1, 4, ["messages", "tools", "chat_template_kwargs"])
    failures = list(map(json.loads, Path("failures.jsonl").read_bytes().splitlines()))
    assert [each["row"] for each in failures] == [2, 3, 4] and failures[2]["text"] == "user: hi<end>assistant: ho<end>"
    assert {each["location"] for each in done.findings} == {"genai"} and b"private" not in Path(
        "base.json"
    ).read_bytes()
    assert audit(model, rows, "--baseline", Path("base.json")).code == 0


def test_the_ids_of_a_chats_prompt_are_compared(audit, folding, tmp_path):
    model = shutil.copytree(folding, tmp_path / "model")
    Path(model, "chat_template.jinja").write_text(TEMPLATE)
    done = audit(model, [[{"role": "user", "content": text}] for text in ("owl", "ας")])
    assert (done.code, done.failed, done.findings[0]["location"]) == (1, 1, "python")


def test_pairs(audit, tmp_path):
    model = tiny.save(tiny.word_piece(), tmp_path / "model", pad_token="[PAD]")
    rows = [{"query": "owl", "passage": "a hen"}, {"query": "owl", "passage": "é" * 60}]
    for exported in ((), export(model, "one input")):
        done = audit(model, rows, "--pair-column", "passage", *exported)
        assert (done.code, done.rows, done.failed, done.columns) == (1, 2, 1, ["query", "passage"])
        assert [each["location"] for each in done.findings] == ["cpp"]


def test_utf16_through_a_pipe(sound):
    command = [*clients.COMMAND, "audit", sound, "--data", "-", "--venv", sys.executable]
    done = subprocess.run(command, input='{"said": "сова"}\r\n'.encode("utf-16"), capture_output=True, timeout=120)
    assert done.returncode == 0 and b'- status: match; the gate passes; read "said"' in done.stdout


@pytest.mark.parametrize(("tool", "ending"), [("audit", signal.SIGTERM), ("repair", signal.SIGHUP)])
def test_no_row_outlives_the_command(sound, tmp_path, tool, ending):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    own = ["--output", str(tmp_path / "out")] * (tool == "repair")
    command = [*clients.COMMAND, tool, sound, "--data", "-", "--venv", sys.executable, *own]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        process.stdin.write(b"a private row\n" * 200_000)
        process.stdin.flush()
        clients.wait_until(lambda: any(each.stat().st_size for each in temporary.rglob("raw")))
        process.send_signal(ending)
        process.wait()
    clients.wait_until(lambda: not any(temporary.iterdir()))
