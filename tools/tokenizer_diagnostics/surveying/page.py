"""index.html: one page with no script and nothing fetched. Every value passes through `_text`."""

import difflib
import html
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from string import Template

from tokenizer_probe.records.surveying import Example
from tokenizer_probe.support.wording import visible

from ..results.saving import without_paths
from ..words.markdown import source_line
from .causes import GroupedCause, name_of
from .store import MARK, ModelCause, ModelRecord
from .summary import impact_of

# The page shows the models with the most failing text, so that it stays one that a browser can open.
MOST_MODELS = 150


def _text(value: object) -> str:
    return html.escape(visible(str(value)))


def page(records: Sequence[ModelRecord], causes: Sequence[GroupedCause], lead: Sequence[str], left_out: int) -> str:
    """`records` are the models that have a cause."""
    examples: list[str] = []

    def link(label: str, title: str, body: str) -> str:
        name = f"e{len(examples)}"
        close = '<a class="close" href="#none">Close</a>'
        examples.append(f'<section class="example" id="{name}">{close}<h3>{title}</h3>{body}</section>')
        return f'<a href="#{name}" title="{title}">{label}</a>'

    cause_rows = []
    for cause in causes:
        cells = []
        for record in records:
            seen = next((each for each in record.sightings if each.finding.signature == cause.signature), None)
            title = f"{_text(cause.finding.title)} on {_text(name_of(record))}"
            cells.append(_sighting_cell(seen, link(_label(seen), title, _sighting(seen))) if seen else "<td></td>")
        change = f'<span class="{cause.change}">{cause.change}</span> ' if cause.change else ""
        details = f"<small>{_text(impact_of(cause))}</small><small><code>{_text(cause.signature)}</code></small>"
        name = f"{change}<strong>{_text(cause.finding.title)}</strong>{details}"
        cause_rows.append(f'<tr><th scope="row">{name}</th>{"".join(cells)}</tr>')

    hit = [record for record in records if record.groups]
    weights: Counter[str] = Counter()
    for record in hit:
        weights.update({name: round(100 * each.failed / each.total) for name, each in record.groups.items()})
    group_rows = []
    for name, _ in weights.most_common():
        cells = []
        for record in hit:
            if (result := record.groups.get(name)) is None:
                cells.append("<td></td>")
                continue
            label = link(
                f"{result.failed}/{result.total}",
                f"{_text(name)} on {_text(name_of(record))}",
                _example(result.example),
            )
            cells.append(f'<td class="heat{min(4, 5 * result.failed // result.total)}">{label}</td>')
        group_rows.append(f'<tr><th scope="row">{_text(name)}</th>{"".join(cells)}</tr>')

    notes = [*lead, *([f"{left_out} more models with a cause are left out of these tables."] if left_out else [])]
    template = Template(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(
        mark=MARK,
        lead="".join(f"<p>{_text(each)}</p>" for each in notes),
        causes=_table("causes", records, cause_rows, "No cause was found."),
        groups=_table("groups", hit, group_rows, "No real text differs."),
        examples="\n".join(examples),
    )


def _table(name: str, records: Sequence[ModelRecord], rows: list[str], otherwise: str) -> str:
    heads = "".join(f'<th scope="col"><span>{_text(name_of(record))}</span></th>' for record in records)
    body = "\n".join(rows)
    return (
        f'<table id="{name}"><thead><tr><td></td>{heads}</tr></thead><tbody>{body}</tbody></table>'
        if rows
        else f"<p>{otherwise}</p>"
    )


def _label(seen: ModelCause) -> str:
    impact = seen.finding.impact
    if seen.change in ("new", "fixed"):
        return seen.change
    passages = sum(group.failed for group in impact.groups) if impact else 0
    return str(passages) if passages else "•"


def _sighting_cell(seen: ModelCause, link: str) -> str:
    impact = seen.finding.impact
    kind = "crafted" if impact and impact.reach == "crafted" else impact.harm if impact else "error"
    return f'<td class="{"fixed" if seen.change == "fixed" else kind}">{link}</td>'


def _sighting(seen: ModelCause) -> str:
    finding = seen.finding
    source = f"<p><code>{_text(without_paths(source_line(finding.source)))}</code></p>" if finding.source else ""
    why = finding.why if finding.symptom == "mismatch" else without_paths(finding.why)
    return f"{_example(seen.example)}<p>{_text(why)}</p>{source}"


def _example(example: Example | None) -> str:
    if example is None:
        return ""
    same = difflib.SequenceMatcher(None, example.original, example.converted, autojunk=False).get_matching_blocks()
    sides = []
    for side, (name, tokens) in enumerate((("Original", example.original), ("Graph", example.converted))):
        shared = {block[side] + offset for block in same for offset in range(block.size)}
        spans = [
            f'<bdi class="{"" if place in shared else "differs"}">{_text(each)}</bdi>'
            for place, each in enumerate(tokens)
        ]
        sides.append(f'<dt>{name}</dt><dd class="tokens">{"".join(spans)}</dd>')
    return f"<dl><dt>Text</dt><dd><bdi>{_text(example.text)}</bdi></dd>{''.join(sides)}</dl>"
