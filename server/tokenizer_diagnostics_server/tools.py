"""The tools as both doors see them, derived from the Python functions."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

import tokenizer_diagnostics as api
from tokenizer_diagnostics.request import SHARED, Request, validate
from tokenizer_diagnostics.results.report import Result

_ALWAYS_SAID = {"workspace": "Always pass it.", "trust_remote_code": "Only if the user says so."}


@dataclass
class Tool:
    function: Callable[..., Result]
    title: str
    # When its command exits 0, 1 and 2.
    exits: tuple[str, str, str] = ("the sides match", "they differ", "no verdict, or an error")

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return "\n\n".join(" ".join(part.split()) for part in (self.function.__doc__ or "").split("\n\n"))

    @property
    def result(self) -> type[Result]:
        return get_type_hints(self.function)["return"]

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """An argument that `Request` has is defined there; any other, by its annotation."""
        fields: dict[str, Any] = {}
        for parameter in inspect.signature(self.function).parameters.values():
            required = parameter.default is parameter.empty
            for name in SHARED if parameter.kind is parameter.VAR_KEYWORD else [parameter.name]:
                field = Request.model_fields.get(name)
                if not field:
                    fields[name] = (parameter.annotation, ... if required else parameter.default)
                elif field.is_required() and not required:
                    fields[name] = (str | None, type(field)(default=None, description=field.description))
                else:
                    fields[name] = (field.annotation, field)
        return create_model(f"{self.name}_arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def input_schema(self) -> dict[str, Any]:
        """Flat: several clients mishandle `anyOf` and `$ref`."""
        schema = self.arguments.model_json_schema()
        for definition in schema["properties"].values():
            definition.update(definition.pop("anyOf", [{}])[0])
            definition.pop("title", None)
            if definition.get("default", ...) is None:
                del definition["default"]
        del schema["title"]
        return schema

    def brief_schema(self) -> dict[str, Any]:
        """For a model, which pays for each character. Limits are still enforced; diagnose describes what is shared."""
        schema, described = self.input_schema(), TOOLS["diagnose"].input_schema()["properties"]
        for name, definition in schema["properties"].items():
            brief = schema["properties"][name] = _type_of(definition)
            if name in _ALWAYS_SAID and self.name != "diagnose":
                brief["description"] = _ALWAYS_SAID[name]
            elif self.name == "diagnose" or definition["description"] != described.get(name, {}).get("description"):
                brief["description"] = definition["description"]
                brief |= {"default": definition["default"]} if definition.get("default") else {}
        return schema

    def call(self, arguments: Mapping[str, Any]) -> Result:
        checked = validate(self.arguments, arguments)
        return self.function(**{name: getattr(checked, name) for name in checked.model_fields_set})


def _type_of(definition: dict[str, Any]) -> dict[str, Any]:
    kept = {key: definition[key] for key in ("type", "enum") if key in definition}
    return kept | ({"items": _type_of(definition["items"])} if "items" in definition else {})


TOOLS = {
    tool.name: tool
    for tool in (
        Tool(
            api.discover_venv,
            "Find the environment",
            ("one can convert or run graphs", "never", "none can, or an error"),
        ),
        Tool(api.diagnose, "Diagnose a tokenizer"),
        Tool(api.check_normalization, "Compare the normalizers"),
        Tool(
            api.inspect_maps, "Inspect the converter's maps", ("every step is supported", "a type is not", "an error")
        ),
        Tool(
            api.generate_reproducer,
            "Write a reproducer",
            ("the script finds no mismatch", "it shows one", "it could not compare, or an error"),
        ),
        Tool(api.trace, "Trace one text"),
        Tool(api.verify_fix, "Verify a fix", ("fixed", "improved, unchanged or regressed", "incomplete, or an error")),
        Tool(
            api.audit,
            "Audit an export on your data",
            (
                "the gate passes, even if accepted rows differ",
                "it fails",
                "it did not finish and had not yet failed, or an error",
            ),
        ),
        Tool(
            api.repair,
            "Write an export that agrees",
            ("the new export agrees", "it does not, though it may be better", "not all could be checked, or an error"),
        ),
        Tool(
            api.survey,
            "Survey many models",
            (
                "no cause, or with a base no new one",
                "there is one",
                "models are left, too many gave no diagnosis, or an error",
            ),
        ),
    )
}
