"""Turns a request into jobs for a worker: paths, the tokenizer, the inputs and the converter."""

import dataclasses
import functools
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tokenizer_probe.records import NO_ORIGINAL, OPTION_ARGUMENTS, Installation, Options, Plan
from tokenizer_probe.records.jobs import Fetched, Job, Order, Result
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
from . import environments, hub
from .environments import Environment
from .model import export_in_model_folder, find_export, find_model, refuse_without_original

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
        if hub.names_a_hub_export(request, self.workspace):
            del given["exported"]
        paths = {name: str(locate(path, self.workspace)) for name, path in given.items() if path}
        self.request: Request = request.model_copy(update=paths | {"workspace": str(self.workspace)})
        self.seconds = request.time_budget or LONGEST_TIME_BUDGET
        self.installation = Installation()
        self.worker_survived = True
        self.keeper = KEEPER
        self.has_an_export = False

    @functools.cached_property
    def candidate(self) -> environments.FoundEnvironment:
        venv = self.request.venv
        return environments.choose(Path(venv) if venv else None, self.workspace, self.has_an_export)

    @functools.cached_property
    def converter(self) -> Converter:
        converter = Converter(str(self.candidate.python), self.workspace, self.request.library)
        if self.has_an_export and (theirs := environments.only_a_runtime(self.candidate, self.workspace)):
            versions = frozenset(theirs.versions.items())
            converter = dataclasses.replace(
                converter, python=sys.executable, runtime=converter.python, runtime_versions=versions
            )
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
        return Environment.of(self.candidate, self.installation, self.converter)

    def send(self, order: Order) -> Any:
        value, self.installation = self.keeper.run(self.converter, order)
        return value


class Call(ConverterCall):
    def __init__(
        self,
        arguments: Mapping[str, Any],
        sample: list[str] | None = None,
        finds_export: bool = True,
        needs_original: bool = True,
        ships_export: bool = False,
    ) -> None:
        """`sample` stands in for the texts where a tokenizer's vocabulary has to be made from the inputs. A tool that
        takes `exported` examines the graphs in a model's own folder or repository, unless `finds_export` is false. With
        `ships_export`, all of an export on the hub is fetched."""
        super().__init__(arguments)
        request = self.request
        # The export's repository, if it is on the hub.
        self.fetched: Fetched | None = None
        if "exported" in arguments and not request.exported and finds_export:
            request.exported = export_in_model_folder(request, self.workspace) or self._published()
        if hub.names_a_hub_export(request, self.workspace):
            self.fetched = hub.fetch_export(request, self.workspace, ships_export)
        self.texts = request.texts + (
            read_texts(Path(request.texts_file), request.column) if request.texts_file else []
        )
        options = Options(**{option.name: getattr(request, option.name) for option in OPTION_ARGUMENTS})
        snapshot = Path(self.fetched.snapshot) if self.fetched else None
        model = find_model(request, self.workspace, sample or self.texts or sentences(), snapshot)
        exported = find_export(request, self.workspace, snapshot)
        if model.loader == NO_ORIGINAL:
            refuse_without_original(model, exported, needs_original)
        self.has_an_export = exported is not None
        self.setup = dataclasses.replace(model, options=options, exported=exported, runtime=request.runtime)

    def _published(self) -> str | None:
        """The model's hub id, if its repository is an export."""
        name = self.request.model_id
        return name if hub.is_hub_id(name, self.workspace) and hub.fetch_export(self.request, self.workspace) else None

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
            error=request.error,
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
