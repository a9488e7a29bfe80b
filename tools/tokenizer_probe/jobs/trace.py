"""One text through both sides, stage by stage."""

from __future__ import annotations

from ..blame import explain
from ..blame.conversion import blame_conversion
from ..blame.encoding import hybrid_of, original_ids
from ..blame.lab import Lab
from ..blame.model import named
from ..channel import Budget, running
from ..graph.ops import Failure
from ..records import Case, Stage, StageValues, Tracing
from ..records.jobs import Trace
from ..sides.bench import TEXT_OUTPUT, Bench, Comparison
from ..sides.original import Referenced, attempt
from ..sides.session import Session
from ..wording import first_difference

_FRONT: tuple[Stage, ...] = ("special_tokens", "normalization", "pre_tokenization")
_Side = dict[Stage, list[str]]


def run(session: Session, budget: Budget, job: Trace) -> Tracing:
    bench, text = session.bench(), job.text.rstrip("\0")
    wrapped = bench.original.wrapper if isinstance(bench.original, Referenced) else bench.original
    lab = Lab(session, Bench(wrapped, bench.graphs, bench.options))
    original: _Side = {}
    converted: _Side = {}
    notes = []
    with running("original", [text]):
        attempt(lambda: _original_front(lab, text, original))
    ids = original_ids(lab, text)
    if not isinstance(ids, Failure):
        original["model"] = named(lab, ids)
    causes = blame_conversion(lab, bench.graphs.breakdown) if bench.graphs.breakdown else []
    if bench.graphs.encoder:
        outcome = bench.check(Case((text,)))
        causes += explain(session, bench, outcome)
        _ends(lab, outcome.encoding, "post_processing", "input_ids", original, converted)
        _ends(lab, outcome.decoding, "decoding", TEXT_OUTPUT, original, converted)
        if not (outcome.encoding and isinstance(outcome.encoding.actual, Failure)) and not isinstance(ids, Failure):
            _converted_front(lab, text, ids, converted)
        if not set(_FRONT) <= set(converted) & set(original):
            notes.append("Stages that are missing on a side cannot be seen there: they are one op, or it failed.")
    stages = [
        StageValues(stage, original.get(stage), converted.get(stage))
        for stage in (*_FRONT, "model", "post_processing", "decoding")
        if stage in original or stage in converted
    ]
    for values in stages:
        if values.original is not None and values.converted is not None:
            values.first_difference = first_difference(values.original, values.converted)
    for cause in causes:
        cause.finding.texts = [] if cause.finding.symptom == "conversion_error" else [text]
    return Tracing(stages, [cause.finding for cause in causes], notes)


def _original_front(lab: Lab, text: str, side: _Side) -> None:
    if lab.stages:
        given, normalized = lab.stages.segments(text)
        side["special_tokens"], side["normalization"] = ([text for text, _ in each] for each in (given, normalized))
        side["pre_tokenization"] = [word for word, _ in lab.stages.words(text)]


def _converted_front(lab: Lab, text: str, ids: list[int], side: _Side) -> None:
    assert lab.bench.graphs.encoder
    runs = lab.bench.graphs.encoder.inside(lab.bench.feed(Case((text,))))
    model = next((run for run in runs if lab.stage(run.op) == "model"), None)
    if model and model is not runs[-1] and (got := lab.judge(model).got):
        side["model"] = named(lab, got[0])
    if hybrid := hybrid_of(lab, text, runs, ids):
        for stage in _FRONT:
            cut = max(place for place, slot in enumerate(hybrid.slots) if slot.stage == stage)
            side[stage] = [piece for piece, _ in hybrid.segments(hybrid.pieces(cut), cut)]


def _ends(
    lab: Lab, comparison: Comparison | None, stage: Stage, output: str, original: _Side, converted: _Side
) -> None:
    for values, side in ((comparison.expected, original), (comparison.actual, converted)) if comparison else ():
        if not isinstance(values, Failure):
            side[stage] = values[output] if output == TEXT_OUTPUT else named(lab, values[output][0])
