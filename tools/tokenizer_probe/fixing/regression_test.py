"""Drafts the test that goes with a fix: the smallest tokenizer that still has the fault, and a few rows.

A test must pass once this one fault is fixed. So a tokenizer or a row that shows any other fault is not used.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from .. import converter
from ..bench.session import Session
from ..blame import explain
from ..blame.conversion import blame_conversion
from ..blame.fault import Fault
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..engine.ops import Failure
from ..original import Original, attempt
from ..original.stages import MEMBERS, Stages
from ..records import Case, Finding, Options, Setup
from ..records.fixing import DraftTest, RegressionTest
from ..records.verification import is_about_characters, names_the_setting
from ..search.corpus import CLEAN_UP_RULES, WIDER_LETTERS, WORD_LIMIT
from ..search.sweep import EVERY_CHARACTER
from ..support.channel import Budget
from ..support.sampling import spread
from ..support.wording import points_of
from .leads import SAMPLE, steps_of, table_of
from .op_case import without_the_feature

_MOST_ROWS, _LONGEST_EXAMPLE, _LONGEST_JSON = 4, 20, 2500
_MOST_RANGES, _MOST_EDGES = 40, 160
_ANOTHER_LIMIT = 3
_UNKNOWN, _WORD = "<unk>", "owl"
Config = dict[str, Any]


def run(session: Session, budget: Budget, job: DraftTest) -> RegressionTest | None:
    finding, session = job.finding, session.afresh()
    options = session.options.changed(finding.options)
    if options.runtime != "graphs" or options.one_sided:
        return None
    decodes = finding.stage == "decoding"
    options = dataclasses.replace(options, with_detokenizer=decodes or (options.with_detokenizer and not finding.texts))
    if finding.fix_kind == "missing_feature" and names_the_setting(finding.signature, WORD_LIMIT):
        return _at_the_limit(session)
    cases = _cases(finding, options)
    if decodes:
        tokenizer = session.original.tokenizer
        rows = [case.ids or tokenizer(case.texts[-1], add_special_tokens=False)["input_ids"] for case in cases]
        cases = [Case(ids=tuple(row)) for row in rows if row]
    test = _on_a_small_one(session, options, finding, cases) or _on_the_model(session, options, finding, cases)
    if test and options.compress_to_fp16:
        command = next(iter(metadata.entry_points(group="console_scripts", name="convert_tokenizer")))
        test.command, test.vocabulary_size = (command.module, command.attr), session.original.size
    return test


def _on_a_small_one(session: Session, options: Options, finding: Finding, cases: list[Case]) -> RegressionTest | None:
    original = session.original
    if not original.stages:
        return None
    rules = _tokens_of_rules(original, options) if finding.stage == "decoding" else []
    for config in _small_tokenizers(original, finding, cases, rules):
        settings = _settings(original, options, finding)
        if original.tokenizer.added_tokens_decoder:  # Most tokenizers have one, and the converter counts on it.
            settings["unk_token"] = config["model"].get("unk_token", _UNKNOWN)
        tokenizer = attempt(functools.partial(_load, config, settings))
        if isinstance(tokenizer, Failure) or len(json.dumps(config, ensure_ascii=False)) > _LONGEST_JSON:
            continue
        ids = [tokenizer.convert_tokens_to_ids([*map(original.token, case.ids)]) for case in cases]
        its = [Case(case.texts, tuple(row)) for case, row in zip(cases, ids, strict=True) if None not in row]
        its = its[:_MOST_ROWS] if rules else its
        its += [Case(ids=tuple(tokenizer.convert_tokens_to_ids([_WORD, rule, _WORD]))) for rule in rules]
        with _session_of(session, tokenizer) as small:
            rows = _rows(small, options, finding, its, must_fail=True, most=len(its) if rules else _MOST_ROWS)
            if not rows:
                continue
            test = RegressionTest(rows, config, settings, _flags(options))
            if finding.fix_kind == "missing_feature":
                test.saved_op = without_the_feature(small, _faults(small, options, its[0]))
        if is_about_characters([finding]) and config["model"]["type"] == "WordLevel" and not finding.options:
            test.code_points = _edges_that_are_fair(session, options, finding, test)
        return test
    return None


def _on_the_model(session: Session, options: Options, finding: Finding, cases: list[Case]) -> RegressionTest | None:
    """After the fix no small tokenizer can show the fault. The model itself is known to have had it."""
    original, settings = session.original, _settings(session.original, options, finding)
    found = _rows(session, options, finding, cases, must_fail=False) if session.setup.loader == "pretrained" else []
    sides = {
        name: settings[name] for name in ("model_max_length", "padding_side", "truncation_side") if name in settings
    }
    pads = {"pad_token": settings["pad_token"]} if "pad_token" in settings and original.lacks_padding else {}
    return RegressionTest(found, None, sides | pads, _flags(options)) if found else None


def _session_of(session: Session, tokenizer: Any) -> contextlib.closing[Session]:
    setup = Setup("", {}, options=session.setup.options)
    return contextlib.closing(Session.open(setup, session.runner, Original(tokenizer)))


def _at_the_limit(session: Session) -> RegressionTest:
    """A word at the limit and one over it, in letters of each width, for the model's limit and for another."""
    assert session.original.stages
    own = session.original.stages.steps["model"][0].config[WORD_LIMIT]
    letters = "a" + WIDER_LETTERS
    vocab = {token: index for index, token in enumerate([_UNKNOWN, *letters, *(f"##{each}" for each in letters)])}
    model = {"type": "WordPiece", "unk_token": _UNKNOWN, "continuing_subword_prefix": "##", "vocab": vocab}
    test = RegressionTest([], {"model": model | {WORD_LIMIT: own}}, {"unk_token": _UNKNOWN}, {}, setting=WORD_LIMIT)
    for limit in dict.fromkeys([own, _ANOTHER_LIMIT]):
        tokenizer = _load({"model": model | {WORD_LIMIT: limit}}, test.settings)
        words = [letter * length for letter in letters for length in (limit, limit + 1)]
        test.rows += [(limit, word, tokenizer.tokenize(word)) for word in words]
    with _session_of(session, _load({"model": model | {WORD_LIMIT: own}}, test.settings)) as small:
        options = dataclasses.replace(small.options, with_detokenizer=False)
        test.saved_op = without_the_feature(small, _faults(small, options, Case((letters[1] * own,))))
    return test


