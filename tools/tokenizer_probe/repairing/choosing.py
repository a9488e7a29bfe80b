"""Chooses repairs. A change is kept if it mends something, and nothing is broken or unknown.

- `Target`: a fault to mend, with inputs that show it.
- `Chooser`: the conversion with the repairs kept so far, and its `Run`.
"""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterator
from dataclasses import dataclass

from ..bench.observation import TEXT_OUTPUT
from ..bench.recalling import Results
from ..bench.session import Session
from ..blame.conversion import blame_conversion
from ..blame.fault import Fault
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..checking import Checked
from ..original import attempt
from ..records import CalledWith, Case
from ..records.comparing import Delta
from ..records.repairing import AppliedRepair
from ..records.runs import Run, key_of
from ..repairs import proposals
from ..repairs.base import Mending, Repair
from ..search.material import Material
from ..search.runs import Suite
from ..search.trials import SEARCH_SHARE, passable
from ..support.channel import Budget, progress, step
from . import costs
from .measuring import BLANK_BATCHES, OutOfTime, applied, measure, on_inputs

_MOST_OBSTACLES = 8
_LONGEST_FOR_VARIANTS = 200


@dataclass(frozen=True)
class Target:
    """The smallest input is first."""

    fault: Fault
    inputs: CalledWith

    def failing_in(self, run: Run) -> list[Case]:
        """Those of its inputs that differ in the half where the fault lies."""
        differing, in_decoding = run.differing(), self.fault.stage == "decoding"
        outputs = ((case, differing.get(key_of(case), [])) for case in self.inputs.cases)
        return [case for case, names in outputs if any((name == TEXT_OUTPUT) == in_decoding for name in names)]


@dataclass(frozen=True)
class _Removal:
    """Repairs that got a conversion past an error, and the conversion with them."""

    repairs: list[Repair]
    fault: Fault
    mending: Mending
    session: Session


