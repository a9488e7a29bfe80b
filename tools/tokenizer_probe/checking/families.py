"""Runs the small tokenizers of `families`, before a fix and after it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import defaultdict
from typing import Any

from .. import converter
from ..bench.session import Session
from ..converter import digests, edited_lines
from ..engine.ops import Failure
from ..engine.runner import Runner
from ..original import Original, attempt
from ..records import CONVERTER_FLAGS, IN_CONVERTER, CalledWith, Case, Check, Finding, Options, Plan, Setup
from ..records.runs import PLAIN, Run
from ..records.verification import FamilyBaseline, FamilyResult, RunFamilies, Variation, VarySteps
from ..search.attribution import TRACE_SHARE
from ..search.corpus import CORPUS, sentences
from ..search.ledger import Cause
from ..search.runs import Suite, record
from ..search.trials import SEARCH_SHARE
from ..search.variants import BATCHES, EVERYTHING_AT_ONCE, PAIRS, VARIANTS
from ..small_tokenizers import FAMILIES, SPECIAL_TOKENS, build, variations
from ..support.channel import Budget, progress
from ..support.sampling import spread
from .before import Edit, family_before, is_plain
from .regressions import hold_to
from .saved_findings import left_in_variation

# The groups of real text that the families' vocabularies and inputs take a passage or two from.
_GROUPS = (
    *("Python code", "HTML", "Tables", "Informal messages", "Decomposed accents", "Chats with tool calls"),
    *("Greek", "German", "Turkish", "Thai", "Korean", "Japanese", "Hindi", "Arabic", "Russian"),
)
# Spaces, and characters that are special to a pattern, a replacement or a normalizer.
_EDGES = (
    *("", " ", "a", " a", "a ", "a  b", "a   b", "  a  ", "a\nb", "\na", "a\tb\r\n", "a\xa0b\u3000c", "a\u200bb\x07c"),
    *(
        "a.b*c+d?",
        "$1 \\1 [a-z] (x.y) {2,} ^|$",
        "``so''",
        "a_b-c",
        "1234567 12.5",
        "ÀÉÎ İı ẞß ΟΔΟΣ µ",
        "ﬁ…™ ３！",
        "▁a▁▁b",
    ),
)
_BADLY_WRONG = 0.5
_VARIANTS = {"all": VARIANTS, "some": (BATCHES, PAIRS, EVERYTHING_AT_ONCE), "batches": (BATCHES,)}
_FOR_VARIATIONS = (*CORPUS["english"], *spread(CORPUS["multilingual"], 10), *_EDGES)


def run(side: Session | Runner, budget: Budget, job: RunFamilies | VarySteps) -> Any:
    if isinstance(job, VarySteps):
        assert isinstance(side, Session)
        return _vary_steps(side, job.findings)
    runner = side if isinstance(side, Runner) else side.runner
    results, edit = {}, Edit(job.before, [])
    edited_lines.watch(job.before.lines if job.before else {})
    for name, variation in job.tokenizers.items():
        if budget.spent(SEARCH_SHARE):
            break
        progress(f"Trying a small tokenizer: {name}")
        result = _run_one(name, variation, runner, budget, job, edit)
        if not result.check.out_of_time:
            results[name] = dataclasses.replace(result, untested_lines=edited_lines.untested())
    return results


def _vary_steps(session: Session, findings: list[Finding]) -> dict[str, Variation]:
    stages = session.original.stages
    found: dict[str, Variation] = {}
    for finding in findings if stages else ():
        assert stages
        types = (finding.hf_type or "").split("+")
        steps = [step for its in stages.steps.values() for step in its if step.stage == finding.stage]
        # A character map is too large to copy, and has no settings.
        configs: list[tuple[str, dict[str, Any]]] = [
            (step.section, step.config) for step in steps if step.type in types and step.type != "Precompiled"
        ]
        if finding.stage == "special_tokens":
            shown = [token for content, token in stages.added.items() if content in "".join(finding.texts)]
            configs = [("added_token", {"type": "AddedToken", **token.__getstate__()}) for token in shown[:1]]
        for section, config in configs if finding.location in IN_CONVERTER else ():
            for name, variation in variations.of_step(section, config, every_model=True).items():
                # Two steps can be of one type.
                number = sum(key.startswith(f"this model's {name}") for key in found)
                found[f"this model's {name}" + f" ({number + 1})" * bool(number)] = dataclasses.replace(
                    variation, cause=finding.cause
                )
    return found


def _run_one(
    name: str, variation: Variation | None, runner: Runner, budget: Budget, job: RunFamilies, edit: Edit
) -> FamilyResult:
    family = variations.family_of(variation) if variation else FAMILIES[name]
    texts = (
        list(dict.fromkeys([*variations.texts_for(variation), *_FOR_VARIATIONS])) if variation else _inputs(job.plan)
    )
    result = FamilyResult(Check(f"small tokenizer: {name}"))
    original = attempt(lambda: Original(build(family, texts)))
    if isinstance(original, Failure):
        result.check.not_run = f"it cannot be built ({original.message})"
        return result
    session = Session(Setup("", {}, options=Options(with_detokenizer=family.decodes)), runner, original)
    session.compiles_at_once = False  # After a fix, most turn out not to need running.
    inputs = [CalledWith({}, [Case((text,)) for text in texts])]
    suite = Suite(
        inputs=inputs, variants=() if variation else _VARIANTS[family.variants], is_timed=not variation, traces=False
    )
    before = job.before.families.get(name) if job.before else None
    with contextlib.closing(session):
        result.baseline = FamilyBaseline(_digest_of_graphs(session, suite), _runs_through(session))
        if job.before and not _needs_running(result.baseline, before, variation, edit):
            result.check.not_run = "the edit does not change its graphs"
            return result
        now = record(session, budget, suite)
        result.baseline.run = now.run
        # The original is called to match a flag's default, so no input would show that one has changed.
        if interface := now.run.variants[PLAIN].interface:
            interface |= {f"the default of {flag}": str(converter.parameters().get(flag)) for flag in CONVERTER_FLAGS}
        if job.before:
            saved = next((each for each in job.findings if variation and each.cause == variation.cause), None)
            earlier = family_before(before) if before else Run()
            held = hold_to(
                earlier, now, before.signatures if before else (), lambda cause: _is_suspect(cause, edit, bool(before))
            )
            # Where a setting was badly converted already, the inputs that agreed did so by chance.
            if before and (not variation or len(earlier.differing()) < len(texts) * _BADLY_WRONG):
                result.regressions, result.gaps = held.regressions + held.suspects, held.gaps
            # A rare setting is often wrong already, and a report with no run never recorded one.
            elif not before and held.suspects and (job.before.run or not variation):
                result.gaps = [
                    f"A small tokenizer fails ({name}), and the report has no record of it. Save a new report."
                ]
            if saved and variation and not result.regressions:
                result.left = left_in_variation(saved, variation, now, held.delta)
    for each in now.trials.ledger.checks():
        result.check.inputs += each.inputs
        result.check.failures += each.failures
    result.check.out_of_time = budget.spent(TRACE_SHARE) or now.trials.ledger.ran_out_of_time
    return result


def _needs_running(now: FamilyBaseline, before: FamilyBaseline | None, variation: Variation | None, edit: Edit) -> bool:
    if variation and variation.cause:
        # A fix that leaves its graphs as they were leaves its faults too.
        earlier = before and before.run
        if not earlier or earlier.differing() or earlier.variant(PLAIN).lacks_a_graph:
            return True
    return edit.library_changed or (before.graphs != now.graphs if before else edit.touches(now))


def _is_suspect(cause: Cause, edit: Edit, has_record: bool) -> bool:
    """A rare setting is often wrong already, so with no record at all only a plain fault counts."""
    return edit.holds(cause) and (has_record or is_plain(cause))


def _digest_of_graphs(session: Session, suite: Suite) -> str:
    converted = [each for each in suite.variants if not each.genai and (each.shape != "pair" or converter.can_pair())]
    benches = [session.bench(), *(session.bench(**variant.changes(session)) for variant in converted)]
    return digests.of_graphs(bench.graphs for bench in benches)


def _runs_through(session: Session) -> dict[str, list[str]]:
    graphs, stages = session.bench().graphs, session.original.stages
    served: dict[str, set[str]] = defaultdict(set)
    for step in graphs.provenance.steps:
        types = {each.type for each in stages.with_keys(step.hf_steps)} if stages else set()
        builders = [origin.builder for origin in graphs.provenance.origins.values() if origin.step is step]
        for place in filter(None, [*step.frames[:2], step.made_by, *step.altered_by, *builders]):
            served[place.symbol] |= types
    ops: dict[str, list[str]] = {name: [] for graph in graphs.each() for name in graph.op_types}
    return {symbol: sorted(types) for symbol, types in served.items()} | ops


def _inputs(plan: Plan) -> list[str]:
    passages = [text for name in _GROUPS for text in plan.real_text.get(name, [])[:2]]
    framed = [
        frame.format(token) for token in (SPECIAL_TOKENS[2], SPECIAL_TOKENS[4]) for frame in CORPUS["special_tokens"]
    ]
    return list(dict.fromkeys([*sentences(), *_EDGES, *framed, *passages]))
