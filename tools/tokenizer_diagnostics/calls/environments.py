"""Finds Python environments, and chooses the one to diagnose.

Paths are tested with `os.path`: `Path` raises on a name that is too long and on a folder that we may not enter.
"""

import base64
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import platformdirs
import yaml
from pydantic import BaseModel, Field

from tokenizer_probe.records import Installation, Packages

from ..errors import DiagnosisError
from ..inputs.files import children
from ..workers.converter import Converter
from ..workers.worker import Worker

_FOLDER_NAMES = (".venv", "venv", "env")
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_ACTIVE_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_PARSER = "python/openvino_tokenizers/hf_parser.py"
_SURVEY_SECONDS = 30
OWN = "our own"


@dataclass(frozen=True)
class FoundEnvironment:
    folder: Path
    python: Path | None
    found_by: str

    @property
    def is_conda(self) -> bool:
        return os.path.isdir(self.folder / "conda-meta")


class Environment(BaseModel):
    """The interpreter that was diagnosed."""

    python: str
    chosen: str = Field(description="How it was chosen.")
    versions: dict[str, str]
    converter_path: str | None = Field(description="The folder that python/openvino_tokenizers in a source stands for.")
    checkout: str | None = Field(description="The converter's repository, when it is run from one.")
    library: str | None = Field(None, description="The extension library that was loaded.")

    @classmethod
    def of(cls, candidate: FoundEnvironment, installation: Installation, converter: Converter) -> "Environment":
        return cls(
            python=str(candidate.python),
            chosen=candidate.found_by,
            versions=dict(sorted(converter.runtime_versions)) or installation.versions,
            converter_path=installation.converter_path,
            checkout=installation.checkout,
            library=converter.library if converter.runtime else installation.library,
        )


def repository_root(workspace: Path) -> Path:
    return next((folder for folder in (workspace, *workspace.parents) if os.path.exists(folder / ".git")), workspace)


def converter_checkout(workspace: Path) -> Path | None:
    folders = (workspace, *workspace.parents)
    return next((folder for folder in folders if os.path.isfile(folder / _PARSER)), None)


def _candidate(folder: Path, found_by: str) -> FoundEnvironment:
    # The interpreter's link is not followed: that would leave the environment.
    return FoundEnvironment(
        folder, next((folder / name for name in _INTERPRETERS if os.path.isfile(folder / name)), None), found_by
    )


def _is_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")


def candidates(workspace: Path) -> list[FoundEnvironment]:
    """In order of preference."""
    roots = list(dict.fromkeys(filter(None, [repository_root(workspace), converter_checkout(workspace), workspace])))
    found = [_candidate(root / name, "found in the workspace") for root in roots for name in _FOLDER_NAMES]
    found = [each for each in found if each.python or _is_environment(each.folder)]
    # Under `uv run`, or with our own environment activated, the variable names us and not the user's choice.
    active = [(name, workspace / os.environ[name]) for name in _ACTIVE_VARIABLES if os.environ.get(name)]
    found += [
        _candidate(folder, f"activated (${name})")
        for name, folder in active
        if os.path.isdir(folder) and folder.resolve() != Path(sys.prefix).resolve()
    ]
    for root in roots:
        found += [_candidate(each, "found in the workspace") for each in children(root) if _is_environment(each)]
        found += [_candidate(each, "the conda environment that environment.yml names") for each in _named_conda(root)]
        found += [_candidate(each, "a pixi environment") for each in _pixi(root)]
        found += [_candidate(each, "the project's Poetry environment") for each in _poetry(root)]
    unique: dict[Path, FoundEnvironment] = {}
    for each in found:
        unique.setdefault(each.folder.resolve(), each)
    return list(unique.values())


def _named_conda(root: Path) -> list[Path]:
    try:
        name = yaml.safe_load(next(root.glob("environment.y*ml")).read_bytes())["name"]
        known = (Path.home() / ".conda/environments.txt").read_text(encoding="utf-8").splitlines()
    except (StopIteration, OSError, ValueError, LookupError, TypeError, RecursionError, yaml.YAMLError):
        return []
    return [Path(line) for line in known if line and Path(line).name == name and _is_environment(Path(line))]


def _pixi(root: Path) -> list[Path]:
    return sorted(filter(_is_environment, children(root / ".pixi/envs")), key=lambda each: each.name != "default")


def _poetry(root: Path) -> list[Path]:
    """Poetry keeps environments in its cache, each named with a digest of its project's path."""
    path = os.path.normcase(os.path.realpath(root))
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(path)).digest()).decode()[:8]
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry", appauthor=False)
    folder = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
    return [each for each in children(folder) if f"-{digest}-py" in each.name and _is_environment(each)]


