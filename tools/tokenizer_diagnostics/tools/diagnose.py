from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizer_probe.records import Category, Depth, Target

from ..calls.call import Call
from ..diagnosing import report_for
from ..errors import DiagnosisError
from ..results.report import Report
from ..results.saving import check_target, is_report, save_report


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
    chats: Sequence[dict[str, Any]] = (),
    runtime: Target = "genai",
    **shared: Any,
) -> Report:
    """Find out why a tokenizer converted by openvino-tokenizers differs: the stage, the input, the layer and the file.

    Use this first. Pass the `checker_output` of `openvino_tokenizers check` and its flags, or the failing input. With
    none, it searches real text in 140 languages, and chats in GenAI. Pass `save_to` for a fix skill or verify_fix.
    """
    if column and not texts_file:
        raise DiagnosisError("column is for `texts_file`, and there is none. Pass the file, or leave column out.")
    inputs = {"texts": texts, "texts_file": texts_file, "column": column, "ids": ids, "pairs": pairs, "chats": chats}
    reported = {"checker_output": checker_output, "failure_types": failure_types}
    search = {"failing_categories": failing_categories, "depth": depth, "exported": exported, "save_to": save_to}
    call = Call({**shared, **inputs, **reported, **search, "model_id": model_id, "runtime": runtime})
    target = Path(call.request.save_to) if call.request.save_to else None
    if target:
        check_target(target, is_report)
    report = report_for(call, with_baseline=bool(target), with_leads=bool(target))
    if target:
        save_report(target, report)
    return report
