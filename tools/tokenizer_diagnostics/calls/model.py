"""Finds the tokenizer and the export that a request names."""

import os
import re
from pathlib import Path

from tokenizer_probe.exports import INDEX_FILE
from tokenizer_probe.records import ENCODER_FILE, MODEL_GRAPHS, NO_ORIGINAL, Setup
from tokenizer_probe.support.wording import quote

from ..errors import DiagnosisError
from ..formats import recognise
from ..inputs.files import children, locate, parse_json, read_bytes
from ..request import Request
from .hub import is_hub_id

_HUB_URL = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([\w.-]+(?:/(?!tree/|blob/|resolve/)[\w.-]+)?)"
)
# Given only its settings, transformers makes up a tokenizer with no vocabulary.
_VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab*", "*.model*", "*.spm", "*.tiktoken", "tokenization_*.py")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.*", "*.model", "*.tiktoken")
_LFS_POINTER = b"version https://git-lfs"


def find_model(request: Request, workspace: Path, sample: list[str], snapshot: Path | None) -> Setup:
    """`snapshot` is the folder of the export's repository, if that is on the hub."""
    path = locate(request.model_id, workspace)
    if request.revision and os.path.exists(path):
        raise DiagnosisError(f"revision is for a hub id, and {path} is local. Leave it out, or pass the hub id.")
    if os.path.isfile(path):
        _refuse_graph_or_pointer(path)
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
    if url := _HUB_URL.match(request.model_id):
        raise DiagnosisError(
            f"model_id is a link. Pass the id alone, {quote(url[1])}, and any folder in it as `subfolder`."
        )
    if not is_local and not is_hub_id(request.model_id, workspace):
        raise DiagnosisError(f"{path} does not exist, and model_id is not a hub id. Check the path.")
    root = snapshot if snapshot and request.exported == request.model_id else path
    folder = root / (request.subfolder or "")
    if _is_an_export(folder) and not any(child.match(name) for child in children(folder) for name in _VOCABULARIES):
        return Setup(NO_ORIGINAL, {"model_id": str(folder), "subfolder": None}, (str(folder),) if is_local else ())
    if is_local:
        _refuse_folder_without_tokenizer(folder, path)
        _check_files(folder)
    arguments = {name: getattr(request, name) for name in ("subfolder", "use_fast", "trust_remote_code")}
    arguments |= {"revision": request.revision} if request.revision else {}
    model_id = str(path) if is_local else request.model_id
    return Setup("pretrained", {"model_id": model_id, **arguments}, (str(folder),) if is_local else ())


def refuse_without_original(model: Setup, exported: str | None, needs_original: bool) -> None:
    folder = model.arguments["model_id"]
    if not os.path.isfile(Path(folder, ENCODER_FILE)):
        raise DiagnosisError(
            f"{folder} has neither a tokenizer graph nor the original's files, so GenAI cannot take text. To add the "
            "graphs, run repair with the model that it was made from as model_id, and this folder as `exported`."
        )
    if needs_original or exported != str(Path(folder, ENCODER_FILE)):
        raise DiagnosisError(
            f"{folder} is an export without the original's files. Pass the model that it was made from as model_id, "
            "and this folder as `exported`."
        )


def _is_an_export(folder: Path) -> bool:
    return os.path.isfile(folder / ENCODER_FILE) or _has_a_model(folder)


def _has_a_model(folder: Path) -> bool:
    """An image pipeline keeps it beside the tokenizer's folder."""
    is_a_part = os.path.isfile(folder.parent / INDEX_FILE) and folder.name.startswith("tokenizer")
    of_the_model = folder.with_name(folder.name.replace("tokenizer", "text_encoder")) if is_a_part else folder
    return any(each.match(MODEL_GRAPHS) for each in children(of_the_model))


def find_export(request: Request, workspace: Path, snapshot: Path | None) -> str | None:
    """The graph may be missing. A worker then tries converting, and its error says what to do."""
    if not request.exported:
        folder = locate(request.model_id, workspace) / (request.subfolder or "")
        return (
            str(folder / ENCODER_FILE) if _has_a_model(folder) and not os.path.isfile(folder / ENCODER_FILE) else None
        )
    given = snapshot or Path(request.exported)
    if request.subfolder and (os.path.isfile(given / INDEX_FILE) or request.exported == request.model_id):
        given /= request.subfolder
    path = given / ENCODER_FILE if os.path.isdir(given) else given
    if os.path.isfile(path):
        for file in (path, path.with_suffix(".bin")):
            _refuse_pointer(file)
    elif not os.path.isdir(given):
        raise DiagnosisError(f"{path} does not exist. Pass the folder that convert_tokenizer or optimum-intel wrote.")
    elif inside := [each for each in children(given) if os.path.isfile(each / ENCODER_FILE) or _is_gguf(each)]:
        raise DiagnosisError(f"{given} has no {ENCODER_FILE}. Pass {inside[0]} as `exported`.")
    return str(path)


def _is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf"


def _refuse_gguf(path: Path) -> None:
    if _is_gguf(path):
        raise DiagnosisError(
            f"{path} is a GGUF file, from which GenAI builds a tokenizer of its own. Pass the model that it was made "
            "from (a hub id or a folder) as model_id, and this file as `exported`."
        )


def export_in_model_folder(request: Request, workspace: Path) -> str | None:
    """A folder that holds graphs beside the tokenizer's files is an export."""
    folder = locate(request.model_id, workspace) / (request.subfolder or "")
    return str(folder) if os.path.isfile(folder / ENCODER_FILE) else None


def _refuse_graph_or_pointer(path: Path) -> None:
    _refuse_pointer(path)
    _refuse_gguf(path)
    if path.name.startswith("openvino_") and path.suffix in (".xml", ".bin"):
        raise DiagnosisError(f"{path} is a graph. Pass the original as model_id, and {path.parent} as `exported`.")


def _refuse_pointer(path: Path) -> None:
    if os.path.isfile(path) and os.path.getsize(path) < 1024 and read_bytes(path).startswith(_LFS_POINTER):
        raise DiagnosisError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")


def _holds_a_tokenizer(folder: Path) -> bool:
    return any(child.match(pattern) for child in children(folder) for pattern in _TOKENIZER_FILES)


def _refuse_folder_without_tokenizer(folder: Path, model: Path) -> None:
    if _holds_a_tokenizer(folder):
        return
    if inside := [quote(each.name) for each in children(model) if _holds_a_tokenizer(each)]:
        raise DiagnosisError(f"{folder} holds no tokenizer. Pass `subfolder` as one of: {', '.join(inside[:20])}.")
    for child in children(folder):
        _refuse_gguf(child)
    if not children(folder):
        raise DiagnosisError(
            f"{folder} is empty, missing or unreadable. Pass the folder with the tokenizer's files; check `subfolder`."
        )


def _check_files(folder: Path) -> None:
    """Names the file at fault, which transformers does not, and before a worker has to start."""
    for child in children(folder):
        if any(child.match(pattern) for pattern in (*_TOKENIZER_FILES, "merges.txt")):
            _refuse_pointer(child)
    for path in (folder / "tokenizer.json", folder / "tokenizer_config.json"):
        # A large file is parsed only by the worker, which a warm call does not repeat.
        if os.path.isfile(path) and (len(data := read_bytes(path)) < 2**18 or not data.rstrip().endswith(b"}")):
            if data.startswith(b"\xef\xbb\xbf"):
                raise DiagnosisError(
                    f"{path} starts with a byte order mark, which transformers cannot read. Save it without one."
                )
            parse_json(data.decode(errors="replace"), path)
