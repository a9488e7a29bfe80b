"""Gives the model's real pipeline what its users would. It has the last word on an export with a model."""

from __future__ import annotations

from collections.abc import Sequence

from ..bench.pipeline import WITH_AN_IMAGE
from ..bench.session import Session
from ..blame.folder import blame_folder, stops_genai
from ..blame.pipelines import passage_at_the_limit, starting_failure, why_no_pipeline
from ..blame.tracer import Tracer
from ..engine.chat_calls import parts_of
from ..engine.ops import Failure
from ..records import CalledWith, Case, FoundIn, Plan
from ..support.sampling import spread
from ..templates.requests import Chat, as_case, chat_in
from .calling import sample
from .chats import suite_for, why_no_chats
from .checks import CALLER_CHATS, CALLER_PAIRS, CALLER_TEXTS, KnownCheck
from .corpus import INDENTED_CODE
from .ledger import Cause
from .trials import Trials

_MOST_TEXTS, _MOST_CHATS, _MOST_STREAMED = 24, 12, 4
_LONGEST_STREAM = 48
# In bytes. The first is for a text encoder whose files name no limit.
_SHORT_PROMPT, _LONGEST_HINT = 64, 200


def runs(session: Session) -> bool:
    if not session.intent.pipeline or not session.saved:
        return False
    return not stops_genai(blame_folder(Tracer(session, session.bench()))) and not why_no_pipeline(session)


def pipeline_check(session: Session) -> KnownCheck:
    return KnownCheck(session.intent.pipeline or "", is_standard=True)


def _is_ready(trials: Trials) -> bool:
    session, ledger, check = trials.session, trials.ledger, pipeline_check(trials.session)
    if runs(session):
        return trials.has_time_for(check)
    if session.intent.pipeline and session.saved and not ledger.has(check):
        failure = starting_failure(session)
        # A refusal may be of our stand-in. A crash that nothing explains is no reason to go without the pipeline.
        if failure and failure.symptom != "exception":
            ledger.open(check, "ordinary", 1).stopped_by = "crashes"
        else:
            ledger.skip(check, why_no_pipeline(session) or "GenAI cannot load the export")
    return False


def _try(trials: Trials, what: str, found_in: FoundIn, cases: Sequence[Case], **changes: bool) -> None:
    session = trials.session
    name = " ".join(filter(None, [session.intent.pipeline, what, "on SDPA" if changes.get("other_back_end") else ""]))
    if cases:
        check = KnownCheck(name, is_standard=found_in != "caller")
        trials.cases(check, found_in, session.pipeline_bench(**changes), list(dict.fromkeys(cases)))


def try_given_in_pipeline(trials: Trials, plan: Plan) -> None:
    """Those of the caller's inputs that this pipeline takes. One that already differs has its cause."""
    session, ledger = trials.session, trials.ledger
    if not plan.has_inputs or not _is_ready(trials):
        return

    def passed(check: KnownCheck) -> list[Case]:
        return [case for tally in ledger.tallies if tally.check == check for case in tally.passed]

    if session.intent.task == "rerank":
        _try(trials, "on your pairs", "caller", passed(CALLER_PAIRS), pair=True)
    elif ledger.has(CALLER_TEXTS):
        agreed = set(ledger.passed_texts(session.options, ["caller"], decodes=session.intent.decodes))
        texts = [text for text in plan.texts or () if text in agreed and text.strip()]
        _try(trials, "on your texts", "caller", [Case((text,)) for text in texts])
        _try(trials, "streaming your texts", "caller", _as_said(session, texts))
    if session.intent.task == "generate":
        chats = [case for case in passed(CALLER_CHATS) if parts_of(chat_in(case))[2]]
        _try(trials, "on your chats", "caller", chats, chat=True)


