"""The only before and after. `verify_fix`, `survey` and `repair` all ask `check` whether something got worse.

There is one rule. An input that the earlier run has a record of is judged by that record. For a fault on any other
input, it is guessed from the edit whether the fault is new, and the guesses are counted.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ..bench.session import Session
from ..blame.fault import Fault
from ..blame.signature import signature
from ..findings.changes import Explanation
from ..records import IN_CONVERTER, CalledWith, Case, Finding
from ..records.comparing import Delta, compare
from ..records.runs import Run
from ..records.verdict import ExcuseName
from ..records.verification import Before
from ..search.ledger import Cause
from ..search.runs import Recording, Suite, calling_changes, record
from ..support.channel import Budget
from ..support.wording import first_few
from .edit import holds

_NOT_RUN = {
    "time": "the time budget ran out",
    "crashes": "the graph kept crashing or hanging",
    "unconfirmed": "some inputs differed once, and agreed when they were run again",
    "unavailable": "it can no longer be tried here",
}


def check(session: Session, budget: Budget, suite: Suite, before: Before | None = None) -> Checked:
    """Runs the suite. With no `before`, that only makes a record."""
    now = record(session, budget, suite)
    return Checked(now, before or Before(Run()), compare(before.run, now.run) if before else Delta())


@dataclass(frozen=True)
class Checked:
    """What changed is known at once. Why it did is traced only when that is asked."""

    now: Recording
    before: Before
    delta: Delta

    @property
    def run(self) -> Run:
        return self.now.run

    @property
    def helps(self) -> bool:
        return bool(self.delta.mended) and self.delta.is_no_worse

    def broken_inputs(self) -> list[CalledWith]:
        by_options: dict[object, CalledWith] = {}
        for change in self.delta.broke:
            for options, case in self.now.inputs(change.variant, change.keys):
                changes = calling_changes(self.now.trials.session, options)
                if isinstance(case, Case):
                    by_options.setdefault(options, CalledWith(changes, [])).cases.append(case)
        return list(by_options.values())

    @cached_property
    def regressions(self) -> list[Finding]:
        """The causes of what agreed and now differs."""
        return self._broke.findings()

    @property
    def excuses(self) -> dict[str, ExcuseName]:
        """For those of the regressions that do not count against a fix."""
        return {cause.fault.key: name for cause in self._broke.causes if (name := self._excuse_for(cause))}

    @property
    def has_regressed(self) -> bool:
        """In a way that nothing excuses."""
        return any(map(self._is_decisive, self._broke.causes))

    @cached_property
    def suspects(self) -> list[Finding]:
        """New faults on inputs with no record, which may be the edit's."""
        return self._unrecorded.findings([cause for cause in self._new if self._is_suspect(cause)])

    @property
    def taken_for_old(self) -> int:
        """How many other faults on such inputs there are."""
        return sum(not self._is_suspect(cause) for cause in self._new)

    @property
    def gaps(self) -> list[str]:
        gaps = []
        for reason, words in _NOT_RUN.items():
            if names := [
                each.variant for each in self.delta.unknown if (each.what, each.after) == ("not_run", (reason,))
            ]:
                gaps.append(f"These checks did not finish, because {words}: {first_few(names, 4)}.")
        if unexplained := self._broke.unexplained + self._unrecorded.unexplained:
            gaps.append(f"No cause was found for inputs that differ in these calls: {first_few(unexplained, 4)}.")
        return gaps

    @cached_property
    def _old(self) -> set[str]:
        faults = [cause.fault for cause in self.now.trials.ledger.causes.values()]
        old = {signature(fault) for fault in faults if was_there(self.before, fault)}
        return old.union(self.before.signatures, (each.signature for each in self.before.findings))

    @cached_property
    def _broke(self) -> Explanation:
        return Explanation(self.now, self.delta.broke, self._old, self._is_decisive)

    @cached_property
    def _unrecorded(self) -> Explanation:
        changes = [each for each in self.delta.unknown if each.what != "not_run"]
        changes = [each for each in changes if not (each.after and self._old.issuperset(each.after))]
        # With a regression in hand, or no edit to guess from, there is no need to look further.
        if not self.before.edit or self.has_regressed:
            changes = []
        return Explanation(self.now, changes, self._old, is_enough=lambda cause: False)

    @property
    def _new(self) -> list[Cause]:
        return [cause for cause in self._unrecorded.causes if signature(cause.fault) not in self._old]

    def _is_suspect(self, cause: Cause) -> bool:
        assert self.before.edit
        was_cut_short = "time" in self.before.run.not_run.values()
        return was_cut_short or self.now.trials.ledger.is_of_the_folder(cause) or holds(self.before.edit, cause)

    def _is_decisive(self, cause: Cause) -> bool:
        """Tracing goes on past a cause that has an excuse."""
        return not self._excuse_for(cause)

    def _excuse_for(self, cause: Cause) -> ExcuseName | None:
        is_made_up = cause.found_in == "crafted"
        # A new export has the converter's faults where the old one had none by chance.
        was_by_chance = is_made_up or (self.before.needs_new_graphs and cause.shown.case != Case())
        if self.now.trials.session.saved and cause.fault.layer in IN_CONVERTER and was_by_chance:
            return "older_fault"
        # No fix can follow both sides' tables where they disagree.
        if cause.fault.is_skew and (is_made_up or self.before.is_another):
            return "unicode_skew"
        return None


def is_same(saved: Finding, fault: Fault) -> bool:
    """Keys count steps, so removing one step changes the keys of others. Signatures do not."""
    if saved.signature:
        return saved.signature == signature(fault) or saved.cause == fault.key
    site = fault.site
    place = (site.hf_type, site.op.type if site.op else None, site.places[0].symbol if site.places else None)
    was = (saved.hf_type, saved.ov_op, saved.source.symbol if saved.source else None)
    # A report with no signatures has a missing feature as Python's wrong parameters.
    moved = fault.kind.fix_kind == "missing_feature" and was[:2] == place[:2] and saved.location == "python"
    is_alike = (saved.stage, saved.location, was) == (fault.stage, fault.layer, place) and any(was)
    has_its_key = saved.cause in (fault.key, fault.key.removesuffix(f"/{getattr(fault.kind, 'rule', None)}"))
    return has_its_key or moved or (is_alike and fault.is_skew == (saved.known_as == "unicode_version_skew"))


def was_there(before: Before, fault: Fault) -> bool:
    return signature(fault) in before.signatures or any(is_same(saved, fault) for saved in before.findings)
