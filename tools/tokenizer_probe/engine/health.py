"""What this interpreter has installed, and the command that would install more."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..records import Packages
from ..support import channel
from ..support.wording import shell_command
from .single_op import build_op

_MODULES = {
    "openvino": "openvino",
    "openvino-tokenizers": "openvino_tokenizers",
    "openvino-genai": "openvino_genai",
    "transformers": "transformers",
    "tokenizers": "tokenizers",
}
_OPTIONAL = {
    "sentencepiece": ("sentencepiece", "SentencePiece models"),
    "protobuf": ("google.protobuf", "SentencePiece models"),
    "tiktoken": ("tiktoken", "tiktoken vocabularies"),
    "jinja2": ("jinja2", "chat templates"),
}


def _installer() -> list[str]:
    """An environment that uv made has no pip, and nor has one that pixi made."""
    if is_installed("pip"):
        return [sys.executable, "-m", "pip", "install"]
    return ["uv", "pip", "install", "--python", sys.executable]


def pip_install(*requirements: str) -> str:
    return f"`{shell_command([*_installer(), *requirements])}`"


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


def packages() -> Packages:
    versions = {package: version for package in _MODULES if (version := _version(package))}
    missing = [package for package, module in _MODULES.items() if not is_installed(module)]
    return Packages(sys.executable, {"python": platform.python_version()} | versions, missing, _installer())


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


def load_extension() -> None:
    """Raises in the loader's own words if the library does not load, and then makes one op."""
    import numpy as np
    import openvino

    converter = import_converter()
    openvino.Core().add_extension(str(converter._ext_path))
    build_op("FuzeRagged", {}, [np.zeros(1, np.int32)] * 4, [0, 1, 2, 3])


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
    channel.send("packages", packages())
    os._exit(0)
