"""Converts the original, and keeps the graphs and how they were made."""

from __future__ import annotations

import contextlib
import dataclasses
import linecache
import re
import shutil
import tempfile
import traceback
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from .. import converter
from ..engine import health
from ..engine.ops import Failure, Op, extension_nodes, read_ops
from ..engine.runner import Runner
from ..engine.saved import Graph, UnreadableGraph
from ..original import Original, attempt
from ..original.stages import HfStep, StepKey
from ..records import DECODER_FILE, ENCODER_FILE, FixKind, Options, ProbeError, Source, Stage
from ..support import machine
from ..support.channel import progress, running
from ..support.wording import clip, error_text, quote, visible
from . import edited_lines
from .provenance import Origin, Provenance, Refusal, source_at
from .shipping import constant_types

_COMPRESSED = "compressed"
_PLAIN_TYPES: dict[str, Any] = {"str": (str, bytes), "int": Integral, "list": (list, tuple), "dict": dict}


@dataclass
class Breakdown:
    """Why a conversion gave no usable graph: most often an exception, with what the converter was working on."""

    message: str
    stage: Stage | None
    traceback: str
    hf_steps: frozenset[StepKey] = frozenset()
    frames: list[Source] = field(default_factory=list)
    # What the error was raised in place of, as when a handler's KeyError is reported as an unsupported type.
    underlying: str | None = None
    raised_by_converter: bool = False
    # Where the step that was being built had been made.
    step_frames: list[Source] = field(default_factory=list)
    fix_kind: FixKind = "wrong_parameters"
    refusal: Refusal | None = None
    # A field of that step which the failing line reads, and whose value is not of its declared type.
    bad_field: str | None = None
    # It was asked for two inputs, and returned a graph with one.
    lacks_second_input: bool = False


class Alteration(Protocol):
    """What `repair` changes in a conversion."""

    @property
    def flags(self) -> dict[str, Any]: ...

    def applied(self, options: Options) -> contextlib.AbstractContextManager[None]: ...

    def finish(self, encoder: Any) -> None: ...


@dataclass(eq=False)
class Graphs:
    encoder: Graph | None = None
    decoder: Graph | None = None
    provenance: Provenance = field(default_factory=Provenance)
    breakdown: Breakdown | None = None

    def each(self) -> list[Graph]:
        return [graph for graph in (self.encoder, self.decoder) if graph]

    @property
    def interface(self) -> dict[str, str]:
        named = (("the tokenizer's", self.encoder), ("the detokenizer's", self.decoder))
        return {f"{whose} {port}": kind for whose, graph in named if graph for port, kind in graph.ports.items()}

    def discard(self) -> None:
        """Deletes graphs that we saved ourselves."""
        for graph in self.each():
            graph.forget()
            shutil.rmtree(Path(graph.path).parent, ignore_errors=True)


def open_graphs(runner: Runner, encoder: Path, decoder: Path | None) -> Graphs:
    return Graphs(Graph(runner, encoder, "a"), Graph(runner, decoder, [0]) if decoder else None)


def convert(
    original: Original,
    options: Options,
    runner: Runner,
    alteration: Alteration | None = None,
    compiles: bool = True,
    in_place: bool = False,
) -> Graphs:
    """If only the detokenizer cannot be made, the tokenizer is still returned.

    Without `compiles`, a graph that does not compile is found out only when it is run. For `in_place`, see `Graph`.
    """
    progress("Converting")
    flags = (alteration.flags if alteration else {}) | converter.flags(options)
    models, provenance, breakdown = _convert_models(original, options, flags, alteration)
    if breakdown and breakdown.stage == "decoding" and options.with_detokenizer:
        models, second, again = _convert_models(original, options, flags | {"with_detokenizer": False}, alteration)
        provenance = provenance if again else second
    if not models:
        return Graphs(provenance=provenance, breakdown=breakdown)
    if options.pair and converter.can_pair() and len(models[0].inputs) == 1:
        return Graphs(provenance=provenance, breakdown=_one_input(provenance))
    graphs = save_graphs(models, runner, compiles, provenance, in_place)
    return dataclasses.replace(graphs, provenance=provenance, breakdown=breakdown or graphs.breakdown)


