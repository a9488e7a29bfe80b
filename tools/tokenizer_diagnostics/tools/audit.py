import shutil
import time
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tokenizer_probe.exports import Export
from tokenizer_probe.exports.intent import ModelFiles, intent_of
from tokenizer_probe.exports.weights import has_weights, weights_of
from tokenizer_probe.records import Note, Setup, Target
from tokenizer_probe.records.auditing import MOST_BAD_ROWS, Audit, Audited
from tokenizer_probe.records.verdict import Account

from ..calls.call import Call
from ..diagnosing.reporting import environment_notes
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..inputs.rows import Columns
from ..inputs.spool import Spool, find_shards, spool_rows
from ..request import Name
from ..results.advice import advice_fields
from ..results.audit_result import AuditResult, Gate, decide, is_audit, is_of_another_model, load_baseline, save_audit
from ..results.report import STATUSES
from ..results.saving import check_target, draft_of
from ..words.audit_summary import describe, next_steps, percent
from ..workers.child import scratch_folder
from ..workers.keeper import KEEPER
from ..workers.worker import WorkerLost

Data = Annotated[
    Name, Field(description="Lines, JSON, JSON Lines, CSV, TSV or Parquet: a file, a folder, a glob, or - for a pipe.")
]
PairColumn = Annotated[Name | None, Field(description="The column with each pair's second text.")]
# The share of the time that reading the rows may take.
_READING_SHARE = 0.3


def audit(
    model_id: str,
    *,
    data: Data,
    column: str | None = None,
    pair_column: PairColumn = None,
    group_by: Annotated[Name | None, Field(description="A column to count by, such as a language.")] = None,
    exported: str | None = None,
    baseline: Annotated[Name | None, Field(description="An earlier audit's save_to. Its causes are accepted.")] = None,
    max_rate: Annotated[float | None, Field(ge=0, le=1, description="The fraction of rows that may differ.")] = None,
    min_cosine: Annotated[
        float | None, Field(description="Rows may differ while an embedder's vectors keep this cosine.")
    ] = None,
    max_bad_rate: Annotated[
        float, Field(ge=0, le=1, description="The fraction that may be unreadable.")
    ] = MOST_BAD_ROWS,
    failures_to: Annotated[Name | None, Field(description="A file for the failing rows, as JSON Lines.")] = None,
    save_to: str | None = None,
    runtime: Target = "genai",
    **shared: Any,
) -> AuditResult:
    """Run every row of the user's own data through both sides: how many differ, why, and how badly?

    Use this to decide whether an export is safe to ship, or as a CI gate with `baseline` or `max_rate`. A column of
    chat messages goes through the chat template, in GenAI too.
    """
    shared["runtime"] = runtime
    call = Call({**shared, "model_id": model_id, "exported": exported, "column": column, "save_to": save_to})
    for name, rate in {"max_rate": max_rate or 0, "max_bad_rate": max_bad_rate}.items():
        if not 0 <= rate <= 1:
            raise DiagnosisError(f"{name} is a fraction from 0 to 1. For 2%, pass 0.02.")
    _check_min_cosine(min_cosine, call.setup)
    accepted, failures = (locate(str(each), call.workspace) if each else None for each in (baseline, failures_to))
    before = load_baseline(accepted) if accepted else None
    target = Path(call.request.save_to) if call.request.save_to else None
    shards = find_shards(str(data), call.workspace, ours=(accepted, failures, target))
    if failures and failures in (target, *shards):
        raise DiagnosisError("failures_to is the same file as data or save_to. Choose another path.")
    if target:
        check_target(target, is_audit)
    if failures:
        check_target(failures, _is_a_list_of_failures, "failures_to")

    columns = Columns(call.request.column, pair_column, group_by)
    found, spool = _run(call, shards, columns, failures, measures_all=min_cosine is not None)
    bad_rate = found.bad.count / (spool.rows + spool.bad.count)
    if bad_rate > max_bad_rate and not found.account.gaps:
        found.account.gaps.append(f"{percent(bad_rate)} are bad rows, which is over max_bad_rate.")
        found.obstacle = "bad_rows"
    is_another_model = before is not None and is_of_another_model(before, found, call)
    result = _result(call, found, spool, decide(found, before, max_rate, is_another_model, min_cosine))
    if before and not before.pins:
        result.add_note(
            Note.grave("This baseline does not pin the export's interface. To have it do so, save it again.")
        )
    if target and accepted and not result.passed and target.exists() and target.samefile(accepted):
        result.add_note(Note.grave("`save_to` was not written: a run that did not pass never replaces its baseline."))
    elif target:
        save_audit(target, result, call)
    return result


