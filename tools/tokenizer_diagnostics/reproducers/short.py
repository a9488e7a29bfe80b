"""The usual reproducer: one model, one input and plain options, short enough to paste into an issue."""

from string import Template
from typing import Any

from tokenizer_probe.engine.chat_calls import parts_of
from tokenizer_probe.records import IN_CONVERTER, Finding, Options, Setup

_SCRIPT = Template("""\
import os
import sys

os.environ.update($quiet)
try:
    import numpy as np
    import openvino
    from openvino_tokenizers import convert_tokenizer
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained($model)
except Exception as error:
    print(f"The comparison could not be made: {error!a}")
    sys.exit(2)

$original
try:
$converted
except Exception as error:
    actual = repr(error)

print(f"expected: {expected!a}\\nactual:   {actual!a}")
print("MATCH" if expected == actual else "MISMATCH")
sys.exit(0 if expected == actual else 1)
""")
_ENCODING = """\
    graph = openvino.compile_model(convert_tokenizer(tokenizer$flags), "CPU")
    actual = graph(np.array([text]))["input_ids"][0].tolist()"""
_DECODING = """\
    graph = openvino.compile_model(convert_tokenizer(tokenizer, with_detokenizer=True$flags)[1], "CPU")
    actual = str(graph(np.array([ids], np.int64))["string_output"][0])"""
_CONVERTING = """\
    graphs = convert_tokenizer(tokenizer, with_detokenizer=$decodes$flags)
    for graph in graphs if isinstance(graphs, tuple) else [graphs]:
        openvino.compile_model(graph, "CPU")
    actual = "it converts\""""
_CHAT = Template("""\
import os
import sys
import tempfile

os.environ.update($quiet)
try:
    import openvino
    import openvino_genai
    import tokenizers
    from openvino_tokenizers import convert_tokenizer
    from transformers import PreTrainedTokenizerFast
except ImportError as error:
    print(f"The comparison could not be made: {error!a}")
    sys.exit(2)

template = $template
messages, tools = $messages, $tools

# Any tokenizer will do.
backend = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "aa": 1}, [("a", "a")]))
tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
expected = tokenizer.apply_chat_template(messages, tools, chat_template=template, tokenize=False$variables)
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    openvino.save_model(convert_tokenizer(tokenizer), f"{folder}/openvino_tokenizer.xml")
    genai = openvino_genai.Tokenizer(folder)
try:
    actual = genai.apply_chat_template(messages, $cues, template, tools$context)
except RuntimeError as error:
    actual = repr(error)

print(f"expected: {expected!a}\\nactual:   {actual!a}")
print("MATCH" if expected == actual else "MISMATCH")
sys.exit(0 if expected == actual else 1)
""")
_FLAGS = ("add_special_tokens", "skip_special_tokens", "clean_up_tokenization_spaces")
_LONGEST_TEXT = 200


def short_script(
    setup: Setup, options: Options, finding: Finding, texts: list[str], quiet: dict[str, str]
) -> str | None:
    """None for a finding that needs more than this can say."""
    asked = setup.options.changes_from(Options()) | finding.options
    is_plain = setup.loader == "pretrained" and asked.keys() <= {*_FLAGS, "with_detokenizer", "skip_missing_outputs"}
    is_in_converter = finding.location in IN_CONVERTER and finding.symptom not in ("crash", "hang")
    if not is_plain or not is_in_converter or setup.exported:
        return None
    flags = _keywords({name: asked[name] for name in _FLAGS if name in asked})
    parts = _parts(options, finding, texts)
    if parts is None:
        return None
    loading = {
        name: value
        for name, value in setup.arguments.items()
        if name != "model_id" and bool(value) != (name == "use_fast")
    }
    converted = Template(parts[1]).substitute(flags=flags, decodes=options.with_detokenizer)
    model = ascii(setup.arguments["model_id"]) + _keywords(loading)
    return _SCRIPT.substitute(
        quiet=_keywords(quiet).removeprefix(", "), model=model, original=parts[0], converted=converted
    )


def chat_script(finding: Finding, chat: dict[str, Any], quiet: dict[str, str]) -> str:
    """A tiny template in both engines. It needs no model, so it can go into an issue for GenAI as it is."""
    messages, tools, cues, variables = parts_of(chat)
    return _CHAT.substitute(
        quiet=_keywords(quiet).removeprefix(", "),
        template=ascii(finding.template_example),
        messages=ascii(messages),
        tools=ascii(tools),
        cues=bool(cues),
        variables=f", add_generation_prompt={bool(cues)}" + f", **{variables!a}" * bool(variables),
        context=f", {variables!a}" * bool(variables),
    )


def _parts(options: Options, finding: Finding, texts: list[str]) -> tuple[str, str] | None:
    """The lines that ask the original, and those that ask the graph."""
    if finding.symptom == "conversion_error":
        return None if texts else ('expected = "it converts"', _CONVERTING)
    is_one_text = len(texts) == 1 and len(texts[0]) <= _LONGEST_TEXT and "\0" not in texts[0]
    if finding.stage in ("post_processing", "conversion") or not (is_one_text or (finding.ids and not texts)):
        return None
    adding = "" if options.add_special_tokens else ", add_special_tokens=False"
    text = f"text = {texts[0]!a}\n" if texts else ""
    encoded = f'tokenizer(text{adding})["input_ids"]'
    if finding.stage != "decoding":
        return f"{text}expected = {encoded}", _ENCODING
    decoding = _keywords({name: getattr(options, name) for name in _FLAGS[1:] if getattr(options, name) is not None})
    return f"{text}ids = {encoded if texts else finding.ids}\nexpected = tokenizer.decode(ids{decoding})", _DECODING


def _keywords(values: dict[str, Any]) -> str:
    return "".join(f", {name}={value!a}" for name, value in values.items())
