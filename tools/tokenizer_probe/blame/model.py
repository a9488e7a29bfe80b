"""Blames the op that turns words into ids, on the words that it really received."""

from __future__ import annotations

from ..graph.ops import OpRun
from ..meanings.base import InvalidParameters, NoMeaning
from ..meanings.models import Model
from ..meanings.unicode_forms import from_byte_alphabet
from ..sides.original import attempt
from ..wording import contrast, quote, show
from .hybrid import Hybrid
from .lab import Cause, Lab, Verdict


def blame_model(hybrid: Hybrid, run: OpRun) -> list[Cause]:
    lab, last = hybrid.lab, len(hybrid.slots) - 1
    verdict = lab.judge(run)
    pieces = hybrid.pieces(last)
    original = hybrid.finish(pieces, last)
    if not isinstance(original, list) or verdict.got == [original]:
        return []
    causes = [_cpp_cause(hybrid, run, verdict)] if verdict.status == "deviates" else []
    if verdict.wanted != [original]:
        causes.append(_python_cause(hybrid, run, verdict))
    return causes


def named(lab: Lab, ids: list[int]) -> list[str]:
    """Ids with the original's tokens beside them."""
    return [f"{index}:{lab.bench.original.token(index)}" if index >= 0 else str(index) for index in ids[:2000]]


def _cpp_cause(hybrid: Hybrid, run: OpRun, verdict: Verdict) -> Cause:
    lab = hybrid.lab
    if verdict.given and any(not word for word, _ in verdict.given[0]):
        # No model is defined on an empty word, so an op that wrongly made one is the cause.
        for earlier in hybrid.runs.values():
            its = lab.judge(earlier)
            if its.status == "deviates" and its.got and its.wanted == [[piece for piece in its.got[0] if piece[0]]]:
                return lab.cpp_cause(earlier, its)
    cause = lab.cpp_cause(run, verdict)
    assert verdict.wanted and verdict.got
    cause.finding.expected, cause.finding.actual = contrast(named(lab, verdict.wanted[0]), named(lab, verdict.got[0]))
    return cause


def _python_cause(hybrid: Hybrid, run: OpRun, verdict: Verdict) -> Cause:
    lab, stages, last = hybrid.lab, hybrid.stages, len(hybrid.slots) - 1
    meaning, config = lab.ops.meaning(run.op), stages.steps["model"][0].config
    if verdict.status in ("invalid", "unknown") or not isinstance(meaning, Model):
        values = contrast(hybrid.finish(hybrid.pieces(last), last), verdict.got[0] if verdict.got else "unreadable")
        proven = verdict.status == "invalid"
        state = "cannot work as built" if proven else "differs from the original, and could not be checked"
        why = f"{lab.describe(run.op)} {state}: {verdict.reason}."
        cause = lab.python_cause(run.op, why, values, verdict.status)
        cause.finding.evidence = "proven" if proven else "inferred"
        return cause

    def both(piece: tuple[bytes, bool]) -> tuple[list[int], list[int]]:
        original = attempt(lambda: stages.ids(hybrid.segments([piece], last)))
        try:
            return original if isinstance(original, list) else [], meaning.apply_to_row([piece])
        except (NoMeaning, InvalidParameters):
            return [], []

    pieces = hybrid.pieces(last)
    piece = next((piece for piece in pieces if len(set(map(tuple, both(piece)))) > 1), pieces[0])
    original, meant = both(piece)
    values = contrast(named(lab, original), named(lab, meant))
    why = (
        f"For the word {quote(piece[0])} the original's model gives {values[0]}; the op's parameters ask for "
        f"{values[1]}. "
    )
    tokens = {index: lab.bench.original.token(index) for index in original}
    absent = [
        index
        for index, token in tokens.items()
        if meaning.token(index) not in (token.encode(), from_byte_alphabet(token))
    ]
    if absent:
        held = meaning.token(absent[0])
        identity = "added token" if tokens[absent[0]] in stages.added else "vocabulary"
        noun = "added token" if identity == "added token" else "token"
        why += f"Id {absent[0]} is the {noun} {quote(tokens[absent[0]])}, but "
        why += f"the op's vocabulary has {quote(held) if held else 'nothing'} there."
    else:
        given = meaning.parameters()
        changed = {
            name: value
            for name, value in config.items()
            if name != "type" and (value or None) != (given.get(name) or None)
        }
        identity = "parameters"
        if changed:
            why += f"tokenizer.json has {show(changed)}; the op received {show(given)}."
        else:
            why += "Its settings arrived intact, so its vocabulary, merges or scores were changed on the way."
    return lab.python_cause(run.op, why, values, identity)
