"""Loads the original, and says how it was loaded or why it could not be."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..engine import health
from ..records import Loading, ProbeError, Setup
from ..support.channel import progress, running
from ..support.machine import chain_of
from ..support.wording import error_text, quote
from . import Original, Referenced, attempt

_SETTINGS = ("tokenizer_config.json", "config.json")
_OTHER_FILES = ("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")


def load(setup: Setup) -> Original:
    progress("Loading the original")
    loader = importlib.import_module(f".loaders.{setup.loader}", __package__)
    with running("loading"):
        try:
            tokenizer, reference = loader.load(**setup.arguments)
        except ProbeError:
            raise
        except BaseException as error:  # A Rust panic is not an Exception.
            raise ProbeError(_explain_load_failure(setup, error)) from error
    original = Original(tokenizer, lambda: loader.load(**setup.arguments)[0])
    return Referenced(original, reference) if reference else original


def load_as_filed(setup: Setup, original: Original) -> Original | None:
    """tokenizer.json as it stands, whatever the model's class makes of it."""
    from transformers import PreTrainedTokenizerFast

    folder = model_folder(setup)
    if not folder or not original.is_fast or not (folder / "tokenizer.json").is_file():
        return None
    with running("loading"):
        filed = attempt(lambda: Original(PreTrainedTokenizerFast.from_pretrained(folder)))
    if not isinstance(filed, Original):
        return None
    filed.tokenizer.model_input_names = original.tokenizer.model_input_names
    return filed


def load_other_class(setup: Setup, original: Original) -> Original | None:
    """The slow class if the fast one was loaded, or the reverse, where transformers has both."""
    is_fast = original.is_fast
    if "use_fast" not in setup.arguments or (is_fast and not getattr(original.tokenizer, "slow_tokenizer_class", None)):
        return None
    loader = importlib.import_module(f".loaders.{setup.loader}", __package__)
    with running("loading"):
        other = attempt(lambda: Original(loader.load(**setup.arguments | {"use_fast": not is_fast})[0]))
    return other if isinstance(other, Original) and other.is_fast != is_fast else None


def processor_template(setup: Setup) -> str | None:
    """A multimodal model keeps its chat template with its processor, and exporters store that one."""
    file = model_file(setup, "chat_template.json")
    template = read_json(file).get("chat_template") if file else None
    return template if isinstance(template, str) else None


def model_file(setup: Setup, name: str) -> Path | None:
    """One of the model's files that loading a tokenizer does not fetch."""
    folder = model_folder(setup)
    if folder and not setup.watched and not (folder / name).is_file():
        from huggingface_hub import hf_hub_download

        where = {key: setup.arguments.get(key) for key in ("subfolder", "revision")}
        attempt(lambda: hf_hub_download(setup.arguments["model_id"], name, **where))
    return folder / name if folder and (folder / name).is_file() else None


def model_folder(setup: Setup) -> Path | None:
    """Where a pretrained tokenizer's files are: its own folder, or its snapshot in the hub's cache."""
    if "model_id" not in setup.arguments:
        return None
    model_id, subfolder = setup.arguments["model_id"], setup.arguments["subfolder"] or ""
    if os.path.isdir(model_id):
        return Path(model_id, subfolder)
    from huggingface_hub import try_to_load_from_cache

    names = (Path(subfolder, name).as_posix() for name in (*_SETTINGS, *_OTHER_FILES))
    cached = (try_to_load_from_cache(model_id, name, revision=setup.arguments.get("revision")) for name in names)
    return next((Path(path).parent for path in cached if isinstance(path, str)), None)


def describe(setup: Setup, original: Original, conversion_path: str | None) -> Loading:
    tokenizer, folder = original.tokenizer, model_folder(setup)
    name = type(tokenizer).__name__
    backend = "tokenizers" if original.is_fast else "sentencepiece" if hasattr(tokenizer, "sp_model") else "python"
    if isinstance(original, Referenced):
        files = [Path(path).name for path in setup.watched]
        return Loading(name, original.reference.wrapping, backend, files, original.reference.name, conversion_path)
    wanted = dict.fromkeys([*_SETTINGS, *_OTHER_FILES, *tokenizer.vocab_files_names.values()])
    files = [file for file in wanted if folder and (folder / file).is_file()]
    chosen_by = next(_class_settings(folder, setup.arguments.get("trust_remote_code", False)), "the default")
    return Loading(name, chosen_by, backend, files, "transformers", conversion_path)


