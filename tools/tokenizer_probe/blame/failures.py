"""Blames an op that throws, crashes, hangs or remembers, and an original that fails."""

from __future__ import annotations

from collections.abc import Sequence

from ..graph.ops import Failure, OpRun
from ..meanings.base import NoMeaning
from ..meanings.layouts import are_sound
from ..records import Finding, Stage
from ..sides.original import Encoded
from ..wording import contrast, show
from .lab import Cause, Lab, cpp_source, plain

_VERBS = {"exception": "threw", "crash": "crashed", "hang": "hung"}


def blame_graph_failure(lab: Lab, runs: Sequence[OpRun], failure: Failure, stage: Stage) -> list[Cause]:
    happened = f"{_VERBS[failure.symptom]}: {failure.message}"
    for cause in blame_unsound_output(lab, runs):
        cause.finding.why += (
            f" Given those, {runs[-1].op.type if isinstance(runs[-1].outputs, Failure) else 'the graph'} {happened}"
        )
        if failure.symptom != "exception":
            cause.finding.symptom, cause.finding.cause = failure.symptom, f"{cause.key}/{failure.symptom}"
        return [cause]
    for run in runs:
        if (verdict := lab.judge(run)).status == "invalid":
            why = f"The graph {happened}. {run.op.type} cannot work as built: {verdict.reason}."
            cause = lab.python_cause(run.op, why, ("a result", happened), failure.symptom)
            cause.finding.symptom = failure.symptom
            # A later op's failure may have another cause.
            cause.finding.evidence = "proven" if run is runs[-1] else "inferred"
            return [cause]
    if not runs or not isinstance(runs[-1].outputs, Failure):
        why = f"The graph {happened}. No op does so when the graph is cut after it, so none can be named."
        finding = Finding(stage, "cpp", "inferred", why, actual=happened, symptom=failure.symptom, fix_kind="operation")
        return [lab.cause(finding, failure.symptom), *_strayed(lab, runs)]
    run = runs[-1]
    verdict = lab.judge(run)
    proven = verdict.status == "deviates"
    expected = show(plain(verdict.wanted)) if proven else "a result"
    why = f"Given {show(plain(verdict.given))}, {lab.describe(run.op)} {happened}. "
    why += f"Its parameters ask for {expected}." if proven else f"The layer is a guess, as {verdict.reason}."
    finding = Finding(lab.stage(run.op), "cpp", "proven" if proven else "inferred", why)
    finding.hf_type, finding.ov_op, finding.fix_kind = lab.hf_type(run.op), run.op.type, "operation"
    finding.expected, finding.actual = expected, happened
    finding.source = cpp_source(run.op.type)
    cause = lab.cause(finding, run.op.type, lab.ordinal(run.op), failure.symptom, op=run.op, run=run)
    cause.finding.symptom = failure.symptom
    return [cause, *_strayed(lab, runs[:-1])]


def _strayed(lab: Lab, runs: Sequence[OpRun]) -> list[Cause]:
    """An op before the failure that was already wrong may have fed it."""
    judged = ((run, lab.judge(run)) for run in runs)
    causes = [lab.cpp_cause(run, verdict) for run, verdict in judged if verdict.status == "deviates"][:1]
    for cause in causes:
        cause.finding.evidence = "inferred"
        cause.finding.why += " A later op then failed on this output."
    return causes


def blame_unsound_output(lab: Lab, runs: Sequence[OpRun]) -> list[Cause]:
    """Nothing that follows an op with overlapping or stray offsets can be believed, so only that op is blamed."""
    for run in runs:
        splits = run.op.type in ("RegexSplit", "SpecialTokensSplit") and not isinstance(run.outputs, Failure)
        if splits and not are_sound(run.outputs):  # type: ignore[arg-type]
            lab.session.runner.memory_damaged = True
            verdict = lab.judge(run)
            if verdict.status != "deviates":
                raise NoMeaning(verdict.reason)
            cause = lab.cpp_cause(run, verdict)
            cause.finding.why += " Its pieces overlap or stray outside the text, which can damage memory."
            return [cause]
    return []


def blame_memory(lab: Lab, runs: Sequence[OpRun], afresh: Encoded | Failure, actual: Encoded) -> Cause:
    """One graph gave two results for one input, which no parameter asks for."""
    op = next(run.op for run in runs if not (meaning := lab.ops.meaning(run.op)) or meaning.remembers)
    first = afresh.message if isinstance(afresh, Failure) else afresh.get("input_ids")
    values = contrast(plain(first), plain(actual.get("input_ids")))
    why = (
        f"A freshly compiled graph gives {values[0]}, and after earlier input it gives {values[1]}: {op.type} "
        "keeps state."
    )
    finding = Finding(lab.stage(op), "cpp", "proven" if lab.ops.meaning(op) else "inferred", why)
    finding.hf_type, finding.ov_op, finding.fix_kind = lab.hf_type(op), op.type, "operation"
    finding.expected, finding.actual, finding.source = *values, cpp_source(op.type)
    return lab.cause(finding, op.type, "memory", op=op)


def blame_original(lab: Lab, failure: Failure, decoding: bool) -> Cause:
    happened = f"{_VERBS[failure.symptom]}: {failure.message}"
    why = f"The original tokenizer itself {happened}. There is nothing to compare the graph with on this input."
    stage: Stage = "decoding" if decoding else "conversion"
    finding = Finding(stage, "original", "proven", why, expected=happened, symptom=failure.symptom)
    return lab.cause(finding, failure.symptom)
