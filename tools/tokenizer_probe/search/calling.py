"""The ways of calling, tried on texts that pass when called plainly."""

from __future__ import annotations

from typing import Any

from .. import health
from ..records import Case, FoundIn, Options
from ..sides import converter, shipping
from ..sides.bench import Bench
from ..sides.genai import GenaiBench
from ..sides.session import Session
from .trials import Trials

_SAMPLE = 24
_LONGEST_TEXT = 2000
_MOST_PREFIXES = 64
_NO_TEXT_PASSES = "no text passes when called plainly"


def sample(trials: Trials, size: int = _SAMPLE) -> list[str]:
    passed = trials.ledger.passed_texts(trials.session.options)[:400]
    usable = [text for text in passed if text.strip() and len(text) <= _LONGEST_TEXT]
    return usable[:: max(1, len(usable) // size)][:size]


def special_tokens_switched(options: Options) -> dict[str, bool]:
    return {
        "add_special_tokens": not options.add_special_tokens,
        "skip_special_tokens": not options.skip_special_tokens,
    }


def try_batches(trials: Trials, found_in: FoundIn, deep: bool) -> None:
    """Short of `deep`, a tokenizer with no padding token is not converted again: its rows are only unpadded."""
    session, texts = trials.session, sample(trials)
    if len(texts) < 2 and not deep:
        return
    if not texts:
        trials.ledger.skip("batches", _NO_TEXT_PASSES)
    elif deep or not session.original.lacks_padding:
        try_way(trials, "batches", found_in, {"batch": True}, texts)
    else:
        trials.texts("batches", found_in, session.bench(), texts, batched=True)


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


def _ways(trials: Trials) -> dict[str, dict[str, Any]]:
    options, tokenizer = trials.session.options, trials.session.original.tokenizer
    trials.session.original.configure(options)
    other_side = {"left": "right", "right": "left"}
    # Converting is the slow part, so a way that gives no new ids to decode goes without a detokenizer.
    encodes = {"with_detokenizer": False}
    short = {"truncation": True, "max_length": tokenizer.num_special_tokens_to_add() + 3}
    cut_pair = {**encodes, "pair": True, "truncation": True}
    pair_frame = tokenizer.num_special_tokens_to_add(True)
    return {
        "special_tokens_switched": special_tokens_switched(options),
        "truncation": short | encodes,
        "max_padding": {**short, "max_length": 32, "use_max_padding": True},
        "other_padding_side": {**encodes, "batch": True, "padding_side": other_side[tokenizer.padding_side]},
        "pairs": {**encodes, "pair": True},
        "other_truncation_side": {**short, **encodes, "truncation_side": other_side[tokenizer.truncation_side]},
        "truncated_pairs": {**cut_pair, "max_length": pair_frame + 7},
        "truncated_pairs_even": {**cut_pair, "max_length": pair_frame + 6},
    }


def try_ways_of_calling(trials: Trials) -> None:
    texts, session = sample(trials), trials.session
    for name, changes in _ways(trials).items():
        if not texts:
            trials.ledger.skip(name, _NO_TEXT_PASSES)
        elif session.export:
            trials.ledger.skip(name, "an export's options are fixed")
        else:
            try_way(trials, name, "crafted" if changes.get("pair") else "ordinary", changes, texts)
            session.release_others()
    if trials.has_time_for("blanks_in_batches") and session.bench().check(Case(("",))).passes:
        batches = [("", ""), *[("", text) for text in texts[:1]], *[(text, "", texts[-1]) for text in texts[:1]]]
        try_cases(trials, "blanks_in_batches", "crafted", session.bench(batch=True), [*map(Case, batches)])


def cases_of_way(changes: dict[str, Any], texts: list[str]) -> list[Case]:
    if changes.get("pair"):
        # Two texts of one length show which of them a truncated pair favours.
        seconds = texts[1:] + texts[:1] + texts[:6]
        cases = [Case(pair) for pair in zip(texts + texts[:6], seconds, strict=True)]
    elif changes.get("batch"):
        cases = [Case(tuple(texts)), Case(tuple(texts[:2]))]
    else:
        cases = [Case((text,)) for text in texts]
    return list(dict.fromkeys(cases))


def try_way(trials: Trials, name: str, found_in: FoundIn, changes: dict[str, Any], texts: list[str]) -> None:
    if changes.get("pair") and not changes.get("genai") and not converter.can_pair():
        trials.ledger.skip(name, "this release cannot convert for pairs")
    elif trials.has_time_for(name):
        try_cases(trials, name, found_in, trials.session.bench(**changes), cases_of_way(changes, texts))


def try_cases(trials: Trials, name: str, found_in: FoundIn, bench: Bench, cases: list[Case]) -> None:
    """For a bench with options of its own, which may not convert."""
    options, encoder = bench.options, bench.graphs.encoder
    declines_pairs = (
        options.pair and not options.genai and not trials.session.export and (not encoder or encoder.inputs != 2)
    )
    if declines_pairs and (encoder or found_in != "caller"):
        tally = trials.ledger.open(name, found_in, len(cases) if found_in == "caller" else 0)
        tally.why_left = "the converter makes no graph for this tokenizer's pairs"
    elif not encoder:
        trials.conversion(bench, found_in)
        trials.ledger.skip(name, "conversion fails with these options")
    else:
        trials.cases(name, found_in, bench, cases)


def can_try_genai(trials: Trials) -> bool:
    """If not, the ledger is told why."""
    if not health.is_installed("openvino_genai"):
        trials.ledger.skip("genai", "openvino-genai is not in the environment")
    elif not trials.session.bench().graphs.decoder:
        trials.ledger.skip("genai", "it needs a detokenizer")
    else:
        return True
    return False


def can_try_chat(trials: Trials) -> bool:
    if not getattr(trials.session.original.tokenizer, "chat_template", None):
        trials.ledger.skip("genai_chat_template", "the tokenizer has no chat template")
    elif missing := health.missing_optional("jinja2"):
        trials.ledger.skip("genai_chat_template", missing[0])
    else:
        return trials.has_time_for("genai_chat_template")
    return False


def try_genai(trials: Trials, found_in: FoundIn) -> None:
    session, texts = trials.session, sample(trials)
    if not can_try_genai(trials):
        return
    if not texts:
        trials.ledger.skip("genai", _NO_TEXT_PASSES)
        return
    bench = session.bench(genai="text")
    assert isinstance(bench, GenaiBench)
    cut = {"batch": True, "use_max_padding": True, "truncation": True, "max_length": 32}
    # Each way, with what it needs of this release of GenAI.
    ways: dict[str, tuple[str | None, dict[str, Any]]] = {
        "genai": (None, {}),
        "genai_streamer": ("TextStreamer", {"genai": "stream", "skip_special_tokens": True}),
        "genai_special_tokens_switched": ("add_special_tokens", special_tokens_switched(session.options)),
        "genai_batches": (None, {"batch": True}),
        "genai_left_padding": ("padding_side", {"batch": True, "padding_side": "left"}),
        "genai_max_padding": ("truncation", cut),
        "genai_pairs": ("supports_paired_input", {"pair": True}),
    }
    for name, (needs, changes) in ways.items():
        if needs and not bench.takes(needs):
            trials.ledger.skip(name, f"this release of openvino-genai has no {needs}")
        else:
            whose: FoundIn = "crafted" if changes.get("pair") else found_in
            try_way(trials, name, whose, {"genai": "text", **changes}, texts if changes else sample(trials, 200))
    if can_try_chat(trials):
        chats = [Case(tuple(texts[:turns])) for turns in (1, 3)]
        trials.cases("genai_chat_template", found_in, session.bench(genai="chat"), list(dict.fromkeys(chats)))
