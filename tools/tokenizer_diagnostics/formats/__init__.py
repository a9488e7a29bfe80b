"""Recognises a tokenizer file by its content and says how a worker is to load it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tokenizer_probe.records import Setup

from ..errors import DiagnosisError
from .file import FileArguments, TokenizerFile
from .mammoth import mammoth_configuration
from .opennmt import opennmt_data_configuration, opennmt_tokenizer
from .single_files import character_vocabulary, sentencepiece_model, tokenizer_json
from .tiktoken_ranks import tiktoken_ranks


@dataclass(frozen=True)
class Format:
    """`setup` returns None for a file of another kind. `takes` names the optional arguments that it has a use for."""

    name: str
    setup: Callable[[TokenizerFile, FileArguments], Setup | None]
    takes: tuple[str, ...] = ()


# The first two look only at how a file starts, which spares their large files a parse as YAML.
FORMATS = [
    Format("a SentencePiece model", sentencepiece_model),
    Format("a tiktoken rank file", tiktoken_ranks, takes=("split_pattern", "special_tokens")),
    Format("a tokenizer.json", tokenizer_json),
    Format("a MAMMOTH training configuration", mammoth_configuration, takes=("entry",)),
    Format("an OpenNMT-tf data configuration", opennmt_data_configuration, takes=("entry",)),
    Format("an OpenNMT-tf tokenizer configuration", opennmt_tokenizer),
    Format("a character vocabulary (a JSON object from character to id)", character_vocabulary),
]


def recognise(
    path: Path,
    *,
    workspace: Path,
    entry: str | None,
    split_pattern: str | None,
    special_tokens: list[str],
    use_sentencepiece_backend: bool,
    sample: list[str],
) -> Setup:
    """`sample` holds the texts to be tried; a tokenizer that has no vocabulary gets one made from them."""
    workspace = workspace.absolute()
    file = TokenizerFile(workspace / path)
    request = FileArguments(workspace, entry, split_pattern, special_tokens, use_sentencepiece_backend, sample)
    optional = {"entry": entry, "split_pattern": split_pattern, "special_tokens": special_tokens}
    for known in FORMATS:
        setup = known.setup(file, request)
        if setup is None:
            continue
        for name, value in optional.items():
            if value and name not in known.takes:
                raise DiagnosisError(f"{file.path} is {known.name}, which has no use for `{name}`. Leave it out.")
        return replace(setup, watched=tuple(dict.fromkeys([str(file.path), *setup.watched])))
    raise DiagnosisError(
        f"{file.problem or f'{file.path} is no known kind of tokenizer file.'} `model_id` can be a hub id, "
        f"a model folder, or one of these files: {'; '.join(known.name for known in FORMATS)}."
    )
