"""What a verification says: its description, its notes and its next step."""

from typing import Any

from tokenizer_probe.records import IN_CONVERTER, Finding, Note
from tokenizer_probe.support.wording import clip, count, first_few, quote

from ..calls.call import Call
from ..results.advice import Step
from ..results.report import Report
from ..results.verifying import FixOutcome, Verified
from .summary import cause_of, inputs_of


def still_failing(found: Verified) -> list[str]:
    first = next(iter(found.on_the_callers), None)
    if not first:
        return []
    cause = cause_of(first) if first.location in IN_CONVERTER else clip(first.why, 200)
    return ["Your input still fails, for another cause.", cause]


def describe(outcome: FixOutcome, found: Verified, saved: Report) -> str:
    def on(finding: Finding | None) -> str:
        shown = clip(inputs_of(finding), 80) if finding and (finding.texts or finding.ids) else ""
        return f" on {shown}" if shown else ""

    if outcome == "regressed":
        broken = [("this tokenizer", each) for each in found.regressions]
        broken += [(quote(each.tokenizer), each.finding) for each in found.broken]
        name, first = broken[0]
        others = list(dict.fromkeys(other for other, _ in broken if other != name))
        also = f" It also breaks {first_few(others, 3)}." if others else ""
        how = f"{on(first)}, which agreed before." if on(first) else f". {clip(first.why, 200)}"
        return f"The change breaks {name}{how}{also}"
    if outcome == "incomplete":
        return f"No verdict. {found.gaps[0]}"
    if outcome == "fixed":
        gone = "Every cause in the report is gone" if found.findings else "The report has no cause to fix"
        whose = "nothing that agreed" if saved.baseline else "none of its own inputs that agreed"
        if found.arguable:
            gone += f" but {len(found.arguable)} in which neither side is plainly wrong"
        return f"{gone}, and {whose} now differs."
    left = found.left
    if not left:
        return "Every cause in the report is gone."
    causes = count(len(found.findings), "cause")
    which = f", the first{shown}" if (shown := on(left[0].now)) else ""
    return f"{left[0].detail} That leaves {len(left)} of {causes} to fix{which}."


def totals(found: Verified, inputs: int) -> list[str]:
    sentences = [f"{count(inputs, 'input')} ran on {count(found.tokenizers, 'tokenizer')}."]
    if found.unchanged:
        sentences.append(f"The edit does not change the graphs of {found.unchanged} more.")
    if found.differed and any(found.differed):
        sentences.append("On this one, {:,} inputs differed before, and {:,} do now.".format(*found.differed))
    return sentences


def untested(found: Verified) -> list[str]:
    if not found.untested_lines:
        return []
    places = [line.rpartition("/")[2] for line in found.untested_lines]
    return [f"No check ran {count(len(places), 'edited line')}: {first_few(places, 4)}."]


def about_the_converter(saved: Report, found: Verified, outcome: FixOutcome) -> list[Note]:
    is_as_before = saved.baseline and not found.is_edited and not found.gaps
    if outcome == "unchanged" and is_as_before and saved.root_cause_location != "none":
        return [Note.grave("The converter's Python and its library are the same as when the report was saved.")]
    return []


def next_steps(outcome: FixOutcome, found: Verified, saved: Report, call: Call, given: dict[str, Any]) -> list[Step]:
    """`given` are this call's arguments."""
    arguments = {name: value for name, value in given.items() if value}

    def again(why: str) -> Step:
        return Step(why, "verify_fix", arguments, "nothing")

    left = found.left
    if outcome == "regressed":
        return [again("Something that was right is now wrong. Narrow or undo the change. After that")]
    if outcome == "incomplete":
        if found.out_of_time:
            return [again("Time ran out. To go on from here, again with the same arguments or with more `time_budget`")]
        return [again("Act on the reason given. After that")]
    if any(fate.fate == "changed" and fate.now for fate in left):
        return [again("The fix is not complete. Mend what each finding shows to fail now. After that")]
    if left and len(left) < len(found.findings) - len(found.arguable) and all(each.location == "cpp" for each in left):
        return [
            Step(
                "Only C++ findings remain. For those", "handoff", {"report": given["report"], "fixer": "cpp"}, "nothing"
            )
        ]
    if left:
        return [again("Keep working on the findings that remain. Each shows an input that fails now. After that")]
    if found.on_the_callers:
        return [Step("This fix is good. The other cause needs a new diagnosis.")]
    return _after_a_pass(found, saved, call)


def _after_a_pass(found: Verified, saved: Report, call: Call) -> list[Step]:
    steps = []
    if found.untested_lines:
        steps.append(Step("Read the lines that no check ran, or pass a model that reaches them in `also`."))
    if found.still_failing:
        return [*steps, Step("This fix is good. The other cause needs a new diagnosis.")]
    if call.setup.exported and saved.root_cause_location != "none":
        return [*steps, Step("The converter is fixed, but the export was made before the fix. Export it again.")]
    return [*steps, Step("Run the checker again to confirm.")]
