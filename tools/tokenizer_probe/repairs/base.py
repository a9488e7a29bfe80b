"""What a repair is, and how a set of them is applied to one conversion. The installed converter is never changed."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from .. import converter
from ..original.stages import HfStep, members
from ..records import Options


class Repair:
    """One change to a conversion. A subclass overrides the hooks that it needs; they run in the order given here."""

    # What was done, in a sentence.
    did: str
    # What a fix to the converter would set, and to what.
    hint: str
    # The passes of `finalize()` that must not run.
    skips: tuple[str, ...] = ()

    @property
    def slot(self) -> Hashable:
        """A repair takes the place of an earlier one with the same slot."""
        return type(self).__name__

    def around_conversion(self) -> contextlib.AbstractContextManager[Any]:
        """For what the converter does outside its parser and pipeline."""
        return contextlib.nullcontext()

    def edit_parser(self, parser: Any) -> None:
        """Before it parses `parser.tokenizer_json`."""

    def edit_pipeline(self, pipeline: Any, options: Options) -> None:
        """Before it is finalized. One repair is converted with the options of each variant."""

    def edit_graph(self, encoder: Any) -> None:
        """The finished tokenizer."""

    def aimed_inputs(self, letter: str, chooser: random.Random) -> list[str]:
        """Texts that would show this repair's own mistakes."""
        return []


class StepRewrite(Repair):
    """Gives the converter other steps for one normalizer or pre-tokenizer."""

    def __init__(self, step: HfStep) -> None:
        self.step = step
        merges_normalizers = step.section == "normalizer"
        self.skips = ("merge_normalization_steps",) if merges_normalizers else ("merge_regex_split_steps",)

    @property
    def slot(self) -> Hashable:
        return self.step.key

    def steps(self) -> list[Any]:
        raise NotImplementedError

    def edit_parser(self, parser: Any) -> None:
        section, index = self.step.key
        name, handlers = f"repaired {index}", converter.map_name(section)
        members(section, parser.tokenizer_json[section])[index]["type"] = name
        setattr(parser, handlers, getattr(parser, handlers) | {name: lambda _: self.steps()})


@dataclass(frozen=True)
class Mending:
    """Repairs, and flags of `convert_tokenizer` that `Options` does not hold."""

    repairs: tuple[Repair, ...] = ()
    flags: dict[str, Any] = field(default_factory=dict)

    def plus(self, more: Sequence[Repair]) -> Mending:
        by_slot = {repair.slot: repair for repair in (*self.repairs, *more)}
        return Mending(tuple(by_slot.values()), self.flags)

    @contextlib.contextmanager
    def applied(self, options: Options) -> Iterator[None]:
        parse = converter.parser_class().parse

        def mended(parser: Any, *arguments: Any, **keywords: Any) -> Any:
            for repair in self.repairs:
                repair.edit_parser(parser)
            pipeline = parse(parser, *arguments, **keywords)
            for repair in self.repairs:
                repair.edit_pipeline(pipeline, options)
                vars(pipeline).update(dict.fromkeys(repair.skips, lambda: None))
            return pipeline

        with mock.patch.object(converter.parser_class(), "parse", mended), contextlib.ExitStack() as stack:
            for repair in self.repairs:
                stack.enter_context(repair.around_conversion())
            yield

    def finish(self, encoder: Any) -> None:
        for repair in self.repairs:
            repair.edit_graph(encoder)
        encoder.validate_nodes_and_infer_types()


class SkippedPass(Repair):
    """Leaves out a pass of `finalize()` that was shown to change the result."""

    def __init__(self, name: str) -> None:
        self.skips = (name,)
        self.did = f"Left out the converter's pass {name}."
        self.hint = f"The parser's steps are right as they are; {name} must leave these ones alone."

    @property
    def slot(self) -> Hashable:
        return self.skips
