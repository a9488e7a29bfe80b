"""OpenNMT-tf's tokenizer configurations, and the data configurations that point to them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from tokenizer_probe.records import Setup

from ..errors import DiagnosisError
from ..inputs.files import parse_json, read_text
from .configurations import choose_entry, locate
from .file import FileArguments, TokenizerFile
from .single_files import sentencepiece_model

# Models with several inputs number them (source_1_2_vocabulary); language models have no prefix.
DATA_KEY = re.compile(r"((?:source|target)_(?:[0-9]+_)*|)(?:tokenization|vocabulary)")
# A file without `type` is a list of OpenNMTTokenizer's options. These show that it is one.
TELLING_OPTIONS = ("joiner_annotate", "spacer_annotate", "case_markup", "bpe_model_path", "sp_model_path")
MODES = ("conservative", "aggressive", "char", "space", "none")


@dataclass(frozen=True)
class Tokenization:
    """One tokenizer's settings, the file that holds them, and the folders in which its relative paths may start."""

    settings: dict[str, Any]
    path: Path
    folders: list[Path]
    vocabulary: Path | None = None


def opennmt_tokenizer(file: TokenizerFile, request: FileArguments) -> Setup | None:
    settings = file.mapping
    type_name = settings.get("type")
    typed = isinstance(type_name, str) and (type_name.lower().endswith("tokenizer") or "params" in settings)
    if not (typed or settings.get("mode") in MODES or any(option in settings for option in TELLING_OPTIONS)):
        return None
    return setup_of(Tokenization(settings, file.path, [request.workspace, file.path.parent]), request)


def opennmt_data_configuration(file: TokenizerFile, request: FileArguments) -> Setup | None:
    data = file.mapping.get("data", file.mapping)
    if not isinstance(data, dict):
        return None
    prefixes = {f"{match[1]}tokenization": match[1] for key in data if (match := DATA_KEY.fullmatch(key))}
    if not prefixes:
        return None
    asked = request.entry and request.entry.removeprefix("data.")
    if asked and asked not in prefixes and "tokenization" in prefixes and (match := DATA_KEY.fullmatch(asked)):
        prefixes[f"{match[1]}tokenization"] = match[1]
    if len(prefixes) > 1 and asked != "tokenization":
        prefixes.pop("tokenization", None)  # Beside others, the keys with no prefix are what those fall back to.
    prefix = prefixes[choose_entry(prefixes, asked, file.path)]
    entry, vocabulary_key = (key_for(data, prefix, name) for name in ("tokenization", "vocabulary"))
    folders = [request.workspace, file.path.parent]
    if isinstance(model_dir := file.mapping.get("model_dir"), str):
        folders = [request.workspace / model_dir, *folders, file.path.parent / model_dir]
    tokenization = tokenization_of(data.get(entry), entry, file.path, folders, request)
    if data.get(vocabulary_key) is not None:
        vocabulary = locate(data[vocabulary_key], folders, vocabulary_key, file.path)
        check_vocabulary(vocabulary)
        tokenization = replace(tokenization, vocabulary=vocabulary)
    return setup_of(tokenization, request)


def key_for(data: dict[str, Any], prefix: str, name: str) -> str:
    """OpenNMT-tf falls back from source_1_vocabulary to source_vocabulary, and from that to vocabulary."""
    parts = prefix.split("_")[:-1]
    keys = ["_".join([*parts[:length], name]) for length in range(len(parts), -1, -1)]
    return next((key for key in keys if key in data), keys[0])


