"""A report's `description` and `next_step`: what is wrong, how much it matters, and what to do."""

from collections.abc import Sequence

from tokenizer_probe.records import HARMS, NO_ORIGINAL, Diagnosis, Finding, Harm, Impact
from tokenizer_probe.records.auditing import BadRows
from tokenizer_probe.support.wording import clip, count, first_few, quote, visible

from ..calls.call import Call
from ..inputs.real_text import usual_groups
from ..results.advice import Step, repair_step, unused_name
from ..results.report import Layer, Status

# What to do about a cause outside the converter, if its finding has no workaround.
_ELSEWHERE = {
    "usage": "Change the option that the finding names.",
    "export": "Export the tokenizer again, then run verify_fix or diagnose.",
    "original": "The tokenizer itself, or its HF form, needs attention.",
    "genai": "Take the finding's reproducer to openvino.genai.",
    "server": "Take the finding to openvinotoolkit/model_server.",
    "environment": "Install the three OpenVINO packages again, from one release.",
    "unconvertible": "Tokenize before the model when serving.",
}
_STAGES = {
    "special_tokens": "the splitting of added tokens",
    "pre_tokenization": "pre-tokenization",
    "model": "the model",
    "post_processing": "post-processing",
    "conversion": "encoding",
}
_EXCUSES = {"unused_by_task": "in what this model's task never uses", "made_up": "on made-up texts"}
_GROUPS_NAMED = 3
# The characters of a value that a description shows.
_BRIEF = 70


def describe(call: Call, diagnosis: Diagnosis, status: Status) -> str:
    sentences = [note.text for note in diagnosis.first_lines]
    if diagnosis.not_reproduced_because:
        sentences += ["The reported failure was not reproduced.", diagnosis.not_reproduced_because]
    if diagnosis.findings:
        sentences += _describe_findings(diagnosis)
    elif status != "match":
        sentences.append(f"No verdict. {diagnosis.verdict.gaps[0]}")
    elif not diagnosis.not_reproduced_because:
        sentences.append(_agreement(diagnosis))
    if others := len(diagnosis.other_findings):
        other = diagnosis.other_findings[0]
        first = f"{other.title} ({where})" if (where := where_it_shows(other)) else other.title
        sentences.append(f"It also has {count(others, 'fault')} with no bearing on that; first, {first}.")
    return " ".join(sentences)


def _agreement(diagnosis: Diagnosis) -> str:
    reasons = [_EXCUSES[name] for name in diagnosis.verdict.excused if name in _EXCUSES]
    but = f", except {' and '.join(reasons)}" if reasons else ""
    return f"The sides agree on the {count(diagnosis.compared, 'input')} compared{but}."


def bad_rows_sentence(bad: BadRows) -> str:
    return f"{count(bad.count, 'bad row')} could not be compared; {bad.first[0].sentence}."


def _describe_findings(diagnosis: Diagnosis) -> list[str]:
    findings = diagnosis.findings
    in_converter = [finding for finding in findings if finding.location not in _ELSEWHERE]
    first = (in_converter or findings)[0]
    sentences = []
    if all(finding.impact and finding.impact.reach == "crafted" for finding in findings):
        only = "unusual chats" if all(each.is_of_a_chat for each in findings) else "made-up inputs"
        ran = not diagnosis.verdict.gaps
        sentences.append(f"No real text differed; only {only} did." if ran else "No real text that ran differed.")
    if in_converter:
        sentences += [reach_of(first, spared=_spared(diagnosis)), cause_of(first)]
    elif first.known_as == "doubtful_reference":
        sentences = ["No verdict.", first.why]
    else:
        sentences += [f"{first.title} (location: {first.location}).", clip(first.why, 450).rstrip(".") + "."]
    if len(findings) > 1:
        sentences.append(f"The search found {count(len(findings) - 1, 'more cause')}.")
    return [sentence for sentence in sentences if sentence]


