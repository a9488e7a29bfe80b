"""The functions that reproducers are assembled from. They are never called here, and import what they need."""

import os
import sys
from typing import Any

from tokenizer_probe.converter.shipping import run_command
from tokenizer_probe.engine.chat_calls import genai_prompt, original_prompt, parts_of
from tokenizer_probe.engine.genai_calls import ask_genai, open_genai
from tokenizer_probe.engine.server_calls import (
    original_pair,
    rerank_frame,
    server_pair,
    server_prompt,
    settings_in,
    templates_in,
    told_by_genai,
)
from tokenizer_probe.engine.single_op import build_op


def prepare(load: Any, case: dict[str, Any]) -> tuple[Any, Any]:
    try:
        tokenizer, reference = load(**case["load"])
    except Exception as error:
        print(f"The original does not load: {error!a}")
        sys.exit(2)
    options = case["options"]
    tokenizer.model_max_length = options["max_length"] or tokenizer.model_max_length
    tokenizer.padding_side = options["padding_side"] or tokenizer.padding_side
    tokenizer.truncation_side = options["truncation_side"] or tokenizer.truncation_side
    if tokenizer.pad_token is None and (options["batch"] or options["use_max_padding"]):
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    return tokenizer, reference


def graphs_for(tokenizer: Any, exported: str | None, options: dict[str, Any]) -> list[Any]:
    import copy
    import inspect

    import openvino
    from openvino_tokenizers import convert_tokenizer

    if exported:
        os.stat(exported)
        folder, name = os.path.split(exported)
        decoder = os.path.join(folder, name.replace("tokenizer", "detokenizer"))
        paths = [exported, decoder] if options["with_detokenizer"] else [exported]
        return [openvino.Core().read_model(path) for path in dict.fromkeys(paths) if os.path.exists(path)]
    tokenizer = copy.deepcopy(tokenizer)  # The converter may edit what it is given.
    known = inspect.signature(convert_tokenizer).parameters
    if "truncation" not in known and not options["truncation"] and not options["use_max_padding"]:
        tokenizer.model_max_length = int(1e30)
    flags = {name: value for name, value in options.items() if name in known and value is not None}
    if options["one_sided"]:  # As in the checker.
        del flags["add_special_tokens"], flags["skip_special_tokens"]
    graphs = convert_tokenizer(tokenizer, **flags | ({"number_of_inputs": 2} if options["pair"] else {}))
    graphs = list(graphs) if isinstance(graphs, tuple) else [graphs]
    return saved_like_the_command(tokenizer, graphs) if options["compress_to_fp16"] else graphs


def saved_like_the_command(tokenizer: Any, graphs: list[Any]) -> list[Any]:
    import tempfile

    import openvino

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tokenizer.save_pretrained(folder)
        run_command(folder, folder)
        with open(os.path.join(folder, "openvino_tokenizer.xml"), encoding="utf-8") as file:
            compresses = 'element_type="f16"' in file.read()
        paths = [os.path.join(folder, f"graph{place}.xml") for place in range(len(graphs))]
        for graph, path in zip(graphs, paths, strict=True):
            openvino.save_model(graph, path, compress_to_fp16=compresses)
        return [openvino.Core().read_model(path) for path in paths]


def compare_pipeline(load: Any, case: dict[str, Any]) -> Any:
    import numpy as np
    import openvino

    options, texts = case["options"], [text.rstrip("\0") for text in case["texts"]]
    tokenizer, reference = prepare(load, case)
    models = graphs_for(tokenizer, case["exported"], options)
    encode, *decoders = [openvino.Core().compile_model(model, "CPU") for model in models]
    together = options["batch"] or options["pair"]
    padding = "max_length" if options["use_max_padding"] else options["batch"]
    plain = not (together or padding or (options["truncation"] and tokenizer.model_max_length < int(1e30)))
    add, skip = options["add_special_tokens"], options["skip_special_tokens"]
    clean = options["clean_up_tokenization_spaces"]
    if case["decodes"] and not decoders:
        raise FileNotFoundError("The detokenizer is missing.")
    to_decode = [case["ids"]] if case["ids"] else []
    yield "conversion", "succeeds", "succeeds"
    for call in [texts] if together else [[text] for text in texts]:
        rows = [tuple(call)] if options["pair"] else call
        expected = dict(tokenizer(rows, add_special_tokens=add, truncation=options["truncation"], padding=padding))
        if reference and plain:
            expected = {"input_ids": [list(reference.encode(call[0], add))]}
        feed = [[text] for text in call] if options["pair"] else [call, []][: len(encode.inputs)]
        result = encode([np.array(port, str) for port in feed])
        actual = {name: values.tolist() for output, values in result.items() for name in output.get_names()}
        for name in expected:
            if name in actual or not options["skip_missing_outputs"]:
                yield f"{name} of {call!a}", expected[name], actual.get(name)
        to_decode += [] if together else expected["input_ids"]
    for ids in to_decode if decoders else ():
        text = tokenizer.decode(ids, skip_special_tokens=skip, clean_up_tokenization_spaces=clean)
        text = reference.decode(ids, skip) if reference and not clean else text
        yield f"text of {ids}", [text.rstrip("\0")], decoders[0](np.array([ids], np.int64))["string_output"].tolist()


