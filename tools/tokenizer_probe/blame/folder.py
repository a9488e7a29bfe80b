"""Faults that no input shows. They lie in what an export stores for GenAI, and in the files around its graphs."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..bench.chat import render
from ..bench.folder import GENERATION_FILE, padding_side_of
from ..bench.saved import built_by_genai, stored_settings
from ..bench.session import Session
from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..original import attempt
from ..original.loading import processor_template
from ..records import Location
from ..runtimes.genai_calls import stop_ids
from ..templates.requests import turn, typed
from . import kinds
from .exports import flag_differs, in_effect
from .fault import Fault, Site, prove
from .mended_template import blame_mended_template
from .tracer import Tracer

_ANSWER = "Seventeen"


def blame_folder(tracer: Tracer) -> list[Fault]:
    """With no export, those that any export of this model would have."""
    faults = [*_ids_elsewhere(tracer), *_stop_ids(tracer)]
    if tracer.session.export:
        faults += [*_stored_settings(tracer), *_padding_side(tracer), *_detokenizer(tracer)]
        faults += blame_mended_template(tracer)
    return faults


def _fresh(tracer: Tracer, **changes: Any) -> Graphs:
    session = tracer.session
    return session.converted(dataclasses.replace(session.as_exported(tracer.bench.options), **changes)).graphs


def _stored_settings(tracer: Tracer) -> Iterator[Fault]:
    """What the export stores that is not the model's any more, and that a fresh conversion gets right."""
    session, encoder = tracer.session, tracer.bench.graphs.encoder
    assert encoder
    genai = built_by_genai(tracer.bench.graphs)
    for key, right in stored_settings(session.original, session.setup, encoder.rt_info.get("chat_template")).items():
        stored, name = encoder.rt_info.get(key), key.partition(".")[0]
        # A GGUF file need not name the padding token, and GenAI edits its template.
        if stored in right or (genai and name in ("pad_token_id", "chat_template")):
            continue
        fresh = _fresh(tracer).encoder
        now = fresh.rt_info.get(key) if fresh else None
        # An export from before such settings were stored is not wrong for lacking them.
        if stored is None and (now is None or not session.recorded):
            continue
        # The converter does not read a processor's template, so then exporting with it again is no tried cure.
        proof = prove("fresh_conversion", stored, now) if now in right else None
        if proof or name == "chat_template":
            kind = kinds.BuiltFromGguf(genai, "settings") if genai else kinds.StoredSettingIsOld(name)
            yield tracer.fault(
                ("export", "conversion"), kind, Site(), ("stored", name), (right[0], stored or ""), proof
            )


def _padding_side(tracer: Tracer) -> Iterator[Fault]:
    side, intended = padding_side_of(tracer.bench.graphs), in_effect(tracer, "padding_side")
    # If the export is of the other class, slow or fast, its inputs show that as the cause.
    other = tracer.session.other_class() if side != intended and not tracer.bench.options.padding_side else None
    if side and side != intended and not (other and other.tokenizer.padding_side == side):
        fresh = _fresh(tracer)
        now = padding_side_of(fresh) if fresh.encoder else None
        kind = flag_differs(tracer, "padding_side", side, cures=now == intended)
        proof = prove("fresh_conversion", side, now) if now else None
        yield tracer.fault(("usage", "post_processing"), kind, Site(), ("padding_side",), (intended, side), proof)


def _detokenizer(tracer: Tracer) -> Iterator[Fault]:
    folder = tracer.session.folder
    if folder.models and folder.generates and tracer.bench.options.with_detokenizer and not tracer.bench.graphs.decoder:
        proof = prove("fresh_conversion", False, bool(_fresh(tracer, with_detokenizer=True).decoder))
        values = ("a detokenizer", "none")
        yield tracer.fault(("export", "decoding"), kinds.DetokenizerMissing(), Site(), ("missing",), values, proof)


def _ids_elsewhere(tracer: Tracer) -> Iterator[Fault]:
    if found := getattr(tracer.bench.original.tokenizer, "ids_elsewhere", None):
        file, piece, *ids = found
        kind, proof = kinds.IdsElsewhere(file, piece), prove("vocabularies_read", *ids)
        yield tracer.fault(("usage", "model"), kind, Site(), ("ids elsewhere",), tuple(ids), proof)


def _stop_ids(tracer: Tracer) -> Iterator[Fault]:
    session, encoder = tracer.session, tracer.bench.graphs.encoder
    folder = session.folder
    ends = session.remember("turn ends", lambda: _turn_ends(session)) if folder.generates is not False else []
    # GenAI reads no such file beside a GGUF.
    file = folder.file(GENERATION_FILE) if ends and not session.setup.is_gguf else None
    if not encoder or not ends or not (file or folder.models or session.setup.is_gguf):
        return
    (stops,) = session.runner.genai.call(str(Path(encoder.path).parent), stop_ids, [(file and str(file),)])
    where: Location = "original" if file and not folder.own(GENERATION_FILE) else "export"
    kind: kinds.Kind
    if isinstance(stops, Failure):
        kind = kinds.GenaiCannotLoad(stops)
    elif not set(ends) & set(stops):
        end = next((each for each in ends if each == session.original.tokenizer.eos_token_id), ends[0])
        kind = kinds.StopIdMissing(session.original.token(end), end, tuple(stops), file is not None)
    else:
        return
    yield tracer.fault(
        (where, "conversion"), kind, Site(), ("stop ids",), (ends, stops), prove("folder_loaded", stops, ends)
    )


def _turn_ends(session: Session) -> list[int]:
    """The first run of special tokens after the assistant's last words. Stopping on any of them ends the turn."""
    tokenizer = session.original.tokenizer
    template = None if getattr(tokenizer, "chat_template", None) else _other_template(session)
    added = attempt(lambda: dict(tokenizer.added_tokens_decoder))
    if isinstance(added, Failure) or not (template or getattr(tokenizer, "chat_template", None)):
        return []
    special = {index for index, token in added.items() if token.special}
    # Some templates write nothing after an answer, and the model ends it by opening the next turn.
    for turns, is_typed in itertools.product((2, 3), (False, True)):
        words = list(zip(("user", "assistant", "user"), ("How many?", _ANSWER, "Why?"), strict=True))[:turns]
        messages = [turn(role, typed(text) if is_typed else text) for role, text in words]
        prompt = render(session.original, {"messages": messages, "add_generation_prompt": False}, template)
        if isinstance(prompt, str) and _ANSWER in prompt:
            ids = tokenizer.encode(prompt.rpartition(_ANSWER)[2].partition("Why?")[0], add_special_tokens=False)
            markers = special if special.intersection(ids) else added
            runs = (list(run) for is_marker, run in itertools.groupby(ids, markers.__contains__) if is_marker)
            if ends := next(runs, None):
                return ends
    return []


def _other_template(session: Session) -> str | None:
    """That of a model whose tokenizer has none. Asking the hub for a processor's is worth it only if it generates."""
    encoder = session.export.encoder if session.export else None
    stored = encoder.rt_info.get("chat_template") if encoder else None
    return stored or (processor_template(session.setup) if session.folder.generates else None)
