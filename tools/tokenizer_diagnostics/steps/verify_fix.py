from typing import Annotated

from pydantic import Field

from tokenizer_probe.records import Check, Finding
from tokenizer_probe.records.verification import Fate, Replayed, ReplayReport

from ..calls.request import Name
from ..calls.saved_call import reopen
from ..reports.cpp_lines import add_cpp_lines
from ..reports.report import Environment, Result
from ..reports.verdict import environment_notes
from ..workers.worker import WorkerLost


class Verification(Result):
    fixed: bool = Field(description="True only if every finding is gone and nothing regressed.")
    findings: list[Fate]
    regressions: list[Finding] = Field(description="The causes of failure on inputs that passed before.")
    checked: list[Check]
    complete: bool = Field(description="False if the replay could not finish.")
    notes: list[str]
    environment: Environment
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        return 0 if self.fixed else 1 if self.complete else 2


def verify_fix(
    report: Annotated[Name, Field(description="The path of a report that diagnose saved.")],
    *,
    venv: str | None = None,
    workspace: str | None = None,
    trust_remote_code: bool = False,
    time_budget: float | None = None,
) -> Verification:
    """Replay a saved report against the converter as it is now: is each finding fixed, and did anything regress?

    Use this after every edit to the converter; it sees the edit without a restart. It runs in the report's own
    environment unless `venv` names another, so a newer one answers "would upgrading fix it?".
    """
    saved, call = reopen(
        str(report), workspace, venv=venv, trust_remote_code=trust_remote_code, time_budget=time_budget
    )
    assert saved.replay
    notes = []
    try:
        found = call.run(ReplayReport(saved.findings, saved.other_findings, saved.replay))
    except WorkerLost as lost:
        call.installation, notes = lost.installation, [lost.happened]
        fates = [
            Fate(each.cause, each.stage, each.location, each.texts, "changed", "The replay did not finish.")
            for each in saved.findings
        ]
        for fate in fates:
            if fate.cause == f"lost/{lost.activity.party}":
                fate.fate, fate.detail = "unchanged", lost.happened
        found = Replayed(fates, [], [Check("replay", not_run="the worker was lost")], complete=False)
    add_cpp_lines(call, found.regressions + [fate.now for fate in found.findings if fate.now])
    if not saved.findings and saved.status != "match":
        found.complete = False
        notes.append("The saved report has no verdict to verify.")
    left = [fate for fate in found.findings if fate.fate != "fixed"]
    if found.regressions:
        next_step = "Inputs that passed now fail. Narrow or undo the change, then verify again."
    elif not found.complete:
        next_step = "The replay is incomplete. Raise time_budget, or call diagnose again."
    elif any(fate.fate == "changed" for fate in left):
        next_step = "A finding now fails in another way; `now` has its cause. Call diagnose for a fresh report."
    elif left and len(left) < len(found.findings) and all(fate.location == "cpp" for fate in left):
        next_step = "Only C++ findings remain. Hand the report to tokenizer-fix-cpp."
    else:
        next_step = "Keep working on the unchanged findings." if left else "Run the checker again to confirm."
        if not left and call.setup.exported and saved.root_cause_location != "none":
            next_step = "The converter is fixed, but the export was made before the fix. Export it again."
    return Verification(
        fixed=found.complete and not left and not found.regressions,
        notes=notes + environment_notes(call),
        environment=call.environment,
        next_step=next_step,
        **vars(found),
    )
