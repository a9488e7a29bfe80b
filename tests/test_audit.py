import json
import sys

import pytest
from tokenizers import normalizers

from clients import run
from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, audit


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """ "zo" and a letter fails for one cause, and a final sigma for another."""
    steps = normalizers.Sequence([normalizers.Replace("zo.", "_"), normalizers.Lowercase()])
    template = "{% for message in messages %}{{ 'zoo' if message.role == 'tool' else message.content }}{% endfor %}"
    return save(byte_level(normalizer=steps), tmp_path_factory.mktemp("model"), chat_template=template)


def rows_file(path, good=90, zoo=10, sigma=0, extra=()):
    rows = [{"text": f"private owl {number}", "kind": "owls"} for number in range(good)]
    rows += [{"text": "the private zoo", "kind": "zoos"}] * zoo + [{"text": "ας", "kind": "zoos"}] * sigma
    path.write_text("\n".join(map(json.dumps, [*rows, *extra])))
    return {"data": str(path), "column": "text"}


def test_every_row_counts_by_cause_and_group_and_none_is_saved(model, tmp_path, here):
    data = rows_file(tmp_path / "a.jsonl", good=5000, zoo=300, sigma=7, extra=[{"text": None}])
    outputs = {"failures_to": str(tmp_path / "failures.jsonl"), "save_to": str(tmp_path / "audit.json")}
    result = audit(model, group_by="kind", **data, **outputs, **here)
    assert (result.status, result.rows, result.failed, result.exit_code()) == ("diverges", 5307, 307, 1)
    assert [(cause.failed, cause.harm) for cause in result.causes] == [(300, "changed"), (7, "changed")]
    assert [(group.name, group.rows, group.failed) for group in result.groups] == [
        ("zoos", 307, 307),
        ("owls", 5000, 0),
    ]
    assert (result.bad_rows.count, result.bad_rows.first[0].row) == (1, 5308)
    failures = [json.loads(line) for line in (tmp_path / "failures.jsonl").read_text(encoding="utf-8").splitlines()]
    assert [each["row"] for each in failures] == list(range(5001, 5308))
    assert "private" not in (tmp_path / "audit.json").read_text(encoding="utf-8")


def test_the_gate_accepts_old_causes_and_refuses_new_or_grown_ones(model, tmp_path, here):
    data, baseline = tmp_path / "a.jsonl", str(tmp_path / "audit.json")
    audit(model, **rows_file(data), save_to=baseline, **here)

    def gate(rows, **arguments):
        result = audit(model, **rows_file(data, **rows), **arguments, **here)
        return result.exit_code(), [cause.baseline for cause in result.causes]

    assert gate({"zoo": 12}, baseline=baseline) == (0, ["accepted"])
    assert gate({"zoo": 40}, baseline=baseline) == (1, ["grew"])
    assert gate({"sigma": 1}, baseline=baseline) == (1, ["accepted", "new"])
    assert (gate({}, max_rate=0.1)[0], gate({}, max_rate=0.09)[0], gate({"zoo": 0})[0]) == (0, 1, 0)


def test_a_run_that_hits_its_budget_is_not_a_pass(model, tmp_path, here):
    result = audit(model, **rows_file(tmp_path / "a.jsonl", good=9000, zoo=0), time_budget=0.001, max_rate=1, **here)
    assert (result.status, result.passed, result.exit_code()) == ("inconclusive", False, 2)
    assert f"got through {result.rows:,} of" in result.description


def test_chats_from_a_pipe_go_through_the_template(model):
    chats = [{"messages": [{"role": role, "content": "hi"}]} for role in ("user", "tool", "user")]
    piped = "\n".join(map(json.dumps, chats))
    result = run("audit", model, "--data", "-", "--venv", sys.executable, input=piped)
    assert result.returncode == 1 and "1 of 3 rows differ" in result.stdout


def test_a_file_of_the_users_is_never_overwritten(model, tmp_path, here):
    (tmp_path / "mine.jsonl").write_text('{"row": "of trees"}')
    with pytest.raises(DiagnosisError, match="failures_to would overwrite"):
        audit(model, **rows_file(tmp_path / "a.jsonl"), failures_to=str(tmp_path / "mine.jsonl"), **here)
