"""Tokenizer files: what each is recognised as, what is refused, and that each wrapper agrees with its reference."""

import contextlib
import importlib
import json
import time
from dataclasses import asdict

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import trained
from tokenizer_diagnostics.errors import DiagnosisError
from tokenizer_diagnostics.formats import FORMATS, recognise
from tokenizer_probe.records import Unconvertible
from trained import SPLIT_PATTERN, write, write_yaml

TEXTS = [
    *trained.CORPUS,
    *["", " ", " the", "the ", "  the   tide  ", "the\ttide\n\ncame\r\n", "a\xa0b\u3000c\x0bd", "a▁b ▁"],
    *["the 🦀🦀 tide Ω", "🦀", "ﬁne ①", "12345678 x  \n y ", "the<sep>tide <sep> in"],
]
RANKS = "YQ== 0\nYg== 1\nYWI= 2\n"


def setup_of(path, **arguments):
    defaults = {"entry": None, "split_pattern": None, "special_tokens": [], "use_sentencepiece_backend": False}
    return recognise(path, **{"workspace": path.parent, "sample": TEXTS, **defaults, **arguments})


def load(path, **arguments):
    setup = json.loads(json.dumps(asdict(setup_of(path, **arguments))))
    return importlib.import_module(f"tokenizer_probe.original.loaders.{setup['loader']}").load(**setup["arguments"])


def assert_faithful(tokenizer, reference, texts=TEXTS):
    assert tokenizer.model_input_names == ["input_ids", "attention_mask"]
    assert tokenizer.clean_up_tokenization_spaces is False
    special_ids = [token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special]
    for text in texts:
        for add in (True, False):
            ids = reference.encode(text, add)
            assert tokenizer(text, add_special_tokens=add)["input_ids"] == ids, text
        for skip in (True, False):
            for decoded in (ids, ids + special_ids):
                assert tokenizer.decode(decoded, skip_special_tokens=skip) == reference.decode(decoded, skip), text


@pytest.mark.parametrize("template", [False, True])
@pytest.mark.parametrize("model", ["bpe", "unigram", "wordpiece", "character"])
def test_tokenizer_json_is_wrapped_faithfully(tmp_path, model, template):
    assert_faithful(*load(trained.tokenizer_json(tmp_path / "any.name", model, template=template)))


def test_no_token_is_added_to_a_file_that_has_none(tmp_path):
    for tokenizer, _ in [
        load(trained.tokenizer_json(tmp_path / "bpe", special_tokens=())),
        load(trained.character_vocabulary(tmp_path / "characters", markers=())),
        load(write(tmp_path / "ranks", RANKS), split_pattern="."),
    ]:
        assert not tokenizer.added_tokens_decoder


def test_saved_truncation_and_padding_wait_for_the_call(tmp_path):
    from tokenizers import Tokenizer

    path = trained.tokenizer_json(tmp_path / "tokenizer.json")
    saved = Tokenizer.from_file(str(path))
    saved.enable_truncation(4)
    saved.enable_padding(length=4, pad_token="</s>", pad_id=2)
    saved.save(str(path))
    tokenizer, reference = load(path)
    assert_faithful(tokenizer, reference)
    assert tokenizer("a", truncation=True, padding="max_length")["input_ids"] == saved.encode("a").ids


def test_mammoth_keeps_the_post_processor(tmp_path):
    tokenizer, reference = load(trained.mammoth_configuration(tmp_path / "train.yaml"), entry="src_vocab.en")
    assert_faithful(tokenizer, reference)
    _, with_template = load(tmp_path / "vocab/en.json")
    assert reference.encode("the tide", True) == with_template.encode("the tide", True)


@pytest.mark.parametrize("backend", [False, True])
@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False},
        {"user_defined_symbols": ["<sep>"], "add_dummy_prefix": False, "bos_id": -1, "eos_id": -1},
    ],
)
def test_sentencepiece_is_wrapped_faithfully(tmp_path, model_type, options, backend):
    import sentencepiece

    path = trained.sentencepiece_model(tmp_path / "pieces.bin", model_type, **options)
    tokenizer, reference = load(path, use_sentencepiece_backend=backend)
    assert tokenizer.is_fast is not backend
    assert_faithful(tokenizer, reference)
    library = sentencepiece.SentencePieceProcessor(model_file=str(path))
    assert [reference.encode(text, True) for text in TEXTS] == library.encode(TEXTS)


