"""Finds the Python function at fault when the ops for a normalizer or pre-tokenizer ask for the wrong thing."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from ..graph.ops import Op
from ..meanings.layouts import Piece
from ..records import Finding, Source
from ..sides import converter
from ..sides.conversion import Breakdown
from ..sides.provenance import Origin
from ..sides.stages import HfStep
from ..wording import contrast, show
from .hybrid import Hybrid
from .lab import Cause, plain, sources


@dataclass
class Parting:
    """The slots after `before`, up to `cut`, whose ops' meanings give `pieces` and so not `expected_ids`."""

    hybrid: Hybrid
    before: int
    cut: int
    expected_ids: Any
    pieces: list[Piece]
    # Patterns that our regex engine reads and PCRE2 does not.
    refused: list[str | None]


def blame_python(parting: Parting) -> list[Cause]:
    """Tries what each handler asked for, before any pass touched it. If all of that is right, a pass is at fault."""
    hybrid = parting.hybrid
    pieces = hybrid.pieces(parting.before)
    for place in range(parting.before + 1, parting.cut + 1):
        step = hybrid.slots[place].step
        parsed = hybrid.lab.session.parsed(step) if step else None
        if not step or parsed is None or isinstance(parsed, Breakdown):
            break
        made = [(op, origin) for op, origin in parsed if hybrid.maps_bytes or op.type != "BytesToChars"]
        if made and not hybrid.ops_between(parting.before, parting.cut):
            break  # Right or wrong, what the handler asked for never reached the graph.
        trail = [pieces]
        for op, _ in made:
            never_matches = (pattern := hybrid.lab.pattern(op)) and pattern in parting.refused
            trail.append(hybrid.actual(op, trail[-1]) if never_matches else hybrid.meant(op, trail[-1]))
        pieces = trail[-1]
        if hybrid.finish(pieces, place) != parting.expected_ids:
            return _blame_handler(parting, step, place, made, trail)
    return [_blame_arrangement(parting)]


def _blame_handler(
    parting: Parting, step: HfStep, place: int, made: list[tuple[Op, Origin]], trail: list[list[Piece]]
) -> list[Cause]:
    hybrid = parting.hybrid
    given, got = hybrid.segments(trail[0], place - 1), hybrid.segments(trail[-1], place)
    values = contrast(plain(hybrid.stages.advance(given, [step])), plain(got))
    # A setting that, changed in the original, makes it do what the ops do.
    setting, acts_as = next(
        ((name, other.config[name]) for name, other in step.neighbours if hybrid.stages.advance(given, [other]) == got),
        (None, None),
    )
    handler = converter.handler_source(step.section, step.type)
    line = converter.line_that_reads(handler, setting) if handler and handler.file and setting else None
    switched_on = setting and acts_as and not step.config[setting]

    made_at = [origin.step.frames[-1].line or 0 if origin.step else 0 for _, origin in made]
    under_setting = [index for index, at in enumerate(made_at) if line and at >= line][:1]

    culprits = [index for index, (_, origin) in enumerate(made) if origin.lost][:1]
    if len(made) > 1 and not switched_on and not culprits:
        # The original redoes its step after each op: an op that did too much cannot be undone.
        redone = [hybrid.finish(pieces, place - 1) for pieces in trail[: None if step.section == "normalizer" else -1]]
        culprits = [index for index in range(len(redone) - 1) if redone[index + 1] != redone[index]]
        if not culprits or (step.section == "normalizer" and redone[-1] != hybrid.finish(trail[-1], place)):
            culprits += under_setting or [len(made) - 1] * (not culprits)
    elif len(made) == 1 and not switched_on:
        culprits = [0]

    said = f"tokenizer.json has {_describe(step)}, which gives {values[0]}."
    ignored = f" The graph acts as if {setting} were {show(acts_as)}." if setting else ""
    if not culprits:
        why = f"{said} The handler's steps give {values[1]}.{ignored}"
        finding = _finding(
            step, why, values, dataclasses.replace(handler, line=line or handler.line) if handler else None
        )
        for op, origin in [made[index] for index in under_setting] or made[-1:]:
            finding.ov_op, finding.related_sources = op.type, sources(origin)
        return [hybrid.lab.cause(finding, step.index, step.type, setting or "no steps")]

    causes = []
    for index in dict.fromkeys(culprits):
        op, origin = made[index]
        why = f"{said} The converter asks for {hybrid.lab.describe(op)}, and gets {values[1]}."
        source, *related = sources(origin)
        finding = _finding(step, why + (ignored if len(culprits) == 1 else ""), values, source)
        shipped = hybrid.ops_between(parting.before, parting.cut)
        later = [place for each in shipped if (made_of := hybrid.lab.origin(each).step) for place in made_of.altered_by]
        finding.ov_op, finding.related_sources = op.type, [*later, *related, *filter(None, [handler])]
        if origin.lost:
            finding.why += f" The step holds another {' and '.join(origin.lost)} than the op was given."
        _name_pattern_trouble(finding, step, op, hybrid)
        causes.append(hybrid.lab.cause(finding, step.index, step.type, op.type, index, op=op))
    return causes


