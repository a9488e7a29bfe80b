"""The real text that a search runs on, in named groups.

The prose is from Google Fonts' `gflanguages` (Apache-2.0), mostly passages of the Universal Declaration of Human
Rights. It has no markup, code or chat, so those are ours, in `written.py`.
"""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from .written import CODE, GROUPS

_MANY_SPEAKERS = 5_000_000
_SPEAKERS = re.compile(rb"\npopulation: *(\d+)")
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
    return _by_name(_languages(_MANY_SPEAKERS)) | GROUPS


def rarer_text() -> dict[str, list[str]]:
    return _by_name([each for each in _languages(-1) if each.speakers <= _MANY_SPEAKERS])


def usual_groups() -> dict[str, set[str]]:
    """The groups that most readers ask about first, by what a summary calls them."""
    return {"English": {each.name for each in _languages(_MANY_SPEAKERS) if each.code == "en"}, "code": set(CODE)}


def _by_name(languages: list[_Language]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for each in languages:
        groups[each.name] = list(dict.fromkeys(groups.get(each.name, []) + each.passages))
    return groups


@cache
def _languages(more_speakers_than: int) -> list[_Language]:
    """Parsing all of the package's files takes most of a second, so only those that are wanted are parsed."""
    import gflanguages

    languages = []
    for file in (files(gflanguages) / "data" / "languages").iterdir():
        content = file.read_bytes()
        speakers = _SPEAKERS.search(content)
        if b"sample_text" in content and int(speakers[1] if speakers else 0) > more_speakers_than:
            languages.append(gflanguages.text_format.Parse(content, gflanguages.LanguageProto()))
    found = []
    for language in sorted(languages, key=lambda each: (-each.population, each.id)):
        if passages := [text for name in _PASSAGES if (text := getattr(language.sample_text, name))]:
            found.append(_Language(language.language, language.name, language.population, passages))
    return found
