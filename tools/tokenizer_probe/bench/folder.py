"""An export's folder: what its other files say of the model, and so of how its tokenizer is meant to be called."""

from __future__ import annotations

import dataclasses
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..original import Original
from ..original.loading import model_file, model_folder, read_json
from ..records import MODEL_GRAPHS, Options, ProbeError, Setup, Side
from ..support.wording import clip, shell_command

GENERATION_FILE = "generation_config.json"
TEMPLATE_FILE = "chat_template.jinja"
_GENERATING_CLASS = re.compile("(ForCausalLM|LMHeadModel|ForConditionalGeneration)$")
# Inputs that only a model exported for generation has.
_GENERATING_INPUT = re.compile(rb'<layer [^>]*name="(beam_idx|past_key_values)')


class Folder:
    """With no export, `path` is None and only the model's own files speak."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.path = Path(setup.exported).parent if setup.exported and not setup.is_gguf else None
        self.models = sorted(self.path.glob(MODEL_GRAPHS)) if self.path else []

    def own(self, name: str) -> Path | None:
        return self.path / name if self.path and os.path.isfile(self.path / name) else None

    def file(self, name: str) -> Path | None:
        """The export's. Until the export has a model, the original's will do, since an exporter copies it."""
        return self.own(name) or (None if self.models else model_file(self.setup, name))

    @cached_property
    def template(self) -> str | None:
        """The export's own file, which the Model Server prefers to the template in the graphs."""
        file = self.own(TEMPLATE_FILE)
        return file.read_text(encoding="utf-8-sig", errors="replace") if file else None

    @cached_property
    def config(self) -> dict[str, Any]:
        folder = model_folder(self.setup)
        path = self.own("config.json") or (folder / "config.json" if folder else None)
        return read_json(path) if path else {}

    def _is_a(self, pattern: re.Pattern[str] | str) -> bool:
        classes = self.config.get("architectures")
        return isinstance(classes, list) and any(re.search(pattern, str(name)) for name in classes)

    @cached_property
    def generates(self) -> bool | None:
        """Whether the model continues its prompt, as a translator or an embedding model does not. None if unknown."""
        if self.config.get("is_encoder_decoder") or self.own("openvino_encoder_model.xml"):
            return False
        if self.models:  # A generating class can be exported for its embeddings, and then has no logits.
            graphs = [path.read_bytes() for path in self.models]
            has_logits = any(b'names="logits' in graph for graph in graphs)
            return any(map(_GENERATING_INPUT.search, graphs)) or (has_logits and self._is_a(_GENERATING_CLASS))
        if self.config.get("architectures"):
            return self._is_a(_GENERATING_CLASS)
        folders = filter(None, [self.path, model_folder(self.setup)])
        return self.setup.is_gguf or any((folder / GENERATION_FILE).is_file() for folder in folders) or None

    @property
    def takes_pairs(self) -> bool:
        """A reranker is a classifier with one score."""
        return self._is_a("ForSequenceClassification$") and len(self.config.get("id2label") or ()) == 1

    @property
    def must_pad_left(self) -> bool:
        """GenAI continues each row of a batch from its last place. Graphs on their own may be for another use."""
        return bool(self.generates and (self.models or (self.own("config.json") and self._is_a(_GENERATING_CLASS))))

    def as_intended(self, options: Options, export: Graphs) -> Options:
        """Fills in what no export records: its sides, and the length that `--max-padding` gave it."""
        assert export.encoder
        if options.use_max_padding and not options.max_length and (mask := padded_mask(export)):
            options = dataclasses.replace(options, max_length=len(mask))
        if not self.generates:
            return options
        side = options.padding_side or ("left" if self.must_pad_left else padding_side_of(export))
        # Exporters cut such a prompt on either side. An old graph does not say which, and cuts where it pads.
        cut = export.encoder.truncation_side or padding_side_of(export)
        return dataclasses.replace(options, padding_side=side, truncation_side=options.truncation_side or cut)

    def without_graphs(self, original: Original, fresh: Graphs) -> ProbeError:
        """`fresh` is a conversion made now: an exporter skips one that fails, without a word."""
        assert self.path
        opening = f"{self.path} has no tokenizer graph, so GenAI cannot take text: the exporter skipped the tokenizer."
        if fresh.breakdown and not fresh.encoder:
            return ProbeError(
                f"{opening} Converting it fails here too, with {clip(fresh.breakdown.message, 300).rstrip('.')}. For "
                "the cause, diagnose the original model without `exported`; repair may be able to make the graphs."
            )
        arguments = self.setup.arguments
        if "model_id" not in arguments:
            return ProbeError(f"{opening} To make the graphs from this file, run repair.")
        # The command takes no revision, so it is given the files that were fetched.
        is_pinned = arguments.get("revision")
        command = ["convert_tokenizer", str(model_folder(self.setup)) if is_pinned else arguments["model_id"]]
        command += ["--subfolder", arguments["subfolder"]] if arguments["subfolder"] and not is_pinned else []
        switches = {
            "--with-detokenizer": fresh.decoder,
            "--left-padding": (self.setup.options.padding_side or self.generates) in ("left", True),
            "--trust-remote-code": arguments["trust_remote_code"],
            "--use-fast-false": not original.is_fast and not arguments["use_fast"],
        }
        command += [flag for flag, applies in switches.items() if applies]
        return ProbeError(f"{opening} To add it, run `{shell_command([*command, '-o', str(self.path)])}`.")


def padded_mask(graphs: Graphs, *others: str) -> list[int]:
    """The attention mask of a short text, alone or in a batch with others."""
    assert graphs.encoder
    reply = graphs.encoder.run([["a", *others], *[[]] * (graphs.encoder.inputs - 1)])
    return [] if isinstance(reply, Failure) or "attention_mask" not in reply else reply["attention_mask"][0].tolist()


def padding_side_of(graphs: Graphs) -> Side | None:
    mask = padded_mask(graphs, "a b c d e f g h")
    return None if not mask or mask[0] == mask[-1] else "right" if mask[0] else "left"
