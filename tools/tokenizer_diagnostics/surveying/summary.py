"""summary.md: ready for a pull request or an issue, so it has no local paths."""

import re
from collections import Counter
from collections.abc import Sequence

from tokenizer_probe.support.wording import clip, count, first_few, visible

from ..results.saving import without_paths
from ..words.markdown import source_line
from ..words.summary import effect, inputs_of
from .causes import NO_DIAGNOSIS, GroupedCause, name_of, reason_of
from .store import MARK, ModelRecord
from .tasks import ConverterIdentity

_TITLES = {"new": "New", "fixed": "Fixed", "remaining": "Remaining", None: "Causes"}
_MOST_NAMED = 12
_LONGEST_SCRIPT = 40
_LIBRARIES = ("openvino-tokenizers", "transformers", "tokenizers")


def code(text: str) -> str:
    """Text from a tokenizer stays text, whatever Markdown it holds."""
    text = visible(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def prose(text: str) -> str:
    """Our own sentences, with what they quote as code."""
    parts = re.split(r'("(?:\\.|[^"\\])*")', visible(text))
    return "".join(
        code(part) if place % 2 else re.sub(r"([\\`*<>\[\]&@#~])", r"\\\1", part) for place, part in enumerate(parts)
    )


def converters_line(head: ConverterIdentity | None, base: ConverterIdentity | None) -> str:
    def versions(side: ConverterIdentity) -> str:
        return ", ".join(f"{name} {side.versions[name]}" for name in _LIBRARIES if name in side.versions)

    return (f"Converter: {versions(head)}." if head else "") + (f" Base: {versions(base)}." if base else "")


def headline(models: Sequence[ModelRecord], causes: Sequence[GroupedCause], compares: bool) -> str:
    made_up = {name for cause in causes for _, name, _ in cause.models}.difference(
        *(each.ordinary_in for each in causes)
    )
    statuses = Counter(
        "made_up" if each.status == "diverges" and name_of(each) in made_up else each.status for each in models
    )
    words = {
        "match": "match",
        "diverges": "differ",
        "made_up": "differ only on made-up inputs",
        "inconclusive": "have no verdict",
        "error": "could not be run",
        "pending": "are still to do",
    }
    parts = ", ".join(f"{statuses[status]} {said}" for status, said in words.items() if statuses[status])
    changes = Counter(cause.change for cause in causes)
    found = str(len(causes))
    if compares:
        found = f"{changes['new']} new, {changes['fixed']} fixed, {changes['remaining']} remaining"
        found += f", {changes[None]} not compared" if changes[None] else ""
    return f"Of {count(len(models), 'model')}, {parts}. Causes: {found}."


def summary(
    models: Sequence[ModelRecord],
    causes: Sequence[GroupedCause],
    head: ConverterIdentity | None,
    base: ConverterIdentity | None,
) -> str:
    lines = [MARK, "# Tokenizer survey", "", f"**{headline(models, causes, base is not None)}**", ""]
    lines.append(converters_line(head, base))
    for change, title in _TITLES.items():
        its = [cause for cause in causes if cause.change == change]
        lines += ["", f"## {'Not compared' if base and change is None else title}"] if its else []
        for cause in its:
            lines += ["", *_cause_lines(cause)]
    if unsettled := [model for model in models if model.reason]:
        lines += ["", "## Models without a full result", ""]
        lines += [f"- {code(name_of(each))}: {prose(clip(without_paths(reason_of(each)), 300))}" for each in unsettled]
    if matching := [name_of(model) for model in models if model.status == "match"]:
        lines += ["", "## Models that match", "", _named(matching, 100)]
    return "\n".join(lines) + "\n"


def _named(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    return first_few([code(name) for name in names], most)


def impact_of(cause: GroupedCause) -> str:
    finding = cause.finding
    if cause.signature == NO_DIAGNOSIS:
        return "The head gives no diagnosis."
    if finding.symptom == "conversion_error":
        return "Conversion fails."
    if not cause.is_ordinary:
        return f"Only made-up inputs show it. They {effect(finding, cause.harm)}."
    groups = [name for name, _ in cause.groups.most_common()]
    subject = f"Passages of {first_few(groups, 5)}" if groups else "Sample texts"
    return f"{subject} differ. At worst they {effect(finding, cause.harm)}."


def _cause_lines(cause: GroupedCause) -> list[str]:
    finding = cause.finding
    lines = [f"### {prose(finding.title)}", ""]
    changes = list(dict.fromkeys(change for _, _, change in cause.models))
    for change in changes:
        names = [name for _, name, _ in cause.models_where(change)]
        label = f"Models, {change or 'not compared'}" if len(changes) > 1 else "Models"
        lines.append(f"- {label} ({len(names)}): {_named(names)}")
    lines.append(f"- Impact: {impact_of(cause)}")
    if cause.best.spread_to:
        lines.append(f"- The base has this cause too, but it has spread: {code(cause.best.spread_to)} agrees there.")
    if cause.original_changed:
        lines.append(
            "- **It is the original that changed:** the two environments' transformers give other results here."
        )
    guess = "" if finding.source_evidence != "inferred" else ", a guess"
    where = f" in {code(without_paths(source_line(finding.source)))}{guess}" if finding.source else ""
    lines.append(f"- Fault: {finding.stage}, {finding.location} ({finding.evidence}){where}")
    if shown := inputs_of(finding):
        lines.append(
            f"- On {code(shown)} the original gives {code(finding.expected)} and the graph {code(finding.actual)}"
        )
    why = finding.why if finding.symptom == "mismatch" else without_paths(finding.why)
    lines.append(f"- Why: {prose(clip(why, 600))}")
    return [*lines, f"- Signature: {code(cause.signature)}", *_reproducer(cause)]


def _reproducer(cause: GroupedCause) -> list[str]:
    script, name = cause.finding.reproducer, name_of(cause.best_model)
    if not script or script.count("\n") > _LONGEST_SCRIPT:
        return [f"- To reproduce it: `generate-reproducer --report`, with the report of {code(name)}"] if script else []
    # Only the line that loads the model can hold a path; the others hold the input, which must stay as it is.
    lines = [without_paths(line) if "from_pretrained(" in line else line for line in script.splitlines()]
    if cause.best_model.is_local:
        folder = ascii(name.removesuffix(cause.best_model.flags).strip())
        lines = [re.sub(r"""(?<=from_pretrained\()('.*?'|".*?")(?=[,)])""", lambda _: folder, line) for line in lines]
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+|$", script)))
    return ["", "<details><summary>Reproducer</summary>", "", f"{fence}python", *lines, fence, "", "</details>"]
