"""An exported image pipeline has a tokenizer in each of several subfolders. Each is a call of its own."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizer_probe.exports import INDEX_FILE
from tokenizer_probe.records import ENCODER_FILE, MODEL_GRAPHS

from ..errors import DiagnosisError
from ..inputs.files import children, locate
from . import environments, hub
from .call import ConverterCall

_WHERE = ("model_id", "exported", "subfolder", "revision", "workspace", "venv", "library")
_TOKENIZER_FOLDER = re.compile(r"tokenizer(_\d+)?")


def start_early(arguments: Mapping[str, Any]) -> None:
    """A worker does its imports while the hub is asked, unless the answer decides whose worker it is."""
    call = _located(arguments)
    asks_the_hub = hub.is_hub_id(call.request.model_id, call.workspace) and not call.request.exported
    if asks_the_hub and (call.request.venv or len(environments.candidates(call.workspace)) < 2):
        with contextlib.suppress(DiagnosisError):  # The model's own errors come first.
            call.keeper.start_early(call.converter)


def parts_of(arguments: Mapping[str, Any]) -> list[str]:
    """The subfolders to examine. Empty for any other folder, or if the caller chose one."""
    call = _located(arguments)
    root = _root_of(call) if "exported" in arguments and not call.request.subfolder else None
    if not root or not os.path.isfile(root / INDEX_FILE):
        return []
    inside = [file for folder in children(root) for file in children(folder)]
    is_exported = any(file.name == ENCODER_FILE or file.match(MODEL_GRAPHS) for file in inside)
    return [each.name for each in children(root) if is_exported and _TOKENIZER_FOLDER.fullmatch(each.name)]


def _located(arguments: Mapping[str, Any]) -> ConverterCall:
    return ConverterCall({name: arguments[name] for name in _WHERE if name in arguments})


def _root_of(call: ConverterCall) -> Path | None:
    request, workspace = call.request, call.workspace
    if hub.names_a_hub_export(request, workspace) if request.exported else hub.is_hub_id(request.model_id, workspace):
        fetched = hub.fetch_export(request, workspace)
        return Path(fetched.snapshot) if fetched else None
    return locate(request.exported or request.model_id, workspace)
