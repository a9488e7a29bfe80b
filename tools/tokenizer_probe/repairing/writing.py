"""What a repaired export takes over from the one that it replaces, and the `Draft` from which it is saved."""

from __future__ import annotations

import dataclasses
import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import converter
from ..bench.folder import padding_side_of
from ..bench.saved import RepairRecord, open_export, stored_settings
from ..bench.session import Session
from ..blame import explain
from ..blame.kinds import LengthLimit
from ..blame.pipelines import passage_at_the_limit
from ..converter.conversion import Graphs
from ..engine.server_calls import TOOL_TEMPLATE_FILE
from ..exports import Export
from ..records import ENCODER_FILE, GRAPH_FILES, Options
from ..records.repairing import REPAIRS_KEY
from ..search import pipelines

_SWITCHES = ("streaming_detokenizer", "add_attention_mask", "add_prefix_space", "handle_special_tokens_with_re")
# The files of an export that GenAI's tokenizer, or a check of ours, may read.
_READ_WITH_THE_GRAPHS = (".json", ".jinja", ".xml")
_READ_BY_THE_SERVER = (TOOL_TEMPLATE_FILE, "1_Pooling/config.json")


def options_for(given: Session) -> Options:
    """An export keeps its sides, unless the caller or its model needs another. A new one gets an exporter's."""
    options, export = given.options, given.saved
    if given.intent.max_length and (has_another_limit(given) or (not export and not given.intent.decodes)):
        options = dataclasses.replace(options, max_length=given.intent.max_length)
    if export and export.encoder:
        pads = options.padding_side or padding_side_of(export)
        return dataclasses.replace(
            options, padding_side=pads, truncation_side=export.encoder.truncation_side or options.truncation_side
        )
    if given.intent.generates:
        return dataclasses.replace(options, padding_side=options.padding_side or "left", truncation_side="left")
    return options


def has_another_limit(given: Session) -> bool:
    """Whether the export's pipeline cuts text elsewhere than its model needs."""
    case = passage_at_the_limit(given)
    if not case or not given.saved or not given.intent.pipeline:
        return False
    if not pipelines.runs(given):  # Then the graph's limit cannot be seen, and an encoder's has to be right.
        return not given.intent.decodes
    bench = given.pipeline_bench(pair=len(case.texts) == 2)
    return any(isinstance(fault.kind, LengthLimit) for fault in explain(given, bench, bench.check(case)))


def other_flags(export: Graphs, keeps_types: bool) -> dict[str, Any]:
    """The flags of `convert_tokenizer` that it was made with, beyond those in `Options`."""
    import openvino

    assert export.encoder
    info = export.encoder.rt_info
    flags: dict[str, Any] = {"number_of_inputs": 2} if export.encoder.inputs == 2 else {}
    if mode := info.get("utf8_replace_mode", "").rpartition(".")[2].lower():
        modes = converter.module("constants").UTF8ReplaceMode
        flags["utf8_replace_mode"] = next((each for each in modes if each.value == mode), None)
    flags |= {name: info[name] == "True" for name in _SWITCHES if info.get(name) in ("True", "False")}
    types = {
        "tokenizer_output_type": export.encoder.ports.get("output input_ids"),
        "detokenizer_input_type": export.decoder and export.decoder.ports["inputs"],
    }
    flags |= {name: openvino.Type.i32 for name, kind in types.items() if kind == "i32" and keeps_types}
    return {name: value for name, value in flags.items() if name in converter.parameters()}


def token_ids(session: Session) -> dict[str, str]:
    """The model's special token ids, by the names that a graph stores them under."""
    session.original.configure(session.options)
    settings = stored_settings(session.original, session.setup, None)
    return {name: values[0] for name, values in settings.items() if name.endswith("_token_id")}


@dataclass(frozen=True)
class Draft:
    """An export that is yet to be saved: graphs, what they are to store, and the other files that change."""

    graphs: Graphs
    settings: dict[str, Any]
    # Why the graphs change.
    reasons: tuple[str, ...] = ()
    # The text of each file, and why it changes.
    files: dict[str, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, graphs: Graphs, record: RepairRecord, given: Session) -> Draft:
        """A template may have been customised, so it is kept. Token ids must fit the new graph's vocabulary."""
        stored = given.saved.encoder.rt_info if given.saved and given.saved.encoder else {}
        settings: dict[str, Any] = {}
        for key in filter(_is_a_stored_setting, stored):
            group, _, name = key.partition(".")
            settings[group] = settings.get(group, {}) | {name: stored[key]} if name else stored[key]
        ids = {name: value for name, value in token_ids(given).items() if name in stored}
        return cls(graphs, settings | ids | {REPAIRS_KEY: json.dumps(dataclasses.asdict(record))})

    def storing(self, why: str, **settings: Any) -> Draft:
        return dataclasses.replace(
            self, settings=self.settings | settings, reasons=tuple(dict.fromkeys([*self.reasons, why]))
        )

    def with_file(self, name: str, text: str, why: str) -> Draft:
        return dataclasses.replace(self, files=self.files | {name: (text, why)})

    def write(self, session: Session) -> Session:
        """Each time in a new folder, beside copies of the export's small files. Returns a session that examines it."""
        import openvino

        folder = Path(tempfile.mkdtemp())
        for file in session.export.folder.iterdir() if session.export else ():
            if file.suffix in _READ_WITH_THE_GRAPHS and file.name not in GRAPH_FILES and file.is_file():
                shutil.copyfile(file, folder / file.name)
        for name in _READ_BY_THE_SERVER:
            if session.export and (own := session.export.own(name)):
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(own, folder / name)
        for name, (text, _) in self.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(text.encode())
        for graph, name in zip(self.graphs.each(), GRAPH_FILES, strict=False):
            model = openvino.Core().read_model(graph.path)
            for key, value in self.settings.items():
                model.set_rt_info(value, key)
            openvino.save_model(model, str(folder / name), compress_to_fp16=False)
        graphs = open_export(session.runner.for_exports, folder / ENCODER_FILE, with_detokenizer=True)
        return session.with_graphs(graphs, Export.read(folder))


def _is_a_stored_setting(name: str) -> bool:
    """Not a version, nor a flag or a template of the conversion itself, which the new graph has its own of."""
    is_of_the_conversion = name in converter.parameters() or "processor" in name
    return not is_of_the_conversion and "version" not in name.lower()
