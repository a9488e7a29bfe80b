"""Tries a template that `repair` wrote for harm that the original did not do."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..bench.chat import ChatBench
from ..engine.ops import Failure
from ..exports import TEMPLATE_FILE
from ..runtimes.server import loaded
from ..templates.mended import is_mended, upgraded
from ..templates.requests import SAMPLES, TIMETABLE, Chat, turn, without
from ..templates.served import served_prompt
from . import kinds
from .fault import Fault, Site, prove
from .tracer import Tracer

# The marks of the chats on which GenAI tries a template, as an end user could type them.
_MARKS = 'test_tool1 argument_needle <System Needle> "<User Needle>'


def blame_mended_template(tracer: Tracer) -> Iterator[Fault]:
    session = tracer.session
    templates = session.export.templates if session.export else {}
    # The Model Server takes the file if there is one, with either engine.
    for source, template in templates.items():
        where = TEMPLATE_FILE if source == "file" else "the graphs"
        if not is_mended(template):
            continue
        yield from _switched_off(tracer, session.chat_bench(), where, template)
        if source == "file" or "file" not in templates:
            yield from _raises_in_the_server(tracer, session.chat_bench(), where, template)


def _switched_off(tracer: Tracer, bench: ChatBench, where: str, template: str) -> Iterator[Fault]:
    """Two chats that differ in one word should have prompts that differ in that word."""
    chat: Chat = without({"messages": [turn("user", _MARKS)], "tools": [TIMETABLE]}, bench.model.lacking)
    twin = json.loads(json.dumps(chat).replace("Needle", "Noodle"))
    actual, of_twin = bench.genai([chat, twin], template)
    if isinstance(of_twin, Failure):
        return
    expected = of_twin.replace("Noodle", "Needle")
    if proof := prove("word_changed", actual, expected):
        kind = kinds.MendedTemplateHarms("switched-off", where)
        yield tracer.fault(("export", "conversion"), kind, Site(), ("mended", kind.how), (expected, actual), proof)


def _raises_in_the_server(tracer: Tracer, bench: ChatBench, where: str, template: str) -> Iterator[Fault]:
    mended, tokens = upgraded(template), loaded(bench.graphs).tokens
    if mended == template:
        return
    for sample, _ in SAMPLES.values():
        chat = without(sample, bench.model.lacking)
        actual, expected = (served_prompt([each] * 2, tokens, chat) for each in (template, mended))
        if isinstance(actual, Failure) and isinstance(expected, str):
            kind, proof = kinds.MendedTemplateHarms("server", where), prove("template_upgraded", actual, expected)
            yield tracer.fault(("export", "conversion"), kind, Site(), ("mended", kind.how), (expected, actual), proof)
            return
