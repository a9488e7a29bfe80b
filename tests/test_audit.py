import dataclasses
import json
import pickle
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers

from in_process import session_for
from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, audit
from tokenizer_diagnostics.results.audit_result import decide, load_baseline
from tokenizer_diagnostics.words.audit_summary import next_steps
from tokenizer_probe.findings import conclude
from tokenizer_probe.jobs import audit as job
from tokenizer_probe.records import Case
from tokenizer_probe.records.auditing import Audit, Audited
from tokenizer_probe.search.ledger import Ledger, Outcome
from tokenizer_probe.search.trials import Trials
from tokenizer_probe.support.channel import Budget


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """ "zo" and a letter fails for one cause, and a final sigma for another."""
    steps = normalizers.Sequence([normalizers.Replace("zo.", "_"), normalizers.Lowercase()])
    template = "{% for message in messages %}{{ 'zoo' if message.role == 'tool' else message.content }}{% endfor %}"
    return save(byte_level(normalizer=steps), tmp_path_factory.mktemp("model"), chat_template=template)


def next_step(found, gate):
    return " ".join(step.as_a_call() for step in next_steps(found, gate, Path()))


def rows_file(path, good=90, zoo=10, sigma=0, extra=()):
    rows = [{"text": f"private owl {number}", "kind": "owls"} for number in range(good)]
    rows += [{"text": "the private zoo", "kind": "zoos"}] * zoo + [{"text": "ας", "kind": "zoos"}] * sigma
    path.write_text("\n".join(map(json.dumps, [*rows, *extra])))
    return {"data": str(path), "column": "text"}


def audited(folder, tmp_path, rows, seconds=600, exported=None):
    """The job's own result, with no worker to start."""
    (tmp_path / "spool").write_bytes(pickle.dumps((None, [(1, row, None) for row in rows])))
    return job.run(session_for(folder, exported), Budget(seconds), Audit(str(tmp_path / "spool"), len(rows)))


def tried(model, *texts):
    trials = Trials(session_for(model), Budget(600))
    trials.texts("rows", "caller", trials.session.bench(), texts)
    return trials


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

    untraced = Audited(rows=100, failed=1, untraced=1)
    refusal = decide(untraced, load_baseline(Path(baseline)), None)
    assert refusal.rejects and "pass it as `baseline`" not in next_step(untraced, refusal)

    harmless = Path(baseline).read_text(encoding="utf-8").replace('"changed"', '"resplit"')
    Path(baseline).write_text(harmless, encoding="utf-8")
    assert gate({}, baseline=baseline) == (1, ["grew"])


def test_a_run_that_hits_its_budget_is_not_a_pass(model, tmp_path, here):
    result = audit(model, **rows_file(tmp_path / "a.jsonl", good=9000, zoo=0), time_budget=0.001, max_rate=1, **here)
    assert (result.status, result.passed, result.exit_code()) == ("inconclusive", False, 2)
    assert f"got through {result.rows:,} of" in result.description and "time_budget" in result.next_step


def test_a_file_of_the_users_is_never_overwritten(model, tmp_path, here):
    (tmp_path / "mine.jsonl").write_text('{"row": "of trees"}')
    with pytest.raises(DiagnosisError, match="failures_to would overwrite"):
        audit(model, **rows_file(tmp_path / "a.jsonl"), failures_to=str(tmp_path / "mine.jsonl"), **here)


def test_a_conversion_is_audited_as_the_command_saves_it(tmp_path):
    # "ab" beats "a" and "b" only until the scores are rounded.
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -5.0015), ("b", -5.0025), ("ab", -10.00395)], 0))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(["<unk>"])
    found = audited(save(tokenizer, tmp_path / "model"), tmp_path, ["ab", "ba", "ab"])
    assert list(found.failed_for.items()) == [("python:saved-compressed", 2)]
    assert any("rounded to 16 bits" in note.text for note in found.notes)


def test_a_row_that_there_was_no_time_to_shrink_is_left_out(model, tmp_path):
    found = audited(model, tmp_path, ["the private zoo"], seconds=0)
    assert list(found.failed_for.values()) == [1] and "private" not in repr(found)


def test_a_row_that_hangs_is_left_out(model):
    trials = tried(model, "private zoo")
    (cause,) = trials.ledger.causes.values()
    # Tracing a real hang takes many seconds, and only the symptom decides that it is not shrunk.
    cause.shown = dataclasses.replace(cause.shown, fault=dataclasses.replace(cause.fault, symptom="hang"))
    (finding,) = conclude(trials, [cause])
    assert finding.texts == ["private zoo"] and "private" not in repr(job.without_rows(trials, finding, cause))


def test_rows_whose_cause_was_only_damage_to_memory_are_untraced(model):
    trials = tried(model, "zoo", "ας")
    (tally,), (real, other) = trials.ledger.tallies, trials.ledger.causes.values()
    # The second cause now stands on a text that passes in a fresh process.
    other.shown = dataclasses.replace(other.shown, case=Case(("an owl",)))
    trials.session.runner.memory_damaged = True
    try:
        findings = conclude(trials, [other, real])
    finally:
        trials.session.runner.start_clean()
    failed_for, untraced = job.rows_by_signature(findings, trials.ledger.causes, tally)
    assert (list(failed_for.values()), untraced) == ([1], 1)


def test_the_advice_fits_what_stopped_the_audit(tmp_path):
    unconverted = audited(save(byte_level(normalizer=normalizers.ByteLevel()), tmp_path / "model"), tmp_path, ["owl"])
    advice = next_step(unconverted, decide(unconverted, None, None))
    assert "diagnose" in advice and "baseline" not in advice

    for state, stopped_by, said in [("unconfirmed", None, "Run audit again"), ("passed", "crashes", "crashes")]:
        ledger = Ledger()
        tally = ledger.open("rows", "caller", 2 if stopped_by else 1)
        tally.stopped_by = stopped_by
        ledger.enter(tally, Outcome(Case(("owl",)), state))
        found = Audited(rows=1, account=ledger.account([]), obstacle=job.obstacle(ledger, tally, Budget(600)))
        advice = next_step(found, decide(found, None, None))
        assert said in advice and "time_budget" not in advice
