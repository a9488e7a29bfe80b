"""Makes the graph find added tokens as the original does, and know their ids."""

from __future__ import annotations

import itertools
import random
from typing import Any

from ..original.stages import Stages
from ..records import Options
from . import parts
from .base import Repair
from .dialect import class_of

_NEVER = "(?!)"


def _splitter(pattern: str) -> Any:
    class Splitter(parts.library().SpecialTokensSplit):  # type: ignore[misc]
        def get_ov_subgraph(self, nodes: list[Any]) -> list[Any]:
            text = parts.library().create_string_constant_node(pattern)
            return parts.create("SpecialTokensSplit", [*nodes[:5], *text])

    return Splitter()


class RebuiltTokenSplit(Repair):
    """One split of the raw text, and one after the normalizer for the tokens that are `normalized`."""

    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._normalizer = stages.backend.normalizer
        self.did = "Rebuilt the split of added tokens, with each token's flags."
        self.hint = (
            "SpecialTokensSplit's pattern must try the longest token first and honour single_word, and tokens with "
            "normalized=true must be looked for after the normalizer."
        )
        if not stages.added:
            self.did = "Added a split of added tokens that matches nothing, since the later ops need its mask."
            self.hint = "With no added tokens the strings have no mask, so the model must not drop their last input."

    def _spelling(self, token: Any) -> str:
        return self._normalizer.normalize_str(token.content) if token.normalized and self._normalizer else token.content

    def _pattern(self, tokens: list[Any]) -> str:
        ordered = sorted(tokens, key=lambda token: -len(self._spelling(token)))
        choices = []
        for flags, run in itertools.groupby(ordered, lambda token: (token.lstrip, token.rstrip, token.single_word)):
            lstrip, rstrip, single_word = flags
            choice = f"({'|'.join(parts.literal(self._spelling(token)) for token in run)})"
            choice = rf"(?<!\w){choice}(?!\w)" if single_word else choice
            space = class_of(r"\p{White_Space}") + "*" if lstrip or rstrip else ""
            choices.append((space if lstrip else "") + choice + (space if rstrip else ""))
        return f"(?|{'|'.join(choices)})" if choices else f"({_NEVER})"

    def edit_parser(self, parser: Any) -> None:
        """The model looks a token up by the text that was matched."""
        document = parser.tokenizer_json
        for entry in document["added_tokens"]:
            entry["content"] = self._spelling(self._stages.added[entry["content"]])
        _list_added_tokens(document)

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        library, tokens = parts.library(), [token for token in self._stages.added.values() if self._spelling(token)]
        late = [token for token in tokens if token.normalized and self._normalizer]
        old = next(step for step in pipeline.steps if isinstance(step, library.SpecialTokensSplit))
        parts.insert_before(pipeline, old, [_splitter(self._pattern([each for each in tokens if each not in late]))])
        pipeline.steps = [step for step in pipeline.steps if step is not old]
        if late:
            later = (library.PreTokenizatinStep, library.TokenizationModelStep)
            first = next(step for step in pipeline.steps if isinstance(step, later))
            parts.insert_before(pipeline, first, self._late_split(late, [each for each in tokens if each not in late]))

    def _late_split(self, late: list[Any], early: list[Any]) -> list[Any]:
        """The op crashes if it is given a mask, so it finds the early tokens again, as whole pieces. A piece that
        only became one through the normalizer is marked meanwhile."""
        whole = "|".join(parts.literal(token.content) for token in early) or _NEVER
        return [
            parts.on_pieces(parts.replace(rf"\A({whole})\z", "$1\x01")),
            parts.on_pieces(_splitter(rf"(?|\A({whole})\z|{self._pattern(late)})"), takes_rows=True),
            parts.on_pieces(parts.replace(rf"\A({whole})\x01\z", "$1")),
        ]

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        tokens = chooser.sample(list(self._stages.added), min(40, len(self._stages.added)))
        atoms = [*tokens, *map(str.upper, tokens), *map(str.lower, tokens), *[letter, " ", "\n", "_", "."] * 4]
        return ["".join(chooser.choices(atoms, k=chooser.randint(1, 5))) for _ in range(1500)]


class ListedAddedTokens(Repair):
    did = "Put the added tokens into the model's vocabulary, at their ids."
    hint = "The vocabularies of the model op and of VocabDecoder must also hold tokenizer.json's added_tokens."

    def edit_parser(self, parser: Any) -> None:
        _list_added_tokens(parser.tokenizer_json)


def _list_added_tokens(document: dict[str, Any]) -> None:
    """The converter does this itself only for BPE."""
    model = document["model"]
    for entry in sorted(document["added_tokens"], key=lambda entry: entry["id"]):
        if model["type"] == "Unigram" and entry["id"] == len(model["vocab"]):
            model["vocab"].append([entry["content"], 0.0])
        elif model["type"] in ("WordPiece", "WordLevel") and entry["id"] == len(model["vocab"]):
            model["vocab"].setdefault(entry["content"], entry["id"])
