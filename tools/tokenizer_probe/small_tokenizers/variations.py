"""Small tokenizers that vary one step: each of its settings in turn, and the type of the model behind it.

A handler can be right for the settings of one tokenizer and wrong for the next.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import Any

from ..records.verification import Variation
from ..search.corpus import CLEAN_UP_RULES, WORD_LIMIT, around, words_at_the_limit
from . import FAMILIES, FRAME_OF_SEVERAL_IDS, HOSTS, Family, Step, template_of

_RIVALS = "rivals"
_CHOICES: dict[str, tuple[str, ...]] = {
    "behavior": ("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"),
    "prepend_scheme": ("always", "first", "never"),
}
# One on each side of the usual limit. Both have room for the added tokens, which the op takes as words.
_WORD_LIMITS = (20, 150)
# Empty, special to a pattern, special to a replacement in each of two ways, and not ASCII.
_STRINGS = ("", "a|b+(c)", "$0\\", "\\1", "语é")
_CHARACTERS = ("|", "\\", "]", "^", "语")
_TAKES_ONE_CHARACTER = {("CharDelimiterSplit", "delimiter"), ("Metaspace", "replacement"), ("Strip", "content")}
# They change no output of a graph, or name a token that the vocabulary must have.
_NOT_VARIED = ("type", "trim_offsets", "unk_token", "dropout", "precompiled_charsmap")
# The converter reads a decoder that stands alone in another way than one in a sequence.
_LONE_DECODERS: tuple[Step, ...] = (
    {"type": "Fuse"},
    {"type": "ByteFallback"},
    {"type": "BPEDecoder", "suffix": "</w>"},
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
)
# For a decoder's setting: the model's that puts that marker on tokens, and its usual value.
_MARKERS = {"prefix": ("continuing_subword_prefix", "##"), "suffix": ("end_of_word_suffix", "</w>")}
# A template for one text, and how a pair's goes on from it. Each is also tried with a pair's that does not.
_TEMPLATES = {
    "A": "B:1",
    "<s> A": "<s>:1 B:1",
    "A </s>": "B </s>",
    "<s> A </s>": "</s> B:1 </s>:1",
    "A:1 </s> <s>:2": "B </s>:1 <s>:2",
}
_LONG_PAIR = "<s> <mask> A </s> </s> B:1 </s>:1 <s>:2"
# The host in which a wrong result of the section is surest to change an output.
_HOST_OF = {"normalizer": "byte-level BPE", "pre_tokenizer": "WordLevel", "added_token": "WordPiece"}


def of_step(section: str, step: Step, every_model: bool) -> dict[str, Variation]:
    usual = _HOST_OF.get(section, "BPE with byte fallback")
    found, what = {}, _name_of(section, step)
    for name, value, varied in _other_settings(step):
        found[f"{what} with {name}={json.dumps(value)}"] = Variation(section, varied, usual, setting=name)
    if WORD_LIMIT in step:  # The model's own vocabulary may lack the letters that show a fault at its limit.
        found[f"{what} at its limit"] = Variation(section, step, usual, setting=WORD_LIMIT)
    if any(len(token["ids"]) > 1 for token in step.get("special_tokens", {}).values()):
        found[f"{what} with several ids at each end"] = Variation(section, FRAME_OF_SEVERAL_IDS, usual)
    return found | under_each_model(section, step) if every_model and section in _HOST_OF else found


def of_templates() -> dict[str, Variation]:
    """Under the one host that has type ids."""
    return {
        f"template as {single}, and {pair}": Variation("post_processor", template_of(single, pair), "WordPiece")
        for single, rest in _TEMPLATES.items()
        for pair in (f"{single} {rest}", _LONG_PAIR)
    }


def under_each_model(section: str, step: Step) -> dict[str, Variation]:
    what = _name_of(section, step)
    return {f"{what} under {host}": Variation(section, step, host, is_of_the_model=True) for host in HOSTS}


def _name_of(section: str, step: Step) -> str:
    return f"{step['type']} {section}".replace("AddedToken added_token", "added token")


def of_usual_steps() -> dict[str, Variation]:
    """For the first step of each type that the families have."""
    steps: dict[tuple[str, str], Step] = {}
    for family in FAMILIES.values():
        decoders = (family.decoder or {}).get("decoders", [])
        sections = {"normalizer": family.normalizers, "pre_tokenizer": family.pre_tokenizers, "decoder": decoders}
        for section, its in sections.items():
            for step in its:
                steps.setdefault((section, step["type"]), step)
    found = {name: each for (section, _), step in steps.items() for name, each in of_step(section, step, False).items()}
    # In its family, the steps beside it may hide what it does.
    for (section, kind), step in steps.items():
        if section == "pre_tokenizer" and len(step) == 1:
            found[f"{kind} {section} alone"] = Variation(section, step, _HOST_OF[section])
    for limit in _WORD_LIMITS:
        step = {"type": "WordPiece", WORD_LIMIT: limit}
        found[f"WordPiece model with {WORD_LIMIT}={limit}"] = Variation("model", step, "WordPiece", setting=WORD_LIMIT)
    for name, cleans_up in (("BERT, cased", False), ("BERT, cased", True), ("T5", True)):
        found |= of_decoding(FAMILIES[name].model, FAMILIES[name].decoder, cleans_up)
    cased = {"type": "AddedToken", "content": "teakettle", "normalized": False}
    found["added token that Lowercase can spell"] = Variation("cased token", cased, "WordPiece")
    for decoder in _LONE_DECODERS:
        found[f"{decoder['type']} decoder alone"] = Variation("lone decoder", decoder, "BPE with byte fallback")
    return found


def without_a_decoder() -> dict[str, Variation]:
    """A decoder belongs with its model, but a model of any type may lack one."""
    return {f"lack of a decoder under {host}": Variation("no decoder", {"type": "none"}, host) for host in HOSTS}


def of_rival_tokens() -> dict[str, Variation]:
    """Pairs of added tokens of which one starts with the other, with each way for the two to strip spaces."""
    tokens = []
    for number, flags in enumerate(itertools.product((False, True), repeat=4)):
        for content, (left, right) in ((f"<{number}>", flags[:2]), (f"<{number}>x", flags[2:])):
            tokens.append({"content": content, "lstrip": left, "rstrip": right, "normalized": False})
    step = {"type": "AddedTokens", "tokens": tokens}
    return {"added tokens that start alike": Variation(_RIVALS, step, "byte-level BPE", must_agree=True)}


def of_decoding(model: Step, decoder: Step | None, cleans_up: bool) -> dict[str, Variation]:
    """One whose vocabulary and texts reach each rule of the decoder, and of the clean-up that follows it."""
    name = f"{model['type']} decoding{' and clean-up' if cleans_up else ''}, rule by rule"
    step = {"type": "rules", "model": model, "decoder": decoder, "cleans_up": cleans_up}
    return {name: Variation("rules", step, "WordLevel")}


def without_the_rules(variation: Variation) -> Variation:
    """For a finding that no rule of the clean-up has a part in."""
    return dataclasses.replace(variation, step=variation.step | {"type": "no rules"})


def in_its_chain(model: Step, chain: list[Step], place: int) -> dict[str, Variation]:
    """Other settings of one decoder among the model's own, since alone it may be given nothing to act on."""
    found = {}
    for name, value, varied in _other_settings(chain[place]):
        decoder = {"type": "Sequence", "decoders": [*chain[:place], varied, *chain[place + 1 :]]}
        (variation,) = of_decoding(model, decoder, cleans_up=False).values()
        found[f"decoders, with {varied['type']}'s {name}={json.dumps(value)}"] = dataclasses.replace(
            variation, setting=name
        )
    return found


