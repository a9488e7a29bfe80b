import os
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from tokenizer_probe.records import GRAPH_FILES, Check, Finding, Plan
from tokenizer_probe.records.jobs import Order
from tokenizer_probe.records.repairing import REPAIRS_KEY, AppliedRepair, Repaired, RepairExport

from ..calls.call import Call
from ..calls.command import command_for
from ..calls.environments import Environment
from ..errors import DiagnosisError
from ..inputs.files import locate, read_bytes
from ..inputs.real_text import real_text
from ..inputs.rows import Columns
from ..inputs.spool import find_shards, spool_rows
from ..reports.report import Result
from ..reports.summary import bad_rows_sentence, count, reach_of
from ..reports.verdict import environment_notes
from ..request import Name
from ..workers.child import scratch_folder
from ..workers.keeper import KEEPER
from ..workers.worker import WorkerLost
from .audit import PairColumn

RepairStatus = Literal["repaired", "improved", "unchanged", "not_needed"]


class RepairResult(Result):
    """What was mended in the export, and what was not."""

    model_id: str
    status: RepairStatus
    description: str
    agrees: bool = Field(description="Whether every ordinary input, and every row of `data`, was shown to agree.")
    repairs: list[AppliedRepair]
    remaining: list[Finding]
    written: list[str]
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
    output: Annotated[Name, Field(description="The folder to write the tokenizer and the detokenizer in.")],
    exported: str | None = None,
    data: Annotated[Name | None, Field(description="Rows of your own text that must agree too, as for audit.")] = None,
    column: str | None = None,
    pair_column: PairColumn = None,
    **shared: Any,
) -> RepairResult:
    """Write an export that agrees with the original today, mended with the stock ops.

    Use this when diagnose or audit finds a fault and the user cannot wait for a fixed converter. The graphs load with
    the unmodified openvino-tokenizers and in GenAI. With `exported`, its flags and stored settings are kept.
    """
    call = Call({**shared, "model_id": model_id, "exported": exported, "column": column})
    folder = locate(str(output), call.workspace)
    if (column or pair_column) and not data:
        raise DiagnosisError("column and pair_column are for `data`, and there is none. Pass it, or leave them out.")
    shards = find_shards(str(data), call.workspace) if data else []
    _check_output(folder, call.setup.exported)
    with scratch_folder() as scratch:
        found = _run(call, scratch, shards, Columns(call.request.column, pair_column))
        if found.out_of_time:
            command = command_for("repair", call.request, output=folder, data=data, pair_column=pair_column)
            raise DiagnosisError(
                f"This repair needs more than its time_budget of {call.seconds:g} s, and nothing was written. Run it "
                f"on the command line, which has no limit: {shlex.join(command)}"
            )
        written = _move(Path(scratch, "graphs"), folder)
    agrees = not found.ordinary_differs and not found.unfinished
    status = _status(found, agrees)
    return RepairResult(
        model_id=call.request.model_id,
        status=status,
        description=_describe(status, found, bool(written)),
        agrees=agrees,
        repairs=found.repairs,
        remaining=found.remaining,
        written=written,
        checked=found.checked,
        notes=found.warnings + ([bad_rows_sentence(found.bad)] if found.bad.count else []) + environment_notes(call),
        environment=call.environment,
        next_step=_next_step(found, agrees),
    )


def _check_output(folder: Path, exported: str | None) -> None:
    if exported and os.path.realpath(Path(exported).parent) == os.path.realpath(folder):
        raise DiagnosisError(f"output is the export's own folder, {folder}. Choose another, so that it is kept.")
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
        raise DiagnosisError(
            f"output cannot be written: {existing} is not a folder that we may write in. Choose another."
        )
    for graph in (folder / name for name in GRAPH_FILES):
        is_ours = os.path.isfile(graph) and REPAIRS_KEY.encode() in read_bytes(graph)
        for file in (graph, graph.with_suffix(".bin")):
            if os.path.lexists(file) and not is_ours:
                raise DiagnosisError(f"output would overwrite {file}, which we did not write. Choose another folder.")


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
    )
    try:
        found: Repaired = call.send(Order(job, call.setup, max(deadline - time.monotonic(), 0.001)))
    except WorkerLost:
        if time.monotonic() < deadline:
            raise
        return Repaired(out_of_time=True)
    if spool:
        found.bad.absorb(spool.bad)
    return found


def _move(made: Path, folder: Path) -> list[str]:
    """Each file is first copied whole to the same file system, so that none is left half-written."""
    names = sorted(file.name for file in made.iterdir())
    if not names:
        return []
    _check_output(folder, None)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as drafts:
            for name in names:
                shutil.copy(made / name, drafts)
            # A graph marks its weights as ours, so it goes in first.
            for name in sorted(names, key=lambda name: name.endswith(".bin")):
                os.replace(Path(drafts, name), folder / name)
        # A detokenizer of an earlier repair would not belong with this tokenizer.
        for old in (folder / name for name in GRAPH_FILES if name not in names):
            old.with_suffix(".bin").unlink(missing_ok=True)
            old.unlink(missing_ok=True)
    except OSError as error:
        raise DiagnosisError(f"output cannot be written in {folder} ({error.strerror}). Choose another.") from error
    return [str(folder / name) for name in names]


def _status(found: Repaired, agrees: bool) -> RepairStatus:
    if agrees and not found.repairs and not found.remaining:
        return "not_needed"
    if not found.repairs:
        return "unchanged"
    return "repaired" if agrees else "improved"


def _describe(status: RepairStatus, found: Repaired, written: bool) -> str:
    if not written:
        return f"Nothing was written: no repair gives this tokenizer a graph that works. {found.remaining[0].why}"
    if status == "not_needed":
        if found.warnings:
            return "The converter showed no fault, so its export was written unchanged. The notes say where it differs."
        return "No fault was found, so the export was written as the converter makes it."
    sentences = [f"Made {count(len(found.repairs), 'repair')}." if found.repairs else "No repair helped."]
    if found.ordinary_differs:
        worst = next(each for each in found.remaining if not each.impact or each.impact.reach == "ordinary")
        sentences += ["Ordinary text still differs.", reach_of(worst)]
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
    ship = "Read the notes first. If they do not affect you, ship" if found.warnings else "Ship"
    return f"{ship} these files in place of the stock ones. To check them on your own text, run audit on them."
