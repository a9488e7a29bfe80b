"""The ops that turn words into ids. `parameters` uses the names that `tokenizer.json` gives them."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.ops import Array, Op
from ..support.wording import error_text
from .base import InvalidParameters, Meaning, NoMeaning, Rows
from .layouts import Piece, read_dense, read_ids, read_table, write_table


class Model(Meaning):
    stage = "model"
    read_output = staticmethod(read_ids)

    @cached_property
    def vocabulary(self) -> list[bytes]:
        return read_table(self.constants[:3])

    @cached_property
    def ids(self) -> dict[bytes, int]:
        return {token: index for index, token in enumerate(self.vocabulary) if token}

    def apply_to_row(self, row: list[Piece]) -> list[int]:
        return [token for word, _ in row if word for token in self.encode(word)]

    def encode(self, word: bytes) -> list[int]:
        raise NotImplementedError

    def encode_with_feature(self, setting: str, value: Any, word: bytes) -> list[int] | None:
        """The ids if the op had this setting of the original's model. None if its parameters can say as much."""
        return None

    def token(self, index: int) -> bytes | None:
        return self.vocabulary[index] if 0 <= index < len(self.vocabulary) else None

    def _tokens_within(self, rows: Rows, prefix: str = "", suffix: str = "") -> list[bytes]:
        words = b"\0".join(word + suffix.encode() for row in rows for word, _ in row)
        fallbacks = {b"<0x%02X>" % byte for byte in words}
        return [token for token in self.ids if token.removeprefix(prefix.encode()) in words or token in fallbacks]

    def _rebuilt(self, constants: list[Array], **attributes: Any) -> Op:
        fed = [None] * len(self.op.fed)
        return dataclasses.replace(self.op, constants=fed + constants, attributes=self.attributes | attributes)


