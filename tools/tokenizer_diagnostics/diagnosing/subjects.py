"""What a report's baseline records, and `verify_fix` checks, of the report's own tokenizer."""

import dataclasses

from tokenizer_probe.records import Plan, Replay
from tokenizer_probe.records.runs import Run
from tokenizer_probe.records.verification import (
    Before,
    Edit,
    FamilyBaseline,
    ToCheck,
    ToFix,
    asks_for_new_graphs,
    is_about_an_export,
    is_about_characters,
    run_from_replay,
)

from ..calls.call import Call
from ..results.report import Report

OWN, ITS_CONVERSION = "this tokenizer", "its fresh conversion"
LETTERS = "this model's steps, with every letter known"


def subjects_to_record(report: Report, call: Call) -> dict[str, ToCheck]:
    """A fix to the converter shows in a fresh conversion, never in an export made before it. So a report about an
    export has both."""
    assert report.replay
    own = ToCheck(
        "conversion", sweeps_every_script=is_about_characters(report.findings), inputs=report.replay.agreeing()
    )
    if not is_about_an_export(report.findings):
        return {OWN: own, LETTERS: ToCheck("letters")}
    if not call.setup.exported:
        return {OWN: own}
    return {OWN: dataclasses.replace(own, which="export"), ITS_CONVERSION: own}


def subjects_to_check(report: Report, call: Call, edit: Edit, is_another: bool) -> dict[str, ToCheck]:
    """Each with its record. A fresh conversion beside an export is left out while the converter is as it was."""
    subjects, baseline = subjects_to_record(report, call), report.baseline
    known = report.findings + report.other_findings
    letters = baseline.letters if baseline else None
    # Its steps' faults were there before, though its own vocabulary may have hidden them from the search.
    signatures = [
        *(baseline.signatures if baseline else ()),
        *(letters.run.signatures() if letters and letters.run else ()),
    ]
    run = baseline.run if baseline else None
    if not run:
        is_of_these_graphs = not call.setup.exported or subjects[OWN].which == "export"
        run = run_from_replay(known, report.replay if is_of_these_graphs else None)
    needs_new_graphs = not is_another and asks_for_new_graphs(report.findings)
    before = Before(run, signatures, known, edit, is_another=is_another, needs_new_graphs=needs_new_graphs)
    graphs = baseline.graphs if baseline else None
    checked = {OWN: dataclasses.replace(subjects[OWN], before=before, graphs=graphs)}
    if LETTERS in subjects and letters and letters.run:
        checked[LETTERS] = _letters(report, letters, before, is_another)
    if ITS_CONVERSION in subjects and edit.changes_anything:
        its_run = (baseline.conversion_run if baseline else None) or Run()
        before = dataclasses.replace(before, run=its_run, signatures=[*signatures, *its_run.signatures()])
        checked[ITS_CONVERSION] = dataclasses.replace(subjects[ITS_CONVERSION], before=before, graphs=graphs)
    return checked


def _letters(report: Report, record: FamilyBaseline, own: Before, is_another: bool) -> ToCheck:
    assert record.run
    signatures = [*own.signatures, *(each.signature for each in own.findings)]
    before = Before(record.run, signatures, edit=own.edit, is_another=True)
    findings = [each for each in report.findings if is_about_characters([each]) and not is_another]
    return ToCheck("letters", before, ToFix(findings, Replay(), Plan()), graphs=record.graphs)
