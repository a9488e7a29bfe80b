"""What the user can do about a fault today. Each piece of advice has been tried."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from .. import converter
from ..bench import Bench
from ..bench.session import Session
from ..blame import kinds
from ..blame.fault import Fault
from ..environment import release_of
from ..environment.wording import upgrade_command
from ..records import IN_CONVERTER, Options, ProbeError
from ..search.ledger import FailingInput
from ..support.channel import Budget


def advice(fault: Fault) -> str | None:
    """For a fault whose proof was to follow this advice."""
    # Exporting by hand would otherwise undo the side that an exporter chose.
    left = " Keep the padding on the left (--left-padding)." if fault.options.padding_side == "left" else ""
    match fault.kind if fault.proof else None:
        case kinds.FlagDiffers("padding_side", exported, expected, True):
            flag = f"{'with' if expected == 'left' else 'without'} --left-padding"
            return (
                f"Export again, padding on the {expected} ({flag}). If {exported} is meant, pass that as padding_side."
            )
        case kinds.FlagDiffers("add_special_tokens", True, _, True, True):
            return "Export again with add_special_tokens=False, or run repair with runtime=server."
        case kinds.FlagDiffers("add_special_tokens", _, _, True, True):
            return "Export again with special tokens, or run repair. If none are meant, pass add_special_tokens=false."
        case kinds.FlagDiffers(name, exported, expected, True):
            return f"Export again with {name}={expected}, or call the original with {name}={exported}.{left}"
        case kinds.FlagDiffers(name, exported):
            return f"Call the original with {name}={exported}."
        case kinds.ExportTakesNoPairs(genai_agrees):
            keep = "For GenAI, keep the export. To call the graph directly, export" if genai_agrees else "Export"
            return f"{keep} again with number_of_inputs=2 (--number-of-inputs 2)."
        case kinds.ExportOfOtherClass(_, _, is_fast):
            return f"Load the original with use_fast={is_fast}."
        case kinds.StaleExport() | kinds.ForeignExport() | kinds.StoredSettingIsOld():
            return f"Export the tokenizer again.{left}"
        case kinds.DetokenizerMissing():
            return f"Export the tokenizer again, with --with-detokenizer.{left}"
    return (
        _advice_on_the_folder(fault.kind)
        or _advice_on_a_pipeline(fault.kind)
        or _advice_on_the_server(fault.kind)
        or _other_advice(fault.kind)
        if fault.proof
        else None
    )


def _advice_on_the_folder(kind: kinds.Kind) -> str | None:
    match kind:
        case kinds.StopIdMissing(_, index, stops):
            return f"Set eos_token_id to {[*stops, index]} in generation_config.json, as repair does."
        case kinds.GenaiCannotLoad(file=str(file)) | kinds.FileUnreadable(file):
            return f"Correct or restore {file}."
        case kinds.GenaiCannotLoad():
            return "Export the tokenizer again, in this environment."
        case kinds.RuntimeDiffers(theirs, ours):
            return f"Run {upgrade_command(theirs, release_of(ours))}."
        case kinds.ChatFilledIn(shape):
            return f"Send chats without {shape}."
        case kinds.MendedTemplateHarms():
            return "Run repair with this folder as `exported`, and deploy what it writes."
    return None


def _advice_on_the_server(kind: kinds.Kind) -> str | None:
    match kind:
        case kinds.ServerConstruct():
            return "Run repair with runtime=server, and deploy what it writes."
        case kinds.ServerTakesOtherTemplate(where):
            return f"Put the model's template in {where}. If that one is meant, pass the export's folder as model_id."
        case kinds.ServerCannotParse(file):
            return f"Save {file} as plain JSON, in UTF-8 with no byte order mark."
    return None


def _advice_on_a_pipeline(kind: kinds.Kind) -> str | None:
    match kind:
        case kinds.PipelineDiffers(pipeline, other_back_end_agrees=True):
            return f'Pass ATTENTION_BACKEND="SDPA" to {pipeline}.'
        case kinds.PipelineRefuses():
            return "Export the tokenizer again with the default element types, as repair does."
        case kinds.LengthLimit(cuts_at):
            meant = f" If {cuts_at} is meant, pass that as max_length." if cuts_at else ""
            return f"Run repair, which sets the model's limit.{meant}"
        case kinds.TemplateMissing():
            return "Put the model's chat_template.jinja in the export's folder."
    return None


def _other_advice(kind: kinds.Kind) -> str | None:
    match kind:
        case kinds.SavedCompressed():
            return "Convert in Python, and save with openvino.save_model(model, path, compress_to_fp16=False)."
        case kinds.MissingOutput(name):
            return f"If the model does not need {name}, pass skip_missing_outputs."
        case kinds.IdsElsewhere():
            return "Pass the model's folder as model_id, and not this file."
        case kinds.ReferenceInDoubt():
            return "Keep the export. Pass the original model as model_id, and the export as `exported`."
        case kinds.BuiltFromGguf():
            return "Convert the original's tokenizer with --with-detokenizer --left-padding, and give GenAI that one."
    return None


def try_flags(session: Session, budget: Budget, found: list[FailingInput]) -> dict[str, str]:
    """The conversion flags that avoid each of the converter's faults, by its key."""
    plain = [each for each in found if each.fault.options == session.options and each.fault.symptom != "hang"]
    ours = [each for each in plain if each.fault.layer in IN_CONVERTER]
    workarounds: dict[str, str] = {}
    for changes, relevant in _candidates(session, ours):
        bench = _bench(session, changes) if relevant and not budget.spent() else None
        if not bench or not bench.graphs.encoder or bench.graphs.breakdown:
            continue
        flags = ", ".join(f"{name}={value}" for name, value in changes.items())
        for each in relevant:
            if each.fault.symptom == "conversion_error":
                workarounds.setdefault(each.fault.key, f"With {flags}, it converts.")
            elif bench.check(each.case).passes:
                workarounds.setdefault(each.fault.key, f"With {flags} on both sides, this input passes.")
    return workarounds


