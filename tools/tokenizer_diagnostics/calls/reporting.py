"""Runs a diagnosis and makes its report."""

import time

from ..reports.report import Report
from ..reports.verdict import make_report
from ..scripts import pipeline_script
from .baseline import DIAGNOSIS_SHARE, record_baseline
from .call import Call
from .losses import run_diagnosis


def report_for(call: Call, with_baseline: bool) -> Report:
    deadline = time.monotonic() + call.seconds
    report = make_report(call, run_diagnosis(call, DIAGNOSIS_SHARE if with_baseline else 1.0))
    add_reproducers(call, report)
    if with_baseline:
        report.baseline = record_baseline(call, report.findings, deadline)
        if report.baseline is None and report.root_cause_location != "none":
            report.notes.append("No baseline could be recorded, so verify_fix will check less for regressions.")
    return report


def add_reproducers(call: Call, report: Report) -> None:
    assert report.options
    for finding in report.findings + report.other_findings:
        is_about_a_stored_setting = finding.location == "export" and not finding.found_in
        if finding.location != "unconvertible" and not is_about_a_stored_setting:
            finding.reproducer = pipeline_script(call.setup, report.options, finding, finding.texts)
