"""What a warm worker keeps: one loaded tokenizer and its conversions."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from .. import health
from ..graph.ops import Op
from ..graph.runner import Runner
from ..meanings import Ops
from ..records import Options, ProbeError, Setup
from . import converter
from .bench import Bench
from .conversion import Breakdown, Graphs, convert, parse_alone
from .export import ExportBench, open_export, recorded_flags
from .genai import GenaiBench
from .loading import load
from .original import Original
from .provenance import Origin
from .stages import HfStep


class Session:
    def __init__(self, setup: Setup, runner: Runner, original: Original | None = None) -> None:
        self.setup, self.runner, self.ops = setup, runner, Ops(runner)
        self.export: Graphs | None = None
        # What the export says that it was made with.
        self.recorded: dict[str, Any] = {}
        if setup.exported:
            self.export = open_export(runner, Path(setup.exported), setup.options.with_detokenizer)
            self.recorded = recorded_flags(self.export)
        unset = {name: value for name, value in self.recorded.items() if getattr(setup.options, name) is None}
        self.options = converter.resolve(dataclasses.replace(setup.options, **unset))
        self.original = original or load(setup)
        self._conversions: dict[Options, Graphs] = {}
        self._parsed: dict[HfStep, list[tuple[Op, Origin]] | Breakdown] = {}
        # Whether each decoder with no handler takes effect all the same.
        self.emulated: dict[HfStep, bool] = {}
        # Notes that depend on nothing but the tokenizer, kept between calls.
        self.standing_notes: list[str] | None = None
        self.other_class: Original | None = None

    def bench(self, **changes: Any) -> Bench:
        """What the caller asked about: the export if there is one, and otherwise a conversion."""
        options = dataclasses.replace(self.options, **changes)
        if options.genai:
            pads = options.batch or options.use_max_padding
            return GenaiBench(self.original, self.bench(batch=pads).graphs, options)
        return ExportBench(self.original, self.export, options) if self.export else self.converted(options)

    def converted(self, options: Options) -> Bench:
        # A batch needs a conversion of its own only if a padding token has to be chosen for it.
        key = dataclasses.replace(options, batch=options.batch and self.original.lacks_padding, genai=None)
        if key not in self._conversions:
            graphs = convert(self.original, options, self.runner)
            if graphs.breakdown:
                self._stop_if_the_environment_is_at_fault(graphs.breakdown)
            self._conversions[key] = graphs
        return Bench(self.original, self._conversions[key], options)

    def parsed(self, step: HfStep) -> list[tuple[Op, Origin]] | Breakdown:
        if step not in self._parsed:
            self._parsed[step] = parse_alone(step)
        return self._parsed[step]

    def release_others(self) -> None:
        """Frees the compiled graphs of every conversion but the caller's; they are compiled again if needed."""
        for options, graphs in self._conversions.items():
            for graph in graphs.each() if options != self.options else ():
                graph.forget()

    def tidy(self) -> None:
        """Between calls: no call may see what an op remembers of the one before."""
        if self.runner.memory_damaged:
            self.runner.restart()
            self.runner.memory_damaged = False
        self.release_others()
        for options in [options for options in self._conversions if options != self.options]:
            for graph in self._conversions.pop(options).each():
                graph.discard()
        kept = [graph for graphs in (self.export, *self._conversions.values()) if graphs for graph in graphs.each()]
        self.ops.keep_only({op for graph in kept for op in vars(graph).get("ops", ())})
        for graphs in filter(None, [self.export, self._conversions.get(self.options)]):
            bench = Bench(self.original, graphs, self.options)
            if graphs.encoder and bench.remembers:
                bench.forget()
                graphs.encoder.prepare()

    def _stop_if_the_environment_is_at_fault(self, breakdown: Breakdown) -> None:
        tokenizer = self.original.tokenizer
        problems = health.missing_optional(breakdown.message)
        # The converter takes a missing package to mean that the tokenizer is of another kind.
        if not tokenizer.is_fast and str(getattr(tokenizer, "vocab_file", "")).endswith(".model"):
            problems += health.missing_optional("sentencepiece protobuf")
        if breakdown.stage == "model" and type(getattr(self.original.backend, "model", None)).__name__ == "BPE":
            problems += filter(None, [health.tokenizers_too_new()])
        if problems:
            raise ProbeError("The environment, not the converter, stops the conversion. " + problems[0])
