"""Which rules make the Model Server's Jinja render a template as transformers does. They name the gaps, and mend."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from .experiments import needed
from .requests import Chat, Construct, Rendered, Shape
from .rewriting import Edit, Rewriter, assemble
from .rules import SERVER_RULES, Rule
from .template import Template, walk

# Renders chats in the server, with the given template.
Serve = Callable[[Sequence[Chat], str], list[Rendered]]


class ServerExperiments:
    def __init__(self, serve: Serve, source: str, lacking: Collection[Shape], tokens: Mapping[str, str]) -> None:
        self.serve, self.rewriter = serve, Rewriter(Template(source), lacking, tokens)
        self.sites = {rule: edits for rule in SERVER_RULES if (edits := self.rewriter.sites(rule))}
        self._sources: dict[frozenset[Rule], str] = {}
        self._constructs: dict[Rule, Construct] = {}

    def source(self, rules: Collection[Rule]) -> str:
        if (key := frozenset(rules)) not in self._sources:
            self._sources[key] = assemble(*self.rewriter.parts(self._edits(rules)), is_final=True)
        return self._sources[key]

    def constructs(self, chat: Chat, expected: str) -> list[tuple[Construct, Rendered]]:
        """Each gap that this chat meets, and the server's result with only that one left. Empty if no rules cure it."""

        def render(rules: Collection[Rule]) -> Rendered:
            return self.serve([chat], self.source(rules))[0]

        if render(self.sites) != expected:
            return []
        least = needed([*self.sites], lambda some: render(some) == expected)
        return [(self._construct(rule), render({*least} - {rule})) for rule in least]

    def edits_for(self, chats: Sequence[Chat], prompts: Sequence[Rendered]) -> list[Edit]:
        """Every narrow rule, and each broad one that mends a chat and makes none raise."""

        def results(rules: Collection[Rule]) -> tuple[set[int], set[int]]:
            served = list(enumerate(self.serve(chats, self.source(rules))))
            rendered = {place for place, prompt in served if isinstance(prompt, str)}
            return {place for place, prompt in served if prompt == prompts[place]} & rendered, rendered

        narrow = [rule for rule in self.sites if not rule.is_broad]
        _, rendered = results(narrow)
        # Two gaps can spoil the same chats, so rules are taken away, and not added one by one.
        broad = [rule for rule in self.sites if rule.is_broad and results([*narrow, rule])[1] >= rendered]
        best, _ = results(narrow + broad)
        return self._edits(narrow + needed(broad, lambda some: results(narrow + some)[0] >= best))

    def _edits(self, rules: Collection[Rule]) -> list[Edit]:
        return [edit for rule, edits in self.sites.items() if rule in rules for edit in edits]

    def _construct(self, rule: Rule) -> Construct:
        if rule not in self._constructs:
            edit = self.sites[rule][0]
            node = min(self.rewriter.matched(edit), key=lambda node: len(walk(node)))
            line, excerpt = self.rewriter.template.pieces[edit.place].excerpt_of(node)
            self._constructs[rule] = Construct(rule.name.removeprefix("server-"), rule.gap, line, excerpt)
        return self._constructs[rule]
