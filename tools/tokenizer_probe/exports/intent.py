"""What a model needs of its tokenizer. It is never shown the tokenizer's graphs, since those are what is tested."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from ..records import Options, Side, Target
from . import ModelGraph

Task = Literal["generate", "embed", "rerank", "classify", "condition", "transcribe", "unknown"]
_GENERATING_CLASS = "(ForCausalLM|LMHeadModel|ForConditionalGeneration)$"
_VECTORS = {"last_hidden_state", "sentence_embedding", "token_embeddings", "text_embeds"}
_ONLY_ENCODE: tuple[Task, ...] = ("embed", "rerank", "classify", "condition")
_PIPELINES: dict[Task, str] = {
    "generate": "LLMPipeline",
    "embed": "TextEmbeddingPipeline",
    "rerank": "TextRerankPipeline",
    "transcribe": "WhisperPipeline",
}


@dataclass(frozen=True)
class ModelFiles:
    """What is known of the model: its graphs if the export has them, and the export's settings or else its own."""

    graphs: tuple[ModelGraph, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    # None if there is no generation config.
    generation: dict[str, Any] | None = None
    config_is_exported: bool = False
    text_encoder: str | None = None
    # The length limits of the original's tokenizer, and of sentence-transformers.
    tokenizer_limit: int | None = None
    sentence_limit: Any = None
    is_gguf: bool = False

    def is_a(self, pattern: str) -> bool:
        classes = self.config.get("architectures")
        return isinstance(classes, list) and any(re.search(pattern, str(name)) for name in classes)

    @property
    def inputs(self) -> set[str]:
        return {name for graph in self.graphs for name in graph.inputs}

    @property
    def outputs(self) -> set[str]:
        return {name for graph in self.graphs for name in graph.outputs}


@dataclass(frozen=True)
class Intent:
    """With no model there is no known task, and all of the tokenizer is compared, under its recorded flags."""

    has_model: bool = False
    task: Task = "unknown"
    # These two are told by the config too. Whether it continues its prompt, as a translator or an embedder does not:
    generates: bool | None = None
    takes_pairs: bool = False
    # What the caller gave, or else what the task needs. None leaves it to the export.
    add_special_tokens: bool | None = None
    padding_side: Side | None = None
    # The ids from this one on stand for times, and are never shown as text.
    first_timestamp: int | None = None
    runtime: Target = "genai"
    # The most ids that the model takes.
    max_length: int | None = None
    # A reranker that is a decoder scores the last place of both texts, joined.
    joins_pairs: bool = False
    # The class of GenAI that runs the model, if there is one, and the model's graphs.
    pipeline: str | None = None
    models: tuple[str, ...] = ()

    @property
    def decodes(self) -> bool:
        return self.task not in _ONLY_ENCODE


def intent_of(model: ModelFiles, asked: Options, runtime: Target = "genai") -> Intent:
    """
    >>> graph = ModelGraph("openvino_model.xml", frozenset({"input_ids"}), frozenset({"last_hidden_state"}))
    >>> intent = intent_of(ModelFiles((graph,)), Options())
    >>> intent.task, intent.add_special_tokens, intent.decodes
    ('embed', True, False)
    """
    generates = _generates(model)
    # A reranker is a classifier with one score.
    takes_pairs = model.is_a("ForSequenceClassification$") and len(model.config.get("id2label") or ()) == 1
    task = _task(model, generates, takes_pairs)

    add_special_tokens = asked.add_special_tokens
    if add_special_tokens is None and takes_pairs and runtime == "server":  # It puts them round the pair itself.
        add_special_tokens = False
    if add_special_tokens is None and task in _ONLY_ENCODE:
        add_special_tokens = True
    # GenAI continues each row of a batch from its last place. Graphs on their own may be for another use.
    is_served = model.graphs or (model.config_is_exported and model.is_a(_GENERATING_CLASS))
    padding_side = asked.padding_side or ("left" if generates and is_served else None)
    last_word = (model.generation or {}).get("no_timestamps_token_id")
    return Intent(
        runtime=runtime,
        has_model=bool(model.graphs),
        task=task,
        generates=generates,
        takes_pairs=takes_pairs,
        add_special_tokens=add_special_tokens,
        padding_side=padding_side,
        first_timestamp=last_word + 1 if task == "transcribe" and isinstance(last_word, int) else None,
        max_length=asked.max_length or _length_limit(model, task),
        joins_pairs=task == "rerank" and "position_ids" in model.inputs,
        pipeline=None if task == "rerank" and runtime == "server" else _pipeline(model, task),
        models=tuple(graph.path for graph in model.graphs),
    )


def _length_limit(model: ModelFiles, task: Task) -> int | None:
    if task == "embed" and isinstance(model.sentence_limit, int):
        return model.sentence_limit
    inner = model.config.get("text_config")
    positions = _usable_positions(inner if isinstance(inner, dict) else model.config)
    limits = [limit for limit in (model.tokenizer_limit, positions) if isinstance(limit, int) and limit > 0]
    return min(limits) if limits and model.graphs else None


def _usable_positions(config: dict[str, Any]) -> Any:
    """A model that numbers its positions from after the padding id lists that many more than a round number.

    >>> [_usable_positions({"max_position_embeddings": each, "pad_token_id": 1}) for each in (514, 512, 77)]
    [512, 512, 77]
    """
    positions, padding = config.get("max_position_embeddings"), config.get("pad_token_id")
    if isinstance(positions, int) and isinstance(padding, int) and positions % 8 == padding + 1:
        return positions - padding - 1
    return positions


def _pipeline(model: ModelFiles, task: Task) -> str | None:
    if task == "condition":
        return model.text_encoder
    if task == "generate" and "inputs_embeds" in model.inputs:
        return "VLMPipeline"
    return _PIPELINES.get(task)


def _generates(model: ModelFiles) -> bool | None:
    if model.config.get("is_encoder_decoder") or any(
        graph.path.endswith("_encoder_model.xml") for graph in model.graphs
    ):
        return False
    if model.graphs:  # A generating class can be exported for its embeddings, and then has no logits.
        has_a_cache = any(name.startswith(("beam_idx", "past_key_values")) for name in model.inputs)
        return has_a_cache or ("logits" in model.outputs and model.is_a(_GENERATING_CLASS))
    if model.config.get("architectures"):
        return model.is_a(_GENERATING_CLASS)
    return True if model.is_gguf or model.generation is not None else None


def _task(model: ModelFiles, generates: bool | None, takes_pairs: bool) -> Task:
    if not model.graphs:
        return "unknown"
    if model.text_encoder:
        return "condition"
    if generates:
        return "generate"
    if "input_features" in model.inputs:
        return "transcribe"
    if len(model.graphs) > 1 or "input_ids" not in model.inputs:
        return "unknown"
    if "logits" not in model.outputs:
        return "embed" if model.outputs & _VECTORS else "unknown"
    if takes_pairs:
        return "rerank"
    return "classify" if model.is_a("ForSequenceClassification$") else "unknown"
