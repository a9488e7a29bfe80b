"""Runs the original's decoder with some of its steps left out."""

from __future__ import annotations

from collections.abc import Sequence

from ..graph.ops import Failure
from ..sides import converter
from ..sides.observation import TEXT_OUTPUT
from ..sides.original import attempt
from ..sides.stages import HfStep
from .lab import Lab


def kept_ids(lab: Lab, ids: Sequence[int]) -> list[int]:
    """Those that the original turns into tokens."""
    assert lab.stages
    added, skips = lab.stages.added, lab.bench.options.skip_special_tokens
    kept = []
    for index in ids:
        token = lab.stages.backend.id_to_token(index)
        if token is not None and not (skips and token in added and added[token].special):
            kept.append(index)
    return kept


def decode_with(lab: Lab, ids: Sequence[int], steps: Sequence[HfStep]) -> str | Failure:
    from tokenizers import decoders

    assert lab.stages
    tokens = [lab.stages.backend.id_to_token(index) for index in kept_ids(lab, ids)]
    return attempt(lambda: decoders.Sequence([step.component for step in steps]).decode(tokens))


def decode_without(lab: Lab, ids: Sequence[int], step: HfStep | None) -> str | Failure:
    assert lab.stages
    return decode_with(lab, ids, [other for other in lab.stages.steps["decoder"] if other is not step])


def is_emulated(lab: Lab, step: HfStep) -> bool:
    """Whether a decoder with no handler mostly takes effect all the same, on runs of ids where it matters."""
    decoder = lab.bench.graphs.decoder
    if not decoder or step.type in converter.handlers("decoder"):
        return False

    def measure() -> bool:
        size = lab.bench.original.size
        rows = [[(start * 7919 + offset * 104729) % size for offset in range(3)] for start in range(60)]
        telling = [ids for ids in rows if decode_without(lab, ids, step) != decode_without(lab, ids, None)]
        decoded = decoder.run([telling]) if telling else None
        if not isinstance(decoded, dict):
            return False
        pairs = list(zip(telling, decoded[TEXT_OUTPUT].tolist(), strict=False))
        right = sum(text == decode_without(lab, ids, None) for ids, text in pairs)
        wrong = sum(text == decode_without(lab, ids, step) for ids, text in pairs)
        return right > wrong and right * 4 > len(telling)

    return lab.session.remember(("emulated", step), measure)
