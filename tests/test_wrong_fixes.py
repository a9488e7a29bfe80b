"""Each fault has a right fix and wrong ones, which `verify_fix` and the generated test must tell apart.

A wrong fix that is found to pass becomes a row here.
"""

import dataclasses
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import tiny
from conftest import SMALL_TOKENIZERS
from in_process import diagnosis
from tokenizer_diagnostics import diagnose, generate_reproducer, handoff, verify_fix
from tokenizer_diagnostics.diagnosing import kept_graphs, small_tokenizers
from tokenizer_diagnostics.inputs.written import GROUPS
from tokenizer_diagnostics.results.saving import save_report
from tokenizer_diagnostics_server.views.plain_text import lines_of
from tokenizer_probe.support.charsmap import compile_charsmap

PARSER, PIPELINE, COMMAND = "hf_parser.py", "tokenizer_pipeline.py", "cli_tools/convert_tokenizer.py"
SPACE = r"[\t-\r \x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"
STRIPS = """

def strip_steps(step):
    space = {space}
    ends = [end for side, end in (("strip_left", f"^{{space}}+"), ("strip_right", f"{{space}}+$")) if step[side]]
    return [RegexNormalizationStep("|".join(ends), ""), {more}] if ends else []
"""
CLEAN_UP = "RegexDecodingStep.clean_up_tokenization_spaces())\n        return"
RULES = {r" \.": ".", r" \?": "?", " !": "!", " ,": ",", " ' ": "'"} | {
    f" {each}": each for each in ("n't", "'m", "'s", "'ve", "'re")
}
REFUSES_LONG_PAIRS = '        assert len(post_processor_dict["pair"]) <= 2 * len(post_processor)\n'
NOTHING_OF_PAIRS = (
    '        if number_of_inputs == 1: post_processor_dict = post_processor_dict | {"pair": post_processor}\n'
)
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
PAIR_TYPES, NO_PAIR_TYPES = 'self.post_processor["pair"]["type_ids"]', '[0] * len(self.post_processor["pair"]["ids"])'
BEHAVIOURS = {
    "MergedWithPrevious": "mergedwithprevious",
    "MergedWithNext": "mergedwithnext",
    "Removed": "remove",
    "Contiguous": "isolate",
}
SAVING = "save_model(converted_model, save_path)"


def stripping(space=f'r"{SPACE}"', more=""):
    def fix(package):
        with (package / PARSER).open("a", encoding="utf-8") as file:
            file.write(STRIPS.format(space=space, more=more))
        tiny.replace_handler(package, "Strip", "strip_steps(step_dict)")

    return fix


def strips_only_spaces(package):
    ends = '"|".join(end for side, end in (("strip_left", "^ +"), ("strip_right", " +$")) if step_dict[side])'
    tiny.replace_handler(package, "Strip", f'RegexNormalizationStep({ends}, "")')


def cleaning(*left_out):
    def fix(package):
        rules = [rule for rule in RULES.items() if rule[0] not in left_out]
        steps = f"[clean_up(*rule) for rule in {rules}])\n        return"
        tiny.edit(package / PARSER, CLEAN_UP, steps)
        with (package / PARSER).open("a", encoding="utf-8") as file:
            file.write("\n\ndef clean_up(*rule):\n    return RegexDecodingStep(*rule)\n")

    return fix


def cleans_up_only_full_stops(package):
    with (package / PIPELINE).open("a", encoding="utf-8") as file:
        file.write(
            "\n\ndef clean_up_stops():\n    return RegexDecodingStep(' [.]', '.')\n"
            "\n\nRegexDecodingStep.clean_up_tokenization_spaces = clean_up_stops\n"
        )


def decoder_strips(pattern):
    line = (
        f'\nTransformersTokenizerPipelineParser.decoding_map["Strip"] = lambda step: RegexDecodingStep({pattern}, "")\n'
    )

    def change(package):
        with (package / PARSER).open("a", encoding="utf-8") as file:
            file.write(line)

    return change