def with_other_markers(model: Step, decoder: Step, tokens: list[str]) -> dict[str, Variation]:
    """For a finding on tokens with an unusual marker, which the model puts on them and its decoder takes off."""
    found = {}
    for name, (in_the_model, usual) in _MARKERS.items():
        marker = decoder.get(name)
        if marker and marker == model.get(in_the_model) != usual and any(marker in token for token in tokens):
            for other in filter(None, _STRINGS):
                (variation,) = of_decoding(model | {in_the_model: other}, decoder | {name: other}, False).values()
                found[f"tokens and decoder with {name}={json.dumps(other)}"] = dataclasses.replace(
                    variation, must_agree=True
                )
    return found


def knowing_every_letter(normalizers: list[Step], pre_tokenizers: list[Step]) -> Family:
    """Its ids spell out each word's bytes, and mark the last, so they show whatever these steps do."""
    host = HOSTS["byte-level BPE"]
    is_byte_level = any(step["type"] == "ByteLevel" for step in pre_tokenizers)
    return dataclasses.replace(
        host,
        model=host.model | {"end_of_word_suffix": "</w>"},
        normalizers=normalizers,
        pre_tokenizers=pre_tokenizers if is_byte_level else pre_tokenizers + host.pre_tokenizers,
    )


def _other_settings(step: Step) -> Iterator[tuple[str, Any, Step]]:
    for name, value in step.items():
        others: tuple[Any, ...] = ()
        if name in _NOT_VARIED:
            continue
        if name == "pattern":
            # A Split at nothing sets each character apart. Nobody replaces nothing.
            others = tuple({"String": text} for text in _STRINGS if text or step["type"] != "Replace")
        elif name in _CHOICES:
            others = _CHOICES[name]
        elif name == WORD_LIMIT:
            others = _WORD_LIMITS
        elif value is None or isinstance(value, bool):
            others = (True, False)
        elif isinstance(value, int):
            others = (0, 1, 3)
        elif isinstance(value, str):
            others = _CHARACTERS if (step["type"], name) in _TAKES_ONE_CHARACTER else _STRINGS
        # The original panics on an empty Prepend.
        yield from (
            (name, other, step | {name: other})
            for other in others
            if other != value and (name, other) != ("prepend", "")
        )


