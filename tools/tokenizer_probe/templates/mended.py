"""A template that `repair` wrote: how it is recognised, and how one that 0.2.0 wrote is brought up to date."""

from __future__ import annotations

import hashlib
import json

_HEADER = "{#- Rewritten for OpenVINO GenAI by tokenizer-diagnostics, from the template "
# GenAI gives every real chat a pad_token, if only an empty one, and gives none to the chats on which it tries a
# template. So nothing in a message can make this true.
IS_GENAIS_TRIAL = "none is not defined and pad_token is not defined and not add_generation_prompt"
_EVERY_ARGUMENT = "v | tojson(ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)"
_UPGRADES = {
    "messages | tojson if none is not defined and messages": f"messages | tojson if {IS_GENAIS_TRIAL} and messages",
    f"{{{{- {_EVERY_ARGUMENT} -}}}}": (
        f"{{{{- {_EVERY_ARGUMENT} if ensure_ascii or separators or sort_keys else v | tojson(indent=indent) -}}}}"
    ),
}


def mark_of(source: str | dict[str, str]) -> str:
    """How a template that `repair` made from this one opens."""
    digest = hashlib.sha256(json.dumps(source, sort_keys=True).encode()).hexdigest()[:16]
    return f"{_HEADER}{digest}."


def is_mended(template: str) -> bool:
    return _HEADER in template


def is_mended_for_the_server(template: str) -> bool:
    """By the rules that its opening comment lists."""
    return "server-" in template.partition(_HEADER)[2].partition("#}")[0]


def upgraded(template: str) -> str:
    """Only our own lines change, so whatever its owner has edited since is kept."""
    if is_mended(template):
        for old, new in _UPGRADES.items():
            template = template.replace(old, new)
    return template
