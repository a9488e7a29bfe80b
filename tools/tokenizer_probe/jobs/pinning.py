"""What an audit holds an export to besides its rows. The original is called with the export's own flags, so a flag that
spoils the rows shows as no difference: here the original is called without it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from typing import Any

from .. import converter
from ..bench.observation import Observation
from ..bench.saved import SWITCHES
from ..bench.session import Session
from ..engine.ops import Failure
from ..original import Original
from ..records import Options
from ..records.auditing import Pins
from ..search.runs import interface_of

_FLAGS_ON_ROWS = ("add_special_tokens", "skip_special_tokens", "clean_up_tokenization_spaces", "use_max_padding")


def pins_of(session: Session) -> Pins:
    original, options = session.original, session.options
    steps = [step.config for steps in original.stages.steps.values() for step in steps] if original.stages else []
    flags = {name: str(getattr(options, name)) for name in SWITCHES if name != "truncation"}
    interface = interface_of(session) | flags | {"max_length": str(length_limit(original, options))}
    vocabulary = session.remember("vocabulary digest", lambda: _digest(original.tokenizer.get_vocab()))
    return Pins(vocabulary, _digest(steps), interface)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def length_limit(original: Original, options: Options) -> int | None:
    """The length at which rows are cut, or to which they are padded."""
    return (options.max_length or original.length_limit) if options.truncation or options.use_max_padding else None


class FlagEffects:
    """Told of each row, it counts those that are cut, and finds the flags that change one."""

    def __init__(self, session: Session) -> None:
        self._session, self._usual = session, converter.resolve(Options())
        self.limit = length_limit(session.original, session.options)
        unasked = [name for name in _FLAGS_ON_ROWS if getattr(session.setup.options, name) is None]
        self._untried = [name for name in unasked if getattr(session.options, name) != getattr(self._usual, name)]
        self._changing: list[str] = []
        self.cut = 0

    def add(self, options: Options, seen: Observation, is_chat: bool) -> None:
        if not seen.encoding or isinstance(seen.encoding.expected, Failure):
            return
        ids = seen.encoding.expected["input_ids"][0]
        if options.truncation and self.limit and len(ids) >= self.limit:
            self.cut += len(self._ids(seen, dataclasses.replace(options, truncation=False))) > len(ids)
        # A prompt has its special tokens from the template.
        for name in [name for name in self._untried if not (is_chat and name == "add_special_tokens")]:
            without = dataclasses.replace(options, **{name: getattr(self._usual, name)})
            if self._ids(seen, without) != ids or self._text(seen, without) != self._text(seen, options):
                self._untried.remove(name)
                self._changing.append(name)

    def _ids(self, seen: Observation, options: Options) -> list[int]:
        encoded = self._session.original.encode_together(seen.case.texts, options)
        return [] if isinstance(encoded, Failure) else encoded["input_ids"][0]

    def _text(self, seen: Observation, options: Options) -> object:
        return self._session.original.decode_each([list(seen.decoded_ids)], options) if seen.decoding else None

    def unasked_flags(self) -> dict[str, str]:
        session = self._session
        flags = {name: str(getattr(session.options, name)) for name in self._changing}
        if self.cut and self.limit not in (session.intent.max_length, session.original.length_limit):
            flags["max_length"] = str(self.limit)
        return flags
