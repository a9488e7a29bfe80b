"""One screen for each result, for a person: the verdict, what is wrong and whom it hits, totals, and the next command.

A `Screen` is plain data. `layout` lays it out, and leaves out details until it fits.
"""

import os
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

from tokenizer_probe.records import IN_CONVERTER, Check, Finding, NormalizerMismatch, Note, ShownSides
from tokenizer_probe.support.wording import count, escaped, first_few, quote, shell_command

from ..calls.environments import OWN
from ..diagnosing.reporting import mapping_line
from ..results.advice import Step
from ..results.audit_result import AuditResult
from ..results.report import Report
from ..tools.check_normalization import NormalizationResult
from ..tools.discover_venv import Discovery
from ..tools.generate_reproducer import Reproducer
from ..tools.inspect_maps import MapsResult
from ..tools.repair import RepairResult
from ..tools.survey import SurveyResult
from ..tools.trace import TraceResult
from ..tools.verify_fix import Verification
from ..words.effect import in_brief
from ..words.summary import inputs_of, reach_of, where_it_shows

# The arguments as they were typed. Python's callers have none.
Given = dict[str, Any]

_VERDICTS = {"match": "Matches the original", "diverges": "Differs from the original", "inconclusive": "No verdict"}
_LOCATIONS = {"python": "converter", "cpp": "C++ op", "usage": "options", "genai": "GenAI", "server": "Model Server"}
# The rest follow from these, and --verbose has them.
_STEPS_SHOWN = 2


@dataclass
class Entry:
    """A line that is always shown, and its details."""

    heading: str
    details: list[str] = field(default_factory=list)
    shown_on: str = ""
    sides: ShownSides | None = None
    # What stands for the details where they do not fit.
    brief: str = ""


@dataclass
class Screen:
    verdict: str
    said: str = ""
    entries: list[Entry] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    totals: str = ""
    steps: list[Step] = field(default_factory=list)


@singledispatch
def screen_of(result: Any, given: Given) -> Screen:
    raise NotImplementedError(type(result))


def _entry(finding: Finding, prefix: str = "", whom: str | None = None) -> Entry:
    guess = "" if finding.evidence == "proven" else ", a guess"
    entry = Entry(f"{prefix}{finding.title} [{_LOCATIONS.get(finding.location, finding.location)}{guess}]")
    has_values = bool(finding.texts or finding.ids) and bool(finding.expected or finding.actual)
    entry.details = [reach_of(finding) if whom is None else whom, "" if has_values else finding.why]
    if has_values:
        entry.shown_on = inputs_of(finding)
        entry.sides = _sides(finding)
    entry.brief = whom or _where(finding)
    return entry


def _where(finding: Finding) -> str:
    words = where_it_shows(finding)
    return words[:1].upper() + words[1:] if words else finding.why


def _sides(shown: Finding | NormalizerMismatch) -> ShownSides:
    """Where there are no pieces, as for a failure or a finding from a file, the words are compared as they stand."""
    return shown.sides or ShownSides(list(shown.expected), list(shown.actual), are_items=False)


def _numbered(findings: list[Finding]) -> list[Entry]:
    return [_entry(finding, f"{number}. ") for number, finding in enumerate(findings, 1)]


def _totals(checked: list[Check]) -> str:
    inputs, failures = sum(check.inputs for check in checked), sum(check.failures for check in checked)
    return f"Checked {count(inputs, 'input')}; {failures:,} differ."


def _steps(result: Any) -> list[Step]:
    """A result from a file has only the sentence."""
    return list(result.advice.steps[:_STEPS_SHOWN]) or [Step(result.next_step)]


@screen_of.register
def _report(result: Report, given: Given) -> Screen:
    screen = Screen(_VERDICTS[result.status], " ".join(result.first_lines), _numbered(result.findings))
    if version := result.environment.versions.get("openvino-tokenizers"):
        whose = "our own " if result.environment.chosen == OWN else ""
        screen.verdict += f" ({whose}openvino-tokenizers {version})"
    if result.status != "diverges" or result.reported_failure == "not_reproduced":
        screen.said = result.description
    for other in result.other_findings:
        screen.entries.append(Entry(f"Also, on other inputs: {other.title}", brief=_where(other)))
    screen.notes = [note for note in result.notes_with_levels() if note.text not in result.first_lines]
    screen.totals = _totals(result.checked)
    screen.steps = _steps(result)
    return screen


@screen_of.register
def _audit(result: AuditResult, given: Given) -> Screen:
    screen = Screen(f"The gate {'passes' if result.passed else 'does not pass'}", result.description)
    rows = {cause.signature: cause for cause in result.causes if cause.failed}
    for number, finding in enumerate(result.findings, 1):
        cause = rows.get(finding.signature)
        whom = ", ".join(filter(None, [count(cause.failed, "row"), cause.baseline])) if cause else ""
        screen.entries.append(_entry(finding, f"{number}. ", whom))
        if cause and cause.effect:
            screen.entries[-1].details.insert(0, f"Effect on the model: {in_brief(cause.effect)}.")
    screen.notes, screen.steps = result.notes_with_levels(), _steps(result)
    return screen


