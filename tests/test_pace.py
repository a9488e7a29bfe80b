"""Repairs stay quick on hostile input."""

from tokenizers import normalizers

from in_process import session_for
from tiny import byte_level, save
from tokenizer_probe.records import Case
from tokenizer_probe.repairs.base import Mending
from tokenizer_probe.repairs.normal_forms import RebuiltForm


def test_a_rebuilt_normal_form_sorts_a_short_run_of_marks_and_leaves_a_long_one(tmp_path):
    """Sorting is quadratic, so it is that bound which keeps the time linear. benchmarks/growth.py measures it."""
    session = session_for(save(byte_level(normalizer=normalizers.NFC()), tmp_path))
    bench = session.altered(Mending((RebuiltForm(session.original.stages.front[0]),))).bench()
    assert bench.check(Case(("x" + "\u0301" * 29 + "\u0323",))).passes
    assert bench.check(Case(("ก" + "\u0e48" * 30_000,))).passes
    unsorted = bench.check(Case(("x" + "\u0301" * 30_000 + "\u0323",)))
    assert unsorted.differs and not unsorted.graph_failure
