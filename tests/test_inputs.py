import codecs
import contextlib
import http.server
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clients
import tiny
from tokenizer_diagnostics import DiagnosisError, Report, diagnose, handoff, load_report, to_markdown
from tokenizer_diagnostics.inputs.files import MAX_FILE_BYTES
from tokenizer_diagnostics.inputs.rows import read_texts
from tokenizer_diagnostics.request import MAX_TEXT_CHARACTERS, MAX_TEXTS
from tokenizer_diagnostics.words.inline import fit

TEXTS = ["an owl", " é\t", "a\u2028b\x85c\x0c"]
FILES = {
    "texts.txt": "\n".join(TEXTS),
    "texts": "\n".join(TEXTS),
    "texts.json": json.dumps(TEXTS, indent=1),
    "array": json.dumps(TEXTS),
    "texts.jsonl": "\n".join(json.dumps(text, ensure_ascii=False) for text in TEXTS),
    "objects.ndjson": "\n".join(json.dumps({"id": 1, "text": text}) for text in TEXTS),
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "file", ""]), inner),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture(scope="module")
def model(folder, here):
    return {**here, "model_id": clients.faulty(folder / "model"), "workspace": str(folder)}


@pytest.fixture(scope="module")
def report(model, folder):
    (folder / "texts.txt").write_text("ox\nowl\n")
    return diagnose(**model, texts=["hen"], texts_file="texts.txt")


