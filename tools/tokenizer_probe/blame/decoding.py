"""Blames the detokenizer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..graph.ops import Failure, Op, OpRun
from ..meanings.base import InvalidParameters, NoMeaning, Rows
from ..meanings.decoding import VocabDecoder
from ..records import Finding
from ..sides import converter
from ..sides.bench import TEXT_OUTPUT
from ..sides.original import attempt
from ..sides.stages import HfStep
from ..wording import contrast, quote, show
from .lab import Cause, Lab


def blame_decoding(
    lab: Lab, ids: list[int], runs: Sequence[OpRun], expected: list[str], actual: list[str]
) -> list[Cause]:
    try:
        deviations, meant = lab.deviations_that_matter(runs, _strings)
    except (NoMeaning, InvalidParameters) as error:
        invalid = next((run for run in runs if lab.judge(run).status == "invalid"), None)
        if invalid:
            why = f"{lab.describe(invalid.op)} cannot work as built: {error}."
            return [lab.python_cause(invalid.op, why, contrast(expected, actual), lab.ordinal(invalid.op))]
        cause = _cause(
            lab, f"The layer is a guess: an op could not be checked, as {error}.", contrast(expected, actual), "unknown"
        )
        cause.finding.evidence = "inferred"
        return [cause]
    causes = [cause for cause, _ in deviations]
    if meant != expected:
        causes.append(_blame_python(lab, ids, [run.op for run in runs], expected, meant))
    return causes


def _strings(rows: Rows) -> list[str]:
    return [text.decode(errors="replace").rstrip("\0") for text, _ in rows[0]]


def _decoded(lab: Lab, ids: list[int], ops: Sequence[Op], without: Sequence[Op]) -> str:
    rows: Rows = [ids]
    for op in ops:
        rows = rows if op in without else lab.wanted(op, rows)
    return b"".join(text for row in rows for text, _ in row).decode(errors="replace")


def _blame_python(lab: Lab, ids: list[int], ops: list[Op], expected: list[str], meant: list[str]) -> Cause:
    """Takes parts away from the two sides until they agree."""
    values = contrast(expected, meant)
    said = f"The original decodes to {values[0]}, and the ops' parameters ask for {values[1]}."
    if len(meant) != 1:
        return _cause(lab, f"{said} No op joins the tokens into one string.", values, "not joined")
    # Taking away an op that only joins proves nothing: the strings are joined for comparing anyway.
    removable = [op for op in ops[1:] if op.type not in ("FuzeRagged", "CharsToBytes")]
    vocabulary, target = lab.ops.meaning(ops[0]), expected[0]
    cleaners: list[Op] = []
    if lab.stages and isinstance(vocabulary, VocabDecoder):
        if cause := _blame_tokens(lab, ids, vocabulary, said, values):
            return cause
        cleaners = [op for op in ops if (made := lab.origin(op).step) and "clean_up" in made.frames[0].symbol]
        target = lab.stages.backend.decode(ids, skip_special_tokens=lab.bench.options.skip_special_tokens)
        if _decoded(lab, ids, ops, cleaners) == target:
            return _blame_last_touches(lab, ids, cleaners, target, said, values)
        for step in lab.stages.steps["decoder"]:
            own = [op for op in removable if step in lab.hf_steps(op)]
            if step.type == "Fuse" or is_emulated(lab, step):
                continue
            if _decoded(lab, ids, ops, cleaners + own) == decode_without(lab, ids, step):
                if not own:
                    return _blame_skipped(lab, step, said, values)
                why = f"{said} tokenizer.json has {show(step.config)}, which became {lab.describe(own[0])}."
                return lab.python_cause(own[0], why, values, step.index)
    for op in removable:
        if op not in cleaners and _decoded(lab, ids, ops, [*cleaners, op]) == target:
            return lab.python_cause(op, f"{said} They agree without {lab.describe(op)}.", values, lab.ordinal(op))
    for op in removable:
        place = ops.index(op)
        before, after = (_decoded(lab, ids, ops[:end], cleaners) for end in (place, place + 1))
        if (Counter(before) - Counter(after)) & (Counter(target) - Counter(_decoded(lab, ids, ops, cleaners))):
            why = f"{said} {lab.describe(op)} removes characters that the original keeps."
            return lab.python_cause(op, why, values, lab.ordinal(op))
    cause = _blame_vocabulary(lab, ids, ops[0], said, values)
    makers = [made.frames[0] for op in removable if op not in cleaners and (made := lab.origin(op).step)]
    cause.finding.related_sources = (makers + cause.finding.related_sources)[:3]
    return cause


def _blame_vocabulary(lab: Lab, ids: list[int], op: Op, said: str, values: tuple[str, str]) -> Cause:
    """What is left: the converter imitates some decoders by rewriting the tokens themselves."""
    if not lab.stages or op.type != VocabDecoder.__name__:
        return lab.python_cause(op, said, values, "model")
    if lab.stages.backend.decoder is None:
        why = f"{said} With no decoder the original joins the tokens with spaces; the graph does not do the same."
        return _cause(lab, why, values, "no decoder")
    kept = _kept(lab, ids)
    tokens = [token for token, _ in lab.wanted(op, [kept])[0]]
    unhandled = [step for step in lab.stages.steps["decoder"] if step.type not in converter.handlers("decoder")]
    raw = [lab.bench.original.token(index).encode() for index in kept]
    for step in unhandled:
        # A model's own decoder is what the rewriting is for, even where it does it badly.
        if not is_emulated(lab, step) and step.type != lab.stages.steps["model"][0].type:
            return _blame_skipped(lab, step, said, values)
    emulating = f", to emulate the {unhandled[0].type} decoder" if unhandled else ""
    why = f"{said} No one step explains it. The op's vocabulary gives {show(tokens)} for {show(raw)}{emulating}."
    cause = lab.python_cause(op, why, values, "vocabulary")
    cause.finding.hf_type = unhandled[0].type if unhandled else None
    return cause


def _blame_tokens(
    lab: Lab, ids: list[int], vocabulary: VocabDecoder, said: str, values: tuple[str, str]
) -> Cause | None:
    """An id that only one side turns into a token."""
    kept = set(_kept(lab, ids))
    for index in dict.fromkeys(ids):
        token = quote(lab.bench.original.token(index))
        if index in kept and index in vocabulary.skipped:
            return lab.python_cause(
                vocabulary.op, f"{said} The op is told to skip {token}, which the original keeps.", values, "skipped"
            )
        held = vocabulary.apply_to_row([index])[0][0]
        if index not in kept and held:
            return lab.python_cause(
                vocabulary.op, f"{said} The original skips {token}; the op is not told to.", values, "skipped"
            )
        if index in kept and not held and index not in range(len(vocabulary.vocabulary)):
            return lab.python_cause(
                vocabulary.op, f"{said} The op's vocabulary ends before id {index}, {token}.", values, "absent"
            )
    return None


def _blame_last_touches(
    lab: Lab, ids: list[int], cleaners: list[Op], backend_text: str, said: str, values: tuple[str, str]
) -> Cause:
    """The graph matches `tokenizers`, so the difference is in what transformers does to the text afterwards."""
    original = lab.bench.original
    options = lab.bench.with_options(clean_up_tokenization_spaces=False).options
    if original.decode_each([ids], options)[0] != backend_text:
        name = type(original.tokenizer).__name__
        why = f"{said} The graph matches the backend's decoder, but the class {name} changes the text after it."
        cause = _cause(lab, why, values, "class")
        cause.finding.hf_type, cause.finding.fix_kind = name, "missing_handler"
        return cause
    if cleaners:
        why = f"{said} They agree until clean_up_tokenization_spaces, which became {lab.describe(cleaners[0])}."
        return lab.python_cause(cleaners[0], why, values, "clean-up")
    return _cause(
        lab, f"{said} The original applies clean_up_tokenization_spaces, and the graph does not.", values, "clean-up"
    )


def _blame_skipped(lab: Lab, step: HfStep, said: str, values: tuple[str, str]) -> Cause:
    unsupported = step.type not in converter.handlers("decoder")
    reason = "has no handler and is skipped silently" if unsupported else "has a handler, but no op was made for it"
    cause = _cause(lab, f"{said} The decoder {show(step.config)} {reason}.", values, step.index, step.type)
    finding = cause.finding
    finding.hf_type, finding.unsupported_type = step.type, unsupported
    if unsupported:
        finding.fix_kind, finding.related_sources = "missing_handler", [converter.method_source("decoder")]
        finding.source = converter.map_source("decoder")
    return cause


def _cause(lab: Lab, why: str, values: tuple[str, str], *identity: object) -> Cause:
    finding = Finding("decoding", "python", "proven", why, source=converter.method_source("decoder"))
    finding.expected, finding.actual, finding.fix_kind = *values, "wrong_parameters"
    return lab.cause(finding, *identity)


def _kept(lab: Lab, ids: Sequence[int]) -> list[int]:
    assert lab.stages
    added, skip = lab.stages.added, lab.bench.options.skip_special_tokens
    tokens = {index: lab.stages.backend.id_to_token(index) for index in ids}
    return [
        index
        for index in ids
        if (token := tokens[index]) is not None and not (skip and token in added and added[token].special)
    ]


def decode_without(lab: Lab, ids: Sequence[int], step: HfStep | None) -> str | Failure:
    from tokenizers import decoders

    assert lab.stages
    tokens = [lab.stages.backend.id_to_token(index) for index in _kept(lab, ids)]
    others = [other.component for other in lab.stages.steps["decoder"] if other is not step]
    return attempt(lambda: decoders.Sequence(others).decode(tokens))


def is_emulated(lab: Lab, step: HfStep) -> bool:
    """Whether a decoder with no handler mostly takes effect all the same, on runs of ids where it matters."""
    decoder = lab.bench.graphs.decoder
    if not decoder or step.type in converter.handlers("decoder"):
        return False
    if step not in lab.session.emulated:
        size = lab.bench.original.size
        rows = [[(start * 7919 + offset * 104729) % size for offset in range(3)] for start in range(60)]
        telling = [ids for ids in rows if decode_without(lab, ids, step) != decode_without(lab, ids, None)]
        decoded = decoder.run([telling]) if telling else Failure("exception", "nothing to decode")
        texts = [] if isinstance(decoded, Failure) else decoded[TEXT_OUTPUT].tolist()
        right = sum(text == decode_without(lab, ids, None) for ids, text in zip(telling, texts, strict=False))
        wrong = sum(text == decode_without(lab, ids, step) for ids, text in zip(telling, texts, strict=False))
        lab.session.emulated[step] = right > wrong and right * 4 > len(telling)
    return lab.session.emulated[step]
