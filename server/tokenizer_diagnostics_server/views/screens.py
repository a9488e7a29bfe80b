"""One screen for each result, for a person: the verdict, what is wrong and whom it hits, totals, and the next command.

A `Screen` is plain data. `terminal` lays it out, and leaves out details until it fits.
"""

import itertools
import os
import re
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any

from tokenizer_diagnostics import Finding, Report
from tokenizer_diagnostics.calls.command import command_for
from tokenizer_diagnostics.calls.environments import OWN
from tokenizer_diagnostics.diagnosing.reporting import mapping_line, rule_note
from tokenizer_diagnostics.request import SHARED, Request, validate
from tokenizer_diagnostics.results.audit_result import AuditResult
from tokenizer_diagnostics.tools.check_normalization import NormalizationResult
from tokenizer_diagnostics.tools.discover_venv import Discovery
from tokenizer_diagnostics.tools.generate_reproducer import Reproducer
from tokenizer_diagnostics.tools.inspect_maps import MapsResult
from tokenizer_diagnostics.tools.repair import RepairResult
from tokenizer_diagnostics.tools.survey import SurveyResult
from tokenizer_diagnostics.tools.trace import TraceResult
from tokenizer_diagnostics.tools.verify_fix import Verification
from tokenizer_diagnostics.words.effect import in_brief
from tokenizer_diagnostics.words.summary import count, inputs_of, reach_of
from tokenizer_probe.records import IN_CONVERTER, Check
from tokenizer_probe.support.wording import first_few, quote

# The arguments as they were typed.
Given = dict[str, Any]

_VERDICTS = {"match": "Matches the original", "diverges": "Differs from the original", "inconclusive": "No verdict"}
_LOCATIONS = {"python": "converter", "cpp": "C++ op", "usage": "options", "genai": "GenAI"}
_ITEM = re.compile(r'"((?:\\.|[^"\\])*)"|([^\s,\[\]]+)')
_INPUTS = ("texts", "texts_file", "column", "failure_types", "failing_categories", "depth")


@dataclass
class Entry:
    """A line that is always shown, and its details. `sides` are the original's pieces and the graph's."""

    heading: str
    details: list[str] = field(default_factory=list)
    shown_on: str = ""
    sides: tuple[list[str], list[str]] | None = None
    joiner: str = " "


@dataclass
class Screen:
    verdict: str
    said: str = ""
    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    totals: str = ""
    # What to do, each with the words of its command, if it has one.
    steps: list[tuple[str, list[str]]] = field(default_factory=list)


@singledispatch
def screen_of(result: Any, given: Given) -> Screen:
    raise NotImplementedError(type(result))


def _entry(finding: Finding, prefix: str = "", whom: str | None = None) -> Entry:
    guess = ", a guess" * (finding.evidence != "proven")
    entry = Entry(f"{prefix}{finding.title} [{_LOCATIONS.get(finding.location, finding.location)}{guess}]")
    has_values = bool(finding.texts or finding.ids) and bool(finding.expected or finding.actual)
    entry.details = [reach_of(finding) if whom is None else whom, "" if has_values else finding.why]
    if has_values:
        entry.shown_on = inputs_of(finding)
        entry.sides, entry.joiner = _pieces(finding.expected, finding.actual)
    return entry


def _pieces(*values: str) -> tuple[Any, str]:
    """Lists by their items, and anything else by its characters."""
    if all(value.startswith("[") for value in values):
        return tuple([text.replace(" ", "·") or bare for text, bare in _ITEM.findall(each)] for each in values), " "
    return tuple(re.findall(r"\\(?:x..|u.{4}|U.{8}|.)|.", value) for value in values), ""


def _numbered(findings: list[Finding]) -> list[Entry]:
    return [_entry(finding, f"{number}. ") for number, finding in enumerate(findings, 1)]


def _totals(checked: list[Check]) -> str:
    inputs, failures = sum(check.inputs for check in checked), sum(check.failures for check in checked)
    return f"Checked {count(inputs, 'input')}; {failures:,} differ."


