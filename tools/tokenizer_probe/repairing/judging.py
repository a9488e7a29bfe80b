"""The verdict on the folder that `repair` wrote, from the search of its saved files."""

from __future__ import annotations

from collections.abc import Callable

from ..blame.kinds import StoredSettingIsOld, WrapperStrays
from ..findings import conclude
from ..findings.selection import excuses_for, ranked
from ..records import Case, Plan
from ..records.auditing import MOST_BAD_ROWS, BadRows
from ..records.repairing import Repaired, RepairExport
from ..records.verdict import Difference, Excuse, ExcuseName, verdict
from ..search.checks import CHATS, ROWS
from ..search.ledger import Cause
from ..search.plan import required_checks
from ..search.trials import Trials

_KEPT_TEMPLATE = (
    "The export's chat template differs from the model's. It was kept, and GenAI will use it. If you did not change it "
    "on purpose, run repair without `exported`, with the export's flags, to store the model's."
)


def causes_to_mend(trials: Trials) -> list[Cause]:
    """No graph can mend our wrapper's straying on inputs of ours."""
    return [cause for cause in ranked(Plan(), trials.ledger.causes.values()) if not _is_our_wrapper(cause)]


def _is_our_wrapper(cause: Cause) -> bool:
    return cause.found_in != "caller" and isinstance(cause.fault.kind, WrapperStrays)


def judge(last: Trials, job: RepairExport, bad: BadRows, own_template: Trials | None = None) -> Repaired:
    """`own_template` tried a template of the user's own against itself. The search compares it with the model's."""
    session, ledger = last.session, last.ledger
    causes = causes_to_mend(last)

    def excuse(name: ExcuseName, covers: Callable[[Cause], bool]) -> Excuse:
        return Excuse(name, {cause.fault.key for cause in causes if covers(cause)})

    # With a model, what passes here passes a quick diagnosis too.
    excuses = excuses_for(last, Plan())
    kept = Excuse("own_template", ())
    if not session.intent.has_model:
        kept = excuse("own_template", lambda cause: _is_a_kept_template(cause) and cause.found_in != "caller")
        excuses += [kept, excuse("made_up", lambda cause: cause.found_in == "crafted")]
    findings = conclude(last, causes)
    differences = [each.as_difference() for each in findings]
    differences += [
        Difference(key, each.counts.total()) for key, each in ledger.causes.items() if _is_our_wrapper(each)
    ]
    trouble = _trouble_in(own_template) if own_template else None
    if trouble:
        differences.append(Difference("the export's own template"))

    of_all_text = ledger.account(differences, ["caller", "checker", "ordinary"])
    account = ledger.account(differences, ["caller"]) if job.spool else of_all_text
    required = required_checks(session, job.plan)
    if own_template and CHATS.name in required:
        for gap in verdict(own_template.ledger.account([], ["ordinary"]), required=[CHATS.name]).gaps:
            for each in (account, of_all_text):
                each.gaps.append(f"The export's own chat template was not wholly checked. {gap}")
    by_the_rows = []
    if job.spool:
        required.append(ROWS.name)
        by_the_rows.append(excuse("not_in_data", lambda cause: not _matters_whatever_the_rows(last, cause)))
        if bad.count + job.unreadable_rows > MOST_BAD_ROWS * (job.rows + job.unreadable_rows):
            for each in (account, of_all_text):
                each.gaps.append(f"Over {MOST_BAD_ROWS:.0%} of the rows could not be compared.")
    return Repaired(
        verdict=verdict(account, required, excuses + by_the_rows),
        on_all_text=verdict(of_all_text, required, excuses),
        remaining=[each for each in findings if each.cause not in kept.covers],
        warnings=_warnings(last),
        trouble=trouble,
        checked=ledger.checks(),
        bad=bad,
    )


def _trouble_in(own_template: Trials) -> str | None:
    for cause in own_template.ledger.causes.values():
        if cause.found_in == "ordinary" and cause.shown.options.chat:
            who = "The Model Server" if cause.fault.layer == "server" else "GenAI"
            return f"{who} still raises on the export's own chat template, or misreads it."
    return None


def _is_a_kept_template(cause: Cause) -> bool:
    return cause.fault.kind == StoredSettingIsOld("chat_template")


def _matters_whatever_the_rows(last: Trials, cause: Cause) -> bool:
    """No row need show that a graph is missing, that GenAI raises, or that it misrenders an ordinary chat."""
    if cause.found_in == "caller" or last.ledger.is_of_the_folder(cause):
        return True
    options = cause.shown.options
    raises = options.runtime != "graphs" and cause.fault.symptom != "mismatch"
    return cause.found_in != "crafted" and (raises or options.chat or cause.shown.case == Case())


def _warnings(last: Trials) -> list[str]:
    causes = list(last.ledger.causes.values())
    warnings = [_KEPT_TEMPLATE] if any(map(_is_a_kept_template, causes)) else []
    warnings += [_of_our_wrapper(each) for each in causes if _is_our_wrapper(each) and each.found_in != "crafted"][:1]
    for tally in last.ledger.tallies:
        if tally.found_in == "crafted" and tally.options and tally.options.pair and tally.states["failed"]:
            warnings.append(
                f"{tally.states['failed']} of the {tally.total} pairs that we tried differ. They count as made-up "
                "inputs, so the status leaves them out; see what remains."
            )
    return warnings


def _of_our_wrapper(cause: Cause) -> str:
    kind = cause.fault.kind
    assert isinstance(kind, WrapperStrays)
    texts = cause.counts["ordinary"] + cause.counts["checker"]
    return (
        f"The graphs differ from {kind.library} on {texts:,} of our ordinary texts, which the status leaves out. So "
        "does the transformers tokenizer that we must build in order to convert, and no repair mends that. Run audit "
        "to see whether your own text is affected."
    )
