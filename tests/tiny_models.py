"""Exports of tiny models. Each is a few ops, which GenAI's real pipelines can run."""

import json
from pathlib import Path

import numpy as np
import openvino
import openvino.opset13 as ops
from openvino_tokenizers import convert_tokenizer
from tokenizers import processors
from transformers import AutoTokenizer

from tiny import byte_level, save

TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}<done>\n{% endfor %}"
END, DONE = 261, 262
_WIDTH = 8


def _rows(*names):
    return [ops.parameter([-1, -1], np.int64, name=name) for name in names]


def _save_model(folder, name, value, inputs, sinks=()):
    value.output(0).set_names({name})
    openvino.save_model(openvino.Model([ops.result(value)], list(sinks), inputs), Path(folder, "openvino_model.xml"))


def _export(folder, config, side="right", limit=None, **flags):
    """The model is in `folder`/model. Its export, with copies of its files, is in `folder`/export."""
    tokenizer = AutoTokenizer.from_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "export")
    (folder / "export/config.json").write_text(json.dumps(config))
    tokenizer.padding_side = side
    tokenizer.model_max_length = limit or tokenizer.model_max_length
    graphs = convert_tokenizer(tokenizer, with_detokenizer=True, **flags)
    for graph, name in zip(graphs, ("tokenizer", "detokenizer"), strict=True):
        openvino.save_model(graph, folder / f"export/openvino_{name}.xml")
    return folder / "export"


def generator(folder, template=TURNS, stop=DONE, side="left", parts=None, **flags):
    tokenizer = byte_level(special=("<end>", "<done>"), **parts or {})
    save(tokenizer, folder / "model", eos_token="<end>", pad_token="<end>", chat_template=template)
    export = _export(folder, {"model_type": "phi3", "architectures": ["OwlForCausalLM"]}, side, **flags)
    (export / "generation_config.json").write_text(json.dumps({"eos_token_id": stop}))
    ids, mask, places = _rows("input_ids", "attention_mask", "position_ids")
    beams = ops.parameter([-1], np.int32, name="beam_idx")
    shape, state = openvino.PartialShape([-1, 1, -1, 1]), "past_key_values.0.key"
    past = ops.read_value(ops.constant(np.zeros((1, 1, 0, 1), np.float32)), state, np.float32, shape)
    seen = ops.concat([ops.gather(past, beams, 0), ops.unsqueeze(ops.convert(ids, np.float32), [1, 3])], 2)
    # It repeats the last token.
    logits = ops.gather(ops.constant(np.eye(DONE + 1, dtype=np.float32)), ids, 0)
    _save_model(export, "logits", logits, [ids, mask, places, beams], [ops.assign(seen, state)])
    return export


def _encoder(folder, config, parts, **flags):
    """Returns the export, the model's inputs, and at each place the sum of the text's vectors."""
    frame = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 261), ("</s>", 262)]
    )
    names = ["input_ids", "attention_mask", "token_type_ids"]
    tokenizer = byte_level(special=("<s>", "</s>"), **{"post_processor": frame} | (parts or {}))
    # The converter pads type ids with the padding token's id, so that has to be 0.
    save(tokenizer, folder / "model", pad_token="!", model_input_names=names, model_max_length=64)
    export = _export(folder, config | {"model_type": "bert", "max_position_embeddings": 64}, **flags)
    inputs = _rows(*names)
    table = np.random.default_rng(7).normal(size=(264, _WIDTH)).astype(np.float32)
    kept = ops.unsqueeze(ops.convert(inputs[1], np.float32), [2])
    vectors = ops.multiply(ops.gather(ops.constant(table), inputs[0], 0), kept)
    return export, inputs, ops.multiply(ops.reduce_sum(vectors, [1], True), kept)


def embedder(folder, parts=None, **flags):
    export, inputs, states = _encoder(folder, {"architectures": ["OwlModel"]}, parts, **flags)
    _save_model(export, "last_hidden_state", states, inputs)
    return export


def reranker(folder, parts=None, **flags):
    config = {"architectures": ["OwlForSequenceClassification"], "id2label": {"0": "score"}}
    export, inputs, states = _encoder(folder, config, parts, **flags)
    _save_model(export, "logits", ops.reduce_mean(ops.gather(states, 0, 1), [1], True), inputs)
    return export


def text_encoder(folder, **flags):
    """An image pipeline's folder. Returns the subfolder with the tokenizer."""
    frame = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 261), ("</s>", 262)])
    tokenizer = byte_level(special=("<s>", "</s>"), post_processor=frame)
    save(tokenizer, folder / "model", pad_token="</s>", model_max_length=32)
    export = _export(folder, {}, **flags).rename(folder / "tokenizer")
    (export / "config.json").unlink()
    (folder / "model_index.json").write_text(json.dumps({"text_encoder": ["transformers", "CLIPTextModel"]}))
    (ids,) = _rows("input_ids")
    states = ops.gather(ops.constant(np.ones((264, _WIDTH), np.float32)), ids, 0)
    _save_model(folder / "text_encoder", "last_hidden_state", states, [ids])
    (folder / "text_encoder/config.json").write_text(json.dumps({"max_position_embeddings": 32}))
    return export


def store(export, **settings):
    """Changes what both graphs store."""
    core = openvino.Core()
    core.set_property({"ENABLE_MMAP": False})
    for name in ("openvino_tokenizer.xml", "openvino_detokenizer.xml"):
        graph = core.read_model(export / name)
        for key, value in settings.items():
            graph.set_rt_info(value, key)
        openvino.save_model(graph, export / name)
