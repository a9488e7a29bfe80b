"""Compares a mended conversion with the one that it came from, when both are called in other ways."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..channel import progress
from ..records import Case
from ..search.calling import cases_of_way, special_tokens_switched
from ..sides import converter
from ..sides.session import Session

ON_PAIRS = "on pairs"
# Some of the texts are cut at this length, and the others are padded to it.
_LENGTH = 16
_OTHER_SIDE = {"left": "right", "right": "left"}
# A case and one of its outputs, so that a fault in one output hides none in another.
_Output = tuple[Case, str]


@dataclass(frozen=True)
class WayTried:
    name: str
    # The cases that were made of real text alone, and how many of those differ.
    inputs: int
    differing: int
    # Whether something differs that agrees without the repairs.
    is_broken: bool


def try_ways(plain: Session, mended: Session, texts: Sequence[str], real: Collection[str]) -> list[WayTried]:
    """`plain` is converted again only for a way in which `mended` differs."""
    tried = []
    for name, changes in _ways(mended).items() if texts else ():
        progress(f"Trying the repairs {name}")
        cases = cases_of_way(changes, list(texts))
        agreeing, differing = _outputs(mended, changes, cases)
        passing = {case for case, _ in agreeing} - {case for case, _ in differing}
        is_broken = len(passing) < len(cases) and bool(_outputs(plain, changes, cases)[0] - agreeing)
        counted = {case for case in cases if all(text in real for text in case.texts)}
        tried.append(WayTried(name, len(counted), len(counted - passing), is_broken))
        for session in (plain, mended):
            session.release_others()
    return tried


def _ways(session: Session) -> dict[str, dict[str, Any]]:
    """Each costs a conversion, so the settings of length and side go together."""
    tokenizer = session.original.tokenizer
    session.original.configure(session.options)
    ways: dict[str, dict[str, Any]] = {
        "with special tokens switched": special_tokens_switched(session.options),
        "with padding and truncation on the other side": {
            "with_detokenizer": False,
            "truncation": True,
            "use_max_padding": True,
            "max_length": tokenizer.num_special_tokens_to_add() + _LENGTH,
            "padding_side": _OTHER_SIDE[tokenizer.padding_side],
            "truncation_side": _OTHER_SIDE[tokenizer.truncation_side],
        },
    }
    if converter.can_pair():
        ways[ON_PAIRS] = {"with_detokenizer": False, "pair": True}
    return ways


def _outputs(session: Session, changes: dict[str, Any], cases: list[Case]) -> tuple[set[_Output], set[_Output]]:
    """Those that agree, and those that differ. Both are empty if there is no graph for this way."""
    bench = session.bench(**changes)
    agreeing: set[_Output] = set()
    differing: set[_Output] = set()
    if not bench.graphs.encoder or (bench.options.pair and bench.graphs.encoder.inputs != 2):
        return agreeing, differing
    for seen in bench.observe(cases):
        for half in seen.comparisons():
            for name in half.expected if isinstance(half.expected, dict) else ():
                (differing if name in half.differing() else agreeing).add((seen.case, name))
    return agreeing, differing
