"""How the converter's own command saves a graph, which is how most exports are made."""

from __future__ import annotations

import tempfile
from functools import cache
from pathlib import Path

from .. import converter
from ..engine.ops import Failure
from ..original import Original, attempt
from ..original.loading import model_folder
from ..records import ENCODER_FILE, Options, Setup, Source
from ..support.channel import progress, running
from . import edited_lines


def constant_types(graph_file: str | Path) -> set[str]:
    """Which of the two float types the graph's constants have."""
    text = Path(graph_file).read_text(encoding="utf-8")
    return {name for name in ("f16", "f32") if f'element_type="{name}" shape=' in text}


@cache
def rounds_a_tiny_tokenizer() -> bool:
    """Whether `convert_tokenizer -o` rounds its scores to 16 bits. That it does not says nothing of a real one."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.Unigram([("<unk>", 0.0), ("a", -1.1), ("b", -2.3)], 0))
    with tempfile.TemporaryDirectory() as folder:
        PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>").save_pretrained(folder)

        def rounds() -> bool:
            with edited_lines.noting():
                run_command(folder, folder)
            return has_rounded_scores(Path(folder))

        return attempt(rounds) is True


def has_rounded_scores(folder: Path) -> bool:
    return constant_types(folder / ENCODER_FILE) != {"f32"}


def saved_by_command(original: Original, setup: Setup, with_detokenizer: bool) -> Path | Failure:
    """The folder in which the command itself has saved this model's graphs."""
    flags = ["--with-detokenizer"] if with_detokenizer else []
    flags += ["--trust-remote-code"] if setup.arguments.get("trust_remote_code") else []
    output = Path(tempfile.mkdtemp())

    def run() -> Path:
        model = model_folder(setup)
        if not model:
            model = output / "model"
            original.for_conversion(Options(), always_truncates=False).save_pretrained(model)
        with running("conversion"), edited_lines.noting():
            run_command(str(model), str(output), *flags)
        (output / ENCODER_FILE).stat()
        return output

    progress("Running convert_tokenizer")
    return attempt(run)


def run_command(model: str, output: str, *flags: str) -> None:
    """Reproducers include this source, so it imports what it needs itself."""
    import sys
    from importlib import metadata

    command = next(iter(metadata.entry_points(group="console_scripts", name="convert_tokenizer"))).load()
    arguments, sys.argv = sys.argv, ["convert_tokenizer", model, "-o", output, *flags]
    try:
        command()
    finally:
        sys.argv = arguments


def command_files() -> list[str]:
    return [converter.relative(str(path)) for path in _command_paths()]


def _command_paths() -> list[Path]:
    return sorted(converter.folder().glob("cli*/convert*.py")) + sorted(converter.folder().glob("cli.py"))


def saving_source() -> Source | None:
    """Where the command saves its graphs."""
    for path in _command_paths():
        function = ""
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if line.startswith("def "):
                function = line.removeprefix("def ").partition("(")[0]
            if "save_model(" in line:
                return Source(converter.relative(str(path)), function, number)
    return None
