"""Rewrites a template so that GenAI renders it as transformers renders the original."""

from __future__ import annotations

from collections.abc import Sequence

from .experiments import Experiments
from .requests import Chat
from .rewriting import Edit

# Each costs a dozen experiments.
_MOST_UNCURED = 4


def as_one(source: str | dict[str, str]) -> str:
    """GenAI takes only the default one of several templates, so that one has to choose as transformers does."""
    if isinstance(source, str):
        return source
    missing = "{{ raise_exception('This model has no default chat template.') }}"
    default, for_tools = (source.get(name, missing).removesuffix("\n") for name in ("default", "tool_use"))
    return f"{{% if tools %}}\n{for_tools}{{% else %}}\n{default}{{% endif %}}" if "tool_use" in source else default


def edits_for(experiments: Experiments, prompts: Sequence[tuple[Chat, str]], edits: list[Edit]) -> list[Edit]:
    """`edits`, and whatever else GenAI needs to give each chat its prompt."""

    def wrong(tried: list[Edit]) -> set[int]:
        actual = experiments.sides.genai([chat for chat, _ in prompts], experiments.source(tried))
        return {place for place, (_, expected) in enumerate(prompts) if actual[place] != expected}

    left, uncured = wrong(edits), 0
    for place, (chat, expected) in enumerate(prompts):
        if place in left and uncured < _MOST_UNCURED:
            cures = experiments.cures(chat, experiments.best_edits(chat, expected, edits), kept=edits)
            more = edits + [edit for cure in cures for edit in cure]
            after = wrong(more) if cures else left
            uncured += place in after
            if after <= left:
                edits, left = more, after
    return edits
