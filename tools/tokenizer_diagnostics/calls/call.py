"""Turns a request into jobs for a worker: paths, the tokenizer, the inputs and the converter."""

import dataclasses
import functools
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizer_probe.records import OPTION_ARGUMENTS, Installation, Options, Plan
from tokenizer_probe.records.jobs import Job, Order, Result
from tokenizer_probe.search.corpus import sentences
from tokenizer_probe.support.channel import LIBRARY_VARIABLE
from tokenizer_probe.templates.requests import as_case

from ..errors import DiagnosisError
from ..inputs.checker_output import read_checker_output
from ..inputs.files import locate
from ..inputs.real_text import rarer_text, real_text
from ..inputs.rows import read_texts
from ..request import LONGEST_TIME_BUDGET, Request, validate
from ..workers.converter import Converter
from ..workers.keeper import KEEPER
from . import environments
from .environments import Environment
from .model import export_in_model_folder, find_export, find_model

_PATH_ARGUMENTS = ("venv", "library", "texts_file", "exported", "save_to")


def resolve_workspace(workspace: str | None) -> Path:
    folder = locate(workspace or ".", Path())
    if not os.path.isdir(folder):
        raise DiagnosisError(f"The workspace {folder} is not a folder. Pass the project's folder.")
    return folder


class ConverterCall:
    """A call that needs the converter and no tokenizer."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        request = validate(Request, arguments)
        self.workspace = resolve_workspace(request.workspace)
        given = {name: getattr(request, name) for name in _PATH_ARGUMENTS}
        paths = {name: str(locate(path, self.workspace)) for name, path in given.items() if path}
        self.request: Request = request.model_copy(update=paths | {"workspace": str(self.workspace)})
        self.seconds = request.time_budget or LONGEST_TIME_BUDGET
        self.installation = Installation()
        self.worker_survived = True
        self.keeper = KEEPER

    @functools.cached_property
    def candidate(self) -> environments.FoundEnvironment:
        venv = self.request.venv
        return environments.choose(Path(venv) if venv else None, self.workspace)

    @functools.cached_property
    def converter(self) -> Converter:
        converter = Converter(str(self.candidate.python), self.workspace, self.request.library)
        library = converter.environment().get(LIBRARY_VARIABLE)
        if library and not os.path.isfile(self.workspace / library):
            named_by = "library" if converter.library else LIBRARY_VARIABLE
            raise DiagnosisError(
                f"{named_by} is {library}, which is not a file, so the installed library would run in its place. "
                "Correct the path, or build the library first."
            )
        return converter

    @property
    def environment(self) -> Environment:
        return Environment.of(self.candidate, self.installation)

    def send(self, order: Order) -> Any:
        value, self.installation = self.keeper.run(self.converter, order)
        return value


class Call(ConverterCall):
    def __init__(
        self, arguments: Mapping[str, Any], sample: list[str] | None = None, finds_export: bool = True
    ) -> None:
        """`sample` stands in for the texts where a tokenizer's vocabulary has to be made from the inputs. A tool that
        takes `exported` examines the graphs in a model's own folder, unless `finds_export` is false."""
        super().__init__(arguments)
        if "exported" in arguments and not self.request.exported and finds_export:
            self.request.exported = export_in_model_folder(self.request, self.workspace)
        request = self.request
        self.texts = request.texts + (
            read_texts(Path(request.texts_file), request.column) if request.texts_file else []
        )
        options = Options(**{option.name: getattr(request, option.name) for option in OPTION_ARGUMENTS})
        model = find_model(request, self.workspace, sample or self.texts or sentences())
        exported = find_export(request, self.workspace)
        self.setup = dataclasses.replace(model, options=options, exported=exported, runtime=request.runtime)

    @functools.cached_property
    def plan(self) -> Plan:
        request = self.request
        self.keeper.start_early(self.converter)  # Its imports and ours then go on side by side.
        checker = read_checker_output(request.checker_output) if request.checker_output else None
        return Plan(
            texts=self.texts or None,
            categories=tuple(request.failing_categories or (checker.categories if checker else ())),
            failure_types=tuple(request.failure_types),
            depth=request.depth,
            real_text=real_text(),
            rarer_text=rarer_text() if request.depth == "deep" else {},
            ids=tuple(map(tuple, request.ids)),
            pairs=tuple((first, second) for first, second in request.pairs),
            chats=tuple(dict.fromkeys(as_case(chat).texts[0] for chat in request.chats)),
            checker=checker.log if checker else None,
        )

    @property
    def model_path(self) -> str | None:
        return str(locate(self.request.model_id, self.workspace)) if self.setup.watched else None

    def run(self, job: Job[Result]) -> Result:
        return self.send(Order(job, self.setup, self.seconds))

    def run_until(self, job: Job[Result], deadline: float) -> Result:
        return self.send(Order(job, self.setup, seconds_until(deadline)))


def seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)
