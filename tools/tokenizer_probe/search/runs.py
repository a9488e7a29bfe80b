"""Runs a suite of inputs on one converter or export, and records what came of it. `comparing` compares two records.

- `Suite`: which inputs, under which variants.
- `Recording`: the `Run`, with the ledger that it was read from, which still has the inputs themselves.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from .. import converter
from ..bench.saved import stored_settings
from ..bench.session import Session
from ..blame.signature import signature
from ..records import CONVERTER_FLAGS, CalledWith, Case, FoundIn, Options, Plan
from ..records.runs import OF_THE_COMPARISON, PLAIN, Alike, Run, VariantRun, key_of, packed, variant_name
from ..support.channel import Budget, step
from ..support.wording import spans_of
from ..templates.mended import mark_of
from . import calling
from .corpus import VARIANT_TEXTS
from .generators import long_inputs
from .ledger import Tally
from .material import Material
from .pace import pace_of
from .plan import convert_and_explore, generate, try_every_script, try_the_folder
from .sweep import Screened, confirm
from .trials import Trials
from .variants import VARIANTS, Variant


@dataclass(frozen=True)
class Suite:
    """The same suite gives the same inputs on any converter."""

    # The quick search, and a sweep of every script's characters.
    search: Plan | None = None
    sweeps_every_script: bool = False
    # Every code point, as a comparison of words has sorted them.
    screened: Screened | None = None
    inputs: Sequence[CalledWith] = ()
    # Whether `inputs` are ours. Otherwise they are traced as the caller's are, one by one.
    are_made_up: bool = False
    # Each is tried on a few texts of ours, and on `variant_texts`. Their failures are traced only once they matter.
    variants: Sequence[Variant] = VARIANTS
    variant_texts: tuple[str, ...] = ()
    is_timed: bool = True
    traces: bool = True
    examines_the_folder: bool = False
    # The original is called to match a flag's default, so no input would show that one has changed.
    pins_the_defaults: bool = False


@dataclass(frozen=True)
class Recording:
    run: Run
    trials: Trials

    def options_of(self, variant: str) -> Options:
        session = self.trials.session
        its = (tally.options for tally in self.trials.ledger.tallies if _variant_of(session, tally) == variant)
        return session.options if variant == PLAIN else next(filter(None, its), session.options)

    def inputs(self, variant: str, keys: frozenset[int]) -> list[tuple[Options, Case | int]]:
        """Those with these keys that differed, each with how it was called."""
        return [
            (tally.options or self.trials.session.options, case)
            for tally in self.trials.ledger.tallies
            if _variant_of(self.trials.session, tally) == variant
            for (outputs, _), cases in tally.alike.items()
            for case in (cases if outputs.differed else ())
            if key_of(case) in keys
        ]


def record(session: Session, budget: Budget, suite: Suite) -> Recording:
    """What a session has already run is not run again, so a second call goes on where the first ran out of time."""
    trials, bench = Trials(session, budget, suite.traces), session.bench()
    if suite.search:
        convert_and_explore(trials, suite.search)
    else:
        trials.conversion(bench, "ordinary")
    if suite.examines_the_folder and session.saved:
        try_the_folder(trials, Plan())
    pace = {}
    if bench.graphs.encoder:
        for given in suite.inputs:
            try_given(trials, variant_name(given.options), given, suite.are_made_up)
        if suite.screened:
            confirm(trials, bench, "every_character", suite.screened)
        _try_variants(trials, suite)
        if suite.search:
            trials.once("long inputs", lambda own: generate(own, bench, (long_inputs,), seed=0))
        if suite.sweeps_every_script:
            try_every_script(trials, bench)
        if suite.is_timed and trials.has_time_for("pace"):
            pace = session.remember(("pace", bench.graphs), lambda: pace_of(bench))
    run = dataclasses.replace(run_of(trials), pace=pace)
    if suite.pins_the_defaults and (interface := run.variants[PLAIN].interface):
        interface |= {f"the default of {flag}": str(converter.parameters().get(flag)) for flag in CONVERTER_FLAGS}
    return Recording(run, trials)


def calling_changes(session: Session, options: Options) -> dict[str, bool | int | str]:
    changes = options.changes_from(session.options)
    return {name: value for name, value in changes.items() if name not in OF_THE_COMPARISON}


def try_given(trials: Trials, name: str, given: CalledWith, are_made_up: bool = False) -> None:
    if not given.cases or (given.options and not trials.has_time_for(name)):
        return
    bench = trials.session.bench(**given.options)
    singles = [case for case in given.cases if len(case.texts) == 1 and bench.in_turn]
    rows = [case for case in given.cases if case.ids and bench.graphs.decoder]
    several = [case for case in given.cases if len(case.texts) > 1 or (case.texts and not bench.in_turn)]
    if several and bench.in_turn:  # They show what an op remembers, so it must start with nothing.
        bench.forget()
    found_in: FoundIn = "caller" if trials.traces and not are_made_up else "crafted"
    for group in filter(None, (several, singles, rows)):
        calling.try_cases(trials, name, found_in, bench, list(dict.fromkeys(group)))


def _try_variants(trials: Trials, suite: Suite) -> None:
    tokens = Material(trials.session.bench()).added_tokens[:2] if suite.variants else []
    texts = tuple(dict.fromkeys([*VARIANT_TEXTS, *(f"before {token} after" for token in tokens), *suite.variant_texts]))
    for place, (variant, following) in enumerate(calling.with_the_next(suite.variants), 1):
        search = functools.partial(
            calling.try_variant, variant=variant, found_in="ordinary", texts=texts, following=following
        )
        with step(f"Way of calling {place} of {len(suite.variants)}"):
            trials.once((variant, texts), search, traces=False)


def _variant_of(session: Session, tally: Tally) -> str:
    return tally.name if tally.options and calling_changes(session, tally.options) else PLAIN


def run_of(trials: Trials) -> Run:
    """Reads a run off a ledger."""
    session, ledger = trials.session, trials.ledger
    run = Run({PLAIN: VariantRun(interface_of(session))})
    # A text can be tried twice in one variant, alone and in a batch. If it differs once, it differs.
    failed = {(_variant_of(session, tally), case) for tally in ledger.tallies for case in tally.failed}
    for tally in ledger.tallies:
        if tally.was_cut_short and tally.stopped_by:
            run.not_run[tally.name] = tally.stopped_by
        elif tally.states["unconfirmed"]:
            run.not_run[tally.name] = "unconfirmed"
        elif tally.why_left or tally.states["unsupported"]:
            run.not_run[tally.name] = "unavailable"
        name = _variant_of(session, tally)
        variant = run.variants.setdefault(
            name, VariantRun(tally.interface and _worth_keeping(session, tally.interface))
        )
        for (outputs, keys), inputs in tally.alike.items():
            signatures = sorted({signature(ledger.causes[key].fault) for key in keys})
            cases = [
                each for each in inputs if isinstance(each, Case) and (outputs.differed or (name, each) not in failed)
            ]
            points = [each for each in inputs if isinstance(each, int)]
            variant.inputs.append(
                Alike([*outputs.agreed], [*outputs.differed], signatures, packed(cases), spans_of(points))
            )
    if ledger.folder is not None:
        run.folder = sorted({signature(ledger.causes[key].fault) for key in ledger.folder})
    stops = [each for each in ledger.causes.values() if each.fault.symptom == "conversion_error"]
    run.variants[PLAIN].unconverted = sorted(
        {signature(each.fault) for each in stops if each.shown.options == session.options}
    )
    return run


def interface_of(session: Session) -> dict[str, str]:
    """A stored setting is part of it only while it is the model's, so that correcting one breaks nothing."""
    graphs = session.bench().graphs
    if not graphs.encoder:
        return {}
    stored = graphs.encoder.rt_info
    session.original.configure(session.options)
    right = stored_settings(session.original, session.setup, stored.get("chat_template"))
    interface = _worth_keeping(session, graphs.interface)
    names = [name for name in right if stored.get(name) in right[name]]
    named = getattr(session.original.tokenizer, "chat_template", None)
    if isinstance(named, dict) and stored.get("chat_template", "").startswith(mark_of(named)):  # It holds them all.
        names += [f"chat_template.{name}" for name in named]
    return interface | {f"the stored {name}": "the model's" for name in names}


def _worth_keeping(session: Session, interface: dict[str, str]) -> dict[str, str]:
    """Without an element type that the model's pipeline does not take, so that correcting one breaks nothing."""
    return {part: kind for part, kind in interface.items() if "i32" not in kind or not session.intent.pipeline}
