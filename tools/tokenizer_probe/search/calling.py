"""The ways of calling, tried on texts that pass when called plainly."""

from __future__ import annotations

from collections.abc import Sequence

from .. import converter
from ..bench import Bench
from ..bench.genai import GenaiBench
from ..bench.session import Session
from ..converter import shipping
from ..records import Case, FoundIn
from ..support.sampling import spread
from .trials import Trials
from .variants import BATCHES, GENAI_VARIANTS, GRAPH_VARIANTS, Variant

_SAMPLE = 24
_LONGEST_TEXT = 2000
_MOST_PREFIXES = 64


def sample(trials: Trials, size: int = _SAMPLE) -> list[str]:
    passed = trials.ledger.passed_texts(trials.session.options)[:400]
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
    if session.export or not encoder:
        return False
    return "f32" in shipping.constant_types(encoder.path) and shipping.command_compresses()


def try_as_shipped(trials: Trials, found_in: FoundIn, real_text: dict[str, list[str]]) -> None:
    """`convert_tokenizer -o` rounds a graph's scores, so the texts that passed are run on a graph saved that way."""
    session = trials.session
    if ships_rounded(session) and trials.has_time_for("saved_by_command"):
        texts = trials.ledger.passed_texts(session.options, ["caller", "checker", "ordinary"])
        group_of = {text: name for name, passages in real_text.items() for text in passages}
        cases, groups = [Case((text,)) for text in texts], [group_of.get(text) for text in texts]
        trials.cases("saved_by_command", found_in, session.bench(compress_to_fp16=True), cases, groups, batched=True)


def try_prefixes(trials: Trials, texts: list[str]) -> None:
    """Generation decodes a growing list of ids, which can end inside a character."""
    bench = trials.session.bench()
    if bench.graphs.decoder and texts:
        rows = [seen.decoded_ids[:_MOST_PREFIXES] for seen in bench.screen(texts, decode=False)]
        prefixes = dict.fromkeys(tuple(row[:end]) for row in rows for end in range(1, len(row)))
        trials.cases("prefixes", "crafted", bench, [Case(ids=prefix) for prefix in prefixes])


def try_ways_of_calling(trials: Trials) -> None:
    texts, session = sample(trials), trials.session
    for variant in GRAPH_VARIANTS:
        if not any(tally.name == variant.name and tally.repeats for tally in trials.ledger.tallies):
            try_variant(trials, variant, "ordinary", texts)
    if trials.has_time_for("blanks_in_batches") and session.bench().check(Case(("",))).passes:
        batches = [("", ""), *[("", text) for text in texts[:1]], *[(text, "", texts[-1]) for text in texts[:1]]]
        try_cases(trials, "blanks_in_batches", "crafted", session.bench(batch=True), [*map(Case, batches)])


def try_variant(trials: Trials, variant: Variant, found_in: FoundIn, texts: Sequence[str]) -> None:
    session = trials.session
    if not trials.has_time_for(variant.name):
        return
    if why_not := _cannot_be_tried(session, variant) if texts else "no text passes when called plainly":
        trials.ledger.skip(variant.name, why_not)
        return
    # Few callers encode pairs, or clean up otherwise than their tokenizer says.
    found_in = "crafted" if variant.shape == "pair" or variant.switches_clean_up else found_in
    try_cases(trials, variant.name, found_in, session.bench(**variant.changes(session)), variant.cases(texts))
    if variant.needs_a_conversion:
        session.release_others()


def _cannot_be_tried(session: Session, variant: Variant) -> str | None:
    if variant.genai:
        if variant.genai == "stream" and not session.bench().graphs.decoder:
            return "it needs a detokenizer"
        return _lacking_in_genai(session, variant.needs)
    if session.export and session.export.encoder:
        is_fixed = variant.needs_a_conversion or (variant.shape == "pair" and session.export.encoder.inputs != 2)
        return "an export's options are fixed" if is_fixed else None
    return "this release cannot convert for pairs" if variant.shape == "pair" and not converter.can_pair() else None


def _lacking_in_genai(session: Session, needs: str | None) -> str | None:
    bench = session.bench(genai="text")
    assert isinstance(bench, GenaiBench)
    return f"this release of openvino-genai has no {needs}" if needs and not bench.takes(needs) else None


def try_cases(trials: Trials, name: str, found_in: FoundIn, bench: Bench, cases: list[Case]) -> None:
    """For a bench with options of its own, which may not convert."""
    if bench.graphs.encoder:
        trials.cases(name, found_in, bench, cases)
        return
    trials.conversion(bench, found_in)
    tally = trials.ledger.open(name, found_in, 0, bench.options)
    tally.why_left, tally.interface = "conversion fails with these options", {}


def try_as_served(trials: Trials, found_in: FoundIn) -> None:
    """The calls that GenAI's pipelines make on an export of this kind of model."""
    session = trials.session
    applies = {
        "genai": True,
        "genai_streamer": session.folder.generates is not False,
        # With no padding token, each side would choose one of its own.
        "genai_batches": not session.original.lacks_padding,
        "genai_pairs": session.folder.takes_pairs,
    }
    for variant in GENAI_VARIANTS:
        if applies.get(variant.name) and not any(tally.name == variant.name for tally in trials.ledger.tallies):
            try_variant(trials, variant, found_in, sample(trials, 200 if variant is GENAI_VARIANTS[0] else _SAMPLE))


def try_genai(trials: Trials, found_in: FoundIn) -> None:
    texts = sample(trials)
    for variant in GENAI_VARIANTS:
        try_variant(trials, variant, found_in, sample(trials, 200) if variant is GENAI_VARIANTS[0] else texts)
