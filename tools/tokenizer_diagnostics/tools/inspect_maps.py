from typing import Any

from pydantic import Field

from tokenizer_probe.records import Source, StepMapping
from tokenizer_probe.records.jobs import Order, ReadMaps
from tokenizer_probe.records.verdict import EXIT_CODES, Account, Difference, verdict

from ..calls.call import Call, ConverterCall
from ..calls.environments import Environment
from ..results.advice import advice_fields
from ..results.report import Result


class MapsResult(Result):
    model_id: str | None
    maps: dict[str, dict[str, Source]] = Field(description="For each of the four maps, each type's handler.")
    model_types: dict[str, Source]
    mapping: list[StepMapping]
    unsupported_types: list[str] = Field(description="The model's types with no handler that are not emulated either.")
    notes: list[str]
    environment: Environment
    omitted: list[str] = []

    def exit_code(self) -> int:
        account = Account(ran=set(self.maps), differences=[Difference(name) for name in self.unsupported_types])
        return EXIT_CODES[verdict(account, required=()).outcome]


def inspect_maps(model_id: str | None = None, **shared: Any) -> MapsResult:
    """List the types that the installed converter handles, with each handler's file and line.

    Use this before adding a handler. With a model, it also shows what became of each step of its tokenizer.json.
    """
    if model_id is not None:
        call = Call({**shared, "model_id": model_id})
        found = call.run(ReadMaps())
        return MapsResult(
            model_id=call.request.model_id, environment=call.environment, **vars(found) | advice_fields(found.notes)
        )
    bare = ConverterCall({**shared, "model_id": "none"})
    found = bare.send(Order(ReadMaps(), None, bare.seconds))
    return MapsResult(model_id=None, environment=bare.environment, **vars(found) | advice_fields(found.notes))
