"""Each meaning against the real op where upstream is right, and against `tokenizers` or Python where it is not.

When a test named `test_upstream_…` fails because the op now agrees, upstream has fixed it: widen the property.
"""

import io
import re
import unicodedata
from functools import cache

import numpy as np
import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tokenizer_probe.engine.ops import Failure, Op
from tokenizer_probe.engine.runner import Runner
from tokenizer_probe.meanings import Ops
from tokenizer_probe.meanings.base import InvalidParameters, NoMeaning
from tokenizer_probe.meanings.layouts import write_strings, write_table

few = settings(max_examples=30)


@pytest.fixture(scope="module")
def ops():
    return Ops(Runner())


def encoded(text):
    return text.encode() if isinstance(text, str) else text


def u8(text):
    return np.frombuffer(encoded(text), np.uint8).copy()


def i32(values):
    return np.array(values, np.int32)


def table(tokens):
    return write_table([*map(encoded, tokens)])


def ragged(rows):
    lengths = i32([len(row) for row in rows])
    ends = np.cumsum(lengths, dtype=np.int32)
    return [ends - lengths, ends]


def id_rows(rows):
    return [*ragged(rows), i32([index for row in rows for index in row])]


def strings(op, *rows):
    """A text in a tuple is an added token."""
    pieces = [(encoded(t[0]), True) if isinstance(t, tuple) else (encoded(t), False) for row in rows for t in row]
    fed = write_strings(pieces, len(op.fed))
    return ragged(rows) + fed[2:] if len(op.fed) >= 5 else fed


def meant(ops, op, fed):
    meaning = ops.meaning(op)
    return meaning.apply(meaning.read_input(op.with_constants(fed)))


def actual(ops, op, fed):
    outputs = ops.runner.run_op(op, fed)
    return outputs if isinstance(outputs, Failure) else ops.meaning(op).read_output(outputs)


def agreed(ops, op, fed):
    wanted = meant(ops, op, fed)
    assert actual(ops, op, fed) == wanted
    return wanted


def disputed(ops, op, fed):
    wanted = meant(ops, op, fed)
    assert actual(ops, op, fed) != wanted
    return wanted


def texts_of(rows):
    return [text.decode() for text, _ in rows[0]]


def rows_of(words):
    return st.lists(st.lists(words, min_size=1, max_size=4), min_size=1, max_size=3)


# Regular expressions


@cache
def replace(pattern, replacement="<$0>", everywhere=True):
    return Op("", "RegexNormalization", {"global_replace": everywhere}, [*[None] * 4, u8(pattern), u8(replacement)])


@cache
def split(pattern, behaviour="isolate", invert=False):
    return Op("", "RegexSplit", {"behaviour": behaviour, "invert": invert}, [*[None] * 6, u8(pattern)])


