"""The converter's maps, and what they made of each step of a tokenizer."""

from __future__ import annotations

from .. import converter
from ..bench.session import Session
from ..blame.conversion import refuses_the_class
from ..blame.decoders import is_emulated
from ..blame.tracer import Tracer
from ..converter.conversion import Breakdown
from ..converter.provenance import Step
from ..engine.runner import Runner
from ..original import attempt
from ..original.stages import MEMBERS, HfStep
from ..records import Maps, Note, Section, StepMapping
from ..records.jobs import ReadMaps
from ..support.channel import Budget

_ORDER: tuple[Section, ...] = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")


def run(session: Session | Runner, budget: Budget, job: ReadMaps) -> Maps:
    maps = {
        converter.map_name(section): {
            name: converter.source_of(each) for name, each in converter.handlers(section).items()
        }
        for section in MEMBERS
    }
    result = Maps(maps, converter.model_types())
    if isinstance(session, Runner):
        return result
    bench = session.converted(session.options)
    result.mapping = map_steps(Tracer(session, bench))
    result.unsupported_types = list(
        dict.fromkeys(step.hf_type for step in result.mapping if step.status == "unsupported")
    )
    path, name = bench.graphs.provenance.path, type(session.original.tokenizer).__name__
    if breakdown := bench.graphs.breakdown:
        result.notes.append(
            Note.grave(f"Conversion fails, so what finalize() would do is not known: {breakdown.message}")
        )
        if refuses_the_class(Tracer(session, bench), breakdown):
            result.unsupported_types.append(name)
    if path not in (None, "fast"):
        result.notes.append(Note.grave(f"{name} takes the converter's {path} path, which does not use these maps."))
    return result


def map_steps(tracer: Tracer) -> list[StepMapping]:
    if not tracer.stages or tracer.bench.graphs.provenance.path not in (None, "fast"):
        return []
    return [_map(tracer, step) for section in _ORDER for step in tracer.stages.steps[section]]


def _map(tracer: Tracer, step: HfStep) -> StepMapping:
    graphs, handler = tracer.bench.graphs, converter.handler_source(step.section, step.type)
    made = [each for each in graphs.provenance.steps if step.key in each.hf_steps] or _made_directly(tracer, step)
    mapping = StepMapping(
        step.section, step.type, "mapped", [each.name for each in made if not each.made_by], handler=handler
    )
    mapping.finalize = list(dict.fromkeys(_fates(made, graphs.provenance.steps)))
    if not handler and step.section == "decoder" and not graphs.decoder:
        mapping.status = "untested"
    elif not handler and not made:
        # A ByteLevel post-processor only trims offsets, which a graph does not return.
        needs_nothing = (step.section, step.type) == ("post_processor", "ByteLevel") and graphs.encoder
        emulated = needs_nothing or (step.section == "decoder" and is_emulated(tracer, step))
        mapping.status = "emulated" if emulated else "unsupported"
    elif not made and graphs.provenance.origins and (graphs.decoder or step.section != "decoder") and graphs.encoder:
        mapping.status = "dropped"
    elif not made and step.section in ("normalizer", "pre_tokenizer"):
        parsed = tracer.session.parsed(step)
        mapping.ov_steps = (
            [] if isinstance(parsed, Breakdown) else [origin.step.name for _, origin in parsed if origin.step]
        )
    return mapping


def _made_directly(tracer: Tracer, step: HfStep) -> list[Step]:
    """The parser adds a lone decoder's step without going through the map."""
    handler = converter.handlers("decoder").get(step.type) if step.section == "decoder" else None
    name = type(attempt(lambda: handler(step.config))).__name__ if handler else None
    unclaimed = [each for each in tracer.bench.graphs.provenance.steps if not each.hf_steps and not each.made_by]
    return [each for each in unclaimed if each.name == name and name != "RegexDecodingStep"]


def _fates(made: list[Step], everything: list[Step]) -> list[str]:
    fates = []
    for step in made:
        heirs = [each for each in everything if each.made_by and step in each.ancestors()]
        fates += [f"{step.name} changed by {place.symbol}" for place in step.altered_by]
        if step.removed_by and not step.made_by:
            verb = (
                "dropped"
                if not heirs
                else f"{'merged into' if len(heirs[-1].ancestors()) > 1 else 'replaced with'} {heirs[-1].name}"
            )
            fates.append(f"{step.name} {verb} by {step.removed_by.symbol}")
    return fates
