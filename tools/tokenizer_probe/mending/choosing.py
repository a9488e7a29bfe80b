"""Keeps a proposed repair only if it is shown to help and to break nothing."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..blame.conversion import blame_conversion
from ..blame.fault import Fault
from ..blame.lab import Lab
from ..blame.signature import signature
from ..channel import Budget, progress
from ..records import Case
from ..records.repairing import AppliedRepair
from ..repairs import proposals
from ..repairs.base import Mending, Repair
from ..search.material import Material
from ..search.trials import SEARCH_SHARE, passable
from ..sides.original import attempt
from ..sides.session import Session
from . import scoring

_MOST_OBSTACLES = 8


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Target:
    """A fault, with inputs that show it: the smallest first."""

    fault: Fault
    cases: Sequence[Case]

    def within(self, differing: set[scoring.Difference]) -> int:
        return sum((case, self.fault.stage == "decoding") in differing for case in self.cases)


class Chooser:
    """`session` is the conversion with every repair kept so far."""

    def __init__(self, session: Session, mending: Mending, budget: Budget, real_text: list[str]) -> None:
        self.mending, self.budget, self.real_text = mending, budget, real_text
        self.session = self._enabled = session.mended(mending)
        self.applied: list[AppliedRepair] = []
        self.mended: set[str] = set()
        self.inputs: list[Case] = []
        self._differing: set[scoring.Difference] = set()
        self._seconds: float | None = None

    def check_the_time(self) -> None:
        if self.budget.spent(SEARCH_SHARE):
            raise OutOfTime

    def make_it_convert(self) -> Session:
        """Returns the conversion that has only the repairs without which there is no graph."""
        for _ in range(_MOST_OBSTACLES):
            if not any(self._remove_obstacle(fault) for fault in self._obstacles(self.session)):
                break
        self._enabled = self.session
        return self.session

    def _obstacles(self, session: Session) -> list[Fault]:
        return blame_conversion(Lab(session, session.bench()))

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
                self._record(repairs, [fault], (0, 0, 0), None, None)
                return True
        return False

    def _proposals(self, fault: Fault) -> Iterator[list[Repair]]:
        """They end at one that cannot be built for this tokenizer, or on this release."""
        made = proposals(self.session.original, fault)
        while isinstance(repairs := attempt(lambda: next(made, None)), list):
            self.check_the_time()
            yield repairs

    def mend(self, targets: list[Target], inputs: list[Case]) -> None:
        """A repair that was refused is tried again if another was kept since, as one fault can hide another."""
        self.inputs = list(dict.fromkeys([*inputs, *(case for target in targets for case in target.cases)]))
        self._differing = scoring.differences(self.session, self.inputs)
        refused_at: dict[int, int] = {}
        for _ in range(2):
            for place, target in enumerate(targets):
                if target.within(self._differing) and refused_at.get(place) != len(self.applied):
                    self._mend(target, targets)
                    refused_at[place] = len(self.applied)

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

        self.inputs += aimed
        before, after = before | self._differing, after | differing
        counts = (len(self.inputs), len({case for case, _ in before}), len({case for case, _ in after}))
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
