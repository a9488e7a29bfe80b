"""Mends the chat template. The new one must mean what the old one does in Jinja, and be no worse in GenAI
or in the Model Server, whichever of them is asked for."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..bench.chat import ChatBench
from ..bench.saved import stored_settings
from ..bench.server import ServerChatBench
from ..bench.session import Session
from ..blame.chats import experiments_on
from ..blame.kinds import ServerConstruct, TemplateConstruct
from ..blame.server import server_experiments
from ..engine.ops import Failure
from ..engine.server_calls import TOOL_TEMPLATE_FILE
from ..exports import TEMPLATE_FILE, Export
from ..original.loading import model_folder
from ..records import CalledWith, Case
from ..records.auditing import BadRows
from ..search.chats import IN_THE_SERVER, chat_benches, extras_of, suite_for, why_no_chats
from ..search.spooled import read_spool
from ..search.trials import SEARCH_SHARE
from ..support.channel import Budget, progress
from ..templates.marks import marks_in, with_marks_of
from ..templates.mended import is_mended, is_mended_for_the_server, mark_of
from ..templates.requests import NOT_IN_XML, SAMPLES, Chat, UnreadableTemplate, as_case, chat_in, without
from ..templates.suite import random_chats
from .measuring import Mend
from .writing import Draft

_OWN_FILE_KEPT = f"The export's {TEMPLATE_FILE} may be yours, and was kept. Only the graphs have the mended template."
_RANDOM_CHATS = 60
_MOST_ROUNDS = 3
# So many of the caller's chats that agree are held to, and as many that differ.
_CALLERS_CHATS = 300


@dataclass(frozen=True)
class RewrittenTemplate:
    original: str
    template: str
    # The names of the constructs that were rewritten.
    constructs: list[str]
    # The suite and the caller's chats; and random ones, of which the last chose nothing.
    cases: list[Case]
    random: list[Case]
    # Why it must not be used, if it must not.
    objection: str | None


@dataclass
class TemplateMender:
    given: Session
    budget: Budget
    spool: str | None
    # What the latest draft's notes should say.
    warnings: list[str] = field(default_factory=list)
    # The random chats that the latest new template was measured on. The last search has to try them too.
    tried: list[Case] = field(default_factory=list)
    # The export's own template, if it is not the model's.
    custom: str | None = None

    def mend(self, draft: Draft, written: Session) -> Iterator[Mend]:
        assert written.export
        self.warnings, self.tried = [], []
        self.custom = custom = self._customised(written)
        before = written.on(template=custom)
        made = None if why_no_chats(before) else rewrite_template(before, self.budget, self._callers_chats(before))
        if not made:
            return
        of = f", with these constructs written another way: {', '.join(made.constructs)}" if made.constructs else ""
        who = "GenAI and the Model Server render" if before.server_renders_chats else "GenAI renders"
        did = f"Stored a chat template that {who} as transformers renders the original{of}."
        if made.objection:
            self.warnings.append(f"A rewritten chat template was left out, since {made.objection}.")
            return
        keys = ["chat_template", *draft.settings.keys() & {"simplified_chat_template"}]
        draft = draft.storing(did, **dict.fromkeys(keys, made.template))
        may_replace = _holds_the_original(written.export.templates.get("file"), before.chat_bench(), made)
        if may_replace:
            draft = _keeping_the_original(draft, written.export, made).with_file(TEMPLATE_FILE, made.template, did)
        if before.server_renders_chats and _serves_the_models_tool_template(before, made):
            draft = draft.with_file(TOOL_TEMPLATE_FILE, made.template, did)
        self.tried = [] if custom else made.random
        yield Mend(
            did=did,
            hint="GenAI's template engine must read these constructs as Jinja does. diagnose gives reproducers.",
            draft=draft,
            inputs=[CalledWith({"genai": "chat"}, made.cases + made.random), _in_the_server(before, made)],
            template=custom,
            signatures=[*map(_signature, made.constructs)],
            caution=None if may_replace else _OWN_FILE_KEPT,
        )

    def _customised(self, written: Session) -> str | None:
        """A stored template that is not the model's may be the user's, so it is mended to mean what it means now.
        But if the export's folder is the model, then its files say which template is meant."""
        encoder = written.bench().graphs.encoder
        assert encoder
        stored = encoder.rt_info.get("chat_template")
        is_the_models = stored in stored_settings(written.original, written.setup, stored).get("chat_template", ())
        if is_the_models and stored and is_mended(stored):  # Its owner may have edited it since.
            is_the_models = _means_the_same(written.chat_bench(), stored, [chat for chat, _ in SAMPLES.values()])
        export = self.given.export
        is_one_folder = written.template.source and export and model_folder(self.given.setup) == export.folder
        return None if is_the_models or is_one_folder else stored

    def _callers_chats(self, session: Session) -> list[Chat]:
        benches = chat_benches(session)
        agreeing: list[Chat] = []
        differing: list[Chat] = []
        for rows in read_spool(session, self.spool, BadRows()) if self.spool else ():
            chats = [row.value for row in rows if isinstance(row.value, dict)]
            if not chats or self.budget.spent(SEARCH_SHARE):
                break
            for chat, *results in zip(chats, *(bench.compare(chats) for bench in benches), strict=True):
                group = agreeing if all(each.expected == each.actual for each in results) else differing
                if len(group) < _CALLERS_CHATS:
                    group.append(chat)
        return differing + agreeing


