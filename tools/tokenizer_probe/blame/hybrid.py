"""Tokenizers that are the graph up to some step of the original, and the original from there on.

The converter moves, merges and emulates steps, so values inside the two sides may differ with no fault. Letting the
original finish shows whether a difference reaches the ids.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..engine.ops import Failure, Op, OpRun
from ..meanings.base import InvalidParameters, NoMeaning
from ..meanings.layouts import Piece, read_strings
from ..meanings.models import BPETokenizer
from ..meanings.unicode_forms import from_byte_alphabet, to_byte_alphabet
from ..original import attempt
from ..original.stages import HfStep, Segment
from ..records import Stage
from .tracer import Tracer


@dataclass
class Slot:
    """A step of the original before its model. `step` is None for added tokens, and for ops that match no step."""

    stage: Stage
    step: HfStep | None = None


class Hybrid:
    def __init__(self, tracer: Tracer, text: str, runs: Sequence[OpRun], model: Op) -> None:
        """`runs` are those of the ops before the model."""
        assert tracer.stages
        self.tracer, self.stages, self.text = tracer, tracer.stages, text
        self.runs = {run.op: run for run in runs}
        self.slots = [Slot("special_tokens")]
        for section, stage in (("normalizer", "normalization"), ("pre_tokenizer", "pre_tokenization")):
            self.slots += [Slot(step.stage, step) for step in self.stages.steps[section]]  # type: ignore[index]
            self.slots.append(Slot(stage))  # type: ignore[arg-type]
        self.spans = {op: self._span(op) for op in self.runs}
        self.maps_bytes = any(op.type == "BytesToChars" for op in self.runs)
        meaning = tracer.ops.meaning(model)
        # Later releases move the byte-level alphabet out of the pipeline and into the vocabulary.
        self._bytes_in_vocabulary = (
            isinstance(meaning, BPETokenizer)
            and not self.maps_bytes
            and (meaning.is_byte_level or to_byte_alphabet(b" ").encode() not in meaning.ids)
        )
        self._has_mask = any(op.type == "SpecialTokensSplit" for op in self.runs)
        self._seen: dict[tuple[Op, tuple[Piece, ...]], list[Piece] | Failure] = {
            (run.op, tuple(read_strings([run.inputs[place] for place in run.op.fed])[0])): read_strings(run.outputs)[0]
            for run in runs
            if not isinstance(run.outputs, Failure)
        }

    def _span(self, op: Op) -> tuple[int, int]:
        steps, stage = self.tracer.hf_steps(op), self.tracer.stage(op)
        places = [place for place, slot in enumerate(self.slots) if slot.step in steps]
        places = places or [max(place for place, slot in enumerate(self.slots) if slot.stage == stage)]
        return min(places), max(places)

    def cuts(self) -> list[int]:
        """The slots after which the graph can hand over: no op stands for steps on both sides."""
        spans = self.spans.values()
        return [cut for cut in range(len(self.slots)) if not any(first <= cut < last for first, last in spans)]

    def ops_between(self, after: int, last: int) -> list[Op]:
        return [op for op, span in self.spans.items() if after < span[1] <= last]

    def pieces(self, cut: int, by_meaning: Collection[Op] = (), before: Op | None = None) -> list[Piece]:
        """The text after the graph's ops for the slots up to `cut`, in the graph's order."""
        pieces = [(self.text.encode(), False)]
        for op in self.ops_between(-1, cut):
            if op is before:
                break
            pieces = self.meant(op, pieces) if op in by_meaning else self.actual(op, pieces)
        return pieces

    def actual(self, op: Op, pieces: list[Piece]) -> list[Piece]:
        key = (op, tuple(pieces))
        if key not in self._seen:
            self._seen[key] = self.tracer.ops.run_on(op, pieces)
        result = self._seen[key]
        if isinstance(result, Failure):
            raise NoMeaning(f"{op.type} failed when run alone: {result.message}")
        return result

    def meant(self, op: Op, pieces: list[Piece]) -> list[Piece]:
        try:
            return self.tracer.ops.wanted(op, [pieces])[0]
        except (NoMeaning, InvalidParameters):
            return self.actual(op, pieces)

    def segments(self, pieces: list[Piece], cut: int) -> list[Segment]:
        """The graph's pieces as the original would hold them after that slot."""
        byte_level = self._is_byte_level(cut)
        splits_added = any(span == (0, 0) for span in self.spans.values())
        segments = []
        for data, added in pieces:
            text = data.decode(errors="replace")
            if splits_added and not self._has_mask:
                unmapped = from_byte_alphabet(text).decode(errors="replace") if byte_level and self.maps_bytes else text
                text, added = (unmapped, True) if unmapped in self.stages.added else (text, False)
            elif byte_level and self._bytes_in_vocabulary and not added:
                text = to_byte_alphabet(data)
            segments += [(text, added)] if text else []
        return segments

    def _is_byte_level(self, cut: int) -> bool:
        return any(slot.step and slot.step.type == "ByteLevel" for slot in self.slots[: cut + 1])

    def readable(self, segments: list[Segment], cut: int) -> list[str | bytes]:
        """The strings that the segments stand for, out of the byte-level alphabet."""
        is_mapped = self._is_byte_level(cut)
        return [from_byte_alphabet(text) if is_mapped and not added else text for text, added in segments]

    def steps_after(self, cut: int, last: int | None = None) -> list[HfStep]:
        return [slot.step for slot in self.slots[cut + 1 : None if last is None else last + 1] if slot.step]

    def finish(self, pieces: list[Piece], cut: int) -> Any:
        """The ids when the original takes over after that slot."""
        return attempt(lambda: self.stages.ids(self.stages.advance(self.segments(pieces, cut), self.steps_after(cut))))
