"""What `repair` writes is nowhere worse than what it replaces, and is a whole export."""

import json
from pathlib import Path

import numpy as np
import openvino
import openvino_genai
import pytest
from tokenizers import Tokenizer, decoders, models
from transformers import AutoTokenizer

from test_folder import DONE, END, GENERATING, TEMPLATE, class_that_ignores_its_file, export
from test_repair import FALLING_BACK
from tiny import byte_level, edit, planted, save, word_piece
from tokenizer_diagnostics import DiagnosisError, repair
from tokenizer_diagnostics.deploying import Deployment
from tokenizer_probe.records import Setup


def graph(folder, name="tokenizer"):
    return openvino.compile_model(Path(folder, f"openvino_{name}.xml"), "CPU")


def contents(folder):
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_the_output_is_the_whole_export_with_its_template_and_stop_id_mended(tmp_path, here):
    model = save(byte_level(special=("<end>", "<done>")), tmp_path / "model", eos_token="<end>", pad_token="<end>")
    Path(model, "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    old, new = tmp_path / "old", tmp_path / "new"
    files = {"openvino_model.xml": GENERATING, "openvino_model.bin": "w" * 2**20, ".env": "secret"}
    export(model, old, "right", files | {"generation_config.json": {"eos_token_id": END, "top_k": 3}})
    before = contents(old)
    # Were this link written through, the export would change.
    new.mkdir()
    (new / "generation_config.json").symlink_to(old / "generation_config.json")

    result = repair(model, exported=str(old), output=new, **here)
    assert (result.status, result.exit_code(), contents(old)) == ("repaired", 0, before)
    changed = {each.file: each.why for each in result.changed}
    differ = {name for name, data in contents(new).items() if before.get(name) != data and name[0] != "."}
    assert {"chat_template.jinja", "generation_config.json"} <= differ <= changed.keys()
    assert "<done>" in changed["generation_config.json"] and "on the left" in changed["openvino_tokenizer.xml"]
    assert not any((new / name).samefile(old / name) for name in before)
    assert (new / ".env").read_text() == "secret"
    config = openvino_genai.GenerationConfig(new / "generation_config.json")
    assert (config.stop_token_ids, config.top_k) == ({END, DONE}, 3)
    genai = openvino_genai.Tokenizer(new)
    assert genai.apply_chat_template([{"role": "user", "content": "hi"}], False) == "user: hi<done>\n"
    assert genai.encode(["a", "a b"]).attention_mask.data[0].tolist() == [0, 0, 1]


def test_only_our_own_files_are_replaced(tmp_path):
    old, new, made = (tmp_path / name for name in ("old", "new", "made"))
    for folder in (old, made):
        folder.mkdir()
        (folder / "openvino_tokenizer.xml").write_text(folder.name)

    def deploy():
        setup = Setup("pretrained", {}, exported=str(old / "openvino_tokenizer.xml"))
        Deployment(new, setup).write(made, ["openvino_tokenizer.xml"])

    for name, text in (("config.json", "1"), ("config.json", "22"), ("chat_template.jinja", "")):
        (old / name).write_text(text)
        deploy()
        assert (new / name).read_text() == text
    (old / "chat_template.jinja").unlink()
    deploy()
    assert not (new / "chat_template.jinja").exists()
    (new / "config.json").write_text("the user's")
    with pytest.raises(DiagnosisError, match=r"config\.json, which we did not write"):
        deploy()


def test_a_deployment_takes_no_stray_file_and_spoils_no_model_or_other_export(tmp_path):
    def folder(name, *files):
        (tmp_path / name).mkdir()
        for file in ("openvino_tokenizer.xml", *files):
            (tmp_path / name / file).write_text(f"{name} {file}")
        return tmp_path / name

    def deploy(old, output, *changed):
        setup = Setup("pretrained", {}, (str(model),), exported=old and str(old / "openvino_tokenizer.xml"))
        return Deployment(output, setup).write(made, ["openvino_tokenizer.xml", *changed])

    made, model, new = folder("made", "chat_template.jinja"), tmp_path / "model", tmp_path / "new"
    loose = folder("loose", "rows.jsonl", "tokenizer.json")
    assert {Path(each).name for each in deploy(loose, new)} == {"openvino_tokenizer.xml", "tokenizer.json"}
    deploy(folder("whole", "openvino_model.xml", "config.json"), new)
    before = contents(new)
    with pytest.raises(DiagnosisError, match="holds another export"):
        deploy(loose, new)
    model.mkdir()
    with pytest.raises(DiagnosisError, match="the model's own folder"):
        deploy(None, model, "chat_template.jinja")
    assert (contents(new), contents(model)) == (before, {})


def test_leaving_the_detokenizer_out_keeps_an_earlier_one(tmp_path, here):
    model, decoder = save(byte_level(), tmp_path / "model"), tmp_path / "new/openvino_detokenizer.xml"
    repair(model, output=tmp_path / "new", **here)
    before = decoder.read_bytes()
    repair(model, output=tmp_path / "new", with_detokenizer=False, **here)
    assert decoder.read_bytes() == before


def test_new_graphs_pad_and_truncate_as_an_exporters_would_and_keep_the_rows_of_a_blank_batch(tmp_path, here):
    """The repair for text that spells a byte token adds a split, which gives one row for a batch with no text."""
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"<0xA>ab", "ab"]
    backend = models.BPE({token: index for index, token in enumerate(tokens)}, [("a", "b")], byte_fallback=True)
    tokenizer = Tokenizer(backend)
    tokenizer.decoder = FALLING_BACK
    tokenizer.add_special_tokens(["<unk>"])
    model = save(tokenizer, tmp_path / "model", pad_token="<unk>")
    # The exporter skipped the tokenizer.
    Path(model, "openvino_model.xml").write_text(GENERATING)
    result = repair(model, output=tmp_path / "new", max_length=8, **here)
    assert "which the exporter had skipped" in result.changed[0].why and (tmp_path / "new/openvino_model.xml").exists()
    encode, texts = graph(tmp_path / "new"), ["a", "b" * 20 + "a"]
    original = AutoTokenizer.from_pretrained(model, padding_side="left", truncation_side="left")
    assert encode(texts)["input_ids"].tolist() == original(texts, padding=True, truncation=True, max_length=8).input_ids
    assert len(encode(np.array(["", ""]))["input_ids"]) == 2


