"""Blames truncation, added tokens, type ids and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import converter
from ..bench.observation import Comparison
from ..engine.ops import OpRun
from ..meanings import Verdict
from ..original import Encoded
from ..original.stages import HfStep
from . import kinds
from .fault import Fault, Site, prove
from .ops import deviation, unchecked
from .tracer import Tracer, known

_OP_OF_PART = {"padding": "RaggedToDense", "truncation": "Truncate", "template": "CombineSegments"}


def blame_post_processing(tracer: Tracer, runs: Sequence[OpRun], expected: Encoded, actual: Encoded) -> list[Fault]:
    """`runs` are those after the model; `expected` is what the original makes of the ids that they were given."""
    differing = Comparison(expected, actual).differing()
    faults = [_missing_output(tracer, name, actual) for name in differing if name not in actual]
    name = next((name for name in differing if name in actual), None)
    if name is None:
        return faults
    judged = [(run, tracer.ops.judge(run)) for run in runs]
    for run, verdict in judged:
        if verdict.status == "deviates":
            return [*faults, deviation(tracer, run, verdict)]
    return [*faults, _blame_python(tracer, judged, name, expected, actual).doubted(*unchecked(judged))]


def _blame_python(
    tracer: Tracer, judged: list[tuple[OpRun, Verdict]], name: str, expected: Encoded, actual: Encoded
) -> Fault:
    part = _part(tracer, judged, name, _unpadded(expected), _unpadded(actual))
    kind: kinds.Kind = kinds.WrongPostProcessing(part, name)
    parser = converter.method_source("post_processor")
    site, identity = Site(places=known([_builder_of(tracer, part), parser])), (part, name)
    for run, verdict in judged:
        if run.op.type == _OP_OF_PART[part]:
            site, identity = tracer.python_site(run.op, tested=False), (run.op.type, part, name)  # type: ignore[assignment]
            kind = kinds.UnusableParameters(verdict.reason) if verdict.status == "invalid" else kind
            break
    if part == "template" and (dropped := _dropped_processor(tracer)):
        has_handler = dropped.type in converter.handlers("post_processor")
        kind = kinds.StepDropped(dropped) if has_handler else kinds.NoHandler(dropped)
        site = Site(dropped.type, site.op, site.parameters, known([parser, *site.places[:1]]))
    values = (expected[name], actual[name])
    proof = prove("meanings_against_original", actual[name], expected[name])
    return tracer.fault(("python", "post_processing"), kind, site, identity, values, proof)


def _builder_of(tracer: Tracer, part: str) -> Any:
    """For a part that the converter builds from standard ops."""
    steps = [step for step in tracer.bench.graphs.provenance.steps if step.name.lower().startswith(part)]
    return steps[0].frames[0] if steps and steps[0].frames else None


def _part(tracer: Tracer, judged: list[tuple[OpRun, Verdict]], name: str, wanted: Encoded, got: Encoded) -> Any:
    if wanted.get(name) == got.get(name) or name == "attention_mask":
        return "padding"
    # Whether either side was cut short tells a wrong limit from a wrong template.
    cut = [each for run, each in judged if run.op.type == "Truncate" and each.given and each.given[0][0] != each.got]
    is_full = max(map(len, wanted["input_ids"])) >= tracer.bench.original.tokenizer.model_max_length
    is_limited = tracer.bench.options.truncation and (cut or is_full)
    if is_limited and name == "input_ids" and _added(tracer, wanted) == _added(tracer, got):
        return "truncation"
    return "template"


def _unpadded(outputs: Encoded) -> Encoded:
    masks = outputs.get("attention_mask")
    if not masks:
        return outputs

    def kept(row: list[int], mask: list[int]) -> list[int]:
        return [value for value, keeps in zip(row, mask, strict=False) if keeps]

    return {name: list(map(kept, rows, masks)) for name, rows in outputs.items()}


def _added(tracer: Tracer, outputs: Encoded) -> list[list[int]]:
    tokenizer = tracer.bench.original.tokenizer
    special = set(tokenizer.added_tokens_decoder) - {tokenizer.unk_token_id}
    return [[index for index in row if index in special] for row in outputs.get("input_ids", [])]


def _dropped_processor(tracer: Tracer) -> HfStep | None:
    recorded = tracer.bench.graphs.provenance.steps
    if not tracer.stages or not recorded:
        return None
    converted = {key for step in recorded for key in step.hf_steps}
    # ByteLevel only trims offsets here, so it needs no op.
    steps = [step for step in tracer.stages.steps["post_processor"] if step.type != "ByteLevel"]
    return next((step for step in steps if step.key not in converted), None)


def _missing_output(tracer: Tracer, name: str, actual: Encoded) -> Fault:
    functions = vars(converter.module("hf_parser"))
    prefix = f"convert_{tracer.bench.graphs.provenance.path}_"
    makers = [converter.source_of(value) for key, value in functions.items() if key.startswith(prefix)]
    site = Site(places=known([*makers[:1], converter.method_source("post_processor")]))
    proof = prove("outputs_listed", name in actual, True)
    where: Any = ("python", "post_processing")
    return tracer.fault(where, kinds.MissingOutput(name), site, ("missing output", name), (name, None), proof)