def survey(candidate: FoundEnvironment, workspace: Path, tries_it: bool = False) -> Installation:
    """Without `tries_it`, it only learns whether the converter loads."""
    if not candidate.python:
        return Installation(blockers=["It has no interpreter, or the link to it is broken. Make it again."])
    try:
        module = "environment.abilities" if tries_it else "environment.installation"
        return _ask(candidate, workspace, module, "installation")
    except DiagnosisError as error:
        return Installation(blockers=[str(error)])


def _ask(candidate: FoundEnvironment, workspace: Path, module: str, event: str) -> Any:
    worker = Worker(Converter(str(candidate.python), workspace), module)
    try:
        return worker.wait_for(event, time.monotonic() + _SURVEY_SECONDS)
    finally:
        worker.child.end()


def _has(candidate: FoundEnvironment, package: str) -> bool:
    """By its folder, which starts no process. A package may also come from elsewhere."""
    patterns = (f"lib/python*/site-packages/{package}", f"Lib/site-packages/{package}")
    return any(any(candidate.folder.glob(pattern)) for pattern in patterns)


def _has_converter(candidate: FoundEnvironment) -> bool:
    return _has(candidate, "openvino_tokenizers*")


def only_a_runtime(candidate: FoundEnvironment, workspace: Path) -> Packages | None:
    """Its packages, if it has OpenVINO and cannot load an original."""
    if candidate.found_by == OWN or _has(candidate, "transformers"):
        return None
    packages = Packages(**_ask(candidate, workspace, "engine.health", "packages"))
    has_openvino = not {"openvino", "openvino-genai"}.issubset(packages.missing)
    return packages if has_openvino and "transformers" in packages.missing else None


def choose(venv: Path | None, workspace: Path, for_an_export: bool = False) -> FoundEnvironment:
    if venv:
        return given(venv)
    chosen = choose_among(candidates(workspace), workspace, for_an_export, lambda each: survey(each, workspace))
    return chosen or _our_own(workspace)


def choose_among(
    found: list[FoundEnvironment],
    workspace: Path,
    for_an_export: bool,
    installation_of: Callable[[FoundEnvironment], Installation],
) -> FoundEnvironment | None:
    """An environment that has the converter is chosen even when it is broken: another would be the wrong code. For an
    export, so is one that has GenAI."""
    if for_an_export and (runtime := _runtime_among(found, workspace)):
        return runtime
    if len(found) == 1 and found[0].python and _has_converter(found[0]):
        return found[0]
    surveyed = []
    for candidate in found:
        installation = installation_of(candidate)
        if not installation.blockers:
            return candidate
        surveyed.append((candidate, installation))
    for candidate, installation in surveyed:
        if installation.converter_path or _has_converter(candidate):
            if for_an_export and candidate.python:
                return candidate
            raise DiagnosisError(
                f"The environment {candidate.folder} cannot be used. {' '.join(installation.blockers)}"
            )
    return None


def _runtime_among(found: list[FoundEnvironment], workspace: Path) -> FoundEnvironment | None:
    """In a checkout it is the converter that is asked about, whichever has GenAI."""
    if converter_checkout(workspace):
        return None
    return next((each for each in found if each.python and _has(each, "openvino_genai")), None)


def _our_own(workspace: Path) -> FoundEnvironment:
    if checkout := converter_checkout(workspace):
        raise DiagnosisError(
            f"{checkout} is a checkout of the converter, and no environment with the converter was found in it. Our "
            "own would diagnose other code. Its owner knows which environment to use: pass that as `venv`."
        )
    if not find_spec("openvino_tokenizers"):
        raise DiagnosisError(
            "No environment with the converter was found, and ours has none: the release that we pin is not made for "
            "every platform and Python. Install openvino-tokenizers and transformers in one, and pass it as `venv`."
        )
    return FoundEnvironment(Path(sys.prefix), Path(sys.executable), OWN)


def given(venv: Path) -> FoundEnvironment:
    if os.path.isfile(venv):
        return FoundEnvironment(venv.parent.parent, venv, "given")
    if (candidate := _candidate(venv, "given")).python:
        return candidate
    problem = "has no interpreter in bin/ or Scripts/" if os.path.isdir(venv) else "does not exist"
    hint = f" (did you mean {found}?)" if (found := shutil.which(venv.name)) and not os.path.exists(venv) else ""
    raise DiagnosisError(
        f"The venv {venv} {problem}{hint}. Pass an environment's folder or interpreter; discover_venv lists them."
    )
