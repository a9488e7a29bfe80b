"""The original side: a transformers tokenizer, or the library that the user trains with."""

from __future__ import annotations

import copy
import hashlib
import inspect
import pickle
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ..engine.ops import Failure
from ..records import Options
from ..support import machine
from ..support.channel import running
from ..support.wording import error_text
from .stages import Stages

# Each output by name, with one row for each text of the call.
Encoded = dict[str, list[Any]]
Result = TypeVar("Result")
_NO_LIMIT = int(1e30)
_SETTINGS = (
    *("model_max_length", "padding_side", "truncation_side", "clean_up_tokenization_spaces", "chat_template"),
    *("special_tokens_map", "model_input_names", "add_bos_token", "add_eos_token", "add_prefix_space", "legacy"),
    *("do_lower_case", "split_special_tokens", "added_tokens_decoder"),
)


def attempt(call: Callable[[], Result]) -> Result | Failure:
    try:
        return call()
    except BaseException as error:  # A Rust panic is not an Exception.
        machine.stop_if_at_fault(error)
        return Failure("exception" if isinstance(error, Exception) else "crash", error_text(error))


def _by_row(encoded: Encoded, rows: int) -> list[Encoded]:
    return [{name: [values[row]] for name, values in encoded.items()} for row in range(rows)]


