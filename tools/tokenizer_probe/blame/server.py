"""Explains what only the Model Server shows: in a chat, in a reranker's pair, or in the files that it parses."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..bench.observation import Observation
from ..bench.server import ServerChatBench, ServerPairBench
from ..bench.session import Session
from ..engine.ops import Failure
from ..engine.server_calls import framed_pair, request_steps, settings_in
from ..exports import Export
from ..records import Case, Stage
from ..runtimes.server import frame_of, loaded
from ..templates.requests import Chat, Rendered, UnreadableTemplate, chat_in, without
from ..templates.served import syntax_error
from . import kinds
from .chats import special_tokens
from .elsewhere import Explain
from .fault import Fault, Ids, Proof, Site, prove
from .tracer import Tracer

if TYPE_CHECKING:
    from ..templates.serving import ServerExperiments

_PAIR = ("a", "b")


def explain_server(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    bench = tracer.bench
    if isinstance(bench, ServerChatBench):
        return _explain_chat(tracer, bench, chat_in(seen.case))
    return _explain_pair(tracer, seen, explain)


def server_experiments(session: Session, bench: ServerChatBench, template: str) -> ServerExperiments:
    from ..templates.serving import ServerExperiments  # It needs jinja2.

    key, tokens = ("server experiments", template, bench.graphs), special_tokens(bench)
    return session.remember(key, lambda: ServerExperiments(bench.genai, template, bench.model.lacking, tokens))


def _explain_chat(tracer: Tracer, bench: ServerChatBench, chat: Chat) -> list[Fault]:
    _, expected, actual = bench.compare([chat])[0]
    if not isinstance(expected, str) or expected == actual:
        return []
    if faults := _not_loaded(tracer, bench, chat, expected, actual):
        return faults
    # What is left is looked for in the request as the template gets it.
    for step, stepped in request_steps(chat, bench.analysed):
        # That a template takes no string is the template's gap, which a rule mends.
        passed = without(stepped, bench.model.lacking & {"plain text", "typed parts"})
        after = bench.prompt(passed)
        if proof := prove("request_prepared", after, expected):
            kind = kinds.ServerChangesRequest(step)
            faults.append(_fault(tracer, kind, ("request", step), expected, actual, proof))
        if not isinstance(after, str):
            return faults
        chat, expected = passed, after
    return faults if expected == actual else faults + _in_the_template(tracer, bench, chat, expected, actual)


def _not_loaded(tracer: Tracer, bench: ServerChatBench, chat: Chat, expected: str, actual: Rendered) -> list[Fault]:
    found = loaded(bench.graphs)
    if not bench.has_files:
        return []
    if found.failure and (faults := [each for each in _unparsed(tracer) if "tokenizer_config.json" in each.identity]):
        return faults
    errors = [f"{where}, {error}" for where, source in found.templates if (error := syntax_error(source))]
    if not found.failure and not errors:
        return []
    proof = prove("server_given_template", actual, bench.genai([chat], bench.model.chosen_for(chat))[0])
    kind = kinds.ServerLoadsNoTemplate(found.failure.message if found.failure else errors[0])
    return [_fault(tracer, kind, ("no template",), expected, actual, proof)]


def _in_the_template(
    tracer: Tracer, bench: ServerChatBench, chat: Chat, expected: str, actual: Rendered
) -> list[Fault]:
    used = bench.used_for(chat)
    assert used
    where, template = used
    if not template or bench.prompt(chat, template) != expected:
        proof = prove("server_given_template", actual, bench.genai([chat], bench.model.chosen_for(chat))[0])
        return [_fault(tracer, kinds.ServerTakesOtherTemplate(where), ("template", where), expected, actual, proof)]
    try:
        found = server_experiments(tracer.session, bench, template).constructs(chat, expected)
    except UnreadableTemplate:  # That hides the construct, and not the difference.
        found = []
    faults = []
    for construct, uncured in found:
        kind, proof = kinds.ServerConstruct(construct), prove("server_construct_rewritten", uncured, expected)
        faults.append(_fault(tracer, kind, ("construct", construct.name), expected, uncured, proof))
    return faults or [_fault(tracer, kinds.ServerDiffers("chat"), ("chat",), expected, actual, None)]


def _explain_pair(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    """The server encodes each text alone, so a fault of the graphs or of GenAI shows without it."""
    session, faults = tracer.session, list(_frame(tracer))
    frame = frame_of(tracer.bench.graphs)
    for text in seen.case.texts if frame else ["".join(seen.case.texts)]:
        for bench in (session.bench(), session.bench(runtime="genai")):
            alone = dataclasses.replace(bench.check(Case((text,))), decoding=None)
            if alone.differs:
                faults += explain(bench, alone)
                break
    assert seen.encoding
    _, expected, actual = seen.encoding.first_values()
    if isinstance(frame, dict) and not faults:  # Nothing else lies between the texts' ids and the pair's.
        proof = prove("pair_joined", actual, expected) if frame["pad"] in _ids(session, seen.case.texts[1]) else None
        faults.append(_fault(tracer, kinds.ServerJoinsPair("padding"), ("pair", "padding"), expected, actual, proof))
    return faults or [_fault(tracer, kinds.ServerDiffers("pair"), ("pair",), expected, actual, None)]


def _ids(session: Session, text: str) -> list[int]:
    options = dataclasses.replace(session.options, add_special_tokens=False, truncation=False, use_max_padding=False)
    (encoded,) = session.original.encode_each([text], options)
    return [] if isinstance(encoded, Failure) else encoded["input_ids"][0]


def blame_server_folder(tracer: Tracer) -> list[Fault]:
    session = tracer.session
    if session.intent.runtime != "server":
        return []
    return [*_unparsed(tracer), *(_frame(tracer) if session.intent.takes_pairs else ())]


def unparsed_files(export: Export, takes_pairs: bool) -> dict[str, str]:
    """The error of each file that only the server refuses. Its Python reads one of them for chats, and takes NaN."""
    errors = {}
    for name in ("config.json", "tokenizer_config.json", "1_Pooling/config.json"):
        try:
            settings_in(export.folder / name, takes_nan=name == "tokenizer_config.json" and not takes_pairs)
        except ValueError as error:
            if name not in export.unreadable:
                errors[name] = str(error)
    return errors


def _unparsed(tracer: Tracer) -> Iterator[Fault]:
    session = tracer.session
    for name, error in unparsed_files(session.export, session.intent.takes_pairs).items() if session.export else ():
        kind, proof = kinds.ServerCannotParse(name, error), prove("file_parsed", error, None)
        yield _fault(tracer, kind, ("unparsed", name), "a file that parses", error, proof)


def _frame(tracer: Tracer) -> Iterator[Fault]:
    """The original's own ids are joined in the server's way, so no fault of the graphs can show here."""
    session, config = tracer.session, tracer.session.file("config.json")
    bench = session.bench(runtime="server", pair=True)
    assert isinstance(bench, ServerPairBench)
    if not config or not bench.graphs.encoder:
        return
    frame, right = frame_of(bench.graphs, config.parent), bench.expected(Case(_PAIR))
    if isinstance(right, Failure) or isinstance(frame, Failure):
        return
    (expected,) = right["input_ids"]
    query, document = (_ids(session, text) for text in _PAIR)
    # An id that no token has keeps the document whole.
    joined = framed_pair(frame | {"pad": -1}, query, document) if frame else _ids(session, "".join(_PAIR))
    if proof := prove("pair_joined", joined, expected):
        yield _fault(tracer, kinds.ServerJoinsPair("frame"), ("pair", "frame"), Ids(expected), Ids(joined), proof)
    (types,) = right.get("token_type_ids", [[]])
    if proof := prove("pair_joined", [0] * len(types), types):
        yield _fault(tracer, kinds.ServerJoinsPair("type-ids"), ("pair", "types"), types, [0] * len(types), proof)


def _fault(tracer: Tracer, kind: kinds.Kind, identity: Any, expected: Any, actual: Any, proof: Proof | None) -> Fault:
    stage: Stage = "post_processing" if identity[0] == "pair" else "conversion"
    symptom: Any = "exception" if isinstance(actual, Failure) else "mismatch"
    return tracer.fault(("server", stage), kind, Site(), identity, (expected, actual), proof, symptom)