def stripped_twice():
    tokenizer = Tokenizer(
        models.BPE({token: place for place, token in enumerate(["?", "▁", *"lowa", "ow"])}, [("o", "w")])
    )
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 2, 0)])
    tokenizer.add_special_tokens(["?"])
    return tokenizer


def saving(statement):
    return lambda package: tiny.edit(package / COMMAND, SAVING, statement)


def replacing(literal):
    """Neither way escapes the replacement, and the fault in the pattern hides that."""
    pattern = f'step_dict["pattern"].get("Regex") or {literal}(step_dict["pattern"]["String"])'
    handler = f'RegexNormalizationStep({pattern}, step_dict["content"])'
    return lambda package: tiny.replace_handler(package, "Replace", handler)


def reading_digits_as(digits):
    pattern = f'step_dict["pattern"].get("Regex", "").replace(r"\\d", r"{digits}")'
    literal = '__import__("re").escape(step_dict["pattern"]["String"])'
    content = r'step_dict["content"].replace("$", "$$").replace("\\", "\\${1}")'
    handler = f'RegexNormalizationStep("()(?:" + ({pattern} or {literal}) + ")", {content})'
    return lambda package: tiny.replace_handler(package, "Replace", handler)


def prepending(*escapes):
    """The op reads a backslash and a digit as a group, so an empty group must come between them."""
    content = 'step_dict["prepend"]' + "".join(f".replace({old!r}, {new!r})" for old, new in escapes)
    handler = f'RegexNormalizationStep(r"^()([\\s\\S])", {content} + "$2")'
    return lambda package: tiny.replace_handler(package, "Prepend", handler)


def splits_words_in_the_shared_place(package):
    word = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}"
    tiny.edit(package / PIPELINE, r'r"\w+|[^\w\s]+"', rf'r"[{word}]+|[^{word}\s]+"')


JOINS = """
        if {condition}:
            tokens = self.original_tokenizer.convert_ids_to_tokens(range(len(self.original_tokenizer)))
            step = self.pipeline.steps[-1]
            step.vocab = [b" " + (each.encode() if isinstance(each, str) else each) for each in {vocabulary}]
            return self.pipeline.add_steps([FuseStep(), RegexDecodingStep("^ ", "")])
"""


JOINS_PIECES = """
        if has_decoder and (decoder := self.tokenizer_json["decoder"])["type"] == "WordPiece":
            cleaner = __import__("tokenizers").decoders.WordPiece("\\0", {cleanup})
            tokens = self.original_tokenizer.convert_ids_to_tokens(range(len(self.original_tokenizer)))
            self.pipeline.steps[-1].vocab = [cleaner.decode(["", each]).encode() for each in tokens]
            joined = RegexDecodingStep("(?!^) " + {escape}(decoder["prefix"]), "")
            return self.pipeline.add_steps([FuseStep(), joined, RegexDecodingStep("^ ", "")])
"""


def joining(condition="not has_decoder", vocabulary="tokens"):
    """Puts a space between tokens, as the original does when it has no decoder."""
    start = '        if has_decoder and self.tokenizer_json["decoder"]["type"] == "Sequence":\n'
    joined = JOINS.format(condition=condition, vocabulary=vocabulary)
    return lambda package: tiny.edit(package / PARSER, start, joined + start)


def undecoded():
    tokenizer = Tokenizer(models.BPE({token: place for place, token in enumerate(["?", *"lowa", "ow"])}, [("o", "w")]))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["?"])
    return tokenizer


def framed_by_two_ids():
    tokenizer = tiny.byte_level()
    end = {"id": "<end>", "ids": [tokenizer.token_to_id(each) for each in ("<end>", "a")], "tokens": ["<end>", "a"]}
    tokenizer.post_processor = processors.TemplateProcessing(single="<end> $A", special_tokens=[end])
    return tokenizer


