"""Checks one of the small tokenizers, before a fix or after it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .. import converter
from ..bench.session import Session
from ..bench.subject import Conversion
from ..converter import digests
from ..engine.ops import Failure
from ..engine.runner import Runner
from ..original import Original, attempt
from ..records import IN_CONVERTER, CalledWith, Case, Check, Finding, Options, Plan, Setup
from ..records.runs import PLAIN
from ..records.verification import CheckSubjects, FamilyBaseline, SmallTokenizer, SubjectResult, ToCheck, Variation
from ..search.attribution import TRACE_SHARE
from ..search.corpus import CORPUS, EACH_CATEGORY, sentences
from ..search.generators import at_the_ends
from ..search.runs import Suite
from ..search.trials import passable
from ..search.variants import BATCHES, EVERYTHING_AT_ONCE, PAIRS, VARIANTS
from ..small_tokenizers import FAMILIES, SPECIAL_TOKENS, build, variations
from ..support.channel import Budget
from ..support.sampling import spread
from . import check
from .result import result_of
from .saved_findings import left_in_variation
from .saved_graphs import check_earlier, keep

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
        # What word processors and bad decoding leave, and a code point that is not assigned.
        "a\uf0b7b\U000f0001c",
        "a\ufffdb",
        "a\u0378b",
    ),
    *(f"a{character}b" for character in EACH_CATEGORY),
)
_SPACED = tuple(at_the_ends("a", only_spaces=True))
_VARIANTS = {"all": VARIANTS, "some": (BATCHES, PAIRS, EVERYTHING_AT_ONCE), "batches": (BATCHES,)}
_LONGEST_TEXT, _MOST_PAIRED = 200, 12
_FOR_VARIATIONS = (*CORPUS["english"], *spread(CORPUS["multilingual"], 10), *_EDGES, *_SPACED)


def vary_steps(session: Session, findings: list[Finding]) -> dict[str, Variation]:
    stages = session.original.stages
    found: dict[str, Variation] = {}
    for finding in findings if stages else ():
        for name, variation in _variations_for(session, finding) if finding.location in IN_CONVERTER else ():
            alike = [each for key, each in found.items() if key.startswith(f"this model's {name}")]
            kept = next((each for each in alike if _without_findings(each) == variation), None)
            if not kept:
                # Two steps can be of one type.
                number = f" ({len(alike) + 1})" if alike else ""
                kept = found[f"this model's {name}{number}"] = variation
            kept.causes.append(finding.cause)
            kept.texts += [text for text in finding.texts[:1] if len(text) <= _LONGEST_TEXT]
            if _needs_another_call(finding) and finding.options not in kept.called_with:
                kept.called_with.append(finding.options)
    return found


def _without_findings(variation: Variation) -> Variation:
    return dataclasses.replace(variation, causes=[], texts=[], called_with=[])


def _needs_another_call(finding: Finding) -> bool:
    """A call that does not convert need not come to convert with every other setting."""
    is_of_the_graphs = finding.options.keys().isdisjoint({"runtime", "compress_to_fp16"})
    return bool(finding.options) and is_of_the_graphs and finding.symptom != "conversion_error"


def _variations_for(session: Session, finding: Finding) -> Iterator[tuple[str, Variation]]:
    stages = session.original.stages
    assert stages
    types = (finding.hf_type or "").split("+")
    steps = [step for its in stages.steps.values() for step in its if step.stage == finding.stage]
    # A character map is too large to copy, and has no settings.
    configs: list[tuple[str, dict[str, Any]]] = [
        (step.section, step.config) for step in steps if step.type in types and step.type != "Precompiled"
    ]
    shown = [token for content, token in stages.added.items() if content in "".join(finding.texts)]
    if finding.stage == "model" and finding.location == "python" and shown:
        yield from variations.under_each_model("added_token", {"type": "AddedToken", **shown[0].__getstate__()}).items()
    if finding.stage == "special_tokens":
        configs = [("added_token", {"type": "AddedToken", **token.__getstate__()}) for token in shown[:1]]
        if any(one.content.startswith(other.content) for one, other in itertools.permutations(shown, 2)):
            yield from variations.of_rival_tokens().items()
    for section, config in configs:
        yield from variations.of_step(section, config, every_model=True).items()
    if finding.stage == "post_processing":
        yield from variations.of_templates().items()
    if finding.stage == "decoding":
        places = [step.index for step in steps if step.type in types]
        yield from _variations_of_decoding(session, finding, places).items()


def _variations_of_decoding(session: Session, finding: Finding, places: list[int]) -> dict[str, Variation]:
    stages = session.original.stages
    assert stages
    decoder = stages.backend.decoder
    model = {name: value for name, value in stages.steps["model"][0].config.items() if value is not None}
    asked = session.options.changed(finding.options).clean_up_tokenization_spaces
    cleans_up = session.original.tokenizer.clean_up_tokenization_spaces if asked is None else asked
    settings = json.loads(decoder.__getstate__()) if decoder else None
    found = variations.of_decoding(model, settings, bool(cleans_up))
    if not settings:
        return found | variations.without_a_decoder()
    chain = [step.config for step in stages.steps["decoder"]]
    for place in places if len(chain) > 1 else ():
        found |= variations.in_its_chain(model, chain, place)
    ids = finding.ids or [index for text in finding.texts for index in stages.backend.encode(text).ids]
    tokens = [*filter(None, map(stages.backend.id_to_token, ids))]
    found |= variations.with_other_markers(model, settings, tokens)
    if not cleans_up and _is_apart_from_cleanup(decoder, tokens):
        return {name: variations.without_the_rules(each) for name, each in found.items()}
    return found


def _is_apart_from_cleanup(decoder: Any, tokens: list[str]) -> bool:
    """Whether the decoder has that setting, and decodes these tokens alike with it and without."""
    if not hasattr(decoder, "cleanup") or not tokens:
        return False
    switched = copy.deepcopy(decoder)
    switched.cleanup = not decoder.cleanup
    return switched.decode(tokens) == decoder.decode(tokens)


def check_small(name: str, subject: ToCheck, runner: Runner, budget: Budget, job: CheckSubjects) -> SubjectResult:
    assert isinstance(subject.which, SmallTokenizer)
    variation, label = subject.which.variation, f"small tokenizer: {name}"
    family = variations.family_of(variation) if variation else FAMILIES[name]
    texts = _inputs_of(variation) if variation else _inputs(job.plan)
    tokenizer = attempt(lambda: build(family, texts))
    if isinstance(tokenizer, Failure):
        gaps = [f"The {label} can no longer be built ({tokenizer.message})."] if subject.graphs else []
        return SubjectResult(gaps=gaps)

    setup = Setup("", {}, options=Options(with_detokenizer=family.decodes))
    # After a fix, most turn out not to need running.
    conversion = Conversion(compiles_at_once=False, runs_in_place=True)
    session = Session.open(setup, runner, Original(tokenizer)).on(conversion=conversion)
    other_calls = variation.called_with if variation else []
    suite = Suite(
        inputs=[CalledWith(options, _cases_for(options, texts)) for options in ({}, *other_calls)],
        variants=() if variation else _VARIANTS[family.variants],
        is_timed=not variation,
        # A fix is told from an older fault of the same step by the causes in this record.
        traces=bool(variation and (variation.causes or variation.is_a_twin) and not subject.before),
        pins_the_defaults=True,
    )
    with contextlib.closing(session):
        record = FamilyBaseline(_digest_of_graphs(session, suite), _runs_through(session))
        if not subject.before:
            keep(session.conversions(), job.kept_graphs, record.graphs)
        elif not _needs_running(record, variation, subject):
            return SubjectResult(record=record, is_unchanged=True)
        checked = check(session, budget, suite, subject.before)
        result = result_of(checked)
        if subject.to_fix and variation and not checked.has_regressed:
            result.left = left_in_variation(subject.to_fix.findings, variation, checked)
        result.include(check_earlier(session, budget, suite, subject, job.kept_graphs, record.graphs))
    inputs, failures = sum(each.inputs for each in result.checked), sum(each.failures for each in result.checked)
    result.record, result.checked = record, [Check(label, inputs, failures)]
    result.out_of_time |= budget.spent(TRACE_SHARE)
    return result


def _needs_running(now: FamilyBaseline, variation: Variation | None, subject: ToCheck) -> bool:
    assert subject.before
    earlier, edit = subject.before.run, subject.before.edit
    was_right = earlier.is_whole and not earlier.differing() and not earlier.variant(PLAIN).lacks_a_graph
    # A fix that leaves its graphs as they were leaves its faults too.
    if variation and variation.causes and not was_right:
        return True
    if not edit or edit.library_changed:
        return True
    return subject.graphs != now.graphs if subject.graphs else any(map(edit.has, now.runs_through))


def _inputs_of(variation: Variation) -> list[str]:
    own = variations.texts_for(variation)
    # The rules must be among the commonest words, which alone become tokens.
    usual = () if variation.section == "rules" else _FOR_VARIATIONS
    shown = [frame.format(text) for text in variation.texts for frame in ("{}", "the{}cat")]
    return list(dict.fromkeys(map(passable, [*own, *usual, *shown])))


def _cases_for(options: dict[str, bool | int | str], texts: list[str]) -> list[Case]:
    if options.get("pair") or options.get("batch"):
        return PAIRS.cases(spread(texts, _MOST_PAIRED))
    return [Case((text,)) for text in texts]


def _digest_of_graphs(session: Session, suite: Suite) -> str:
    converted = [
        each for each in suite.variants if each.runtime == "graphs" and (each.shape != "pair" or converter.can_pair())
    ]
    calls = [*(given.options for given in suite.inputs), *(variant.changes(session) for variant in converted)]
    benches = [session.bench(**options) for options in calls]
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
