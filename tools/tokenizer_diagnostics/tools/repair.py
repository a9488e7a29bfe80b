import time
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from tokenizer_probe.records import Check, Finding, Plan
from tokenizer_probe.records.repairing import AppliedRepair, Repaired, RepairExport
from tokenizer_probe.support.wording import shell_command

from ..calls.call import Call
from ..calls.command import command_for
from ..calls.environments import Environment
from ..deploying import Deployment
from ..diagnosing.reporting import environment_notes
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..inputs.real_text import real_text
from ..inputs.rows import Columns
from ..inputs.spool import find_shards, spool_rows
from ..request import Name
from ..results.report import Result
from ..words.summary import bad_rows_sentence, count, reach_of
from ..workers.child import scratch_folder
from ..workers.keeper import KEEPER
from ..workers.worker import WorkerLost
from .audit import MOST_BAD_ROWS, PairColumn

RepairStatus = Literal["repaired", "improved", "unchanged", "not_needed"]


class ChangedFile(BaseModel):
    file: str
    why: str


class RepairResult(Result):
    """What was mended in the export, and what was not."""

    model_id: str
    status: RepairStatus
    description: str
    agrees: bool = Field(
        description="Whether every row of `data`, or with none every ordinary input, was shown to agree."
    )
    repairs: list[AppliedRepair]
    remaining: list[Finding]
    written: list[str] = Field(description="Every file of the new export.")
    changed: list[ChangedFile] = Field(description="Those that are not as the export had them.")
    checked: list[Check] = Field(description="The search of the graphs as they were saved.")
    notes: list[str]
    environment: Environment
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        return 0 if self.agrees else 1


def repair(
    model_id: str,
    *,
    output: Annotated[Name, Field(description="The folder to write the new export in.")],
    exported: str | None = None,
    data: Annotated[Name | None, Field(description="Rows of your own text that must agree too, as for audit.")] = None,
    column: str | None = None,
    pair_column: PairColumn = None,
    **shared: Any,
) -> RepairResult:
    """Write an export that agrees with the original today, mended with the stock ops.

    Use this when diagnose or audit finds a fault and the user cannot wait for a fixed converter. The graphs load with
    the unmodified openvino-tokenizers and in GenAI. With `exported`, `output` is that whole export, mended, and
    nowhere worse.
    """
    if shared.get("max_length") and shared.get("truncation") is None:
        shared["truncation"] = True  # As convert_tokenizer's own flag does.
    call = Call({**shared, "model_id": model_id, "exported": exported, "column": column})
    folder = locate(str(output), call.workspace)
    if (column or pair_column) and not data:
        raise DiagnosisError("column and pair_column are for `data`, and there is none. Pass it, or leave them out.")
    shards = find_shards(str(data), call.workspace) if data else []
    deployment = Deployment(folder, call.setup)
    with scratch_folder() as scratch:
        found = _run(call, scratch, shards, Columns(call.request.column, pair_column))
        if found.out_of_time:
            command = command_for("repair", call.request, output=folder, data=data, pair_column=pair_column)
            raise DiagnosisError(
                f"This repair needs more than its time_budget of {call.seconds:g} s, and nothing was written. Run it "
                f"on the command line, which has no limit: {shell_command(command)}"
            )
        written = deployment.write(Path(scratch, "graphs"), list(found.changed)) if found.changed else []
    status = _status(found, agrees=not (found.ordinary_differs or found.rows_differ or found.unfinished))
    agrees = not (found.rows_differ if data else found.ordinary_differs) and not found.unfinished
    return RepairResult(
        model_id=call.request.model_id,
        status=status,
        description=_describe(status, found, agrees),
        agrees=agrees,
        repairs=found.repairs,
        remaining=found.remaining,
        written=written,
        changed=[ChangedFile(file=name, why=why) for name, why in found.changed.items()],
        checked=found.checked,
        notes=[
            *found.warnings,
            *([bad_rows_sentence(found.bad)] if found.bad.count else []),
            *(deployment.notes if written else []),
            *environment_notes(call),
        ],
        environment=call.environment,
        next_step=_next_step(found, agrees),
    )


def _run(call: Call, scratch: Path, shards: list[Path], columns: Columns) -> Repaired:
    deadline = time.monotonic() + call.seconds
    KEEPER.start_early(call.converter)
    (scratch / "graphs").mkdir()
    spool = spool_rows(shards, columns, scratch / "rows", deadline) if shards else None
    if spool and not spool.is_whole:
        return Repaired(out_of_time=True)
    job = RepairExport(
        Plan(real_text=real_text()),
        str(scratch / "graphs"),
        str(spool.path) if spool else None,
        spool.rows if spool else 0,
        rows_are_pairs=bool(columns.pair),
    )
    try:
        found: Repaired = call.run_until(job, deadline)
    except WorkerLost:
        if time.monotonic() < deadline:
            raise
        return Repaired(out_of_time=True)
    if spool:
        found.bad.absorb(spool.bad)
        if found.bad.count > MOST_BAD_ROWS * (spool.rows + spool.bad.count):
            found.unfinished = found.unfinished or f"Over {MOST_BAD_ROWS:.0%} of the rows could not be compared."
    return found


def _status(found: Repaired, agrees: bool) -> RepairStatus:
    if agrees and not found.repairs and not found.remaining:
        return "not_needed"
    if not found.repairs:
        return "unchanged"
    return "repaired" if agrees else "improved"


def _describe(status: RepairStatus, found: Repaired, agrees: bool) -> str:
    if not found.changed:
        return f"Nothing was written: no repair gives this tokenizer a graph that works. {found.remaining[0].why}"
    if status == "not_needed":
        if found.warnings:
            return "The converter showed no fault, so its export was written unchanged. The notes say where it differs."
        return "No fault was found, so the export was written as the converter makes it."
    sentences = [f"Made {count(len(found.repairs), 'repair')}." if found.repairs else "No repair helped."]
    if found.ordinary_differs:
        worst = next(each for each in found.remaining if not each.impact or each.impact.reach == "ordinary")
        opening = (
            "Every row of your data agrees. Other text still differs." if agrees else "Ordinary text still differs."
        )
        sentences += [opening, reach_of(worst)] if worst.found_in else [worst.why]
    elif found.rows_differ:
        sentences.append("Your chats differ, since the export's chat template is not the model's.")
    elif found.unfinished:
        sentences.append(f"The saved graphs were not wholly checked. {found.unfinished}")
    else:
        but = ", except as the notes say" if found.warnings else ""
        sentences.append(f"No ordinary input differs on the saved graphs{but}.")
        if left := len(found.remaining):
            remain = "remains" if left == 1 else "remain"
            sentences.append(f"{count(left, 'fault')} {remain}, which only made-up inputs show.")
    return " ".join(filter(None, sentences))


def _next_step(found: Repaired, agrees: bool) -> str:
    if not agrees:
        return "Call diagnose and hand what remains to a fix skill; audit says how much it matters for your text."
    if found.ordinary_differs:
        return "Your rows agree. If what remains does not affect you, ship these files in place of the stock ones."
    ship = "Read the notes first. If they do not affect you, ship" if found.warnings else "Ship"
    return f"{ship} these files in place of the stock ones. To check them on your own text, run audit on them."
