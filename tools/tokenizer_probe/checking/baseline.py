"""Records a run for a report that is saved, so that a later fix can be held to it."""

from __future__ import annotations

from .. import converter
from ..bench.session import Session
from ..converter import digests, edited_lines
from ..records.verification import Baseline, RecordBaseline
from ..search.runs import Suite, record
from ..support.channel import Budget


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
