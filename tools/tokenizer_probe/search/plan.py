"""Which inputs are tried, and in what order: what was asked first, then the cheap checks, and the sweeps last."""

from __future__ import annotations

from .. import converter
from ..bench import Bench
from ..bench.session import Session
from ..blame.folder import blame_folder
from ..blame.kinds import ExportOfOtherClass, FlagDiffers, IdsElsewhere
from ..blame.tracer import Tracer
from ..records import Case, FoundIn, Options, Plan
from . import calling, checks, generators, pipelines
from .chats import try_chats, try_given_chats, why_no_chats
from .checker import mentions_genai, try_checker
from .ledger import FailingInput
from .material import Material, Skipped
from .pipelines import try_given_in_pipeline, try_pipeline
from .server import require_a_task, server_checks
from .starting import checker_texts, corpus_texts
from .sweep import COMMON_CHARACTERS, EVERY_CHARACTER, WRITTEN_CHARACTERS, sweep
from .trials import Trials, passable
from .variants import GENAI
from .vocabulary import try_vocabulary

EVERY_SCRIPT = "written_characters"
_TEXTS_DECODED_BY_PREFIX = 3


def search(trials: Trials, plan: Plan) -> None:
    session, ledger = trials.session, trials.ledger
    bench, deep = session.bench(), plan.depth == "deep"
    trials.conversion(bench, _whose_conversion(plan))
    if not bench.graphs.encoder:
        ledger.skip("inputs", "conversion fails")
        return
    try_the_folder(trials, plan)
    try_what_was_asked(trials, bench, plan)

    is_answered = plan.has_inputs or (plan.reports_a_failure and trials.has_answer and not deep)
    if is_answered:
        _measure(trials, bench, plan)
    else:
        explore(trials, bench, plan)
    if mentions_genai(plan) or not (is_answered or plan.categories):
        try_chats(trials)
    if not bench.graphs.decoder:
        reason = "there is no detokenizer" if bench.options.with_detokenizer else "with_detokenizer is false"
        ledger.skip("decoding", reason)
    try_given_in_pipeline(trials, plan)
    if not is_answered and not plan.categories:
        try_pipeline(trials, deep)
    if deep:
        _try_harder(trials, bench, plan)
    else:
        if session.saved and (plan.texts or not is_answered):
            calling.try_as_served(trials, "caller" if plan.texts and not trials.has_answer else "ordinary")
        ledger.skip(
            "ways_of_calling", "only a `depth` of deep tries padding, truncation, pairs and switched special tokens"
        )


def required_checks(session: Session, plan: Plan) -> list[str]:
    """Those without which the question is not answered, whatever else agreed."""
    asked = {
        checks.CALLER_TEXTS: plan.texts,
        checks.CALLER_IDS: plan.ids,
        checks.CALLER_PAIRS: plan.pairs,
        checks.CALLER_CHATS: plan.chats,
    }
    required = [check for check, inputs in asked.items() if inputs]
    searches = not plan.has_inputs and not plan.reports_a_failure and not plan.categories
    if searches:
        required.append(checks.CORPUS)
    if searches and plan.real_text:
        required.append(checks.REAL_TEXT)
    if searches and session.template.source and _is_for_genai(session):
        required.append(checks.CHATS)
    if searches:
        required += server_checks(session, checks.CHATS in required)
    if session.saved:
        required.append(checks.FOLDER)
    if session.saved and searches and session.intent.has_model:
        required.append(GENAI.check)
    if searches and pipelines.runs(session):
        required.append(pipelines.pipeline_check(session))
    return [check.name for check in required]


def _is_for_genai(session: Session) -> bool:
    """Without a model, graphs that GenAI cannot take for their flags are for another use."""
    if session.intent.has_model:
        return True
    return not why_no_chats(session) if session.saved else session.setup.options == Options()


def _whose_conversion(plan: Plan) -> FoundIn:
    if plan.has_inputs or not plan.reports_a_failure:
        return "caller"
    log = plan.checker
    return "ordinary" if log and (log.passed or (log.steps and "conversion" not in log.steps)) else "checker"