def try_pipeline(trials: Trials, deep: bool = False) -> None:
    """On our own inputs, of those that agree without it."""
    session = trials.session
    if trials.ledger.has(pipeline_check(session)) or not _is_ready(trials):
        return
    task = session.intent.task
    texts = [text.strip() for text in sample(trials, _MOST_TEXTS) if _fits(session, text)] or ["a"]
    at_the_limit = list(filter(None, [passage_at_the_limit(session)]))
    if task == "rerank":
        pairs = [Case(pair) for pair in zip(texts, texts[::-1], strict=True)]
        _try(trials, "", "ordinary", pairs + at_the_limit, pair=True)
        return
    singles = [Case((text,)) for text in texts]
    _try(trials, "", "ordinary", singles + at_the_limit)
    if task == "embed" and not session.original.lacks_padding:
        _try(trials, "in batches", "ordinary", [Case(tuple(texts))], batch=True)
    _try(trials, "streaming", "ordinary", _as_said(session, [INDENTED_CODE, *texts]))
    if task == "generate":
        _try_chats(trials, other_back_end=False)
    if task == "generate" and deep:
        _try(trials, "", "ordinary", singles, other_back_end=True)
        _try_chats(trials, other_back_end=True)
        if session.intent.pipeline == "LLMPipeline" and not session.original.lacks_padding and len(texts) > 1:
            _try(trials, "in batches", "ordinary", [Case(tuple(texts))], batch=True, other_back_end=True)


def _fits(session: Session, text: str) -> bool:
    """Every sound export of CLIP loses the end of a prompt that is too long, and Whisper takes only a short hint."""
    if session.intent.task not in ("condition", "transcribe"):
        return True
    has_no_token = not any(token in text for token in session.original.tokenizer.get_added_vocab())
    limit = session.intent.max_length or (_SHORT_PROMPT if session.intent.task == "condition" else _LONGEST_HINT)
    return has_no_token and len(text.encode()) < min(limit, _LONGEST_HINT) - 2


def _as_said(session: Session, texts: Sequence[str]) -> list[Case]:
    """The ids of these texts, as the model would say them. It stops at an added token, or cuts at a character."""
    if session.intent.task not in ("generate", "transcribe") or not session.bench().graphs.decoder:
        return []
    bare = session.options.changed({"add_special_tokens": False, "truncation": False, "use_max_padding": False})
    added = session.original.tokenizer.added_tokens_decoder.keys()
    rows = [each["input_ids"][0] for each in session.original.encode_each(texts, bare) if not isinstance(each, Failure)]
    whole = [row for row in rows if 0 < len(row) <= _LONGEST_STREAM and added.isdisjoint(row)]
    return [Case(ids=tuple(row)) for row in whole[:1] + spread(whole[1:], _MOST_STREAMED)]


def _try_chats(trials: Trials, other_back_end: bool) -> None:
    session = trials.session
    if why_no_chats(session):
        return
    bench = session.chat_bench()
    chats = [chat for chat in suite_for(session, bench)[0] if _every_sound_export_takes(session, chat, other_back_end)]
    agreed = [seen.case for seen in bench.observe([*map(as_case, chats)]) if seen.passes]
    _try(trials, "on chats", "ordinary", spread(agreed, _MOST_CHATS), chat=True, other_back_end=other_back_end)
    if session.intent.pipeline == "VLMPipeline":
        _try(trials, "with an image", "ordinary", [as_case(WITH_AN_IMAGE)], chat=True, other_back_end=other_back_end)


def _every_sound_export_takes(session: Session, chat: Chat, other_back_end: bool) -> bool:
    """VLMPipeline takes only plain content, and SDPA no history that ends in a tool's result."""
    messages = chat["messages"]
    if session.intent.pipeline == "VLMPipeline" and not all(isinstance(each.get("content"), str) for each in messages):
        return False
    if messages[-1]["role"] == "tool":
        bench = session.pipeline_bench(other_back_end=other_back_end)
        return bench.pipeline.call(bench.graphs, bench.options, [("is_paged",)]) == [True]
    return bool(parts_of(chat)[2])


def at_risk_in_pipeline(session: Session) -> list[CalledWith]:
    """What only the pipeline shows of a template: it expands an image, and may edit the template's text to suit."""
    if session.intent.pipeline != "VLMPipeline" or not runs(session):
        return []
    return [
        CalledWith(session.pipeline_bench(chat=True).options.changes_from(session.options), [as_case(WITH_AN_IMAGE)])
    ]


def agrees_in_pipeline(session: Session, cause: Cause) -> bool:
    """VLMPipeline patches some templates, which then work though the bare tokenizer raises on them."""
    options = cause.shown.options
    if session.intent.pipeline != "VLMPipeline" or not options.chat or options.runtime != "genai" or not runs(session):
        return False
    taken = [case for case in cause.cases if _every_sound_export_takes(session, chat_in(case), other_back_end=False)]
    is_whole = taken and (cause.found_in != "caller" or len(taken) == len(cause.cases))
    return bool(is_whole) and all(seen.passes for seen in session.pipeline_bench(chat=True).observe(taken))
