"""The result of survey as Markdown."""

from tokenizer_diagnostics.reports.markdown import section
from tokenizer_diagnostics.reports.summary import count
from tokenizer_diagnostics.tools.survey import SurveyResult

from .base import lines_of, summary_section


@lines_of.register
def _survey(result: SurveyResult) -> list[str]:
    summary = [result.description, f"wrote {result.summary} and {result.page}", f"next_step: {result.next_step}"]
    causes = []
    for each in result.causes:
        change = f"{each.change}: " if each.change else ""
        causes.append(f"{change}{each.signature}, on {count(len(each.models), 'model')}. {each.impact}")
    models = [
        f"{each.model_id}: {each.status}" + (f" ({each.reason})" if each.reason else "") for each in result.models
    ]
    return summary_section(result, summary) + section("Causes", causes) + section("Models", models)
