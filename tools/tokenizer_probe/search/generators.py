"""Named generators of text. Each is seeded by its name, so a run repeats exactly.

To add a kind of input, write a function and list it in QUICK or DEEP. QUICK is for what real text can hold; what is
odd enough to trouble every tokenizer belongs in DEEP.
"""

from __future__ import annotations

import itertools
import random
import re
import string
import unicodedata
from collections.abc import Callable, Iterator

from ..records import Case
from ..support.sampling import spread
from .corpus import CLEAN_UP_RULES, CONTRACTIONS, EACH_CATEGORY, WORD_LIMIT, around, sentences, words_at_the_limit
from .material import Material, Skipped

Generator = Callable[[Material, random.Random], Iterator[str]]

# One or two members of each class that patterns tell apart.
_CLASS_MEMBERS = "aZ7 \t\n\r.,'-_é中٣😀"
_MARKS = ("\u0301", "\u0323", "\u0307", "\u0328")
_WRITTEN_RANGES = (
    (0xA0, 0x250),
    (0x370, 0x500),
    (0x1E00, 0x2190),
    (0x3000, 0x3100),
    (0xFB00, 0xFB07),
    (0xFF01, 0xFFA0),
)
_SHORT = 8
_LIKE_SPACES = "\u180e\u200b\ufeff"
_ODD_CHARACTERS = "\0\x01\x0b\x0c\x1c\x7f\x85\xa0\u180e\u200b\u200d\u2028\u202e\u2581\ue000\ufeff\ufffd\U0010ffffĠĊ"


def added_tokens(material: Material, chooser: random.Random) -> Iterator[str]:
    tokens, letter = material.added_tokens, material.letter
    if not tokens:
        raise Skipped("the tokenizer has no added tokens")
    for token in tokens:
        for before, after in itertools.product(("", " ", letter), repeat=2):
            yield before + token + after
        yield from (f"{letter}  {token}  {letter}", f"{letter}\n{token}\n{letter}", token + token)
        yield from (token + chooser.choice(tokens), f"{token} {chooser.choice(tokens)}", token[:-1], token[1:])
        # Spellings that a normalizer may turn into the token.
        spellings = [token.upper(), token.lower(), unicodedata.normalize("NFD", token)]
        for step in material.stages.steps["normalizer"] if material.stages else ():
            if step.config.get("content") and "String" in step.config.get("pattern", {}):
                spellings.append(token.replace(step.config["content"], step.config["pattern"]["String"]))
        yield from (f"{letter} {spelling} {letter}" for spelling in spellings)


def patterns(material: Material, chooser: random.Random) -> Iterator[str]:
    """What the patterns spell out, and a member of each class: alone, in runs, and side by side."""
    atoms = [*_CLASS_MEMBERS]
    for name, value in material.settings():
        if name == "Regex":
            literal = re.sub(r"\\[pP]\{.*?\}|\\[a-zA-Z]|\{[\d,]*\}|\(\?[:i=!<]*", "|", value)
            atoms += [part for part in re.split(r"[|()[\]*+?^$\\]", literal) if part][:20]
        elif value and name not in ("unk_token", "replacement"):
            atoms.append(value)
    letter = material.letter
    atoms = [atom for atom in dict.fromkeys(atoms) if "▁" not in atom]
    for atom in atoms:
        yield from (atom * length for length in (1, 2, 3, 4, 7))
        yield from (letter + atom, atom + letter, letter + atom + letter, letter + atom * 2 + letter, atom.upper())
    for _ in range(200):
        yield "".join(chooser.choice(atoms) * chooser.choice((1, 1, 2, 4)) for _ in range(chooser.randint(2, 5)))


def runs(material: Material, chooser: random.Random) -> Iterator[str]:
    """Rules and underlines, where equal scores and overlapping merges meet."""
    for mark in "*-=_.#!/0":
        yield from (f"{material.letter} {mark * length}" for length in (*range(2, 20), 33))
    yield from (f"{material.letter}{mark}{material.letter} {mark * 2}" for mark in string.punctuation)


def replaced_runs(material: Material, chooser: random.Random) -> Iterator[str]:
    """Long runs of whatever a Replace step matches, since an op may give up when its result outgrows the text."""
    steps = [step for step in material.stages.front if step.type == "Replace"] if material.stages else []
    if not steps:
        raise Skipped("the original has no Replace step")
    for step in steps:
        literal = step.config["pattern"].get("String")
        atoms = [literal] if literal else [*_CLASS_MEMBERS, *(each * 2 for each in _CLASS_MEMBERS)]
        matched = [atom for atom in atoms if step.component.normalize_str(atom) != atom]
        for atom, length in itertools.product(matched[:4], (8, 40, 500)):
            yield from (atom * length, material.letter + atom * length + material.letter)