def needed_options(session: Session, budget: Budget, found: FailingInput) -> list[str]:
    """Those of the caller's options without which the input passes."""
    fault, usual = found.fault, converter.resolve(Options())
    if fault.layer not in IN_CONVERTER or fault.symptom not in ("mismatch", "exception"):
        return []
    needed = []
    for name, value in fault.options.changes_from(usual).items():
        if name in session.options.changes_from(usual) and name != "with_detokenizer" and not budget.spent():
            bench = session.converted(dataclasses.replace(fault.options, **{name: getattr(usual, name)}))
            if bench.graphs.encoder and not bench.graphs.breakdown and bench.check(found.case).passes:
                needed.append(f"{name}={value}")
    return needed


def _candidates(session: Session, found: list[FailingInput]) -> Iterator[tuple[dict[str, Any], list[FailingInput]]]:
    """Only flags that could matter, since each costs a conversion."""
    tokenizer, options = session.original.tokenizer, session.options
    decoding = [each for each in found if each.fault.stage == "decoding"]
    if options.clean_up_tokenization_spaces is not False and tokenizer.clean_up_tokenization_spaces:
        yield {"clean_up_tokenization_spaces": False}, [each for each in decoding if each.fault.symptom == "mismatch"]
    yield {"with_detokenizer": False}, [each for each in decoding if each.fault.symptom == "conversion_error"]
    if found and ("use_sentencepiece_backend" in session.setup.arguments or _has_pieces(session)):
        yield {"use_sentencepiece_backend": not options.use_sentencepiece_backend}, found


def _has_pieces(session: Session) -> bool:
    tokenizer = session.original.tokenizer
    is_sentencepiece = converter.module("hf_parser").is_sentencepiece_model
    return session.original.is_fast and session.remember("has pieces", lambda: is_sentencepiece(tokenizer))


def _bench(session: Session, changes: dict[str, Any]) -> Bench | None:
    options, setup = dataclasses.replace(session.options, **changes), session.setup
    try:
        if not changes.keys() <= setup.arguments.keys():
            return session.converted(options)
        other = dataclasses.replace(setup, arguments=setup.arguments | changes, options=options, exported=None)
        return Session.open(other, session.runner).bench()
    except ProbeError:
        return None
