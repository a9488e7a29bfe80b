"""Each normalizer step alone, and the chain as a whole, against the real ops."""

from __future__ import annotations

from collections.abc import Sequence

from ..bench.session import Session
from ..blame.conversion import has_handler
from ..blame.tracer import Tracer
from ..converter.conversion import Breakdown
from ..engine.ops import Failure, Op
from ..findings.values import op_text
from ..original.stages import HfStep
from ..records import Case, Normalization, NormalizerCheck, NormalizerMismatch, ProbeError
from ..records.jobs import CompareNormalizers
from ..search.generators import generate, normalized_characters
from ..search.material import Material
from ..search.starting import checker_texts, corpus_texts
from ..support.channel import Budget, progress, running
from ..support.wording import contrast, sides_of
from .mapping import map_steps

_CHUNK = 4096
_SHOWN = 5
_SAMPLE = 200


def run(session: Session, budget: Budget, job: CompareNormalizers) -> Normalization:
    plan = job.plan
    bench = session.converted(session.options)
    tracer = Tracer(session, bench)
    if not tracer.stages or bench.graphs.provenance.path not in (None, "fast"):
        raise ProbeError(
            f"{type(session.original.tokenizer).__name__} is not converted step by step, so it has no normalizer "
            "steps to compare. Use diagnose."
        )
    texts = (
        plan.texts if plan.texts is not None else checker_texts(plan.categories) + corpus_texts(bench, plan.categories)
    )
    if plan.texts is None and not plan.categories and tracer.stages.steps["normalizer"]:
        texts += generate(normalized_characters, Material(bench))
    texts, steps = list(dict.fromkeys(texts)), tracer.stages.steps["normalizer"]
    checks, all_ops = [], []
    for step in steps:
        progress(f"Comparing {step.type}")
        parsed = session.parsed(step) if has_handler(step) else None
        if parsed is None or isinstance(parsed, Breakdown):
            checks.append(NormalizerCheck(step.type, not_run=parsed.message if parsed else "it has no handler"))
        else:
            all_ops += (ops := [op for op, _ in parsed])
            checks.append(_compare(tracer, step.type, [step], ops, texts, budget))
    if bench.graphs.encoder:
        chain = _compare(tracer, "chain", steps, _shipped_ops(tracer), texts, budget)
        for each in chain.mismatches:
            encoding = bench.check(Case((each.text.rstrip("\0"),))).encoding
            each.changes_output = bool(encoding and encoding.differing())
    else:
        chain = NormalizerCheck("chain", not_run="conversion fails, so there is no finished chain; use diagnose")
    mapping = [step for step in map_steps(tracer) if step.section == "normalizer"]
    return Normalization(len(texts), mapping, checks, chain)


def count_chain_differences(tracer: Tracer, texts: Sequence[str]) -> int:
    """On a sample of short texts, whether or not an output changes."""
    if not tracer.stages or not tracer.stages.steps["normalizer"] or tracer.bench.graphs.provenance.path != "fast":
        return 0
    sample = [text for text in texts[:_SAMPLE] if len(text) < 1000]
    return _compare(tracer, "chain", tracer.stages.steps["normalizer"], _shipped_ops(tracer), sample, None).failures


def _shipped_ops(tracer: Tracer) -> list[Op]:
    assert tracer.bench.graphs.encoder
    return [op for op in tracer.bench.graphs.encoder.ops if tracer.stage(op) == "normalization"]


def _compare(
    tracer: Tracer, name: str, steps: list[HfStep], ops: list[Op], texts: Sequence[str], budget: Budget | None
) -> NormalizerCheck:
    check = NormalizerCheck(name, [op_text(tracer.summary(op)) for op in ops])
    for start in range(0, len(texts), _CHUNK):
        if start and budget and budget.spent():
            check.not_run = f"{len(texts) - start} inputs not reached: the time budget ran out"
            break
        chunk = texts[start : start + _CHUNK]
        pieces = [(text.encode(), False) for text in chunk]
        for op in ops:
            result = tracer.ops.run_on(op, pieces)
            if isinstance(result, Failure):
                check.not_run = f"{op.type} failed ({result.message}); use diagnose"
                return check
            pieces = result
        expected = list(chunk)
        with running("original", chunk):
            for step in steps:
                expected = [*map(step.component.normalize_str, expected)]
        for text, wanted, (got, _) in zip(chunk, expected, pieces, strict=True):
            if wanted.encode() != got:
                check.failures += 1
                if check.failures <= _SHOWN:
                    values = (wanted.encode(), got)
                    check.mismatches.append(NormalizerMismatch(text, *contrast(*values), sides=sides_of(*values)))
    return check
