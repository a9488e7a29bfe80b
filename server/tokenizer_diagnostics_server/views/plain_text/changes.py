"""The results of the tools that judge a change, as Markdown: repair, survey and verify_fix."""

from tokenizer_diagnostics.tools.repair import RepairResult
from tokenizer_diagnostics.tools.survey import SurveyResult
from tokenizer_diagnostics.tools.verify_fix import Verification
from tokenizer_diagnostics.words.markdown import check_line, environment_line, findings_section, item, section
from tokenizer_diagnostics.words.summary import count
from tokenizer_probe.records.repairing import AppliedRepair
from tokenizer_probe.support.wording import quote

from .base import lines_of


@lines_of.register
def _repair(result: RepairResult) -> list[str]:
    changed: dict[str, list[str]] = {}
    for each in result.changed:
        changed.setdefault(each.why, []).append(each.file)
    summary = [
        f"status: {result.status}",
        result.description,
        *(f"wrote {path}" for path in result.written),
        *(f"changed {', '.join(files)}: {why}" for why, files in changed.items()),
        *result.notes,
        environment_line(result.environment),
        f"next_step: {result.next_step}",
    ]
    lines = section("Summary", summary) + (["", "## Repairs"] if result.repairs else [])
    for number, repair in enumerate(result.repairs, 1):
        lines += ["", f"### {number}.", *map(item, _facts(repair))]
    return (
        lines + findings_section("Remaining", result.remaining) + section("Checked", [*map(check_line, result.checked)])
    )


def _facts(repair: AppliedRepair) -> list[str]:
    facts = [repair.did]
    if repair.inputs is not None:
        counts = f"{repair.differed_before:,} before and {repair.differed_after:,} after"
        facts.append(f"differing inputs: {counts}, of {repair.inputs:,}")
    if repair.time_ratio is not None:
        facts.append(f"cost: {repair.time_ratio:g} times the time, {repair.added_bytes:+,} bytes")
    return [*facts, f"for a fixer: {repair.hint}"]


@lines_of.register
def _survey(result: SurveyResult) -> list[str]:
    summary = [result.description, f"wrote {result.summary} and {result.page}", f"next_step: {result.next_step}"]
    causes = []
    for each in result.causes:
        change = f"{each.change}: " if each.change else ""
        causes.append(f"{change}{each.title} ({each.signature}), on {count(len(each.models), 'model')}. {each.impact}")
    models = [
        f"{each.model_id}: {each.status}" + (f" ({each.reason})" if each.reason else "") for each in result.models
    ]
    return section("Summary", summary) + section("Causes", causes) + section("Models", models)


@lines_of.register
def _verification(result: Verification) -> list[str]:
    fates = [
        f"{each.fate}: {each.stage}/{each.location} {' '.join(map(quote, each.texts))}: {each.detail}"
        for each in result.findings
    ]
    now = [each.now for each in result.findings if each.now and each.fate != "fixed"]
    lines = section("Saved findings", fates) + findings_section("As they are now", now)
    lines += findings_section("Regressions", result.regressions)
    for name in dict.fromkeys(each.tokenizer for each in result.broken):
        its = [each.finding for each in result.broken if each.tokenizer == name]
        lines += findings_section(f"Regressions on {quote(name)}", its)
    lines += findings_section("Other causes that inputs fail for", result.still_failing)
    summary = [
        f"fixed: {str(result.fixed).lower()}",
        f"outcome: {result.outcome}",
        result.description,
        *result.notes,
        environment_line(result.environment),
        f"next_step: {result.next_step}",
    ]
    return section("Summary", summary) + lines + section("Checked", [*map(check_line, result.checked)])
