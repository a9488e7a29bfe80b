"""Turns a request into a job for a worker: paths, the kind of tokenizer, the inputs and the environment."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from tokenizer_probe.records import Installation, Options, Plan, Setup
from tokenizer_probe.search.corpus import sentences

from . import environments
from .errors import DiagnosisError
from .files import children, parse_json, read_bytes
from .kinds import recognise
from .report import Environment
from .request import Request, validate
from .texts import read_texts
from .workers.keeper import KEEPER

Result = TypeVar("Result")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_ENDINGS = (".json", ".model", ".yaml", ".yml", ".tiktoken", ".txt")
_PATH_ARGUMENTS = ("venv", "texts_file", "exported", "save_to")


def resolve_workspace(workspace: str | None) -> Path:
    folder = locate(workspace or ".", Path())
    if not os.path.isdir(folder):
        raise DiagnosisError(f"The workspace {folder} is not a folder. Pass the folder of the user's project.")
    return folder


def locate(path: str, workspace: Path) -> Path:
    return Path(os.path.abspath(workspace / os.path.expanduser(path)))


class Call:
    def __init__(self, arguments: Mapping[str, Any], sample: list[str] | None = None) -> None:
        """`sample` stands in for the texts where a tokenizer's vocabulary has to be made from the inputs."""
        request = validate(Request, arguments)
        self.workspace = resolve_workspace(request.workspace)
        paths = {
            name: str(locate(value, self.workspace)) for name in _PATH_ARGUMENTS if (value := getattr(request, name))
        }
        self.request = request = request.model_copy(update=paths | {"workspace": str(self.workspace)})
        self.texts = request.texts + (read_texts(Path(request.texts_file)) if request.texts_file else [])
        options = {
            field.name: getattr(request, field.name)
            for field in dataclasses.fields(Options)
            if hasattr(request, field.name)
        }
        self.setup = dataclasses.replace(
            self._recognise(sample or self.texts or sentences()), options=Options(**options), exported=self._export()
        )
        self.candidate = environments.choose(Path(request.venv) if request.venv else None, self.workspace)
        self.python = str(self.candidate.python)
        self.installation = Installation()

    @property
    def plan(self) -> Plan:
        request = self.request
        return Plan(self.texts or None, tuple(request.failing_categories), tuple(request.failure_types), request.depth)

    @property
    def model_path(self) -> str | None:
        return str(locate(self.request.model_id, self.workspace)) if self.setup.watched else None

    @property
    def environment(self) -> Environment:
        return Environment.of(self.candidate, self.installation)

    def run(
        self, job: str, result: type[Result], *arguments: Any, one_by_one: bool = False, deadline: float | None = None
    ) -> Result:
        message = (job, self.setup, self.request.time_budget, one_by_one, arguments)
        value, self.installation = KEEPER.run(self.python, self.workspace, message, result, deadline)
        return value

    def _recognise(self, sample: list[str]) -> Setup:
        request = self.request
        path = locate(request.model_id, self.workspace)
        if os.path.isfile(path):
            return recognise(
                path,
                workspace=self.workspace,
                entry=request.entry,
                split_pattern=request.split_pattern,
                special_tokens=request.special_tokens,
                use_sentencepiece_backend=bool(request.use_sentencepiece_backend),
                sample=sample,
            )
        if unused := [name for name in ("entry", "split_pattern", "special_tokens") if getattr(request, name)]:
            raise DiagnosisError(
                f"{unused[0]} is for a model_id that is a file, and {path} is none. Check the path, or leave it out."
            )
        is_local = os.path.isdir(path)
        if not is_local and (
            not _HUB_ID.fullmatch(request.model_id) or request.model_id.lower().endswith(_FILE_ENDINGS)
        ):
            raise DiagnosisError(f"{path} does not exist, and model_id is not a hub id. Check the path with the user.")
        folder = path / (request.subfolder or "")
        if is_local:
            _check_folder(folder)
        arguments = {name: getattr(request, name) for name in ("subfolder", "use_fast", "trust_remote_code")}
        model_id = str(path) if is_local else request.model_id
        return Setup("pretrained", {"model_id": model_id, **arguments}, (str(folder),) if is_local else ())

    def _export(self) -> str | None:
        if not self.request.exported:
            return None
        path = Path(self.request.exported)
        path = path / "openvino_tokenizer.xml" if os.path.isdir(path) else path
        if not os.path.isfile(path):
            raise DiagnosisError(
                f"{path} does not exist. Pass the folder that convert_tokenizer or optimum-intel wrote."
            )
        return str(path)


def _check_folder(folder: Path) -> None:
    """Names the file at fault, which transformers does not, and before a worker has to start."""
    if not children(folder):
        raise DiagnosisError(
            f"{folder} is empty, missing or unreadable. Pass the folder with the tokenizer's files; check `subfolder`."
        )
    for path in (folder / "tokenizer.json", folder / "tokenizer_config.json"):
        # A large file is parsed only by the worker, which a warm call does not repeat.
        if os.path.isfile(path) and (len(data := read_bytes(path)) < 2**18 or not data.rstrip().endswith(b"}")):
            if data.startswith(b"\xef\xbb\xbf"):
                raise DiagnosisError(
                    f"{path} starts with a byte order mark, which transformers cannot read. Save it without one."
                )
            parse_json(data.decode(errors="replace"), path)
