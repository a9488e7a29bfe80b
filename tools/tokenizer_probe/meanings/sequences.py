"""The ops that truncate, join and pad rows of ids. Each reads its whole input as one value."""

from __future__ import annotations

from typing import Any

from ..engine.ops import Array
from .base import InvalidParameters, Meaning, NoMeaning, Rows
from .layouts import read_dense, read_ids


class Truncate(Meaning):
    cpp_file = "truncate.cpp"
    stage = "post_processing"
    read_output = staticmethod(read_ids)

    def read_input(self, inputs: list[Array]) -> Rows:
        sequences = [read_ids(inputs[start : start + 3]) for start in range(0, len(inputs) - 3, 3)]
        return [sequences, int(inputs[-3].item()), inputs[-2].tobytes().decode(), inputs[-1].tobytes().decode()]

    def apply(self, rows: Rows) -> Rows:
        sequences, limit, side, mode = rows
        if limit < 0:
            raise InvalidParameters(f"it was told to keep {limit} tokens")
        if side not in ("left", "right"):
            raise InvalidParameters(f"there is no side named {side!r}")
        if len(sequences) == 2 and mode != "longest_first":
            raise NoMeaning(f"its mode is {mode}")
        kept = [_shares([len(ids) for ids in together], limit) for together in zip(*sequences, strict=True)]
        return [
            ids[: shares[place]] if side == "right" else ids[len(ids) - shares[place] :]
            for place, sequence in enumerate(sequences)
            for ids, shares in zip(sequence, kept, strict=True)
        ]


def _shares(lengths: list[int], limit: int) -> list[int]:
    """As `tokenizers` shares a limit: the shorter keeps up to half, and the second counts as longer in a tie."""
    if len(lengths) == 1 or sum(lengths) <= limit:
        return [min(length, limit) for length in lengths]
    shorter = min(*lengths, limit // 2)
    return [shorter, limit - shorter] if lengths[0] <= lengths[1] else [limit - shorter, shorter]


class CombineSegments(Meaning):
    cpp_file = "combine_segments.cpp"
    stage = "post_processing"
    read_output = staticmethod(read_ids)

    def read_input(self, inputs: list[Array]) -> Rows:
        segments = [read_ids(inputs[start : start + 3]) for start in range(0, len(inputs) - 1, 3)]
        return [segments, inputs[-1].reshape(-1).tolist()]

    def apply(self, rows: Rows) -> Rows:
        segments, type_ids = rows
        if len(type_ids) != len(segments):
            raise InvalidParameters(f"it has {len(segments)} segments and {len(type_ids)} type ids")
        batch = [
            [segment[row if len(segment) > 1 else 0] for segment in segments] for row in range(max(map(len, segments)))
        ]
        ids = [[token for part in parts for token in part] for parts in batch]
        return ids + [[type_ids[place] for place, part in enumerate(parts) for _ in part] for parts in batch]


class RaggedToDense(Meaning):
    cpp_file = "ragged_to_dense.cpp"
    stage = "post_processing"
    read_output = staticmethod(read_dense)

    def read_input(self, inputs: list[Array]) -> Rows:
        pad_right = bool(inputs[5].item()) if len(inputs) > 5 else self.attributes.get("pad_right", True)
        return [read_ids(inputs[:3]), int(inputs[3].item()), int(inputs[4].item()), pad_right]

    def apply(self, rows: Rows) -> Rows:
        sequences, width, padding, pad_right = rows

        def padded(values: list[int], filler: Any) -> list[int]:
            fill = [filler] * (width - len(values))
            return values[:width] + fill if pad_right else fill + values[:width]

        return [padded(ids, padding) for ids in sequences] + [padded([1] * len(ids), 0) for ids in sequences]