def family_of(variation: Variation) -> Family:
    host, step = HOSTS[variation.host], variation.step
    if variation.section == "rules":
        return _for_rules(step)
    in_bytes = [each for each in host.pre_tokenizers if each["type"] == "ByteLevel" and step["type"] != "ByteLevel"]
    added = [{name: value for name, value in step.items() if name != "type"}]
    changes: dict[str, dict[str, Any]] = {
        "added_token": {"added_tokens": added},
        "cased token": {"added_tokens": added, "normalizers": [{"type": "Lowercase"}]},
        _RIVALS: {"added_tokens": step.get("tokens")},
        "normalizer": {"normalizers": [step, *host.normalizers]},
        "pre_tokenizer": {"pre_tokenizers": [step, *in_bytes]},
        "model": {"model": step, "normalizers": [], "pre_tokenizers": HOSTS["WordLevel"].pre_tokenizers},
        "post_processor": {"post_processor": step},
        "decoder": {"decoder": {"type": "Sequence", "decoders": [step, {"type": "Fuse"}]}, "decodes": True},
        "lone decoder": {"decoder": step, "decodes": True},
        "no decoder": {"decoder": None, "decodes": True},
    }
    return dataclasses.replace(host, **changes[variation.section])


def _for_rules(step: Step) -> Family:
    """Texts are split at tabs too, so that a rule can be a token of its own, even one with a space in it."""
    model = step["model"]
    at_tabs = {"type": "Split", "pattern": {"String": "\t"}, "behavior": "Removed", "invert": False}
    then = [] if model["type"] in ("WordPiece", "WordLevel") else HOSTS["Unigram"].pre_tokenizers
    if "ByteLevel" in json.dumps(step["decoder"]):
        then = HOSTS["byte-level BPE"].pre_tokenizers
    return Family(model, [], [at_tabs, *then], decoder=step["decoder"], cleans_up=step["cleans_up"])


def _texts_for_rules(step: Step) -> list[str]:
    texts = [" the cat ", "  the cat  ", "    the  cat    ", "the\tcaterpillar\tcat"]
    for rule in CLEAN_UP_RULES if step["type"] == "rules" else ():
        # Within a word, as a token, and as a token for each of its words.
        texts += [*around(rule, "cat"), f"the\t{rule[1:]}\tcat", "\t".join(["the", *rule.split(), "cat"])]
    return texts


def texts_for(variation: Variation) -> list[str]:
    """Each of the step's strings between words, doubled, and at both ends."""
    if variation.section == "rules":
        return _texts_for_rules(variation.step)
    if variation.setting == WORD_LIMIT:
        return [*words_at_the_limit(variation.step[WORD_LIMIT])]
    step = variation.step | variation.step.get("pattern", {})
    strings = [
        value for name, value in step.items() if isinstance(value, str) and name not in (*_NOT_VARIED, *_CHOICES)
    ]
    if variation.section == _RIVALS:
        strings = [token["content"] for token in step["tokens"]]
    if variation.section == "cased token":
        strings = [step["content"].upper()]
    frames = ("{}", "the{}cat", "the {} cat", "a{0}{0}b{0}", "{}dog", "the{0} {0}cat")
    return [frame.format(string) for string in strings for frame in frames]
