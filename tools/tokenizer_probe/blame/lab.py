"""What every experiment shares: one op against its meaning, and the making of a cause."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..graph.ops import Failure, Op, OpRun
from ..meanings import MEANINGS
from ..meanings.base import InvalidParameters, NoMeaning, Rows
from ..records import Finding, Source, Stage
from ..sides.bench import Bench
from ..sides.provenance import Origin
from ..sides.session import Session
from ..sides.stages import HfStep
from ..wording import contrast, error_text, show

# Left out of an op's description, with whatever is off or empty.
_USUAL = (("max_splits", -1), ("global_replace", True), ("normalization_form", "identity"))


@dataclass
class Cause:
    """A finding that still lacks its input, with the bench on which it shows."""

    finding: Finding
    bench: Bench
    # The op at fault and, for a C++ fault, the run that showed it.
    op: Op | None = None
    run: OpRun | None = None

    @property
    def key(self) -> str:
        return self.finding.cause


@dataclass
class Verdict:
    """One run of an op against its meaning. Where there is no meaning, `wanted` is what the op gave."""

    status: Literal["agrees", "deviates", "invalid", "unknown"]
    given: Rows | None
    wanted: Rows | None
    got: Rows | None
    reason: str = ""


class Lab:
    def __init__(self, session: Session, bench: Bench) -> None:
        self.session, self.bench, self.ops = session, bench, session.ops
        self.stages = bench.original.stages

    def origin(self, op: Op) -> Origin:
        return self.bench.graphs.provenance.origins.get(op.name) or Origin(None, None, [])

    def hf_steps(self, op: Op) -> list[HfStep]:
        step = self.origin(op).step
        return (
            [self.stages.steps[section][index] for section, index in sorted(step.hf_steps)]
            if step and self.stages
            else []
        )

    def stage(self, op: Op) -> Stage:
        """The original's stage that the op stands for, which need not be the stage of its kind."""
        step, meaning = self.origin(op).step, self.ops.meaning(op)
        if self.bench.graphs.decoder and op in vars(self.bench.graphs.decoder).get("ops", ()):
            return "decoding"
        return step.stage if step else meaning.stage if meaning else "conversion"

    def wanted(self, op: Op, rows: Rows) -> Rows:
        meaning = self.ops.meaning(op)
        if not meaning:
            raise NoMeaning("we have no meaning for this op")
        return meaning.apply(rows)

    def judge(self, run: OpRun) -> Verdict:
        meaning = self.ops.meaning(run.op)
        if not meaning:
            return Verdict("unknown", None, None, None, "we have no meaning for this op")
        given = got = None
        try:
            got = None if isinstance(run.outputs, Failure) else meaning.read_output(run.outputs)
            given = meaning.read_input(run.inputs)
            wanted = meaning.apply(given)
        except InvalidParameters as error:
            return Verdict("invalid", given, got, got, str(error))
        except NoMeaning as error:
            return Verdict("unknown", given, got, got, str(error))
        except Exception as error:  # A release may lay an op's inputs out in a way that we do not know.
            return Verdict("unknown", given, got, got, f"its tensors could not be read ({error_text(error, 80)})")
        if wanted == got:
            return Verdict("agrees", given, wanted, got)
        if (pattern := meaning.pattern()) and self.ops.dialect.refuses(pattern):
            return Verdict("invalid", given, got, got, "its pattern is not valid in PCRE2, so it never matches")
        return Verdict("deviates", given, wanted, got)

    def pattern(self, op: Op) -> str | None:
        meaning = self.ops.meaning(op)
        return meaning.pattern() if meaning else None

    def describe(self, op: Op) -> str:
        meaning = self.ops.meaning(op)
        parameters = meaning.parameters() if meaning else op.attributes
        shown = {
            name: value
            for name, value in parameters.items()
            if value is not False and value != "" and (name, value) not in _USUAL
        }
        return f"{op.type} {show(shown)}" if shown else op.type

    def cause(self, finding: Finding, *identity: object, op: Op | None = None, run: OpRun | None = None) -> Cause:
        """`identity` tells this cause from others at its stage and location, and holds across conversions."""
        finding.cause = "/".join(map(str, [finding.stage, finding.location, *identity]))
        functions = {
            place.symbol: place for place in reversed([*filter(None, [finding.source]), *finding.related_sources])
        }
        finding.related_sources = [
            place
            for place in dict.fromkeys(finding.related_sources)
            if place is functions[place.symbol] and place != finding.source
        ][:3]
        return Cause(finding, self.bench, op, run)

    def cpp_cause(self, run: OpRun, verdict: Verdict) -> Cause:
        op, meaning = run.op, self.ops.meaning(run.op)
        assert meaning
        expected, actual = contrast(plain(verdict.wanted), plain(verdict.got))
        finding = Finding(
            self.stage(op),
            "cpp",
            "proven",
            f"Given {show(plain(verdict.given))}, {self.describe(op)} should return {expected} but returned {actual}.",
            hf_type=self.hf_type(op),
            ov_op=op.type,
            expected=expected,
            actual=actual,
            source=cpp_source(op.type),
            fix_kind="operation",
        )
        if doubt := meaning.doubt(verdict.given or [], verdict.wanted or [], verdict.got or []):
            finding.evidence = "inferred"
            finding.why += f" Only the op can close the gap, but it is not plainly wrong: {doubt}."
        return self.cause(finding, op.type, self.ordinal(op), *["arguable"] * bool(doubt), op=op, run=run)

    def python_cause(self, op: Op, why: str, values: tuple[str, str], *identity: object) -> Cause:
        places = sources(self.origin(op))
        finding = Finding(
            self.stage(op),
            "python",
            "proven",
            why,
            hf_type=self.hf_type(op),
            ov_op=op.type,
            expected=values[0],
            actual=values[1],
            source=next(iter(places), None),
            related_sources=places[1:],
            fix_kind="wrong_parameters",
        )
        return self.cause(finding, op.type, *identity, op=op)

    def hf_type(self, op: Op) -> str | None:
        return "+".join(step.type for step in self.hf_steps(op)) or None

    def ordinal(self, op: Op) -> int:
        graph = next(graph for graph in self.bench.graphs.each() if op in graph.ops)
        return [other for other in graph.ops if other.type == op.type].index(op)

    def deviations_that_matter(
        self, runs: Sequence[OpRun], final: Callable[[Rows], Any]
    ) -> tuple[list[tuple[Cause, Any]], Any]:
        """For ops that feed one another: those whose deviation changes the end result, each with the result that
        meanings give from that op on; and the result of meanings alone. Raises if a meaning is missing."""

        def from_meanings(rows: Rows, start: int) -> Any:
            for run in runs[start:]:
                rows = self.wanted(run.op, rows)
            return final(rows)

        verdicts = [self.judge(run) for run in runs]
        if lacking := next((verdict for verdict in verdicts if verdict.status in ("unknown", "invalid")), None):
            raise NoMeaning(lacking.reason)
        found = []
        for place, (run, verdict) in enumerate(zip(runs, verdicts, strict=True)):
            if verdict.status == "deviates":
                mended = from_meanings(verdict.wanted or [], place + 1)
                if mended != from_meanings(verdict.got or [], place + 1):
                    found.append((self.cpp_cause(run, verdict), mended))
        return found, from_meanings(verdicts[0].given or [], 0)


def sources(origin: Origin) -> list[Source]:
    """Where an op's parameters were chosen, likeliest first: the builder if it lost one, or else the step's maker."""
    roots = origin.step.ancestors() if origin.step else []
    makers = [place for root in roots for place in root.frames[:2]]
    if origin.step and origin.step.parents and not origin.step.made_by:
        # One step builds its ops through another, which it made then and there.
        makers = sorted(origin.step.frames[:2], key=lambda place: "get_ov_subgraph" not in place.symbol) + makers
    passes = [*filter(None, [origin.step.made_by]), *origin.step.altered_by] if origin.step else []
    builder = [origin.builder] if origin.builder else []
    return builder + makers + passes if origin.lost else makers + passes + builder


def cpp_source(op_type: str) -> Source:
    guessed = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", op_type).lower() + ".cpp"
    return Source(f"src/{MEANINGS[op_type].cpp_file if op_type in MEANINGS else guessed}", f"{op_type}::evaluate")


def plain(value: Any) -> Any:
    """A value as it is shown: one row without its brackets, and strings without their skip flags."""
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], bool):
        return value[0]
    if isinstance(value, list):
        return plain(value[0]) if len(value) == 1 and isinstance(value[0], list) else [plain(item) for item in value]
    return value
