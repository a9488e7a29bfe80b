"""What became of one saved finding: on its own inputs, and in a new search."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from ..bench import Bench
from ..blame.fault import Fault, Ids
from ..blame.folder import blame_folder
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..findings import conclude, describe
from ..findings.changes import Explanation
from ..findings.error import again_in_the_environment
from ..records import IN_CONVERTER, CalledWith, Case, Finding
from ..records.comparing import Change
from ..records.runs import PLAIN
from ..records.verdict import verdict
from ..records.verification import (
    Before,
    Edit,
    SavedFindingResult,
    Variation,
    function_of,
    is_about_an_export,
    names_the_setting,
)
from ..search.ledger import Cause
from ..search.material import Material
from ..search.runs import try_given
from ..search.sweep import framed
from ..search.trials import Trials
from ..support.sampling import spread
from ..support.wording import points_of
from . import Checked, is_same, was_there
from .edit import holds

_CHARACTERS_FROM_EACH_RANGE = 64


class Retrial:
    """Runs the inputs that a report holds for one finding."""

    def __init__(self, trials: Trials, saved: Finding, others: list[Case] | None, before: Before) -> None:
        self.trials, self.saved, self.others, self.before = trials, saved, others, before
        # How many older faults the finding had hidden on its other inputs.
        self.uncovered = 0
        # Why it could not be settled.
        self.gap: str | None = None

    def fate(self) -> SavedFindingResult:
        bench = self.trials.session.bench(**self.saved.options)
        return self._without_inputs(bench) or self._on_inputs(bench)

    def _as(self, fate: Any, detail: str, now: Finding | None = None, passes: bool | None = None) -> SavedFindingResult:
        saved = self.saved
        return SavedFindingResult(saved.cause, saved.stage, saved.location, saved.texts, fate, detail, now, passes)

    def _unsettled(self, detail: str) -> SavedFindingResult:
        self.gap = detail
        return self._as("changed", detail)

    def _without_inputs(self, bench: Bench) -> SavedFindingResult | None:
        session, saved, graphs = self.trials.session, self.saved, bench.graphs
        self.trials.conversion(bench, "caller")
        broken = [cause.fault for cause in self.trials.ledger.causes.values()]
        stored = blame_folder(Tracer(session, session.bench())) if graphs.encoder else []
        if same := next((fault for fault in broken + stored if is_same(saved, fault)), None):
            detail = "Conversion still fails in the same way." if same in broken else "The export still stores it."
            return self._as("unchanged", detail, describe(session, same, Case()), False)
        lacks_graph = not graphs.encoder or (saved.stage == "decoding" and not graphs.decoder)
        if broken and lacks_graph:
            detail = "Conversion fails for another reason, so the input could not be run."
            return self._as("changed", detail, describe(session, broken[0], Case()), False)
        if lacks_graph:
            return self._unsettled("There is no detokenizer now, so the input could not be run.")
        if saved.location == "environment":
            now = again_in_the_environment(self.trials, saved)
            if isinstance(now, Finding):
                return self._as("unchanged", "The environment still fails on the export.", now, False)
            if not now:
                return self._unsettled("The export could not be run in the environment again. Diagnose again.")
        needs_an_input = saved.symptom != "conversion_error" and (saved.found_in or saved.location == "original")
        if needs_an_input and not saved.texts and not saved.ids:
            return self._unsettled("The report has no input that shows it, so it could not be tried. Diagnose again.")
        return None

    def _was_hidden(self, cause: Cause) -> bool:
        """An op that departs from its parameters, in another stage of a library that is as it was, did so before."""
        edit, fault = self.before.edit, cause.fault
        is_elsewhere = fault.layer == "cpp" and fault.is_proven and fault.stage != self.saved.stage
        return is_elsewhere and edit is not None and edit.is_known and not holds(edit, cause)

    def _on_inputs(self, bench: Bench) -> SavedFindingResult:
        saved = self.saved
        smallest = [Case(tuple(saved.texts), tuple(saved.ids))] if saved.texts or saved.ids else []
        letter = Material(bench).letter
        others = [*(self.others or ()), *(Case((framed(letter, point),)) for point in _code_points(saved))]
        rounds = [(smallest, "Its smallest input still fails"), (others, "Other inputs from the report still fail")]
        for cases, which in rounds:
            try_given(self.trials, f"finding {saved.cause}", CalledWith(saved.options, cases))
            causes = list(self.trials.ledger.causes.values())
            same = [cause for cause in causes if is_same(saved, cause.fault)]
            # An input may go on failing for another cause that was there before.
            new = [cause for cause in causes if not was_there(self.before, cause.fault) and not cause.fault.is_skew]
            if is_about_an_export([saved]):  # Mending an export or a flag cannot cure a fault of the converter.
                new = [cause for cause in new if cause.fault.layer not in IN_CONVERTER]
            if cases is not smallest:
                self.uncovered = sum(map(self._was_hidden, new))
                new = [cause for cause in new if not self._was_hidden(cause)]
            if same or new:
                now = conclude(self.trials, (same or new)[:1])[0]
                detail = f"{which}." if same else f"{which}, for a new reason."
                return self._as("unchanged" if same else "changed", detail, now, cases is not smallest)
        if self.others is None and saved.count:
            return self._unsettled("The report no longer holds this finding's other inputs. Diagnose again.")
        if any(tally.states["refused"] for tally in self.trials.ledger.tallies):
            return self._unsettled("The original refuses some of its inputs.")
        if smallest or others:
            gaps = verdict(self.trials.ledger.account([]), required=()).gaps
            if gaps:
                return self._unsettled(f"Its inputs were not all checked. {gaps[0]}")
        return self._as("fixed", "No input fails for this cause.", passes=True)


def is_a_neighbour(saved: Finding, cause: Cause, edit: Edit) -> bool:
    """An older fault of the finding's step: of another function, which is as it was. Had the edit made it break an
    input, the record would show that."""
    fault, places = cause.fault, cause.fault.site.places
    if not (saved.signature and saved.source and places and edit.is_known and is_same(saved, fault)):
        return False
    is_another = signature(fault) != saved.signature and function_of(places[0]) != function_of(saved.source)
    return is_another and fault.layer == saved.location == "python" and fault.is_proven and not holds(edit, cause)


def found_again(
    searched: Trials, saved: Finding, fate: SavedFindingResult, new: Iterable[Cause], edit: Edit
) -> SavedFindingResult:
    """A fix that spares the report's inputs may leave the cause, or put one of the `new` in its place."""
    if fate.fate != "fixed":
        return fate
    # Without a signature, one bug of an op cannot be told from its others.
    can_be_told = saved.signature or saved.location != "cpp"
    causes = [cause for cause in searched.ledger.causes.values() if not is_a_neighbour(saved, cause, edit)]
    if same := [cause for cause in causes if can_be_told and is_same(saved, cause.fault)]:
        is_it = not saved.signature or any(signature(cause.fault) == saved.signature for cause in same)
        same.sort(key=lambda cause: signature(cause.fault) != saved.signature)
        what = "the same cause" if is_it else "another fault in the same place"
        detail = f"The report's inputs pass, but a new search found {what} on others."
        return dataclasses.replace(fate, fate="unchanged", detail=detail, now=conclude(searched, same[:1])[0])
    if heirs := [cause for cause in new if _takes_its_place(saved, cause.fault)]:
        detail = "The report's inputs pass, but the same step is now wrong on others, for a new reason."
        return dataclasses.replace(fate, fate="changed", detail=detail, now=conclude(searched, heirs[:1])[0])
    return fate


