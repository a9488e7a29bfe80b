import os
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from tokenizer_probe.records import CalledWith, Check, Finding, Note, Plan, Setup, Target
from tokenizer_probe.records.repairing import AppliedRepair, Repaired, RepairExport
from tokenizer_probe.records.verdict import EXIT_CODES, Outcome
from tokenizer_probe.support.wording import count, shell_command

from ..calls.call import Call
from ..calls.command import command_for
from ..calls.environments import Environment
from ..calls.parts import parts_of, start_early
from ..deploying import Deployment
from ..deploying.unfinished import Work, work_on
from ..diagnosing.reporting import environment_notes
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..inputs.real_text import real_text
from ..inputs.rows import Columns
from ..inputs.spool import find_shards, spool_rows
from ..request import Name, Request, validate
from ..results.advice import Step, advice_fields
from ..results.report import Excused, Result
from ..words.summary import bad_rows_sentence, reach_of
from ..workers.keeper import KEEPER
from ..workers.worker import WorkerLost
from .audit import PairColumn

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
    broken: list[CalledWith] = Field([], description="Made-up inputs that agreed in the export, and differ now.")
    written: list[str] = Field(description="Every file of the new export.")
    changed: list[ChangedFile] = Field(description="Those that are not as the export had them.")
    checked: list[Check] = Field(description="The search of the graphs as they were saved.")
    notes: list[str]
    environment: Environment
    next_step: str
    excused: Excused = {}
    outcome: Outcome = Field("unknown", exclude=True)
    omitted: list[str] = []

    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]


def repair(
    model_id: str,
    *,
    output: Annotated[Name, Field(description="The folder to write the new export in.")],
    exported: str | None = None,
    data: Annotated[Name | None, Field(description="Rows of your own text that must agree too, as for audit.")] = None,
    column: str | None = None,
    pair_column: PairColumn = None,
    runtime: Target = "genai",
    **shared: Any,
) -> RepairResult:
    """Write an export that agrees with the original today, mended with the stock ops.

    Use this when the user cannot wait for a fixed converter. With `exported`, `output` is that whole export, mended,
    and no worse on real text. If time runs out, call it again.
    """
    if shared.get("max_length") and shared.get("truncation") is None:
        shared["truncation"] = True  # As convert_tokenizer's own flag does.
    arguments = {**shared, "model_id": model_id, "exported": exported, "column": column, "runtime": runtime}
    start_early(arguments)
    calls = {name: Call(arguments | {"subfolder": name}, ships_export=True) for name in parts_of(arguments)}
    calls = calls or {"": Call(arguments, ships_export=True)}
    call = next(iter(calls.values()))
    folder = locate(str(output), call.workspace)
    if (column or pair_column) and not data:
        raise DiagnosisError("column and pair_column are for `data`, and there is none. Pass it, or leave them out.")
    shards = find_shards(str(data), call.workspace) if data else []
    deployment = Deployment(folder, call.setup, is_one_part="" not in calls)
    columns = Columns(call.request.column, pair_column)
    files, setups = [each for each in shards if each.is_file()], [each.setup for each in calls.values()]
    read = [*map(str, files), *(path for setup in setups for path in _read_by(setup))]
    with work_on(ascii([setups, folder, data, columns, files]), read) as work:
        found = _run(calls, work, shards, columns)
        if not found:
            work.is_unfinished = len(files) == len(shards)  # Rows from a pipe may be others the next time.
            request = call.request if "" in calls else validate(Request, arguments)
            command = command_for("repair", request, output=folder, data=data, pair_column=pair_column)
            raise DiagnosisError(
                f"This repair needs more than its `time_budget` of {call.seconds:g} s, and nothing is written yet. "
                "Over MCP or from Python, make the same call again to go on from here. This command line has no limit: "
                f"{shell_command(command)}"
            )
        written = deployment.write(work.scratch / "graphs", list(found.changed)) if found.changed else []
    status = _status(found)
    notes = [*map(Note.grave, found.warnings), *found.notes]
    if found.bad.count:
        notes.append(Note.grave(bad_rows_sentence(found.bad)))
    if written:
        notes += deployment.notes
    if written and call.fetched and not call.fetched.is_listed:
        notes.append(
            Note.grave("The hub did not list the export, so only its cached files and the usual ones are here.")
        )
    return RepairResult(
        model_id=call.request.model_id,
        status=status,
        description=_describe(status, found),
        agrees=found.verdict.passed,
        outcome=found.verdict.outcome,
        excused=found.verdict.excused,
        repairs=found.repairs,
        remaining=found.remaining,
        broken=found.broken,
        written=written,
        changed=[ChangedFile(file=name, why=why) for name, why in found.changed.items()],
        checked=found.checked,
        environment=call.environment,
        **advice_fields(notes + environment_notes(call), _next_steps(found, str(output), has_data=bool(data))),
    )