class Original:
    """A transformers tokenizer, called the way that the options were given to the converter."""

    # Whether it only stands in for one that is not at hand.
    is_a_sketch = False

    def __init__(self, tokenizer: Any, load_again: Callable[[], Any] | None = None) -> None:
        """`load_again` is for a tokenizer that cannot be copied."""
        self.tokenizer, self._load_again = tokenizer, load_again
        self.is_fast: bool = getattr(tokenizer, "is_fast", False)
        self.backend: Any = getattr(tokenizer, "backend_tokenizer", None) if self.is_fast else None
        self._as_loaded = (tokenizer.model_max_length, tokenizer.padding_side, tokenizer.truncation_side)
        self._backend_as_loaded = (self.backend.padding, self.backend.truncation) if self.backend else (None, None)
        self.lacks_padding = tokenizer.pad_token is None
        self._configured: Options | None = None
        self._copy: Original | None = None
        self._copy_was_lent = False
        self._mark_of_the_copy: object = None

    @cached_property
    def stages(self) -> Stages | None:
        stages = attempt(lambda: Stages(self.backend)) if self.backend else None
        return None if isinstance(stages, Failure) else stages

    @property
    def length_limit(self) -> int | None:
        """The model's own, if it has one."""
        return self._as_loaded[0] if self._as_loaded[0] < _NO_LIMIT else None

    @cached_property
    def size(self) -> int:
        return len(self.tokenizer)

    @cached_property
    def chat_markers(self) -> set[int]:
        """The ids of the added tokens that the chat template writes. Spelled out in pieces, they mark nothing."""
        template = str(getattr(self.tokenizer, "chat_template", None) or "")
        added = self.tokenizer.added_tokens_decoder.items() if template else ()
        return {index for index, token in added if token.content.strip() and token.content in template}

    @cached_property
    def fingerprint(self) -> str:
        """The same for two tokenizers that would be converted alike and called alike."""
        return self._digest()

    def _digest(self) -> str:
        return hashlib.sha256(ascii(self._state()).encode()).hexdigest()

    def _mark(self) -> object:
        """It changes when the tokenizer is edited. It is far quicker than a digest, and holds only in this process."""
        state = attempt(self._state)
        if isinstance(state, Failure):  # A class that shows nothing of itself is never taken to be unedited.
            return object()
        return hash(tuple(part if isinstance(part, str) else ascii(part) for part in state))

    def _state(self) -> list[Any]:
        self._reset(Options())
        tokenizer = self.tokenizer
        model = self.backend.to_str() if self.backend else sorted(tokenizer.get_vocab().items())
        settings = [getattr(tokenizer, name, None) for name in _SETTINGS]
        files = [getattr(tokenizer, "vocab_file", None)] if not self.backend else []
        if type(tokenizer).__module__.startswith("transformers_modules"):  # The model's own code.
            files.append(inspect.getsourcefile(type(tokenizer)))
        contents = [Path(file).read_bytes() for file in files if isinstance(file, str) and Path(file).is_file()]
        merges = getattr(tokenizer, "bpe_ranks", None) if not self.backend else None
        return [type(tokenizer).__name__, model, settings, contents, merges]

    def token(self, index: int) -> str:
        name = attempt(lambda: self.tokenizer.convert_ids_to_tokens(index))
        return name if isinstance(name, str) else ""

    def configure(self, options: Options) -> None:
        if options == self._configured:
            return
        self._configured, tokenizer = options, self.tokenizer
        max_length, padding_side, truncation_side = self._as_loaded
        tokenizer.model_max_length = options.max_length or max_length
        tokenizer.padding_side = options.padding_side or padding_side
        tokenizer.truncation_side = options.truncation_side or truncation_side
        if self.lacks_padding:
            # As the checker does: the end token pads, or else id 0.
            pads = options.batch or options.use_max_padding
            tokenizer.pad_token = (tokenizer.eos_token or self.token(0)) if pads else None

    def for_conversion(self, options: Options, always_truncates: bool) -> Any:
        """A copy, since a converter may edit what it is given. Copying is slow, so one that is unedited is reused."""
        if self._copy and self._copy_was_lent and self._copy._mark() != self._mark_of_the_copy:
            self._copy = None
        lent, self._copy_was_lent = self.make_copy(), True
        lent._reset(options)
        if always_truncates and not options.truncation and not options.use_max_padding:
            lent.tokenizer.model_max_length = _NO_LIMIT
        return lent.tokenizer

    def make_copy(self) -> Original:
        """Unless there is one. A spare worker does this ahead of the conversion."""
        if not self._copy:
            self._reset(Options())
            # Several times as fast as `deepcopy`, which walks a vocabulary entry by entry.
            copied = attempt(lambda: pickle.loads(pickle.dumps(self.tokenizer)))
            if isinstance(copied, Failure):
                copied = self._load_again() if self._load_again else copy.deepcopy(self.tokenizer)
            self._copy = Original(copied)
            # The copy's own, since copying can change a score in its last digit.
            self._mark_of_the_copy = self._copy._mark()
        return self._copy

    def _reset(self, options: Options) -> None:
        """As a user would hand it over: calls leave settings behind that the converter would read."""
        self._configured = None
        self.configure(options)
        self._configured = None
        if self.backend:
            padding, truncation = self._backend_as_loaded
            self.backend.enable_padding(**padding) if padding else self.backend.no_padding()
            self.backend.enable_truncation(**truncation) if truncation else self.backend.no_truncation()

    def encode_each(self, texts: Sequence[str], options: Options) -> list[Encoded | Failure]:
        """Each text as a call of its own would encode it."""
        with running("original", texts):
            together = attempt(lambda: _by_row(self._encode(list(texts), options), len(texts)))
        if not isinstance(together, Failure):
            return [*together]
        return [together] if len(texts) == 1 else [self.encode_each([text], options)[0] for text in texts]

    def encode_together(self, texts: Sequence[str], options: Options) -> Encoded | Failure:
        """A batch or a pair, as the options say."""
        with running("original", texts):
            return attempt(lambda: self._encode([tuple(texts)] if options.pair else list(texts), options))

    def _encode(self, rows: list[Any], options: Options) -> Encoded:
        self.configure(options)
        padding = "max_length" if options.use_max_padding else options.batch
        return dict(
            self.tokenizer(
                rows, add_special_tokens=options.add_special_tokens, truncation=options.truncation, padding=padding
            )
        )

    def decode_each(self, rows: Sequence[list[int]], options: Options) -> list[str | Failure]:
        with running("original"):
            return [attempt(lambda ids=ids: self._decode(ids, options)) for ids in rows]  # type: ignore[misc]

    def _decode(self, ids: list[int], options: Options) -> str:
        return self.tokenizer.decode(
            ids,
            skip_special_tokens=options.skip_special_tokens,
            clean_up_tokenization_spaces=options.clean_up_tokenization_spaces,
        )


class Referenced(Original):
    """The library that the user trains with. It knows nothing of padding and truncation, so our wrapper does those."""

    def __init__(self, wrapper: Original, reference: Any) -> None:
        super().__init__(wrapper.tokenizer)
        self.wrapper, self.reference = wrapper, reference

    def for_conversion(self, options: Options, always_truncates: bool) -> Any:
        return self.wrapper.for_conversion(options, always_truncates)

    def make_copy(self) -> Original:
        return self.wrapper.make_copy()

    def _digest(self) -> str:
        return self.wrapper.fingerprint

    def _encode(self, rows: list[Any], options: Options) -> Encoded:
        has_limit = options.max_length or self._as_loaded[0] < _NO_LIMIT
        if options.batch or options.pair or options.use_max_padding or (options.truncation and has_limit):
            return self.wrapper._encode(rows, options)
        ids = [list(self.reference.encode(text, options.add_special_tokens)) for text in rows]
        return {"input_ids": ids, "attention_mask": [[1] * len(row) for row in ids]}

    def _decode(self, ids: list[int], options: Options) -> str:
        if options.clean_up_tokenization_spaces:
            return self.wrapper._decode(ids, options)
        return self.reference.decode(ids, options.skip_special_tokens)
