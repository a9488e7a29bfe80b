"""Runs a diagnosis and makes its report: with reproducers, with a baseline if it is to be saved, and out of a worker's
death if need be."""

import contextlib
import dataclasses
import time

from tokenizer_probe.records import (
    IN_CONVERTER,
    NO_ORIGINAL,
    Case,
    Check,
    Diagnosis,
    Finding,
    Impact,
    Note,
    Plan,
    Symptom,
    make_finding,
    verdict_without_a_search,
)
from tokenizer_probe.records.fixing import FindLeads
from tokenizer_probe.records.jobs import Diagnose, Order
from tokenizer_probe.records.verification import Baseline, CheckSubjects, Code, ReadCode
from tokenizer_probe.small_tokenizers import FAMILIES

from ..calls.call import Call, seconds_until
from ..inputs.real_text import real_text
from ..reproducers import pipeline_script
from ..results.report import Report
from ..workers.worker import WorkerLost
from . import kept_graphs, small_tokenizers
from .reporting import make_report
from .subjects import ITS_CONVERSION, LETTERS, OWN, subjects_to_record

# The share of a call's time that its diagnosis gets, when a baseline is to follow.
DIAGNOSIS_SHARE = 0.65
# Of what is left then, the share that leads for the fixer get.
_LEADS_SHARE = 0.2


def report_for(call: Call, with_baseline: bool, with_leads: bool = False) -> Report:
    deadline = time.monotonic() + call.seconds
    report = make_report(call, run_diagnosis(call, DIAGNOSIS_SHARE if with_baseline else 1.0))
    add_reproducers(call, report)
    in_converter = [finding for finding in report.findings if finding.location in IN_CONVERTER]
    if with_leads and in_converter and call.worker_survived:
        with contextlib.suppress(WorkerLost):
            share = Order(FindLeads(in_converter), call.setup, seconds_until(deadline), share=_LEADS_SHARE)
            report.leads = call.send(share)
    if with_baseline:
        report.baseline = record_baseline(call, report, deadline)
        if report.baseline is None and report.root_cause_location != "none":
            report.add_note(Note.grave("No baseline could be recorded, so verify_fix will check less for regressions."))
    return report


def add_reproducers(call: Call, report: Report) -> None:
    def with_script(finding: Finding) -> Finding:
        assert report.options
        if (
            finding.needs_a_pipeline
            or finding.is_of_a_program
            or finding.location in ("unconvertible", "environment")
            or call.setup.loader == NO_ORIGINAL
            or (finding.location not in IN_CONVERTER and not finding.found_in and finding.symptom == "mismatch")
        ):
            return finding
        script = pipeline_script(call.setup, report.options, finding, finding.texts)
        return dataclasses.replace(finding, reproducer=script)

    report.findings = [*map(with_script, report.findings)]
    report.other_findings = [*map(with_script, report.other_findings)]


def run_diagnosis(call: Call, share: float = 1.0) -> Diagnosis:
    """Whatever happens to the worker, the result is a diagnosis. It may take `share` of the call's time."""
    try:
        diagnosis = call.send(Order(Diagnose(call.plan), call.setup, call.seconds, share=share))
    except WorkerLost as lost:
        call.installation, call.worker_survived = lost.installation, False
        diagnosis = _from_loss(call, lost)
    return diagnosis


def key_of(lost: WorkerLost) -> str:
    return f"lost/{lost.activity.party}"


def _from_loss(call: Call, lost: WorkerLost) -> Diagnosis:
    """A loss is a finding only if a second worker was lost in the same place, and not at a limit of ours."""
    checked = [Check("inputs", not_run="the worker was lost")]
    party = lost.activity.party
    if party == "probe" or not lost.recurred:
        return Diagnosis(call.setup.options, verdict_without_a_search([], lost.happened), checked=checked)
    converting = party == "conversion"
    why = lost.happened + " A second worker did the same."
    if converting:
        why += " No op had run yet, so the converter's Python, or a library that it calls, is the likeliest cause."
    if party == "template":
        why += " Look for a loop in the template that does not end, or that makes too much text."
    symptom: Symptom = "hang" if lost.hung else "crash"
    finding = make_finding(
        "conversion",
        "python" if converting else "original",
        why,
        texts=lost.activity.texts,
        cause=key_of(lost),
        symptom=symptom,
        signature=f"lost:{party}:{symptom}",
        impact=Impact("ordinary" if call.texts or not lost.activity.texts else "crafted", "error"),
        proof=None if converting else "It happened again in a fresh process, with no graph taking part.",
    )
    decided = verdict_without_a_search([finding], lost.happened)
    diagnosis = Diagnosis(call.setup.options, decided, [finding], checked=checked)
    diagnosis.replay.failed[finding.cause] = [Case((text,)) for text in call.texts]
    return diagnosis


def record_baseline(call: Call, report: Report, deadline: float) -> Baseline | None:
    """None if nothing was compared with an original, or if the diagnosis itself lost its worker."""
    findings = report.findings
    if not report.original or not call.worker_survived:
        return None
    job = CheckSubjects(subjects_to_record(report, call), Plan(real_text=real_text()), {}, kept_graphs.folder())
    kept_graphs.forget_the_old()
    code = Code({}, "", "", {})
    try:
        code = call.run_until(ReadCode(), deadline)
        with small_tokenizers.meanwhile(call, findings, None, deadline) as families:
            results = call.run_until(job, deadline)
    except WorkerLost:
        # It says what it should have held, so that no fix passes without that.
        return Baseline([], code.functions, code.library, code.release, lines=code.lines, family_count=len(FAMILIES))
    runs = {name: result.run for name, result in results.items()}
    own = {name: dataclasses.replace(each.record, run=each.run) for name, each in results.items() if each.record}
    converted = own.get(ITS_CONVERSION) or own.get(OWN)
    run = runs[OWN]
    assert run
    records = {
        name: dataclasses.replace(result.record, run=result.run)
        for name, result in families.results.items()
        if result.record
    }
    unbuilt = families.results.keys() - records.keys()
    return Baseline(
        signatures=sorted(run.signatures()),
        functions=code.functions,
        library=code.library,
        release=code.release,
        run=run,
        conversion_run=runs.get(ITS_CONVERSION),
        lines=code.lines,
        family_count=sum(not each and name not in unbuilt for name, each in families.tokenizers.items()),
        families=records,
        letters=own.get(LETTERS),
        graphs=converted.graphs if converted else None,
    )
