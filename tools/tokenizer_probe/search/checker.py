"""Makes the calls that `openvino_tokenizers check` makes, in the way that it makes them, on its own inputs."""

from __future__ import annotations

import ast
import contextlib
from typing import Any

from .. import converter
from ..bench import Bench
from ..converter import shipping
from ..engine import health
from ..records import Case, CheckerLog, CheckerStep, Plan
from ..templates.requests import QUESTION, as_case
from .calling import try_cases
from .chats import try_given_chats
from .starting import checker_texts, corpus_texts
from .trials import Trials, passable

_GENAI_STEPS: tuple[CheckerStep, ...] = ("genai", "chat", "padding")
_PADDING_CASES: dict[str, dict[str, Any]] = {
    "batch/longest/add_special": {},
    "batch/longest/no_special": {"add_special_tokens": False},
    "batch/max_length=32": {"untruncated": True, "use_max_padding": True, "truncation": True, "max_length": 32},
    "batch/padding_side=left": {"padding_side": "left"},
    "batch/padding_side=right": {"padding_side": "right"},
}


def try_checker(trials: Trials, plan: Plan) -> None:
    """Only the steps that failed, where a log says which. Otherwise GenAI's steps follow if the strings pass."""
    log = plan.checker or CheckerLog()
    steps = log.steps
    if "strings" in steps or not steps:
        _try_strings(trials, plan, log)
    is_guessing = not steps
    if is_guessing and (mentions_genai(plan) or (not trials.has_answer and health.is_installed("openvino_genai"))):
        steps = _GENAI_STEPS
    if not set(steps) & set(_GENAI_STEPS):
        return
    encoder = trials.session.bench().graphs.encoder
    assert encoder
    # It hands GenAI graphs that it saved with `save_model`'s default.
    rounds = not trials.session.saved and "f32" in shipping.constant_types(encoder.path)
    through_genai = {"runtime": "genai", "compress_to_fp16": rounds, "add_special_tokens": True}
    if "genai" in steps:
        _try_genai_strings(trials, through_genai)
    if "chat" in steps:
        _try_chats(trials)
    # The last step can fail on a sound tokenizer, so it is not guessed at once there is another answer.
    has_answer = any(
        "genai" in each.failure_types and each.found_in == "checker" for each in trials.ledger.causes.values()
    )
    if "padding" in steps and not (is_guessing and has_answer):
        _try_padding(trials, through_genai, log)


def mentions_genai(plan: Plan) -> bool:
    return any("genai" in name.lower() for name in plan.failure_types)


def _try_strings(trials: Trials, plan: Plan, log: CheckerLog) -> None:
    texts = checker_texts(plan.categories)
    if not texts and not log.inputs:
        # This release has no checker, or none for these categories, so our own texts stand in.
        texts = corpus_texts(trials.session.bench(), plan.categories)
    listed = [text for text in texts if any(_is_shown_as(text, shown) for shown in log.inputs)]
    for shown in log.inputs:  # Another release's checker has other strings.
        with contextlib.suppress(ValueError, SyntaxError):
            listed += [text for text in [ast.literal_eval(shown)] if isinstance(text, str) and text not in listed]
    lists_them_all = log.failed_strings is not None and len(listed) >= log.failed_strings[0]
    texts = listed if lists_them_all else list(dict.fromkeys(listed + texts))
    cases = [Case((passable(text),)) for text in texts]
    trials.cases("checker", "checker", _bench_as_called(trials, log, texts), cases)


def _is_shown_as(text: str, shown: str) -> bool:
    return repr(text) == shown or (shown.endswith("...") and repr(text).startswith(shown[:-3]))


def _bench_as_called(trials: Trials, log: CheckerLog, texts: list[str]) -> Bench:
    """Its flags about special tokens reach only the original. A log does not show them, so they are also guessed."""
    session, asked = trials.session, trials.session.setup.options
    if session.saved:
        return session.bench()
    if asked.add_special_tokens is False or asked.skip_special_tokens is False:
        return session.bench(one_sided=True)
    guesses: list[dict[str, bool]] = [{"add_special_tokens": False}, {"skip_special_tokens": False}]
    benches = [session.bench(), *(session.bench(one_sided=True, **guess) for guess in guesses)]
    for bench in benches if log.failed_strings else ():
        assert log.failed_strings
        if sum(seen.differs for seen in bench.screen(texts)) == log.failed_strings[0]:
            return bench
    return benches[0]


def _try_genai_strings(trials: Trials, through_genai: dict[str, Any]) -> None:
    cases = [Case((text,)) for text in checker_texts(())]
    for adds, skips in ((True, True), (True, False), (False, True)):
        bench = trials.session.bench(**through_genai | {"add_special_tokens": adds, "skip_special_tokens": skips})
        try_cases(
            trials, f"checker genai add_special_tokens={adds} skip_special_tokens={skips}", "checker", bench, cases
        )


def _try_chats(trials: Trials) -> None:
    histories = converter.checker_data("CHAT_HISTORIES") or [[QUESTION]]
    chats = [{"messages": history, "add_generation_prompt": cues} for history in histories for cues in (False, True)]
    try_given_chats(trials, "checker_chats", "checker", [*map(as_case, chats)])


def _try_padding(trials: Trials, through_genai: dict[str, Any], log: CheckerLog) -> None:
    def failed(label: str) -> bool:
        if log.cases:
            return any(case.startswith(label) for case in log.cases)
        # The checker converts for itself, so its own mistake is not what went wrong with an export.
        return not (trials.session.saved and "max_length" in label)

    batch, pairs = converter.checker_data("PADDING_BATCH"), converter.checker_data("PAIR_INPUTS")
    if not batch:
        trials.ledger.skip("checker padding", "this release's checker has no such step")
        return
    for label, changes in _PADDING_CASES.items():
        if failed(label):
            bench = trials.session.bench(**through_genai | {"batch": True} | changes)
            try_cases(trials, f"checker {label}", "checker", bench, [Case(tuple(batch))])
    if failed("pair"):
        bench = trials.session.bench(**through_genai | {"pair": True})
        try_cases(trials, "checker pairs", "checker", bench, [Case(tuple(pair)) for pair in pairs or ()])
