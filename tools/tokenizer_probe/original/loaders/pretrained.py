"""A hub id or a model folder."""

from __future__ import annotations

import os
from typing import Any

HUB_SECONDS = 5


class HubIsDown(ConnectionError):
    pass


def load(
    model_id: str, subfolder: str | None, use_fast: bool, trust_remote_code: bool, revision: str | None = None
) -> tuple[Any, None]:
    from transformers import AutoTokenizer

    settings = {"subfolder": subfolder or "", "use_fast": use_fast, "trust_remote_code": trust_remote_code}
    if os.path.isdir(model_id) or not hub_is_down(model_id, revision):
        return AutoTokenizer.from_pretrained(model_id, revision=revision, **settings), None
    # Left to itself, transformers retries for minutes, even for a model that is cached.
    from huggingface_hub import try_to_load_from_cache

    names = ("tokenizer_config.json", "tokenizer.json", "config.json")
    paths = (f"{subfolder}/{name}" if subfolder else name for name in names)
    cached = (try_to_load_from_cache(model_id, path, revision=revision) for path in paths)
    file = next((path for path in cached if isinstance(path, str)), None)
    if file is None:
        raise HubIsDown("Connection to the hub failed")
    tokenizer = AutoTokenizer.from_pretrained(os.path.dirname(file), **settings | {"subfolder": ""})
    tokenizer.detours = ["The hub did not answer, so the cached copy of the model was used."]
    return tokenizer, None


def hub_is_down(model_id: str, revision: str | None) -> bool:
    """Any answer short of a server's error, such as a rate limit, is left to the hub's library."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(model_id, "tokenizer_config.json", revision=revision)
    if constants.HF_HUB_OFFLINE:
        return False
    try:
        get_hf_file_metadata(url, timeout=HUB_SECONDS)
    except Exception as error:  # Releases of the hub's library use different HTTP clients.
        return getattr(getattr(error, "response", None), "status_code", 500) >= 500
    return False