def left_in_variation(findings: list[Finding], variation: Variation, checked: Checked) -> dict[str, Finding]:
    """What a small tokenizer with other settings of the findings' step, or another model, still shows of each."""
    now, delta = checked.now, checked.delta
    failing = [change for change in delta.still + delta.unknown if change.what in ("inputs", "conversion")]
    if now.run.variant(PLAIN).lacks_a_graph:
        failing = [Change("conversion", PLAIN)]
    traced = Explanation(now, failing, (), is_enough=lambda cause: False)
    return left_of(findings, variation, checked, traced.trials, traced.causes)


def left_of(
    findings: list[Finding], variation: Variation | None, checked: Checked, trials: Trials, causes: list[Cause]
) -> dict[str, Finding]:
    """By each finding's `cause`, the first of a small tokenizer's `causes` that is the same, or is its heir."""
    before = checked.before
    # Only a record with the causes of its failures says which faults are older than the edit.
    failures = [each for variant in before.run.variants.values() for each in variant.inputs if each.differed]
    recorded = {name for each in failures for name in each.signatures}
    is_traced, had_a_graph = bool(recorded), not before.run.variant(PLAIN).lacks_a_graph
    setting = variation.setting if variation else None

    def counts(saved: Finding, cause: Cause) -> bool:
        fault = cause.fault
        if saved.symptom == "conversion_error" or saved.unsupported_type:
            # Whatever Python gets wrong in the step is the fix's, unless this setting had a graph, and that fault.
            is_its_own = setting and all(
                names_the_setting(name, setting) for name in (saved.signature, signature(fault))
            )
            is_older = had_a_graph and signature(fault) in recorded - {saved.signature} and not is_its_own
            return _takes_its_place(saved, fault) and not is_older
        if signature(fault) == saved.signature or (variation and _is_undone(saved, variation, cause, trials)):
            return True
        if fault.stage != saved.stage or fault.layer not in IN_CONVERTER or fault.is_skew:
            return False
        if variation and variation.must_agree:
            return True
        if saved.stage == "model" and _without_the_op(signature(fault)) == _without_the_op(saved.signature):
            return True  # Each type of model has an op of its own.
        if setting and names_the_setting(saved.signature, setting):
            # This very setting was to be mended, so only a record can show that the fault is another matter.
            return names_the_setting(signature(fault), setting) or (is_traced and not was_there(before, fault))
        is_new = is_traced and not was_there(before, fault)
        return is_new and before.edit is not None and holds(before.edit, cause)

    left = {}
    for saved in findings:
        if same := [cause for cause in causes if counts(saved, cause)]:
            left[saved.cause] = conclude(trials, same[:1])[0]
    return left


