"""The result of verify_fix as Markdown."""

from tokenizer_diagnostics.reports.markdown import check_line, environment_line, findings_section, section
from tokenizer_diagnostics.tools.verify_fix import Verification
from tokenizer_probe.wording import quote

from .base import lines_of, summary_section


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
    return summary_section(result, summary) + lines + section("Checked", [*map(check_line, result.checked)])