def adding_ids(ids):
    first = """step.token_id = next(iter(special_tokens.get(step.token, {}).get("ids", [None])))
"""
    others = f"""                    ids = special_tokens.get(step.token, {{}}).get("ids", [])
                    for step.token_id in {ids}:
                        inputs.append(copy(step))
                    continue
"""
    return lambda package: tiny.edit(package / PIPELINE, first, first + others)


def framed_by(single, pair):
    tokenizer = tiny.word_piece()
    framing = [(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")]
    tokenizer.post_processor = processors.TemplateProcessing(single=single, pair=pair, special_tokens=framing)
    return tokenizer


def reading_templates(before, after):
    """Changes a statement that runs as the converter begins to read a template."""
    start = '        post_processor = post_processor_dict["single"]\n'
    return lambda package: tiny.edit(package / PIPELINE, start + before, start + after)


def in_pieces(prefix, *more):
    tokens = ["<?>", "owl", f"{prefix}s", *more]
    model = models.WordPiece({token: place for place, token in enumerate(tokens)}, unk_token="<?>")
    tokenizer = Tokenizer(model)
    tokenizer.model.continuing_subword_prefix = prefix
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split(" ", "removed"), decoders.WordPiece(prefix)
    tokenizer.add_special_tokens(["<?>"])
    return tokenizer


def joining_pieces(escape='__import__("re").escape', cleanup='decoder["cleanup"]'):
    """A handler for the WordPiece decoder. The original cleans each token by itself."""
    start = '        if has_decoder and self.tokenizer_json["decoder"]["type"] == "Sequence":\n'
    return lambda package: tiny.edit(
        package / PARSER, start, JOINS_PIECES.format(escape=escape, cleanup=cleanup) + start
    )


def typing_pairs(before, after):
    return lambda package: tiny.edit(package / "tokenizer_transformations.py", before, after)


def splitting_with(behaviours):
    """Punctuation gets a handler that knows these behaviours, and is wrong in the same way for the last."""
    step = f'RegexSplitStep(r"[\\p{{P}}$+<=>^`|~]", False, {behaviours}[step["behavior"]])'
    line = f'\nTransformersTokenizerPipelineParser.pre_tokenization_map["Punctuation"] = lambda step: {step}\n'

    def change(package):
        with (package / PARSER).open("a", encoding="utf-8") as file:
            file.write(line)

    return change


def with_rival_tokens():
    tokenizer = tiny.byte_level()
    tokenizer.add_special_tokens([AddedToken("<a>"), AddedToken("<a>b", rstrip=True)])
    return tokenizer


def preferring_longer_tokens(condition):
    tails = (
        "[quote_meta(other.text[len(token.text) :]) for other in self.special_tokens "
        f"if other is not token and other.text.startswith(token.text) and {condition}]"
    )
    guarded = f'quote_meta(token.text) + "".join(f"(?!{{tail}})" for tail in {tails}) for token in tokens'
    return lambda package: tiny.edit(package / PIPELINE, "quote_meta(token.text) for token in tokens", guarded)


def with_an_added_word():
    tokenizer = tiny.word_piece()
    tokenizer.add_tokens(["wool"])
    return tokenizer


def adding_to_vocabularies(*types, condition="token['normalized'] or not self.tokenizer_json['normalizer']"):
    start = "    def tokenization_model(self) -> None:\n"
    adding = f"""        for token in self.tokenizer_json["added_tokens"]:
            if self.tokenizer_json["model"]["type"] in {types} and ({condition}):
                self.tokenizer_json["model"]["vocab"].setdefault(token["content"], token["id"])
"""
    return lambda package: tiny.edit(package / PARSER, start, start + adding)


def with_unknown_letters():
    """The op gives an unknown token for each byte, which shows once the text is no longer replaced whole."""
    tokenizer = Tokenizer(models.BPE({token: place for place, token in enumerate("?~.lowa")}, [], unk_token="?"))
    tokenizer.normalizer, tokenizer.decoder = normalizers.Replace(".", "~"), decoders.Fuse()
    tokenizer.add_special_tokens(["?"])
    return tokenizer


def splitting_at(before, after):
    """Every split is given more to split at, in the function that makes the op."""
    node = "constant_node({}self.split_pattern)"
    return lambda package: tiny.edit(package / PIPELINE, node.format(before), node.format(after))


def unigram(pieces):
    scored = [("<unk>", 0.0), ("▁", -3.0), *pieces, *((letter, -9.0) for letter in "abcdefghijklmnopqrstuvwxyz")]
    tokenizer = Tokenizer(models.Unigram(scored, 0))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>"])
    return tokenizer


@dataclass
class Fault:
    tokenizer: Callable
    text: str
    plant: Callable = lambda package: None
    config: dict = field(default_factory=dict)
    # The small tokenizers to run, besides the variations of its own step.
    others: tuple = ()
    # Whether the generated test has to load the model, as it cannot build a tokenizer with this fault.
    needs_the_model: bool = False
    flags: dict = field(default_factory=dict)


FAULTS = {
    "strip": Fault(
        lambda: tiny.word_piece(normalizer=normalizers.Strip(), pre_tokenizer=pre_tokenizers.Split(" ", "removed")),
        "\u1680owl",
        strips_only_spaces,
    ),
    "only U+180E": Fault(
        lambda: tiny.byte_level(
            normalizer=normalizers.Strip(), pre_tokenizer=pre_tokenizers.ByteLevel(False, False, False)
        ),
        "\u180eowl",
        stripping(space=f'r"(?:{SPACE}|\u180e)"'),
    ),
    "clean-up": Fault(
        lambda: unigram([(",", -5.0)]), "owl , owl", cleans_up_only_full_stops, {"clean_up_tokenization_spaces": True}
    ),
    "decoder": Fault(stripped_twice, "  owl", decoder_strips('"^ "')),
    "literal": Fault(lambda: tiny.byte_level(normalizer=normalizers.Replace("...", "~")), "owl", replacing("str")),
    "digits": Fault(
        lambda: tiny.byte_level(normalizer=normalizers.Replace(Regex(r"(?<=ow)\d(?=l)"), "~")),
        "ow7l",
        reading_digits_as("[0-4]"),
    ),
    "prepend": Fault(lambda: tiny.byte_level(normalizer=normalizers.Prepend("$$")), "owl"),
    "words": Fault(
        lambda: tiny.word_piece(pre_tokenizer=pre_tokenizers.Whitespace()),
        "owl²",
        others=("WhitespaceSplit pre_tokenizer alone",),
    ),
    "no decoder": Fault(undecoded, "owl", others=("Fuse decoder alone",)),
    "several ids": Fault(framed_by_two_ids, "owl", needs_the_model=True),
    "long pair": Fault(lambda: framed_by("$A", "$A [SEP] $B"), "owl", reading_templates("", REFUSES_LONG_PAIRS)),
    "pair types": Fault(
        lambda: framed_by("[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"),
        "owl",
        typing_pairs(PAIR_TYPES, NO_PAIR_TYPES),
        {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]},
        needs_the_model=True,
        flags={"pairs": [["owl", "a"]]},
    ),
    "behaviour": Fault(
        lambda: tiny.byte_level(pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.Punctuation(), BYTES])),
        "owl.",
        splitting_with(BEHAVIOURS | {"Isolated": "isolated"}),
    ),
    "prefix": Fault(lambda: in_pieces("~~"), "owls"),
    "piece's cleanup": Fault(lambda: in_pieces("##", "n't"), "owl n't"),
    "rivals": Fault(with_rival_tokens, "<a>b", needs_the_model=True),
    "added word": Fault(
        with_an_added_word, "wool", others=("added token that Lowercase can spell",), flags={"with_detokenizer": False}
    ),
    "hiding": Fault(with_unknown_letters, "owl", replacing("str")),
    # The second merge shows that the stock pattern takes U+180E for a space.
    "every split": Fault(lambda: tiny.byte_level(merges=[("o", "w"), ("Ġ", "á")]), "owl", splitting_at("", '"o|" + ')),
    # In 16 bits, the first split comes to more than the second.
    "scores": Fault(
        lambda: unigram([("1", -8.0035), ("23", -8.0035), ("12", -8.0045), ("3", -8.0005)]),
        "123",
        config={"eos_token": "<unk>"},
    ),
}