def _spared(diagnosis: Diagnosis) -> list[str]:
    """What most readers ask about first, if it ran and no fault touches it."""
    findings = diagnosis.findings + diagnosis.other_findings
    hit = {group.name for finding in findings if finding.impact for group in finding.impact.groups}
    return [name for name, groups in usual_groups().items() if diagnosis.real_text_ran and not hit & groups]


def effect(finding: Finding, harm: Harm) -> str:
    """What failing inputs do, after a plural subject."""
    if harm == "error":
        return "get no result"
    if finding.is_of_a_chat:
        return "get another prompt"
    if finding.stage == "decoding":
        return "decode to other text"
    return (
        "get other ids, which spell the same text"
        if harm == "resplit"
        else "get other ids, and text is lost or changed"
    )


def reach_of(finding: Finding, spared: Sequence[str] = ()) -> str:
    """For example: "Thai: 8 of 9 passages get other ids, and text is lost or changed. Also Burmese."""
    impact, sentences = finding.impact, []
    if impact is None or finding.symptom == "conversion_error":
        return ""
    if finding.found_in == "caller":
        sentences.append(
            f"{finding.count:,} of your inputs {'fails' if finding.count == 1 else 'fail'} for this reason."
        )
    elif finding.is_of_a_chat:
        which = "Only unusual chats show it" if impact.reach == "crafted" else "Ordinary chats show it"
        sentences.append(f"{which}: {finding.count:,} of ours {effect(finding, impact.harm)}.")
    elif impact.reach == "crafted":
        sentences.append(f"Only made-up inputs show it ({finding.count:,} of them).")
    elif not impact.groups and finding.count:
        whose = "the checker's inputs" if finding.found_in == "checker" else "our sample texts"
        sentences.append(f"It shows on {whose}, which at worst {effect(finding, impact.harm)}.")
    if impact.groups:
        sentences += _groups_hit(finding, impact)
        if spared:
            sentences.append(f"Our passages of {' and '.join(spared)} do not show it.")
    return " ".join(sentences)


def _groups_hit(finding: Finding, impact: Impact) -> list[str]:
    """A harm is said only of the groups that suffer it."""
    worst, *others = impact.groups
    harm = worst.harm or impact.harm
    sentences = [f"{worst.name}: {worst.failed} of {worst.total} passages {effect(finding, harm)}."]
    if alike := [each.name for each in others if each.harm in (harm, None)]:
        sentences.append(f"Also {first_few(alike, _GROUPS_NAMED)}.")
    for other in HARMS:
        if other != harm and (names := [each.name for each in others if each.harm == other]):
            sentences.append(f"Some of {first_few(names, _GROUPS_NAMED)} {effect(finding, other)}.")
    return sentences


def where_it_shows(finding: Finding) -> str:
    """In a few words, for a finding that gets no more than a line."""
    if not (inputs := clip(inputs_of(finding), 50)):
        return ""
    return f"{finding.count:,} inputs, such as {inputs}" if finding.count > 1 else f"on {inputs}"


def cause_of(finding: Finding) -> str:
    layer = "the converter's Python" if finding.location == "python" else f"the C++ op {finding.ov_op or ''}".strip()
    stage = _STAGES.get(finding.stage, finding.stage)
    step = f" ({visible(finding.hf_type)})" if finding.hf_type else ""
    fails = finding.symptom == "conversion_error"
    opening = "Conversion fails" if fails else "The difference starts"
    where = opening if fails and finding.stage == "conversion" else f"{opening} in {stage}{step}"
    place = ""
    if finding.source and finding.location == "python":
        place = f", {'in' if finding.source_evidence == 'proven' else 'probably in'} {finding.source.symbol}"
    detail = clip(finding.why, 200)
    if finding.symptom == "mismatch":
        expected, actual = _brief_values(finding)
        values = f"the original gives {expected} and the graph {actual}"
        detail = f"On {clip(inputs_of(finding), 60)}, {values}."
    return f"{where}, and the fault is in {layer} ({finding.evidence}){place}. {detail}"


def _brief_values(finding: Finding) -> tuple[str, str]:
    sides = finding.sides
    if not sides or not sides.are_items:
        return clip(finding.expected, _BRIEF), clip(finding.actual, _BRIEF)
    return (
        _brief_list(finding.expected, sides.expected, sides.starts_late),
        _brief_list(finding.actual, sides.actual, sides.starts_late),
    )