def _command(tool: str, given: Given, *kept: str, **own: Any) -> list[str]:
    """Another call on the same model, with the same options."""
    names = ("model_id", "exported", *SHARED, *kept)
    arguments = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    return command_for(tool, validate(Request, {name: arguments[name] for name in names if name in arguments}), **own)


def _unused(given: Given, stem: str, suffix: str = "") -> str:
    names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(os.path.join(given.get("workspace", ""), name)))


@screen_of.register
def _report(result: Report, given: Given) -> Screen:
    version = result.environment.versions.get("openvino-tokenizers")
    converter = f" ({'our own ' * (result.environment.chosen == OWN)}openvino-tokenizers {version})" * bool(version)
    screen = Screen(_VERDICTS[result.status] + converter, " ".join(result.first_lines), _numbered(result.findings))
    if result.status != "diverges" or result.reported_failure == "not_reproduced":
        screen.said = result.description
    screen.entries += [Entry(f"Also, on other inputs: {each.title}") for each in result.other_findings]
    screen.notes = [
        note for note in result.notes if note != rule_note(result.rule_of_thumb, result.root_cause_location)
    ]
    screen.totals = _totals(result.checked)
    if any(finding.repairable for finding in result.findings):
        screen.steps.append(("To mend the export:", _command("repair", given, output=_unused(given, "mended"))))
    if result.root_cause_location == "none":
        is_narrow = result.status == "match" and result.request.depth != "deep" and not result.reported_failure
        deeper = ("To search further:", _command("diagnose", given, depth="deep"))
        screen.steps.append(deeper if is_narrow else (result.next_step, []))
    elif result.request.save_to:
        screen.steps.append(("To fix the converter:", ["tokenizer-diagnostics", "handoff", result.request.save_to]))
    elif not screen.steps and given.keys() & {"checker_output", "chats", "ids", "pairs"}:
        screen.steps.append(("To fix the converter, add --save-to report.json, and run handoff on that file.", []))
    elif not screen.steps:
        saving = _command("diagnose", given, *_INPUTS, save_to=_unused(given, "report", ".json"))
        screen.steps.append(("To fix the converter, save a report for handoff and verify-fix:", saving))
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
    screen.notes, screen.steps = result.notes, [(result.next_step, [])]
    if not result.passed and any(finding.repairable for finding in result.findings):
        data = {name: given.get(name) for name in ("data", "column", "pair_column")}
        screen.steps = [("To mend the export:", _command("repair", given, **data, output=_unused(given, "mended")))]
    return screen


@screen_of.register
def _repair(result: RepairResult, given: Given) -> Screen:
    screen = Screen(result.status.replace("_", " ").capitalize(), result.description, notes=result.notes)
    for repair in result.repairs:
        screen.entries.append(Entry(repair.did))
        if repair.inputs is not None:
            tried, before, after = count(repair.inputs, "input"), repair.differed_before, repair.differed_after
            screen.entries[-1].details.append(f"Of {tried}, {before:,} differed and {after:,} do now.")
    screen.entries += [_entry(finding, "Remains: ") for finding in result.remaining]
    wrote = f"Wrote {count(len(result.written), 'file')} in {given['output']}."
    screen.totals = f"{wrote} {_totals(result.checked)}"
    if result.agrees:
        check = _command("audit", given | {"exported": given["output"]}, data=given.get("data", "YOUR_FILE"))
        screen.steps = [(result.next_step, check)]
    else:
        screen.steps = [(result.next_step, [])]
    return screen


@screen_of.register
def _survey(result: SurveyResult, given: Given) -> Screen:
    screen = Screen("Survey complete" if result.complete else "Survey not complete", result.description)
    for cause in result.causes:
        change = f"{cause.change.capitalize()}: " if cause.change else ""
        screen.entries.append(Entry(f"{change}{cause.title}", [f"{first_few(cause.models, 2)}. {cause.impact}"]))
    screen.notes = [f"{model.model_id}: {model.reason}" for model in result.models if model.reason]
    screen.steps = [(result.next_step, [])] if result.exit_code() == 2 else []
    screen.steps.append((f"Open {os.path.join(given['output'], 'index.html')}, or summary.md beside it.", []))
    return screen


