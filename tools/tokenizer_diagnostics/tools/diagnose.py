from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizer_probe.records import Category, Depth, Target

from ..calls.call import Call
from ..calls.parts import start_early
from ..diagnosing import report_for
from ..diagnosing.parts import diagnose_parts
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
    error: str | None = None,
    **shared: Any,
) -> Report:
    """Find why an OpenVINO model never stops, prints rubbish or will not load, or where its tokenizer differs.

    Use this first, on a model or an export. Pass a program's `error`, the `checker_output` of `openvino_tokenizers
    check` with its flags, or a failing input. With none, it searches. Pass `save_to` for a fix skill or verify_fix.
    """
    if column and not texts_file:
        raise DiagnosisError("column is for `texts_file`, and there is none. Pass the file, or leave column out.")
    inputs = {"texts": texts, "texts_file": texts_file, "column": column, "ids": ids, "pairs": pairs, "chats": chats}
    reported = {"checker_output": checker_output, "failure_types": failure_types, "error": error}
    search = {"failing_categories": failing_categories, "depth": depth, "exported": exported, "save_to": save_to}
    arguments = {**shared, **inputs, **reported, **search, "model_id": model_id, "runtime": runtime}
    start_early(arguments)
    call, report = diagnose_parts(arguments, _open, _report_on)
    if call.request.save_to:
        save_report(Path(call.request.save_to), report)
    return report


def _open(arguments: Mapping[str, Any]) -> Call:
    call = Call(arguments, needs_original=False)
    if call.request.save_to:
        check_target(Path(call.request.save_to), is_report)
    return call


def _report_on(call: Call) -> Report:
    is_saved = bool(call.request.save_to)
    return report_for(call, with_baseline=is_saved, with_leads=is_saved)
