"""One rule for each construct that minja lacks or reads otherwise: an equal way to write it.

The rules are listed in rules.ini, and the macros that they call in helpers.jinja.
"""

from __future__ import annotations

import configparser
from dataclasses import dataclass
from pathlib import Path

from . import rewrites
from .patterns import Rewrite, patterns


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    # Continues "GenAI …", or "The Model Server …".
    gap: str
    # A tiny template that shows the gap. A GenAI that renders it rightly does not need the rule.
    sample: str | None
    rewrite: Rewrite
    # It matches much that is harmless, so it is applied only in the places where a chat shows the need.
    is_broad: bool
    # In place of rewriting the node: statements to put before the template, or which of minja's test chats to answer.
    preamble: str | None
    answers: str | None

    @property
    def is_for_the_server(self) -> bool:
        return self.name.startswith("server-")


def _read(name: str, entry: configparser.SectionProxy) -> Rule:
    lines = entry.get("rewrite", "").splitlines()
    if "mentions" in entry:
        rewrite = rewrites.mentions(entry["mentions"].split(), entry.get("takes"))
    else:
        rewrite = patterns(*lines) if lines else getattr(rewrites, entry["function"])
    is_broad = entry.getboolean("broad", False)
    return Rule(name, entry["gap"], entry.get("sample"), rewrite, is_broad, entry.get("preamble"), entry.get("answers"))


_TABLE = configparser.ConfigParser(interpolation=None)
_TABLE.read_string(Path(__file__).with_name("rules.ini").read_text(encoding="utf-8"))
RULES = tuple(_read(name, _TABLE[name]) for name in _TABLE.sections())
SERVER_RULES = tuple(rule for rule in RULES if rule.is_for_the_server)