class BPETokenizer(Model):
    cpp_file = "bpe_tokenizer.cpp"
    remembers = True

    @cached_property
    def merges(self) -> list[tuple[bytes, bytes]]:
        first = read_table(self.constants[3:6])
        if len(self.constants) in (9, 13):
            return list(zip(first, read_table(self.constants[6:9]), strict=True))
        return [(left, right) for left, _, right in (merge.partition(b" ") for merge in first)]

    @cached_property
    def _added(self) -> dict[bytes, int]:
        if len(self.constants) not in (10, 13):
            return {}
        return dict(zip(read_table(self.constants[-4:-1]), self.constants[-1].tolist(), strict=True))

    @cached_property
    def _lone_byte(self) -> bytes | None:
        return next((token for token in self.vocabulary if len(token) == 1 and token[0] > 0x7F), None)

    @property
    def is_byte_level(self) -> bool:
        """Whether words start as bytes rather than characters, which only the vocabulary tells."""
        return self._lone_byte is not None

    def _merged(self, left: bytes, right: bytes) -> bytes:
        return left + right.removeprefix(self.attributes["suffix_indicator"].encode())

    def _is_added(self, token: bytes) -> bool:
        # A byte-level graph lists its added tokens in another alphabet than its vocabulary's.
        return token in self._added or self.ids.get(token) in self._added_ids

    @cached_property
    def _added_ids(self) -> set[int]:
        return set(self._added.values())

    def _letters(self, data: bytes) -> str:
        return data.decode("latin-1") if self.is_byte_level else data.decode(errors="replace")

    @cached_property
    def _model(self) -> Any:
        from tokenizers import models

        vocabulary = self._added | self.ids
        for left, right in self.merges:
            parts = (left, right, self._merged(left, right))
            if missing := next((part for part in parts if part not in vocabulary), None):
                raise InvalidParameters(f"a merge needs {missing!r}, which is not in the vocabulary that it was given")
        names = {"unk_token": "unk_token", "continuing_subword_prefix": "suffix_indicator"}
        names["end_of_word_suffix"] = "end_suffix"
        texts = {name: self.attributes[own].encode() for name, own in names.items() if self.attributes.get(own)}
        if texts.get("unk_token") not in vocabulary:
            texts.pop("unk_token", None)
        try:
            return models.BPE(
                {self._letters(token): index for token, index in vocabulary.items()},
                [(self._letters(left), self._letters(right)) for left, right in self.merges],
                fuse_unk=self.attributes["fuse_unk"],
                byte_fallback=self.attributes["byte_fallback"],
                **{name: self._letters(text) for name, text in texts.items()},
            )
        except Exception as error:
            raise NoMeaning(f"its vocabulary makes no BPE model ({error_text(error, 80)})") from error

    def apply(self, rows: Rows) -> Rows:
        _ = self._model  # Parameters that make no model are at fault even when there is no word to encode.
        return super().apply(rows)

    def encode(self, word: bytes) -> list[int]:
        model = self._model
        # The graph has no other way to look an added token up.
        if self._is_added(word):
            return [self.ids[word] if word in self.ids else self._added[word]]
        if self.attributes.get("ignore_merges") and word in self.ids:
            return [self.ids[word]]
        unlisted = (byte for byte in word if byte > 0x7F and bytes([byte]) not in self.ids)
        if self.is_byte_level and self.attributes["byte_fallback"] and any(unlisted):
            raise NoMeaning("a byte-level vocabulary has no characters to fall back from")
        return [token.id for token in model.tokenize(self._letters(word))]

    def encode_with_feature(self, setting: str, value: Any, word: bytes) -> list[int] | None:
        if setting == "ignore_merges" and value and setting not in self.attributes and word in self.ids:
            return [self.ids[word]]
        return None

    @cached_property
    def _merge_results(self) -> set[bytes]:
        return {self._merged(left, right) for left, right in self.merges}

    def broken_rule(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        meant, made = ([index for row in side for index in row] for side in (wanted, got))
        unknown = self.ids.get(self.attributes["unk_token"].encode())
        if _fused(meant, unknown) == _fused(made, unknown):
            return "fuse_unk"
        text = b"".join(word for row in rows for word, _ in row)
        suffix = self.attributes["end_suffix"].encode()
        for index in set(made) - set(meant) - {unknown}:
            token = self.token(index) or b""
            is_spelled = len(self._letters(token.removesuffix(suffix))) > 1 and token.removesuffix(suffix) in text
            if is_spelled and token not in self._merge_results:
                return "entry_without_merge"
        codec = "latin-1" if self.is_byte_level else "utf-8"
        if any(letter.encode(codec) not in self.ids for letter in set(self._letters(text))):
            return "unknown_character"
        return None

    def parameters(self) -> dict[str, Any]:
        switches = {name: self.attributes[name] for name in ("ignore_merges",) if name in self.attributes}
        return switches | {
            "unk_token": self.attributes["unk_token"],
            "fuse_unk": self.attributes["fuse_unk"],
            "byte_fallback": self.attributes["byte_fallback"],
            "continuing_subword_prefix": self.attributes["suffix_indicator"],
            "end_of_word_suffix": self.attributes["end_suffix"],
        }

    def entries(self, rows: Rows) -> list[bytes]:
        within = self._tokens_within(rows, self.attributes["suffix_indicator"], self.attributes["end_suffix"])
        unknown = self.attributes["unk_token"].encode()
        added = [token for token in self._added if any(token in word for row in rows for word, _ in row)]
        return list(dict.fromkeys([unknown] * (unknown in self.ids) + within + added))

    def with_entries(self, entries: list[bytes]) -> Op:
        # Without a lone byte the smaller vocabulary would be read as characters.
        if self._lone_byte and not any(len(token) == 1 and token[0] > 0x7F for token in entries):
            entries = [*entries, self._lone_byte]
        known = set(entries)
        merges = [(left, right) for left, right in self.merges if {left, right, self._merged(left, right)} <= known]
        tables = [entries, [left for left, _ in merges], [right for _, right in merges]]
        constants = [tensor for table in tables for tensor in write_table(table)]
        if added := [token for token in entries if self._is_added(token)]:
            constants += [*write_table(added), np.array([entries.index(token) for token in added], np.int32)]
        return self._rebuilt(constants)


class WordpieceTokenizer(Model):
    cpp_file = "wordpiece_tokenizer.cpp"

    @property
    def _unknown(self) -> int:
        return int(self.constants[3].item())

    def encode(self, word: bytes) -> list[int]:
        if len(word) > self.attributes["max_bytes_per_word"]:
            return [self._unknown]
        return self._longest_first(word)

    def encode_with_feature(self, setting: str, value: Any, word: bytes) -> list[int] | None:
        if setting != "max_input_chars_per_word":
            return None
        is_too_long = len(word.decode(errors="replace")) > value
        if is_too_long == (len(word) > value):  # The same limit, in bytes, would do for this word.
            return None
        return [self._unknown] if is_too_long else self._longest_first(word)

    def _longest_first(self, word: bytes) -> list[int]:
        found: list[int] = []
        while word:
            prefix = self.attributes["suffix_indicator"].encode() if found else b""
            length = next((size for size in range(len(word), 0, -1) if prefix + word[:size] in self.ids), 0)
            if not length:
                return [self._unknown]
            found.append(self.ids[prefix + word[:length]])
            word = word[length:]
        return found

    def parameters(self) -> dict[str, Any]:
        return {
            "unk_token": (self.token(self._unknown) or b"").decode(errors="replace"),
            "continuing_subword_prefix": self.attributes["suffix_indicator"],
            "max_bytes_per_word": self.attributes["max_bytes_per_word"],
        }

    def entries(self, rows: Rows) -> list[bytes]:
        within = self._tokens_within(rows, prefix=self.attributes["suffix_indicator"])
        return [token for token in within if self.ids[token] != self._unknown]

    def with_entries(self, entries: list[bytes]) -> Op:
        unknown = self.token(self._unknown) or b"[UNK]"
        return self._rebuilt([*write_table([unknown, *entries]), np.zeros((), self.constants[3].dtype)])


class UnigramTokenizer(Model):
    cpp_file = "unigram_tokenizer.cpp"

    @cached_property
    def _longest(self) -> int:
        return int((self.constants[1] - self.constants[0]).max())

    def _candidates(self, word: bytes) -> Iterator[int]:
        for start in range(len(word)):
            for end in range(start + 1, min(len(word), start + self._longest) + 1):
                if (index := self.ids.get(word[start:end])) is not None:
                    yield index
        if self.attributes["byte_fallback"]:
            yield from (index for byte in word if (index := self.ids.get(b"<0x%02X>" % byte)) is not None)

    def _anchors(self) -> list[int]:
        """The unknown token, and the lowest score, which sets its penalty."""
        unknown = self.attributes["unk_token_id"]
        if self.token(unknown) is None:
            raise InvalidParameters(f"its unk_token_id, {unknown}, is not in the vocabulary")
        return list(dict.fromkeys([unknown, int(self.constants[3].argmin())]))

    def encode(self, word: bytes) -> list[int]:
        from tokenizers import models

        # A model of only the tokens in this word gives the same path, and takes no time to build.
        kept = list(dict.fromkeys([*self._anchors(), *self._candidates(word)]))
        scored = [(self.vocabulary[index].decode(errors="replace"), float(self.constants[3][index])) for index in kept]
        model = models.Unigram(scored, 0, self.attributes["byte_fallback"])
        found: list[int] = []
        for token in model.tokenize(word.decode(errors="replace")):
            unfused = token.id == 0 and not self.attributes.get("fuse_unk", True)
            found += [kept[token.id]] * (len(token.value) if unfused else 1)
        return found

    def broken_rule(self, rows: Rows, wanted: Rows, got: Rows) -> str | None:
        meant, made = ([index for row in side for index in row] for side in (wanted, got))
        unknown, scores = self.attributes["unk_token_id"], self.constants[3]
        if meant.count(unknown) != made.count(unknown):
            return "fuse_unk" if _fused(meant, unknown) == _fused(made, unknown) else "unknown_character"
        if all(0 <= index < len(scores) for index in made):
            totals = [math.fsum(float(scores[index]) for index in side) for side in (meant, made)]
            # The op adds in 32 bits, so totals this close are equal to it.
            if math.isclose(*totals, rel_tol=1e-6):
                return "tie"
        return None

    def parameters(self) -> dict[str, Any]:
        return {"unk_id": self.attributes["unk_token_id"], "byte_fallback": self.attributes["byte_fallback"]}

    def entries(self, rows: Rows) -> list[int]:
        within = {index for row in rows for word, _ in row for index in self._candidates(word)}
        return sorted(within - set(self._anchors()))

    def with_entries(self, entries: list[int]) -> Op:
        kept = [*self._anchors(), *entries]
        table = write_table([self.vocabulary[index] for index in kept])
        return self._rebuilt([*table, self.constants[3][kept]], unk_token_id=0)


class VocabEncoder(Model):
    cpp_file = "vocab_encoder.cpp"
    read_output = staticmethod(read_dense)

    @cached_property
    def ids(self) -> dict[bytes, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    def apply_to_row(self, row: list[Piece]) -> list[int]:
        """One id for each string, even an empty one: the bounds of the rows go round this op."""
        return [token for word, _ in row for token in self.encode(word)]

    def encode(self, word: bytes) -> list[int]:
        index = self.ids.get(word)
        if index is not None and len(self.ids) < len(self.vocabulary) and self.vocabulary.index(word) != index:
            raise NoMeaning(f"its vocabulary lists {word!r} twice")
        return [int(self.constants[4].item() if index is None else self.constants[3][index])]

    def parameters(self) -> dict[str, Any]:
        return {"unk_token": (self.token(int(self.constants[4].item())) or b"").decode(errors="replace")}

    def entries(self, rows: Rows) -> list[bytes]:
        return self._tokens_within(rows)

    def with_entries(self, entries: list[bytes]) -> Op:
        values = self.constants[3][[self.ids[token] for token in entries]]
        return self._rebuilt([*write_table(entries), values, self.constants[4]])


def _fused(ids: list[int], unknown: int | None) -> list[int]:
    """With each run of unknown tokens as one."""
    return [
        index
        for before, index in itertools.pairwise([None, *ids])
        if index is not None and not before == index == unknown
    ]
