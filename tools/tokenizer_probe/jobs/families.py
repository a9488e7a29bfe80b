"""Runs the small tokenizers of `families`, before a fix and after it."""

from __future__ import annotations

from collections import defaultdict

from ..channel import Budget, progress
from ..families import FAMILIES, SPECIAL_TOKENS, build
from ..graph.runner import Runner
from ..records import CalledWith, Case, Check, Options, Plan, Setup
from ..records.verification import FamilyBaseline, FamilyResult, RunFamilies
from ..runs import Suite, record
from ..search.corpus import CORPUS, sentences
from ..search.trials import SEARCH_SHARE
from ..search.variants import BATCHES, GRAPH_VARIANTS, VARIANTS, Variant
from ..sides import converter
from ..sides.original import Original
from ..sides.session import Session
from ..verifying import digests
from ..verifying.before import Edit, family_before
from ..verifying.regressions import hold_to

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


def run(runner: Runner, budget: Budget, job: RunFamilies) -> dict[str, FamilyResult]:
    results, texts, edit = {}, _inputs(job.plan), Edit(job.before, [])
    for name in job.names:
        if budget.spent(SEARCH_SHARE):
            break
        progress(f"Trying a small tokenizer: {name}")
        family = FAMILIES[name]
        setup = Setup("", {}, options=Options(with_detokenizer=family.decodes))
        session = Session(setup, runner, Original(build(family, texts)))
        session.compiles_at_once = False  # After a fix, most turn out not to need running.
        suite = Suite(
            inputs=[CalledWith({}, [Case((text,)) for text in texts])], variants=_variants(name), traces=False
        )
        result = _run_family(name, session, budget, suite, job.before.families[name] if job.before else None, edit)
        if not result.check.out_of_time:
            results[name] = result
        session.close()
    return results


def _variants(name: str) -> tuple[Variant, ...]:
    """The options reach only the end of a graph, so a family for each kind of end takes the whole table. The others
    take a row each, in turn."""
    if FAMILIES[name].takes_every_variant:
        return VARIANTS
    rows = [variant for variant in GRAPH_VARIANTS if variant is not BATCHES]
    return BATCHES, rows[list(FAMILIES).index(name) % len(rows)]


def _run_family(
    name: str, session: Session, budget: Budget, suite: Suite, before: FamilyBaseline | None, edit: Edit
) -> FamilyResult:
    converted = [each for each in suite.variants if not each.genai and (each.shape != "pair" or converter.can_pair())]
    benches = [session.bench(), *(session.bench(**variant.changes(session)) for variant in converted)]
    graphs, check = digests.of_graphs(bench.graphs for bench in benches), Check(f"small tokenizer: {name}")
    if before and graphs == before.graphs and not edit.library_changed:
        check.not_run = "its graphs and the library are as before"
        return FamilyResult(before, check, was_run=False)
    now = record(session, budget, suite)
    for each in now.trials.ledger.checks():
        check.inputs += each.inputs
        check.failures += each.failures
        check.out_of_time |= each.out_of_time
    result = FamilyResult(FamilyBaseline(graphs, _runs_through(session), now.run), check, was_run=True)
    if before:
        held = hold_to(family_before(before), now, before.signatures, edit.holds)
        result.regressions, result.gaps = held.regressions + held.suspects, held.gaps
    return result


def _runs_through(session: Session) -> dict[str, list[str]]:
    graphs, stages = session.bench().graphs, session.original.stages
    assert stages
    served: dict[str, set[str]] = defaultdict(set)
    for step in graphs.provenance.steps:
        types = {each.type for each in stages.with_keys(step.hf_steps)}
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
