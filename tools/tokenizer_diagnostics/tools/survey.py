import heapq
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tokenizer_probe.records import Harm, Location, Source, Stage, Target
from tokenizer_probe.records.verdict import EXIT_CODES, Account, Difference, Excuse, Verdict, verdict

from ..calls.call import ConverterCall
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..request import SHARED, Name
from ..results.advice import Step, advice_fields
from ..results.report import Excused, Result
from ..surveying import page
from ..surveying.causes import GroupedCause, causes_of, path_ends
from ..surveying.entries import MOST_MODELS, read_entries
from ..surveying.places import place_for
from ..surveying.running import Survey
from ..surveying.store import DIAGNOSED, Change, ModelRecord, ModelStatus, Store, write_text
from ..surveying.summary import converters_line, headline, impact_of, summary

_MOST_JOBS = 1024
_UNDIAGNOSED = "models that gave no diagnosis"


class SurveyedModel(BaseModel):
    model_id: str
    status: ModelStatus = Field(description="As in a report; or `error`, or `pending` if it is still to do.")
    reason: str | None = Field(description="Why it has no full result.")
    same_as: str | None = Field(description="The model with an identical tokenizer whose diagnosis it shares.")
    report: str | None = Field(description="Its saved report, for handoff and verify_fix.")


class SurveyCause(BaseModel):
    title: str
    signature: str
    models: list[str]
    change: Change | None
    original_changed: bool = Field(description="Whether it was the original's result that changed.")
    stage: Stage
    location: Location
    harm: Harm
    impact: str
    source: Source | None


class SurveyResult(Result):
    description: str
    complete: bool = Field(description="False if models are still to do. The same call then goes on with them.")
    compared: bool = Field(description="Whether there was a base converter.")
    causes: list[SurveyCause]
    models: list[SurveyedModel]
    summary: str
    page: str
    excused: Excused = {}
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        return EXIT_CODES[_verdict(self).outcome]


def _verdict(survey: SurveyResult) -> Verdict:
    """With a base, only what is new fails it."""
    diagnosed = [model for model in survey.models if model.status in DIAGNOSED]
    gaps = [] if survey.complete else ["Models are left."]
    differences = []
    for cause in survey.causes:
        is_uncompared = survey.compared and cause.change is None
        differences.append(Difference(cause.signature, len(cause.models), "doubt" if is_uncompared else "fault"))
    if survey.compared:
        gaps += [model.reason for model in diagnosed if model.reason]
        old = [each.signature for each in survey.causes if each.change in ("fixed", "remaining")]
        excuses = [Excuse("on_the_base", old)]
    else:
        differences += [Difference(model.model_id) for model in diagnosed if model.status == "diverges"]
        # Each of these models' own verdicts has excused it.
        failing = {model.model_id for model in diagnosed if model.status != "match"}
        passing = {model.model_id for model in diagnosed} - failing
        aside = [each.signature for each in survey.causes if passing.issuperset(each.models)]
        excuses = [Excuse("other_inputs", aside)]

    # A new cause is one whatever else went wrong. Other causes may come of whatever stopped so many models.
    has_a_new_cause = any(cause.change == "new" for cause in survey.causes)
    undiagnosed = sum(model.status in ("error", "inconclusive") for model in survey.models)
    if undiagnosed:
        differences.append(Difference(_UNDIAGNOSED, undiagnosed, "doubt" if has_a_new_cause else "void"))
    if undiagnosed <= max(1, len(survey.models) / 10):
        excuses.append(Excuse("few_undiagnosed", [_UNDIAGNOSED]))
    return verdict(Account({model.model_id for model in diagnosed}, differences, gaps), (), excuses)