def _tokens_of_rules(original: Original, options: Options) -> list[str]:
    """A token for each rule by which decoded text is cleaned up, if it is."""
    assert original.stages
    asked = options.clean_up_tokenization_spaces
    by_transformers = original.tokenizer.clean_up_tokenization_spaces if asked is None else asked
    if not by_transformers and not any(step.config.get("cleanup") for step in original.stages.steps["decoder"]):
        return []
    model = original.stages.steps["model"][0].type
    if model == "Unigram":
        return [rule.replace(" ", "▁") for rule in CLEAN_UP_RULES]
    return [rule[1:] for rule in CLEAN_UP_RULES] if model != "BPE" else []


def _edges_that_are_fair(session: Session, options: Options, finding: Finding, test: RegressionTest) -> list[int]:
    """Both ends of each range that the steps treat alike, and their neighbours; but none that shows another fault."""
    from tokenizers.trainers import WordLevelTrainer

    tables = filter(None, (table_of(session, step) for step in steps_of(session.original, finding)))
    groups = [ranges for table in tables for ranges in [*table.ranges.values()][1:] if len(ranges) <= _MOST_RANGES]
    groups.append(spread(finding.characters.ranges, _MOST_RANGES) if finding.characters else [])
    spans = [points_of(span) for ranges in groups for span in ranges]
    edges = {point for span in spans for point in (span[0] - 1, span[0], span[-1], span[-1] + 1)}
    points = spread([point for point in sorted(edges) if any(point in each for each in EVERY_CHARACTER)], _MOST_EDGES)
    texts = {point: f"a{chr(point) * 2}b" for point in points}
    assert test.tokenizer_json
    backend = _load(test.tokenizer_json, {}).backend_tokenizer
    backend.train_from_iterator(texts.values(), WordLevelTrainer(special_tokens=[_UNKNOWN], show_progress=False))
    with _session_of(session, _load(json.loads(backend.to_str()), test.settings)) as small:
        if small.converted(options).graphs.breakdown:  # Each text would show that alone.
            return points
        faults = {point: _faults(small, options, Case((text,))) for point, text in texts.items()}
    return [point for point in points if all(signature(fault) == finding.signature for fault in faults[point])]


