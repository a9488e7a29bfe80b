"""Answers for what the caller's program printed, on an export that its environment can run."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..blame import kinds
from ..blame.folder import stops_genai
from ..converter.conversion import Breakdown
from ..engine.ops import Failure
from ..engine.programs import StepName
from ..environment import trouble_at
from ..environment.outcomes import Outcomes, run_programs
from ..environment.reproducing import finding_for, is_a_misuse, steps_raising
from ..environment.same_error import holds_error
from ..environment.wording import as_finding
from ..records import ENCODER_FILE, Finding
from ..search.chats import GENAI_IS_TOO_OLD, why_no_chats
from ..search.checks import CHATS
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
    outcomes = _outcomes(trials)
    keys = {key for key, cause in trials.ledger.causes.items() if _raises(cause, printed)}
    steps = steps_raising(printed, outcomes)
    if not steps:
        return Explained(keys)
    # If the right way raises it too, the program's way is not the cause.
    step = min(steps, key=lambda step: (is_a_misuse(step, outcomes), step.startswith("bare")))
    return _or_the_runtime(trials, step, outcomes, Explained(keys) if keys else _explain(trials, step, outcomes))


def failures_to_run(trials: Trials) -> list[Finding]:
    """Those that no comparison could meet: there is no original, or GenAI is too old for its chats to be compared."""
    session = trials.session
    steps: list[StepName] = ["tokenizer", "detokenizer", "encode"] if session.original.is_a_sketch else []
    if session.export and session.saved and trials.ledger.has(CHATS) and why_no_chats(session) == GENAI_IS_TOO_OLD:
        steps.append("chat")
    if not steps or not (step := (outcomes := _outcomes(trials)).first_of(*steps)):
        return []
    return _or_the_runtime(trials, step, outcomes, _explain(trials, step, outcomes)).findings


def again_in_the_environment(trials: Trials, saved: Finding) -> Finding | bool:
    """For a saved finding about the environment: what it is now, or else whether the programs got to run the export."""
    export, outcomes = trials.session.export, _outcomes(trials)
    for step, raised in outcomes.failed.items():
        if raised.failure.message == saved.actual:
            return saved
        trouble = trouble_at(step, export, outcomes) if export and not is_a_misuse(step, outcomes) else None
        if trouble and (now := as_finding(trouble)).signature == saved.signature:
            return now
    return "tokenizer" in outcomes.passed


def _or_the_runtime(trials: Trials, step: StepName, outcomes: Outcomes, explained: Explained) -> Explained:
    """If the step passes in our runtime, upgrading is the first thing to do."""
    export = trials.session.export
    trouble = trouble_at(step, export, outcomes) if export else None
    return Explained(explained.keys, [as_finding(trouble)]) if trouble and trouble.is_proven else explained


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
