"""Whether `repair --runtime server` mends real chat templates, and harms none.

python benchmarks/templates.py FOLDER --keep WORK

FOLDER holds `.jinja` files. Each becomes the template of a tiny export, which is repaired. The verdict uses none of our
code: it renders chats with transformers, with GenAI, and with Jinja as the Model Server's source sets it up.
A run that is stopped goes on from what WORK holds.
"""

import argparse
import datetime
import functools
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2.ext
import jinja2.sandbox

from tokenizer_diagnostics import repair
from tokenizer_diagnostics.workers.child import QUIET

Chat = dict[str, Any]

_QUESTION = {"role": "user", "content": "When is low tide?"}
_PORT = {"type": "object", "properties": {"port": {"type": "string", "description": "A harbour"}}, "required": ["port"]}
_TOOLS = [
    {"type": "function", "function": {"name": "tides", "description": "Tide tables, ±5 min.", "parameters": _PORT}}
]
_CALL = {"id": "tide00001", "type": "function", "function": {"name": "tides", "arguments": {"port": "Tórshavn"}}}
_RESULT = {"role": "tool", "tool_call_id": "tide00001", "name": "tides", "content": "At noon."}
_EARLIER = [{"role": "system", "content": "You know the sea."}, _QUESTION, {"role": "assistant", "content": "Soon."}]
CHATS: dict[str, Chat] = {
    "one turn": {"messages": [_QUESTION]},
    "several turns": {"messages": [*_EARLIER, _QUESTION]},
    "tools": {"messages": [_QUESTION], "tools": _TOOLS},
    "a tool's result": {
        "messages": [_QUESTION, {"role": "assistant", "content": "", "tool_calls": [_CALL]}, _RESULT],
        "tools": _TOOLS,
    },
    "no thinking": {"messages": [_QUESTION], "variables": {"enable_thinking": False}},
}


class _Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@functools.cache
def _in_the_servers_jinja(source: str) -> jinja2.Template:
    def refuse(message: str) -> None:
        raise jinja2.TemplateError(message)

    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    jinja.globals.update(raise_exception=refuse, strftime_now=lambda form: datetime.datetime.now().strftime(form))
    jinja.filters["from_json"] = json.loads
    jinja.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
    return jinja.from_string(source)


def _tiny_tokenizer() -> Any:
    import tokenizers
    import transformers

    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {entry: index for index, entry in enumerate([*letters, "de"])}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("d", "e")]))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")


def _export(original: Any, folder: Path) -> None:
    import openvino
    from openvino_tokenizers import convert_tokenizer

    original.save_pretrained(folder / "model")
    original.save_pretrained(folder / "export")
    for name, graph in zip(
        ("tokenizer", "detokenizer"), convert_tokenizer(original, with_detokenizer=True), strict=True
    ):
        openvino.save_model(graph, folder / f"export/openvino_{name}.xml")


def _prompts(render: Callable[[Chat], str]) -> dict[str, str | None]:
    prompts: dict[str, str | None] = {}
    for name, chat in CHATS.items():
        try:
            prompts[name] = render(chat)
        except Exception:
            prompts[name] = None
    return prompts


def _in_both_engines(export: Path) -> dict[str, dict[str, str | None]]:
    import openvino_genai

    source, genai = (export / "chat_template.jinja").read_text(encoding="utf-8"), openvino_genai.Tokenizer(export)

    def in_genai(chat: Chat) -> str:
        variables = chat.get("variables", {})
        return str(genai.apply_chat_template(chat["messages"], True, tools=chat.get("tools"), extra_context=variables))

    def in_the_server(chat: Chat) -> str:
        given = {name: chat[name] for name in ("messages", "tools") if name in chat} | chat.get("variables", {})
        return _in_the_servers_jinja(source).render(
            given, bos_token="<s>", eos_token="</s>", add_generation_prompt=True
        )

    return {"genai": _prompts(in_genai), "server": _prompts(in_the_server)}


def _repaired(original: Any, folder: Path) -> str:
    """The status. It is kept beside the folder once that is whole."""
    kept = folder.with_name(folder.name + ".json")
    if not kept.exists():
        shutil.rmtree(folder, ignore_errors=True)
        _export(original, folder)
        result = repair(
            "model", exported="export", output="mended", runtime="server", workspace=folder, venv=sys.executable
        )
        kept.write_text(json.dumps({"status": result.status}))
    return str(json.loads(kept.read_text())["status"])


def _in_typed_parts(message: dict[str, Any]) -> dict[str, Any]:
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def measure(template: Path, folder: Path) -> dict[str, Any]:
    original = _tiny_tokenizer()
    original.chat_template = template.read_text(encoding="utf-8")
    status = _repaired(original, folder)

    def in_transformers(chat: Chat) -> str:
        arguments = {"tokenize": False, "add_generation_prompt": True, **chat.get("variables", {})}
        prompt = str(original.apply_chat_template(chat["messages"], chat.get("tools"), **arguments))
        if _QUESTION["content"] in prompt:
            return prompt
        # A template that takes only typed parts drops a string without a word, and that is nobody's prompt.
        typed = [_in_typed_parts(message) for message in chat["messages"]]
        return str(original.apply_chat_template(typed, chat.get("tools"), **arguments))

    due = {name: prompt for name, prompt in _prompts(in_transformers).items() if prompt is not None}
    before, after = _in_both_engines(folder / "export"), _in_both_engines(folder / "mended")
    return {
        "status": status,
        "raised": any(before["server"][name] is None for name in due),
        "is_right_in_the_server": all(after["server"][name] == prompt for name, prompt in due.items()),
        "worse": [
            f"{name} in {engine}"
            for engine in before
            for name, prompt in due.items()
            if before[engine][name] == prompt != after[engine][name]
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    arguments = parser.parse_args()
    results = {}
    for template in sorted(arguments.templates.glob("*.jinja")):
        results[template.stem] = measure(template, arguments.keep.resolve() / template.stem)
        print(template.stem, results[template.stem], flush=True)
    raised = [each for each in results.values() if each["raised"]]
    print(
        f"{len(results)} templates. The server's Jinja raised on {len(raised)}, and now renders "
        f"{sum(each['is_right_in_the_server'] for each in raised)} of them as transformers does. "
        f"{sum(bool(each['worse']) for each in results.values())} are worse in either engine."
    )


if __name__ == "__main__":
    os.environ.update(QUIET)
    main()
