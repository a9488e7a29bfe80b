"""What `verify_fix` and `survey` call worse: a fault in any one variant, another interface, or a far slower graph."""

import itertools
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import venvs
from in_process import session_for
from tiny import save, scratch_converter, word_piece
from tokenizer_diagnostics import diagnose, survey, verify_fix
from tokenizer_probe.records.comparing import compare
from tokenizer_probe.records.runs import PLAIN, Alike, Run, VariantRun
from tokenizer_probe.search.runs import Suite, record
from tokenizer_probe.search.variants import BATCHES, GRAPH_VARIANTS, VARIANTS, Variant
from tokenizer_probe.support.channel import Budget

AROUND_CONVERSION = """
import functools
from tokenizers import normalizers

_convert = convert_tokenizer


@functools.wraps(_convert)
def convert_tokenizer(tokenizer, **flags):
    called = (
        flags.get("number_of_inputs") == 2,
        not flags["add_special_tokens"],
        bool(flags.get("clean_up_tokenization_spaces")),
        flags["truncation"] and tokenizer.truncation_side,
        flags["use_max_padding"],
        tokenizer.padding_side,
    )
    {change}
    return _convert(tokenizer, **flags)
"""
AROUND_GENAI = """
_Tokenizer, _TextStreamer = Tokenizer, TextStreamer


def _spoil(given):
    return given.replace("e", "a") if isinstance(given, str) else [_spoil(each) for each in given]


class Tokenizer(_Tokenizer):
    def encode(self, given, **settings):
        shape = "single" if isinstance(given, str) else "batch" if isinstance(given[0], str) else "pair"
        special, side = not settings["add_special_tokens"], settings.get("padding_side")
        called = ("text", shape, special, side == "left", "max_length" in settings)
        return super().encode(_spoil(given) if called == {called} else given, **settings)

    encode.__doc__ = _Tokenizer.encode.__doc__


if {called}[0] == "stream":
    TextStreamer = lambda tokenizer, write: _TextStreamer(tokenizer, lambda text: write(_spoil(text)))
"""
# It edits the tokenizer in place, which must not reach the reference.
SPOIL = 'tokenizer.backend_tokenizer.normalizer = normalizers.Replace("e", "a")'


def add_to(package, code):
    with (package / "__init__.py").open("a", encoding="utf-8") as file:
        file.write(code)


