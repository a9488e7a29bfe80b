"""Mends what lies around the graphs: the chat template that they store, and the ids that stop generation."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..bench.folder import GENERATION_FILE, TEMPLATE_FILE
from ..bench.session import Session
from ..blame.folder import blame_folder
from ..blame.kinds import StopIdMissing
from ..blame.mended_template import blame_mended_template
from ..blame.signature import signature
from ..blame.tracer import Tracer
from ..original.loading import processor_template, read_json
from ..records.repairing import AppliedRepair
from ..support.wording import quote
from ..templates.mended import upgraded
from .writing import Draft

Mended = tuple[Draft, AppliedRepair]


def add_processor_template(draft: Draft, written: Session) -> Iterator[Mended]:
    encoder = written.bench().graphs.encoder
    assert encoder
    has_one = any(key.startswith("chat_template") for key in encoder.rt_info) or written.folder.own(
        "chat_template.jinja"
    )
    if not has_one and (template := processor_template(written.setup)):
        did = "Stored the chat template of the model's processor, since the export had none."
        hint = "convert_tokenizer must read chat_template.json when the tokenizer has no template."
        draft = draft.storing(did, chat_template=template).with_file("chat_template.jinja", template, did)
        yield draft, AppliedRepair(did, [], 1, 1, 0, None, None, hint)


def upgrade_template(draft: Draft, written: Session) -> Iterator[Mended]:
    """For one that an earlier release wrote."""
    did = "Brought the chat template that an earlier repair wrote up to date."
    stored = {
        key: upgraded(value)
        for key, value in draft.settings.items()
        if key.endswith("chat_template") and isinstance(value, str)
    }
    new = draft
    if any(value != draft.settings[key] for key, value in stored.items()):
        new = new.storing(did, **stored)
    in_file = written.folder.template
    if in_file and upgraded(in_file) != in_file:
        new = new.with_file(TEMPLATE_FILE, upgraded(in_file), did)
    faults = list(blame_mended_template(Tracer(written, written.bench())))
    if new is not draft and faults:
        signatures = sorted({signature(fault) for fault in faults})
        yield new, AppliedRepair(did, signatures, 1, 1, 0, None, None, "No fix is needed.")


def add_stop_id(draft: Draft, written: Session) -> Iterator[Mended]:
    for fault in blame_folder(Tracer(written, written.bench())):
        if isinstance(kind := fault.kind, StopIdMissing):
            file = written.folder.file(GENERATION_FILE)
            config = read_json(file) if file else {}
            # GenAI takes the first for the model's own end token, so their order is kept.
            listed = config.get("eos_token_id")
            config["eos_token_id"] = [*(listed if listed and isinstance(listed, list) else kind.stops), kind.index]
            did = f"Made generation stop on {quote(kind.token)}, id {kind.index}, which ends the assistant's turn."
            hint = "The model's generation_config.json must list it under eos_token_id."
            text = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
            yield (
                draft.with_file(GENERATION_FILE, text, did),
                AppliedRepair(did, [signature(fault)], 1, 1, 0, None, None, hint),
            )
