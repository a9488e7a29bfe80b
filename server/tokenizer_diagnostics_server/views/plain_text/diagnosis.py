"""The results of diagnose, and of the tools that look closer, as Markdown."""

from tokenizer_diagnostics import Report, to_markdown
from tokenizer_diagnostics.diagnosing.reporting import mapping_line
from tokenizer_diagnostics.tools.check_normalization import NormalizationResult
from tokenizer_diagnostics.tools.discover_venv import Discovery
from tokenizer_diagnostics.tools.generate_reproducer import Reproducer
from tokenizer_diagnostics.tools.inspect_maps import MapsResult
from tokenizer_diagnostics.tools.trace import TraceResult
from tokenizer_diagnostics.words.markdown import environment_line, findings_section, section, source_line
from tokenizer_probe.records import StageValues
from tokenizer_probe.support.wording import quote, visible

from .base import lines_of


@lines_of.register
def _report(result: Report) -> list[str]:
    return [f"## Result: {result.status}", "", *to_markdown(result).rstrip("\n").split("\n")]


@lines_of.register
def _discovery(result: Discovery) -> list[str]:
    lines = []
    for venv in result.venvs:
        facts = [f"path: {venv.path} ({venv.found_by})", f"python: {venv.python}", f"editable: {venv.editable}"]
        facts.append(f"can: {', '.join(venv.can) or 'nothing'}")
        facts += [f"{name}: {value}" for name, value in venv.versions.items() if name != "python"]
        facts += [f"activate in {shell}: {command}" for shell, command in venv.activate]
        lines += section(
            "Usable environment" if venv.can else "Unusable environment",
            facts + [f"problem: {each}" for each in venv.problems],
        )
    chosen = [f"selected: {result.selected}", f"runs_exports: {result.runs_exports}"]
    return lines + section("Summary", [*chosen, f"next_step: {result.next_step}"])


@lines_of.register
def _normalization(result: NormalizationResult) -> list[str]:
    lines = section("Mapping", [*map(mapping_line, result.mapping)])
    for check in (*result.steps, result.chain):
        facts = [f"step: {check.hf_type}", *(f"op: {op}" for op in check.ov_ops)]
        facts.append(
            f"not run: {check.not_run}" if check.not_run else f"differs on: {check.failures} of {result.inputs}"
        )
        facts += [
            f"input: {quote(each.text, 40)}: expected {each.expected}, got {each.actual}" for each in check.mismatches
        ]
        lines += section("Whole chain" if check is result.chain else "Step alone", facts)
    summary = [f"status: {result.status}", f"normalization_failures: {result.normalization_failures}"]
    return lines + section(
        "Summary", [*summary, environment_line(result.environment), f"next_step: {result.next_step}"]
    )


@lines_of.register
def _maps(result: MapsResult) -> list[str]:
    lines = []
    for title, handlers in (*result.maps.items(), ("Model types", result.model_types)):
        lines += section(title, [f"{name}: {source_line(source)}" for name, source in handlers.items()])
    summary = [f"unsupported_types: [{', '.join(result.unsupported_types)}]"] * bool(result.model_id)
    return (
        lines
        + section("Mapping", [*map(mapping_line, result.mapping)])
        + section("Summary", [*summary, *result.notes, environment_line(result.environment)])
    )


@lines_of.register
def _reproducer(result: Reproducer) -> list[str]:
    """The script itself, so that the output can be redirected to a file; the rest is comments."""
    remarks = [*map(visible, [result.description, *result.notes]), *result.output.split("\n")]
    if result.saved_to:
        return section("Reproducer", [f"saved to: {result.saved_to}", *remarks])
    return [*result.script.split("\n"), *(f"# {line}" for line in remarks)]


@lines_of.register
def _trace(result: TraceResult) -> list[str]:
    lines = []
    for values in result.stages:
        sides = [f"original:  {_pieces(values, values.original)}", f"converted: {_pieces(values, values.converted)}"]
        lines += section(_stage_title(result, values), sides)
    return lines + _trace_summary(result)


def _stage_title(result: TraceResult, values: StageValues) -> str:
    if values.stage == result.diverges_at:
        return f"{values.stage} (the sides part here)"
    return values.stage + (" (differs)" if values.first_difference is not None else "")


def _pieces(values: StageValues, side: list[str] | None) -> str:
    if side is None:
        return "not available"
    return (
        " ".join(">>" * (place == values.first_difference) + quote(piece, 400) for place, piece in enumerate(side))
        or "nothing"
    )


def _trace_summary(result: TraceResult) -> list[str]:
    summary = [f"status: {result.status}", *result.notes, environment_line(result.environment)]
    return findings_section("Findings", result.findings) + section("Summary", summary)
