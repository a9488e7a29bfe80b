"""An audit's `description` and `next_step`."""

from pathlib import Path

from tokenizer_probe.records import IN_CONVERTER, Finding, Harm
from tokenizer_probe.records.auditing import Audited, Obstacle
from tokenizer_probe.support.wording import count, quote

from ..inputs.spool import Spool
from ..results.advice import Step, repair_step
from ..results.audit_result import Gate
from .effect import effect_sentences, in_brief, number
from .summary import bad_rows_sentence, cause_of, effect

_CHANGES = {"new": "is new", "grew": "has grown in rate or in harm"}
_OUTSIDE = {
    "below": "a row's cosine is below `min_cosine`",
    "unfit": "`min_cosine` accepts no row that cannot be measured",
}
_REASONS_NAMED = 3
_WAYS_ROUND: dict[Obstacle, str] = {
    "time": "Raise `time_budget`. A command that is given none has no time limit.",
    "crashes": "The graph crashes or hangs on some rows. To audit the rest, take out those that `failures_to` lists.",
    "untraced": "Some failing rows have no cause, so no baseline can accept them. Diagnose those in `failures_to`.",
    "unconfirmed": "Run audit again. If rows again differ only once, the graph or the original is not deterministic.",
    "bad_rows": "Mend the bad rows, or choose another `column`. To allow them, raise `max_bad_rate`.",
    "other": "Act on the reason given, and run audit again.",
    "lost_worker": "Act on the reason given. To find what stops the worker, diagnose the rows as `texts_file`.",
}


def percent(rate: float) -> str:
    return f"{rate * 100:.3g}%"


def describe(found: Audited, spool: Spool, gate: Gate) -> str:
    read = f"Read {' and '.join(map(quote, spool.columns))}" if spool.columns else "Read one text from each row"
    sentences = [f"{read}{f' in {spool.files:,} files' if spool.files > 1 else ''}.", *_beyond_the_rows(gate)]
    sentences += [
        _headline(found, spool, gate),
        *effect_sentences(found),
        *_worst_group(found),
        *_worst_cause(found, gate),
    ]
    if found.rows_cut:
        sentences.append(f"Truncation cut {count(found.rows_cut, 'row')} at {found.cut_at} ids, on both sides.")
    sentences += [_explained(finding) for finding in (gate.blockers or gate.findings)[:1]]
    if gate.blockers and found.rows:
        sentences.append("That fails the gate, however many rows agree.")
    elif gate.templates and not gate.has_baseline:
        sentences.append("GenAI renders ordinary chats otherwise. That fails the gate, unless a baseline accepts it.")
    elif (found.failed or gate.templates) and (gate.has_baseline or gate.max_rate is not None or gate.cosines):
        sentences.append(_gate_sentence(found, gate))
    if found.bad.count:
        sentences.append(bad_rows_sentence(found.bad))
    return " ".join(sentences)


def _beyond_the_rows(gate: Gate) -> list[str]:
    reasons = ["the baseline is of another model, or the model has changed"] if gate.is_another_model else []
    reasons += [f"the export has {name}={value}, which changes the rows" for name, value in gate.flags.items()]
    for change in gate.changes[:_REASONS_NAMED]:
        reasons += [f"{name} is {change.after[0]}, and {change.before[0]} in the baseline" for name in change.subjects]
    return [f"The gate fails: {'; '.join(reasons)}."] if reasons else []


def _headline(found: Audited, spool: Spool, gate: Gate) -> str:
    said = f"All {count(found.rows, 'row')} that were compared agree."
    if found.failed:
        said = f"{found.failed:,} of {count(found.rows, 'row')} differ ({percent(gate.rate)})."
    if not gate.unfinished:
        return said
    total = (
        f"{found.rows + found.bad.count:,}"
        if found.obstacle == "bad_rows"
        else f"{spool.rows:,}"
        if spool.is_whole
        else f"more than {spool.rows:,}"
    )
    progress = f"This is not a pass: it got through {found.rows:,} of {total} rows. {gate.unfinished}"
    return f"{progress} {said}" if found.rows else progress


def _worst_group(found: Audited) -> list[str]:
    if not found.groups or not (group := found.groups[0]).harm:
        return []
    behind = [each for each in found.findings if each.impact and group.name in {hit.name for hit in each.impact.groups}]
    return [f"The worst group is {quote(group.name)}: {group.failed:,} of {group.rows:,}{_harm(behind, group.harm)}."]


def _worst_cause(found: Audited, gate: Gate) -> list[str]:
    if not gate.causes or not (cause := gate.causes[0]).failed:
        return []
    behind = [each for each in found.findings if each.signature == cause.signature]
    moves = f" ({in_brief(cause.effect)})" if cause.effect and len(gate.causes) > 1 else ""
    return [f"The worst cause hits {count(cause.failed, 'row')}{moves}{_harm(behind, cause.harm)}."]


def _harm(behind: list[Finding], harm: Harm) -> str:
    """A harm is the worst that was seen, so it is not said of every row."""
    doing_it = [each for each in behind if each.impact and each.impact.harm == harm] or behind
    return f"; at worst, rows {effect(doing_it[0], harm)}" if doing_it else ""


