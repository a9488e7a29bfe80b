"""Graphs that were saved earlier, and the flags recorded in them."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..converter.conversion import Graphs, open_graphs
from ..engine.runner import Runner
from ..engine.saved import UnreadableGraph
from ..original import Original
from ..original.loading import processor_template
from ..records import CONVERTER_FLAGS, ENCODER_FILE, ProbeError, Setup
from ..records.repairing import REPAIRS_KEY
from ..templates.mended import mark_of

# The flags that an export records as true or false.
SWITCHES = tuple(name for name in CONVERTER_FLAGS if name not in ("with_detokenizer", "max_length"))
_GGUF_SECONDS = 120.0


class UnreadableExport(ProbeError):
    """Whoever catches it can look for a cause in the environment. The message is for when there is none."""

    def __init__(self, folder: Path, said: str) -> None:
        super().__init__(f"The export in {folder} is damaged, or too old to be read ({said}). Copy or export it again.")
        self.said = said


@dataclass(frozen=True)
class RepairRecord:
    """What `repair` wrote in an export: what it did, the faults that it mended, and for which tokenizer."""

    repairs: list[str]
    signatures: list[str]
    fingerprint: str


def open_export(runner: Runner, encoder: Path, with_detokenizer: bool) -> Graphs:
    decoder = encoder.with_name(encoder.name.replace("tokenizer", "detokenizer"))
    found = [encoder, decoder] if with_detokenizer and decoder != encoder and decoder.is_file() else [encoder]
    try:
        for path in found:
            _check_weights(path)
        graphs = open_graphs(runner, encoder, decoder if decoder in found else None)
    except (UnreadableGraph, ElementTree.ParseError, ValueError, LookupError) as error:
        raise UnreadableExport(encoder.parent, str(error)) from error
    assert graphs.encoder
    if not graphs.encoder.op_types or any(
        "Detokenizer" in name or "Decoder" in name for name in graphs.encoder.op_types
    ):
        raise ProbeError(f"{encoder} is not a tokenizer's graph. Pass openvino_tokenizer.xml or its folder.")
    return graphs


def graphs_of_gguf(runner: Runner, file: Path) -> Path:
    """The tokenizer's graph that GenAI builds from the file. It is given a link, so that it saves in our folder."""
    alias = Path(tempfile.mkdtemp(), "model.gguf")
    link(file, alias)
    failure = runner.genai.runner.ask("save_gguf_graphs", str(alias), seconds=_GGUF_SECONDS)
    alias.unlink()
    if failure or not alias.with_name(ENCODER_FILE).is_file():
        raise ProbeError(
            f"OpenVINO GenAI {runner.genai.version} builds no tokenizer from the GGUF file {file} "
            f"({failure.message if failure else 'it saved no graph'}). Check the file, or convert the original's "
            "tokenizer and give that to GenAI."
        )
    return alias.with_name(ENCODER_FILE)


def link(file: Path, alias: Path) -> None:
    """A hard link outlives the file. It cannot cross drives, and Windows lets few users make the other kind."""
    for make in (os.link, os.symlink):
        with contextlib.suppress(OSError):
            return make(file.resolve(), alias)
    shutil.copyfile(file, alias)


def built_by_genai(graphs: Graphs) -> str | None:
    """The release of GenAI that made these graphs from a GGUF file, if one did."""
    assert graphs.encoder
    return graphs.encoder.rt_info.get("openvino_genai_version", "").partition("-")[0] or None


def _check_weights(path: Path) -> None:
    """Some releases read past the end of a truncated file without a word."""
    spans = [data.attrib for data in ElementTree.parse(path).iter("data") if {"offset", "size"} <= set(data.attrib)]
    needed = max((int(span["offset"]) + int(span["size"]) for span in spans), default=0)
    weights = path.with_suffix(".bin")
    if needed and not weights.is_file():
        raise ProbeError(f"{weights} is missing. Copy it beside {path.name}, or export the tokenizer again.")
    if needed and (size := weights.stat().st_size) < needed:
        raise ProbeError(f"{weights} is truncated: {size} of {needed} bytes. Copy or export it again.")


def recorded_flags(graphs: Graphs) -> dict[str, Any]:
    """Empty for an export from before the converter recorded them."""
    assert graphs.encoder
    info = graphs.encoder.rt_info
    flags: dict[str, Any] = {name: info[name] == "True" for name in SWITCHES if info.get(name) in ("True", "False")}
    with contextlib.suppress(KeyError, ValueError):
        flags["max_length"] = int(info["max_length"])
    if flags and "truncation" not in flags:
        flags["truncation"] = True  # It was always on before it became a flag.
    return flags


def recorded_repairs(graphs: Graphs) -> RepairRecord | None:
    assert graphs.encoder
    try:
        return RepairRecord(**json.loads(graphs.encoder.rt_info[REPAIRS_KEY]))
    except (KeyError, TypeError, ValueError):
        return None


def stored_settings(original: Original, setup: Setup, stored_template: str | None) -> dict[str, list[str]]:
    """The values that an export of the model, as it is now, may hold for each setting that GenAI reads."""
    tokenizer = original.tokenizer
    names = ["bos_token_id", "eos_token_id", *([] if original.lacks_padding else ["pad_token_id"])]
    settings = {name: [str(value)] for name in names if (value := getattr(tokenizer, name, None)) is not None}
    own = getattr(tokenizer, "chat_template", None)
    if isinstance(own, dict) and stored_template is None:
        settings |= {f"chat_template.{name}": [template] for name, template in own.items()}
    elif isinstance(own, dict):  # An exporter may store only one of them, or the processor's.
        settings["chat_template"] = [*own.values(), *filter(None, [processor_template(setup)])]
    templates = [own] if isinstance(own, str) else []
    if stored_template is not None and stored_template not in templates and not isinstance(own, dict):
        templates += filter(None, [processor_template(setup)])
    if templates:
        settings["chat_template"] = templates
    # One that `repair` made from the model's is not stale. Whether it is right, the chats show.
    sources = filter(None, [own, *settings.get("chat_template", ())])
    if stored_template and any(stored_template.startswith(mark_of(source)) for source in sources):
        settings.setdefault("chat_template", []).append(stored_template)
    return settings
