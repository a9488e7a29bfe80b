"""Blames a conversion that fails, or whose graph does not compile."""

from __future__ import annotations

import dataclasses

from .. import converter
from ..converter.conversion import Breakdown
from ..engine.ops import Op
from ..original.stages import HfStep
from ..records import Source, Stage
from . import kinds
from .altered_copies import breakdown_after, candidates
from .fault import Fault, Proof, Site, prove
from .kinds import Change
from .tracer import Tracer, known


def blame_conversion(tracer: Tracer) -> list[Fault]:
    """The cause of the breakdown, if there is one, then every other step that would have stopped the converter."""
    breakdown = tracer.bench.graphs.breakdown
    if breakdown is None:
        return []
    return tracer.session.remember(("conversion faults", tracer.bench.options), lambda: _blame(tracer, breakdown))


def has_handler(step: HfStep) -> bool:
    return converter.handler_source(step.section, step.type) is not None


def refuses_the_class(tracer: Tracer, breakdown: Breakdown) -> bool:
    return not breakdown.stage and not tracer.bench.graphs.provenance.path and "not supported" in breakdown.message


def _blame(tracer: Tracer, breakdown: Breakdown) -> list[Fault]:
    if refuses_the_class(tracer, breakdown):
        tokenizer = tracer.bench.original.tokenizer
        name = type(tokenizer).__name__
        held = [key for key, value in vars(tokenizer).items() if type(value).__module__.startswith("tiktoken.")]
        recogniser = getattr(converter.module("hf_parser"), "is_tiktoken_model", None) if held else None
        site = Site(
            name, places=known([recogniser and converter.source_of(recogniser), *breakdown.frames[:1]]), tested=True
        )
        refused = kinds.ClassRefused(name, breakdown, held[0] if recogniser else None)
        proof = prove("no_path", tracer.bench.graphs.provenance.path, "a path")
        return [_fault(tracer, "conversion", refused, site, ("class",), breakdown, proof)]
    if breakdown.lacks_second_input:
        site, kind = Site(places=known(breakdown.frames)), kinds.SecondInputMissing(breakdown)
        proof = Proof("inputs_listed", "one input", "two inputs")
        return [_fault(tracer, "post_processing", kind, site, ("second input",), breakdown, proof)]
    if not tracer.stages:
        return [_failure(tracer, breakdown, None, None)]

    obstacles = _obstacles(tracer) if not tracer.bench.graphs.encoder else {}
    removals = [Change("replaced" if step.section == "model" else "dropped", step) for step in obstacles]
    left = breakdown_after(tracer, removals) if removals else breakdown
    faults, remedies = [], []
    if left and not any(_error(left) == _error(alone) for alone in obstacles.values()):
        fault, remedy = _change_that_converts(tracer, left, removals)
        faults, remedies = [fault], [remedy] if remedy else []
        left = breakdown_after(tracer, removals + remedies) if remedy and removals else left
    for change, alone in zip(removals, obstacles.values(), strict=True):
        # Each is put back on its own. One that then changes nothing is not an obstacle after all.
        others = [other for other in removals if other is not change] + remedies
        with_it = breakdown_after(tracer, others) if others else breakdown
        proof = prove("changed_tokenizer", _error(with_it), _error(left))
        assert change.step
        if alone and (proof or not faults):
            faults.append(_failure(tracer, alone, change, proof))
        elif proof or not faults:
            faults.append(_no_handler(tracer, change.step, with_it, proof))
    return list({fault.key: fault for fault in faults}.values())


def _obstacles(tracer: Tracer) -> dict[HfStep, Breakdown | None]:
    """The steps that have no handler, and those whose handler raises, with its error."""
    assert tracer.stages
    found: dict[HfStep, Breakdown | None] = {}
    if tracer.bench.graphs.provenance.path not in (None, "fast"):
        return found
    for step in [*tracer.stages.front, *tracer.stages.steps["model"], *tracer.stages.steps["post_processor"]]:
        if not has_handler(step):
            found[step] = None
        elif step in tracer.stages.front and isinstance(alone := tracer.session.parsed(step), Breakdown):
            found[step] = alone
    return found