def _cases(finding: Finding, options: Options) -> list[Case]:
    given = [Case(tuple(finding.texts), tuple(finding.ids))] if finding.texts or finding.ids else []
    if options.batch or options.pair:
        return given or [Case(("one text", "another"))]
    short = [text for text in finding.texts[:1] if len(text) <= _LONGEST_EXAMPLE]
    texts = [f"a{text}b" for text in short] if given else [SAMPLE]
    example = finding.impact and finding.impact.example
    texts += [example] if example and len(example) <= _LONGEST_EXAMPLE else []
    texts += [finding.passing_text] if finding.passing_text else []
    texts += [f"{text}a{text}" for text in short]
    return list(dict.fromkeys(given + [Case((text,)) for text in texts if "\0" not in text]))


def _faults(session: Session, options: Options, case: Case) -> list[Fault]:
    bench = session.converted(options)
    if bench.graphs.breakdown:
        return blame_conversion(Tracer(session, bench))
    if bench.remembers:
        bench.forget()
    return explain(session, bench, bench.check(case))


def _ends_up_empty(original: Original, case: Case) -> bool:
    """Once a normalizer is mended, the model is given an empty word for such a text, and may have a fault there."""
    return len(case.texts) == 1 and bool(case.texts[0]) and not original.tokenizer.tokenize(case.texts[0])


def _rows(
    session: Session, options: Options, finding: Finding, cases: list[Case], must_fail: bool, most: int = _MOST_ROWS
) -> list[tuple[Any, ...]]:
    bench, original = session.converted(options), session.original
    wanted, shows = {finding.signature}, False
    rows: list[tuple[Any, ...]] = []
    for case in cases:
        if finding.stage == "normalization" and _ends_up_empty(original, case):
            continue
        faults = _faults(session, options, case)
        if not {signature(fault) for fault in faults} <= wanted or len(rows) == most:
            continue
        shows |= bool(faults) or (not must_fail and case is cases[0])
        if case.ids:
            rows.append(([*map(original.token, case.ids)], original.decode_each([list(case.ids)], options)[0]))
        elif isinstance(outputs := original.encode_together(case.texts, options), Failure) or (
            bench.in_turn and len(case.texts) > 1
        ):
            return []
        elif options.batch or options.pair or finding.stage == "post_processing":
            rows.append((list(case.texts), outputs))
        else:
            rows.append((case.texts[0], [*map(original.token, outputs["input_ids"][0])]))
    return rows if shows and not any(isinstance(expected, Failure) for _, expected in rows) else []


def _flags(options: Options) -> dict[str, Any]:
    return {name: value for name, value in converter.flags(options).items() if value != converter.parameters()[name]}


def _settings(original: Original, options: Options, finding: Finding) -> dict[str, Any]:
    original.configure(options)
    names = ["clean_up_tokenization_spaces"] * (finding.stage == "decoding")
    names += ["model_max_length", "truncation_side"] * bool(options.truncation or options.use_max_padding)
    names += ["pad_token", "padding_side"] * bool(options.batch or options.use_max_padding)
    names += ["model_input_names"] * (finding.stage == "post_processing")
    return {name: value for name in names if (value := getattr(original.tokenizer, name))}


def _load(config: Config, settings: dict[str, Any]) -> Any:
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(config)), **settings)


