"""Each kind of file, trained with its real library, through the whole product."""

import json
from importlib.util import find_spec

import pytest

import trained
from in_process import runner, verdicts
from tokenizer_diagnostics import diagnose, generate_reproducer, trace, verify_fix
from tokenizer_diagnostics.calls.call import Call
from tokenizer_probe.bench.session import Session
from tokenizer_probe.fixing import trace as trace_job
from tokenizer_probe.jobs import diagnose as diagnose_job
from tokenizer_probe.records import Case
from tokenizer_probe.records.jobs import Diagnose, Trace
from tokenizer_probe.support.channel import Budget

PLAIN = "the ferry leaves at seven"
TIKTOKEN = {"split_pattern": trained.SPLIT_PATTERN, "special_tokens": ["<|stop|>"]}
BACK_END = {"use_sentencepiece_backend": True}


def opennmt(type_name):
    return lambda path: trained.opennmt_data_configuration(path, type_name)


# How to train it, the arguments, a text, and the findings.
CASES = {
    "unigram file agrees": (lambda path: trained.tokenizer_json(path, "unigram"), {}, PLAIN, []),
    "wordpiece file agrees": (lambda path: trained.tokenizer_json(path, "wordpiece", template=True), {}, PLAIN, []),
    "bpe file keeps the marker": (trained.tokenizer_json, {}, PLAIN, [("decoding", "python")]),
    "file without added tokens": (
        lambda path: trained.tokenizer_json(path, special_tokens=()),
        {},
        PLAIN,
        [("model", "python")],
    ),
    "mammoth agrees": (trained.mammoth_configuration, {"entry": "tgt_vocab.fi"}, PLAIN, []),
    "mammoth differs": (trained.mammoth_configuration, {"entry": "src_vocab.en"}, PLAIN, [("decoding", "python")]),
    "sentencepiece fast agrees": (trained.sentencepiece_model, {}, PLAIN, []),
    "sentencepiece op agrees": (lambda path: trained.sentencepiece_model(path, "bpe"), BACK_END, PLAIN, []),
    "sentencepiece fast differs": (lambda path: trained.sentencepiece_model(path, "bpe"), {}, "ß", [("model", "cpp")]),
    "our wrapping differs": (trained.sentencepiece_model, {}, "a <s>", [("conversion", "original")]),
    "tiktoken agrees": (trained.tiktoken_ranks, TIKTOKEN, PLAIN + "<|stop|>", []),
    "tiktoken without special tokens": (
        trained.tiktoken_ranks,
        {**TIKTOKEN, "special_tokens": []},
        PLAIN,
        [("model", "python")],
    ),
    "characters agree": (trained.character_vocabulary, {}, PLAIN, []),
    "characters without markers": (
        lambda path: trained.character_vocabulary(path, ()),
        {},
        PLAIN,
        [("model", "python")],
    ),
    "opennmt space agrees": (opennmt("SpaceTokenizer"), {}, PLAIN, []),
    "opennmt space differs": (opennmt("SpaceTokenizer"), {}, "a<s>", [("conversion", "original")]),
    "opennmt characters agree": (opennmt("CharacterTokenizer"), {}, PLAIN, []),
    "opennmt sentencepiece agrees": (opennmt("SentencePieceTokenizer"), {}, PLAIN, []),
    "opennmt without a vocabulary": (
        lambda path: trained.opennmt_tokenizer(path, "SpaceTokenizer"),
        {},
        "new words",
        [],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_kind_gets_a_right_report_and_trace(name, here, tmp_path):
    train, arguments, text, expected = CASES[name]
    call = Call({"model_id": str(train(tmp_path / "any.name")), "texts": [text], **arguments, **here})
    session = Session.open(call.setup, runner())
    found = diagnose_job.run(session, Budget(600), Diagnose(call.plan))
    assert verdicts(found.findings) == expected
    assert found.loading.reference != "transformers"
    assert verdicts(trace_job.run(session, Budget(600), Trace(Case((text,)))).findings) == expected


@pytest.mark.parametrize("name", ["sentencepiece fast differs", "opennmt space differs"])
def test_reproducers_and_replays_need_only_the_file(name, here, tmp_path):
    train, arguments, text, _ = CASES[name]
    saved = tmp_path / "report.json"
    report = diagnose(str(train(tmp_path / "any.name")), texts=[text], save_to=saved, **arguments, **here)
    assert generate_reproducer(report=saved).reproduces
    assert [fate.fate for fate in verify_fix(saved).findings] == ["unchanged"]
    if name == "sentencepiece fast differs":
        assert "use_sentencepiece_backend=True" in report.findings[0].workaround


def test_the_opennmt_tokenizer_cannot_be_a_graph(here, tmp_path):
    path = str(trained.opennmt_tokenizer(tmp_path / "onmt.yml", "OpenNMTTokenizer", mode="aggressive"))
    report = diagnose(path, texts=["tide-pools"], **here)
    assert (report.unsupported_types, report.findings[0].location) == (["OpenNMTTokenizer"], "unconvertible")
    assert (report.root_cause_location, report.suggested_fix_skill) == ("none", "none")
    if find_spec("pyonmttok"):
        assert '["tide", "-", "pools"]' in report.findings[0].expected
        assert trace(path, "tide-pools", **here).stages[0].original == ["tide", "-", "pools"]


SLOW_CLASS = """
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

class Own(SentencePieceBackend):
    def _tokenize(self, text, **options):
        return super()._tokenize(text.lower(), **options)
"""
TIKTOKEN_CLASS = f"""
import base64, pathlib, shutil, tiktoken
from transformers import PreTrainedTokenizer

PATTERN = {trained.SPLIT_PATTERN!r}

class Own(PreTrainedTokenizer):
    vocab_files_names = {{"vocab_file": "ranks.tiktoken"}}

    def __init__(self, vocab_file, **options):
        lines = pathlib.Path(vocab_file).read_text().splitlines()
        self.ranks = {{base64.b64decode(line.split()[0]): int(line.split()[1]) for line in lines}}
        self.tokenizer = tiktoken.Encoding("own", pat_str=PATTERN, mergeable_ranks=self.ranks, special_tokens={{}})
        super().__init__(**options)

    vocab_size = property(lambda self: len(self.ranks))
    def get_vocab(self): return {{token.decode("latin-1"): rank for token, rank in self.ranks.items()}}
    def _tokenize(self, text): return [self._convert_id_to_token(each) for each in self.tokenizer.encode(text)]
    def _convert_token_to_id(self, token): return self.ranks.get(token.encode("latin-1"))
    def _convert_id_to_token(self, index): return self.tokenizer.decode_single_token_bytes(index).decode("latin-1")
    def convert_tokens_to_string(self, tokens): return "".join(tokens).encode("latin-1").decode(errors="replace")
    def save_vocabulary(self, folder, filename_prefix=None): return ()
"""


@pytest.mark.parametrize(
    ("code", "file", "path", "text", "stage"),
    [
        (SLOW_CLASS, "tokenizer.model", "sentencepiece", "The", "model"),
        (TIKTOKEN_CLASS, "ranks.tiktoken", "tiktoken", "cafe\u0301", "normalization"),
    ],
    ids=["sentencepiece", "tiktoken"],
)
def test_a_models_own_class_on_the_other_conversion_paths(code, file, path, text, stage, here, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    (trained.sentencepiece_model if path == "sentencepiece" else trained.tiktoken_ranks)(tmp_path / file)
    (tmp_path / "own.py").write_text(code)
    special = {"unk_token": "<unk>"} if path == "sentencepiece" else {"eos_token": "<|stop|>"}
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}, **special}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    options = {"trust_remote_code": True, "use_fast": False, "add_special_tokens": False, **here}
    report = diagnose(str(tmp_path), texts=[PLAIN, text], **options)
    assert (report.original.conversion_path, report.replay.passed) == (path, [PLAIN])
    assert verdicts(report.findings) == [(stage, "python")]
