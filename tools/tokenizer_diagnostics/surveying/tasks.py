"""The pieces of a survey that need a converter. Each takes and returns plain values, so it can run on any machine."""

import dataclasses
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizer_probe.records import IN_CONVERTER
from tokenizer_probe.records.jobs import Job, Order, Result
from tokenizer_probe.records.surveying import Examples, Fingerprint, ShowExamples

from ..calls.call import Call, ConverterCall
from ..calls.parts import parts_of
from ..diagnosing import report_for
from ..diagnosing.parts import diagnose_parts
from ..inputs.files import children
from ..results.report import Report
from ..workers.keeper import Keeper

_own = threading.local()


@dataclass(frozen=True)
class ConverterIdentity:
    """`digest` changes with any edit to the converter's Python or its library."""

    digest: str
    versions: dict[str, str]


def keeper() -> Keeper:
    """Each thread has workers of its own, which it keeps from one model to the next."""
    if not hasattr(_own, "keeper"):
        _own.keeper = Keeper(reuses_workers=True)
    return _own.keeper


def take_keeper() -> Keeper:
    """So that another thread can be given it."""
    taken = keeper()
    del _own.keeper
    return taken


def give_keeper(given: Keeper) -> None:
    _own.keeper = given


def _here(arguments: dict[str, Any]) -> dict[str, Any]:
    """Another machine need not have the caller's workspace."""
    return arguments if os.path.isdir(arguments["workspace"]) else arguments | {"workspace": None}


def _call(arguments: Mapping[str, Any]) -> Call:
    call = Call(_here(dict(arguments)), needs_original=False)
    call.keeper = keeper()
    return call


def identify(arguments: dict[str, Any]) -> ConverterIdentity:
    call = ConverterCall(_here(arguments))
    call.keeper = keeper()
    return ConverterIdentity(
        call.send(Order(Fingerprint(of_converter=True), None, call.seconds)), call.installation.versions
    )


def listing_of(files: list[Path]) -> str:
    return ascii([(each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in files if each.is_file()])


def fingerprint(arguments: dict[str, Any]) -> str:
    parts = parts_of(_here(arguments))
    return "".join(_fingerprint(arguments | {"subfolder": name}) for name in parts) or _fingerprint(arguments)


def _fingerprint(arguments: dict[str, Any]) -> str:
    call = _call(arguments)
    # What a file's own library does is not in its wrapper, so such a model is like no other.
    loading = "" if call.setup.loader == "pretrained" else ascii([call.setup.loader, call.setup.arguments])
    loading += call.setup.runtime if call.setup.runtime != "genai" else ""
    if call.setup.exported:  # So is an export, and a change to any of its files makes it another.
        loading += call.setup.exported + listing_of(children(Path(call.setup.exported).parent))
    return ascii([call.run(Fingerprint()), loading, dataclasses.astuple(call.setup.options)])


def diagnose(arguments: dict[str, Any], with_baseline: bool) -> tuple[Report, Examples]:
    call, report = diagnose_parts(_here(arguments), _call, lambda call: report_for(call, with_baseline))
    findings = [each for each in report.findings + report.other_findings if each.location in IN_CONVERTER]
    has_examples = findings and call.worker_survived
    return report, call.run(ShowExamples(findings, call.plan)) if has_examples else Examples()


def do(arguments: dict[str, Any], job: Job[Result]) -> Result:
    return _call(arguments).run(job)
