"""Notes on what happens to the caller's input on both sides alike. That is often the whole answer."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ..bench import Bench
from ..bench.observation import TEXT_OUTPUT
from ..engine.ops import Failure
from ..records import Case, Note
from ..search.checks import CALLER_IDS, CALLER_PAIRS, CALLER_TEXTS
from ..search.trials import Trials
from ..support.wording import quote

_MOST_CASES = 200
_MOST_IDS = 32


def option_effects(trials: Trials) -> Iterator[Note]:
    """For the caller's inputs that passed."""
    session = trials.session
    for tally in trials.ledger.tallies:
        if tally.check not in (CALLER_TEXTS, CALLER_IDS, CALLER_PAIRS) or not tally.passed or not tally.options:
            continue
        bench, cases = session.bench_with(tally.options), tally.passed[:_MOST_CASES]
        if bench.options.truncation and cases[0].texts:
            yield from _truncated(bench, cases, is_export=session.saved is not None)
        if bench.graphs.decoder and not bench.options.pair:
            yield from _skipped(bench, cases)
            if cases[0].ids or not tally.states["failed"]:
                yield from _decoded_one_at_a_time(bench, cases)


def _ids(bench: Bench, case: Case, **changes: bool) -> Sequence[int]:
    if case.ids:
        return case.ids
    encoded = bench.original.encode_together(case.texts, dataclasses.replace(bench.options, **changes))  # type: ignore[arg-type]
    return () if isinstance(encoded, Failure) else encoded["input_ids"][0]


def _truncated(bench: Bench, cases: list[Case], is_export: bool) -> Iterator[Note]:
    lengths = [(len(_ids(bench, case, truncation=False, use_max_padding=False)), case) for case in cases]
    cut = [(whole, case) for whole, case in lengths if len(_ids(bench, case)) < whole]
    if cut:
        whole, case = cut[0]
        whose = "the export's own truncation flag" if is_export else "the option truncation"
        yield Note.grave(
            f"The sides agree, but {whose} cut {len(cut)} of your inputs on both: the {whole} ids of "
            f"{quote(case.texts[0], 40)} became {len(_ids(bench, case))}. To keep more, raise max_length."
        )


def _skipped(bench: Bench, cases: list[Case]) -> Iterator[Note]:
    added = bench.original.tokenizer.added_tokens_decoder
    special = {index: token.content for index, token in added.items() if token.special}
    for case in cases if bench.options.skip_special_tokens else ():
        ids = _ids(bench, case, add_special_tokens=False, use_max_padding=False)
        if removed := dict.fromkeys(special[index] for index in ids if index in special):
            source = quote(case.texts[0], 40) if case.texts else "your ids"
            yield Note.grave(
                f"The sides agree, but skip_special_tokens removes {', '.join(map(quote, list(removed)[:4]))} when "
                f"{source} is decoded on both. To keep such tokens, convert with skip_special_tokens=false."
            )
            return


def _decoded_one_at_a_time(bench: Bench, cases: list[Case]) -> Iterator[Note]:
    """The caller's rows of one id each are taken as one stream."""
    singles = [case.ids[0] for case in cases if len(case.ids) == 1]
    ids = list(singles if len(singles) > 1 else _ids(bench, cases[0], add_special_tokens=False))[:_MOST_IDS]
    if len(ids) < 2:
        return
    observed = bench.observe([Case(ids=tuple(ids)), *(Case(ids=(index,)) for index in ids)])
    sides = [seen.decoding.values(TEXT_OUTPUT) for seen in observed if seen.decoding and not seen.original_failure]
    if len(sides) != len(ids) + 1 or any(isinstance(actual, Failure) for _, actual in sides):
        return
    whole = sides[0][0][0]
    joined = ["".join(pair[side][0] for pair in sides[1:]) for side in (0, 1)]
    if all(text.count(" ") < whole.count(" ") for text in joined):
        yield Note.grave(
            f"Both sides lose spaces if these ids are decoded one at a time: {quote(joined[1], 40)} for "
            f"{quote(whole, 40)}. Each call takes its id for the start of a text, and drops the space before it. "
            "When streaming, decode all the ids so far and print what is new, as GenAI's TextStreamer does."
        )
