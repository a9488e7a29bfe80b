"""The Model Server picks its tool and reasoning parsers by strings in a template's source. A rewrite keeps them."""

from __future__ import annotations

import re

from ..engine.server_calls import REASONING_MARKS, TOOL_PARSERS, server_jinja

_MARKS = (*dict.fromkeys(mark for _, *marks in TOOL_PARSERS for mark in marks), *REASONING_MARKS)
# The marks that are code, each with another way to write it.
_RESPELLED = {"content.split('</think>')": 'content.split("</think>")', "message.thinking": "message['thinking']"}


def marks_in(template: str) -> list[str]:
    return [mark for mark in _MARKS if mark in template]


def with_marks_of(original: str, template: str) -> str:
    """A mark that was lost goes in a comment, and one that was added is written in two pieces.

    >>> with_marks_of("{{ message.thinking }}", "<think>{{ '[ARGS]' }}")
    "{# For the Model Server: message.thinking #}\\n<{##}think>{{ ('[' + 'ARGS]') }}"
    """
    for mark in marks_in(template):
        if mark not in original:
            template = _hidden(mark, template)
    lost = [mark for mark in marks_in(original) if mark not in template]
    return f"{{# For the Model Server: {' '.join(lost)} #}}\n{template}" if lost else template


def _hidden(mark: str, template: str) -> str:
    if mark in _RESPELLED:
        return re.sub(rf"{re.escape(mark)}(?!\w)", _RESPELLED[mark], template)
    parts, done, position = [], 0, 0
    for _, kind, text in server_jinja().lex(template):
        start = template.index(text, position)
        position = start + len(text)
        joint = {"data": "{##}", "comment": " ", "string": f"{text[:1]} + {text[:1]}"}.get(kind)
        if joint and mark in text:
            split = text.replace(mark, mark[0] + joint + mark[1:])
            parts += [template[done:start], f"({split})" if kind == "string" else split]
            done = position
    return "".join([*parts, template[done:]])
