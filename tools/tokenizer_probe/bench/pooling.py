"""How an embedder makes one vector of its tokens' vectors, as sentence-transformers' files say."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..records import Note
from ..records.effect import Head, Layer, PoolingMode
from ..support.channel import running
from ..support.machine import chain_of
from ..support.wording import quote
from .session import Session

_MODULES, _USUAL_FOLDER = "modules.json", "1_Pooling"
_POOLED_OUTPUTS = ("sentence_embedding", "text_embeds")
# In the order in which sentence-transformers joins them.
_FLAGS: dict[PoolingMode, str] = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# GenAI's names. The two means differ only in length, and it normalizes.
_POOLING_TYPES = {"cls": "CLS", "mean": "MEAN", "mean_sqrt_len_tokens": "MEAN", "lasttoken": "LAST_TOKEN"}
_GENAI_DEFAULT: PoolingMode = "cls"
_WORDS: dict[PoolingMode, str] = {
    "cls": "the first token",
    "max": "the maximum over the tokens",
    "mean": "the mean of the tokens",
    "mean_sqrt_len_tokens": "the scaled mean of the tokens",
    "weightedmean": "the weighted mean of the tokens",
    "lasttoken": "the last token",
}


class UnknownPooling(Exception):
    """The message is a clause. Another pooling gives another cosine, so none is guessed."""


@dataclass(frozen=True)
class _Pooling:
    modes: tuple[PoolingMode, ...]
    # The type and the folder of each module that follows.
    later: tuple[tuple[str, str], ...]

    @property
    def words(self) -> str:
        return " and ".join(_WORDS[mode] for mode in self.modes)


def head_of(session: Session) -> tuple[Head, str | None]:
    """With how it pools, in words."""
    if session.intent.task == "rerank":
        return Head("score", "logits"), None
    if output := _pooled_output(session):
        return Head("cosine", output), f"by the model's own graph ({output})"
    output = "last_hidden_state" if "last_hidden_state" in _outputs(session) else "token_embeddings"
    pooling = _pooling(session)
    if not pooling:
        words = f"by {_WORDS[_GENAI_DEFAULT]}, GenAI's default, since the model has no sentence-transformers files"
        return Head("cosine", output, (_GENAI_DEFAULT,)), words
    layers = tuple(_layer(session, kind, folder) for kind, folder in pooling.later)
    return Head("cosine", output, pooling.modes, layers), f"by {pooling.words}, as the model's files ask"


def pooling_advice(session: Session) -> list[Note]:
    """TextEmbeddingPipeline reads none of those files."""
    return [*map(Note.grave, _advice(session))]


def _advice(session: Session) -> list[str]:
    if session.intent.task != "embed" or _pooled_output(session):
        return []
    try:
        pooling = _pooling(session)
    except UnknownPooling as reason:
        return [f"It is not known which pooling_type TextEmbeddingPipeline needs for this model: {reason}."]
    if not pooling:
        return []
    advice = []
    if pooling.modes != (_GENAI_DEFAULT,):
        name = _POOLING_TYPES.get(pooling.modes[0]) if len(pooling.modes) == 1 else None
        remedy = (
            f"Pass it pooling_type=TextEmbeddingPipeline.PoolingType.{name}, or every vector will be wrong."
            if name
            else "No pooling_type does what the model does, so run the model's graph and pool its output yourself."
        )
        advice.append(
            f"This model's vector is {pooling.words}, and GenAI's TextEmbeddingPipeline takes "
            f"{_WORDS[_GENAI_DEFAULT]} by default. {remedy}"
        )
    if kinds := [kind for kind, _ in pooling.later if kind != "Normalize"]:
        advice.append(
            f"After pooling, this model has a {quote(kinds[0])} module that the export lacks, so "
            "TextEmbeddingPipeline's vectors are not the model's. Apply that module to them yourself."
        )
    return advice


def _outputs(session: Session) -> frozenset[str]:
    assert session.export
    return session.export.models[0].outputs


def _pooled_output(session: Session) -> str | None:
    return next((name for name in _POOLED_OUTPUTS if name in _outputs(session)), None)


def _pooling(session: Session) -> _Pooling | None:
    modules = _modules(session)
    if modules is None:
        if not _file(session, f"{_USUAL_FOLDER}/config.json"):
            return None
        modules = [("Pooling", _USUAL_FOLDER)]
    if not modules or modules[0][0] != "Pooling":
        raise UnknownPooling(f"in {_MODULES}, no Pooling module follows the model")
    name = f"{modules[0][1]}/config.json"
    config = _document(session, name, dict)
    # Newer releases name the modes, and older ones have a flag for each.
    named = config.get("pooling_mode") or [mode for mode, flag in _FLAGS.items() if config.get(flag)]
    modes = tuple(named) if isinstance(named, list) else (named,)
    if not modes or any(mode not in list(_FLAGS) for mode in modes):
        raise UnknownPooling(f"{quote(name)} names no pooling that we know")
    return _Pooling(modes, tuple(modules[1:]))


def _modules(session: Session) -> list[tuple[str, str]] | None:
    """Those that the model's graph does not hold."""
    if not _file(session, _MODULES):
        return None
    listed = _document(session, _MODULES, list)
    if not all(isinstance(each, dict) for each in listed):
        raise UnknownPooling(f"{_MODULES} is not a list of modules")
    modules = [(str(each.get("type")).rpartition(".")[2], str(each.get("path"))) for each in listed]
    return [(kind, folder) for kind, folder in modules if kind not in ("Transformer", "Dropout")]


