"""Traces a difference in the encoded outputs to its stages."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..graph.ops import Failure, OpRun
from ..meanings.base import InvalidParameters, NoMeaning
from ..meanings.sentencepiece_ops import SentencepieceTokenizer
from ..records import Case, Stage
from ..sides.bench import Comparison
from ..sides.original import Encoded, attempt
from ..wording import contrast, quote
from .front import blame_front
from .hybrid import Hybrid
from .lab import Cause, Lab
from .model import blame_model, named
from .post_processing import blame_post_processing


def blame_encoding(lab: Lab, case: Case, runs: list[OpRun], expected: Encoded, actual: Encoded) -> list[Cause]:
    model = model_place(lab, runs)
    if lab.bench.options.batch or lab.bench.options.pair:
        return _blame_way_of_calling(lab, case, runs, model, expected, actual)
    if model is None:
        return []
    text, got = case.texts[-1], lab.judge(runs[model]).got
    ids = original_ids(lab, text)
    if isinstance(ids, Failure):
        return []
    if got == [ids] or expected["input_ids"] == actual.get("input_ids"):
        return blame_post_processing(lab, runs[model + 1 :], expected, actual)
    hybrid = hybrid_of(lab, text, runs, ids)
    if not hybrid or not got:
        return _blame_whole(lab, text, runs[: model + 1], expected, actual, ids)
    causes = blame_front(hybrid, ids) + blame_model(hybrid, runs[model])
    lab.bench.original.encode_each([text], lab.bench.options)  # Leaves this call's settings on the backend.
    after = attempt(lambda: hybrid.stages.post_process(got[0], bool(lab.bench.options.add_special_tokens)))
    if not isinstance(after, Failure) and set(expected) <= set(after):
        causes += blame_post_processing(lab, runs[model + 1 :], {name: [after[name]] for name in expected}, actual)
    return causes


def model_place(lab: Lab, runs: Sequence[OpRun]) -> int | None:
    return next((place for place, run in enumerate(runs) if lab.stage(run.op) == "model"), None)


def original_ids(lab: Lab, text: str) -> list[int] | Failure:
    """The ids that the original's model gives, before anything is added or cut."""
    bare = dataclasses.replace(
        lab.bench.options, add_special_tokens=False, truncation=False, use_max_padding=False, batch=False, pair=False
    )
    encoded = lab.bench.original.encode_each([text], bare)[0]
    return encoded if isinstance(encoded, Failure) else encoded["input_ids"][0]


def hybrid_of(lab: Lab, text: str, runs: list[OpRun], ids: list[int]) -> Hybrid | None:
    """None unless the graph was built step by step, and the original's steps, run by us, give its own ids."""
    stages, model = lab.stages, model_place(lab, runs)
    if not stages or model is None or lab.bench.graphs.provenance.path != "fast":
        return None
    if attempt(lambda: stages.ids(stages.words(text))) != ids:
        return None
    hybrid = attempt(lambda: Hybrid(lab, text, runs[:model], runs[model].op))
    return None if isinstance(hybrid, Failure) else hybrid


def _blame_way_of_calling(
    lab: Lab, case: Case, runs: list[OpRun], model: int | None, expected: Encoded, actual: Encoded
) -> list[Cause]:
    """Where each text is tokenized rightly alone, an op matters only if it deviates here and not there."""
    graph = lab.bench.graphs.encoder
    assert graph
    front = runs[: 0 if model is None else model + 1]
    alone = {
        text: graph.inside(lab.bench.with_options(batch=False, pair=False).feed(Case((text,)))) for text in case.texts
    }
    # Truncation can hide a difference when a text is called plainly that shows here.
    for text, its_runs in alone.items() if model is not None else ():
        ids = original_ids(lab, text)
        if (
            isinstance(ids, list)
            and lab.judge(its_runs[len(front) - 1]).got != [ids]
            and (hybrid := hybrid_of(lab, text, its_runs, ids))
        ):
            return blame_front(hybrid, ids) + blame_model(hybrid, its_runs[len(front) - 1])
    if deviating := [(run, verdict) for run in front if (verdict := lab.judge(run)).status == "deviates"]:
        harmless = {run.op for each in alone.values() for run in each if lab.judge(run).status == "deviates"}
        if causes := [lab.cpp_cause(run, verdict) for run, verdict in deviating if run.op not in harmless]:
            return causes[:1]
    return blame_post_processing(lab, runs[len(front) :], expected, actual)


def _blame_whole(
    lab: Lab, text: str, runs: list[OpRun], expected: Encoded, actual: Encoded, ids: list[int]
) -> list[Cause]:
    """For an original whose stages cannot be seen: the layer is still proven, but the stage is read off the ids."""
    model = runs[-1].op
    whole = isinstance(lab.ops.meaning(model), SentencepieceTokenizer)
    name = Comparison(expected, actual).differing()[0]
    wanted, got = expected["input_ids"][0], actual.get("input_ids", [[]])[0]
    values = contrast(named(lab, wanted), named(lab, got))
    try:
        deviations, meant = lab.deviations_that_matter(runs, lambda rows: rows[0])
    except (NoMeaning, InvalidParameters) as error:
        cause = lab.python_cause(model, f"The {name} differ. The layer is a guess: {error}.", values, "unknown")
        cause.finding.evidence = "inferred"
        return [cause]
    right = (wanted, wanted[::-1]) if whole else (ids,)
    if mending := [cause for cause, mended in deviations if mended in right]:
        return mending
    stage, reason = _stage_from_ids(lab, text, wanted, got)
    culprit = model
    for run in runs[:-1]:
        if lab.stage(run.op) == "normalization" and (verdict := lab.judge(run)).given != verdict.got:
            stage, culprit, reason = "normalization", run.op, f"{lab.describe(run.op)} changes the text."
    why = f"The original gives {values[0]}, and the graph {values[1]}. {reason} "
    why += (
        "An op also strays from its parameters, but mending it is not enough."
        if deviations
        else "Each op did as its parameters ask."
    )
    cause = lab.python_cause(culprit, why, values)
    cause.finding.stage = stage
    cause.finding.evidence = "inferred" if deviations or meant in right else "proven"
    return [lab.cause(cause.finding, culprit.type, op=culprit)]


def _stage_from_ids(lab: Lab, text: str, wanted: list[int], got: list[int]) -> tuple[Stage, str]:
    tokenizer = lab.bench.original.tokenizer
    added = tokenizer.added_tokens_decoder
    if inside := next((token.content for token in added.values() if token.content in text), None):
        return "special_tokens", f"The text holds the added token {quote(inside)}."
    frame = set(added) - {tokenizer.unk_token_id}
    if [index for index in wanted if index not in frame] == [index for index in got if index not in frame]:
        return "post_processing", "Only the tokens put around the text differ."
    return "model", "The tokens of the text itself differ."
