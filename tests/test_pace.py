"""Repairs stay quick on hostile input. A graph that takes quadratic time is stopped as hung, and so differs."""

from tokenizers import normalizers

from in_process import session_for
from tiny import byte_level, save
from tokenizer_probe.records import Case
from tokenizer_probe.repairs.base import Mending
from tokenizer_probe.repairs.normal_forms import RebuiltForm


def test_a_rebuilt_normal_form_gets_through_a_long_run_of_marks_and_sorts_a_short_one(tmp_path):
    session = session_for(save(byte_level(normalizer=normalizers.NFC()), tmp_path))
    bench = session.altered(Mending((RebuiltForm(session.original.stages.front[0]),))).bench()
    for text in ("ก" + "\u0e48" * 30_000, "x" + "\u0301" * 29 + "\u0323"):
        assert bench.check(Case((text,))).passes
