"""Causes that lie around the graphs: the checker's calls, GenAI, compression and our own wrapper."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

from ..bench import Bench
from ..bench.observation import TEXT_OUTPUT, Observation
from ..converter import shipping
from ..original import Referenced
from ..records import Location, Options, Stage
from . import kinds
from .fault import Doubt, Experiment, Fault, Ids, Site, prove
from .tracer import Tracer, known

Explain = Callable[[Bench, Observation], list[Fault]]


def fault_around(
    tracer: Tracer,
    layer: Location,
    kind: kinds.Kind,
    identity: tuple[object, ...],
    seen: Observation,
    without: tuple[Experiment, Observation] | None,
) -> Fault:
    """`without` is the same case with the suspect taken away."""
    comparison = next(each for each in seen.comparisons() if each.differing())
    name, expected, actual = comparison.first_values()
    if name == "input_ids" and isinstance(actual, list) and len(expected) == len(actual) == 1:
        expected, actual = Ids(expected[0]), Ids(actual[0])
    stage: Stage = "decoding" if name == TEXT_OUTPUT else "conversion"
    proof = prove(without[0], seen.differences(), without[1].differences()) if without else None
    return tracer.fault((layer, stage), kind, Site(), identity, (expected, actual), proof)


def explain_one_sided(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    """The checker gives its flags about special tokens to the original alone."""
    options = tracer.bench.options
    both = tracer.session.bench_with(dataclasses.replace(options, one_sided=False))
    again = both.check(seen.case)
    faults = explain(both, again)
    if again.differences() != seen.differences():
        flags = tuple(name for name in ("add_special_tokens", "skip_special_tokens") if not getattr(options, name))
        kind = kinds.CheckerIsWrong("one_sided", flags)
        fault = fault_around(tracer, "usage", kind, ("checker", "one_sided"), seen, ("matched_call", again))
        if any(getattr(tracer.session.setup.options, name) is not False for name in flags):
            fault = fault.doubted(Doubt("flag_guessed"))
        faults.append(dataclasses.replace(fault, stage="decoding" if fault.stage == "decoding" else "post_processing"))
    return faults


def explain_runtime(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    """Takes the runtime away, and asks the one beneath it."""
    session, options, runtime = tracer.session, tracer.bench.options, tracer.bench.runtime
    assert runtime.beneath
    if options.untruncated and (fault := _blame_missing_truncation(tracer, seen)):
        return [fault]
    beneath = session.afresh().bench_with(session.as_exported(options.on(runtime.beneath)))
    again = beneath.check(seen.case) if beneath.graphs.encoder else None
    if again and again.differs:
        return explain(beneath, again)
    way = _way_of(options)
    without: Any = ("direct_call", again) if again else None
    return [fault_around(tracer, runtime.location, kinds.GenaiDiffers(way), (way,), seen, without)]


def _way_of(options: Options) -> Literal["pair", "batch", "stream", "text"]:
    if options.pair:
        return "pair"
    if options.batch:
        return "batch"
    return "stream" if options.streams else "text"


def _blame_missing_truncation(tracer: Tracer, seen: Observation) -> Fault | None:
    """The checker truncates the original, and asks GenAI only to pad."""
    if tracer.session.genai.takes("truncation"):
        again = tracer.bench.with_options(untruncated=False).check(seen.case)
    else:
        again = tracer.session.converted(tracer.bench.options).check(seen.case)
    if not again.passes:
        return None
    kind = kinds.CheckerIsWrong("no_truncation")
    fault = fault_around(tracer, "usage", kind, ("checker", "truncation"), seen, ("matched_call", again))
    return dataclasses.replace(fault, stage="post_processing")


def explain_compressed(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    """`convert_tokenizer -o` rounds the graph's constants to 16 bits as it saves them."""
    whole = tracer.session.converted(dataclasses.replace(tracer.bench.options, compress_to_fp16=False))
    again = whole.check(seen.case)
    faults = explain(whole, again)
    if seen.strays_from(again):
        fault = fault_around(tracer, "python", kinds.SavedCompressed(), ("fp16",), seen, ("uncompressed", again))
        site = Site(places=known([shipping.saving_source()]), tested=True)
        faults.append(dataclasses.replace(fault, stage="model", site=site))
    return faults


def explain_wrapped(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    """The converter is answerable only for the tokenizer that it was given."""
    original = tracer.bench.original
    assert isinstance(original, Referenced)
    given = dataclasses.replace(tracer.bench, original=original.wrapper)
    again = given.check(seen.case)
    faults = explain(given, again) if again.differs else []
    halves = [(seen.encoding, again.encoding)]
    if seen.decoded_ids == again.decoded_ids:
        halves.append((seen.decoding, again.decoding))
    strays = any(ours and theirs and ours.differing() and ours.expected != theirs.expected for ours, theirs in halves)
    if strays or not faults:
        kind = kinds.WrapperStrays(original.reference.name, original.reference.wrapping)
        faults.append(fault_around(tracer, "original", kind, ("wrapping",), seen, ("matched_call", again)))
    return faults