def _error(breakdown: Breakdown | None) -> tuple[str, list[Source]] | None:
    return (breakdown.message, breakdown.frames[:1]) if breakdown else None


def _change_that_converts(tracer: Tracer, breakdown: Breakdown, removals: list[Change]) -> tuple[Fault, Change | None]:
    assert tracer.stages
    steps = [step for section in tracer.stages.steps.values() for step in section]
    suspect = next((step for step in steps if step.key in breakdown.hf_steps), None)
    if suspect is None and breakdown.stage == "model":
        suspect = tracer.stages.steps["model"][0]
    skipped = [step for step in tracer.stages.steps["decoder"] if not has_handler(step)]
    # A change that only leads to another error shows less than one that cures, so it is kept for last.
    fallback: tuple[Change, Proof | None] | None = None
    for change in candidates(tracer, suspect, skipped):
        after = breakdown_after(tracer, [*removals, change])
        proof = prove("changed_tokenizer", _error(breakdown), _error(after))
        if after is None and change.how == "alone" and change.step:
            return _no_handler(tracer, change.step, breakdown, proof), change
        if after is None:
            return _failure(tracer, breakdown, change, proof), change
        if proof and change.step is suspect and not fallback:
            fallback = (change, proof)
    remedy, proof = fallback or (None, None)
    return _failure(tracer, breakdown, remedy, proof), remedy


def _no_handler(tracer: Tracer, step: HfStep, breakdown: Breakdown | None, proof: Proof | None) -> Fault:
    breakdown = breakdown or tracer.bench.graphs.breakdown
    assert breakdown
    site = Site(step.type, places=(converter.map_source(step.section),), tested=proof is not None)
    return _fault(
        tracer, step.stage, kinds.NoHandler(step, breakdown), site, ("unsupported", step.type), breakdown, proof
    )


def _failure(tracer: Tracer, breakdown: Breakdown, remedy: Change | None, proof: Proof | None) -> Fault:
    step = remedy.step if remedy else None
    refusal = breakdown.refusal
    places = list(breakdown.frames)
    if refusal and refusal.has_wrong_inputs:
        # The op's error names a .cpp file, but whoever called its builder dropped or added an input.
        places = _placers(tracer, step) + places[1:2] + places
    elif refusal or breakdown.bad_field or not places:
        places = breakdown.step_frames + _placers(tracer, step) + places
    raised_on_step = step is not None and (step.key in breakdown.hf_steps or step.stage == breakdown.stage)
    tested = (
        bool(proof) and raised_on_step and breakdown.raised_by_converter and places == breakdown.frames and not refusal
    )
    op = Op("", refusal.op_type, refusal.attributes, []) if refusal else None
    site = Site(step.type if step else None, op, {}, known(places), tested)
    stage = step.stage if step else breakdown.stage or "conversion"
    # An op that refuses well-formed inputs may be wrong to, so then the remedy does not show the layer.
    proof = None if refusal and not refusal.has_wrong_inputs else proof
    identity = ("conversion", places[0].symbol if places else "")
    return _fault(tracer, stage, kinds.ConversionFails(breakdown, remedy, refusal), site, identity, breakdown, proof)


def _placers(tracer: Tracer, step: HfStep | None) -> list[Source]:
    """The parser's method that placed a step's ops, then the handler that made them."""
    made = [each for each in tracer.bench.graphs.provenance.steps if step and step.key in each.hf_steps]
    frames = made[0].frames[:3] if made else []
    return sorted(frames, key=lambda place: converter.parser_class().__name__ not in place.symbol)


def _fault(
    tracer: Tracer,
    stage: Stage,
    kind: kinds.Kind,
    site: Site,
    identity: tuple[object, ...],
    breakdown: Breakdown,
    proof: Proof | None,
) -> Fault:
    fault = tracer.fault(("python", stage), kind, site, identity, (None, breakdown), proof)
    return dataclasses.replace(fault, symptom="conversion_error")
