"""The result of audit as Markdown."""

from tokenizer_diagnostics.results.audit_result import AuditResult
from tokenizer_diagnostics.words.audit_summary import percent
from tokenizer_diagnostics.words.effect import in_brief
from tokenizer_diagnostics.words.markdown import environment_line, findings_section, section
from tokenizer_probe.support.wording import quote

from .base import lines_of


@lines_of.register
def _audit(result: AuditResult) -> list[str]:
    read = f"; read {', '.join(map(quote, result.columns))}" if result.columns else ""
    summary = [
        f"status: {result.status}; the gate {'passes' if result.passed else 'does not pass'}{read}",
        result.description,
        *result.notes,
        environment_line(result.environment),
        f"next_step: {result.next_step}",
    ]
    causes = [
        f"{each.signature}: {each.failed:,} ({percent(each.rate)}), "
        + ", ".join(filter(None, [each.harm, each.baseline, in_brief(each.effect) if each.effect else None]))
        for each in result.causes
    ]
    groups = [
        f"{quote(each.name)}: {each.failed:,} of {each.rows:,}"
        + (f" ({percent(each.rate)}), {each.harm}" if each.failed else "")
        for each in result.groups
    ]
    bad_rows = [each.sentence for each in result.bad_rows.first]
    counts = section("Failing rows by cause", causes) + section("By group", groups) + section("Bad rows", bad_rows)
    return section("Summary", summary) + counts + findings_section("Findings", result.findings)
