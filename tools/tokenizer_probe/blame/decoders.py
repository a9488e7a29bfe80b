"""Runs the original's decoder with some of its steps left out."""

from __future__ import annotations

from collections.abc import Sequence

from .. import converter
from ..bench.observation import TEXT_OUTPUT
from ..engine.ops import Failure
from ..original import attempt
from ..original.stages import HfStep
from .tracer import Tracer


def kept_ids(tracer: Tracer, ids: Sequence[int]) -> list[int]:
    """Those that the original turns into tokens."""
    assert tracer.stages
    added, skips = tracer.stages.added, tracer.bench.options.skip_special_tokens
    kept = []
    for index in ids:
        token = tracer.stages.backend.id_to_token(index)
        if token is not None and not (skips and token in added and added[token].special):
            kept.append(index)
    return kept


def decode_with(tracer: Tracer, ids: Sequence[int], steps: Sequence[HfStep]) -> str | Failure:
    from tokenizers import decoders

    assert tracer.stages
    tokens = [tracer.stages.backend.id_to_token(index) for index in kept_ids(tracer, ids)]
    return attempt(lambda: decoders.Sequence([step.component for step in steps]).decode(tokens))


def decode_without(tracer: Tracer, ids: Sequence[int], step: HfStep | None) -> str | Failure:
    assert tracer.stages
    return decode_with(tracer, ids, [other for other in tracer.stages.steps["decoder"] if other is not step])


def is_emulated(tracer: Tracer, step: HfStep) -> bool:
    """Whether a decoder with no handler mostly takes effect all the same, on runs of ids where it matters."""
    decoder = tracer.bench.graphs.decoder
    if not decoder or step.type in converter.handlers("decoder"):
        return False

    def measure() -> bool:
        size = tracer.bench.original.size
        rows = [[(start * 7919 + offset * 104729) % size for offset in range(3)] for start in range(60)]
        telling = [ids for ids in rows if decode_without(tracer, ids, step) != decode_without(tracer, ids, None)]
        decoded = decoder.run([telling]) if telling else None
        if not isinstance(decoded, dict):
            return False
        pairs = list(zip(telling, decoded[TEXT_OUTPUT].tolist(), strict=False))
        right = sum(text == decode_without(tracer, ids, None) for ids, text in pairs)
        wrong = sum(text == decode_without(tracer, ids, step) for ids, text in pairs)
        return right > wrong and right * 4 > len(telling)

    return tracer.session.remember(("emulated", step), measure)
