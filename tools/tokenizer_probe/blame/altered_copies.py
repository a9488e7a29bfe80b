"""Alters a copy of the original until it converts. That, and not the traceback, shows what stops a conversion."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Sequence
from typing import Any

from ..converter.conversion import Breakdown, convert
from ..original import Original, Referenced, attempt
from ..original.stages import MEMBERS, HfStep, component
from .kinds import Change
from .tracer import Tracer

_STAND_IN = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}


def breakdown_after(tracer: Tracer, changes: Sequence[Change]) -> Breakdown | None:
    """None if the altered tokenizer converts. One that cannot be altered so breaks down as before."""
    altered = attempt(lambda: _altered(tracer, changes))
    if not isinstance(altered, Original):
        return tracer.bench.graphs.breakdown
    graphs = convert(altered, tracer.bench.options, tracer.session.runner, tracer.session.subject.conversion.alteration)
    graphs.discard()
    return graphs.breakdown


def candidates(tracer: Tracer, suspect: HfStep | None, skipped: Sequence[HfStep]) -> Iterator[Change]:
    """The least drastic and the likeliest first. `skipped` are the decoders that have no handler."""
    assert tracer.stages
    # A decoder that the converter skips inside a Sequence may be one that it knows on its own.
    yield from (Change("alone", step) for step in skipped)
    if not tracer.stages.added:
        yield Change("token_added")
    steps = [step for section in tracer.stages.steps.values() for step in section]
    for step in sorted(steps, key=lambda step: step is not suspect):
        if step.section == "model":
            is_set = [name for name, value in step.config.items() if value and name not in ("type", "unk_token")]
            yield from (Change("setting_off", step, name) for name in is_set)
        else:
            yield Change("dropped", step)
    yield Change("replaced", tracer.stages.steps["model"][0])


def _altered(tracer: Tracer, changes: Sequence[Change]) -> Original:
    given = tracer.bench.original
    given = given.wrapper if isinstance(given, Referenced) else given
    tokenizer = copy.deepcopy(given.for_conversion(tracer.bench.options, always_truncates=False))
    for change in changes:
        _apply(tracer, tokenizer.backend_tokenizer, change, changes)
        if change.how == "token_added":
            tokenizer.add_special_tokens({"additional_special_tokens": ["<added>"]})
    # Some alterations do not survive copying, and this copy is converted only once.
    return Original(tokenizer, load_again=lambda: tokenizer)


def _apply(tracer: Tracer, backend: Any, change: Change, changes: Sequence[Change]) -> None:
    from tokenizers import Tokenizer

    step = change.step
    assert tracer.stages
    if step is None:
        return
    if change.how == "replaced":
        backend.model = Tokenizer.from_str(json.dumps({"version": "1.0", "model": _STAND_IN})).model
    elif change.how == "setting_off":
        assert change.setting
        setattr(backend.model, change.setting, False if step.config[change.setting] is True else None)
    elif change.how == "alone":
        setattr(backend, step.section, component(step.section, step.config))
    else:
        dropped = [each.step for each in changes if each.how == "dropped"]
        others = [other.config for other in tracer.stages.steps[step.section] if other not in dropped]
        sequence = {"type": "Sequence", MEMBERS[step.section]: others}
        setattr(backend, step.section, component(step.section, sequence) if others else None)
