"""What a repaired export takes over from the one that it replaces, and how it is saved."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

from ..graph.saved import Graph
from ..records import Options
from ..records.repairing import REPAIRS_KEY
from ..sides import converter
from ..sides.conversion import Graphs
from ..sides.export import RepairRecord, stored_settings
from ..sides.session import Session


def options_of(export: Graphs, options: Options) -> Options:
    """An export does not record the sides that it pads and truncates on, but its ops show them."""
    assert export.encoder
    sides: dict[str, Any] = {}
    for op in export.encoder.ops:
        if op.type == "RaggedToDense" and "pad_right" in op.attributes:
            sides["padding_side"] = "right" if op.attributes["pad_right"] else "left"
        if op.type == "Truncate":
            written = [each.tobytes() for each in op.constants if each is not None]
            sides["truncation_side"] = "left" if b"left" in written else "right"
    return dataclasses.replace(options, **sides)


def other_flags(export: Graphs) -> dict[str, Any]:
    """The flags of `convert_tokenizer` that it was made with, beyond those in `Options`."""
    assert export.encoder
    info = export.encoder.rt_info
    flags: dict[str, Any] = {"number_of_inputs": 2} if export.encoder.inputs == 2 else {}
    if mode := info.get("utf8_replace_mode", "").rpartition(".")[2].lower():
        modes = converter.module("constants").UTF8ReplaceMode
        flags["utf8_replace_mode"] = next((each for each in modes if each.value == mode), None)
    if info.get("streaming_detokenizer") == "True":
        flags["streaming_detokenizer"] = True
    return flags


def token_ids(session: Session) -> dict[str, str]:
    """The model's special token ids, by the names that a graph stores them under."""
    session.original.configure(session.options)
    settings = stored_settings(session.original, session.setup, None)
    return {name: values[0] for name, values in settings.items() if name != "chat_template"}


def stale_token_ids(export: Graphs, right: dict[str, str]) -> dict[str, str]:
    """Those that the export stores with another value."""
    return {
        name: graph.rt_info[name]
        for graph in export.each()
        for name, value in right.items()
        if graph.rt_info.get(name, value) != value
    }


def write(session: Session, folder: Path, record: RepairRecord, export: Graphs | None) -> None:
    """A template may have been customised, so it is kept. Token ids must fit the new graph's vocabulary."""
    import openvino

    graphs, ids = session.bench().graphs, token_ids(session)
    earlier: list[Graph | None] = [export.encoder, export.decoder] if export else [None, None]
    for graph, old in zip(graphs.each(), earlier, strict=False):
        model = openvino.Core().read_model(graph.path)
        for name, value in old.rt_info.items() if old else ():
            if _is_a_stored_setting(name):
                model.set_rt_info(ids.get(name, value), name)
        model.set_rt_info(json.dumps(dataclasses.asdict(record)), REPAIRS_KEY)
        openvino.save_model(model, str(folder / Path(graph.path).name), compress_to_fp16=False)


def _is_a_stored_setting(name: str) -> bool:
    """Not a version, nor a flag or a template of the conversion itself, which the new graph has its own of."""
    is_of_the_conversion = name in converter.parameters() or "processor" in name
    return not is_of_the_conversion and "version" not in name.lower()
