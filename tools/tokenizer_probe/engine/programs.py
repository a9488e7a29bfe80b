"""The ways in which a user's program loads and calls an export. Each runs in a process of its own, as theirs does."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

from ..records import DECODER_FILE, ENCODER_FILE
from ..support import channel
from . import health

Program = Literal["core", "core_with_extension", "genai"]
StepName = Literal[
    "import_openvino",
    "tiny_graph",
    "bare_tokenizer",
    "bare_detokenizer",
    "extension",
    "tokenizer",
    "detokenizer",
    "import_genai",
    "open",
    "encode",
    "decode",
    "chat",
    "chat_with_a_template",
    "pair",
    "pair_with_a_second_input",
    "open_by_file",
]
Steps = Iterator[tuple[StepName, Callable[[], Any]]]
# A program goes no further when one of these fails.
_NEEDED: tuple[StepName, ...] = ("import_openvino", "import_genai", "open")
_TEXT = "The heron waits."
_PORT = '<port id="0" precision="FP32"><dim>1</dim></port>'
# It passes one number through. Release 2024.4 does not recognise a graph that ends within 512 bytes, hence the spaces.
_TINY_GRAPH = f"""<net name="tiny" version="11"><layers>{" " * 512}
<layer id="0" name="x" type="Parameter" version="opset1">
<data shape="1" element_type="f32"/><output>{_PORT}</output></layer>
<layer id="1" name="y" type="Result" version="opset1"><input>{_PORT}</input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""


def _core(folder: Path | None) -> Steps:
    yield "import_openvino", lambda: __import__("openvino")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        tiny = Path(scratch, "tiny.xml")
        tiny.write_text(_TINY_GRAPH, encoding="utf-8")
        yield "tiny_graph", lambda: _compile(tiny)
    if folder:
        yield "bare_tokenizer", lambda: _compile(folder / ENCODER_FILE)
    if folder and (folder / DECODER_FILE).is_file():
        yield "bare_detokenizer", lambda: _compile(folder / DECODER_FILE)


def _core_with_extension(folder: Path | None) -> Steps:
    yield "extension", health.load_extension
    if folder:
        yield "tokenizer", lambda: _run(folder / ENCODER_FILE, [_TEXT])
    if folder and (folder / DECODER_FILE).is_file():
        yield "detokenizer", lambda: _run(folder / DECODER_FILE, [[1, 2]])


def _genai(folder: Path | None) -> Steps:
    if not health.is_installed("openvino_genai"):
        return
    yield "import_genai", lambda: __import__("openvino_genai").Tokenizer
    if not folder:
        return
    import openvino_genai

    opened: list[Any] = []
    yield "open", lambda: opened.append(openvino_genai.Tokenizer(str(folder)))
    (tokenizer,), chat, pairs = opened, [{"role": "user", "content": _TEXT}], [[_TEXT, _TEXT]]
    yield "encode", lambda: tokenizer.encode(_TEXT)
    yield "decode", lambda: tokenizer.decode([1, 2])
    yield "chat", lambda: tokenizer.apply_chat_template(chat, True)
    yield "chat_with_a_template", lambda: tokenizer.apply_chat_template(chat, True, "{{ messages[0].content }}")
    yield "open_by_file", lambda: openvino_genai.Tokenizer(str(folder / ENCODER_FILE))
    yield "pair", lambda: tokenizer.encode(pairs)
    yield "pair_with_a_second_input", lambda: _for_pairs(folder).encode(pairs)


def _for_pairs(folder: Path) -> Any:
    import openvino_genai

    return openvino_genai.Tokenizer(str(folder), {"add_second_input": True})


def _compile(graph: Path) -> Any:
    import openvino

    return openvino.Core().compile_model(str(graph), "CPU", {"NUM_STREAMS": "0"})


def _run(graph: Path, value: list[Any]) -> None:
    import numpy as np

    compiled = _compile(graph)
    compiled([np.array(value)] * len(compiled.inputs))


_PROGRAMS = {"core": _core, "core_with_extension": _core_with_extension, "genai": _genai}


def main() -> None:
    """Says which step it is at before each, since a step can end the process."""
    channel.take_pipes()
    program, *folder = sys.argv[2:]
    channel.send("packages", health.packages())
    for name, step in _PROGRAMS[program](Path(folder[0]) if folder else None):
        channel.send("started", name)
        try:
            step()
        except Exception as error:
            channel.send("raised", [type(error).__name__, str(error)])
            if name in _NEEDED:
                break
        else:
            channel.send("passed")
    os._exit(0)
