"""What a verification says: its description, its notes and its next step."""

from tokenizer_probe.records import IN_CONVERTER, Finding, Note
from tokenizer_probe.support.wording import clip, first_few, quote

from ..calls.call import Call
from ..results.report import Report
from ..results.verifying import FixOutcome, Verified
from .summary import cause_of, count, inputs_of


def still_failing(found: Verified) -> list[str]:
    first = next(iter(found.still_failing), None)
    if not first or first.found_in != "caller" or not (first.texts or first.ids):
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
        return f"{gone}, and {whose} now differs."
    left = [fate for fate in found.findings if fate.fate != "fixed"]
    causes = count(len(found.findings), "cause")
    return f"{left[0].detail} That leaves {len(left)} of {causes} to fix, the first{on(left[0].now)}."


def totals(found: Verified, inputs: int) -> list[str]:
    sentences = [f"{count(inputs, 'input')} ran on {count(found.tokenizers, 'tokenizer')}."]
    if found.unchanged:
        sentences.append(f"The edit does not change the graphs of {found.unchanged} more.")
    if found.differed and any(found.differed):
        sentences.append("On this one, {:,} inputs differed before, and {:,} do now.".format(*found.differed))
    if found.untested_lines:
        sentences.append(f"No check ran {count(len(found.untested_lines), 'edited line')}; see untested_lines.")
    return sentences


def about_the_converter(saved: Report, found: Verified, outcome: FixOutcome) -> list[Note]:
    is_as_before = saved.baseline and not found.is_edited and not found.gaps
    if outcome == "unchanged" and is_as_before and saved.root_cause_location != "none":
        return [Note.grave("The converter's Python and its library are the same as when the report was saved.")]
    return []


def next_step(outcome: FixOutcome, found: Verified, saved: Report, call: Call) -> str:
    left = [fate for fate in found.findings if fate.fate != "fixed"]
    if outcome == "regressed":
        return "Something that was right is now wrong. Narrow or undo the change, then verify again."
    if outcome == "incomplete":
        if found.out_of_time:
            return "Time ran out. Verify again with the same arguments: it goes on from here. Or raise `time_budget`."
        return "Act on the reason given, then verify again. If the edit may be the cause, run diagnose."
    if any(fate.fate == "changed" and fate.now for fate in left):
        return "The fix is not complete. Mend what each finding shows to fail now, then verify again."
    if left and len(left) < len(found.findings) and all(fate.location == "cpp" for fate in left):
        return "Only C++ findings remain. Hand the report to whoever fixes the ops (tokenizer-fix-cpp)."
    if left:
        return "Keep working on the findings that remain. Each shows an input that fails now."
    if found.still_failing:
        return "This fix is good. The other cause needs a new diagnosis."
    if call.setup.exported and saved.root_cause_location != "none":
        return "The converter is fixed, but the export was made before the fix. Export it again."
    return "Run the checker again to confirm."
