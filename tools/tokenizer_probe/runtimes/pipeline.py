"""The pipeline of GenAI that the model's task calls for. It is the real one, with stand-ins for the model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..converter.conversion import Graphs
from ..engine.ops import Failure, Staging, Unsupported
from ..exports import Export
from ..exports.intent import Intent
from ..records import Options
from .base import Outputs, Runtime
from .cases import Batch, Chat, Given, Ids, Pair, Text

_TEXT_OUTPUT = "string_output"


@dataclass(frozen=True)
class GenaiPipeline(Runtime):
    beneath = "genai"
    location = "genai"
    # A pipeline is that of one export, so the row of the table is given these before it runs.
    export: Export | None = None
    intent: Intent = field(default_factory=Intent)

    def run(self, graphs: Graphs, options: Options, cases: Sequence[Given]) -> Iterator[Outputs | Failure]:
        calls = [self._call_for(case, options) for case in cases]
        replies = iter(self.call(graphs, options, [call for call in calls if call]))
        for call in calls:
            reply = next(replies) if call else Unsupported("exception", f"{self.intent.pipeline} takes no such input")
            yield {_TEXT_OUTPUT: [reply]} if isinstance(reply, str) else reply

    def call(self, graphs: Graphs, options: Options, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Each call is the name of a method of `Staged`, and its arguments."""
        assert self.export and self.intent.pipeline and graphs.encoder
        staging = Staging(
            pipeline=self.intent.pipeline,
            models=self.intent.models,
            settings=str(self.export.folder),
            graphs=tuple(graph.path for graph in graphs.each()),
            other_back_end=options.other_back_end,
        )
        return graphs.encoder.runner.genai.call_pipeline(staging, calls)

    def _call_for(self, case: Given, options: Options) -> tuple[Any, ...] | None:
        texts = [case.text] if isinstance(case, Text) else [*getattr(case, "texts", ())]
        match self.intent.task, case:
            case "embed", Text() | Batch():
                return "embed", texts
            case "rerank", Pair():
                return "rerank", *texts
            case "condition", Text() | Batch((_,)):
                return "condition", texts[0], options.max_length
            case "generate", Text() | Batch():
                return "prompt", texts
            case "generate", Chat(request):
                return "chat", request
            case "transcribe", Text():
                return "hint", texts[0]
            case (("generate" | "transcribe"), Ids((row,))):
                return "say", list(row)
        return None

    def conversion_for(self, options: Options, plain: Options) -> Options:
        """A pipeline cuts at the length that the graph holds."""
        return plain.changed({"batch": options.batch, "max_length": options.max_length})

    def shown(self, expected: Outputs, actual: Outputs) -> Outputs:
        """Only what the model takes."""
        return {name: rows for name, rows in expected.items() if name in actual}
