"""Records what agrees now, for a report that is saved, so that a later fix can be held to it."""

from __future__ import annotations

from ..blame.signature import signature
from ..channel import Budget
from ..families import FAMILIES
from ..records import OUT_OF_TIME
from ..records.verification import Baseline, FamilyBaseline, RecordBaseline, RecordFamilies
from ..search.plan import EVERY_SCRIPT, convert_and_explore, try_every_script
from ..search.trials import SEARCH_SHARE, Trials
from ..sides import converter
from ..sides.session import Session
from ..verifying import digests
from ..verifying.other_tokenizers import FamilyRun
from ..wording import spans_of

# The small tokenizers matter more than the wider sweep, so it is made only with time to spare.
_SHARE_BEFORE_SWEEPING = 0.35


def run(session: Session, budget: Budget, job: RecordBaseline | RecordFamilies) -> Baseline | dict[str, FamilyBaseline]:
    if isinstance(job, RecordFamilies):
        return _record_families(session, budget, job)
    session = session if job.on_export else session.without_export()
    trials, bench = Trials(session, budget), session.bench()
    convert_and_explore(trials, job.plan)
    ledger = trials.ledger
    unfinished = ledger.unfinished() if any(each.why_left == OUT_OF_TIME for each in ledger.tallies) else None
    if job.sweeps_every_script and bench.graphs.encoder and not budget.spent(_SHARE_BEFORE_SWEEPING):
        try_every_script(trials, bench)
    tallies = {tally.name: tally for tally in ledger.tallies if tally.total and not tally.was_cut_short}
    sweeps = [tallies[name] for name in ("common_characters", EVERY_SCRIPT) if name in tallies]
    batches = tallies.get("batches")
    return Baseline(
        agreed=digests.of_agreeing_inputs(session.options, ledger),
        failing_characters={tally.name: spans_of(tally.failed_points) for tally in sweeps},
        batches_agreed=bool(batches and not batches.failed),
        had_detokenizer=bench.graphs.decoder is not None,
        signatures=sorted({signature(cause.fault) for cause in ledger.causes.values()}),
        functions=digests.of_functions(),
        library=digests.of_library(),
        release=converter.module().__version__,
        family_count=len(FAMILIES),
        unfinished=unfinished,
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