def _small_tokenizers(original: Original, finding: Finding, cases: list[Case], rules: list[str]) -> Iterator[Config]:
    """The steps at fault before a model that only looks words up; then the real model, cut down to what is used."""
    assert original.stages
    stages, whole = original.stages, json.loads(original.backend.to_str())
    texts = [text for case in cases for text in case.texts]
    ids = [index for text in texts for index in original.tokenizer(text, add_special_tokens=False)["input_ids"]]
    used = {*map(original.token, [*ids, *(index for case in cases for index in case.ids)])}
    unknown = whole["model"].get("unk_token")
    added = [each for each in whole["added_tokens"] if each["content"] in used - {unknown}]
    if finding.stage in ("special_tokens", "normalization", "pre_tokenization"):
        at_fault = steps_of(original, finding)
        for steps in dict.fromkeys([*((step,) for step in at_fault), tuple(at_fault), tuple(stages.front)]):
            config: Config = {}
            for section in ("normalizer", "pre_tokenizer"):
                if its := [step.config for step in steps if step.section == section]:
                    config[section] = its[0] if len(its) == 1 else {"type": "Sequence", MEMBERS[section]: its}
            config["model"] = {"type": "WordLevel", "vocab": {}, "unk_token": _UNKNOWN}
            split = Stages(_load(_with_added(config, added, {}), {}).backend_tokenizer)
            words = dict.fromkeys([_UNKNOWN, *(word for text in texts for word, _ in split.words(text))])
            config["model"]["vocab"] = vocab = {word: index for index, word in enumerate(words)}
            yield _with_added(config, added, vocab)
    if rules:
        used |= {_WORD, *rules}
        _add_tokens(whole["model"], [_WORD, *rules])
    model, vocab = _cut_down(whole["model"], used, stages.words(" ".join(texts)))
    sections = ["normalizer", "pre_tokenizer"] + ["post_processor"] * (finding.stage == "post_processing")
    sections += ["decoder"] * (finding.stage == "decoding")
    # Where nothing converts, no row can be tried, so no step is left out.
    for kept in [sections] if finding.symptom == "conversion_error" else [sections[2:], sections[1:], sections]:
        yield _with_added({name: whole[name] for name in kept if whole[name]} | {"model": model}, added, vocab)


def _add_tokens(model: Config, tokens: list[str]) -> None:
    """Cutting the vocabulary down numbers them."""
    if model["type"] == "Unigram":
        known = {token for token, _ in model["vocab"]}
        model["vocab"] += [[token, -10.0] for token in tokens if token not in known]
    else:
        model["vocab"] |= dict.fromkeys(tokens, 0)


def _with_added(config: Config, added: list[Config], vocab: dict[str, int]) -> Config:
    tokens = [*dict.fromkeys([*vocab, *(each["content"] for each in added)])]
    return config | (
        {"added_tokens": [each | {"id": tokens.index(each["content"])} for each in added]} if added else {}
    )


def _cut_down(model: Config, used: set[str], words: list[tuple[str, bool]]) -> tuple[Config, dict[str, int]]:
    """BPE needs the parts of each token too, and Unigram the rivals for each word."""
    model = {name: value for name, value in model.items() if value not in (None, False)}
    prefix, suffix = model.get("continuing_subword_prefix", ""), model.get("end_of_word_suffix", "")
    spelled = "\0".join([*used, *(word for word, _ in words)]) if model["type"] in ("BPE", "Unigram") else ""

    def is_kept(token: str) -> bool:
        return (
            token in {*used, model.get("unk_token")}
            or (token.removeprefix(prefix).removesuffix(suffix) or token) in spelled
        )

    if model["type"] == "Unigram":
        unknown = model["vocab"][model.get("unk_id", 0)]
        model["vocab"] = [unknown, *(entry for entry in model["vocab"] if entry != unknown and is_kept(entry[0]))]
        return model | {"unk_id": 0}, {token: index for index, (token, _) in enumerate(model["vocab"])}
    vocab = model["vocab"] = {token: index for index, token in enumerate(filter(is_kept, model["vocab"]))}
    if "merges" in model:
        pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
        model["merges"] = [
            [a, b] for a, b in pairs if a in vocab and b in vocab and a + b.removeprefix(prefix) in vocab
        ]
    return model, vocab