def _class_settings(folder: Path | None, remote_code: bool) -> Iterator[str]:
    """The settings that can choose the class, in the order that AutoTokenizer consults them."""
    configs = {name: read_json(folder / name) for name in _SETTINGS if folder}
    for key in ("auto_map", "tokenizer_class", "model_type")[0 if remote_code else 1 :]:
        for name, config in configs.items():
            if config.get(key):
                yield f"{key} in {name}" + (f", {quote(config[key])}" if isinstance(config[key], str) else "")


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return document if isinstance(document, dict) else {}


def _has_pieces(setup: Setup) -> bool:
    with contextlib.suppress(Exception):  # The hub refuses even to look up a malformed id.
        if (folder := model_folder(setup)) and not (folder / "tokenizer.json").exists():
            return any("tiktoken" not in path.name for path in folder.glob("*.model"))
    return False


def _explain_load_failure(setup: Setup, error: BaseException) -> str:
    chain = chain_of(error)
    model_id = setup.arguments.get("model_id") or setup.watched[0]
    # The id can hold any of the words that are looked for.
    said = " ".join(
        f"{type(each).__name__} " + re.sub(rf"(?<!\w){re.escape(model_id)}(?!\w)", "", str(each)) for each in chain
    )
    name = quote(model_id, 200)
    detail = error_text(error, 240)
    is_local = "model_id" not in setup.arguments or os.path.isdir(setup.arguments["model_id"])
    if "trust_remote_code" in said and not setup.arguments.get("trust_remote_code"):
        return f"{name} needs its own Python code. Set `trust_remote_code` only if this machine's owner trusts it."
    # Lacking a package for a SentencePiece file, transformers reads it as tiktoken's and reports only that failure.
    if missing := health.missing_optional(("sentencepiece protobuf " if _has_pieces(setup) else "") + said):
        return f"{name} cannot be loaded in this environment. {missing[0]}"
    if "does not exist or is not currently imported" in said:
        mend = health.pip_install("-U", "transformers")
        return f"{name} needs a class that this transformers lacks ({detail}). Run {mend}, or pass another `venv`."
    if is_local:
        return f"{name} does not load ({detail}). Check that its tokenizer files are present and well formed."
    return _explain_hub_failure(setup, name, said, detail)


def _explain_hub_failure(setup: Setup, name: str, said: str, detail: str) -> str:
    if re.search(r"(?i)invalid (user token|credentials)|token .{0,40}(is expired|is invalid)", said):
        return f"The hub refused the token while {name} was fetched. Correct HF_TOKEN, or unset it for a public model."
    if "RevisionNotFound" in said:
        return (
            f"The hub has no revision {quote(setup.arguments.get('revision') or 'main')} of {name}. Check `revision`."
        )
    if "GatedRepoError" in said:
        return f"{name} is gated. Accept its terms on the hub, and set HF_TOKEN where this program is started."
    if re.search(r"RepositoryNotFound|HFValidationError|\b40[134] (Client Error|Forbidden)", said):
        return (
            f"{name} is not a local path, and the hub has no such model or will not give it out. Check the "
            "id; a private or gated model needs a valid HF_TOKEN set where this program is started."
        )
    if re.search(r"\b429 (Client Error|Too Many)", said):
        return (
            f"The hub's rate limit stopped {name} from being fetched. Wait, or set HF_TOKEN, which has a higher limit."
        )
    if any(word in said for word in ("Offline", "LocalEntryNotFound", "Connect", "Timeout", "Server Error")):
        return f"{name} is not cached and the hub is offline or out of reach. Pass a local folder, or restore access."
    if found := _hub_subfolders(setup):
        return f"{name} has no tokenizer where it was looked for. Pass `subfolder` as one of: {', '.join(found)}."
    return (
        f"{name} does not load ({detail}). Check `subfolder`, and that AutoTokenizer can load it in this environment."
    )


def _hub_subfolders(setup: Setup) -> list[str]:
    """A diffusers repository lists its parts in model_index.json."""
    from huggingface_hub import hf_hub_download

    revision = setup.arguments.get("revision")
    index = attempt(lambda: hf_hub_download(setup.arguments["model_id"], "model_index.json", revision=revision))
    parts = read_json(Path(index)) if isinstance(index, str) else {}
    return [quote(name) for name in parts if "tokenizer" in name and name != setup.arguments["subfolder"]]
