"""Tries the conversion flags that could avoid a converter's fault."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ..channel import Budget
from ..records import Case, Finding, ProbeError
from ..sides import converter
from ..sides.bench import Bench
from ..sides.session import Session


def offer_workarounds(session: Session, findings: list[Finding], budget: Budget) -> None:
    faults = [
        each for each in findings if each.location in ("python", "cpp") and not each.options and each.symptom != "hang"
    ]
    for changes, relevant in _candidates(session, faults):
        if not relevant or budget.spent():
            continue
        try:
            bench = _bench(session, changes)
        except ProbeError:
            continue
        for finding in relevant if bench.graphs.encoder and not bench.graphs.breakdown else ():
            cases = [Case(tuple(finding.texts), tuple(finding.ids))] if finding.symptom != "conversion_error" else []
            if not finding.workaround and all(bench.check(case).passes for case in cases):
                flags = ", ".join(f"{name}={value}" for name, value in changes.items())
                finding.workaround = f"With {flags} on both sides, {'this input passes' if cases else 'it converts'}."


def _candidates(session: Session, faults: list[Finding]) -> Iterator[tuple[dict[str, Any], list[Finding]]]:
    """Only flags that could matter, since each costs a conversion."""
    tokenizer, options = session.original.tokenizer, session.options
    decoding = [finding for finding in faults if finding.stage == "decoding"]
    if options.clean_up_tokenization_spaces is not False and tokenizer.clean_up_tokenization_spaces:
        yield {"clean_up_tokenization_spaces": False}, [each for each in decoding if each.symptom == "mismatch"]
    yield {"with_detokenizer": False}, [each for each in decoding if each.symptom == "conversion_error"]
    chooses_loader = "use_sentencepiece_backend" in session.setup.arguments
    if faults and (
        chooses_loader or (tokenizer.is_fast and converter.module("hf_parser").is_sentencepiece_model(tokenizer))
    ):
        yield {"use_sentencepiece_backend": not options.use_sentencepiece_backend}, faults


def _bench(session: Session, changes: dict[str, Any]) -> Bench:
    options, setup = dataclasses.replace(session.options, **changes), session.setup
    if not changes.keys() <= setup.arguments.keys():
        return session.converted(options)
    other = dataclasses.replace(setup, arguments=setup.arguments | changes, options=options, exported=None)
    return Session(other, session.runner).bench()
