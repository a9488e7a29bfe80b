"""Traces a difference in the encoded outputs to its stages."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..engine.ops import Failure, OpRun
from ..meanings.base import InvalidParameters, NoMeaning
from ..meanings.sentencepiece_ops import SentencepieceTokenizer
from ..original import Encoded, attempt
from ..records import Case, Stage
from . import kinds
from .fault import Doubt, Fault, Ids, prove
from .front import blame_front
from .hybrid import Hybrid
from .model import blame_model
from .ops import deviation, deviations_that_matter
from .post_processing import blame_post_processing
from .tracer import Tracer


def blame_encoding(tracer: Tracer, case: Case, runs: list[OpRun], expected: Encoded, actual: Encoded) -> list[Fault]:
    model = model_place(tracer, runs)
    if tracer.bench.options.batch or tracer.bench.options.pair:
        front = runs[: 0 if model is None else model + 1]
        faults = _blame_front_of_several(tracer, case, front)
        return faults or blame_post_processing(tracer, runs[len(front) :], expected, actual)
    text = case.texts[-1]
    ids = original_ids(tracer, text)
    if model is None or isinstance(ids, Failure):
        return []
    got = tracer.ops.judge(runs[model]).got
    if got == [ids] or expected["input_ids"] == actual.get("input_ids"):
        return blame_post_processing(tracer, runs[model + 1 :], expected, actual)
    hybrid = hybrid_of(tracer, text, runs, ids)
    if not hybrid or not got:
        return _blame_whole(tracer, text, runs[: model + 1], expected, actual, ids)
    faults = blame_front(hybrid, ids) + blame_model(hybrid, runs[model])
    tracer.bench.original.encode_each([text], tracer.bench.options)  # Leaves this call's settings on the backend.
    after = attempt(lambda: hybrid.stages.post_process(got[0], bool(tracer.bench.options.add_special_tokens)))
    if not isinstance(after, Failure) and set(expected) <= set(after):
        faults += blame_post_processing(tracer, runs[model + 1 :], {name: [after[name]] for name in expected}, actual)
    return faults


def model_place(tracer: Tracer, runs: Sequence[OpRun]) -> int | None:
    return next((place for place, run in enumerate(runs) if tracer.stage(run.op) == "model"), None)


def original_ids(tracer: Tracer, text: str) -> list[int] | Failure:
    """The ids that the original's model gives, before anything is added or cut."""
    bare = dataclasses.replace(
        tracer.bench.options, add_special_tokens=False, truncation=False, use_max_padding=False, batch=False, pair=False
    )
    encoded = tracer.bench.original.encode_each([text], bare)[0]
    return encoded if isinstance(encoded, Failure) else encoded["input_ids"][0]


def hybrid_of(tracer: Tracer, text: str, runs: list[OpRun], ids: list[int]) -> Hybrid | None:
    """None unless the graph was built step by step, and the original's steps, run by us, give its own ids."""
    stages, model = tracer.stages, model_place(tracer, runs)
    if not stages or model is None or tracer.bench.graphs.provenance.path != "fast":
        return None
    if attempt(lambda: stages.ids(stages.words(text))) != ids:
        return None
    hybrid = attempt(lambda: Hybrid(tracer, text, runs[:model], runs[model].op))
    return None if isinstance(hybrid, Failure) else hybrid


def _blame_front_of_several(tracer: Tracer, case: Case, front: list[OpRun]) -> list[Fault]:
    """For a batch or a pair. Where each text is right alone, an op matters only if it deviates here and not there."""
    graph, singly = tracer.bench.graphs.encoder, tracer.bench.with_options(batch=False, pair=False)
    assert graph
    alone = {text: graph.inside(singly.feed(Case((text,)))) for text in case.texts} if front else {}
    for text, runs in alone.items():
        # Truncation can hide a difference when a text is called plainly that shows here.
        ids, model = original_ids(tracer, text), runs[len(front) - 1]
        differs = isinstance(ids, list) and tracer.ops.judge(model).got != [ids]
        if differs and isinstance(ids, list) and (hybrid := hybrid_of(tracer, text, runs, ids)):
            return blame_front(hybrid, ids) + blame_model(hybrid, model)
    for run in front:
        verdict = tracer.ops.judge(run)
        its_runs = (each for runs in alone.values() for each in runs if each.op is run.op)
        if verdict.status == "deviates" and all(tracer.ops.judge(each).status != "deviates" for each in its_runs):
            return [deviation(tracer, run, verdict)]
    return []


def _blame_whole(
    tracer: Tracer, text: str, runs: list[OpRun], expected: Encoded, actual: Encoded, ids: list[int]
) -> list[Fault]:
    """For an original whose stages cannot be seen: the layer is still tested, but the stage is read off the ids."""
    model = runs[-1].op
    wanted, got = expected["input_ids"][0], actual.get("input_ids", [[]])[0]
    values = (Ids(wanted), Ids(got))
    try:
        deviations, meant = deviations_that_matter(tracer, runs, lambda rows: rows[0])
    except (NoMeaning, InvalidParameters) as error:
        site, kind = tracer.python_site(model, tested=False), kinds.Unexplained("input_ids")
        fault = tracer.fault(("python", tracer.stage(model)), kind, site, (model.type, "unknown"), values, None)
        return [fault.doubted(Doubt("no_meaning", detail=str(error)))]
    adds_the_frame = isinstance(tracer.ops.meaning(model), SentencepieceTokenizer)
    right = (wanted, wanted[::-1]) if adds_the_frame else (ids,)
    if mending := [fault for fault, mended in deviations if mended in right]:
        return mending
    stage, sign = _stage_from_ids(tracer, text, wanted, got)
    op = model
    for run in runs[:-1]:
        if tracer.stage(run.op) == "normalization" and (verdict := tracer.ops.judge(run)).given != verdict.got:
            stage, sign, op = "normalization", "op_changes_text", run.op
    proof = None if meant in right else prove("meanings_against_original", meant, right[0])
    site = tracer.python_site(op, tested=False)
    fault = tracer.fault(("python", stage), kinds.WrongOverall(sign), site, (op.type,), values, proof)
    return [fault.doubted(Doubt("op_also_deviates")) if deviations else fault]


def _stage_from_ids(tracer: Tracer, text: str, wanted: list[int], got: list[int]) -> tuple[Stage, Any]:
    tokenizer = tracer.bench.original.tokenizer
    added = tokenizer.added_tokens_decoder
    if any(token.content in text for token in added.values()):
        return "special_tokens", "added_token"
    frame = set(added) - {tokenizer.unk_token_id}
    if [index for index in wanted if index not in frame] == [index for index in got if index not in frame]:
        return "post_processing", "frame"
    return "model", "tokens"
