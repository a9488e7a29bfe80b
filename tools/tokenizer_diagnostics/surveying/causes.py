"""Groups what the models showed by signature, and ranks it."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

from tokenizer_probe.records import HARMS, Finding, Harm

from ..results.saving import without_paths
from .store import Change, ModelCause, ModelRecord

CHANGES: tuple[Change | None, ...] = ("new", "fixed", "remaining", None)
NO_DIAGNOSIS = "head:no-diagnosis"


def name_of(record: ModelRecord) -> str:
    """As it can be shown to others: a local model by the end of its path alone."""
    is_a_path = record.is_local or record.model_id.startswith((".", "/", "~")) or record.model_id.count("/") > 1
    name = record.path_end or PurePath(record.model_id).name or "." if is_a_path else record.model_id
    return without_paths(f"{name} {record.flags}".strip())


def path_ends(model_ids: Iterable[str]) -> dict[str, str]:
    """The last name of each, with the folders above it for as long as it ends as another does."""
    parts = {each: PurePath(each).parts[bool(PurePath(each).anchor) :] for each in model_ids}
    ends: dict[str, str] = {}
    for depth in range(max(map(len, parts.values())), 0, -1):
        sharing = Counter(each[-depth:] for each in set(parts.values()))
        ends |= {name: "/".join(each[-depth:]) for name, each in parts.items() if sharing[each[-depth:]] == 1}
    return ends


def reason_of(record: ModelRecord) -> str:
    """A path may have spaces, so in an error all that could be part of one goes."""
    return re.sub(
        r"""(?<![\w.:-])(?:file://)?(?:/|[A-Za-z]:\\)[^"'`()\n]*?[/\\](?=[^/\\]*?(?:["'`(),]|\. |$))""",
        "",
        record.reason or "",
    )


@dataclass
class GroupedCause:
    signature: str
    # The sighting that shows it best, and the model that has it.
    best: ModelCause
    best_model: ModelRecord
    # Each model's id and name, with how the cause changed there.
    models: list[tuple[str, str, Change | None]] = field(default_factory=list)
    groups: Counter[str] = field(default_factory=Counter)
    original_changed: bool = False
    # The names of the models on which more than made-up inputs show it.
    ordinary_in: set[str] = field(default_factory=set)

    @property
    def finding(self) -> Finding:
        return self.best.finding

    @property
    def change(self) -> Change | None:
        """New anywhere is new, and so with not compared; fixed only where it is gone from every model."""
        changes = {change for _, _, change in self.models}
        return next((change for change in ("new", None, "remaining", "fixed") if change in changes), None)

    @property
    def harm(self) -> Harm:
        return self.finding.impact.harm if self.finding.impact else "error"

    @property
    def is_ordinary(self) -> bool:
        return not self.finding.impact or self.finding.impact.reach == "ordinary"

    def models_where(self, *changes: Change | None) -> list[tuple[str, str, Change | None]]:
        return [model for model in self.models if model[2] in changes]


def _worth(sighting: ModelCause) -> tuple[object, ...]:
    finding, impact = sighting.finding, sighting.finding.impact
    hurts = (
        (impact.reach == "crafted", HARMS.index(impact.harm), -sum(each.failed for each in impact.groups))
        if impact
        else (False, 0, 0)
    )
    return ("new", "remaining", None, "fixed").index(sighting.change), *hurts, finding.evidence != "proven"


def causes_of(records: Iterable[ModelRecord]) -> list[GroupedCause]:
    """What changed comes first; then the most harmful, and those that hit the most models."""
    causes: dict[str, GroupedCause] = {}
    for record in records:
        # Only the name is needed later, and a survey may have thousands of records.
        model = record.model_copy(update={"sightings": [], "groups": {}})
        for sighting in record.sightings:
            signature, impact = sighting.finding.signature, sighting.finding.impact
            cause = causes.setdefault(signature, GroupedCause(signature, sighting, model))
            if _worth(sighting) < _worth(cause.best) and not record.same_as:
                cause.best, cause.best_model = sighting, model
            if cause.best_model.same_as == record.model_id and _worth(sighting) == _worth(cause.best):
                cause.best_model = model
            cause.models.append((record.model_id, name_of(record), sighting.change))
            cause.groups.update({group.name: group.failed for group in impact.groups} if impact else {})
            if sighting.change != "fixed" and (not impact or impact.reach == "ordinary"):
                cause.ordinary_in.add(name_of(record))
            cause.original_changed |= sighting.original_changed

    def rank(cause: GroupedCause) -> tuple[object, ...]:
        return (
            CHANGES.index(cause.change),
            not cause.is_ordinary,
            HARMS.index(cause.harm),
            -len(cause.models),
            -cause.groups.total(),
        )

    return sorted(causes.values(), key=rank)
