"""The graphs as `openvino_genai.Tokenizer` calls them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..converter.conversion import Graphs
from ..engine.chat_calls import genai_prompts
from ..engine.genai_calls import ask_genai
from ..engine.ops import Failure, Unsupported
from ..engine.runner import SETUP_SECONDS
from ..engine.saved import Graph
from ..records import ENCODER_FILE, Options, ProbeError
from ..support.wording import error_text
from .base import PROMPT, Outputs, Runtime
from .cases import Batch, Chat, Given, Ids, Pair, Text

# Of the processor's time. It has to cover loading the largest tokenizers, and parsing the longest templates.
_RENDER_SECONDS = 12.0
_MASK, _TYPES = "attention_mask", "token_type_ids"


class GenaiTokenizer(Runtime):
    beneath = "graphs"
    location = "genai"

    def run(self, graphs: Graphs, options: Options, cases: Sequence[Given]) -> Iterator[Outputs | Failure]:
        assert graphs.encoder
        chats = [case for case in cases if isinstance(case, Chat)]
        if not chats:
            yield from (_ask(graphs.encoder, options, case) for case in cases)
        # Parsing a template is slow, so chats that share one are rendered in one call.
        for template, alike in itertools.groupby(chats, lambda chat: chat.template):
            yield from _render(graphs, [chat.request for chat in alike], template)

    def conversion_for(self, options: Options, plain: Options) -> Options:
        """GenAI takes the options when it is called, so its graphs are converted with the plain ones."""
        return dataclasses.replace(
            plain,
            batch=bool(options.batch or options.use_max_padding),
            add_special_tokens=True,
            compress_to_fp16=options.compress_to_fp16,
            number_of_inputs=options.number_of_inputs,
        )

    def shown(self, expected: Outputs, actual: Outputs) -> Outputs:
        """An output that the graph lacks is the graph's fault, which a direct call shows."""
        return {name: rows for name, rows in expected.items() if name in actual}


def call_genai(graphs: Graphs, function: Callable[..., Any], *arguments: Any, seconds: float = SETUP_SECONDS) -> Any:
    """`function(tokenizer, *arguments)`, on GenAI's tokenizer for these graphs: its result, or a `Failure`."""
    assert graphs.encoder
    folder = str(Path(graphs.encoder.path).parent)
    return graphs.encoder.runner.genai.call(folder, function, [arguments], seconds=seconds)[0]


def _ask(encoder: Graph, options: Options, case: Given) -> Outputs | Failure:
    texts: Sequence[str] = ()
    ids: Sequence[int] = ()
    match case:
        case Text(text):
            texts = [text]
        case Batch() | Pair():
            texts = case.texts
        case Ids((row,)):
            ids = row

    def ask(folder: Path) -> Outputs | Failure:
        arguments = (dataclasses.asdict(options), list(texts), list(ids))
        return encoder.runner.genai.call(str(folder), ask_genai, [arguments], options.pair)[0]

    outputs = ask(Path(encoder.path).parent)
    if ids or isinstance(outputs, Failure) or not {f"output {_TYPES}", f"output {_MASK}"} <= encoder.ports.keys():
        return outputs
    swapped = ask(_with_types_as_the_mask(encoder))
    return swapped if isinstance(swapped, Failure) else outputs | {_TYPES: swapped[_MASK]}


@functools.lru_cache(8)
def _with_types_as_the_mask(encoder: Graph) -> Path:
    """GenAI shows Python the mask and not the type ids. So it is also given a copy in which the two swap names."""
    source, folder = Path(encoder.path), Path(tempfile.mkdtemp())
    other = {_MASK: _TYPES, _TYPES: _MASK}
    swapped = re.sub(
        rf'(?<=[",])({_MASK}|{_TYPES})(?=[",])', lambda name: other[name[0]], source.read_text(encoding="utf-8")
    )
    (folder / ENCODER_FILE).write_text(swapped, encoding="utf-8")
    shutil.copyfile(source.with_suffix(".bin"), (folder / ENCODER_FILE).with_suffix(".bin"))
    return folder


def _render(graphs: Graphs, chats: list[dict[str, Any]], template: str | None) -> list[Outputs | Failure]:
    reply = call_genai(graphs, genai_prompts, chats, template, seconds=_RENDER_SECONDS)
    if isinstance(reply, Failure) and len(chats) > 1:
        return [_render(graphs, [chat], template)[0] for chat in chats]
    if isinstance(reply, Failure) and reply.symptom == "hang":  # Each further chat would take as long.
        raise ProbeError(
            f"GenAI does not finish rendering the chat template: it gives {reply.message}. Look for a loop in the "
            "template that does not end, and export again once it is corrected."
        )
    if isinstance(reply, Failure):
        return [reply]
    failures = {"raised": Failure, "unsupported": Unsupported}
    return [
        {PROMPT: [text]} if state == "rendered" else failures[state]("exception", error_text(text))
        for state, text in reply
    ]
