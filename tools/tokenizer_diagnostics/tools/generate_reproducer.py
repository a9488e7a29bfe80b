import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from tokenizer_probe.records import IN_CONVERTER, Finding, Note, Options
from tokenizer_probe.records.fixing import DraftTest
from tokenizer_probe.records.jobs import IsolateOp, Order
from tokenizer_probe.records.surveying import Fingerprint
from tokenizer_probe.records.verdict import EXIT_CODES, Account, Difference, verdict
from tokenizer_probe.support.wording import clip, visible

from ..calls.call import Call
from ..calls.environments import Environment
from ..diagnosing import run_diagnosis
from ..diagnosing.reporting import converter_that_ran
from ..errors import DiagnosisError
from ..reproducers import HEADER, is_script, op_script, pipeline_script
from ..reproducers.upstream_test import upstream_test, without_pytest
from ..request import Name
from ..results.advice import advice_fields
from ..results.reopening import Reopened, reopen
from ..results.report import Result
from ..results.saving import check_target, save
from ..workers import monitor
from ..workers.child import Child
from ..workers.keeper import deadline_for

ScriptKind = Literal["pipeline", "op", "pytest"]
_KINDS = "pipeline: end to end. op: the one C++ op alone. pytest: a regression test."
_OUTPUT_LINES = 30


class Reproducer(Result):
    script: str
    kind: ScriptKind
    reproduces: bool = Field(description="Whether the script, run just now, showed the mismatch.")
    script_exit_code: int | None = Field(description="None if it did not finish in time.")
    output: str = Field(description="The end of what it printed.")
    description: str
    saved_to: str | None
    environment: Environment
    notes: list[str] = []
    omitted: list[str] = []

    def exit_code(self) -> int:
        account = Account()
        if self.reproduces or self.script_exit_code == 0:
            account.ran.add("script")
        if self.reproduces:
            account.differences.append(Difference("what the script compares"))
        return EXIT_CODES[verdict(account, required=["script"]).outcome]


def generate_reproducer(
    model_id: str | None = None,
    *,
    texts: Sequence[str] = (),
    kind: Annotated[ScriptKind, Field(description=_KINDS)] = "pipeline",
    report: Annotated[Name | None, Field(description="A saved report, in place of model_id.")] = None,
    finding: Annotated[int, Field(ge=1, description="Which one, from 1, through other_findings.")] = 1,
    exported: str | None = None,
    save_to: str | None = None,
    ids: Sequence[Sequence[int]] = (),
    pairs: Sequence[Sequence[str]] = (),
    chats: Sequence[dict[str, Any]] = (),
    **shared: Any,
) -> Reproducer:
    """Write a script that shows a mismatch or a failed conversion, and run it once.

    Use this for a fixer or a bug report. The script exits 1 while the mismatch stands and 0 once it is fixed.
    Pass `model_id` and the failing input, or a `report`.
    """
    if kind not in ("pipeline", "op", "pytest"):
        raise DiagnosisError("There is no such kind. Pass pipeline, op or pytest.")
    arguments: dict[str, Any] = {**shared, "exported": exported, "save_to": save_to}
    if report and not (texts or ids or pairs or chats):
        reopened = reopen(str(report), arguments.pop("workspace", None), **arguments)
        call = reopened.call
    elif model_id and not report:
        inputs = {"texts": texts, "ids": ids, "pairs": pairs, "chats": chats}
        reopened, call = None, Call({**arguments, **inputs, "model_id": model_id})
    else:
        raise DiagnosisError("Pass either model_id, with any texts, ids, pairs or chats, or report.")
    target = Path(call.request.save_to) if call.request.save_to else None
    deadline = deadline_for(call.seconds)
    if target:
        check_target(target, is_script)
    source = reopened.report if reopened else run_diagnosis(call)
    findings = source.findings + source.other_findings
    if not 1 <= finding <= max(len(findings), bool(call.texts or ids or pairs or chats)):
        raise DiagnosisError(
            f"There are {len(findings)} findings, so finding {finding} cannot be reproduced. Pass failing "
            "texts, or see diagnose."
        )
    if kind == "op" and finding == 1:
        finding = next((number for number, each in enumerate(source.findings, 1) if each.location == "cpp"), 1)
    assert source.options
    chosen = findings[finding - 1] if findings else None
    remarks: list[Note] = []
    script = _of_a_part(call, chosen, kind)
    if not script and kind == "op":
        kind, remarks = "pipeline", [Note.info("The op cannot show this alone, so the script runs the whole graph.")]
    script = script or _end_to_end(call, source.options, chosen, kind)
    if target:
        save(target, script, is_script)
    code, output = _run(call, script, deadline)
    reproduces = code == 1 and "MISMATCH" in output
    did = "shows the mismatch" if reproduces else "finds no mismatch" if code == 0 else "could not make the comparison"
    ending = "and did not finish in time." if code is None else f"and exits {code}."
    description = f"The script was run: it {did}, {ending}"
    environment = _environment_after(reopened) if reopened else call.environment
    notes = reopened.notes() if reopened else []
    return Reproducer(
        script=script,
        kind=kind,
        reproduces=reproduces,
        script_exit_code=code,
        output="\n".join(visible(clip(line, 200)) for line in output[-_OUTPUT_LINES:]),
        description=f"{description} {converter_that_ran(call)}" if notes else description,
        saved_to=call.request.save_to,
        environment=environment,
        **advice_fields(notes + remarks),
    )


