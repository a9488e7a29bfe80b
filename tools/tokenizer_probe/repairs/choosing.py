"""Keeps a proposed repair only if it is shown to help and to break nothing."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..blame.conversion import blame_conversion
from ..blame.fault import Fault
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..channel import Budget, progress
from ..records import Case
from ..records.repairing import AppliedRepair
from ..search.material import Material
from ..search.trials import SEARCH_SHARE, passable
from ..sides.original import attempt
from ..sides.session import Session
from . import proposals, scoring
from .base import Mending, Repair
from .ways import WayTried, try_ways

_MOST_OBSTACLES = 8
_TEXTS_FOR_WAYS = 24
_LONGEST_FOR_WAYS = 200


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Target:
    """A fault, with inputs that show it: the smallest first."""

    fault: Fault
    cases: Sequence[Case]

    def within(self, differing: set[scoring.Difference]) -> int:
        return sum((case, self.fault.stage == "decoding") in differing for case in self.cases)


@dataclass(frozen=True)
class _Removal:
    """Repairs that got a conversion past an error, and the conversion with them."""

    repairs: list[Repair]
    fault: Fault
    mending: Mending
    session: Session


class Chooser:
    """`session` is the conversion with every repair kept so far."""

    def __init__(self, session: Session, mending: Mending, budget: Budget, real_text: list[str]) -> None:
        self.mending, self.budget, self.real_text = mending, budget, real_text
        self.session = self._enabled = self._stock = session.mended(mending)
        self.applied: list[AppliedRepair] = []
        self.mended: set[str] = set()
        self.inputs: list[Case] = []
        # What each repair did that helped and was left out, with the way of calling that it broke.
        self.left_out: dict[str, str] = {}
        self._removals: list[_Removal] = []
        self._differing: set[scoring.Difference] = set()
        self._texts_for_ways: list[str] = []
        self._seconds: float | None = None

    def check_the_time(self) -> None:
        if self.budget.spent(SEARCH_SHARE):
            raise OutOfTime

    def make_it_convert(self) -> Session:
        """Returns the conversion that has only the repairs without which there is no graph. `mend` measures them."""
        start = self.mending, self.session
        for _ in range(_MOST_OBSTACLES):
            if not any(self._remove_obstacle(fault) for fault in self._obstacles(self.session)):
                break
        states = [start, *((each.mending, each.session) for each in self._removals)]
        # Repairs after the last one that gave a graph only led to other errors.
        graphs = [len(session.bench().graphs.each()) for _, session in states]
        if max(graphs):
            needed = graphs.index(max(graphs))
            self.mending, self.session = states[needed]
            del self._removals[needed:]
        self._enabled = self.session
        return self.session

    @property
    def removed_obstacles(self) -> bool:
        return bool(self._removals)

    def _obstacles(self, session: Session) -> list[Fault]:
        return blame_conversion(Tracer(session, session.bench()))

    def _remove_obstacle(self, fault: Fault) -> bool:
        before = self.session.bench().graphs.breakdown
        for repairs in self._proposals(fault):
            mending = self.mending.plus(repairs)
            trial = self.session.mended(mending)
            after = trial.bench().graphs.breakdown
            assert before
            # Another step's error may come next. One of our own making is in no function of the converter's.
            if after is None or (after.message != before.message and after.raised_by_converter):
                self.mending, self.session = mending, trial
                self._removals.append(_Removal(repairs, fault, mending, trial))
                return True
        return False

    def _proposals(self, fault: Fault) -> Iterator[list[Repair]]:
        """They end at one that cannot be built for this tokenizer, or on this release."""
        made = proposals(self.session.original, fault)
        while isinstance(repairs := attempt(lambda: next(made, None)), list):
            self.check_the_time()
            yield repairs

    def mend(self, targets: list[Target], inputs: list[Case]) -> None:
        """Starts from the conversion that `make_it_convert` returned.

        A repair that was refused is tried again if another was kept since, as one fault can hide another.
        """
        if self.session is not self._enabled:
            self.session.close()
        self.mending = self._removals[-1].mending if self._removals else Mending(flags=self.mending.flags)
        self.session, self.applied, self.mended, self._seconds = self._enabled, [], set(), None
        self.inputs = list(dict.fromkeys([*inputs, *(case for target in targets for case in target.cases)]))
        self._differing = scoring.differences(self.session, self.inputs)
        self._record_removals()
        refused_at: dict[int, int] = {}
        for _ in range(2):
            for place, target in enumerate(targets):
                if target.within(self._differing) and refused_at.get(place) != len(self.applied):
                    self._mend(target, targets)
                    refused_at[place] = len(self.applied)

    def _record_removals(self) -> None:
        if not self._removals:
            return
        earlier = [self._stock, *(each.session for each in self._removals[:-1])]
        found = [scoring.shortfall(session, self.inputs) for session in earlier]
        found.append(scoring.shortfall(self.session, self.inputs, self._differing))
        for removal, (before, after) in zip(self._removals, itertools.pairwise(found), strict=True):
            counts = (len(self.inputs), scoring.inputs_in(before), scoring.inputs_in(after))
            self._record(removal.repairs, [removal.fault], counts, None, None)

    def converted_in_vain(self) -> bool:
        """Whether the graphs that repairs made possible help no text, or break one.

        It is asked last, since other faults can make every input differ until they are mended too.
        """
        if not self._removals:
            return False
        before = scoring.shortfall(self._stock, self.inputs)
        after = scoring.shortfall(self.session, self.inputs, self._differing)
        return bool(after - before) or not any("".join(case.texts).strip() for case, _ in before - after)

    def spare_other_ways(self, targets: list[Target], inputs: list[Case]) -> list[WayTried]:
        """Tries the kept repairs together. Only if they break a way are they chosen again, and each tried so."""
        if not self.applied:
            return []
        texts = self._agreeing_texts(targets)
        tried = self._try_ways(self.session, texts)
        if any(way.is_broken for way in tried):
            self._texts_for_ways = texts
            self.mend(targets, inputs)
            return self._try_ways(self.session, self._agreeing_texts(targets)) if self.applied else []
        return tried

    def _try_ways(self, mended: Session, texts: list[str]) -> list[WayTried]:
        return try_ways(self._enabled, mended, texts, set(self.real_text))

    def _agreeing_texts(self, targets: list[Target]) -> list[str]:
        """Those that the repairs are for, some with special tokens, and a spread of the rest."""
        differing = {case for case, _ in self._differing}

        def usable(cases: Sequence[Case]) -> list[str]:
            texts = [case.texts[0] for case in cases if len(case.texts) == 1 and case not in differing]
            return [text for text in texts if text.strip() and len(text) <= _LONGEST_FOR_WAYS]

        texts, tokens = usable(self.inputs), self.session.original.tokenizer.all_special_tokens[:8]
        stages = self.session.original.stages
        tokens += list(stages.added)[:8] if stages else []
        special = [text for text in texts if any(token in text for token in tokens)]
        real = sorted(set(texts) & set(self.real_text))
        spreads = [each[:: len(each) // _TEXTS_FOR_WAYS + 1] for each in (special, real or texts)]
        return list(dict.fromkeys(itertools.chain(usable([each.cases[0] for each in targets]), *spreads)))

    def _mend(self, target: Target, targets: list[Target]) -> None:
        for repairs in self._proposals(target.fault):
            if any(
                repair.did == kept.did and repair.hint == kept.hint
                for repair in repairs[-1:]
                for kept in self.mending.repairs
            ):
                continue
            progress(f"Trying a repair: {repairs[-1].did}")
            trial = self.session.mended(self.mending.plus(repairs))
            if not self._keep_if_better(trial, repairs, target, targets):
                trial.close()
            if (target.cases[0], target.fault.stage == "decoding") not in self._differing and self._only_others_left(
                target, targets
            ):
                return

    def _only_others_left(self, target: Target, targets: list[Target]) -> bool:
        """Whether each of its inputs that still differs has another fault too."""
        others = {case for other in targets if other is not target for case in other.cases}
        return all(
            (case, target.fault.stage == "decoding") not in self._differing for case in set(target.cases) - others
        )

    def _keep_if_better(self, trial: Session, repairs: list[Repair], target: Target, targets: list[Target]) -> bool:
        if trial.bench().graphs.breakdown and not self.session.bench().graphs.breakdown:
            return False
        if target.within(scoring.differences(trial, target.cases)) >= target.within(self._differing):
            return False
        differing = scoring.differences(trial, self.inputs)
        if differing - self._differing:
            return False
        aimed = self._aimed_at(repairs)
        before, after = scoring.differences(self.session, aimed), scoring.differences(trial, aimed)
        if after - before:
            return False
        if broken := [way.name for way in self._try_ways(trial, self._texts_for_ways) if way.is_broken]:
            self.left_out[repairs[-1].did] = broken[0]
            return False

        self.inputs += aimed
        before, after = before | self._differing, after | differing
        counts = (len(self.inputs), scoring.inputs_in(before), scoring.inputs_in(after))
        mended = [each.fault for each in targets if Target(each.fault, each.cases[:1]).within(before - after)]
        old, self._seconds = (
            self._seconds or scoring.seconds_on(self.session, self.real_text),
            scoring.seconds_on(trial, self.real_text),
        )
        sizes = scoring.bytes_of(trial), scoring.bytes_of(self.session)
        ratio = round(self._seconds / old, 2) if old and self._seconds else None
        self._record(repairs, mended, counts, ratio, (sizes[0] or 0) - (sizes[1] or 0))
        if self.session is not self._enabled:
            self.session.close()
        self.mending, self.session, self._differing = self.mending.plus(repairs), trial, after
        return True

    def _aimed_at(self, repairs: list[Repair]) -> list[Case]:
        letter, chooser, known = (
            Material(self.session.bench()).letter,
            random.Random(len(self.applied)),
            set(self.inputs),
        )
        cases = (Case((passable(text),)) for repair in repairs for text in repair.aimed_inputs(letter, chooser))
        return [case for case in dict.fromkeys(cases) if case not in known]

    def _record(
        self,
        repairs: list[Repair],
        faults: list[Fault],
        counts: tuple[int, int, int],
        ratio: float | None,
        size: int | None,
    ) -> None:
        signatures = sorted({signature(fault) for fault in faults})
        self.mended.update(signatures)
        did, hint = (" ".join(dict.fromkeys(getattr(each, name) for each in repairs)) for name in ("did", "hint"))
        self.applied.append(AppliedRepair(did, signatures, *counts, ratio, size, hint))
