"""Blames the steps before the model: added tokens, normalizers and pre-tokenizers."""

from __future__ import annotations

import itertools
from typing import Any

from ..graph.ops import Op, OpRun
from ..meanings.layouts import write_strings
from ..records import Finding
from ..sides import converter
from ..wording import contrast, quote, show
from .handlers import Parting, blame_python
from .hybrid import Hybrid
from .lab import Cause, Verdict, plain


def blame_front(hybrid: Hybrid, original_ids: list[int]) -> list[Cause]:
    """Hands more and more steps to the graph. A step that moves the ids, for good, is at fault."""
    cuts = [-1, *hybrid.cuts()]
    results = [original_ids]
    for before, cut in itertools.pairwise(cuts):
        idle = before >= 0 and not hybrid.ops_between(before, cut) and not hybrid.steps_after(before, cut)
        results.append(results[-1] if idle else hybrid.finish(hybrid.pieces(cut), cut))
    last_agreement = max(place for place, ids in enumerate(results) if ids == original_ids)
    return [
        cause
        for place in range(last_agreement + 1, len(cuts))
        if results[place] != results[place - 1]
        for cause in _blame_layer(hybrid, cuts[place - 1], cuts[place], results[place - 1])
    ]


def _blame_layer(hybrid: Hybrid, before: int, cut: int, expected_ids: Any) -> list[Cause]:
    ops = hybrid.ops_between(before, cut)
    runs = {op: _run_as_met(hybrid, op, cut) for op in ops}
    verdicts = {op: hybrid.lab.judge(run) for op, run in runs.items()}
    sound = [op for op in ops if verdicts[op].status in ("agrees", "deviates")]

    def result(by_meaning: list[Op]) -> Any:
        return hybrid.finish(hybrid.pieces(cut, by_meaning), cut)

    causes = [
        hybrid.lab.cpp_cause(runs[op], verdicts[op])
        for place, op in enumerate(sound)
        if verdicts[op].status == "deviates" and result(sound[place:]) != result(sound[place + 1 :])
    ]
    if result(sound) == expected_ids:
        return causes
    if before < 0:
        python = [_blame_added_tokens(hybrid, ops, sound)]
    else:
        refused = [hybrid.lab.pattern(op) for op in ops if verdicts[op].status == "invalid"]
        python = blame_python(Parting(hybrid, before, cut, expected_ids, hybrid.pieces(cut, sound), refused))
    for cause in python:
        _admit(cause.finding, verdicts)
    return causes + python


def _run_as_met(hybrid: Hybrid, op: Op, cut: int) -> OpRun:
    """The op's run in this hybrid, which is its run in the graph unless the converter reordered steps."""
    given = hybrid.pieces(cut, before=op)
    if given == hybrid.pieces(len(hybrid.slots), before=op):
        return hybrid.runs[op]
    fed = write_strings(given, len(op.fed))
    return OpRun(op, op.with_constants(fed), hybrid.lab.ops.runner.run_op(op, fed))


def _admit(finding: Finding, verdicts: dict[Op, Verdict]) -> None:
    for op, verdict in verdicts.items():
        if verdict.status == "invalid":
            finding.why += f" {op.type} cannot work as built: {verdict.reason}."
        elif verdict.status == "unknown":
            finding.evidence = "inferred"
            finding.why += f" The layer is a guess: {op.type} could not be checked, as {verdict.reason}."
            if finding.stage == "normalization":  # The rule of thumb decides only where no experiment can.
                finding.location, finding.fix_kind = "cpp", "operation"


def _blame_added_tokens(hybrid: Hybrid, ops: list[Op], sound: list[Op]) -> Cause:
    lab, stages = hybrid.lab, hybrid.stages
    wanted, got = stages.segments(hybrid.text)[0], hybrid.segments(hybrid.pieces(0, sound), 0)
    values = contrast(plain(wanted), plain(got))
    found = [[text for text, added in side if added] for side in (wanted, got)]
    values = values if values[0] != values[1] else (show(found[0]), show(found[1]))
    disputed = [text for text in found[0] + found[1] if found[0].count(text) != found[1].count(text)]
    token = next((stages.added[text] for text in disputed + found[0] if text in stages.added), None)
    flags = [flag for flag in ("normalized", "single_word", "lstrip", "rstrip") if getattr(token, flag, False)]
    why = f"The original splits out added tokens as {values[0]}"
    if token:
        why += f"; {quote(token.content)} has {', '.join(f'{flag}=true' for flag in flags) or 'no flag set'}"
    if not ops:
        source = converter.source_of(converter.parser_class().parse)
        why += ". The graph has no op that looks for them."
        finding = Finding("special_tokens", "python", "proven", why, hf_type="AddedToken", source=source)
        finding.expected, finding.actual, finding.fix_kind = *values, "missing_handler"
        return lab.cause(finding, "no op")
    why += f". The pattern of {ops[0].type}, searched in the raw text, asks for {values[1]}."
    origin = lab.origin(ops[0])
    held = (
        [(each.text, each.strip_left, each.strip_right) for each in origin.step.fields.get("special_tokens", ())]
        if origin.step
        else []
    )
    cause = lab.python_cause(ops[0], why, values, "+".join(flags) or "plain")
    finding = cause.finding
    finding.hf_type = "AddedToken"
    step_knew = token and (token.content, token.lstrip, token.rstrip) in held
    if step_knew and not token.single_word and not (token.normalized and stages.steps["normalizer"]):  # type: ignore[union-attr]
        finding.why += f" The step holds the token correctly, yet built {show(lab.pattern(ops[0]))}."
        finding.source, finding.related_sources = origin.builder, [*filter(None, [finding.source])]
    return cause
