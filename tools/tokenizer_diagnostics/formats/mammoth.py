"""A MAMMOTH training configuration, which names a tokenizer.json for each side and language."""

from dataclasses import replace

from tokenizer_probe.records import Setup

from ..errors import DiagnosisError
from .configurations import choose_entry, locate
from .file import FileArguments, TokenizerFile
from .single_files import tokenizer_json


def mammoth_configuration(file: TokenizerFile, request: FileArguments) -> Setup | None:
    entries = {
        f"{side}.{language}": path
        for side in ("src_vocab", "tgt_vocab")
        if isinstance(file.mapping.get(side), dict)
        for language, path in file.mapping[side].items()
    }
    if not entries and "use_hf_tokenizer" not in file.mapping:
        return None
    if not entries:
        raise DiagnosisError(
            f"{file.path} has `use_hf_tokenizer` but names no tokenizer. "
            "Map languages to .json files under `src_vocab` or `tgt_vocab`, or pass such a file itself."
        )
    entry = choose_entry(entries, request.entry, file.path)
    # It takes a path that ends in .json for a tokenizer, with or without the option.
    if file.mapping.get("use_hf_tokenizer") not in (True, "true", "True") and not str(entries[entry]).endswith(".json"):
        raise DiagnosisError(
            f"{file.path} is a MAMMOTH configuration without `use_hf_tokenizer: true`, and {entry!r} is no .json file, "
            "so it is a word list and not a tokenizer. Pass the SentencePiece model that its transforms use."
        )
    named = TokenizerFile(locate(entries[entry], [request.workspace, file.path.parent], entry, file.path))
    setup = tokenizer_json(named, request)
    if setup is None:
        cause = named.problem or f"{named.path} is not a tokenizer.json."
        raise DiagnosisError(f"{cause} {entry!r} in {file.path} must name a file saved by the `tokenizers` library.")
    return replace(setup, arguments={**setup.arguments, "for_mammoth": True})
