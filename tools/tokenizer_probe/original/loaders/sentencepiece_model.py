"""A SentencePiece model, with its own ids or those of an OpenNMT-tf vocabulary."""

from __future__ import annotations

import contextlib
import copy
import json
import re
from pathlib import Path
from typing import Any

# The numbers that sentencepiece_model.proto gives to the types of piece and of model.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED = 1, 2, 3, 4, 5
UNIGRAM, BPE = 1, 2


def processor_of(proto: Any) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())


def pieces_of(proto: Any, piece_type: int) -> dict[str, int]:
    return {piece.piece: piece_id for piece_id, piece in enumerate(proto.pieces) if piece.type == piece_type}


class SentencePieceReference:
    name = "sentencepiece"

    def __init__(self, trained: Any, numbered: Any, ids: dict[str, int] | None, wrapping: str) -> None:
        self.encoder, self.ids, self.wrapping = processor_of(trained), ids, wrapping
        # The library writes the unknown piece as ⁇ and cannot show a control piece. transformers names both.
        named = copy.deepcopy(numbered)
        (named.trainer_spec.unk_surface,) = pieces_of(named, UNKNOWN)
        self.skipping_decoder = processor_of(named)
        for piece_id in pieces_of(named, CONTROL).values():
            named.pieces[piece_id].type = USER_DEFINED
        self.showing_decoder = processor_of(named)

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        if self.ids is None:
            return self.encoder.encode(text)
        return [self.ids.get(piece, len(self.ids)) for piece in self.encoder.encode(text, out_type=str)]

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return (self.skipping_decoder if skip_special_tokens else self.showing_decoder).decode(ids) if ids else ""


def renumbered(proto: Any, tokens: list[str]) -> Any:
    """Orders the pieces as OpenNMT numbers them: the vocabulary, the unknown piece, then any that it does not list."""
    unlisted = {piece.piece: piece for piece in proto.pieces if piece.type != UNKNOWN}
    (unknown,) = (piece for piece in proto.pieces if piece.type == UNKNOWN)
    lowest_score = min(piece.score for piece in proto.pieces)
    result = copy.deepcopy(proto)
    del result.pieces[:]
    for token in tokens:
        if token in unlisted:
            result.pieces.append(unlisted.pop(token))
        elif token in ("<blank>", "<s>", "</s>"):
            result.pieces.add(piece=token, type=CONTROL)
        else:
            # It only holds the id. Two pieces cannot share a name.
            name = f"<{token}>" if token == unknown.piece else token
            result.pieces.add(piece=name, type=UNUSED, score=lowest_score * len(name))
    result.pieces.append(unknown)
    result.pieces.extend(piece for piece in unlisted.values() if piece.type != CONTROL)
    return result


def added_tokens_of(proto: Any) -> dict[int, Any]:
    """Only control pieces are special, because only they vanish when the library decodes."""
    from tokenizers import AddedToken

    return {
        piece_id: AddedToken(piece.piece, special=piece.type == CONTROL, normalized=False)
        for piece_id, piece in enumerate(proto.pieces)
        if piece.type in (UNKNOWN, CONTROL)
    }


