"""Words a `Finding`: from a fault, and from what the ledger says of it."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .. import converter
from ..bench.session import Session
from ..blame import kinds
from ..blame.fault import Fault
from ..blame.signature import signature
from ..blame.skew import category
from ..converter.conversion import Breakdown
from ..records import Case, Characters, Finding, GroupImpact, Impact, Options, make_finding
from ..repairs import can_be_tried
from ..search.ledger import Cause, FailingInput, Ledger
from ..search.smallest import find_smallest
from ..search.trials import Trials
from ..support.channel import progress
from ..support.sampling import spread
from ..support.wording import code_point_ranges, visible
from ..templates.requests import chat_in
from .values import both_sides, both_values
from .why import PROOFS, template_text, why
from .workarounds import advice, needed_options, try_flags

_CHARACTERS_SHOWN = 8


def describe(session: Session, fault: Fault, case: Case) -> Finding:
    """A fault as it shows on one input."""
    site, kind = fault.site, fault.kind
    expected, actual = both_values(session.original, fault)
    source_is_proven = fault.is_proven and site.tested
    return make_finding(
        stage=fault.stage,
        location=fault.layer,
        why=why(session.original, fault),
        texts=list(case.texts),
        ids=list(case.ids),
        options=_options_to_show_it(session.options, fault),
        hf_type=site.hf_type,
        ov_op=site.op.type if site.op else None,
        expected=expected,
        actual=actual,
        sides=both_sides(session.original, fault),
        source=converter.in_checkout(site.places[0]) if site.places else None,
        related_sources=list(site.places[1:4]),
        cause=fault.key,
        symptom=fault.symptom,
        fix_kind="operation" if fault.layer == "cpp" and kind.fix_kind != "missing_feature" else kind.fix_kind,
        known_as=_known_as(fault),
        unsupported_type=isinstance(kind, (kinds.NoHandler, kinds.ClassRefused)),
        workaround=advice(fault),
        traceback=fault.actual.traceback if isinstance(fault.actual, Breakdown) else None,
        signature=signature(fault),
        source_evidence=None if not site.places else "proven" if source_is_proven else "inferred",
        proof=PROOFS[fault.proof.experiment] if fault.proof and fault.is_proven else None,
        repairable=not session.original.is_a_sketch and can_be_tried(session.original, fault),
        template=template_text(kind) if isinstance(kind, (kinds.TemplateConstruct, kinds.ServerConstruct)) else None,
        title=_own_title(fault),
        template_example=_example(session, kind, case),
    )


def _own_title(fault: Fault) -> str:
    """Where the facts say more than the signature does."""
    if isinstance(fault.kind, kinds.TemplateConstruct):
        return f"GenAI {fault.kind.construct.gap}"
    if isinstance(fault.kind, kinds.StoredSettingIsOld) and fault.actual == "":
        return f"The export's graphs store no {fault.kind.name}"
    return ""


def _example(session: Session, kind: kinds.Kind, case: Case) -> str | None:
    """A tiny template, if it too is rendered otherwise on this chat."""
    if not isinstance(kind, kinds.TemplateConstruct) or not (example := kind.construct.example):
        return None
    bench = session.chat_bench()
    chat = chat_in(case)
    expected = bench.prompt(chat, example)
    return example if isinstance(expected, str) and bench.genai([chat], example) != [expected] else None


def _known_as(fault: Fault) -> Any:
    if fault.is_skew:
        return "unicode_version_skew"
    if isinstance(fault.kind, kinds.WrongSteps) and fault.kind.trouble == "regex_dialect":
        return "regex_dialect"
    return "doubtful_reference" if isinstance(fault.kind, kinds.ReferenceInDoubt) else None


def conclude(trials: Trials, causes: Sequence[Cause], advise: Sequence[Cause] = ()) -> list[Finding]:
    """Shrinks each cause and words it. Flags are tried for those in `advise`, since each try is a conversion."""
    session, budget = trials.session, trials.budget
    progress("Shrinking")
    found = [(cause, _smallest(trials, cause)) for cause in causes]
    if real := [(cause, smallest) for cause, smallest in found if not smallest.is_damage]:
        for cause, smallest in found:
            cause.did_not_recur = smallest.is_damage
        found = real
    advised = {cause.fault.key for cause in advise}
    workarounds = try_flags(session, budget, [each for cause, each in found if cause.fault.key in advised])
    findings = []
    for cause, smallest in found:
        needs = needed_options(session, budget, smallest) if cause.fault.key in advised else []
        finding = describe(session, smallest.fault, smallest.case)
        finding = dataclasses.replace(
            finding,
            cause=cause.fault.key,
            why=" ".join([finding.why, *_class_of_inputs(cause, smallest, needs)]),
            failure_types=sorted(cause.failure_types),
            found_in=cause.found_in if smallest.case != Case() else None,
            count=cause.counts["caller"] or cause.counts.total(),
            passing_text=smallest.passing_text,
            characters=_characters(cause.code_points),
            workaround=finding.workaround or workarounds.get(cause.fault.key),
            impact=_impact(trials.ledger, cause, smallest),
        )
        cause.smallest = smallest
        findings.append(finding)
    return findings


def _smallest(trials: Trials, cause: Cause) -> FailingInput:
    """Our own inputs are the same in every call, so they are shrunk once for a session."""
    session, shown = trials.session, cause.shown
    kept: dict[object, FailingInput] = session.remember("smallest", dict)
    key = (shown.fault.key, shown.case, shown.options)
    smallest = kept.get(key) or find_smallest(session, trials.budget, shown, list(trials.given))
    if cause.found_in != "caller" and smallest.minimal and smallest.fault.is_proven == shown.fault.is_proven:
        kept[key] = smallest
    return smallest


def _options_to_show_it(plain: Options, fault: Fault) -> dict[str, bool | int | str]:
    changed = fault.options.changes_from(plain)
    changed.pop("with_detokenizer", None)
    changed.pop("skip_missing_outputs", None)
    if fault.stage != "decoding":
        changed.pop("skip_special_tokens", None)
    return changed


def _class_of_inputs(cause: Cause, smallest: FailingInput, needs: list[str]) -> list[str]:
    options, sentences = cause.shown.options, []
    if options.batch and smallest.fault.options.batch:
        sentences.append("It shows when texts are encoded as a batch.")
    elif len(smallest.case.texts) > 1 and not options.pair and not options.chat:
        sentences.append("It shows only when the texts are encoded one after another, in this order.")
    if needs:
        sentences.append(f"It needs {' and '.join(needs)}{' together' if len(needs) > 1 else ''}.")
    if points := sorted(set(cause.code_points)):
        examples = spread(points, _CHARACTERS_SHOWN)
        some = "such as " if len(examples) < len(points) else ""
        shown = " ".join(visible(chr(point)) for point in examples)
        sentences.append(f"Of the characters tried, {len(points):,} fail for this reason: {some}{shown}.")
    return sentences


def _characters(code_points: list[int]) -> Characters | None:
    points = sorted(set(code_points))
    categories = Counter(category(chr(point)) for point in points)
    return Characters(len(points), code_point_ranges(points), dict(categories.most_common())) if points else None


def _impact(ledger: Ledger, cause: Cause, smallest: FailingInput) -> Impact:
    usual = {name: harm for (name, harm), _ in reversed(cause.group_harms.most_common())}
    groups = [
        GroupImpact(name, failed, ledger.group_sizes[name], usual.get(name)) for name, failed in cause.groups.items()
    ]
    groups.sort(key=lambda group: (-group.failed / group.total, -group.failed))
    harm = cause.harm
    if isinstance(smallest.fault.kind, kinds.TemplateConstruct):  # Another construct may fail the same chats first.
        harm = "changed" if smallest.fault.symptom == "mismatch" else "error"
    return Impact("crafted" if cause.found_in == "crafted" else "ordinary", harm, groups, smallest.phrase)