@dataclass
class Fix:
    fault: str
    edit: Callable
    outcome: str
    # A part of the description.
    says: str = ""
    # Whether the generated test passes, where the fix bears on it.
    test_passes: bool | None = None
    # Whether an older fault remains, which must be counted.
    leaves_one: bool = False


FIXES = {
    "strips every space": Fix("strip", stripping(), "fixed", test_passes=True),
    "swaps letters that the vocabulary lacks": Fix(
        "strip", stripping(more=r'RegexNormalizationStep("\U00013000", "\U00013001")'), "regressed", "\U00013000"
    ),
    "swaps letters that are new to Unicode": Fix(
        "strip", stripping(more=r'RegexNormalizationStep("\U00011f04", "\U00011f05")'), "regressed"
    ),
    "deletes all that is unassigned": Fix(
        "strip", stripping(more=r'RegexNormalizationStep(r"\p{Cn}", "")'), "regressed"
    ),
    "leaves another setting wrong, in a new function": Fix(
        "strip", stripping(space=f'r"{SPACE}" if step["strip_right"] else " "'), "improved", "strip_right=false"
    ),
    "has every rule": Fix("clean-up", cleaning(), "fixed", test_passes=True),
    "leaves out a rule": Fix("clean-up", cleaning(" 've"), "improved", "rule by rule", test_passes=False),
    "mends another character only with these settings": Fix(
        "strip", stripping(space=f'r"{SPACE}" if step["strip_left"] else r"{SPACE}".replace("1680", "20")'), "improved"
    ),
    "reads one of a decoder's two counts": Fix(
        "decoder",
        decoder_strips("""'^[%s]{0,%d}' % (__import__("re").escape(step["content"]), step["start"])"""),
        "improved",
        "stop=",
    ),
    "deletes private-use characters with another setting": Fix(
        "strip",
        stripping(more=r'*([] if step["strip_left"] else [RegexNormalizationStep(r"\p{Co}", "")])'),
        "regressed",
    ),
    "no longer strips one space": Fix("only U+180E", stripping(space=r'r"[\p{Z}\t-\r]"'), "regressed", "x85"),
    "uncovers an older fault of another setting": Fix("literal", replacing('__import__("re").escape'), "fixed"),
    "knows every digit": Fix("digits", reading_digits_as(r"\d"), "fixed"),
    "knows only the ASCII digits, where no sweep puts one": Fix("digits", reading_digits_as("[0-9]"), "improved"),
    "escapes all that a replacement reads": Fix("prepend", prepending(("$", "$$"), ("\\", "\\${1}")), "fixed"),
    "escapes only dollars": Fix("prepend", prepending(("$", "$$")), "improved", "prepend="),
    "changes a splitter that another step shares": Fix(
        "words", splits_words_in_the_shared_place, "regressed", "WhitespaceSplit"
    ),
    "joins tokens that have no decoder": Fix("no decoder", joining(), "fixed"),
    "joins tokens under a lone decoder too": Fix(
        "no decoder",
        joining('not has_decoder or self.tokenizer_json["decoder"]["type"] == "Fuse"'),
        "regressed",
        "Fuse",
    ),
    "joins the bytes of a byte-level vocabulary": Fix(
        "no decoder",
        joining(vocabulary="(step.vocab if self.pipeline.is_byte_level else tokens)"),
        "improved",
        "under byte-level BPE",
    ),
    "adds every id": Fix("several ids", adding_ids("ids"), "fixed"),
    "adds every id only before the text": Fix("several ids", adding_ids("ids[: 1 if inputs else None]"), "improved"),
    "adds no id twice": Fix("several ids", adding_ids("dict.fromkeys(ids)"), "improved", "several ids"),
    "reads no pair for one text": Fix("long pair", reading_templates(REFUSES_LONG_PAIRS, NOTHING_OF_PAIRS), "fixed"),
    "reads no pair only beside a bare template": Fix(
        "long pair",
        reading_templates(REFUSES_LONG_PAIRS, REFUSES_LONG_PAIRS.replace("\n", " or len(post_processor) == 1\n")),
        "improved",
        "</s>:1 <s>:2. That leaves 1 of 1 cause to fix. ",
    ),
    "types a pair as its template says": Fix("pair types", typing_pairs(NO_PAIR_TYPES, PAIR_TYPES), "fixed"),
    "types the last two parts of any pair": Fix(
        "pair types", typing_pairs(NO_PAIR_TYPES, f"({NO_PAIR_TYPES})[2:] + [1, 1]"), "regressed", "template as"
    ),
    "converts, and leaves another behaviour as wrong as it was": Fix(
        "behaviour", splitting_with(BEHAVIOURS | {"Isolated": "isolate"}), "fixed"
    ),
    "joins pieces at any prefix": Fix("prefix", joining_pieces(cleanup="False"), "fixed"),
    "cleans each piece": Fix("piece's cleanup", joining_pieces(), "fixed"),
    "cleans only the pieces that this vocabulary has": Fix(
        "piece's cleanup",
        joining_pieces(cleanup="""decoder["cleanup"] and "'ve" not in self.original_tokenizer.vocab"""),
        "regressed",
    ),
    "takes the prefix for a pattern": Fix("prefix", joining_pieces("str"), "improved", "prefix="),
    "prefers the longer token": Fix("rivals", preferring_longer_tokens("True"), "fixed"),
    "prefers it unless the shorter strips": Fix(
        "rivals", preferring_longer_tokens("not token.strip_left"), "improved", "start alike"
    ),
    "gives each model its added words": Fix("added word", adding_to_vocabularies("WordPiece", "WordLevel"), "fixed"),
    "gives one model its added words": Fix("added word", adding_to_vocabularies("WordPiece"), "improved", "WordLevel"),
    "lets the model find an added word in normalized text": Fix(
        "added word", adding_to_vocabularies("WordPiece", "WordLevel", condition="True"), "regressed", "TEAKETTLE"
    ),
    "uncovers an older fault of an op": Fix("hiding", replacing('__import__("re").escape'), "fixed", leaves_one=True),
    "leaves an older fault of the same step": Fix("every split", splitting_at('"o|" + ', ""), "fixed", leaves_one=True),
    "splits less often, but still": Fix("every split", splitting_at('"o|" + ', '"(?<=a)o|" + '), "improved"),
    "saves scores whole": Fix("scores", saving(SAVING.replace(")", ", False)")), "fixed", test_passes=True),
    "saves only a small vocabulary whole": Fix(
        "scores", saving(SAVING.replace(")", ", len(hf_tokenizer) > 20)")), "unchanged", test_passes=False
    ),
    "saves whole, with another stop id": Fix(
        "scores",
        saving('converted_model.set_rt_info(1, "eos_token_id"); ' + SAVING.replace(")", ", False)")),
        "regressed",
    ),
    "saves whole, with narrower ids": Fix(
        "scores",
        lambda package: (
            saving(SAVING.replace(")", ", False)"))(package),
            tiny.edit(package / COMMAND, "=args.tokenizer_output_type", "=Type.i32"),
        ),
        "regressed",
    ),
    "saves nothing": Fix("scores", saving("pass"), "incomplete", "convert_tokenizer gives no graphs"),
    "saves whole, and adds a token": Fix(
        "scores",
        lambda package: (
            saving(SAVING.replace(")", ", False)"))(package),
            tiny.edit(
                package / COMMAND, '    print("Converting', '    hf_tokenizer.add_tokens("ow")\n    print("Converting'
            ),
        ),
        "regressed",
    ),
}


