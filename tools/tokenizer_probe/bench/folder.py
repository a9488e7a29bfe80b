"""What can be told of saved graphs only by running them, and what to say of a folder that has none."""

from __future__ import annotations

from ..converter.conversion import Graphs
from ..engine.ops import Failure
from ..exports import Export
from ..exports.intent import Intent
from ..original import Original
from ..original.loading import model_folder
from ..records import ProbeError, Setup, Side
from ..support.wording import clip, shell_command


def without_graphs(setup: Setup, export: Export, intent: Intent, original: Original, fresh: Graphs) -> ProbeError:
    """`fresh` is a conversion made now: an exporter skips one that fails, without a word."""
    opening = f"{export.folder} has no tokenizer graph, so GenAI cannot take text: the exporter skipped the tokenizer."
    if fresh.breakdown and not fresh.encoder:
        return ProbeError(
            f"{opening} Converting it fails here too, with {clip(fresh.breakdown.message, 300).rstrip('.')}. For "
            "the cause, diagnose the original model without `exported`; repair may be able to make the graphs."
        )
    arguments = setup.arguments
    if "model_id" not in arguments:
        return ProbeError(f"{opening} To make the graphs from this file, run repair.")
    is_in_the_cache = not setup.watched and model_folder(setup) == export.folder
    # An environment that only runs exports has no convert_tokenizer that works.
    if is_in_the_cache or (fresh.encoder and fresh.encoder.runner.for_exports is not fresh.encoder.runner):
        return ProbeError(f"{opening} To get a folder that has the graphs, run repair on it, with an `output`.")
    # The command takes no revision, so it is given the files that were fetched.
    is_pinned = arguments.get("revision")
    command = ["convert_tokenizer", str(model_folder(setup)) if is_pinned else arguments["model_id"]]
    command += ["--subfolder", arguments["subfolder"]] if arguments["subfolder"] and not is_pinned else []
    switches = {
        "--with-detokenizer": fresh.decoder,
        "--left-padding": (setup.options.padding_side or intent.generates) in ("left", True),
        "--trust-remote-code": arguments["trust_remote_code"],
        "--use-fast-false": not original.is_fast and not arguments["use_fast"],
    }
    command += [flag for flag, applies in switches.items() if applies]
    return ProbeError(f"{opening} To add it, run `{shell_command([*command, '-o', str(export.folder)])}`.")


def padded_mask(graphs: Graphs, *others: str) -> list[int]:
    """The attention mask of a short text, alone or in a batch with others."""
    assert graphs.encoder
    reply = graphs.encoder.run([["a", *others], *[[]] * (graphs.encoder.inputs - 1)])
    return [] if isinstance(reply, Failure) or "attention_mask" not in reply else reply["attention_mask"][0].tolist()


def padding_side_of(graphs: Graphs) -> Side | None:
    mask = padded_mask(graphs, "a b c d e f g h")
    return None if not mask or mask[0] == mask[-1] else "right" if mask[0] else "left"