@screen_of.register
def _repair(result: RepairResult, given: Given) -> Screen:
    screen = Screen(result.status.replace("_", " ").capitalize(), result.description, notes=result.notes_with_levels())
    for repair in result.repairs:
        screen.entries.append(Entry(repair.did))
        if repair.inputs is not None:
            tried, before, after = count(repair.inputs, "input"), repair.differed_before, repair.differed_after
            screen.entries[-1].details.append(f"Of {tried}, {before:,} differed and {after:,} do now.")
    screen.entries += [_entry(finding, "Remains: ") for finding in result.remaining]
    where = f" in {given['output']}" if given else ""
    screen.totals = f"Wrote {count(len(result.written), 'file')}{where}. {_totals(result.checked)}"
    screen.steps = _steps(result)
    return screen


@screen_of.register
def _survey(result: SurveyResult, given: Given) -> Screen:
    screen = Screen("Survey complete" if result.complete else "Survey not complete", result.description)
    for cause in result.causes:
        change = f"{cause.change.capitalize()}: " if cause.change else ""
        screen.entries.append(Entry(f"{change}{cause.title}", [f"{first_few(cause.models, 2)}. {cause.impact}"]))
    screen.notes = [Note.info(f"{model.model_id}: {model.reason}") for model in result.models if model.reason]
    screen.steps = _steps(result) if result.exit_code() == 2 else []
    page = os.path.join(given["output"], "index.html") if given else result.page
    screen.steps.append(Step(f"Open {page}, or summary.md beside it."))
    return screen


@screen_of.register
def _verification(result: Verification, given: Given) -> Screen:
    entries = [_entry(each, "Broken: ", f"On {first_few(names, 3)}.") for each, names in result.each_regression()]
    for fate in result.findings:
        prefix = f"{result.state_of(fate)}: "
        left = fate.now if fate.fate != "fixed" else None
        entries.append(_entry(left, prefix, fate.detail) if left else Entry(prefix + fate.stage, [fate.detail]))
    entries += [_entry(finding, "Another cause: ") for finding in result.still_failing]
    return Screen(
        result.outcome.capitalize(),
        result.description,
        entries,
        result.notes_with_levels(),
        steps=_steps(result),
    )


@screen_of.register
def _trace(result: TraceResult, given: Given) -> Screen:
    screen = Screen(
        _VERDICTS[result.status],
        " ".join(f"{each.title}." for each in result.findings),
        notes=result.notes_with_levels(),
    )
    for values in result.stages:
        original, converted = (
            ["not shown"] if side is None else [escaped(piece, 400).replace(" ", "·") for piece in side]
            for side in (values.original, values.converted)
        )
        entry = Entry(values.stage)
        if values.stage == result.diverges_at:
            entry.heading += " (the sides part here)"
        if values.first_difference is None:
            entry.heading += f": {first_few(converted if values.original is None else original or ['nothing'], 6)}"
        else:
            entry.sides = ShownSides(original, converted, are_items=True)
        screen.entries.append(entry)
    if "text" in given and any(finding.location in IN_CONVERTER for finding in result.findings):
        screen.steps = [Step("To see whom it hits", "diagnose", {"texts": [given["text"]]})]
    return screen


@screen_of.register
def _normalization(result: NormalizationResult, given: Given) -> Screen:
    screen = Screen(_VERDICTS[result.status], steps=_steps(result))
    for check in (*result.steps, result.chain):
        outcome = check.not_run or f"{check.failures:,} of {count(result.inputs, 'input')} differ"
        entry = Entry(f"{'The whole chain' if check is result.chain else check.hf_type}: {outcome}")
        for first in check.mismatches[:1]:
            entry.shown_on = quote(first.text)
            entry.sides = _sides(first)
        screen.entries.append(entry)
    return screen


@screen_of.register
def _maps(result: MapsResult, given: Given) -> Screen:
    if result.model_id:
        unsupported = ", ".join(result.unsupported_types)
        entries = [Entry(mapping_line(step)) for step in result.mapping]
        verdict = f"Not supported: {unsupported}" if unsupported else "Every step is supported"
        return Screen(verdict, entries=entries, notes=result.notes_with_levels())
    maps = result.maps | {"model types": result.model_types}
    return Screen("The converter's handlers", entries=[Entry(name, [", ".join(each)]) for name, each in maps.items()])


@screen_of.register
def _discovery(result: Discovery, given: Given) -> Screen:
    entries = [
        Entry(f"{venv.path}: can {first_few(venv.can or ['do nothing'], 3)}", venv.problems) for venv in result.venvs
    ]
    if result.selected:
        return Screen(f"Will use {result.selected}", entries=entries)
    if result.runs_exports:
        return Screen(f"Will run exports in {result.runs_exports}", entries=entries)
    step = Step(f"Pass yours to any tool as {'--venv' if given else '`venv`'}.")
    return Screen("No usable environment", entries=entries, steps=[step])


@screen_of.register
def _reproducer(result: Reproducer, given: Given) -> Screen:
    screen = Screen(
        "Reproduced" if result.reproduces else "Not reproduced", result.description, notes=result.notes_with_levels()
    )
    screen.entries = [Entry("It printed:", result.output.split("\n")[-8:])]
    if result.saved_to:
        screen.steps = [Step("To run it:", command=shell_command([result.environment.python, result.saved_to]))]
    else:
        screen.steps = [Step(f"To keep the script, add {'--save-to repro.py' if given else '`save_to`'}.")]
    return screen
