"""Files as people really save them give the same rows as clean ones, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import threading

import duckdb
import pytest

from tokenizer_diagnostics import DiagnosisError
from tokenizer_diagnostics.inputs.rows import Columns, read_rows, read_texts
from tokenizer_diagnostics.inputs.sources import Unreadable

LINES = ["An owl, asleep; at noon.", '# "Hush," she said', " 007 ", "сова 🦉", "NULL", "it's 'late'"]
TEXTS = [*LINES, "two\nlines", "a\ttab"]
RECORDS = [{"id": number, "body": text} for number, text in enumerate(TEXTS)]


def table(**dialect):
    written = io.StringIO(newline="")
    csv.writer(written, **dialect).writerows([("id", "body"), *enumerate(TEXTS)])
    return written.getvalue()


JSON_LINES = "\n".join(map(json.dumps, RECORDS))
FILES = {
    "a.csv": table(lineterminator="\n").encode(),
    "spreadsheet.CSV": table(delimiter=";").encode("utf-8-sig"),
    "unicode [1].tsv": table(delimiter="\t").encode("utf-16"),
    "unicode text.txt": table(delimiter="\t").encode("utf-16"),
    "titled.csv": ("Owl notes\r\n\r\n" + table()).encode(),
    "titled sheet.csv": ("Owl notes;\r\n;\r\n" + table(delimiter=";") + ";\r\n \r\n").encode(),
    "array.jsonl": json.dumps(RECORDS, indent=1).encode(),
    "lines.json": JSON_LINES.encode(),
    "a.csv.gz": gzip.compress(table().encode()),
    "a.json": json.dumps(RECORDS, indent=1).encode("utf-8-sig"),
    "strings.json": json.dumps(TEXTS).encode(),
    "a.jsonl": (JSON_LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "a.jsonl.bz2": bz2.compress(JSON_LINES.encode()),
    "a.ndjson.xz": lzma.compress(JSON_LINES.encode("utf-16-le")),
    "no-extension": JSON_LINES.encode(),
}


def values(path, column=None):
    return [None if isinstance(row.value, Unreadable) else row.value for row in read_rows(path, Columns(column))]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert values(tmp_path / name) == read_texts(tmp_path / name) == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_lines_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes(("\r\n\r\n".join(LINES) + "\r\n").encode(encoding))
    assert values(tmp_path / "a.txt") == LINES


def test_parquet_with_chats_and_groups(tmp_path):
    path = tmp_path / "a [1].parquet"
    turns = "[{'role': 'user', 'content': 'hi', 'name': NULL::TEXT}]"
    duckdb.sql(f"SELECT {{'messages': {turns}, 'tools': '[{{}}]'}} AS request, 'en' AS lang").write_parquet(str(path))
    chat = {"messages": [{"role": "user", "content": "hi"}], "tools": [{}]}
    assert list(read_rows(path, Columns(group="LANG"))) == [(1, chat, "en", ("request.messages", "request.tools"))]


def test_tools_that_only_a_late_row_has_are_read(tmp_path):
    plain = {"messages": [{"role": "user", "content": "hi"}]}
    rows = [plain] * 1500 + [plain | {"tools": [{"type": "function"}]}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "a.json").write_text(json.dumps(rows))
    assert values(tmp_path / "a.jsonl") == values(tmp_path / "a.json") == rows


def test_a_dotted_path_leads_into_objects_and_lists(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"a.b": "flat", "reply": {"choices": [{"text": "owl"}]}}))
    duckdb.read_json(str(tmp_path / "a.jsonl")).write_parquet(str(tmp_path / "a.parquet"))
    for path in tmp_path.iterdir():
        assert values(path, "a.b") + values(path, "reply.choices.0.text") == ["flat", "owl"]


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(FILES["a.csv.gz"],), daemon=True).start()
    assert values(pipe, "body") == TEXTS


def test_bad_rows_are_numbered_and_do_not_end_the_file(tmp_path):
    lines = [
        '{"t": "a"}',
        '{"t": null}',
        "",
        '{"t": 7}',
        "{oops",
        json.dumps({"t": "x" * 1_000_001}),
        '{"t": "\\ud800"}',
        '"z"',
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    rows = list(read_rows(tmp_path / "a.jsonl", Columns()))
    assert [row.number for row in rows if isinstance(row.value, Unreadable)] == [2, 4, 5, 6, 7]
    assert [row.value for row in rows if isinstance(row.value, str)] == ["a", "z"]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.txt", JSON_LINES.encode(), "JSON Lines"),
        ("a.txt", "сова спит\nи видит сны\n".encode("utf-16-le"), "UTF-"),
        ("a.csv", "text\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", b"question,answer\nwhy,because\n", '"question", "answer"'),
        ("a.csv", b"The owl sleeps through the whole of the day.\nIt hunts at night.\n", "header row"),
        ("data", FILES["a.csv"], "lines of text or a table"),
        ("a.csv.gz", FILES["a.csv.gz"][:-9], "cannot be read"),
        ("a.parquet", b"not so", "PARQUET"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_the_cause(tmp_path, name, content, says):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DiagnosisError, match=says):
        values(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", "id\ttext\n1\t'tis late\n2\t\"open\n3\tthe owls'\n", ["'tis late", '"open', "the owls'"]),
        ("a.csv", "text\r\nhush,\nowl;\r\n\r\nx|\n", ["hush,", "owl;", "x|"]),
        ("a.csv", 'id,text\n1, "owl" \n', [' "owl" ']),
        ("a.csv", ",text\n0,owl\n1,hen\n", ["owl", "hen"]),
        ("a.txt", "1\towl\n2\then\n3\tox\n", ["1\towl", "2\then", "3\tox"]),
        ("a.csv", "said\nsome text\ninput\n", ["some text", "input"]),
        ("a.csv", "Owls seen\n\ntext\nowl\n", ["owl"]),
        ("a.csv", "sep=;\nid;text\n1;a,b\n", ["a,b"]),
        ("a.csv", "id,text\n1,owl\n2,an owl, asleep\n3,\n", ["owl", None, None]),
    ],
)
def test_punctuation_in_the_text_does_not_change_the_dialect(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert values(tmp_path / name) == expected
