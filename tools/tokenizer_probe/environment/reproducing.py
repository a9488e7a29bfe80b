"""Finds the steps that raise the user's error, and what a program must do otherwise to get past them."""

from __future__ import annotations

from dataclasses import dataclass

from ..engine.programs import StepName
from ..engine.runner import our_python
from ..records import CALL_FAILS, Finding, Impact, make_finding
from .outcomes import Outcomes, Raised
from .same_error import holds_crash, holds_error
from .wording import DOING

NOT_REPRODUCED = (
    "No way of loading and calling this tokenizer raises that error here, so nothing is blamed for it. It may come "
    "from another environment, another folder, another device than the CPU, or the model itself."
)


@dataclass(frozen=True)
class _Otherwise:
    """The step that does the same thing in the right way."""

    step: StepName
    name: str
    cause: str
    advice: str


_NO_EXTENSION = (
    "extension",
    "The tokenizer's ops are in an extension, which the program has not loaded.",
    "Put `import openvino_tokenizers` before the program makes its openvino.Core. In C++, call core.add_extension with "
    "that package's library. If it does so already, as the Model Server does, it ran in another runtime than this one, "
    "and one that is older than the export: upgrade that.",
)
# These steps can fail on a sound export.
_OTHERWISE: dict[StepName, _Otherwise] = {
    "bare_tokenizer": _Otherwise("tokenizer", *_NO_EXTENSION),
    "bare_detokenizer": _Otherwise("detokenizer", *_NO_EXTENSION),
    "chat": _Otherwise(
        "chat_with_a_template",
        "template",
        "The export has no chat template that this GenAI can use.",
        "For a model that was not trained to chat, pass plain text to generate, with apply_chat_template=False and "
        "no start_chat. Otherwise give GenAI the model's template, with set_chat_template.",
    ),
    "pair": _Otherwise(
        "pair_with_a_second_input",
        "pair",
        "The tokenizer was loaded for single texts.",
        "Load it as Tokenizer(folder, add_second_input=True).",
    ),
    "open_by_file": _Otherwise("open", "path", "GenAI takes a folder.", "Pass the export's folder."),
}


def steps_raising(printed: str, outcomes: Outcomes) -> list[StepName]:
    # The tiny graph stands for whichever one the program read first.
    failed = {step: raised for step, raised in outcomes.failed.items() if step in DOING}
    return [step for step, raised in failed.items() if _is_in(printed, raised, of_any_file=step == "tiny_graph")]


def _is_in(printed: str, raised: Raised, of_any_file: bool = False) -> bool:
    if raised.exit_code is not None and holds_crash(printed, raised.exit_code):
        return True
    return holds_error(printed, raised.said, of_any_file)


def is_a_misuse(step: StepName, outcomes: Outcomes) -> bool:
    """Whether the error goes, or gives way to another, when the program does it in the right way."""
    if step not in _OTHERWISE:
        return False
    right = _OTHERWISE[step].step
    other = outcomes.failed.get(right)
    return right in outcomes.passed or bool(other and not _is_in(other.said, outcomes.failed[step]))


def finding_for(step: StepName, outcomes: Outcomes) -> Finding:
    """For a step whose failure no other finding explains."""
    failure = outcomes.failed[step].failure
    otherwise = _OTHERWISE[step] if is_a_misuse(step, outcomes) else None
    signature = f"usage:{CALL_FAILS}:{otherwise.name}" if otherwise else f"export:{CALL_FAILS}:{step}"
    cause = otherwise.cause if otherwise else "No experiment showed why this happens."
    # In our own environment it shows only that the error could have come so.
    is_proven = otherwise and outcomes.packages.python != our_python()
    return make_finding(
        "conversion",
        "usage" if otherwise else "export",
        f"{cause} {DOING[step]} gives: {failure.message}",
        "The same call does not raise this error when it is made as the workaround says." if is_proven else None,
        cause=signature,
        signature=signature,
        symptom=failure.symptom,
        actual=failure.message,
        workaround=otherwise.advice if otherwise else None,
        impact=Impact("ordinary", "error"),
    )