def vocabulary(material: Material, chooser: random.Random) -> Iterator[str]:
    words = material.words(400, chooser) or [material.letter]
    yield from words
    for _ in range(600):
        yield chooser.choice(("", " ")).join(chooser.choices(words, k=chooser.randint(2, 6)))


def unknown_characters(material: Material, chooser: random.Random) -> Iterator[str]:
    letter = material.letter
    for character in "7Qñжλ한語ก𓂀𝔸🦭∰":
        yield from (character, character * 2, letter + character + letter, f"{letter} {character}{character}{letter}")


def length_limits(material: Material, chooser: random.Random) -> Iterator[str]:
    yield from words_at_the_limit(material.model_setting(WORD_LIMIT), material.letter)


def rules(material: Material, chooser: random.Random) -> Iterator[str]:
    """Some steps are a list of small rules that no setting spells out. Each rule gets texts of its own."""
    for rule in dict.fromkeys([*CONTRACTIONS, *(each.upper() for each in CONTRACTIONS), *CLEAN_UP_RULES]):
        yield from around(rule, material.letter)


def at_the_ends(letter: str, only_spaces: bool = False) -> Iterator[str]:
    """A step may read only the first or the last character of a text, and a sweep puts none there."""
    for character in map(chr, range(1, 0x10000)):
        is_blank = unicodedata.category(character) in ("Cc", "Cf") or character < "\u0100"
        if character.isspace() or character in _LIKE_SPACES or (is_blank and not only_spaces):
            yield from (character + letter, letter + character)


def normalized_characters(material: Material, chooser: random.Random) -> Iterator[str]:
    if not material.stages or not material.stages.steps["normalizer"]:
        raise Skipped("the original has no normalizer that can be seen")
    letter = material.letter
    written = [chr(point) for start, end in _WRITTEN_RANGES for point in range(start, end)]
    written = [each for each in written if unicodedata.ucd_3_2_0.category(each)[0] in "LNPSZ"]
    unchanged = material.normalize(letter * 2)
    changed = [each for each in written if material.normalize(letter + each + letter) != unchanged[:-1] + each + letter]
    yield from (letter + each + letter for each in chooser.sample(changed, min(len(changed), 100)))
    for base in (letter, "q"):
        for count in (1, 2, 3):
            yield from (base + "".join(marks) for marks in itertools.permutations(_MARKS, count))


def random_mixtures(material: Material, chooser: random.Random) -> Iterator[str]:
    letters = sorted(set("".join(sentences())))
    pools = [
        letters,
        [*_ODD_CHARACTERS],
        [*_CLASS_MEMBERS, *_MARKS],
        material.words(300, chooser),
        material.added_tokens,
    ]
    pools = [pool for pool in pools if pool]
    for _ in range(2000):
        yield "".join(chooser.choice(chooser.choice(pools)) for _ in range(chooser.randint(1, 8)))


def long_inputs(material: Material, chooser: random.Random) -> Iterator[str]:
    letter = material.letter
    yield from (letter * 5000, f"{letter} " * 5000, " " * 5000 + letter, "\n" * 5000, "7" * 5000, "-" * 5000)
    yield " ".join(chooser.choices(material.words(300, chooser) or [letter], k=10_000))


QUICK: tuple[Generator, ...] = (
    *(added_tokens, vocabulary, patterns, runs, replaced_runs),
    *(unknown_characters, length_limits, normalized_characters, rules),
)
DEEP: tuple[Generator, ...] = (random_mixtures, long_inputs)


def generate(generator: Generator, material: Material, seed: int = 0) -> list[str]:
    return list(generator(material, random.Random(f"{generator.__name__}{seed or ''}")))


def with_like_characters(text: str) -> Iterator[str]:
    """A short text with each character in turn replaced by others of its kind, and by one of every other kind.

    A sweep would not put them there.
    """

    def kind(character: str) -> str:
        return "space" if character.isspace() else unicodedata.category(character)

    for place, character in enumerate(text if len(text) <= _SHORT else ""):
        alike = [each for each in map(chr, range(1, 0x3100)) if kind(each) == kind(character)]
        yield from (text[:place] + each + text[place + 1 :] for each in [*spread(alike, 100), *EACH_CATEGORY])


def random_ids(material: Material, seed: int) -> list[Case]:
    chooser, size = random.Random(f"random_ids{seed or ''}"), material.original.size
    rows = range(2000 if size else 0)
    return [Case(ids=tuple(chooser.randrange(size) for _ in range(chooser.randint(2, 8)))) for _ in rows]