def _signature(construct: str) -> str:
    if construct.startswith("server-"):
        return f"server:{construct.removeprefix('server-')}:{ServerConstruct.code}"
    return f"genai:{construct}:{TemplateConstruct.code}"


def _in_the_server(session: Session, made: RewrittenTemplate) -> CalledWith:
    """Where the server was not asked for, only the chats that it has to go on getting right."""
    server = session.server_bench()
    chats = server.ours(map(chat_in, made.cases + made.random), made.template)
    if not session.server_renders_chats:
        chats = [chat for chat, expected, actual in server.compare(chats) if expected == actual]
    return CalledWith(IN_THE_SERVER, [*map(as_case, chats)])


def _serves_the_models_tool_template(session: Session, made: RewrittenTemplate) -> bool:
    """The server prefers that one for a chat with tools. The new template chooses for itself, so it can stand there."""
    used = session.server_bench().used_for({"tools": True})
    is_its_own = used and used[0] in (TOOL_TEMPLATE_FILE, "tokenizer_config.json")
    return bool(used and is_its_own and _holds_the_original(used[1], session.chat_bench(), made))


def _holds_the_original(in_file: str | None, bench: ChatBench, made: RewrittenTemplate) -> bool:
    """Whether the export's template file, if there is one, means what the new template does."""
    if in_file is None:
        return True
    source = bench.model.source
    assert source
    if in_file.startswith(mark_of(source)):
        return _means_the_same(bench, in_file, [*map(chat_in, made.cases + made.random)])
    originals = source.values() if isinstance(source, dict) else [source]
    return in_file.splitlines() in [each.splitlines() for each in originals]


def _keeping_the_original(draft: Draft, export: Export, made: RewrittenTemplate) -> Draft:
    """The file that is replaced, byte for byte, under a name that holds nothing else."""
    file = export.own(TEMPLATE_FILE)
    original = file.read_bytes().decode() if file else made.original
    for number in itertools.count(1):
        name = "chat_template.original.jinja" if number == 1 else f"chat_template.original-{number}.jinja"
        taken = export.own(name)
        if not taken:
            return draft.with_file(name, original, "The chat template before it was rewritten.")
        if taken.read_bytes() == original.encode():
            break
    return draft


def rewrite_template(session: Session, budget: Budget, given: Sequence[Chat]) -> RewrittenTemplate | None:
    """None if every chat is rendered rightly as it is."""
    bench = session.chat_bench()
    ordinary, unusual = suite_for(session, bench)
    chats = [*ordinary, *given, *unusual]
    observed = bench.observe([*map(as_case, chats)])
    if session.server_renders_chats:
        server = session.server_bench()
        observed += server.observe([*map(as_case, server.ours(chats))])
    if not any(seen.differs for seen in observed):
        return None
    progress("Mending the chat template")
    try:
        return _rewrite(session, budget, bench, chats)
    except UnreadableTemplate:  # Its faults then remain, and are reported.
        return None