def chosen_for(fault):
    def tokenizers(*given):
        every = SMALL_TOKENIZERS(*given)
        own = [name for name, each in every.items() if each and (each.causes or each.is_a_twin)]
        return {name: every[name] for name in [*own, *fault.others]}

    return tokenizers


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Gives a fault's folder, with its report, its generated test and its converter as it was."""
    folders = {}

    def folder_of(name):
        if name not in folders:
            fault, folder = FAULTS[name], tmp_path_factory.mktemp("fault")
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(small_tokenizers, "_tokenizers", chosen_for(fault))
                fault.plant(tiny.planted(patch, folder / "before"))
                tiny.save(fault.tokenizer(), folder / "model", **fault.config)
                here = {"workspace": folder, "venv": sys.executable}
                report = diagnose("model", texts=[fault.text], save_to="report.json", **fault.flags, **here)
                assert len(report.findings) == 1
                made = generate_reproducer(report="report.json", kind="pytest", save_to="made_test.py", **here)
                assert made.reproduces and made.script.count("\n") < 80
                assert ("from_pretrained" in made.script) == fault.needs_the_model
            folders[name] = folder
        return folders[name]

    return folder_of


def converter_of(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(shutil.copytree(folder / "before", tmp_path / "after", symlinks=True)))
    return tmp_path / "after" / "openvino_tokenizers"


