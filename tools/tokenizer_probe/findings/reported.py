"""Says why a failure that the caller reported was not seen."""

from __future__ import annotations

from .. import converter
from ..bench.session import Session
from ..engine import health
from ..records import Plan
from ..search.checker import mentions_genai
from ..search.ledger import Ledger

_SAME_CALL = "Pass the flags that the checker was given, and its environment as `venv`."


def why_not_reproduced(session: Session, plan: Plan, ledger: Ledger, has_findings: bool) -> str | None:
    """None if it was reproduced."""
    log = plan.checker
    steps = set(log.steps) if log else set()
    if _checker_failed_here(plan, ledger) if log and plan.has_inputs else has_findings:
        return None
    same_call = _SAME_CALL if log else "Pass the options with which it failed, and its environment as `venv`."
    reasons = [
        (log and log.passed, "The checker's output shows no failure."),
        (
            "loading" in steps,
            "The checker could not load the tokenizer, and it loads here. Compare the model id, subfolder, "
            "trust_remote_code and HF_TOKEN that each was given. On Windows it also says so when it cannot print "
            "to a pipe or a file: set PYTHONUTF8=1 for it.",
        ),
        (
            _lacks_genai(plan),
            "It came through OpenVINO GenAI, which this environment lacks, and ours does not show it. Pass the "
            "environment in which it failed as `venv`.",
        ),
        (not session.bench().graphs.encoder, "Here the tokenizer does not even convert. " + same_call),
        (any(each.was_cut_short for each in ledger.tallies if each.found_in != "crafted"), " ".join(ledger.gaps()[:1])),
        (
            "conversion" in steps or set(plan.failure_types) == {"conversion_error"},
            f"The tokenizer converts here, with openvino-tokenizers {converter.module().__version__}. " + same_call,
        ),
        (plan.has_inputs and not log, "The inputs that were given agree. Pass the failing input, with its flags."),
    ]
    usual = (
        "The checker's calls" if log else "Our inputs"
    ) + " show no such failure here, so it probably came from other flags or versions. "
    return next((reason for applies, reason in reasons if applies), usual + same_call)


def why_not_a_match(plan: Plan, ledger: Ledger) -> str | None:
    """For a reported failure that was not reproduced."""
    if _lacks_genai(plan):
        return "The GenAI that failed is not the one that ran here."
    if any(cause.counts["checker"] for cause in ledger.causes.values()):
        return "The checker's inputs fail here too, in another way; see other_findings."
    if ledger.causes:
        return "The sides differ all the same; see other_findings."
    return None


def _lacks_genai(plan: Plan) -> bool:
    steps = set(plan.checker.steps) if plan.checker else set()
    needs_genai = mentions_genai(plan) or (bool(steps) and steps <= {"genai", "chat", "padding"})
    return needs_genai and not health.is_installed("openvino_genai")


def _checker_failed_here(plan: Plan, ledger: Ledger) -> bool:
    """Apart from the caller's own inputs."""
    steps = plan.checker.steps if plan.checker else ()
    stops_conversion = any(cause.fault.symptom == "conversion_error" for cause in ledger.causes.values())
    return ("conversion" in steps and stops_conversion) or any(
        each.counts["checker"] for each in ledger.causes.values()
    )
