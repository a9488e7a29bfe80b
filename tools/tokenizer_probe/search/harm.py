"""What a difference does to the user."""

from __future__ import annotations

from ..bench.observation import Observation
from ..engine.ops import Failure
from ..original import Original, attempt
from ..records import Harm


def harm_of(original: Original, seen: Observation) -> Harm:
    """`resplit` is for ids that differ and spell the same text."""
    differences = seen.differences()
    if seen.original_failure or any(
        actual is None or isinstance(actual, Failure) for _, actual in differences.values()
    ):
        return "error"
    if "input_ids" not in differences or (seen.decoding and seen.decoding.differing()):
        return "changed"

    def spelled(rows: list[list[int]]) -> object:
        decode = original.tokenizer.decode
        return attempt(lambda: [decode(row, clean_up_tokenization_spaces=False) for row in rows])

    expected, actual = differences["input_ids"]
    markers = [
        [index for row in rows for index in row if index in original.chat_markers] for rows in (expected, actual)
    ]
    return "resplit" if spelled(expected) == spelled(actual) and markers[0] == markers[1] else "changed"


def failure_types_of(seen: Observation, decoding: bool) -> set[str]:
    """In the checker's words, for the half in which a fault lies."""
    if decoding:
        return {"decode_mismatch"}
    expected, actual = seen.differences().get("input_ids", ([], []))
    same_shape = isinstance(actual, list) and [*map(len, expected)] == [*map(len, actual)]
    return {"token_id_mismatch" if same_shape else "shape_mismatch"}
