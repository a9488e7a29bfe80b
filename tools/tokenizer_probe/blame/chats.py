"""Explains a chat that GenAI renders otherwise: either it uses another template, or it misreads this one."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from ..bench.chat import ChatBench
from ..bench.observation import Observation
from ..bench.session import Session
from ..engine.ops import Failure
from ..original import attempt
from ..records import Location
from ..templates.requests import Chat, Construct, Rendered, chat_in
from . import kinds
from .fault import Fault, Proof, Site, prove
from .tracer import Tracer

if TYPE_CHECKING:
    from ..templates.experiments import Experiments


def experiments_on(session: Session, bench: ChatBench, template: str) -> Experiments:
    from ..templates.experiments import Experiments  # It needs jinja2.

    tokens = {name: token for name, token in bench.original.tokenizer.special_tokens_map.items() if type(token) is str}
    key = ("chat experiments", template, bench.graphs)
    return session.remember(key, lambda: Experiments(bench, template, bench.model.lacking, tokens))


def explain_chat(tracer: Tracer, seen: Observation) -> list[Fault]:
    bench = tracer.bench
    assert isinstance(bench, ChatBench)
    chat, expected, actual = bench.compare([chat_in(seen.case, bench.options)])[0]
    picked, own = bench.picked(), bench.model.chosen_for(chat)
    if isinstance(picked, Failure):
        return [_fault(tracer, "genai", kinds.GenaiCannotLoad(picked), ("loading",), expected, picked, None)]
    if not isinstance(expected, str) or not own or expected == actual:
        return []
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

    def look() -> list[Fault]:
        experiments = experiments_on(tracer.session, bench, template)
        experiments.watch(bench.failing)
        return [_construct_fault(tracer, *found, expected) for found in experiments.constructs(chat, expected)]

    # A template may use a part of Jinja that we cannot print. That hides the construct, and not the difference.
    faults = attempt(look)
    if faults and not isinstance(faults, Failure):
        return faults
    proof = prove("template_rendered", actual, expected)
    return [_fault(tracer, "genai", kinds.GenaiDiffers("chat"), ("chat",), expected, actual, proof)]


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
