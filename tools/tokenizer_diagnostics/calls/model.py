"""Finds the tokenizer and the export that a request names."""

import os
import re
from pathlib import Path

from tokenizer_probe.records import Setup

from ..errors import DiagnosisError
from ..inputs.files import children, locate, parse_json, read_bytes
from ..kinds import recognise
from .request import Request

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_ENDINGS = (".json", ".model", ".yaml", ".yml", ".tiktoken", ".txt")


def find_model(request: Request, workspace: Path, sample: list[str]) -> Setup:
    path = locate(request.model_id, workspace)
    if os.path.isfile(path):
        return recognise(
            path,
            workspace=workspace,
            entry=request.entry,
            split_pattern=request.split_pattern,
            special_tokens=request.special_tokens,
            use_sentencepiece_backend=bool(request.use_sentencepiece_backend),
            sample=sample,
        )
    if unused := [name for name in ("entry", "split_pattern", "special_tokens") if getattr(request, name)]:
        raise DiagnosisError(
            f"{unused[0]} is for a model_id that is a file, and {path} is none. Check the path, or leave it out."
        )
    is_local = os.path.isdir(path)
    if not is_local and (not _HUB_ID.fullmatch(request.model_id) or request.model_id.lower().endswith(_FILE_ENDINGS)):
        raise DiagnosisError(f"{path} does not exist, and model_id is not a hub id. Check the path with the user.")
    folder = path / (request.subfolder or "")
    if is_local:
        _check_folder(folder)
    arguments = {name: getattr(request, name) for name in ("subfolder", "use_fast", "trust_remote_code")}
    model_id = str(path) if is_local else request.model_id
    return Setup("pretrained", {"model_id": model_id, **arguments}, (str(folder),) if is_local else ())


def find_export(request: Request) -> str | None:
    if not request.exported:
        return None
    path = Path(request.exported)
    path = path / "openvino_tokenizer.xml" if os.path.isdir(path) else path
    if not os.path.isfile(path):
        raise DiagnosisError(f"{path} does not exist. Pass the folder that convert_tokenizer or optimum-intel wrote.")
    return str(path)


def _check_folder(folder: Path) -> None:
    """Names the file at fault, which transformers does not, and before a worker has to start."""
    if not children(folder):
        raise DiagnosisError(
            f"{folder} is empty, missing or unreadable. Pass the folder with the tokenizer's files; check `subfolder`."
        )
    for path in (folder / "tokenizer.json", folder / "tokenizer_config.json"):
        # A large file is parsed only by the worker, which a warm call does not repeat.
        if os.path.isfile(path) and (len(data := read_bytes(path)) < 2**18 or not data.rstrip().endswith(b"}")):
            if data.startswith(b"\xef\xbb\xbf"):
                raise DiagnosisError(
                    f"{path} starts with a byte order mark, which transformers cannot read. Save it without one."
                )
            parse_json(data.decode(errors="replace"), path)