def _check_min_cosine(min_cosine: float | None, setup: Setup) -> None:
    """Before any row is read."""
    if min_cosine is None:
        return
    if not -1 <= min_cosine <= 1:
        raise DiagnosisError("`min_cosine` is a cosine, from -1 to 1, where 1 is no change. Pass one such as 0.99.")
    path = Path(setup.exported) if setup.exported and not setup.is_gguf else None
    export = Export.read(path.parent, path.name) if path else None
    if not export or not export.models:
        raise DiagnosisError(
            "`min_cosine` needs an embedder's weights to run, and there is no exported model. Pass as `exported` the "
            "folder that has openvino_model.xml and its .bin file, or gate on `max_rate`."
        )
    if damaged := [name for name in export.unreadable if name.endswith(".xml")]:
        raise DiagnosisError(f"`min_cosine` needs to run the model, and {damaged[0]} is damaged. Export it again.")
    task = intent_of(ModelFiles(export.models, export.settings.get("config.json", {})), setup.options).task
    if task != "embed":
        what = "a reranker, which gives scores" if task == "rerank" else "not one"
        raise DiagnosisError(
            f"`min_cosine` is for an embedder, and the export's model is {what}. Gate on `max_rate` or a `baseline`."
        )
    if not has_weights(export):
        raise DiagnosisError(
            f"`min_cosine` needs the model's weights, and {weights_of(export)} is missing or empty. Put that file "
            "back, or gate on `max_rate`."
        )


def _is_a_list_of_failures(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1000)
    return not head or (head.startswith(b'{"row": ') and b'"signatures": [' in head)


def _run(
    call: Call, shards: list[Path], columns: Columns, failures: Path | None, measures_all: bool
) -> tuple[Audited, Spool]:
    start = time.monotonic()
    KEEPER.start_early(call.converter)
    with scratch_folder() as folder:
        spool = spool_rows(shards, columns, folder / "rows", start + call.seconds * _READING_SHARE)
        written = Path(folder, "failures")
        job = Audit(str(spool.path), spool.rows, str(written) if failures else None, measures_all=measures_all)
        try:
            found = call.run_until(job, start + call.seconds)
        except WorkerLost as lost:
            call.installation = lost.installation
            is_late = lost.hung and time.monotonic() > start + call.seconds
            found = Audited(account=Account(gaps=[lost.happened]), obstacle="time" if is_late else "lost_worker")
        else:
            if failures and written.exists():
                with draft_of(failures, "failures_to") as draft:
                    shutil.move(written, draft)
    found.bad.absorb(spool.bad)
    if not spool.is_whole and not found.account.gaps:
        found.account.gaps.append("Time ran out while the rows were being read.")
        found.obstacle = "time"
    return found, spool


def _result(call: Call, found: Audited, spool: Spool, gate: Gate) -> AuditResult:
    return AuditResult(
        model_id=call.request.model_id,
        status=STATUSES[gate.agreement.outcome],
        passed=gate.verdict.passed,
        outcome=gate.verdict.outcome,
        excused=gate.verdict.excused,
        description=describe(found, spool, gate),
        columns=list(spool.columns or ()),
        rows=found.rows,
        failed=found.failed,
        rate=gate.rate,
        effect=found.measured.overall if found.measured else None,
        complete=not gate.unfinished,
        bad_rows=found.bad,
        causes=gate.causes,
        groups=found.groups,
        findings=gate.findings,
        environment=call.environment,
        pins=found.pins,
        **advice_fields(found.notes + environment_notes(call), next_steps(found, gate, call.workspace)),
    )
