"""What a warm worker keeps: one loaded tokenizer, and its graphs under each set of options."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar, cast

from .. import converter
from ..converter import shipping
from ..converter.conversion import (
    Alteration,
    Breakdown,
    Graphs,
    compressed,
    convert,
    parse_alone,
    stop_if_the_environment_is_at_fault,
)
from ..converter.provenance import Origin
from ..engine.ops import Op
from ..engine.runner import Runner
from ..meanings import Ops
from ..original import Original
from ..original.loading import load, load_other_class
from ..original.stages import HfStep
from ..records import Options, Setup
from . import Bench
from .chat import ChatBench, ModelTemplate, model_template, studied
from .folder import Folder
from .genai import GenaiBench
from .saved import graphs_of_gguf, open_export, recorded_flags

Value = TypeVar("Value")


class Session:
    def __init__(self, setup: Setup, runner: Runner, original: Original | None = None) -> None:
        self.setup, self.runner, self.ops = setup, runner, Ops(runner)
        self.export: Graphs | None = None
        # What the export says that it was made with.
        self.recorded: dict[str, Any] = {}
        self.folder = Folder(setup)
        if setup.exported and Path(setup.exported).is_file():
            path = graphs_of_gguf(runner, Path(setup.exported)) if setup.is_gguf else Path(setup.exported)
            self.export = open_export(runner, path, setup.options.with_detokenizer)
            self.recorded = recorded_flags(self.export)
        unset = {name: value for name, value in self.recorded.items() if getattr(setup.options, name) is None}
        self.options = converter.resolve(dataclasses.replace(setup.options, **unset))
        if self.export:
            self.options = self.folder.as_intended(self.options, self.export)
        self.original = original or load(setup)
        self.alteration: Alteration | None = None
        self.compiles_at_once = True
        self._conversions: dict[Options, Graphs] = {}
        self._remembered: dict[Hashable, Any] = {}

    def require_graphs(self) -> None:
        if self.setup.exported and not self.export:
            raise self.folder.without_graphs(self.original, self.bench().graphs)

    def bench(self, **changes: Any) -> Bench:
        """What the caller asked about: the export if there is one, and otherwise a conversion."""
        return self.bench_with(dataclasses.replace(self.options, **changes))

    def bench_with(self, options: Options) -> Bench:
        if options.genai:
            # GenAI takes the options when it is called, so its graphs are converted with the plain ones.
            pads = bool(options.batch or options.use_max_padding)
            adds = self.options.add_special_tokens or not self.setup.exported
            graphs = self.bench(
                batch=pads,
                add_special_tokens=adds,
                compress_to_fp16=options.compress_to_fp16,
                number_of_inputs=options.number_of_inputs,
            ).graphs
            if options.genai == "chat":
                # An exporter stores the processor's template, so a conversion that stands in for one is given it.
                source = self.template.source if self.template.is_the_processors and not self.export else None
                return ChatBench(self.original, graphs, options, self.template, (source and str(source)) or None)
            return GenaiBench(self.original, graphs, options)
        if options.one_sided:
            usual = converter.resolve(Options())
            flags = {name: getattr(usual, name) for name in ("add_special_tokens", "skip_special_tokens")}
            graphs = self.bench_with(dataclasses.replace(options, one_sided=False, **flags)).graphs
            return Bench(self.original, graphs, options)
        return Bench(self.original, self.export, options) if self.export else self.converted(options)

    def chat_bench(self) -> ChatBench:
        return cast(ChatBench, self.bench(genai="chat"))

    @property
    def template(self) -> ModelTemplate:
        key = ("chat template", self.export)
        return self.remember(key, lambda: model_template(self.original, self.setup, self.folder, self.export))

    def with_template(self, source: str) -> Session:
        """The same graphs, as if this were the model's chat template."""
        session = copy.copy(self)
        session._remembered = {("chat template", self.export): studied(self.original, ModelTemplate(source))}
        return session

    def converted(self, options: Options) -> Bench:
        # A batch needs a conversion of its own only if a padding token has to be chosen for it.
        key = dataclasses.replace(options, batch=options.batch and self.original.lacks_padding, genai=None)
        if options.compress_to_fp16 and not shipping.command_compresses():
            key = dataclasses.replace(key, compress_to_fp16=False)
        if key not in self._conversions:
            if key.compress_to_fp16:
                graphs = compressed(self.converted(dataclasses.replace(key, compress_to_fp16=False)).graphs)
            else:
                graphs = convert(self.original, options, self.runner, self.alteration, self.compiles_at_once)
            if graphs.breakdown:
                stop_if_the_environment_is_at_fault(self.original, graphs.breakdown)
            self._conversions[key] = graphs
        return Bench(self.original, self._conversions[key], options)

    def without_export(self) -> Session:
        """The same tokenizer and conversions, with a conversion in the export's place."""
        session = copy.copy(self)
        session.export = None
        return session

    def with_export(self, export: Graphs) -> Session:
        """The same tokenizer and conversions, with other graphs to examine, which were made with these options."""
        session = copy.copy(self)
        session.export, session._remembered = export, {}
        session.recorded = {name: getattr(self.options, name) for name in recorded_flags(export)}
        return session

    def mended(self, alteration: Alteration) -> Session:
        """The same tokenizer, with conversions of its own, which are altered."""
        session = self.without_export()
        session.alteration, session._conversions, session._remembered = alteration, {}, {}
        session.ops = Ops(self.runner)
        return session

    def close(self) -> None:
        while self._conversions:
            self._conversions.popitem()[1].discard()

    def forget(self) -> None:
        """Whatever is asked for next is converted and run again."""
        self.close()
        self._remembered.clear()

    def as_exported(self, options: Options) -> Options:
        """The options with which a conversion is made as the export was."""
        if not self.export or not self.export.encoder:
            return options
        was_compressed = "f16" in shipping.constant_types(self.export.encoder.path)
        return dataclasses.replace(
            options,
            with_detokenizer=self.export.decoder is not None,
            number_of_inputs=2 if self.export.encoder.inputs == 2 and converter.can_pair() else None,
            compress_to_fp16=was_compressed and shipping.command_compresses(),
        )

    def export_release(self) -> str | None:
        """The release that made the export, unless it is the installed one. Empty if the export does not say."""
        assert self.export and self.export.encoder
        made = self.export.encoder.rt_info.get("openvino_tokenizers_version", "")
        return None if made == converter.module().__version__ else made

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For what depends only on the tokenizer and the converter. A change to either ends the session."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def parsed(self, step: HfStep) -> list[tuple[Op, Origin]] | Breakdown:
        return self.remember(step, lambda: parse_alone(step))

    def other_class(self) -> Original | None:
        return self.remember("other class", lambda: load_other_class(self.setup, self.original))

    def release_others(self) -> None:
        """Frees the compiled graphs of every conversion but the caller's; they are compiled again if needed."""
        for options, graphs in self._conversions.items():
            for graph in graphs.each() if options != self.options else ():
                graph.forget()

    def tidy(self) -> None:
        """Between calls: no call may see what an op remembers of the one before."""
        self.runner.start_clean()
        for options in [options for options in self._conversions if options != self.options]:
            self._conversions.pop(options).discard()
        kept = [graphs for graphs in (self.export, *self._conversions.values()) if graphs]
        self.ops.keep_only({op for graphs in kept for graph in graphs.each() for op in graph.ops_read})
        for graphs in kept:
            bench = Bench(self.original, graphs, self.options)
            if graphs.encoder and bench.remembers:
                bench.forget()
                graphs.encoder.prepare()
