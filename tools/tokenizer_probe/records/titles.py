"""A bug in one plain line. It is read off the signature, so a finding that was saved without a title gets one too."""

from __future__ import annotations

# By a kind's code, or by that and its first detail. {0} is the signature's subject, and {1} its details.
TITLES = {
    "op-deviates": "The {op} op does not do what its parameters ask",
    "op-deviates:tie": "{op} picks the other of two splits with equal scores",
    "op-deviates:fuse_unk": "{op} does not join unknown tokens as fuse_unk says",
    "op-deviates:entry_without_merge": "{op} uses a token that no merge makes",
    "op-deviates:unknown_character": "{op} mishandles a character that is not in the vocabulary",
    "op-deviates:empty_match": "{op} mishandles a pattern that matches the empty string",
    "op-deviates:pattern_size": "{op} never matches a pattern that is too large",
    "op-deviates:combining_marks": "{op} orders or composes accents otherwise",
    "op-deviates:arguable": "{op} normalizes some text by other rules",
    "op-deviates:unicode-version": "{op} has the tables of another Unicode version",
    "op-fails": "The {op} op raises an error",
    "op-fails:crash": "The {op} op crashes",
    "op-fails:hang": "The {op} op hangs",
    "stray-offsets": "{op} returns pieces that lie outside the text",
    "mask-unwritten": "{op} loses track of which strings are added tokens",
    "keeps-state": "{op} gives other results after earlier input",
    "graph-fails": "The graph fails, though none of its ops does alone",
    "op-cannot-express": "{op} has no parameter for {1}",
    "op-cannot-express:max_input_chars_per_word": "WordPiece counts a word's length in bytes",
    "op-cannot-express:ignore_merges": "BPE merges a word that the original takes whole",
    "unusable-parameters": "{op} is given parameters that cannot work",
    "setting-ignored": "The converter ignores {0}'s {1}",
    "wrong-steps": "{step} is converted wrongly ({0})",
    "wrong-steps:unescaped": "{step} takes a literal string for a regular expression",
    "wrong-steps:regex_dialect": "{step}'s pattern means something else in PCRE2",
    "wrong-steps:invalid_pattern": "{step}'s pattern is not valid in PCRE2",
    "pass-changed-result": "{step} is spoiled by the pass {0}",
    "steps-misplaced": "{step} is left out, merged or moved",
    "added-tokens-not-split": "The graph does not look for added tokens",
    "added-token-misread": "Added tokens are matched wrongly ({1})",
    "wrong-vocabulary": "The graph's vocabulary is not the original's",
    "wrong-vocabulary:added-token": "An added token is stored wrongly in the graph's vocabulary",
    "wrong-model-settings": "{op} does not get the model's settings ({1})",
    "wrong-overall": "The converter asks for other {stage} than the original's",
    "wrong-post-processing": "The graph's {0} gives other {1}",
    "missing-output": "The graph has no output {0}",
    "no-handler": "The converter does not support the {1} {0}",
    "step-dropped": "The converter drops the {1} {0}",
    "wrong-skipping": "The detokenizer keeps tokens that the original skips",
    "wrong-skipping:skipped_by_graph": "The detokenizer skips tokens that the original keeps",
    "wrong-skipping:absent": "The detokenizer lacks some tokens",
    "wrong-decoding": "The detokenizer joins or trims text otherwise",
    "wrong-decoding:clean_up": "The detokenizer cleans up spaces otherwise",
    "wrong-decoding:no_clean_up": "The detokenizer does not clean up spaces",
    "wrong-emulation": "The detokenizer only roughly imitates {step}",
    "class-changes-text": "{0} edits decoded text, and the detokenizer does not",
    "class-refused": "The converter does not support the class {0}",
    "conversion-fails": "Conversion fails ({0})",
    "second-input-missing": "A graph converted for pairs has only one input",
    "saved-compressed": "Saving rounds the model's scores to 16 bits",
    "interface-changed": "The graph's interface has changed ({0})",
    "slower": "The graph has become far slower on long input",
    "unexplained": "The sides give other {1}, for no known cause",
    "flag-differs": "The export was made with another {0}",
    "flags-without-match": "The export has flags that the original lacks ({1})",
    "export-takes-no-pairs": "The export has no input for a pair's second text",
    "export-of-other-class": "The export was made from the other tokenizer class, slow or fast",
    "checker-is-wrong": "The checker does not call both sides alike",
    "stale-export": "The export is out of date",
    "foreign-export": "The export was made from another tokenizer",
    "stored-setting-is-old": "The export's {0} is not the model's",
    "export-not-compared": "The export differs, and may be out of date",
    "repair-falls-short": "The export's repairs do not cover this input",
    "stop-id-missing": "Generation does not stop where the assistant's turn ends",
    "genai-cannot-load": "GenAI cannot load the export",
    "file-unreadable": "The export's {0} does not parse",
    "chat-filled-in": "GenAI rewrites a part of the chat before the template sees it ({0})",
    "detokenizer-missing": "The export has no detokenizer",
    "ids-elsewhere": "This SentencePiece file's ids are not the model's",
    "reference-in-doubt": "The folder may not load as the tokenizer that was exported",
    "built-from-gguf": "GenAI builds another tokenizer from the GGUF file",
    "genai-differs": "The result differs through GenAI ({0})",
    "template-construct": "GenAI renders the chat template otherwise ({0})",
    "other-template": "GenAI does not use the model's chat template ({0})",
    "mended-template-harms": "A message can switch off the chat template that an earlier repair wrote",
    "mended-template-harms:server": "The chat template that an earlier repair wrote raises in the Model Server",
    "original-fails": "The original tokenizer itself fails",
    "original-keeps-markers": "The original's decoder leaves its own markers in the text",
    "wrapper-strays": "The transformers form of this tokenizer differs from {0}",
    # These have no kind.
    "unconvertible": "{1} cannot be a graph",
    "lost": "The original tokenizer crashes or hangs",
    "lost:conversion": "The converter crashes or hangs",
    "lost:template": "The chat template never finishes rendering",
    "no-diagnosis": "A model that could be diagnosed no longer can be",
}


def title_of(signature: str, stage: str, hf_type: str | None, ov_op: str | None) -> str:
    parts, stage = signature.split(":"), stage.replace("_", "-")
    place = next((place for place, part in enumerate(parts) if part in TITLES), None)
    if place is None:  # The oldest reports have no signatures.
        return f"The sides part in {stage}" + (f", at {step}" if (step := hf_type or ov_op) else "")
    code, details = parts[place], parts[place + 1 :]
    template = TITLES.get(":".join([code, *details[:1]]), TITLES[code])
    subject = " ".join(parts[1:place])
    names = {"op": ov_op or subject or "An op", "step": hf_type or f"a step of {stage}", "stage": stage}
    return template.format(subject, ", ".join(details), **names).removesuffix(" ()").removesuffix(f" ({hf_type})")