def _one_input(provenance: Provenance) -> Breakdown:
    """The converter gives its reason only in a log, at a level that is not shown."""
    adder = converter.source_of(getattr(converter.module("convert_tokenizer"), "add_second_input", None))
    logged = [(said, place) for said, place in provenance.logged if place.file == adder.file][-1:]
    message = "Asked for number_of_inputs=2, the converter returns a graph with one input, and raises no error."
    message += "".join(f" It only logs {quote(said, 200)}." for said, _ in logged)
    places = [place for _, place in logged] + ([adder] if adder.file else [])
    return Breakdown(message, "post_processing", message, frames=places, lacks_second_input=True)


def save_graphs(models: list[Any], runner: Runner, compiles: bool, provenance: Provenance, in_place: bool) -> Graphs:
    """Graphs run from files, in the engine, as they would once shipped. One that does not compile is a breakdown."""
    folder, graphs = Path(tempfile.mkdtemp()), Graphs()
    for model, name in zip(models, (ENCODER_FILE, DECODER_FILE), strict=False):
        is_encoder = name == ENCODER_FILE
        try:
            _save(model, folder / name)
            graph = Graph(runner, folder / name, "a" if is_encoder else [0], in_place)
            if compiles:
                graph.compile()
        except UnreadableGraph as error:
            stage: Stage | None = None if is_encoder else "decoding"
            message = f"It converts, but {error}"
            makers = _makers_of_refused_op(model, provenance)
            graphs.breakdown = Breakdown(message, stage, message, step_frames=makers)
            break
        graphs.encoder, graphs.decoder = (graph, None) if is_encoder else (graphs.encoder, graph)
    return graphs


def _save(model: Any, path: Path) -> None:
    import openvino

    try:
        openvino.save_model(model, str(path), compress_to_fp16=False)
        machine.check_room(path.parent)
        if "f32" in constant_types(path):
            # Now, since a graph that was saved whole is not compressed when it is read and saved again.
            openvino.save_model(model, str(path.parent / _COMPRESSED / path.name), compress_to_fp16=True)
            machine.check_room(path.parent)
    except Exception as error:
        # Saving copies the graph first. It is the graph's fault only if that fails with no disk taking part.
        if isinstance(copied := attempt(model.clone), Failure):
            raise UnreadableGraph(f"{path.name} can be neither saved nor compiled: {copied.message}") from None
        machine.check_room(path.parent)
        raise machine.MachineError(f"{path} could not be written: {error_text(error, 100)}") from error


def _makers_of_refused_op(model: Any, provenance: Provenance) -> list[Source]:
    """The functions that chose the parameters of the first op that OpenVINO will not copy."""
    for node in extension_nodes(model)[0]:
        origin = provenance.origins.get(node.get_friendly_name())
        if origin and isinstance(attempt(partial(_copy_up_to, node, model)), Failure):
            return [*(origin.step.frames[:2] if origin.step else ()), *filter(None, [origin.builder])]
    return []


def _copy_up_to(node: Any, model: Any) -> Any:
    return type(model)(node.outputs(), model.get_sinks(), model.get_parameters()).clone()


def compressed(graphs: Graphs) -> Graphs:
    """The same graphs, as `save_model` saves them by default."""
    if not graphs.encoder:
        return graphs
    folder, runner = Path(tempfile.mkdtemp()), graphs.encoder.runner
    whole = Path(graphs.encoder.path).parent
    for file in [*whole.glob("*.*"), *(whole / _COMPRESSED).glob("*.*")]:
        shutil.copy(file, folder)
    saved = open_graphs(runner, folder / ENCODER_FILE, folder / DECODER_FILE if graphs.decoder else None)
    return dataclasses.replace(graphs, encoder=saved.encoder, decoder=saved.decoder)


def stop_if_the_environment_is_at_fault(original: Original, breakdown: Breakdown) -> None:
    tokenizer = original.tokenizer
    problems = health.missing_optional(breakdown.message)
    # The converter takes a missing package to mean that the tokenizer is of another kind.
    if not original.is_fast and str(getattr(tokenizer, "vocab_file", "")).endswith(".model"):
        problems += health.missing_optional("sentencepiece protobuf")
    if breakdown.stage == "model" and type(getattr(original.backend, "model", None)).__name__ == "BPE":
        problems += filter(None, [health.tokenizers_too_new()])
    if problems:
        raise ProbeError("The environment, not the converter, stops the conversion. " + problems[0])


