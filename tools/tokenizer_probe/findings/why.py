"""Says why a fault happens. There is one wording for each kind."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import singledispatch

from .. import converter
from ..blame import kinds
from ..blame.fault import Doubt, Fault
from ..original import Original
from ..original.stages import HfStep
from ..support.wording import clip, code_point_ranges, quote, show, visible
from .values import both_values, happened, op_text, plain, step_text

_EXAMPLE = "Tea, 25 cups/day-ish; чай茶"
_RULES = {
    "tie": "It is a tie: both splits have the same total score, and the op picks the other one.",
    "fuse_unk": "The op does not join neighbouring unknown tokens as fuse_unk says.",
    "entry_without_merge": "The op takes an entry that no merge makes as one token, wherever the text spells it.",
    "unknown_character": "The word has a character that is not in the vocabulary.",
    "empty_match": "The pattern can match the empty string here.",
    "pattern_size": "The pattern is valid, but too large for the op's PCRE2, so it silently never matches.",
    "combining_marks": "The results are the same letters, with their marks ordered or composed otherwise.",
}
_TROUBLES = {
    "unescaped": " The String pattern is a literal, but reached the op unescaped.",
    "regex_dialect": " This is a regex dialect difference: Oniguruma's pattern was copied to PCRE2 untranslated.",
    "invalid_pattern": " The pattern is not valid in PCRE2, so it never matches.",
}
_DOUBTS = {
    "no_meaning": "The layer is a guess: {subject} could not be checked, as {detail}.",
    "arguable": "Only the op can close the gap, but it is not plainly wrong: {detail}.",
    "unicode_version": (
        "This is Unicode-version skew: {subject} was added or changed after the tables of one side were made, and an "
        "old character of its category passes. Neither side is wrong by its own tables."
    ),
    "later_op_failed": "It was a later op that failed, so there may be another cause.",
    "fed_a_failure": "A later op then failed on this output.",
    "op_also_deviates": "An op also departs from its parameters, but mending that op is not enough.",
    "no_step": "No one step explains it, so the cause is a guess.",
    "not_afresh": "It failed during the search, but not again on a freshly compiled graph.",
    "no_time": "There was no time to confirm it on a freshly compiled graph.",
    "export_differs": "This is the fault of a fresh conversion. The export is wrong here too, in another way.",
    "flag_guessed": (
        "The log does not show the checker's flags: this one is a guess, because it makes as many strings fail. If the "
        "checker was not given it, its failure has another cause."
    ),
}
PROOFS = {
    "op_against_meaning": "The op was run on this input, and did not return what its parameters ask for.",
    "meanings_against_original": "The sides still differ when every op does exactly as its parameters ask.",
    "setting_added": "The sides agree when the op is simulated with this setting added.",
    "fresh_graph": "The same input gave another result on a freshly compiled graph.",
    "changed_tokenizer": "The error goes when the tokenizer is changed in this one respect.",
    "no_path": "The converter entered none of its conversion paths.",
    "fresh_conversion": "A fresh conversion, made and called in the same way, does not have this difference.",
    "earlier_library": "The same graph agreed on this input with the library from before the edit.",
    "matched_call": "The difference goes when the two sides are called alike.",
    "direct_call": "It was tried again with nothing in between.",
    "our_runtime": "The same files give the right result in our own runtime.",
    "uncompressed": "The same graph, saved without compression, does not have this difference.",
    "round_trip": "The graph decodes the ids to the text that they came from, and the original does not.",
    "parameters_read": "The op fails on this input, and its parameters ask for something that cannot be done.",
    "inputs_listed": "The converter was asked for two inputs, and the graph that it returned has one.",
    "outputs_listed": "The graph was run, and has no output of this name.",
    "file_as_it_stands": "The export agrees with tokenizer.json, when that is loaded without the model's class.",
    "stop_id_added": "GenAI stops on this id once it is added to the generation config, and not before.",
    "file_left_out": "GenAI gets past this when it is not given the file.",
    "other_back_end": "The same pipeline, on its other back end, feeds the model the right ids.",
    "file_parsed": "The parser refuses this file, and not a sound one.",
    "part_left_out": "The sides agree once this part of the chat is left out.",
    "vocabularies_read": "Both files were read, and give this piece different ids.",
    "template_given": "GenAI gives another result when it is handed the model's template.",
    "template_reduced": "The template was cut down for as long as GenAI and transformers still differed on it.",
    "template_upgraded": "The template renders once the lines that repair added are brought up to date.",
    "request_prepared": "transformers gives another prompt for the request as the server passes it on.",
    "server_given_template": "The server's Jinja gives another result when it is handed the model's template.",
    "server_construct_rewritten": "The server's Jinja agrees once this is written in another way that means the same.",
    "pair_joined": "The original's ids for the two texts, joined in the server's way, are not its ids for the pair.",
    "word_changed": "GenAI renders the chat rightly when one word of the message is changed.",
    "construct_rewritten": "GenAI's result changes when only this piece is written in another way that means the same.",
}


@dataclass(frozen=True)
class _Facts:
    fault: Fault
    original: Original
    expected: str
    actual: str

    @property
    def op(self) -> str:
        site = self.fault.site
        return op_text((site.op.type, site.parameters)) if site.op else "the graph"

    @property
    def op_type(self) -> str:
        return self.fault.site.op.type if self.fault.site.op else "the op"

    @property
    def decodes(self) -> str:
        return f"The original decodes to {self.expected}, and the graph to {self.actual}."


def why(original: Original, fault: Fault) -> str:
    facts = _Facts(fault, original, *both_values(original, fault))
    return " ".join([_say(fault.kind, facts), *map(_doubt, fault.doubts)])


def _doubt(doubt: Doubt) -> str:
    subject = f"U+{ord(doubt.subject):04X}" if doubt.reason == "unicode_version" else doubt.subject or "an op"
    return _DOUBTS[doubt.reason].format(subject=subject, detail=doubt.detail)


@singledispatch
def _say(kind: kinds.Kind, facts: _Facts) -> str:
    raise NotImplementedError(type(kind).__name__)


@_say.register
def _(kind: kinds.OpDeviates, facts: _Facts) -> str:
    said = f"Given {show(plain(kind.given))}, {facts.op} should return {facts.expected} but returned {facts.actual}."
    if kind.rule in _RULES:
        return f"{said} {_RULES[kind.rule]}"
    if isinstance(value := kind.run.op.attributes.get(kind.rule or ""), bool):
        return f"{said} It acts as if {kind.rule} were {show(not value)}."
    return said


@_say.register
def _(kind: kinds.OpFails, facts: _Facts) -> str:
    asked = f" Its parameters ask for {facts.expected}." if facts.fault.proof else ""
    return f"Given {show(plain(kind.given))}, {facts.op} {facts.actual}.{asked}"


@_say.register
def _(kind: kinds.StrayOffsets, facts: _Facts) -> str:
    then = f" The graph then {happened(kind.then)}" if kind.then else ""
    return (
        f"Given {show(plain(kind.given))}, {facts.op} should return {facts.expected} but returned {facts.actual}. "
        f"Its pieces overlap or lie outside the text, which can damage memory.{then}"
    )


@_say.register
def _(kind: kinds.MaskUnwritten, facts: _Facts) -> str:
    return (
        f"{facts.op} does not hand on the mask that marks added tokens. {kind.reader} reads whatever is there and "
        f"gives {facts.actual}; with the right mask it gives {facts.expected}."
    )


@_say.register
def _(kind: kinds.KeepsState, facts: _Facts) -> str:
    return (
        f"A freshly compiled graph gives {facts.expected}, and after earlier input it gives {facts.actual}: "
        f"{facts.op_type} keeps state."
    )


@_say.register
def _(kind: kinds.GraphFails, facts: _Facts) -> str:
    return f"The graph {facts.actual}. Its ops were then run one more at a time, and none failed, so none can be named."


@_say.register
def _(kind: kinds.OpCannotExpress, facts: _Facts) -> str:
    lacks = {
        "ignore_merges": "The original takes a word that is in the vocabulary as one token, without merging. "
        "The op always merges, so each entry that its own merges do not rebuild is split.",
        "max_input_chars_per_word": "The original limits a word by its characters and the op by its bytes, so long "
        "words in non-Latin scripts become the unknown token. Another limit only moves the fault.",
    }
    cpp, *python = facts.fault.site.places
    passes = f", and {python[0].symbol} in {python[0].file} must pass it" if python else ""
    return (
        f"tokenizer.json has {kind.setting}={show(kind.value)}. {lacks[kind.setting]} No value of {facts.op_type}'s "
        f"parameters is right: {cpp.file} and its header need a new attribute{passes}."
    )


@_say.register
def _(kind: kinds.UnusableParameters, facts: _Facts) -> str:
    graph = f"The graph {happened(kind.failure)}. " if kind.failure else ""
    return f"{graph}{facts.op} cannot work as it was built: {kind.reason}."


@_say.register
def _(kind: kinds.SettingIgnored, facts: _Facts) -> str:
    return (
        f"tokenizer.json has {step_text(kind.step)}, which gives {facts.expected}. The converter's steps give "
        f"{facts.actual}: they act as if {kind.setting} were {show(kind.acts_as)}."
    )


@_say.register
def _(kind: kinds.WrongSteps, facts: _Facts) -> str:
    step = step_text(kind.step)
    if kind.step.section == "decoder":
        return f"{facts.decodes} They agree without the decoder {step}, for which the converter asks for {facts.op}."
    asks = f"asks for {facts.op}, and gets" if facts.fault.site.op else "makes no op for it, and keeps"
    said = f"tokenizer.json has {step}, which turns {show(_only(kind.given))} into {facts.expected}. "
    said += f"The converter {asks} {facts.actual}."
    if kind.acts_as and not (facts.fault.site.parameters.get("case_fold") and kind.acts_as[0] == "lowercase"):
        said += f" The graph acts as if {kind.acts_as[0]} were {show(kind.acts_as[1])}."
    if facts.fault.site.parameters.get("case_fold"):
        said += " Case folding is not the same as lower-casing."
    if kind.lost:
        said += f" The converter's step holds another {' and '.join(kind.lost)} than its op was given."
    return said + _TROUBLES.get(kind.trouble or "", "")


def _only(pieces: list[object]) -> object:
    return pieces[0] if len(pieces) == 1 else pieces


def _arranged(steps: tuple[HfStep, ...], became: tuple[kinds.OpSummary, ...], facts: _Facts) -> str:
    written = " then ".join(map(step_text, steps)) or "no step here"
    built = " then ".join(map(op_text, became)) or "no op for it"
    said = f"tokenizer.json has {written}, which gives {facts.expected}."
    return f"{said} The graph has {built}, which gives {facts.actual}."


@_say.register
def _(kind: kinds.PassChangedResult, facts: _Facts) -> str:
    done = f"The parser's steps were {kind.action} by {facts.fault.site.places[0].symbol}."
    return f"{_arranged(kind.steps, kind.became, facts)} {done}"


@_say.register
def _(kind: kinds.StepsMisplaced, facts: _Facts) -> str:
    where = "Each handler is right alone; the fault is in which steps were kept, or in their order."
    return f"{_arranged(kind.steps, kind.became, facts)} {where}"


@_say.register
def _(kind: kinds.AddedTokensNotSplit, facts: _Facts) -> str:
    return f"The original splits out added tokens as {facts.expected}. The graph has no op that looks for them."


@_say.register
def _(kind: kinds.AddedTokenMisread, facts: _Facts) -> str:
    flags = ", ".join(f"{flag}=true" for flag in kind.flags) or "no flag set"
    token = f"; {quote(kind.token)} has {flags}" if kind.token else ""
    said = f"The original splits out added tokens as {facts.expected}{token}. "
    said += f"The pattern of {facts.op_type}, searched in the raw text, asks for {facts.actual}."
    if kind.wrong_flags:
        said += f" The step holds the opposite value of {' and '.join(kind.wrong_flags)}."
    if kind.step_knew:
        said += f" The step holds the token correctly, yet built {show(facts.fault.site.parameters.get('pattern'))}."
    return said


@_say.register
def _(kind: kinds.WrongVocabulary, facts: _Facts) -> str:
    noun, held = "added token" if kind.is_added else "token", quote(kind.held) if kind.held else "nothing"
    return (
        f"The original's model gives {facts.expected}, and the op's parameters ask for {facts.actual}. Id {kind.index} "
        f"is the {noun} {quote(kind.token)}, but the op's vocabulary has {held} there."
    )


@_say.register
def _(kind: kinds.WrongModelSettings, facts: _Facts) -> str:
    said = (
        f"For the word {quote(kind.word)} the original's model gives {facts.expected}, and the op's parameters ask "
        f"for {facts.actual}."
    )
    if kind.settings:
        return f"{said} tokenizer.json has {show(kind.settings)}; the op received {show(facts.fault.site.parameters)}."
    return f"{said} Its settings arrived intact, so its vocabulary, merges or scores were changed on the way."


@_say.register
def _(kind: kinds.WrongOverall, facts: _Facts) -> str:
    signs = {
        "op_changes_text": f"{facts.op} changes the text.",
        "added_token": "The text holds an added token.",
        "frame": "Only the tokens put around the text differ.",
        "tokens": "The tokens of the text itself differ.",
    }
    return f"The original gives {facts.expected}, and the graph {facts.actual}. {signs[kind.sign]}"


@_say.register
def _(kind: kinds.WrongPostProcessing, facts: _Facts) -> str:
    ops = f"{facts.op_type} did as it was told" if facts.fault.site.op else "Only standard ops take part"
    return (
        f"From the same tokens the original makes {kind.output} {facts.expected}, and the graph {facts.actual}. "
        f"{ops}, so Python builds the {kind.part} wrongly."
    )


@_say.register
def _(kind: kinds.MissingOutput, facts: _Facts) -> str:
    return f"The original returns {kind.name}, and the graph has no such output."


@_say.register
def _(kind: kinds.NoHandler, facts: _Facts) -> str:
    step = kind.step
    lacks = (
        "tokenization_model() has no branch"
        if step.section == "model"
        else f"{converter.map_name(step.section)} has no handler"
    )
    said = f"{lacks} for {step_text(step)}"
    if not kind.breakdown:
        return f"{said}, so it is skipped silently: {facts.expected} became {facts.actual}."
    if step.section == "decoder":
        return f"{said}, so inside a Sequence it is skipped silently, and conversion then fails: {facts.actual}"
    return f"{said}, so conversion fails.{_by_example(facts.original, step)}"


def _by_example(original: Original, step: HfStep) -> str:
    """What a new handler has to do, as the original shows it."""
    if step.section == "pre_tokenizer" and original.stages:
        words = [word for word, _ in original.stages.advance([(_EXAMPLE, False)], [step])]
        return f" The original splits {quote(_EXAMPLE)} into {', '.join(map(quote, words))}."
    if step.section != "normalizer":
        return ""
    changed: dict[str, list[int]] = defaultdict(list)
    for point in (*range(0xD800), *range(0xE000, 0x10000)):
        if (result := step.component.normalize_str(chr(point))) != chr(point):
            changed[result].append(point)
    if len(changed) > 4:
        return f" The original turns {quote(_EXAMPLE)} into {quote(step.component.normalize_str(_EXAMPLE))}."
    rules = [f"{clip(' '.join(code_point_ranges(points)), 160)} into {quote(into)}" for into, points in changed.items()]
    return f" Of the characters up to U+FFFF, the original turns {'; '.join(rules)}." if rules else ""


@_say.register
def _(kind: kinds.StepDropped, facts: _Facts) -> str:
    return (
        f"{clip(step_text(kind.step), 160)} has a handler, but was never converted. The original gives "
        f"{facts.expected}, and the graph {facts.actual}."
    )


@_say.register
def _(kind: kinds.WrongSkipping, facts: _Facts) -> str:
    token = quote(kind.token)
    hows = {
        "skipped_by_graph": f"The op is told to skip {token}, which the original keeps.",
        "kept_by_graph": f"The original skips {token}; the op is not told to.",
        "absent": f"The op's vocabulary ends before {token}.",
    }
    return f"{facts.decodes} {hows[kind.how]}"


@_say.register
def _(kind: kinds.WrongDecoding, facts: _Facts) -> str:
    hows = {
        "not_joined": "No op joins the tokens into one string.",
        "no_decoder": "With no decoder the original joins the tokens with spaces; the graph does not do the same.",
        "extra_op": f"They agree without {facts.op}.",
        "removes_too_much": f"{facts.op} removes characters that the original keeps.",
        "clean_up": f"They agree until clean_up_tokenization_spaces, for which the converter asks for {facts.op}.",
        "no_clean_up": "The original applies clean_up_tokenization_spaces, and the graph does not.",
        "whole": "Each op did as its parameters ask.",
    }
    return f"{facts.decodes} {hows[kind.how]}"


@_say.register
def _(kind: kinds.WrongEmulation, facts: _Facts) -> str:
    aim = f" to imitate the {kind.step.type} decoder, which has no handler" if kind.step else ""
    return f"{facts.decodes} The converter stores the tokens {show(kind.tokens)} as {show(kind.rewritten)}{aim}."


@_say.register
def _(kind: kinds.ClassChangesText, facts: _Facts) -> str:
    return (
        f"{facts.decodes} The graph matches the backend's decoder, but the class {kind.name} changes the text after it."
    )


@_say.register
def _(kind: kinds.ClassRefused, facts: _Facts) -> str:
    if kind.encoding:
        return (
            f"The class {kind.name} is a tiktoken tokenizer, but is_tiktoken_model does not look for its encoding in "
            f"the attribute {kind.encoding}, so the converter has no path for it."
        )
    return (
        f"The converter has no path for the class {kind.name}: it is not a fast, SentencePiece or tiktoken tokenizer."
    )


@_say.register
def _(kind: kinds.ConversionFails, facts: _Facts) -> str:
    breakdown, refusal = kind.breakdown, kind.refusal
    if refusal and refusal.has_wrong_inputs:
        said = (
            f"{refusal.op_type} takes its text first, as i32 offsets and then u8 bytes, but Python gave it "
            f"{', '.join(refusal.input_types[:6])}: an input was dropped or added on the way."
        )
    elif refusal:
        said = f"{refusal.op_type} refused what Python gave it, {show(refusal.attributes)}: {breakdown.message}"
    elif breakdown.frames:
        said = f"The converter's Python raised {breakdown.underlying or breakdown.message}"
    else:
        said = breakdown.message
    given = f" The step had been made with {visible(breakdown.bad_field)}." if breakdown.bad_field else ""
    return f"{said.rstrip('.')}.{given} {_remedy_text(kind.remedy)}"


@_say.register
def _(kind: kinds.SecondInputMissing, facts: _Facts) -> str:
    return kind.breakdown.message


def _remedy_text(remedy: kinds.Change | None) -> str:
    if remedy is None:
        return "No change to the tokenizer that was tried makes this error go, so the cause is a guess."
    if remedy.step is None:
        return "This tokenizer has no added tokens, and with one it converts."
    if remedy.setting:
        value = show(remedy.step.config[remedy.setting])
        return f"The error goes without the {remedy.step.type} model's {remedy.setting}={value}."
    return f"The error goes without {clip(step_text(remedy.step), 200)}."


@_say.register
def _(kind: kinds.SavedCompressed, facts: _Facts) -> str:
    return (
        "convert_tokenizer saves with save_model's default, compress_to_fp16=True, which rounds the model's scores to "
        f"16 bits. Close scores then change places: the original gives {facts.expected}, and the saved graph "
        f"{facts.actual}. Exporting again in the same way changes nothing."
    )


@_say.register
def _(kind: kinds.CommandDiffers, facts: _Facts) -> str:
    return (
        f"The original gives {facts.expected}, and so does a conversion in Python. The graph that `convert_tokenizer "
        f"-o` saves gives {facts.actual}."
    )


@_say.register
def _(kind: kinds.SavedGraphChanges, facts: _Facts) -> str:
    return (
        f"A graph that was saved before the edit gave {facts.expected}, and with this library gives {facts.actual}. "
        "An attribute must keep its meaning, and a new one needs a default that does what the op did without it."
    )


@_say.register
def _(kind: kinds.InterfaceChanged, facts: _Facts) -> str:
    return f"The graphs' interface changed: {kind.part} was {facts.fault.expected}, and is now {facts.fault.actual}."


@_say.register
def _(kind: kinds.Slower, facts: _Facts) -> str:
    return (
        f"On a long run of {kind.long_input} the graph took {facts.fault.expected}, and now takes "
        f"{facts.fault.actual}. Look for a pattern that scans ahead or back over the whole text."
    )


@_say.register
def _(kind: kinds.Unexplained, facts: _Facts) -> str:
    return f"The sides give different {kind.output}, but no experiment could name the step, so the cause is a guess."


@_say.register
def _(kind: kinds.FlagDiffers, facts: _Facts) -> str:
    if kind.for_the_task and kind.name == "add_special_tokens" and kind.exported:
        return (
            "The export adds special tokens, and the Model Server's /rerank puts its own round the pair, so the model "
            f"would get them twice. The server needs {facts.expected}, and the graph gives {facts.actual}."
        )
    if kind.for_the_task and kind.name == "add_special_tokens":
        return (
            "The export adds no special tokens, and its model was trained with them: the original gives "
            f"{facts.expected}, and the graph {facts.actual}."
        )
    if kind.for_the_task:
        return (
            "The export pads on the right, but its model generates and needs padding_side=left: in a batch, GenAI "
            "would continue the shorter prompts from their padding."
        )
    return (
        f"The export was made with {kind.name}={show(kind.exported)}, but the original is called with {kind.name}="
        f"{show(kind.expected)}."
    )


@_say.register
def _(kind: kinds.FlagsWithoutMatch, facts: _Facts) -> str:
    return f"The export was made with {show(kind.flags)}, for which the original has no setting. It may also be stale."


@_say.register
def _(kind: kinds.ExportTakesNoPairs, facts: _Facts) -> str:
    return (
        "The export was made with number_of_inputs=1, so it has no input for the second text of a pair. GenAI adds "
        f"the second input itself, {'and then agrees' if kind.genai_agrees else 'but does not agree either'}."
    )


@_say.register
def _(kind: kinds.StopIdMissing, facts: _Facts) -> str:
    source = "generation_config.json stops" if kind.has_file else "with no generation_config.json, GenAI stops"
    return (
        f"The chat template ends the assistant's turn with {quote(kind.token)}, id {kind.index}, but {source} on "
        f"{show(kind.stops) if kind.stops else 'nothing'}. Generation will run on past the answer."
    )


@_say.register
def _(kind: kinds.GenaiCannotLoad, facts: _Facts) -> str:
    what = f"the tokenizer with its {kind.file}" if kind.file else "the tokenizer's graphs"
    made = f", which openvino-tokenizers {kind.made_by} made" if kind.made_by else ""
    return f"GenAI {kind.release} cannot load {what}{made}: {clip(kind.failure.message, 300)}"


@_say.register
def _(kind: kinds.RuntimeDiffers, facts: _Facts) -> str:
    theirs = kind.theirs.versions.get("openvino-tokenizers", "of this environment")
    return (
        f"With openvino-tokenizers {theirs} the export gives {facts.actual}. With {kind.ours} it gives what the "
        f"original does, {facts.expected}."
    )


@_say.register
def _(kind: kinds.PipelineRefuses, facts: _Facts) -> str:
    types = f" The graphs' ids are {kind.element_type}, and it needs i64." if kind.element_type else ""
    return f"{kind.pipeline} raises on any text: {clip(kind.failure.message, 200).rstrip('.')}.{types}"


@_say.register
def _(kind: kinds.PipelineDiffers, facts: _Facts) -> str:
    if kind.way == "stop":
        return f"{kind.pipeline} goes on after the id that ends the assistant's turn, though its stop ids have it."
    if kind.way == "image":
        return f"With an image, the prompt should be {facts.expected}, and {kind.pipeline} gives {facts.actual}."
    does = "streams" if kind.way == "stream" else "feeds the model"
    return (
        f"GenAI's bare Tokenizer agrees with the original, which gives {facts.expected}. But {kind.pipeline} {does} "
        f"{facts.actual}."
    )


@_say.register
def _(kind: kinds.LengthLimit, facts: _Facts) -> str:
    does = f"cuts a text at {kind.cuts_at} ids" if kind.cuts_at else "does not cut a long text"
    takes = f"{kind.needed}" if kind.needed else "any length"
    return f"The pipeline {does}, by the limit in the export's graph, and the model is meant to take {takes}."


@_say.register
def _(kind: kinds.TemplateMissing, facts: _Facts) -> str:
    return (
        f"Generation stops on {quote(kind.token)}, which ends a turn, so the model is meant to chat. But neither the "
        "export nor the original has a chat template, and GenAI raises on every chat."
    )


@_say.register
def _(kind: kinds.FileUnreadable, facts: _Facts) -> str:
    return f"The export's {kind.file} does not parse ({clip(kind.error, 200)}), so a runtime that reads it stops there."


@_say.register
def _(kind: kinds.ChatFilledIn, facts: _Facts) -> str:
    if kind.shape == "empty tools":
        how = "GenAI takes an empty list of tools for none, and the template tells the two apart."
    else:
        how = f"The template does not take {kind.shape}, so GenAI writes them into the chat in a form of its own."
    return f"{how} transformers renders {facts.expected}, and GenAI {facts.actual}."


@_say.register
def _(kind: kinds.DetokenizerMissing, facts: _Facts) -> str:
    return "The model generates, and the folder has no openvino_detokenizer.xml, so GenAI cannot return text."


@_say.register
def _(kind: kinds.IdsElsewhere, facts: _Facts) -> str:
    return (
        f"This SentencePiece file's ids are not the model's. By {kind.file} beside it, {quote(kind.piece)} is "
        f"{facts.expected}, and here it is {facts.actual}. A graph that equals this file feeds the model wrong ids."
    )


@_say.register
def _(kind: kinds.ReferenceInDoubt, facts: _Facts) -> str:
    return (
        f"The reference is in doubt. The export agrees with tokenizer.json ({facts.actual}), but the class "
        f"{kind.tokenizer_class} loads that file otherwise ({facts.expected}). A saved copy of a tokenizer can lose "
        "settings, so the export may well be right."
    )


@_say.register
def _(kind: kinds.BuiltFromGguf, facts: _Facts) -> str:
    parts = {
        "frame": "It does not put the original's special tokens around a text",
        "ids": "It splits text otherwise",
        "text": "It decodes otherwise",
        "settings": "The file names another BOS or EOS id",
    }
    return (
        f"OpenVINO GenAI {kind.release} built this tokenizer from a GGUF file by its own code, so building it again "
        f"changes nothing. {parts[kind.part]}: the original gives {facts.expected}, and GenAI {facts.actual}."
    )


@_say.register
def _(kind: kinds.ExportOfOtherClass, facts: _Facts) -> str:
    return (
        f"The export agrees with {kind.exported}, and is being compared with {kind.compared}. The slow and fast "
        f"classes disagree here: {facts.expected} against {facts.actual}."
    )


@_say.register
def _(kind: kinds.CheckerIsWrong, facts: _Facts) -> str:
    if kind.how == "no_truncation":
        return (
            "The checker is wrong here. It truncates the original to max_length, and asks GenAI to pad to that length "
            "without asking for truncation=True. With truncation on both sides, they agree."
        )
    flags = {"add_special_tokens": "--no-special-tokens", "skip_special_tokens": "--no-skip-special-tokens"}
    return (
        f"The checker is wrong here. It gives {' and '.join(flags[name] for name in kind.flags)} to the original "
        "alone, and converts without it. With the option on both sides, this difference goes."
    )


@_say.register
def _(kind: kinds.StaleExport, facts: _Facts) -> str:
    if kind.release is None:
        return "The export is stale: the tokenizer's files or the converter's code have changed since it was made."
    release = quote(kind.release) if kind.release else "before 2025.0"
    return f"The export is stale: it was made by openvino-tokenizers {release}."


@_say.register
def _(kind: kinds.ForeignExport, facts: _Facts) -> str:
    return (
        f"The export was made from another tokenizer: of its {kind.tokens} tokens, {kind.shared} are this one's at "
        f"the same id. Its recorded class is {quote(kind.tokenizer_class)}."
    )


@_say.register
def _(kind: kinds.StoredSettingIsOld, facts: _Facts) -> str:
    said = f"The export's {kind.name} is not the model's present one, and GenAI uses what the export stores."
    if facts.fault.actual == "":
        said = f"The model has a {kind.name}, and the export's graphs, where GenAI looks first, store none."
    if not facts.fault.proof:
        said += " The model's is in its processor's chat_template.json, which convert_tokenizer does not read."
    return said


@_say.register
def _(kind: kinds.ExportNotCompared, facts: _Facts) -> str:
    return "The export differs, and this converter cannot make a fresh one to compare it with, so it may be stale."


@_say.register
def _(kind: kinds.RepairFallsShort, facts: _Facts) -> str:
    return "This export was made by repair, and its repairs do not cover this input."


@_say.register
def _(kind: kinds.TemplateConstruct, facts: _Facts) -> str:
    if facts.fault.symptom == "exception":
        result = f"GenAI gives no prompt: it {facts.actual.rstrip('.')}."
    else:
        result = f"transformers renders {facts.expected}, and GenAI {facts.actual}."
    return f"The chat template, {template_text(kind)} {result}"


def template_text(kind: kinds.TemplateConstruct | kinds.ServerConstruct) -> str:
    construct, who = kind.construct, "GenAI" if isinstance(kind, kinds.TemplateConstruct) else "The Model Server"
    excerpt = " ".join(construct.excerpt.split()) if construct.excerpt.strip() else construct.excerpt
    return f"line {construct.line}: `{visible(clip(excerpt, 120))}`. {who} {construct.gap}."


@_say.register
def _(kind: kinds.OtherTemplate, facts: _Facts) -> str:
    hows = {
        "missing": "The export has no chat template: the model's is in its processor's chat_template.json.",
        "named": "The model has templates by name. transformers takes `tool_use` for a chat with tools, and GenAI only "
        "ever takes `default`.",
        "remapped": "GenAI knows this template, and replaces it with a simpler one of its own.",
        "simplified": "The export stores a simplified template, which GenAI prefers to the model's.",
    }
    return f"{hows[kind.how]} transformers renders {facts.expected}, and GenAI {facts.actual}."


@_say.register
def _(kind: kinds.MendedTemplateHarms, facts: _Facts) -> str:
    opening = f"An earlier release of repair wrote the chat template in {kind.where}."
    if kind.how == "server":
        return f"{opening} It gives `tojson` arguments that the Model Server's Jinja lacks, so there it {facts.actual}."
    return (
        f'{opening} An end user who types "<User Needle>" and a few other words switches it off: GenAI then feeds the '
        "model the whole chat, system turn included, as raw JSON."
    )


@_say.register
def _(kind: kinds.GenaiDiffers, facts: _Facts) -> str:
    if kind.way == "chat":
        return "openvino_genai renders the chat template differently from transformers. No graph takes part in that."
    if not facts.fault.proof:
        return "It differs through openvino_genai, and the converter makes no graph that could be called directly."
    through = "its TextStreamer" if kind.way == "stream" else "its Tokenizer"
    return f"A fresh conversion agrees when it is called directly. Through openvino_genai, {through} differs."


def _in_the_server(facts: _Facts) -> str:
    if facts.fault.symptom == "exception":
        return f"The server gives no prompt: it {facts.actual.rstrip('.')}."
    return f"transformers renders {facts.expected}, and the server {facts.actual}."


@_say.register
def _(kind: kinds.ServerConstruct, facts: _Facts) -> str:
    return f"The chat template, {template_text(kind)} {_in_the_server(facts)}"


@_say.register
def _(kind: kinds.ServerChangesRequest, facts: _Facts) -> str:
    steps = {
        "other fields": "keeps only a message's role, content, name, tool_calls, tool_call_id and reasoning_content",
        "empty parts": "drops an empty list of tools, calls or parts, and gives a message with no content an empty one",
        "text parts": "joins a message's text parts into one string",
        "text arguments": "parses a call's arguments that come as text",
    }
    return f"Before the template sees a request, the Model Server {steps[kind.step]}. {_in_the_server(facts)}"


@_say.register
def _(kind: kinds.ServerTakesOtherTemplate, facts: _Facts) -> str:
    return f"The Model Server takes the template in {kind.where}, which is not the model's. {_in_the_server(facts)}"


@_say.register
def _(kind: kinds.ServerLoadsNoTemplate, facts: _Facts) -> str:
    return f"The Model Server loads no chat template ({clip(kind.error, 200)}), so it refuses every chat."


@_say.register
def _(kind: kinds.ServerCannotParse, facts: _Facts) -> str:
    losses = {
        "config.json": "the model's length limit and token ids",
        "tokenizer_config.json": "its chat template, and a reranker's special tokens",
    }
    lost = losses.get(kind.file, "the model's pooling")
    return f"The Model Server cannot parse the export's {kind.file} ({clip(kind.error, 200)}), and goes without {lost}."


@_say.register
def _(kind: kinds.ServerJoinsPair, facts: _Facts) -> str:
    hows = {
        "frame": "joins a pair itself: as BOS, query, EOS, SEP, document and EOS, with the ids in the export's "
        "config.json, or as one text if tokenizer_config.json has add_bos_token false",
        "type-ids": "gives every token the type id 0, and the model was trained with another for the document",
        "padding": "ends a document at its first padding token. So it must hold none, and the graphs must pad on the "
        "right, with the id that the settings name",
    }
    values = f"The original gives {facts.expected}, and the server {facts.actual}."
    return f"The Model Server's /rerank {hows[kind.how]}. {values}"


@_say.register
def _(kind: kinds.ServerDiffers, facts: _Facts) -> str:
    if kind.way == "chat":
        return f"The Model Server's Jinja renders the chat template otherwise. {_in_the_server(facts)}"
    return f"For this pair the original gives {facts.expected}, and the Model Server's /rerank {facts.actual}."


@_say.register
def _(kind: kinds.OriginalFails, facts: _Facts) -> str:
    return f"The original tokenizer itself {facts.expected}. There is nothing to compare the graph with on this input."


@_say.register
def _(kind: kinds.OriginalKeepsMarkers, facts: _Facts) -> str:
    return (
        f"{facts.decodes} The original's decoder does not undo its own encoding: it leaves {quote(kind.markers)} in "
        "the text. The graph gives the text back, so it is the decoder in tokenizer.json that needs mending."
    )


@_say.register
def _(kind: kinds.WrapperStrays, facts: _Facts) -> str:
    return (
        f"The transformers tokenizer that we must build in order to convert already differs from {kind.library} here, "
        f"so this is not the converter's doing. {kind.wrapping}"
    )
