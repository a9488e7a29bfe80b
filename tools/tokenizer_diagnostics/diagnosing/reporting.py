"""Makes a report of a diagnosis: its summary fields, and the notes on the environment."""

import os
from pathlib import Path
from typing import Any

from tokenizer_probe.records import IN_CONVERTER, STAGE_OF_SECTION, Diagnosis, Finding, Note, StepMapping
from tokenizer_probe.support.wording import visible

from ..calls.call import Call
from ..calls.environments import OWN, converter_checkout
from ..inputs.files import children
from ..results.advice import advice_fields
from ..results.report import FIX_SKILLS, STATUSES, Layer, Report, RuleOfThumb
from ..words.summary import describe, inputs_of, next_steps

_SECTION_OF_STAGE = {stage: section for section, stage in STAGE_OF_SECTION.items()}


def make_report(call: Call, diagnosis: Diagnosis) -> Report:
    findings = diagnosis.findings
    layers = {finding.location for finding in findings if finding.location in IN_CONVERTER}
    location: Any = "both" if len(layers) == 2 else next(iter(layers), "none")
    unsupported = [finding.hf_type for finding in findings if finding.unsupported_type and finding.hf_type]
    status = STATUSES[diagnosis.verdict.outcome]
    rule = _rule_of_thumb(diagnosis, bool(unsupported), location)
    notes = diagnosis.first_lines + diagnosis.notes + environment_notes(call)
    description = describe(call, diagnosis, status)
    if call.candidate.found_by == OWN:
        version = call.installation.versions.get("openvino-tokenizers")
        description += (
            f" This ran in our own environment (openvino-tokenizers {version}), as no other was given or found."
        )
    return Report(
        root_cause_location=location,
        affected_stages=list(dict.fromkeys(stage for finding in findings for stage in _affected(finding))),
        unsupported_types=list(dict.fromkeys(unsupported)),
        normalization_failures=_failures(diagnosis, "normalization"),
        pre_tokenization_failures=_failures(diagnosis, "pre_tokenization"),
        full_pipeline_failures=_failures(diagnosis, None),
        description=description,
        suggested_fix_skill=FIX_SKILLS[location],
        details="\n".join([*map(mapping_line, diagnosis.mapping), *map(_failure_line, findings)]) or "Nothing to show.",
        model_id=call.request.model_id,
        status=status,
        findings=findings,
        other_findings=diagnosis.other_findings,
        excused=diagnosis.verdict.excused,
        request=call.request,
        rule_of_thumb=rule,
        checked=diagnosis.checked,
        environment=call.environment,
        original=diagnosis.loading,
        omitted=[],
        model_path=call.model_path,
        options=diagnosis.options,
        mapping=diagnosis.mapping,
        replay=diagnosis.replay,
        baseline=None,
        leads={},
        seal=None,
        first_lines=[note.text for note in diagnosis.first_lines],
        reported_failure=diagnosis.reported_failure,
        **advice_fields(notes, next_steps(call, diagnosis, status, location)),
    )


def converter_that_ran(call: Call) -> str:
    version = call.installation.versions.get("openvino-tokenizers", "of an unknown release")
    chosen = "our own environment" if call.candidate.found_by == OWN else call.candidate.found_by
    return f"This ran openvino-tokenizers {version} in {call.candidate.folder} ({chosen})."


def environment_notes(call: Call) -> list[Note]:
    installation, notes = call.installation, []
    if call.converter.runtime:
        notes.append(
            Note.info(
                f"{call.candidate.folder} has no transformers, so it only ran the export. Our own environment, with "
                f"openvino-tokenizers {installation.versions.get('openvino-tokenizers')}, did the rest."
            )
        )
    checkout = converter_checkout(call.workspace)
    if checkout and installation.checkout not in (str(checkout), str(checkout.resolve())):
        notes.append(
            Note.grave(
                f"The converter that ran is not the workspace's checkout but {installation.converter_path}; edits to "
                "the checkout have no effect."
            )
        )
    sources = installation.checkout or checkout
    if sources and installation.library and (newer := _newer_source(Path(sources), Path(installation.library))):
        notes.append(
            Note.grave(
                f"src/{newer.name} is newer than the library that was loaded, {installation.library}. If it was "
                "edited, build the library again and pass it as `library`."
            )
        )
    return notes


def _newer_source(checkout: Path, library: Path) -> Path | None:
    files = [path for path in children(checkout / "src") if path.suffix in (".cpp", ".hpp")]
    newest = max(files, key=os.path.getmtime, default=None)
    return newest if newest and library.is_file() and os.path.getmtime(newest) > os.path.getmtime(library) else None


def _failures(diagnosis: Diagnosis, stage: str | None) -> int:
    """Counts follow `findings`, as the verdict does."""
    causes = {finding.cause for finding in diagnosis.findings if stage in (None, finding.stage)}
    return sum(count for keys, count in diagnosis.failures if causes.intersection(keys))


def _original_failed(finding: Finding) -> bool:
    return finding.location == "original" and finding.symptom != "mismatch"


def _affected(finding: Finding) -> list[Any]:
    if _original_failed(finding):
        return []
    stages: list[Any] = (
        [finding.stage] if finding.stage in ("special_tokens", "normalization", "pre_tokenization") else []
    )
    if finding.unsupported_type and finding.stage in _SECTION_OF_STAGE:
        stages.append(_SECTION_OF_STAGE[finding.stage])
    return [*stages, "decode" if finding.stage == "decoding" else "encode"]


def _rule_of_thumb(diagnosis: Diagnosis, unsupported: bool, location: Layer) -> RuleOfThumb:
    normalization = diagnosis.normalizer_differences or _failures(diagnosis, "normalization")
    pipeline = bool(diagnosis.findings)
    rules: list[tuple[Any, Any, Layer]] = [
        (unsupported, 1, "python"),
        (normalization and pipeline, 2, "cpp"),
        (pipeline, 3, "python"),
        (normalization, 4, "cpp"),
        (True, None, "none"),
    ]
    rule, says = next((rule, says) for fires, rule, says in rules if fires)
    return RuleOfThumb(rule=rule, location=says, agrees=says == location)


def mapping_line(step: StepMapping) -> str:
    became = ", ".join(step.ov_steps) if step.status == "mapped" and step.ov_steps else step.status
    return visible(f"{step.section} {step.hf_type} -> {became}" + "".join(f"; {fate}" for fate in step.finalize))


def _failure_line(finding: Finding) -> str:
    on = f" on {inputs}" if (inputs := inputs_of(finding)) else ""
    return f"{finding.stage}/{finding.location}{on}: expected {finding.expected or '-'}, got {finding.actual or '-'}"