def test_sentencepiece_models_that_cannot_be_wrapped_say_why(tmp_path):
    path = trained.sentencepiece_model(tmp_path / "words.model", "word")
    with pytest.raises(ValueError, match="use_sentencepiece_backend=true"):
        load(path)
    assert_faithful(*load(path, use_sentencepiece_backend=True))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize("pattern", [SPLIT_PATTERN, r"\p{L}+", r" ?\p{L}++|\p{N}{1,3}+|\s++$|[^$]"])
def test_tiktoken_is_wrapped_faithfully(tmp_path, pattern):
    path = trained.tiktoken_ranks(tmp_path / "ranks")
    tokenizer, reference = load(path, split_pattern=pattern, special_tokens=["<a>", "<b>=320", "<c=d>=400"])
    assert_faithful(tokenizer, reference, [*TEXTS, "the<a> tide"])
    assert reference.encode("<a><b><c=d>", True) == [321, 320, 400]


def test_character_vocabulary_is_wrapped_faithfully(tmp_path):
    assert_faithful(*load(trained.character_vocabulary(tmp_path / "with-unknown.json")))
    tokenizer, reference = load(write(tmp_path / "plain.json", '{"a": 5, " ": 0, "é": 2}'))
    assert_faithful(tokenizer, reference, [" aé a"])
    assert reference.encode("é a", True) == [2, 0, 5]
    with pytest.raises(ValueError, match="'b' is not in the vocabulary"):
        reference.encode("ab", True)


@pytest.mark.parametrize("backend", [False, True])
@pytest.mark.parametrize("type_name", ["SpaceTokenizer", "CharacterTokenizer", "SentencePieceTokenizer"])
def test_opennmt_is_wrapped_faithfully(tmp_path, type_name, backend):
    path = trained.opennmt_data_configuration(tmp_path / "data.yml", type_name)
    tokenizer, reference = load(path, use_sentencepiece_backend=backend)
    assert_faithful(tokenizer, reference)
    lines = (tmp_path / "source.txt").read_text(encoding="utf-8").splitlines()
    assert reference.encode("🦀", True)[-1] == len(lines)
    assert "".join(lines[index] for index in reference.encode("the", True)).lstrip("▁") == "the"
    assert "sample" not in setup_of(path).arguments
    assert_faithful(*load(tmp_path / "source.yml", use_sentencepiece_backend=backend))


def test_without_a_vocabulary_ids_stand_for_tokens(tmp_path):
    text = "a\xa0b \t c\x0bc"
    tokenizer, reference = load(trained.opennmt_tokenizer(tmp_path / "space.yml", "SpaceTokenizer"), sample=[text])
    assert tokenizer.convert_ids_to_tokens(reference.encode(text, True)) == ["a\xa0b", "c", "c"]


def test_a_listed_unk_is_not_the_unknown_id(tmp_path):
    write(tmp_path / "words", "<unk>\ntide\n")
    tokenizer, reference = load(write(tmp_path / "data.yml", "data: {source_vocabulary: words}"))
    assert reference.encode("<unk> tide gull", True) == [0, 1, 2]
    assert_faithful(tokenizer, reference, ["<unk> tide gull"])


@pytest.mark.parametrize(
    "text",
    [
        "type: OpenNMTTokenizer\nparams: {mode: aggressive, joiner_annotate: true}",
        "mode: aggressive\njoiner_annotate: true",
        "data:\n  source_tokenization: {joiner_annotate: true}",
        """data:\n  source_tokenization: '{"joiner_annotate": true}'""",
    ],
)
def test_opennmt_tokenizer_is_unconvertible_and_shows_its_tokens(tmp_path, text):
    pytest.importorskip("pyonmttok")
    with pytest.raises(Unconvertible, match="must tokenize first") as raised:
        load(write(tmp_path / "tokenizer.yml", text))
    assert raised.value.type_name == "OpenNMTTokenizer"
    assert raised.value.tokenize("Ahoy, gull") == ["Ahoy", "￭,", "gull"]


RESAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "comments": lambda text: "# saved by hand\n" + text + "\n# the end",
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_file_gives_the_same_result(tmp_path, change):
    data = trained.opennmt_data_configuration(tmp_path / "DATA.YML", "CharacterTokenizer")
    mammoth = trained.mammoth_configuration(tmp_path / "TRAIN.YAML")
    ranks = trained.tiktoken_ranks(tmp_path / "RANKS.TXT")
    characters = trained.character_vocabulary(tmp_path / "CHARACTERS.JSON")
    calls = {data: {}, mammoth: {"entry": "src_vocab.en"}, ranks: {"split_pattern": SPLIT_PATTERN}, characters: {}}

    def results():
        return [(setup_of(path, **given), load(path, **given)[0](TEXTS)["input_ids"]) for path, given in calls.items()]

    clean = results()
    paths = [data, mammoth, ranks, tmp_path / "source.yml"]
    if change != "comments":  # JSON has none, and in a vocabulary # is a token.
        paths += [characters, tmp_path / "vocab/en.json", tmp_path / "source.txt"]
    for path in paths:
        write(path, RESAVED[change](path.read_text(encoding="utf-8")))
    assert results() == clean


def test_paths_resolve_as_opennmt_does_and_then_beside_the_file(tmp_path):
    path = write_yaml(tmp_path / "configs/data.yml", {"model_dir": "run", "data": {"source_vocabulary": "words"}})
    for folder in ["configs", "work", "work/run"]:
        words = write(tmp_path / folder / "words", "tide\n")
        assert setup_of(path, workspace=tmp_path / "work").arguments["vocabulary"] == str(words)


def test_every_file_read_is_watched(tmp_path):
    path = trained.opennmt_data_configuration(tmp_path / "data.yml", "SentencePieceTokenizer")
    assert sorted(setup_of(path).watched) == sorted(map(str, tmp_path.iterdir()))


def test_norwegian_is_a_language_and_a_single_entry_needs_no_name(tmp_path):
    named = trained.tokenizer_json(tmp_path / "no.json")
    path = write(tmp_path / "train.yaml", "use_hf_tokenizer: true\nsrc_vocab:\n  no: no.json\n")
    assert setup_of(path) == setup_of(path, entry="src_vocab.no", use_sentencepiece_backend=True)
    assert setup_of(path).watched == (str(path), str(named))


def test_an_unknown_file_lists_the_kinds(tmp_path):
    for content in [b"", b"Dear diary", b"\x80\x04\x95", b"[1, 2]", b'{"model_type": "bert"}', b"word 12\ntide 7\n"]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(DiagnosisError) as raised:
            setup_of(tmp_path / "file")
        assert all(kind.name in str(raised.value) for kind in FORMATS)