def tokenization_of(value: object, entry: str, path: Path, folders: list[Path], request: FileArguments) -> Tokenization:
    """An entry is missing, a mapping, the same as a JSON string, or the path of a file."""
    if not value:
        return Tokenization({"type": "SpaceTokenizer"}, path, folders)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_json(value, f"{entry!r} in {path}")
    if isinstance(value, dict):
        return Tokenization(value, path, folders)
    named = TokenizerFile(locate(value, folders, entry, path))
    if not named.mapping:
        cause = named.problem or f"{named.path} holds no settings."
        raise DiagnosisError(f"{cause} {entry!r} in {path} must name a YAML file with a tokenizer's `type`.")
    # OpenNMT tries `model_dir` only for paths that are written in the data block itself.
    return Tokenization(named.mapping, named.path, [request.workspace, named.path.parent, path.parent])


def check_vocabulary(path: Path) -> None:
    seen: set[str] = set()
    for number, token in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        if token in seen:
            raise DiagnosisError(f"Line {number} of {path} repeats {brief(token)}, so it has two ids. Keep one line.")
        if len(token) > 1 and (" " in token or "\t" in token):
            raise DiagnosisError(
                f"Line {number} of {path} is {brief(token)}. OpenNMT takes the whole line as the token, so no text "
                "would match it. Remove the spaces, tabs and any counts or scores."
            )
        if token:
            seen.add(token)
    if not seen:
        raise DiagnosisError(f"The vocabulary {path} is empty. List one token on each line.")


def setup_of(tokenization: Tokenization, request: FileArguments) -> Setup:
    settings, path = tokenization.settings, tokenization.path
    if settings.get("type") is None:
        type_name, params = "OpenNMTTokenizer", settings
    else:
        type_name, params = settings["type"], settings.get("params") or {}
    if not isinstance(type_name, str) or type_name not in TYPES:
        raise DiagnosisError(f"{path} has the tokenizer type {brief(type_name)}. Use one of: {', '.join(TYPES)}.")
    if not isinstance(params, dict):
        raise DiagnosisError(f"`params` in {path} is {brief(params)}. Write it as `name: value` lines.")
    setup = TYPES[type_name](params, tokenization, request)
    also_read = [str(file) for file in (path, tokenization.vocabulary) if file]
    return replace(setup, watched=(*also_read, *setup.watched))


def plain_split(unit: str, params: dict[str, Any], tokenization: Tokenization, request: FileArguments) -> Setup:
    if tokenization.vocabulary:
        return Setup("opennmt_split", {"unit": unit, "vocabulary": str(tokenization.vocabulary)})
    return Setup("opennmt_split", {"unit": unit, "sample": request.sample})


def sentencepiece(params: dict[str, Any], tokenization: Tokenization, request: FileArguments) -> Setup:
    # `nbest_size` and `alpha` only add noise during training.
    model = locate(params.get("model"), tokenization.folders, "params.model", tokenization.path)
    setup = sentencepiece_model(TokenizerFile(model), request)
    if setup is None:
        raise DiagnosisError(
            f"{model} is not a SentencePiece model. Set `params.model` in {tokenization.path} to the .model file."
        )
    if tokenization.vocabulary:
        return replace(setup, arguments={**setup.arguments, "vocabulary": str(tokenization.vocabulary)})
    return setup


def external(params: dict[str, Any], tokenization: Tokenization, request: FileArguments) -> Setup:
    for name, value in params.items():
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str | int | float | None) for item in items):
            raise DiagnosisError(
                f"{brief(name)} in {tokenization.path} is {brief(value)}, which OpenNMTTokenizer does not take. "
                "Use text, a number, true or false, or name another tokenizer with `type`."
            )
    files = {
        name: str(locate(value, tokenization.folders, name, tokenization.path))
        for name, value in params.items()
        if name.endswith("_path") and value
    }
    return Setup("opennmt_external", {"params": params | files}, tuple(files.values()))


TYPES: dict[str, Callable[[dict[str, Any], Tokenization, FileArguments], Setup]] = {
    "SpaceTokenizer": partial(plain_split, "word"),
    "CharacterTokenizer": partial(plain_split, "character"),
    "SentencePieceTokenizer": sentencepiece,
    "OpenNMTTokenizer": external,
}
