"""The whole diagnosis: convert, search, choose the causes that answer the question, and word them."""

from __future__ import annotations

from ..bench.session import Session
from ..blame.tracer import Tracer
from ..environment.reproducing import NOT_REPRODUCED
from ..findings import conclude
from ..findings.chats import fill_in_notes, first_lines, own_template_note
from ..findings.error import Explained, explain_error, failures_to_run
from ..findings.remarks import remarks, standing_notes
from ..findings.reported import why_not_a_match, why_not_reproduced
from ..findings.selection import deciding_inputs, excuses_for, foremost, is_asked_about, ranked
from ..fixing.mapping import map_steps
from ..fixing.normalization import count_chain_differences
from ..original import loading
from ..records import CalledWith, Case, Diagnosis, Finding, Note, Plan, Replay
from ..records.jobs import Diagnose
from ..records.verdict import verdict
from ..search.checks import CALLER_CHATS, CALLERS_OWN, CHATS, REAL_TEXT
from ..search.plan import required_checks, search
from ..search.starting import checker_texts, corpus_texts
from ..search.trials import Trials
from ..search.without_original import search_without_original
from ..support.channel import Budget
from ..support.wording import count, quote


def run(session: Session, budget: Budget, job: Diagnose) -> Diagnosis:
    plan, bench, trials = job.plan, session.bench(), Trials(session, budget)
    for graph in bench.graphs.each():
        graph.prepare()
    standing_notes(session)  # They need no graph, so they are made while the engine gets ready.
    is_compared = not session.original.is_a_sketch
    (search if is_compared else search_without_original)(trials, plan)

    ledger, whose = trials.ledger, deciding_inputs(session, plan)
    error = explain_error(trials, plan.error) if plan.error else Explained()
    causes, excuses = ranked(plan, ledger.causes.values()), excuses_for(trials, plan, error.keys)
    excused = {key for excuse in excuses for key in excuse.covers}
    chosen = foremost([cause for cause in causes if cause.fault.key not in excused])
    of_programs = error.findings or failures_to_run(trials)
    keys = {cause.fault.key for cause in chosen} | error.keys | {each.cause for each in of_programs}
    causes.sort(key=lambda cause: (cause.fault.key not in error.keys, cause.fault.key not in keys))
    found = conclude(trials, causes, advise=chosen)
    account = ledger.account([each.as_difference() for each in of_programs + found], whose)
    if not is_compared:
        account.gaps.insert(0, _no_original(session).text)

    reproduced = any(is_asked_about(plan, ledger.causes[each.cause]) for each in found if each.cause in keys)
    not_reproduced = why_not_reproduced(session, plan, ledger, reproduced) if plan.reports_a_failure else None
    if not_reproduced and (doubt := why_not_a_match(plan, ledger)):
        account.gaps.append(doubt)
    if plan.error and not error.is_reproduced:
        not_reproduced = NOT_REPRODUCED
        account.gaps.append("The error has no explanation.")
    asked = [tally for tally in ledger.tallies if tally.check in CALLERS_OWN] or ledger.tallies
    result = Diagnosis(
        session.options,
        verdict(account, required_checks(session, plan), excuses),
        checked=ledger.checks(),
        mapping=[] if session.saved else map_steps(Tracer(session, bench)),
        loading=loading.describe(session.setup, session.original, bench.graphs.provenance.path)
        if is_compared
        else None,
        failures=[(list(keys), failed) for keys, failed in ledger.failures(whose).items()],
        compared=sum(tally.compared for tally in asked),
        real_text_ran=any(tally.check == REAL_TEXT and not tally.as_check().not_run for tally in ledger.tallies),
        not_reproduced_because=not_reproduced,
        replay=_replay(trials, plan, found),
    )
    # Shrinking drops a cause that does not recur. What was behind it then comes forward.
    shown = keys.intersection(result.verdict.standing) or set(result.verdict.standing)
    result.findings = [each for each in of_programs + found if each.cause in shown]
    result.other_findings = [each for each in found if each.cause not in shown]
    if plan.reports_a_failure or plan.error:
        result.reported_failure = "not_reproduced" if not_reproduced else "reproduced"
    if bench.graphs.encoder and not session.saved:
        texts = plan.texts or checker_texts(plan.categories) or corpus_texts(bench, ())
        result.normalizer_differences = count_chain_differences(Tracer(session, bench), texts)
    _add_notes(trials, plan, result)
    return result


def _add_notes(trials: Trials, plan: Plan, result: Diagnosis) -> None:
    session, ledger = trials.session, trials.ledger
    has_chats = ledger.has(CHATS, CALLER_CHATS)
    result.first_lines = [*own_template_note(session), *(first_lines(session, plan) if has_chats else ())]
    result.notes = [*(fill_in_notes(session) if has_chats else ()), *remarks(trials, plan, result)]
    if session.original.is_a_sketch and (result.findings or result.not_reproduced_because):
        result.notes.append(_no_original(session))
    if cut_short := sum(not cause.smallest.minimal for cause in ledger.causes.values() if cause.smallest):
        result.notes.append(
            Note.info(f"Shrinking stopped early for {count(cut_short, 'finding')}; a smaller input may exist.")
        )


def _no_original(session: Session) -> Note:
    assert session.export
    name = session.export.settings.get("config.json", {}).get("_name_or_path")
    hint = f" (config.json names {quote(name)})" if name and isinstance(name, str) else ""
    return Note.grave(
        "The export has none of the original tokenizer's files, so its ids and decoded text were not compared with "
        f"anything. To compare them, pass the model that it was made from{hint} as model_id, and this as `exported`."
    )


def _replay(trials: Trials, plan: Plan, findings: list[Finding]) -> Replay:
    """The inputs that a later search would not make again by itself."""
    plain, replay = trials.session.options, Replay()
    for tally in trials.ledger.tallies:
        if not tally.options or not tally.passed or (tally.options == plain and tally.found_in == "crafted"):
            continue
        if tally.check.is_standard:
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
