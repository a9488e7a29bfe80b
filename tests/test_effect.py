"""What differing rows do to a model's output. The right numbers come from GenAI's own pipelines, or by hand."""

import http.server
import json
import shutil
import statistics
import threading
from pathlib import Path

import numpy as np
import openvino
import openvino.opset13 as ops
import openvino_genai as genai
import pytest
from safetensors.numpy import save_file
from tokenizers import normalizers
from transformers import AutoTokenizer

import tiny_models
from in_process import session_for
from tokenizer_probe.bench.observation import Comparison, Observation
from tokenizer_probe.engine.ops import Failure
from tokenizer_probe.records import Case
from tokenizer_probe.search.effect import Meter
from tokenizer_probe.search.ledger import Outcome
from tokenizer_probe.support.channel import Budget

# Two causes: a final sigma, and marks that NFC must reorder.
PARTS = {"normalizer": normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])}
SIGMA, MARKS = "οδος", "e\u0302\u0323"
ROWS = ["an owl", f"the long way to the {SIGMA}", f"a much longer way to the old {SIGMA}", f"x{MARKS}"]
EXACT = {"INFERENCE_PRECISION_HINT": "f32"}
TABLE, TYPES = (np.random.default_rng(3).normal(size=(rows, 8)).astype(np.float32) for rows in (264, 2))
MEAN, LAST = {"pooling_mode_mean_tokens": True}, {"pooling_mode": "lasttoken"}


def save_model(export, output="last_hidden_state", finish=lambda states: states):
    """Each place has the sum of the vectors up to the next, so every pooling gives another cosine."""
    inputs = [
        ops.parameter([-1, -1], np.int64, name=name) for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    vectors = ops.add(ops.gather(ops.constant(TABLE), inputs[0], 0), ops.gather(ops.constant(TYPES), inputs[2], 0))
    value = finish(ops.add(ops.cum_sum(vectors, 1), ops.reduce_mean(vectors, [1], True)))
    value.output(0).set_names({output})
    openvino.save_model(openvino.Model([value], inputs), export / "openvino_model.xml", compress_to_fp16=False)


def states_of(ids):
    vectors = TABLE[ids].astype(float) + TYPES[0]
    return vectors.cumsum(0) + vectors.mean(0)


def both_ids(folder, text):
    fed = genai.Tokenizer(folder / "export").encode(text).input_ids.data[0].tolist()
    return AutoTokenizer.from_pretrained(folder / "model")(text)["input_ids"], fed


def cosine(first, second):
    return np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)


def write(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))


def modules(folder, pooling, *later):
    names = [("Transformer", ""), ("Pooling", "1_Pooling"), *((kind, f"2_{kind}") for kind in later)]
    write(folder / "modules.json", [{"type": f"sentence_transformers.models.{a}", "path": b} for a, b in names])
    write(folder / "1_Pooling/config.json", pooling)


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    save_model(tiny_models.embedder(folder, PARTS))
    modules(folder / "model", MEAN, "Normalize")
    return folder


@pytest.fixture
def copy(embedder, tmp_path):
    return Path(shutil.copytree(embedder, tmp_path / "copy"))


@pytest.fixture(scope="module")
def truth(embedder):
    """Each differing row's cosine: GenAI's pipeline on one side, and the original's ids on the other."""
    pooling = genai.TextEmbeddingPipeline.PoolingType.MEAN
    pipeline = genai.TextEmbeddingPipeline(embedder / "export", "CPU", pooling_type=pooling, **EXACT)
    return [cosine(states_of(both_ids(embedder, row)[0]).mean(0), pipeline.embed_query(row)) for row in ROWS[1:]]


@pytest.fixture
def run(command, here):
    def run(tool, folder, *flags):
        places = ("--exported", folder / "export", "--venv", here["venv"], "--workspace", here["workspace"])
        return command(tool, folder / "model", *flags, *places, "--json")

    return run


@pytest.fixture
def audit(run, tmp_path):
    def audit(folder, *flags, rows=ROWS):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return run("audit", folder, "--data", tmp_path / "rows.jsonl", *flags)

    return audit


def session_of(folder):
    return session_for(folder / "model", str(folder / "export/openvino_tokenizer.xml"))


