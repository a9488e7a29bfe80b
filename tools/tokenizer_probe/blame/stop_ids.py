"""Whether generation stops where the chat template ends the assistant's turn."""

from __future__ import annotations

import itertools
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..bench.chat import render
from ..bench.session import Session
from ..engine.genai_calls import stop_ids
from ..engine.ops import Failure, Unsupported
from ..exports import GENERATION_FILE
from ..original import attempt
from ..original.loading import processor_template, read_json
from ..records import Location
from ..runtimes.genai import call_genai
from ..templates.requests import SAMPLES, turn, typed
from . import kinds
from .fault import Fault, Site, prove
from .pipelines import why_no_pipeline
from .tracer import Tracer

_ANSWER = "Seventeen"
# As in <|im_end|>, <end_of_turn> and <|eot_id|>, and unlike <|endoftext|>, <|end_of_text|> and </s>.
_END_OF_A_TURN = re.compile(r"(?i)turn|end\W*$|\beo[tm](\b|_)")
_ANY_TEMPLATE = "{{ messages[0].content }}"


def blame_stop_ids(tracer: Tracer) -> Iterator[Fault]:
    session, graphs = tracer.session, tracer.bench.graphs
    ends = _turn_ends(session) if session.intent.generates is not False else []
    # GenAI reads no such file beside a GGUF.
    file = session.file(GENERATION_FILE) if ends and not session.setup.is_gguf else None
    if not graphs.encoder or not ends or not (file or session.intent.has_model or session.setup.is_gguf):
        return
    stops = call_genai(graphs, stop_ids, file and str(file))
    is_listed = not isinstance(stops, Failure) and bool(set(ends) & set(stops))
    is_stopped = _pipeline_stops(session, ends)
    if is_listed and is_stopped is False:
        goes_on = kinds.PipelineDiffers(session.intent.pipeline or "", "stop")
        yield tracer.fault(("export", "conversion"), goes_on, Site(), ("stop ids",), (ends, stops), None)
    if is_stopped or is_listed or isinstance(stops, Unsupported):
        return
    is_the_exports = not file or (session.export and session.export.own(GENERATION_FILE))
    where: Location = "export" if is_the_exports else "original"
    kind: kinds.Kind
    if isinstance(stops, Failure):
        kind = kinds.GenaiCannotLoad(stops, session.genai.version, file=GENERATION_FILE)
        proof = prove("file_left_out", stops, call_genai(graphs, stop_ids, None))
    else:
        end = next((each for each in ends if each == session.original.tokenizer.eos_token_id), ends[0])
        kind = kinds.StopIdMissing(session.original.token(end), end, tuple(stops), file is not None)
        with tempfile.TemporaryDirectory() as folder:
            corrected = Path(folder, GENERATION_FILE)
            corrected.write_text(with_stop_id(file, kind), encoding="utf-8")
            stops_now = call_genai(graphs, stop_ids, str(corrected))
        proof = prove("stop_id_added", end in stops, not isinstance(stops_now, Failure) and end in stops_now)
    yield tracer.fault((where, "conversion"), kind, Site(), ("stop ids",), (ends, stops), proof)


def _pipeline_stops(session: Session, ends: list[int]) -> bool | None:
    """Whether it does when the model says one of these. None if it cannot be asked."""
    word = session.original.tokenizer.encode("a", add_special_tokens=False)[-1:]
    if session.intent.task != "generate" or not word or why_no_pipeline(session):
        return None
    bench = session.pipeline_bench()
    replies = bench.pipeline.call(bench.graphs, bench.options, [("stops_at", *word, end) for end in ends])
    return None if any(isinstance(reply, Failure) for reply in replies) else any(replies)


def blame_missing_template(tracer: Tracer) -> Iterator[Fault]:
    """A model that was not trained to chat stops only at the end of a text."""
    session, graphs = tracer.session, tracer.bench.graphs
    if session.intent.task != "generate" or session.template.source:
        return
    file = session.file(GENERATION_FILE)
    stops = call_genai(graphs, stop_ids, file and str(file))
    tokens = [] if isinstance(stops, Failure) else [session.original.token(index) for index in stops]
    if token := next(filter(_END_OF_A_TURN.search, tokens), None):
        chat = SAMPLES["plain text"][0]
        (as_it_is,), (with_one,) = (session.chat_bench().genai([chat], each) for each in (None, _ANY_TEMPLATE))
        if proof := prove("template_given", isinstance(as_it_is, Failure), isinstance(with_one, Failure)):
            values = ("a prompt", as_it_is)
            yield tracer.fault(
                ("export", "conversion"), kinds.TemplateMissing(token), Site(), ("no template",), values, proof
            )


def with_stop_id(file: Path | None, missing: kinds.StopIdMissing) -> str:
    """The text of a generation config that stops there too."""
    config = read_json(file) if file else {}
    # GenAI takes the first for the model's own end token, so their order is kept.
    listed = config.get("eos_token_id")
    config["eos_token_id"] = [*(listed if listed and isinstance(listed, list) else missing.stops), missing.index]
    return json.dumps(config, indent=2, ensure_ascii=False) + "\n"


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
    encoder = session.saved.encoder if session.saved else None
    stored = encoder.rt_info.get("chat_template") if encoder else None
    return stored or (processor_template(session.setup) if session.intent.generates else None)
