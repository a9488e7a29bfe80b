import shutil
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tokenizer_probe.records.auditing import Audit, Audited
from tokenizer_probe.records.jobs import Order

from ..calls.call import Call
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..inputs.spool import Spool, spool_rows
from ..reports.audit_result import AuditResult, Gate, decide, is_audit, load_baseline
from ..reports.audit_summary import describe, next_step
from ..reports.saving import check_target, draft_of, save
from ..reports.verdict import environment_notes
from ..request import Name
from ..workers.keeper import KEEPER
from ..workers.worker import WorkerLost

Data = Annotated[Name, Field(description="Rows of text: lines, JSON, JSON Lines, CSV, TSV or Parquet, or a pipe.")]
# The share of the time that reading the rows may take.
_READING_SHARE = 0.3


def audit(
    model_id: str,
    *,
    data: Data,
    column: str | None = None,
    group_by: Annotated[Name | None, Field(description="A column to count by, such as a language.")] = None,
    exported: str | None = None,
    baseline: Annotated[Name | None, Field(description="An earlier audit's save_to. Its causes are accepted.")] = None,
    max_rate: Annotated[float | None, Field(ge=0, le=1, description="The fraction of rows that may differ.")] = None,
    failures_to: Annotated[Name | None, Field(description="A file for the failing rows, as JSON Lines.")] = None,
    save_to: str | None = None,
    **shared: Any,
) -> AuditResult:
    """Run every row of the user's own data through both sides: how many differ, why, and how badly?

    Use this to decide whether an export is safe to ship, or as a CI gate with `baseline` or `max_rate`. A column of
    chat messages goes through the chat template.
    """
    call = Call({**shared, "model_id": model_id, "exported": exported, "column": column, "save_to": save_to})
    if max_rate is not None and not 0 <= max_rate <= 1:
        raise DiagnosisError("max_rate is a fraction from 0 to 1. For 2%, pass 0.02.")
    before = load_baseline(locate(str(baseline), call.workspace)) if baseline else None
    rows = locate("/dev/stdin" if data == "-" else str(data), call.workspace)
    target = Path(call.request.save_to) if call.request.save_to else None
    failures = locate(str(failures_to), call.workspace) if failures_to else None
    if failures and failures in (target, rows):
        raise DiagnosisError("failures_to is the same file as data or save_to. Choose another path.")
    if target:
        check_target(target, is_audit)
    if failures:
        check_target(failures, _is_a_list_of_failures, "failures_to")

    found, spool = _run(call, rows, group_by, failures)
    result = _result(call, found, spool, decide(found, before, max_rate))
    if target:
        save(target, result.model_dump_json(indent=1) + "\n", is_audit)
    return result


def _is_a_list_of_failures(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1000)
    return not head or (head.startswith(b'{"row": ') and b'"signatures": [' in head)


def _run(call: Call, rows: Path, group_by: str | None, failures: Path | None) -> tuple[Audited, Spool]:
    start = time.monotonic()
    KEEPER.start_early(call.converter)
    with tempfile.TemporaryDirectory() as folder:
        reading_ends = start + call.seconds * _READING_SHARE
        spool = spool_rows(rows, call.request.column, group_by, Path(folder, "rows"), reading_ends)
        written = Path(folder, "failures")
        job = Audit(str(spool.path), spool.rows, str(written) if failures else None)
        try:
            found = call.send(Order(job, call.setup, max(start + call.seconds - time.monotonic(), 0.001)))
        except WorkerLost as lost:
            call.installation = lost.installation
            is_late = lost.hung and time.monotonic() > start + call.seconds
            found = Audited(unfinished=lost.happened, obstacle="time" if is_late else "lost_worker")
        else:
            if failures and written.exists():
                with draft_of(failures, "failures_to") as draft:
                    shutil.move(written, draft)
    found.bad.absorb(spool.bad)
    if not spool.is_whole and not found.unfinished:
        found.unfinished, found.obstacle = "Time ran out while the rows were being read.", "time"
    return found, spool


def _result(call: Call, found: Audited, spool: Spool, gate: Gate) -> AuditResult:
    return AuditResult(
        model_id=call.request.model_id,
        status="diverges" if found.failed or found.findings else "inconclusive" if found.unfinished else "match",
        passed=not gate.rejects and not found.unfinished,
        rejected=gate.rejects,
        description=describe(found, spool, gate),
        rows=found.rows,
        failed=found.failed,
        rate=gate.rate,
        complete=not found.unfinished,
        bad_rows=found.bad,
        causes=gate.causes,
        groups=found.groups,
        findings=found.findings,
        notes=found.notes + environment_notes(call),
        environment=call.environment,
        next_step=next_step(found, gate),
    )
