"""A SentencePiece model: a protocol buffer that opens with its list of pieces."""

import re

from tokenizer_probe.records import Setup

from .file import FileArguments, TokenizerFile

# Field 1 (a piece) and its length, then that piece's own field 1 (its text) and the text's length.
FIRST_PIECE = re.compile(rb"\x0a.\x0a(.)", re.DOTALL)
SCORE_TAG = b"\x15"


def sentencepiece_model(file: TokenizerFile, request: FileArguments) -> Setup | None:
    start = FIRST_PIECE.match(file.data)
    if not start or not file.data.startswith(SCORE_TAG, start.end() + ord(start[1])):
        return None
    arguments = {"path": str(file.path), "use_sentencepiece_backend": request.use_sentencepiece_backend}
    return Setup("sentencepiece_model", arguments, (str(file.path),))
