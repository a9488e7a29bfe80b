"""Blames truncation, added tokens, type ids and padding."""

from __future__ import annotations

from collections.abc import Sequence

from ..graph.ops import OpRun
from ..records import Finding
from ..sides import converter
from ..sides.bench import Comparison
from ..sides.original import Encoded
from ..wording import contrast, show
from .lab import Cause, Lab, plain

MISSING_OUTPUT = "missing output"


def blame_post_processing(lab: Lab, runs: Sequence[OpRun], expected: Encoded, actual: Encoded) -> list[Cause]:
    """`runs` are those after the model; `expected` is what the original makes of the ids that they were given."""
    differing = Comparison(expected, actual).differing()
    causes = [_missing_output(lab, name) for name in differing if name not in actual]
    name = next((name for name in differing if name in actual), None)
    if name is None:
        return causes
    verdicts = [lab.judge(run) for run in runs]
    judged = list(zip(runs, verdicts, strict=True))
    if deviating := [lab.cpp_cause(run, verdict) for run, verdict in judged if verdict.status == "deviates"]:
        return causes + deviating[:1]

    wanted, got = _unpadded(expected), _unpadded(actual)
    # What an op would keep, were it not cut short, tells a wrong limit from a wrong template.
    limited = lab.bench.options.truncation and (
        any(
            run.op.type == "Truncate" and verdict.given and verdict.given[0][0] != verdict.got
            for run, verdict in judged
        )
        or max(map(len, wanted["input_ids"])) >= lab.bench.original.tokenizer.model_max_length
    )
    if wanted.get(name) == got.get(name) or name == "attention_mask":
        part, op_type = "padding", "RaggedToDense"
    elif limited and name == "input_ids" and _added(lab, wanted) == _added(lab, got):
        part, op_type = "truncation", "Truncate"
    else:
        part, op_type = "template", "CombineSegments"
    values = contrast(plain(expected[name]), plain(actual[name]))
    why = f"From the same tokens the original makes {name} {values[0]}, and the graph {values[1]}. "
    run, verdict = next(((run, verdict) for run, verdict in judged if run.op.type == op_type), (None, None))
    if run and verdict:
        why += f"{op_type} did as it was told, with {show(plain(verdict.given))}." if verdict.status == "agrees" else ""
        why += f"{op_type} cannot work as built: {verdict.reason}." if verdict.status == "invalid" else ""
        cause = lab.python_cause(run.op, why, values, part, name)
    else:
        finding = Finding(
            "post_processing",
            "python",
            "proven",
            why + f"No {op_type} op takes part, so the standard ops that Python chose do this.",
        )
        finding.expected, finding.actual, finding.fix_kind = *values, "wrong_parameters"
        finding.source = converter.method_source("post_processor")
        cause = lab.cause(finding, part, name)
    if part == "template":
        _name_dropped_processor(lab, cause.finding)
    if unknown := next((verdict for verdict in verdicts if verdict.status == "unknown"), None):
        cause.finding.evidence = "inferred"
        cause.finding.why += f" The layer is a guess: an op could not be checked, as {unknown.reason}."
    return [*causes, cause]


def _unpadded(outputs: Encoded) -> Encoded:
    masks = outputs.get("attention_mask")
    if not masks:
        return outputs
    return {
        name: [
            [value for value, kept in zip(row, mask, strict=False) if kept]
            for row, mask in zip(rows, masks, strict=False)
        ]
        for name, rows in outputs.items()
    }


def _added(lab: Lab, outputs: Encoded) -> list[list[int]]:
    tokenizer = lab.bench.original.tokenizer
    special = set(tokenizer.added_tokens_decoder) - {tokenizer.unk_token_id}
    return [[index for index in row if index in special] for row in outputs.get("input_ids", [])]


def _name_dropped_processor(lab: Lab, finding: Finding) -> None:
    steps = lab.stages.steps["post_processor"] if lab.stages else []
    converted = {key for step in lab.bench.graphs.provenance.steps for key in step.hf_steps}
    # ByteLevel only trims offsets here, so it needs no op.
    dropped = [step for step in steps if step.key not in converted and step.type != "ByteLevel"]
    if dropped and lab.bench.graphs.provenance.steps:
        finding.hf_type = dropped[0].type
        finding.why += f" The post-processor {dropped[0].type} was never converted."
        finding.related_sources = [*filter(None, [finding.source])]
        finding.source = converter.method_source("post_processor")
        finding.unsupported_type = dropped[0].type not in converter.handlers("post_processor")
        finding.fix_kind = "missing_handler" if finding.unsupported_type else "merged_steps"


def _missing_output(lab: Lab, name: str) -> Cause:
    provenance = lab.bench.graphs.provenance
    parser = converter.module("hf_parser")
    maker = next((value for key, value in vars(parser).items() if key.startswith(f"convert_{provenance.path}_")), None)
    why = (
        f"The original returns {name}, and the graph has no such output. If it is not needed, pass "
        "skip_missing_outputs."
    )
    finding = Finding("post_processing", "python", "proven", why, expected=name, actual="no such output")
    finding.source, finding.fix_kind = converter.source_of(maker) if maker else None, "wrong_parameters"
    finding.related_sources = [converter.method_source("post_processor")]
    return lab.cause(finding, MISSING_OUTPUT, name)
