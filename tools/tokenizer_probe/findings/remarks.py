"""Cautions that blame nobody."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import converter
from ..bench import Bench
from ..bench.pooling import pooling_advice
from ..bench.session import Session
from ..blame.pipelines import why_no_pipeline
from ..engine import health
from ..engine.ops import Failure
from ..original import attempt
from ..original.loading import model_folder
from ..original.stages import HfStep, members
from ..records import Case, Diagnosis, Note, Plan, Section
from ..search import pipelines
from ..search.corpus import sentences
from ..search.trials import Trials
from ..support.channel import running
from ..support.wording import clip, contrast, count, quote, show
from .option_effects import option_effects


def standing_notes(session: Session) -> list[Note]:
    """Those that depend on nothing but the tokenizer."""

    def study() -> list[Note]:
        if session.original.is_a_sketch:
            return []
        with running("original"):
            return [*_own_copy(session), *_export_flags(session), *_use_fast_ignored(session), *_steered_round(session)]

    return session.remember("standing notes", study)


def remarks(trials: Trials, plan: Plan, result: Diagnosis) -> list[Note]:
    session = trials.session
    if session.original.is_a_sketch:
        return [*which_genai(session), *which_pipeline(session)]
    plain = [each for each in result.findings if each.symptom == "mismatch" and not each.options]
    failing = [finding.texts[0] for finding in plain if len(finding.texts) == 1]
    notes = [*option_effects(trials), *standing_notes(session), *pooling_advice(session)]
    notes += session.remember(("rebuilt", plan.depth), lambda: list(_rebuilt_pipeline(session, plan)))
    notes += [*_slow_and_fast(session, failing), *_native_sentencepiece(session.bench(), failing)]
    if any(text.endswith("\0") for text in plan.texts or ()):
        notes.append(Note.grave("Trailing NULs were dropped on both sides: NumPy cannot pass them to a graph."))
    stages = {each.stage for each in result.findings + result.other_findings}
    if result.normalizer_differences and "normalization" not in stages:
        notes.append(
            Note.info(
                f"The normalizers differ on {count(result.normalizer_differences, 'input')}, but no output differs "
                "because of it."
            )
        )
    ways = [tally.options for tally in trials.ledger.tallies if tally.options]
    if any(options.pair and options.runtime == "genai" for options in ways):
        notes.append(Note.info("Pairs were run through GenAI, which adds a graph's second input itself."))
    notes += [*which_genai(session), *which_pipeline(session)]
    if accidents := session.runner.accidents:
        notes.append(
            Note.info(
                f"The process that runs the graphs stopped {count(len(accidents), 'time')}: {accidents[0].message}. "
                "A fresh one then did the same work, so nobody is blamed for it."
            )
        )
    return notes


def which_genai(session: Session) -> list[Note]:
    if not session.graphs_runner.genai_was_used:
        return []
    genai = session.genai
    whose = "our own, as the examined environment has none" if genai.is_ours else "the examined environment's"
    return [Note.info(f"OpenVINO GenAI {genai.version} was used: {whose}.")]


def which_pipeline(session: Session) -> list[Note]:
    """What the result on an export with a model rests on."""
    if not session.intent.has_model or not session.saved:
        return []
    if pipelines.runs(session):
        return [Note.info(f"{session.intent.pipeline} was run, with a stand-in for the model.")]
    why_not = clip(why_no_pipeline(session) or "GenAI cannot load the export", 300)
    said = f"No pipeline was run, since {why_not}. The result rests on the graphs and GenAI's bare Tokenizer."
    return [Note.grave(said) if session.intent.pipeline else Note.info(said)]


def _use_fast_ignored(session: Session) -> Iterator[Note]:
    if session.setup.arguments.get("use_fast") is False and session.original.is_fast:
        yield Note.grave(
            "use_fast=false had no effect: this transformers has no slow class for this model, so the fast one was "
            "compared. To compare a slow class, pass an environment with transformers 4 as `venv`."
        )


def _steered_round(session: Session) -> Iterator[Note]:
    """What a loader did to avoid a fault, which the report would otherwise hide."""
    yield from map(Note.grave, getattr(session.original.tokenizer, "detours", ()))


def _own_copy(session: Session) -> Iterator[Note]:
    if session.saved and session.export and model_folder(session.setup) == session.export.folder:
        yield Note.info(
            "The reference is the export's own copy of the tokenizer, which an exporter can have changed. To compare "
            "with the model that it was made from, pass that as model_id, and this as `exported`."
        )


def _export_flags(session: Session) -> Iterator[Note]:
    if session.saved and not session.recorded:
        yield Note.grave(
            "The export records no flags, so the caller's options or the converter's defaults were assumed."
        )
    defaults = converter.resolve(type(session.options)())
    unusual = {name: value for name, value in session.recorded.items() if getattr(defaults, name) not in (value, None)}
    if unusual:
        yield Note.info(f"The export was made with {show(unusual)}, which are not this converter's defaults.")


def _front_sections(path: Path) -> dict[str, Any]:
    """Without parsing the vocabulary, which is nearly all of the file."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    starts = {name: re.search(rf'"{name}"\s*:\s*(?=[{{n])', text) for name in ("normalizer", "pre_tokenizer")}
    return {name: json.JSONDecoder().raw_decode(text, start.end())[0] for name, start in starts.items() if start}