def _layer(session: Session, kind: str, folder: str) -> Layer:
    if kind == "Normalize":
        return Layer("Normalize")
    if kind != "Dense":
        raise UnknownPooling(f"we cannot run its {quote(kind)} module")
    config = _document(session, f"{folder}/config.json", dict)
    activation = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
    if activation not in ("Tanh", "Identity"):
        raise UnknownPooling(f"we cannot run the activation {quote(activation)} of its Dense module")
    return Layer("Dense", weights=str(_required(session, f"{folder}/model.safetensors")), tanh=activation == "Tanh")


def _document(session: Session, name: str, shape: type) -> Any:
    try:
        document = json.loads(_required(session, name).read_bytes())
    except (OSError, ValueError, RecursionError):
        document = None
    if not isinstance(document, shape):
        raise UnknownPooling(f"{quote(name)} cannot be read")
    return document


def _required(session: Session, name: str) -> Path:
    if path := _file(session, name):
        return path
    raise UnknownPooling(f"neither the export nor the original has {quote(name)}")


def _file(session: Session, name: str) -> Path | None:
    """The export's, or else the original's: exporters do not copy these."""
    if Path(name).anchor or ".." in Path(name).parts:
        raise UnknownPooling(f"{_MODULES} points outside the model's folder")
    if own := session.export and session.export.own(name):
        return own
    arguments = session.setup.arguments
    name = str(PurePosixPath(arguments.get("subfolder") or "", name))
    if "model_id" in arguments and not os.path.isdir(arguments["model_id"]):
        return session.remember(("on the hub", name), lambda: _from_the_hub(arguments, name))
    # An original that is one file, such as tokenizer.json, lies among the model's others.
    folder = Path(arguments["model_id"]) if "model_id" in arguments else Path(session.setup.watched[0]).parent
    return folder / name if os.path.isfile(folder / name) else None


def _from_the_hub(arguments: dict[str, Any], name: str) -> Path | None:
    """None only if the hub has said that there is no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    model_id, revision = arguments["model_id"], arguments.get("revision")
    if cached := try_to_load_from_cache(model_id, name, revision=revision):
        return Path(cached) if isinstance(cached, str) else None
    try:
        with running("loading"):
            return Path(hf_hub_download(model_id, name, revision=revision))
    except Exception as error:
        # A mirror's 404 lacks the hub's headers, and arrives wrapped as an error of the connection.
        if any(getattr(getattr(each, "response", None), "status_code", None) == 404 for each in chain_of(error)):
            return None
        raise UnknownPooling(
            f"the hub could not be asked for {quote(name)}; restore access, or copy {_MODULES} and {_USUAL_FOLDER} "
            "into the export"
        ) from error
