"""Writes a regression test as the converter's own tests are written: rows of parameters, and a few lines."""

import ast
import itertools
import json
import re
from string import Template
from typing import Any

from tokenizer_probe.records import Finding, OpCase, Setup
from tokenizer_probe.records.fixing import RegressionTest
from tokenizer_probe.support.wording import visible

_TEST = Template("""\
$standard


os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

$imports


core = ov.Core()
$data

@pytest.mark.parametrize(
    "$parameters",
    [
$rows
    ],
)
def test_$name($parameters):
$body
$more

if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__]))
""")
_CONVERTED = "    compiled_model = core.compile_model(convert_tokenizer(hf_tokenizer$flags)$which)"
_BY_COMMAND = """\
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        hf_tokenizer.save_pretrained(folder)
        with mock.patch("sys.argv", ["convert_tokenizer", folder, "-o", folder$switches]):
            $command()
        compiled_model = core.compile_model(f"{folder}/openvino_tokenizer.xml")"""
_FILLING = """\
# As many tokens as the model has, since a large graph may be saved in another way.
vocab = tokenizer_json["model"]["vocab"]
vocab += [[f"<filler {index}>", -20.0] for index in range(len(vocab), $size)]
"""
_TOKENS = """\
    res_ov = compiled_model([test_string])["input_ids"][0]
    assert hf_tokenizer.convert_ids_to_tokens(res_ov.tolist()) == expected"""
_OUTPUTS = """\
    res_ov = compiled_model($feed)
    assert {name: res_ov[name].tolist() for name in expected} == expected"""
_TEXT = """\
    res_ov = compiled_model(np.array([hf_tokenizer.convert_tokens_to_ids(tokens)]))["string_output"][0]
    assert res_ov == expected"""
_EDGES = """

def test_${name}_at_the_edges_of_its_rules():
    code_points = $points
    texts = [f"a{chr(point) * 2}b" for point in code_points]
    backend = Tokenizer.from_str(json.dumps(tokenizer_json))
    backend.train_from_iterator(texts, WordLevelTrainer(special_tokens=["<unk>"], show_progress=False))
    hf_tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend$settings)
$converted
    res_ov = {text: compiled_model([text])["input_ids"][0].tolist() for text in texts}
    assert [text for text in texts if res_ov[text] != hf_tokenizer(text)["input_ids"]] == []
"""
_SAVED_OP = """

def test_${name}_in_saved_graphs():
    # They lack the new attribute, and must give what they gave.
    attributes = $attributes
    tensors = [
$tensors
    ]
    inputs = [ov.op.Parameter(ov.Type(tensor.dtype), ov.PartialShape([-1] * tensor.ndim)) for tensor in tensors]
    node = _get_factory().create($op, [each.output(0) for each in inputs], attributes)
    assert core.compile_model(ov.Model(node.outputs(), inputs))(tensors)[2].tolist() == $ids
"""
# The environment may have no pytest, so when we run the test, this takes the place of the import.
_IN_PLACE_OF_PYTEST = """\
class pytest:
    class mark:
        def parametrize(names, rows):
            return lambda test: setattr(test, "rows", rows) or test

    def main(files):
        import traceback

        failures = 0
        for test in [each for name, each in globals().items() if name.startswith("test_")]:
            for row in getattr(test, "rows", [()]):
                try:
                    test(*row)
                except Exception as error:
                    failures += 1
                    print(f"DIFFERENT: {row or test.__name__!a}", traceback.format_exception_only(error)[-1].strip())
        print("MISMATCH" if failures else "MATCH")
        return int(failures > 0)
"""
_WIDTH = 119
# A longer run of one character, or of one item, is written as a product.
_LONGEST_RUN = 8


def name_for(finding: Finding) -> str:
    subject = f"{finding.hf_type or finding.ov_op or 'tokenizer'}_{finding.stage}"
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", subject, flags=re.ASCII).lower()


def upstream_test(test: RegressionTest, finding: Finding, setup: Setup) -> str:
    *_, given, expected = test.rows[0]
    names: dict[Any, tuple[str, str]] = {
        str: ("tokens", _TEXT),
        dict: ("test_strings", _OUTPUTS),
        list: ("test_string", _TOKENS),
    }
    parameter, comparison = names[type(expected)]
    is_pair = test.flags.get("number_of_inputs") == 2 and len(given) == 2
    which = "[1]" if comparison is _TEXT else "[0]" if test.flags.get("with_detokenizer") else ""
    converted = Template(_CONVERTED).substitute(flags=_keywords(test.flags), which=which)
    feed = "[np.array([text]) for text in test_strings]" if is_pair else "np.array(test_strings)"
    body = [_loading(test, setup), _by_command(test) or converted, Template(comparison).substitute(feed=feed)]

    data = f"tokenizer_json = {_literal(test.tokenizer_json, 0)}\n" if test.tokenizer_json else ""
    if test.command and test.tokenizer_json:
        data += Template(_FILLING).substitute(size=int(test.vocabulary_size))
    more = _saved_op(test.saved_op, name_for(finding)) if test.saved_op else ""
    if test.code_points:
        points = _wrapped("[]", [f"0x{point:04X}" for point in test.code_points], 4, is_flat=True)
        values = {"points": points, "settings": _keywords(test.settings), "converted": converted}
        more += Template(_EDGES).substitute(values, name=name_for(finding))
    standard, imports = _imports(test, uses_numpy=comparison is not _TOKENS or bool(test.saved_op))
    return _TEST.substitute(
        standard=standard,
        imports=imports,
        data=data,
        parameters=", ".join(filter(None, [test.setting and "value", parameter, "expected"])),
        rows="\n".join(f"        {_literal(row, 8)}," for row in test.rows),
        name=name_for(finding),
        body="\n".join(body),
        more=more,
    )