def _effective(step: HfStep) -> dict[str, Any]:
    """Its settings with the defaults filled in, but for one that affects only offsets."""
    return json.loads(step.component.__getstate__()) | {"trim_offsets": None}


def _rebuilt_pipeline(session: Session, plan: Plan) -> Iterator[Note]:
    """A class may build its own pipeline in place of the file's. The converter then faithfully copies that one."""
    stages, folder = session.original.stages, model_folder(session.setup)
    shipped = _front_sections(folder / "tokenizer.json") if stages and folder else {}
    if not stages or not shipped:
        return
    sections: tuple[Section, ...] = ("normalizer", "pre_tokenizer")
    steps = [HfStep(section, 0, config) for section in sections for config in members(section, shipped.get(section))]
    if attempt(lambda: [*map(_effective, steps)]) == [*map(_effective, stages.front)]:
        return

    def ids(text: str, front: list[HfStep]) -> Any:
        return attempt(lambda: stages.ids(stages.advance([(text, False)], front)))

    def differs(text: str) -> bool:
        pieces = [attempt(lambda: stages.advance([(text, False)], front)) for front in (steps, stages.front)]  # noqa: B023
        return pieces[0] != pieces[1] and ids(text, steps) != ids(text, stages.front)

    passages = [text for texts in plan.real_text.values() for text in texts] or sentences()
    with running("original"):
        differing = list(filter(differs, passages))
        text = min([*differing, *filter(differs, sentences())], key=len, default=None)
    if text is not None:
        names = [", ".join(step.type for step in each) or "nothing" for each in (steps, stages.front)]
        values = contrast(ids(text, steps), ids(text, stages.front))
        yield Note.grave(
            f"{type(session.original.tokenizer).__name__} does not use tokenizer.json as shipped: the file has "
            f"{names[0]}, and the loaded pipeline, which is what gets converted, has {names[1]}. They give other "
            f"ids on {len(differing):,} of {len(passages):,} passages of real text. On {quote(text)} the file "
            f"gives {values[0]} and the class {values[1]}."
        )


def _slow_and_fast(session: Session, failing: list[str]) -> Iterator[Note]:
    tokenizer, other = session.original.tokenizer, session.other_class()
    if not other:
        return
    texts = failing + sorted(sentences(), key=len) + [f"a{token} a" for token in tokenizer.all_special_tokens[:3]]
    both = [side.encode_each(texts, session.options) for side in (session.original, other)]
    for text, ours, theirs in zip(texts, *both, strict=True):
        if (
            not isinstance(ours, Failure)
            and not isinstance(theirs, Failure)
            and ours["input_ids"] != theirs["input_ids"]
        ):
            values = contrast(ours["input_ids"], theirs["input_ids"])
            yield Note.info(
                f"The slow and fast classes disagree: on {quote(text)}, {type(tokenizer).__name__} (the one "
                f"compared) gives {values[0]} and {type(other.tokenizer).__name__} gives {values[1]}."
            )
            return


def _native_sentencepiece(bench: Bench, texts: list[str]) -> Iterator[Note]:
    model = Path(str(getattr(bench.original.tokenizer, "vocab_file", None)))
    if not texts or model.suffix != ".model" or not model.is_file() or not health.is_installed("sentencepiece"):
        return
    import sentencepiece

    native = attempt(lambda: sentencepiece.SentencePieceProcessor(model_proto=model.read_bytes()))
    tokenizer = bench.original.tokenizer
    frame = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    for text in () if isinstance(native, Failure) else texts:
        encoding = bench.check(Case((text,))).encoding
        sides = (encoding.expected, encoding.actual) if encoding else ()
        tokens = [
            [bench.original.token(index) for index in side["input_ids"][0] if index not in frame]
            for side in sides
            if not isinstance(side, Failure)
        ]
        if len(tokens) == 2 and tokens[0] != tokens[1] == [*map(native.id_to_piece, native.encode(text))]:  # type: ignore[union-attr]
            yield Note.grave(
                f"On {quote(text)} native SentencePiece sides with OpenVINO, against transformers. A model "
                "trained with it expects the graph's ids."
            )
            return
