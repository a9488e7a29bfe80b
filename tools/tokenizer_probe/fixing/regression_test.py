"""Drafts the test that goes with a fix: the smallest tokenizer that still has the fault, and a few rows.

A test must pass once this one fault is fixed. So a tokenizer or a row that shows any other fault is not used.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

from .. import converter
from ..bench.session import Session
from ..blame import explain
from ..blame.conversion import blame_conversion
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..engine.ops import Failure
from ..original import Original, attempt
from ..original.stages import MEMBERS, Stages
from ..records import Case, Finding, Options
from ..records.fixing import DraftTest, RegressionTest
from ..support.channel import Budget
from .leads import SAMPLE, steps_of, treatments

_MOST_ROWS, _LONGEST_EXAMPLE, _LONGEST_JSON = 4, 20, 2500
_UNKNOWN = "<unk>"
Config = dict[str, Any]


def run(session: Session, budget: Budget, job: DraftTest) -> RegressionTest | None:
    finding, session = job.finding, session.afresh()
    options = dataclasses.replace(session.options, **finding.options)  # type: ignore[arg-type]
    if options.runtime != "graphs" or options.one_sided or options.compress_to_fp16:
        return None
    decodes = finding.stage == "decoding"
    options = dataclasses.replace(options, with_detokenizer=decodes or (options.with_detokenizer and not finding.texts))
    original, cases = session.original, _cases(session.original, finding, options)
    if decodes:
        rows = [case.ids or original.tokenizer(case.texts[-1], add_special_tokens=False)["input_ids"] for case in cases]
        cases = [Case(ids=tuple(row)) for row in rows if row]
    settings = _settings(original, options, finding)
    for config in _small_tokenizers(original, finding, cases) if original.stages else ():
        # Most tokenizers have an added token, and the converter counts on it.
        unknown = (
            {"unk_token": config["model"].get("unk_token", _UNKNOWN)} if original.tokenizer.added_tokens_decoder else {}
        )
        tokenizer = attempt(functools.partial(_load, config, settings | unknown))
        if isinstance(tokenizer, Failure) or len(json.dumps(config, ensure_ascii=False)) > _LONGEST_JSON:
            continue
        small = Session.open(dataclasses.replace(session.setup, exported=None), session.runner, Original(tokenizer))
        ids = [tokenizer.convert_tokens_to_ids([*map(original.token, case.ids)]) for case in cases]
        its = [Case(case.texts, tuple(row)) for case, row in zip(cases, ids, strict=True) if None not in row]
        try:
            if found := _rows(small, options, finding, its, must_fail=True):
                return RegressionTest(found, config, settings | unknown, _flags(options))
        finally:
            small.close()
    # After the fix no small tokenizer can show the fault. The model itself is known to have had it.
    found = _rows(session, options, finding, cases, must_fail=False) if session.setup.loader == "pretrained" else []
    sides = {
        name: settings[name] for name in ("model_max_length", "padding_side", "truncation_side") if name in settings
    }
    pads = {"pad_token": settings["pad_token"]} if "pad_token" in settings and original.lacks_padding else {}
    return RegressionTest(found, None, sides | pads, _flags(options)) if found else None


def _cases(original: Original, finding: Finding, options: Options) -> list[Case]:
    given = [Case(tuple(finding.texts), tuple(finding.ids))] if finding.texts or finding.ids else []
    if options.batch or options.pair:
        return given or [Case(("one text", "another"))]
    texts = [f"a{text}b" for text in finding.texts[:1] if len(text) <= _LONGEST_EXAMPLE] if given else [SAMPLE]
    example = finding.impact and finding.impact.example
    texts += [example] if example and len(example) <= _LONGEST_EXAMPLE else []
    texts += [finding.passing_text] if finding.passing_text else []
    for span in finding.characters.ranges[-2:] if finding.characters else ():
        texts.append(f"a{chr(int(span.rpartition('+')[2], 16))}b")
    for step in steps_of(original, finding)[:1] if not given else ():
        if step.section in ("normalizer", "pre_tokenizer"):
            texts += [f"a{chr(points[-1]) * 2}b" for points in treatments(step, range(0, 0x3100, 256)).values()][1:5]
    return list(dict.fromkeys(given + [Case((text,)) for text in texts if "\0" not in text]))


def _rows(
    session: Session, options: Options, finding: Finding, cases: list[Case], must_fail: bool
) -> list[tuple[Any, Any]]:
    bench, original = session.converted(options), session.original
    wanted, shows = {finding.signature}, False
    rows: list[tuple[Any, Any]] = []
    for case in cases:
        if bench.graphs.breakdown:
            faults = blame_conversion(Tracer(session, bench))
        else:
            bench.forget()
            faults = explain(session, bench, bench.check(case))
        if not {signature(fault) for fault in faults} <= wanted or len(rows) == _MOST_ROWS:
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


def _small_tokenizers(original: Original, finding: Finding, cases: list[Case]) -> Iterator[Config]:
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
    model, vocab = _cut_down(whole["model"], used, stages.words(" ".join(texts)))
    sections = ["normalizer", "pre_tokenizer"] + ["post_processor"] * (finding.stage == "post_processing")
    sections += ["decoder"] * (finding.stage == "decoding")
    # Where nothing converts, no row can be tried, so no step is left out.
    for kept in [sections] if finding.symptom == "conversion_error" else [sections[2:], sections[1:], sections]:
        yield _with_added({name: whole[name] for name in kept if whole[name]} | {"model": model}, added, vocab)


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
