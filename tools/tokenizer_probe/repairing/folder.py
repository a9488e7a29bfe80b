"""Proposes changes to what lies around the graphs: the chat template, and the ids that stop generation."""

from __future__ import annotations

from collections.abc import Iterator

from ..bench.session import Session
from ..blame import kinds
from ..blame.fault import Fault
from ..blame.folder import blame_folder
from ..blame.stop_ids import with_stop_id
from ..blame.tracer import Tracer
from ..exports import GENERATION_FILE, SENTENCE_FILE, TEMPLATE_FILE
from ..original.loading import model_file, processor_template
from ..records import CalledWith
from ..search.chats import suite_for, why_no_chats
from ..support.wording import quote
from ..templates.mended import upgraded
from ..templates.requests import as_case
from .measuring import NO_FIX, Mend
from .writing import Draft


def add_processor_template(draft: Draft, written: Session) -> Iterator[Mend]:
    encoder = written.bench().graphs.encoder
    assert encoder and written.export
    has_one = any(key.startswith("chat_template") for key in encoder.rt_info) or written.export.own(TEMPLATE_FILE)
    if not has_one and (template := processor_template(written.setup)):
        did = "Stored the chat template of the model's processor, since the export had none."
        chats = [] if why_no_chats(written) else suite_for(written, written.chat_bench())[0]
        yield Mend(
            did=did,
            hint="convert_tokenizer must read chat_template.json when the tokenizer has no template.",
            draft=draft.storing(did, chat_template=template).with_file(TEMPLATE_FILE, template, did),
            inputs=[CalledWith({"genai": "chat"}, [*map(as_case, chats)])],
        )


def upgrade_template(draft: Draft, written: Session) -> Iterator[Mend]:
    """For one that an earlier release wrote."""
    assert written.export
    did, new = "Brought the chat template that an earlier repair wrote up to date.", draft
    for key, stored in draft.settings.items():
        if key.endswith("chat_template") and isinstance(stored, str) and upgraded(stored) != stored:
            new = new.storing(did, **{key: upgraded(stored)})
    in_file = written.export.templates.get("file", "")
    if upgraded(in_file) != in_file:
        new = new.with_file(TEMPLATE_FILE, upgraded(in_file), did)
    if new is not draft:
        yield Mend(did=did, hint=NO_FIX, draft=new)


def add_stop_id(draft: Draft, written: Session) -> Iterator[Mend]:
    for fault in blame_folder(Tracer(written, written.bench())):
        if isinstance(kind := fault.kind, kinds.StopIdMissing):
            did = f"Made generation stop on {quote(kind.token)}, id {kind.index}, which ends the assistant's turn."
            yield Mend(
                did=did,
                hint="The model's generation_config.json must list it under eos_token_id.",
                draft=draft.with_file(GENERATION_FILE, with_stop_id(written.file(GENERATION_FILE), kind), did),
            )


def with_the_models_limit(draft: Draft, written: Session) -> Draft:
    """An exporter leaves out the file that says why the limit is what it is. Without it the folder would look wrong."""
    assert written.export
    file = model_file(written.setup, SENTENCE_FILE) if written.intent.task == "embed" else None
    if not file or written.export.own(SENTENCE_FILE):
        return draft
    return draft.with_file(SENTENCE_FILE, file.read_text(encoding="utf-8"), "The model's own, with its length limit.")


def what_mended(fault: Fault) -> str:
    """For a fault of the folder that new graphs do not have."""
    match fault.kind:
        case kinds.FlagDiffers(name="padding_side", expected=side, for_the_task=for_the_task):
            return (
                f"Padded on the {side}, as {'a model that generates needs' if for_the_task else 'padding_side asks'}."
            )
        case kinds.FlagDiffers(name="add_special_tokens", exported=True):
            return "Left out the special tokens, which the Model Server puts round a pair itself."
        case kinds.FlagDiffers(name="add_special_tokens"):
            return "Added the special tokens that the model was trained with."
        case kinds.StoredSettingIsOld(name) if name.endswith("_id"):
            return f"Stored the model's {name}, {fault.expected}, in place of the export's, {fault.actual or 'none'}."
        case kinds.StoredSettingIsOld(name):
            return f"Stored the model's {name}."
        case kinds.PipelineRefuses(pipeline, element_type="i32"):
            return f"Made the ids i64, as {pipeline} needs."
        case kinds.DetokenizerMissing():
            return "Added the detokenizer."
    return "Made the graphs again, since the export's had a fault that new ones do not."