def test_texts_and_a_file_in_the_workspace_are_both_tried(report, folder):
    assert (report.checked[0].inputs, report.checked[0].failures) == (3, 1)
    assert report.request.texts_file == str(folder / "texts.txt")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"model_id": "./missing"}, "missing does not exist.*Check the path"),
        ({"model_id": "tokenizer.json"}, "does not exist"),
        ({"model_id": "n" * 300 + "/a/b"}, "does not exist"),
        ({"model_id": "a\0b"}, "NUL"),
        ({"model_id": ""}, "model_id: String should have at least 1"),
        ({"subfolder": "missing"}, "empty, missing or unreadable.*subfolder"),
        ({"workspace": "missing"}, "workspace .* is not a folder"),
        ({"venv": "missing"}, "does not exist.*discover_venv"),
        ({"venv": "n" * 300}, "does not exist"),
        ({"venv": "model"}, "has no interpreter"),
        ({"venv": "model/tokenizer.json"}, "cannot be run"),
        ({"exported": "model"}, "the exporter skipped the tokenizer"),
        ({"entry": "src"}, "entry is for a model_id that is a file"),
        ({"texts_file": "missing.txt"}, "is not a file"),
        ({"texts_file": "n" * 300}, "is not a file"),
        ({"text": "x"}, "did you mean texts"),
        ({"texts": "x"}, "valid list"),
        ({"texts": ["a\ud800"]}, r"texts\.0: has a lone surrogate"),
        ({"texts": ["a" * (MAX_TEXT_CHARACTERS + 1)]}, "at most 1000000"),
        ({"texts": [""] * (MAX_TEXTS + 1)}, "at most 2000000"),
        ({"failing_categories": ["spaces"]}, "'english', 'multilingual', 'emoji', 'whitespace_edge'"),
        ({"depth": "full"}, "'quick' or 'deep'"),
        ({"max_length": 0}, "greater than 0"),
        ({"time_budget": float("nan")}, "time_budget"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_arguments(model, arguments, said):
    with pytest.raises(DiagnosisError, match=said):
        diagnose(**model | arguments)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"model": ', r"tokenizer\.json is not valid JSON .*line 1 column 11"),
        (codecs.BOM_UTF8 + b"{}", "byte order mark"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"model": 1}', "does not load .* well formed"),
    ],
    ids=["truncated", "bom", "nested", "shapeless"],
)
def test_a_malformed_tokenizer_json(here, tmp_path, content, said):
    tiny.save(tiny.byte_level(), tmp_path)
    (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(DiagnosisError, match=said):
        diagnose(str(tmp_path), **here)


class Hub(http.server.BaseHTTPRequestHandler):
    """Refuses every model, with the headers that the hub uses."""

    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo" if "gated" in self.path else "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD


@pytest.mark.parametrize(
    ("model_id", "offline", "said"),
    [
        ("someone/unknown", "0", "the hub has no such model.*Check the id"),
        ("someone/gated", "0", "is gated. Accept its terms.*HF_TOKEN"),
        ("trust_remote_code/RepositoryNotFound-404", "1", "not cached and the hub is offline"),
    ],
)
def test_a_hub_model_that_cannot_be_had(here, tmp_path, monkeypatch, model_id, offline, said):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        try:
            with pytest.raises(DiagnosisError, match=said):
                diagnose(model_id, **here)
        finally:
            hub.shutdown()


@pytest.mark.parametrize("name", FILES)
def test_texts_file_as_editors_save_it(tmp_path, name):
    content = FILES[name]
    spaced = "\n" + content.replace("\n", "\n\n \n") + "\n\n"
    for form in (
        content,
        "\ufeff" + content + "\n",
        content.replace("\n", "\r\n"),
        content.replace("\n", "\r"),
        spaced,
    ):
        for path in (tmp_path / name, tmp_path / name.upper()):
            path.write_bytes(form.encode())
            assert read_texts(path) == TEXTS


def test_json_keeps_blank_inputs_and_a_text_file_keeps_quotes(tmp_path):
    (tmp_path / "a.jsonl").write_text('""\n" \\n"\n')
    (tmp_path / "a.txt").write_text('"a"\n["b"]\n')
    assert read_texts(tmp_path / "a.jsonl") == ["", " \n"]
    assert read_texts(tmp_path / "a.txt") == ['"a"', '["b"]']


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.txt", b"\n \n", "holds no inputs"),
        ("a.txt", b"caf\xe9", "not UTF-8"),
        ("a.txt", b'["a", "b"]', "Name it .json"),
        ("a.json", b'{"texts": []}', "Save that list alone"),
        ("a.json", b'["a", 1]', "item 2 is not text"),
        ("a.json", b'["\\ud800"]', "surrogate"),
        ("a.json", b"[" * 100_000, "not valid JSON"),
        ("a.jsonl", b'"a"\n\nowl', "line 3 is not valid JSON"),
        ("a.txt", b"a" * (MAX_TEXT_CHARACTERS + 1), "line 1 is over the limit"),
        ("a.txt", b"a\n" * (MAX_TEXTS + 1), "over the limit of 2,000,000 inputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_texts_file(tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DiagnosisError, match=said):
        read_texts(tmp_path / name)


def test_a_file_over_the_limit(tmp_path):
    with open(tmp_path / "a.txt", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(DiagnosisError, match="over the limit of 256 MiB"):
        read_texts(tmp_path / "a.txt")


@settings(max_examples=150)
@given(st.sampled_from(list(FILES)), st.binary(max_size=20) | JSON.map(lambda value: json.dumps(value).encode()))
def test_fuzzed_texts_files(folder, name, content):
    (folder / name).write_bytes(content)
    with contextlib.suppress(DiagnosisError):
        texts = read_texts(folder / name)
        assert texts and all(text.encode().decode() == text for text in texts)


@settings(max_examples=200)
@given(st.lists(st.integers(0, 99), min_size=1, max_size=4), JSON)
def test_fuzzed_reports(report, folder, route, value):
    """A real report with one value replaced is refused, or can be shown and handed over."""
    node = document = report.model_dump(mode="json")
    for step in route:
        if isinstance(node, (dict, list)) and node:
            parent, key = node, list(node)[step % len(node)] if isinstance(node, dict) else step % len(node)
            node = parent[key]
    parent[key] = value
    (folder / "fuzzed.json").write_text(json.dumps(document))
    with contextlib.suppress(DiagnosisError):
        assert to_markdown(Report(**fit(load_report(folder / "fuzzed.json")))).encode().startswith(b"## Diagnosis\n")
        handoff(folder / "fuzzed.json").encode()


def test_a_report_from_a_later_release(tmp_path):
    (tmp_path / "report.json").write_text('{"schema_version": 2}')
    with pytest.raises(DiagnosisError, match="newer than this release"):
        load_report(tmp_path / "report.json")
