"""The arguments, defined once. MCP schemas, command-line flags and the tool reference are all made from these."""

import dataclasses
import difflib
import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_type_hints

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from tokenizer_probe.records import OPTION_ARGUMENTS, Category, Depth, Options, Target
from tokenizer_probe.support.wording import clip, visible

from .errors import DiagnosisError

MAX_TEXT_CHARACTERS = 1_000_000
MAX_TEXTS = 2_000_000
MAX_LOG_CHARACTERS = 5_000_000
# It fits the 60 s that MCP clients give a call. The other doors let the work finish.
MCP_TIME_BUDGET = 45.0
LONGEST_TIME_BUDGET = 86_400.0

_CHAT_PARTS: dict[str, tuple[Any, str]] = {
    "messages": (list, "a list of objects"),
    "tools": (list, "a list of objects"),
    "chat_template_kwargs": (dict, "an object"),
    "add_generation_prompt": (bool, "true or false"),
}

Model = TypeVar("Model", bound=BaseModel)


def _one_name(text: str) -> str:
    if "\0" in text:
        raise ValueError("has a NUL character")
    return text


def _as_items(value: Any) -> Any:
    return [f"{token}={index}" for token, index in value.items()] if isinstance(value, dict) else value


def _chat_request(value: Any) -> dict[str, Any]:
    """Keeps what bears on the prompt. A list stands for the messages alone, and a string for the JSON in it."""
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, allow_nan=False)
        value = json.loads(text.removeprefix("\ufeff"))
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"is not JSON ({clip(str(error), 80)})") from None
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"has over {MAX_TEXT_CHARACTERS:,} characters")
    given = value if isinstance(value, dict) else {"messages": value}
    chat = {name: given[name] for name in _CHAT_PARTS if given.get(name) is not None}
    for name in given.keys() - _CHAT_PARTS.keys():  # A server's other fields, such as `model`, change no prompt.
        if likely := difflib.get_close_matches(name, _CHAT_PARTS, 1, cutoff=0.8):
            raise ValueError(f"has no part {clip(name, 40)}; did you mean {likely[0]}?")
    for name, part in chat.items():
        kind, words = _CHAT_PARTS[name]
        if not isinstance(part, kind) or (kind is list and not all(isinstance(each, dict) for each in part)):
            raise ValueError(f"`{name}` must be {words}")
    if not chat.get("messages") or not all(isinstance(each.get("role"), str) for each in chat["messages"]):
        raise ValueError('needs `messages`, each with a role, as in {"messages": [{"role": "user", "content": "Hi"}]}')
    return chat


# A length limit also makes pydantic refuse a lone surrogate.
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
Name = Annotated[str, Field(min_length=1, max_length=4096), AfterValidator(_one_name)]
IdRow = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1, max_length=MAX_TEXT_CHARACTERS)]
ChatRequest = Annotated[dict[str, Any], BeforeValidator(_chat_request)]
Pair = Annotated[list[Text], Field(min_length=2, max_length=2)]


def _option_field(option: dataclasses.Field[Any]) -> tuple[Any, Any]:
    kind, meaning = get_type_hints(Options)[option.name], option.metadata["meaning"]
    if kind == int | None:
        return kind, Field(option.default, gt=0, le=2**24, description=meaning)
    return kind, Field(option.default, description=meaning)


_option_fields: dict[str, Any] = {option.name: _option_field(option) for option in OPTION_ARGUMENTS}
_OptionArguments: Any = create_model("_OptionArguments", **_option_fields)