MAMMOTH = "use_hf_tokenizer: true\nsrc_vocab: {en: absent.json}\ntgt_vocab: {fi: file}\n"
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
REFUSALS = [
    (MAMMOTH, {}, "`entry` as one of: 'src_vocab.en', 'tgt_vocab.fi'"),
    (MAMMOTH, {"entry": "en"}, "has no entry 'en'"),
    (MAMMOTH, {"entry": "src_vocab.en"}, "absent.json.*`workspace`"),
    (MAMMOTH, {"entry": "tgt_vocab.fi"}, "is not a tokenizer.json"),
    ("src_vocab: {en: words}", {}, "without `use_hf_tokenizer: true`"),
    ("data: {source_vocabulary: a, target_vocabulary: b}", {}, "'source_tokenization', 'target_tokenization'"),
    ('{"source_vocabulary":\n"file"\n}\n\t\n\t', {}, "Line 5 .* repeats"),
    ("source_vocabulary: file", {}, "Line 1 .* whole line"),
    ("type: MosesTokenizer", {}, "one of: SpaceTokenizer"),
    ("type: SentencePieceTokenizer", {}, "params.model"),
    ("type: SentencePieceTokenizer\nparams: {model: file}", {}, "not a SentencePiece model"),
    ("type: SpaceTokenizer", {"entry": "source"}, "no use for `entry`"),
    ('{"a": 0}', {"split_pattern": "."}, "no use for `split_pattern`"),
    ('{"a": 0}', {"special_tokens": ["<s>"]}, "no use for `special_tokens`"),
    ('{"a": 0, "b": 0}', {}, "to both 'a' and 'b'"),
    ('{"a": 0, "the": 1}', {}, "'the' is neither one character"),
    ('{"a": true}', {}, "whole number"),
    ('{"a": 0,', {}, "not valid JSON"),
    ('{"model": {"vocab": {"a": 4000000000}}}', {}, "whole number"),
    (RANKS, {}, "as `split_pattern`"),
    (RANKS + "Yw==\n", {"split_pattern": "."}, "Line 4"),
    (RANKS + "YQ== 3\n", {"split_pattern": "."}, "Line 4 .* again"),
    (RANKS, {"split_pattern": ".", "special_tokens": ["<s>=1"]}, "to both"),
    (RANKS, {"split_pattern": ".", "special_tokens": ["<s>=99999999999"]}, "whole number"),
    (RANKS, {"split_pattern": ".", "special_tokens": ["<s>", "<s>=7"]}, "repeated"),
    ("type: !!python/name:builtins.len", {}, "not plain YAML"),
    ("type: SpaceTokenizer\nsaved: 2024-13-01", {}, "YAML cannot read"),
    (ALIAS_BOMB, {}, "aliases"),
    ("a: &a [*a]", {}, "aliases"),
    ("[" * 200_000, {}, "nesting"),
    ('{"a":' * 200_000, {}, "nested too deeply"),
]


@pytest.mark.parametrize(("text", "arguments", "message"), REFUSALS, ids=[message for *_, message in REFUSALS])
def test_a_refusal_is_quick_and_names_its_cause(tmp_path, text, arguments, message):
    started = time.process_time()
    with pytest.raises(DiagnosisError, match=message):
        setup_of(write(tmp_path / "file", text), **arguments)
    assert time.process_time() - started < 2


WORDS = st.sampled_from(
    [
        *["type", "params", "model", "vocab", "added_tokens", "id", "mode", "sp_model_path", "data", "model_dir"],
        *["source_tokenization", "source_vocabulary", "use_hf_tokenizer", "src_vocab", "a", "file", "\0", "x" * 300],
        *["SpaceTokenizer", "SentencePieceTokenizer", "OpenNMTTokenizer", "aggressive", "{", "<s>=1"],
    ]
)
DOCUMENTS = st.dictionaries(
    WORDS,
    st.recursive(
        WORDS | st.none() | st.booleans() | st.integers() | st.floats(),
        lambda values: st.lists(values, max_size=2) | st.dictionaries(WORDS, values, max_size=3),
        max_leaves=6,
    ),
    max_size=4,
)
FRAGMENTS = st.sampled_from([*"\n :-[]{}?#'\"", "YQ== 0", "&a ", "*a", "<<", "!!int ", "!!set ", "!!timestamp ", "a"])
TEXT_FILES = DOCUMENTS.map(json.dumps) | DOCUMENTS.map(yaml.safe_dump) | st.lists(FRAGMENTS).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    content=st.binary() | TEXT_FILES.map(str.encode),
    split_pattern=st.none() | st.just("."),
    special_tokens=st.lists(WORDS, max_size=1),
)
def test_any_file_is_recognised_or_refused(tmp_path_factory, content, split_pattern, special_tokens):
    path = tmp_path_factory.getbasetemp() / "file"
    path.write_bytes(content)
    with contextlib.suppress(DiagnosisError):
        json.dumps(setup_of(path, split_pattern=split_pattern, special_tokens=special_tokens).arguments)
