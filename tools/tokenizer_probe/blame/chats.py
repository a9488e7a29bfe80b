"""Explains a chat that GenAI renders otherwise: either it uses another template, or it misreads this one."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from ..bench.chat import ChatBench
from ..bench.observation import Observation
from ..bench.session import Session
from ..engine.ops import Failure
from ..records import Location
from ..runtimes.base import PROMPT
from ..templates.requests import Chat, Construct, Rendered, Shape, UnreadableTemplate, as_case, chat_in, without
from . import kinds
from .fault import Fault, Proof, Site, prove
from .tracer import Tracer

if TYPE_CHECKING:
    from ..templates.experiments import Experiments


def special_tokens(bench: ChatBench) -> dict[str, str]:
    """Those that transformers gives a template."""
    return {name: token for name, token in bench.original.tokenizer.special_tokens_map.items() if type(token) is str}


def experiments_on(session: Session, bench: ChatBench, template: str) -> Experiments:
    from ..templates.experiments import Experiments  # It needs jinja2.

    tokens = special_tokens(bench)
    key = ("chat experiments", template, bench.graphs)
    return session.remember(key, lambda: Experiments(bench, template, bench.model.lacking, tokens))


def explain_chat(tracer: Tracer, seen: Observation) -> list[Fault]:
    bench = tracer.bench
    assert isinstance(bench, ChatBench)
    chat, expected, actual = bench.compare([chat_in(seen.case)])[0]
    picked, own = bench.picked(), bench.model.chosen_for(chat)
    if isinstance(picked, Failure):
        kind = kinds.GenaiCannotLoad(picked, tracer.session.genai.version)
        return [_fault(tracer, "genai", kind, ("loading",), expected, picked, None)]
    if not isinstance(expected, str) or not own or expected == actual:
        return []
    if faults := _filled_in(tracer, seen, chat):
        return faults
    if picked[0] and bench.prompt(chat, picked[0]) == expected and picked[0] == picked[1]:
        return _constructs(tracer, picked[0], chat, expected, actual)
    # GenAI replaces a template that it knows even when it is given it, but not once it has a comment more.
    disguised = "{##}" + own if picked[1] == own else own
    (with_own,) = bench.genai([chat], disguised)
    faults = _constructs(tracer, disguised, chat, expected, with_own) if with_own != expected else []
    if with_own == actual:
        return faults
    proof = prove("template_given", actual, with_own)
    return [_fault(tracer, *_why_another(bench, *picked[:2]), expected, actual, proof), *faults]


def _filled_in(tracer: Tracer, seen: Observation, chat: Chat) -> list[Fault]:
    """Empty unless the chat has a part that GenAI rewrites. Any other fault is looked for without those parts."""
    bench = tracer.bench
    assert isinstance(bench, ChatBench) and seen.encoding
    lacking: frozenset[Shape] = bench.model.lacking | {"empty tools"}

    def observed(dropped: frozenset[Shape]) -> Observation:
        less = without(chat, dropped)
        return bench.check(as_case(less)) if less["messages"] else seen

    lesser = observed(lacking) if without(chat, lacking) != chat else seen
    if lesser is seen or lesser.original_failure:
        return []
    if lesser.differs:
        return explain_chat(tracer, lesser)
    (expected,), actual = seen.encoding.values(PROMPT)
    actual = actual if isinstance(actual, Failure) else actual[0]
    faults = []
    for shape in sorted(lacking):
        if proof := prove("part_left_out", observed(lacking - {shape}).differs, lesser.differs):
            faults.append(
                _fault(tracer, "genai", kinds.ChatFilledIn(shape), ("filled in", shape), expected, actual, proof)
            )
    return faults


def _why_another(bench: ChatBench, used: str, stored: str) -> tuple[Location, kinds.Kind, tuple[object, ...]]:
    assert bench.graphs.encoder
    source, how = bench.model.source, ""
    if not used and bench.model.is_the_processors:
        how = "missing"
    elif used == bench.graphs.encoder.rt_info.get("simplified_chat_template"):
        how = "simplified"
    elif used != stored:
        how = "remapped"
    elif isinstance(source, dict) and (not used or used in source.values()):
        how = "named"
    if not how:
        return "export", kinds.StoredSettingIsOld("chat_template"), ("stored", "chat_template")
    return "genai" if how in ("remapped", "named") else "export", kinds.OtherTemplate(how), ("template", how)


def _constructs(tracer: Tracer, template: str, chat: Chat, expected: str, actual: Rendered) -> list[Fault]:
    bench = tracer.bench
    assert isinstance(bench, ChatBench)

    try:
        experiments = experiments_on(tracer.session, bench, template)
        experiments.watch(bench.failing)
        found = experiments.constructs(chat, expected)
    except UnreadableTemplate:  # That hides the construct, and not the difference.
        found = []
    faults = [_construct_fault(tracer, *each, expected) for each in found]
    return faults or [_fault(tracer, "genai", kinds.GenaiDiffers("chat"), ("chat",), expected, actual, None)]


def construct_again(tracer: Tracer, fault: Fault, given: Chat) -> Fault | None:
    """The same fault on another chat. It needs no new search, only the two versions of the template."""
    bench, kind = tracer.bench, fault.kind
    assert isinstance(bench, ChatBench) and isinstance(kind, kinds.TemplateConstruct)
    construct, (chat, expected, actual) = kind.construct, bench.compare([given])[0]
    if not isinstance(expected, str) or expected == actual:
        return None
    (uncured,) = bench.genai([chat], construct.uncured)
    cured = bench.genai([chat], construct.cured)[0] if construct.cured else expected
    again = _construct_fault(tracer, construct, uncured, cured, expected)
    return again if again.proof and again.symptom == fault.symptom else None


def _construct_fault(tracer: Tracer, construct: Construct, uncured: Rendered, cured: Rendered, expected: str) -> Fault:
    """`uncured` is GenAI's result with every other construct rewritten, and `cured` with this one too."""
    proof = prove("construct_rewritten" if construct.cured else "template_reduced", uncured, cured)
    kind = kinds.TemplateConstruct(construct)
    return _fault(tracer, "genai", kind, ("construct", construct.name), expected, uncured, proof)


def _fault(
    tracer: Tracer, layer: Location, kind: kinds.Kind, identity: Any, expected: Any, actual: Any, proof: Proof | None
) -> Fault:
    fault = tracer.fault((layer, "conversion"), kind, Site(), identity, (expected, actual), proof)
    return dataclasses.replace(fault, symptom="exception") if isinstance(actual, Failure) else fault
