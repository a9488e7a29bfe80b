"""Reads what `openvino_tokenizers check` printed, or the `## Result` block that the checker's skill makes of it."""

import re
from dataclasses import dataclass, field
from typing import get_args

from tokenizer_probe.records import Category, CheckerLog, CheckerStep

from ..errors import DiagnosisError

# Logs that were pasted often show the escape character by name, or have lost it.
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|␛)?\[\d{1,2}(?:;\d+)*m")
_HEADING = re.compile(r"\[\d/\d\] (.*)")
_STEP_OF_HEADING: dict[str, CheckerStep] = {
    "Loading": "loading",
    "Converting": "conversion",
    "Testing against": "strings",
    "padding": "padding",
    "chat": "chat",
    "genai": "genai",
}
# Headings go to one stream and failures to the other, so their order cannot be trusted. Each failure has its own words.
_SIGNS: dict[CheckerStep, str] = {
    "loading": r"Failed to load tokenizer",
    "conversion": r"Conversion failed",
    "strings": r"(shape|value) mismatch for|output key '.*' missing|detokenizer mismatch|(?<![\w] )Testing raised",
    "genai": r"(en|de)code mismatch \(|(?<!Advanced )GenAI testing raised",
    "chat": r"chat (template|tokenization) mismatch|chat history (check|testing raised)|Case: history=",
    "padding": r"Case: (batch/|pair)|Advanced GenAI testing raised",
}
_STEP_OF_COUNT: dict[str, CheckerStep] = {
    "tokenizer_test_failures": "strings",
    "detokenizer_failures": "strings",
    "genai_test_failures": "genai",
    "genai_advanced_issues": "padding",
}


@dataclass(frozen=True)
class CheckerOutput:
    log: CheckerLog
    categories: list[Category] = field(default_factory=list)


def read_checker_output(output: str) -> CheckerOutput:
    text = "\n".join(_COLOUR.sub("", output).splitlines())
    found = _read_log(text) or _read_result_block(text)
    if found is None:
        raise DiagnosisError(
            "checker_output is neither the output of `openvino_tokenizers check` nor a `## Result` block. Pass all "
            "that the checker printed, with its standard error (2>&1)."
        )
    return found


def _read_log(text: str) -> CheckerOutput | None:
    steps = [step for step, sign in _SIGNS.items() if re.search(sign, text)]
    counts = re.findall(r"(\d+)/(\d+) strings matched\D+(\d+) failed", text)
    headings = [_step_of(heading) for heading in _HEADING.findall(text)]
    if counts and not {"strings", "genai"} & set(steps):  # The log was cut off before the details.
        steps.append("genai" if re.search(r"All \d+ strings matched", text) else "strings")
    if not steps and not headings:
        return None
    if not steps and (unconfirmed := _steps_without_a_tick(text)):
        steps = unconfirmed  # Standard error was left out.
    inputs = re.findall(r"Input: (.*)\n\s*(?!.*code mismatch \()", text + "\n")
    failed = (int(counts[0][2]), int(counts[0][1])) if counts and "strings" in steps else None
    is_whole = bool(re.search(r"skipping steps|No issues|\d+ warning\(s\)", text))
    cases = re.findall(r"Case: ((?:batch/|pair).*)", text)
    # Warnings do not fail the checker, so they are the question only if nothing else is.
    if re.search(r"\d+ warning\(s\)", text) and len(steps) > 1 and "padding" in steps:
        steps.remove("padding")
    shown = tuple(dict.fromkeys(each.strip() for each in inputs)) if "strings" in steps else ()
    return CheckerOutput(CheckerLog(tuple(steps), tuple(map(str.strip, cases)), shown, failed, is_whole and not steps))


def _step_of(heading: str) -> CheckerStep | None:
    return next((step for words, step in _STEP_OF_HEADING.items() if words in heading), None)


def _steps_without_a_tick(text: str) -> list[CheckerStep]:
    """The last one of a log that was cut off may not have failed at all, so then every step is tried."""
    _, *parts = _HEADING.split(text)
    sections = [(_step_of(heading), body) for heading, body in zip(parts[::2], parts[1::2], strict=True)]
    return [step for step, body in sections[:-1] if step and "✓" not in body] + [
        step for step, body in sections[-1:] if step and "✓" not in body and "skipping steps" in body
    ]


def _read_result_block(text: str) -> CheckerOutput | None:
    fields = dict(re.findall(r"(?m)^[\s*`|-]*(\w+)[\s*`]*[:|]\s*(.*)$", text.lower()))
    status = re.search(r"pass|fail", fields.get("status", ""))
    if not status:
        return None
    steps = [step for name, step in _STEP_OF_COUNT.items() if re.search(r"^\W*[1-9]", fields.get(name, ""))]
    if "false" in fields.get("conversion_ok", "") or "conversion_error" in fields.get("failure_types", ""):
        steps.insert(0, "conversion")
    if "genai" in steps:
        steps.append("chat")
    named = re.findall(r"\w+", fields.get("failing_categories", ""))
    categories = [name for name in get_args(Category) if name in named]
    return CheckerOutput(CheckerLog(tuple(dict.fromkeys(steps)), passed=status[0] == "pass" and not steps), categories)
