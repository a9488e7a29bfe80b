"""The records that cross the pipe between the server and a worker. Pydantic validates them on arrival."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, get_args

from .titles import title_of
from .verdict import Account, Difference, Verdict, verdict

Stage = Literal[
    "special_tokens", "normalization", "pre_tokenization", "model", "post_processing", "decoding", "conversion"
]
Section = Literal["normalizer", "pre_tokenizer", "model", "post_processor", "decoder"]
Location = Literal["python", "cpp", "usage", "export", "original", "genai", "server", "environment", "unconvertible"]
Evidence = Literal["proven", "inferred"]
FoundIn = Literal["caller", "checker", "ordinary", "crafted"]
Symptom = Literal["mismatch", "exception", "crash", "hang", "conversion_error"]
FixKind = Literal["missing_handler", "wrong_parameters", "merged_steps", "finalization", "operation", "missing_feature"]
Harm = Literal["error", "changed", "resplit"]
Category = Literal["english", "multilingual", "emoji", "whitespace_edge", "code", "numbers", "special_tokens"]
CheckerStep = Literal["loading", "conversion", "strings", "genai", "chat", "padding"]
ReportedFailure = Literal["reproduced", "not_reproduced"]
Ability = Literal["convert", "run graphs", "run GenAI"]
Depth = Literal["quick", "deep"]
Side = Literal["left", "right"]
RuntimeName = Literal["graphs", "genai", "pipeline", "server"]
# What an export must be right in. The server is held to GenAI too, which encodes for it.
Target = Literal["genai", "server"]

GRAPH_FILES = ENCODER_FILE, DECODER_FILE = "openvino_tokenizer.xml", "openvino_detokenizer.xml"
# A folder that has one of these holds a model.
MODEL_GRAPHS = "openvino*_model.xml"
# In the signature of a finding that rests on the caller's error, and on no input.
CALL_FAILS = "call-fails"
# The `loader` of a `Setup` whose export lacks the original's files.
NO_ORIGINAL = "none"
# The locations that a change to the converter can mend.
IN_CONVERTER: tuple[Location, ...] = ("python", "cpp")
# The worst first.
HARMS: tuple[Harm, ...] = get_args(Harm)
STAGE_OF_SECTION: dict[Section, Stage] = {
    "normalizer": "normalization",
    "pre_tokenizer": "pre_tokenization",
    "model": "model",
    "post_processor": "post_processing",
    "decoder": "decoding",
}


class ProbeError(Exception):
    """No diagnosis is possible. The message names the cause and the next step."""


class Unconvertible(ProbeError):
    """A loader's word that this tokenizer can never be a graph. `tokenize` shows its tokens, where it can be run."""

    def __init__(self, type_name: str, why: str, tokenize: Callable[[str], list[str]] | None) -> None:
        super().__init__(why)
        self.type_name, self.tokenize = type_name, tokenize


def _argument(default: Any, meaning: str, is_flag: bool = True) -> Any:
    """An option that callers can give. `is_flag` says that `convert_tokenizer` takes it under the same name."""
    return field(default=default, metadata={"meaning": meaning, "is_flag": is_flag})


