"""Finds the Python function at fault when the ops for a normalizer or pre-tokenizer ask for the wrong thing."""

from __future__ import annotations

import dataclasses
import functools
import re
from dataclasses import dataclass
from typing import Any

from .. import converter
from ..converter.conversion import Breakdown
from ..converter.provenance import Origin, Step
from ..engine.ops import Op
from ..meanings.layouts import Piece
from ..original import attempt
from ..original.stages import HfStep
from ..records import Source
from .fault import Fault, Proof, Site
from .hybrid import Hybrid
from .kinds import Kind, PassChangedResult, SettingIgnored, StepsMisplaced, WrongSteps
from .tracer import known, sources


@dataclass(frozen=True)
class Divergence:
    """The slots after `before`, up to `cut`, whose ops' meanings give `pieces` and so not the original's ids."""

    hybrid: Hybrid
    before: int
    cut: int
    proof: Proof
    pieces: list[Piece]
    # Patterns that our regex engine reads and PCRE2 does not.
    refused: list[str | None]

    @property
    def ops(self) -> list[Op]:
        return self.hybrid.ops_between(self.before, self.cut)


@dataclass(frozen=True)
class _Handled:
    """What one handler asked for, and the text before and after each of its ops."""

    step: HfStep
    place: int
    made: list[tuple[Op, Origin]]
    trail: list[list[Piece]]


def blame_python(divergence: Divergence) -> list[Fault]:
    """Tries what each handler asked for, before any pass touched it. If all of that is right, a pass is at fault."""
    hybrid = divergence.hybrid
    pieces = hybrid.pieces(divergence.before)
    for place in range(divergence.before + 1, divergence.cut + 1):
        step = hybrid.slots[place].step
        parsed = hybrid.tracer.session.parsed(step) if step else None
        if not step or parsed is None or isinstance(parsed, Breakdown):
            break
        made = [(op, origin) for op, origin in parsed if hybrid.maps_bytes or op.type != "BytesToChars"]
        if made and not divergence.ops:
            break  # Right or wrong, what the handler asked for never reached the graph.
        trail = [pieces]
        for op, _ in made:
            pattern = hybrid.tracer.ops.pattern(op)
            never_matches = pattern and pattern in divergence.refused
            trail.append(hybrid.actual(op, trail[-1]) if never_matches else hybrid.meant(op, trail[-1]))
        pieces = trail[-1]
        if hybrid.finish(pieces, place) != divergence.proof.without_cause:
            return _blame_handler(divergence, _Handled(step, place, made, trail))
    return [_blame_arrangement(divergence)]


def _blame_handler(divergence: Divergence, handled: _Handled) -> list[Fault]:
    hybrid, tracer, step = divergence.hybrid, divergence.hybrid.tracer, handled.step
    given = hybrid.segments(handled.trail[0], handled.place - 1)
    got = hybrid.segments(handled.trail[-1], handled.place)
    wanted = hybrid.stages.advance(given, [step])
    values = (hybrid.readable(wanted, handled.place), hybrid.readable(got, handled.place))
    acts_as = _setting_acted_on(hybrid, step, given, got)
    handler = converter.handler_source(step.section, step.type)
    setting_at_fault = acts_as[0] if acts_as else _setting_left_undone(hybrid, handled)
    line = None
    if handler and handler.file and setting_at_fault:
        line = converter.line_that_reads(handler, setting_at_fault)
    under_setting = _first_made_after(handled, line)
    switched_on = bool(acts_as and acts_as[1] and not step.config[acts_as[0]])
    culprits = _culprits(hybrid, handled, switched_on, under_setting)
    shown = hybrid.readable(given, handled.place - 1)

    def fault(kind: Kind, site: Site, *identity: object) -> Fault:
        site = dataclasses.replace(site, hf_type=step.type)
        identity = (step.index, step.type, *identity)
        return tracer.fault(("python", step.stage), kind, site, identity, values, divergence.proof)

    if not culprits:
        reader = dataclasses.replace(handler, line=line or handler.line) if handler else None
        site = Site(places=known([reader]), tested=True)
        if handled.made:
            op, origin = handled.made[-1 if under_setting is None else under_setting]
            site = tracer.site(op, [reader, *sources(origin)], tested=True)
        if acts_as:
            return [fault(SettingIgnored(step, *acts_as), site, acts_as[0])]
        return [fault(WrongSteps(step, shown), site, "no steps")]

    passes = [place for op in divergence.ops if (made := tracer.origin(op).step) for place in made.altered_by]
    faults = []
    for index in culprits:
        op, origin = handled.made[index]
        maker, *others = sources(origin)
        site = tracer.site(op, [maker, *passes, *others, handler], tested=True)
        site = dataclasses.replace(site, step_class=origin.step.name if origin.step else None)
        setting = acts_as if len(culprits) == 1 else None
        kind = WrongSteps(step, shown, setting, tuple(origin.lost), _pattern_trouble(hybrid, step, op))
        faults.append(fault(kind, site, op.type, index))
    return faults


def _setting_acted_on(hybrid: Hybrid, step: HfStep, given: Any, got: Any) -> tuple[str, Any] | None:
    """A setting that, changed in the original, makes it do what the ops do."""
    for name, other in step.neighbours:
        if hybrid.stages.advance(given, [other]) == got:
            return name, other.config[name]
    return None


def _setting_left_undone(hybrid: Hybrid, handled: _Handled) -> str | None:
    """Where a normalizer's ops do only part of its work: the setting without which it has nothing to add."""
    step, place, pieces = handled.step, handled.place, handled.trail[-1]
    as_it_is = hybrid.finish(pieces, place)
    if step.section != "normalizer" or hybrid.finish(pieces, place - 1) == as_it_is:
        return None
    for name, other in step.neighbours:
        words = hybrid.stages.advance(hybrid.segments(pieces, place), [other, *hybrid.steps_after(place)])
        if attempt(functools.partial(hybrid.stages.ids, words)) == as_it_is:
            return name
    return None