def measure(session, sides, seconds=600):
    """`sides` has the outputs, or only the ids, of the original and the graph. Gives the values and their sum."""
    meter = Meter.of(session, Budget(seconds))
    try:
        for pair in sides:
            outputs = [{"input_ids": [side]} if isinstance(side, list) else side for side in pair]
            meter.add(Observation(Case(), Comparison(*outputs)), Outcome(Case(), "failed"), is_chat=False)
        return list(meter.measure(every_row=True)), meter.result({})
    finally:
        meter.close()


def test_the_effect_is_told_overall_by_cause_and_by_row(embedder, audit, truth, tmp_path):
    result = audit(embedder, "--failures-to", tmp_path / "failures.jsonl")
    numbers = {"rows": 3, "median": statistics.median(truth), "worst": min(truth)}
    assert result.code == 1 and result.effect.pop("measure") == "cosine"
    assert result.effect == pytest.approx(numbers, abs=1e-5)
    failures = [json.loads(line) for line in (tmp_path / "failures.jsonl").read_text().splitlines()]
    assert [each["effect"] for each in failures] == pytest.approx(truth, abs=1e-5)
    # The rarer cause moves its row further.
    assert [each["failed"] for each in result.causes] == [1, 2]
    assert [each["effect"]["worst"] for each in result.causes] == pytest.approx([truth[2], min(truth[:2])], abs=1e-5)
    assert result.causes[1]["effect"]["median"] == pytest.approx(statistics.median(truth[:2]), abs=1e-5)
    assert [each["signature"] for each in result.findings] == [each["signature"] for each in result.causes]
    assert f"is {result.effect['worst']} at worst" in result.description and "min_cosine" in result.next_step
    assert "PoolingType.MEAN" in str(result.notes)


def test_each_limit_that_is_given_must_hold(embedder, audit, truth, tmp_path):
    loose, tight = ("--min-cosine", min(truth) - 1e-4), ("--min-cosine", min(truth) + 1e-4)
    saved, narrow = tmp_path / "audit.json", tmp_path / "narrow.json"
    passed = audit(embedder, *loose, "--save-to", saved)
    assert (passed.code, passed.status, passed.excused) == (0, "diverges", {"min_cosine": 3})
    assert audit(embedder, *tight, "--max-rate", 1).code == 1
    assert audit(embedder, *loose, "--max-rate", 0.5).code == 1
    assert audit(embedder, *loose, "--max-rate", 1, "--baseline", saved).code == 0
    failed = audit(embedder, *tight, "--baseline", saved)
    assert failed.code == 1 and "is below" in failed.description
    document = json.loads(saved.read_text())
    write(narrow, document | {"causes": document["causes"][:1]})
    assert audit(embedder, *loose, "--baseline", narrow).code == 1


def test_a_sample_covers_each_cause_and_min_cosine_takes_none(embedder, audit):
    rows = [f"a much longer way to {number} the old {SIGMA}" for number in range(300)]
    # Second of its cause, where an even sample does not look.
    rows[1:1] = [SIGMA, f"a much longer way to the old x{MARKS}"]
    sampled = audit(embedder, rows=rows)
    assert [each["effect"]["rows"] for each in sorted(sampled.causes, key=lambda each: each["failed"])] == [1, 100]
    assert "a sample of 101" in sampled.description
    gated = audit(embedder, "--min-cosine", sampled.effect["worst"], rows=rows)
    assert (gated.code, gated.effect["rows"]) == (1, 302)


def test_a_rare_cause_does_not_sway_a_samples_median(embedder, audit):
    common, rare = ROWS[2], ROWS[3]
    result = audit(embedder, rows=[common] * 300 + [rare] * 100)
    assert result.effect["rows"] == 200
    assert result.effect["median"] == result.causes[1]["effect"]["median"] != result.effect["worst"]


def test_rows_that_agree_need_no_model(embedder, audit):
    result = audit(embedder, "--min-cosine", 1, rows=ROWS[:1])
    assert (result.code, result.effect) == (0, {"measure": "cosine", "rows": 0, "median": 1, "worst": 1})


