"""Both sides, where a real pipeline feeds the model. The original is called as that model was trained."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..engine.chat_calls import parts_of
from ..engine.ops import Failure, Unsupported
from ..exports.intent import Intent
from ..original import Encoded
from ..records import Case, Options
from ..runtimes.cases import Chat, Given, Ids, InTurn, Pair, Text, typed
from ..runtimes.pipeline import GenaiPipeline
from ..templates.requests import Chat as Request
from ..templates.requests import Rendered, turn, without
from . import Bench, as_lists
from .chat import ModelTemplate, render
from .observation import TEXT_OUTPUT, Comparison, Observation

_WORDS_AFTER = "Which bird"
WITH_AN_IMAGE = {"messages": [turn("user", [{"type": "image"}, {"type": "text", "text": _WORDS_AFTER}])]}
_PLACEHOLDER = "Picture"


def pipeline_options(plain: Options, intent: Intent) -> Options:
    """How the original is called to give what the model needs."""
    cuts = intent.task in ("embed", "rerank", "condition") and intent.max_length is not None
    return dataclasses.replace(
        plain,
        runtime="pipeline",
        add_special_tokens=intent.task != "transcribe" and intent.add_special_tokens is not False,
        skip_special_tokens=True,
        truncation=cuts,
        max_length=intent.max_length,
        use_max_padding=cuts and intent.task == "condition",
    )


@dataclass(eq=False)
class PipelineBench(Bench):
    pipeline: GenaiPipeline
    template: ModelTemplate

    @property
    def runtime(self) -> GenaiPipeline:
        return self.pipeline

    def check(self, case: Case) -> Observation:
        given = typed(case, self.options)
        if isinstance(given, Ids):
            (text,) = self.original.decode_each([list(case.ids)], self.options)
            said = text if isinstance(text, Failure) else {TEXT_OUTPUT: [text]}
            return Observation(case, None, Comparison(said, self._run(given)), case.ids)
        if isinstance(given, InTurn):
            given = Text(given.texts[-1])
        if given == Chat(WITH_AN_IMAGE):
            return Observation(case, self._with_an_image())
        if isinstance(given, Chat) and not parts_of(given.request)[2]:
            return Observation(case, Comparison({}, Unsupported("exception", "a pipeline always cues the assistant")))
        actual, called = self._run(given), self
        if self.pipeline.intent.task == "condition" and not self.options.max_length and not isinstance(actual, Failure):
            # No file of the model gives the length to pad to, so the pipeline's own is as right as any.
            length = len(actual["input_ids"][0])
            called = dataclasses.replace(
                self, options=self.options.changed({"use_max_padding": True, "max_length": length})
            )
        return Observation(case, self._compare(called._expected(given), actual))

    def observe(self, cases: Sequence[Case], batched: bool = False) -> list[Observation]:
        """An embedder's texts are far faster in batches."""
        are_texts = all(isinstance(typed(case, self.options), Text) for case in cases)
        if self.pipeline.intent.task == "embed" and are_texts:
            return self.screen([case.texts[0] for case in cases], batched, decode=False)
        return [self.check(case) for case in cases]

    def prompt(self, chat: Request) -> Rendered:
        return render(self.original, chat, self.template.chosen_for(chat))

    def _expected(self, given: Given) -> Encoded | Failure:
        intent, options = self.pipeline.intent, self.options
        if isinstance(given, Chat):
            prompt = self.prompt(given.request)
            return prompt if isinstance(prompt, Failure) else self._encode(prompt)
        if isinstance(given, Text):
            # Whisper's hint goes on from earlier speech.
            text = f" {given.text.strip()}" if intent.task == "transcribe" else given.text
            return self.original.encode_together([text], options)
        assert not isinstance(given, Ids)
        if isinstance(given, Pair) and intent.joins_pairs:
            return self.original.encode_together(["".join(given.texts)], dataclasses.replace(options, pair=False))
        return self.original.encode_together(given.texts, options)

    def _encode(self, prompt: str) -> Encoded | Failure:
        """The template has put in the special tokens."""
        return self.original.encode_together([prompt], dataclasses.replace(self.options, add_special_tokens=False))

    def _run(self, given: Given) -> Encoded | Failure:
        (reply,) = self.pipeline.run(self.graphs, self.options, [given])
        return reply if isinstance(given, Ids) else as_lists(reply)

    def _with_an_image(self) -> Comparison:
        """What an image becomes is the pipeline's to say, and is read off a call with no template. The model's
        template must leave that whole. Spaces beside special tokens vary with decoding, so they are left out."""
        calls = [("prompt", [_WORDS_AFTER], True, is_a_turn) for is_a_turn in (False, True)]
        bare, as_a_turn = self.pipeline.call(self.graphs, self.options, calls)
        chat = without({"messages": [turn("user", _PLACEHOLDER + _WORDS_AFTER)]}, self.template.lacking)
        prompt, frame = self.prompt(chat), self.original.encode_together([""], self.options)
        if isinstance(bare, Failure) or isinstance(prompt, Failure) or isinstance(frame, Failure):
            return Comparison({}, Unsupported("exception", "the pipeline takes no image here"))
        image = self._text(bare).removeprefix(self._text(frame)).rpartition(_WORDS_AFTER.replace(" ", ""))[0]
        expected = {"prompt": [prompt.replace(" ", "").replace(_PLACEHOLDER, image)]}
        return Comparison(
            expected, as_a_turn if isinstance(as_a_turn, Failure) else {"prompt": [self._text(as_a_turn)]}
        )

    def _text(self, fed: Any) -> str:
        whole = dataclasses.replace(self.options, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        (text,) = self.original.decode_each([[*map(int, fed["input_ids"][0])]], whole)
        return "" if isinstance(text, Failure) else text.replace(" ", "")
