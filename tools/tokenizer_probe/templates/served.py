"""Renders a chat as the Model Server does. Its Jinja is not transformers': `tojson` takes only `indent`, and `tools` is
undefined unless it was sent. See src/llm/servable_initializer.cpp in openvinotoolkit/model_server."""

from __future__ import annotations

import functools
import json
from datetime import datetime
from typing import Any, NoReturn

from ..engine.chat_calls import parts_of
from ..engine.ops import Failure
from ..support.channel import running
from ..support.wording import error_text
from .requests import Chat, Rendered


def served_prompt(template: str, chat: Chat, tokenizer: Any) -> Rendered:
    messages, tools, cues, variables = parts_of(chat)
    given = {"messages": messages, "add_generation_prompt": cues}
    given |= {"bos_token": tokenizer.bos_token or "", "eos_token": tokenizer.eos_token or ""}
    if tools is not None:
        given["tools"] = tools
    with running("template"):
        try:
            return _compiled(template).render(given | variables)
        except MemoryError:
            raise
        except Exception as error:
            return Failure("exception", error_text(error))


def syntax_error(template: str) -> str | None:
    """Why the server could not load it, if it could not."""
    from jinja2 import TemplateSyntaxError

    with running("template"):
        try:
            _compiled(template)
        except TemplateSyntaxError as error:
            return f"line {error.lineno}: {error.message}"
    return None


@functools.lru_cache(4)
def _compiled(template: str) -> Any:
    from jinja2 import TemplateError, ext, sandbox

    class Generation(ext.Extension):
        """The tag with which a template marks the assistant's words. It changes no text."""

        tags = {"generation"}

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    jinja = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, Generation]
    )
    jinja.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    jinja.filters["from_json"] = json.loads
    jinja.globals["raise_exception"] = raise_exception
    jinja.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return jinja.from_string(template)