def near_ties():
    """Rounded, `pm` splits otherwise than the original. Whole, a long run of threes does."""
    scores = [("<unk>", 0.0), ("p", -5.0025), ("m", -5.0), ("pm", -10.0035)]
    scores += [("0", -7.3), (".", -3.9), ("3", -8.1), ("33", -9.7), ("333", -11.3)]
    tokenizer = Tokenizer(models.Unigram(scores, 0))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(["<unk>"])
    return tokenizer


def test_saving_whole_is_left_out_if_it_breaks_a_row_and_the_rows_decide_the_exit_code(tmp_path, here):
    model = save(near_ties(), tmp_path / "model")
    export(model, tmp_path / "old")
    original, stock = AutoTokenizer.from_pretrained(model), graph(tmp_path / "old")
    rows = [start + "3" * length for start in ("0.", ".", "00", "p0.") for length in range(2, 40)]
    rows = [row for row in rows if stock([row])["input_ids"][0].tolist() == original(row).input_ids]
    assert len(rows) > 10
    (tmp_path / "rows.txt").write_text("\n".join(rows))
    result = repair(model, exported=str(tmp_path / "old"), output=tmp_path / "new", data=tmp_path / "rows.txt", **here)
    encode = graph(tmp_path / "new")
    assert all(encode([row])["input_ids"][0].tolist() == original(row).input_ids for row in rows)
    (note,) = (note for note in result.notes if "16 bits" in note)
    assert "left out, since it mends" in note and " and breaks " in note
    assert result.exit_code() == 0 and result.remaining and result.status != "repaired"


def test_an_export_that_is_better_than_a_new_conversion_is_kept(tmp_path, monkeypatch, here):
    model = save(byte_level(), tmp_path / "model")
    export(model, tmp_path / "old")
    with (planted(monkeypatch, tmp_path) / "tokenizer_pipeline.py").open("a", encoding="utf-8") as file:
        file.write(
            "\n_finalize = TokenizerPipeline.finalize\n"
            "_spoiling = RegexNormalizationStep('w', 'v')\n"
            "TokenizerPipeline.finalize = lambda it: (it.steps.insert(1, _spoiling), _finalize(it))\n"
        )
    result = repair(model, exported=str(tmp_path / "old"), output=tmp_path / "new", **here)
    assert (result.repairs, result.exit_code()) == ([], 0)
    assert (
        graph(tmp_path / "new")(["w"])["input_ids"][0].tolist() == AutoTokenizer.from_pretrained(model)("w").input_ids
    )


def test_rows_of_pairs_get_a_second_input_and_decide_the_exit_code(tmp_path, here):
    """A text is cut to fit beside its partner, and the op gives an odd token to the wrong one."""
    model = save(byte_level(), tmp_path / "model")
    (tmp_path / "rows.csv").write_text("query,passage\nabcdefg,hijklmn\n")
    rows = {"data": tmp_path / "rows.csv", "column": "query", "pair_column": "passage"}
    result = repair(model, output=tmp_path / "new", max_length=7, **rows, **here)
    assert len(graph(tmp_path / "new").inputs) == 2 and result.exit_code() == 1
    assert any(each.found_in == "caller" and len(each.texts) == 2 for each in result.remaining)


def test_a_doubtful_reference_is_not_mended_towards(tmp_path, here):
    with pytest.raises(DiagnosisError, match=r"reference is in doubt.*Pass the original"):
        repair(class_that_ignores_its_file(tmp_path / "export"), output=tmp_path / "new", **here)
    assert not (tmp_path / "new").exists()


def test_a_rebuilt_detokenizer_is_kept_for_a_model_that_cleans_up_spaces(tmp_path, monkeypatch, here):
    """The variants switch the clean-up off. A repair that did not follow them would seem to break them."""
    pipeline = planted(monkeypatch, tmp_path) / "tokenizer_pipeline.py"
    edit(pipeline, "| (n't))", "| (n't)| (q))")
    plain = word_piece()
    # With these, a variant's text on which the clean-up acts is not cut.
    more = {word: index for index, word in enumerate(["'", "wait", "what", "here"], plain.get_vocab_size())}
    plain.model = models.WordPiece(plain.get_vocab() | more, unk_token="[UNK]")
    model = save(plain, tmp_path / "model", pad_token="[PAD]", clean_up_tokenization_spaces=True)
    result = repair(model, output=tmp_path / "new", **here)
    assert any("Rebuilt the detokenizer" in each.did for each in result.repairs), result.notes
    ids = AutoTokenizer.from_pretrained(model)("a quail , an owl")["input_ids"]
    assert graph(tmp_path / "new", "detokenizer")(np.array([ids]))[0][0] == "a quail, an owl"
