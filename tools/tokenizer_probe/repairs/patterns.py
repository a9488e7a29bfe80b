"""Rewrites a step that has a pattern, or a simple rule, as ops whose patterns say the same in PCRE2."""

from __future__ import annotations

import random
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from ..original.stages import HfStep
from ..support.wording import clip
from . import parts
from .base import StepRewrite
from .dialect import class_of, in_pcre2

_WORDS_OF_BYTE_LEVEL = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_ATOMS = [*"aZ7 \t\n\r.,'-_$é中٣😀▁\xa0\u3000\u0301²！", "'s", "  ", "123"]


class Rewritten(StepRewrite):
    """`make` gives new steps each time, since a conversion uses its steps up."""

    def __init__(self, step: HfStep, make: Callable[[], list[Any]]) -> None:
        super().__init__(step)
        self._make = make
        self.did = f"Rewrote the {step.type} {step.section.replace('_', '-')} as ops that do the same in PCRE2."
        shown = [_described(each) for each in make()]
        self.hint = f"For {step.type}, these ops are right, in this order and unmerged: {'; '.join(shown)}."
        self.skips = ("merge_regex_split_steps", "del_duplicated_split_steps")

    def steps(self) -> list[Any]:
        in_place = self.step.section == "pre_tokenizer"
        normalizes = parts.library().NormalizationStep
        return [parts.on_pieces(each) if in_place and isinstance(each, normalizes) else each for each in self._make()]

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        written = "".join(map(str, self.step.config.get("pattern", {}).values())) + str(
            self.step.config.get("delimiter", "")
        )
        atoms = [*_ATOMS, letter, *written, *re.findall(r"\w{2,}", written)]
        mixtures = [
            "".join(chooser.choice(atoms) * chooser.choice((1, 1, 2, 5)) for _ in range(5)) for _ in range(4000)
        ]
        return mixtures + [f"{letter}{each}{letter} {each}" for each in chooser.sample(_written_characters(), 4000)]


def _described(step: Any) -> str:
    if hasattr(step, "split_pattern"):
        return f"RegexSplit {clip(step.split_pattern, 200)} ({step.behaviour}{', inverted' if step.invert else ''})"
    if hasattr(step, "regex_search_pattern"):
        return f"RegexNormalization {clip(step.regex_search_pattern, 200)} to {step.replace_term!r}"
    return type(step).__name__


def rewrites(step: HfStep) -> Iterator[Rewritten]:
    """The plainest first. The last spells out every class, which makes a long pattern."""
    maker = _MAKERS.get(step.type)
    seen = set()
    for spell_out in (False, True) if maker else ():
        assert maker
        for make in maker(step, spell_out):
            repair = Rewritten(step, make)
            if (key := repr([vars(each) for each in make()])) not in seen:
                seen.add(key)
                yield repair


Makers = Iterator[Callable[[], list[Any]]]


def _pattern_of(step: HfStep, spell_out: bool) -> str:
    pattern = step.config["pattern"]
    return parts.literal(pattern["String"]) if "String" in pattern else in_pcre2(pattern["Regex"], spell_out)


def _splitting(pattern: str, behavior: str, invert: bool = False) -> Any:
    """With only `isolate` and `remove`, which the op gets right."""
    if behavior == "Removed":
        return parts.split(pattern, "remove", invert)
    if invert and behavior.startswith("Merged"):
        behavior = "MergedWithNext" if behavior == "MergedWithPrevious" else "MergedWithPrevious"
    isolated = {
        "Isolated": pattern,
        "Contiguous": f"(?:{pattern})+",
        "MergedWithPrevious": rf"\G(?s:.*?)(?:{pattern})",
        "MergedWithNext": f"(?:{pattern})(?:(?!{pattern})(?s:.))*+",
    }
    return parts.split(isolated[behavior])


def _split(step: HfStep, spell_out: bool) -> Makers:
    pattern, behavior, invert = _pattern_of(step, spell_out), step.config["behavior"], step.config["invert"]
    yield lambda: [_splitting(pattern, behavior, invert)]
    if len(step.component.pre_tokenize_str("\ue000\ue001")) == 2:
        # The pattern matches the empty string, and the original cuts wherever it does.
        removes = behavior == "Removed" and not invert
        yield lambda: [
            parts.split(rf"(?:{pattern})(?!\G)|(?s:.)"),
            *([parts.split(rf"\A(?:{pattern})\z", "remove")] if removes else []),
        ]


