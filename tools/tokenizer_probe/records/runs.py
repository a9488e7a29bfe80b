"""A `Run` is what one converter or export made of a suite of inputs. It is plain data, and can be saved.

It holds no text: an input is known by its key, which is a digest, or in a sweep the code point that it stands for.
"""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from . import Case

# The variant in which both sides are called as the caller asked.
PLAIN = "plain"
# The lengths at which the graphs are timed.
PACE_LENGTHS = (1000, 4000, 16_000, 64_000)
# The plainest kind of long input.
WORDS = "words"
# Why a check, or a part of one, did not run.
NotRun = Literal["time", "crashes", "unconfirmed", "unavailable"]
# These options decide which outputs are compared, and not how either side is called.
OF_THE_COMPARISON = ("with_detokenizer", "skip_missing_outputs")
_DIGEST_BYTES = 5


@dataclass
class Alike:
    """Inputs that fared alike: the outputs that agreed, those that differed, and why if that was traced."""

    agreed: list[str]
    differed: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)
    digests: str = ""
    characters: list[tuple[int, int]] = field(default_factory=list)

    def input_keys(self) -> set[int]:
        data = base64.b64decode(self.digests)
        digests = (data[start : start + _DIGEST_BYTES] for start in range(0, len(data), _DIGEST_BYTES))
        points = (range(first, last + 1) for first, last in self.characters)
        return {int.from_bytes(digest, "big") for digest in digests}.union(*points)


@dataclass
class VariantRun:
    """One way of calling."""

    # The graphs' inputs and outputs with their types, and the settings that they store rightly. None if not read.
    interface: dict[str, str] | None = None
    inputs: list[Alike] = field(default_factory=list)
    # The signatures of what stops the conversion, of the tokenizer or of the detokenizer.
    unconverted: list[str] = field(default_factory=list)

    @property
    def lacks_a_graph(self) -> bool:
        return self.interface == {}

    def lacks(self, output: str) -> bool:
        return self.interface is not None and not any(part.endswith(f" output {output}") for part in self.interface)


@dataclass
class Run:
    variants: dict[str, VariantRun] = field(default_factory=dict)
    # By the name of the check.
    not_run: dict[str, NotRun] = field(default_factory=dict)
    # For each kind of long input, the processor's seconds at each of `PACE_LENGTHS` that was reached.
    pace: dict[str, list[float]] = field(default_factory=dict)
    # The signatures of the faults of an export's folder. None if it was not examined.
    folder: list[str] | None = None

    @property
    def is_whole(self) -> bool:
        """False for one that was pieced together from the inputs that agreed, and has no record of the rest."""
        return self.variant(PLAIN).interface is not None

    def variant(self, name: str) -> VariantRun:
        """With no graph for the plain call, no other is tried."""
        plain = self.variants.get(PLAIN, VariantRun())
        return self.variants.get(name) or (plain if plain.lacks_a_graph else VariantRun())

    def signatures(self) -> set[str]:
        traced = (each.signatures for variant in self.variants.values() for each in variant.inputs)
        return set(self.folder or ()).union(*traced, *(variant.unconverted for variant in self.variants.values()))

    def failing_for(self, signature: str) -> int:
        groups = (each for variant in self.variants.values() for each in variant.inputs)
        return len(set().union(*(each.input_keys() for each in groups if signature in each.signatures)))

    def tried(self) -> set[int]:
        return set().union(*(each.input_keys() for variant in self.variants.values() for each in variant.inputs))

    def differing(self) -> dict[int, list[str]]:
        """The outputs that differ, by the key of each input that has any."""
        groups = (each for variant in self.variants.values() for each in variant.inputs if each.differed)
        return {key: each.differed for each in groups for key in each.input_keys()}

    def plus(self, more: Run) -> Run:
        """With another run of the same graphs."""
        variants = more.variants | self.variants
        for name in self.variants.keys() & more.variants.keys():
            ours = self.variants[name]
            variants[name] = VariantRun(ours.interface, ours.inputs + more.variants[name].inputs, ours.unconverted)
        return Run(variants, self.not_run | more.not_run, self.pace | more.pace, self.folder)


def variant_name(changes: dict[str, bool | int | str]) -> str:
    """For inputs that come with options of their own."""
    return " ".join(f"{name}={changes[name]}" for name in sorted(changes) if name not in OF_THE_COMPARISON) or PLAIN


@functools.lru_cache(2**16)
def key_of(case: Case | int) -> int:
    if isinstance(case, int):
        return case
    spelled = ascii(([], case.texts, case.ids))  # Saved reports hold digests of this form.
    return int.from_bytes(hashlib.blake2b(spelled.encode(), digest_size=_DIGEST_BYTES).digest(), "big")


def packed(cases: Iterable[Case]) -> str:
    return base64.b64encode(b"".join(sorted({key_of(case).to_bytes(_DIGEST_BYTES, "big") for case in cases}))).decode()