class Request(_OptionArguments):  # type: ignore[misc]
    """Every argument of a call."""

    model_config = ConfigDict(extra="forbid")

    model_id: Name = Field(description="A model or an export: a hub id, a folder or a file.")
    venv: Name | None = Field(None, description="The environment that converts or runs it: a folder or an interpreter.")
    library: Name | None = Field(None, description="A rebuilt extension library to load.")
    workspace: Name | None = Field(
        None, description="The user's project: where environments are looked for, and paths start."
    )
    trust_remote_code: bool = Field(False, description="Run the model's own code. Only if the user says so.")
    subfolder: Name | None = Field(None, description="The tokenizer's subfolder in the model.")
    revision: Name | None = Field(None, description="A hub model's branch, tag or commit.")
    use_fast: bool = Field(True, description="False loads the slow tokenizer class.")
    entry: Name | None = Field(None, description="Which of a configuration's, such as src_vocab.en.")
    split_pattern: Text | None = Field(None, description="A tiktoken file's regular expression.")
    special_tokens: Annotated[list[Name], BeforeValidator(_as_items)] = Field(
        [], max_length=100_000, description="Those of a tiktoken file: TOKEN or TOKEN=ID."
    )
    time_budget: float | None = Field(
        None,
        gt=0,
        le=LONGEST_TIME_BUDGET,
        description=f"Seconds. By default {MCP_TIME_BUDGET:.0f} over MCP; otherwise no limit.",
    )
    exported: Name | None = Field(None, description="An export: a folder, a hub id, or openvino_tokenizer.xml.")
    runtime: Target = Field("genai", description="What the export must be right in: GenAI, or the Model Server too.")
    texts: list[Text] = Field([], max_length=MAX_TEXTS, description="Inputs to try.")
    texts_file: Name | None = Field(None, description="A file of inputs: lines, JSON, JSON Lines, CSV, TSV or Parquet.")
    column: Name | None = Field(None, description="The file's column or field with the text.")
    ids: list[IdRow] = Field([], max_length=100_000, description="Rows of ids to decode.")
    pairs: list[Pair] = Field([], max_length=100_000, description="Rows of two texts.")
    chats: list[ChatRequest] = Field(
        [], max_length=100_000, description="Requests: `messages`, and optionally `tools` and `chat_template_kwargs`."
    )
    checker_output: Annotated[str, Field(max_length=MAX_LOG_CHARACTERS)] | None = Field(
        None, description="All that the checker printed, or its Result block."
    )
    error: Annotated[str, Field(max_length=MAX_LOG_CHARACTERS)] | None = Field(
        None, description="What the user's own program printed as it failed."
    )
    failure_types: list[Name] = Field([], max_length=100, description="The checker's, if its output is not at hand.")
    failing_categories: list[Category] = Field([], max_length=100, description="Try only these categories of text.")
    depth: Depth = Field("quick", description="quick: does it work on real text? deep: where does it differ at all?")
    save_to: Name | None = Field(None, description="A file to write the whole result to.")


# The arguments that every tool that loads a tokenizer takes, as `**shared`.
SHARED = (
    *("venv", "library", "workspace", "trust_remote_code", "subfolder", "revision", "use_fast"),
    *_option_fields,
    *("entry", "split_pattern", "special_tokens", "time_budget"),
)


def validate(model: type[Model], arguments: Mapping[str, Any]) -> Model:
    given = {name: value for name, value in arguments.items() if not _is_blank(model.model_fields.get(name), value)}
    try:
        return model.model_validate({name: _path_as_text(value) for name, value in given.items()})
    except ValidationError as error:
        problems = []
        for problem in error.errors(include_input=False)[:5]:
            where = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                likely = difflib.get_close_matches(where, model.model_fields, 1)
                hint = f"did you mean {likely[0]}?" if likely else f"the arguments are {', '.join(model.model_fields)}"
                problems.append(f"there is no argument {clip(where, 60)}; {hint}")
            elif problem["type"] == "string_unicode":
                problems.append(f"{clip(where, 60)}: has a lone surrogate, or bytes that are not UTF-8")
            else:
                problems.append(f"{clip(where, 60)}: {problem['msg'].removeprefix('Value error, ')}")
        raise DiagnosisError(
            visible(f"Bad arguments ({'; '.join(problems)}).") + " Correct them and try again."
        ) from None


def _is_blank(field: FieldInfo | None, value: Any) -> bool:
    """None counts as not given. So does "" for an optional argument: forms send it, and it is the checker's default."""
    return field is not None and (value is None or (value == "" and field.default is None))


def _path_as_text(value: Any) -> Any:
    return str(value) if hasattr(value, "__fspath__") else value
