from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from tokenizer_probe.records import Case, Finding, Note, Stage, StageValues
from tokenizer_probe.records.jobs import Trace
from tokenizer_probe.records.verdict import Account, verdict
from tokenizer_probe.templates.requests import as_case

from ..calls.call import Call
from ..calls.environments import Environment
from ..errors import DiagnosisError
from ..request import Text
from ..results.advice import advice_fields
from ..results.report import STATUSES, Result, Status, exit_code_of

# Enough around the first difference to read, of a text that may have a million characters.
_ITEMS_BEFORE, _MOST_ITEMS = 20, 200


class TraceResult(Result):
    model_id: str
    text: str
    status: Status
    stages: list[StageValues]
    diverges_at: Stage | None = Field(
        description="The stage that causes the difference. Earlier values may differ harmlessly."
    )
    findings: list[Finding]
    notes: list[str]
    environment: Environment
    omitted: list[str] = []

    def exit_code(self) -> int:
        return exit_code_of(self.status)


def trace(
    model_id: str,
    text: Annotated[Text | None, Field(description="The one text to follow.")] = None,
    *,
    exported: str | None = None,
    ids: Sequence[Sequence[int]] = (),
    pairs: Sequence[Sequence[str]] = (),
    chats: Sequence[dict[str, Any]] = (),
    **shared: Any,
) -> TraceResult:
    """Follow one text, pair, chat or row of ids through both sides, with the first difference marked.

    Use this to see a finding's input in full, or to try an idea.
    """
    inputs = {"texts": [] if text is None else [text], "ids": ids, "pairs": pairs, "chats": chats}
    call = Call({**shared, **inputs, "model_id": model_id, "exported": exported})
    request = call.request
    cases = [Case(tuple(texts)) for texts in (request.texts, *request.pairs) if texts]
    cases += [Case(ids=tuple(row)) for row in request.ids]
    cases += map(as_case, request.chats)
    if len(cases) != 1:
        raise DiagnosisError("trace follows one input. Pass `text`, or one of `ids`, `pairs` or `chats`.")
    found = call.run(Trace(cases[0], is_chat=bool(request.chats)))
    for values in found.stages:
        if max(len(values.original or []), len(values.converted or [])) > _MOST_ITEMS:
            start = max(0, (values.first_difference or 0) - _ITEMS_BEFORE)
            values.original, values.converted = (
                side and side[start : start + _MOST_ITEMS] for side in (values.original, values.converted)
            )
            values.first_difference = None if values.first_difference is None else values.first_difference - start
            found.notes.append(Note.info(f"{values.stage} shows {_MOST_ITEMS} items, from item {start}."))
    account = Account({"trace"} if found.was_compared else set(), [each.as_difference() for each in found.findings])
    return TraceResult(
        model_id=call.request.model_id,
        text=text or "",
        status=STATUSES[verdict(account, required=["trace"]).outcome],
        diverges_at=next((finding.stage for finding in found.findings), None),
        environment=call.environment,
        stages=found.stages,
        findings=found.findings,
        **advice_fields(found.notes),
    )
