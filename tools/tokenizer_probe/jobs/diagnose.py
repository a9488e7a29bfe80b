"""The whole diagnosis: convert, search, choose the causes that answer the question, and word them."""

from __future__ import annotations

from ..blame.lab import Lab
from ..channel import Budget
from ..findings import Conclusion, conclude
from ..findings.selection import answers, deciding_audiences, ranked
from ..records import Case, Diagnosis, Plan, Replay, Way
from ..records.jobs import Diagnose
from ..search.plan import search
from ..search.starting import checker_texts, corpus_texts
from ..search.trials import Trials
from ..sides import loading
from ..sides.session import Session
from .mapping import map_steps
from .normalization import count_chain_differences
from .remarks import remarks, standing_notes
from .reported import why_not_a_match, why_not_reproduced


def run(session: Session, budget: Budget, job: Diagnose) -> Diagnosis:
    plan, bench, trials = job.plan, session.bench(), Trials(session, budget)
    for graph in bench.graphs.each():
        graph.prepare()
    standing_notes(session)  # They need no graph, so they are made while the engine gets ready.
    search(trials, plan)

    ledger, audiences = trials.ledger, deciding_audiences(plan)
    causes = ranked(plan, ledger.causes.values())
    chosen = answers(plan, causes)
    keys = {cause.fault.key for cause in chosen}
    conclusions = conclude(trials, sorted(causes, key=lambda cause: cause.fault.key not in keys), advise=chosen)
    result = Diagnosis(
        session.options,
        findings=[each.finding for each in conclusions if each.cause.fault.key in keys],
        other_findings=[each.finding for each in conclusions if each.cause.fault.key not in keys],
        checked=ledger.checks(),
        mapping=[] if session.export else map_steps(Lab(session, bench)),
        loading=loading.describe(session.setup, session.original, bench.graphs.provenance.path),
        failures=[(list(keys), count) for keys, count in ledger.failures(audiences).items()],
        unfinished=ledger.unfinished(audiences),
        replay=_replay(trials, plan, conclusions),
    )
    if plan.reports_a_failure:
        result.not_reproduced_because = why_not_reproduced(session, plan, ledger, bool(result.findings))
        result.reported_failure = "not_reproduced" if result.not_reproduced_because else "reproduced"
    if result.not_reproduced_because and not result.findings:
        result.unfinished = result.unfinished or why_not_a_match(plan, ledger)
    if bench.graphs.encoder and not session.export:
        texts = plan.texts or checker_texts(plan.categories) or corpus_texts(bench, ())
        result.normalizer_differences = count_chain_differences(Lab(session, bench), texts)
    result.notes = remarks(trials, plan, result)
    if cut_short := sum(not each.smallest.minimal for each in conclusions):
        result.notes.append(f"Shrinking stopped early for {cut_short} finding(s); a smaller input may exist.")
    return result


def _replay(trials: Trials, plan: Plan, conclusions: list[Conclusion]) -> Replay:
    """The inputs that a later search would not make again by itself."""
    plain, replay = trials.session.options, Replay()
    for account in trials.ledger.accounts:
        if not account.options or not account.passed or (account.options == plain and account.audience == "crafted"):
            continue
        if account.name in ("real_text", "saved_by_command"):
            continue
        if account.options == plain and account.passed[0].texts:
            replay.passed += [case.texts[0] for case in account.passed]
        else:
            replay.passed_ways.append(Way(account.options.changes_from(plain), account.passed))
    replay.passed = list(dict.fromkeys(replay.passed))
    for each in conclusions:
        if each.finding.symptom == "conversion_error":
            replay.failed[each.finding.cause] = [Case((text,)) for text in plan.texts or ()]
        else:
            # A batch or a pair means nothing under the options of a cause that single texts show.
            is_single = not (each.cause.shown.options.batch or each.cause.shown.options.pair)
            replay.failed[each.finding.cause] = [
                case for case in each.cause.cases if len(case.texts) <= 1 or not is_single
            ]
    return replay
