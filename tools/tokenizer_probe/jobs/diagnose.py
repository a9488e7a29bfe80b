"""The whole diagnosis: convert, search, choose the causes that answer the question, and word them."""

from __future__ import annotations

from ..bench.session import Session
from ..blame.tracer import Tracer
from ..findings import conclude
from ..findings.chats import fill_in_notes, first_lines
from ..findings.remarks import remarks, standing_notes
from ..findings.reported import why_not_a_match, why_not_reproduced
from ..findings.selection import answers, deciding_inputs, ranked
from ..fixing.mapping import map_steps
from ..fixing.normalization import count_chain_differences
from ..original import loading
from ..records import CalledWith, Case, Diagnosis, Finding, Plan, Replay
from ..records.jobs import Diagnose
from ..search.chats import CHATS
from ..search.plan import search
from ..search.starting import checker_texts, corpus_texts
from ..search.trials import Trials
from ..search.variants import BATCHES, GRAPH_VARIANTS
from ..support.channel import Budget

_IN_EVERY_RUN = {variant.name for variant in GRAPH_VARIANTS if variant is not BATCHES}


def run(session: Session, budget: Budget, job: Diagnose) -> Diagnosis:
    plan, bench, trials = job.plan, session.bench(), Trials(session, budget)
    for graph in bench.graphs.each():
        graph.prepare()
    standing_notes(session)  # They need no graph, so they are made while the engine gets ready.
    search(trials, plan)

    ledger, whose = trials.ledger, deciding_inputs(plan)
    causes = ranked(plan, ledger.causes.values())
    chosen = answers(plan, causes)
    keys = {cause.fault.key for cause in chosen}
    found = conclude(trials, sorted(causes, key=lambda cause: cause.fault.key not in keys), advise=chosen)
    result = Diagnosis(
        session.options,
        findings=[each for each in found if each.cause in keys],
        other_findings=[each for each in found if each.cause not in keys],
        checked=ledger.checks(),
        mapping=[] if session.export else map_steps(Tracer(session, bench)),
        loading=loading.describe(session.setup, session.original, bench.graphs.provenance.path),
        failures=[(list(keys), count) for keys, count in ledger.failures(whose).items()],
        unfinished=ledger.unfinished(whose),
        replay=_replay(trials, plan, found),
    )
    if plan.reports_a_failure:
        result.not_reproduced_because = why_not_reproduced(session, plan, ledger, bool(result.findings))
        result.reported_failure = "not_reproduced" if result.not_reproduced_because else "reproduced"
    if result.not_reproduced_because and not result.findings:
        result.unfinished = result.unfinished or why_not_a_match(plan, ledger)
    if bench.graphs.encoder and not session.export:
        texts = plan.texts or checker_texts(plan.categories) or corpus_texts(bench, ())
        result.normalizer_differences = count_chain_differences(Tracer(session, bench), texts)
    has_chats = any(tally.name in (CHATS, "caller_chats") for tally in ledger.tallies)
    result.first_lines = [*first_lines(session, plan)] if has_chats else []
    result.notes = [*(fill_in_notes(session, plan) if has_chats else ()), *remarks(trials, plan, result)]
    if cut_short := sum(not cause.smallest.minimal for cause in causes if cause.smallest):
        result.notes.append(f"Shrinking stopped early for {cut_short} finding(s); a smaller input may exist.")
    return result


def _replay(trials: Trials, plan: Plan, findings: list[Finding]) -> Replay:
    """The inputs that a later search would not make again by itself."""
    plain, replay = trials.session.options, Replay()
    for tally in trials.ledger.tallies:
        if not tally.options or not tally.passed or (tally.options == plain and tally.found_in == "crafted"):
            continue
        if tally.name in ("real_text", "rarer_languages", "saved_by_command") or tally.name in _IN_EVERY_RUN:
            continue
        if tally.options == plain and tally.passed[0].texts:
            replay.passed += [case.texts[0] for case in tally.passed]
        else:
            replay.passed_ways.append(CalledWith(tally.options.changes_from(plain), tally.passed))
    replay.passed = list(dict.fromkeys(replay.passed))
    for finding in findings:
        cause = trials.ledger.causes[finding.cause]
        if finding.symptom == "conversion_error":
            replay.failed[finding.cause] = [Case((text,)) for text in plan.texts or ()]
        else:
            # A batch or a pair means nothing under the options of a cause that single texts show.
            is_single = not (cause.shown.options.batch or cause.shown.options.pair)
            replay.failed[finding.cause] = [case for case in cause.cases if len(case.texts) <= 1 or not is_single]
    return replay
