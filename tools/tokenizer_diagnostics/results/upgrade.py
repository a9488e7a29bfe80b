"""Brings what earlier releases saved into today's form, as it is loaded. Nothing else knows those forms."""

import json
import re
from typing import Any

from pydantic import BaseModel

from tokenizer_probe.records import CalledWith, Case
from tokenizer_probe.records.runs import PLAIN, Alike, Run, VariantRun
from tokenizer_probe.records.verification import EVERY_OUTPUT, is_about_an_export, run_from_replay
from tokenizer_probe.support.wording import spans_of

from .report import Report

_OF_A_CHAT_IN_TURNS = ("system_first", "generation_prompt")
# The code points that 0.1.0 swept, each as a range's start and stop. It recorded only those that failed.
_SWEPT = {
    "common_characters": (
        *((1, 0x530), (0x1E00, 0x2200), (0x3000, 0x3100)),
        *((0xFB00, 0xFB07), (0xFE00, 0xFE70), (0xFF00, 0xFFF0)),
    ),
    "written_characters": (
        *((1, 0x3440), (0x4DB0, 0x4E40), (0x9FA0, 0xAC40), (0xD780, 0xD800), (0xF8F0, 0x12040)),
        *((0x16A00, 0x17040), (0x1D000, 0x20040), (0x2F800, 0x2F840), (0xE0000, 0xE0200)),
    ),
}
_MISRENDERED = re.compile(r"GenAI renders some ordinary chats otherwise \((\S+)\)\. Only rows count here\.")


class _FirstFamily(BaseModel):
    agreed: str = ""
    signatures: list[str] = []


class _FirstBaseline(BaseModel):
    """0.1.0 kept only digests of the inputs that agreed, in place of a run."""

    agreed: str = ""
    failing_characters: dict[str, list[tuple[int, int]]] = {}
    had_detokenizer: bool = False
    unfinished: str | None = None
    families: dict[str, _FirstFamily] = {}


def upgrade(report: Report, document: dict[str, Any]) -> Report:
    """`report` is what today's fields took from `document`."""
    _join_turns(report)
    if report.baseline and not report.baseline.run:
        _make_runs(report, _FirstBaseline.model_validate(document["baseline"]))
    if report.baseline and "letters" not in document["baseline"]:  # 0.2.0 had fewer small tokenizers.
        report.baseline.covers_variations = False
    return report


def accepted_in_notes(notes: list[str]) -> list[str]:
    """An audit by 0.2.0 passed a misrendered template with a note, so as a baseline it accepts those signatures."""
    return [found[1] for found in map(_MISRENDERED.fullmatch, notes) if found]


def _join_turns(report: Report) -> None:
    """0.1.0 kept a chat as a text for each turn."""

    def joined(case: Case, options: dict[str, Any]) -> Case:
        if len(case.texts) == 1 and case.texts[0].startswith('{"messages": ['):
            return case
        roles = ["user", "assistant"] * len(case.texts)
        if options.get("system_first"):
            roles.insert(0, "system")
        messages = [{"role": role, "content": text} for role, text in zip(roles, case.texts, strict=False)]
        chat = {"messages": messages, "add_generation_prompt": options.get("generation_prompt", True)}
        return Case((json.dumps(chat, ensure_ascii=False),))

    failed = report.replay.failed if report.replay else {}
    ways: list[CalledWith] = [*report.replay.passed_ways] if report.replay else []
    for finding in report.findings + report.other_findings:
        if finding.options.get("genai") == "chat" and finding.texts:
            finding.texts[:] = joined(Case(tuple(finding.texts)), finding.options).texts
            ways.append(CalledWith(finding.options, failed.get(finding.cause, [])))
    for way in ways:
        if way.options.get("genai") == "chat":
            way.cases[:] = [joined(case, way.options) for case in way.cases]
        for name in _OF_A_CHAT_IN_TURNS:
            way.options.pop(name, None)


def _make_runs(report: Report, first: _FirstBaseline) -> None:
    baseline = report.baseline
    assert baseline
    is_of_these_graphs = not report.request.exported or is_about_an_export(report.findings)
    replay = report.replay if is_of_these_graphs else None
    run = run_from_replay(report.findings + report.other_findings, replay, first.had_detokenizer)
    if not run.variant(PLAIN).lacks_a_graph:
        points: set[int] = set()
        for sweep, failing in first.failing_characters.items():
            swept = {point for bounds in _SWEPT.get(sweep, ()) for point in range(*bounds)}
            points |= swept - Alike([], characters=failing).input_keys()
        outputs = EVERY_OUTPUT if first.had_detokenizer else EVERY_OUTPUT[:-1]
        run.variants[PLAIN].inputs.append(Alike([*outputs], digests=first.agreed, characters=spans_of(list(points))))
        run.not_run = {"search": "time"} if first.unfinished else {}
    baseline.run, baseline.covers_variations = run, False
    for name, family in first.families.items():
        agreed = Alike([*EVERY_OUTPUT], digests=family.agreed)
        baseline.families[name].run = Run({PLAIN: VariantRun(inputs=[agreed], unconverted=family.signatures)})
