"""The result of repair as Markdown."""

from tokenizer_diagnostics.reports.markdown import check_line, environment_line, findings_section, item, section
from tokenizer_diagnostics.tools.repair import RepairResult
from tokenizer_probe.records.repairing import AppliedRepair

from .base import lines_of, summary_section


@lines_of.register
def _repair(result: RepairResult) -> list[str]:
    summary = [
        f"status: {result.status}",
        result.description,
        *(f"wrote {path}" for path in result.written),
        *result.notes,
        environment_line(result.environment),
        f"next_step: {result.next_step}",
    ]
    lines = summary_section(result, summary) + (["", "## Repairs"] if result.repairs else [])
    for number, repair in enumerate(result.repairs, 1):
        lines += ["", f"### {number}.", *map(item, _facts(repair))]
    return (
        lines + findings_section("Remaining", result.remaining) + section("Checked", [*map(check_line, result.checked)])
    )


def _facts(repair: AppliedRepair) -> list[str]:
    counts = f"{repair.differed_before:,} before and {repair.differed_after:,} after"
    facts = [repair.did, f"differing inputs: {counts}, of {repair.inputs:,}"]
    if repair.time_ratio is not None:
        facts.append(f"cost: {repair.time_ratio:g} times the time, {repair.added_bytes:+,} bytes")
    return [*facts, f"for a fixer: {repair.hint}"]