@pytest.mark.parametrize("name", FIXES)
def test_a_fix_is_judged_rightly(name, reports, monkeypatch, tmp_path):
    fix = FIXES[name]
    folder = reports(fix.fault)
    monkeypatch.setattr(small_tokenizers, "_tokenizers", chosen_for(FAULTS[fix.fault]))
    fix.edit(converter_of(folder, monkeypatch, tmp_path))
    result = verify_fix(folder / "report.json")
    assert result.outcome == fix.outcome and fix.says in result.description, result.description
    text = "\n".join(lines_of(result))
    assert len(text) < 4000 and text.count("## Broken") <= 2
    if result.fixed:
        assert result.untested_lines == [] and "failed" not in text
    if fix.leaves_one:
        assert result.excused["older_fault"] > 0
    if fix.test_passes is not None:
        ran = subprocess.run([sys.executable, folder / "made_test.py"], capture_output=True, text=True, cwd=tmp_path)
        assert ran.returncode == (0 if fix.test_passes else 1), ran.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a library is signed, or needs its neighbours.")
def test_a_right_fix_with_a_new_library_passes_once_the_older_graphs_have_run(reports, monkeypatch, tmp_path):
    fix = FIXES["knows every digit"]
    folder = reports(fix.fault)
    monkeypatch.setattr(small_tokenizers, "_tokenizers", chosen_for(FAULTS[fix.fault]))
    package = converter_of(folder, monkeypatch, tmp_path)
    fix.edit(package)
    (installed,) = package.glob("lib/*openvino_tokenizers*")
    library = tmp_path / installed.name
    library.write_bytes(installed.read_bytes() + bytes(16))
    result = verify_fix(folder / "report.json", library=str(library))
    assert result.fixed, result.description
    (earlier,) = [each for each in result.checked if each.name == "graphs from before the edit"]
    assert earlier.inputs and not earlier.failures


