"""Blames the detokenizer, by taking parts away from the two sides until they agree."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .. import converter
from ..bench.observation import TEXT_OUTPUT
from ..engine.ops import Failure, Op, OpRun
from ..meanings.base import InvalidParameters, NoMeaning, Rows
from ..meanings.decoding import VocabDecoder
from ..original.stages import HfStep
from ..records import Case
from . import kinds
from .decoders import decode_with, decode_without, is_emulated, kept_ids
from .fault import Doubt, Fault, Site, prove
from .ops import deviations_that_matter
from .tracer import Tracer, known

_PYTHON: Any = ("python", "decoding")


def blame_decoding(
    tracer: Tracer, ids: list[int], runs: Sequence[OpRun], expected: list[str], actual: list[str]
) -> list[Fault]:
    try:
        deviations, meant = deviations_that_matter(tracer, runs, _strings)
    except (NoMeaning, InvalidParameters) as error:
        return [_blame_without_meanings(tracer, runs, str(error), (expected, actual))]
    faults = [fault for fault, _ in deviations]
    if meant != expected:
        faults.append(_Decoding(tracer, ids, [run.op for run in runs], expected, meant).blame())
    return faults


def _strings(rows: Rows) -> list[str]:
    return [text.decode(errors="replace").rstrip("\0") for text, _ in rows[0]]


def _parser_site(hf_type: str | None = None) -> Site:
    return Site(hf_type, places=(converter.method_source("decoder"),))


def _blame_without_meanings(tracer: Tracer, runs: Sequence[OpRun], reason: str, values: tuple[Any, Any]) -> Fault:
    for run in runs:
        if tracer.ops.judge(run).status == "invalid":
            op, proof = run.op, prove("meanings_against_original", *values)
            site, identity = tracer.python_site(op, tested=True), (op.type, tracer.ordinal(op))
            return tracer.fault(_PYTHON, kinds.UnusableParameters(reason), site, identity, values, proof)
    fault = tracer.fault(_PYTHON, kinds.Unexplained(TEXT_OUTPUT), _parser_site(), ("unknown",), values, None)
    return fault.doubted(Doubt("no_meaning", detail=reason))


class _Decoding:
    """Ids for which the ops' meanings give `meant`, and the original `expected`."""

    def __init__(self, tracer: Tracer, ids: list[int], ops: list[Op], expected: list[str], meant: list[str]) -> None:
        self.tracer, self.ids, self.ops, self.expected, self.meant = tracer, ids, ops, expected, meant
        # Taking away an op that only joins proves nothing: the strings are joined for comparing anyway.
        self.removable = [op for op in ops[1:] if op.type not in ("FuzeRagged", "CharsToBytes")]
        self.is_staged = bool(tracer.stages) and isinstance(tracer.ops.meaning(ops[0]), VocabDecoder)
        self.cleaners: list[Op] = []
        # The original's text before transformers touches it.
        self.target = expected[0]
        if tracer.stages and self.is_staged:
            made = {op: step for op in ops if (step := tracer.origin(op).step)}
            self.cleaners = [op for op, step in made.items() if "clean_up" in step.frames[0].symbol]
            self.target = tracer.stages.backend.decode(
                ids, skip_special_tokens=tracer.bench.options.skip_special_tokens
            )

    def blame(self) -> Fault:
        if len(self.meant) != 1:
            return self._fault(kinds.WrongDecoding("not_joined"), _parser_site(), "not joined")
        staged = [self._blame_tokens, self._blame_last_touches, self._blame_original, self._blame_step]
        for experiment in [*(staged if self.is_staged else ()), self._blame_extra_op]:
            if fault := experiment():
                return fault
        return self._blame_vocabulary()

    def _fault(self, kind: kinds.Kind, site: Site, *identity: object) -> Fault:
        proof = prove("meanings_against_original", self.meant, self.expected)
        identity = (site.op.type, *identity) if site.op else identity
        return self.tracer.fault(_PYTHON, kind, site, identity, (self.expected, self.meant), proof)

    def _decoded(self, without: Sequence[Op] = (), end: int | None = None) -> str:
        """By the ops' meanings, before any clean-up."""
        rows: Rows = [self.ids]
        for op in self.ops[:end]:
            if op not in without and op not in self.cleaners:
                rows = self.tracer.ops.wanted(op, rows)
        return b"".join(text for row in rows for text, _ in row).decode(errors="replace")

    def _blame_tokens(self) -> Fault | None:
        """An id that only one side turns into a token."""
        tracer, op = self.tracer, self.ops[0]
        vocabulary, kept = tracer.ops.meaning(op), set(kept_ids(tracer, self.ids))
        assert isinstance(vocabulary, VocabDecoder)
        for index in dict.fromkeys(self.ids):
            held = vocabulary.apply_to_row([index])[0][0]
            how: Any = None
            if index in kept and index in vocabulary.skipped:
                how = "skipped_by_graph"
            elif index not in kept and held:
                how = "kept_by_graph"
            elif index in kept and index >= len(vocabulary.vocabulary):
                how = "absent"
            if how:
                kind = kinds.WrongSkipping(tracer.bench.original.token(index), how)
                return self._fault(
                    kind, tracer.python_site(op, tested=False), "absent" if how == "absent" else "skipped"
                )
        return None

    def _blame_last_touches(self) -> Fault | None:
        """If the graph matches `tokenizers`, the difference is in what transformers does to the text afterwards."""
        if self._decoded() != self.target:
            return None
        original = self.tracer.bench.original
        options = self.tracer.bench.with_options(clean_up_tokenization_spaces=False).options
        if original.decode_each([self.ids], options)[0] != self.target:
            name = type(original.tokenizer).__name__
            return self._fault(kinds.ClassChangesText(name), _parser_site(name), "class")
        if self.cleaners:
            site = self.tracer.python_site(self.cleaners[0], tested=True)
            return self._fault(kinds.WrongDecoding("clean_up"), site, "clean-up")
        return self._fault(kinds.WrongDecoding("no_clean_up"), _parser_site(), "clean-up")

    def _blame_original(self) -> Fault | None:
        """Its decoder leaves in characters that only its own encoding made, and the graph gives the text back."""
        tracer, text = self.tracer, self._decoded()
        assert tracer.stages
        if tracer.stages.backend.decoder is None or not tracer.bench.graphs.encoder:
            return None
        spelled = "".join(map(tracer.bench.original.token, kept_ids(tracer, self.ids)))
        if not (set(self.target) - set(text)) & set(spelled):
            return None
        again = tracer.bench.check(Case((text,))).decoding
        if not again or isinstance(again.expected, Failure) or isinstance(again.actual, Failure):
            return None
        theirs, ours = again.expected[TEXT_OUTPUT][0], again.actual[TEXT_OUTPUT][0]
        made_by_splitting = "".join(word for word, _ in tracer.stages.words(text))
        markers = (set(theirs) - set(text)) & set(made_by_splitting)
        if not markers or ours.strip(" ") != text.strip(" "):
            return None
        kind, proof = kinds.OriginalKeepsMarkers("".join(sorted(markers))), prove("round_trip", theirs, ours)
        site = Site("+".join(step.type for step in tracer.stages.steps["decoder"]))
        return tracer.fault(("original", "decoding"), kind, site, ("round trip",), (self.expected, self.meant), proof)

    def _own_ops(self, steps: Sequence[HfStep]) -> list[Op]:
        return [op for op in self.removable if any(step in steps for step in self.tracer.hf_steps(op))]

    def _blame_step(self) -> Fault | None:
        """A step without which the sides agree. An earlier step may only set the scene for the faulty one, so of
        several, it is the first after which they already differ."""
        tracer = self.tracer
        assert tracer.stages
        steps = tracer.stages.steps["decoder"]
        candidates = [step for step in steps if step.type != "Fuse" and not is_emulated(tracer, step)]
        curing = [
            step
            for step in candidates
            if self._decoded(self._own_ops([step])) == decode_without(tracer, self.ids, step)
        ]
        if not curing:
            return None

        def differs_after(step: HfStep) -> bool:
            done, later = steps[: step.index + 1], steps[step.index + 1 :]
            return self._decoded(self._own_ops(later)) != decode_with(tracer, self.ids, done)

        first = curing[0] if len(curing) == 1 else next(filter(differs_after, curing), None)
        step = first or curing[-1]
        if own := self._own_ops([step]):
            given = decode_with(tracer, self.ids, steps[: step.index])
            return self._fault(kinds.WrongSteps(step, given), tracer.python_site(own[0], bool(first)), step.index)
        return self._blame_skipped(step, tested=bool(first))

    def _blame_skipped(self, step: HfStep, tested: bool) -> Fault:
        parser = converter.method_source("decoder")
        if step.type in converter.handlers("decoder"):
            return self._fault(kinds.StepDropped(step), Site(step.type, places=(parser,)), step.index, step.type)
        site = Site(step.type, places=(converter.map_source("decoder"), parser), tested=tested)
        return self._fault(kinds.NoHandler(step), site, step.index, step.type)

    def _blame_extra_op(self) -> Fault | None:
        tracer = self.tracer
        suspects = [op for op in self.removable if op not in self.cleaners]
        for op in suspects:
            if self._decoded([op]) == self.target:
                return self._fault(
                    kinds.WrongDecoding("extra_op"), tracer.python_site(op, tested=True), tracer.ordinal(op)
                )
        lost = Counter(self.target) - Counter(self._decoded())
        for op in suspects:
            place = self.ops.index(op)
            if lost & (Counter(self._decoded(end=place)) - Counter(self._decoded(end=place + 1))):
                site = tracer.python_site(op, tested=False)
                return self._fault(kinds.WrongDecoding("removes_too_much"), site, tracer.ordinal(op))
        return None

    def _blame_vocabulary(self) -> Fault:
        """What is left: the converter imitates some decoders by rewriting the tokens themselves."""
        tracer, op = self.tracer, self.ops[0]
        if not tracer.stages or not self.is_staged:
            return self._fault(kinds.WrongDecoding("whole"), tracer.python_site(op, tested=False), "model")
        if tracer.stages.backend.decoder is None:
            return self._fault(kinds.WrongDecoding("no_decoder"), _parser_site(), "no decoder")
        unhandled = [step for step in tracer.stages.steps["decoder"] if step.type not in converter.handlers("decoder")]
        for step in unhandled:
            # A model's own decoder is what the rewriting is for, even where it does it badly.
            if not is_emulated(tracer, step) and step.type != tracer.stages.steps["model"][0].type:
                return self._blame_skipped(step, tested=False)
        kept = kept_ids(tracer, self.ids)
        rewritten = tuple(token for token, _ in tracer.ops.wanted(op, [kept])[0])
        emulated = unhandled[0] if unhandled else None
        kind = kinds.WrongEmulation(emulated, tuple(map(tracer.bench.original.token, kept)), rewritten)
        site = tracer.python_site(op, tested=False)
        makers = [made.frames[0] for each in self.removable if (made := tracer.origin(each).step)]
        places = known([*site.places[:1], *makers, *site.places[1:]])
        site = dataclasses.replace(site, hf_type=emulated.type if emulated else None, places=places)
        fault = self._fault(kind, site, "vocabulary")
        return fault if emulated else fault.doubted(Doubt("no_step"))
