"""What the results' texts share."""

from functools import singledispatch

from tokenizer_diagnostics.reports.markdown import section
from tokenizer_diagnostics.reports.report import Result


@singledispatch
def lines_of(result: Result) -> list[str]:
    raise NotImplementedError(type(result))


def summary_section(result: Result, items: list[str]) -> list[str]:
    omitted = getattr(result, "omitted", [])
    return section("Summary", items + [f"left out: {', '.join(omitted)}"] * bool(omitted))
