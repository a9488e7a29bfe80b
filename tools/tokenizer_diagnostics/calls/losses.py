"""Runs a diagnosis, and makes one out of a worker's death if need be."""

from tokenizer_probe.records import Case, Check, Diagnosis, Finding, Impact, Symptom
from tokenizer_probe.records.jobs import Diagnose, Order

from ..reports.cpp_lines import add_cpp_lines
from ..workers.worker import WorkerLost
from .call import Call


def run_diagnosis(call: Call, share: float = 1.0) -> Diagnosis:
    """Whatever happens to the worker, the result is a diagnosis. It may take `share` of the call's time."""
    try:
        diagnosis = call.send(Order(Diagnose(call.plan), call.setup, call.seconds, share=share))
    except WorkerLost as lost:
        call.installation, call.worker_survived = lost.installation, False
        diagnosis = _from_loss(call, lost)
    add_cpp_lines(call, diagnosis.findings + diagnosis.other_findings)
    return diagnosis


def key_of(lost: WorkerLost) -> str:
    return f"lost/{lost.activity.party}"


def _from_loss(call: Call, lost: WorkerLost) -> Diagnosis:
    """A loss is a finding only if a second worker was lost in the same place, and not at a limit of ours."""
    diagnosis = Diagnosis(call.setup.options, checked=[Check("inputs", not_run="the worker was lost")])
    party = lost.activity.party
    if party == "probe" or not lost.recurred:
        diagnosis.unfinished = lost.happened
        return diagnosis
    converting = party == "conversion"
    why = lost.happened + " A second worker did the same."
    if converting:
        why += " No op had run yet, so the converter's Python, or a library that it calls, is the likeliest cause."
    symptom: Symptom = "hang" if lost.hung else "crash"
    finding = Finding(
        "conversion",
        "python" if converting else "original",
        "inferred" if converting else "proven",
        why,
        lost.activity.texts,
        cause=key_of(lost),
        symptom=symptom,
        signature=f"lost:{party}:{symptom}",
        impact=Impact("ordinary" if call.texts or not lost.activity.texts else "crafted", "error"),
        proof=None if converting else "It happened again in a fresh process, with no graph taking part.",
    )
    diagnosis.findings = [finding]
    diagnosis.replay.failed[finding.cause] = [Case((text,)) for text in call.texts]
    return diagnosis
