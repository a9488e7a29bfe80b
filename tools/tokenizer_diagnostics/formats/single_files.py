"""The formats that are one file and name no other: a tokenizer.json, a character vocabulary, a SentencePiece model."""

import re
from reprlib import repr as brief

from tokenizer_probe.records import Setup

from ..errors import DiagnosisError
from .file import FileArguments, TokenizerFile, check_distinct_ids, check_id

CHARACTER_OR_MARKER = re.compile(r"[^\ud800-\udfff]|<[!-~]+>|\[[!-~]+\]")


def tokenizer_json(file: TokenizerFile, request: FileArguments) -> Setup | None:
    model = file.mapping.get("model")
    if not file.is_json or not isinstance(model, dict) or "vocab" not in model:
        return None
    if isinstance(model["vocab"], dict):
        for token, token_id in model["vocab"].items():
            check_id(token, token_id, file.path)
    added_tokens = file.mapping.get("added_tokens", [])
    if not isinstance(added_tokens, list) or not all(isinstance(added, dict) for added in added_tokens):
        raise DiagnosisError(f"`added_tokens` in {file.path} is not a list of objects. Save the tokenizer again.")
    for added in added_tokens:
        check_id(added.get("content"), added.get("id"), file.path)
    return Setup("tokenizer_json", {"path": str(file.path)}, (str(file.path),))


def character_vocabulary(file: TokenizerFile, request: FileArguments) -> Setup | None:
    ids = file.mapping
    if not file.is_json or not any(len(token) == 1 for token in ids):
        return None
    for token in ids:
        if not CHARACTER_OR_MARKER.fullmatch(token):
            raise DiagnosisError(
                f"{file.path} is not a character vocabulary: {brief(token)} is neither one character nor a marker "
                "such as <unk>. For a vocabulary of subwords, pass the tokenizer.json or model folder it belongs to."
            )
    check_distinct_ids(ids.items(), file.path)
    return Setup("character_vocabulary", {"path": str(file.path)})


# Field 1 (a piece) and its length, then that piece's own field 1 (its text) and the text's length.
FIRST_PIECE = re.compile(rb"\x0a.\x0a(.)", re.DOTALL)
SCORE_TAG = b"\x15"


def sentencepiece_model(file: TokenizerFile, request: FileArguments) -> Setup | None:
    """A protocol buffer that opens with its list of pieces."""
    start = FIRST_PIECE.match(file.data)
    if not start or not file.data.startswith(SCORE_TAG, start.end() + ord(start[1])):
        return None
    arguments = {"path": str(file.path), "use_sentencepiece_backend": request.use_sentencepiece_backend}
    return Setup("sentencepiece_model", arguments, (str(file.path),))
