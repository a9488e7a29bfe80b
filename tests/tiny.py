"""Tiny tokenizers, written to folders that transformers loads."""

import json
import shutil
import string
from importlib.util import find_spec
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors


def save(tokenizer, folder, **config):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | config))
    return str(folder)


def _with_parts(tokenizer, special, parts):
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def byte_level(special=("<end>",), merges=(("o", "w"), ("ow", "l"), ("Ġ", "owl"), ("1", "2"), ("l", ".")), **parts):
    """Converts faithfully unless `parts` (normalizer, pre_tokenizer, post_processor, decoder) say otherwise."""
    tokens = sorted(pre_tokenizers.ByteLevel.alphabet()) + [left + right for left, right in merges]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, list(merges)))
    plain = {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=False), "decoder": decoders.ByteLevel()}
    return _with_parts(tokenizer, special, plain | parts)


def word_piece(**parts):
    special = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
    letters = string.ascii_lowercase + "é"
    tokens = [*special, *letters, *(f"##{letter}" for letter in letters), "owl", "##ing", ",", "."]
    tokenizer = Tokenizer(models.WordPiece({token: index for index, token in enumerate(tokens)}, unk_token="[UNK]"))
    plain = {
        "pre_tokenizer": pre_tokenizers.BertPreTokenizer(),
        "post_processor": processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1)),
        "decoder": decoders.WordPiece(),
    }
    return _with_parts(tokenizer, special, plain | parts)


def scratch_converter(folder):
    """A copy of the session's converter that can be edited. Put `folder` on PYTHONPATH to diagnose it."""
    installed = Path(find_spec("openvino_tokenizers").origin).parent
    copy = Path(folder) / "openvino_tokenizers"
    shutil.copytree(installed, copy, ignore=shutil.ignore_patterns("__pycache__", "lib"))
    (copy / "lib").symlink_to((installed / "lib").resolve())
    return copy


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text, f"{old!r} is not in {path}"
    Path(path).write_text(text.replace(old, new, 1), encoding="utf-8")


def planted(monkeypatch, folder):
    """A scratch converter that every worker of this test loads. Returns its package's folder."""
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return scratch_converter(folder)


def replace_handler(package, hf_type, steps):
    """Makes a scratch converter turn one type of normalizer into `steps`, a Python expression."""
    line = f'\nTransformersTokenizerPipelineParser.normalizers_map["{hf_type}"] = lambda step_dict: {steps}\n'
    with (package / "hf_parser.py").open("a", encoding="utf-8") as file:
        file.write(line)
