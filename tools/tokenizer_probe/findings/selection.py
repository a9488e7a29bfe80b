"""Decides which causes answer the caller's question, and which matter most."""

from __future__ import annotations

from collections.abc import Iterable

from ..blame.kinds import MissingOutput, WrapperStrays
from ..records import HARMS, FoundIn, Plan
from ..search.checker import mentions_genai
from ..search.ledger import EVERY_INPUT, Cause

_ID_TYPES = {"token_id_mismatch", "shape_mismatch"}
_KNOWN_TYPES = {*_ID_TYPES, "decode_mismatch", "conversion_error", "genai"}


def deciding_inputs(plan: Plan) -> tuple[FoundIn, ...]:
    """Whose inputs bear on the verdict."""
    if plan.has_inputs or plan.reports_a_failure:
        return ("caller", "checker")
    return EVERY_INPUT


def answers(plan: Plan, causes: Iterable[Cause]) -> list[Cause]:
    """The causes that go in `findings`."""
    chosen = [cause for cause in causes if cause.found_in in deciding_inputs(plan) or _is_a_chat_asked_for(plan, cause)]
    # Our wrapper straying on an input of ours says nothing about the user's tokenizer.
    chosen = [
        cause for cause in chosen if cause.found_in == "caller" or not isinstance(cause.fault.kind, WrapperStrays)
    ]
    if not plan.checker:
        chosen = [cause for cause in chosen if cause.found_in == "caller" or _is_of_a_reported_type(plan, cause)]
    chosen = [cause for cause in chosen if cause.found_in != "crafted"] or chosen
    # Every input lacks a missing output, so it is the answer only when nothing else is.
    return [cause for cause in chosen if not isinstance(cause.fault.kind, MissingOutput)] or chosen


def _is_a_chat_asked_for(plan: Plan, cause: Cause) -> bool:
    """A failure in GenAI that comes with no chat may have been any chat's."""
    return mentions_genai(plan) and not plan.chats and cause.shown.options.genai == "chat"


def _is_of_a_reported_type(plan: Plan, cause: Cause) -> bool:
    """The checker's list of types is open, so one that we do not know fits any cause."""
    reported = {"genai" if "genai" in name.lower() else name.lower() for name in plan.failure_types}
    if not reported or reported - _KNOWN_TYPES:
        return True
    # Whether other ids also have another shape is chance.
    return bool(cause.failure_types & (reported | _ID_TYPES if reported & _ID_TYPES else reported))


def ranked(plan: Plan, causes: Iterable[Cause]) -> list[Cause]:
    def rank(cause: Cause) -> tuple[object, ...]:
        wanted = [place for place, name in enumerate(plan.failure_types) if name in cause.failure_types]
        fault = cause.fault
        return (
            min(wanted, default=len(plan.failure_types)),
            (cause.found_in != "caller", cause.found_in == "crafted"),
            fault.is_skew,
            HARMS.index(cause.harm),
            (-cause.counts["caller"], -cause.groups.total(), not fault.is_proven, -cause.counts.total()),
        )

    return sorted(causes, key=rank)
