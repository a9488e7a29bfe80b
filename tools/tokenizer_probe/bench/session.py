"""A `Subject` in a worker: its benches, and what has been learned about it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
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
from ..converter.shortcuts import Shortcuts
from ..engine.ops import Failure, Op
from ..engine.runner import Genai, Runner
from ..exports import Export
from ..meanings import Ops
from ..original import Original, attempt
from ..original.loading import load, load_other_class, model_file
from ..original.stages import HfStep
from ..records import Options, Setup
from ..runtimes import RUNTIMES
from ..runtimes.pipeline import GenaiPipeline
from . import Bench
from .chat import ChatBench, ModelTemplate, model_template, studied
from .folder import without_graphs
from .pipeline import PipelineBench, pipeline_options
from .recalling import RecallingBothSides, RecallingTheOriginal, Results
from .saved import open_export
from .server import ServerChatBench, ServerPairBench
from .subject import Conversion, Subject, subject_of
from .through_runtime import RuntimeBench

Value = TypeVar("Value")


class _Store:
    """What the sessions on one original share."""

    def __init__(self, original: Original, runner: Runner) -> None:
        self.original, self.runner = original, runner
        self.graphs: dict[Conversion, dict[Options, Graphs]] = defaultdict(dict)
        self.ops: dict[Conversion, Ops] = defaultdict(lambda: Ops(runner))
        # Under None is what depends only on the original and the converter.
        self.remembered: dict[Subject | None, dict[Hashable, Any]] = defaultdict(dict)
        self.shortcuts = Shortcuts(original)
        self.plain_bench: Callable[[Original, Graphs, Options], Bench] = Bench

    def drop(self, conversion: Conversion) -> None:
        for graphs in self.graphs.pop(conversion, {}).values():
            graphs.discard()
        self.ops.pop(conversion, None)
        for subject in [each for each in self.remembered if each and each.conversion is conversion]:
            del self.remembered[subject]


class Session:
    """It holds nothing of its own, so two sessions on equal subjects are the same."""

    def __init__(self, subject: Subject, store: _Store) -> None:
        self.subject, self._store = subject, store
        self.original, self.runner = store.original, store.runner
        self.setup, self.intent, self.options = subject.setup, subject.intent, subject.options
        self.export, self.saved, self.recorded = subject.export, subject.saved, subject.recorded

    @classmethod
    def open(cls, setup: Setup, runner: Runner, original: Original | None = None) -> Session:
        original = original or load(setup)
        return cls(subject_of(setup, original, runner), _Store(original, runner))

    def on(self, **changes: Any) -> Session:
        """The session of the subject that differs from this one in these fields."""
        return Session(dataclasses.replace(self.subject, **changes), self._store)

    def afresh(self) -> Session:
        return Session(self.subject.afresh(), self._store)

    def altered(self, alteration: Alteration) -> Session:
        return Session(self.subject.altered(alteration), self._store)

    def with_graphs(self, saved: Graphs, export: Export | None = None) -> Session:
        return Session(self.subject.with_graphs(saved, export), self._store)

    def in_our_runtime(self) -> Session | None:
        """The same export, if it is another environment that runs it."""
        if not self.saved or not self.saved.encoder or self.saved.encoder.runner is self.runner:
            return None
        path, has_decoder = Path(self.saved.encoder.path), self.saved.decoder is not None
        graphs = self.remember("in our runtime", lambda: attempt(lambda: open_export(self.runner, path, has_decoder)))
        return self.on(saved=graphs) if isinstance(graphs, Graphs) else None

    @property
    def graphs_runner(self) -> Runner:
        """That of what the caller asked about. A conversion is always run where it was made."""
        return self.saved.encoder.runner if self.saved and self.saved.encoder else self.runner

    @property
    def genai(self) -> Genai:
        return self.graphs_runner.genai

    @property
    def ops(self) -> Ops:
        return self._store.ops[self.subject.conversion]

    @property
    def _conversions(self) -> dict[Options, Graphs]:
        return self._store.graphs[self.subject.conversion]

    def require_graphs(self) -> None:
        if self.export and not self.saved:
            raise without_graphs(self.setup, self.export, self.intent, self.original, self.bench().graphs)

    def file(self, name: str) -> Path | None:
        """The export's. Until the export has a model, the original's will do, since an exporter copies it."""
        own = self.export.own(name) if self.export else None
        return own or (None if self.intent.has_model else model_file(self.setup, name))

    def bench(self, **changes: Any) -> Bench:
        """What the caller asked about: the saved graphs if there are any, and otherwise a conversion."""
        return self.bench_with(self.options.changed(changes))

    def bench_with(self, options: Options) -> Bench:
        runtime = RUNTIMES[options.runtime]
        if runtime.beneath:
            graphs = self.bench_with(runtime.conversion_for(options, self.options)).graphs
            if options.runtime == "server":
                return self._in_the_server(graphs, options)
            if isinstance(runtime, GenaiPipeline):
                pipeline = GenaiPipeline(self.export, self.intent)
                return PipelineBench(self.original, graphs, options, pipeline, self.template)
            if not options.chat:
                return RuntimeBench(self.original, graphs, options)
            # An exporter stores the processor's template, so a conversion that stands in for one is given it.
            source = self.template.source if self.template.is_the_processors and not self.saved else None
            return ChatBench(self.original, graphs, options, self.template, str(source) if source else None)
        if options.one_sided:
            usual = converter.resolve(Options())
            flags = {name: getattr(usual, name) for name in ("add_special_tokens", "skip_special_tokens")}
            graphs = self.bench_with(dataclasses.replace(options, one_sided=False, **flags)).graphs
            return Bench(self.original, graphs, options)
        return self._store.plain_bench(self.original, self.saved, options) if self.saved else self.converted(options)

    def chat_bench(self) -> ChatBench:
        return cast(ChatBench, self.bench(runtime="genai", chat=True))

    def pipeline_bench(self, **changes: Any) -> PipelineBench:
        return cast(PipelineBench, self.bench_with(pipeline_options(self.options, self.intent).changed(changes)))

    def server_bench(self) -> ServerChatBench:
        return cast(ServerChatBench, self.bench(runtime="server", chat=True))

    def _in_the_server(self, graphs: Graphs, options: Options) -> Bench:
        if options.chat:
            return ServerChatBench(self.original, graphs, options, self.template, has_files=bool(self.saved))
        models = self.export.models if self.export else ()
        takes_type_ids = not models or any("token_type_ids" in each.inputs for each in models)
        return ServerPairBench(self.original, graphs, options, takes_type_ids)

    @property
    def server_renders_chats(self) -> bool:
        return self.intent.runtime == "server" and self.intent.decodes

    @property
    def server_joins_pairs(self) -> bool:
        """It takes the ids that go round a pair from the export's settings."""
        has_settings = self.saved and self.export and self.export.own("config.json")
        return self.intent.runtime == "server" and self.intent.takes_pairs and bool(has_settings)

    @property
    def template(self) -> ModelTemplate:
        def study() -> ModelTemplate:
            if self.subject.template:
                return studied(self.original, ModelTemplate(self.subject.template))
            return model_template(self.original, self.setup, self.intent, self.saved)

        return self.remember("chat template", study)

    def converted(self, options: Options) -> Bench:
        """A fresh conversion, called directly."""
        options = options.on("graphs")
        # A batch needs a conversion of its own only if a padding token has to be chosen for it.
        key = dataclasses.replace(options, batch=options.batch and self.original.lacks_padding)
        if options.compress_to_fp16 and not self.command_compresses():
            key = dataclasses.replace(key, compress_to_fp16=False)
        if key not in self._conversions:
            if made_earlier := self.subject.conversion.made_earlier:
                graphs = made_earlier(key)
            elif key.compress_to_fp16:
                graphs = compressed(self.converted(dataclasses.replace(key, compress_to_fp16=False)).graphs)
            else:
                graphs = self._convert(options, is_a_variant=key != self.options)
            if graphs.breakdown:
                stop_if_the_environment_is_at_fault(self.original, graphs.breakdown)
            self._conversions[key] = graphs
        return self._store.plain_bench(self.original, self._conversions[key], options)

    def _convert(self, options: Options, is_a_variant: bool) -> Graphs:
        conversion = self.subject.conversion
        runs_in_place = is_a_variant or conversion.runs_in_place or conversion.alteration is not None
        with self._store.shortcuts.taken(in_the_converter=is_a_variant):
            return convert(
                self.original, options, self.runner, conversion.alteration, conversion.compiles_at_once, runs_in_place
            )

    @contextlib.contextmanager
    def recalling(self, results: Results, both_sides: bool = False) -> Iterator[None]:
        """Meanwhile, every bench of this original that calls graphs directly keeps its results there."""
        kind = RecallingBothSides if both_sides else RecallingTheOriginal
        self._store.plain_bench = functools.partial(kind, results=results)
        try:
            yield
        finally:
            self._store.plain_bench = Bench

    def conversions(self) -> dict[Options, Graphs]:
        return dict(self._conversions)

    def saved_by_command(self) -> Path | Failure:
        def save() -> Path | Failure:
            plain = self.converted(dataclasses.replace(self.options, compress_to_fp16=False))
            return shipping.saved_by_command(self.original, self.setup, plain.graphs.decoder is not None)

        return _remembered(self._store.remembered[None], "saved by command", save)

    def command_compresses(self) -> bool:
        """Whether `convert_tokenizer -o` rounds this model's scores."""
        if shipping.rounds_a_tiny_tokenizer():
            return True
        folder = self.saved_by_command()
        return not isinstance(folder, Failure) and shipping.has_rounded_scores(folder)

    def close(self) -> None:
        """Whatever is next asked of a subject with this conversion is converted and run again."""
        self._store.drop(self.subject.conversion)

    def forget(self) -> None:
        """And so is what depends on no subject."""
        self.close()
        self._store.remembered.clear()

    def as_exported(self, options: Options) -> Options:
        """The options with which a conversion is made as the export was."""
        if not self.saved or not self.saved.encoder:
            return options
        was_compressed = "f16" in shipping.constant_types(self.saved.encoder.path)
        return dataclasses.replace(
            options,
            with_detokenizer=self.saved.decoder is not None,
            number_of_inputs=2 if self.saved.encoder.inputs == 2 and converter.can_pair() else None,
            compress_to_fp16=was_compressed and self.command_compresses(),
        )

    def export_release(self) -> str | None:
        """The release that made the export, unless it is the installed one. Empty if the export does not say."""
        assert self.saved and self.saved.encoder
        made = self.saved.encoder.rt_info.get("openvino_tokenizers_version", "")
        return None if made == converter.module().__version__ else made

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For what depends only on the subject and the converter. A change to either ends the worker."""
        return _remembered(self._store.remembered[self.subject], key, compute)

    def parsed(self, step: HfStep) -> list[tuple[Op, Origin]] | Breakdown:
        return _remembered(self._store.remembered[None], step, lambda: parse_alone(step))

    def other_class(self) -> Original | None:
        kept = self._store.remembered[None]
        return _remembered(kept, "other class", lambda: load_other_class(self.setup, self.original))

    def release_others(self) -> None:
        """Frees the graphs that have run, of every conversion but the caller's; they are compiled again if needed."""
        for options, graphs in self._conversions.items():
            for graph in graphs.each() if options != self.options else ():
                if graph.has_run:
                    graph.forget()

    def tidy(self) -> None:
        """Between calls: no call may see what an op remembers of the one before."""
        self.runner.start_clean()
        store = self._store
        store.shortcuts = Shortcuts(self.original)
        for conversion in [each for each in store.graphs if each is not self.subject.conversion]:
            store.drop(conversion)
        for subject in store.remembered.keys() - {None, self.subject, self.subject.afresh()}:
            del store.remembered[subject]
        for options in [options for options in self._conversions if options != self.options]:
            self._conversions.pop(options).discard()
        kept = [graphs for graphs in (self.saved, *self._conversions.values()) if graphs]
        self.ops.keep_only({op for graphs in kept for graph in graphs.each() for op in graph.ops_read})
        for graphs in kept:
            bench = Bench(self.original, graphs, self.options)
            if graphs.encoder and bench.remembers:
                bench.forget()
                graphs.encoder.prepare()


def _remembered(kept: dict[Hashable, Any], key: Hashable, compute: Callable[[], Value]) -> Value:
    if key not in kept:
        kept[key] = compute()
    return kept[key]
