"""The ops that rewrite characters by table."""

from __future__ import annotations

import re
import unicodedata
from functools import cached_property
from typing import Any

from .base import InvalidParameters, Meaning, NoMeaning, Rewrite, Rows, to_text
from .layouts import Piece

_PRINTED = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# GPT-2's alphabet: a printable byte stands for itself, and the others take the code points from 256 up.
_LETTER_OF_BYTE = {byte: chr(byte) for byte in _PRINTED} | {
    byte: chr(0x100 + rank) for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTED)))
}
_BYTE_OF_LETTER = {letter: byte for byte, letter in _LETTER_OF_BYTE.items()}


def to_byte_alphabet(data: bytes) -> str:
    return data.decode("latin-1").translate(_LETTER_OF_BYTE)


def from_byte_alphabet(text: str) -> bytes:
    """Text with a character outside the alphabet is not in it, and stands for its own UTF-8."""
    try:
        return bytes(_BYTE_OF_LETTER[letter] for letter in text)
    except KeyError:
        return text.encode()


def _lowercase(text: str) -> str:
    from tokenizers import normalizers

    return normalizers.Lowercase().normalize_str(text)


def _fold(character: str) -> str:
    """Simple case folding, one character for one: `ß` stays."""
    known = unicodedata.category(character) != "Cn"
    candidates = (character.casefold(), character.lower()) if known else (_lowercase(character),)
    return next((folded for folded in candidates if len(folded) == 1), character)


def _normal_form(form: Any, text: str) -> str:
    if form.upper() not in ("NFC", "NFD", "NFKC", "NFKD"):
        raise InvalidParameters(f"there is no normal form named {form!r}")
    return unicodedata.normalize(form.upper(), text)


class CharsMapNormalization(Rewrite):
    cpp_file = "charsmap_normalization.cpp"

    @cached_property
    def _table(self) -> Any:
        from tokenizers import normalizers

        try:
            return normalizers.Precompiled(self.constants[0].tobytes())
        except Exception as error:
            raise NoMeaning("its character map could not be read") from error

    def broken_rule(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        meant, made = ("".join(to_text(text) for row in side for text, _ in row) for side in (wanted, got))
        if unicodedata.normalize("NFD", meant) == unicodedata.normalize("NFD", made):
            return "combining_marks"
        return None

    def doubt(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        import regex

        texts = [text.decode(errors="replace") for row in rows for text, _ in row]
        if self.constants and any(len(cluster) > 1 for text in texts for cluster in regex.findall(r"\X", text)):
            return (
                "`tokenizers` applies a character map by grapheme, and SentencePiece, which made it, by longest match"
            )
        return None

    def rewrite(self, text: str) -> str:
        form = self.attributes.get("normalization_form")
        if self.attributes.get("nmt"):
            raise NoMeaning("nothing defines its nmt attribute")
        if self.constants and self.constants[0].size:
            if form or self.attributes.get("case_fold"):
                raise NoMeaning("nothing says how its character map combines with a normal form or case folding")
            text = self._table.normalize_str(text)
        if form and form != "identity":
            text = _normal_form(form, text)
        if self.attributes.get("case_fold"):
            text = "".join(map(_fold, text))
        # Releases without this attribute have SentencePiece's default.
        if self.attributes.get("remove_extra_whitespaces", True):
            text = re.sub(" +", " ", text).strip(" ")
        if self.attributes.get("add_dummy_prefix") and text:
            text = " " + text
        return text.replace(" ", "▁") if self.attributes.get("escape_whitespaces") else text


class NormalizeUnicode(Rewrite):
    cpp_file = "normalize_unicode.cpp"

    def rewrite(self, text: str) -> str:
        return _normal_form(self.attributes["normalization_form"], text)


class CaseFold(Rewrite):
    """Despite its name this op is TensorFlow's StringLower: ASCII only, unless an encoding is given."""

    cpp_file = "case_fold.cpp"

    def rewrite_bytes(self, text: bytes) -> bytes:
        if not self.attributes.get("lower", True):
            raise NoMeaning("it is set to upper-case")
        return _lowercase(text.decode(errors="replace")).encode() if self.attributes["encoding"] else text.lower()


class BytesToChars(Rewrite):
    cpp_file = "bytes_to_chars.cpp"
    stage = "pre_tokenization"

    def rewrite_bytes(self, text: bytes) -> bytes:
        return to_byte_alphabet(text).encode()


class CharsToBytes(Meaning):
    """Also joins the tokens of each row."""

    cpp_file = "chars_to_bytes.cpp"
    stage = "decoding"

    def apply(self, rows: list[list[Piece]]) -> list[list[Piece]]:
        if any(
            letter not in _BYTE_OF_LETTER for row in rows for text, _ in row for letter in text.decode(errors="replace")
        ):
            raise InvalidParameters("it is given tokens that are not in the byte-level alphabet")
        joined = (b"".join(from_byte_alphabet(text.decode(errors="replace")) for text, _ in row) for row in rows)
        return [[(text, False) for text in joined]]
