"""Blames the steps before the model: added tokens, normalizers and pre-tokenizers."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from .. import converter
from ..engine.ops import Op, OpRun
from ..meanings.layouts import write_strings
from .fault import Doubt, Fault, Proof, Site, prove
from .handlers import Divergence, blame_python
from .hybrid import Hybrid
from .kinds import AddedTokenMisread, AddedTokensNotSplit
from .ops import deviation, unchecked
from .tracer import Tracer, cpp_source, known

_TOKEN_FLAGS = ("normalized", "single_word", "lstrip", "rstrip")


def blame_front(hybrid: Hybrid, original_ids: list[int]) -> list[Fault]:
    """Hands more and more steps to the graph. A step is at fault if it changes the ids and no later one undoes that."""
    cuts = [-1, *hybrid.cuts()]
    results = [original_ids]
    for before, cut in itertools.pairwise(cuts):
        idle = before >= 0 and not hybrid.ops_between(before, cut) and not hybrid.steps_after(before, cut)
        results.append(results[-1] if idle else hybrid.finish(hybrid.pieces(cut), cut))
    last_agreement = max(place for place, ids in enumerate(results) if ids == original_ids)
    faults = []
    for place in range(last_agreement + 1, len(cuts)):
        if results[place] != results[place - 1]:
            faults += _blame_layer(hybrid, cuts[place - 1], cuts[place], results[place - 1])
    return faults


def _blame_layer(hybrid: Hybrid, before: int, cut: int, expected_ids: Any) -> list[Fault]:
    tracer, ops = hybrid.tracer, hybrid.ops_between(before, cut)
    runs = {op: _run_as_met(hybrid, op, cut) for op in ops}
    verdicts = {op: tracer.ops.judge(run) for op, run in runs.items()}
    sound = [op for op in ops if verdicts[op].status in ("agrees", "deviates")]

    def result(by_meaning: list[Op]) -> Any:
        return hybrid.finish(hybrid.pieces(cut, by_meaning), cut)

    faults = []
    for place, op in enumerate(sound):
        if verdicts[op].status == "deviates" and result(sound[place:]) != result(sound[place + 1 :]):
            faults.append(deviation(tracer, runs[op], verdicts[op]))
    proof = prove("meanings_against_original", result(sound), expected_ids)
    if proof is None:
        return faults
    if before < 0:
        python = [_blame_added_tokens(hybrid, ops, sound, proof)]
    else:
        refused = [tracer.ops.pattern(op) for op in ops if verdicts[op].status == "invalid"]
        python = blame_python(Divergence(hybrid, before, cut, proof, hybrid.pieces(cut, sound), refused))
    doubts = unchecked([(runs[op], verdicts[op]) for op in ops])
    return faults + [_with_doubts(fault, doubts) for fault in python]


def _run_as_met(hybrid: Hybrid, op: Op, cut: int) -> OpRun:
    """The op's run in this hybrid, which is its run in the graph unless the converter reordered steps."""
    given = hybrid.pieces(cut, before=op)
    if given == hybrid.pieces(len(hybrid.slots), before=op):
        return hybrid.runs[op]
    fed = write_strings(given, len(op.fed))
    return OpRun(op, op.with_constants(fed), hybrid.tracer.ops.runner.run_op(op, fed))


def _with_doubts(fault: Fault, doubts: list[Doubt]) -> Fault:
    if doubts and fault.stage == "normalization":
        # The rule of thumb decides only here, where no experiment can.
        places = (cpp_source(doubts[0].subject), *fault.site.places)
        site = dataclasses.replace(fault.site, places=places, tested=False)
        fault = dataclasses.replace(fault, layer="cpp", site=site)
    return fault.doubted(*doubts)


def _blame_added_tokens(hybrid: Hybrid, ops: list[Op], sound: list[Op], proof: Proof) -> Fault:
    tracer, stages = hybrid.tracer, hybrid.stages
    wanted = stages.segments(hybrid.text)[0]
    got = hybrid.segments(hybrid.pieces(0, sound), 0)
    by_original, by_graph = ([text for text, added in side if added] for side in (wanted, got))
    same_cuts = [text for text, _ in wanted] == [text for text, _ in got]
    values = (by_original, by_graph) if same_cuts else (wanted, got)
    if not ops:
        site = Site("AddedToken", places=(converter.source_of(converter.parser_class().parse),))
        return tracer.fault(("python", "special_tokens"), AddedTokensNotSplit(), site, ("no op",), values, proof)

    disputed = [text for text in by_original + by_graph if by_original.count(text) != by_graph.count(text)]
    token = next((stages.added[text] for text in disputed + by_original if text in stages.added), None)
    flags = tuple(flag for flag in _TOKEN_FLAGS if getattr(token, flag, False))
    op = ops[0]
    wrong_flags = _wrong_flags(tracer, op, token)
    step_knew = wrong_flags == () and not _needs_more_than_stripping(token, bool(stages.steps["normalizer"]))
    site = dataclasses.replace(tracer.python_site(op, tested=step_knew), hf_type="AddedToken")
    if step_knew:
        site = dataclasses.replace(site, places=known([tracer.origin(op).builder, *site.places[:1]]))
    kind = AddedTokenMisread(token.content if token else None, flags, step_knew, wrong_flags or ())
    return tracer.fault(("python", tracer.stage(op)), kind, site, (op.type, "+".join(flags) or "plain"), values, proof)


def _wrong_flags(tracer: Tracer, op: Op, token: Any) -> tuple[str, ...] | None:
    """The token's flags that the converter's step holds wrongly. None if the step does not hold the token."""
    step = tracer.origin(op).step
    for held in step.fields.get("special_tokens", ()) if step and token else ():
        if held.text == token.content:
            values = {"lstrip": held.strip_left, "rstrip": held.strip_right}
            return tuple(flag for flag, value in values.items() if value != getattr(token, flag))
    return None


def _needs_more_than_stripping(token: Any, has_normalizer: bool) -> bool:
    """The converter's step has no field for these."""
    return token.single_word or (token.normalized and has_normalizer)
