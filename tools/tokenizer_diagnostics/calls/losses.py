"""Runs a diagnosis, and makes one out of a worker's death if need be."""

from tokenizer_probe.records import Case, Check, Diagnosis, Finding
from tokenizer_probe.records.jobs import Diagnose

from ..errors import DiagnosisError
from ..reports.cpp_lines import add_cpp_lines
from ..workers.worker import WorkerLost
from .call import Call


def run_diagnosis(call: Call) -> Diagnosis:
    """Whatever happens to the worker, the result is a diagnosis."""
    try:
        diagnosis = call.run(Diagnose(call.plan))
    except WorkerLost as lost:
        call.installation = lost.installation
        diagnosis = _from_loss(call, _find_the_input(call, lost))
    add_cpp_lines(call, diagnosis.findings + diagnosis.other_findings)
    return diagnosis


def _find_the_input(call: Call, lost: WorkerLost) -> WorkerLost:
    """The original gets texts in bulk. A second worker gives it one at a time, to learn which one did it."""
    if lost.activity.party == "original" and len(lost.activity.texts) != 1:
        try:
            call.run(Diagnose(call.plan), one_by_one=True, deadline=lost.deadline)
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
    diagnosis.replay.failed[finding.cause] = [Case((text,)) for text in call.texts]
    return diagnosis
