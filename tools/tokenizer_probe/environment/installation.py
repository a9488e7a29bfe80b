"""What this interpreter has installed, what it can do, and what is wrong with it."""

from __future__ import annotations

import os
import sys
import traceback

from ..engine import health
from ..records import Installation
from ..support import channel
from ..support.machine import stop_if_at_fault
from ..support.wording import error_text
from . import GENAI, OPENVINO, trouble_in
from .outcomes import run_programs
from .wording import as_a_problem


def examine() -> Installation:
    """Only what a conversion needs. If all is well, it starts no process."""
    packages = health.packages()
    found = Installation(versions=packages.versions, limitations=health.missing_optional())
    if missing := [name for name in packages.missing if name != GENAI]:
        found.blockers.append(f"Not installed: {', '.join(missing)}. To mend it, run {health.pip_install(*missing)}.")
    if folder := health.converter_folder():
        found.converter_path = str(folder)
        if folder.parent.name == "python" and (folder.parents[1] / "src").is_dir():
            found.checkout = str(folder.parents[1])
        if OPENVINO not in missing and (problem := _extension_problem()):
            found.blockers.append(problem)
    if not found.blockers:
        found.library = str(getattr(health.import_converter(), "_ext_path", "")) or None
    return found


def _extension_problem() -> str | None:
    """Releases need only differ in name if the ops can be made, as in a build from source."""
    try:
        health.load_extension()
    except Exception as error:
        stop_if_at_fault(error)
        is_in_its_python = isinstance(error, (SyntaxError, NameError, AttributeError, ImportError))
        if is_in_its_python and _was_raised_by_the_converter(error):
            return f"openvino_tokenizers does not import: {error_text(error)}. Correct that file, then try again."
        trouble = trouble_in(sys.executable, None, run_programs(sys.executable, None))
        return as_a_problem(trouble) if trouble else f"openvino_tokenizers does not load: {error_text(error)}."
    return None


def _was_raised_by_the_converter(error: BaseException) -> bool:
    """And not by an OpenVINO that does not import."""
    return OPENVINO in sys.modules and str(health.converter_folder()) in "".join(traceback.format_exception(error))


def main() -> None:
    channel.take_pipes()
    channel.send("installation", examine())
    os._exit(0)
