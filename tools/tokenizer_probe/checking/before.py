"""What a report says of the time before the fix, as a run, and which of the converter's code was edited since."""

from __future__ import annotations

from pathlib import Path

from ..bench.observation import TEXT_OUTPUT
from ..converter import digests
from ..records import IN_CONVERTER, Case, Finding, Source
from ..records.runs import PLAIN, Alike, Run, VariantRun, packed
from ..records.verification import Baseline, FamilyBaseline, ReplayReport
from ..search.corpus import CORPUS
from ..search.ledger import Cause
from ..search.plan import EVERY_SCRIPT
from ..search.runs import variant_name
from ..search.sweep import COMMON_CHARACTERS, WRITTEN_CHARACTERS
from ..support.wording import spans_of

_ENCODED = ["input_ids", "attention_mask", "token_type_ids"]


def run_before(job: ReplayReport, passed_here: bool) -> Run:
    """A report without a run still says which inputs agreed. `passed_here` is false if they did so on other graphs."""
    baseline = job.baseline
    if baseline and baseline.run:
        return baseline.run
    stops = [each for each in job.findings + job.others if each.symptom == "conversion_error" and not each.options]
    if any(each.stage != "decoding" for each in stops):
        return Run({PLAIN: VariantRun(interface={})})
    outputs = _ENCODED if stops or (baseline and not baseline.had_detokenizer) else [*_ENCODED, TEXT_OUTPUT]
    run = Run({PLAIN: VariantRun()})
    for given in job.replay.agreeing() if passed_here else ():
        variant = run.variants.setdefault(variant_name(given.options), VariantRun())
        variant.inputs.append(Alike(outputs, digests=packed(given.cases)))
    if baseline:
        points: set[int] = set()
        for sweep, failing in baseline.failing_characters.items():
            swept = set().union(*(WRITTEN_CHARACTERS if sweep == EVERY_SCRIPT else COMMON_CHARACTERS))
            points |= swept - Alike([], characters=failing).input_keys()
        run.variants[PLAIN].inputs.append(Alike(outputs, digests=baseline.agreed, characters=spans_of(list(points))))
        run.not_run = {"search": "time"} if baseline.unfinished else {}
    return run


def family_before(family: FamilyBaseline) -> Run:
    return family.run or Run({PLAIN: VariantRun(inputs=[Alike([*_ENCODED, TEXT_OUTPUT], digests=family.agreed)])})


class Edit:
    """What has changed in the converter. A report with no baseline does not say, so it is where its findings point."""

    def __init__(self, baseline: Baseline | None, findings: list[Finding]) -> None:
        self.functions = {
            _name_of(place) for each in findings for place in (each.source, *each.related_sources) if place
        }
        self.library_changed = False
        if baseline:
            now, library = digests.of_functions(), digests.of_library()
            self.functions = {
                name for name in now | baseline.functions if now.get(name) != baseline.functions.get(name)
            }
            self.library_changed = not library or library != baseline.library

    def touches(self, family: FamilyBaseline) -> bool:
        return any(self._has(name) for name in family.runs_through)

    def _has(self, place: str) -> bool:
        return any(place == name or place.startswith(f"{name}.<") for name in self.functions)

    def holds(self, cause: Cause) -> bool:
        """For a fault on an input of which there is no record: whether it lies in what was edited."""
        fault = cause.fault
        if fault.is_skew or fault.layer not in IN_CONVERTER:
            return False
        if fault.layer == "cpp" and self.library_changed:
            return True
        # Related functions serve many steps, so they count only for a fault too plain to have been there all along.
        places = map(_name_of, fault.site.places[: 4 if is_plain(cause) else 1])
        return any(map(self._has, places))


def is_plain(cause: Cause) -> bool:
    """Whether it stops the conversion, or shows on a simple sentence."""
    if cause.shown.options.pair:
        return False
    simple = {Case((text,)) for text in CORPUS["english"] if text.isascii()}
    return cause.fault.symptom == "conversion_error" or not simple.isdisjoint(cause.cases)


def _name_of(place: Source) -> str:
    """Code outside any function goes by its file's name."""
    return Path(place.file).name if place.symbol.startswith("<") else place.symbol
