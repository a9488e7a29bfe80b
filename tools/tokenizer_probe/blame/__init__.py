"""Explains one failing input by experiment."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable

from ..graph.ops import Failure, OpRun
from ..meanings import with_carried_bytes
from ..meanings.base import NoMeaning
from ..records import Case, Finding, Stage
from ..sides.bench import TEXT_OUTPUT, Bench, Comparison, Outcome
from ..sides.export import ExportBench
from ..sides.genai import GenaiBench
from ..sides.original import Encoded, Referenced
from ..sides.session import Session
from .decoding import blame_decoding
from .elsewhere import blame_export, blame_usage, cause_elsewhere, first_values, strays_from
from .encoding import blame_encoding
from .failures import blame_graph_failure, blame_memory, blame_original, blame_unsound_output
from .lab import Cause, Lab
from .skew import name_skew

UNEXPLAINED = "unexplained"


def explain(session: Session, bench: Bench, outcome: Outcome, skew: bool = True) -> list[Cause]:
    """Every cause of a failure that the user can see; none if the two sides agree."""
    lab = Lab(session, bench)
    if failure := outcome.original_failure:
        decoding = not (outcome.encoding and isinstance(outcome.encoding.expected, Failure))
        return [blame_original(lab, failure, decoding)]
    if outcome.passes:
        return []
    if isinstance(bench, ExportBench):
        causes = _explain_export(lab, outcome)
    elif isinstance(bench, GenaiBench):
        causes = _explain_genai(lab, outcome)
    elif isinstance(bench.original, Referenced):
        causes = _explain_wrapped(lab, bench.original, outcome)
    else:
        causes = _explain_graph(lab, outcome)
        if skew and len(outcome.case.texts) == 1:

            def causes_of(text: str) -> list[Cause]:
                return explain(session, bench, bench.check(Case((text,))), skew=False)

            name_skew(lab, causes, outcome.case.texts[0], causes_of)
    return list({cause.key: cause for cause in causes}.values())


def _explain_graph(lab: Lab, outcome: Outcome) -> list[Cause]:
    causes: list[Cause] = []
    halves: list[tuple[Comparison | None, Callable[[Lab, Outcome, Encoded, Encoded], list[Cause]], Stage]] = [
        (outcome.encoding, _explain_encoding, "conversion"),
        (outcome.decoding, _explain_decoding, "decoding"),
    ]
    for comparison, explain_half, stage in halves:
        if not comparison or not comparison.differing():
            continue
        assert not isinstance(comparison.expected, Failure)
        found = []
        with contextlib.suppress(NoMeaning):
            if isinstance(comparison.actual, Failure):
                found = blame_graph_failure(lab, _inside(lab, outcome, stage, fails=True), comparison.actual, stage)
            else:
                found = explain_half(lab, outcome, comparison.expected, comparison.actual)
        causes += found or [_unexplained(lab, Outcome(outcome.case, comparison), stage)]
    return causes


def _inside(lab: Lab, outcome: Outcome, stage: Stage, fails: bool = False) -> list[OpRun]:
    graphs, decoding = lab.bench.graphs, stage == "decoding"
    graph = graphs.decoder if decoding else graphs.encoder
    feed = [[list(outcome.decoded_ids)]] if decoding else lab.bench.feed(outcome.case)
    assert graph
    return with_carried_bytes(graph.inside(feed, fails))


def _explain_encoding(lab: Lab, outcome: Outcome, expected: Encoded, actual: Encoded) -> list[Cause]:
    runs = _inside(lab, outcome, "conversion")
    if causes := blame_unsound_output(lab, runs):
        return causes
    dense = next((run.outputs for run in runs if run.op.type == "RaggedToDense"), None)
    # The copy that we read inside has a memory of its own, so it may not have done what the shipped graph did.
    if lab.bench.remembers and isinstance(dense, list) and dense[0].tolist() != actual.get("input_ids"):
        lab.bench.forget()
        afresh = lab.bench.check(Case(outcome.case.texts[-1:]) if lab.bench.in_turn else outcome.case).encoding
        if afresh and afresh.actual != actual:
            return [blame_memory(lab, runs, afresh.actual, actual)]
        runs = _inside(lab, outcome, "conversion")
    if runs and isinstance(failure := runs[-1].outputs, Failure):
        return blame_graph_failure(lab, runs, failure, "conversion")
    return blame_encoding(lab, outcome.case, runs, expected, actual)


def _explain_decoding(lab: Lab, outcome: Outcome, expected: Encoded, actual: Encoded) -> list[Cause]:
    runs = _inside(lab, outcome, "decoding")
    if not runs or isinstance(runs[-1].outputs, Failure):
        return []
    return blame_decoding(lab, list(outcome.decoded_ids), runs, expected[TEXT_OUTPUT], actual[TEXT_OUTPUT])


def _unexplained(lab: Lab, outcome: Outcome, stage: Stage) -> Cause:
    name, expected, actual = first_values(outcome)
    why = f"The sides give different {name}, but no experiment could name the step. The layer is a guess."
    return lab.cause(Finding(stage, "python", "inferred", why, expected=expected, actual=actual), UNEXPLAINED)


def _explain_export(lab: Lab, outcome: Outcome) -> list[Cause]:
    causes, own_flags = blame_usage(lab, outcome)
    export = lab.bench.with_options(**own_flags)
    outcome = export.check(outcome.case) if own_flags else outcome
    if not outcome.differs:
        return causes
    has_decoder = export.graphs.decoder is not None
    fresh = lab.session.converted(dataclasses.replace(export.options, with_detokenizer=has_decoder))
    if not fresh.graphs.encoder or (outcome.case.ids and not fresh.graphs.decoder):
        why = "The export differs, and this converter cannot make a fresh one to compare it with, so it may be stale."
        cause = cause_elsewhere(lab, outcome, "export", why, "no fresh conversion")
        cause.finding.evidence = "inferred"
        return [*causes, cause]
    again = fresh.check(outcome.case)
    if strays_from(outcome, again):
        causes.append(blame_export(Lab(lab.session, export), outcome, fresh.graphs, again.passes))
    return causes + explain(lab.session, fresh, again)


def _explain_genai(lab: Lab, outcome: Outcome) -> list[Cause]:
    options = lab.bench.options
    if options.genai != "chat":
        direct = lab.session.converted(dataclasses.replace(options, genai=None))
        if direct.graphs.encoder and (again := direct.check(outcome.case)).differs:
            return explain(lab.session, direct, again)
    why = (
        "openvino_genai renders the chat template differently from transformers. No graph takes part in that."
        if options.genai == "chat"
        else (
            "The converted graph matches the original when it is called directly, and differs only through "
            "openvino_genai."
        )
    )
    way = "chat" if options.genai == "chat" else "pair" if options.pair else "batch" if options.batch else "text"
    return [cause_elsewhere(lab, outcome, "genai", why, way)]


def _explain_wrapped(lab: Lab, original: Referenced, outcome: Outcome) -> list[Cause]:
    """The converter is answerable only for the tokenizer that it was given."""
    given = dataclasses.replace(lab.bench, original=original.wrapper)
    again = given.check(outcome.case)
    causes = explain(lab.session, given, again) if again.differs else []
    for cause in causes:
        cause.bench = lab.bench
    pairs = [(outcome.encoding, again.encoding), (outcome.decoding, again.decoding)]
    if not causes or any(
        ours and theirs and ours.differing() and ours.expected != theirs.expected
        for ours, theirs in pairs[: 1 if outcome.decoded_ids != again.decoded_ids else 2]
    ):
        why = (
            f"The transformers tokenizer that we must build in order to convert already differs from "
            f"{original.reference.name} here, so this is not the converter's doing. {original.reference.wrapping}"
        )
        causes.append(cause_elsewhere(lab, outcome, "original", why, "wrapping"))
    return causes
