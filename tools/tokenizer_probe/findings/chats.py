"""What is said about a model's chat template, apart from its faults."""

from __future__ import annotations

from collections.abc import Iterator

from ..bench.session import Session
from ..exports import TEMPLATE_FILE
from ..records import Note, Plan
from ..search.chats import refusal, why_no_chats
from ..search.checker import mentions_genai
from ..support.wording import clip, first_few
from ..templates.requests import SAMPLES, Shape

_FILLED_IN: tuple[Shape, ...] = ("plain text", "system turns", "tools", "tool calls", "tool results", "text arguments")


def first_lines(session: Session, plan: Plan) -> Iterator[Note]:
    """What decides whether the model can chat at all."""
    template = session.template
    if not template.source and (session.intent.generates or mentions_genai(plan) or plan.chats):
        yield (
            Note.grave(
                "This model has no chat template, so the original cannot render a chat. Unless the export brings a "
                "template, GenAI and the Model Server take only finished prompts."
            )
        )
    if template.is_the_processors and not getattr(session.original.tokenizer, "chat_template", None):
        yield Note.grave(
            "The chat template is only in the processor's chat_template.json, which convert_tokenizer does not read."
        )
    if template.source and (words := refusal(session)):
        yield (
            Note.grave(
                f"The chat template refuses a plain turn, which is what GenAI's pipelines pass ({clip(words, 200)}). "
                "Pass `chats` in the form that it asks for."
            )
        )


def own_template_note(session: Session) -> Iterator[Note]:
    """For a template file that is neither the model's nor the one in the graphs."""
    templates = session.export.templates if session.export else {}
    source = session.template.source
    others = [templates.get("graphs"), *(source.values() if isinstance(source, dict) else [source])]
    if session.server_renders_chats and source:  # Then its prompts are checked.
        return
    hint = "; `runtime=server` checks them" if source else ""
    if "file" in templates and templates["file"].splitlines() not in [each.splitlines() for each in others if each]:
        yield (
            Note.grave(
                f"The export's {TEMPLATE_FILE} is not the model's template, nor the one in its graphs. The Model "
                f"Server uses that file, so its prompts were not checked{hint}. If you did not put it there on "
                "purpose, delete it."
            )
        )


def fill_in_notes(session: Session) -> Iterator[Note]:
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
            Note.info(
                f"The template does not take {first_few(filled, len(filled))}. GenAI rewrites a chat that has them, so "
                "its prompt is not transformers', and may be in a form that the model was not trained on."
            )
        )
