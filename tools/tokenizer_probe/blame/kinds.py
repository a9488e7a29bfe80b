"""The kinds of fault, each with its facts. Wording, signatures and repairs all match on these."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ..converter.conversion import Breakdown
from ..converter.provenance import Refusal
from ..engine.ops import Failure, OpRun
from ..original.stages import HfStep
from ..records import FixKind, Packages
from ..templates.requests import Construct, Shape

# An op's type and parameters.
OpSummary = tuple[str, dict[str, Any]]


class Kind:
    # Whether it is one cause wherever it shows, in the ids or in the decoded text.
    spans_stages: ClassVar[bool] = False
    code: ClassVar[str]

    def __init_subclass__(cls, code: str) -> None:
        """`code` is the kind's part of a signature. Users' baselines hold it, so it never changes. A base has none."""
        cls.code = code

    @property
    def fix_kind(self) -> FixKind | None:
        return None


class InOp(Kind, code=""):
    """The C++ op is wrong."""

    @property
    def fix_kind(self) -> FixKind:
        return "operation"


class InPython(Kind, code=""):
    """The converter's Python asks for the wrong thing."""

    @property
    def fix_kind(self) -> FixKind:
        return "wrong_parameters"


class Unhandled(Kind, code=""):
    """The converter has no code for something that the original does."""

    @property
    def fix_kind(self) -> FixKind:
        return "missing_handler"


@dataclass(frozen=True)
class OpDeviates(InOp, code="op-deviates"):
    """`rule` is the part of the op's meaning that accounts for the difference, if one does."""

    run: OpRun
    given: Any
    rule: str | None


@dataclass(frozen=True)
class OpFails(InOp, code="op-fails"):
    run: OpRun
    given: Any
    failure: Failure


@dataclass(frozen=True)
class StrayOffsets(InOp, code="stray-offsets"):
    """Its pieces overlap or lie outside the text. `then` is what became of the graph."""

    run: OpRun
    given: Any
    then: Failure | None


@dataclass(frozen=True)
class MaskUnwritten(InOp, code="mask-unwritten"):
    """It does not say which strings are added tokens, and the op `reader` goes wrong for that."""

    reader: str


@dataclass(frozen=True)
class KeepsState(InOp, code="keeps-state"):
    pass


@dataclass(frozen=True)
class GraphFails(InOp, code="graph-fails"):
    """The whole graph fails, and no part of it does."""

    failure: Failure


@dataclass(frozen=True)
class OpCannotExpress(Kind, code="op-cannot-express"):
    """No value of the op's parameters does what this setting of the original's model does."""

    setting: str
    value: Any
    word: bytes

    @property
    def fix_kind(self) -> FixKind:
        return "missing_feature"


@dataclass(frozen=True)
class UnusableParameters(InPython, code="unusable-parameters"):
    reason: str
    failure: Failure | None = None


@dataclass(frozen=True)
class SettingIgnored(InPython, code="setting-ignored"):
    """The handler's steps act as if `setting` had the value `acts_as`."""

    step: HfStep
    setting: str
    acts_as: Any


@dataclass(frozen=True)
class WrongSteps(InPython, code="wrong-steps"):
    """What a handler made of `step` does something else."""

    step: HfStep
    given: Any
    # A setting of the step, with the value that the ops act on.
    acts_as: tuple[str, Any] | None = None
    # Fields of the converter's step that its op did not receive.
    lost: tuple[str, ...] = ()
    trouble: Literal["unescaped", "regex_dialect", "invalid_pattern"] | None = None


@dataclass(frozen=True)
class PassChangedResult(Kind, code="pass-changed-result"):
    """Each handler is right alone, and a pass of `finalize()` then spoils their steps."""

    steps: tuple[HfStep, ...]
    action: Literal["merged", "changed", "dropped"]
    became: tuple[OpSummary, ...]

    @property
    def fix_kind(self) -> FixKind:
        return "merged_steps" if self.action == "merged" else "finalization"


@dataclass(frozen=True)
class StepsMisplaced(Kind, code="steps-misplaced"):
    """Each handler is right alone, but steps were left out, combined or put in another order."""

    steps: tuple[HfStep, ...]
    combined: bool
    became: tuple[OpSummary, ...]

    @property
    def fix_kind(self) -> FixKind:
        return "merged_steps" if self.combined else "wrong_parameters"


@dataclass(frozen=True)
class AddedTokensNotSplit(Unhandled, code="added-tokens-not-split"):
    pass


@dataclass(frozen=True)
class AddedTokenMisread(InPython, code="added-token-misread"):
    token: str | None
    flags: tuple[str, ...]
    # The converter's step holds the token rightly, and builds a wrong pattern from it.
    step_knew: bool
    # The flags that the step holds with the wrong value.
    wrong_flags: tuple[str, ...]


@dataclass(frozen=True)
class WrongVocabulary(InPython, code="wrong-vocabulary"):
    """The op has `held` where the original has `token`."""

    index: int
    token: str
    held: bytes | None
    is_added: bool