def _replace(step: HfStep, spell_out: bool) -> Makers:
    yield lambda: [parts.replace(_pattern_of(step, spell_out), parts.replacement(step.config["content"]))]


def _strip(step: HfStep, spell_out: bool) -> Makers:
    space = class_of(r"\p{White_Space}")
    ends = {"strip_left": rf"\A{space}+", "strip_right": rf"(?<!{space}){space}++\z"}
    pattern = "|".join(end for name, end in ends.items() if step.config[name])
    yield lambda: [parts.replace(pattern, "")] if pattern else []


def _prepend(step: HfStep, spell_out: bool) -> Makers:
    yield lambda: [parts.replace(r"(?s)\A(.)", parts.replacement(step.config["prepend"]) + "$1")]


def _prefixing(mark: str) -> Any:
    return parts.replace(rf"\A([^{parts.literal(mark)}])", parts.replacement(mark) + "$1")


def _metaspace(step: HfStep, spell_out: bool) -> Makers:
    mark, scheme = step.config["replacement"], step.config.get("prepend_scheme", "always")
    sign = parts.literal(mark)
    if scheme != "first":  # That one needs to know where a piece stood in the text.
        yield lambda: [
            parts.replace(" ", parts.replacement(mark)),
            *([_prefixing(mark)] if scheme == "always" else []),
            *([parts.split(f"{sign}[^{sign}]*")] if step.config.get("split", True) else []),
        ]


def _byte_level(step: HfStep, spell_out: bool) -> Makers:
    yield lambda: [
        *([_prefixing(" ")] if step.config["add_prefix_space"] else []),
        *([parts.split(in_pcre2(_WORDS_OF_BYTE_LEVEL, spell_out))] if step.config.get("use_regex", True) else []),
        parts.library().BytesToCharsStep(),
    ]


@cache
def _written_characters() -> list[str]:
    """Without the ideographs and private characters, which no splitter sets apart."""
    import regex

    return regex.findall(r"[^\p{Cn}\p{Co}\p{Cs}\p{Unified_Ideograph}]", "".join(parts.every_character()))


def _by_class(step: HfStep, spell_out: bool) -> Makers:
    """Asks the original what it does with each character between two letters: drop it, set it apart, or neither."""
    probe = HfStep(
        step.section, step.index, step.config | ({"behavior": "Isolated"} if "behavior" in step.config else {})
    )
    pieces = {each: len(probe.component.pre_tokenize_str(f"a{each}a")) for each in _written_characters()}
    dropped, apart = (parts.ranges(each for each, count in pieces.items() if count == wanted) for wanted in (2, 3))
    twice = next((f"a{each}{each}a" for each, count in pieces.items() if count == 3 and each.isascii()), "")
    behavior = step.config.get("behavior") or (
        "Contiguous" if len(probe.component.pre_tokenize_str(twice)) == 3 else "Isolated"
    )
    if len(probe.component.pre_tokenize_str("a\U000e0fffa")) == 3:
        # It also sets apart what is not assigned, so it is the others that are listed.
        joined = [each for each, count in pieces.items() if count == 1]
        joined += [each for each in parts.every_character() if unicodedata.name(each, "").startswith("CJK UNIFIED")]
        apart = f"^{parts.ranges(joined)}"
    yield lambda: [
        *([parts.split(f"[{dropped}]+", "remove")] if dropped else []),
        *([_splitting(f"[{apart}]", behavior)] if apart else []),
    ]


def _fixed_length(step: HfStep, spell_out: bool) -> Makers:
    yield lambda: [parts.split(f"(?s:.{{1,{step.config['length']}}})")]


_MAKERS: dict[str, Callable[[HfStep, bool], Makers]] = {
    "Split": _split,
    "Replace": _replace,
    "Strip": _strip,
    "Prepend": _prepend,
    "Metaspace": _metaspace,
    "ByteLevel": _byte_level,
    "FixedLength": _fixed_length,
    **dict.fromkeys(("BertPreTokenizer", "Whitespace", "WhitespaceSplit"), _by_class),
    **dict.fromkeys(("Punctuation", "Digits", "CharDelimiterSplit"), _by_class),
}
