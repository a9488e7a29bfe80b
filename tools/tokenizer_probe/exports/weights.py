"""Whether an export's own model can be run."""

from __future__ import annotations

import os
from pathlib import Path

from ..records.effect import Measure
from . import Export
from .intent import Task

MEASURES: dict[Task, Measure] = {"embed": "cosine", "rerank": "score"}


def weights_of(export: Export) -> Path:
    """An embedder or a reranker has one graph. Its weights may be missing."""
    return (Path(export.models[0].path)).with_suffix(".bin")


def has_weights(export: Export) -> bool:
    return os.path.isfile(weights_of(export)) and os.path.getsize(weights_of(export)) > 0
