"""The checks that a verdict can require, or that another part of the search asks about."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class KnownCheck:
    # What `checked` calls it. Saved runs hold these names.
    name: str
    # Whether every search makes its inputs again, so that a report need not keep them.
    is_standard: bool = False


CALLER_TEXTS = KnownCheck("caller")
CALLER_IDS = KnownCheck("caller_ids")
CALLER_PAIRS = KnownCheck("caller_pairs")
CALLER_CHATS = KnownCheck("caller_chats")
CALLERS_OWN = (CALLER_TEXTS, CALLER_IDS, CALLER_PAIRS, CALLER_CHATS)
ROWS = KnownCheck("rows")
FOLDER = KnownCheck("folder")
CORPUS = KnownCheck("corpus")
CHATS = KnownCheck("chats")
SERVER_CHATS = KnownCheck("server_chats")
SERVER_PAIRS = KnownCheck("server_pairs")
REAL_TEXT = KnownCheck("real_text", is_standard=True)
RARER_LANGUAGES = KnownCheck("rarer_languages", is_standard=True)
SAVED_BY_COMMAND = KnownCheck("saved_by_command", is_standard=True)


def known(check: KnownCheck | str) -> KnownCheck:
    """Most checks are only ever shown, and are given by their name."""
    return KnownCheck(check) if isinstance(check, str) else check
