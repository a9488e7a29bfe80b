"""Explains a difference on a saved export, by comparing it with one that is made now in the same way."""

from __future__ import annotations

import dataclasses
from typing import Any

from ..bench import Bench
from ..bench.observation import Observation
from ..bench.saved import SWITCHES, RepairRecord, built_by_genai, recorded_repairs
from ..converter.conversion import Graphs
from ..engine import health
from ..engine.ops import Failure
from ..meanings.models import Model
from ..meanings.sentencepiece_ops import SentencepieceTokenizer
from ..original import attempt
from ..original.loading import load_as_filed
from ..records import Case, Stage
from . import kinds
from .elsewhere import Explain, fault_around
from .fault import Doubt, Fault
from .graph import explain_graph
from .signature import signature
from .tracer import Tracer

_OTHER_FLAGS = ("utf8_replace_mode", "streaming_detokenizer")
# GenAI can use only the default types.
_TYPE_FLAGS = ("tokenizer_output_type", "detokenizer_input_type")
_DECODING_FLAGS = ("skip_special_tokens", "clean_up_tokenization_spaces")
_MOST_WORDS_TRIED = 50


def explain_export(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    session = tracer.session
    assert tracer.bench.graphs.encoder
    if tracer.bench.options.pair and tracer.bench.graphs.encoder.inputs == 1:
        return [_blame_one_input(tracer, seen)]
    if built_by_genai(tracer.bench.graphs):
        return blame_gguf(tracer, seen)
    faults, own_flags = blame_flags(tracer, seen)
    tracer = Tracer(session, tracer.bench.with_options(**own_flags))
    seen = tracer.bench.check(seen.case) if own_flags else seen
    if not seen.differs:
        return faults
    if fault := _blame_other_class(tracer, seen) or _doubt_the_reference(tracer, seen):
        return [*faults, fault]
    fresh = session.converted(session.as_exported(tracer.bench.options))
    if not fresh.graphs.encoder or (seen.case.ids and not fresh.graphs.decoder):
        if _repairs_of(tracer):
            return [*faults, fault_around(tracer, "export", kinds.RepairFallsShort(), ("repair",), seen, None)]
        return [
            *faults,
            fault_around(tracer, "export", kinds.ExportNotCompared(), ("no fresh conversion",), seen, None),
        ]
    return faults + _compare_with_fresh(tracer, seen, fresh, explain)


def explain_export_in_runtime(tracer: Tracer, seen: Observation, explain: Explain) -> list[Fault]:
    """Empty if a fresh conversion does no better in this runtime, and the export is right when called directly."""
    session, options = tracer.session, tracer.bench.options
    if built_by_genai(tracer.bench.graphs):
        return blame_gguf(tracer, seen)
    direct = session.bench_with(dataclasses.replace(session.options, batch=options.batch))
    if not options.pair and (alone := direct.check(seen.case)).differences().keys() & seen.differences().keys():
        return explain(direct, alone)
    fresh = session.afresh().bench_with(session.as_exported(options))
    if fresh.graphs.encoder and (again := fresh.check(seen.case)).passes:
        return [_blame_age(tracer, seen, again, fresh.graphs)]
    return []


def _repairs_of(tracer: Tracer) -> RepairRecord | None:
    """None unless `repair` mended this export, for the tokenizer as it is now."""
    record = recorded_repairs(tracer.bench.graphs)
    return record if record and record.repairs and record.fingerprint == tracer.bench.original.fingerprint else None


def _compare_with_fresh(tracer: Tracer, seen: Observation, fresh: Bench, explain: Explain) -> list[Fault]:
    again = fresh.check(seen.case)
    faults = explain(fresh, again)
    if repairs := _repairs_of(tracer):
        left = [fault for fault in faults if signature(fault) not in repairs.signatures]
        return left or [fault_around(tracer, "export", kinds.RepairFallsShort(), ("repair",), seen, None)]
    shipped = {name for graph in tracer.bench.graphs.each() for name in graph.op_types}
    present = [fault for fault in faults if not fault.site.op or fault.site.op.type in shipped]
    if len(present) == len(faults) and not seen.strays_from(again):
        return faults
    if cured := _case_that_exporting_cures(tracer.bench, fresh, seen):
        return [_blame_age(tracer, *cured, fresh.graphs), *present]
    # Exporting again is no cure, and a fresh conversion is not what this export runs.
    doubted = [fault.doubted(Doubt("export_differs")) for fault in present]
    return doubted or explain_graph(tracer, seen)


def _case_that_exporting_cures(
    export: Bench, fresh: Bench, seen: Observation
) -> tuple[Observation, Observation] | None:
    """The case itself, or a word of it: a fault of the converter may spoil the rest."""
    words = dict.fromkeys(word for text in seen.case.texts for word in text.split()) if export.in_turn else {}
    for case in [seen.case, *(Case((word,)) for word in list(words)[:_MOST_WORDS_TRIED])]:
        old, new = export.check(case), fresh.check(case)
        for before, after in ((old.encoding, new.encoding), (old.decoding, new.decoding)):
            if before and after and before.differing() and not after.differing():
                return Observation(case, before), Observation(case, after)
    return None


def _blame_one_input(tracer: Tracer, seen: Observation) -> Fault:
    fresh = tracer.session.converted(tracer.bench.options)
    takes_pairs = fresh.graphs.encoder and fresh.graphs.encoder.inputs == 2
    without: Any = ("fresh_conversion", fresh.check(seen.case)) if takes_pairs else None
    through_genai = tracer.session.bench_with(tracer.bench.options.on("genai"))
    kind = kinds.ExportTakesNoPairs(through_genai.check(seen.case).passes)
    fault = fault_around(tracer, "usage", kind, ("number_of_inputs",), seen, without)
    return dataclasses.replace(fault, stage="post_processing", actual=Failure("exception", "it has one input"))


def _blame_other_class(tracer: Tracer, seen: Observation) -> Fault | None:
    """The export may be right for the fast class while the caller compares with the slow one, or the reverse."""
    other, encoder = tracer.session.other_class(), tracer.bench.graphs.encoder
    assert encoder
    if not other:
        return None
    exported, compared = type(other.tokenizer).__name__, type(tracer.bench.original.tokenizer).__name__
    made_from = encoder.rt_info.get("original_tokenizer_class")
    again = dataclasses.replace(tracer.bench, original=other).check(seen.case)
    if not again.passes or (made_from and f"{exported}'" not in made_from):
        return None
    kind = kinds.ExportOfOtherClass(exported, compared, other.is_fast)
    return fault_around(tracer, "usage", kind, ("use_fast",), seen, ("matched_call", again))


def _doubt_the_reference(tracer: Tracer, seen: Observation) -> Fault | None:
    """A saved copy of a tokenizer can load otherwise than the one that was converted, while its file stays right."""
    session = tracer.session
    filed = session.remember("as filed", lambda: load_as_filed(session.setup, session.original))
    again = dataclasses.replace(tracer.bench, original=filed).check(seen.case) if filed else seen
    if again.original_failure or not seen.differences() or seen.differences().keys() & again.differences().keys():
        return None
    # If the class has the file's pipeline, the difference is its own Python, which the converter does not follow.
    if attempt(lambda: _by_pipeline(filed, tracer, seen) == _by_pipeline(session.original, tracer, seen)) is True:
        return None
    kind = kinds.ReferenceInDoubt(type(session.original.tokenizer).__name__)
    return fault_around(tracer, "original", kind, ("reference",), seen, ("file_as_it_stands", again))


def _by_pipeline(original: Any, tracer: Tracer, seen: Observation) -> list[Any]:
    """What `tokenizers` alone gives, in each half that differs."""
    backend, options, results = original.backend, tracer.bench.options, []
    if seen.encoding and seen.encoding.differing():
        # transformers sets both again for each call.
        backend.no_padding()
        backend.no_truncation()
        for row in [seen.case.texts] if options.pair else zip(seen.case.texts):
            encoding = backend.encode(*row, add_special_tokens=options.add_special_tokens)
            results += [encoding.ids, encoding.type_ids]
    if seen.decoding and seen.decoding.differing():
        results.append(backend.decode(list(seen.decoded_ids), skip_special_tokens=options.skip_special_tokens))
    return results


def blame_gguf(tracer: Tracer, seen: Observation) -> list[Fault]:
    """GenAI's own code made these graphs, so building them again changes nothing and the converter has no part."""
    session, options = tracer.session, tracer.bench.options
    fresh = session.converted(options)
    again = fresh.check(seen.case) if fresh.graphs.decoder else seen
    if fresh.graphs.encoder and (foreign := session.remember("foreign export", lambda: _foreign(tracer, fresh.graphs))):
        return [fault_around(tracer, "export", foreign, ("foreign",), seen, ("fresh_conversion", again))]
    bare = tracer.bench.with_options(add_special_tokens=False).check(seen.case)
    parts: dict[Any, tuple[Any, Any]] = {"text": (seen.decoding, again.decoding)}
    if seen.encoding and seen.encoding.differing():
        empty = tracer.bench.check(Case(("",) * len(seen.case.texts)))
        lacks_frame = empty.encoding and empty.encoding.differing()
        parts["frame"] = (seen.encoding if lacks_frame else None, again.encoding)
        parts["ids"] = (bare.encoding if lacks_frame else seen.encoding, again.encoding)
    faults = []
    for part, (wrong, afresh) in parts.items():
        if wrong and wrong.differing():
            kind = kinds.BuiltFromGguf(built_by_genai(tracer.bench.graphs) or "", part)
            cured: Any = (
                ("fresh_conversion", Observation(seen.case, afresh)) if afresh and not afresh.differing() else None
            )
            faults.append(fault_around(tracer, "genai", kind, ("gguf", part), Observation(seen.case, wrong), cured))
    return faults


def blame_flags(tracer: Tracer, seen: Observation) -> tuple[list[Fault], dict[str, Any]]:
    """Calls the original with the export's own flags. Returns a fault for each that matters, and those flags."""
    options = tracer.bench.options
    theirs = {name: value for name, value in tracer.session.recorded.items() if value != getattr(options, name)}
    if tracer.bench.with_options(**theirs).check(seen.case).differs:
        theirs |= _unrecorded_flag(tracer, seen.case, theirs)
    if not theirs:
        return [], {}
    matched = tracer.bench.with_options(**theirs).check(seen.case)
    faults: list[Fault] = []
    for name, value in theirs.items():
        others = {key: each for key, each in theirs.items() if key != name}
        without = tracer.bench.with_options(**others).check(seen.case)
        if without.differences().keys() - matched.differences().keys():
            fresh = tracer.session.converted(tracer.bench.with_options(**others).options)
            can_run = fresh.graphs.decoder if name in _DECODING_FLAGS else fresh.graphs.encoder
            cures = bool(can_run) and not fresh.check(seen.case).strays_from(matched)
            kind = flag_differs(tracer, name, value, cures)
            fault = fault_around(tracer, "usage", kind, (name,), without, ("matched_call", matched))
            stage: Stage = "decoding" if name in _DECODING_FLAGS else "post_processing"
            faults.append(dataclasses.replace(fault, stage=stage))
    return faults, theirs


def _unrecorded_flag(tracer: Tracer, case: Case, theirs: dict[str, Any]) -> dict[str, Any]:
    """No export records its sides, and an old one no flags at all, so those are tried."""
    flips: list[dict[str, Any]] = [
        {name: not in_effect(tracer, name)} for name in SWITCHES if not tracer.session.recorded
    ]
    for name in ("padding_side", "truncation_side"):
        flips.append({name: "left" if in_effect(tracer, name) == "right" else "right"})
    for flip in flips:
        flipped = tracer.bench.with_options(**theirs, **flip)
        if flipped.check(case).passes:
            # A fresh conversion with that flag must give what the export gives, or the flag is not the reason.
            fresh = tracer.session.converted(flipped.options)
            if fresh.graphs.encoder and fresh.check(case).passes:
                return flip
    return {}


def flag_differs(tracer: Tracer, name: str, exported: Any, cures: bool) -> kinds.FlagDiffers:
    session = tracer.session
    is_needed = getattr(session.setup.options, name) is None and getattr(session.intent, name, None) is not None
    return kinds.FlagDiffers(name, exported, in_effect(tracer, name), cures, is_needed)


def in_effect(tracer: Tracer, flag: str) -> Any:
    value = getattr(tracer.bench.options, flag)
    tracer.bench.original.configure(tracer.bench.options)
    return getattr(tracer.bench.original.tokenizer, flag, value) if value is None else value


def _blame_age(tracer: Tracer, seen: Observation, again: Observation, fresh: Graphs) -> Fault:
    """A fresh conversion is right where the export is wrong."""
    assert tracer.bench.graphs.encoder and fresh.encoder
    info, without = tracer.bench.graphs.encoder.rt_info, ("fresh_conversion", again)
    if fault := _blame_the_runtime(tracer, seen) or _doubt_the_reference(tracer, seen):
        return fault
    if foreign := tracer.session.remember("foreign export", lambda: _foreign(tracer, fresh)):
        return fault_around(tracer, "export", foreign, ("foreign",), seen, without)  # type: ignore[arg-type]
    names = _OTHER_FLAGS + (_TYPE_FLAGS if tracer.bench.runtime.beneath else ())
    flags = {name: info[name] for name in names if info.get(name) not in (None, fresh.encoder.rt_info.get(name))}
    if flags:
        return fault_around(tracer, "usage", kinds.FlagsWithoutMatch(flags), tuple(flags), seen, None)
    stale = kinds.StaleExport(tracer.session.export_release())
    return fault_around(tracer, "export", stale, ("stale",), seen, without)  # type: ignore[arg-type]


def _blame_the_runtime(tracer: Tracer, seen: Observation) -> Fault | None:
    """The fresh conversion ran in our runtime, so it may be that which made the difference."""
    ours = tracer.session.in_our_runtime()
    if not ours or not ours.saved:
        return None
    again = dataclasses.replace(tracer.bench, graphs=ours.saved).check(seen.case)
    if again.differences().keys() & seen.differences().keys():
        return None
    theirs = tracer.session.graphs_runner.ask("packages")
    kind = kinds.RuntimeDiffers(theirs, health.packages().versions.get("openvino-tokenizers", ""))
    return fault_around(tracer, "environment", kind, ("runtime",), seen, ("our_runtime", again))


def _foreign(tracer: Tracer, fresh: Graphs) -> kinds.ForeignExport | None:
    assert tracer.bench.graphs.encoder
    saved, current = _vocabulary(tracer, tracer.bench.graphs), _vocabulary(tracer, fresh)
    shared = sum(one == other for one, other in zip(saved, current, strict=False))
    # Releases store one vocabulary in different ways, so the original's own tokens count as well.
    sample = [token.decode(errors="replace") for token in saved[:2000]]
    own = sum(token == tracer.bench.original.token(index) for index, token in enumerate(sample))
    if shared >= 0.9 * min(len(saved), len(current)) or own >= 0.9 * len(sample):
        return None
    made_from = tracer.bench.graphs.encoder.rt_info.get("original_tokenizer_class", "unknown")
    return kinds.ForeignExport(len(saved), shared, made_from)


def _vocabulary(tracer: Tracer, graphs: Graphs) -> list[bytes]:
    assert graphs.encoder
    for op in graphs.encoder.ops:
        meaning = tracer.ops.meaning(op)
        if isinstance(meaning, Model):
            return meaning.vocabulary
        if isinstance(meaning, SentencepieceTokenizer):
            return [
                meaning.processor.id_to_piece(index).encode() for index in range(meaning.processor.get_piece_size())
            ]
    return []