def _convert_models(
    original: Original, options: Options, flags: dict[str, Any], alteration: Alteration | None
) -> tuple[list[Any], Provenance, Breakdown | None]:
    provenance = Provenance()
    try:
        with (
            running("conversion"),
            alteration.applied(options) if alteration else contextlib.nullcontext(),
            provenance.recording(),
        ):
            tokenizer = original.for_conversion(options, converter.always_truncates())
            with edited_lines.noting():
                made = converter.module().convert_tokenizer(tokenizer, **flags)
        models = list(made) if isinstance(made, tuple) else [made]
        if alteration:
            alteration.finish(models[0])
        return models, provenance, None
    except BaseException as error:  # A Rust panic is not an Exception.
        return [], provenance, _breakdown(error, provenance)
    finally:
        provenance.release()


def _breakdown(error: BaseException, provenance: Provenance) -> Breakdown:
    machine.stop_if_at_fault(error)
    first = error.__context__ or error
    entries = [
        *traceback.walk_tb(error.__traceback__),
        *(traceback.walk_tb(first.__traceback__) if first is not error else ()),
    ]
    lines = dict(entries)
    frames = provenance.converter_frames(frame for frame, _ in reversed(entries))
    frames = [frame for frame in dict.fromkeys(frames) if Path(frame.f_code.co_filename).name != "__init__.py"]
    stage, hf_steps, steps = provenance.place(frames)
    finalizing = any(frame.f_code.co_name == "finalize" for frame in frames)
    summary = traceback.StackSummary.extract(iter([(frame, lines[frame]) for frame in reversed(frames[:4])]))
    shown = [
        f"{Path(entry.filename).name}:{entry.lineno} in {entry.name}: {visible(clip(entry.line or '', 120))}"
        for entry in summary
    ]
    return Breakdown(
        message=error_text(error),
        stage=stage,
        hf_steps=hf_steps,
        frames=[source_at(frame, lines[frame]) for frame in frames[:4]],
        traceback="\n".join([*shown, error_text(error, 200)]),
        underlying=error_text(first) if first is not error else None,
        raised_by_converter=bool(frames) and entries[-1][0] is frames[0],
        step_frames=[place for step in steps[:1] for place in step.ancestors()[0].frames[:2]],
        fix_kind="wrong_parameters" if not finalizing else "merged_steps" if len(steps) > 1 else "finalization",
        refusal=provenance.refusal,
        bad_field=next((name for frame in frames if (name := _bad_field(frame, lines[frame], provenance))), None),
    )


def _bad_field(frame: FrameType, line: int, provenance: Provenance) -> str | None:
    step = frame.f_locals.get("self")
    if not provenance.step_of(step) or not dataclasses.is_dataclass(step):
        return None
    read = re.findall(r"\bself\.(\w+)", linecache.getline(frame.f_code.co_filename, line))
    for each in dataclasses.fields(step):
        # Releases differ in whether annotations are types or text.
        declared = str(getattr(each.type, "__name__", each.type)).partition("[")[0].lower()
        value = getattr(step, each.name, None)
        if each.name in read and not isinstance(value, _PLAIN_TYPES.get(declared, object)):
            return f"{type(step).__name__}.{each.name}={clip(repr(value), 60)}"
    return None


def parse_alone(step: HfStep) -> list[tuple[Op, Origin]] | Breakdown:
    """The ops that the handler of a normalizer or pre-tokenizer asks for, before anything merges or moves them."""
    import openvino as ov

    nodes = ov.op if hasattr(ov, "op") else ov.runtime.op
    pipeline = converter.module("tokenizer_pipeline")
    provenance = Provenance()
    found = []
    try:
        with provenance.recording():
            made = converter.handlers(step.section)[step.type](step.config)
            for each in made if isinstance(made, list) else [made]:
                types = [ov.Type.i32, ov.Type.i32, ov.Type.u8]
                if not isinstance(each, pipeline.NormalizationStep):
                    types = [ov.Type.i32, ov.Type.i32, *types]
                if hasattr(pipeline, "SpecialTokensSplit"):
                    types.append(ov.Type.boolean)
                inputs = [nodes.Parameter(kind, ov.PartialShape([-1])) for kind in types]
                model = ov.Model(each.get_ov_subgraph([value.output(0) for value in inputs]), inputs)
                found += read_ops(model, _not_constant)
        return [(op, provenance.origins[op.name]) for op in found]
    except Exception as error:
        return _breakdown(error, provenance)


def _not_constant(value: Any) -> Any:
    raise NotImplementedError(f"an input from {value.get_node().get_type_name()} is not a constant")
