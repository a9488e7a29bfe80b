"""The real text that a search runs on, in named groups.

The prose is from Google Fonts' `gflanguages` (Apache-2.0), mostly passages of the Universal Declaration of Human
Rights. It has no markup, code or chat, so those are ours, in `written.py`.
"""

from functools import cache
from typing import Any, NamedTuple

from .written import CODE, GROUPS

_MANY_SPEAKERS = 5_000_000
# The other samples are a few letters for a font's title.
_PASSAGES = (
    *("styles", "tester", "poster_sm", "poster_md"),
    *("specimen_48", "specimen_36", "specimen_32", "specimen_21", "specimen_16"),
)


class _Language(NamedTuple):
    code: str
    name: str
    speakers: int
    passages: list[str]


def real_text() -> dict[str, list[str]]:
    """The languages with over five million speakers, and the kinds of text that prose lacks."""
    return _by_name([each for each in _languages() if each.speakers > _MANY_SPEAKERS]) | GROUPS


def rarer_text() -> dict[str, list[str]]:
    return _by_name([each for each in _languages() if each.speakers <= _MANY_SPEAKERS])


def usual_groups() -> dict[str, set[str]]:
    """The groups that most readers ask about first, by what a summary calls them."""
    return {"English": {each.name for each in _languages() if each.code == "en"}, "code": set(CODE)}


def _by_name(languages: list[_Language]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for each in languages:
        groups[each.name] = list(dict.fromkeys(groups.get(each.name, []) + each.passages))
    return groups


@cache
def _languages() -> list[_Language]:
    import gflanguages

    languages: list[Any] = sorted(gflanguages.LoadLanguages().values(), key=lambda each: (-each.population, each.id))
    found = []
    for language in languages:
        if passages := [text for name in _PASSAGES if (text := getattr(language.sample_text, name))]:
            found.append(_Language(language.language, language.name, language.population, passages))
    return found
