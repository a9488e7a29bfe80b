"""Gives a fixer the answer: what the original does, learned by running it, and where else the faulty pattern is."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import textwrap
from collections import defaultdict
from typing import Any

from .. import converter
from ..bench.session import Session
from ..engine.ops import Failure
from ..findings.values import step_text
from ..original import Original, attempt
from ..original.stages import HfStep
from ..records import Finding, Source
from ..records.fixing import CharacterTable, FindLeads, Lead
from ..support.channel import Budget
from ..support.sampling import spread
from ..support.wording import code_point_ranges, points_of, quote, show

SAMPLE = "A BOOK, 25 é-teas"
_MOST_STEPS, _MOST_RULES, _MOST_RANGES, _MOST_PLACES = 3, 8, 32, 6
_EXAMPLES = 3
_BLOCK = 256
# Nothing is assigned beyond these, so there a block whose two ends are treated alike is taken as one.
_ASSIGNED = (range(0x33500), range(0xE0000, 0xE0200))
# Where transformers keeps what all its tokenizers share.
_SHARED_CODE = "transformers.tokenization_"
_MAPPED = re.compile(r"^a( *)([^□ ][^□]*?)( *)\2( *)b$")
# A class of characters, in a regular expression.
_CLASS = re.compile(r"\\[pP]\{\w+\}|\\x\{\w+\}-\\x\{\w+\}|\[\^?\\[^\]]+\]")


def run(session: Session, budget: Budget, job: FindLeads) -> dict[str, Lead]:
    leads, original = {}, session.original
    tabled: set[HfStep] = set()
    for finding in job.findings:
        lead = leads[finding.cause] = Lead()
        for step in steps_of(original, finding)[:_MOST_STEPS]:
            if not budget.spent() and (table := table_of(session, step)):
                lead.original_does += _rules(step, table)
                lead.tables += [] if step in tabled else [table]
                tabled.add(step)
        if not original.stages or finding.hf_type == type(original.tokenizer).__name__:
            _watch_the_class(original, finding, lead)
        if finding.source and finding.location == "python" and not finding.unsupported_type:
            lead.same_pattern = _same_pattern(finding.source)
    return leads


def steps_of(original: Original, finding: Finding) -> list[HfStep]:
    steps = [step for section in original.stages.steps.values() for step in section] if original.stages else []
    return [step for step in steps if step.stage == finding.stage and step.type in (finding.hf_type or "").split("+")]


def _treatments(step: HfStep) -> dict[str, list[int]]:
    """The code points by what the step makes of "a", that character twice, and "b". In a result, "□" stands for it."""
    part, splits = step.component, step.section == "pre_tokenizer"

    def apply(text: str) -> str:
        return "│".join(word for word, _ in part.pre_tokenize_str(text)) if splits else part.normalize_str(text)

    def treatment(point: int) -> str:
        character = chr(point)
        text = f"a{character * 2}b" if character not in "ab" else f"c{character * 2}d"
        result = apply(text).replace(character, "□")
        return result if character not in "ab" else result.replace("c", "a").replace("d", "b")

    found: dict[str, list[int]] = defaultdict(list)
    for start in range(0, 0x110000, _BLOCK):
        block = range(start, start + _BLOCK)
        if 0xD800 <= start < 0xE000:
            continue
        if not any(start in assigned for assigned in _ASSIGNED) and treatment(block[0]) == treatment(block[-1]):
            found[treatment(start)] += block
        elif apply(all_at_once := "".join(f"a{chr(point) * 2}b" for point in block)) == all_at_once:
            found["a□□b"] += block
        else:
            for point in block:
                found[treatment(point)].append(point)
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def table_of(session: Session, step: HfStep) -> CharacterTable | None:
    # ByteLevel spells each character otherwise, so no two would be treated alike.
    if step.section not in ("normalizer", "pre_tokenizer") or step.type == "ByteLevel":
        return None
    table = session.remember(("table", step), lambda: attempt(lambda: _table(step)))
    return None if isinstance(table, Failure) else table


def _table(step: HfStep) -> CharacterTable:
    exact = _treatments(step)
    found: dict[str, list[int]] = defaultdict(list)
    becomes: dict[int, str] = {}
    for result, points in exact.items():
        # As in lower-casing. What else happens to those characters must still show.
        if len(exact) > _MOST_RULES and (mapped := _MAPPED.match(result)):
            becomes |= dict.fromkeys(points, mapped[2])
            result = mapped.expand(r"a\1■\3■\4b")
        found[result] += points
    ranges = {result: code_point_ranges(found[result]) for result in sorted(found, key=lambda each: -len(found[each]))}
    return CharacterTable(step_text(step), ranges, {f"U+{point:04X}": becomes[point] for point in sorted(becomes)})


def _rules(step: HfStep, table: CharacterTable) -> list[str]:
    """The table in a few lines. A long row has only examples."""
    legend = ["□ is that character"]
    legend += ["│ is a split"] if step.section == "pre_tokenizer" else []
    legend += ["■ is other text that it becomes"] if table.becomes else []
    (usual, _), *groups = table.ranges.items()
    lines = [f'{table.step} was run on "a□□b" for every code point; {", ".join(legend)}.']
    for result, ranges in groups[:_MOST_RULES]:
        if "■" in result and table.becomes:
            firsts = (span.partition("-")[0] for span in spread(ranges, _EXAMPLES))
            which = "such as " + ", ".join(f"{point} to {quote(table.becomes.get(point, ''))}" for point in firsts)
        elif len(ranges) > _MOST_RANGES:
            which = f"{len(ranges):,} ranges, such as {' '.join(spread(ranges, _EXAMPLES))}"
        else:
            which = " ".join(ranges)
        lines.append(f"{quote(result)} for {_size_of(ranges):,}: {which}")
    if rest := [span for _, ranges in groups[_MOST_RULES:] for span in ranges]:
        lines.append(f"other results for {_size_of(rest):,}")
    return [*lines, f"{quote(usual)} for all the others"]


def _size_of(ranges: list[str]) -> int:
    return sum(len(points_of(span)) for span in ranges)


def _watch_the_class(original: Original, finding: Finding, lead: Lead) -> None:
    """Encodes and decodes, and notes which methods of the tokenizer's own class run."""
    tokenizer, ran = original.tokenizer, {}
    own = [kind for kind in type(tokenizer).__mro__ if not kind.__module__.startswith(_SHARED_CODE)]
    functions = [inspect.unwrap(each) for kind in own for each in vars(kind).values() if inspect.isfunction(each)]
    by_code = {function.__code__: function for function in functions if "Hub" not in function.__qualname__}

    def note(frame: Any, event: str, _: Any) -> None:
        if event == "call" and frame.f_code in by_code:
            ran[frame.f_code] = by_code[frame.f_code]

    def round_trip(text: str) -> str:
        ids = tokenizer(text)["input_ids"]
        tokens = ", ".join(map(quote, tokenizer.convert_ids_to_tokens(ids[:60])))
        return f"{quote(text)} becomes [{tokens}], which decodes to {quote(tokenizer.decode(ids), 200)}"

    sys.setprofile(note)
    try:
        trips = [attempt(lambda text=text: round_trip(text)) for text in [*finding.texts[:1], SAMPLE]]  # type: ignore[misc]
    finally:
        sys.setprofile(None)
    lead.original_does += [trip for trip in trips if isinstance(trip, str)]
    for code, function in ran.items():
        source = attempt(lambda function=function: _without_docstring(function))  # type: ignore[misc]
        if isinstance(source, str):
            lead.methods[f"{function.__qualname__} ({function.__module__}, line {code.co_firstlineno})"] = source
    read = {name: vars(tokenizer).get(name) for code in ran for name in code.co_names}
    if settings := {name: value for name, value in read.items() if isinstance(value, (bool, int, str))}:
        lead.original_does.append(f"its methods read these settings: {show(settings)}")


def _without_docstring(function: Any) -> str:
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    tree.body = tree.body[ast.get_docstring(tree) is not None :] or tree.body
    return ast.unparse(tree)


def _same_pattern(place: Source) -> list[tuple[Source, list[str]]]:
    """The functions that share with this one a class of characters, a regular expression, or two rare strings."""
    held: dict[Source, set[str]] = {}
    own: set[str] = set()
    for path in sorted(converter.folder().glob("*.py")):
        file = converter.relative(str(path))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, (ast.FunctionDef, ast.Lambda)):
                strings = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
                pieces = {
                    piece for text in strings if isinstance(text, str) for piece in _CLASS.findall(text) or [text]
                }
                if file == place.file and node.lineno - 1 <= (place.line or 0) <= (node.end_lineno or 0):
                    own |= pieces
                else:
                    held[Source(file, getattr(node, "name", "<lambda>"), node.lineno)] = pieces
    rare = {piece for piece in own if len(piece) > 1 and sum(piece in each for each in held.values()) <= _MOST_PLACES}
    shared = [(source, sorted(pieces & rare)) for source, pieces in held.items()]
    return [(source, same) for source, same in shared if len(same) > 1 or "\\" in "".join(same)][:_MOST_PLACES]