def _name_pattern_trouble(finding: Finding, step: HfStep, op: Op, hybrid: Hybrid) -> None:
    pattern, written = hybrid.lab.pattern(op), step.config.get("pattern", {})
    if pattern and pattern == written.get("String") and re.search(r"[.^$*+?()[\]{}|\\]", pattern):
        finding.why += " The String pattern is a literal, but reached the op unescaped."
    elif pattern and pattern == written.get("Regex"):
        from tokenizers import Regex, normalizers

        marked = normalizers.Replace(Regex(pattern), "\0")
        texts = [text for text, _ in hybrid.segments(hybrid.pieces(0), 0)]
        invalid = hybrid.lab.ops.dialect.refuses(pattern)
        if invalid or any(
            marked.normalize_str(text) != hybrid.lab.ops.dialect.compile(pattern).sub("\0", text) for text in texts
        ):
            finding.known_as = "regex_dialect"
            finding.why += " This is a regex dialect difference: Oniguruma's pattern was copied to PCRE2 untranslated."


def _blame_arrangement(parting: Parting) -> Cause:
    """Each handler is right on its own, so the fault lies in how the steps were merged, changed, dropped or placed."""
    hybrid, lab = parting.hybrid, parting.hybrid.lab
    steps = hybrid.steps_after(parting.before, parting.cut)
    ops = hybrid.ops_between(parting.before, parting.cut)
    keys = {step.key for step in steps}
    recorded = [step for step in lab.bench.graphs.provenance.steps if step.hf_steps & keys]
    given = hybrid.segments(hybrid.pieces(parting.before), parting.before)
    values = contrast(plain(hybrid.stages.advance(given, steps)), plain(hybrid.segments(parting.pieces, parting.cut)))
    shipped = [step for op in ops if (step := lab.origin(op).step)]
    merged = [step for step in shipped if step.made_by and len(step.ancestors()) > 1]
    passes = [
        *(step.made_by for step in merged),
        *(place for step in recorded for place in step.altered_by),
        *(step.made_by for step in shipped),
        *(step.removed_by for step in recorded if step.name != "BytesToCharsStep"),
    ]
    places = [place for place in passes if place]
    stage = next((step.stage for step in steps), hybrid.slots[parting.cut].stage)
    became = " then ".join(lab.describe(op) for op in [op for op in ops if lab.origin(op).step in merged] or ops)
    why = (
        f"tokenizer.json has {' then '.join(map(_describe, steps)) or 'no step here'}, which gives {values[0]}. "
        f"The graph has {became or 'no op for it'}, which gives {values[1]}. "
    )
    finding = Finding(stage, "python", "proven", why, expected=values[0], actual=values[1])
    if places:
        verb = "merged" if merged else "changed" if ops else "dropped"
        finding.why += f"The parser's steps were {verb} by {places[0].symbol}."
        finding.fix_kind = "merged_steps" if merged else "finalization"
        places += [step.frames[0] for step in merged]
    else:
        finding.why += "Each handler is right alone; the fault is in which steps were kept, or in their order."
        combined = any(len(step.hf_steps) > 1 for step in recorded)
        finding.fix_kind = "merged_steps" if combined else "wrong_parameters"
        places = [converter.method_source(step.section) for step in steps[:1]]
        builder = converter.module("tokenizer_pipeline").TokenizerPipeline.get_tokenizer_ov_subgraph
        order = list(hybrid.runs)
        hoisted = any(
            order.index(op) < order.index(early) for op in ops for early in hybrid.ops_between(-1, parting.before)
        )
        places.insert(0 if hoisted and not combined else len(places), converter.source_of(builder))
    made_at = [
        place
        for step in ([root for each in merged for root in each.ancestors()] or recorded or shipped)
        for place in step.frames[:1]
    ]
    finding.source, *finding.related_sources = made_at + places if not steps else places + made_at
    finding.hf_type = "+".join(step.type for step in steps) or None
    finding.ov_op = next((op.type for op in ops if not merged or lab.origin(op).step in merged), None)
    return lab.cause(finding, *(step.index for step in steps[:1]), finding.hf_type, "arrangement")


def _finding(step: HfStep, why: str, values: tuple[str, str], source: Source | None) -> Finding:
    finding = Finding(step.stage, "python", "proven", why, hf_type=step.type, source=source)
    finding.expected, finding.actual, finding.fix_kind = *values, "wrong_parameters"
    return finding


def _describe(step: HfStep) -> str:
    settings = {name: value for name, value in step.config.items() if name not in ("type", "precompiled_charsmap")}
    return f"{step.type} {show(settings)}" if settings else step.type