@dataclass(frozen=True)
class Options:
    """How both sides are called. None stands for what the installed converter does."""

    add_special_tokens: bool | None = _argument(None, "Add special tokens when encoding.")
    skip_special_tokens: bool | None = _argument(None, "Skip special tokens when decoding.")
    clean_up_tokenization_spaces: bool | None = _argument(None, "Clean up spaces when decoding.")
    truncation: bool | None = _argument(None, "Truncate to the maximum length.")
    use_max_padding: bool | None = _argument(None, "Pad to the maximum length.")
    use_sentencepiece_backend: bool | None = _argument(None, "Convert to the SentencePiece op.")
    with_detokenizer: bool = _argument(True, "Convert and compare the detokenizer too.")
    skip_missing_outputs: bool = _argument(False, "Ignore outputs that only the original has.", is_flag=False)
    max_length: int | None = _argument(None, "The length to truncate or pad to.")
    padding_side: Side | None = _argument(  # noqa: RUF009
        None,
        "By default the original's; left for a generating model's export.",
        is_flag=False,
    )
    truncation_side: Side | None = None
    # Set when graphs are made as an export was, which may have two inputs and yet be given single texts.
    number_of_inputs: int | None = None
    batch: bool = False
    pair: bool = False
    chat: bool = False
    # Who runs the graphs.
    runtime: RuntimeName = "graphs"
    # Ids are decoded one at a time, as generation prints them.
    streams: bool = False
    # As in the checker, only the original is asked to truncate.
    untruncated: bool = False
    # A generating pipeline is given ATTENTION_BACKEND="SDPA".
    other_back_end: bool = False
    # The graphs are saved as `convert_tokenizer -o` saves them.
    compress_to_fp16: bool = False
    # As in the checker, only the original is told whether to add or skip special tokens.
    one_sided: bool = False

    def on(self, runtime: RuntimeName) -> Options:
        """The same call, made plainly in another runtime."""
        return replace(self, runtime=runtime, streams=False, untruncated=False, other_back_end=False)

    def changes_from(self, plain: Options) -> dict[str, bool | int | str]:
        """As a finding's `options` spell them.

        >>> Options(runtime="genai", chat=True).changes_from(Options())
        {'genai': 'chat'}
        """
        changes = {name: value for name, value in vars(self).items() if value not in (None, getattr(plain, name))}
        if changes.get("runtime") != "genai":
            return changes
        way = next((way for way, field in _WAYS_THROUGH_GENAI.items() if changes.pop(field, False)), "text")
        del changes["runtime"]
        return changes | {"genai": way}

    def changed(self, changes: Mapping[str, Any]) -> Options:
        """The reverse of `changes_from`."""
        fields = dict(changes)
        if way := fields.pop("genai", None):
            fields["runtime"] = "genai"
            if way != "text":
                fields[_WAYS_THROUGH_GENAI[way]] = True
        return replace(self, **fields)


# The option behind each value of `genai` in a finding's options. With none of them it is "text".
_WAYS_THROUGH_GENAI = {"chat": "chat", "stream": "streams", "untruncated": "untruncated"}
OPTION_ARGUMENTS = tuple(option for option in fields(Options) if option.metadata)
CONVERTER_FLAGS = tuple(option.name for option in OPTION_ARGUMENTS if option.metadata["is_flag"])


@dataclass(frozen=True)
class Setup:
    """What a worker loads: a module in `loaders`, its arguments, and the files whose change makes it stale."""

    loader: str
    arguments: dict[str, Any]
    watched: tuple[str, ...] = ()
    options: Options = Options()
    # A tokenizer's graph, which may be missing from its folder, or a GGUF file.
    exported: str | None = None
    runtime: Target = "genai"

    @property
    def is_gguf(self) -> bool:
        return (self.exported or "").lower().endswith(".gguf")


@dataclass(frozen=True)
class CheckerLog:
    """What `openvino_tokenizers check` said had failed."""

    steps: tuple[CheckerStep, ...] = ()
    # The names of the failing cases of its padding step, such as "batch/max_length=32".
    cases: tuple[str, ...] = ()
    # The failing inputs, or as much of each as it printed.
    inputs: tuple[str, ...] = ()
    # How many of its strings failed, and of how many.
    failed_strings: tuple[int, int] | None = None
    # Whether it ran to its end and found nothing.
    passed: bool = False


