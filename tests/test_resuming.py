"""A repair that runs out of time goes on when it is called again, and says how far it is."""

import pytest
from tokenizers import Regex, normalizers

from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, diagnose, repair
from tokenizer_diagnostics.deploying.unfinished import work_on
from tokenizer_diagnostics.workers.monitor import Monitor, monitored


@pytest.fixture
def model(tmp_path):
    return save(byte_level(normalizer=normalizers.Replace(Regex("owl"), "$0")), tmp_path / "model")


def test_short_calls_finish_a_repair_and_do_no_step_twice(model, here, tmp_path):
    (tmp_path / "rows.txt").write_text("an owl\n")
    said, calls, result = [], 0, None
    while not result:
        calls += 1
        assert calls < 400
        try:
            with monitored(Monitor(said.append)):
                result = repair(model, output=tmp_path / "new", data=tmp_path / "rows.txt", time_budget=0.5, **here)
        except DiagnosisError as error:
            assert "go on from here" in str(error) and not (tmp_path / "new").exists()
    assert calls > 2 and result.status == "repaired"
    steps = [each for each in said if each.startswith("Step") and ":" not in each]
    assert [each[:11] for each in steps] == [f"Step {number} of 4" for number in (1, 2, 3, 4)]
    assert any("Way of calling 3 of" in each for each in said)


def test_a_paused_repair_gives_way_to_another_call_and_never_ships_an_older_tokenizer(model, here, tmp_path):
    def begin():
        with pytest.raises(DiagnosisError, match="go on from here"):
            repair(model, output=tmp_path / "new", time_budget=0.3, **here)

    begin()
    assert diagnose(model, texts=["an owl"], **here).status == "diverges"
    begin()
    save(byte_level(normalizer=normalizers.Replace(Regex("elm"), "$0")), model)
    assert repair(model, output=tmp_path / "new", **here).status == "repaired"
    assert diagnose(model, exported=tmp_path / "new", texts=["an owl", "an elm"], **here).status == "match"


def test_what_was_done_is_dropped_once_a_file_that_it_read_changes(tmp_path):
    def scratch():
        with work_on("one call", [str(tmp_path)]) as work:
            work.is_unfinished = True
            return work.scratch

    first = scratch()
    assert scratch() == first
    (tmp_path / "openvino_tokenizer.xml").touch()
    assert scratch() != first and not first.exists()
