"""The ways of calling, tried on texts that pass when called plainly."""

from __future__ import annotations

from typing import Any

from .. import health
from ..blame.conversion import blame_conversion
from ..blame.lab import Lab
from ..records import Case, Options
from ..sides import converter
from ..sides.bench import Bench
from .tally import OUT_OF_TIME, SEARCH_SHARE, Tally, Traced

_SAMPLE = 24
_LONGEST_TEXT = 2000


def _sample(tally: Tally) -> list[str]:
    usable = [text for text in tally.passed[:400] if len(text) <= _LONGEST_TEXT]
    return usable[:: max(1, len(usable) // _SAMPLE)][:_SAMPLE]


def _special_tokens_switched(options: Options) -> dict[str, bool]:
    return {
        "add_special_tokens": not options.add_special_tokens,
        "skip_special_tokens": not options.skip_special_tokens,
    }


def _ways(tally: Tally) -> dict[str, dict[str, Any]]:
    options, tokenizer = tally.session.options, tally.session.original.tokenizer
    short = {"truncation": True, "max_length": tokenizer.num_special_tokens_to_add() + 3}
    other_side = {"left": "right", "right": "left"}
    tally.session.original.configure(options)
    # Converting is the slow part, so a way that gives no new ids to decode goes without a detokenizer.
    encodes = {"with_detokenizer": False}
    return {
        "batches": {"batch": True},
        "special_tokens_switched": _special_tokens_switched(options),
        "truncation": short | encodes,
        "max_padding": {**short, "max_length": 32, "use_max_padding": True},
        "other_padding_side": {**encodes, "batch": True, "padding_side": other_side[tokenizer.padding_side]},
        "pairs": {**encodes, "pair": True},
        "other_truncation_side": {**short, **encodes, "truncation_side": other_side[tokenizer.truncation_side]},
        "truncated_pairs": {
            **encodes,
            "pair": True,
            "truncation": True,
            "max_length": tokenizer.num_special_tokens_to_add(True) + 7,
        },
    }


def try_ways_of_calling(tally: Tally, deep: bool) -> None:
    """Short of `deep` this looks for a failure that was reported, so it leaves out calls too odd to be that one."""
    texts, session = _sample(tally), tally.session
    for name, changes in _ways(tally).items():
        if not texts:
            tally.skip(name, "no text passes when called plainly")
        elif name == "truncated_pairs" and not deep:
            tally.skip(name, "it needs depth=deep")
        elif session.export and changes != {"batch": True}:
            tally.skip(name, "an export's options are fixed")
        elif changes.get("pair") and not converter.can_pair():
            tally.skip(name, "this release cannot convert for pairs")
        elif tally.budget.spent(SEARCH_SHARE):
            tally.skip(name, OUT_OF_TIME)
        else:
            _try(tally, name, session.bench(**changes), texts)
            session.release_others()
    if deep and not tally.budget.spent(SEARCH_SHARE) and session.bench().check(Case(("",))).passes:
        bench = session.bench(batch=True)
        tally.cases("empty_batch", "crafted", bench, [bench.check(Case(("", "")))] if bench.graphs.encoder else [])


def _try(tally: Tally, name: str, bench: Bench, texts: list[str]) -> None:
    options, encoder = bench.options, bench.graphs.encoder
    if not encoder and bench.graphs.breakdown and not options.pair:
        for cause in blame_conversion(Lab(tally.session, bench), bench.graphs.breakdown):
            tally.causes.setdefault(cause.key, Traced(cause, "ordinary", Case(), failure_types={"conversion_error"}))
        return tally.skip(name, "conversion fails with these options")
    if not encoder or (options.pair and not options.genai and encoder.inputs != 2):
        return tally.skip(name, "the converter declines to make a graph for this tokenizer's pairs")
    if options.pair:
        cases = [Case((first, second)) for first, second in zip(texts, texts[1:] + texts[:1], strict=True) if second]
    elif options.batch:
        blank = [""] if tally.session.bench().check(Case(("",))).passes else []
        words = [text for text in texts if text.strip()]
        batches = [texts, words[:2], blank + words[:1], words[:1] + blank + words[-1:]] if words else []
        cases = [Case(tuple(batch)) for batch in batches]
    else:
        return tally.texts(name, "ordinary", bench, texts, plain=False)
    tally.cases(name, "ordinary", bench, [bench.check(case) for case in cases])


def try_genai(tally: Tally) -> None:
    session, texts = tally.session, _sample(tally)
    if not health.is_installed("openvino_genai"):
        return tally.skip("genai", "openvino-genai is not in the environment")
    if not texts or not session.bench().graphs.decoder:
        return tally.skip("genai", "it needs a detokenizer, and a text that the graphs get right")
    ways: dict[str, dict[str, Any]] = {
        "genai": {},
        "genai_special_tokens_switched": _special_tokens_switched(session.options),
        "genai_batches": {"batch": True},
        "genai_left_padding": {"batch": True, "padding_side": "left"},
        "genai_max_padding": {"batch": True, "use_max_padding": True, "truncation": True, "max_length": 32},
        "genai_pairs": {"pair": True},
    }
    for name, changes in ways.items():
        if tally.budget.spent(SEARCH_SHARE):
            tally.skip(name, OUT_OF_TIME)
            continue
        _try(tally, name, session.bench(genai="text", **changes), texts if changes else tally.passed[:200])
    if not getattr(session.original.tokenizer, "chat_template", None):
        return tally.skip("genai_chat_template", "the tokenizer has no chat template")
    if missing := health.missing_optional("jinja2"):
        return tally.skip("genai_chat_template", missing[0])
    chat = session.bench(genai="chat")
    tally.cases("genai_chat_template", "ordinary", chat, [chat.check(Case(tuple(texts[:turns]))) for turns in (1, 3)])
