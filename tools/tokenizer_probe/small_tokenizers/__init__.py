"""Small tokenizers built as the real families are. A fix to the converter must not break any of them."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass, field
from typing import Any, Literal

from ..support.charsmap import compile_charsmap
from .other_paths import sentencepiece_tokenizer, tiktoken_tokenizer
from .vocabularies import model_for

Step = dict[str, Any]


@dataclass(frozen=True)
class Family:
    model: Step
    normalizers: list[Step] = field(default_factory=list)
    pre_tokenizers: list[Step] = field(default_factory=list)
    post_processor: Step | None = None
    decoder: Step | None = None
    # The options reach only the end of a graph, and each variant costs a conversion. So two families take them all,
    # and one for each other kind of post-processor takes some.
    variants: Literal["all", "some", "batches"] = "batches"
    cleans_up: bool = False
    decodes: bool = True
    # Which of the converter's paths it takes. The others have no steps.
    path: Literal["fast", "sentencepiece", "tiktoken"] = "fast"
    # Besides the usual ones: the arguments of each `AddedToken`.
    added_tokens: list[Step] = field(default_factory=list)


SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>", "<mask>")


def _step(kind: str, **settings: Any) -> Step:
    return {"type": kind, **settings}


def _replace(content: str, **pattern: str) -> Step:
    return _step("Replace", pattern=pattern, content=content)


def _split(behavior: str = "Isolated", invert: bool = False, **pattern: str) -> Step:
    return _step("Split", pattern=pattern, behavior=behavior, invert=invert)


def _bytes(add_prefix_space: bool = False, use_regex: bool = True) -> Step:
    return _step("ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex)


def _metaspace(prepend_scheme: str = "always", split: bool = True) -> Step:
    return _step("Metaspace", replacement="▁", prepend_scheme=prepend_scheme, split=split)


def template_of(single: str, pair: str, more: tuple[str, ...] = ()) -> Step:
    """Each special token stands for itself, and then for `more`."""

    def pieces(template: str) -> list[Step]:
        found = []
        for name, _, type_id in (piece.partition(":") for piece in template.split()):
            kind = "SpecialToken" if name in SPECIAL_TOKENS else "Sequence"
            found.append({kind: {"id": name, "type_id": int(type_id or 0)}})
        return found

    tokens = {
        name: {"id": name, "ids": [SPECIAL_TOKENS.index(each) for each in (name, *more)], "tokens": [name, *more]}
        for name in SPECIAL_TOKENS
    }
    return _step("TemplateProcessing", single=pieces(single), pair=pieces(pair), special_tokens=tokens)


def _bert(lowercase: bool, strip_accents: bool | None = None, chinese: bool = True) -> Step:
    settings = {"handle_chinese_chars": chinese, "strip_accents": strip_accents, "lowercase": lowercase}
    return _step("BertNormalizer", clean_text=True, **settings)


_CHARACTER_MAP = {
    "ﬁ": "fi",
    "…": "...",
    "™": "TM",
    "\xa0": " ",
    "\u3000": " ",
    "\n": " ",
    "\t": " ",
    "！": "!",
    "３": "3",
}
_PRECOMPILED = _step("Precompiled", precompiled_charsmap=base64.b64encode(compile_charsmap(_CHARACTER_MAP)).decode())
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_CLIP_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"

_WORDPIECE, _UNIGRAM, _BYTE_BPE = _step("WordPiece"), _step("Unigram"), _step("BPE")
_FALLBACK_BPE = _step("BPE", unk_token="<unk>", byte_fallback=True, fuse_unk=True)
_BERT_SPLIT = [_step("BertPreTokenizer")]
_BERT_FRAME = template_of("<s> A </s>", "<s> A </s> B:1 </s>:1")
FRAME_OF_SEVERAL_IDS = template_of("<s> A </s>", "<s> A </s> B:1 </s>:1", more=("<mask>", "<unk>", "<mask>"))
_START_FRAME = template_of("<s> A", "<s> A <s>:1 B:1")
_END_FRAME = template_of("A </s>", "A </s> B </s>")
_ENDS = {"sep": ["</s>", 2], "cls": ["<s>", 1]}
_ROBERTA_FRAME = _step("RobertaProcessing", trim_offsets=True, add_prefix_space=False, **_ENDS)
_JOIN_PIECES = _step("WordPiece", prefix="##", cleanup=True)
_UNMARK = [_replace(" ", String="▁"), _step("ByteFallback"), _step("Fuse")]
_UNMARK_AND_STRIP = _step("Sequence", decoders=[*_UNMARK, _step("Strip", content=" ", start=1, stop=0)])

FAMILIES: dict[str, Family] = {
    "BERT, uncased": Family(
        _WORDPIECE,
        [_bert(lowercase=True)],
        _BERT_SPLIT,
        _BERT_FRAME,
        _JOIN_PIECES,
        variants="all",
        cleans_up=True,
    ),
    "BERT, cased": Family(
        _WORDPIECE,
        [_bert(lowercase=False)],
        _BERT_SPLIT,
        _step("BertProcessing", **_ENDS),
        _JOIN_PIECES,
        variants="some",
    ),
    "BERT, lower-cased with accents": Family(
        _WORDPIECE, [_bert(True, strip_accents=False, chinese=False)], _BERT_SPLIT, _BERT_FRAME, _JOIN_PIECES
    ),
    "BERT, cased without accents": Family(
        _WORDPIECE, [_bert(False, strip_accents=True)], _BERT_SPLIT, _BERT_FRAME, _JOIN_PIECES
    ),
    "T5": Family(
        _UNIGRAM, [_PRECOMPILED], [_step("WhitespaceSplit"), _metaspace()], _END_FRAME, _metaspace(), variants="some"
    ),
    "XLM-RoBERTa": Family(
        _UNIGRAM,
        [_PRECOMPILED, _step("Strip", strip_left=False, strip_right=True), _replace("▁", Regex=" {2,}")],
        [_metaspace()],
        template_of("<s> A </s>", "<s> A </s> </s> B </s>"),
        _metaspace(),
    ),
    "ALBERT": Family(
        _UNIGRAM,
        [
            _replace('"', String="``"),
            _step("NFKD"),
            _step("StripAccents"),
            _step("Lowercase"),
            _replace(" ", Regex=" {2,}"),
        ],
        [_metaspace()],
        _BERT_FRAME,
        _metaspace(),
    ),
    "Llama 2": Family(
        _FALLBACK_BPE,
        [_step("Prepend", prepend="▁"), _replace("▁", String=" ")],
        [],
        _START_FRAME,
        _UNMARK_AND_STRIP,
        variants="all",
    ),
    "Mistral": Family(_FALLBACK_BPE, [], [_metaspace("first", split=False)], _START_FRAME, _UNMARK_AND_STRIP),
    "Gemma": Family(
        _FALLBACK_BPE,
        [_replace("▁", String=" ")],
        [_split("MergedWithPrevious", String=" ")],
        _START_FRAME,
        _step("Sequence", decoders=_UNMARK),
    ),
    "GPT-2": Family(_BYTE_BPE, [], [_bytes()], _bytes(), _bytes()),
    "RoBERTa": Family(
        _BYTE_BPE,
        [],
        [_bytes(add_prefix_space=True)],
        _ROBERTA_FRAME,
        _bytes(),
        variants="some",
    ),
    "Llama 3": Family(
        _step("BPE", ignore_merges=True),
        [],
        [_split(Regex=_WORDS % "{1,3}"), _bytes(use_regex=False)],
        _step("Sequence", processors=[_bytes(), _START_FRAME]),
        _bytes(),
        variants="some",
    ),
    "Qwen": Family(_BYTE_BPE, [_step("NFC")], [_split(Regex=_WORDS % ""), _bytes(use_regex=False)], _bytes(), _bytes()),
    "DeepSeek": Family(
        _BYTE_BPE,
        [],
        [_split(Regex=r"\p{N}{1,3}"), _split(Regex="[一-龥]+"), _split(Regex=_WORDS % "+"), _bytes(use_regex=False)],
        _START_FRAME,
        _bytes(),
    ),
    "CLIP": Family(
        _step("BPE", unk_token="<unk>", end_of_word_suffix="</w>"),
        [_step("NFC"), _replace(" ", Regex=r"\s+"), _step("Lowercase")],
        [_split("Removed", invert=True, Regex=_CLIP_WORDS), _bytes()],
        _ROBERTA_FRAME,
        _bytes(),
        decodes=False,  # It is the real one's class that undoes the suffix.
    ),
    "Falcon": Family(
        _BYTE_BPE,
        [],
        [_step("Punctuation", behavior="Contiguous"), _bytes(), _step("Digits", individual_digits=False)],
        None,
        _bytes(),
    ),
    "StarCoder": Family(
        _BYTE_BPE, [_step("NFKC")], [_step("Digits", individual_digits=True), _bytes()], _bytes(), _bytes()
    ),
    "Word list": Family(
        _step("WordLevel"),
        [_step("NFD"), _step("Strip", strip_left=True, strip_right=True)],
        [_step("Whitespace")],
        _END_FRAME,
        decodes=False,
    ),
    "SentencePiece file": Family(_UNIGRAM, path="sentencepiece", variants="some"),
    "tiktoken ranks": Family(_BYTE_BPE, pre_tokenizers=[_split(Regex=_WORDS % "")], path="tiktoken", variants="some"),
}
# What a step is tried under, when the model's type is varied.
HOSTS = {
    "WordPiece": Family(_WORDPIECE, pre_tokenizers=_BERT_SPLIT, decodes=False),
    "byte-level BPE": Family(_BYTE_BPE, pre_tokenizers=[_bytes(use_regex=False)], decoder=_bytes(), decodes=False),
    "BPE with byte fallback": Family(_FALLBACK_BPE, [_replace("▁", String=" ")], decodes=False),
    "Unigram": Family(_UNIGRAM, pre_tokenizers=[_metaspace()], decodes=False),
    "WordLevel": Family(_step("WordLevel"), pre_tokenizers=[_step("Whitespace")], decodes=False),
}


def build(family: Family, texts: list[str]) -> Any:
    """A transformers tokenizer whose vocabulary is made from the texts, so that a change to any of them shows."""
    from tokenizers import AddedToken, Tokenizer
    from transformers import PreTrainedTokenizerFast

    if family.path == "sentencepiece":
        return sentencepiece_tokenizer(texts)
    if family.path == "tiktoken":
        return tiktoken_tokenizer(texts, family.pre_tokenizers[0]["pattern"]["Regex"], SPECIAL_TOKENS)

    def sequence(members: str, steps: list[Step]) -> Step | None:
        return _step("Sequence", **{members: steps}) if len(steps) > 1 else next(iter(steps), None)

    document = {
        "version": "1.0",
        "normalizer": sequence("normalizers", family.normalizers),
        "pre_tokenizer": sequence("pretokenizers", family.pre_tokenizers),
        "post_processor": family.post_processor,
        "decoder": family.decoder,
        "model": _step("WordLevel", vocab={}, unk_token=""),
    }
    is_byte_level = any(step["type"] == "ByteLevel" for step in family.pre_tokenizers)
    front, added = Tokenizer.from_str(json.dumps(document)), [token["content"] for token in family.added_tokens]
    model = model_for(family.model, front, texts, SPECIAL_TOKENS, is_byte_level, left_out=added)
    backend = Tokenizer.from_str(json.dumps(document | {"model": model}))
    backend.add_special_tokens(
        [AddedToken(token, lstrip=token == "<mask>", normalized=False) for token in SPECIAL_TOKENS]
    )
    backend.add_tokens([AddedToken("<tool_call>", normalized=False), AddedToken("(x.y)", normalized=False)])
    backend.add_tokens([AddedToken(**token) for token in family.added_tokens])
    has_types = family.model["type"] == "WordPiece"
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        clean_up_tokenization_spaces=family.cleans_up,
        model_input_names=["input_ids", *(["token_type_ids"] if has_types else []), "attention_mask"],
        **dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL_TOKENS, strict=False)),
    )
