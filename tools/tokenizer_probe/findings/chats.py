"""What is said about a model's chat template, apart from its faults."""

from __future__ import annotations

from collections.abc import Iterator

from ..bench.session import Session
from ..records import Case, Plan
from ..search.chats import refusal, why_no_chats
from ..search.checker import mentions_genai
from ..support.wording import clip, first_few
from ..templates.requests import SAMPLES, Shape, chat_in

_FILLED_IN: tuple[Shape, ...] = ("plain text", "system turns", "tools", "tool calls", "tool results", "text arguments")


def first_lines(session: Session, plan: Plan) -> Iterator[str]:
    """What decides whether the model can chat at all."""
    template = session.template
    if not template.source and (session.folder.generates or mentions_genai(plan) or plan.chats):
        yield (
            "This model has no chat template, so the original cannot render a chat. Unless the export brings a "
            "template, GenAI and the Model Server take only finished prompts."
        )
    if template.is_the_processors and not getattr(session.original.tokenizer, "chat_template", None):
        yield "The chat template is only in the processor's chat_template.json, which convert_tokenizer does not read."
    if template.source and (words := refusal(session)):
        yield (
            f"The chat template refuses a plain turn, which is what GenAI's pipelines pass ({clip(words, 200)}). Pass "
            "`chats` in the form that it asks for."
        )


def fill_in_notes(session: Session, plan: Plan) -> Iterator[str]:
    """Where the template takes no such chat, and GenAI makes up a prompt for it."""
    if why_no_chats(session):
        return
    bench = session.chat_bench()
    shapes = [shape for shape in _FILLED_IN if shape in bench.model.lacking]
    chats = [SAMPLES[shape][0] for shape in shapes]
    results = zip(shapes, chats, bench.genai(chats), strict=True)
    filled = [shape for shape, chat, ours in results if isinstance(ours, str) and ours != bench.prompt(chat)]
    if filled:
        yield (
            f"The template does not take {first_few(filled, len(filled))}. GenAI rewrites a chat that has them, so "
            "its prompt is not transformers', and may be in a form that the model was not trained on."
        )
    given = [chat_in(Case((text,))) for text in plan.chats]
    if changed := sum(each.chat != chat for each, chat in zip(bench.compare(given), given, strict=True)):
        yield f"GenAI rewrites {changed} of your chats in that way. They were compared without those parts."
