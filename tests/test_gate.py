"""The rules by which `audit` passes or fails a build."""

import pytest
from tokenizers import normalizers

from tiny import byte_level, save
from tokenizer_diagnostics import DiagnosisError, audit


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Fails on "zoo"."""
    return save(byte_level(normalizer=normalizers.Replace("zo.", "_")), tmp_path_factory.mktemp("model"))


def rows(folder, failing, total=1000):
    path = folder / "rows.txt"
    path.write_text("the zoo\n" * failing + "".join(f"owl {number}\n" for number in range(total - failing)))
    return str(path)


def test_a_cause_that_triples_or_doubles_fails_and_one_that_stays_passes(model, tmp_path, here):
    baseline = str(tmp_path / "audit.json")
    audit(model, data=rows(tmp_path, 100), save_to=baseline, **here)
    for failing, wanted in {100: (0, "accepted"), 200: (1, "grew"), 300: (1, "grew")}.items():
        result = audit(model, data=rows(tmp_path, failing), baseline=baseline, **here)
        assert (result.exit_code(), *(cause.baseline for cause in result.causes)) == wanted


def test_a_partial_audit_is_refused_as_a_baseline(model, tmp_path, here):
    data, baseline = rows(tmp_path, 10, total=9000), str(tmp_path / "audit.json")
    partial = audit(model, data=data, time_budget=0.001, save_to=baseline, **here)
    assert partial.rows and not partial.complete
    with pytest.raises(DiagnosisError, match="not of a whole audit"):
        audit(model, data=data, baseline=baseline, **here)
