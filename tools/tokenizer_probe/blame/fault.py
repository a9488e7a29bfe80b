"""What an experiment finds. A `Fault` holds facts and no English; `findings` words it.

- `Site`: where the fault lies.
- `Proof`: the experiment that showed it, with both of its results.
- `Doubt`: why an experiment that was made still settles nothing.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ..engine.ops import Op
from ..records import Location, Options, Source, Stage, Symptom
from .kinds import Kind

Experiment = Literal[
    "op_against_meaning",
    "meanings_against_original",
    "setting_added",
    "fresh_graph",
    "changed_tokenizer",
    "no_path",
    "fresh_conversion",
    "matched_call",
    "direct_call",
    "our_runtime",
    "uncompressed",
    "earlier_library",
    "round_trip",
    "parameters_read",
    "inputs_listed",
    "outputs_listed",
    "template_given",
    "template_reduced",
    "template_upgraded",
    "construct_rewritten",
    "word_changed",
    "file_as_it_stands",
    "stop_id_added",
    "file_left_out",
    "other_back_end",
    "file_parsed",
    "part_left_out",
    "vocabularies_read",
    "request_prepared",
    "server_given_template",
    "server_construct_rewritten",
    "pair_joined",
]


class Ids(list[int]):
    """A value that is shown with its tokens."""


@dataclass(frozen=True, eq=False)
class Proof:
    experiment: Experiment
    with_cause: Any
    without_cause: Any


def prove(experiment: Experiment, with_cause: Any, without_cause: Any) -> Proof | None:
    """Two observations of the same side, with the suspect and without it. Only a change proves anything."""
    return Proof(experiment, with_cause, without_cause) if with_cause != without_cause else None


@dataclass(frozen=True)
class Doubt:
    reason: Literal[
        "no_meaning",
        "arguable",
        "unicode_version",
        "later_op_failed",
        "fed_a_failure",
        "op_also_deviates",
        "no_step",
        "not_afresh",
        "no_time",
        "export_differs",
        "flag_guessed",
    ]
    # What it is about: an op's type, or a character.
    subject: str = ""
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Site:
    hf_type: str | None = None
    op: Op | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    # The likeliest first.
    places: tuple[Source, ...] = ()
    # Whether the experiment singled out the first place. Otherwise it is a guess.
    tested: bool = False
    # The class of the converter's step that made the op.
    step_class: str | None = None


@dataclass(frozen=True, eq=False)
class Fault:
    layer: Location
    stage: Stage
    kind: Kind
    site: Site
    # Tells this fault from others of its stage and layer, in every conversion of one tokenizer.
    identity: tuple[object, ...]
    # How both sides were called when it showed.
    options: Options
    expected: Any
    actual: Any
    proof: Proof | None
    doubts: tuple[Doubt, ...] = ()
    symptom: Symptom = "mismatch"

    @property
    def is_proven(self) -> bool:
        return self.proof is not None and not self.doubts

    @property
    def is_skew(self) -> bool:
        return any(doubt.reason == "unicode_version" for doubt in self.doubts)

    @cached_property
    def key(self) -> str:
        where = [self.layer] if self.kind.spans_stages else [self.stage, self.layer]
        parts = [*where, *self.identity]
        if self.is_skew:
            parts.append("skew")
        if rule := getattr(self.kind, "rule", None):
            parts.append(rule)
        return "/".join(map(str, parts))

    def doubted(self, *doubts: Doubt) -> Fault:
        return dataclasses.replace(self, doubts=self.doubts + doubts)
