import shlex
from pathlib import Path

from pydantic import BaseModel, Field

from tokenizer_probe.records import Ability, Installation
from tokenizer_probe.records.verdict import EXIT_CODES, Account, verdict

from ..calls import environments
from ..calls.call import resolve_workspace
from ..errors import DiagnosisError
from ..inputs.files import locate
from ..results.advice import Step, advice_fields
from ..results.report import Result


class Activation(BaseModel):
    posix: str
    cmd: str
    powershell: str


class Venv(BaseModel):
    path: str
    python: str | None
    found_by: str
    activate: Activation
    versions: dict[str, str]
    editable: bool = Field(description="Whether the converter runs from a checkout.")
    converter_path: str | None
    usable: bool = Field(description="Whether its converter can be diagnosed. An export needs only `run graphs`.")
    can: list[Ability] = Field([], description="What it was seen to do.")
    problems: list[str] = Field(description="Each names its cause and the command that would mend it.")


class Discovery(Result):
    venvs: list[Venv]
    selected: str | None = Field(description="The path of the environment that the other tools will use.")
    runs_exports: str | None = Field(None, description="The path of the one in which they will run an export.")
    next_step: str
    omitted: list[str] = []

    def exit_code(self) -> int:
        able = {venv.path for venv in self.venvs if venv.can}
        return EXIT_CODES[verdict(Account(ran=able), required=()).outcome]


def discover_venv(workspace: str | None = None, venv: str | None = None) -> Discovery:
    """List a workspace's Python environments: what each can do, what is wrong with it, and which will be used.

    Use this after an error about the environment. `venv` names just one.
    """
    folder = resolve_workspace(workspace)
    found = [environments.given(locate(str(venv), folder))] if venv else environments.candidates(folder)
    surveyed = {candidate: environments.survey(candidate, folder, tries_it=True) for candidate in found}
    venvs = [_describe(candidate, installation) for candidate, installation in surveyed.items()]
    selected = next((each.path for each in venvs if each.usable), None)
    try:
        runtime = environments.choose_among(found, folder, for_an_export=True, installation_of=surveyed.__getitem__)
    except DiagnosisError:  # The other tools would refuse it, and this one is to list why.
        runtime = None
    runs_exports = str(runtime.folder) if runtime and surveyed[runtime].can else None
    if selected:
        next_step = "Run diagnose in this workspace; it will use the selected environment."
    elif runs_exports:
        next_step = f"Run diagnose on an export; {runs_exports} will run it, and our own environment load the original."
    else:
        next_step = (
            "No usable environment was found. Pass the project's as `venv`: its owner knows where it is, so there is "
            "no need to install anything."
        )
        if not environments.converter_checkout(folder) and not any(each.converter_path for each in venvs):
            next_step += " Without one, the tools diagnose the converter release in our own environment."
    steps = advice_fields(steps=[Step(next_step)])
    return Discovery(venvs=venvs, selected=selected, runs_exports=runs_exports, **steps)


def _describe(candidate: environments.FoundEnvironment, found: Installation) -> Venv:
    return Venv(
        path=str(candidate.folder),
        python=str(candidate.python) if candidate.python else None,
        found_by=candidate.found_by,
        activate=_activation(candidate),
        versions=found.versions,
        editable=found.checkout is not None,
        converter_path=found.converter_path,
        usable=not found.blockers,
        can=found.can,
        problems=found.blockers + found.limitations,
    )


def _activation(candidate: environments.FoundEnvironment) -> Activation:
    def for_powershell(path: Path) -> str:
        return "'" + str(path).replace("'", "''") + "'"

    folder = candidate.folder
    if candidate.is_conda:
        return Activation(
            posix=f"conda activate {shlex.quote(str(folder))}",
            cmd=f'conda activate "{folder}"',
            powershell=f"conda activate {for_powershell(folder)}",
        )
    scripts = folder / ("Scripts" if (folder / "Scripts").is_dir() else "bin")
    return Activation(
        posix=f"source {shlex.quote((scripts / 'activate').as_posix())}",
        cmd=f'"{folder}\\Scripts\\activate.bat"',
        powershell=f"& {for_powershell(scripts / 'Activate.ps1')}",
    )