def try_what_was_asked(trials: Trials, bench: Bench, plan: Plan) -> None:
    if plan.texts is not None:
        _try_texts(trials, bench, plan)
    if plan.ids and bench.graphs.decoder:
        trials.cases(checks.CALLER_IDS, "caller", bench, [Case(ids=row) for row in dict.fromkeys(plan.ids)])
    elif plan.ids:
        trials.ledger.open(checks.CALLER_IDS, "caller", len(plan.ids)).why_left = "there is no detokenizer"
    if plan.pairs:
        _try_pairs(trials, plan)
    if plan.chats:
        try_given_chats(trials, checks.CALLER_CHATS, "caller", [Case((text,)) for text in plan.chats])
    if plan.checker or (plan.failure_types and not plan.has_inputs):
        try_checker(trials, plan)


def _try_texts(trials: Trials, bench: Bench, plan: Plan) -> None:
    trials.texts(checks.CALLER_TEXTS, "caller", bench, plan.texts or ())
    # Other ways to run the caller's texts are the answer only if the plain way gives none.
    found_in: FoundIn = "ordinary" if trials.has_answer else "caller"
    calling.try_batches(trials, found_in)
    calling.try_as_shipped(trials, found_in, {})
    if mentions_genai(plan) or (plan.failure_types and not trials.has_answer):
        calling.try_genai(trials, "caller")
    calling.try_prefixes(trials, calling.sample(trials, _TEXTS_DECODED_BY_PREFIX))


def _try_pairs(trials: Trials, plan: Plan) -> None:
    cases = [Case(tuple(map(passable, pair))) for pair in dict.fromkeys(plan.pairs)]
    session = trials.session
    # An export with a model is run by GenAI, which adds a second input to a graph that has one.
    encoder = session.saved.encoder if session.saved else None
    is_served = session.intent.has_model and encoder and encoder.inputs == 1
    if session.server_joins_pairs:
        calling.try_cases(trials, checks.CALLER_PAIRS, "caller", session.bench(pair=True, runtime="server"), cases)
    elif session.saved or converter.can_pair():
        bench = session.bench(pair=True, runtime="genai" if is_served else "graphs")
        calling.try_cases(trials, checks.CALLER_PAIRS, "caller", bench, cases)
    else:
        trials.ledger.open(checks.CALLER_PAIRS, "caller", len(cases)).why_left = "this release cannot convert for pairs"


def try_the_folder(trials: Trials, plan: Plan) -> None:
    """Its faults matter only to GenAI, so they answer a report only if that names GenAI."""
    bench = trials.session.bench()
    require_a_task(trials)
    faults = blame_folder(Tracer(trials.session, bench))
    trials.ledger.folder = [fault.key for fault in faults]
    for fault in faults:
        found_in: FoundIn = "checker" if mentions_genai(plan) else "ordinary"
        asked_for_a_side = isinstance(fault.kind, FlagDiffers) and trials.session.setup.options.padding_side
        if asked_for_a_side or isinstance(fault.kind, IdsElsewhere):
            found_in = "caller"
        trials.ledger.blame(FailingInput(fault, Case(), bench.options, frozenset({"genai"})), found_in)


def _measure(trials: Trials, bench: Bench, plan: Plan) -> None:
    """How far the faults that were found reach."""
    faults = [cause.fault for cause in trials.ledger.causes.values() if cause.found_in in ("caller", "checker")]
    faults = [
        fault for fault in faults if fault.symptom in ("mismatch", "exception") and fault.options == bench.options
    ]
    # Against the wrong class, real text would only measure how the two classes differ, and a slow one takes long.
    faults = [fault for fault in faults if not isinstance(fault.kind, ExportOfOtherClass)]
    if faults and not trials.session.runner.memory_damaged:
        try_real_text(trials, bench, plan)
        if any(fault.stage in ("normalization", "pre_tokenization") for fault in faults):
            _try_common_characters(trials, bench)


def convert_and_explore(trials: Trials, plan: Plan) -> None:
    """The quick search, when no caller's question comes first."""
    bench = trials.session.bench()
    trials.conversion(bench, "ordinary")
    if bench.graphs.encoder:
        explore(trials, bench, plan)
        try_chats(trials)
        try_pipeline(trials)