def _rewrite(session: Session, budget: Budget, bench: ChatBench, chats: list[Chat]) -> RewrittenTemplate:
    from ..templates.mending import as_one, edits_for  # It needs jinja2.

    assert bench.model.source
    original, extras, lacking = as_one(bench.model.source), extras_of(session), bench.model.lacking
    experiments = experiments_on(session, bench, original)
    # The narrow rules are applied wherever they match, for the sake of the chats that nobody tried.
    edits, fresh = experiments.narrow, random_chats(lacking, extras, 0, _RANDOM_CHATS)
    given, server = len(chats), session.server_bench()
    # These also have the shapes that the template does not take.
    of_any_shape = random_chats((), extras, _MOST_ROUNDS + 1, _RANDOM_CHATS)
    # What an earlier repair did for the server is done again, whatever is asked for now.
    earlier = session.export.templates.values() if session.export else ()
    if session.server_renders_chats or any(map(is_mended_for_the_server, earlier)):
        served = server.ours(chats + fresh + of_any_shape, original)
        edits = server_experiments(session, server, original).edits_for(served, [*map(bench.prompt, served)]) + edits
    for seed in range(1, _MOST_ROUNDS + 1):
        chats, fresh = chats + fresh, random_chats(lacking, extras, seed, _RANDOM_CHATS)
        prompts = [(less, bench.prompt(less)) for less in (without(chat, lacking) for chat in chats)]
        edits = edits_for(experiments, [(chat, text) for chat, text in prompts if isinstance(text, str)], edits)
        results = zip(map(bench.prompt, fresh), bench.genai(fresh, experiments.source(edits)), strict=True)
        if budget.spent(0.6) or all(isinstance(expected, Failure) or expected == ours for expected, ours in results):
            break
    constructs = experiments.names(edits)
    listed = textwrap.fill(f"It renders the same text. Rewritten: {', '.join(constructs) or 'nothing'}. #}}", 116)
    body = with_marks_of(_analysed(bench), experiments.source(edits, is_final=True))
    template = f"{mark_of(bench.model.source)}\n{listed}\n{body}"
    cases = [*map(as_case, chats + fresh)]
    objection = _objection(bench, server, original, template, chats + fresh + of_any_shape)
    return RewrittenTemplate(original, template, constructs, cases[:given], cases[given:], objection)


def _means_the_same(bench: ChatBench, template: str, chats: list[Chat]) -> bool:
    """Whether transformers renders and refuses these chats with it as it does with the model's template."""
    for chat in chats:
        before, after = bench.prompt(chat), bench.prompt(chat, template)
        if before != after and not (isinstance(before, Failure) and isinstance(after, Failure)):
            return False
    return True


def _analysed(bench: ChatBench) -> str:
    """The template in which the Model Server looks for the marks of its parsers."""
    return bench.model.chosen_for({}) or ""


def _objection(
    bench: ChatBench, server: ServerChatBench, original: str, template: str, chats: list[Chat]
) -> str | None:
    if NOT_IN_XML.search(template):
        return "it needs a control character that a graph's XML cannot hold"
    if not _means_the_same(bench, template, chats):
        return "transformers renders it otherwise than the original"
    if marks_in(template) != marks_in(_analysed(bench)):
        return "the Model Server might pick another tool or reasoning parser for it"
    # Whether it gets worse where it was right is measured with the folder.
    for before, after in zip(server.genai(chats, original), server.genai(chats, template), strict=True):
        if isinstance(before, str) and isinstance(after, Failure):
            return "the Model Server's Jinja raises on it, where it rendered the original"
    refused = []
    for chat in chats:
        before = bench.prompt(chat)
        # On purpose, that is; and GenAI fills in for some shapes before the template can refuse them.
        is_refusal = isinstance(before, Failure) and before.message.startswith("TemplateError")
        refused += [chat] if is_refusal and without(chat, bench.model.lacking) == chat else []
    for before, after in zip(bench.genai(refused), bench.genai(refused, template), strict=True):
        if isinstance(before, Failure) and isinstance(after, str):
            return "GenAI would render a chat that the original refuses"
    return None