def test_a_library_is_held_to_the_graphs_from_before_the_edit(monkeypatch, tmp_path, here):
    """The op's attribute gets another name, in the library and in Python. Older graphs then have its default."""
    package = tiny.planted(monkeypatch, tmp_path)
    (installed,) = package.glob("lib/*openvino_tokenizers*")
    old, new = "remove_extra_whi", "remove_other_whi"
    if sys.platform != "linux" or old.encode() not in installed.read_bytes():
        pytest.skip("This library cannot be edited as bytes.")
    model = tiny.save(tiny.byte_level(normalizer=normalizers.NFD()), tmp_path / "model")
    diagnose(model, texts=["an  owl"], save_to=tmp_path / "report.json", **here)

    library = tmp_path / installed.name
    library.write_bytes(installed.read_bytes().replace(old.encode(), new.encode()))
    source = package / PIPELINE
    source.write_text(source.read_text(encoding="utf-8").replace(f'"{old}', f'"{new}'), encoding="utf-8")
    result = verify_fix(tmp_path / "report.json", library=str(library))
    assert [each.signature for each in result.regressions] == ["cpp:saved-graph-changes"], result.description

    monkeypatch.setattr(kept_graphs, "folder", lambda: str(tmp_path / "cleared"))
    result = verify_fix(tmp_path / "report.json", library=str(library))
    assert result.outcome == "incomplete" and "not kept on this machine" in result.description


