"""Spells arguments as the command line takes them."""

from typing import Any

from ..request import Request

# How the checker spells the flags that switch something off.
NEGATIVES = {
    "use_fast": "use-fast-false",
    "add_special_tokens": "no-special-tokens",
    "with_detokenizer": "no-detokenizer",
}


def command_for(tool: str, request: Request, **own: Any) -> list[str]:
    """The same call, with no time limit. `own` are the arguments that `Request` does not hold."""
    arguments = request.model_dump(exclude_defaults=True, exclude={"model_id", "time_budget"}) | own
    words = ["tokenizer-diagnostics", tool, request.model_id]
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--{NEGATIVES.get(name, f'no-{flag}')}")
        elif value is not None:
            words += [f"--{flag}={each}" for each in (value if isinstance(value, list) else [value])]
    return words
