"""Answers for what the caller's program printed, on an export that its environment can run."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..blame import kinds
from ..blame.folder import stops_genai
from ..converter.conversion import Breakdown
from ..engine.ops import Failure
from ..engine.programs import StepName
from ..environment.outcomes import Outcomes, run_programs
from ..environment.reproducing import finding_for, is_a_misuse, steps_raising
from ..environment.same_error import holds_error
from ..records import ENCODER_FILE, Finding
from ..search.ledger import Cause
from ..search.trials import Trials


@dataclass
class Explained:
    """The keys of the causes behind a failure, or else a finding of its own."""

    keys: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_reproduced(self) -> bool:
        return bool(self.keys or self.findings)


def explain_error(trials: Trials, printed: str) -> Explained:
    if keys := {key for key, cause in trials.ledger.causes.items() if _raises(cause, printed)}:
        return Explained(keys)
    outcomes = _outcomes(trials)
    steps = steps_raising(printed, outcomes)
    # If the right way raises it too, the program's way is not the cause.
    steps.sort(key=lambda step: (is_a_misuse(step, outcomes), step.startswith("bare")))
    return _explain(trials, steps[0], outcomes) if steps else Explained()


def failures_to_run(trials: Trials) -> list[Finding]:
    """With no original, no comparison would meet these."""
    outcomes = _outcomes(trials)
    step = outcomes.first_of("tokenizer", "detokenizer", "encode")
    return _explain(trials, step, outcomes).findings if step else []


def _outcomes(trials: Trials) -> Outcomes:
    encoder = trials.session.bench().graphs.encoder
    if not encoder or Path(encoder.path).name != ENCODER_FILE:
        return Outcomes()
    folder = Path(encoder.path).parent
    return trials.session.remember("programs", lambda: run_programs(encoder.runner.python, folder))


def _raises(cause: Cause, printed: str) -> bool:
    actual = cause.fault.actual
    return isinstance(actual, (Failure, Breakdown)) and holds_error(printed, actual.message)


def _explain(trials: Trials, step: StepName, outcomes: Outcomes) -> Explained:
    keys = {key for key, cause in trials.ledger.causes.items() if _stops(cause, step)}
    return Explained(keys) if keys else Explained(findings=[finding_for(step, outcomes)])


def _stops(cause: Cause, step: StepName) -> bool:
    """Whether it is a fault for which this step must fail."""
    fault, options = cause.fault, cause.shown.options
    fails_plainly = fault.symptom != "mismatch" and cause.found_in != "crafted"
    match step:
        case "open":
            return stops_genai([fault])
        case "decode" | "detokenizer":
            return isinstance(fault.kind, kinds.DetokenizerMissing) or (fails_plainly and fault.stage == "decoding")
        case "chat":
            return isinstance(fault.kind, kinds.TemplateMissing) or (fails_plainly and options.chat)
        case "encode" | "tokenizer":
            return fails_plainly and bool(cause.shown.case.texts) and not options.chat and fault.stage != "decoding"
    return False
