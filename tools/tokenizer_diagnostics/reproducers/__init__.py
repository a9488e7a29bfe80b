"""Writes reproducer scripts. Their code is real source from this package and the probe; their data is literals."""

import ast
import dataclasses
import importlib
import inspect
import pprint
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizer_probe.converter import shipping
from tokenizer_probe.engine import chat_calls, genai_calls, server_calls, single_op
from tokenizer_probe.records import Case, Finding, OpCase, Options, Setup
from tokenizer_probe.templates.requests import chat_in

from ..errors import DiagnosisError
from ..workers.child import QUIET
from . import parts
from .short import chat_script, short_script

HEADER = "# Written by tokenizer-diagnostics."
_FIRST_LINE = f"{HEADER} Exits 1 while the two sides differ, and 0 once they agree."
_NO_TELEMETRY = ("OPENVINO_TELEMETRY_OPTOUT", "CI", "HF_HUB_DISABLE_TELEMETRY")
_PREAMBLE = f"""{_FIRST_LINE}
from __future__ import annotations

import os
import sys
from typing import Any


os.environ.update({QUIET!r})
"""


def is_script(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(HEADER)) == HEADER.encode()
    except OSError:
        return False


def pipeline_script(
    setup: Setup,
    options: Options,
    finding: Finding | None,
    texts: list[str],
    as_test: bool = False,
    ids: Sequence[int] = (),
) -> str:
    """Both sides on `texts`, or on the finding's ids, with the options that the finding needs."""
    options = options.changed(finding.options if finding else {})
    if options.runtime == "pipeline":
        raise DiagnosisError(
            "Only a pipeline shows this finding, and a script for it would need the model. Give the finding's input to "
            "that pipeline with your export; its `why` says what to look for."
        )
    quiet = {name: QUIET[name] for name in _NO_TELEMETRY}
    if finding and finding.template_example and not as_test:
        return f"{_FIRST_LINE}\n{chat_script(finding, chat_in(Case(tuple(texts))), quiet)}"
    if (
        finding
        and not as_test
        and finding.location != "server"
        and (short := short_script(setup, options, finding, texts, quiet))
    ):
        return f"{_FIRST_LINE}\n{short}"
    from_export = not finding or finding.location in ("export", "usage", "genai", "server")
    if from_export and setup.is_gguf and options.runtime != "server":
        options = dataclasses.replace(options, runtime="genai")
    arguments = setup.arguments | ({"sample": texts} if "sample" in setup.arguments else {})
    case = {
        "load": arguments,
        "exported": setup.exported if from_export else None,
        "is_gguf": from_export and setup.is_gguf,
        "options": dataclasses.asdict(options),
        "converts_to_length": not (finding and "max_length" in finding.options),
        "texts": texts,
        "decodes": bool(finding and finding.stage == "decoding"),
        "ids": finding.ids if finding else list(ids),
    }
    loader = importlib.import_module(f"tokenizer_probe.original.loaders.{setup.loader}")
    helpers: list[Any] = [parts.prepare, parts.graphs_for, parts.compare_pipeline]
    if options.runtime == "genai":
        calls = [genai_calls.open_genai, genai_calls.stream_genai, genai_calls.ask_genai]
        if options.chat:
            calls[1:] = [
                chat_calls.parts_of,
                chat_calls.original_prompt,
                chat_calls.genai_prompt,
                parts.processors_template,
            ]
            case |= {"chat": chat_in(Case(tuple(texts))), "texts": []}
        helpers = [parts.prepare, parts.graphs_for, *calls, parts.compare_genai]
    if options.compress_to_fp16:
        helpers = [shipping.run_command, parts.saved_like_the_command, *helpers]
    modules = [loader]
    if finding and finding.location == "server":
        modules.append(server_calls)
        calls = [chat_calls.parts_of, chat_calls.original_prompt, parts.processors_template]
        helpers = [parts.prepare, *calls, parts.compare_server]
        case["unparsed"] = finding.signature.split(":")[1] if finding.signature.endswith("cannot-parse") else None
    code = [*map(_module_body, modules), *map(inspect.getsource, helpers)]
    return _assemble(_literal(case), code, f"{helpers[-1].__name__}(load, CASE)", finding, as_test)


def op_script(case: OpCase, finding: Finding, as_test: bool = False) -> str:
    from tokenizer_probe.meanings import layouts  # It brings in NumPy, which no other command needs.

    data = dataclasses.asdict(case) | {name: ast.literal_eval(getattr(case, name)) for name in ("inputs", "expected")}
    code = [
        inspect.getsource(each) for each in (single_op.build_op, getattr(layouts, data.pop("reader")), parts.compare_op)
    ]
    del data["gives"]
    hint = "  # Add the op's new attribute to `attributes`." if data.pop("lacks") else ""
    return _assemble(_literal(data) + hint, code, f"compare_op(CASE, {case.reader})", finding, as_test)


def _assemble(case: str, code: list[str], comparison: str, finding: Finding | None, as_test: bool) -> str:
    dies = finding and finding.symptom in ("crash", "hang")
    code += [inspect.getsource(parts.verdict)] + [inspect.getsource(parts.in_a_child)] * bool(dies)
    run = f"in_a_child(lambda: verdict({comparison}))" if dies else f"verdict({comparison})"
    if as_test:
        name = f"test_{finding.stage if finding else 'tokenizer'}_matches_the_original"
        code.append(f'def {name}() -> None:\n    assert {run} == 0, "the sides differ: see the captured output"\n')
        run = f"{name}()"
    ending = f'if __name__ == "__main__":\n    sys.exit({run})\n'
    return "\n\n".join([f"{_PREAMBLE}\nCASE = {case}\n", *code, ending])


def _literal(value: Any) -> str:
    """ASCII only, so that no editor, locale or invisible character can change what it says."""
    return pprint.pformat(value, width=116, compact=True, sort_dicts=False).encode("ascii", "backslashreplace").decode()


def _module_body(module: Any) -> str:
    """Without the docstring and the imports that the preamble has."""
    source = inspect.getsource(module)
    lines = source.splitlines(keepends=True)[ast.parse(source).body[0].end_lineno :]
    repeated = ("from __future__ import annotations\n", "from typing import Any\n")
    return "".join(line for line in lines if line not in repeated).lstrip("\n")