def slow_tokenizer(proto: Any, reference: SentencePieceReference, **settings: Any) -> Any:
    """The stock classes each add a model family's tokens and spacing, and differ between releases of transformers."""
    from transformers import PreTrainedTokenizer

    processor = processor_of(proto)

    class SentencePieceFileTokenizer(PreTrainedTokenizer):  # type: ignore[misc]
        vocab_files_names = {"vocab_file": "tokenizer.model"}
        vocab_size = len(proto.pieces)
        add_bos_token = add_eos_token = False

        def get_vocab(self) -> dict[str, int]:
            return {piece.piece: piece_id for piece_id, piece in enumerate(proto.pieces)}

        def _tokenize(self, text: str, **_: Any) -> list[str]:
            return [processor.id_to_piece(piece_id) for piece_id in processor.encode(text)]

        def _convert_token_to_id(self, token: str) -> int:
            return processor.piece_to_id(token)

        def _convert_id_to_token(self, index: int) -> str:
            return processor.id_to_piece(index)

        def _decode(self, token_ids: int | list[int], skip_special_tokens: bool = False, **_: Any) -> str:
            return reference.decode([token_ids] if isinstance(token_ids, int) else token_ids, skip_special_tokens)

        def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str]:
            saved = Path(save_directory, self.vocab_files_names["vocab_file"])
            saved.write_bytes(proto.SerializeToString())
            return (str(saved),)

    # The library never finds a control piece in text. The converter can leave them alone only in a Unigram model.
    return SentencePieceFileTokenizer(
        added_tokens_decoder=added_tokens_of(proto),
        split_special_tokens=proto.trainer_spec.model_type == UNIGRAM,
        **settings,
    )


def fast_model(proto: Any) -> Any:
    from tokenizers import models

    ((unknown, unknown_id),) = pieces_of(proto, UNKNOWN).items()
    byte_fallback = proto.trainer_spec.byte_fallback
    if proto.trainer_spec.model_type == UNIGRAM:
        return models.Unigram([(piece.piece, piece.score) for piece in proto.pieces], unknown_id, byte_fallback)
    # The library joins any two neighbours that spell a piece, the best score first.
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == NORMAL}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(scores, key=scores.__getitem__, reverse=True)
        for cut in range(1, len(piece))
        if piece[:cut] in scores and piece[cut:] in scores
    ]
    return models.BPE(
        {piece.piece: piece_id for piece_id, piece in enumerate(proto.pieces)},
        merges,
        unk_token=unknown,
        fuse_unk=True,
        byte_fallback=byte_fallback,
        ignore_merges=bool(pieces_of(proto, USER_DEFINED)),  # No merge leads to such a piece.
    )


def fast_normalizer(spec: Any) -> Any:
    from tokenizers import Regex, normalizers

    steps = []
    if spec.precompiled_charsmap:
        steps.append(normalizers.Precompiled(spec.precompiled_charsmap))
    if spec.remove_extra_whitespaces:
        # Strip would take tabs and newlines too.
        steps.append(normalizers.Replace(Regex(r"\A +|[ ▁]+\z"), ""))
        steps.append(normalizers.Replace(Regex(" {2,}"), " "))
    if spec.add_dummy_prefix:
        steps.append(normalizers.Prepend("▁"))
    return normalizers.Sequence([*steps, normalizers.Replace(" ", "▁")])


def fast_decoder(proto: Any) -> Any:
    from tokenizers import decoders

    from_bytes = [decoders.ByteFallback()] if proto.trainer_spec.byte_fallback else []
    steps = [decoders.Replace("▁", " "), *from_bytes, decoders.Fuse()]
    if not proto.normalizer_spec.add_dummy_prefix and not proto.normalizer_spec.remove_extra_whitespaces:
        return decoders.Sequence(steps)
    # The converter strips a Unigram model's first space unasked, so Strip would take a second. Metaspace avoids
    # that, but drops every ▁ of the first piece, which is right only if pieces have no more than a leading one.
    if proto.trainer_spec.model_type == UNIGRAM and not any("▁" in piece.piece[1:] for piece in proto.pieces):
        return decoders.Sequence([decoders.Metaspace(), *from_bytes, decoders.Fuse()])
    return decoders.Sequence([*steps, decoders.Strip(" ", left=1)])


