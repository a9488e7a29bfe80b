"""Runs the small tokenizers of `families`, before a fix and after it."""

from __future__ import annotations

from collections import defaultdict

from ..blame.signature import signature
from ..channel import Budget, progress
from ..families import FAMILIES, SPECIAL_TOKENS, build
from ..graph.runner import Runner
from ..records import Case, Check, Finding, Options, Plan, Setup
from ..records.verification import FamilyBaseline
from ..search import calling
from ..search.corpus import CORPUS, sentences
from ..search.trials import Trials
from ..sides import converter
from ..sides.original import Original
from ..sides.session import Session
from . import digests
from .regressions import Agreed, find_regressions

# The groups of real text that the families' vocabularies and inputs take a passage or two from.
_GROUPS = (
    *("Python code", "HTML", "Tables", "Informal messages", "Decomposed accents", "Chats with tool calls"),
    *("Greek", "German", "Turkish", "Thai", "Korean", "Japanese", "Hindi", "Arabic", "Russian"),
)
# Spaces, and characters that are special to a pattern, a replacement or a normalizer.
_EDGES = (
    *("", " ", "a", " a", "a ", "a  b", "a   b", "  a  ", "a\nb", "\na", "a\tb\r\n", "a\xa0b\u3000c", "a\u200bb\x07c"),
    *(
        "a.b*c+d?",
        "$1 \\1 [a-z] (x.y) {2,} ^|$",
        "``so''",
        "a_b-c",
        "1234567 12.5",
        "ÀÉÎ İı ẞß ΟΔΟΣ µ",
        "ﬁ…™ ３！",
        "▁a▁▁b",
    ),
)
_TEXTS_FOR_EACH_WAY = 16


class FamilyRun:
    def __init__(self, name: str, plan: Plan, runner: Runner, budget: Budget) -> None:
        progress(f"Trying a small tokenizer: {name}")
        self.name, self.family = name, FAMILIES[name]
        self.texts = _inputs(plan)
        self.session = Session(
            Setup("", {}, options=Options(with_detokenizer=self.family.decodes)),
            runner,
            Original(build(self.family, self.texts)),
        )
        self.session.compiles_at_once = False  # Most will turn out not to need running.
        self.trials = Trials(self.session, budget, traces=False)
        self.ways = [way for way in self.family.ways if not way.get("pair") or converter.can_pair()]
        self.benches = [self.session.bench(), *(self.session.bench(**way) for way in self.ways)]
        self.graphs = digests.of_graphs(bench.graphs for bench in self.benches)

    def record(self) -> FamilyBaseline:
        self._run()
        ledger = self.trials.ledger
        agreed = digests.of_agreeing_inputs(self.session.options, ledger)
        signatures = sorted({signature(cause.fault) for cause in ledger.causes.values()})
        return FamilyBaseline(self.graphs, agreed, signatures, self._runs_through())

    def regressions(self, before: FamilyBaseline) -> list[Finding]:
        self._run()
        return find_regressions(self.trials, Agreed(digests.unpack(before.agreed), set(before.signatures)))

    def as_check(self) -> Check:
        checks = self.trials.ledger.checks()
        cut_short = any(tally.was_cut_short for tally in self.trials.ledger.tallies)
        return Check(
            f"small tokenizer: {self.name}",
            sum(check.inputs for check in checks),
            sum(check.failures for check in checks),
            self.trials.ledger.unfinished() if cut_short else None,
        )

    def close(self) -> None:
        for bench in self.benches:
            bench.graphs.discard()

    def _run(self) -> None:
        trials, (plain, *others) = self.trials, self.benches
        trials.conversion(plain, "ordinary")
        if not plain.graphs.encoder:
            return
        trials.texts("texts", "ordinary", plain, self.texts, batched=True)
        short = [text for text in self.texts if text.isascii() and text.strip()][:_TEXTS_FOR_EACH_WAY]
        batches = [Case(tuple(short[start : start + 2])) for start in range(0, len(short), 2)]
        trials.cases("batches", "ordinary", self.session.bench(batch=True), batches)
        for bench in others:
            trials.conversion(bench, "ordinary")
            cases = batches if bench.options.batch or bench.options.pair else [Case((text,)) for text in short]
            calling.try_cases(trials, "ways", "ordinary", bench, cases)

    def _runs_through(self) -> dict[str, list[str]]:
        graphs, stages = self.benches[0].graphs, self.session.original.stages
        assert stages
        served: dict[str, set[str]] = defaultdict(set)
        for step in graphs.provenance.steps:
            types = {stages.steps[section][index].type for section, index in step.hf_steps}
            builders = [origin.builder for origin in graphs.provenance.origins.values() if origin.step is step]
            for place in filter(None, [*step.frames[:2], step.made_by, *step.altered_by, *builders]):
                served[place.symbol] |= types
        ops: dict[str, list[str]] = {name: [] for graph in graphs.each() for name in graph.op_types}
        return {symbol: sorted(types) for symbol, types in served.items()} | ops


def _inputs(plan: Plan) -> list[str]:
    passages = [text for name in _GROUPS for text in plan.real_text.get(name, [])[:2]]
    framed = [
        frame.format(token) for token in (SPECIAL_TOKENS[2], SPECIAL_TOKENS[4]) for frame in CORPUS["special_tokens"]
    ]
    return list(dict.fromkeys([*sentences(), *_EDGES, *framed, *passages]))