def _first_made_after(handled: _Handled, line: int | None) -> int | None:
    for index, (_, origin) in enumerate(handled.made):
        if line and origin.step and (origin.step.frames[-1].line or 0) >= line:
            return index
    return None


def _culprits(hybrid: Hybrid, handled: _Handled, switched_on: bool, under_setting: int | None) -> list[int]:
    """Which of the handler's ops are wrong. None is, if the handler should not have made them."""
    made, trail = handled.made, handled.trail
    for index, (_, origin) in enumerate(made):
        if origin.lost:
            return [index]
    if switched_on or not made:
        return []
    if len(made) == 1:
        return [0]
    # The original redoes its step after each op: an op that did too much cannot be undone.
    normalizes = handled.step.section == "normalizer"
    # A pre-tokenizer that is redone on its own pieces may add to each, so one of its settings is the better witness.
    if not normalizes and under_setting is not None:
        return [under_setting]
    redone = [hybrid.finish(pieces, handled.place - 1) for pieces in (trail if normalizes else trail[:-1])]
    culprits = [index for index in range(len(redone) - 1) if redone[index + 1] != redone[index]]
    did_too_little = normalizes and redone[-1] != hybrid.finish(trail[-1], handled.place)
    if under_setting is not None and (did_too_little or not culprits):
        return list(dict.fromkeys([*culprits, under_setting]))
    return culprits or [len(made) - 1]


def _pattern_trouble(hybrid: Hybrid, step: HfStep, op: Op) -> Any:
    from tokenizers import Regex, normalizers

    pattern, written = hybrid.tracer.ops.pattern(op), step.config.get("pattern", {})
    if not pattern:
        return None
    if pattern == written.get("String") and re.search(r"[.^$*+?()[\]{}|\\]", pattern):
        return "unescaped"
    dialect = hybrid.tracer.ops.dialect
    if pattern != written.get("Regex"):
        return "invalid_pattern" if dialect.refuses(pattern) else None
    if dialect.refuses(pattern):
        return "regex_dialect"
    marked = normalizers.Replace(Regex(pattern), "\0")
    for text, _ in hybrid.segments(hybrid.pieces(0), 0):
        if marked.normalize_str(text) != dialect.compile(pattern).sub("\0", text):
            return "regex_dialect"
    return None


def _blame_arrangement(divergence: Divergence) -> Fault:
    """Each handler is right on its own, so the fault lies in how the steps were merged, changed, dropped or placed."""
    hybrid, tracer = divergence.hybrid, divergence.hybrid.tracer
    before, cut, ops = divergence.before, divergence.cut, divergence.ops
    steps = tuple(hybrid.steps_after(before, cut))
    keys = {step.key for step in steps}
    recorded = [step for step in tracer.bench.graphs.provenance.steps if step.hf_steps & keys]
    shipped = [step for op in ops if (step := tracer.origin(op).step)]
    merged = [step for step in shipped if step.made_by and len(step.ancestors()) > 1]
    suspects = [op for op in ops if tracer.origin(op).step in merged] or ops
    became = tuple(map(tracer.summary, suspects))

    kind: Kind
    places = passes = _passes(recorded, shipped, merged)
    if passes:
        kind = PassChangedResult(steps, "merged" if merged else "changed" if ops else "dropped", became)
        places = passes + [step.frames[0] for step in merged]
    else:
        kind = StepsMisplaced(steps, any(len(step.hf_steps) > 1 for step in recorded), became)
        places = _arrangers(divergence, kind)
    parsed = [root for step in merged for root in step.ancestors()] or recorded or shipped
    makers = [place for step in parsed for place in step.frames[:1]]
    places = places + makers if steps else makers + places

    tested = bool(steps) and len(known(passes)) == 1
    site = tracer.site(suspects[0], places, tested) if suspects else Site(places=known(places), tested=tested)
    site = dataclasses.replace(site, hf_type="+".join(step.type for step in steps) or None)
    wanted = hybrid.stages.advance(hybrid.segments(hybrid.pieces(before), before), steps)
    values = (hybrid.readable(wanted, cut), hybrid.readable(hybrid.segments(divergence.pieces, cut), cut))
    identity = (*(step.index for step in steps[:1]), site.hf_type, "arrangement")
    stage = steps[0].stage if steps else hybrid.slots[cut].stage
    return tracer.fault(("python", stage), kind, site, identity, values, divergence.proof)


def _passes(recorded: list[Step], shipped: list[Step], merged: list[Step]) -> list[Source]:
    passes = [
        *(step.made_by for step in merged),
        *(place for step in recorded for place in step.altered_by),
        *(step.made_by for step in shipped),
        *(step.removed_by for step in recorded if step.name != "BytesToCharsStep"),
    ]
    return [place for place in passes if place]


def _arrangers(divergence: Divergence, kind: StepsMisplaced) -> list[Source]:
    """The parser's method that keeps the steps, and the builder that orders their ops."""
    hybrid = divergence.hybrid
    parser = [converter.method_source(step.section) for step in kind.steps[:1]]
    builder = converter.source_of(converter.module("tokenizer_pipeline").TokenizerPipeline.get_tokenizer_ov_subgraph)
    order = list(hybrid.runs)
    earlier = hybrid.ops_between(-1, divergence.before)
    hoisted = any(order.index(op) < order.index(early) for op in divergence.ops for early in earlier)
    return [builder, *parser] if hoisted and not kind.combined else [*parser, builder]