def test_a_row_that_cannot_be_fed_is_never_excused(copy, audit):
    config = json.loads((copy / "export/config.json").read_text())
    _, fed = both_ids(copy, ROWS[3])
    write(copy / "export/config.json", config | {"vocab_size": max(fed)})
    result = audit(copy, "--min-cosine", -1)
    assert result.code == 1 and "cannot be measured" in result.description


def test_a_fault_of_the_folder_is_never_excused(copy, audit):
    tiny_models.store(copy / "export", pad_token_id=5)
    result = audit(copy, "--min-cosine", -1)
    assert (result.code, result.effect["rows"]) == (1, 3)


def test_nor_is_one_that_the_rows_show(tmp_path, audit):
    tiny_models.embedder(tmp_path, add_special_tokens=False)
    result = audit(tmp_path, "--min-cosine", -1, rows=ROWS[:1])
    assert (result.code, result.effect["rows"]) == (1, 1) and "however many rows agree" in result.description


def test_a_model_that_does_not_load_blames_nobody(copy, audit):
    (copy / "export/openvino_model.bin").write_text("version https://git-lfs")
    result = audit(copy, "--min-cosine", -1)
    assert result.code == 2 and "does not load" in result.description and not hasattr(result, "effect")
    assert audit(copy, "--max-rate", 1).code == 0


def test_min_cosine_says_why_it_cannot_apply(copy, audit, command):
    for value in (1.5, "nan"):
        assert "from -1 to 1" in audit(copy, "--min-cosine", value).error
    assert "no exported model" in command("audit", copy / "model", "--data", "none", "--min-cosine", 0).error
    (copy / "export/openvino_model.bin").unlink()
    assert "openvino_model.bin is missing" in audit(copy, "--min-cosine", 0.9).error
    assert Meter.of(session_of(copy), Budget(600)) is None


def test_a_rerankers_score_is_measured_with_its_type_ids(tmp_path, audit):
    export = tiny_models.reranker(tmp_path, PARTS)
    save_model(
        export,
        "logits",
        lambda states: ops.multiply(ops.reduce_mean(ops.reduce_mean(states, [1]), [1], True), np.float32(0.2)),
    )
    query, passage = "the way?", f"to the {SIGMA}"
    fed = genai.TextRerankPipeline(export, "CPU", **EXACT).rerank(query, [passage])[0][1]
    ids = AutoTokenizer.from_pretrained(tmp_path / "model")(query, passage, return_tensors="np")
    logit = openvino.Core().compile_model(export / "openvino_model.xml", "CPU", EXACT)(dict(ids))[0].item()
    moved = abs(1 / (1 + np.exp(-logit)) - fed)
    result = audit(tmp_path, "--column", "q", "--pair-column", "p", rows=[{"q": query, "p": passage}])
    assert moved > 1e-3 and result.effect["measure"] == "score"
    assert result.effect["worst"] == pytest.approx(moved, abs=1e-5)
    assert "a reranker" in audit(tmp_path, "--min-cosine", 0.9).error


def test_diagnose_and_repair_say_which_pooling_to_pass(embedder, run, tmp_path):
    assert "PoolingType.MEAN" in str(run("diagnose", embedder, "--text", "an owl").notes)
    tiny_models.embedder(tmp_path)
    modules(tmp_path / "model", LAST)
    assert "PoolingType.LAST_TOKEN" in str(run("repair", tmp_path, "--output", tmp_path / "mended").notes)