def compare_genai(load: Any, case: dict[str, Any]) -> Any:
    import tempfile

    import openvino

    options, texts = case["options"], case["texts"]
    tokenizer, _ = prepare(load, case)
    # GenAI takes these when it is called, not from the conversion.
    plain = options | dict.fromkeys(("add_special_tokens", "skip_special_tokens", "use_max_padding", "pair"))
    if not case["converts_to_length"]:
        plain |= {"truncation": None, "max_length": None}
    gguf = case["exported"] if case["is_gguf"] else None
    graphs = [] if gguf else graphs_for(tokenizer, case["exported"], plain)
    with tempfile.TemporaryDirectory() as folder:
        for model, name in zip(graphs, ("tokenizer", "detokenizer"), strict=False):
            openvino.save_model(model, os.path.join(folder, f"openvino_{name}.xml"), compress_to_fp16=False)
        genai = open_genai(gguf or folder, options["pair"])
        yield "conversion", "succeeds", "succeeds"
        if chat := case.get("chat"):
            own = None if tokenizer.chat_template else processors_template(case["load"])
            yield (
                "prompt",
                original_prompt(tokenizer, chat, own),
                genai_prompt(genai, chat, None if case["exported"] else own),
            )
            return
        padding = "max_length" if options["use_max_padding"] else options["batch"]
        rows = [tuple(texts)] if options["pair"] else texts
        expected = tokenizer(
            rows, add_special_tokens=options["add_special_tokens"], truncation=options["truncation"], padding=padding
        )
        ids = expected["input_ids"]
        for name, actual in ask_genai(genai, options, texts, []).items():
            if name in expected:
                yield f"{name} of {texts!a}", expected[name], actual
        if len(texts) == 1 and ids[0]:
            text = tokenizer.decode(ids[0], skip_special_tokens=options["skip_special_tokens"])
            yield f"text of {ids[0]}", {"string_output": [text]}, ask_genai(genai, options, [], ids[0])


def compare_server(load: Any, case: dict[str, Any]) -> Any:
    import json
    from pathlib import Path

    import openvino_genai

    tokenizer, _ = prepare(load, case)
    folder = Path(case["exported"]).parent if case["exported"] else None
    genai = openvino_genai.Tokenizer(case["exported"] if case["is_gguf"] else folder) if folder else None
    yield "conversion", "succeeds", "succeeds"
    if folder and case["unparsed"]:
        yield case["unparsed"], dict, type(settings_in(folder / case["unparsed"]))
    elif not case["options"]["chat"]:
        pair = case["texts"] or ["a", "b"]
        actual = server_pair(genai, rerank_frame(genai, str(folder)), *pair)
        for name, expected in original_pair(tokenizer, *pair).items():
            yield f"{name} of {pair!a}", expected, actual.get(name, expected)
    else:
        chat = json.loads(case["texts"][0])
        own = None if tokenizer.chat_template else processors_template(case["load"])
        expected = original_prompt(tokenizer, chat, own)
        if folder:
            stored, tokens = told_by_genai(genai)
            templates = [source for _, source in templates_in(folder, stored)]
        else:
            tokens = {"bos_token": tokenizer.bos_token or "", "eos_token": tokenizer.eos_token or ""}
            templates = [tokenizer.get_chat_template(own, chat.get("tools"))] * 2
        yield "prompt", expected, server_prompt(templates, tokens, chat, parts_of(chat)[2])


def processors_template(load: dict[str, Any]) -> str:
    import json

    from transformers.utils import cached_file

    where = {"subfolder": load["subfolder"] or "", "revision": load.get("revision")}
    with open(str(cached_file(load["model_id"], "chat_template.json", **where)), encoding="utf-8") as file:
        return json.load(file)["chat_template"]


def compare_op(case: dict[str, Any], read: Any) -> Any:
    import numpy as np
    import openvino

    arrays = [
        np.frombuffer(each, np.uint8).copy() if isinstance(each, bytes) else np.array(each[1], each[0])
        for each in case["inputs"]
    ]
    model = build_op(case["ov_op"], case["attributes"], arrays[: case["arity"]], case["fed"])
    compiled = openvino.Core().compile_model(model, "CPU")
    yield "building the op", "succeeds", "succeeds"
    result = compiled([arrays[position] for position in case["fed"]])
    yield case["ov_op"], case["expected"], read([*result.to_tuple(), *arrays[case["arity"] :]])


def verdict(comparisons: Any) -> int:
    import faulthandler
    import traceback

    differs = False
    try:
        for label, expected, actual in comparisons:
            differs |= expected != actual
            print(f"{'same' if expected == actual else 'DIFFERENT'}: {label[:300]}", flush=True)
            print(f"  expected: {ascii(expected)[:600]}\n  actual:   {ascii(actual)[:600]}", flush=True)
            if "--child" in sys.argv:  # Set-up is over, so a long silence from here on is a hang.
                faulthandler.dump_traceback_later(8, exit=True)
    except (ImportError, FileNotFoundError) as error:
        print(f"The comparison could not be made: {error!a}")
        return 2
    except Exception:
        print(traceback.format_exc(limit=-3))
        differs = True
    print("MISMATCH" if differs else "MATCH")
    return int(differs)


def in_a_child(compare: Any) -> int:
    """The fault can kill or hang the process."""
    import subprocess

    if "--child" in sys.argv:
        return compare()
    code = subprocess.run([sys.executable, __file__, "--child"], check=False).returncode
    print(
        f"The comparison ended with exit code {code}.",
        "MISMATCH" if code not in (0, 2) else "MATCH" if not code else "",
        sep="\n",
    )
    return code if code in (0, 2) else 1
