"""The results of the tools that judge a change, as Markdown: repair, survey and verify_fix."""

from tokenizer_diagnostics.tools.repair import RepairResult
from tokenizer_diagnostics.tools.survey import SurveyResult
from tokenizer_diagnostics.tools.verify_fix import Verification
from tokenizer_diagnostics.words.markdown import (
    check_line,
    environment_line,
    finding_lines,
    findings_section,
    item,
    section,
)
from tokenizer_probe.records import Finding
from tokenizer_probe.records.repairing import AppliedRepair
from tokenizer_probe.support.wording import count, first_few, quote, visible

from .base import lines_of

_UNTESTED_SHOWN = 20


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
    """The outcome, each cause once, and what to do. What was run is in the JSON."""
    summary = [f"fixed: {str(result.fixed).lower()}", f"outcome: {result.outcome}"]
    if result.untested_lines:
        summary.append(f"untested_lines: {first_few(result.untested_lines, _UNTESTED_SHOWN)}")
    summary += [result.description, *result.notes, environment_line(result.environment)]
    lines = section("Summary", [*summary, f"next_step: {result.next_step}"])
    for finding, tokenizers in result.each_regression():
        lines += ["", f"## Broken: {visible(finding.title)}", item(f"on: {first_few(tokenizers, 3)}"), *_shown(finding)]
    for fate in result.findings:
        inputs = " ".join(map(quote, fate.texts))
        heading = f"## {result.state_of(fate)}: {fate.stage}/{fate.location} {inputs}"
        lines += ["", heading.rstrip()]
        if fate.fate != "fixed":
            lines += [item(fate.detail), *(_shown(fate.now) if fate.now else ())]
    for finding in {each.signature: each for each in reversed(result.still_failing)}.values():
        lines += ["", f"## Another cause: {visible(finding.title)}", *_shown(finding)]
    return lines


def _shown(finding: Finding) -> list[str]:
    return finding_lines(finding, only=("input", "expected", "actual", "why", "source", "signature"))