def test_it_pools_as_the_model_does(copy):
    session, (right, fed) = session_of(copy), both_ids(copy, ROWS[1])

    def check(pool):
        wanted = cosine(pool(states_of(right)), pool(states_of(fed)))
        assert measure(session, [(right, fed)])[0] == pytest.approx([wanted], abs=1e-5)

    # The export's files come before the original's.
    modules(copy / "export", {"pooling_mode_max_tokens": True, "pooling_mode_lasttoken": True}, "Dense")
    weight, bias = np.random.default_rng(1).normal(size=(4, 16)) / 20, np.ones(4) / 3
    write(copy / "export/2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"})
    save_file({"linear.weight": weight, "linear.bias": bias}, copy / "export/2_Dense/model.safetensors")
    check(lambda states: np.tanh(weight @ np.concatenate([states.max(0), states[-1]]) + bias))

    write(copy / "export/1_Pooling/config.json", {"pooling_mode": "median"})
    values, measured = measure(session, [(right, fed)])
    assert values == [None] and "names no pooling" in measured.trouble

    for side in ("export", "model"):
        (copy / side / "modules.json").unlink()
        shutil.rmtree(copy / side / "1_Pooling")
    default = genai.TextEmbeddingPipeline(copy / "export", "CPU", **EXACT).embed_query(ROWS[1])
    assert cosine(default, states_of(fed)[0]) == pytest.approx(1, abs=1e-6)
    check(lambda states: states[0])

    modules(copy / "export", LAST)
    save_model(copy / "export", "sentence_embedding", lambda states: ops.reduce_min(states, [1]))
    session = session_of(copy)
    check(lambda states: states.min(0))


def test_what_would_pass_for_an_unmoved_vector_is_not_measured(copy):
    # The model raises on three ids, and gives NaN for a row of two.
    def finish(states):
        length = ops.gather(ops.shape_of(states), [1], 0)
        rows = ops.select(ops.equal(length, np.int64(3)), np.array([2]), length)
        kept = ops.reshape(states, ops.concat([np.array([1]), rows, np.array([8])], 0), False)
        return ops.multiply(kept, ops.convert(ops.not_equal(length, np.int64(2)), np.float32))

    save_model(copy / "export", finish=finish)
    ids = [1, 2, 3, 4]
    typed = {"input_ids": [ids], "token_type_ids": [[0] * 4]}
    others = [Failure("exception", "no"), ids, [], [1, 2, 3, 264], [1, 2, 3, -1], [1] * 65, [1, 2, 3], [1, 2]]
    sides = [*((ids, other) for other in others), (typed, ids), (typed, typed | {"token_type_ids": [[0]]})]
    values, measured = measure(session_of(copy), [(ids, [1, 2, 3, 5]), *sides])
    assert values[0] < 1 and values[1:] == [None] * len(sides)
    assert (measured.overall.rows, sum(measured.unfit.values()), measured.trouble) == (1, len(sides), None)


def test_a_model_that_dies_or_is_slow_is_nobodys_fault(embedder):
    session, sides = session_of(embedder), [([1, 2], [1, number]) for number in range(3, 6)]
    values, measured = measure(session, sides, seconds=0.01)
    assert values == [None] * 3 and "time budget" in measured.trouble and not measured.unfit

    meter = Meter.of(session, Budget(600))
    for number in range(300):
        rows = {"input_ids": [[1, 2]]}, {"input_ids": [[3, number % 200, number // 200]]}
        meter.add(Observation(Case(), Comparison(*rows)), Outcome(Case(), "failed"), is_chat=False)
    values = meter.measure(every_row=True)
    assert next(values) is not None
    meter._process._process.kill()
    assert None in list(values)
    measured = meter.result({})
    meter.close()
    assert "died" in measured.trouble and not measured.unfit and not session.runner.memory_damaged


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        if "tokenizer" in self.path:  # So the cached copy of the original is used.
            self.send_response(503)
        else:
            self.send_response(403 if self.path.startswith("/closed/") else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


def test_pooling_is_not_guessed_when_the_hub_will_not_say(embedder, command, here, tmp_path, monkeypatch):
    (tmp_path / "rows.txt").write_text(ROWS[1], encoding="utf-8")
    flags = ["--exported", embedder / "export", "--data", tmp_path / "rows.txt", "--min-cosine", 0, "--json"]
    results = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        for owner in ("open", "closed"):
            cached = tmp_path / f"models--{owner}--owl"
            shutil.copytree(
                embedder / "model", cached / "snapshots" / ("0" * 40), ignore=lambda *_: ["modules.json", "1_Pooling"]
            )
            (cached / "refs").mkdir()
            (cached / "refs/main").write_text("0" * 40)
            results.append(command("audit", f"{owner}/owl", *flags, "--venv", here["venv"]))
        server.shutdown()
    assert [each.code for each in results] == [0, 2]
    assert "GenAI's default" in str(results[0].notes) and "the hub could not be asked" in results[1].description
