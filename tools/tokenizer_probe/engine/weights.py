"""The process that runs a model's real weights, and the worker's handle on it.

It is not the engine, since a model's crash says nothing about a tokenizer, and its memory should be given back.
"""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from ..records.effect import Head, PoolingMode
from ..support import channel
from ..support.wording import describe_exit, error_text
from .ops import Array, Failure
from .runner import GONE, read_replies, write_requests

# One row of each of the tokenizer's outputs.
Row = dict[str, list[int]]
# Otherwise the CPU plugin may compute in 16 bits, and quantizes activations and the cache.
_EXACT = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}


class ModelProcess:
    """It is asked first for a graph's path and a `Head`, and then for pairs of rows. It is not started again."""

    def __init__(self) -> None:
        command = [sys.executable, str(Path(__file__).parents[1] / "launch.py"), "engine.weights"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=write_requests, args=(self._process.stdin, self._requests), daemon=True).start()
        threading.Thread(target=read_replies, args=(self._process.stdout, self._replies), daemon=True).start()

    def ask(self, *arguments: Any, seconds: float) -> Any:
        """By the clock, since a model uses every core that there is."""
        self._requests.put(pickle.dumps(arguments))
        try:
            reply = self._replies.get(timeout=seconds)
        except queue.Empty:
            self.close()
            return Failure("hang", f"no result after {seconds:.0f} s")
        return Failure("crash", f"its process died, {describe_exit(self.close())}") if reply is GONE else reply

    def close(self) -> int:
        self._process.kill()
        self._requests.put(None)
        return self._process.wait()


class _Model:
    def __init__(self, path: str, head: Head) -> None:
        import openvino

        core = openvino.Core()
        supported = core.get_property("CPU", "SUPPORTED_PROPERTIES")
        settings = {name: value for name, value in _EXACT.items() if name in supported}
        model = core.read_model(path)
        compiled = core.compile_model(model, "CPU", settings)
        # One thread swallows an exception and returns the outputs of the call before, which would be a cosine of 1.
        if compiled.get_property("INFERENCE_NUM_THREADS") == 1:
            del compiled
            compiled = core.compile_model(model, "CPU", settings | {"NUM_STREAMS": "0"})
        self._head, self._inputs, self._request = head, compiled.inputs, compiled.create_infer_request()
        self._dense = {layer.weights: _read_dense(layer.weights) for layer in head.layers if layer.kind == "Dense"}

    def compare(self, expected: Row, actual: Row) -> float:
        right, fed = self._result(expected), self._result(actual)
        if self._head.measure == "score":
            return float(abs(_sigmoid(right.item()) - _sigmoid(fed.item())))
        return float(_unit(right) @ _unit(fed))

    def _result(self, row: Row) -> Array:
        length = len(row["input_ids"])
        mask = np.array(row.get("attention_mask", [1] * length))
        known = {"token_type_ids": [0] * length, "position_ids": np.maximum(mask.cumsum() - 1, 0), **row}
        known["attention_mask"] = mask
        feed = {}
        for place, port in enumerate(self._inputs):
            name = next((name for name in known if name in port.get_names()), None)
            if name is None:
                raise ValueError(f"no tokenizer gives its input {port.get_any_name()}")
            feed[place] = np.array([known[name]], port.element_type.to_dtype())
        result = self._request.infer(feed)[self._head.output][0].astype(np.float64)
        if self._head.modes:
            result = np.concatenate([pool(mode, result, mask) for mode in self._head.modes])
        for layer in self._head.layers:
            if layer.kind == "Normalize":
                result = _unit(result)
            else:
                dense = self._dense[layer.weights]
                result = dense["linear.weight"] @ result + dense.get("linear.bias", 0)
                result = np.tanh(result) if layer.tanh else result
        return result


def pool(mode: PoolingMode, states: Array, mask: Array) -> Array:
    """
    >>> states, mask = np.array([[1.0], [4.0], [9.0]]), np.array([1, 1, 0])
    >>> [pool(mode, states, mask).item() for mode in ("cls", "mean", "lasttoken", "weightedmean")]
    [1.0, 2.5, 4.0, 3.0]
    """
    places = np.flatnonzero(mask)
    kept = states[places]
    match mode:
        case "cls":
            return states[0]
        case "lasttoken":
            return kept[-1]
        case "max":
            return kept.max(axis=0)
        case "mean":
            return kept.mean(axis=0)
        case "mean_sqrt_len_tokens":
            return kept.sum(axis=0) / np.sqrt(len(kept))
        case "weightedmean":
            return np.average(kept, axis=0, weights=places + 1)


def _read_dense(path: str) -> dict[str, Array]:
    from safetensors.numpy import load_file

    return load_file(path)


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def _sigmoid(logit: float) -> float:
    """TextRerankPipeline's score."""
    return (1 + np.tanh(logit / 2)) / 2


def main() -> None:
    requests, replies = channel.take_pipes()
    replies.write(channel.MARK + b"\n")
    np.seterr(all="ignore")  # What is not a number is returned as such.
    model = None
    while True:
        try:
            arguments = pickle.load(requests)
        except EOFError:
            os._exit(0)
        reply: float | Failure | None = None
        try:
            if model:
                reply = model.compare(*arguments)
            else:
                model = _Model(*arguments)
        except Exception as error:
            reply = Failure("exception", error_text(error))
        pickle.dump(reply, replies)
        replies.flush()
