"""Stands in for the original where an export lacks its files. No ids are ever compared with it.

It knows the export's chat template and special tokens, which is enough to see whether the export stops and chats. It
decodes with the export's own detokenizer, which is what a streamer must agree with.
"""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from ..converter.conversion import Graphs
from ..engine.genai_calls import special_tokens
from ..engine.ops import Failure
from ..engine.runner import Runner
from ..exports import GENERATION_FILE, Export
from ..original import Original
from ..records import Options
from ..runtimes.genai import call_genai
from .folder import padding_side_of
from .observation import TEXT_OUTPUT
from .saved import open_export


class Sketch(Original):
    is_a_sketch = True

    def __init__(self, tokenizer: Any, graphs: Graphs) -> None:
        super().__init__(tokenizer)
        self._graphs = graphs

    def _decode(self, ids: list[int], options: Options) -> str:
        assert self._graphs.decoder
        reply = self._graphs.decoder.run([[ids]])
        if isinstance(reply, Failure):
            raise RuntimeError(reply.message)
        return str(reply[TEXT_OUTPUT][0])


def sketch_of(runner: Runner, encoder: Path) -> Sketch:
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    export, graphs = Export.read(encoder.parent, encoder.name), open_export(runner.for_exports, encoder, True)
    template = _template_of(export, graphs)
    stops = export.settings.get(GENERATION_FILE, {}).get("eos_token_id")
    listed = [each for each in (stops if isinstance(stops, list) else [stops]) if isinstance(each, int)]
    found = call_genai(graphs, special_tokens, str(template or ""), listed)
    special, roles = ({}, {}) if isinstance(found, Failure) else found

    free = (index for index in itertools.count() if index not in special.values())
    vocabulary = dict(zip(("a", "b", "ab"), free, strict=False)) | special
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("a", "b")]))
    backend.decoder = tokenizers.decoders.Fuse()
    backend.add_special_tokens(list(special))
    side = padding_side_of(graphs) or "right"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, padding_side=side, **roles)
    return Sketch(tokenizer, graphs)


def _template_of(export: Export, graphs: Graphs) -> str | dict[str, str] | None:
    """The one that GenAI uses."""
    assert graphs.encoder
    stored = graphs.encoder.rt_info
    named = {key.partition(".")[2]: value for key, value in stored.items() if key.startswith("chat_template.")}
    in_settings = export.settings.get("tokenizer_config.json", {}).get("chat_template")
    in_files = export.templates.get("file") or (in_settings if isinstance(in_settings, str) else None)
    return stored.get("chat_template") or named or in_files
