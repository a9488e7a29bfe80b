"""The ways of calling, tried on texts that pass when called plainly."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .. import converter
from ..bench import Bench
from ..bench.session import Session
from ..blame.folder import blame_folder, stops_genai
from ..blame.tracer import Tracer
from ..converter import shipping
from ..records import Case, FoundIn
from ..support.sampling import spread
from .checks import SAVED_BY_COMMAND, KnownCheck
from .corpus import INDENTED_CODE
from .server import does_not_suit, try_server_pairs
from .trials import Trials
from .variants import (
    BATCHES,
    GENAI,
    GENAI_BATCHES,
    GENAI_PAIRS,
    GENAI_STREAMER,
    GENAI_VARIANTS,
    GRAPH_VARIANTS,
    Variant,
)

_SAMPLE = 24
_LONGEST_TEXT = 2000
_MOST_PREFIXES = 64


def sample(trials: Trials, size: int = _SAMPLE) -> list[str]:
    passed = trials.ledger.passed_texts(trials.session.options, decodes=trials.session.intent.decodes)[:400]
    usable = [text for text in passed if text.strip() and len(text) <= _LONGEST_TEXT]
    return spread(usable, size)


def try_batches(trials: Trials, found_in: FoundIn) -> None:
    """Here a tokenizer with no padding token is not converted again: its rows are only unpadded."""
    session, texts = trials.session, sample(trials)
    if len(texts) < 2:
        return
    if not session.original.lacks_padding:
        try_variant(trials, BATCHES, found_in, texts)
    else:
        trials.texts("unpadded_batches", found_in, session.bench(), texts, batched=True)


def ships_rounded(session: Session) -> bool:
    """Whether this is a fresh conversion, with scores that `convert_tokenizer -o` would round."""
    encoder = session.bench().graphs.encoder
    if session.saved or not encoder:
        return False
    return "f32" in shipping.constant_types(encoder.path) and session.command_compresses()


def try_as_shipped(trials: Trials, found_in: FoundIn, real_text: dict[str, list[str]]) -> None:
    """`convert_tokenizer -o` rounds a graph's scores, so the texts that passed are run on a graph saved that way."""
    session = trials.session
    if ships_rounded(session) and trials.has_time_for(SAVED_BY_COMMAND):
        texts = trials.ledger.passed_texts(session.options, ["caller", "checker", "ordinary"])
        group_of = {text: name for name, passages in real_text.items() for text in passages}
        cases, groups = [Case((text,)) for text in texts], [group_of.get(text) for text in texts]
        trials.cases(SAVED_BY_COMMAND, found_in, session.bench(compress_to_fp16=True), cases, groups, batched=True)


def try_prefixes(trials: Trials, texts: list[str]) -> None:
    """Generation decodes a growing list of ids, which can end inside a character."""
    bench = trials.session.bench()
    if bench.graphs.decoder and texts:
        rows = [seen.decoded_ids[:_MOST_PREFIXES] for seen in bench.screen(texts, decode=False)]
        prefixes = dict.fromkeys(tuple(row[:end]) for row in rows for end in range(1, len(row)))
        trials.cases("prefixes", "crafted", bench, [Case(ids=prefix) for prefix in prefixes])


def try_ways_of_calling(trials: Trials) -> None:
    texts, session = sample(trials), trials.session
    tried = {tally.check for tally in trials.ledger.tallies if tally.repeats}
    for variant, following in with_the_next([each for each in GRAPH_VARIANTS if each.check not in tried]):
        try_variant(trials, variant, "ordinary", texts, following)
    if trials.has_time_for("blanks_in_batches") and session.bench().check(Case(("",))).passes:
        batches = [("", ""), *[("", text) for text in texts[:1]], *[(text, "", texts[-1]) for text in texts[:1]]]
        try_cases(trials, "blanks_in_batches", "crafted", session.bench(batch=True), [*map(Case, batches)])


def with_the_next(variants: Sequence[Variant]) -> Iterable[tuple[Variant, Variant | None]]:
    return zip(variants, [*variants[1:], None], strict=False)


def try_variant(
    trials: Trials, variant: Variant, found_in: FoundIn, texts: Sequence[str], following: Variant | None = None
) -> None:
    """`following` is converted while the engine gets these graphs ready."""
    session = trials.session
    if not trials.has_time_for(variant.check):
        return
    if why_not := _cannot_be_tried(session, variant) if texts else "no text passes when called plainly":
        trials.ledger.skip(variant.check, why_not)
        return
    # Few callers encode pairs, or clean up otherwise than their tokenizer says.
    is_rare = variant.switches_clean_up or (variant.shape == "pair" and session.intent.task != "rerank")
    bench = session.bench(**variant.changes(session))
    if following and following.needs_a_conversion and not _cannot_be_tried(session, following):
        for graph in bench.graphs.each():
            graph.prepare()
        session.bench(**following.changes(session))
    try_cases(trials, variant.check, "crafted" if is_rare else found_in, bench, variant.cases(texts))
    if variant.needs_a_conversion:
        session.release_others()


def _cannot_be_tried(session: Session, variant: Variant) -> str | None:
    if does_not_suit(session, variant):
        return "the Model Server adds a reranker's special tokens itself"
    if variant.runtime != "graphs":
        if variant.streams and not session.bench().graphs.decoder:
            return "it needs a detokenizer"
        if session.saved and stops_genai(blame_folder(Tracer(session, session.bench()))):
            return "GenAI cannot load the export"
        is_lacking = variant.needs and not session.genai.takes(variant.needs)
        return f"this release of openvino-genai has no {variant.needs}" if is_lacking else None
    if session.saved and session.saved.encoder:
        is_fixed = variant.needs_a_conversion or (variant.shape == "pair" and session.saved.encoder.inputs != 2)
        return "an export's options are fixed" if is_fixed else None
    return "this release cannot convert for pairs" if variant.shape == "pair" and not converter.can_pair() else None


def try_cases(trials: Trials, check: KnownCheck | str, found_in: FoundIn, bench: Bench, cases: list[Case]) -> None:
    """For a bench with options of its own, which may not convert."""
    if bench.graphs.encoder:
        trials.cases(check, found_in, bench, cases)
        return
    trials.conversion(bench, found_in)
    tally = trials.ledger.open(check, found_in, 0, bench.options)
    tally.why_left, tally.interface = "conversion fails with these options", {}


def try_as_served(trials: Trials, found_in: FoundIn) -> None:
    """The calls that GenAI's pipelines make on an export of this kind of model."""
    session = trials.session
    applies = {
        GENAI: True,
        GENAI_STREAMER: session.intent.generates is not False,
        # With no padding token, each side would choose one of its own.
        GENAI_BATCHES: not session.original.lacks_padding,
        GENAI_PAIRS: session.intent.takes_pairs,
    }
    for variant, is_made in applies.items():
        if is_made and not trials.ledger.has(variant.check):
            _try_in_genai(trials, variant, found_in)
    try_server_pairs(trials, found_in, sample(trials))


def try_genai(trials: Trials, found_in: FoundIn) -> None:
    for variant in GENAI_VARIANTS:
        _try_in_genai(trials, variant, found_in)
    try_server_pairs(trials, found_in, sample(trials))


def _try_in_genai(trials: Trials, variant: Variant, found_in: FoundIn) -> None:
    texts = sample(trials, 200 if variant is GENAI else _SAMPLE)
    if (
        variant.streams
        and texts
        and found_in != "caller"
        and trials.session.bench().check(Case((INDENTED_CODE,))).passes
    ):
        texts.append(INDENTED_CODE)
    try_variant(trials, variant, found_in, texts)