def plant(variant, packages):
    """A fault that shows in this way of calling."""
    pair, special, to_length = variant.shape == "pair", variant.switches_special_tokens, variant.pads_to_length
    if variant.runtime == "genai":
        called = ("stream" if variant.streams else "text", variant.shape, special, variant.padding == "left", to_length)
        add_to(packages / "openvino_genai", AROUND_GENAI.format(called=called))
        return
    called = (
        pair,
        special,
        variant.switches_clean_up,
        variant.truncation or False,
        to_length,
        variant.padding or "right",
    )
    fault = 'tokenizer.padding_side = "left"' if variant is BATCHES else SPOIL
    add_to(packages / "openvino_tokenizers", AROUND_CONVERSION.format(change=f"if called == {called}: {fault}"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A sound tokenizer, an environment whose converter and GenAI can be edited, and a report from before any edit."""
    folder = tmp_path_factory.mktemp("project")
    packages = venvs.site_packages(venvs.linked(folder / "head", without=["openvino_tokenizers"]))
    scratch_converter(packages)
    (packages / "openvino_genai").unlink()
    (packages / "openvino_genai").mkdir()
    for file in Path(find_spec("openvino_genai").origin).parent.iterdir():
        link = packages / "openvino_genai" / file.name
        shutil.copy(file, link) if file.suffix == ".py" else link.symlink_to(file)
    save(word_piece(), folder / "model", pad_token="[PAD]", eos_token="[SEP]")
    assert diagnose("model", texts=["owl"], venv="head", workspace=folder, save_to="report.json").status == "match"
    return folder, packages


@pytest.fixture
def editing(project):
    folder, packages = project
    files = {
        file: file.read_bytes() for file in packages.glob("openvino_*/__init__.py") if not file.parent.is_symlink()
    }
    yield folder, packages
    for file, content in files.items():
        file.write_bytes(content)


def surveyed(folder, tmp_path):
    return survey(["model"], output=tmp_path / "out", workspace=folder, venv="head", base_venv=sys.executable)


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param(each, id=each.name, marks=[] if each.name == "left_truncation" else [pytest.mark.exhaustive])
        for each in VARIANTS
    ],
)
def test_a_fault_that_one_variant_shows_is_a_regression_and_is_new(variant, editing, tmp_path):
    folder, packages = editing
    plant(variant, packages)
    verified = verify_fix(folder / "report.json")
    assert (verified.outcome, verified.exit_code()) == ("regressed", 1), verified.description
    found = surveyed(folder, tmp_path)
    assert found.exit_code() == 1 and found.causes[0].change == "new"


def test_every_variant_is_run_and_compared(tmp_path):
    """The same graphs, held to an original that has changed."""
    session = session_for(save(word_piece(), tmp_path, pad_token="[PAD]"))
    before = record(session, Budget(600), Suite(is_timed=False)).run
    session._store.remembered.clear()
    session.original.tokenizer.add_tokens(["the", "a"])
    after = record(session, Budget(600), Suite(is_timed=False)).run
    assert {change.variant for change in compare(before, after).broke} >= {variant.name for variant in VARIANTS}


def test_every_two_settings_occur_together():
    def settings(variant):
        padding = variant.padding or ("right" if variant.shape == "batch" else None)
        return variant.shape, variant.switches_special_tokens, variant.switches_clean_up, variant.truncation, padding

    rows = [settings(variant) for variant in (Variant(PLAIN), *GRAPH_VARIANTS)]
    sides = (None, "left", "right")
    values = [("single", "batch", "pair"), (False, True), (False, True), sides, sides]
    for first, second in itertools.combinations(range(len(values)), 2):
        missing = set(itertools.product(values[first], values[second])) - {(row[first], row[second]) for row in rows}
        # A batch is always padded.
        assert missing == ({("batch", None)} if (first, second) == (0, 4) else set())


def test_a_lost_setting_another_type_and_a_quadratic_pattern_are_regressions(editing):
    folder, packages = editing
    slow = "tokenizer.backend_tokenizer.normalizer = normalizers.Replace(Regex(r' (?=[^~]*[~^])'), '')"
    changes = ["from tokenizers import Regex", slow, "tokenizer.eos_token = None", "import openvino"]
    changes.append("flags['tokenizer_output_type'] = openvino.Type.i32")
    add_to(packages / "openvino_tokenizers", AROUND_CONVERSION.format(change="; ".join(changes)))
    verified = verify_fix(folder / "report.json")
    assert verified.outcome == "regressed"
    assert {each.signature for each in verified.regressions} >= {
        "python:slower",
        "python:stored-eos_token_id:interface-changed",
        "python:tokenizer-output-input_ids:interface-changed",
    }


def run_with(agreed=(), differed=(), **more):
    inputs = [Alike(["input_ids"], characters=[(each, each) for each in agreed])]
    inputs.append(Alike([], ["input_ids"], characters=[(each, each) for each in differed]))
    return Run({PLAIN: VariantRun({"the tokenizer's output input_ids": "i64"}, inputs)}, **more)


def test_each_input_is_broken_mended_still_wrong_or_unknown():
    delta = compare(run_with(agreed=[1, 5], differed=[2, 3]), run_with(agreed=[2, 5, 6], differed=[1, 3, 4]))
    lists = (delta.broke, delta.mended, delta.still, delta.unknown)
    assert [[set(change.keys) for change in changes] for changes in lists] == [[{1}], [{2}], [{3}], [{4}]]


def test_what_was_not_run_is_unknown_if_it_could_hide_anything():
    assert not compare(run_with([1]), run_with([1], not_run={"rest": "time"})).is_no_worse
    assert not compare(run_with([1, 2]), run_with([1], not_run={"rest": "crashes"})).is_no_worse
    assert compare(run_with([1]), run_with([1], not_run={"rest": "crashes"})).is_no_worse


@pytest.mark.parametrize(
    ("after", "is_broken"),
    [
        ([0.002, 0.03, 0.5], True),
        ([0.004, 0.016, 0.06, 0.25], False),
        ([3.0], True),
        ([0.001, 0.002], True),
        ([0.001, 0.002, 0.004, 0.05], False),
    ],
    ids=["quadratic", "a slower machine", "far slower", "fails when longer", "too quick to matter"],
)
def test_only_a_graph_that_is_far_slower_is_broken(after, is_broken):
    delta = compare(Run(pace={"words": [0.001, 0.001, 0.003, 0.012]}), Run(pace={"words": after}))
    assert bool(delta.broke) == is_broken