def explore(trials: Trials, bench: Bench, plan: Plan) -> None:
    """The quick search. When it is all that was asked, a baseline that follows need not run it again."""
    if trials.ledger.tallies or plan.categories or plan.reports_a_failure:
        _explore(trials, bench, plan)
    else:
        key = ("explore", plan.seed, *plan.real_text)
        trials.once(key, lambda own: _explore(own, bench, plan))


def _explore(trials: Trials, bench: Bench, plan: Plan) -> None:
    if texts := checker_texts(plan.categories):
        trials.texts("checker", "ordinary" if plan.reports_a_failure else "checker", bench, texts)
    else:
        trials.ledger.skip("checker", "this release has no checker, or it has no strings in these categories")
    has_timestamps = trials.session.intent.first_timestamp is not None
    trials.texts(checks.CORPUS, "ordinary", bench, corpus_texts(bench, plan.categories, not has_timestamps))
    if has_timestamps:
        trials.texts("timestamps", "crafted", bench, corpus_texts(bench, ["special_tokens"]))
    calling.try_batches(trials, "ordinary")
    if plan.categories:
        trials.ledger.skip("generators", "failing_categories narrows the inputs")
        return
    try_real_text(trials, bench, plan)
    calling.try_as_shipped(trials, "ordinary", plan.real_text)
    generate(trials, bench, generators.QUICK, plan.seed)
    try_vocabulary(trials, bench, deep=False)
    _try_common_characters(trials, bench)


def _try_harder(trials: Trials, bench: Bench, plan: Plan) -> None:
    """It follows the whole of the quick search, so that running out of time loses nothing that `quick` finds."""
    if not trials.ledger.has(GENAI.check):
        calling.try_genai(trials, "ordinary")
    calling.try_ways_of_calling(trials)
    if plan.has_inputs or plan.categories:
        return
    _try_passages(trials, bench, checks.RARER_LANGUAGES, plan.rarer_text)
    calling.try_prefixes(trials, calling.sample(trials))
    generate(trials, bench, generators.DEEP, plan.seed)
    if bench.graphs.decoder:
        trials.cases("random_ids", "crafted", bench, generators.random_ids(Material(bench), plan.seed))
    try_vocabulary(trials, bench, deep=True)
    sweep(trials, bench, "every_character", EVERY_CHARACTER)


def try_every_character(trials: Trials, bench: Bench) -> None:
    """Without decoding, and a plane at a time, so that a second call can go on where the first ran out of time."""
    for plane in range(0, EVERY_CHARACTER[-1].stop, 0x10000):
        blocks = [range(max(each.start, plane), min(each.stop, plane + 0x10000)) for each in EVERY_CHARACTER]
        name = f"characters from U+{plane:04X}"
        trials.once(name, lambda own: sweep(own, bench, name, blocks, decodes=False))  # noqa: B023


def try_real_text(trials: Trials, bench: Bench, plan: Plan) -> None:
    _try_passages(trials, bench, checks.REAL_TEXT, plan.real_text)


def _try_passages(trials: Trials, bench: Bench, check: checks.KnownCheck, by_group: dict[str, list[str]]) -> None:
    groups = [group for group, passages in by_group.items() for _ in passages]
    cases = [Case((passage,)) for passages in by_group.values() for passage in passages]
    if cases:
        key = (check, *by_group, len(cases))
        trials.once(key, lambda own: own.cases(check, "ordinary", bench, cases, groups, batched=True))


def _try_common_characters(trials: Trials, bench: Bench) -> None:
    trials.once("common_characters", lambda own: sweep(own, bench, "common_characters", COMMON_CHARACTERS))


def try_every_script(trials: Trials, bench: Bench) -> None:
    sweep(trials, bench, EVERY_SCRIPT, WRITTEN_CHARACTERS)


def generate(trials: Trials, bench: Bench, chosen: tuple[generators.Generator, ...], seed: int) -> None:
    material = Material(bench)
    for generator in chosen:
        name = generator.__name__
        try:
            if trials.has_time_for(name):
                trials.texts(name, "crafted", bench, generators.generate(generator, material, seed))
        except Skipped as reason:
            trials.ledger.skip(name, str(reason))
