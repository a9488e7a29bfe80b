"""Who runs a tokenizer's graphs. To add one, write a `Runtime`, and give it a row here under a `RuntimeName`."""

from __future__ import annotations

from ..records import RuntimeName
from .base import Runtime
from .genai import GenaiTokenizer
from .graphs import CompiledGraphs
from .pipeline import GenaiPipeline
from .server import ModelServer

RUNTIMES: dict[RuntimeName, Runtime] = {
    "graphs": CompiledGraphs(),
    "genai": GenaiTokenizer(),
    "pipeline": GenaiPipeline(),
    "server": ModelServer(),
}