@dataclass(frozen=True)
class WrongModelSettings(InPython, code="wrong-model-settings"):
    """`settings` are the original's that the op did not receive. With none, its merges or scores were changed."""

    word: bytes
    settings: dict[str, Any]


@dataclass(frozen=True)
class WrongOverall(InPython, code="wrong-overall"):
    """The original's stages cannot be seen, so the stage is read off `sign`."""

    sign: Literal["op_changes_text", "added_token", "frame", "tokens"]


@dataclass(frozen=True)
class WrongPostProcessing(InPython, code="wrong-post-processing"):
    part: Literal["padding", "truncation", "template"]
    output: str


@dataclass(frozen=True)
class MissingOutput(InPython, code="missing-output"):
    name: str


@dataclass(frozen=True)
class NoHandler(Unhandled, code="no-handler"):
    """`breakdown` is set if conversion fails for it. Otherwise the step is skipped without a word."""

    step: HfStep
    breakdown: Breakdown | None = None


@dataclass(frozen=True)
class StepDropped(Kind, code="step-dropped"):
    """The step has a handler, and yet no op."""

    step: HfStep

    @property
    def fix_kind(self) -> FixKind:
        return "merged_steps" if self.step.section == "post_processor" else "wrong_parameters"


@dataclass(frozen=True)
class WrongSkipping(InPython, code="wrong-skipping"):
    """Only one side turns this token's id into text."""

    token: str
    how: Literal["skipped_by_graph", "kept_by_graph", "absent"]


@dataclass(frozen=True)
class WrongDecoding(InPython, code="wrong-decoding"):
    """A difference in the decoded text that belongs to no step of the original's decoder."""

    how: Literal["not_joined", "no_decoder", "extra_op", "removes_too_much", "clean_up", "no_clean_up", "whole"]


@dataclass(frozen=True)
class WrongEmulation(InPython, code="wrong-emulation"):
    """The converter imitates some decoders by rewriting the tokens: `tokens` became `rewritten`."""

    step: HfStep | None
    tokens: tuple[str, ...]
    rewritten: tuple[bytes, ...]


@dataclass(frozen=True)
class ClassChangesText(Unhandled, code="class-changes-text"):
    name: str


@dataclass(frozen=True)
class ClassRefused(Unhandled, code="class-refused"):
    """`encoding` is the attribute in which the class holds a tiktoken encoding, if it has one."""

    name: str
    breakdown: Breakdown
    encoding: str | None


@dataclass(frozen=True)
class Change:
    """One way to alter the original, to see whether it then converts."""

    how: Literal["dropped", "alone", "setting_off", "replaced", "token_added"]
    step: HfStep | None = None
    setting: str | None = None


@dataclass(frozen=True)
class ConversionFails(Kind, code="conversion-fails"):
    breakdown: Breakdown
    remedy: Change | None
    refusal: Refusal | None

    @property
    def fix_kind(self) -> FixKind:
        return self.breakdown.fix_kind


@dataclass(frozen=True)
class SecondInputMissing(Unhandled, code="second-input-missing"):
    breakdown: Breakdown


@dataclass(frozen=True)
class SavedCompressed(InPython, code="saved-compressed"):
    pass


@dataclass(frozen=True)
class CommandDiffers(InPython, code="command-differs"):
    pass


@dataclass(frozen=True)
class SavedGraphChanges(InOp, code="saved-graph-changes"):
    pass


@dataclass(frozen=True)
class InterfaceChanged(InPython, code="interface-changed"):
    """An input, an output or a stored setting is not as it was in an earlier run."""

    part: str


@dataclass(frozen=True)
class Slower(Kind, code="slower"):
    """The graphs are far slower on this kind of long input than in an earlier run."""

    long_input: str


@dataclass(frozen=True)
class Unexplained(Kind, code="unexplained"):
    output: str


@dataclass(frozen=True)
class FlagDiffers(Kind, code="flag-differs"):
    """`exporting_cures` says that a fresh conversion with the expected value was seen to agree."""

    name: str
    exported: Any
    expected: Any
    exporting_cures: bool
    # It is the model's task that needs `expected`, and not the caller.
    for_the_task: bool = False


@dataclass(frozen=True)
class FlagsWithoutMatch(Kind, code="flags-without-match"):
    """The export was made with flags for which the original has no setting."""

    flags: dict[str, str]


@dataclass(frozen=True)
class ExportTakesNoPairs(Kind, code="export-takes-no-pairs"):
    genai_agrees: bool


@dataclass(frozen=True)
class StopIdMissing(Kind, code="stop-id-missing"):
    """`token` ends the template's assistant turn. GenAI takes `stops` from a generation config, or from the graph."""

    token: str
    index: int
    stops: tuple[int, ...]
    has_file: bool


@dataclass(frozen=True)
class GenaiCannotLoad(Kind, code="genai-cannot-load"):
    failure: Failure
    release: str
    # The release of the converter that made the graphs, or the file that GenAI stops at.
    made_by: str | None = None
    file: str | None = None


@dataclass(frozen=True)
class RuntimeDiffers(Kind, code="runtime-differs"):
    """The same graphs are right in our runtime, which is of this version."""

    spans_stages = True
    theirs: Packages
    ours: str


