"""The checks that need no original: whether an export loads, chats, stops and streams."""

from __future__ import annotations

from ..blame.folder import blame_folder, stops_genai
from ..blame.tracer import Tracer
from ..engine.genai_calls import plain_ids
from ..engine.ops import Failure
from ..records import Case, Plan
from ..runtimes.genai import call_genai
from ..support.sampling import spread
from . import pipelines
from .chats import try_chats, try_given_chats
from .checks import CALLER_CHATS
from .corpus import INDENTED_CODE, sentences
from .plan import try_the_folder
from .trials import Trials, passable
from .variants import GENAI_STREAMER

_MOST_STREAMED = 24
_LONGEST_TEXT = 2000


def search_without_original(trials: Trials, plan: Plan) -> None:
    session = trials.session
    try_the_folder(trials, plan)
    trials.ledger.skip("ids", "there is no original to compare them with")
    if plan.chats:
        try_given_chats(trials, CALLER_CHATS, "caller", [Case((text,)) for text in plan.chats])
    try_chats(trials)
    graphs = session.bench().graphs
    if not graphs.decoder or not session.intent.decodes or stops_genai(blame_folder(Tracer(session, session.bench()))):
        return
    theirs = [passable(text)[:_LONGEST_TEXT] for text in (plan.texts or ())[:_MOST_STREAMED]]
    rows = call_genai(graphs, plain_ids, [*theirs, INDENTED_CODE, *spread(sentences(), _MOST_STREAMED)])
    cases = [] if isinstance(rows, Failure) else [Case(ids=tuple(row)) for row in rows if row]
    if session.genai.takes("TextStreamer"):
        trials.cases(GENAI_STREAMER.check, "ordinary", session.bench(**GENAI_STREAMER.changes(session)), cases)
    if session.intent.task == "generate" and pipelines.runs(session):
        trials.cases(pipelines.pipeline_check(session), "ordinary", session.pipeline_bench(), cases)
