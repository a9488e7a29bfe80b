"""The report. Its fields are a promise: add to them, and never rename or remove one."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from tokenizer_probe.records import Check, Finding, Loading, Note, Options, Replay, ReportedFailure, StepMapping
from tokenizer_probe.records.fixing import Lead
from tokenizer_probe.records.verdict import EXIT_CODES, ExcuseName, Outcome
from tokenizer_probe.records.verification import Baseline

from ..calls.environments import Environment
from ..request import Request
from .advice import Advice, advice_fields

Layer = Literal["python", "cpp", "both", "none"]
Status = Literal["match", "diverges", "inconclusive"]
FixSkill = Literal["tokenizer-fix-python", "tokenizer-fix-cpp", "none"]
AffectedStage = Literal[
    "special_tokens", "normalization", "pre_tokenization", "encode", "decode",
    "normalizer", "pre_tokenizer", "model", "post_processor", "decoder",
]  # fmt: skip
Excused = Annotated[
    dict[ExcuseName, int],
    Field(description="Why some differences do not count, and how many inputs each reason covers."),
]


class RuleOfThumb(BaseModel):
    """What the fix skills' four rules would say. It never overrules an experiment."""

    rule: Literal[1, 2, 3, 4] | None
    location: Layer
    agrees: bool


class Part(BaseModel):
    """One of an image pipeline's tokenizers."""

    subfolder: str
    status: Status | Literal["error"]
    description: str


class Result(BaseModel):
    """What every tool returns."""

    # A command needs only one tool's result, and building the others would delay its worker's start.
    model_config = ConfigDict(defer_build=True)

    advice: Advice = Field(default_factory=Advice, exclude=True, repr=False)

    def exit_code(self) -> int:
        raise NotImplementedError

    def __repr__(self) -> str:
        from ..showing.layout import at_a_prompt  # It knows every kind of result, so it imports this module.

        return at_a_prompt(self)

    __str__ = __repr__

    def notes_with_levels(self) -> list[Note]:
        """A result that was read from a file has only their texts, and none then counts as grave."""
        known = {note.text: note for note in self.advice.notes}
        return [known.get(text, Note.info(text)) for text in getattr(self, "notes", ())]

    def add_note(self, note: Note) -> None:
        fields = advice_fields([*self.notes_with_levels(), note])
        fields["advice"] = Advice(fields["advice"].notes, self.advice.steps)
        for name, value in fields.items():
            setattr(self, name, value)


class Report(Result):
    """Why a converted tokenizer differs from the original."""

    root_cause_location: Layer = Field(description="The layers among `findings`. `none`: do not change the converter.")
    affected_stages: list[AffectedStage]
    unsupported_types: list[str] = Field(description="Types with no handler that cause a failure.")
    normalization_failures: int = Field(description="Failing inputs that were traced to normalization.")
    pre_tokenization_failures: int = Field(description="Failing inputs that were traced to pre-tokenization.")
    full_pipeline_failures: int = Field(description="Inputs on which any output or the decoded text differs.")
    description: str
    suggested_fix_skill: FixSkill
    details: str
    schema_version: Literal[1] = 1
    model_id: str = Field(description="Exactly as given.")
    status: Status
    findings: list[Finding] = Field(description="One for each cause, the one that matters most first.")
    other_findings: list[Finding] = Field(description="What else the search met. It does not bear on the verdict.")
    excused: Excused = {}
    request: Request
    rule_of_thumb: RuleOfThumb
    notes: list[str]
    checked: list[Check]
    environment: Environment
    next_step: str
    original: Loading | None = None
    omitted: list[str] = Field([], description="What an inline report leaves out. A saved one leaves out nothing.")
    model_path: str | None = Field(None, description="Where `model_id` is, if it is a local path.")
    options: Options | None = Field(None, description="The options in effect, with the converter's defaults filled in.")
    mapping: list[StepMapping] = []
    replay: Replay | None = None
    baseline: Baseline | None = Field(None, description="What agreed when the report was saved, for verify_fix.")
    leads: dict[str, Lead] = Field({}, description="For the handoff, by each finding's `cause`.")
    reported_failure: ReportedFailure | None = Field(
        None, description="Whether the failure in `error`, `checker_output` or `failure_types` was seen here."
    )
    parts: list[Part] = Field(
        [], description="Each tokenizer of an image pipeline. The findings are those of the one in `request.subfolder`."
    )
    seal: str | None = Field(None, description="Shows the user who saved it that it is theirs, and unchanged.")
    # What `description` opens with, before the findings. They are grave notes too.
    first_lines: list[str] = Field([], exclude=True)

    def exit_code(self) -> int:
        return exit_code_of(self.status)


STATUSES: dict[Outcome, Status] = {"passed": "match", "failed": "diverges", "unknown": "inconclusive"}


def exit_code_of(status: Status) -> int:
    return next(EXIT_CODES[outcome] for outcome, each in STATUSES.items() if each == status)


FIX_SKILLS: dict[Layer, FixSkill] = {
    "python": "tokenizer-fix-python",
    "both": "tokenizer-fix-python",
    "cpp": "tokenizer-fix-cpp",
    "none": "none",
}
