"""Names the bug behind a fault. A key tells one tokenizer's faults apart; a signature holds in any tokenizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import kinds
from .fault import Fault


def signature(fault: Fault) -> str:
    """For example `python:CaseFoldStep:wrong-steps` or `cpp:UnigramTokenizer:op-deviates:tie`."""
    kind = fault.kind
    subject, *details = _PARTS.get(type(kind), _by_op)(fault, kind)
    # Where neither side is plainly wrong, it is another matter than a plain bug in the same place.
    doubts = [
        doubt.reason.replace("_", "-") for doubt in fault.doubts if doubt.reason in ("unicode_version", "arguable")
    ]
    return ":".join(str(part) for part in (fault.layer, subject, kind.code, *details, *doubts) if part)


def _op_type(fault: Fault) -> str | None:
    return fault.site.op.type if fault.site.op else None


def _function(fault: Fault) -> str | None:
    """Without its class, which is the part that releases rename."""
    name = fault.site.places[0].symbol.rpartition(".")[2] if fault.site.places else None
    return fault.site.hf_type if name == "<lambda>" else name


def _by_op(fault: Fault, kind: Any) -> list[Any]:
    return [_op_type(fault)]


def _wrong_steps(fault: Fault, kind: kinds.WrongSteps) -> list[Any]:
    """Several of the original's steps can share one of the converter's: lower-casing is one bug, whoever asks."""
    site = fault.site
    if not site.op:
        return [kind.step.section, kind.step.type]
    has_pattern = any("pattern" in name for name in site.parameters)
    if has_pattern:
        return [_function(fault), kind.trouble, *kind.lost]
    form = site.parameters.get("normalization_form")
    return [site.step_class or site.op.type, None if form == "identity" else form, *kind.lost]


def _conversion_fails(fault: Fault, kind: kinds.ConversionFails) -> list[Any]:
    remedy = kind.remedy
    if remedy is None:
        return [_function(fault)]
    return [remedy.step.type if remedy.step else "no-added-tokens", remedy.setting]


_PARTS: dict[type, Callable[[Fault, Any], list[Any]]] = {
    kinds.OpDeviates: lambda fault, kind: [_op_type(fault), kind.rule],
    kinds.OpFails: lambda fault, kind: [_op_type(fault), kind.failure.symptom],
    kinds.GraphFails: lambda fault, kind: [fault.stage, kind.failure.symptom],
    kinds.OpCannotExpress: lambda fault, kind: [_op_type(fault), kind.setting],
    kinds.SettingIgnored: lambda fault, kind: [kind.step.type, kind.setting],
    kinds.WrongSteps: _wrong_steps,
    kinds.PassChangedResult: lambda fault, kind: [_function(fault)],
    kinds.StepsMisplaced: lambda fault, kind: [fault.stage, *sorted({step.type for step in kind.steps})],
    kinds.AddedTokenMisread: lambda fault, kind: ["AddedToken", *(kind.wrong_flags or kind.flags)],
    kinds.WrongVocabulary: lambda fault, kind: [_op_type(fault), "added-token" if kind.is_added else None],
    kinds.WrongModelSettings: lambda fault, kind: [_op_type(fault), *sorted(kind.settings)],
    kinds.WrongOverall: lambda fault, kind: [_op_type(fault), fault.stage],
    kinds.WrongPostProcessing: lambda fault, kind: [kind.part, kind.output],
    kinds.MissingOutput: lambda fault, kind: [kind.name],
    kinds.NoHandler: lambda fault, kind: [kind.step.section, kind.step.type],
    kinds.StepDropped: lambda fault, kind: [kind.step.section, kind.step.type],
    kinds.WrongSkipping: lambda fault, kind: [_op_type(fault), kind.how],
    kinds.WrongDecoding: lambda fault, kind: [_function(fault), kind.how],
    kinds.WrongEmulation: lambda fault, kind: [kind.step.type if kind.step else None],
    kinds.ClassChangesText: lambda fault, kind: [kind.name.removesuffix("Fast")],
    kinds.ClassRefused: lambda fault, kind: [kind.name],
    kinds.ConversionFails: _conversion_fails,
    kinds.InterfaceChanged: lambda fault, kind: [kind.part.removeprefix("the ").replace("'s", "").replace(" ", "-")],
    kinds.Unexplained: lambda fault, kind: [fault.stage, kind.output],
    kinds.FlagDiffers: lambda fault, kind: [kind.name],
    kinds.FlagsWithoutMatch: lambda fault, kind: [None, *sorted(kind.flags)],
    kinds.CheckerIsWrong: lambda fault, kind: [None, kind.how],
    kinds.StoredSettingIsOld: lambda fault, kind: [kind.name],
    kinds.BuiltFromGguf: lambda fault, kind: [kind.part],
    kinds.TemplateConstruct: lambda fault, kind: [kind.construct.name],
    kinds.OtherTemplate: lambda fault, kind: [kind.how],
    kinds.MendedTemplateHarms: lambda fault, kind: [None, kind.how],
    kinds.FileUnreadable: lambda fault, kind: [kind.file],
    kinds.ChatFilledIn: lambda fault, kind: [kind.shape.replace(" ", "-")],
    kinds.PipelineDiffers: lambda fault, kind: [kind.pipeline, kind.way],
    kinds.PipelineRefuses: lambda fault, kind: [kind.pipeline, kind.element_type],
    kinds.GenaiDiffers: lambda fault, kind: [kind.way, fault.stage],
    kinds.ServerConstruct: lambda fault, kind: [kind.construct.name],
    kinds.ServerChangesRequest: lambda fault, kind: [kind.step.replace(" ", "-")],
    kinds.ServerTakesOtherTemplate: lambda fault, kind: [kind.where.removeprefix("the ")],
    kinds.ServerCannotParse: lambda fault, kind: [kind.file],
    kinds.ServerJoinsPair: lambda fault, kind: [None, kind.how],
    kinds.ServerDiffers: lambda fault, kind: [kind.way],
    kinds.OriginalFails: lambda fault, kind: [fault.stage, kind.failure.symptom],
    kinds.WrapperStrays: lambda fault, kind: [kind.library, fault.stage],
}