def _read_by(setup: Setup) -> list[str]:
    return [*setup.watched, *([os.path.dirname(setup.exported)] if setup.exported else [])]


def _run(calls: dict[str, Call], work: Work, shards: list[Path], columns: Columns) -> Repaired | None:
    """None if time ran out."""
    first = next(iter(calls.values()))
    deadline = time.monotonic() + first.seconds
    KEEPER.start_early(first.converter)
    if shards and not (work.spool and work.spool.is_whole):
        work.spool = spool_rows(shards, columns, work.scratch / "rows", deadline)
    spool, parts = work.spool, work.done
    if spool and not spool.is_whole:
        return None
    for name in [each for each in calls if each not in parts]:
        (folder := work.scratch / "graphs" / name).mkdir(parents=True, exist_ok=True)
        job = RepairExport(
            Plan(real_text=real_text()),
            str(folder),
            str(spool.path) if spool else None,
            spool.rows if spool else 0,
            unreadable_rows=spool.bad.count if spool else 0,
            rows_are_pairs=bool(columns.pair),
        )
        if not (part := _run_until(calls[name], job, deadline)):
            return None
        parts[name] = part
    found = parts.get("") or Repaired.of_parts(parts)
    if spool:
        found.bad.absorb(spool.bad)
    return found


def _run_until(call: Call, job: RepairExport, deadline: float) -> Repaired | None:
    try:
        return call.run_until(job, deadline)
    except WorkerLost:
        if time.monotonic() < deadline:
            raise
        return None


def _status(found: Repaired) -> RepairStatus:
    if not found.repairs:
        return "not_needed" if found.on_all_text.passed and not found.remaining else "unchanged"
    return "repaired" if found.on_all_text.passed else "improved"


def _describe(status: RepairStatus, found: Repaired) -> str:
    if not found.changed and found.remaining[0].location == "environment":
        return f"Nothing was written: it is the environment that needs mending. {found.remaining[0].why}"
    if not found.changed:
        return f"Nothing was written: no repair gives this tokenizer a graph that works. {found.remaining[0].why}"
    if status == "not_needed":
        if found.warnings:
            return "The converter showed no fault, so its export was written unchanged. The notes say where it differs."
        return "No fault was found, so the export was written as the converter makes it."
    made = f"Made {count(len(found.repairs), 'repair')}." if found.repairs else "No repair helped."
    return " ".join(filter(None, [made, *_what_is_left(found)]))


def _what_is_left(found: Repaired) -> list[str]:
    standing = [each for each in found.remaining if each.cause in found.on_all_text.standing]
    if found.trouble:
        return [found.trouble]
    if standing and (not standing[0].found_in or standing[0].is_of_a_chat):
        return ["The export still has a fault.", standing[0].why]
    if standing and found.verdict.passed:
        return ["Every row of your data agrees. Other text still differs.", reach_of(standing[0])]
    if standing:
        return ["Ordinary text still differs.", reach_of(standing[0])]
    if not found.on_all_text.passed:
        return ["The saved graphs were not wholly checked.", *found.on_all_text.gaps[:1]]
    but = ", except as the notes say" if found.warnings else ""
    if "unused_by_task" in found.verdict.excused:
        but = f", in what this model's task uses{but}"
    sentences = [f"No ordinary input differs on the saved graphs{but}."]
    if left := len(found.remaining):
        which = "cannot bear on that" if "unused_by_task" in found.verdict.excused else "only made-up inputs show"
        sentences.append(f"{count(left, 'fault')} {'remains' if left == 1 else 'remain'}, which {which}.")
    return sentences


def _next_steps(found: Repaired, output: str, has_data: bool) -> list[Step]:
    arguments = {"exported": output} if found.changed else {}
    if not has_data:
        arguments["data"] = "YOUR_FILE"
    if not found.changed and found.remaining[0].location == "environment":
        return [Step(str(found.remaining[0].workaround))]
    if not found.verdict.passed:
        return [
            Step("To have what remains fixed in the converter", "diagnose"),
            Step("To learn how much it matters for your text", "audit", arguments, "inputs"),
        ]
    ship = "Ship"
    if not found.on_all_text.passed:
        ship = "Your rows agree. If what remains does not affect you, ship"
    elif found.warnings:
        ship = "Read the notes first. If they do not affect you, ship"
    return [
        Step(f"{ship} these files in place of the stock ones."),
        Step("To check them on your own text", "audit", arguments, "inputs"),
    ]
