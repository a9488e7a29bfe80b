"""Users' baselines hold signatures and other names, so one may be added here but never changed."""

import dataclasses

import pytest

from in_process import session_for
from tiny import save, word_piece
from tokenizer_probe.blame import kinds
from tokenizer_probe.blame.fault import Fault, Site
from tokenizer_probe.blame.signature import signature
from tokenizer_probe.records import Options
from tokenizer_probe.records.runs import PLAIN
from tokenizer_probe.search.runs import interface_of
from tokenizer_probe.search.variants import VARIANTS

CODES = {
    "BuiltFromGguf": "built-from-gguf",
    "DetokenizerMissing": "detokenizer-missing",
    "GenaiCannotLoad": "genai-cannot-load",
    "RuntimeDiffers": "runtime-differs",
    "IdsElsewhere": "ids-elsewhere",
    "ReferenceInDoubt": "reference-in-doubt",
    "StopIdMissing": "stop-id-missing",
    "AddedTokenMisread": "added-token-misread",
    "AddedTokensNotSplit": "added-tokens-not-split",
    "CheckerIsWrong": "checker-is-wrong",
    "ClassChangesText": "class-changes-text",
    "ClassRefused": "class-refused",
    "ConversionFails": "conversion-fails",
    "ExportNotCompared": "export-not-compared",
    "ExportOfOtherClass": "export-of-other-class",
    "ExportTakesNoPairs": "export-takes-no-pairs",
    "FlagDiffers": "flag-differs",
    "FlagsWithoutMatch": "flags-without-match",
    "ForeignExport": "foreign-export",
    "GenaiDiffers": "genai-differs",
    "TemplateConstruct": "template-construct",
    "OtherTemplate": "other-template",
    "GraphFails": "graph-fails",
    "InterfaceChanged": "interface-changed",
    "KeepsState": "keeps-state",
    "MaskUnwritten": "mask-unwritten",
    "MendedTemplateHarms": "mended-template-harms",
    "ChatFilledIn": "chat-filled-in",
    "FileUnreadable": "file-unreadable",
    "LengthLimit": "length-limit",
    "PipelineDiffers": "pipeline-differs",
    "PipelineRefuses": "pipeline-refuses",
    "TemplateMissing": "template-missing",
    "MissingOutput": "missing-output",
    "NoHandler": "no-handler",
    "OpCannotExpress": "op-cannot-express",
    "OpDeviates": "op-deviates",
    "OpFails": "op-fails",
    "OriginalFails": "original-fails",
    "OriginalKeepsMarkers": "original-keeps-markers",
    "PassChangedResult": "pass-changed-result",
    "RepairFallsShort": "repair-falls-short",
    "SavedCompressed": "saved-compressed",
    "SavedGraphChanges": "saved-graph-changes",
    "CommandDiffers": "command-differs",
    "SecondInputMissing": "second-input-missing",
    "ServerCannotParse": "server-cannot-parse",
    "ServerChangesRequest": "server-changes-request",
    "ServerConstruct": "server-construct",
    "ServerDiffers": "server-differs",
    "ServerJoinsPair": "server-joins-pair",
    "ServerLoadsNoTemplate": "server-loads-no-template",
    "ServerTakesOtherTemplate": "server-other-template",
    "SettingIgnored": "setting-ignored",
    "Slower": "slower",
    "StaleExport": "stale-export",
    "StepDropped": "step-dropped",
    "StepsMisplaced": "steps-misplaced",
    "StoredSettingIsOld": "stored-setting-is-old",
    "StrayOffsets": "stray-offsets",
    "Unexplained": "unexplained",
    "UnusableParameters": "unusable-parameters",
    "WrapperStrays": "wrapper-strays",
    "WrongDecoding": "wrong-decoding",
    "WrongEmulation": "wrong-emulation",
    "WrongModelSettings": "wrong-model-settings",
    "WrongOverall": "wrong-overall",
    "WrongPostProcessing": "wrong-post-processing",
    "WrongSkipping": "wrong-skipping",
    "WrongSteps": "wrong-steps",
    "WrongVocabulary": "wrong-vocabulary",
}


def test_every_kind_has_its_pinned_code_and_shares_it_with_none():
    found = {
        name: each.code
        for name, each in vars(kinds).items()
        if dataclasses.is_dataclass(each) and issubclass(each, kinds.Kind)
    }
    assert found == CODES
    assert len(set(found.values())) == len(found)


def test_a_kind_must_state_its_code():
    with pytest.raises(TypeError, match="code"):
        type("Nameless", (kinds.InOp,), {})


def test_renaming_a_kind_keeps_its_signature():
    class Renamed(kinds.KeepsState, code="keeps-state"):
        pass

    fault = Fault("cpp", "model", Renamed(), Site(), (), Options(), None, None, None)
    assert signature(fault) == "cpp:keeps-state"


def test_the_variants_keep_their_names():
    assert [PLAIN, *(variant.name for variant in VARIANTS)] == [
        "plain",
        "batches",
        "pairs",
        "special_tokens_switched",
        "truncation",
        "left_padding",
        "left_truncation",
        "left_padded_batches",
        "truncated_batches",
        "left_truncated_batches",
        "padded_pairs",
        "truncated_pairs",
        "left_truncated_pairs",
        "genai",
        "genai_streamer",
        "genai_special_tokens_switched",
        "genai_batches",
        "genai_left_padding",
        "genai_max_padding",
        "genai_pairs",
    ]


def test_the_parts_of_an_interface_keep_their_names(tmp_path):
    interface = interface_of(session_for(save(word_piece(), tmp_path, pad_token="[PAD]")))
    assert interface["the tokenizer's output input_ids"].startswith("i64")
    assert interface["the stored pad_token_id"] == "the model's"
    assert "the detokenizer's output string_output" in interface
