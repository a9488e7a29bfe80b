"""Records what agrees now, for a report that is saved, so that a later fix can be held to it."""

from __future__ import annotations

from ..blame.signature import signature
from ..channel import Budget
from ..families import FAMILIES
from ..records.verification import Baseline, FamilyBaseline, RecordBaseline, RecordFamilies
from ..search.ledger import OUT_OF_TIME
from ..search.plan import explore
from ..search.trials import SEARCH_SHARE, Trials
from ..sides import converter
from ..sides.session import Session
from ..verifying import digests
from ..verifying.other_tokenizers import FamilyRun


def run(session: Session, budget: Budget, job: RecordBaseline | RecordFamilies) -> Baseline | dict[str, FamilyBaseline]:
    if isinstance(job, RecordFamilies):
        return _record_families(session, budget, job)
    session = session if job.on_export else session.without_export()
    trials, bench = Trials(session, budget), session.bench()
    trials.conversion(bench, "ordinary")
    if bench.graphs.encoder:
        explore(trials, bench, job.plan)
    ledger = trials.ledger
    accounts = {account.name: account for account in ledger.accounts if account.total and not account.was_cut_short}
    swept, batches = accounts.get("common_characters"), accounts.get("batches")
    return Baseline(
        agreed=digests.of_agreeing_inputs(session.options, ledger),
        failing_characters=sorted(swept.failed_points) if swept else None,
        batches_agreed=bool(batches and not batches.failed),
        had_detokenizer=bench.graphs.decoder is not None,
        signatures=sorted({signature(cause.fault) for cause in ledger.causes.values()}),
        functions=digests.of_functions(),
        library=digests.of_library(),
        release=converter.module().__version__,
        family_count=len(FAMILIES),
        unfinished=ledger.unfinished() if any(each.why_left == OUT_OF_TIME for each in ledger.accounts) else None,
    )


def _record_families(session: Session, budget: Budget, job: RecordFamilies) -> dict[str, FamilyBaseline]:
    """Those that there is time for."""
    recorded = {}
    for name in FAMILIES:
        if budget.spent(SEARCH_SHARE):
            break
        family = FamilyRun(name, job.plan, session.runner, budget)
        baseline = family.record()
        if not family.as_check().not_run:
            recorded[name] = baseline
        family.close()
    return recorded