def _environment_after(reopened: Reopened) -> Environment:
    """A script needs no worker, so none may have said yet what is installed. The user's own report saves asking."""
    saved, call = reopened.report, reopened.call
    if reopened.is_own and saved.environment.python == call.converter.python:
        return saved.environment
    if not call.installation.versions:
        call.send(Order(Fingerprint(of_converter=True), None, call.seconds))
    return call.environment


def _of_a_part(call: Call, finding: Finding | None, kind: ScriptKind) -> str | None:
    """A script with a small tokenizer, or with one op, if that is asked for and shows the finding."""
    if finding and finding.location == "unconvertible":
        raise DiagnosisError(f"There is no graph to compare with, so there is nothing to reproduce. {finding.why}")
    in_converter = finding and finding.location in IN_CONVERTER and finding.symptom not in ("crash", "hang")
    if kind == "pytest" and finding and in_converter and (test := call.run(DraftTest(finding))):
        return f"{HEADER}\n{upstream_test(test, finding, call.setup)}"
    if kind != "pipeline" and finding and finding.location == "cpp":
        case = call.run(IsolateOp(finding))
        if case:
            return op_script(case, finding, as_test=kind == "pytest")
    if kind == "op" and not (finding and finding.location == "cpp"):
        found = (
            f"the finding is {finding.stage}/{finding.location} ({finding.evidence})" if finding else "the sides agree"
        )
        raise DiagnosisError(f"An op reproducer needs an op that is shown to be wrong, but {found}. Use kind=pipeline.")
    return None


def _end_to_end(call: Call, options: Options, finding: Finding | None, kind: ScriptKind) -> str:
    if finding and finding.location == "export" and not finding.found_in:
        raise DiagnosisError(f"No input shows this finding, so there is nothing to run. {finding.why}")
    if finding is None and not call.texts and call.plan.chats:
        options = dataclasses.replace(options, runtime="genai", chat=True)
        return pipeline_script(call.setup, options, None, [call.plan.chats[0]], kind == "pytest")
    if finding is None and not call.texts:
        # The sides agree, so the script is written for the input as it was given.
        row = call.request.ids[0] if call.request.ids else []
        pair = call.request.pairs[0] if call.request.pairs and not row else []
        return pipeline_script(
            call.setup, dataclasses.replace(options, pair=bool(pair)), None, pair, kind == "pytest", row
        )
    as_given = call.texts and kind == "pipeline" and not (finding and (finding.options or finding.ids))
    texts = finding.texts if finding and not as_given else call.texts
    return pipeline_script(call.setup, options, finding, texts, as_test=kind == "pytest")


def _run(call: Call, script: str, deadline: float) -> tuple[int | None, list[str]]:
    def write(folder: Path) -> list[str]:
        (folder / "reproducer.py").write_text(without_pytest(script), encoding="utf-8")
        return [str(folder / "reproducer.py")]

    monitor.current().progress("Running the script")
    child = Child(call.converter, write)
    output: list[str] = []
    try:
        while line := child.read_line(deadline):
            output.append(line.decode(errors="replace").rstrip())
        while line is not None and child.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        code = child.process.poll()
    finally:
        child.end()
    return code, output if {"MATCH", "MISMATCH"} & set(output) else output + child.log()[-3:]
