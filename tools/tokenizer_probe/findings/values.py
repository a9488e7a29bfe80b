"""Shows the values that faults hold: ids with their tokens, pieces as text, ops and steps with their settings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..blame.fault import Fault, Ids
from ..blame.kinds import OpSummary
from ..converter.conversion import Breakdown
from ..engine.ops import Failure
from ..meanings.unicode_forms import from_byte_alphabet
from ..original import Original
from ..original.stages import HfStep
from ..records import ShownSides
from ..support.wording import clip, contrast, show, sides_of

# Left out of an op's description, with whatever is off or empty.
_USUAL = (("max_splits", -1), ("global_replace", True), ("normalization_form", "identity"))
_VERBS = {"exception": "threw", "crash": "crashed", "hang": "hung"}


def named(original: Original, ids: Sequence[int]) -> list[str]:
    """Ids with the original's tokens beside them. A byte-level token is shown as the text that it stands for."""
    steps = original.stages.front if original.stages else []
    is_byte_level = any(step.type == "ByteLevel" for step in steps)

    def token(index: int) -> str:
        spelled = original.token(index)
        if not is_byte_level or (original.stages and spelled in original.stages.added):
            return spelled
        text = from_byte_alphabet(spelled).decode(errors="surrogateescape")
        return "".join(f"<0x{ord(each) - 0xDC00:02X}>" if "\udc80" <= each <= "\udcff" else each for each in text)

    return [f"{index}:{token(index)}" if index >= 0 else str(index) for index in ids[:2000]]


def plain(value: Any) -> Any:
    """One row without its brackets, and strings without their skip flags."""
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], bool):
        return value[0]
    if isinstance(value, list):
        return plain(value[0]) if len(value) == 1 and isinstance(value[0], list) else [plain(item) for item in value]
    return value


def happened(failure: Failure) -> str:
    return f"{_VERBS[failure.symptom]}: {failure.message}"


def _readable(original: Original, fault: Fault) -> list[Any]:
    return [named(original, each) if isinstance(each, Ids) else plain(each) for each in (fault.expected, fault.actual)]


def both_sides(original: Original, fault: Fault) -> ShownSides | None:
    """What `both_values` words, for a screen to lay side by side."""
    values = _readable(original, fault)
    return None if any(isinstance(value, (Breakdown, Failure)) for value in values) else sides_of(*values)


def both_values(original: Original, fault: Fault) -> tuple[str, str]:
    """The expected value and the actual one, each around their first difference."""
    expected, actual = _readable(original, fault)
    if isinstance(actual, Breakdown):
        return "a graph", clip(actual.message, 120)
    if isinstance(expected, Failure):
        return happened(expected), "" if actual is None else show(actual)
    if isinstance(actual, Failure):
        return "a result" if expected is None else show(expected), happened(actual)
    if actual is None:
        return show(expected), "no such output"
    return contrast(expected, actual)


def op_text(summary: OpSummary) -> str:
    op_type, parameters = summary
    shown = {
        name: value
        for name, value in parameters.items()
        if value is not False and value != "" and (name, value) not in _USUAL
    }
    return f"{op_type} {show(shown)}" if shown else op_type


def step_text(step: HfStep) -> str:
    settings = {name: value for name, value in step.config.items() if name not in ("type", "precompiled_charsmap")}
    return f"{step.type} {show(settings)}" if settings else step.type
