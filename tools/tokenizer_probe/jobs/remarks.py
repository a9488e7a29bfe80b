"""Cautions that blame nobody."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import health
from ..channel import running
from ..graph.ops import Failure
from ..records import Case, Diagnosis
from ..search.corpus import sentences
from ..sides import converter
from ..sides.bench import Bench
from ..sides.loading import model_folder
from ..sides.original import Original, attempt
from ..sides.session import Session
from ..sides.stages import HfStep, members
from ..wording import contrast, quote, show


def study_original(session: Session) -> None:
    """The part that needs no graph, done once, while the engine compiles."""
    if session.standing_notes is None:
        with running("original"):
            session.standing_notes = [*_rebuilt_pipeline(session), *_export_flags(session)]
            session.other_class = _other_class(session)


def remarks(session: Session, bench: Bench, given: list[str], result: Diagnosis) -> list[str]:
    plain = [
        each for each in result.findings if len(each.texts) == 1 and each.symptom == "mismatch" and not each.options
    ]
    failing = [finding.texts[0] for finding in plain]
    notes = [*_checker_flags(session), *(session.standing_notes or [])]
    notes += [*_slow_and_fast(session, failing), *_native_sentencepiece(bench, failing)]
    if any(text.endswith("\0") for text in given):
        notes.append("Trailing NULs were dropped on both sides: NumPy cannot pass them to a graph.")
    if result.normalizer_differences and all(
        each.stage != "normalization" for each in result.findings + result.other_findings
    ):
        notes.append(
            f"The normalizers differ on {result.normalizer_differences} input(s), but no output differs because of it."
        )
    return notes


def _checker_flags(session: Session) -> Iterator[str]:
    asked = session.setup.options
    flags = {"--no-special-tokens": asked.add_special_tokens, "--no-skip-special-tokens": asked.skip_special_tokens}
    if named := [flag for flag, value in flags.items() if value is False]:
        yield (
            f"The checker applies {' and '.join(named)} to the original alone, which can make a sound tokenizer fail "
            "it. Here both sides were given the option."
        )


def _export_flags(session: Session) -> Iterator[str]:
    if session.export and not session.recorded:
        yield "The export records no flags, so the caller's options or the converter's defaults were assumed."
    defaults = converter.resolve(type(session.options)())
    unusual = {name: value for name, value in session.recorded.items() if getattr(defaults, name) not in (value, None)}
    if unusual:
        yield f"The export was made with {show(unusual)}, which are not this converter's defaults."


def _front_sections(path: Path) -> dict[str, Any]:
    """Without parsing the vocabulary, which is nearly all of the file."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    starts = {name: re.search(rf'"{name}"\s*:\s*(?=[{{n])', text) for name in ("normalizer", "pre_tokenizer")}
    return {name: json.JSONDecoder().raw_decode(text, start.end())[0] for name, start in starts.items() if start}


def _rebuilt_pipeline(session: Session) -> Iterator[str]:
    """A class may build its own pipeline in place of the file's. The converter then faithfully copies that one."""
    stages, folder = session.original.stages, model_folder(session.setup)
    shipped = _front_sections(folder / "tokenizer.json") if stages and folder else {}
    if not stages or not shipped:
        return
    sections = ("normalizer", "pre_tokenizer")
    steps = [HfStep(section, 0, config) for section in sections for config in members(section, shipped.get(section))]  # type: ignore[arg-type]
    if [step.config for step in steps] == [step.config for step in stages.front]:
        return
    for text in sorted(sentences(), key=len):
        ids = [attempt(lambda: stages.ids(stages.advance([(text, False)], each))) for each in (steps, stages.front)]  # noqa: B023
        if ids[0] != ids[1]:
            names = [", ".join(step.type for step in each) or "nothing" for each in (steps, stages.front)]
            values = contrast(*ids)
            yield (
                f"{type(session.original.tokenizer).__name__} does not use tokenizer.json as shipped: the file has "
                f"{names[0]}, and the loaded pipeline, which is what gets converted, has {names[1]}. On {quote(text)} "
                f"the file gives {values[0]} and the class {values[1]}."
            )
            return


def _other_class(session: Session) -> Original | None:
    """The slow class if the fast one was loaded, or the reverse, where transformers has both."""
    setup, tokenizer = session.setup, session.original.tokenizer
    if "use_fast" not in setup.arguments or (
        tokenizer.is_fast and not getattr(tokenizer, "slow_tokenizer_class", None)
    ):
        return None
    loader = importlib.import_module(f"..loaders.{setup.loader}", __package__)
    other = attempt(lambda: Original(loader.load(**setup.arguments | {"use_fast": not tokenizer.is_fast})[0]))
    return None if isinstance(other, Failure) or other.tokenizer.is_fast == tokenizer.is_fast else other


def _slow_and_fast(session: Session, failing: list[str]) -> Iterator[str]:
    tokenizer, other = session.original.tokenizer, session.other_class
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
            yield (
                f"The slow and fast classes disagree: on {quote(text)}, {type(tokenizer).__name__} (the one compared) "
                f"gives {values[0]} and {type(other.tokenizer).__name__} gives {values[1]}."
            )
            return


def _native_sentencepiece(bench: Bench, texts: list[str]) -> Iterator[str]:
    model = Path(str(getattr(bench.original.tokenizer, "vocab_file", None)))
    if not texts or model.suffix != ".model" or not model.is_file() or not health.is_installed("sentencepiece"):
        return
    import sentencepiece

    native = attempt(lambda: sentencepiece.SentencePieceProcessor(model_file=str(model)))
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
            yield (
                f"On {quote(text)} native SentencePiece sides with OpenVINO, against transformers. A model "
                "trained with it expects the graph's ids."
            )
            return