@screen_of.register
def _verification(result: Verification, given: Given) -> Screen:
    entries = [_entry(finding, "Broken: ", "") for finding in result.regressions]
    entries += [_entry(each.finding, "Broken: ", f"On {each.tokenizer}.") for each in result.broken]
    for fate in result.findings:
        prefix = f"{fate.fate.capitalize()}: "
        left = fate.now if fate.fate != "fixed" else None
        entries.append(_entry(left, prefix, fate.detail) if left else Entry(prefix + fate.stage, [fate.detail]))
    entries += [_entry(finding, "Another cause: ") for finding in result.still_failing]
    return Screen(result.outcome.capitalize(), result.description, entries, result.notes, "", [(result.next_step, [])])


@screen_of.register
def _trace(result: TraceResult, given: Given) -> Screen:
    screen = Screen(
        _VERDICTS[result.status], " ".join(f"{each.title}." for each in result.findings), notes=result.notes
    )
    for values in result.stages:
        original, converted = (
            ["not shown"] if side is None else [quote(piece, 400)[1:-1].replace(" ", "·") for piece in side]
            for side in (values.original, values.converted)
        )
        entry = Entry(values.stage + " (the sides part here)" * (values.stage == result.diverges_at))
        if values.first_difference is None:
            entry.heading += f": {first_few(converted if values.original is None else original or ['nothing'], 6)}"
        else:
            entry.sides = (original, converted)
        screen.entries.append(entry)
    if "text" in given and any(finding.location in IN_CONVERTER for finding in result.findings):
        screen.steps = [("To see whom it hits:", _command("diagnose", given, text=given["text"]))]
    return screen


@screen_of.register
def _normalization(result: NormalizationResult, given: Given) -> Screen:
    screen = Screen(_VERDICTS[result.status], steps=[(result.next_step, [])])
    for check in (*result.steps, result.chain):
        outcome = check.not_run or f"{check.failures:,} of {count(result.inputs, 'input')} differ"
        entry = Entry(f"{'The whole chain' if check is result.chain else check.hf_type}: {outcome}")
        for first in check.mismatches[:1]:
            entry.shown_on = quote(first.text)
            entry.sides, entry.joiner = _pieces(first.expected, first.actual)
            screen.steps = [("To learn if an output changes:", _command("diagnose", given, "texts", "texts_file"))]
        screen.entries.append(entry)
    return screen


@screen_of.register
def _maps(result: MapsResult, given: Given) -> Screen:
    if result.model_id:
        unsupported = ", ".join(result.unsupported_types)
        entries = [Entry(mapping_line(step)) for step in result.mapping]
        verdict = f"Not supported: {unsupported}" if unsupported else "Every step is supported"
        return Screen(verdict, entries=entries, notes=result.notes)
    maps = result.maps | {"model types": result.model_types}
    return Screen("The converter's handlers", entries=[Entry(name, [", ".join(each)]) for name, each in maps.items()])


@screen_of.register
def _discovery(result: Discovery, given: Given) -> Screen:
    entries = [
        Entry(f"{venv.path}: {'usable' if venv.usable else 'not usable'}", venv.problems) for venv in result.venvs
    ]
    if result.selected:
        return Screen(f"Will use {result.selected}", entries=entries)
    return Screen("No usable environment", entries=entries, steps=[("Pass yours to any command as --venv.", [])])


@screen_of.register
def _reproducer(result: Reproducer, given: Given) -> Screen:
    screen = Screen("Reproduced" if result.reproduces else "Not reproduced", result.description, notes=result.notes)
    screen.entries = [Entry("It printed:", result.output.split("\n")[-8:])]
    run = [result.environment.python, result.saved_to] if result.saved_to else []
    screen.steps = [("To run it:" if run else "To keep the script, add --save-to repro.py.", run)]
    return screen
