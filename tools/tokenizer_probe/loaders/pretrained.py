"""A hub id or a model folder."""

from __future__ import annotations

from typing import Any


def load(model_id: str, subfolder: str | None, use_fast: bool, trust_remote_code: bool) -> tuple[Any, None]:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(
        model_id, subfolder=subfolder or "", use_fast=use_fast, trust_remote_code=trust_remote_code
    )
    return tokenizer, None