@dataclass(frozen=True)
class PipelineRefuses(Kind, code="pipeline-refuses"):
    """It takes a fresh conversion. `element_type` is the export's, if that is not the usual one."""

    pipeline: str
    failure: Failure
    element_type: str | None


@dataclass(frozen=True)
class PipelineDiffers(Kind, code="pipeline-differs"):
    """The bare tokenizer is right where the pipeline is not."""

    pipeline: str
    way: str
    other_back_end_agrees: bool = False


@dataclass(frozen=True)
class LengthLimit(Kind, code="length-limit"):
    """None stands for no limit."""

    cuts_at: int | None
    needed: int | None


@dataclass(frozen=True)
class TemplateMissing(Kind, code="template-missing"):
    """The model stops on a token that ends a turn, and has no chat template."""

    token: str


@dataclass(frozen=True)
class FileUnreadable(Kind, code="file-unreadable"):
    file: str
    error: str


@dataclass(frozen=True)
class ChatFilledIn(Kind, code="chat-filled-in"):
    """GenAI changes a part of the chat before the template sees it."""

    shape: Shape


@dataclass(frozen=True)
class DetokenizerMissing(Kind, code="detokenizer-missing"):
    pass


@dataclass(frozen=True)
class IdsElsewhere(Kind, code="ids-elsewhere"):
    """The model's `file` gives a SentencePiece file's pieces other ids."""

    file: str
    piece: str


@dataclass(frozen=True)
class ReferenceInDoubt(Kind, code="reference-in-doubt"):
    """The class does not follow tokenizer.json, and the export does."""

    spans_stages = True
    tokenizer_class: str


@dataclass(frozen=True)
class BuiltFromGguf(Kind, code="built-from-gguf"):
    release: str
    part: Literal["frame", "ids", "text", "settings"]


@dataclass(frozen=True)
class ExportOfOtherClass(Kind, code="export-of-other-class"):
    exported: str
    compared: str
    exported_is_fast: bool


@dataclass(frozen=True)
class CheckerIsWrong(Kind, code="checker-is-wrong"):
    how: Literal["one_sided", "no_truncation"]
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class StaleExport(Kind, code="stale-export"):
    """`release` is the one that made it, if that is not the installed one; "" if it is too old to say."""

    spans_stages = True
    release: str | None


@dataclass(frozen=True)
class ForeignExport(Kind, code="foreign-export"):
    spans_stages = True
    tokens: int
    shared: int
    tokenizer_class: str


@dataclass(frozen=True)
class StoredSettingIsOld(Kind, code="stored-setting-is-old"):
    spans_stages = True
    name: str


@dataclass(frozen=True)
class ExportNotCompared(Kind, code="export-not-compared"):
    """This converter cannot make the fresh conversion that would tell."""


@dataclass(frozen=True)
class RepairFallsShort(Kind, code="repair-falls-short"):
    spans_stages = True


@dataclass(frozen=True)
class GenaiDiffers(Kind, code="genai-differs"):
    way: Literal["text", "batch", "pair", "chat", "stream"]


@dataclass(frozen=True)
class TemplateConstruct(Kind, code="template-construct"):
    construct: Construct


@dataclass(frozen=True)
class OtherTemplate(Kind, code="other-template"):
    """GenAI does not render with the model's template. `how` is "missing", "named", "remapped" or "simplified"."""

    how: str


@dataclass(frozen=True)
class MendedTemplateHarms(Kind, code="mended-template-harms"):
    """A template that `repair` wrote, and that is in `where`, does harm that the original did not."""

    how: Literal["switched-off", "server"]
    where: str


@dataclass(frozen=True)
class ServerConstruct(Kind, code="server-construct"):
    """Its `gap` continues "The Model Server …"."""

    construct: Construct


@dataclass(frozen=True)
class ServerChangesRequest(Kind, code="server-changes-request"):
    step: str


@dataclass(frozen=True)
class ServerTakesOtherTemplate(Kind, code="server-other-template"):
    where: str


@dataclass(frozen=True)
class ServerLoadsNoTemplate(Kind, code="server-loads-no-template"):
    error: str


@dataclass(frozen=True)
class ServerCannotParse(Kind, code="server-cannot-parse"):
    file: str
    error: str


@dataclass(frozen=True)
class ServerJoinsPair(Kind, code="server-joins-pair"):
    how: Literal["frame", "type-ids", "padding"]


@dataclass(frozen=True)
class ServerDiffers(Kind, code="server-differs"):
    way: Literal["chat", "pair"]


@dataclass(frozen=True)
class OriginalFails(Kind, code="original-fails"):
    failure: Failure


@dataclass(frozen=True)
class OriginalKeepsMarkers(Kind, code="original-keeps-markers"):
    """Its decoder leaves in `markers`, which its own encoding put there."""

    markers: str


@dataclass(frozen=True)
class WrapperStrays(Kind, code="wrapper-strays"):
    """The transformers tokenizer that we build differs from `library`, which the user trains with."""

    library: str
    wrapping: str
