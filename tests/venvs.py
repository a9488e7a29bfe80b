"""Real virtual environments that cost nothing to make: their packages are links to ours."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

OURS = Path(sysconfig.get_path("purelib"))
_PROJECT = ("tokenizer_diagnostics", "_editable_impl", "__pycache__")
_IMPORTS = "from transformers import AutoTokenizer, PreTrainedTokenizerFast; import openvino_tokenizers"


def site_packages(folder):
    return Path(sysconfig.get_path("purelib", "venv", vars={"base": str(folder)}))


def python(folder):
    return str(Path(folder, "bin", "python"))


def empty(folder):
    venv.create(folder, symlinks=True)
    return Path(folder)


def linked(folder, without=(), install=()):
    """Our packages but not this project, less those named in `without`, with `install` in place of ours."""
    target = site_packages(empty(folder))
    if install:
        pip("--python", python(folder), "install", "--no-deps", "--no-compile", *install)
    absent = {*without, *(_package(each) for each in target.iterdir())}
    for each in OURS.iterdir():
        if _package(each) not in absent and not each.name.startswith(_PROJECT):
            (target / each.name).symlink_to(each)
    if install:
        # Workers write no bytecode, and compiling whole packages takes longer than compiling what is imported.
        writing = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        subprocess.run([python(folder), "-c", _IMPORTS], env=writing, capture_output=True, check=False)
    return Path(folder)


def _package(entry):
    return entry.name.split("-")[0].removesuffix(".libs")


def pip(*arguments):
    quiet = os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments)], env=quiet, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
