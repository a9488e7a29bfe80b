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
from tokenizer_diagnostics.inputs.rows import read_rows, read_texts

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
    "a.csv.gz": gzip.compress(table().encode()),
    "a.json": json.dumps(RECORDS, indent=1).encode("utf-8-sig"),
    "strings.json": json.dumps(TEXTS).encode(),
    "a.jsonl": (JSON_LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "a.jsonl.bz2": bz2.compress(JSON_LINES.encode()),
    "a.ndjson.xz": lzma.compress(JSON_LINES.encode("utf-16-le")),
    "no-extension": JSON_LINES.encode(),
}


def values(path, column=None):
    return [row.value for row in read_rows(path, column)]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert values(tmp_path / name) == read_texts(tmp_path / name) == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_lines_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes(("\r\n\r\n".join(LINES) + "\r\n").encode(encoding))
    assert values(tmp_path / "a.txt") == LINES


def test_parquet_with_chats_and_groups(tmp_path):
    path = tmp_path / "a.parquet"
    duckdb.sql("SELECT [{'role': 'user', 'content': 'hi'}] AS messages, 'en' AS lang").write_parquet(str(path))
    assert list(read_rows(path, None, "LANG")) == [(1, [{"role": "user", "content": "hi"}], "en", None)]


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
    rows = list(read_rows(tmp_path / "a.jsonl", None))
    assert [row.number for row in rows if row.problem] == [2, 4, 5, 6, 7]
    assert [row.value for row in rows if not row.problem] == ["a", "z"]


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
        ("a.csv", "sep=;\nid;text\n1;a,b\n", ["a,b"]),
        ("a.csv", "id,text\n1,owl\n2,an owl, asleep\n3,\n", ["owl", None, None]),
    ],
)
def test_punctuation_in_the_text_does_not_change_the_dialect(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert values(tmp_path / name) == expected