@dataclass(frozen=True)
class Plan:
    """Which inputs to try. With none of the caller's, and no failure to reproduce, it asks for a search."""

    texts: list[str] | None = None
    categories: tuple[Category, ...] = ()
    failure_types: tuple[str, ...] = ()
    depth: Depth = "quick"
    # Passages by the name of their group, such as "Thai" or "HTML".
    real_text: dict[str, list[str]] = field(default_factory=dict)
    # The languages that only `deep` tries.
    rarer_text: dict[str, list[str]] = field(default_factory=dict)
    # Another seed gives other made-up inputs.
    seed: int = 0
    ids: tuple[tuple[int, ...], ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    checker: CheckerLog | None = None
    # Each is a request, as JSON.
    chats: tuple[str, ...] = ()
    # What the caller's own program printed.
    error: str | None = None

    @property
    def has_inputs(self) -> bool:
        return bool(self.texts is not None or self.ids or self.pairs or self.chats)

    @property
    def reports_a_failure(self) -> bool:
        return bool(self.checker or self.failure_types)


@dataclass(frozen=True)
class Source:
    """A place in the converter's repository."""

    file: str
    symbol: str
    line: int | None = None


@dataclass
class Characters:
    """The code points that one cause affects."""

    count: int
    ranges: list[str]
    categories: dict[str, int]


@dataclass
class GroupImpact:
    """One kind of real text, such as "Thai" or "HTML"."""

    name: str
    failed: int
    total: int
    # What it does to most of those that fail.
    harm: Harm | None = None


@dataclass
class Impact:
    """How much a fault matters."""

    reach: Literal["ordinary", "crafted"]
    harm: Harm
    groups: list[GroupImpact] = field(default_factory=list)
    example: str | None = None


@dataclass(frozen=True)
class Note:
    """A remark that blames nobody. A grave one changes what the verdict means, or must be acted on."""

    level: Literal["grave", "info"]
    text: str

    @classmethod
    def grave(cls, text: str) -> Note:
        return cls("grave", text)

    @classmethod
    def info(cls, text: str) -> Note:
        return cls("info", text)

    @property
    def is_grave(self) -> bool:
        return self.level == "grave"


@dataclass(frozen=True)
class ShownSides:
    """Two values around their first difference, in printable pieces: a list's items, or a text's characters."""

    expected: list[str]
    actual: list[str]
    are_items: bool
    # Whether what comes before these pieces is left out.
    starts_late: bool = False


def _only_for_display() -> Any:
    """It crosses the pipe. Pydantic reads the metadata, and leaves it out of every reply, file and schema."""
    return field(default=None, compare=False, repr=False, metadata={"exclude": True})


@dataclass(frozen=True)
class Finding:
    """One cause of a difference."""

    stage: Stage
    location: Location
    evidence: Evidence
    why: str
    texts: list[str] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    options: dict[str, bool | int | str] = field(default_factory=dict)
    hf_type: str | None = None
    ov_op: str | None = None
    expected: str = ""
    actual: str = ""
    source: Source | None = None
    related_sources: list[Source] = field(default_factory=list)
    cause: str = ""
    symptom: Symptom = "mismatch"
    failure_types: list[str] = field(default_factory=list)
    fix_kind: FixKind | None = None
    known_as: Literal["regex_dialect", "unicode_version_skew", "doubtful_reference"] | None = None
    unsupported_type: bool = False
    found_in: FoundIn | None = None
    count: int = 0
    passing_text: str | None = None
    characters: Characters | None = None
    workaround: str | None = None
    traceback: str | None = None
    reproducer: str | None = None
    signature: str = ""
    impact: Impact | None = None
    # Whether an experiment singled out `source`, or it is the likeliest place.
    source_evidence: Evidence | None = None
    # The experiment behind `proven`.
    proof: str | None = None
    # Whether `repair` has something to try.
    repairable: bool = False
    # For a chat: the smallest piece of the template that shows it, with its line; and a tiny template that does too.
    template: str | None = None
    template_example: str | None = None
    # The bug in one plain line.
    title: str = ""
    # `expected` and `actual` in pieces, if both are lists or texts. A finding from a file has none.
    sides: ShownSides | None = _only_for_display()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not self.title:
            object.__setattr__(self, "title", title_of(self.signature, self.stage, self.hf_type, self.ov_op))

    @property
    def is_of_a_chat(self) -> bool:
        return Options().changed(self.options).chat

    @property
    def is_arguable(self) -> bool:
        """Whether neither side is plainly wrong: they break a tie, read a table or know Unicode differently."""
        return not {"arguable", "tie", "unicode-version"}.isdisjoint(self.signature.split(":"))

    @property
    def needs_a_pipeline(self) -> bool:
        return Options().changed(self.options).runtime == "pipeline"

    @property
    def is_of_a_program(self) -> bool:
        return CALL_FAILS in self.signature.split(":")

    def as_difference(self) -> Difference:
        if self.location == "original" and self.symptom != "mismatch":
            return Difference(self.cause, self.count, "void")
        return Difference(self.cause, self.count, "doubt" if self.known_as == "doubtful_reference" else "fault")


def verdict_without_a_search(findings: list[Finding], gap: str) -> Verdict:
    """For when nothing could be compared, and `gap` says why."""
    return verdict(Account(differences=[each.as_difference() for each in findings], gaps=[gap]), required=())


def make_finding(stage: Stage, location: Location, why: str, proof: str | None, **facts: Any) -> Finding:
    """The one place where a finding is built. It is `proven` only if `proof` names the experiment that showed it."""
    return Finding(stage, location, "proven" if proof else "inferred", why, proof=proof, **facts)


@dataclass
class Check:
    """One group of inputs: how many ran and failed, and why any did not run."""

    name: str
    inputs: int = 0
    failures: int = 0
    not_run: str | None = None
    # They differed once, and not when run again.
    unconfirmed: int = 0
    out_of_time: bool = False


@dataclass
class Packages:
    """What an interpreter has, read without importing any of it."""

    python: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    # The command that installs there, without its requirements.
    installer: list[str] = field(default_factory=list)


@dataclass
class Installation:
    """What an interpreter has. `blockers` are the problems that rule out any diagnosis."""

    versions: dict[str, str] = field(default_factory=dict)
    converter_path: str | None = None
    checkout: str | None = None
    # The extension library that was loaded.
    library: str | None = None
    blockers: list[str] = field(default_factory=list)
    limitations: list[str] = field(default_factory=list)
    # Only `environment.abilities` tries these.
    can: list[Ability] = field(default_factory=list)


@dataclass
class Loading:
    """How the original was loaded, and the conversion path that follows."""

    tokenizer_class: str
    chosen_by: str
    backend: str
    files: list[str]
    reference: str
    conversion_path: str | None = None


@dataclass
class StepMapping:
    """What the converter made of one step of `tokenizer.json`."""

    section: Section
    hf_type: str
    # "untested": a decoder with no handler, and no detokenizer to show whether it is emulated.
    status: Literal["mapped", "emulated", "unsupported", "dropped", "untested"]
    ov_steps: list[str] = field(default_factory=list)
    finalize: list[str] = field(default_factory=list)
    handler: Source | None = None


@dataclass(frozen=True)
class Case:
    """Ids to decode, or texts: a batch, a pair or a chat's JSON if the options say so, and otherwise one call each."""

    texts: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()


@dataclass
class CalledWith:
    """Inputs that were called with options other than the caller's."""

    options: dict[str, bool | int | str]
    cases: list[Case]


@dataclass
class Replay:
    """The inputs behind a report: those that passed, and those that failed, by cause."""

    passed: list[str] = field(default_factory=list)
    passed_ways: list[CalledWith] = field(default_factory=list)
    failed: dict[str, list[Case]] = field(default_factory=dict)

    def agreeing(self) -> list[CalledWith]:
        return [CalledWith({}, [Case((text,)) for text in self.passed]), *self.passed_ways]


@dataclass
class OpCase:
    """One C++ op with an input that it gets wrong. `inputs` and `expected` are Python literals."""

    ov_op: str
    attributes: dict[str, Any]
    inputs: str
    fed: list[int]
    arity: int
    reader: str
    expected: str
    # For a missing feature: the setting that the op has no attribute for, and what it gives without one.
    lacks: str | None = None
    gives: str = ""


@dataclass
class Diagnosis:
    """The result of the search and its experiments."""

    options: Options
    verdict: Verdict
    findings: list[Finding] = field(default_factory=list)
    other_findings: list[Finding] = field(default_factory=list)
    checked: list[Check] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    mapping: list[StepMapping] = field(default_factory=list)
    loading: Loading | None = None
    # How many inputs failed for each combination of causes.
    failures: list[tuple[list[str], int]] = field(default_factory=list)
    normalizer_differences: int = 0
    # What the description opens with.
    first_lines: list[Note] = field(default_factory=list)
    # How many inputs the verdict rests on, and whether all of the real text ran.
    compared: int = 0
    real_text_ran: bool = False
    reported_failure: ReportedFailure | None = None
    # Why a reported failure was not seen.
    not_reproduced_because: str | None = None
    replay: Replay = field(default_factory=Replay)


@dataclass
class NormalizerMismatch:
    """One text that two normalizers treat differently."""

    text: str
    expected: str
    actual: str
    changes_output: bool | None = None
    sides: ShownSides | None = _only_for_display()  # noqa: RUF009


@dataclass
class NormalizerCheck:
    """One normalizer step, or the whole chain, against the real ops."""

    hf_type: str
    ov_ops: list[str] = field(default_factory=list)
    failures: int = 0
    mismatches: list[NormalizerMismatch] = field(default_factory=list)
    not_run: str | None = None


@dataclass
class Normalization:
    """The result of comparing normalizers."""

    inputs: int
    mapping: list[StepMapping]
    steps: list[NormalizerCheck]
    chain: NormalizerCheck


@dataclass
class Maps:
    """The installed converter's handlers and, with a model, what they made of it."""

    maps: dict[str, dict[str, Source]]
    model_types: dict[str, Source]
    mapping: list[StepMapping] = field(default_factory=list)
    unsupported_types: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


@dataclass
class StageValues:
    """Both sides after one stage. A side is None where it has no value to show."""

    stage: Stage
    original: list[str] | None
    converted: list[str] | None
    first_difference: int | None = None


@dataclass
class Tracing:
    """One text through both sides."""

    stages: list[StageValues]
    findings: list[Finding]
    # Whether both sides gave a result to compare.
    was_compared: bool
    notes: list[Note] = field(default_factory=list)
