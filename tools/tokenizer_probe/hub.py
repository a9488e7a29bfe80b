"""Fetches an export from the hub into the hub's own cache. It runs in a process of our own interpreter."""

from __future__ import annotations

import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from .exports import INDEX_FILE, SENTENCE_FILE, SETTINGS_FILES, TEMPLATE_FILE
from .original.loaders.pretrained import HUB_SECONDS, hub_is_down
from .records import ENCODER_FILE, MODEL_GRAPHS, ProbeError
from .records.jobs import Fetched, FetchExport
from .support import channel
from .support.machine import chain_of
from .support.wording import error_text, quote

_SMALL = re.compile(
    r"openvino_(de)?tokenizer\.bin|openvino.*\.xml|.*(?<!\.index)\.json|.*\.(jinja|model|tiktoken)|(vocab|merges)\..*"
)
# Beside the export's own folder: an image pipeline's parts, and an embedder's or a template's settings.
OTHER_FOLDERS = re.compile(r"(tokenizer|text_encoder)(_\d+)?|\d+_\w+|additional_chat_templates")
_OTHER_WEIGHTS = re.compile(r".*\.(safetensors|onnx|gguf|h5|msgpack|ckpt)|(diffusion_)?pytorch_model.*\.bin")
_GRAPHS = ("tokenizer", "detokenizer")
_MODELS = ("", "language_", "text_embeddings_", "vision_embeddings_", "encoder_", "decoder_")
# What is asked for by name, where the hub will not list a repository.
_USUAL_FILES = (
    *(f"openvino_{name}.{ending}" for name in _GRAPHS for ending in ("xml", "bin")),
    *(f"openvino_{name}model.xml" for name in _MODELS),
    *SETTINGS_FILES,
    *(TEMPLATE_FILE, SENTENCE_FILE, "1_Pooling/config.json", "tokenizer.json", "tokenizer.model", "spiece.model"),
    *("vocab.json", "vocab.txt", "merges.txt", "added_tokens.json"),
)
_USUAL_PARTS = [name + number for name in ("tokenizer", "text_encoder") for number in ("", "_2", "_3")]
_AT_ONCE = 4


class _Repository:
    def __init__(self, job: FetchExport) -> None:
        from huggingface_hub import constants

        self.job, self.is_offline = job, constants.HF_HUB_OFFLINE
        self.names = None if self.is_offline else self._listing()
        if self.names is None and not self.is_offline:
            self.is_offline = hub_is_down(job.repository, job.revision)

    def _listing(self) -> list[str] | None:
        from huggingface_hub import HfApi

        try:
            info = HfApi().model_info(self.job.repository, revision=self.job.revision, timeout=HUB_SECONDS)
        except Exception:  # Single files may still be given out.
            return None
        return [each.rfilename for each in info.siblings] if info.siblings else None

    def snapshot_with(self, name: str) -> Path | None:
        """The repository's folder in the cache, once this file is in it. None if there is no such file to be had."""
        from huggingface_hub import hf_hub_download

        if _is_weights(name):
            channel.progress(f"Fetching {name}")
        try:
            file = hf_hub_download(
                self.job.repository, name, revision=self.job.revision, local_files_only=self.is_offline
            )
        except Exception as error:
            if self.names is None and (self.is_offline or _is_refused(error)):
                return None
            raise ProbeError(
                f"{name} of {quote(self.job.repository)} could not be fetched ({error_text(error, 200)}). Try again; "
                "a gated model needs HF_TOKEN."
            ) from error
        return Path(file).parents[name.count("/")]

    def fetch(self, names: list[str]) -> Path | None:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return next(filter(None, list(pool.map(self.snapshot_with, names))), None)


def _is_weights(name: str) -> bool:
    return not _SMALL.fullmatch(PurePosixPath(name).name)


def _is_refused(error: BaseException) -> bool:
    """If it is the whole repository that is refused, whoever loads the original says why."""
    statuses = [getattr(getattr(each, "response", None), "status_code", None) for each in chain_of(error)]
    return isinstance(error, ValueError) or any(status in (401, 403, 404) for status in statuses)


def _is_an_export(names: list[str], subfolder: str) -> bool:
    """A repository that has the model's other weights too may only have gained a graph, and no tokenizer for it."""
    paths = [PurePosixPath(name) for name in names]
    is_in_parts = INDEX_FILE in names
    own = [
        each for each in paths if _is_near(each, subfolder) and (is_in_parts or each.parent == PurePosixPath(subfolder))
    ]
    has_only_graphs = not any(_OTHER_WEIGHTS.fullmatch(each.name) for each in paths)
    return any(each.name == ENCODER_FILE or (has_only_graphs and each.match(MODEL_GRAPHS)) for each in own)


def _is_near(path: PurePosixPath, subfolder: str) -> bool:
    own = PurePosixPath(subfolder)
    is_beside = path.parent.parent in (own, own.parent) and OTHER_FOLDERS.fullmatch(path.parent.name)
    return path.parent == own or str(path) == INDEX_FILE or bool(is_beside)


def _by_name(repository: _Repository) -> Fetched | None:
    job = repository.job
    signs = [str(PurePosixPath(job.subfolder, ENCODER_FILE)), f"tokenizer/{ENCODER_FILE}"]
    if repository.is_offline:  # Then whatever is cached is all that there is to go by.
        signs += [INDEX_FILE, str(PurePosixPath(job.subfolder, "config.json"))]
    if not (snapshot := repository.fetch(signs)):
        return None
    folders = _USUAL_PARTS if repository.snapshot_with(INDEX_FILE) else [job.subfolder]
    repository.fetch([str(PurePosixPath(folder, name)) for folder in folders for name in _USUAL_FILES])
    names = [each.relative_to(snapshot).as_posix() for each in snapshot.rglob("*") if each.is_file()]
    if not _is_an_export(names, job.subfolder):
        return None
    if job.is_whole:
        repository.fetch([name.removesuffix("xml") + "bin" for name in names if name.endswith(".xml")])
    return Fetched(str(snapshot), is_listed=False)


def fetch(job: FetchExport) -> Fetched | None:
    """None if the repository holds no export."""
    repository = _Repository(job)
    if repository.names is None:
        return _by_name(repository)
    if not _is_an_export(repository.names, job.subfolder):
        return None
    wanted = [
        name for name in repository.names if not _is_weights(name) and _is_near(PurePosixPath(name), job.subfolder)
    ]
    if job.is_whole:
        wanted += [name for name in repository.names if PurePosixPath(name).is_relative_to(job.subfolder)]
    return Fetched(str(repository.fetch(list(dict.fromkeys(wanted)))), is_listed=True)


def main() -> None:
    requests, _ = channel.take_pipes()
    try:
        channel.send("result", fetch(pickle.load(requests).job))
    except ProbeError as error:
        channel.send("error", str(error))
    os._exit(0)
