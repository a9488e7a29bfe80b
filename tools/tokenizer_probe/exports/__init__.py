"""An export's folder, read once and with the standard library alone, so that it can be read where it does not load."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from ..records import ENCODER_FILE, MODEL_GRAPHS
from .ports import ports_of

GENERATION_FILE = "generation_config.json"
SENTENCE_FILE = "sentence_bert_config.json"
# An image pipeline lists its parts in it.
INDEX_FILE = "model_index.json"
TEMPLATE_FILE = "chat_template.jinja"
# The settings that GenAI or the Model Server parses, if the folder has them.
SETTINGS_FILES = (
    *("config.json", GENERATION_FILE, "tokenizer_config.json", "special_tokens_map.json"),
    *("chat_template.json", "processor_config.json", "preprocessor_config.json"),
)
# GenAI prefers the template in the graphs, and the Model Server the file.
TemplateSource = Literal["graphs", "file"]


@dataclass(frozen=True)
class ModelGraph:
    """The interface of one of the model's graphs."""

    path: str
    inputs: frozenset[str]
    outputs: frozenset[str]


@dataclass(frozen=True, eq=False)
class Export:
    folder: Path
    # The tokenizer's graph. None if the exporter skipped it.
    encoder: Path | None
    # Empty if the tokenizer's graphs have no model beside them.
    models: tuple[ModelGraph, ...]
    # The class of an image pipeline's text encoder, if this is the subfolder with its tokenizer.
    text_encoder: str | None
    # Each file of settings that parses, and the error of each file that does not.
    settings: dict[str, dict[str, Any]]
    unreadable: dict[str, str]
    templates: dict[TemplateSource, str]
    # The release of each package that made the tokenizer's graph.
    made_by: dict[str, str]

    @classmethod
    def read(cls, folder: Path, encoder_file: str = ENCODER_FILE) -> Export:
        encoder = folder / encoder_file
        settings, unreadable, models = {}, {}, []
        for path in (folder / name for name in SETTINGS_FILES if os.path.isfile(folder / name)):
            try:
                settings[path.name] = parse_settings(path)
            except (OSError, ValueError) as error:
                unreadable[path.name] = str(error)
        of_the_model, encoder_class = _text_encoder_of(folder) or (folder, None)
        for path in sorted(of_the_model.glob(MODEL_GRAPHS)):
            try:
                models.append(_interface_of(path))
            except (OSError, ElementTree.ParseError) as error:
                models.append(ModelGraph(str(path), frozenset(), frozenset()))
                unreadable[path.name] = str(error)

        stored = _stored_in(encoder)
        templates: dict[TemplateSource, str] = {}
        if "chat_template" in stored:
            templates["graphs"] = stored["chat_template"]
        if os.path.isfile(folder / TEMPLATE_FILE):
            try:
                templates["file"] = (folder / TEMPLATE_FILE).read_text(encoding="utf-8-sig")
            except (OSError, UnicodeDecodeError) as error:
                unreadable[TEMPLATE_FILE] = str(error)
        return cls(
            folder=folder,
            encoder=encoder if encoder.is_file() else None,
            models=tuple(models),
            text_encoder=encoder_class,
            settings=settings,
            unreadable=unreadable,
            templates=templates,
            made_by={
                name.removesuffix("_version").replace("_", "-"): value.partition("-")[0]
                for name, value in stored.items()
                if name.endswith("_version")
            },
        )

    @property
    def is_named_for_genai(self) -> bool:
        return self.encoder == self.folder / ENCODER_FILE

    def own(self, name: str) -> Path | None:
        return self.folder / name if os.path.isfile(self.folder / name) else None


def parse_settings(path: Path) -> dict[str, Any]:
    """Raises ValueError for what a runtime's parser would refuse."""
    document = json.loads(path.read_text(encoding="utf-8-sig"))
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def _interface_of(path: Path) -> ModelGraph:
    ports = ports_of(path)
    inputs, outputs = (
        frozenset(name for port in side for name in port.names) for side in (ports.inputs, ports.outputs)
    )
    return ModelGraph(str(path), inputs, outputs)


def _text_encoder_of(folder: Path) -> tuple[Path, str] | None:
    """An image pipeline keeps each tokenizer in a subfolder. Returns the sibling with its model, and its class."""
    index, part = folder.parent / INDEX_FILE, folder.name.replace("tokenizer", "text_encoder")
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return folder.parent / part, str(parse_settings(index)[part][1])
    return None


def _stored_in(graph: Path) -> dict[str, str]:
    """Empty for a graph that is missing or damaged, which whoever opens it will name."""
    try:
        entries = ElementTree.parse(graph).iterfind("rt_info/*[@value]")
    except (OSError, ElementTree.ParseError):
        return {}
    return {each.get("name", each.tag): each.attrib["value"] for each in entries}