def _loading(test: RegressionTest, setup: Setup) -> str:
    if not test.tokenizer_json:
        loading = {name: value for name, value in setup.arguments.items() if bool(value) != (name == "use_fast")}
        model = _literal(loading.pop("model_id"))
        return f"    hf_tokenizer = AutoTokenizer.from_pretrained({model}{_keywords(loading | test.settings)})"
    setting = f'    tokenizer_json["model"][{_literal(test.setting)}] = value\n' if test.setting else ""
    backend = "tokenizer_object=Tokenizer.from_str(json.dumps(tokenizer_json))"
    return f"{setting}    hf_tokenizer = PreTrainedTokenizerFast(\n        {backend}{_keywords(test.settings)}\n    )"


def _by_command(test: RegressionTest) -> str | None:
    if not test.command:
        return None
    switches = ', "--not-add-special-tokens"' if test.flags.get("add_special_tokens") is False else ""
    return Template(_BY_COMMAND).substitute(command=test.command[1], switches=switches)


def _saved_op(case: OpCase, name: str) -> str:
    tensors = []
    for each in ast.literal_eval(case.inputs):
        if isinstance(each, bytes):
            is_text = each.decode(errors="replace").encode() == each
            data = f'{_literal(each.decode())}, "utf-8"' if is_text else repr(each)
            tensors.append(f"np.frombuffer(bytearray({data}), np.uint8)")
        else:
            tensors.append(f"np.array({_literal(each[1])}, np.{each[0]})")
    return Template(_SAVED_OP).substitute(
        name=name,
        attributes=_literal(case.attributes, 4),
        tensors="\n".join(f"        {each}," for each in tensors),
        op=_literal(case.ov_op),
        ids=_literal(ast.literal_eval(case.gives)[0]),
    )


def _imports(test: RegressionTest, uses_numpy: bool) -> tuple[str, str]:
    """The standard library's and the others, in the order that the converter's linter wants."""
    is_small = bool(test.tokenizer_json)
    module, function = test.command or ("openvino_tokenizers", "convert_tokenizer")
    factory = "_get_factory, " if test.saved_op else ""
    standard = {"import json": is_small, "import os": True, "import tempfile\nfrom unittest import mock": test.command}
    others = {
        "import numpy as np": uses_numpy,
        "import openvino as ov\nimport pytest": True,
        f"from {module} import {factory}{function}": True,
        "from tokenizers import Tokenizer": is_small,
        "from tokenizers.trainers import WordLevelTrainer": test.code_points,
        f"from transformers import {'PreTrainedTokenizerFast' if is_small else 'AutoTokenizer'}": True,
    }
    return "\n".join(filter(standard.get, standard)), "\n".join(filter(others.get, others))


def without_pytest(script: str) -> str:
    return script.replace("\nimport pytest\n", f"\n{_IN_PLACE_OF_PYTEST}", 1)


def _keywords(values: dict[str, Any]) -> str:
    return "".join(f", {name}={_literal(value)}" for name, value in values.items())


def _literal(value: Any, indent: int | None = None) -> str:
    """With double quotes and no invisible character. At an `indent`, what is too long is broken into lines."""
    if isinstance(value, str):
        is_a_run = len(value) > _LONGEST_RUN and len(set(value)) == 1
        return f"{_literal(value[0])} * {len(value)}" if is_a_run else visible(json.dumps(value, ensure_ascii=False))
    if not isinstance(value, (dict, list, tuple)):
        return repr(value)
    runs = [[*run] for _, run in itertools.groupby(value)] if isinstance(value, list) else []
    if len(runs) <= 3 and any(len(run) > _LONGEST_RUN for run in runs):
        return " + ".join(_literal(run[:1]) + (f" * {len(run)}" if len(run) > 1 else "") for run in runs)
    brackets = "{}" if isinstance(value, dict) else "()" if isinstance(value, tuple) else "[]"

    def items(indent: int | None) -> list[str]:
        if isinstance(value, dict):
            return [f"{_literal(key)}: {_literal(each, indent)}" for key, each in value.items()]
        return [_literal(each, indent) for each in value]

    line = brackets[0] + ", ".join(items(None)) + brackets[1]
    if indent is None or indent + len(line) <= _WIDTH - 18:
        return line
    is_flat = all("\n" not in item and len(item) < 30 for item in items(None))
    return _wrapped(brackets, items(indent + 4), indent, is_flat)


def _wrapped(brackets: str, items: list[str], indent: int, is_flat: bool) -> str:
    lines: list[str] = []
    for item in items:
        fills = lines and is_flat and indent + len(lines[-1]) + len(item) < _WIDTH - 6
        lines.append(f"{lines.pop()} {item}," if fills else f"{item},")
    return brackets[0] + "".join(f"\n{' ' * (indent + 4)}{each}" for each in lines) + f"\n{' ' * indent}{brackets[1]}"
