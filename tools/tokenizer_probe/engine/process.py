"""The process in which every compiled op runs. A crash or a hang here costs the worker half a second."""

from __future__ import annotations

import functools
import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..records import Packages
from ..support import channel
from ..support.wording import error_text
from . import timer
from .genai_calls import open_genai
from .health import import_converter, is_installed, packages
from .ops import Array, Failure, Op, Staging, Unsupported, extension_nodes, read_ops
from .single_op import build_op

Feed = list[Any]
_MOST_SINGLE_OPS = 64
_MOST_GENAI_TOKENIZERS, _MOST_PIPELINES = 3, 2
# GenAI gives the cause last, after a place in its source and some advice.
_LONGEST_GENAI_ERROR = 2000


class Engine:
    """Each public method yields one reply for each thing that it was asked."""

    def __init__(self) -> None:
        import openvino

        import_converter()
        self._ov = openvino
        self._opset = importlib.import_module(
            "openvino.opset13" if hasattr(openvino, "opset13") else "openvino.runtime.opset13"
        )
        self._core = openvino.Core()
        if sys.platform == "win32":  # There a mapped file is locked, and the user could not export again.
            self._core.set_property({"ENABLE_MMAP": False})
        self._has_one_core = False
        self._models: dict[str, Any] = {}
        self._compiled: dict[tuple[str, str], Any] = {}
        self._open_genai = functools.lru_cache(_MOST_GENAI_TOKENIZERS)(_genai_or_failure)
        self._open_pipeline = functools.lru_cache(_MOST_PIPELINES)(_pipeline_or_failure)

    def ready(self) -> Iterator[None]:
        """The first compilation loads the CPU plugin."""
        self._compile(build_op("FuzeRagged", {}, [np.zeros(1, np.int32)] * 4, [0, 1, 2, 3]))
        yield None

    def describe(self, path: str) -> Iterator[dict[str, Any]]:
        model = self._model(path)
        info = {key: str(value.value) for key, value in model.get_rt_info().items() if hasattr(value, "value")}
        for key, group in model.get_rt_info().items():  # Named chat templates are a map.
            if isinstance(group, dict):
                info |= {f"{key}.{name}": str(getattr(each, "value", each)) for name, each in group.items()}
        types = [node.get_type_name() for node in extension_nodes(model)[0]]
        ports = {"inputs": ", ".join(port.element_type.get_type_name() for port in model.inputs)}
        ports |= {f"output {_name_of(port)}": port.element_type.get_type_name() for port in model.outputs}
        yield {
            "rt_info": info,
            "op_types": types,
            "inputs": len(model.inputs),
            "ports": ports,
            "cuts": _truncation_side(model),
        }

    def compile(self, path: str, in_place: bool) -> Iterator[None]:
        self._cached(*self._shipped(path, in_place))
        yield None

    def ops(self, path: str) -> Iterator[list[Op]]:
        def evaluate(value: Any) -> Array:
            request = self._compile(self._ov.Model([value], []))
            request.infer()
            return request.get_output_tensor(0).data.copy()

        yield read_ops(self._model(path).clone(), evaluate)

    def run(self, path: str, feeds: list[Feed], in_place: bool) -> Iterator[dict[str, Any] | Failure]:
        for feed in feeds:
            try:
                names, values = self._infer(*self._shipped(path, in_place), feed)
                yield dict(zip(names, values, strict=True))
            except Exception as error:
                yield Failure("exception", error_text(error))

    def time(self, path: str, feed: Feed, in_place: bool) -> Iterator[float]:
        """The processor's seconds for one call."""
        start = time.process_time()
        self._infer(*self._shipped(path, in_place), feed)
        yield time.process_time() - start

    def tap(self, path: str, feed: Feed, last: int | None, inputs_only: bool) -> Iterator[list[list[list[Array]]]]:
        """The fed inputs and the outputs of each op, in a copy of the graph that is cut after op `last`."""
        key = (path, f"tapped {last} {inputs_only}")
        layout, values = self._infer(key, lambda: self._tapped(path, last, inputs_only), feed)
        yield [[[values[index] for index in side] for side in sides] for sides in layout]

    def run_op(self, number: int, op: Op | None, fed: list[Array]) -> Iterator[list[Array] | None]:
        """Yields None when it has not kept the op and must be sent it."""
        key = ("single", str(number))
        if op:
            if sum(kept[0] == key[0] for kept in self._compiled) >= _MOST_SINGLE_OPS:
                next(self.forget(key[0]))
            self._compiled[key] = self._compile(build_op(op.type, op.attributes, op.with_constants(fed), op.fed)), None
        yield self._infer(key, tuple, fed)[1] if key in self._compiled else None

    def genai(self, path: str, pair: bool, function: Callable[..., Any], calls: list[Any]) -> Iterator[Any]:
        for arguments in calls:
            try:
                tokenizer = self._open_genai(path, pair)
                yield tokenizer if isinstance(tokenizer, Failure) else function(tokenizer, *arguments)
            except (TypeError, AttributeError):  # From the binding. What goes wrong inside GenAI is neither.
                yield Unsupported("exception", "this release of openvino-genai does not take such a call")
            except Exception as error:
                yield Failure("exception", error_text(error, _LONGEST_GENAI_ERROR))

    def pipeline(self, staging: Staging, calls: list[Any]) -> Iterator[Any]:
        for method, *arguments in calls:
            try:
                staged = self._open_pipeline(staging)
                yield staged if isinstance(staged, Failure) else getattr(staged, method)(*arguments)
            except (TypeError, AttributeError):
                yield Unsupported("exception", "this release of openvino-genai does not take such a call")
            except Exception as error:
                yield Failure("exception", error_text(error, _LONGEST_GENAI_ERROR))

    def packages(self) -> Iterator[Packages]:
        yield packages()

    def genai_version(self) -> Iterator[str | None]:
        """None if it is not installed."""
        if not is_installed("openvino_genai"):
            yield None
            return
        import openvino_genai

        self._core.add_extension(str(import_converter()._ext_path))
        yield openvino_genai.__version__.partition("-")[0]

    def save_gguf_graphs(self, path: str) -> Iterator[None]:
        """GenAI saves them beside the file."""
        import openvino_genai

        openvino_genai.Tokenizer(path, {"enable_save_ov_model": True})
        yield None

    def genai_takes(self, name: str) -> Iterator[bool]:
        import openvino_genai

        tokenizer = openvino_genai.Tokenizer
        yield hasattr(openvino_genai, name) or hasattr(tokenizer, name) or name in tokenizer.encode.__doc__

    def close_genai(self) -> Iterator[None]:
        self._open_genai.cache_clear()
        yield None

    def forget(self, path: str) -> Iterator[None]:
        """Drops what was compiled, and with it whatever the ops remember of earlier inputs."""
        self._compiled = {key: value for key, value in self._compiled.items() if key[0] != path}
        self._models.pop(path, None)
        yield None

    def _model(self, path: str) -> Any:
        if path not in self._models:
            self._models[path] = self._core.read_model(path)
        return self._models[path]

    def _cached(self, key: tuple[str, str], make: Callable[[], Any]) -> Any:
        if key not in self._compiled:
            self._compiled[key] = make()
        return self._compiled[key]

    def _infer(self, key: tuple[str, str], make: Callable[[], Any], feed: Feed) -> tuple[Any, list[Array]]:
        """`make` gives a request, and whatever is needed to read its results."""
        request, legend = self._cached(key, make)
        arrays = [np.array([], str) if isinstance(value, list) and not value else np.asarray(value) for value in feed]
        results = request.infer(arrays, share_inputs=False)
        return legend, [results[index] for index in range(len(results))]

    def _compile(self, model: Any, in_place: bool = False) -> Any:
        """With the defaults, as users have them, unless those give one thread, as they do on one core.

        One thread swallows an op's exception and returns the outputs of the call before. With no streams it does not.
        """
        settings = {"NUM_STREAMS": "0"} if in_place or self._has_one_core else {}
        compiled = self._core.compile_model(model, "CPU", settings)
        if not settings and compiled.get_property("INFERENCE_NUM_THREADS") == 1:
            self._has_one_core = True
            return self._compile(model)
        return compiled.create_infer_request()

    def _shipped(self, path: str, in_place: bool) -> tuple[tuple[str, str], Callable[[], Any]]:
        """The key of the whole graph, and how to compile it."""

        def make() -> tuple[Any, list[str]]:
            model = self._model(path)
            return self._compile(model, in_place), [*map(_name_of, model.outputs)]

        return (path, "in place" if in_place else "shipped"), make

    def _tapped(self, path: str, last: int | None, inputs_only: bool) -> tuple[Any, list[list[list[int]]]]:
        model = self._model(path).clone()
        nodes, varying = extension_nodes(model)
        nodes = nodes if last is None else nodes[: last + 1]
        taps: list[Any] = []
        positions: dict[tuple[str, int], int] = {}

        def tap(value: Any) -> int:
            key = (value.get_node().get_name(), value.get_index())
            if key not in positions:
                positions[key] = len(taps)
                taps.append(self._opset.result(value))
            return positions[key]

        layout = []
        for node in nodes:
            ports = [port for port in node.inputs() if port.get_source_output().get_node().get_name() in varying]
            fed = [tap(port.get_source_output()) for port in ports]
            if node.get_type_name() == "Truncate":
                self._shield(ports)
            layout.append([fed, [] if inputs_only and node is nodes[-1] else [*map(tap, node.outputs())]])
        # A graph compiles only if it has the sinks of the state that it reads, and no others.
        reads_state = any(node.get_type_name() == "ReadValue" for node in _upstream(taps))
        tapped = self._ov.Model(taps, model.get_sinks() if reads_state else [], model.get_parameters())
        return self._compile(tapped), layout

    def _shield(self, ports: list[Any]) -> None:
        """Gives an op that overwrites its inputs copies of them, or the op before it would look wrong."""
        lowest = np.int32(np.iinfo(np.int32).min)
        for port in ports:
            if port.get_partial_shape().rank.get_length() == 1:
                port.replace_source_output(self._opset.maximum(port.get_source_output(), lowest).output(0))


