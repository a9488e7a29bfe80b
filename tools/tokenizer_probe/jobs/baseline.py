"""Records a run for a report that is saved, so that a later fix can be held to it."""

from __future__ import annotations

from ..channel import Budget
from ..records.verification import Baseline, RecordBaseline
from ..runs import Suite, record
from ..sides import converter, edited_lines
from ..sides.session import Session
from ..verifying import digests


def run(session: Session, budget: Budget, job: RecordBaseline) -> Baseline:
    session = session if job.on_export else session.without_export()
    recorded = record(session, budget, Suite(job.plan, job.sweeps_every_script, job.inputs)).run
    release = converter.module().__version__
    return Baseline(
        sorted(recorded.signatures()),
        digests.of_functions(),
        digests.of_library(),
        release,
        recorded,
        edited_lines.digests(),
    )
