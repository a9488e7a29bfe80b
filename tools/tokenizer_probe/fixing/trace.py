"""One text through both sides, stage by stage."""

from __future__ import annotations

from .. import converter
from ..bench import Bench
from ..bench.observation import TEXT_OUTPUT, Comparison, Observation
from ..bench.session import Session
from ..blame import explain
from ..blame.conversion import blame_conversion
from ..blame.encoding import hybrid_of, original_ids
from ..blame.tracer import Tracer
from ..engine.ops import Failure, Unsupported
from ..findings import describe
from ..findings.chats import fill_in_notes
from ..findings.values import named
from ..original import Referenced, attempt
from ..records import Case, Note, ProbeError, Stage, StageValues, Tracing
from ..records.jobs import Trace
from ..search.chats import prompt_bench, why_no_chats
from ..search.trials import passable
from ..support.channel import Budget, running
from ..support.wording import first_difference
from ..templates.requests import chat_in

_FRONT: tuple[Stage, ...] = ("special_tokens", "normalization", "pre_tokenization")
_STAGES: tuple[Stage, ...] = (*_FRONT, "model", "post_processing", "decoding")
_Side = dict[Stage, list[str]]


def run(session: Session, budget: Budget, job: Trace) -> Tracing:
    return _trace_chat(session, job.case) if job.is_chat else _trace(session, job.case)


def _trace_chat(session: Session, case: Case) -> Tracing:
    """The two prompts, line by line; then the original's prompt as a text."""
    if why_not := why_no_chats(session):
        raise ProbeError(f"A chat cannot be traced, because {why_not.rstrip('.')}. Trace a finished prompt as `text`.")
    bench = session.chat_bench()
    _, expected, actual = bench.compare([chat_in(case)])[0]
    findings = [describe(session, fault, case) for fault in explain(session, bench, bench.check(case))]
    was_compared = not isinstance(actual, Unsupported)
    lines = [None if isinstance(side, Failure) else side.splitlines(keepends=True) for side in (expected, actual)]
    result = Tracing([_compared("conversion", *lines)], findings, was_compared, [*fill_in_notes(session)])
    if isinstance(expected, str):
        text, served = Case((passable(expected),)), prompt_bench(session)
        result.findings += [describe(session, fault, text) for fault in explain(session, served, served.check(text))]
        original, converted = _Side(), _Side()
        _ends(Tracer(session, served), served.check(text).encoding, "model", "input_ids", original, converted)
        result.stages.append(_compared("model", original.get("model"), converted.get("model")))
    return result


def _trace(session: Session, given: Case) -> Tracing:
    case = Case(tuple(map(passable, given.texts)), given.ids)
    bench = session.bench(pair=len(case.texts) == 2)
    wrapped = bench.original.wrapper if isinstance(bench.original, Referenced) else bench.original
    tracer = Tracer(session, Bench(wrapped, bench.graphs, bench.options))
    original: _Side = {}
    converted: _Side = {}
    findings = [describe(session, fault, Case()) for fault in blame_conversion(tracer)]
    seen = _observe(bench, case)
    if seen:
        findings += [describe(session, fault, case) for fault in explain(session, bench, seen)]
        _ends(tracer, seen.encoding, "post_processing", "input_ids", original, converted)
        _ends(tracer, seen.decoding, "decoding", TEXT_OUTPUT, original, converted)
    if case.ids:
        original["model"] = converted["model"] = named(wrapped, case.ids)
    for text in case.texts:
        _inner_stages(tracer, text, original, converted if seen and not seen.graph_failure else None)

    stages = [_compared(stage, original.get(stage), converted.get(stage)) for stage in _STAGES]
    is_whole = case.ids or not seen or set(_FRONT) <= set(converted) & set(original)
    notes = []
    if not is_whole:
        notes.append(
            Note.info("Stages that are missing on a side cannot be seen there: they are one op, or it failed.")
        )
    return Tracing(
        [each for each in stages if each.original is not None or each.converted is not None],
        findings,
        seen is not None,
        notes,
    )


def _observe(bench: Bench, case: Case) -> Observation | None:
    graphs = bench.graphs
    if case.ids and graphs.encoder and not graphs.decoder and not graphs.breakdown:
        raise ProbeError("There is no detokenizer to decode the ids with. Export one, or leave with_detokenizer on.")
    if bench.options.pair and not converter.can_pair():
        raise ProbeError("This release cannot convert for pairs. Trace each text alone, or pass a newer `venv`.")
    return bench.check(case) if (graphs.decoder if case.ids else graphs.encoder) else None


def _compared(stage: Stage, original: list[str] | None, converted: list[str] | None) -> StageValues:
    place = None if original is None or converted is None else first_difference(original, converted)
    return StageValues(stage, original, converted, place)


def _inner_stages(tracer: Tracer, text: str, original: _Side, converted: _Side | None) -> None:
    """The second text of a pair is added after the first."""
    theirs: _Side = {}
    ours: _Side = {}
    with running("original", [text]):
        attempt(lambda: _original_front(tracer, text, theirs))
    ids = original_ids(tracer, text)
    if not isinstance(ids, Failure):
        theirs["model"] = named(tracer.bench.original, ids)
        if converted is not None:
            _converted_front(Tracer(tracer.session, tracer.bench.with_options(pair=False)), text, ids, ours)
    for side, found in ((original, theirs), (converted if converted is not None else {}, ours)):
        for stage, values in found.items():
            side[stage] = side.get(stage, []) + values


def _original_front(tracer: Tracer, text: str, side: _Side) -> None:
    if tracer.stages:
        given, normalized = tracer.stages.segments(text)
        side["special_tokens"], side["normalization"] = ([text for text, _ in each] for each in (given, normalized))
        side["pre_tokenization"] = [word for word, _ in tracer.stages.words(text)]


def _converted_front(tracer: Tracer, text: str, ids: list[int], side: _Side) -> None:
    assert tracer.bench.graphs.encoder
    runs = tracer.bench.graphs.encoder.inside(tracer.bench.feed(Case((text,))))
    model = next((run for run in runs if tracer.stage(run.op) == "model"), None)
    if model and model is not runs[-1] and (got := tracer.ops.judge(model).got):
        side["model"] = named(tracer.bench.original, got[0])
    if hybrid := hybrid_of(tracer, text, runs, ids):
        for stage in _FRONT:
            cut = max(place for place, slot in enumerate(hybrid.slots) if slot.stage == stage)
            side[stage] = [piece for piece, _ in hybrid.segments(hybrid.pieces(cut), cut)]


def _ends(
    tracer: Tracer, comparison: Comparison | None, stage: Stage, output: str, original: _Side, converted: _Side
) -> None:
    for values, side in ((comparison.expected, original), (comparison.actual, converted)) if comparison else ():
        if not isinstance(values, Failure):
            side[stage] = values[output] if output == TEXT_OUTPUT else named(tracer.bench.original, values[output][0])
