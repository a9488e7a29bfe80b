import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizer_probe.records import Category, Depth

from ..calls.baseline import DIAGNOSIS_SHARE, record_baseline
from ..calls.call import Call
from ..calls.losses import run_diagnosis
from ..reports.report import Report
from ..reports.saving import check_target, is_report, save
from ..reports.verdict import make_report
from ..scripts import pipeline_script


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
    checker_output: str | None = None,
    ids: Sequence[Sequence[int]] = (),
    pairs: Sequence[Sequence[str]] = (),
    column: str | None = None,
    **shared: Any,
) -> Report:
    """Find out why a tokenizer converted by openvino-tokenizers differs from the original.

    Use this first, after `openvino_tokenizers check` fails or whenever ids or decoded text differ. It reports the
    stage, the smallest failing input, whether the converter's Python or a C++ op is at fault, and the source file.
    Pass the `checker_output` and the checker's flags, or the failing `texts`, `ids` or `pairs`. With none, it
    searches real text in 140 languages. Pass `save_to` to hand the report to a fix skill or to verify_fix.
    """
    inputs = {"texts": texts, "texts_file": texts_file, "column": column, "ids": ids, "pairs": pairs}
    reported = {"checker_output": checker_output, "failure_types": failure_types}
    search = {"failing_categories": failing_categories, "depth": depth, "exported": exported, "save_to": save_to}
    call = Call({**shared, **inputs, **reported, **search, "model_id": model_id})
    return diagnose_and_save(call)


def diagnose_and_save(call: Call) -> Report:
    target = Path(call.request.save_to) if call.request.save_to else None
    if target:
        check_target(target, is_report)
    deadline = time.monotonic() + call.seconds
    diagnosis = run_diagnosis(call, DIAGNOSIS_SHARE if target else 1.0)
    for finding in diagnosis.findings + diagnosis.other_findings:
        is_about_a_stored_setting = finding.location == "export" and not finding.found_in
        if finding.location != "unconvertible" and not is_about_a_stored_setting:
            finding.reproducer = pipeline_script(call.setup, diagnosis.options, finding, finding.texts)
    report = make_report(call, diagnosis)
    if target:
        report.baseline = record_baseline(call, diagnosis.findings, deadline)
        save(target, report.model_dump_json(indent=1) + "\n", is_report)
    return report