def fast_tokenizer(proto: Any, **settings: Any) -> Any:
    from tokenizers import Regex, Tokenizer, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    if proto.trainer_spec.model_type not in (UNIGRAM, BPE) or proto.trainer_spec.treat_whitespace_as_suffix:
        raise ValueError(
            "Only Unigram and BPE models that mark the start of a word have a fast tokenizer. "
            "Pass use_sentencepiece_backend=true."
        )
    backend = Tokenizer(fast_model(proto))
    backend.normalizer = fast_normalizer(proto.normalizer_spec)
    # As added tokens, user-defined pieces would give the text after them a ▁ of its own.
    if symbols := sorted(pieces_of(proto, USER_DEFINED), key=len, reverse=True):
        backend.pre_tokenizer = pre_tokenizers.Split(Regex("|".join(map(re.escape, symbols))), "isolated")
    backend.decoder = fast_decoder(proto)
    backend.add_tokens(list(added_tokens_of(proto).values()))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **settings)
    if b"Metaspace" in backend.decoder.__getstate__():
        tokenizer.detours = [
            "Our wrapper decodes with Metaspace, since with the usual Replace and Strip the converter strips a Unigram "
            "model's first space twice. A tokenizer.json that is built the usual way would show that fault."
        ]
    return tokenizer


def ids_elsewhere(folder: Path, pieces: dict[str, int]) -> tuple[str, str, int, int] | None:
    """A file of the model that numbers these pieces otherwise; and one piece, with its id there and its own."""
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    readers: dict[str, Any] = {
        "vocab.json": lambda path: json.loads(path.read_bytes()),
        "tokenizer.json": lambda path: PreTrainedTokenizerFast(tokenizer_file=str(path)).get_vocab(),
        "tokenizer_config.json": lambda _: AutoTokenizer.from_pretrained(folder, trust_remote_code=False).get_vocab(),
    }
    for name, read in readers.items():
        with contextlib.suppress(Exception):  # It need not be there, nor belong with this file.
            ids = read(folder / name) if (folder / name).is_file() else {}
            shared = [piece for piece in pieces if piece in ids]
            if len(shared) > len(pieces) / 2:
                return next(
                    ((name, each, ids[each], pieces[each]) for each in shared if ids[each] != pieces[each]), None
                )
    return None


def load(
    path: str, use_sentencepiece_backend: bool, vocabulary: str | None = None
) -> tuple[Any, SentencePieceReference]:
    import sentencepiece
    from transformers.convert_slow_tokenizer import import_protobuf

    try:
        # On Windows the library cannot open a path that is not ASCII.
        processor = sentencepiece.SentencePieceProcessor()
        processor.LoadFromSerializedProto(Path(path).read_bytes())
    except RuntimeError as error:
        raise ValueError(f"{path} is a damaged SentencePiece model ({error}). Restore the file.") from error
    # A process can hold only one copy of the schema, so take the one that the converter will import.
    trained = import_protobuf().ModelProto.FromString(processor.serialized_model_proto())

    built = "A slow tokenizer runs the model" if use_sentencepiece_backend else "A fast tokenizer copies the model"
    wrapping = (
        f"{built}, adding no BOS or EOS. Unlike the library, it may find <unk> and control pieces such as <s> in "
        "text. Both decode the unknown piece by its name, not as ⁇."
    )
    numbered, ids = trained, None
    if vocabulary:
        tokens = [line for line in Path(vocabulary).read_text(encoding="utf-8-sig").split("\n") if line]
        numbered, ids = renumbered(trained, tokens), {token: token_id for token_id, token in enumerate(tokens)}
        wrapping += " Pieces have the vocabulary file's ids; one that it lacks is unknown only to the reference."
    reference = SentencePieceReference(trained, numbered, ids, wrapping)
    settings = {"model_input_names": ["input_ids", "attention_mask"], "clean_up_tokenization_spaces": False}
    if use_sentencepiece_backend:
        tokenizer = slow_tokenizer(numbered, reference, **settings)
    else:
        tokenizer = fast_tokenizer(numbered, **settings)
    tokenizer.ids_elsewhere = None if vocabulary else ids_elsewhere(Path(path).parent, pieces_of(trained, NORMAL))
    return tokenizer, reference