def survey(
    models: Annotated[Sequence[Name], Field(max_length=MOST_MODELS, description="Hub ids, folders or files.")] = (),
    *,
    output: Annotated[Name, Field(description="The folder for the reports, summary.md and index.html.")],
    models_file: Annotated[Name | None, Field(description="One model to a line, with its flags after it.")] = None,
    base_venv: Annotated[Name | None, Field(description="The environment of a converter to compare with.")] = None,
    jobs: Annotated[
        int | None, Field(ge=1, le=_MOST_JOBS, description="Models at once. By default, one a core.")
    ] = None,
    scheduler: Annotated[Name | None, Field(description="The address of a Dask scheduler to run on.")] = None,
    runtime: Target = "genai",
    **shared: Any,
) -> SurveyResult:
    """Diagnose many models and group the faults by cause; with `base_venv`, say which are new, fixed or remaining.

    Use this before a release. If `complete` is false, the same call goes on from there.
    """
    if isinstance(models, (str, Path)):
        raise DiagnosisError("models is a list. Pass the one model inside a list.")
    if jobs is not None and not 1 <= jobs <= _MOST_JOBS:
        raise DiagnosisError(f"jobs must be from 1 to {_MOST_JOBS}. Correct it, or leave it out.")
    call = ConverterCall({**shared, "model_id": "survey", "runtime": runtime})
    deadline, workspace = time.monotonic() + call.seconds, call.workspace
    arguments = call.request.model_dump(include={*SHARED, "runtime"} - {"time_budget"}, exclude_defaults=True)
    file = locate(str(models_file), workspace) if models_file else None
    entries = read_entries([str(model) for model in models], file, arguments)
    base = str(locate(str(base_venv), workspace)) if base_venv else None
    with place_for(jobs, scheduler, deadline) as place:
        run = Survey(entries, Store(locate(str(output), workspace)), place, base, deadline)
        try:
            run.run()
        finally:
            result = _publish(run) if run.head else None
    assert result
    return result


def _records(run: Survey) -> Iterator[ModelRecord]:
    ends = path_ends(entry.model_id for entry in run.entries)
    for entry in run.entries:
        record = run.store.read(entry) if entry.file_name in run.current else None
        record = record or ModelRecord(model_id=entry.model_id, flags=entry.flags, is_local=False, status="pending")
        record.path_end = ends.get(entry.model_id)
        yield record


def _publish(run: Survey) -> SurveyResult:
    """Records are read one at a time, and only what the summary and the page show is kept."""
    store, compared = run.store, run.base is not None
    causes = causes_of(_records(run))
    rows = [record.model_copy(update={"sightings": [], "groups": {}}) for record in _records(run)]
    write_text(store.summary, summary(rows, causes, run.head, run.base))

    def failing_text(record: ModelRecord) -> tuple[bool, int]:
        return any(each.change == "new" for each in record.sightings), sum(
            each.failed for each in record.groups.values()
        )

    shown = heapq.nlargest(page.MOST_MODELS, (each for each in _records(run) if each.sightings), key=failing_text)
    left_out = len({model[:2] for cause in causes for model in cause.models}) - len(shown)
    description = headline(rows, causes, compared)
    write_text(
        store.page, page.page(shown, causes, [description, converters_line(run.head, run.base)], max(left_out, 0))
    )

    complete = all(row.status != "pending" for row in rows)
    models = []
    for entry, row in zip(run.entries, rows, strict=True):
        report = str(store.report_path(entry)) if row.status not in ("error", "pending") else None
        models.append(
            SurveyedModel(
                model_id=row.model_id, status=row.status, reason=row.reason, same_as=row.same_as, report=report
            )
        )
    result = SurveyResult(
        description=description,
        complete=complete,
        compared=compared,
        causes=list(map(_survey_cause, causes)),
        models=models,
        summary=str(store.summary),
        page=str(store.page),
        next_step="",
    )
    decided = _verdict(result)
    next_step = "Read summary.md. To fix a cause, hand the report of one of its models to whoever fixes the converter."
    if not complete:
        next_step = "Time ran out. Run it again with the same arguments to go on, or raise `time_budget`."
    elif _UNDIAGNOSED in decided.standing:
        next_step = "This is not a pass: too many models gave no diagnosis. Act on each reason, and try again."
    return result.model_copy(update={"excused": decided.excused, **advice_fields(steps=[Step(next_step)])})


def _survey_cause(cause: GroupedCause) -> SurveyCause:
    hit = cause.models if cause.change == "fixed" else cause.models_where("new", "remaining", None)
    return SurveyCause(
        title=cause.finding.title,
        signature=cause.signature,
        models=list(dict.fromkeys(model_id for model_id, _, _ in hit)),
        change=cause.change,
        original_changed=cause.original_changed,
        stage=cause.finding.stage,
        location=cause.finding.location,
        harm=cause.harm,
        impact=impact_of(cause),
        source=cause.finding.source,
    )