def _without_the_op(its_signature: str) -> list[str]:
    layer, _, rest = its_signature.partition(":")
    return [layer, rest.partition(":")[2]]


def _is_undone(saved: Finding, variation: Variation, cause: Cause, trials: Trials) -> bool:
    """A model may look for added tokens a second time, and undo the fix."""
    if not variation.is_of_the_model or (saved.stage, cause.fault.stage) != ("special_tokens", "model"):
        return False
    content, expected = variation.step.get("content", ""), cause.fault.expected
    # Where the original has the token too, the model's fault is another: it lacks the token.
    is_wanted = (
        isinstance(expected, Ids) and trials.session.original.tokenizer.convert_tokens_to_ids(content) in expected
    )
    return content in "".join(cause.shown.case.texts) and not is_wanted


def _takes_its_place(saved: Finding, fault: Fault) -> bool:
    in_its_step = bool(saved.hf_type) and (fault.stage, fault.site.hf_type) == (saved.stage, saved.hf_type)
    return in_its_step and fault.layer == saved.location == "python" and not fault.is_skew


def _code_points(saved: Finding) -> list[int]:
    found: list[int] = []
    for span in saved.characters.ranges if saved.characters else ():
        found += spread(points_of(span), _CHARACTERS_FROM_EACH_RANGE)
    return found
