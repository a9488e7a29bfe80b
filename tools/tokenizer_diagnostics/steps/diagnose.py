from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from tokenizer_probe.records import Category, Check, Depth, Diagnosis, Finding

from ..call import Call
from ..cpp_lines import add_cpp_lines
from ..errors import DiagnosisError
from ..report import Report
from ..request import Shared
from ..saving import check_target, is_report, save
from ..scripts import pipeline_script
from ..verdict import make_report
from ..workers.worker import WorkerLost


def diagnose(
    model_id: str,
    *,
    texts: Sequence[str] = (),
    texts_file: str | None = None,
    failure_types: Sequence[str] = (),
    failing_categories: Sequence[Category] = (),
    depth: Depth = "quick",
    exported: str | None = None,
    save_to: str | None = None,
    **shared: Unpack[Shared],
) -> Report:
    """Find out why a tokenizer converted by openvino-tokenizers differs from the original.

    Use this first, after `openvino_tokenizers check` fails or whenever ids or decoded text differ. It reports the
    stage, the smallest failing input, whether the converter's Python or a C++ op is at fault, and the source file.
    Pass the failing `texts` if you have them, and the checker's flags. Pass `save_to` to hand the report to a fix
    skill or to verify_fix.
    """
    inputs = {"texts": texts, "texts_file": texts_file, "failure_types": failure_types}
    search = {"failing_categories": failing_categories, "depth": depth, "exported": exported, "save_to": save_to}
    call = Call({**shared, **inputs, **search, "model_id": model_id})
    target = Path(call.request.save_to) if call.request.save_to else None
    if target:
        check_target(target, is_report)
    diagnosis = run_diagnosis(call)
    for finding in diagnosis.findings + diagnosis.other_findings:
        if finding.location != "unconvertible":
            finding.reproducer = pipeline_script(call.setup, diagnosis.options, finding, finding.texts)
    report = make_report(call, diagnosis)
    if target:
        save(target, report.model_dump_json(indent=1) + "\n", is_report)
    return report


def run_diagnosis(call: Call) -> Diagnosis:
    """Whatever happens to the worker, the result is a diagnosis."""
    try:
        diagnosis = call.run("diagnose", Diagnosis, call.plan)
    except WorkerLost as lost:
        call.installation = lost.installation
        diagnosis = _from_loss(call, _find_the_input(call, lost))
    add_cpp_lines(call, diagnosis.findings + diagnosis.other_findings)
    return diagnosis


def _find_the_input(call: Call, lost: WorkerLost) -> WorkerLost:
    """The original gets texts in bulk. A second worker gives it one at a time, to learn which one did it."""
    if lost.activity.party == "original" and len(lost.activity.texts) != 1:
        try:
            call.run("diagnose", Diagnosis, call.plan, one_by_one=True, deadline=lost.deadline)
        except WorkerLost as again:
            if again.activity.party == "original" and not again.at_deadline:
                return again
        except DiagnosisError:  # As when time runs out while it starts. The first loss is still worth reporting.
            pass
    return lost


def _from_loss(call: Call, lost: WorkerLost) -> Diagnosis:
    diagnosis = Diagnosis(call.setup.options, checked=[Check("inputs", not_run="the worker was lost")])
    party = lost.activity.party
    if party == "probe" or (lost.at_deadline and party != "conversion"):
        diagnosis.unfinished = lost.happened
        return diagnosis
    finding = Finding("conversion", "original", "proven", lost.happened, lost.activity.texts, cause=f"lost/{party}")
    finding.symptom = "hang" if lost.hung else "crash"
    if party == "conversion":
        finding.location, finding.evidence = "python", "inferred"
        finding.why += " No op had run yet, so the converter's Python, or a library that it calls, is the likeliest."
    diagnosis.findings = [finding]
    return diagnosis