class Chooser:
    def __init__(self, session: Session, mending: Mending, budget: Budget, real_text: list[str]) -> None:
        self.mending, self.budget, self.real_text = mending, budget, real_text
        self.session = self._enabled = self._stock = session.altered(mending)
        self.applied: list[AppliedRepair] = []
        self.mended: set[str] = set()
        # What each repair did that helped and was left out, with what it did to the rest.
        self.left_out: dict[str, Delta] = {}
        self._removals: list[_Removal] = []
        self._inputs: list[CalledWith] = []
        self._run, self.results = Run(), Results()
        self._variants = Suite(inputs=[BLANK_BATCHES], is_timed=False, traces=False)
        self._tries_variants_on_each = False
        self._seconds: float | None = None

    def check_the_time(self) -> None:
        if self.budget.spent(SEARCH_SHARE):
            raise OutOfTime

    def make_it_convert(self) -> Session:
        """Returns the conversion that has only the repairs without which there is no graph. `choose` measures them."""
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

    @property
    def inputs(self) -> list[CalledWith]:
        """All that the kept repairs were tried on."""
        return self._inputs

    @property
    def differing(self) -> list[CalledWith]:
        keys = self._run.differing()
        return [
            CalledWith(each.options, [case for case in each.cases if key_of(case) in keys]) for each in self._inputs
        ]

    def _obstacles(self, session: Session) -> list[Fault]:
        return blame_conversion(Tracer(session, session.bench()))

    def _remove_obstacle(self, fault: Fault) -> bool:
        before = self.session.bench().graphs.breakdown
        for repairs in self._proposals(fault):
            mending = self.mending.plus(repairs)
            trial = self.session.altered(mending)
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

    def choose(self, targets: list[Target], inputs: list[CalledWith]) -> None:
        """Each variant costs a conversion, so the kept repairs are tried in them together. Only if that breaks
        something are they chosen again, and each tried so."""
        smallest = [target.inputs.cases[0].texts for target in targets if not target.inputs.options]
        texts = [each[0] for each in smallest if len(each) == 1 and len(each[0]) <= _LONGEST_FOR_VARIANTS]
        self._variants = dataclasses.replace(self._variants, variant_texts=tuple(texts))
        with self.session.recalling(self.results, both_sides=True):
            self.mend(targets, inputs)
            if self.session is not self._enabled and not self._in_every_variant(self.session).is_no_worse:
                self._tries_variants_on_each = True
                self.mend(targets, inputs)

    def _in_every_variant(self, mended: Session) -> Delta:
        return measure(self._enabled, mended, self.budget, self._variants).delta

    def mend(self, targets: list[Target], inputs: list[CalledWith]) -> None:
        """A repair that was refused is tried again if another was kept since, as one fault can hide another."""
        if self.session is not self._enabled:
            self.session.close()
        self.mending = self._removals[-1].mending if self._removals else Mending(flags=self.mending.flags)
        self.session, self.applied, self.mended, self._seconds = self._enabled, [], set(), None
        self._inputs = [*inputs, *(target.inputs for target in targets)]
        self._run = self._run_of(self.session, self._inputs, is_timed=True)
        before = self._stock
        for removal in self._removals:
            self._record(
                removal.repairs, [removal.fault], measure(before, removal.session, self.budget, on_inputs(self._inputs))
            )
            before = removal.session
        refused_at: dict[int, int] = {}
        for _ in range(2):
            for place, target in enumerate(targets):
                if target.failing_in(self._run) and refused_at.get(place) != len(self.applied):
                    with step(f"fault {place + 1} of {len(targets)}"):
                        self._mend(target, targets)
                    refused_at[place] = len(self.applied)

    def _run_of(self, session: Session, inputs: list[CalledWith], is_timed: bool = False) -> Run:
        return measure(None, session, self.budget, on_inputs(inputs, is_timed)).run

    def is_better_than_stock(self) -> bool:
        """Whether the graphs that repairs made possible are right on some text, and break nothing.

        It is asked last, since other faults can make every input differ until they are mended too.
        """
        texts = [case for given in self._inputs for case in given.cases if "".join(case.texts).strip()]
        inputs = [CalledWith({}, [case for case in texts if len(case.texts) == 1])]
        delta = measure(self._stock, self.session, self.budget, on_inputs(inputs)).delta
        return delta.is_no_worse and any(change.keys for change in delta.mended)

    def _mend(self, target: Target, targets: list[Target]) -> None:
        others = {case for other in targets if other is not target for case in other.inputs.cases}
        for repairs in self._proposals(target.fault):
            last = repairs[-1]
            if any((last.did, last.hint) == (kept.did, kept.hint) for kept in self.mending.repairs):
                continue
            progress(f"Trying a repair: {last.did}")
            trial = self.session.altered(self.mending.plus(repairs))
            if not self._keep_if_better(trial, repairs, target, targets):
                trial.close()
            # It is done once its smallest input agrees, and each other that still differs has another fault too.
            left = target.failing_in(self._run)
            if target.inputs.cases[0] not in left and others.issuperset(left):
                return

    def _keep_if_better(self, trial: Session, repairs: list[Repair], target: Target, targets: list[Target]) -> bool:
        on_target = self._run_of(trial, [target.inputs])
        if not on_target.tried() or len(target.failing_in(on_target)) >= len(target.failing_in(self._run)):
            return False
        aimed = self._aimed_at(repairs)
        before = self._run.plus(self._run_of(self.session, [aimed]))
        measured = measure(before, trial, self.budget, on_inputs([*self._inputs, aimed], is_timed=True))
        after, delta = measured.run, measured.delta
        if delta.is_no_worse and self._tries_variants_on_each:
            delta = dataclasses.replace(self._in_every_variant(trial), mended=delta.mended)
        if not delta.is_no_worse:
            self.left_out[repairs[-1].did] = delta
            return False

        self.left_out.pop(repairs[-1].did, None)
        mended = [
            each.fault
            for each in targets
            if each.inputs.cases[0] in {*each.failing_in(before)} - {*each.failing_in(after)}
        ]
        repair = self._record(repairs, mended, measured)
        old = self._seconds or costs.seconds_on(self.session, self.real_text)
        self._seconds = costs.seconds_on(trial, self.real_text)
        repair.time_ratio = round(self._seconds / old, 2) if old and self._seconds else None
        repair.added_bytes = (costs.bytes_of(trial) or 0) - (costs.bytes_of(self.session) or 0)
        if self.session is not self._enabled:
            self.session.close()
        self.mending, self.session, self._run = self.mending.plus(repairs), trial, after
        self._inputs.append(aimed)
        return True

    def _aimed_at(self, repairs: list[Repair]) -> CalledWith:
        letter, chooser = Material(self.session.bench()).letter, random.Random(len(self.applied))
        texts = (passable(text) for repair in repairs for text in repair.aimed_inputs(letter, chooser))
        return CalledWith({}, [Case((text,)) for text in dict.fromkeys(texts)])

    def _record(self, repairs: list[Repair], faults: list[Fault], measured: Checked) -> AppliedRepair:
        signatures = [signature(fault) for fault in faults]
        self.mended.update(signatures)
        did, hint = (" ".join(dict.fromkeys(getattr(each, name) for each in repairs)) for name in ("did", "hint"))
        self.applied.append(applied(did, hint, measured, signatures))
        return self.applied[-1]
