"""The real text that a search runs on, in named groups.

The prose is from Google Fonts' `gflanguages` (Apache-2.0), mostly passages of the Universal Declaration of Human
Rights. It has no markup, code or chat, so those are ours, in `written.py`.
"""

from functools import cache
from typing import Any

from .written import GROUPS

_MANY_SPEAKERS = 5_000_000
# The other samples are a few letters for a font's title.
_PASSAGES = (
    *("styles", "tester", "poster_sm", "poster_md"),
    *("specimen_48", "specimen_36", "specimen_32", "specimen_21", "specimen_16"),
)


def real_text(every_language: bool = False) -> dict[str, list[str]]:
    """By default, the languages with over five million speakers."""
    groups: dict[str, list[str]] = {}
    for name, speakers, passages in _languages():
        if every_language or speakers > _MANY_SPEAKERS:
            groups[name] = list(dict.fromkeys(groups.get(name, []) + passages))
    return groups | GROUPS


@cache
def _languages() -> list[tuple[str, int, list[str]]]:
    import gflanguages

    languages: list[Any] = sorted(gflanguages.LoadLanguages().values(), key=lambda each: (-each.population, each.id))
    found = []
    for language in languages:
        if passages := [text for name in _PASSAGES if (text := getattr(language.sample_text, name))]:
            found.append((language.name, language.population, passages))
    return found