def _is_in_converter(finding: Finding) -> bool:
    return finding.location in IN_CONVERTER


def _explained(finding: Finding) -> str:
    lacks_values = finding.symptom == "mismatch" and not (finding.expected or finding.actual)
    return cause_of(finding) if _is_in_converter(finding) and not lacks_values else finding.why


def _gate_sentence(found: Audited, gate: Gate) -> str:
    if not gate.is_over_max_rate and (gate.accepted_by_baseline or not gate.has_baseline):
        if gate.cosines:
            return _against_min_cosine(found, gate)
        return "The baseline accepts every cause." if gate.accepted_by_baseline else "That is within `max_rate`."
    changed = [f"{each.signature} {_CHANGES[each.baseline]}" for each in gate.causes if each.baseline in _CHANGES]
    reasons = changed[:_REASONS_NAMED]
    if gate.has_baseline and found.untraced:
        reasons.append(f"no cause was found for {count(found.untraced, 'row')}")
    if gate.is_over_max_rate:
        reasons.append("the rate is over `max_rate`")
    if gate.cosines in _OUTSIDE:
        reasons.append(_OUTSIDE[gate.cosines])
    return f"The gate fails: {'; '.join(reasons)}."


def _against_min_cosine(found: Audited, gate: Gate) -> str:
    if gate.cosines in _OUTSIDE:
        return f"The gate fails: {_OUTSIDE[gate.cosines]}."
    if gate.cosines == "unmeasured":
        return "This is not a pass: `min_cosine` needs every differing row to be measured."
    return f"Every row is within `min_cosine`{', and the baseline accepts every cause' * gate.has_baseline}."


def _past_min_cosine(found: Audited, gate: Gate) -> str | None:
    measured = found.measured
    if gate.cosines == "unmeasured" and not gate.rejects:
        return "Mend what kept the model from being run, or gate on `max_rate` or a `baseline` instead."
    if gate.cosines == "unfit":
        return "No `min_cosine` accepts a row that cannot be measured. In `failures_to`, its `effect` is null."
    if gate.cosines == "below" and measured and measured.overall and not measured.unfit and not found.of_the_folder:
        worst = number(measured.overall.worst)
        return f"`failures_to` lists each row's cosine. If you can accept them, lower `min_cosine` to {worst}."
    return None


def next_steps(found: Audited, gate: Gate, workspace: Path) -> list[Step]:
    mend = repair_step(workspace, "inputs")
    if gate.blockers:
        return _past_blocker(gate.blockers[0], mend)
    steps = [Step(_advice(found, gate))]
    is_about_the_baseline = gate.is_another_model or gate.changes
    if gate.rejects and not is_about_the_baseline and any(finding.repairable for finding in found.findings):
        steps.insert(0, mend)
    return steps


def _advice(found: Audited, gate: Gate) -> str:
    if gate.is_another_model:
        return "Pass this model's own baseline. To make one, run audit with `save_to` and no baseline."
    if gate.changes:
        return (
            "Export as before. If the change is meant, make a new baseline: run audit with `save_to` and no baseline."
        )
    if gate.flags:
        flags = " and ".join(f"{name}={value}" for name, value in gate.flags.items())
        return f"Export again without {flags}. If it is meant, pass audit the same."
    if not found.obstacle and (advice := _past_min_cosine(found, gate)):
        return advice
    if not gate.rejects:
        return _WAYS_ROUND[found.obstacle] if found.obstacle else "Nothing to do for these rows."
    if advice := next((each.workaround for each in gate.findings[:1] if not _is_in_converter(each)), None):
        return advice
    if gate.accepted_by_baseline:
        return "The baseline accepts the causes, and `max_rate` must hold too. To allow more rows, raise it."
    # Only a whole audit can be a baseline, and that accepts only rows with a cause.
    if found.obstacle or found.untraced:
        return _WAYS_ROUND[found.obstacle or "untraced"]
    return "To accept these causes, save this result with `save_to`, and pass it as `baseline`." + _or_by_cosine(
        found, gate
    )


def _or_by_cosine(found: Audited, gate: Gate) -> str:
    effect = found.measured.overall if found.measured and not found.measured.unfit else None
    if not effect or effect.measure != "cosine" or gate.cosines or found.of_the_folder:
        return ""
    return " Or pass `min_cosine`, to accept any row whose vector stays that close."


def _past_blocker(finding: Finding, mend: Step) -> list[Step]:
    if finding.location == "unconvertible":
        return [Step("Tokenize before the model when serving.")]
    if finding.location == "server" and not finding.workaround:
        return [Step("No export mends this. Run the model with GenAI, or take the finding to the Model Server.")]
    steps = []
    if finding.location == "genai" or finding.repairable:
        steps.append(mend)
    if finding.location == "genai":
        return steps
    if not _is_in_converter(finding):
        return [Step(finding.workaround or "Mend the export as the finding's `why` says, and run audit again."), *steps]
    if finding.workaround:
        steps.insert(0, Step(finding.workaround))
    return [*steps, Step("To fix the converter", "diagnose")]
