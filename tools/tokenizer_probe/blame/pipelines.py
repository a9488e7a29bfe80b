"""Explains what a real pipeline gets wrong: the length at which it cuts, the tokenizer beneath it, or its own doing."""

from __future__ import annotations

import dataclasses
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.pipeline import WITH_AN_IMAGE, PipelineBench
from ..bench.session import Session
from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..exports import GENERATION_FILE
from ..records import Case
from ..templates.requests import as_case, chat_in
from . import kinds
from .elsewhere import Explain, fault_around
from .fault import Experiment, Fault, Proof, Site, prove
from .tracer import Tracer

_SENTENCE = "The heron waits by the weir until dusk. "
# A longer limit is taken on trust: a passage that long would cost seconds and gigabytes.
_LONGEST_PASSAGE = 9000
_LONGEST_PROMPT = 2000


def explain_pipeline(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    return blame_length(tracer, seen, explain, _explain_the_rest) or _explain_the_rest(tracer, seen, explain)


def blame_length(
    tracer: Tracer,
    seen: Observation,
    explain: Explain,
    explain_the_rest: Callable[[Tracer, Observation, Explain], list[Fault]],
) -> list[Fault]:
    """Empty unless the original gives other ids when it is cut where the export's pipeline cuts."""
    session, bench = tracer.session, tracer.bench
    if not seen.encoding or not seen.encoding.differing() or (cut := cut_length(session)) == _needed_length(bench):
        return []
    matched = bench.with_options(truncation=cut is not None, max_length=cut)
    again = matched.check(seen.case)
    if not again.encoding or again.original_failure or again.encoding.expected == seen.encoding.expected:
        return []
    kind = kinds.LengthLimit(cut, session.intent.max_length)
    fault = fault_around(tracer, "export", kind, ("length limit",), seen, ("matched_call", again))
    rest = explain_the_rest(Tracer(session, matched), again, explain) if again.differs else []
    return [dataclasses.replace(fault, stage="post_processing"), *rest]


def _needed_length(bench: Bench) -> int | None:
    return bench.options.max_length if bench.options.truncation else None


def _explain_the_rest(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    session, bench = tracer.session, cast(PipelineBench, tracer.bench)
    without: tuple[Experiment, Observation] | None = None
    for beneath, again in _beneath(session, bench, seen):
        if again.differs:
            return explain(beneath, again)
        without = ("direct_call", again)
    on_the_other = None
    if session.intent.task == "generate" and not bench.options.other_back_end:
        on_the_other = bench.with_options(other_back_end=True).check(seen.case)
    is_cured = bool(on_the_other and on_the_other.passes)
    if on_the_other and is_cured:
        without = ("other_back_end", on_the_other)
    way = _way_of(bench, seen.case)
    kind = kinds.PipelineDiffers(session.intent.pipeline or "", way, is_cured)
    return [fault_around(tracer, "genai", kind, ("pipeline", way), seen, without)]


def _way_of(bench: Bench, case: Case) -> str:
    if case.ids:
        return "stream"
    if bench.options.chat:
        return "image" if case == as_case(WITH_AN_IMAGE) else "chat"
    return "pair" if bench.options.pair else "batch" if bench.options.batch else "text"


def _beneath(session: Session, bench: PipelineBench, seen: Observation) -> Iterator[tuple[Bench, Observation]]:
    """The same call to GenAI's bare tokenizer. A chat is its prompt, and then the ids of that."""
    options = dataclasses.replace(bench.options, runtime="genai", other_back_end=False, streams=bool(seen.case.ids))
    case = seen.case
    if case == as_case(WITH_AN_IMAGE):
        return
    if options.chat:
        yield session.chat_bench(), session.chat_bench().check(case)
        case = Case((str(bench.prompt(chat_in(case))),))
        options = dataclasses.replace(options, chat=False, add_special_tokens=False)
    beneath = session.bench_with(options)
    again = beneath.check(case)
    yield beneath, again if case.ids else dataclasses.replace(again, decoding=None)


def long_case(session: Session, tokens: int) -> Case:
    """A text of about so many tokens, or a pair with one."""
    encoded = session.original.encode_together(
        [_SENTENCE * 8], session.options.changed({"truncation": False, "use_max_padding": False})
    )
    each = 10 if isinstance(encoded, Failure) else max(len(encoded["input_ids"][0]) // 8, 1)
    text = (_SENTENCE * max(tokens // each, 1)).strip()
    return Case(("Where is it?", text) if session.intent.task == "rerank" else (text,))


def passage_at_the_limit(session: Session) -> Case | None:
    """Past an encoder's limit, which must cut it; within a generator's, which must not."""
    limit, task = session.intent.max_length, session.intent.task
    if task == "generate":
        return long_case(session, min(limit or _LONGEST_PROMPT, _LONGEST_PROMPT) * 3 // 4)
    if task in ("embed", "rerank"):
        return long_case(session, min(2 * (limit or _LONGEST_PASSAGE) + 600, _LONGEST_PASSAGE))
    return None


def cut_length(session: Session) -> int | None:
    """The number of ids at which the pipeline cuts a long passage, if it does."""

    def measure() -> int | None:
        case = passage_at_the_limit(session)
        if case is None:
            return _needed_length(session.pipeline_bench())
        bench = session.pipeline_bench(pair=len(case.texts) == 2, truncation=False)
        encoding = bench.check(case).encoding
        if not encoding or isinstance(encoding.expected, Failure) or isinstance(encoding.actual, Failure):
            return _needed_length(session.pipeline_bench())
        whole, fed = (len(side["input_ids"][0]) for side in (encoding.expected, encoding.actual))
        # Another fault can change the length a little. Only a cut leaves it the same for a longer passage.
        longer = (
            bench.check(Case((*case.texts[:-1], f"{case.texts[-1]} {_SENTENCE}"))).encoding if fed < whole else None
        )
        is_cut = longer and not isinstance(longer.actual, Failure) and len(longer.actual["input_ids"][0]) == fed
        return fed if is_cut else None

    return session.remember("cut length", measure)


def starting_failure(session: Session) -> Failure | None:
    """What the pipeline says to the simplest input, if it does not take it."""

    def start() -> Failure | None:
        is_pair = session.intent.task == "rerank"
        return session.pipeline_bench(pair=is_pair).check(Case(("a", "b") if is_pair else ("a",))).graph_failure

    return session.remember("pipeline starts", start)


def why_no_pipeline(session: Session) -> str | None:
    """None if it can be run."""
    if not session.intent.pipeline or not session.saved or not session.export:
        return "there is no model that a pipeline of GenAI takes"
    failure = starting_failure(session)
    return f"it does not start with a stand-in for the model ({failure.message})" if failure else None


def blame_starting(tracer: Tracer) -> Iterator[Fault]:
    """Only if it starts once the export's graphs, its generation config or both are replaced. Otherwise it may be our
    stand-in."""
    session = tracer.session
    if not session.intent.pipeline or not session.export or not (failure := starting_failure(session)):
        return
    if (ours := session.in_our_runtime()) and not starting_failure(ours):
        return
    assert session.saved
    fresh = session.afresh()
    has_fresh_graphs = bool(fresh.bench().graphs.encoder)
    with_fresh_graphs = starting_failure(fresh) if has_fresh_graphs else failure
    if proof := prove("fresh_conversion", True, bool(with_fresh_graphs)):
        yield _of_the_graphs(tracer, failure, proof)
        return
    if not session.export.own(GENERATION_FILE):
        return
    by_default = _failure_by_default(session, session.saved)
    if proof := prove("file_left_out", True, bool(by_default)):
        yield _of_the_settings(tracer, failure, proof)
    elif has_fresh_graphs and by_default and with_fresh_graphs:
        # Each of two faults hides the other.
        fails_with_neither = bool(_failure_by_default(session, fresh.bench().graphs))
        if proof := prove("fresh_conversion", True, fails_with_neither):
            yield _of_the_graphs(tracer, by_default, proof)
        if proof := prove("file_left_out", True, fails_with_neither):
            yield _of_the_settings(tracer, with_fresh_graphs, proof)


def _of_the_graphs(tracer: Tracer, failure: Failure, proof: Proof) -> Fault:
    types = "i32" if "i32" in tracer.bench.graphs.interface.values() else None
    kind = kinds.PipelineRefuses(tracer.session.intent.pipeline or "", failure, types)
    return tracer.fault(("export", "conversion"), kind, Site(), ("pipeline",), ("ids", failure), proof)


def _of_the_settings(tracer: Tracer, failure: Failure, proof: Proof) -> Fault:
    kind = kinds.GenaiCannotLoad(failure, tracer.session.genai.version, file=GENERATION_FILE)
    return tracer.fault(("export", "conversion"), kind, Site(), ("stop ids",), ("ids", failure), proof)


def _failure_by_default(session: Session, graphs: Graphs) -> Failure | None:
    """How the pipeline fails to start on these graphs without the export's generation config."""
    assert session.export
    with tempfile.TemporaryDirectory() as folder:
        for name in session.export.settings.keys() - {GENERATION_FILE}:
            shutil.copyfile(session.export.folder / name, Path(folder, name))
        export = dataclasses.replace(session.export, folder=Path(folder))
        return starting_failure(session.with_graphs(graphs, export))
