"""What is examined: an original, what its model needs, and an export or a fresh conversion."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import converter
from ..converter.conversion import Alteration, Graphs
from ..engine.runner import Runner
from ..exports import GENERATION_FILE, SENTENCE_FILE, Export
from ..exports.intent import Intent, ModelFiles, intent_of
from ..original import Original
from ..original.loading import model_file, model_folder, read_json
from ..records import Options, Setup
from .folder import padded_mask, padding_side_of
from .saved import graphs_of_gguf, open_export, recorded_flags


@dataclass(frozen=True, eq=False)
class Conversion:
    """One way of making fresh graphs. Subjects that share it share those graphs."""

    alteration: Alteration | None = None
    # Without this, a graph that does not compile is found out only when it is run.
    compiles_at_once: bool = True
    # For graphs that never ship: see `Graph`.
    runs_in_place: bool = False
    # Gives the graphs that an earlier converter made, in place of converting.
    made_earlier: Callable[[Options], Graphs] | None = None


@dataclass(frozen=True)
class Subject:
    """It is the key of all that a worker remembers."""

    setup: Setup = field(compare=False)
    intent: Intent
    # The caller's, with the intent's, the export's and the converter's filled in, in that order.
    options: Options
    # The files around the graphs.
    export: Export | None = None
    # The graphs under test. With none, it is the conversion that is tested.
    saved: Graphs | None = None
    conversion: Conversion = field(default_factory=Conversion)
    # In place of the model's chat template.
    template: str | None = None
    # The flags that `saved` was made with.
    recorded: dict[str, Any] = field(default_factory=dict, compare=False)

    def afresh(self) -> Subject:
        return dataclasses.replace(self, saved=None)

    def altered(self, alteration: Alteration) -> Subject:
        return dataclasses.replace(self, saved=None, conversion=Conversion(alteration))

    def with_graphs(self, saved: Graphs, export: Export | None = None) -> Subject:
        """Other graphs, which were made with these options; in another folder, if that is given."""
        recorded = {name: getattr(self.options, name) for name in recorded_flags(saved)}
        return dataclasses.replace(self, saved=saved, recorded=recorded, export=export or self.export)


def subject_of(setup: Setup, original: Original, runner: Runner) -> Subject:
    path = Path(setup.exported) if setup.exported else None
    export = Export.read(path.parent, path.name) if path and not setup.is_gguf else None
    intent = intent_of(_model_files(setup, original, export), setup.options, setup.runtime)
    saved = None
    if path and path.is_file():
        encoder = graphs_of_gguf(runner.for_exports, path) if setup.is_gguf else path
        saved = open_export(runner.for_exports, encoder, setup.options.with_detokenizer)
    recorded = recorded_flags(saved) if saved else {}
    options = dataclasses.replace(setup.options, add_special_tokens=intent.add_special_tokens)
    unset = {name: value for name, value in recorded.items() if getattr(options, name) is None}
    options = converter.resolve(dataclasses.replace(options, **unset))
    if saved:
        options = _with_what_is_not_recorded(options, intent, saved)
    return Subject(setup, intent, options, export, saved, recorded=recorded)


def _model_files(setup: Setup, original: Original, export: Export | None) -> ModelFiles:
    folder = model_folder(setup)

    def settings(name: str) -> dict[str, Any] | None:
        if export and name in export.settings:
            return export.settings[name]
        if folder and (folder / name).is_file():
            return read_json(folder / name)
        return {} if export and name in export.unreadable else None

    config = settings("config.json") or {}
    if export and export.text_encoder and export.models:
        config = read_json(Path(export.models[0].path).with_name("config.json"))
    for_sentences = None
    if export and any("logits" not in graph.outputs for graph in export.models) and len(export.models) == 1:
        for_sentences = export.own(SENTENCE_FILE) or model_file(setup, SENTENCE_FILE)
    return ModelFiles(
        graphs=export.models if export else (),
        config=config,
        text_encoder=export.text_encoder if export else None,
        tokenizer_limit=original.length_limit,
        sentence_limit=read_json(for_sentences).get("max_seq_length") if for_sentences else None,
        generation=settings(GENERATION_FILE),
        config_is_exported=bool(export and export.own("config.json")),
        is_gguf=setup.is_gguf,
    )


def _with_what_is_not_recorded(options: Options, intent: Intent, saved: Graphs) -> Options:
    """No export records its sides, or the length that `--max-padding` gave it."""
    assert saved.encoder
    if options.use_max_padding and not options.max_length and (mask := padded_mask(saved)):
        options = dataclasses.replace(options, max_length=len(mask))
    if not intent.generates:
        return options
    side = intent.padding_side or padding_side_of(saved)
    # Exporters cut such a prompt on either side. An old graph does not say which, and cuts where it pads.
    cut = saved.encoder.truncation_side or padding_side_of(saved)
    return dataclasses.replace(options, padding_side=side, truncation_side=options.truncation_side or cut)
