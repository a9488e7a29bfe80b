import shutil
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tokenizer_probe.records import HARMS
from tokenizer_probe.records.auditing import Audit, Audited
from tokenizer_probe.records.jobs import Order
from tokenizer_probe.wording import quote

from ..calls.call import Call
from ..calls.request import Name
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..inputs.spool import Spool, spool_rows
from ..reports.audit_result import AuditCause, AuditResult, is_audit, load_baseline, standing
from ..reports.cpp_lines import add_cpp_lines
from ..reports.saving import check_target, draft_of, save
from ..reports.summary import bad_rows_sentence, cause_of, count
from ..reports.verdict import environment_notes
from ..workers.keeper import KEEPER
from ..workers.worker import WorkerLost

Data = Annotated[Name, Field(description="Rows of text: lines, JSON, JSON Lines, CSV, TSV or Parquet, or a pipe.")]
# The share of the time that reading the rows may take.
_READING_SHARE = 0.3
_HARMS = {"error": "no result", "changed": "text is lost or changed", "resplit": "other ids for the same text"}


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
    add_cpp_lines(call, found.findings)
    result = _result(call, found, spool, before, max_rate)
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
            return Audited(unfinished=lost.happened), spool
        if failures and written.exists():
            with draft_of(failures, "failures_to") as draft:
                shutil.move(written, draft)
    return found, spool


def _result(
    call: Call, found: Audited, spool: Spool, before: AuditResult | None, max_rate: float | None
) -> AuditResult:
    found.bad.absorb(spool.bad)
    unfinished = found.unfinished or (None if spool.is_whole else "Time ran out while the rows were being read.")
    causes = _causes(found, before)
    rate = found.failed / found.rows if found.rows else 0.0
    converts = all(finding.symptom != "conversion_error" for finding in found.findings)
    is_accepted = bool(before) and not found.untraced and all(cause.baseline == "accepted" for cause in causes)
    is_within_rate = max_rate is not None and rate <= max_rate
    rejected = not converts or (found.failed > 0 and not is_accepted and not is_within_rate)
    sentences = [_headline(found, spool, unfinished), *_worst(found, causes)]
    if found.failed and (before or max_rate is not None):
        sentences.append(_gate(causes, rejected, is_accepted, max_rate))
    if found.bad.count:
        sentences.append(bad_rows_sentence(found.bad))
    return AuditResult(
        model_id=call.request.model_id,
        status="diverges" if found.failed or found.findings else "inconclusive" if unfinished else "match",
        passed=not rejected and not unfinished,
        rejected=rejected,
        description=" ".join(sentences),
        rows=found.rows,
        failed=found.failed,
        rate=rate,
        complete=not unfinished,
        bad_rows=found.bad,
        causes=causes,
        groups=found.groups,
        findings=found.findings,
        notes=found.notes + environment_notes(call),
        environment=call.environment,
        next_step=_next_step(found, rejected, unfinished),
    )


def _causes(found: Audited, before: AuditResult | None) -> list[AuditCause]:
    causes = []
    for signature, failed in found.failed_for.items():
        harms = [each.impact.harm for each in found.findings if each.signature == signature and each.impact]
        causes.append(
            AuditCause(
                signature=signature,
                failed=failed,
                rate=failed / found.rows if found.rows else 0.0,
                harm=min(harms, key=HARMS.index, default="error"),
                baseline=standing(before, signature, failed, found.rows) if before else None,
            )
        )
    return causes


def percent(rate: float) -> str:
    return f"{rate * 100:.3g}%"


def _headline(found: Audited, spool: Spool, unfinished: str | None) -> str:
    said = f"All {count(found.rows, 'row')} that were compared agree."
    if found.failed:
        said = f"{found.failed:,} of {count(found.rows, 'row')} differ ({percent(found.failed / found.rows)})."
    if not unfinished:
        return said
    total = f"{spool.rows:,}" if spool.is_whole else f"more than {spool.rows:,}"
    progress = f"This is not a pass: it got through {found.rows:,} of {total} rows. {unfinished}"
    return f"{progress} {said}" if found.rows else progress


def _worst(found: Audited, causes: list[AuditCause]) -> list[str]:
    sentences = []
    if found.groups and (group := found.groups[0]).harm:
        sentences.append(
            f"The worst group is {quote(group.name)}: {group.failed:,} of {group.rows:,} ({_HARMS[group.harm]})."
        )
    if causes and causes[0].failed:
        sentences.append(f"The worst cause hits {count(causes[0].failed, 'row')} ({_HARMS[causes[0].harm]}).")
    for finding in found.findings[:1]:
        sentences.append(cause_of(finding) if finding.location in ("python", "cpp") else finding.why)
    return sentences


def _gate(causes: list[AuditCause], rejected: bool, is_accepted: bool, max_rate: float | None) -> str:
    if not rejected:
        return "The baseline accepts every cause." if is_accepted else "That is within max_rate."
    changes = {"new": "is new", "grew": "has grown"}
    reasons = [f"{each.signature} {changes[each.baseline]}" for each in causes if each.baseline in ("new", "grew")][:3]
    reasons += ["the rate is over max_rate"] if max_rate is not None else []
    return f"The gate fails: {'; '.join(reasons) or 'some failures were not traced to a cause'}."


def _next_step(found: Audited, rejected: bool, unfinished: str | None) -> str:
    if unfinished and not rejected:
        return "Run audit on the command line, which has no time limit, or raise time_budget."
    if not rejected:
        return "Nothing to do for these rows."
    if advice := next((each.workaround for each in found.findings[:1] if each.location not in ("python", "cpp")), None):
        return advice
    mend = "Try repair with the same data. " if any(finding.repairable for finding in found.findings) else ""
    return f"{mend}To accept these causes, save this result (save_to) and pass it as baseline."
