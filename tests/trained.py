"""Small tokenizers of every kind of file, each trained with its real library. Every helper returns the file's path."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

CORPUS = [
    "The ferry leaves the harbour at seven, and the gulls follow it out.",
    "Nobody on the quay knows why the lighthouse keeper paints his door blue.",
    "We counted 1234567890 grains of sand before the tide came in!",
    "Is the baker's boy awake? He's late with the bread again.",
    "Six jumpy zebras vexed the quiet old fox.",
    "Le café près du port ferme à minuit.",
    "Паром уходит в семь часов.",
    "渡し船は七時に出ます。",
]
SPLIT_PATTERN = r" ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
OPENNMT_MARKERS = ["<blank>", "<s>", "</s>"]


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_yaml(path: Path, settings: dict[str, Any]) -> Path:
    import yaml

    return write(path, yaml.safe_dump(settings, sort_keys=False))


def tokenizer_json(
    path: Path, model: str = "bpe", special_tokens: Sequence[str] = ("<unk>", "<s>", "</s>"), template: bool = False
) -> Path:
    """`model` is bpe, unigram, wordpiece or character. `template` puts <s> and </s> around the text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

    unknown = "<unk>" if "<unk>" in special_tokens else None
    settings = {"special_tokens": list(special_tokens), "show_progress": False}
    if model == "wordpiece":
        tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
        trainer = trainers.WordPieceTrainer(vocab_size=200, **settings)
    elif model == "character":
        tokenizer = Tokenizer(models.WordLevel(unk_token=unknown))
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split("", "isolated"), decoders.Fuse()
        trainer = trainers.WordLevelTrainer(**settings)
    else:
        tokenizer = Tokenizer(models.BPE(unk_token=unknown) if model == "bpe" else models.Unigram())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        if model == "bpe":
            trainer = trainers.BpeTrainer(vocab_size=150, **settings)
        else:
            trainer = trainers.UnigramTrainer(vocab_size=150, unk_token=unknown, **settings)
    tokenizer.train_from_iterator(CORPUS, trainer)
    if template:
        ends = [(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")]
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=ends)
    return write(path, tokenizer.to_str(pretty=True))


def mammoth_configuration(path: Path) -> Path:
    """Its entries are src_vocab.en (BPE with a template) and tgt_vocab.fi (Unigram)."""
    tokenizer_json(path.parent / "vocab/en.json", "bpe", template=True)
    tokenizer_json(path.parent / "vocab/fi.json", "unigram")
    settings = {"use_hf_tokenizer": True, "src_vocab": {"en": "vocab/en.json"}, "tgt_vocab": {"fi": "vocab/fi.json"}}
    return write_yaml(path, settings)


def sentencepiece_model(path: Path, model_type: str = "unigram", **trainer_options: Any) -> Path:
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type=model_type,
        vocab_size=420 if trainer_options.get("byte_fallback") else 160,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **trainer_options,
    )
    path.write_bytes(model.getvalue())
    return path


def tiktoken_ranks(path: Path) -> Path:
    """It has 320 ranks, and goes with SPLIT_PATTERN."""
    from tiktoken._educational import bpe_train

    ranks = bpe_train("\n".join(CORPUS), 320, SPLIT_PATTERN, visualise=None)
    return write(path, "".join(f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items()))


def character_vocabulary(path: Path, markers: Sequence[str] = ("<pad>", "<unk>")) -> Path:
    tokens = [*markers, *sorted(set("\n".join(CORPUS)))]
    return write(path, json.dumps({token: index for index, token in enumerate(tokens)}, ensure_ascii=False, indent=1))


def opennmt_tokenizer(path: Path, type_name: str, **params: Any) -> Path:
    return write_yaml(path, {"type": type_name, "params": params} if params else {"type": type_name})


def opennmt_data_configuration(path: Path, type_name: str) -> Path:
    """Its one entry, source_tokenization, has a vocabulary of the corpus's tokens."""
    params = {}
    if type_name == "SentencePieceTokenizer":
        import sentencepiece

        model = sentencepiece_model(path.parent / "source.model")
        processor = sentencepiece.SentencePieceProcessor(model_file=str(model))
        tokens = sorted(processor.id_to_piece(index) for index in range(3, len(processor)))
        params["model"] = model.name
    elif type_name == "CharacterTokenizer":
        tokens = sorted(set("▁".join(CORPUS).replace(" ", "▁")))
    else:
        tokens = sorted(set(" ".join(CORPUS).split()))
    opennmt_tokenizer(path.parent / "source.yml", type_name, **params)
    write(path.parent / "source.txt", "".join(f"{token}\n" for token in [*OPENNMT_MARKERS, *tokens]))
    return write_yaml(path, {"data": {"source_tokenization": "source.yml", "source_vocabulary": "source.txt"}})
