"""Writes a regression test as the converter's own tests are written: rows of parameters, and a few lines."""

import json
import re
from string import Template
from typing import Any

from tokenizer_probe.records import Finding, Setup
from tokenizer_probe.records.fixing import RegressionTest
from tokenizer_probe.support.wording import visible

_TEST = Template("""\
${json}import os


os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

import openvino as ov
import pytest
from openvino_tokenizers import convert_tokenizer
$imports


core = ov.Core()
$data

@pytest.mark.parametrize(
    "$given, expected",
    [
$rows
    ],
)
def test_$name($given, expected):
    hf_tokenizer = $load
$body


if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__]))
""")
_TOKENS = """\
    compiled_model = core.compile_model(convert_tokenizer(hf_tokenizer$flags)$first)
    res_ov = compiled_model([test_string])["input_ids"][0]
    assert hf_tokenizer.convert_ids_to_tokens(res_ov.tolist()) == expected"""
_OUTPUTS = """\
    compiled_model = core.compile_model(convert_tokenizer(hf_tokenizer$flags)$first)
    res_ov = compiled_model($feed)
    assert {name: res_ov[name].tolist() for name in expected} == expected"""
_TEXT = """\
    compiled_model = core.compile_model(convert_tokenizer(hf_tokenizer$flags)[1])
    res_ov = compiled_model(np.array([hf_tokenizer.convert_tokens_to_ids(tokens)]))["string_output"][0]
    assert res_ov == expected"""
# The environment may have no pytest, so when we run the test, this takes the place of the import.
_IN_PLACE_OF_PYTEST = """\
class pytest:
    class mark:
        def parametrize(names, rows):
            return lambda test: setattr(pytest, "calls", [(test, row) for row in rows])

    def main(files):
        import traceback

        failures = 0
        for test, row in pytest.calls:
            try:
                test(*row)
            except Exception as error:
                failures += 1
                print(f"DIFFERENT: {row!a}", traceback.format_exception_only(error)[-1].strip())
        print("MISMATCH" if failures else "MATCH")
        return int(failures > 0)
"""
_WIDTH = 119


def upstream_test(test: RegressionTest, finding: Finding, setup: Setup) -> str:
    given, expected = test.rows[0]
    names: dict[Any, tuple[str, str]] = {
        str: ("tokens", _TEXT),
        dict: ("test_strings", _OUTPUTS),
        list: ("test_string", _TOKENS),
    }
    parameter, body = names[type(expected)]
    imports, data = "from transformers import AutoTokenizer", ""
    if test.tokenizer_json:
        imports = "from tokenizers import Tokenizer\nfrom transformers import PreTrainedTokenizerFast"
        data = f"tokenizer_json = {_literal(test.tokenizer_json, 0)}\n"
        backend = "tokenizer_object=Tokenizer.from_str(json.dumps(tokenizer_json))"
        load = f"PreTrainedTokenizerFast(\n        {backend}{_keywords(test.settings)}\n    )"
    else:
        loading = {name: value for name, value in setup.arguments.items() if bool(value) != (name == "use_fast")}
        load = f"AutoTokenizer.from_pretrained({_literal(loading.pop('model_id'))}{_keywords(loading | test.settings)})"
    subject = f"{finding.hf_type or finding.ov_op or 'tokenizer'}_{finding.stage}"
    is_pair = test.flags.get("number_of_inputs") == 2 and len(given) == 2
    script = _TEST.substitute(
        json="import json\n" * bool(test.tokenizer_json),
        imports=imports,
        data=data,
        given=parameter,
        rows="\n".join(f"        {_literal(row, 8)}," for row in test.rows),
        name=re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", subject, flags=re.ASCII).lower(),
        load=load,
        body=Template(body).substitute(
            flags=_keywords(test.flags),
            first="[0]" * bool(test.flags.get("with_detokenizer")),
            feed="[np.array([text]) for text in test_strings]" if is_pair else "np.array(test_strings)",
        ),
    )
    return script.replace(
        "import openvino as ov\n", "import numpy as np\n" * (body is not _TOKENS) + "import openvino as ov\n", 1
    )


def without_pytest(script: str) -> str:
    return script.replace("\nimport pytest\n", f"\n{_IN_PLACE_OF_PYTEST}", 1)


def _keywords(values: dict[str, Any]) -> str:
    return "".join(f", {name}={_literal(value)}" for name, value in values.items())


def _literal(value: Any, indent: int | None = None) -> str:
    """With double quotes and no invisible character. At an `indent`, what is too long is broken into lines."""
    if isinstance(value, str):
        return visible(json.dumps(value, ensure_ascii=False))
    if not isinstance(value, (dict, list, tuple)):
        return repr(value)
    opening, closing = "{}" if isinstance(value, dict) else "()" if isinstance(value, tuple) else "[]"

    def items(indent: int | None) -> list[str]:
        if isinstance(value, dict):
            return [f"{_literal(key)}: {_literal(each, indent)}" for key, each in value.items()]
        return [_literal(each, indent) for each in value]

    line = opening + ", ".join(items(None)) + closing
    if indent is None or indent + len(line) <= _WIDTH - 18:
        return line
    lines: list[str] = []
    is_flat = all("\n" not in item and len(item) < 30 for item in items(None))
    for item in items(indent + 4):
        fills = lines and is_flat and indent + len(lines[-1]) + len(item) < _WIDTH - 6
        lines.append(f"{lines.pop()} {item}," if fills else f"{item},")
    return opening + "".join(f"\n{' ' * (indent + 4)}{each}" for each in lines) + f"\n{' ' * indent}{closing}"
