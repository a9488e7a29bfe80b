"""What this interpreter has installed, what is wrong with it, and the command that would mend it."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..records import Installation
from ..support import channel
from ..support.machine import stop_if_at_fault
from ..support.wording import error_text, shell_command

_REQUIRED = {
    "openvino": "openvino",
    "openvino-tokenizers": "openvino_tokenizers",
    "transformers": "transformers",
    "tokenizers": "tokenizers",
}
_OPTIONAL = {
    "sentencepiece": ("sentencepiece", "SentencePiece models"),
    "protobuf": ("google.protobuf", "SentencePiece models"),
    "tiktoken": ("tiktoken", "tiktoken vocabularies"),
    "jinja2": ("jinja2", "chat templates"),
}


def pip_install(*requirements: str) -> str:
    """An environment that uv made has no pip, and nor has one that pixi made."""
    command = [sys.executable, "-m", "pip", "install", *requirements]
    if not is_installed("pip"):
        command = ["uv", "pip", "install", "--python", sys.executable, *requirements]
    return f"`{shell_command(command)}`"


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def missing_optional(mentioned_in: str | None = None) -> list[str]:
    """The optional packages that are absent; with `mentioned_in`, only those that this error message names."""
    return [
        f"{package} is not installed, and {purpose} need it. To mend it, run {pip_install(package)}."
        for package, (module, purpose) in _OPTIONAL.items()
        if (mentioned_in is None or package in mentioned_in.lower() or f"'{module.split('.')[0]}'" in mentioned_in)
        and not is_installed(module)
    ]


def converter_folder() -> Path | None:
    spec = importlib.util.find_spec("openvino_tokenizers")
    return Path(spec.origin).parent if spec and spec.origin else None


def examine() -> Installation:
    found = Installation(versions={"python": platform.python_version()}, limitations=missing_optional())
    for package in (*_REQUIRED, "openvino-genai"):
        if version := _version(package):
            found.versions[package] = version
    if missing := [package for package, module in _REQUIRED.items() if not is_installed(module)]:
        found.blockers.append(f"Not installed: {', '.join(missing)}. To mend it, run {pip_install(*missing)}.")
    if folder := converter_folder():
        found.converter_path = str(folder)
        if folder.parent.name == "python" and (folder.parents[1] / "src").is_dir():
            found.checkout = str(folder.parents[1])
        if "openvino" not in missing and (problem := _extension_problem(found.versions)):
            found.blockers.append(problem)
    if not found.blockers:
        found.library = str(getattr(import_converter(), "_ext_path", "")) or None
    return found


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def import_converter() -> Any:
    """Imports from source: bytecode is trusted on size and whole seconds, which a quick edit can leave unchanged."""
    import openvino  # noqa: F401  (keeps its own bytecode)

    usual, sys.pycache_prefix = sys.pycache_prefix, os.path.join(tempfile.gettempdir(), "no-bytecode")
    try:
        converter = importlib.import_module("openvino_tokenizers")
        if "transformers" in sys.modules:
            importlib.import_module("openvino_tokenizers.hf_parser")
        return converter
    finally:
        sys.pycache_prefix = usual


def _extension_problem(versions: dict[str, str]) -> str | None:
    """Creates one op. Releases need only differ in name if that works, as in a build from source."""
    try:
        from .single_op import build_op

        import_converter()
        build_op("FuzeRagged", {}, [_indices()] * 4, [0, 1, 2, 3])
    except Exception as error:
        stop_if_at_fault(error)
        runtime, converter = versions.get("openvino", ""), versions.get("openvino-tokenizers", "")
        if runtime and converter and _release(runtime) != _release(converter):
            return (
                f"openvino {runtime} and openvino-tokenizers {converter} come from different releases, so the "
                f"extension does not load. To mend it, run {pip_install('openvino==' + _release(converter))}."
            )
        if isinstance(error, (SyntaxError, NameError, AttributeError, ImportError)) and _raised_in_converter(error):
            return f"openvino_tokenizers does not import: {error_text(error)}. Correct that file, then try again."
        pinned = f"openvino-tokenizers=={converter}" if converter else "openvino-tokenizers"
        return (
            f"The extension library of openvino-tokenizers is missing or does not load ({error_text(error, 200)}). "
            f"To mend it, run {pip_install('--force-reinstall', '--no-deps', pinned)}; in a checkout, build the "
            "library or point OV_TOKENIZER_PREBUILD_EXTENSION_PATH at it."
        )
    return None


def _indices() -> Any:
    import numpy as np

    return np.zeros(1, np.int32)


def _raised_in_converter(error: BaseException) -> bool:
    import traceback

    return str(converter_folder()) in "".join(traceback.format_exception(error))


def _release(version: str) -> str:
    return ".".join(re.findall(r"\d+", version)[:3])


def tokenizers_too_new() -> str | None:
    """Whether the converter reads BPE merges only in the form that `tokenizers` wrote before 0.20."""
    import numpy as np
    import openvino as ov
    from openvino_tokenizers import tokenizer_pipeline
    from tokenizers import Tokenizer, models

    nodes = ov.op if hasattr(ov, "op") else ov.runtime.op

    def converts(document: dict[str, Any]) -> bool:
        try:
            pipeline = tokenizer_pipeline.TokenizerPipeline()
            pipeline.add_steps(tokenizer_pipeline.BPETokenizationStep.from_hf_json(document))
            types = [np.int32] * 4 + [np.uint8]
            inputs = [nodes.Parameter(ov.Type(np.dtype(kind)), ov.PartialShape([-1])).output(0) for kind in types]
            pipeline.steps[0].get_ov_subgraph(inputs)
        except Exception:
            return False
        return True

    written = json.loads(Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")])).to_str())
    if converts(written) or not converts({**written, "model": {**written["model"], "merges": ["a b"]}}):
        return None
    return (
        f"tokenizers {_version('tokenizers')} is too new for this converter: it writes BPE merges as pairs, which "
        f"the converter cannot read. To mend it, run {pip_install('-U', 'openvino', 'openvino-tokenizers')}, or "
        f"keep this converter with {pip_install('tokenizers<0.20', 'transformers<4.45')}."
    )


def main() -> None:
    channel.take_pipes()
    found = examine()
    if not found.blockers and (problem := tokenizers_too_new()):
        found.limitations.append(problem)
    channel.send("installation", found)
    os._exit(0)