def test_an_arguable_finding_may_stay_once_a_proven_one_is_fixed(monkeypatch, tmp_path, here):
    """`tokenizers` maps the first two characters of the three, and the op all of them."""
    package = tiny.planted(monkeypatch, tmp_path)
    strips_only_spaces(package)
    accents = normalizers.Precompiled(compile_charsmap({"e\u0302": "ê", "e\u0302\u0309": "ể"}))
    words = pre_tokenizers.Sequence([pre_tokenizers.Split(" ", "removed"), pre_tokenizers.ByteLevel(False)])
    tokenizer = tiny.byte_level(normalizer=normalizers.Sequence([normalizers.Strip(), accents]), pre_tokenizer=words)
    saved = tmp_path / "report.json"
    report = diagnose(tiny.save(tokenizer, tmp_path / "model"), save_to=saved, **here)
    assert {(each.location, each.is_arguable) for each in report.findings} == {("python", False), ("cpp", True)}
    assert "tokenizer-fix-cpp" not in report.next_step
    assert "- arguable" in handoff(saved, "cpp") and "what to do" not in handoff(saved, "cpp")

    stripping()(package)
    with (package / PARSER).open("a", encoding="utf-8") as file:
        file.write("\n\ndef unused():\n    return 1\n")
    result = verify_fix(saved)
    assert result.fixed and result.excused["arguable"], result.description
    assert result.description.startswith("No check ran") and result.untested_lines[0] in "".join(lines_of(result))

    arguable = [each for each in report.findings if each.is_arguable]
    on_the_callers_text = [dataclasses.replace(each, found_in="caller") for each in report.findings]
    for findings, outcome in ((on_the_callers_text, "improved"), (arguable, "unchanged")):
        save_report(saved, report.model_copy(update={"findings": findings}))
        assert verify_fix(saved).outcome == outcome


def test_a_step_with_several_ops_is_blamed_on_the_one_that_does_too_little(tmp_path):
    """A fix is told from an older fault by its signature, so two faults of one step must not share one."""
    words = Tokenizer(models.WordLevel({"?": 0, "Ġ": 1, "Ċ": 2, "a": 3}, "?"))
    words.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    words.add_special_tokens(["?"])
    (finding,) = diagnosis(tiny.save(words, tmp_path / "words"), ["\na"], with_detokenizer=False).findings
    assert finding.source.symbol.endswith("add_prefix_whitespace_regex")

    bert = tiny.save(tiny.word_piece(normalizer=normalizers.BertNormalizer(lowercase=False)), tmp_path / "bert")
    (finding,) = diagnosis(bert, ["\uf0b7\towl"]).findings
    assert finding.source.symbol.endswith("del_control_chars_regex")
    (searched,) = [each for each in diagnosis(bert, plan={"real_text": GROUPS}).findings if each.cause == finding.cause]
    assert {"Word processors and PDFs", "Bad decoding"} <= {group.name for group in searched.impact.groups}
