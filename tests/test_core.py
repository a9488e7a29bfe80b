"""The rules that need no tokenizer: the verdict, an export as it is read, what its model needs, and the examples."""

import doctest
import importlib
import json
import re
from pathlib import Path

import pytest

import tokenizer_probe
from tokenizer_probe.exports import Export, ModelGraph
from tokenizer_probe.exports.intent import ModelFiles, intent_of
from tokenizer_probe.records import Options
from tokenizer_probe.records.comparing import compare
from tokenizer_probe.records.runs import Run
from tokenizer_probe.records.verdict import Account, Difference, Excuse, verdict

FAULT, DOUBT, VOID = Difference("a", 2), Difference("b", weight="doubt"), Difference("c", weight="void")
ROOT = Path(tokenizer_probe.__file__).parents[1]
# The example of the public functions downloads a model.
WITH_EXAMPLES = [path for path in sorted(ROOT.glob("*/*/**/*.py")) if re.search(rb"\n *>>> ", path.read_bytes())]


@pytest.mark.parametrize(
    ("account", "excused", "outcome"),
    [
        (Account({"rows"}), [], "passed"),
        (Account(), [], "unknown"),
        (Account({"others"}), [], "unknown"),
        (Account({"rows"}, gaps=["Time ran out."]), [], "unknown"),
        (Account({"rows"}, [FAULT]), [], "failed"),
        (Account({"rows"}, [FAULT]), ["a"], "passed"),
        (Account({"rows"}, [FAULT]), ["b"], "failed"),
        (Account({"rows"}, [FAULT], ["Time ran out."]), [], "failed"),
        (Account({"rows"}, [FAULT], ["Time ran out."]), ["a"], "unknown"),
        (Account({"others"}, [FAULT]), ["a"], "unknown"),
        (Account({"rows"}, [DOUBT]), [], "unknown"),
        (Account({"rows"}, [DOUBT, FAULT]), [], "failed"),
        (Account({"rows"}, [VOID, FAULT]), [], "unknown"),
    ],
)
def test_a_pass_needs_the_required_checks_and_an_excuse_for_each_difference(account, excused, outcome):
    decided = verdict(account, ["rows"], [Excuse("baseline", excused)])
    assert decided.outcome == outcome
    assert decided.excused == ({"baseline": 2} if "a" in excused else {})


def test_nothing_passes_that_compared_nothing_even_if_nothing_is_required():
    assert verdict(Account(), []).gaps == ["No input was compared."]


def model(inputs, outputs, kind="OwlModel", **config):
    graph = ModelGraph("openvino_model.xml", frozenset(inputs.split()), frozenset(outputs.split()))
    return ModelFiles((graph,), {"architectures": [kind], **config}, {"no_timestamps_token_id": 9})


@pytest.mark.parametrize(
    ("files", "task", "special_tokens", "side", "decodes"),
    [
        (model("input_ids beam_idx", "logits"), "generate", None, "left", True),
        (model("input_ids", "logits", "OwlForCausalLM"), "generate", None, "left", True),
        (model("input_ids", "last_hidden_state", "OwlForCausalLM"), "embed", True, None, False),
        (
            model("input_ids", "logits", "OwlForSequenceClassification", id2label={"0": "a"}),
            "rerank",
            True,
            None,
            False,
        ),
        (model("input_ids", "logits", "OwlForSequenceClassification"), "classify", True, None, False),
        (model("input_features", "logits", is_encoder_decoder=True), "transcribe", None, None, True),
        (model("input_ids", "logits", "OwlForMaskedLM"), "unknown", None, None, True),
        (ModelFiles(config={"architectures": ["OwlModel"]}), "unknown", None, None, True),
    ],
)
def test_the_task_is_read_from_the_model(files, task, special_tokens, side, decodes):
    intent = intent_of(files, Options())
    assert (intent.task, intent.add_special_tokens, intent.padding_side) == (task, special_tokens, side)
    assert intent.decodes == decodes and intent.first_timestamp == (10 if task == "transcribe" else None)


def test_what_the_caller_asks_overrides_the_task():
    asked = Options(add_special_tokens=False, padding_side="right")
    assert intent_of(model("input_ids", "last_hidden_state"), asked).add_special_tokens is False
    assert intent_of(model("beam_idx", "logits"), asked).padding_side == "right"


def test_an_export_is_read_without_loading_it(tmp_path):
    (tmp_path / "openvino_model.xml").write_text(
        '<net><layers><layer id="0" name="x" type="Parameter"><output><port id="0" names="input_ids"/></output></layer>'
        '<layer id="1" type="Abs"><output><port id="1" names="7,logits"/></output></layer><layer id="2" type="Result"/>'
        '</layers><edges><edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>'
    )
    (tmp_path / "openvino_tokenizer.xml").write_text(
        '<net><rt_info><chat_template value="a&#10;b"/><openvino_tokenizers_version value="9.1-77"/></rt_info></net>'
    )
    (tmp_path / "chat_template.jinja").write_bytes(b"\xef\xbb\xbfc\r\nd")
    (tmp_path / "config.json").write_bytes(b"\xef\xbb\xbf" + json.dumps({"a": 1}).encode())
    (tmp_path / "generation_config.json").write_text("{}", encoding="utf-16")
    export = Export.read(tmp_path)
    assert export.models == (ModelGraph(str(tmp_path / "openvino_model.xml"), {"input_ids"}, {"7", "logits"}),)
    assert export.templates == {"graphs": "a\nb", "file": "c\nd"} and export.made_by == {"openvino-tokenizers": "9.1"}
    assert export.settings == {"config.json": {"a": 1}} and list(export.unreadable) == ["generation_config.json"]


def test_a_folders_faults_are_compared_like_inputs():
    delta = compare(Run(folder=["gone", "kept"]), Run(folder=["kept", "new"]))
    assert [(each.before, each.after) for each in (*delta.mended, *delta.still, *delta.broke)] == [
        (("gone",), ()),
        (("kept",), ("kept",)),
        ((), ("new",)),
    ]
    assert not compare(Run(), Run(folder=["new"])).is_no_worse


@pytest.mark.parametrize("way", ["text", "chat", "stream", "untruncated"])
def test_a_way_through_genai_is_spelled_as_reports_have_it(way):
    assert Options().changed({"genai": way, "pair": True}).changes_from(Options()) == {"genai": way, "pair": True}


@pytest.mark.parametrize("path", [path.relative_to(ROOT).as_posix() for path in WITH_EXAMPLES])
def test_the_examples_in_a_docstring_hold(path):
    module = importlib.import_module(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    failed, tried = doctest.testmod(module)
    assert tried and not failed
