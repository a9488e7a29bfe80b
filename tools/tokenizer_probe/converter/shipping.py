"""How the converter's own command saves a graph, which is how most exports are made."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from .. import converter
from ..original import attempt
from ..records import Source


def constant_types(graph_file: str | Path) -> set[str]:
    """Which of the two float types the graph's constants have."""
    text = Path(graph_file).read_text(encoding="utf-8")
    return {name for name in ("f16", "f32") if f'element_type="{name}" shape=' in text}


@cache
def command_compresses() -> bool:
    """Whether `convert_tokenizer -o` rounds scores to 16 bits."""
    graph = attempt(run_command_on_a_tiny_tokenizer)
    return isinstance(graph, str) and 'element_type="f16"' in graph


def run_command_on_a_tiny_tokenizer() -> str:
    """Returns the graph that it saves. Reproducers include this source, so it imports what it needs itself."""
    import sys
    import tempfile
    from importlib import metadata
    from pathlib import Path

    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1.1), ("b", -2.3)], 0))
    command = next(iter(metadata.entry_points(group="console_scripts", name="convert_tokenizer"))).load()
    with tempfile.TemporaryDirectory() as folder:
        PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>").save_pretrained(folder)
        arguments, sys.argv = sys.argv, ["convert_tokenizer", folder, "-o", folder]
        try:
            command()
        finally:
            sys.argv = arguments
        return Path(folder, "openvino_tokenizer.xml").read_text(encoding="utf-8")


def saving_source() -> Source | None:
    """Where the command saves its graphs."""
    for path in sorted(converter.folder().glob("cli*/convert*.py")) + sorted(converter.folder().glob("cli.py")):
        function = ""
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if line.startswith("def "):
                function = line.removeprefix("def ").partition("(")[0]
            if "save_model(" in line:
                return Source(converter.relative(str(path)), function, number)
    return None
