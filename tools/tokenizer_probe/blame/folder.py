"""Faults that no input shows. They lie in what an export stores for GenAI, and in the files around its graphs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..bench.folder import padding_side_of
from ..bench.saved import built_by_genai, stored_settings
from ..converter.conversion import Graphs
from ..engine import health
from ..engine.chat_calls import picked_template
from ..engine.ops import Failure, Unsupported
from ..exports import TEMPLATE_FILE, parse_settings
from ..original.loading import model_folder
from ..records import ENCODER_FILE, Case, Location
from ..runtimes.genai import call_genai
from ..templates.served import syntax_error
from . import kinds
from .exports import blame_flags, flag_differs, in_effect
from .fault import Fault, Site, prove
from .mended_template import blame_mended_template
from .pipelines import blame_starting
from .server import blame_server_folder
from .stop_ids import blame_missing_template, blame_stop_ids
from .tracer import Tracer


def blame_folder(tracer: Tracer) -> list[Fault]:
    """With no export, those that any export of this model would have."""
    return tracer.session.remember(("folder", tracer.bench.options), lambda: _examine(tracer))


def _examine(tracer: Tracer) -> list[Fault]:
    faults = list(_ids_elsewhere(tracer))
    if not tracer.session.saved:
        return [*faults, *blame_stop_ids(tracer), *blame_server_folder(tracer)]
    faults += _unreadable_files(tracer)
    # A file that does not parse is the better explanation of why GenAI stops.
    if not stops_genai(faults):
        faults += _loading(tracer)
    if not stops_genai(faults):
        faults += [*blame_starting(tracer), *blame_stop_ids(tracer), *blame_missing_template(tracer)]
        faults += [*blame_mended_template(tracer), *blame_server_folder(tracer)]
    return [*faults, *_stored_settings(tracer), *_padding_side(tracer), *_special_tokens(tracer), *_detokenizer(tracer)]


def stops_genai(faults: list[Fault]) -> bool:
    """Whether one of the folder's faults leaves nothing to ask GenAI."""
    return any(
        (isinstance(kind, kinds.FileUnreadable) and kind.file.endswith(".json"))
        or (isinstance(kind, kinds.GenaiCannotLoad) and not kind.file)
        for kind in (fault.kind for fault in faults)
    )


def _fresh(tracer: Tracer, **changes: Any) -> Graphs:
    session = tracer.session
    return session.converted(dataclasses.replace(session.as_exported(tracer.bench.options), **changes)).graphs


def _unreadable_files(tracer: Tracer) -> Iterator[Fault]:
    """The control is the model's own file of that name, or else an empty one."""
    export, theirs = tracer.session.export, model_folder(tracer.session.setup)
    if not export:
        return
    errors = dict(export.unreadable)
    if (
        "file" in export.templates
        and health.is_installed("jinja2")
        and (error := syntax_error(export.templates["file"]))
    ):
        errors[TEMPLATE_FILE] = error
    for name, error in errors.items():
        control = theirs / name if theirs and theirs != export.folder and name.endswith(".json") else None
        proof = prove("file_parsed", error, _parsing_error(control) if control and control.is_file() else None)
        kind, values = kinds.FileUnreadable(name, error), ("a file that parses", error)
        yield tracer.fault(("export", "conversion"), kind, Site(), ("unreadable", name), values, proof)


def _parsing_error(file: Path) -> str | None:
    try:
        parse_settings(file)
    except ValueError as error:
        return str(error)
    return None


def loading_failure(graphs: Graphs) -> Failure | None:
    reply = call_genai(graphs, picked_template)
    return reply if isinstance(reply, Failure) and not isinstance(reply, Unsupported) else None


def _loading(tracer: Tracer) -> Iterator[Fault]:
    session, graphs = tracer.session, tracer.bench.graphs
    assert graphs.encoder
    has_model = session.intent.has_model
    is_named_for_genai = Path(graphs.encoder.path).name == ENCODER_FILE and "i32" not in graphs.interface.values()
    if (is_named_for_genai or has_model) and (failure := loading_failure(graphs)):
        fresh = _fresh(tracer, **session.recorded)
        afresh = loading_failure(fresh) if fresh.encoder else failure
        if afresh and not has_model:  # GenAI takes no graphs with these flags, so they are for another use.
            return
        where: Location = "genai" if afresh else "export"
        made_by = session.export.made_by.get("openvino-tokenizers") if session.export else None
        kind = kinds.GenaiCannotLoad(failure, session.genai.version, made_by)
        proof = prove("fresh_conversion", True, afresh is not None)
        yield tracer.fault((where, "conversion"), kind, Site(), ("loading",), ("a tokenizer", failure), proof)


def _special_tokens(tracer: Tracer) -> Iterator[Fault]:
    """Those that the task needs, whatever the graph records."""
    session = tracer.session
    is_for_the_task = session.intent.add_special_tokens is not None and session.setup.options.add_special_tokens is None
    if is_for_the_task and not session.original.is_a_sketch:
        seen = tracer.bench.check(Case(("a",)))
        if seen.differs:
            faults, _ = blame_flags(tracer, seen)
            yield from (fault for fault in faults if fault.identity == ("add_special_tokens",))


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
    bench = tracer.bench
    if tracer.session.intent.task == "generate" and bench.options.with_detokenizer and not bench.graphs.decoder:
        proof = prove("fresh_conversion", False, bool(_fresh(tracer, with_detokenizer=True).decoder))
        values = ("a detokenizer", "none")
        yield tracer.fault(("export", "decoding"), kinds.DetokenizerMissing(), Site(), ("missing",), values, proof)


def _ids_elsewhere(tracer: Tracer) -> Iterator[Fault]:
    if found := getattr(tracer.bench.original.tokenizer, "ids_elsewhere", None):
        file, piece, *ids = found
        kind, proof = kinds.IdsElsewhere(file, piece), prove("vocabularies_read", *ids)
        yield tracer.fault(("usage", "model"), kind, Site(), ("ids elsewhere",), tuple(ids), proof)
