"""What a verification says: its description, its notes and its next step."""

from typing import Literal

from tokenizer_probe.records import IN_CONVERTER, Finding
from tokenizer_probe.records.verification import Replayed
from tokenizer_probe.wording import clip, quote

from ..calls.call import Call
from .report import Report
from .summary import cause_of, count, inputs_of

FixOutcome = Literal["fixed", "improved", "unchanged", "regressed", "incomplete"]


def still_failing(found: Replayed) -> list[str]:
    first = next(iter(found.still_failing), None)
    if not first or first.found_in != "caller" or not (first.texts or first.ids):
        return []
    cause = cause_of(first) if first.location in IN_CONVERTER else clip(first.why, 200)
    return ["Your input still fails, for another cause.", cause]


def describe(outcome: FixOutcome, found: Replayed, saved: Report) -> str:
    def on(finding: Finding | None) -> str:
        shown = clip(inputs_of(finding), 80) if finding else ""
        return f" on {shown}" if shown else ""

    if outcome == "regressed":
        broken = [("this tokenizer", each) for each in found.regressions]
        broken += [(quote(each.tokenizer), each.finding) for each in found.broken]
        name, first = broken[0]
        others = list(dict.fromkeys(other for other, _ in broken if other != name))
        also = f" It also breaks {clip(', '.join(others), 200)}." if others else ""
        return f"The change breaks {name}{on(first)}, which agreed before.{also}"
    if outcome == "incomplete":
        return f"No verdict. {found.gaps[0]}"
    if outcome == "fixed":
        gone = "Every cause in the report is gone" if found.findings else "The report has no cause to fix"
        whose = "nothing that agreed" if saved.baseline else "none of its own inputs that agreed"
        return f"{gone}, and {whose} now differs."
    left = [fate for fate in found.findings if fate.fate != "fixed"]
    causes = count(len(found.findings), "cause")
    return f"{len(left)} of {causes} still to fix, the first{on(left[0].now)}. {left[0].detail}"


def about_the_converter(saved: Report, found: Replayed, outcome: FixOutcome) -> list[str]:
    is_as_before = saved.baseline and not found.edited and not found.library_changed and not found.gaps
    if outcome == "unchanged" and is_as_before and saved.root_cause_location != "none":
        return ["The converter's Python and its library are the same as when the report was saved."]
    return []


def next_step(outcome: FixOutcome, found: Replayed, saved: Report, call: Call) -> str:
    left = [fate for fate in found.findings if fate.fate != "fixed"]
    if outcome == "regressed":
        return "Inputs that agreed now differ. Narrow or undo the change, then verify again."
    if outcome == "incomplete":
        return "Act on the reason given: raise time_budget, use the command line, or call diagnose again."
    if any(fate.fate == "changed" and fate.now for fate in left):
        return "A finding now fails in another way; `now` has its cause. Call diagnose for a fresh report."
    if left and len(left) < len(found.findings) and all(fate.location == "cpp" for fate in left):
        return "Only C++ findings remain. Hand the report to tokenizer-fix-cpp."
    if left:
        return "Keep working on the findings that remain; `now` has an input that still fails."
    if found.still_failing:
        return "This fix is good. Call diagnose again for the other cause."
    if call.setup.exported and saved.root_cause_location != "none":
        return "The converter is fixed, but the export was made before the fix. Export it again."
    return "Run the checker again to confirm."
