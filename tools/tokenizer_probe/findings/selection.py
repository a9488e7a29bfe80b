"""Decides which causes answer the caller's question, and which matter most."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from ..bench.session import Session
from ..blame.kinds import FlagDiffers, ForeignExport, MissingOutput, WrapperStrays
from ..records import HARMS, Case, FoundIn, Plan
from ..records.verdict import Excuse, ExcuseName
from ..search.checker import mentions_genai
from ..search.ledger import EVERY_INPUT, Cause
from ..search.pipelines import agrees_in_pipeline
from ..search.task import is_unused
from ..search.trials import Trials

_ID_TYPES = {"token_id_mismatch", "shape_mismatch"}
_KNOWN_TYPES = {*_ID_TYPES, "decode_mismatch", "conversion_error", "genai"}


def deciding_inputs(session: Session, plan: Plan) -> tuple[FoundIn, ...]:
    """Whose inputs bear on the verdict."""
    if plan.has_inputs or plan.reports_a_failure:
        return ("caller", "checker")
    return ("caller", "checker", "ordinary") if _excuses_made_up(session, plan) else EVERY_INPUT


def excuses_for(trials: Trials, plan: Plan, behind_the_error: Collection[str] = ()) -> list[Excuse]:
    """None of them covers a fault of an export's folder, or one that raises the caller's error."""
    session, ledger = trials.session, trials.ledger
    causes = [each for each in ledger.causes.values() if not fails_the_folder(trials, each)]
    causes = [each for each in causes if each.fault.key not in behind_the_error]

    def excuse(name: ExcuseName, covers: Callable[[Cause], bool]) -> Excuse:
        return Excuse(name, {cause.fault.key for cause in causes if covers(cause)})

    # Whoever gives ids, or reports a failure, has asked about decoding.
    leaves_it_to_the_task = not plan.ids and not plan.reports_a_failure
    return [
        excuse("unused_by_task", lambda cause: leaves_it_to_the_task and is_unused(session, cause)),
        excuse("pipeline_agrees", lambda cause: agrees_in_pipeline(session, cause)),
        excuse("other_inputs", lambda cause: not is_asked_about(plan, cause)),
        # Our wrapper straying on an input of ours says nothing about the user's tokenizer.
        excuse("our_wrapper", lambda cause: cause.found_in != "caller" and isinstance(cause.fault.kind, WrapperStrays)),
        excuse("made_up", lambda cause: _excuses_made_up(session, plan) and _is_only_on_made_up_texts(cause)),
    ]


def fails_the_folder(trials: Trials, cause: Cause) -> bool:
    """With no model, a side to pad on that no task needs matters only to whoever batches."""
    kind = cause.fault.kind
    is_a_choice = isinstance(kind, FlagDiffers) and not kind.for_the_task and not trials.session.intent.has_model
    return bool(trials.session.saved) and trials.ledger.is_of_the_folder(cause) and not is_a_choice


def is_asked_about(plan: Plan, cause: Cause) -> bool:
    if cause.found_in == "caller" or not (plan.has_inputs or plan.reports_a_failure or plan.error):
        return True
    if plan.error and not plan.reports_a_failure:
        return False
    is_the_checkers = cause.found_in == "checker" or _is_a_chat_asked_for(plan, cause)
    return is_the_checkers and (plan.checker is not None or _is_of_a_reported_type(plan, cause))


def _excuses_made_up(session: Session, plan: Plan) -> bool:
    return session.intent.has_model and plan.depth == "quick"


def _is_only_on_made_up_texts(cause: Cause) -> bool:
    return cause.found_in == "crafted" and not cause.shown.options.chat


def foremost(standing: list[Cause]) -> list[Cause]:
    """Of the causes that have no excuse, those that go in `findings`. It is empty only if there are none."""
    chosen = [cause for cause in standing if cause.found_in != "crafted"] or standing
    if any(isinstance(cause.fault.kind, ForeignExport) for cause in chosen):  # What it stores is then foreign too.
        chosen = [cause for cause in chosen if cause.shown.case != Case()]
    # Every input lacks a missing output, so it is the answer only when nothing else is.
    return [cause for cause in chosen if not isinstance(cause.fault.kind, MissingOutput)] or chosen


def _is_a_chat_asked_for(plan: Plan, cause: Cause) -> bool:
    """A failure in GenAI that comes with no chat may have been any chat's."""
    return mentions_genai(plan) and not plan.chats and cause.shown.options.chat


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
            fault.is_skew or any(doubt.reason == "arguable" for doubt in fault.doubts),
            HARMS.index(cause.harm),
            (-cause.counts["caller"], -cause.groups.total(), not fault.is_proven, -cause.counts.total()),
        )

    return sorted(causes, key=rank)
