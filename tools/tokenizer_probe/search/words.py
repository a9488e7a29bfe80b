"""Compares the words that each side hands its model, for every code point.

Ids hide what a normalizer or a pre-tokenizer does to letters that the vocabulary lacks, since both sides say "unknown".
Words do not, and they are several times as fast to compare. A difference in them is no failure yet: see `sweep`.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

from ..bench import Bench
from ..bench.session import Session
from ..blame.skew import category, is_disputed
from ..blame.tracer import Tracer
from ..engine.ops import Failure
from ..meanings.unicode_forms import to_byte_alphabet
from ..original import attempt
from ..support.channel import Budget, progress, running
from .sweep import EVERY_CHARACTER, Screened, framed
from .trials import SEARCH_SHARE

_LETTER = "a"
_BLOCK, _BLOCKS_AT_ONCE = 256, 512
_BYTE_OF_LETTER = {ord(to_byte_alphabet(bytes([byte]))): byte for byte in range(256)}

Words = list[bytes] | Failure


def can_be_compared(session: Session) -> bool:
    """Not if the steps cannot be seen, or if even plain letters reach the model otherwise."""
    bench, plain = session.bench(), [f"{_LETTER} {_LETTER * 2}"]
    if not bench.graphs.encoder or not session.original.stages or bench.graphs.provenance.path != "fast":
        return False
    sides = attempt(lambda: _Sides(session, bench))
    if isinstance(sides, Failure):
        return False
    (words,) = sides.of_the_graph(plain)
    return not isinstance(words, Failure) and [words] == sides.of_the_original(plain)


def screen(session: Session, budget: Budget) -> Screened:
    """A second call goes on where the first ran out of time."""
    sides, found = _Sides(session, session.bench()), session.remember("words", Screened)
    blocks = [range(start, start + _BLOCK) for each in EVERY_CHARACTER for start in each[::_BLOCK]]
    while found.blocks < len(blocks) and not budget.spent(SEARCH_SHARE):
        some = blocks[found.blocks : found.blocks + _BLOCKS_AT_ONCE]
        progress(f"Comparing the words for characters from U+{some[0][0]:04X}")
        _compare(sides, some, found)
        found.blocks += len(some)
    return found


def _compare(sides: _Sides, blocks: list[range], found: Screened) -> None:
    import regex

    unwritten, letters = regex.compile(r"\p{Cn}+|\p{Co}+"), regex.compile(r"\p{Lo}+")
    texts, mixed = [], set()
    for block in blocks:
        characters = "".join(map(chr, block))
        if unwritten.fullmatch(characters):
            texts.append(_LETTER + characters + _LETTER)
        elif letters.fullmatch(characters):
            texts.append(_LETTER + _LETTER.join(characters) + _LETTER)
        else:
            texts.append(" ".join(framed(_LETTER, point) for point in block))
            mixed.add(block)
    both = zip(blocks, sides.of_the_original(texts), sides.of_the_graph(texts), strict=True)
    failing: list[range] = []
    for block, theirs, ours in both:
        (found.agreed if theirs == ours else failing).append(block)

    # A block of one kind, such as ideographs, whose two ends differ alike is taken as one.
    ends = sides.differences([point for block in failing if block not in mixed for point in (block[0], block[-1])])
    alone: list[int] = []
    for block in failing:
        if block[0] in ends and ends[block[0]] == ends.get(block[-1]):
            found.differing[ends[block[0]]] += block
        else:
            alone += block
    differences = sides.differences(alone)
    for point, shape in differences.items():
        found.differing[shape].append(point)
    found.agreed += [range(point, point + 1) for point in alone if point not in differences]


class _Sides:
    def __init__(self, session: Session, bench: Bench) -> None:
        tracer, graph = Tracer(session, bench), bench.graphs.encoder
        assert tracer.stages and graph
        self._stages, self._graph = tracer.stages, graph
        self._model = [tracer.stage(op) for op in graph.ops].index("model")
        self._short_tokens = [token for token in self._stages.added if len(token.replace(_LETTER, "").strip()) <= 1]
        is_byte_level = any(step.type == "ByteLevel" for step in self._stages.front)
        # Later releases move the byte-level alphabet out of the pipeline and into the vocabulary.
        self._unmaps = is_byte_level and all(op.type != "BytesToChars" for op in graph.ops[: self._model])

    def differences(self, points: Sequence[int]) -> dict[int, Hashable]:
        """Each alone. The original splits out its added tokens here, since one character can be one."""
        texts = [framed(_LETTER, point) for point in points]
        both = zip(points, self.of_the_original(texts), self.of_the_graph(texts), strict=True)
        found: dict[int, Hashable] = {}
        for (point, theirs, ours), text in zip(both, texts, strict=True):
            if theirs != ours and any(token in text for token in self._short_tokens):
                theirs = self._with_added_tokens(text)
            if theirs != ours and not isinstance(theirs, Failure):
                kind = category(chr(point))
                found[point] = (kind, kind != "Co" and is_disputed(chr(point)), _shape(theirs), _shape(ours))
        return found

    def _with_added_tokens(self, text: str) -> Words:
        return attempt(
            lambda: [word.encode() if added else self._bytes(word) for word, added in self._stages.words(text)]
        )

    def _bytes(self, word: str) -> bytes:
        return word.translate(_BYTE_OF_LETTER).encode("latin-1") if self._unmaps else word.encode()

    def of_the_original(self, texts: list[str]) -> list[Words]:
        from tokenizers import PreTokenizedString

        normalizer, splitter = self._stages.backend.normalizer, self._stages.backend.pre_tokenizer

        def words_of(text: str) -> list[bytes]:
            pieces = PreTokenizedString(normalizer.normalize_str(text) if normalizer else text)
            if splitter:
                splitter.pre_tokenize(pieces)
            return [self._bytes(word) for word, _, _ in pieces.get_splits(offset_type="byte") if word]

        with running("original"):
            return [attempt(lambda text=text: words_of(text)) for text in texts]  # type: ignore[misc]

    def of_the_graph(self, texts: list[str]) -> list[Words]:
        runs = self._graph.up_to([texts], self._model) if texts else []
        if isinstance(runs, Failure):
            return [runs] * len(texts)
        if not runs:
            return []
        fed = [[run.inputs[place] for place in run.op.fed] for run in runs]
        # The bounds of the rows go round some ops, so they are those of the last that was given or gave any.
        tensors = [each for run, given in zip(runs, fed, strict=True) for each in (given, run.outputs)]
        ragged = [each for each in tensors if isinstance(each, list) and len(each) >= 5]
        rows = zip(ragged[-1][0].tolist(), ragged[-1][1].tolist(), strict=True) if ragged else None
        begins, ends, data = fed[-1][2:5] if len(fed[-1]) >= 5 else fed[-1][:3]
        whole = data.tobytes()
        words = [whole[begin:end] for begin, end in zip(begins.tolist(), ends.tolist(), strict=True)]
        return [[*filter(None, words[start:stop])] for start, stop in rows or itertools.pairwise(range(len(texts) + 1))]


def _shape(words: Words) -> Hashable:
    return None if isinstance(words, Failure) else tuple(len(word.decode(errors="replace")) for word in words)
