"""Checks a tokenizer's normalizers and pre-tokenizers on every code point, whatever its vocabulary knows.

The words that its own graph hands the model are compared with the original's. Where they differ, a small tokenizer with
the same steps, which knows every letter, shows that in its ids.
"""

from __future__ import annotations

import contextlib
import random

from ..bench.session import Session
from ..converter import digests
from ..engine.ops import Failure
from ..original import Original, attempt
from ..records import CalledWith, Case, Options, Setup
from ..records.runs import Run
from ..records.verification import FamilyBaseline, SubjectResult, ToCheck
from ..search import generators, words
from ..search.material import Material
from ..search.runs import Suite
from ..small_tokenizers import build
from ..small_tokenizers.variations import knowing_every_letter
from ..support.channel import Budget
from . import check
from .result import result_of
from .saved_findings import left_of

_PLAIN = "an owl"


def check_letters(session: Session, budget: Budget, subject: ToCheck) -> SubjectResult:
    before, graphs = subject.before, session.bench().graphs
    if not session.original.stages:
        return SubjectResult()
    record = FamilyBaseline(digests.of_graphs([graphs], decoders=False), {})
    if before and before.edit and not before.edit.library_changed and record.graphs == subject.graphs:
        return SubjectResult(record=record, is_unchanged=True)
    if not graphs.encoder:  # The record says so, and after an edit the tokenizer's own check does.
        run = check(session, budget, Suite(variants=(), traces=False)).run
        return SubjectResult(run=run, record=record)
    if not words.can_be_compared(session):
        if before and before.run.tried():
            return SubjectResult(gaps=["Even plain letters now reach the model in other words than the original's."])
        # A fix may make them comparable. What differs then has no record, and is judged by where it lies.
        return SubjectResult(run=Run(), record=record)

    knowing = _knowing_every_letter(session)
    material = Material(session.bench())
    texts = [*generators.rules(material, random.Random(0)), *generators.at_the_ends(material.letter)]
    suite = Suite(
        inputs=[CalledWith({}, [Case((text,)) for text in texts])],
        are_made_up=True,
        screened=words.screen(session, budget),
        variants=(),
        is_timed=False,
    )
    with contextlib.closing(knowing) if knowing else contextlib.nullcontext():
        checked = check(knowing or session, budget, suite, before)
        result = result_of(checked)
        if subject.to_fix and not checked.has_regressed:
            causes = list(checked.now.trials.ledger.causes.values())
            result.left = left_of(subject.to_fix.findings, None, checked, checked.now.trials, causes)
    result.record = record
    return result


def _knowing_every_letter(session: Session) -> Session | None:
    """None if this converter cannot make it, or gets even plain text wrong with it."""
    assert session.original.stages
    steps = session.original.stages.steps
    normalizers = [step.config for step in steps["normalizer"]]
    pre_tokenizers = [step.config for step in steps["pre_tokenizer"]]
    tokenizer = attempt(lambda: build(knowing_every_letter(normalizers, pre_tokenizers), [_PLAIN]))
    if isinstance(tokenizer, Failure):
        return None
    small = Session.open(Setup("", {}, options=Options(with_detokenizer=False)), session.runner, Original(tokenizer))
    if small.bench().graphs.encoder and small.bench().check(Case((_PLAIN,))).passes:
        return small
    small.close()
    return None
