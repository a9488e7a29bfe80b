"""Relates the ops of one bench to the original's steps and to the converter's source."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ..bench import Bench
from ..bench.session import Session
from ..converter.provenance import Origin
from ..engine.ops import Op
from ..meanings import MEANINGS
from ..original.stages import HfStep
from ..records import Location, Source, Stage, Symptom
from .fault import Fault, Proof, Site
from .kinds import Kind, OpSummary


class Tracer:
    def __init__(self, session: Session, bench: Bench) -> None:
        self.session, self.bench, self.ops = session, bench, session.ops
        self.stages = bench.original.stages

    def origin(self, op: Op) -> Origin:
        return self.bench.graphs.provenance.origins.get(op.name) or Origin(None, None, [])

    def hf_steps(self, op: Op) -> list[HfStep]:
        step = self.origin(op).step
        if not step or not self.stages:
            return []
        return self.stages.with_keys(step.hf_steps)

    def stage(self, op: Op) -> Stage:
        """The original's stage that the op stands for, which need not be the stage of its kind."""
        decoder = self.bench.graphs.decoder
        if decoder and op in decoder.ops_read:
            return "decoding"
        if step := self.origin(op).step:
            return step.stage
        meaning = self.ops.meaning(op)
        return meaning.stage if meaning else "conversion"

    def ordinal(self, op: Op) -> int:
        graph = next(graph for graph in self.bench.graphs.each() if op in graph.ops)
        return [other for other in graph.ops if other.type == op.type].index(op)

    def summary(self, op: Op) -> OpSummary:
        meaning = self.ops.meaning(op)
        return op.type, meaning.parameters() if meaning else op.attributes

    def python_site(self, op: Op, tested: bool) -> Site:
        """Where the op's parameters were chosen."""
        return self.site(op, sources(self.origin(op)), tested)

    def cpp_site(self, op: Op) -> Site:
        return self.site(op, [cpp_source(op.type)], tested=op.type in MEANINGS)

    def site(self, op: Op, places: Iterable[Source | None], tested: bool) -> Site:
        step = self.origin(op).step
        hf_type = "+".join(each.type for each in self.hf_steps(op)) or None
        return Site(hf_type, op, self.summary(op)[1], known(places), tested, step.name if step else None)

    def fault(
        self,
        where: tuple[Location, Stage],
        kind: Kind,
        site: Site,
        identity: tuple[object, ...],
        values: tuple[Any, Any],
        proof: Proof | None,
        symptom: Symptom = "mismatch",
    ) -> Fault:
        """A fault that showed on this bench. `values` are the expected one and the actual one."""
        return Fault(*where, kind, site, identity, self.bench.options, *values, proof, symptom=symptom)


def known(places: Iterable[Source | None]) -> tuple[Source, ...]:
    """The first line of each function."""
    by_symbol: dict[str, Source] = {}
    for place in filter(None, places):
        by_symbol.setdefault(place.symbol, place)
    return tuple(by_symbol.values())


def sources(origin: Origin) -> list[Source]:
    """Where an op's parameters were chosen, likeliest first: the builder if it lost one, or else the step's maker."""
    builder = [origin.builder] if origin.builder else []
    step = origin.step
    if step is None:
        return builder
    makers = [place for root in step.ancestors() for place in root.frames[:2]]
    if step.parents and not step.made_by:
        # One step builds its ops through another, which it made then and there.
        makers = sorted(step.frames[:2], key=lambda place: "get_ov_subgraph" not in place.symbol) + makers
    passes = [*filter(None, [step.made_by]), *step.altered_by]
    return builder + makers + passes if origin.lost else makers + passes + builder


def cpp_source(op_type: str) -> Source:
    guessed = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", op_type).lower() + ".cpp"
    file = MEANINGS[op_type].cpp_file if op_type in MEANINGS else guessed
    return Source(f"src/{file}", f"{op_type}::evaluate")