def _name_of(output: Any) -> str:
    """The converter's names are plain words; the ones that OpenVINO adds hold a digit or a colon."""
    return min(output.get_names() or {""}, key=lambda name: (not name.replace("_", "").isalpha(), name))


def _genai_or_failure(path: str, pair: bool) -> Any:
    """A failure is a value, so that it is kept too: loading is slow."""
    try:
        return open_genai(path, pair)
    except Exception as error:
        return Failure("exception", error_text(error, _LONGEST_GENAI_ERROR))


def _pipeline_or_failure(staging: Staging) -> Any:
    try:
        from .staged import Staged  # An old OpenVINO has no ops in Python.

        return Staged(staging)
    except Exception as error:
        return Failure("exception", error_text(error, _LONGEST_GENAI_ERROR))


def _truncation_side(model: Any) -> str | None:
    fed = [value for node in model.get_ops() if node.get_type_name() == "Truncate" for value in node.input_values()]
    constants = [value.get_node().data.tobytes() for value in fed if value.get_node().get_type_name() == "Constant"]
    return next((side.decode() for side in constants if side in (b"left", b"right")), None)


def _upstream(nodes: list[Any]) -> list[Any]:
    found: dict[str, Any] = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if found.setdefault(node.get_name(), node) is node:
            pending += [value.get_node() for value in node.input_values() if value.get_node().get_name() not in found]
    return list(found.values())


def main() -> None:
    requests, replies = channel.take_pipes()
    import openvino  # noqa: F401  (the slow import, done while the worker is still starting)

    replies.write(channel.MARK + b"\n")
    engine = None
    while True:
        timer.allow(0)
        try:
            method, arguments, limits = pickle.load(requests)
        except EOFError:
            os._exit(0)
        try:
            engine = engine or Engine()
            answers = getattr(engine, method)(*arguments)
            for seconds in limits:
                timer.allow(seconds)
                pickle.dump(next(answers), replies)
                replies.flush()
        except Exception as error:
            pickle.dump(Failure("exception", error_text(error)), replies)
            replies.flush()
