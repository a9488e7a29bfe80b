"""The report as Markdown. Every value passes through `visible`, so none can start a line of its own."""

from collections.abc import Collection

from tokenizer_probe.records import Check, Finding, Source
from tokenizer_probe.support.wording import count, quote, visible

from ..calls.environments import Environment
from ..results.report import Report
from .summary import inputs_of, reach_of

_FIELDS = (
    *("root_cause_location", "affected_stages", "unsupported_types"),
    *("normalization_failures", "pre_tokenization_failures", "full_pipeline_failures"),
    *("description", "suggested_fix_skill"),
)


def to_markdown(report: Report) -> str:
    """The `## Diagnosis` block that the fix skills read, then the findings and what was checked."""
    lines = [*diagnosis_block(report), *findings_section("Findings", report.findings)]
    lines += findings_section("Other findings", report.other_findings)
    lines += section("Notes", report.notes) + section("Checked", [*map(check_line, report.checked)])
    about = [f"status: {report.status}", f"model_id: {report.model_id}", environment_line(report.environment)]
    about += [f"reported_failure: {report.reported_failure}"] if report.reported_failure else []
    if original := report.original:
        path = f"; conversion path: {original.conversion_path}" if original.conversion_path else ""
        about.append(
            f"original: {original.tokenizer_class} ({original.backend} back end) from {', '.join(original.files)}; "
            f"chosen by: {original.chosen_by}; reference: {original.reference}{path}"
        )
    return "\n".join(lines + section("Summary", [*about, f"next_step: {report.next_step}"])) + "\n"


def diagnosis_block(report: Report) -> list[str]:
    lines = ["## Diagnosis"]
    for name in _FIELDS:
        value = getattr(report, name)
        lines.append(item(f"{name}: {'[' + ', '.join(value) + ']' if isinstance(value, list) else value}"))
    return [*lines, "- details: |", *(f"    {visible(line)}" for line in report.details.split("\n"))]


def item(text: str) -> str:
    return f"- {visible(text)}"


def section(title: str, items: list[str]) -> list[str]:
    return ["", f"## {title}", *map(item, items)] if items else []


def findings_section(title: str, findings: list[Finding]) -> list[str]:
    lines = ["", f"## {title}"] if findings else []
    for number, finding in enumerate(findings, 1):
        lines += [
            "",
            f"### {number}. {finding.stage}: {finding.location} ({finding.evidence})",
            *finding_lines(finding),
        ]
    return lines


def finding_lines(finding: Finding, only: Collection[str] | None = None) -> list[str]:
    characters = finding.characters
    guess = ", which is a guess" if finding.source_evidence == "inferred" else ""
    example = finding.impact and [finding.impact.example] != finding.texts and finding.impact.example
    values = {
        "title": finding.title,
        "impact": reach_of(finding),
        "example": example and quote(example, 160),
        "input": inputs_of(finding),
        "passes": finding.passing_text is not None and quote(finding.passing_text),
        "step": " -> ".join(filter(None, [finding.hf_type, finding.ov_op])),
        "template": finding.template,
        "expected": finding.expected,
        "actual": finding.actual,
        "why": finding.why,
        "proof": finding.proof,
        "source": finding.source and source_line(finding.source) + guess,
        "see also": "; ".join(map(source_line, finding.related_sources)),
        "kind of fix": finding.fix_kind,
        "characters": characters
        and f"{characters.count:,} ({', '.join(characters.categories)}): {', '.join(characters.ranges)}",
        "workaround": finding.workaround,
        "signature": finding.signature,
    }
    lines = [item(f"{name}: {value}") for name, value in values.items() if value and (not only or name in only)]
    if finding.traceback and (not only or "why" in only):
        lines += ["- traceback: |", *(f"    > {visible(line)}" for line in finding.traceback.split("\n"))]
    return lines


def source_line(source: Source) -> str:
    return f"{source.file}{f':{source.line}' if source.line else ''} ({source.symbol})"


def check_line(check: Check) -> str:
    if not check.inputs:
        return f"{check.name}: not run ({check.not_run})" if check.not_run else f"{check.name}: nothing new to try"
    unconfirmed = f", {check.unconfirmed:,} differed only once" if check.unconfirmed else ""
    gap = f" ({check.not_run})" if check.not_run else ""
    return f"{check.name}: {count(check.inputs, 'input')}, {check.failures:,} failed{unconfirmed}{gap}"


def environment_line(environment: Environment) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in environment.versions.items())
    library = f"; library: {environment.library}" if environment.library else ""
    return f"environment: {environment.python} ({environment.chosen}): {versions}{library}"