CONTRACTIONS = "'s|'t|'re|'ve|'m|'ll|'d"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
MODEL_PATTERNS = {
    "gpt2": CONTRACTIONS + r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": rf"(?i:{CONTRACTIONS})|" + r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES,
    "o200k": rf"[^\r\n\p{{L}}\p{{N}}]?(?:{UPPER}*{LOWER}+|{UPPER}+{LOWER}*)(?i:{CONTRACTIONS})?|{SPACES}",
    "deepseek": r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[一-龥぀-ゟ゠-ヿ]+| ?[\p{P}\p{S}]+[\r\n]*|\s+$""",
    "clip": r"<\|startoftext\|>|" + CONTRACTIONS + r"|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    "possessive": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+|\s++$|\s",
}
CLASSES = r"""\s \w \d \h \v \R \N . [\W] [\S] [^\W\d] [\H] \pL \p{^N} \p{L&} \p{Mn} \p{Cf} \p{Han} \p{Common}
[[:alpha:]] [[:^alnum:]] [[:punct:]] [[:space:]] [[:word:]] [[:digit:]] (?i)[a-z] (?i:s|k|i|ß) (?i)[^\s\p{L}x]"""
SYNTAX = r"""\b \B $ \Z \z (?m)^ (?m)$ (?s). ^\s*|\s*$ a{,2} a{,} a{e} a* |a (a(?i)b)|i (?#[)\w (.)\1 a\Kb [[a]] []a]
[\w-] [a-] [,-\]] [a&&b] \Q[]\E+ \x{4f60}\x7 \0 \<\|\_\é (?|(a)|(b)) (^)((?!a|$)|(?=[\r\n]))"""
FRAGMENTS = [*"abIiİıſKß'_-[]{},.<|é你、の²٣7 \t\n\r\x00\x85\xa0\u0301\u0345\u180e\u2028🦉", "'S", "'ll", "12", "{e}"]
TEXT = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=10).map("".join)
# Characters old enough for every side's tables; the long runs of ideographs and syllables are thinned out.
SETTLED = [
    character
    for character in map(chr, range(0x10000))
    if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs")
    and unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character)
    and (not "\u3400" < character < "\uf900" or ord(character) % 97 == 0)
    and character != "\u0295"  # Unicode 17 changed its category.
]


@pytest.mark.parametrize("name", MODEL_PATTERNS)
@few
@given(rows=rows_of(TEXT | st.tuples(TEXT)))
def test_the_patterns_of_real_models(ops, name, rows):
    op = split(MODEL_PATTERNS[name])
    agreed(ops, op, strings(op, *rows))


@pytest.mark.parametrize("pattern", CLASSES.split())
def test_classes_hold_the_same_characters(ops, pattern):
    op = replace(pattern, "")
    agreed(ops, op, strings(op, ["".join(SETTLED)]))


@pytest.mark.parametrize(
    "pattern",
    [
        *SYNTAX.split(),
        "(?x) a \\s # [\n | b{1, 2}",
    ],
)
@settings(max_examples=5)
@given(texts=st.lists(TEXT, max_size=8))
def test_syntax_is_read_as_pcre2_reads_it(ops, pattern, texts):
    op = replace(pattern, "<>")
    agreed(ops, op, strings(op, [*texts, "aab aB a{e}\n\n", "[]] I a{,} bb 你\a <|_é\n"]))


@pytest.mark.parametrize("pattern", [r" ?[^(\s|[.,!?…])]+", r"[+-\w]", r"\u0061", r"\p{Alnum}", r"(?<=a+)b", "a\\"])
def test_patterns_that_pcre2_refuses(ops, pattern):
    assert ops.dialect.refuses(pattern)


@pytest.mark.parametrize("pattern", [r"\Qb", "(?x)b # c", "(*UCP)b", r"\X", *MODEL_PATTERNS.values()])
def test_patterns_that_pcre2_accepts(ops, pattern):
    assert not ops.dialect.refuses(pattern)


@pytest.mark.parametrize(
    ("pattern", "text"), [(r"(a)\g1", "aa"), (r"\X", "a"), ("[[:graph:]]", "a"), (r"(?i)\p{Lu}", "a"), (".", b"\xff")]
)
def test_a_doubtful_pattern_has_no_meaning(ops, pattern, text):
    with pytest.raises(NoMeaning):
        meant(ops, replace(pattern), strings(replace(pattern), [text]))


@few
@given(
    st.sampled_from(["", "$1", r"\1 ", "${1}", "$$", "$name", r"\n"]), st.booleans(), rows_of(TEXT | st.tuples(TEXT))
)
def test_replacements(ops, replacement, everywhere, rows):
    op = replace(r"(?<name>\w)", replacement, everywhere)
    agreed(ops, op, strings(op, *rows, [""]))


@pytest.mark.parametrize("replacement", ["$", "$3", "$2"])
def test_a_replacement_that_names_no_matched_group_is_invalid(ops, replacement):
    op = replace("(a)|(b)", replacement)
    with pytest.raises(InvalidParameters):
        meant(ops, op, strings(op, ["a"]))


def test_an_old_converters_pattern_means_what_it_was_written_for(ops):
    op = replace("(^)(.+)", r"▁\2")
    assert texts_of(agreed(ops, op, strings(op, ["\nowl"]))) == ["▁\nowl"]


@pytest.mark.parametrize(("pattern", "content", "text"), [("a", "0123456789", "a" * 20), ("(^)(.+)", "x", "owl")])
def test_upstream_gives_up_on_a_long_result_and_rewrites_a_users_pattern(ops, pattern, content, text):
    op = replace(pattern, content)
    wanted = normalizers.Replace(Regex(pattern), content).normalize_str(text)
    assert texts_of(disputed(ops, op, strings(op, [text]))) == [wanted]


BEHAVIOURS = {
    "remove": "removed",
    "isolate": "isolated",
    "contiguous": "contiguous",
    "mergedwithprevious": "merged_with_previous",
    "mergedwithnext": "merged_with_next",
}


def split_by_tokenizers(pattern, behaviour, invert, text):
    return [
        part for part, _ in pre_tokenizers.Split(Regex(pattern), BEHAVIOURS[behaviour], invert).pre_tokenize_str(text)
    ]


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@given(st.sampled_from(["-", "-+", "-|a", "-*", "|a", "(?=a)", r"\b"]), st.booleans(), st.text("a-é", max_size=7))
def test_splitting_means_what_tokenizers_does(ops, behaviour, pattern, invert, text):
    op = split(pattern, behaviour, invert)
    assert texts_of(meant(ops, op, strings(op, [text]))) == split_by_tokenizers(pattern, behaviour, invert, text)


@pytest.mark.parametrize(
    ("behaviour", "invert"), [*((name, False) for name in BEHAVIOURS), ("remove", True), ("isolate", True)]
)
@few
@given(rows_of(st.lists(st.sampled_from(["-a", "--é", "-éa"]), max_size=3).map(lambda parts: "a" + "".join(parts))))
def test_splitting_between_words(ops, behaviour, invert, rows):
    op = split("-+", behaviour, invert)
    agreed(ops, op, strings(op, *rows))


@pytest.mark.parametrize(
    ("pattern", "behaviour", "text"),
    [
        (r"\d*", "isolate", "a1"),
        ("-", "mergedwithnext", "a--b"),
        ("-", "mergedwithnext", "ab--"),
        ("-", "mergedwithprevious", "a--b"),
        ("a|b+", "contiguous", "aab"),
    ],
)
def test_upstream_splits_wrongly_at_empty_and_adjacent_matches(ops, pattern, behaviour, text):
    op = split(pattern, behaviour)
    assert texts_of(disputed(ops, op, strings(op, [text]))) == split_by_tokenizers(pattern, behaviour, False, text)


def test_upstream_makes_one_row_of_a_batch_of_empty_texts(ops):
    assert disputed(ops, split("-"), strings(split("-"), [""], [""])) == [[], []]


SPECIAL = Op("", "SpecialTokensSplit", {}, [*[None] * 5, u8(r"(\<\|a\|\>|\<\ \é\>)|(?:\s*)(\[M\])|(▁x)(?:\s*)")])


@given(
    st.lists(st.lists(st.sampled_from(["<|a|>", "< é>", "[M]", "▁x", " ", "\n", "a", "<"])).map("".join), min_size=1)
)
def test_special_tokens(ops, texts):
    agreed(ops, SPECIAL, strings(SPECIAL, ["a"], *([text] for text in texts)))


# Unicode


@cache
def chars_map(form, fold=False, **flags):
    attributes = {"normalization_form": form, "case_fold": fold, "remove_extra_whitespaces": False}
    return Op("", "CharsMapNormalization", attributes | flags, [None] * 4)


@pytest.mark.parametrize(
    ("form", "fold"),
    [("identity", True), ("nfc", False), ("nfd", False), ("nfkc", False), ("nfkd", False), ("nfd", True)],
)
def test_normal_forms_and_folding_of_each_character(ops, form, fold):
    op = chars_map(form, fold)
    agreed(ops, op, strings(op, ["|".join(SETTLED), "", ("É",)]))


@few
@given(st.booleans(), st.booleans(), st.booleans(), st.lists(st.text("aÉ \t\xa0", max_size=6), min_size=1))
def test_whitespace_flags(ops, remove, prefix, escape, texts):
    op = chars_map("nfkc", remove_extra_whitespaces=remove, add_dummy_prefix=prefix, escape_whitespaces=escape)
    agreed(ops, op, strings(op, texts))


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_upstream_does_not_reorder_marks(ops, form):
    op, text = chars_map(form.lower()), "q\u0307\u0323"
    assert texts_of(disputed(ops, op, strings(op, [text]))) == [getattr(normalizers, form)().normalize_str(text)]


ASCII_FOLD = Op("", "CaseFold", {"encoding": ""}, [None] * 3)


@few
@given(st.lists(TEXT, min_size=1))
def test_ascii_case_folding(ops, texts):
    agreed(ops, ASCII_FOLD, strings(ASCII_FOLD, texts))


def test_the_byte_alphabet(ops):
    there, back = Op("", "BytesToChars", {}, [None] * 6), Op("", "CharsToBytes", {}, [None] * 5)
    [letters] = texts_of(agreed(ops, there, strings(there, [bytes(range(256))])))
    assert set(letters) == set(pre_tokenizers.ByteLevel.alphabet())
    assert agreed(ops, back, strings(back, [letters[:9], letters[9:]])) == [[(bytes(range(256)), False)]]


# Models

LETTERS = ["<unk>", "a", "b", "c", "é"]
MERGES = [("a", "b"), ("b", "c"), ("ab", "c"), ("é", "a"), ("c", "ab")]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def bpe(letters, merges, added=(), **attributes):
    tokens = [*letters, *(left + right for left, right in merges), *added]
    constants = [*table(tokens), *table(left for left, _ in merges), *table(right for _, right in merges)]
    constants += [*table(added), i32([tokens.index(token) for token in added])] if added else []
    plain = {"unk_token": "<unk>", "fuse_unk": False, "suffix_indicator": "", "end_suffix": "", "byte_fallback": False}
    return Op("", "BPETokenizer", plain | attributes, [*[None] * 5, *constants])


def word_piece(tokens, prefix="##"):
    attributes = {"suffix_indicator": prefix, "max_bytes_per_word": 8}
    return Op("", "WordpieceTokenizer", attributes, [*[None] * 5, *table(tokens), i32(0)])


def unigram(scored, byte_fallback=False):
    constants = [*table(token for token, _ in scored), np.array([score for _, score in scored], np.float32)]
    return Op("", "UnigramTokenizer", {"unk_token_id": 0, "byte_fallback": byte_fallback}, [*[None] * 5, *constants])


def numbered(tokens):
    return {token: index for index, token in enumerate(tokens)}


def ids_by(model, word):
    return [[token.id for token in model.tokenize(word)]]


def words(*parts):
    return st.lists(st.sampled_from(parts), min_size=1, max_size=6).map("".join)


PIECES = ["[UNK]", "a", "ab", "é", "##a", "##b", "##bc", "##é"]
SCORED = [("<unk>", 0), ("a", -1), ("b", -2.5), ("ab", -3.25), ("bé", -4), ("abé", -4.125), ("c", -9)]
BYTES = [bytes([byte]) for byte in reversed(range(256))]
MODELS = {
    "characters": (bpe(LETTERS, MERGES, ["<end>"]), words(*"abcéx") | st.just("<end>")),
    "bytes": (bpe(BYTES, [(b"\xc3", b"\xa9"), (b"a", b"\xc3\xa9"), (b" ", b"a")], [b"<end>"]), words(*"aé 你")),
    "fallback": (bpe(LETTERS + BYTE_TOKENS, MERGES, byte_fallback=True), words(*"abcéx你")),
    "suffix": (bpe(["a", "b", "a</w>", "b</w>"], [("a", "b</w>"), ("b", "a")], end_suffix="</w>"), words(*"ab")),
    "word piece": (word_piece(PIECES), words(*"abcé")),
    "unigram": (unigram(SCORED), words(*"abcéx你")),
    "word level": (
        Op("", "VocabEncoder", {}, [*[None] * 3, *table(["a", "ab", "é"]), i32([7, 5, 6]), i32(9)]),
        st.text("abé", max_size=2),
    ),
}


@pytest.mark.parametrize("name", MODELS)
@given(data=st.data())
def test_models(ops, name, data):
    op, word = MODELS[name]
    agreed(ops, op, strings(op, *data.draw(rows_of(word))))


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(data=st.data())
def test_a_reduced_vocabulary_gives_the_same_tokens(ops, name, data):
    def tokens(op):
        meaning, [ids] = ops.meaning(op), agreed(ops, op, fed)
        return ids if name == "word level" else [*map(meaning.token, ids)]

    op, word = MODELS[name]
    fed, meaning = strings(op, [data.draw(word)]), ops.meaning(op)
    assert tokens(meaning.with_entries(meaning.entries(meaning.read_input(op.with_constants(fed))))) == tokens(op)


@pytest.mark.parametrize(
    ("letters", "merges", "attributes", "word"),
    [
        pytest.param(LETTERS, MERGES, {"fuse_unk": True}, "axxb", id="fuse_unk is ignored"),
        pytest.param(LETTERS, MERGES, {}, "你", id="an unknown for each byte"),
        pytest.param([*LETTERS, "ca"], MERGES, {}, "ca", id="a token that no merge makes"),
        pytest.param(LETTERS + BYTE_TOKENS + [*"<>0x41"], MERGES, {}, "<0x41>", id="a byte token in the text"),
        pytest.param(["a", "b", "#a", "#b"], [], {"suffix_indicator": "#"}, "ab", id="the prefix is ignored"),
    ],
)
def test_upstream_bpe(ops, letters, merges, attributes, word):
    op = bpe(letters, merges or [("a", "b")], **attributes)
    names = {"suffix_indicator": "continuing_subword_prefix"}
    model = models.BPE(
        numbered([*letters, *map("".join, merges)]),
        merges,
        unk_token="<unk>",
        **{names.get(name, name): value for name, value in attributes.items()},
    )
    assert disputed(ops, op, strings(op, [word])) == ids_by(model, word)


def test_a_merge_drops_the_prefix_of_its_second_part(ops):
    op = bpe(["a", "#b", "ab"], [("a", "#b")], suffix_indicator="#")
    assert meant(ops, op, strings(op, ["ab"])) == [[2]]


@pytest.mark.parametrize(("prefix", "word"), [("##", "##a"), ("", "aa")])
def test_upstream_word_piece_never_starts_a_word_with_the_prefix(ops, prefix, word):
    op, model = word_piece(PIECES, prefix), models.WordPiece(numbered(PIECES), continuing_subword_prefix=prefix)
    assert disputed(ops, op, strings(op, [word])) == ids_by(model, word)


@pytest.mark.parametrize(
    ("scored", "byte_fallback", "word"),
    [
        pytest.param(SCORED + [(token, -5) for token in BYTE_TOKENS], True, "ax", id="byte_fallback is ignored"),
        pytest.param([("<unk>", 0), ("c", -64), ("x", -(2**-22)), ("xx", -(2**-20))], False, "cxx", id="float32 sums"),
    ],
)
def test_upstream_unigram(ops, scored, byte_fallback, word):
    op = unigram(scored, byte_fallback)
    assert disputed(ops, op, strings(op, [word])) == ids_by(models.Unigram(scored, 0, byte_fallback), word)


@given(words(*"abcéx", "<unk>"))
def test_unigram_means_what_the_whole_model_does(ops, word):
    op = MODELS["unigram"][0]
    assert meant(ops, op, strings(op, [word])) == ids_by(models.Unigram(SCORED, 0, False), word)


# Rows of ids

IDS = st.lists(st.integers(0, 9), max_size=7)


@cache
def truncate(sequences, side):
    return Op(
        "", "Truncate", {"m_num_inputs": sequences}, [*[None] * (3 * sequences + 1), u8(side), u8("longest_first")]
    )


def truncated_by_tokenizers(pair, limit, side):
    tokenizer = Tokenizer(models.WordLevel(numbered("0123456789"), "0"))
    tokenizer.enable_truncation(limit, direction=side)
    encoding = tokenizer.encode(*([*map(str, ids)] for ids in pair), is_pretokenized=True)
    return [[i for i, kind in zip(encoding.ids, encoding.type_ids, strict=True) if kind == place] for place in (0, 1)]


@given(st.tuples(IDS, IDS), st.integers(2, 9), st.sampled_from(["left", "right"]))
def test_truncating_a_pair(ops, pair, limit, side):
    op, fed = truncate(2, side), [*id_rows([pair[0]]), *id_rows([pair[1]]), i32(limit)]
    is_odd_tie = limit % 2 and len(pair[0]) == len(pair[1]) > limit / 2
    assert (disputed if is_odd_tie else agreed)(ops, op, fed) == truncated_by_tokenizers(pair, limit, side)


def test_upstream_gives_the_odd_token_of_a_tie_to_the_first(ops):
    pair = [1, 2, 3], [4, 5, 6]
    fed = [*id_rows([pair[0]]), *id_rows([pair[1]]), i32(5)]
    assert disputed(ops, truncate(2, "right"), fed) == truncated_by_tokenizers(pair, 5, "right")


@few
@given(st.lists(IDS, min_size=1), st.integers(0, 8), st.sampled_from(["left", "right"]))
def test_truncating_single_texts(ops, rows, limit, side):
    agreed(ops, truncate(1, side), [*id_rows(rows), i32(limit)])


COMBINE = Op("", "CombineSegments", {}, [i32(0), i32(1), i32([101]), *[None] * 6, i32([0, 0, 1])])
PAD = {right: Op("", "RaggedToDense", {"pad_right": right}, [*[None] * 4, i32(-1)]) for right in (False, True)}


@few
@given(st.lists(st.tuples(IDS, IDS), min_size=1))
def test_combining_segments(ops, pairs):
    agreed(ops, COMBINE, [tensor for rows in zip(*pairs, strict=True) for tensor in id_rows(rows)])


@few
@given(st.lists(IDS, min_size=1), st.integers(0, 3), st.booleans())
def test_padding(ops, rows, extra, right):
    agreed(ops, PAD[right], [*id_rows(rows), i32(max(map(len, rows)) + extra)])


# Decoding

DECODER = Op("", "VocabDecoder", {}, [None, *table(["a", "", "é", b"\xff", "<end>"]), i32([4])])
FALLBACK = Op("", "ByteFallback", {}, [None] * 3)
FUZE = Op("", "FuzeRagged", {}, [None] * 4)
VALIDATE = {
    mode: Op("", "UTF8Validate", {"replace_mode": mode == "replace"}, [None] * 3) for mode in ("replace", "ignore")
}


@few
@given(st.lists(st.integers(-1, 6), max_size=6))
def test_vocabulary_decoding_and_its_reduction(ops, ids):
    fed, meaning = [i32([ids, ids[::-1]])], ops.meaning(DECODER)
    assert agreed(ops, DECODER, fed) == agreed(ops, meaning.with_entries(meaning.entries([ids])), fed)


@few
@given(st.lists(st.sampled_from([*BYTE_TOKENS, "", "<0x4>", "<0x411>"]) | st.text("a<é", max_size=7), min_size=1))
def test_byte_fallback(ops, tokens):
    agreed(ops, FALLBACK, strings(FALLBACK, tokens))


@pytest.mark.parametrize("token", ["<html>", "<0x6a>"])
def test_upstream_turns_other_six_byte_tokens_into_0xff(ops, token):
    assert texts_of(disputed(ops, FALLBACK, strings(FALLBACK, [token]))) == [decoders.ByteFallback().decode([token])]


@few
@given(rows_of(st.text("aé", max_size=2)))
def test_fusing(ops, rows):
    *fed, data = ragged(rows) + table(token for row in rows for token in row)
    meaning = ops.meaning(FUZE)
    assert meaning.read_output([*ops.runner.run_op(FUZE, fed), data]) == meaning.apply(meaning.read_input([*fed, data]))


BROKEN = [b"a", "é你🦉".encode(), b"\x80", b"\xff", b"\xc3a", b"\xe4\xbd", b"\xf0\x9f", b"\xc0\x80"]


@pytest.mark.parametrize("mode", VALIDATE)
@few
@given(st.lists(st.lists(st.sampled_from(BROKEN)).map(b"".join), min_size=1))
def test_utf8_validation(ops, mode, texts):
    agreed(ops, VALIDATE[mode], strings(VALIDATE[mode], texts))


@pytest.mark.parametrize("data", [b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe0\x80a"])
def test_upstream_passes_surrogates_and_miscounts_broken_sequences(ops, data):
    op = VALIDATE["replace"]
    assert texts_of(disputed(ops, op, strings(op, [data]))) == [data.decode(errors="replace")]


# SentencePiece


@cache
def sentencepiece_model():
    written = io.BytesIO()
    lines = ["the owl sat on a low wall", "a slow owl saw the tall seal", "é on the lawn"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=written, vocab_size=276, byte_fallback=True, minloglevel=2
    )
    return written.getvalue()


@cache
def sentencepiece_op(bos=False, eos=False, reverse=False, added=()):
    attributes = {"add_bos": bos, "add_eos": eos, "reverse": reverse, "nbest_size": 1, "alpha": 1.0}
    special = [*table(added), i32(range(900, 900 + len(added)))] if added else []
    return Op("", "SentencepieceTokenizer", attributes, [u8(sentencepiece_model()), *[None] * 3, *special])


@few
@given(st.booleans(), st.booleans(), st.booleans(), st.lists(words("owl", " ", "é", "你", "<t>", "ﬁ", ""), min_size=1))
def test_sentencepiece_encoding(ops, bos, eos, reverse, texts):
    for op in sentencepiece_op(bos, eos, reverse), sentencepiece_op(False, eos, reverse, ("<t>",)):
        agreed(ops, op, strings(op, texts))


def test_upstream_starts_each_part_between_added_tokens_with_bos(ops):
    op = sentencepiece_op(bos=True, added=("<t>",))
    owl = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model()).encode("owl")
    assert disputed(ops, op, strings(op, ["owl<t>owl"])) == [[1, *owl, 900, *owl]]


def test_the_end_marker_may_be_a_user_defined_piece(ops):
    control = b"</s>\x15\x00\x00\x00\x00\x18\x03"
    assert control in sentencepiece_model()
    model, plain = sentencepiece_model().replace(control, control[:-1] + b"\x04"), sentencepiece_op(eos=True)
    op = Op("", plain.type, plain.attributes, [u8(model), *[None] * 3])
    assert meant(ops, op, strings(op, [""])) == [[2]]


@cache
def sentencepiece_decoder():
    return Op("", "SentencepieceDetokenizer", {}, [u8(sentencepiece_model()), None])


@given(st.lists(st.integers(0, 280) | st.integers(259, 275), min_size=1, max_size=8))
def test_sentencepiece_decoding(ops, ids):
    agreed(ops, sentencepiece_decoder(), [i32([ids, ids[::-1]])])


@cache
def precompiled():
    """The model's own nmt_nfkc map: field 2 of its normalizer's spec, which follows the name."""
    model = sentencepiece_model()
    length = re.search(rb"nmt_nfkc\x12([\x80-\xff]*[\x00-\x7f])", model)
    size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(length[1]))
    data = model[length.end() : length.end() + size]
    return data, Op("", "CharsMapNormalization", {"remove_extra_whitespaces": False}, [*[None] * 4, u8(data)])


def test_a_precompiled_map_on_each_character(ops):
    op = precompiled()[1]
    agreed(ops, op, strings(op, [*SETTLED[1:], "e\u0301", " a  b ", ""]))


def test_upstream_maps_by_longest_match_and_tokenizers_by_grapheme(ops):
    (data, op), text = precompiled(), "\xaa\u0331"
    assert texts_of(disputed(ops, op, strings(op, [text]))) == [normalizers.Precompiled(data).normalize_str(text)]