def _brief_list(whole: str, items: list[str], starts_late: bool) -> str:
    """A list is cut between its items."""
    if len(whole) <= _BRIEF:
        return whole
    opening = "[…, " if starts_late else "["
    kept = ""
    for item in items:
        longer = f'{kept}"{item}", '
        if len(opening + longer) > _BRIEF:
            break
        kept = longer
    return f"{opening}{kept}…]" if kept else clip(whole, _BRIEF)


def inputs_of(finding: Finding) -> str:
    if finding.is_of_a_chat and len(finding.texts) == 1:
        return f"the chat {visible(clip(finding.texts[0], 400))}"
    shown = ", ".join(quote(text) for text in finding.texts[:4]) or (f"ids {finding.ids[:12]}" if finding.ids else "")
    options = ", ".join(f"{name}={value}" for name, value in finding.options.items())
    return shown + (f" with {visible(options)}" if options else "")


def next_steps(call: Call, diagnosis: Diagnosis, status: Status, location: Layer) -> list[Step]:
    steps = []
    if any(finding.repairable for finding in diagnosis.findings):
        steps.append(repair_step(call.workspace))
    if location != "none":
        return steps + _steps_to_a_fix(call, location, diagnosis.findings)
    if diagnosis.findings:
        return [Step(_outside_the_converter(call, diagnosis.findings[0])), *steps]
    if diagnosis.not_reproduced_because:
        advice = "Pass the input that failed, with its options and its environment."
        if call.plan.error:
            advice = "Pass the environment in which your program failed as `venv`, and the folder that it loads."
        if call.plan.checker:
            advice = "Run the checker again in this environment, and pass its output and flags."
        return [Step(f"Hand nothing to a fixer yet. {advice}")]
    if call.setup.loader == NO_ORIGINAL:
        return [Step("Pass the model that it was made from as model_id, and this as `exported`.")]
    if status == "inconclusive":
        return [Step("Act on the reason given, and try again. If time ran out, raise `time_budget`.")]
    steps.append(Step("No fix is needed for these inputs. If a failure was seen, pass its text and flags."))
    if call.request.depth != "deep":
        steps.append(Step("To search further", "diagnose", {"depth": "deep"}))
    return steps


def _steps_to_a_fix(call: Call, location: Layer, findings: list[Finding]) -> list[Step]:
    report = call.request.save_to
    if not report:
        arguments = {"save_to": unused_name(call.workspace, "report", ".json")}
        return [Step("To save a report for whoever fixes the converter", "diagnose", arguments, "inputs")]
    fixer = "cpp" if location == "cpp" else "python"
    steps = [
        Step("To fix the converter", "handoff", {"report": report, "fixer": fixer}, "nothing"),
        Step("After the edit", "verify_fix", {"report": report}, "nothing"),
    ]
    if location == "both" and any(each.location == "cpp" and not each.is_arguable for each in findings):
        steps.append(Step("For the C++ findings", "handoff", {"report": report, "fixer": "cpp"}, "nothing"))
    return steps


def _outside_the_converter(call: Call, first: Finding) -> str:
    advice = _ELSEWHERE[first.location]
    if (
        first.location == "usage"
        and first.found_in == "checker"
        and call.plan.reports_a_failure
        and not first.workaround
    ):
        if call.plan.checker and first.evidence != "proven":
            return "Try again with the flags that the checker was given, to confirm that it is the one at fault."
        advice = "If the failure came from the checker, it can be ignored."
    if first.location == "export" and first.evidence != "proven":
        advice = "Exporting again was not shown to cure it; see the finding's `why`."
    if first.repairable and first.is_of_a_chat:
        mend = "A repair stores a template that GenAI can render."
        advice = f"{mend} {advice}" if first.template else mend
    # Whoever brings an export did not come to edit the converter.
    opening = "" if call.setup.exported else "No change to the converter is needed. "
    return opening + (first.workaround or advice)
